"""Mock cases from the test subset, and the populations among the calibration speakers that could serve them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa

from corpus.arrays import Floats, Indices
from corpus.studies.similarity import Voices
from corpus.subsets.draws import drawn, id_keys
from corpus.validation.calibration import calibrate
from corpus.validation.trials import Trials

METHODS = ("random", "metadata", "most similar", "least similar")


@dataclass(frozen=True)
class Order:
    """Speakers in the order in which a method takes them for some cases. A population is the first so many."""

    method: str
    repeat: int
    cases: Indices
    speakers: Indices


@dataclass(frozen=True)
class Superset:
    """The calibration trials among the speakers of one sex. Each end is a position in `speakers`."""

    speakers: "pd.Index[str]"
    known: Indices
    questioned: Indices
    scores: Floats
    weights: Floats

    @classmethod
    def of(cls, trials: Trials, speakers: "pd.Index[str]") -> "Superset":
        places = speakers.get_indexer(pd.Index(trials.sides["speaker"]))
        known, questioned = places[trials.known], places[trials.questioned]
        kept = (known >= 0) & (questioned >= 0)
        return cls(speakers, known[kept], questioned[kept], trials.scores[kept, 0], trials.weights[kept])

    def calibrations(self, sizes: Sequence[int], orders: Sequence[Order]) -> Floats:
        """For each order and ascending size: slope, offset, and whether the scores were separated.

        NaN where the order is too short, or its speakers lack one kind of trial. A pair of speakers keeps
        all its trials or none, so the export's weights still make pairs count equally.
        """
        fits, same = np.full((len(orders), len(sizes), 3), np.nan), self.known == self.questioned
        for order, fit in zip(orders, fits, strict=True):
            rank = np.full(len(self.speakers), len(self.speakers))
            rank[order.speakers] = np.arange(len(order.speakers))
            needs, rows = np.maximum(rank[self.known], rank[self.questioned]), np.arange(len(same))
            for place, size in reversed(list(enumerate(sizes))):
                if size <= len(order.speakers):
                    within = np.flatnonzero(needs < size)
                    rows, needs = rows[within], needs[within]
                    if (own := same[rows]).any() and not own.all():
                        found = calibrate(self.scores[rows], own, self.weights[rows])
                        fit[place] = found.slopes[0], found.offset, found.separated
        return fits


def mock_cases(test: Trials, able: "pd.Series[bool]", most: int, seed: int) -> pd.DataFrame:
    """Questioned sides that have a same-speaker trial, from as many speakers as can be."""
    sides = test.sides[able & test.sides.index.isin(test.questioned[test.same])]
    sides = sides.iloc[np.argsort(drawn(id_keys(pa.array(sides["side"], pa.string())), seed, "cases"))]
    return sides.iloc[np.argsort(sides.groupby("speaker").cumcount(), kind="stable")[:most]].sort_index()


def usual_values(sides: pd.DataFrame, fields: Sequence[str]) -> "pd.Series[str]":
    """For each speaker, the values that most of their sides have, as `joined` spells them."""
    counts = pd.DataFrame({"speaker": sides["speaker"], "value": joined(sides, fields)}).dropna()
    commonest = counts.groupby(["speaker", "value"]).size().sort_values(ascending=False, kind="stable")
    return commonest.reset_index().drop_duplicates("speaker").set_index("speaker")["value"]


def joined(sides: pd.DataFrame, fields: Sequence[str]) -> "pd.Series[str]":
    """Missing where any of the fields is."""
    return reduce(lambda left, right: left + ", " + right, (sides[name].astype("string") for name in fields))


def random_orders(
    method: str, cases: Indices, among: Indices, superset: Superset, repeats: int, seed: int
) -> list[Order]:
    keys = id_keys(pa.array(superset.speakers[among], pa.string()))
    return [
        Order(method, repeat, cases, among[np.argsort(drawn(keys, seed, method, repeat))])
        for repeat in range(1, repeats + 1)
    ]


def similarity_orders(cases: Floats, voices: Voices, superset: Superset) -> list[Order]:
    """By the questioned side alone: as in casework, nothing else of its speaker is known."""
    alike = cases @ voices.by_speaker().loc[superset.speakers].to_numpy().T
    return [
        Order(method, 1, np.array([case]), np.argsort(sign * row, kind="stable"))
        for method, sign in zip(METHODS[2:], (-1, 1), strict=True)
        for case, row in enumerate(alike)
    ]
