"""How strong a likelihood ratio the validation trials can vouch for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from corpus.arrays import Floats
from corpus.validation.metrics import ScoreClass, split_one


@dataclass(frozen=True)
class Bounds:
    """Natural logarithms. Call it on LLRs to hold them within."""

    lower: float
    upper: float

    def __call__(self, llrs: ArrayLike) -> Floats:
        return np.clip(np.asarray(llrs, np.float64), self.lower, self.upper)


def elub(llrs: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> Bounds:
    """Empirical lower and upper bounds (Vergeer et al. 2016) of natural-log likelihood ratios.

    One trial that misleads at every threshold joins each class. Going outward from LR = 1, a bound is
    where deciding by the system first costs more than ignoring it.
    """
    same, different = split_one(llrs, same_speaker, weights)
    mirrored = [ScoreClass(-trials.scores, trials.weights) for trials in (different, same)]
    return Bounds(0.0 - _upper(*mirrored), _upper(same, different))


def _upper(same: ScoreClass, different: ScoreClass) -> float:
    (targets, below), (others, others_below) = same.in_order(), different.in_order()
    # The error rates hold from each of these thresholds up to the next.
    starts = np.unique(np.concatenate([[0], targets[targets > 0], others[others > 0]]))
    hits = (
        (1 - below[np.searchsorted(targets, starts, "right")]) * same.observations / (same.observations + 1)
    )
    false_alarms = (1 - others_below[np.searchsorted(others, starts, "right")]) * different.observations
    with np.errstate(divide="ignore"):
        break_even = np.log(hits * (different.observations + 1) / (false_alarms + 1))
    first = np.argmax(break_even < np.append(starts[1:], np.inf))
    return float(max(starts[first], break_even[first]))
