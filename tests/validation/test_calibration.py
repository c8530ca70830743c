import math

import numpy as np
import pytest

from corpus.validation.calibration import calibrate
from tests.validation import peers, simulated

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_a_large_fit_equals_scikit_learn():
    scores, same = simulated.gaussian(150_000, 0.01)
    fit, peer = calibrate(scores, same), peers.fitted(scores, same)
    assert [*fit.slopes, fit.offset] == pytest.approx([*peer.coef_[0], *peer.intercept_], abs=1e-7)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6), (-1, 0)])
def test_the_unit_of_the_scores_does_not_matter(scale, shift):
    scores, same = simulated.gaussian(500)
    moved = scores * scale + shift
    assert calibrate(moved, same)(moved) == pytest.approx(calibrate(scores, same)(scores), abs=1e-6)


def test_a_constant_or_repeated_system_adds_nothing():
    scores, same = simulated.gaussian(500)
    table = np.column_stack([scores, 2 * scores + 1, np.full(500, 0.3)])
    assert calibrate(table, same)(table) == pytest.approx(calibrate(scores, same)(scores), abs=1e-6)
    assert calibrate(np.full(500, 0.3), same)([0.3, 9]) == pytest.approx([0, 0], abs=1e-9)


def test_separated_classes_get_the_rule_of_succession():
    fit = calibrate([1] * 8 + [0] * 50, [True] * 8 + [False] * 50)
    assert fit.separated
    assert fit([1, 0]) == pytest.approx([math.log(9), -math.log(9)])


def test_classes_that_only_touch_or_that_only_fusion_parts_are_separated_too():
    assert calibrate([2, 1, 1, 0], [1, 1, 0, 0]).separated
    assert not calibrate([2, 1, 1.001, 0], [1, 1, 0, 0]).separated
    table = np.random.default_rng(0).normal(size=(400, 2))
    same = table.sum(axis=1) > 0
    assert calibrate(table, same).separated
    assert not calibrate(table[:, 0], same).separated
    same[np.argmax(table.sum(axis=1))] = False
    assert not calibrate(table, same).separated
