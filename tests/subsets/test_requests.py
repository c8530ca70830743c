import random
import re
from datetime import timedelta

import pytest

from corpus.errors import BadInput
from corpus.subsets.diagnostics import Unmet
from corpus.subsets.request import read_request
from corpus.subsets.selection import list_warnings
from tests.subsets.tables import FIRST_NOON, chosen, fields, request, sides_of, speakers, speakers_of


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[questoined]", 'questoined: unknown key. Did you mean "questioned"?'),
        ("[trials]\nsameday = true", 'Did you mean "same_day"?'),
        ("[audio.known]\ncorp = 3", 'audio.known.corp: unknown key. Did you mean "crop"?'),
        ("[trials]\npairing = 'halfs'", 'Did you mean "halves"?'),
        ("[sides]\nnois = 'no'", 'Did you mean "noise"?'),
        ("[known]\nnoise = 'week'", 'Did you mean "weak"?'),
        ("[sides]\nnet_seconds = { minimum = 3 }", 'Did you mean "min"?'),
        ("[test]\nquota = { region = { nort = 3 } }", 'Did you mean "north"?'),
        ("[balance]\non = ['snr']", 'Did you mean "snr_db"?'),
        ("[trials]\nsame = ['sexx']", 'Did you mean "sex"?'),
        ("[sides]\nnet_seconds = {}", "give min, max or not"),
        ("[population]\nlanguage = 'tur'", "Put it under [sides]"),
        ("[speakers]\ntest = true", 'write a number of speakers, or "rest"'),
        ("[speakers]\ntest = -3", 'write a number of speakers, or "rest"'),
        ("speakers = 5", "this is a table"),
        ("[speakers]\ncalibration = 0\ntest = 0", "nothing to export"),
        ("[speakers]\nmax_sides = 1", "leaves no same-speaker trial"),
        ("[speakers]\nmax_sides = 2\n[test]\nmin_days = 3", "less than min_sides or min_days"),
        ("[reference]\nmax_sides = 1", "it has no speakers"),
        ("[calibration]\nreplicates = 3", "need a number of calibration speakers"),
        ("[trials]\nsame_day = true\nmin_gap_days = 3", "contradicts"),
        ("[test]\nquota = { region = 1, sex = 1 }", "a quota is on one field"),
        ("[test]\nquota = { snr_db = 1 }", "a quota takes a choice"),
        ("[audio]\ncrop = nan", "audio.crop"),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(text, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        request(text)


def test_an_empty_file_is_not_a_request_for_everyone(tmp_path):
    (tmp_path / "request.toml").write_text("\n")
    with pytest.raises(BadInput, match="is empty"):
        read_request(tmp_path / "request.toml", fields())


def test_case_and_spacing_do_not_matter():
    typed = request(
        "[Sides]\nNoise = 'Weak'\n[Speakers]\nTest = 'REST'\n[Trials]\nSame-Day = true\nsame = 'Sex'"
    )
    assert [str(scoped.condition) for scoped in typed.conditions] == ["noise = weak"]
    assert (typed.size("test"), typed.file.trials.same_day) == ("rest", True)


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


def test_a_quota_fails_on_a_region_that_nobody_is_from():
    rows = speakers(9, region="north") + speakers(9, first=9, region="south")
    with pytest.raises(Unmet, match=r"test \(region = midlands\) needs 2 speakers, and 0 qualify"):
        chosen(rows, "[test]\nquota = { region = 2 }")
    text = "[population]\nregion = { not = 'midlands' }\n[test]\nquota = { region = 2 }"
    assert chosen(rows, text).counts["test"].speakers == 4


@pytest.mark.parametrize("seed", range(5))
def test_speakers_whom_only_one_subset_can_use_are_left_to_it(seed):
    rows = speakers(10, 3) + speakers(10, 2, first=10)
    text = f"seed = {seed}\n[speakers]\ncalibration = 10\ntest = 10\n[test]\nmin_sides = 3"
    assert speakers_of(chosen(rows, text), "test") == {row["speaker"] for row in speakers(10)}


@pytest.mark.parametrize("seed", range(5))
def test_linked_groups_are_packed_into_exact_sizes_and_listed(seed):
    numbers = "aaaabbbcccddef"
    rows = [row | {"number": numbers[int(row["speaker"]) - 100000]} for row in speakers(len(numbers))]
    selection = chosen(rows, f"seed = {seed}\n[speakers]\ncalibration = 5\ntest = 9")
    used = [{side["number"] for side in sides_of(selection, subset)} for subset in ("calibration", "test")]
    assert not used[0] & used[1]
    assert [len(group) for group in selection.linked] == [4, 3, 3, 2]


def test_a_link_through_a_side_that_does_not_match_still_holds():
    rows = speakers(2, noise="no") + speakers(2, 1, noise="strong", imei="shared")
    with pytest.raises(Unmet, match="share a number or handset"):
        chosen(rows, "[sides]\nnoise = 'no'")


def test_a_request_can_name_a_subsets_speakers_and_those_to_leave_out():
    selection = chosen(
        speakers(6), "[speakers]\nleave_out = [100005]\n[calibration]\nspeakers = [100000, 100003]"
    )
    assert speakers_of(selection, "calibration") == {"100000", "100003"}
    assert speakers_of(selection, "test") == {"100001", "100002", "100004"}


def test_a_named_speaker_who_does_not_qualify_is_named():
    with pytest.raises(Unmet, match="do not qualify: 100004"):
        chosen(speakers(4) + speakers(1, 1, first=4), "[test]\nspeakers = [100000, 100004]")


def test_a_subset_that_is_drawn_from_an_empty_list_of_speakers_is_unmet():
    with pytest.raises(Unmet, match="test needs 2 speakers, and 0 qualify"):
        chosen(speakers(6), "[speakers]\ntest = 2\n[test]\nspeakers = []")


def test_a_long_chain_of_shared_numbers_and_handsets_is_one_group():
    order = random.Random(0).sample(range(50), 50)
    rows = speakers(4, first=50)
    for place, speaker in enumerate(order):
        rows += speakers(1, first=speaker, number=f"n{place // 2}", imei=f"h{(place + 1) // 2}")
    assert [len(group) for group in chosen(rows, "[speakers]\ncalibration = 0").linked] == [50]


def test_max_sides_keeps_a_side_from_each_day_first():
    rows = speakers(1, 9, start=FIRST_NOON) + [
        {"speaker": "100000", "start": FIRST_NOON + timedelta(n)} for n in (3, 5)
    ]
    selection = chosen(rows, "[speakers]\ncalibration = 0\nmax_sides = 3")
    assert sorted(side["day"] for side in sides_of(selection, "test")) == [0, 3, 5]


def test_replicates_leave_the_test_set_as_it_is():
    text = "[speakers]\ncalibration = 5\ntest = 10\n"
    once, often = chosen(speakers(40), text), chosen(speakers(40), text + "[calibration]\nreplicates = 3")
    assert speakers_of(once, "test") == speakers_of(often, "test")
    assert list(often.counts) == ["calibration", "test", "reference", "calibration_2", "calibration_3"]


def test_there_is_a_warning_below_30_speakers():
    assert [warning.split(".")[0] for warning in list_warnings(chosen(speakers(59)))] == [
        "The calibration subset has 29 speakers"
    ]


def test_a_language_that_no_side_has_gets_a_warning_with_the_nearest():
    selection = chosen(speakers(60, language="nld-t"), "[sides]\nlanguage = { not = 'nld-r' }")
    assert list_warnings(selection) == (
        '[sides] No verified side has language = nld-r. Did you mean "nld-t"?',
    )
