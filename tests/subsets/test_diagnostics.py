import pytest

from corpus.subsets.diagnostics import Unmet
from tests.subsets.tables import chosen, speakers


def advice(rows, text):
    with pytest.raises(Unmet) as unmet:
        chosen(rows, text)
    return [str(relaxation) for relaxation in unmet.value.relaxations]


def test_an_unmet_request_names_the_least_change_that_meets_it():
    rows = [row | {"net_seconds": int(row["speaker"]) - 100000 + 0.5} for row in speakers(85)]
    assert advice(rows, "[sides]\nnet_seconds = { min = 30 }\n[speakers]\ncalibration = 30\ntest = 31") == [
        "[sides] net_seconds >= 24 gives 61 speakers",
        "[sides] without net_seconds >= 30 gives 85 speakers",
        "[speakers] calibration = 24 gives 55 speakers",
        "[speakers] test = 25 gives 55 speakers",
    ]


@pytest.mark.parametrize(
    ("rows", "text", "expected"),
    [
        (speakers(4, noise="weak"), "[known]\nnoise = 'no'", "[known] noise = no, weak gives 4 speakers"),
        (
            speakers(4, noise="weak"),
            "[sides]\nnoise = { not = ['weak', 'no'] }",
            "[sides] noise != no gives 4",
        ),
        (speakers(4, clipping=0.0234), "[sides]\nclipping = { max = 0.01 }", "clipping <= 0.024 gives 4"),
        (speakers(4, start=None), "", "[trials] same_day = true gives 4 speakers"),
        (speakers(4), "[trials]\nmin_gap_days = 9", "[trials] min_gap_days = 1 gives 4 speakers"),
        (speakers(4), "[trials]\ndifferent_numbers = true", "[trials] different_numbers = false gives 4"),
        (speakers(4), "[trials]\nsame = ['sex', 'line']", '[trials] same = ["sex"] gives 4 speakers'),
        (speakers(4, 3), "[test]\nmin_days = 5", "[test] min_days = 3 gives 4 speakers"),
        (speakers(4), "[audio.questioned]\ncrop = 90", "[audio.questioned] crop = 60 gives 4 speakers"),
        (speakers(4), "[test]\nquota = { region = 1 }", "[test] without its quota gives 4 speakers"),
        (speakers(4, imei="shared"), "", '[speakers] linked = "independent" gives 4 speakers'),
        (
            speakers(4, region="north"),
            "[test]\nquota = { region = { north = 9 } }",
            "at most 3 for each region",
        ),
    ],
)
def test_every_kind_of_rule_can_be_the_one_to_relax(rows, text, expected):
    assert any(expected in line for line in advice(rows, text))


def test_same_day_is_not_advised_where_it_would_give_no_trial():
    lines = advice(speakers(4, noise="weak"), "[questioned]\nnoise = 'no'")
    assert lines == ["[questioned] noise = no, weak gives 4 speakers"]


def test_a_named_speaker_who_does_not_qualify_is_named():
    with pytest.raises(Unmet, match="do not qualify: 100004"):
        chosen(speakers(4) + speakers(1, 1, first=4), "[test]\nspeakers = [100000, 100004]")
