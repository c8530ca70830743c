"""Repairs of what 0.1.0 stored. That release's own files are upgraded in tests/fixtures."""

import json
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from sqlalchemy import insert, select, update

from corpus.audio import analysis
from corpus.audio import zeroing as names
from corpus.audio.spans import Span
from corpus.custody import upgrade
from corpus.custody.check import check
from corpus.custody.erase import erase, plan_erasure
from corpus.custody.seal import plan_seal, seal
from corpus.errors import NotAllowed
from corpus.export.write import export
from corpus.records import attestation, render
from corpus.records.recording_rows import load_side
from corpus.store import tables
from tests.builders import RATE, add_call, annotate, approve_sides, in_sql, released_samples, side_of
from tests.calls import Echo, generate_call

DELAY = 1.2
REQUEST = {"seed": 1, "speakers": {"calibration": 0, "test": "rest"}, "trials": {"pairing": "none"}}


@contextmanager
def as_first_release(corpus):
    """Inside, a name's echo is not followed, nor an erased party's. Afterwards every recording awaits repair."""
    with (
        mock.patch.object(names, "extend_names_over_echo", return_value=[]),
        mock.patch.object(render, "find_possible_echo", lambda own, other: analysis.list_speech(other)[:1]),
        mock.patch.object(attestation.digest_side, "__defaults__", (1,)),
    ):
        yield
    in_sql(corpus, insert(tables.pending_repairs).from_select(["recording"], select(tables.recordings.c.id)))


