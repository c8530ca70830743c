"""Reads an export's sides into one table, and spreads work on their audio over cores or a cluster."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from corpus.dataset.clips import Work, map_clips
from corpus.dataset.reader import Export
from corpus.errors import BadInput, did_you_mean
from corpus.parallel import Progress, no_progress

UNKNOWN_SEX = "unknown"


@dataclass(frozen=True)
class Workers:
    """Where the work on audio is done, and who is told how far it has come."""

    scheduler: str | None = None
    jobs: int | None = None
    progress: Progress = no_progress

    def for_step(self, done_before: int, total: int) -> "Workers":
        """Gives the same workers, reporting a step's progress as part of a longer task."""
        return replace(self, progress=lambda done, _: self.progress(done_before + done, total))

    def map(self, export: Export, work: Work, key: str, clips: Iterable[str]) -> dict[str, NDArray[Any]]:
        """Does the work on each clip, or finds its result in the export's cache under `key`."""
        return map_clips(
            export, work, key, clips, scheduler=self.scheduler, jobs=self.jobs, progress=self.progress
        )


LOCAL = Workers()


def read_sides(export: Export, subset: str) -> pd.DataFrame:
    """Reads a subset's table in its own order, with the columns `clip`, `subset` and `sex` filled in."""
    sides: pd.DataFrame = export.sides(subset).to_pandas()
    sex = sides["sex"].astype(object).fillna(UNKNOWN_SEX) if "sex" in sides else UNKNOWN_SEX
    return sides.assign(clip=export.clips(subset), subset=subset, sex=sex)


def read_all_sides(export: Export, without: str | None = None) -> pd.DataFrame:
    """Reads every subset, but for the one named, with each clip once."""
    tables = [read_sides(export, subset) for subset in export.subsets if subset != without]
    tables = [table for table in tables if len(table)]
    if not tables:
        raise BadInput(f"{export.folder} has no sides for this study.")
    return pd.concat(tables).drop_duplicates("clip").reset_index(drop=True)


def find_column(columns: Collection[str], typed: str) -> str:
    """Finds the column that a user means, whatever their capitals, spaces and hyphens."""
    name = "_".join(typed.casefold().replace("-", " ").split())
    if name not in columns:
        raise BadInput(f'The export has no field "{typed}". {did_you_mean(name, columns)}')
    return name
