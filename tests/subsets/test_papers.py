"""The worked requests in docs/requests, on generated sides."""

import random
from collections import Counter
from pathlib import Path

import pytest

from corpus.formats.fields_file import read_fields
from corpus.subsets.request import read_request
from corpus.subsets.selection import select
from tests.subsets.tables import REGIONS, side_table, sides_of, speakers, speakers_of, trials_of

REQUESTS = Path(__file__).parents[2] / "docs/requests"


@pytest.fixture(scope="module")
def worked():
    rng, rows = random.Random(0), []
    for speaker in speakers(500, 1):
        speaker |= {"sex": rng.choice(["male", "male", "female"]), "region": rng.choice(REGIONS)}
        for _ in range(rng.randint(1, 20)):
            rows.append(
                speaker
                | {"language": rng.choice(["nld"] * 20 + ["tur", "nld-t", "nld+tur"])}
                | {"line": rng.choice(["mobile", "mobile", "landline"]), "net_seconds": rng.uniform(10, 200)}
                | {"snr_db": rng.gauss(20, 8), "wada_snr_db": rng.gauss(32, 8), "clipping": rng.random() / 90}
            )
    table, fields = side_table(rows), read_fields(REQUESTS / "fields.toml")
    return lambda name: select(table, read_request(REQUESTS / f"{name}.toml", fields))


def sizes(sides):
    return set(Counter(side["speaker"] for side in sides).values())


def test_frits_has_one_side_each_of_44_reference_speakers_and_every_pair_as_a_trial(worked):
    selection = worked("frits")
    reference, test = sides_of(selection, "reference"), sides_of(selection, "test")
    assert Counter(side["language"] for side in reference) == {"tur": 15, "nld-t": 15, "nld+tur": 14}
    assert sizes(reference) == {1}
    known = [side for side in test if side["known"]]
    assert all(side["net_seconds"] >= 30 and side["snr_db"] >= 10 for side in known)
    assert len(trials_of(selection, "test")) == len(known) * (len(test) - len(known))


def test_hughes_has_48_test_speakers_of_three_to_seven_sides_and_50_of_two(worked):
    selection = worked("hughes")
    test, calibration = sides_of(selection, "test"), sides_of(selection, "calibration")
    assert (len(speakers_of(selection, "test")), sizes(test)) == (48, {3, 4, 5, 6, 7})
    assert (len(calibration), sizes(calibration)) == (100, {2})
    assert all(side["wada_snr_db"] >= 24 and side["line"] == "mobile" for side in test + calibration)


@pytest.mark.parametrize("name", ["gerlach-mock-cases", "gerlach-metadata"])
def test_gerlach_has_five_mock_cases_from_each_region(worked, name):
    selection = worked(name)
    assert Counter(side["region"] for side in sides_of(selection, "test")) == dict.fromkeys(REGIONS, 10)
    assert Counter(trial["same_speaker"] for trial in trials_of(selection, "test")) == {True: 15, False: 210}


def test_gerlach_has_ten_populations_of_30_from_one_region_apart_from_the_mock_cases(worked):
    selection = worked("gerlach-metadata")
    names = ["calibration", *(f"calibration_{number}" for number in range(2, 11))]
    populations = {frozenset(speakers_of(selection, name)) for name in names}
    assert [len(population) for population in populations] == [30] * 10
    assert {side["region"] for name in names for side in sides_of(selection, name)} == {"south"}
    assert not speakers_of(selection, "test").intersection(frozenset().union(*populations))
