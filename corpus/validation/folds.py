"""Cross-validates a calibration: each trial is calibrated on the trials that involve neither of its speakers.

There is a fold for each pair of speakers. Folds differ little, so a batch of them takes its Newton steps
together, starting from the fit on every trial. A fold that does not settle that way is fitted alone.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy import sparse

from corpus.arrays import Floats, Indices
from corpus.errors import BadInput
from corpus.parallel import Progress, no_progress
from corpus.validation.calibration import (
    SETTLED_STEP,
    arrange_by_system,
    calibrate,
    choose_softening,
    solve_newton_step,
    to_probability_against,
)
from corpus.validation.metrics import check_weights, count_observations
from corpus.validation.pairs import Pairs

MOST_FUSION_WORK = 10**11
"""Folds times trials. Fused scores are not condensed, so each fold passes over every trial."""
_MOST_STEPS = 8
_LEAST_CURVATURE = 1e-7
_RUNAWAY_FACTOR = 1e3
_NUMBERS_IN_BATCH = 2**18
_NUMBERS_IN_CACHE = 2**14

_NODES_IN_PANEL = 14
_PANEL_LLRS = 2
"""A panel's width in LLR under the fit on every trial. A fold's fit may stretch it to `_WIDEST_PANEL_LLRS`."""
_WIDEST_PANEL_LLRS = 3.2
_FEWEST_PANELS = 4


@dataclass(frozen=True)
class CrossValidation:
    llrs: Floats
    """Natural logarithms, one a trial."""
    folds: int
    separated_folds: int
    """Those whose scores separated the classes; see `calibrate`."""


def cross_validate(
    scores: ArrayLike,
    known_speaker: ArrayLike,
    questioned_speaker: ArrayLike,
    weights: ArrayLike | None = None,
    progress: Progress = no_progress,
) -> CrossValidation:
    """Calibrates scores of shape (trials,), or fuses those of shape (trials, systems)."""
    systems = arrange_by_system(scores)
    pairs = Pairs.from_trials(known_speaker, questioned_speaker)
    same = pairs.same_speaker
    weights = check_weights(weights, len(same))
    overall = calibrate(systems.T, same, weights)
    smaller_class = _count_smaller_class(pairs, count_observations(weights))
    if len(systems) > 1 and len(pairs) * len(same) > MOST_FUSION_WORK:
        raise BadInput(
            f"Fusing {len(same):,} trials in {len(pairs):,} folds is past the limit of {MOST_FUSION_WORK:,} "
            "trials times folds. With so many speakers, set some apart for calibration."
        )
    centre = np.median(systems[:, same], axis=1)
    centred = systems - centre[:, None]
    start = np.append(overall(centre[None]), overall.slopes)
    fitter = _BatchFitter(_condense(centred, pairs, weights, overall.slopes[0]), pairs, start)

    # What separates all trials separates every fold.
    separated = np.full(len(pairs), overall.separated)
    softening = np.where(separated, choose_softening(smaller_class), 0)
    fits = np.empty((len(pairs), len(start)))
    for first in range(0, len(pairs), fitter.batch_size):
        folds = np.arange(first, min(first + fitter.batch_size, len(pairs)))
        fits[folds] = fitter.fit(folds, softening[folds, None])
        for fold in folds[np.isnan(fits[folds]).any(axis=1)]:
            alone = calibrate(centred.T, same, np.where(pairs.find_trials_without(fold), weights, 0))
            fits[fold] = alone.offset, *alone.slopes
            separated[fold] = alone.separated
        progress(first + len(folds), len(pairs))
    llrs = fits[pairs.of_trial, 0] + np.einsum("ts,st->t", fits[pairs.of_trial, 1:], centred)
    return CrossValidation(llrs, len(pairs), int(separated.sum()))


def _count_smaller_class(pairs: Pairs, observations: Floats) -> Floats:
    """Counts the smaller class of each fold's training trials, and refuses a fold that lacks a class."""
    by_pair = pairs.sum_by_pair(observations)
    by_class = np.column_stack([by_pair * pairs.one_speaker, by_pair * ~pairs.one_speaker])
    sizes = _TrainingSums(sparse.csr_array(by_class), pairs).sum_for(np.arange(len(pairs)))
    for name, size in zip(("same", "different"), sizes.T, strict=True):
        fold = size.argmin()
        if round(size[fold]) == 0:
            left_out = {str(pairs.speakers[end[fold]]) for end in (pairs.first, pairs.second)}
            raise BadInput(
                f"Too few speakers to cross-validate: without {' and '.join(sorted(left_out))}, "
                f"no {name}-speaker trial is left."
            )
    return np.asarray(sizes.min(axis=1))


