"""Turns scores into log likelihood ratios (LLRs) by logistic regression (Morrison 2013).

The two classes count equally, and nothing is regularised. A system is one recogniser. To fuse is to combine the scores
of several into one LLR.

Where the scores separate the classes, the best slope is infinite. Then, and only then, the labels are
softened by Laplace's rule of succession: with n trials in the smaller class, every trial counts 1/(n + 2)
towards the other class.

In this module and in `folds`, a fit is an array: the offset, and then a slope for each system.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog

from corpus.arrays import Floats
from corpus.errors import BadInput, count
from corpus.validation.metrics import ScoreClass, softplus, split_systems

SETTLED_STEP = 1e-4
"""A Newton step that moves no LLR by more than this leaves an error of about its square."""
_SAFE_STEP = 1.5
"""A Newton step that moves no LLR by more than this is sure to lower the cost."""
_MOST_STEPS = 200
_ROUNDING_ERROR = 1e-12  # as a share of a coefficient
_NO_CURVATURE = 1e-13  # as a share of the greatest

# These three bear only on speed.
_TRIALS_FOR_CENTRE = 500
_TRIALS_FOR_ROUGH_FIT = 16_384
_CONSTRAINTS_AT_A_TIME = 50

# A trial's distance from a boundary, in scaled scores, beyond which it is not the linear programme's own error.
_ON_WRONG_SIDE = -1e-9
_OFF_BOUNDARY = 1e-6


@dataclass(frozen=True)
class Calibration:
    """Call it on scores for natural-log likelihood ratios: offset + slopes · scores."""

    slopes: tuple[float, ...]
    offset: float
    separated: bool = False
    """Whether the training scores separated the classes, so that the labels were softened."""

    def __call__(self, scores: ArrayLike) -> Floats:
        systems = arrange_by_system(scores)
        if len(systems) != len(self.slopes):
            wanted = len(self.slopes)
            raise BadInput(
                f"This calibration takes {count(wanted, 'score')} a trial, in the shape (trials, {wanted})."
            )
        return np.asarray(np.array(self.slopes) @ systems + self.offset)


def calibrate(scores: ArrayLike, same_speaker: ArrayLike, weights: ArrayLike | None = None) -> Calibration:
    """Fits scores of shape (trials,), or fuses those of shape (trials, systems)."""
    same, different = split_systems(arrange_by_system(scores), same_speaker, weights)
    # Scores far from 0 would lose precision, so they are centred between the classes. `split_systems` made copies.
    medians = [np.median(_thin(trials, _TRIALS_FOR_CENTRE).scores, axis=1) for trials in (same, different)]
    centre = np.mean(medians, axis=0)
    for trials in (same, different):
        np.subtract(trials.scores, centre[:, None], out=trials.scores)

    separated = _is_separable(same.scores, different.scores)
    softening = 0.0
    if separated:
        softening = float(choose_softening(min(same.observations, different.observations)))
    fit = np.zeros(len(centre) + 1)
    if max(len(same), len(different)) > 4 * _TRIALS_FOR_ROUGH_FIT:
        # A fit on a sample saves most passes over all trials. The sample may be separable where they are not,
        # so its labels are always softened a little: by a tenth of one trial.
        sample = _thin(same, _TRIALS_FOR_ROUGH_FIT), _thin(different, _TRIALS_FOR_ROUGH_FIT)
        fit = _Cost(*sample, max(softening, 0.1 / _TRIALS_FOR_ROUGH_FIT)).minimise(fit)
    fit = _Cost(same, different, softening).minimise(fit)
    slopes = fit[1:]
    offset = fit[0] - slopes @ centre  # for scores that are not centred
    return Calibration(tuple(slopes.tolist()), float(offset), separated)


def arrange_by_system(scores: ArrayLike) -> Floats:
    """Gives the shape (systems, trials), from (trials,) or (trials, systems)."""
    values = np.asarray(scores, np.float64)
    if values.ndim > 2:
        raise BadInput("Scores must have the shape (trials,) or (trials, systems).")
    return np.atleast_2d(values.T)


def choose_softening(trials_in_smaller_class: Floats | float) -> Floats:
    """Gives the share of each trial that counts for the other class, where the scores separate them."""
    return np.asarray(1 / (trials_in_smaller_class + 2))


def solve_newton_step(gradient: Floats, hessian: Floats) -> Floats:
    """Gives the step for one fit, or a stack of them. A system that is constant, or repeats another, adds nothing."""
    # The Hessian is scaled to a diagonal of ones, so that the unit of a system's scores does not matter.
    scale = np.sqrt(np.abs(np.diagonal(hessian, axis1=-2, axis2=-1)))
    scale[scale == 0] = 1
    inverse = np.linalg.pinv(
        hessian / scale[..., None] / scale[..., None, :], rcond=_NO_CURVATURE, hermitian=True
    )
    return np.asarray(-(inverse @ (gradient / scale)[..., None])[..., 0] / scale)


def to_probability_against(log_odds: Floats) -> Floats:
    """Turns log odds x into 1 / (1 + e^x) in place, which is faster than scipy's `expit`."""
    with np.errstate(over="ignore"):
        np.exp(log_odds, out=log_odds)
    log_odds += 1
    return np.reciprocal(log_odds, out=log_odds)


