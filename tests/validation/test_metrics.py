import json
import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression

from corpus.errors import BadInput
from corpus.validation.bootstrap import bootstrap
from corpus.validation.bounds import elub
from corpus.validation.calibration import calibrate
from corpus.validation.metrics import cllr, cllr_min, eer, metrics
from corpus.validation.pairs import pair_weights
from tests.validation import simulated

tied_trials = st.lists(st.tuples(st.integers(-4, 4), st.booleans(), st.integers(0, 4)), max_size=30).map(
    lambda rows: [np.array(column) for column in zip(*rows, (0, True, 1), (1, False, 2), strict=True)]
)


def test_every_published_value_is_reproduced(shared):
    for name, expected in json.loads((shared / "scores/expected.json").read_text()).items():
        table = pd.read_csv(shared / f"scores/{name.split(',')[0]}.csv.gz")
        scores, same, weights = table.filter(like="score").squeeze(), table.same_speaker, None
        if "weighted" in name:
            weights = 1 / table.groupby(["condition", "same_speaker"]).score.transform("size")
        fit = calibrate(scores, same, weights)
        if "fused" in name:
            scores, slopes = fit(scores), [expected["slope_1"], expected["slope_2"]]
        else:
            slopes = [expected["slope"]]
        assert [*fit.slopes, fit.offset] == pytest.approx([*slopes, expected["offset"]], rel=1e-6), name
        for metric, value in asdict(metrics(scores, same, weights)).items():
            assert value == pytest.approx(expected[metric], rel=1e-9), (name, metric)


@given(tied_trials)
def test_integer_weights_equal_repeated_trials(trials):
    scores, same, weights = trials
    repeated = np.repeat(scores, weights), np.repeat(same, weights)
    assert asdict(metrics(*trials)) == pytest.approx(asdict(metrics(*repeated)), abs=1e-12)
    assert asdict(elub(*trials)) == pytest.approx(asdict(elub(*repeated)), abs=1e-12)
    assert calibrate(*trials)(scores) == pytest.approx(calibrate(*repeated)(scores), abs=1e-7)


@given(tied_trials)
def test_tied_scores_are_pooled_as_isotonic_regression_pools_them(trials):
    scores, same, weights = (column[trials[2] > 0] for column in trials)
    mass = weights / np.where(same, weights[same].sum(), weights[~same].sum())
    chance = IsotonicRegression().fit_transform(scores, same, sample_weight=mass)
    expected = -(mass * np.log2(np.where(same, chance, 1 - chance))).sum() / 2
    assert cllr_min(*trials) == pytest.approx(expected, abs=1e-12)


def test_a_system_that_says_nothing_costs_one():
    assert asdict(metrics([0, 0, 0], [1, 0, 0])) == pytest.approx({"eer": 0.5, "cllr": 1, "cllr_min": 1})
    assert eer([2, 3, 0, 1], [1, 1, 0, 0]) == 0


@pytest.mark.filterwarnings("error")
def test_an_llr_of_800_does_not_overflow():
    assert cllr([800, -800], [1, 0]) == 0
    assert cllr([-800, 800], [1, 0]) == pytest.approx(800 / math.log(2))
    assert calibrate([800, 1, -1, 0.5, -0.5, -800], [1, 1, 1, 0, 0, 0]).slopes[0] > 0
    assert elub([800, -800], [1, 0]).upper < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan], [1, 0]), "trial 2"),
        (([1, 2], [1, 1]), "no different-speaker"),
        (([1, 2], [1, 0], [0, 1]), "no same-speaker"),
        (([1, 2], [1, -1]), "0 and 1"),
        (([1, 2, 3], [1, 0]), "one score"),
        (([1, 2], [1, 0], [1, -1]), "not negative"),
        (([1, 2], [1, 0], [1, np.nan]), "finite"),
        (([[1, 2], [3, 4]], [1, 0]), "flat"),
        (([], []), "no same-speaker"),
    ],
)
def test_unusable_arrays_are_refused(arguments, message):
    with pytest.raises(BadInput, match=message):
        metrics(*arguments)


def test_each_pair_of_speakers_weighs_the_same():
    weights = pair_weights(list("aaabaab"), list("aaabbba"))
    assert weights == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2, 1 / 4, 1 / 4, 1 / 2])


def test_the_bootstrap_equals_weighting_each_resample_by_hand():
    scores, known, questioned = simulated.speakers(12, sides=3)
    weights, figures = pair_weights(known, questioned), []
    for draws in np.random.default_rng(5).multinomial(12, np.full(12, 1 / 12), 80):
        repeats = np.where(known == questioned, draws[known], draws[known] * draws[questioned])
        figures.append(metrics(scores.round(1), known == questioned, weights * repeats))
    intervals = bootstrap(scores.round(1), known, questioned, weights, seed=5, resamples=80)
    for name, interval in asdict(intervals).items():
        assert interval == pytest.approx(np.percentile([getattr(f, name) for f in figures], [2.5, 97.5]))


def test_the_manuals_example_on_arrays_runs():
    manual = (Path(__file__).parents[2] / "docs/validation.md").read_text(encoding="utf-8")
    names = {}
    exec(manual.rpartition("```python")[2].partition("```")[0], names)
    assert 0.1 < cllr(names["llrs"], names["same"]) < 0.4
