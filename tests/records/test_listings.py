import json

import numpy as np
import pytest
import soundfile

from corpus.fields.conditions import parse_condition
from corpus.records.labels import to_stored_value
from corpus.records.query import load_side_table
from tests.builders import MARCH_2024, add_call, annotate, conversation, verify


@pytest.fixture
def sides(lab):
    """Noon on 1 and 2 March 2024. The last side is new."""
    found = [
        *add_call(lab, case="Elm", numbers=("1", "2"), start=MARCH_2024, name="/in/./x/=1+1.wav"),
        *add_call(lab, case="Elm", numbers=("1", "3"), start=MARCH_2024 + 86400),
    ]
    session = to_stored_value(lab, lab.fields.columns["session"], "First Visit")
    annotate(
        lab, found[0], "[bold]Ash\x1b[2J", language="tur", noise="no", remarks="@SUM(A1)", session=session
    )
    annotate(lab, found[1], "Birch", sex="female", language="nld+tur", noise="strong")
    annotate(lab, found[2], "Cedar", language="nld-t")
    verify(lab, found[0])
    return found


def test_a_condition_picks_the_same_sides_in_sql_and_in_arrow(lab, sides):
    everything = load_side_table(lab)
    for text, expected in {
        "language=tur,nld-t": [0, 2],
        "language=Turkish+Dutch": [1],
        "noise!=strong": [0],
        "noise=": [2, 3],
        "sex!=": [0, 1, 2],
        "Sex = F": [1],
        "start<=2024-03-01": [0, 1],
        "start>2024-03-01 12:00": [2, 3],
        "seconds>=8": [0, 1, 2, 3],
        "review=verified": [0],
        "verifier=manager": [0],
        "speaker=x' OR 1=1 --": [],
    }.items():
        condition, wanted = parse_condition(text, lab.fields), {sides[index] for index in expected}
        assert set(load_side_table(lab, [condition], ["side"])["side"].to_pylist()) == wanted, text
        assert set(everything.filter(condition.mask(everything))["side"].to_pylist()) == wanted, text


def test_a_code_is_stored_as_a_hash_and_found_by_its_text(lab, sides):
    (row,) = load_side_table(lab, [parse_condition("session=first  visit", lab.fields)]).to_pylist()
    assert row["side"] == sides[0]
    assert "visit" not in row["session"]


def test_names_show_only_when_revealed_and_stay_text(lab, sides, cli):
    assert "Ash" not in cli("-C", lab.folder, "sides", "--format", "json").stdout
    first = json.loads(cli("-C", lab.folder, "sides", "--reveal", "--format", "json").stdout)[0]
    assert (first["file"], first["speaker_name"], first["remarks"]) == (
        "x/=1+1.wav",
        "[bold]Ash\x1b[2J",
        "@SUM(A1)",
    )
    assert first["start"] == "2024-03-01T12:00:00+00:00"
    assert "[bold]Ash\\x1b[2J" in cli("-C", lab.folder, "speakers", "--reveal").stdout
    assert ",'@SUM(A1)" in cli("-C", lab.folder, "sides", "--reveal", "--format", "csv").stdout
    assert cli("-C", lab.folder, "log", "--action", "reveal").stdout.count("listing:") == 3
    chosen = ("-C", lab.folder, "sides", "--columns", "side,file", "--format", "csv")
    assert cli(*chosen, "--reveal").stdout.splitlines()[:2] == ["side,file", f"{sides[0]},x/=1+1.wav"]
    assert "--reveal" in cli(*chosen, status=2).stderr


def test_status_speakers_and_duplicates_count_what_is_there(lab, sides, cli):
    def listed(*arguments):
        return json.loads(cli("-C", lab.folder, *arguments, "--format", "json").stdout)

    status = listed("status")
    assert {state: tally["sides"] for state, tally in status["states"].items()} == {
        "new": 1,
        "annotated": 2,
        "verified": 1,
        "discarded": 0,
    }
    assert status["states"]["annotated"]["hours"] == pytest.approx(16 / 3600)
    assert sorted((row["sex"], row["verified"]) for row in listed("speakers")) == [
        ("female", 0),
        ("male", 0),
        ("male", 1),
    ]
    (shared,) = listed("speakers", "--duplicates")
    assert shared["speakers"].split() == sorted(
        row["speaker"] for row in listed("speakers", "--where", "sex=male")
    )
    cli("-C", lab.folder, "speakers", "merge", *shared["speakers"].split())
    assert listed("speakers", "--duplicates") == []


def test_what_ingest_noticed_can_be_listed(lab, sides, cli, tmp_path):
    soundfile.write(path := tmp_path / "cut.wav", conversation() * np.int16([1, 0]), 8000, "PCM_16")
    path.write_bytes(path.read_bytes()[:-40_000])
    cli("-C", lab.folder, "ingest", path)
    flagged = json.loads(cli("-C", lab.folder, "sides", "--flagged", "--format", "json").stdout)
    assert [(side["silent"], "header" in side["notes"]) for side in flagged] == [(False, True), (True, True)]


def test_approve_counts_before_it_asks(lab, sides, cli):
    arguments = ("-C", lab.folder, "approve", "--reason", "checked")
    declined = cli(*arguments, input="n\n", status=1)
    assert "passes 2 sides without a second listener. 2 of them have no anonymise span" in declined.stderr
    assert "Approved 1 side." in cli(*arguments, "--where", "sex=female", input="y\n").stdout
    story = json.loads(cli("-C", lab.folder, "log", "--side", sides[1], "--format", "json").stdout)
    assert [(entry["action"], entry["note"]) for entry in story] == [
        ("ingest", None),
        ("annotate", None),
        ("approve", "checked"),
    ]
