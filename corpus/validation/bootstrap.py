"""Intervals by resampling speakers. Trials that share a speaker are not independent, so they go together."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from corpus.validation.metrics import Hull, checked_weights, softplus, split_one
from corpus.validation.pairs import Pairs

RESAMPLES = 1000
_CELLS = 2**22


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
    values, pairs = np.asarray(llrs, np.float64), Pairs.of(known_speaker, questioned_speaker)
    same = pairs.same_speaker
    targets = np.unique(split_one(values, same, weights)[0].scores)
    mass = np.ones(len(same)) if weights is None else checked_weights(weights, len(same))
    # Rows: each class's mass in the bins of `Hull.of`, and then its cost. Columns: pairs of speakers.
    bins, half = np.searchsorted(targets, values, "right"), len(targets) + 2
    table = sparse.csc_array((mass, (bins + half * ~same, pairs.of_trial)), (2 * half, len(pairs)))
    costs = pairs.total(mass * softplus(np.where(same, -values, values))) / (2 * math.log(2))
    places = np.where(pairs.own, half, 2 * half) - 1, np.arange(len(pairs))
    table = table + sparse.csc_array((costs, places), table.shape)

    random, speakers = np.random.default_rng(seed), len(pairs.speakers)
    batch = int(np.clip(_CELLS // max(table.shape), 1, resamples))
    figures: list[tuple[float, ...]] = []
    while len(figures) < resamples:
        draws = random.multinomial(speakers, np.full(speakers, 1 / speakers), batch).T.astype(np.float64)
        repeats = draws[pairs.first] * draws[pairs.second]
        repeats[pairs.own] = draws[pairs.first[pairs.own]]
        for drawn in np.asarray(table @ repeats).T.reshape(batch, 2, half):
            if (totals := drawn[:, :-1].sum(axis=1, keepdims=True)).all():  # else a class was not drawn
                shares = drawn / totals
                hull, cost = Hull.pooling(shares[0, :-1], shares[1, :-1]), shares[:, -1].sum()
                figures.append((hull.eer, cost, hull.cllr_min))
    low, high = np.percentile(figures[:resamples], [2.5, 97.5], axis=0).tolist()
    return Intervals(*zip(low, high, strict=True))
