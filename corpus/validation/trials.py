"""Scores an export's trials, reads and writes the scores, and joins them to the trials' sides and speakers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    left_out: int = 0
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

    def select(self, chosen: Indices) -> "Trials":
        """Keeps some of the trials, and weights their pairs of speakers anew."""
        known, questioned = self.known[chosen], self.questioned[chosen]
        speakers, _ = pd.factorize(self.sides["speaker"])
        weights = pair_weights(speakers[known], speakers[questioned])
        return Trials(self.sides, known, questioned, self.same[chosen], weights, self.scores[chosen])

    def look_up(self, column: str, rows: Indices) -> "pd.Series[str]":
        """Gives a column of `sides` for each of the rows, as categories, since there may be millions."""
        return pd.Series(pd.Categorical(self.sides[column]).take(rows))


def scored_trials(export: Export, subset: str, systems: Sequence[Scores]) -> Trials:
    """Selects those of a subset's trials that every system scores."""
    if any(subset not in scores.values for scores in systems):
        raise BadInput(f"{export.folder} has no {subset} trials.")
    rows = export.trial_rows(subset)
    sides = export.sides(subset).to_pandas()
    scores = np.column_stack([scores.values[subset] for scores in systems])
    trials = Trials(sides, rows.known, rows.questioned, rows.same_speaker, rows.weight, scores)
    unscored = np.isnan(scores).any(axis=1)
    if not unscored.any():
        return trials
    return replace(trials.select(np.flatnonzero(~unscored)), left_out=int(unscored.sum()))
