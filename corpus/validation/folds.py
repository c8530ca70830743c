"""Leave-one/two-speakers-out cross-validation: a trial is calibrated without either of its speakers.

Folds differ little, so all take Newton steps together, from the fit on every trial. A fold that does not
settle that way gets a fit of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from corpus.arrays import Floats, Indices
from corpus.errors import BadInput
from corpus.parallel import Progress, no_progress
from corpus.validation.calibration import SETTLED, Calibration, by_system, calibrate, newton_step, softening
from corpus.validation.metrics import checked_weights, counts
from corpus.validation.pairs import Pairs

MOST_FUSION_WORK = 10**11
"""Folds times trials. Fused scores are not condensed, so each fold passes over every trial."""
_NODES = 14
_CELLS = 2**14
_BATCH_CELLS = 2**18
_MOST_STEPS = 8


@dataclass(frozen=True)
class CrossValidation:
    llrs: Floats
    """Natural logarithms, one a trial."""
    folds: int
    separated_folds: int
    """Those whose scores separated the classes; see `calibrate`."""


@dataclass(frozen=True)
class _Points:
    """Weighted points that stand in for the trials, in any fit whose slopes are at most `steepest`."""

    scores: Floats
    mass: sparse.csr_array
    """A row a pair of speakers, and a column a point."""
    steepest: float


def cross_validate(
    scores: ArrayLike,
    known_speaker: ArrayLike,
    questioned_speaker: ArrayLike,
    weights: ArrayLike | None = None,
    progress: Progress = no_progress,
) -> CrossValidation:
    """Calibrates scores of shape (trials,), or fuses those of shape (trials, systems)."""
    systems, pairs = by_system(scores), Pairs.of(known_speaker, questioned_speaker)
    same = pairs.same_speaker
    mass = np.ones(len(same)) if weights is None else checked_weights(weights, len(same))
    overall = calibrate(systems.T, same, mass)
    smaller_class = _smaller_class(pairs, counts(mass))
    if len(systems) > 1 and len(pairs) * len(same) > MOST_FUSION_WORK:
        raise BadInput(
            f"Fusing {len(same):,} trials in {len(pairs):,} folds is past the limit of {MOST_FUSION_WORK:,} "
            "trials times folds. With so many speakers, set some apart for calibration."
        )
    centre = np.median(systems[:, same], axis=1)
    centred = systems - centre[:, None]
    points = (
        _condensed(centred[0], pairs, mass, overall) if len(systems) == 1 else _every(centred, pairs, mass)
    )
    start = np.append(overall(centre[None]), overall.slopes)
    # What separates all trials separates every fold.
    doubt = softening(smaller_class) * overall.separated
    fits, separated = np.empty((len(pairs), len(start))), np.full(len(pairs), overall.separated)
    for folds, fitted in _together(points, pairs, doubt, start):
        fits[folds] = fitted
        for fold in folds[np.isnan(fitted).any(axis=1)]:
            out = [pairs.first[fold], pairs.second[fold]]
            kept = ~(np.isin(pairs.first, out) | np.isin(pairs.second, out))[pairs.of_trial]
            own = calibrate(centred.T, same, mass * kept)
            fits[fold], separated[fold] = (own.offset, *own.slopes), own.separated
        progress(int(folds[-1]) + 1, len(pairs))
    llrs = fits[pairs.of_trial, 0] + np.einsum("ts,st->t", fits[pairs.of_trial, 1:], centred)
    return CrossValidation(llrs, len(pairs), int(separated.sum()))


def _smaller_class(pairs: Pairs, observations: Floats) -> Floats:
    """The size of each fold's smaller class."""
    by_pair, sizes = pairs.total(observations), []
    for name, chosen in (("same", pairs.own), ("different", ~pairs.own)):
        left = _Remainder(sparse.csr_array((by_pair * chosen)[:, None]), pairs).of(np.arange(len(pairs)))[
            :, 0
        ]
        if left.min() < 0.5:
            out = {pairs.speakers[end[left.argmin()]] for end in (pairs.first, pairs.second)}
            raise BadInput(
                f"Too few speakers to cross-validate: without {' and '.join(sorted(map(str, out)))}, "
                f"no {name}-speaker trial is left."
            )
        sizes.append(left)
    return np.asarray(np.minimum(*sizes))


class _Remainder:
    """Sums over the pairs that each fold keeps: all, less either speaker's, plus those taken away twice."""

    def __init__(self, by_pair: sparse.csr_array, pairs: Pairs) -> None:
        self.by_pair, self.pairs, self.two = by_pair, pairs, ~pairs.own
        speakers = np.append(pairs.first, pairs.second[self.two])
        places = np.append(np.arange(len(pairs)), np.flatnonzero(self.two))
        shape = len(pairs.speakers), len(pairs)
        self.by_speaker = sparse.csr_array((np.ones(len(places)), (speakers, places)), shape) @ by_pair
        self.total = by_pair.sum(axis=0)

    def of(self, folds: Indices) -> Floats:
        second = (self.by_speaker[self.pairs.second[folds]] - self.by_pair[folds]).toarray()
        first = self.by_speaker[self.pairs.first[folds]].toarray()
        return np.asarray(self.total - first - second * self.two[folds, None])


