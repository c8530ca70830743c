import math

import numpy as np

from corpus.validation.report.wording import format_ratio, verbal


def test_the_verbal_scale_has_a_step_for_each_power_of_ten():
    assert verbal(1) == "limited support for the same speaker"
    assert verbal(-2.5) == "moderately strong support for different speakers"
    assert verbal(9) == "very strong support for the same speaker"
    assert verbal(0) == "no support for either proposition"


def test_the_words_agree_with_the_ratio_as_it_is_rounded():
    assert verbal(np.log10(1.09)) == verbal(-np.log10(1.09)) == verbal(0)
    assert verbal(np.log10(1.1)) == verbal(np.log10(10.9)) == verbal(1)
    assert verbal(np.log10(11)) == "moderate support for the same speaker"


def test_a_ratio_is_rounded_towards_one():
    ratios = [format_ratio(math.log10(value)) for value in (1, 1.001, 0.999, 9.99, 100, 3490, 1 / 349, 1e-3)]
    assert ratios == ["1", "1", "1", "9.9", "100", "3,400", "1/340", "1/1,000"]