def add_named_call(corpus, seed=0, gain_db=-15):
    """Party a ends their second turn with a name, which echoes late. Gives the sides, and that echo's samples."""
    call = generate_call(seed, 20, into_b=[Echo(DELAY, gain_db)], double_talk=0)
    end = call.turns[0][1][1]
    a, b = add_call(corpus, call.samples)
    annotate(corpus, a, f"caller {seed}", [Span(end - RATE // 2, end, "anonymise")])
    annotate(corpus, b, f"called {seed}")
    approve_sides(corpus, a, b)
    return a, b, slice(end - RATE // 2 + round(DELAY * RATE), end + round(DELAY * RATE))


@pytest.mark.parametrize("fate", ["nothing", "sealed", "erased", "erased and sealed"])
def test_the_upgrade_zeroes_a_late_name_and_changes_no_other_sample(lab, fate):
    with as_first_release(lab):
        a, b, echo = add_named_call(lab)
        if "erased" in fate:
            erase(lab, plan_erasure(lab, "speaker", side_of(lab, a).speaker), "asked")
        if "sealed" in fate:
            seal(lab, plan_seal(lab))
    before = released_samples(lab, b)
    assert before[echo].any()

    result = upgrade.upgrade_corpus(lab.folder)

    after = released_samples(lab, b)
    assert not after[echo].any()
    assert np.array_equal(after, np.where(after == 0, 0, before))
    assert side_of(lab, b).measures["net_seconds"] > 2
    assert b in result.totals.zeroed
    assert result.totals.alone == ({b} if "erased" in fate else set())
    assert check(lab).faults == []
    with lab.read() as connection:
        live = connection.scalars(select(tables.objects.c.id).where(~tables.objects.c.retired))
        assert set(lab.vault.ids()) == set(live)


@pytest.mark.parametrize("gain_db", [-6, -20])
def test_the_upgrade_zeroes_the_late_echo_of_a_party_who_was_erased_before_it(lab, gain_db):
    call = generate_call(1, 40, into_b=[Echo(0.7, gain_db)], double_talk=0)
    until_the_echo = [(start, start + round(0.65 * RATE)) for start, _ in call.turns[0]]
    with as_first_release(lab), mock.patch.object(render, "find_possible_echo", return_value=until_the_echo):
        a, b = add_call(lab, call.samples)
        caller = annotate(lab, a, "caller")
        annotate(lab, b, "called")
        approve_sides(lab, a, b)
        erase(lab, plan_erasure(lab, "speaker", caller), "asked")

    def measure_echo_left():
        echo = call.echoes[:, 1] ** 2
        return echo[released_samples(lab, b) != 0].sum() / echo.sum()

    assert measure_echo_left() > 0.8
    upgrade.upgrade_corpus(lab.folder)
    assert measure_echo_left() < 0.05
    assert check(lab).faults == []


def test_the_upgrade_and_exports_name_the_exports_that_hold_what_is_now_zeroed(lab, cli, tmp_path):
    with as_first_release(lab):
        add_named_call(lab)
        leaky = export(lab, REQUEST, tmp_path / "audio", audio=True, recipient="Lab North").manifest.export
        harmless = export(lab, REQUEST, tmp_path / "tables").manifest.export
    told = cli("-C", lab.folder, "db", "upgrade").stderr
    later = export(lab, REQUEST, tmp_path / "later", audio=True).manifest.export
    listed = cli("-C", lab.folder, "exports", "--format", "json")
    for text in (told, listed.stderr):
        assert leaky in text and "Lab North" in text and harmless not in text and later not in text
    assert [row["zeroed_by_upgrade"] for row in json.loads(listed.stdout)] == [1, 0, 0]


def test_an_interrupted_upgrade_exports_nothing_unrepaired_and_goes_on_where_it_stopped(
    lab, cli, tmp_path, monkeypatch
):
    with as_first_release(lab):
        calls = [add_named_call(lab, seed) for seed in range(3)]
    monkeypatch.setattr(upgrade, "_RECORDINGS_AT_ONCE", 1)

    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    files = len(list(lab.vault.ids()))
    with pytest.raises(KeyboardInterrupt):
        upgrade.upgrade_corpus(lab.folder, progress=interrupt)
    assert len(list(lab.vault.ids())) == files
    assert "2 recordings not yet repaired" in cli("-C", lab.folder, "db", "status").stdout
    assert "db upgrade" in check(lab).faults[0]
    with pytest.raises(NotAllowed, match="db upgrade"):
        export(lab, REQUEST, tmp_path / "out", audio=True)

    result = upgrade.upgrade_corpus(lab.folder)
    assert result.repaired == 2 and result.totals.zeroed == {b for _, b, _ in calls}
    assert not any(released_samples(lab, b)[echo].any() for _, b, echo in calls)
    assert "up to date" in cli("-C", lab.folder, "db", "upgrade").stdout


def test_a_damaged_recording_is_named_and_the_others_are_repaired(lab, cli):
    with as_first_release(lab):
        (lost, _, _), (_, b, echo) = (add_named_call(lab, seed) for seed in range(2))
    recording = load_side(lab, lost)
    lab.vault.delete(recording.originals[0].object)
    assert recording.id in cli("-C", lab.folder, "db", "upgrade", status=1).stderr
    assert not released_samples(lab, b)[echo].any()
    cli("-C", lab.folder, "erase", "--recording", recording.id, "--reason", "damaged", "--yes")
    assert "up to date" in cli("-C", lab.folder, "db", "status").stdout


def test_the_upgrade_does_not_vouch_for_a_side_that_was_changed_from_outside(lab):
    with as_first_release(lab):
        a, b, _ = add_named_call(lab)
    in_sql(lab, update(lab.labels.side).where(lab.labels.side.c.id == a).values(language="tur"))
    upgrade.upgrade_corpus(lab.folder)
    (fault,) = check(lab).faults
    assert a in fault and b not in fault


def log_acceptance(corpus, side, heard):
    """As 0.1.0 wrote it, which took any share."""
    with corpus.write() as tx:
        tx.execute(update(tables.sides).where(tables.sides.c.id == side).values(review="verified"))
        recording = attestation.load_sides(corpus, tx.connection, [side])[side]
        marks = {side: attestation.digest_side(recording, recording.side(side))}
        tx.log("verify", {"step": "accept", "heard": heard}, marks=marks)


@pytest.mark.parametrize(
    ("sent_back_by", "listens_again", "heard", "review"),
    [
        ("speaker split", True, 1.0, "verified"),
        ("speaker split", True, 0.4, "approved"),
        ("speaker split", True, 0.0, "approved"),
        ("speaker split", False, 1.0, "approved"),
        ("verify", False, 1.0, "verified"),
    ],
)
def test_a_side_that_the_log_shows_was_accepted_unheard_becomes_approved(
    lab, sent_back_by, listens_again, heard, review
):
    with as_first_release(lab):
        a, _, _ = add_named_call(lab)
        with lab.write() as tx:
            tx.log("listen", {"stage": "verify"}, [a])
            tx.log(sent_back_by, marks={a: ""})
            if listens_again:
                tx.log("listen", {"stage": "verify"}, [a])
        log_acceptance(lab, a, heard)
    result = upgrade.upgrade_corpus(lab.folder)
    assert side_of(lab, a).review == review
    assert result.totals.unheard == ({a} if review == "approved" else set())
    assert check(lab).faults == []