class _TrainingSums:
    """Sums a table with a row a pair over the pairs that a fold trains on.

    That is all of them, less those of either speaker, plus the fold's own pair where it was taken away twice.
    """

    def __init__(self, by_pair: sparse.csr_array, pairs: Pairs) -> None:
        self._by_pair = by_pair
        self._pairs = pairs
        self._two_speakers = ~pairs.one_speaker
        speakers = np.append(pairs.first, pairs.second[self._two_speakers])
        their_pairs = np.append(np.arange(len(pairs)), np.flatnonzero(self._two_speakers))
        shape = len(pairs.speakers), len(pairs)
        membership = sparse.csr_array((np.ones(len(speakers)), (speakers, their_pairs)), shape)
        self._by_speaker = membership @ by_pair
        self._total = by_pair.sum(axis=0)

    def sum_for(self, folds: Indices) -> Floats:
        first = self._by_speaker[self._pairs.first[folds]].toarray()
        second = (self._by_speaker[self._pairs.second[folds]] - self._by_pair[folds]).toarray()
        return np.asarray(self._total - first - second * self._two_speakers[folds, None])


@dataclass(frozen=True)
class _Points:
    """Weighted points that stand in for the trials, in any fit whose slope is at most `steepest`."""

    scores: Floats
    weights: sparse.csr_array
    """A row a pair of speakers, and a column a point."""
    steepest: float = np.inf


