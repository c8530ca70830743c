import statistics

import pandas as pd
import pytest

from tests.subsets.tables import chosen, side_table, speakers, speakers_of, varied

FIFTY_EACH = "[speakers]\ncalibration = 50\ntest = 50\n"
LABELS = ["language", "noise", "proficiency", "line", "formal", "vehicle", "whisper"]


def covariates(rows):
    """A frame of sides and a frame of speakers, made with pandas alone."""
    frame = side_table(rows).to_pandas().set_index("speaker")
    by_side = pd.get_dummies(frame[[*LABELS, "net_seconds", "snr_db"]], dtype=float)
    people = frame.groupby("speaker")
    by_speaker = pd.get_dummies(people[["sex", "region", "age"]].first(), dtype=float)
    return by_side, by_speaker.assign(sides=people.size())


def differences(frames, one, other):
    """Of each covariate that at least five speakers have."""
    found = []
    for frame in frames:
        a, b = frame[frame.index.isin(one)], frame[frame.index.isin(other)]
        smd = (a.mean() - b.mean()) / ((a.var(ddof=0) + b.var(ddof=0)) / 2) ** 0.5
        found.append(smd[(frame != 0).groupby("speaker").any().sum() >= 5])
    return pd.concat(found)


@pytest.mark.parametrize("seed", range(4))
def test_fifty_and_fifty_speakers_differ_by_at_most_a_tenth_and_a_quarter_of_a_random_split(seed):
    rows = varied(100, seed)
    frames, selection = covariates(rows), chosen(rows, f"seed = {seed}\n{FIFTY_EACH}")
    ours = differences(frames, speakers_of(selection, "calibration"), speakers_of(selection, "test"))
    shuffles = [frames[1].sample(frac=1, random_state=state).index for state in range(15)]
    at_random = statistics.median(differences(frames, s[:50], s[50:]).abs().max() for s in shuffles)
    assert ours.abs().max() <= min(0.1, at_random / 4)


def test_the_reported_differences_are_those_of_the_subsets():
    rows = varied(40, 1)
    selection = chosen(rows)
    expected = differences(covariates(rows), *(speakers_of(selection, s) for s in ("calibration", "test")))
    reported = {difference.covariate: difference.smd["calibration"] for difference in selection.balance}
    assert reported["snr_db"] == pytest.approx(expected["snr_db"])
    assert reported["noise = weak"] == pytest.approx(expected["noise_weak"])
    assert reported["age"] == pytest.approx(expected["age"])
    assert reported["sides per speaker"] == pytest.approx(expected["sides"])


@pytest.mark.parametrize("holders", [2, 3, 4])
def test_a_rare_value_splits_as_evenly_as_it_can(holders):
    rare = {str(100000 + n) for n in range(holders)}
    rows = [row | {"age_group": "very old" if row["speaker"] in rare else "adult"} for row in varied(100, 5)]
    assert len(rare & speakers_of(chosen(rows, FIFTY_EACH), "test")) in (holders // 2, (holders + 1) // 2)


def test_balance_on_narrows_what_is_matched():
    selection = chosen(varied(60, 2), "[balance]\non = ['snr_db', 'sides']")
    assert [difference.covariate for difference in selection.balance] == ["snr_db", "sides per speaker"]
    assert all(abs(difference.smd["calibration"]) < 0.03 for difference in selection.balance)


def test_balancing_does_not_choose_who_is_left_out():
    rows, sizes = varied(90, 3), "[speakers]\ncalibration = 20\ntest = 20\n"
    matched, unmatched = chosen(rows, sizes), chosen(rows, sizes + "[balance]\non = []")
    assigned = [speakers_of(s, "calibration") | speakers_of(s, "test") for s in (matched, unmatched)]
    assert assigned[0] == assigned[1]
    assert speakers_of(matched, "test") != speakers_of(unmatched, "test")


def test_three_subsets_are_all_matched_to_the_test_set():
    selection = chosen(varied(150, 4), "[speakers]\nreference = 50")
    assert max(abs(smd) for d in selection.balance if not d.rare for smd in d.smd.values()) <= 0.1


def test_linked_pairs_are_balanced_as_pairs():
    rows = [row | {"number": str(int(row["speaker"]) // 2)} for row in varied(160, 6)]
    selection = chosen(rows)
    assert len({int(speaker) // 2 for speaker in speakers_of(selection, "test")}) == 40
    assert max(abs(d.smd["calibration"]) for d in selection.balance if not d.rare) <= 0.1


def test_each_seed_gives_another_split():
    splits = {frozenset(speakers_of(chosen(speakers(20), f"seed = {seed}"), "test")) for seed in range(5)}
    assert len(splits) == 5
