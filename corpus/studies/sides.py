"""An export's sides as the studies take them: in one table, and each measured as suits its speaker's sex."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from corpus.dataset.clips import Work, map_clips
from corpus.dataset.reader import Export
from corpus.errors import BadInput, did_you_mean
from corpus.parallel import Progress, no_progress

UNKNOWN_SEX = "unknown"


@dataclass(frozen=True)
class Spread:
    """Where the work on audio is done, and who is told how far it has come."""

    scheduler: str | None = None
    jobs: int | None = None
    progress: Progress = no_progress

    def part(self, before: int, total: int) -> "Spread":
        """For a step that begins when `before` of `total` are done."""
        return Spread(self.scheduler, self.jobs, lambda done, _: self.progress(before + done, total))

    def map(self, export: Export, work: Work, key: str, clips: Iterable[str]) -> dict[str, NDArray[Any]]:
        return map_clips(
            export, work, key, clips, scheduler=self.scheduler, jobs=self.jobs, progress=self.progress
        )


HERE = Spread()


def subset_sides(export: Export, subset: str) -> pd.DataFrame:
    """The subset's table in its own order, with `clip` and `subset`."""
    sides: pd.DataFrame = export.sides(subset).to_pandas()
    sex = sides["sex"].astype(object).fillna(UNKNOWN_SEX) if "sex" in sides else UNKNOWN_SEX
    return sides.assign(clip=export.clips(subset), subset=subset, sex=sex)


def all_sides(export: Export, subsets: Iterable[str] | None = None) -> pd.DataFrame:
    """Each clip once."""
    names = export.subsets if subsets is None else subsets
    tables = [sides for name in names if len(sides := subset_sides(export, name))]
    if not tables:
        raise BadInput(f"{export.folder} has no sides for this study.")
    return pd.concat(tables).drop_duplicates("clip").reset_index(drop=True)


def column_name(columns: Collection[str], typed: str) -> str:
    name = "_".join(typed.casefold().replace("-", " ").split())
    if name not in columns:
        raise BadInput(f'The export has no field "{typed}". {did_you_mean(name, columns)}')
    return name


def map_by_sex(
    export: Export, sides: pd.DataFrame, work: Callable[[str], Work], key: str, spread: Spread
) -> list[NDArray[Any]]:
    """A result for each row of `sides`, from the work for its speaker's sex."""
    found: dict[str, NDArray[Any]] = {}
    for sex, clips in sides.groupby("sex")["clip"]:
        found |= spread.part(len(found), len(sides)).map(export, work(str(sex)), f"{key} {sex}", clips)
    return [found[clip] for clip in sides["clip"]]
