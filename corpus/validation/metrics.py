"""Measures Cllr, Cllr_min and the EER on the ROC's convex hull (Brümmer and du Preez 2006).

Log likelihood ratios (LLRs) are natural logarithms here. The same-speaker and the different-speaker trials
are the two classes, and each counts for half, whatever its size.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import xlogy

from corpus.arrays import Flags, Floats, Indices
from corpus.errors import BadInput

LN10 = math.log(10)
_TRIALS_IN_CACHE = 16_384
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Metrics:
    eer: float
    cllr: float
    cllr_min: float


def metrics(llrs: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> Metrics:
    """Measures the EER (a fraction), Cllr and Cllr_min of natural-log likelihood ratios."""
    same, different = split_classes(llrs, same_speaker, weights)
    hull = Hull.from_classes(same, different)
    return Metrics(hull.eer, measure_cross_entropy(same, different), hull.cllr_min)


def cllr(llrs: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Measures the cost of natural-log likelihood ratios: 0 is perfect, and always answering LR = 1 costs 1."""
    return measure_cross_entropy(*split_classes(llrs, same_speaker, weights))


def cllr_min(scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Measures Cllr after the best monotonic calibration."""
    return Hull.from_classes(*split_classes(scores, same_speaker, weights)).cllr_min


def eer(scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Measures the equal error rate on the ROC's convex hull, as a fraction."""
    return Hull.from_classes(*split_classes(scores, same_speaker, weights)).eer


@dataclass(frozen=True)
class Distribution:
    """A class's scores in ascending order, and its share among the first 0, 1, ... n of them."""

    scores: Floats
    shares: Floats

    def share_below(self, thresholds: Floats | float) -> Floats:
        return np.asarray(self.shares[np.searchsorted(self.scores, thresholds, "left")])

    def share_up_to(self, thresholds: Floats | float) -> Floats:
        return np.asarray(self.shares[np.searchsorted(self.scores, thresholds, "right")])


@dataclass(frozen=True)
class ScoreClass:
    """One class's scores, with trials on the last axis. Without weights, each trial counts once."""

    scores: Floats
    weights: Floats | None

    def __len__(self) -> int:
        return int(self.scores.shape[-1])

    def __getitem__(self, trials: slice | Indices) -> "ScoreClass":
        return ScoreClass(self.scores[..., trials], None if self.weights is None else self.weights[trials])

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def observations(self) -> float:
        return float(len(self) if self.weights is None else count_observations(self.weights).sum())

    def weigh(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def average(self, values: Floats) -> float:
        return float(self.weigh(values).sum()) / self.total_weight

    def split_into_blocks(self) -> Iterator["ScoreClass"]:
        """Gives so few trials at a time that what is worked out from them stays in the processor's cache."""
        for start in range(0, len(self), _TRIALS_IN_CACHE):
            yield self[start : start + _TRIALS_IN_CACHE]

    def sort(self) -> Distribution:
        if self.weights is None:
            return Distribution(np.sort(self.scores), np.linspace(0, 1, len(self) + 1))
        order = np.argsort(self.scores)
        shares = np.zeros(len(self) + 1)
        np.cumsum(self.weights[order], out=shares[1:])
        shares /= shares[-1]
        return Distribution(self.scores[order], shares)

    def share_below(self, thresholds: Floats) -> Floats:
        """Gives `sort().share_below(thresholds)`, without copying a large class where it can."""
        if self.weights is not None:
            return self.sort().share_below(thresholds)
        self.scores.sort()  # splitting made the array, and without weights its order means nothing
        return np.searchsorted(self.scores, thresholds) / len(self)


@dataclass(frozen=True)
class Hull:
    """The ROC's convex hull: each class's share in each run of scores that the best monotonic
    calibration gives one likelihood ratio, from low scores to high."""

    same: Floats
    different: Floats

    @classmethod
    def from_classes(cls, same: ScoreClass, different: ScoreClass) -> "Hull":
        # A bin runs from one same-speaker score up to the next. Pooling would join it anyway,
        # and a tie between the classes can never be split in the system's favour.
        edges = same.sort()
        different_below = different.share_below(edges.scores)
        starts = np.flatnonzero(np.diff(different_below, prepend=-1))
        return cls.from_bins(
            np.diff(edges.shares[starts], prepend=0, append=1),
            np.diff(different_below[starts], prepend=0, append=1),
        )

    @classmethod
    def from_bins(cls, same: Floats, different: Floats) -> "Hull":
        """Pools adjacent violators, given each class's share in ascending bins."""
        filled = np.flatnonzero(same + different)
        same, different = same[filled], different[filled]
        starts = isotonic_regression(same / (same + different), weights=same + different).blocks[:-1]
        return cls(np.add.reduceat(same, starts), np.add.reduceat(different, starts))

    @property
    def misses(self) -> Floats:
        """The miss rate at each corner."""
        return np.append(0, np.cumsum(self.same))

    @property
    def false_alarms(self) -> Floats:
        """The false-alarm rate at each corner."""
        return np.append(np.cumsum(self.different[::-1])[::-1], 0)

    @property
    def eer(self) -> float:
        return float(np.interp(0, self.misses - self.false_alarms, self.misses))

    @property
    def cllr_min(self) -> float:
        return self.measure_cross_entropy(0.5)

    def measure_cross_entropy(self, prior: float) -> float:
        """Measures the cross-entropy in bits that is left after the best monotonic calibration."""
        same, different = prior * self.same, (1 - prior) * self.different
        both = same + different
        nats = (xlogy(same, same / both) + xlogy(different, different / both)).sum()
        return abs(float(nats)) / math.log(2)


def measure_cross_entropy(same: ScoreClass, different: ScoreClass, prior: float = 0.5) -> float:
    """Measures the empirical cross-entropy of LLRs in bits. At a prior of a half it is Cllr."""
    log_odds = math.log(prior / (1 - prior))
    nats = 0.0
    for trials, sign, share in ((same, -1, prior), (different, 1, 1 - prior)):
        blocks = trials.split_into_blocks()
        cost = sum(block.weigh(softplus(sign * (block.scores + log_odds))).sum() for block in blocks)
        nats += share * float(cost) / trials.total_weight
    return nats / math.log(2)


def softplus(values: Floats) -> Floats:
    """Gives log(1 + e^x) without overflow, several times as fast as `np.logaddexp`."""
    result: Floats = np.log1p(np.exp(-np.abs(values)))
    result += np.maximum(values, 0)
    return result


def split_classes(
    scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None
) -> tuple[ScoreClass, ScoreClass]:
    """Splits one system's scores into the same-speaker and the different-speaker class."""
    if np.ndim(scores) != 1:
        raise BadInput("Give one score a trial, as a flat array. Fuse several systems with `calibrate`.")
    return split_systems(np.asarray(scores, np.float64), same_speaker, weights)


def split_systems(
    scores: Floats, same_speaker: ArrayLike, weights: ArrayLike | None
) -> tuple[ScoreClass, ScoreClass]:
    """Splits scores that may have a row a system into the two classes. Trials of weight 0 are dropped."""
    same = np.asarray(same_speaker)
    if same.ndim != 1 or not (same.dtype == bool or ((same == 0) | (same == 1)).all()):
        raise BadInput("same_speaker must be a flat array of booleans, or of 0 and 1.")
    same = same.astype(bool, copy=False)
    if scores.shape[-1:] != same.shape:
        raise BadInput("There must be one score and one same_speaker value for each trial.")
    if not np.isfinite(scores).all():
        first = np.nonzero(~np.isfinite(scores))[-1].min()
        raise BadInput(f"Scores must be finite, but that of trial {first + 1:,} is not.")
    checked = None if weights is None else check_weights(weights, len(same))
    return _take_class("same", same, scores, checked), _take_class("different", ~same, scores, checked)


def check_weights(weights: ArrayLike | None, trials: int) -> Floats:
    """Gives usable weights as an array, which is all ones if there are none."""
    if weights is None:
        return np.ones(trials)
    checked = np.asarray(weights, np.float64)
    if checked.shape != (trials,):
        raise BadInput("There must be one weight for each trial.")
    if trials and not (checked.min() >= 0 and np.isfinite(checked.max())):
        raise BadInput("Weights must be finite, and not negative.")
    return checked


def count_observations(weights: Floats) -> Floats:
    """Counts the observations that each trial stands for: whole-number weights are repeats, others are shares."""
    if (weights == np.rint(weights)).all():
        return weights
    return (weights > 0).astype(np.float64)


def _take_class(name: str, members: Flags, scores: Floats, weights: Floats | None) -> ScoreClass:
    if weights is not None:
        members = members & (weights > 0)
    size = np.count_nonzero(members)
    if not size:
        raise BadInput(f"There are no {name}-speaker trials, and both kinds are needed.")
    if scores.ndim == 1 and size > _NEARLY_ALL * len(members):  # long runs are copied faster by mask
        return ScoreClass(scores[members], None if weights is None else weights[members])
    trials = np.flatnonzero(members)
    return ScoreClass(scores.take(trials, axis=-1), None if weights is None else weights[trials])
