"""A corpus in a notebook. Each call is subject to the member's role, as its command is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from corpus.api.dataset import ExportFolder, data_frame, read_export
from corpus.export import plan as report
from corpus.export.history import Exported, list_exports
from corpus.export.plan import Source, plan
from corpus.export.reproduce import Reproduction, reproduce
from corpus.export.write import export
from corpus.fields.conditions import Condition, parse_condition
from corpus.records.listings import list_speakers
from corpus.records.query import load_side_table
from corpus.store.corpus import Corpus
from corpus.store.settings import find_folder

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
        """A row a side, in any state. Conditions are written as for `--where`."""
        named = [columns] if isinstance(columns, str) else columns or self._corpus.fields.columns
        names = list(dict.fromkeys(self._corpus.fields.column(name).name for name in named))
        table = load_side_table(self._corpus, self._conditions(where), list(dict.fromkeys([*names, "side"])))
        return data_frame(table.sort_by("side").select(names))

    def speakers(self, *where: str) -> pd.DataFrame:
        """Those with a side that matches. The figures are of those sides."""
        listing = list_speakers(self._corpus, self._conditions(where))
        return pd.DataFrame(list(listing.rows), columns=list(listing.columns))

    def plan(self, request: RequestLike) -> PlanTables:
        """Writes nothing. Raises Unmet, whose `relaxations` say what would meet the request."""
        made = plan(self._corpus, _source(request))
        selection, kept = made.selection, ["side", "speaker", "known", "questioned"]
        sides = [
            data_frame(selection.sides(name).select(kept)).assign(subset=name) for name in selection.casts
        ]
        return PlanTables(
            subsets=_frame(report.subset_section(selection)).set_index("subset"),
            costs=_frame(report.cost_section(made.costs)),
            balance=_frame(report.balance_section(selection)).set_index("covariate"),
            linked=_frame(report.linked_section(selection)),
            sides=pd.concat(sides, ignore_index=True),
            warnings=made.warnings,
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
        export(self._corpus, _source(request), Path(out), audio=audio, also=also, recipient=recipient)
        return read_export(Path(out))

    def exports(self) -> pd.DataFrame:
        columns = [field.name for field in fields(Exported)]
        return pd.DataFrame([astuple(row) for row in list_exports(self._corpus)], columns=columns)

    def reproduce(self, out: str | PathLike[str]) -> Reproduction:
        return reproduce(self._corpus, Path(out))

    def _conditions(self, where: Iterable[str]) -> list[Condition]:
        return [parse_condition(text, self._corpus.fields) for text in where]


def open_corpus(folder: str | PathLike[str] | None = None) -> Lab:
    """Without `folder`: CORPUS_DIR, or the nearest folder upward with a corpus.toml."""
    return Lab(Corpus.open(find_folder(None if folder is None else Path(folder))))


def _source(request: RequestLike) -> Source:
    return request if isinstance(request, Mapping) else Path(request)


def _frame(section: report.Section) -> pd.DataFrame:
    return pd.DataFrame(list(section.rows), columns=list(section.columns))
