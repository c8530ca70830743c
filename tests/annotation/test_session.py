import subprocess
import sys
import time

import pytest

from corpus.annotation.session import Session
from corpus.audio.spans import Span
from corpus.custody.check import check
from corpus.custody.erase import erase, plan_erasure
from corpus.errors import NotAllowed, Stale
from corpus.records.changes import save_edits
from corpus.records.rules import Edit
from corpus.records.speakers import create_speaker
from tests.annotating import call, change_settings
from tests.builders import join, side_of

SESSION = """
import os, sys
from corpus.annotation.session import Session
from corpus.audio.spans import Span
from corpus.store.corpus import Corpus
with Corpus.open(sys.argv[1]) as corpus, Session(corpus, "annotate") as session:
"""
RACE = """
    print("ready", flush=True)
    sys.stdin.readline()
    while side := session.next():
        print(side.id, flush=True)
        side.attribute(sys.argv[2 + side.stored.index])
        side.label({"language": "eng"})
        side.finish(regardless=True)
"""
KILLED = """
    side = session.next()
    side.visit.position = 1234
    side.hear([(0, 1234)])
    side.set_spans([Span(10, 20, "anonymise")])
    print(side.id, flush=True)
    os.kill(os.getpid(), 9)
"""


def start_session(lab, script, *arguments):
    command = [sys.executable, "-c", SESSION + script, str(lab.folder), *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_two_processes_racing_for_sides_never_share_one(lab):
    sides = [side for day in range(12) for side in call(change_settings(lab), str(day % 3), day, "9")]
    parties = [create_speaker(lab, None, name, {"sex": "female"}) for name in ("Ann", "Bea")]
    with start_session(lab, RACE, *parties) as one, start_session(lab, RACE, *parties) as other:
        for racer in (one, other):
            assert racer.stdout.readline() == "ready\n"
        for racer in (one, other):
            print(file=racer.stdin, flush=True)
        taken = [racer.stdout.read().split() for racer in (one, other)]
    assert (one.returncode, other.returncode) == (0, 0)
    assert all(taken)
    assert sorted(taken[0] + taken[1]) == sorted(sides)
    assert not check(lab).faults


def test_a_killed_program_loses_nothing_and_its_side_reopens_where_it_was(lab):
    for day in range(3):
        call(change_settings(lab), str(day))
    with start_session(lab, KILLED) as killed:
        side = killed.stdout.read().strip()
    with Session(lab, "annotate") as session:
        again = session.next()
        assert (again.id, again.visit.position, again.visit.heard) == (side, 1234, [(0, 1234)])
        assert again.spans == [Span(10, 20, "anonymise")]


def test_a_claim_keeps_others_out_until_it_expires_and_then_its_writes_are_refused(lab, monkeypatch):
    side, other_side = call(lab)
    with (
        Session(lab, "annotate") as mine,
        join(lab, "annotator") as other,
        Session(other, "annotate") as theirs,
    ):
        held, kept = mine.open(side), theirs.open(other_side)
        with pytest.raises(Stale, match="manager has side"):
            theirs.open(side)
        assert theirs.side is kept
        later = time.time() + 16 * 60
        monkeypatch.setattr("corpus.records.visits.time.time", lambda: later)
        theirs.open(side)
        with pytest.raises(Stale, match="annotator has side"):
            held.remark("too late")
        assert held.lost
    assert side_of(lab, side).remarks is None


def test_a_stale_write_overwrites_nothing_and_the_side_shows_the_newer_state(lab):
    with Session(lab, "annotate") as session:
        side = session.open(call(lab)[0])
        save_edits(lab, "import spans", [Edit(side.id, spans=[Span(1, 9, "exclude")])])
        with pytest.raises(Stale):
            side.set_spans([Span(100, 200, "anonymise")])
        assert side.stored.spans == side_of(lab, side.id).spans == (Span(1, 9, "exclude"),)


def test_a_side_that_is_erased_while_open_is_refused_and_the_session_goes_on(lab):
    gone, left = call(lab)[0], call(lab, "2")
    with Session(lab, "annotate") as session:
        side = session.open(gone)
        erase(lab, plan_erasure(lab, "recording", side.recording.id), "ordered")
        for write in (side.save_place, side.pass_on, lambda: side.remark("late")):
            with pytest.raises(Stale):
                write()
        assert side.lost
        assert session.next().id in left


def test_an_analyst_has_no_session(lab):
    with join(lab, "analyst") as analyst, pytest.raises(NotAllowed):
        Session(analyst, "annotate")
