"""Finds how strong a likelihood ratio the validation trials can support."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from corpus.arrays import Floats
from corpus.validation.metrics import ScoreClass, split_classes


@dataclass(frozen=True)
class Bounds:
    """The lowest and the highest LLR, as natural logarithms. Call it on LLRs to hold them within."""

    lower: float
    upper: float

    def __call__(self, llrs: ArrayLike) -> Floats:
        return np.clip(np.asarray(llrs, np.float64), self.lower, self.upper)


def elub(llrs: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> Bounds:
    """Finds the empirical lower and upper bounds (Vergeer et al. 2016) of natural-log likelihood ratios.

    One trial that misleads at every threshold joins each class. Going outward from LR = 1, a bound is
    where deciding by the system first costs more than ignoring it.
    """
    same, different = split_classes(llrs, same_speaker, weights)
    mirrored = [ScoreClass(-trials.scores, trials.weights) for trials in (different, same)]
    lower = 0.0 - _find_upper_bound(*mirrored)  # a bare minus would turn 0 into -0
    return Bounds(lower, _find_upper_bound(same, different))


def _find_upper_bound(same: ScoreClass, different: ScoreClass) -> float:
    llrs = np.append(same.scores, different.scores)
    thresholds = np.unique(np.append(0, llrs[llrs > 0]))  # the error rates hold from each up to the next
    hit_rates = (1 - same.sort().share_up_to(thresholds)) * same.observations / (same.observations + 1)
    false_alarms = (1 - different.sort().share_up_to(thresholds)) * different.observations
    with np.errstate(divide="ignore"):
        break_even = np.log(hit_rates * (different.observations + 1) / (false_alarms + 1))
    first = np.argmax(break_even < np.append(thresholds[1:], np.inf))
    return float(max(thresholds[first], break_even[first]))
