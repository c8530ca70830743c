"""Logistic calibration and fusion: balanced classes, and no regularisation (Morrison 2013).

Where the scores separate the classes, the best slope is infinite. Then, and only then, the labels are
softened by the rule of succession: with n trials in the smaller class, every trial counts 1/(n + 2)
towards the other class.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog

from corpus.arrays import Floats
from corpus.errors import BadInput, count
from corpus.validation.metrics import BLOCK, ScoreClass, softplus, split

SETTLED = 1e-4
"""A Newton step that moves no LLR by more than this leaves an error of about its square."""
_SAMPLE = 16_384
_MOST_STEPS = 200

Size = TypeVar("Size", float, Floats)


@dataclass(frozen=True)
class Calibration:
    """Call it on scores for natural-log likelihood ratios: offset + slopes · scores."""

    slopes: tuple[float, ...]
    offset: float
    separated: bool = False
    """Whether the training scores separated the classes, so that the labels were softened."""

    def __call__(self, scores: ArrayLike) -> Floats:
        systems = by_system(scores)
        if len(systems) != len(self.slopes):
            raise BadInput(f"This calibration takes {count(len(self.slopes), 'score')} a trial.")
        return np.asarray(np.array(self.slopes) @ systems + self.offset)


def calibrate(scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> Calibration:
    """Fits scores of shape (trials,), or fuses those of shape (trials, systems)."""
    classes = split(by_system(scores), same_speaker, weights)
    centre = np.mean([np.median(_thinned(trials, 500).scores, axis=1) for trials in classes], axis=0)
    for trials in classes:
        np.subtract(trials.scores, centre[:, None], out=trials.scores)
    same, different = classes
    separated = _separable(same.scores, different.scores)
    doubt = softening(min(same.observations, different.observations)) if separated else 0.0
    fit = np.zeros(len(centre) + 1)
    if max(len(same), len(different)) > 4 * _SAMPLE:
        few, few_others = _thinned(same, _SAMPLE), _thinned(different, _SAMPLE)
        fit = _minimise(few, few_others, doubt or 0.1 / _SAMPLE, fit)
    fit = _minimise(same, different, doubt, fit)
    return Calibration(tuple(fit[1:].tolist()), float(fit[0] - fit[1:] @ centre), separated)


def by_system(scores: ArrayLike) -> Floats:
    """A row a system, from a flat array or from one with a row a trial."""
    values = np.asarray(scores, np.float64)
    if values.ndim > 2:
        raise BadInput("Scores must have the shape (trials,) or (trials, systems).")
    return np.atleast_2d(values.T)


def softening(smaller_class: Size) -> Size:
    """The share of each trial that counts for the other class, where the scores separate them."""
    return 1 / (smaller_class + 2)


def newton_step(gradient: Floats, hessian: Floats) -> Floats:
    """For one fit, or a stack of them. A system that is constant, or repeats another, adds nothing."""
    scale = np.sqrt(np.abs(np.diagonal(hessian, axis1=-2, axis2=-1)))
    scale[scale == 0] = 1
    inverse = np.linalg.pinv(hessian / scale[..., None] / scale[..., None, :], 1e-13, hermitian=True)
    return np.asarray(-(inverse @ (gradient / scale)[..., None])[..., 0] / scale)


def _minimise(same: ScoreClass, different: ScoreClass, doubt: float, fit: Floats) -> Floats:
    extremes = [
        extreme(trials.scores, axis=1) for trials in (same, different) for extreme in (np.min, np.max)
    ]
    reach = np.append(1, np.abs(extremes).max(axis=0))
    for _ in range(_MOST_STEPS):
        gradient, hessian = _derivatives(same, 1, doubt, fit)
        other_gradient, other_hessian = _derivatives(different, -1, doubt, fit)
        step = newton_step(gradient + other_gradient, hessian + other_hessian)
        # A step that moves no LLR by 1.5 must lower the cost, so only longer ones are tried out.
        if np.abs(step) @ reach > 1.5:
            cost = _cost(same, different, doubt, fit)
            while np.abs(step) @ reach > 1.5 and _cost(same, different, doubt, fit + step) > cost:
                step /= 2
        fit = fit + step
        if np.abs(step) @ reach < SETTLED or (np.abs(step) <= 1e-12 * np.abs(fit)).all():
            return fit
    raise BadInput("The calibration does not converge. Look for scores far outside the range of the others.")


def _derivatives(trials: ScoreClass, sign: int, doubt: float, fit: Floats) -> tuple[Floats, Floats]:
    gradient, hessian = np.zeros(len(fit)), np.zeros((len(fit), len(fit)))
    for start in range(0, len(trials), BLOCK):
        block = trials[start : start + BLOCK]
        # einsum, since the threads of a matrix product cost more than they save on so little.
        wrong = np.einsum("s,st->t", sign * fit[1:], block.scores)
        wrong += sign * fit[0]
        with np.errstate(over="ignore"):
            np.exp(wrong, out=wrong)
        wrong += 1
        np.reciprocal(wrong, out=wrong)
        pull = block.weighted(wrong - doubt if doubt else wrong)
        curve = block.weighted(wrong * (1 - wrong))
        gradient[0] += pull.sum()
        hessian[0, 0] += curve.sum()
        gradient[1:] += np.einsum("st,t->s", block.scores, pull)
        moments = block.scores * curve
        hessian[0, 1:] += moments.sum(axis=1)
        hessian[1:, 1:] += np.einsum("st,rt->sr", moments, block.scores)
    hessian[1:, 0] = hessian[0, 1:]
    return -sign * gradient / trials.mass, hessian / trials.mass


def _cost(same: ScoreClass, different: ScoreClass, doubt: float, fit: Floats) -> float:
    total = 0.0
    for trials, sign in ((same, 1), (different, -1)):
        margins = sign * (np.einsum("s,st->t", fit[1:], trials.scores) + fit[0])
        total += float(trials.weighted(softplus(-margins) + doubt * margins).sum()) / trials.mass
    return total


def _thinned(trials: ScoreClass, size: int) -> ScoreClass:
    return trials[np.linspace(0, len(trials) - 1, min(size, len(trials))).astype(np.intp)]


def _separable(same: Floats, different: Floats) -> bool:
    """Whether a boundary has no trial on its wrong side, and some off it."""
    if len(same) == 1:
        low, high, other_low, other_high = same.min(), same.max(), different.min(), different.max()
        return bool((low >= other_high and high > other_low) or (high <= other_low and low < other_high))
    signed = np.hstack([np.insert(same, 0, 1, axis=0), -np.insert(different, 0, 1, axis=0)])
    signed /= np.abs(signed).mean(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    goal, rows = -signed.mean(axis=1), np.array([0], np.intp)
    while True:  # few trials decide it, so the linear programme gets only those that its last answer wronged
        boundary = linprog(goal, -signed[:, rows].T, np.zeros(len(rows)), bounds=(-1, 1)).x
        margins = np.asarray(boundary) @ signed
        margins[rows] = margins[rows].clip(0)
        if not len(wronged := np.flatnonzero(margins < -1e-9)):
            return bool(margins.max() > 1e-6)
        rows = np.append(rows, wronged[np.argpartition(margins[wronged], min(50, len(wronged) - 1))[:50]])
