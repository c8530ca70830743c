from datetime import timedelta

import pytest

from corpus.subsets.diagnostics import Unmet
from tests.subsets.tables import FIRST_NOON, chosen, sides_of, speakers, speakers_of


def test_each_condition_is_charged_what_it_takes_from_those_before_it():
    rows = speakers(4, noise="no") + speakers(2, first=4, noise="weak") + speakers(3, first=6, sex="female")
    rows += speakers(1, 1, first=9, noise="no")
    selection = chosen(rows, "[population]\nsex = 'male'\n[known]\nnoise = 'no'")
    assert [(c.step, c.sides_lost, c.speakers_lost, c.speakers) for c in selection.costs] == [
        ("sex = male", 6, 3, 7),
        ("noise = no", 4, 2, 5),
        ("known or questioned", 0, 0, 7),
        ("a same-speaker trial across days", 5, 3, 4),
    ]


def test_a_quota_fails_on_a_region_that_nobody_is_from():
    rows = speakers(9, region="north") + speakers(9, first=9, region="south")
    with pytest.raises(Unmet, match=r"test \(region = midlands\) needs 2 speakers, and 0 qualify"):
        chosen(rows, "[test]\nquota = { region = 2 }")
    text = "[population]\nregion = { not = 'midlands' }\n[test]\nquota = { region = 2 }"
    assert chosen(rows, text).counts["test"].speakers == 4


def test_a_request_can_name_a_subsets_speakers_and_those_to_leave_out():
    selection = chosen(
        speakers(6), "[speakers]\nleave_out = [100005]\n[calibration]\nspeakers = [100000, 100003]"
    )
    assert speakers_of(selection, "calibration") == {"100000", "100003"}
    assert speakers_of(selection, "test") == {"100001", "100002", "100004"}


def test_a_subset_that_is_drawn_from_an_empty_list_of_speakers_is_unmet():
    with pytest.raises(Unmet, match="test needs 2 speakers, and 0 qualify"):
        chosen(speakers(6), "[speakers]\ntest = 2\n[test]\nspeakers = []")


def test_max_sides_keeps_a_side_from_each_day_first():
    rows = speakers(1, 9, start=FIRST_NOON) + [
        {"speaker": "100000", "start": FIRST_NOON + timedelta(n)} for n in (3, 5)
    ]
    selection = chosen(rows, "[speakers]\ncalibration = 0\nmax_sides = 3")
    assert sorted(side["day"] for side in sides_of(selection, "test")) == [0, 3, 5]