def _together(
    points: _Points, pairs: Pairs, doubt: Floats, start: Floats
) -> Iterator[tuple[Indices, Floats]]:
    """Batches of folds with their offsets and slopes, which are NaN where they did not settle."""
    design = np.insert(points.scores, 0, 1, axis=0)
    products = (design[:, None] * design[None]).reshape(-1, design.shape[1]).T.copy()
    reach = np.abs(design).max(axis=1)
    remainder = _Remainder(points.mass, pairs)
    of_same = np.zeros(design.shape[1], bool)
    of_same[points.mass[np.flatnonzero(pairs.own)].indices] = True
    # For each class: its mass, then its sums of scores.
    by_class = np.vstack([design * of_same, design * ~of_same]).T.copy()
    batch = int(np.clip(_BATCH_CELLS // design.shape[1], 8, 256))
    for first in range(0, len(pairs), batch):
        folds = np.arange(first, min(first + batch, len(pairs)))
        mass = remainder.of(folds)
        same, different = np.hsplit(mass @ by_class, 2)
        mass /= np.where(of_same, same[:, :1], different[:, :1])
        soft = doubt[folds, None]
        target = (1 - soft) * same / same[:, :1] + soft * different / different[:, :1]
        fits, moving = np.tile(start, (len(folds), 1)), np.arange(len(folds))
        for _ in range(_MOST_STEPS):
            expected, hessian = _expectations(fits[moving], mass[moving], design, products)
            step = newton_step(expected - target[moving], hessian)
            length = np.abs(step) @ reach
            # Where the curvature is gone, a short step proves nothing.
            lost = (hessian[:, 0, 0] < 1e-7) | (length > 1e3 * np.abs(start) @ reach + 1e3)
            fits[moving] = np.where(lost[:, None], np.nan, fits[moving] + step)
            if not len(moving := moving[(length >= SETTLED) & ~lost]):
                break
        fits[moving] = np.nan
        fits[np.abs(fits[:, 1]) > points.steepest] = np.nan
        yield folds, fits


def _expectations(fits: Floats, mass: Floats, design: Floats, products: Floats) -> tuple[Floats, Floats]:
    """For each fit, the sums of `design` over the trials that it takes for same-speaker, and the Hessian."""
    sums, hessians = np.zeros_like(fits), np.zeros((len(fits), products.shape[1]))
    width = max(_CELLS // len(fits), 64)
    for first in range(0, design.shape[1], width):
        part = slice(first, first + width)
        chance = -fits @ design[:, part]
        with np.errstate(over="ignore"):
            np.exp(chance, out=chance)
        chance += 1
        np.reciprocal(chance, out=chance)
        expected = mass[:, part] * chance
        sums += expected @ design[:, part].T
        expected *= np.subtract(1, chance, out=chance)
        hessians += expected @ products[part]
    return sums, hessians.reshape(len(fits), len(design), len(design))


def _every(systems: Floats, pairs: Pairs, mass: Floats) -> _Points:
    places = pairs.of_trial, np.arange(len(mass))
    return _Points(systems, sparse.csr_array((mass, places), (len(pairs), len(mass))), np.inf)


def _condensed(scores: Floats, pairs: Pairs, mass: Floats, overall: Calibration) -> _Points:
    """Each trial's weight, shared among Chebyshev nodes around its score by Lagrange interpolation.

    Over a panel two LLR units wide the logistic function is a polynomial to about 1e-11, so a sum over a
    few hundred nodes equals that over any number of trials.
    """
    width = 2 / max(abs(overall.slopes[0]), 8 / (np.ptp(scores) or 1))
    panel, within = np.divmod(scores / width, 1)
    panels, panel_of = np.unique(2 * panel + pairs.same_speaker, return_inverse=True)
    if len(panels) * _NODES >= len(scores):
        return _every(scores[None], pairs, mass)
    cells, cell_of = np.unique(pairs.of_trial * len(panels) + panel_of, return_inverse=True)
    moments = np.empty((len(cells), _NODES))
    place = 2 * within - 1
    current, following = mass, mass * place
    for degree in range(_NODES):
        moments[:, degree] = np.bincount(cell_of, current)
        current, following = following, 2 * place * following - current
    nodes = np.polynomial.chebyshev.chebpts1(_NODES)
    shares = moments @ np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, _NODES - 1))
    columns = (cells % len(panels))[:, None] * _NODES + np.arange(_NODES)
    places = np.repeat(cells // len(panels), _NODES), columns.ravel()
    return _Points(
        ((panels // 2)[:, None] + (nodes + 1) / 2).reshape(1, -1) * width,
        sparse.csr_array((shares.ravel(), places), (len(pairs), len(panels) * _NODES)),
        3.2 / width,
    )