@dataclass(frozen=True)
class _Cost:
    """The logistic cost of a fit on two classes.

    It multiplies with `einsum`, since the threads of a matrix product cost more than they save on so few systems.
    """

    same: ScoreClass
    different: ScoreClass
    softening: float

    def minimise(self, fit: Floats) -> Floats:
        """Takes Newton steps from a first fit, and halves any that would raise the cost."""
        classes = self.same.scores, self.different.scores
        extremes = [extreme(scores, axis=1) for scores in classes for extreme in (np.min, np.max)]
        reach = np.append(1, np.abs(extremes).max(axis=0))  # the most that each coefficient can move an LLR
        for _ in range(_MOST_STEPS):
            gradient, hessian = self._differentiate(self.same, 1, fit)
            other_gradient, other_hessian = self._differentiate(self.different, -1, fit)
            step = solve_newton_step(gradient + other_gradient, hessian + other_hessian)
            if np.abs(step) @ reach > _SAFE_STEP:
                cost = self._measure(fit)
                while np.abs(step) @ reach > _SAFE_STEP and self._measure(fit + step) > cost:
                    step /= 2
            fit = fit + step
            lost_in_rounding = (np.abs(step) <= _ROUNDING_ERROR * np.abs(fit)).all()
            if np.abs(step) @ reach < SETTLED_STEP or lost_in_rounding:
                return fit
        raise BadInput(
            "The calibration does not converge. Look for scores far outside the range of the others."
        )

    def _measure(self, fit: Floats) -> float:
        """Gives the cross-entropy. With softening s, (1 - s) softplus(-m) + s softplus(m) = softplus(-m) + s m."""
        cost = 0.0
        for trials, sign in ((self.same, 1), (self.different, -1)):
            margins = _apply_fit(sign * fit, trials)
            cost += trials.average(softplus(-margins) + self.softening * margins)
        return cost

    def _differentiate(self, trials: ScoreClass, sign: int, fit: Floats) -> tuple[Floats, Floats]:
        """Gives one class's part of the gradient and of the Hessian. `sign` is 1 for same-speaker trials, or -1."""
        gradient, hessian = np.zeros(len(fit)), np.zeros((len(fit), len(fit)))
        for block in trials.split_into_blocks():
            chance_wrong = to_probability_against(_apply_fit(sign * fit, block))
            residuals = block.weigh(chance_wrong - self.softening if self.softening else chance_wrong)
            curvature = block.weigh(chance_wrong * (1 - chance_wrong))
            moments = block.scores * curvature
            gradient[0] += residuals.sum()
            gradient[1:] += np.einsum("st,t->s", block.scores, residuals)
            hessian[0, 0] += curvature.sum()
            hessian[0, 1:] += moments.sum(axis=1)
            hessian[1:, 1:] += np.einsum("st,rt->sr", moments, block.scores)
        hessian[1:, 0] = hessian[0, 1:]
        return -sign * gradient / trials.total_weight, hessian / trials.total_weight


def _apply_fit(fit: Floats, trials: ScoreClass) -> Floats:
    llrs: Floats = np.einsum("s,st->t", fit[1:], trials.scores)
    llrs += fit[0]
    return llrs


def _thin(trials: ScoreClass, size: int) -> ScoreClass:
    return trials[np.linspace(0, len(trials) - 1, min(size, len(trials))).astype(np.intp)]


def _is_separable(same: Floats, different: Floats) -> bool:
    """Tells whether some boundary has no trial on its wrong side, while not all trials lie exactly on it.

    For several systems, a linear programme finds the greatest mean margin at which no trial's margin is negative.
    """
    systems, _ = same.shape
    if systems == 1:
        above = same.min() >= different.max() and same.max() > different.min()
        below = same.max() <= different.min() and same.min() < different.max()
        return bool(above or below)
    signed = np.hstack([np.insert(same, 0, 1, axis=0), -np.insert(different, 0, 1, axis=0)])
    signed /= np.abs(signed).mean(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    objective = -signed.mean(axis=1)
    # Few trials decide it, so the linear programme gets only those that its earlier answers misplaced most.
    deciding = np.array([0], np.intp)
    while True:
        boundary = linprog(objective, -signed[:, deciding].T, np.zeros(len(deciding)), bounds=(-1, 1)).x
        margins = np.asarray(boundary) @ signed
        margins[deciding] = margins[deciding].clip(0)  # The programme has met these, but for rounding.
        misplaced = np.flatnonzero(margins < _ON_WRONG_SIDE)
        if not len(misplaced):
            return bool(margins.max() > _OFF_BOUNDARY)
        worst_first = np.argpartition(margins[misplaced], min(_CONSTRAINTS_AT_A_TIME, len(misplaced) - 1))
        deciding = np.append(deciding, misplaced[worst_first[:_CONSTRAINTS_AT_A_TIME]])
