import random

import pytest

from corpus.subsets.diagnostics import Unmet
from tests.subsets.tables import chosen, sides_of, speakers, speakers_of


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


def test_a_long_chain_of_shared_numbers_and_handsets_is_one_group():
    order = random.Random(0).sample(range(50), 50)
    rows = speakers(4, first=50)
    for place, speaker in enumerate(order):
        rows += speakers(1, first=speaker, number=f"n{place // 2}", imei=f"h{(place + 1) // 2}")
    assert [len(group) for group in chosen(rows, "[speakers]\ncalibration = 0").linked] == [50]


def test_replicates_leave_the_test_set_as_it_is():
    text = "[speakers]\ncalibration = 5\ntest = 10\n"
    once, often = chosen(speakers(40), text), chosen(speakers(40), text + "[calibration]\nreplicates = 3")
    assert speakers_of(once, "test") == speakers_of(often, "test")
    assert list(often.counts) == ["calibration", "test", "reference", "calibration_2", "calibration_3"]