class _BatchFitter:
    """Fits many folds at once, by Newton steps from one start."""

    def __init__(self, points: _Points, pairs: Pairs, start: Floats) -> None:
        self._start = start
        self._steepest = points.steepest
        self._training = _TrainingSums(points.weights, pairs)
        self._design = np.insert(points.scores, 0, 1, axis=0)  # the ones take the offset
        size = self._design.shape[1]
        self._products = (self._design[:, None] * self._design[None]).reshape(-1, size).T.copy()
        self._leverage = np.abs(self._design).max(axis=1)
        self._same = np.zeros(size, bool)
        self._same[points.weights[np.flatnonzero(pairs.one_speaker)].indices] = True
        self._design_by_class = np.vstack([self._design * self._same, self._design * ~self._same]).T.copy()
        self.batch_size = int(np.clip(_NUMBERS_IN_BATCH // size, 8, 256))

    def fit(self, folds: Indices, softening: Floats) -> Floats:
        """Gives a fit for each fold, which is NaN where it did not settle."""
        weights = self._training.sum_for(folds)
        same_sums, different_sums = np.hsplit(weights @ self._design_by_class, 2)
        same_weight, different_weight = same_sums[:, :1], different_sums[:, :1]
        weights /= np.where(self._same, same_weight, different_weight)
        observed = (1 - softening) * same_sums / same_weight + softening * different_sums / different_weight

        longest_step = _RUNAWAY_FACTOR * (np.abs(self._start) @ self._leverage + 1)
        fits = np.tile(self._start, (len(folds), 1))
        moving = np.arange(len(folds))
        for _ in range(_MOST_STEPS):
            expected, hessians = self._predict(fits[moving], weights[moving])
            steps = solve_newton_step(expected - observed[moving], hessians)
            lengths = np.abs(steps) @ self._leverage
            # Where the curvature is gone, a short step proves nothing.
            lost = (hessians[:, 0, 0] < _LEAST_CURVATURE) | (lengths > longest_step)
            fits[moving] = np.where(lost[:, None], np.nan, fits[moving] + steps)
            moving = moving[(lengths >= SETTLED_STEP) & ~lost]
            if not len(moving):
                break
        fits[moving] = np.nan
        fits[np.abs(fits[:, 1]) > self._steepest] = np.nan
        return fits

    def _predict(self, fits: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Gives each fit's sums of the design over the trials that it takes for same-speaker, and its Hessian."""
        terms, size = self._design.shape
        sums, hessians = np.zeros_like(fits), np.zeros((len(fits), terms * terms))
        width = max(_NUMBERS_IN_CACHE // len(fits), 64)
        for first in range(0, size, width):
            block = slice(first, first + width)
            chance_same = to_probability_against(-fits @ self._design[:, block])
            expected = weights[:, block] * chance_same
            sums += expected @ self._design[:, block].T
            expected *= np.subtract(1, chance_same, out=chance_same)
            hessians += expected @ self._products[block]
        return sums, hessians.reshape(len(fits), terms, terms)


def _condense(systems: Floats, pairs: Pairs, weights: Floats, slope: float) -> _Points:
    """Replaces one system's trials by a few hundred points. Fused or few trials stay as they are.

    The scores are cut into panels, for each class apart, and each trial's weight is shared among its panel's
    Chebyshev nodes by Lagrange interpolation. Over a panel the logistic function is a polynomial to about
    1e-11, so a sum over the nodes equals that over any number of trials.
    """
    if len(systems) > 1:
        return _keep_every_trial(systems, pairs, weights)
    scores = systems[0]
    width = _PANEL_LLRS / max(abs(slope), _FEWEST_PANELS * _PANEL_LLRS / (np.ptp(scores) or 1))
    whole_widths, within_panel = np.divmod(scores / width, 1)
    panels, panel_of_trial = np.unique(2 * whole_widths + pairs.same_speaker, return_inverse=True)
    if len(panels) * _NODES_IN_PANEL >= len(scores):
        return _keep_every_trial(systems, pairs, weights)

    # A cell holds one pair's trials in one panel. The recurrence is that of the Chebyshev polynomials.
    cells, cell_of_trial = np.unique(pairs.of_trial * len(panels) + panel_of_trial, return_inverse=True)
    moments = np.empty((len(cells), _NODES_IN_PANEL))
    position = 2 * within_panel - 1
    current, following = weights, weights * position
    for degree in range(_NODES_IN_PANEL):
        moments[:, degree] = np.bincount(cell_of_trial, current)
        current, following = following, 2 * position * following - current
    nodes = chebyshev.chebpts1(_NODES_IN_PANEL)
    shares = moments @ np.linalg.inv(chebyshev.chebvander(nodes, _NODES_IN_PANEL - 1))

    pair_of_cell, panel_of_cell = np.divmod(cells, len(panels))
    rows = np.repeat(pair_of_cell, _NODES_IN_PANEL)
    columns = (panel_of_cell[:, None] * _NODES_IN_PANEL + np.arange(_NODES_IN_PANEL)).ravel()
    node_scores = ((panels // 2)[:, None] + (nodes + 1) / 2).reshape(1, -1) * width
    node_weights = sparse.csr_array((shares.ravel(), (rows, columns)), (len(pairs), node_scores.size))
    return _Points(node_scores, node_weights, _WIDEST_PANEL_LLRS / width)


def _keep_every_trial(systems: Floats, pairs: Pairs, weights: Floats) -> _Points:
    places = pairs.of_trial, np.arange(len(weights))
    return _Points(systems, sparse.csr_array((weights, places), (len(pairs), len(weights))))
