import numpy as np
import pytest

from corpus.errors import BadInput
from corpus.validation.calibration import calibrate
from corpus.validation.folds import cross_validate
from corpus.validation.pairs import pair_weights
from tests.validation import peers, simulated

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(("count", "systems", "weighted"), [(20, 1, False), (14, 1, True), (12, 2, True)])
def test_cross_validation_equals_one_scikit_learn_fit_a_fold(count, systems, weighted):
    scores, known, questioned = simulated.speakers(count, sides=3, distance=2, systems=systems)
    kept = np.random.default_rng(2).random(len(known)) < 0.8
    scores, known, questioned = scores[kept], known[kept], questioned[kept]
    weights = pair_weights(known, questioned) if weighted else None
    result = cross_validate(scores, known, questioned, weights)
    assert result.llrs == pytest.approx(peers.fold_by_fold(scores, known, questioned, weights), abs=1e-6)
    assert result.separated_folds == 0


@pytest.mark.parametrize("systems", [1, 2])
@pytest.mark.parametrize(("distance", "wrong"), [(12, False), (12, True), (5, False), (0, False)])
def test_folds_at_and_near_separation_equal_fits_of_their_own(distance, wrong, systems):
    scores, known, questioned = simulated.speakers(13, sides=3, distance=distance, systems=systems)
    if wrong:
        scores[0] = -1
    expected, separated = np.empty(len(known)), 0
    for own, kept in peers.folds(known, questioned):
        fit = calibrate(scores[kept], (known == questioned)[kept])
        expected[own], separated = fit(scores[own]), separated + fit.separated
    result = cross_validate(scores, known, questioned)
    assert result.llrs == pytest.approx(expected, abs=1e-6)
    assert result.separated_folds == separated


def test_too_few_speakers_to_cross_validate_are_named():
    with pytest.raises(BadInput, match="without ann and bob, no same-speaker"):
        cross_validate([2, 0, 1], ["ann", "bob", "ann"], ["ann", "bob", "bob"])
