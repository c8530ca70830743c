"""A request and a seed give the split and the trials that they gave in release 0.1.0.

released_splits.json has what that release made of each generated case. It is never made again from later code.
"""

import hashlib
import json
import random
from pathlib import Path

import pytest

from corpus.subsets.diagnostics import Unmet
from corpus.subsets.request import read_request
from corpus.subsets.selection import select
from tests.subsets.tables import REGIONS, fields, side_table, varied
from tests.subsets.test_properties import random_case

RELEASED = Path(__file__).with_name("released_splits.json")


def demanding_case(seed):
    """Quotas, replicates and linked speakers, with sizes near all that the corpus has."""
    rng = random.Random(seed)
    people = rng.choice([12, 20, 30, 45, 70, 150])
    rows = varied(people, seed)
    for row in rng.sample(rows, rng.choice([0, people // 5, people // 2, people])):
        row[rng.choice(["number", "imei", "imsi"])] = f"shared {rng.randrange(people // 5)}"

    def some(share, **keys):
        return {key: value for key, value in keys.items() if rng.random() < share}

    data = {
        "seed": seed,
        "population": some(0.1, age={"max": 50}, region={"not": ["south", "north"]}),
        "sides": some(0.15, snr_db={"min": 20}, language=["nld", "tur"]),
        "questioned": some(0.15, noise=["no", "weak"]),
        "speakers": some(0.15, min_sides=3, max_sides=4, min_days=3, linked="independent"),
        "trials": some(0.2, pairing="halves", min_gap_days=2, same=["sex", "line"]),
        "balance": some(0.15, on=["age", "language", "sides"]),
        "audio": some(0.1, crop=40, known={"crop": 50}),
    }
    for subset in ("calibration", "test", "reference"):
        size = rng.randint(people // 8, people // 2)
        each = size // 4 + 1
        quotas = [{"region": each}, {"line": each}, {"noise": each // 2 + 1}]
        quotas += [{"language": {"nld": each, "tur": each}}, {"region": dict.fromkeys(REGIONS[:2], each)}]
        kind = rng.choice(["default", "size", "size", "quota", "quota"])
        if kind == "size":
            data["speakers"][subset] = size
            data[subset] = some(0.2, min_sides=4, max_sides=5)
        if kind == "quota":
            data[subset] = {"quota": rng.choice(quotas)}
        if kind != "default" and subset == "calibration":
            data[subset] |= some(0.3, replicates=3)
    return side_table(rows), data


CASES = {"random": random_case, "demanding": demanding_case}


def outcome(kind, seed):
    """The message if the request cannot be met, and otherwise a digest of every subset's sides and trials."""
    table, data = CASES[kind](seed)
    try:
        selection = select(table, read_request(data, fields()))
    except Unmet as unmet:
        return str(unmet)
    digest = hashlib.sha256()
    for subset in selection.counts:
        sides = selection.sides(subset).select(["side", "day", "known", "questioned"])
        trials = [trial for batch in selection.trials(subset) for trial in batch.to_pylist()]
        digest.update(json.dumps([subset, sides.to_pylist(), trials]).encode())
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("kind", CASES)
def test_a_request_and_a_seed_give_what_the_first_release_gave(kind):
    released = json.loads(RELEASED.read_text())[kind]
    assert [outcome(kind, seed) for seed in range(len(released))] == released
