"""Random corpora and requests, against the rules written out one pair at a time."""

import os
import random
import subprocess
import sys
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import combinations, product

import pyarrow as pa
import pytest

from corpus.subsets.diagnostics import Unmet
from corpus.subsets.request import read_request
from corpus.subsets.selection import select
from corpus.subsets.trials import list_trials
from tests.subsets.tables import FIRST_NOON, REGIONS, fields, side_table, sides_of, speakers_of, trials_of

SUBSETS = ("calibration", "test", "reference")


def random_case(seed):
    rng = random.Random(seed)
    people = [
        {"speaker": str(100000 + n), "sex": rng.choice(["male"] * 4 + ["female"] * 3 + [None])}
        | {"region": rng.choice(REGIONS)}
        for n in range(rng.randint(4, 22))
    ]
    rows = []
    for call in range(rng.randint(10, 60)):
        start = FIRST_NOON + timedelta(hours=rng.randint(0, 200)) if rng.random() < 0.85 else None
        for person in rng.choices(people, k=rng.choice([1, 2, 2, 3])):
            number = rng.choices([None, "shared", person["speaker"], person["speaker"] + "b"], [5, 1, 30, 15])
            rows.append(
                person
                | {"recording": f"r{call}", "start": start, "number": number[0]}
                | {"imei": f"h{rng.randint(0, 9)}" if rng.random() < 0.05 else None}
                | {"session": rng.choice([None, "a", "b"]), "net_seconds": rng.uniform(5, 60)}
                | {"noise": rng.choice(["no", "no", "weak", "strong", None])}
                | {"language": rng.choice(["nld", "nld", "tur"])}
            )

    def some(share=0.3, **keys):
        return {key: value for key, value in keys.items() if rng.random() < share}

    trials = some(pairing="halves", same=rng.choice([[], ["sex", "language"]]), different_numbers=True)
    data = {
        "seed": seed,
        "sides": some(net_seconds={"min": 12}),
        "known": some(noise=["no", "weak"]),
        "questioned": some(noise={"not": "no"}, language="nld"),
        "speakers": some(calibration=rng.randint(0, 3), reference=rng.randint(1, 2), leave_out=["100001"])
        | some(0.2, min_sides=2, max_sides=rng.randint(2, 4), min_days=2),
        "test": some(0.2, min_sides=2, max_sides=3, quota=rng.choice([{"region": 1}, {"language": 1}])),
        "trials": trials | rng.choice([{}, {}, {"same_day": True}, {"min_gap_days": 2}]),
    }
    return side_table(rows), data


def matches(side, data, scope):
    tests = {
        "net_seconds": lambda value, wanted: value >= wanted["min"],
        "noise": lambda value, wanted: value in (wanted if isinstance(wanted, list) else ("weak", "strong")),
        "language": lambda value, wanted: value == wanted,
    }
    return all(tests[name](side[name], wanted) for name, wanted in (data["sides"] | data[scope]).items())


def may_meet(a, b, rules):
    if a["recording"] == b["recording"]:
        return False
    if any(a[name] is None or a[name] != b[name] for name in rules.get("same", ["sex"])):
        return False
    if a["speaker"] != b["speaker"]:
        return True
    if rules.get("different_numbers") and (not a["number"] or not b["number"] or a["number"] == b["number"]):
        return False
    if rules.get("same_day"):
        return True
    if a["start"] and b["start"]:
        days = abs((a["start"].date() - b["start"].date()).days)
        hours = abs(a["start"].timestamp() - b["start"].timestamp()) / 3600
        return days >= rules.get("min_gap_days", 1) and hours >= 6
    return (
        bool(a["session"] and b["session"] and a["session"] != b["session"]) and "min_gap_days" not in rules
    )


def met(seeds):
    for seed in seeds:
        table, data = random_case(seed)
        try:
            yield table, data, select(table, read_request(data, fields()))
        except Unmet:
            continue


@pytest.fixture(scope="module")
def cases():
    found = list(met(range(int(os.environ.get("CASES", 120)))))
    assert len(found) >= 70
    return found


