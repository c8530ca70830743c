import csv
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from corpus.subsets.diagnostics import Unmet
from tests.subsets.tables import ZONE, chosen, sides_of, speakers, trials_of

ALL_TEST = "[speakers]\ncalibration = 0\n"


def classes(selection):
    found = Counter(trial["same_speaker"] for trial in trials_of(selection, "test"))
    return found[True], found[False]


def test_the_frits_sides_give_all_nine_cells_of_table_5(shared):
    with (shared / "frits-table5/sides.csv").open() as file:
        rows = [row | {"start": None} for row in csv.DictReader(file)]
    parts = "[known]\npart = 'train'\n[questioned]\npart = 'test'\n[trials]\nsame_day = true\n"
    selection = chosen(rows, ALL_TEST + parts)
    language = {side["side"]: side["language"] for side in sides_of(selection, "test")}
    cells = Counter(
        (language[trial["known_side"]], language[trial["questioned_side"]], trial["same_speaker"])
        for trial in trials_of(selection, "test")
    )
    order = ["tur", "nld-t", "nld+tur"]
    assert [[(cells[k, q, True], cells[k, q, False]) for q in order] for k in order] == [
        [(762, 23304), (332, 12520), (61, 3719)],
        [(241, 9500), (480, 4722), (46, 1484)],
        [(116, 6378), (82, 3386), (90, 930)],
    ]
    counts = selection.counts["test"]
    assert (counts.same_speaker_trials, counts.different_speaker_trials) == (2210, 65943)


def test_160_sides_under_one_condition_give_12720_trials():
    assert sum(classes(chosen(speakers(40, 4), ALL_TEST))) == 12720


def test_15_speakers_with_two_sides_by_halves_give_15_and_210():
    assert classes(chosen(speakers(15), ALL_TEST + "[trials]\npairing = 'halves'")) == (15, 210)


def test_by_halves_the_odd_side_is_known_and_a_side_that_fails_known_is_questioned():
    rows = speakers(1, 5) + speakers(1, 1, first=1) + speakers(1, 3, first=1, net_seconds=10.0)
    text = ALL_TEST + "[known]\nnet_seconds = { min = 30 }\n[trials]\npairing = 'halves'"
    roles = Counter((s["speaker"], s["known"], s["questioned"]) for s in sides_of(chosen(rows, text), "test"))
    assert roles == {
        ("100000", True, False): 3,
        ("100000", False, True): 2,
        ("100001", True, False): 1,
        ("100001", False, True): 3,
    }


def at(text):
    return {"start": datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE))}


@pytest.mark.parametrize(
    ("one", "other", "rule", "is_trial"),
    [
        (at("2024-03-11 08:00"), at("2024-03-11 23:00"), "", False),
        (at("2024-03-11 23:50"), at("2024-03-12 00:10"), "", False),
        (at("2024-03-11 21:00"), at("2024-03-12 03:00"), "", True),
        (at("2024-03-11 00:30"), at("2024-03-11 12:00"), "", False),  # two dates in UTC, one here
        (at("2024-03-30 23:00"), at("2024-03-31 05:30"), "", False),  # the clocks went forward
        (at("2024-03-11 08:00"), at("2024-03-11 08:05"), "same_day = true", True),
        (at("2024-03-11 08:00"), at("2024-03-17 23:00"), "min_gap_days = 7", False),
        (at("2024-03-11 23:00"), at("2024-03-18 08:00"), "min_gap_days = 7", True),
        ({"start": None, "session": "a"}, {"session": "b"}, "", True),
        ({"start": None, "session": "a"}, {"session": "b"}, "min_gap_days = 1", False),
        ({"start": None, "session": "a"}, {"session": "a"}, "", False),
        ({"start": None, "session": "a"}, {}, "", False),
        ({"number": "n1"}, {"number": "n2"}, "different_numbers = true", True),
        ({"number": "n1"}, {"number": "n1"}, "different_numbers = true", False),
        ({"number": "n1"}, {}, "different_numbers = true", False),
        ({"recording": "r"}, {"recording": "r"}, "same_day = true", False),
    ],
)
def test_when_two_sides_of_a_speaker_are_a_trial(one, other, rule, is_trial):
    rows = [{"speaker": "100000"} | side for side in (one, other)]
    try:
        found = classes(chosen(rows, f"{ALL_TEST}[trials]\n{rule}"))
    except Unmet:
        found = (0, 0)
    assert found == (is_trial, 0)


def test_the_seed_decides_which_way_a_pair_runs_and_favours_no_side():
    first, second = (trials_of(chosen(speakers(50), f"seed = {seed}\n{ALL_TEST}"), "test") for seed in (1, 2))
    ways = [
        {(trial["known_side"], trial["questioned_side"]) for trial in trials} for trials in (first, second)
    ]
    assert 0.45 < len(ways[0] & ways[1]) / 4950 < 0.55
    assert all(30 <= times <= 70 for times in Counter(known for known, _ in ways[0]).values())


def test_with_same_day_every_match_is_exported_even_without_a_trial():
    rows = speakers(1, 1) + speakers(1, 1, first=1, sex="female")
    selection = chosen(rows, ALL_TEST + "[trials]\nsame_day = true")
    assert (len(sides_of(selection, "test")), classes(selection)) == (2, (0, 0))


def test_days_count_from_the_first_exported_side_of_each_speaker():
    rows = speakers(1, 1, noise="strong") + speakers(2, 2, noise="no")
    selection = chosen(rows, ALL_TEST + "[sides]\nnoise = 'no'")
    assert [side["day"] for side in sides_of(selection, "test")] == [0, 1, 0, 1]
