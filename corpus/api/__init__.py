"""Opens a corpus or an export from Python. `corpus.api.validation` has scoring, calibration and metrics.

Each call is subject to the member's role, as its command is.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from corpus.api.dataset import ExportFolder, read_export, to_data_frame
from corpus.errors import BadInput, CorpusError, Damaged, NotAllowed
from corpus.export.history import Exported, list_exports
from corpus.export.plan import (
    PlanTable,
    make_plan,
    tabulate_balance,
    tabulate_costs,
    tabulate_linked,
    tabulate_subsets,
)
from corpus.export.reproduce import Reproduction, reproduce
from corpus.export.write import export
from corpus.fields.conditions import Condition, parse_condition
from corpus.records.listings import list_speakers
from corpus.records.query import load_side_table
from corpus.store.corpus import Corpus
from corpus.store.settings import find_folder
from corpus.subsets.diagnostics import Unmet
from corpus.subsets.request import Source

__all__ = [
    "BadInput",
    "CorpusError",
    "Damaged",
    "ExportFolder",
    "Lab",
    "NotAllowed",
    "PlanTables",
    "Reproduction",
    "Unmet",
    "open_corpus",
    "read_export",
]

RequestLike = str | PathLike[str] | Mapping[str, Any]
"""A request file's path, or its tables as dictionaries."""


@dataclass(frozen=True)
class PlanTables:
    """What `corpus plan` shows, and in `sides` the subset and the roles of each side that would leave."""

    subsets: pd.DataFrame
    costs: pd.DataFrame
    balance: pd.DataFrame
    linked: pd.DataFrame
    sides: pd.DataFrame
    warnings: tuple[str, ...]


class Lab:
    """An open corpus. It gives no names, remarks or originals to anyone."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def __repr__(self) -> str:
        return f"Lab({str(self._corpus.folder)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._corpus.close()

    def sides(self, *where: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Gives a row for each side that matches, in any state. Conditions are written as for `--where`."""
        if isinstance(columns, str):
            columns = [columns]
        declared = self._corpus.fields
        names = list(dict.fromkeys(declared.column(name).name for name in columns or declared.columns))
        with_side = names if "side" in names else [*names, "side"]
        table = load_side_table(self._corpus, self._parse_conditions(where), with_side)
        return to_data_frame(table.sort_by("side").select(names))

    def speakers(self, *where: str) -> pd.DataFrame:
        """Gives a row for each speaker with a side that matches. The figures are of those sides."""
        listing = list_speakers(self._corpus, self._parse_conditions(where))
        return pd.DataFrame(list(listing.rows), columns=list(listing.columns))

    def plan(self, request: RequestLike) -> PlanTables:
        """Shows what a request would give. Raises Unmet, whose `relaxations` say what would meet it."""
        plan = make_plan(self._corpus, _to_source(request))
        selection = plan.selection
        sides = []
        for subset in selection.subsets:
            table = selection.sides(subset).select(["side", "speaker", "known", "questioned"])
            sides.append(to_data_frame(table).assign(subset=subset))
        return PlanTables(
            subsets=_to_frame(tabulate_subsets(selection)).set_index("subset"),
            costs=_to_frame(tabulate_costs(plan.costs)),
            balance=_to_frame(tabulate_balance(selection)).set_index("covariate"),
            linked=_to_frame(tabulate_linked(selection)),
            sides=pd.concat(sides, ignore_index=True),
            warnings=plan.warnings,
        )

    def export(
        self,
        request: RequestLike,
        out: str | PathLike[str],
        *,
        audio: bool = False,
        also: Iterable[str] = (),
        recipient: str = "",
    ) -> ExportFolder:
        """Writes a request's export to a new folder, and opens it."""
        export(self._corpus, _to_source(request), Path(out), audio=audio, also=also, recipient=recipient)
        return read_export(Path(out))

    def exports(self) -> pd.DataFrame:
        """Lists what has left the corpus."""
        columns = [field.name for field in fields(Exported)]
        return pd.DataFrame([astuple(row) for row in list_exports(self._corpus)], columns=columns)

    def reproduce(self, out: str | PathLike[str]) -> Reproduction:
        """Checks an export, and whether the corpus still gives it."""
        return reproduce(self._corpus, Path(out))

    def _parse_conditions(self, where: Iterable[str]) -> list[Condition]:
        return [parse_condition(text, self._corpus.fields) for text in where]


def open_corpus(folder: str | PathLike[str] | None = None) -> Lab:
    """Opens the corpus in `folder`, or else in CORPUS_DIR or the nearest folder upward with a corpus.toml."""
    return Lab(Corpus.open(find_folder(None if folder is None else Path(folder))))


def _to_source(request: RequestLike) -> Source:
    return request if isinstance(request, Mapping) else Path(request)


def _to_frame(table: PlanTable) -> pd.DataFrame:
    return pd.DataFrame(list(table.rows), columns=list(table.columns))
