"""Finds intervals by resampling speakers. Trials that share a speaker are not independent, so they go together."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from corpus.arrays import Floats
from corpus.validation.metrics import Hull, check_weights, softplus, split_classes
from corpus.validation.pairs import Pairs

RESAMPLES = 1000
_NUMBERS_IN_BATCH = 2**22


@dataclass(frozen=True)
class Intervals:
    """The middle 95% of the resamples.

    Cllr_cal has none. A resample holds fewer distinct speakers, which lowers its Cllr_min, and so the
    interval of the difference could lie wholly above the figure itself.
    """

    eer: tuple[float, float]
    cllr: tuple[float, float]
    cllr_min: tuple[float, float]


def bootstrap(
    llrs: ArrayLike,
    known_speaker: ArrayLike,
    questioned_speaker: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    seed: int,
    resamples: int = RESAMPLES,
) -> Intervals:
    """Draws speakers with replacement. A trial counts once for each draw of its speaker, or for each
    combination of draws of its two. The natural-log likelihood ratios are not calibrated again."""
    pairs = Pairs.from_trials(known_speaker, questioned_speaker)
    by_pair = _tabulate_pairs(np.asarray(llrs, np.float64), pairs, weights)
    random = np.random.default_rng(seed)
    speakers = len(pairs.speakers)
    batch = int(np.clip(_NUMBERS_IN_BATCH // max(by_pair.shape), 1, resamples))
    figures: list[tuple[float, ...]] = []
    while len(figures) < resamples:
        draws = random.multinomial(speakers, np.full(speakers, 1 / speakers), batch).T.astype(np.float64)
        repeats = draws[pairs.first] * draws[pairs.second]
        repeats[pairs.one_speaker] = draws[pairs.first[pairs.one_speaker]]
        for by_class in np.asarray(by_pair @ repeats).T.reshape(batch, 2, -1):
            class_weights = by_class[:, :-1].sum(axis=1, keepdims=True)
            if class_weights.all():  # or else a class was not drawn
                same, different = by_class / class_weights
                hull = Hull.from_bins(same[:-1], different[:-1])
                figures.append((hull.eer, same[-1] + different[-1], hull.cllr_min))
    low, high = np.percentile(figures[:resamples], [2.5, 97.5], axis=0).tolist()
    return Intervals(*zip(low, high, strict=True))


def _tabulate_pairs(llrs: Floats, pairs: Pairs, weights: ArrayLike | None) -> sparse.csc_array:
    """Sums up each pair of speakers in a column, so that a resample is one matrix product.

    The first half of the rows is for same-speaker trials, and the second for the others. Each half holds the
    weight in each bin of `Hull.from_classes`, and then the trials' part of Cllr.
    """
    same = pairs.same_speaker
    same_class, _ = split_classes(llrs, same, weights)
    weights = check_weights(weights, len(same))
    edges = np.unique(same_class.scores)
    half = len(edges) + 2
    shape = 2 * half, len(pairs)
    bin_rows = np.where(same, 0, half) + np.searchsorted(edges, llrs, "right")
    cost_rows = np.where(pairs.one_speaker, 0, half) + half - 1
    costs = pairs.sum_by_pair(weights * softplus(np.where(same, -llrs, llrs))) / (2 * math.log(2))
    binned = sparse.csc_array((weights, (bin_rows, pairs.of_trial)), shape)
    return binned + sparse.csc_array((costs, (cost_rows, np.arange(len(pairs)))), shape)
