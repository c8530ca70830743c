"""Cllr, Cllr_min and the EER on the ROC's convex hull (Brümmer and du Preez 2006).

Likelihood ratios are natural logarithms here. Each class counts for half, whatever its size.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import xlogy

from corpus.arrays import Flags, Floats, Indices
from corpus.errors import BadInput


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
    def mass(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def observations(self) -> float:
        return float(len(self) if self.weights is None else counts(self.weights).sum())

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def share_below(self, ascending: Floats) -> Floats:
        """How much of the class scores under each of these."""
        if self.weights is None:
            self.scores.sort()  # `split` made the array, and without weights its order means nothing
            return np.searchsorted(self.scores, ascending) / len(self)
        scores, shares = self.in_order()
        return shares[np.searchsorted(scores, ascending)]

    def in_order(self) -> tuple[Floats, Floats]:
        """Ascending scores, and the share of the class among the first 0, 1, ... n of them."""
        if self.weights is None:
            return np.sort(self.scores), np.linspace(0, 1, len(self) + 1)
        order = np.argsort(self.scores)
        shares = np.zeros(len(self) + 1)
        np.cumsum(self.weights[order], out=shares[1:])
        shares /= shares[-1]
        return self.scores[order], shares


def counts(weights: Floats) -> Floats:
    """How many observations each trial stands for: whole-number weights are repeats, others are shares."""
    return weights if (weights == np.rint(weights)).all() else (weights > 0).astype(np.float64)


def split(
    scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None
) -> tuple[ScoreClass, ScoreClass]:
    """The same-speaker and the different-speaker class, without the trials of weight 0."""
    values, same = np.asarray(scores, np.float64), _flags(same_speaker)
    if values.shape[-1:] != same.shape:
        raise BadInput("There must be one score and one same_speaker value for each trial.")
    if not np.isfinite(values).all():
        first = np.nonzero(~np.isfinite(values))[-1].min()
        raise BadInput(f"Scores must be finite, but that of trial {first + 1:,} is not.")
    masks = [same, ~same]
    mass = None if weights is None else checked_weights(weights, len(same))
    if mass is not None and not mass.all():
        masks = [mask & (mass > 0) for mask in masks]
    classes = []
    for mask, name in zip(masks, ("same", "different"), strict=True):
        if not (size := np.count_nonzero(mask)):
            raise BadInput(f"There are no {name}-speaker trials, and both kinds are needed.")
        if values.ndim == 1 and size > 0.95 * len(mask):  # long runs are copied faster by mask than by index
            classes.append(ScoreClass(values[mask], None if mass is None else mass[mask]))
        else:
            chosen = np.flatnonzero(mask)
            classes.append(ScoreClass(values.take(chosen, axis=-1), None if mass is None else mass[chosen]))
    return classes[0], classes[1]


def split_one(
    scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None
) -> tuple[ScoreClass, ScoreClass]:
    """`split`, for what takes one system's scores only."""
    if np.ndim(scores) != 1:
        raise BadInput("Give one score a trial, as a flat array. Fuse several systems with `calibrate`.")
    return split(scores, same_speaker, weights)


def checked_weights(weights: ArrayLike, trials: int) -> Floats:
    mass = np.asarray(weights, np.float64)
    if mass.shape != (trials,):
        raise BadInput("There must be one weight for each trial.")
    if trials and not (mass.min() >= 0 and np.isfinite(mass.max())):
        raise BadInput("Weights must be finite, and not negative.")
    return mass


def _flags(same_speaker: ArrayLike) -> Flags:
    given = np.asarray(same_speaker)
    if given.ndim != 1 or not (given.dtype == bool or ((given == 0) | (given == 1)).all()):
        raise BadInput("same_speaker must be a flat array of booleans, or of 0 and 1.")
    return given.astype(bool, copy=False)


LN10 = math.log(10)
BLOCK = 16_384
"""Trials worked on at a time, so that what is in between stays in the processor's cache."""


@dataclass(frozen=True)
class Metrics:
    eer: float
    cllr: float
    cllr_min: float


@dataclass(frozen=True)
class Hull:
    """The ROC's convex hull: each class's share in each run of scores that the best monotonic
    calibration gives one likelihood ratio, from low scores to high."""

    same: Floats
    different: Floats

    @classmethod
    def of(cls, same: ScoreClass, different: ScoreClass) -> "Hull":
        targets, below = same.in_order()
        # A bin runs from one same-speaker score up to the next. Pooling would join it anyway,
        # and a tie between the classes can never be split in the system's favour.
        others_below = different.share_below(targets)
        starts = np.flatnonzero(np.diff(others_below, prepend=-1))
        return cls.pooling(
            np.diff(below[starts], prepend=0, append=1),
            np.diff(others_below[starts], prepend=0, append=1),
        )

    @classmethod
    def pooling(cls, same: Floats, different: Floats) -> "Hull":
        """Pools adjacent violators, given each class's share in ascending bins."""
        filled = np.flatnonzero(same + different)
        same, different = same[filled], different[filled]
        starts = isotonic_regression(same / (same + different), weights=same + different).blocks[:-1]
        return cls(np.add.reduceat(same, starts), np.add.reduceat(different, starts))

    @property
    def errors(self) -> tuple[Floats, Floats]:
        """The miss rate and the false-alarm rate at each corner."""
        return np.append(0, np.cumsum(self.same)), np.append(np.cumsum(self.different[::-1])[::-1], 0)

    @property
    def eer(self) -> float:
        misses, false_alarms = self.errors
        return float(np.interp(0, misses - false_alarms, misses))

    @property
    def cllr_min(self) -> float:
        return self.cross_entropy(0.5)

    def cross_entropy(self, prior: float) -> float:
        """In bits, after the best monotonic calibration."""
        same, different = prior * self.same, (1 - prior) * self.different
        both = same + different
        return abs(float((xlogy(same, same / both) + xlogy(different, different / both)).sum())) / math.log(2)


def metrics(llrs: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> Metrics:
    """EER (a fraction), Cllr and Cllr_min of natural-log likelihood ratios."""
    same, different = split_one(llrs, same_speaker, weights)
    hull = Hull.of(same, different)
    return Metrics(hull.eer, cross_entropy(same, different), hull.cllr_min)


def cllr(llrs: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The cost of natural-log likelihood ratios: 0 is perfect, and 1 is that of always answering LR = 1."""
    return cross_entropy(*split_one(llrs, same_speaker, weights))


def cllr_min(scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Cllr after the best monotonic calibration."""
    return Hull.of(*split_one(scores, same_speaker, weights)).cllr_min


def eer(scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The equal error rate on the ROC's convex hull, as a fraction."""
    return Hull.of(*split_one(scores, same_speaker, weights)).eer


def cross_entropy(same: ScoreClass, different: ScoreClass, prior: float = 0.5) -> float:
    """Empirical cross-entropy in bits. At a prior of a half it is Cllr."""
    odds, total = math.log(prior / (1 - prior)), 0.0
    for trials, sign, share in ((same, -1, prior), (different, 1, 1 - prior)):
        blocks = (trials[start : start + BLOCK] for start in range(0, len(trials), BLOCK))
        cost = sum(block.weighted(softplus(sign * (block.scores + odds))).sum() for block in blocks)
        total += share * float(cost) / trials.mass
    return total / math.log(2)


def softplus(values: Floats) -> Floats:
    """log(1 + e^x), which cannot overflow. It is several times as fast as `np.logaddexp`."""
    result: Floats = np.log1p(np.exp(-np.abs(values)))
    result += np.maximum(values, 0)
    return result
