"""Scores an export's trials, reads and writes the scores, and joins them to the trials' sides and speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from corpus.arrays import Flags, Floats, Indices
from corpus.dataset.reader import Export, Role
from corpus.errors import BadInput
from corpus.validation.pairs import pair_weights
from corpus.validation.scores import Scores


@dataclass(frozen=True)
class Trials:
    """A subset's scored trials. `known` and `questioned` are rows of `sides`, and `scores` has a column a system."""

    sides: pd.DataFrame
    known: Indices
    questioned: Indices
    same: Flags
    weights: Floats
    scores: Floats
    left_out: int
    """How many more trials the export has, which lack a score."""

    def __len__(self) -> int:
        return len(self.same)

    @property
    def ends(self) -> dict[Role, Indices]:
        return {"known": self.known, "questioned": self.questioned}

    @property
    def has_both_classes(self) -> bool:
        return bool(self.same.any() and not self.same.all())

    @cached_property
    def known_speaker(self) -> "pd.Series[str]":
        return self.look_up("speaker", self.known)

    @cached_property
    def questioned_speaker(self) -> "pd.Series[str]":
        return self.look_up("speaker", self.questioned)

    @cached_property
    def used(self) -> pd.DataFrame:
        """The sides that are in a trial."""
        return self.sides[np.bincount(np.append(self.known, self.questioned), minlength=len(self.sides)) > 0]

    def look_up(self, column: str, rows: Indices) -> "pd.Series[str]":
        """Gives a column of `sides` for each of the rows, as categories, since there may be millions."""
        return pd.Series(pd.Categorical(self.sides[column]).take(rows))


def scored_trials(export: Export, subset: str, systems: Sequence[Scores]) -> Trials:
    """Selects the trials that every system scores. If that is not all, the pairs of speakers are weighted anew."""
    if any(subset not in scores.values for scores in systems):
        raise BadInput(f"{export.folder} has no {subset} trials.")
    rows = export.trial_rows(subset)
    sides = export.sides(subset).to_pandas()
    scores = np.column_stack([scores.values[subset] for scores in systems])
    kept = np.flatnonzero(~np.isnan(scores).any(axis=1))
    known, questioned = rows.known[kept].astype(np.intp), rows.questioned[kept].astype(np.intp)
    left_out = len(scores) - len(kept)
    weights = rows.weight
    if left_out:
        speakers, _ = pd.factorize(sides["speaker"])
        weights = pair_weights(speakers[known], speakers[questioned])
    return Trials(sides, known, questioned, rows.same_speaker[kept], weights, scores[kept], left_out)
