import numpy as np
import pytest

from corpus.validation.bounds import elub
from tests.validation import simulated


@pytest.mark.parametrize("seed", range(4))
def test_the_bounds_are_where_a_search_finds_the_system_no_longer_useful(seed):
    llrs, same = simulated.gaussian(600, 0.2, seed=seed)
    grid = np.arange(-9, 9, 0.002)
    misses = ((llrs[same, None] <= grid).sum(axis=0) + 1) / (same.sum() + 1)
    false_alarms = ((llrs[~same, None] > grid).sum(axis=0) + 1) / ((~same).sum() + 1)
    useless = grid[misses + np.exp(grid) * false_alarms > np.minimum(1, np.exp(grid))]
    bounds = elub(llrs, same)
    assert bounds.lower == pytest.approx(useless[useless < 0].max(), abs=0.003)
    assert bounds.upper == pytest.approx(useless[useless > 0].min(), abs=0.003)


def test_a_system_that_misleads_is_bounded_to_nothing():
    llrs, same = simulated.gaussian(200)
    assert elub(-llrs, same)([-5, 5]).tolist() == [0, 0]