def test_the_trials_are_exactly_the_pairs_that_the_rules_allow_each_once(cases):
    for (_, data, selection), subset in product(cases, SUBSETS[:2]):
        sides = {side["side"]: side for side in sides_of(selection, subset)}
        expected = [
            sorted([a["side"], b["side"]])
            for a, b in combinations(sides.values(), 2)
            if may_meet(a, b, data["trials"])
            and ((a["known"] and b["questioned"]) or (b["known"] and a["questioned"]))
        ]
        trials = trials_of(selection, subset)
        assert sorted(sorted([t["known_side"], t["questioned_side"]]) for t in trials) == sorted(expected)
        for trial in trials:
            known, questioned = sides[trial["known_side"]], sides[trial["questioned_side"]]
            assert known["known"] and matches(known, data, "known")
            assert questioned["questioned"] and matches(questioned, data, "questioned")
            assert (trial["known_speaker"], trial["questioned_speaker"], trial["same_speaker"]) == (
                known["speaker"],
                questioned["speaker"],
                known["speaker"] == questioned["speaker"],
            )
        counts, same = selection.counts[subset], sum(trial["same_speaker"] for trial in trials)
        assert (counts.same_speaker_trials, counts.different_speaker_trials) == (same, len(trials) - same)


def test_every_speaker_pair_weighs_the_same_and_each_class_sums_to_one(cases):
    for (_, _, selection), same in product(cases, (True, False)):
        pairs = Counter()
        for trial in trials_of(selection, "test"):
            if trial["same_speaker"] == same:
                pairs[trial["known_speaker"], trial["questioned_speaker"]] += trial["weight"]
        assert list(pairs.values()) == pytest.approx([1 / len(pairs) for _ in pairs])


def test_no_speaker_number_or_handset_is_in_two_subsets(cases):
    for table, _, selection in cases:
        home = {speaker: subset for subset in SUBSETS for speaker in speakers_of(selection, subset)}
        assert len(home) == sum(selection.counts[subset].speakers for subset in SUBSETS)
        homes = defaultdict(set)
        for side, column in product(table.to_pylist(), ("number", "imei")):
            if side[column] and side["speaker"] in home:
                homes[side[column]].add(home[side["speaker"]])
        assert all(len(subsets) == 1 for subsets in homes.values())


def test_every_subset_has_its_size_and_every_speaker_what_the_request_needs(cases):
    for (_, data, selection), subset in product(cases, SUBSETS):
        needs = data["speakers"] | data.get(subset, {})
        by_speaker = defaultdict(list)
        for side in sides_of(selection, subset):
            by_speaker[side["speaker"]].append(side)
        assert len(by_speaker) == needs.get(subset, len(by_speaker))
        assert not by_speaker.keys() & needs.get("leave_out", [])
        for own in by_speaker.values():
            assert needs.get("min_sides", 1) <= len(own) <= needs.get("max_sides", 1000)
            days = {side["start"].date() if side["start"] else side["session"] for side in own} - {None}
            assert len(days) >= needs.get("min_days", 0)
        for name in needs.get("quota", ()):
            values = [{side[name] for side in own} for own in by_speaker.values()]
            assert len(set().union(*values)) == sum(map(len, values)) == len(values)
        if subset != "reference" and not data["trials"].get("same_day"):
            trials = trials_of(selection, subset)
            assert {trial["known_speaker"] for trial in trials if trial["same_speaker"]} == by_speaker.keys()


def test_the_rest_is_every_speaker_who_qualifies(cases):
    plain = [case for case in cases if not case[1]["test"] and case[1]["speakers"].keys() <= {"calibration"}]
    assert len(plain) >= 8
    for table, data, selection in plain:
        rows = table.to_pylist()
        known, questioned = ([s for s in rows if matches(s, data, role)] for role in ("known", "questioned"))
        expected = {
            a["speaker"]
            for a, b in product(known, questioned)
            if a["speaker"] == b["speaker"] and may_meet(a, b, data["trials"])
        }
        if data["trials"].get("same_day"):
            expected = {side["speaker"] for side in known + questioned}
        assert speakers_of(selection, "calibration") | speakers_of(selection, "test") == expected


def test_row_order_changes_nothing(cases):
    for table, data, selection in cases[:30]:
        order = random.Random(1).sample(range(len(table)), len(table))
        pieces = pa.concat_tables([table.take(order[:5]), table.take(order[5:])])
        again = select(pieces, read_request(data, fields()))
        for subset in SUBSETS:
            assert again.sides(subset) == selection.sides(subset)
            assert trials_of(again, subset) == trials_of(selection, subset)


def test_the_size_of_a_block_changes_nothing(cases):
    for (_, data, selection), block in product(cases[:30], (1, 200)):
        batches = list_trials(selection.rules, selection.subsets["test"], data["seed"], block)
        assert [row for batch in batches for row in batch.to_pylist()] == trials_of(selection, "test")


def test_the_hash_seed_changes_nothing():
    script = (
        "from tests.subsets.test_properties import *\n"
        "print([(sides_of(s, 'test'), trials_of(s, 'calibration'))"
        " for _, _, s in met(range(8))])"
    )
    outputs = [
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    ]
    assert outputs[0] == outputs[1]
    assert b"known_side" in outputs[0]
