import numpy as np
import pytest

from corpus.annotation.session import Session
from corpus.custody.restrict import restrict
from corpus.errors import Damaged, NotAllowed
from corpus.fields.conditions import parse_condition
from corpus.records.recording_rows import load_side
from corpus.records.speakers import create_speaker
from tests.annotating import CALL, call, change_settings, submit
from tests.builders import annotate, conversation, join, new_corpus


def only_a(corpus, stage="annotate"):
    return Session(corpus, stage, [parse_condition("channel=a", corpus.fields)])


def work_through(session):
    order = []
    while side := session.next():
        new = (
            None
            if side.speaker
            else create_speaker(session.corpus, side.recording.case, side.id, {"sex": "male"})
        )
        side.hear(side.sounding)
        order.append(submit(side, new))
    return order


def test_it_stays_with_a_number_on_new_days_until_its_speaker_has_enough(lab):
    change_settings(lab, sides_per_speaker=3)
    first, same_day, second, third = (call(lab, "1", day, hour=n)[0] for n, day in enumerate((0, 0, 1, 2)))
    fewer = [call(lab, "2", day)[0] for day in (0, 1)]
    with only_a(lab) as session:
        assert work_through(session) == [first, second, third, *fewer, same_day]


def test_a_speaker_who_was_begun_comes_before_a_richer_number(lab):
    change_settings(lab)
    for day in range(4):
        call(lab, "1", day)
    annotate(lab, call(lab, "2", 0)[0])
    waiting = call(lab, "2", 1)[0]
    with only_a(lab) as session:
        assert session.next().id == waiting


def test_odd_lengths_come_last_and_sides_without_speech_after_those(lab):
    change_settings(lab, min_seconds=5, max_seconds=10)
    silent = call(lab, "1", samples=CALL * np.array([0, 1], np.int16))[0]
    odd = {call(lab, "2", samples=conversation(seconds))[0] for seconds in (3, 12)}
    nameless = call(lab, None)[0]
    with only_a(lab) as session:
        order = work_through(session)
    assert (order[0], set(order[1:3]), order[3]) == (nameless, odd, silent)


def test_a_returned_side_comes_first_with_the_note(lab):
    change_settings(lab)
    for day in range(3):
        call(lab, "1", day)
    annotate(lab, side := call(lab, "2")[0], annotating=True)
    with join(lab, "annotator") as other, Session(other, "verify") as session:
        session.next().send_back("a street name at 0:04")
    with Session(lab, "annotate") as session:
        assert (session.next().id, session.side.note) == (side, "a street name at 0:04")


def test_a_number_that_was_passed_on_goes_to_someone_who_speaks_its_language(lab):
    change_settings(lab)
    turkish = {call(lab, "1", day)[0] for day in range(2)}
    with only_a(lab) as session:
        assert session.next().pass_on("nld+tur", whole_number=True) == 2
        assert session.next() is None
        assert session.explain_empty() == ["Passed on, and waiting for someone who speaks nld+tur: 2 sides."]
    with join(lab, "annotator", "Dutch", ["nld"]) as dutch, only_a(dutch) as session:
        assert session.next() is None
    for day in range(5):
        call(lab, "2", day)
    with join(lab, "annotator", "Both", ["tur", "nld-t"]) as both, only_a(both) as session:
        assert session.next().labels["language"] == "nld+tur"
        assert set(work_through(session)[:2]) == turkish


def test_a_side_passed_on_without_a_guess_goes_to_anyone_else(lab):
    side = call(change_settings(lab))[0]
    with only_a(lab) as mine, join(lab, "annotator") as other, only_a(other) as theirs:
        mine.next().pass_on()
        assert (mine.next(), theirs.next().id) == (None, side)


def test_two_annotators_take_different_numbers(lab):
    change_settings(lab)
    for number, day in (("1", 0), ("1", 1), ("1", 2), ("2", 0)):
        call(lab, number, day)
    with only_a(lab) as mine, join(lab, "annotator") as other, only_a(other) as theirs:
        assert mine.next().stored.call["number"] != theirs.next().stored.call["number"]


def test_the_second_pass_takes_a_speakers_sides_together_and_a_spoken_language_first(lab):
    change_settings(lab)
    sides = {"Ann": [], "Bob": []}
    for day, name in enumerate(["Ann", "Bob", "Ann", "Bob", "Ann"]):
        sides[name].append(side := call(lab, str(day), day)[0])
        annotate(lab, side, name, language="tur" if name == "Bob" else "eng")
    with join(lab, "annotator", languages=["tur"]) as other, Session(other, "verify") as session:
        assert [line.side for line in session.next().siblings] == sides["Bob"]
        assert work_through(session) == sides["Bob"] + sides["Ann"]
        assert session.explain_empty() == [
            "Every annotated side is verified. Still to be annotated: 5 sides."
        ]


def test_nobody_is_offered_or_may_accept_their_own_work(lab):
    side = call(change_settings(lab))[0]
    annotate(lab, side, annotating=True)
    with Session(lab, "verify") as session:
        assert session.next() is None
        assert session.explain_empty() == ["Your own work, which someone else must verify: 1 side."]
        with pytest.raises(NotAllowed, match="someone else must verify"):
            session.open(side).finish(regardless=True)


def test_a_solo_corpus_offers_ones_own_work(tmp_path):
    with new_corpus(tmp_path / "lab", solo=True) as lab, Session(lab, "verify") as session:
        annotate(lab, side := call(lab)[0], annotating=True)
        assert work_through(session) == [side]


def test_a_restricted_speaker_is_in_no_queue_and_cannot_be_opened(lab):
    side, other = call(change_settings(lab))
    restrict(lab, annotate(lab, side), "a lawyer")
    with Session(lab, "verify") as session:
        assert session.next() is None
        for refused in (session.open, session.load_to_compare):
            with pytest.raises(NotAllowed, match="restricted"):
                refused(side)
        assert session.open(other).other_tracks == []


def test_an_empty_queue_says_why(lab):
    with only_a(lab) as mine, only_a(lab) as again, Session(lab, "annotate") as rest:
        assert "no sides yet" in mine.explain_empty()[0]
        call(lab)
        assert mine.next()
        assert (again.next(), again.explain_empty()) == (None, ["Held by others at the moment: 1 side."])
        work_through(mine)
        assert mine.explain_empty() == ["No waiting side matches --where. Without it: 1 side."]
        work_through(rest)
        assert rest.explain_empty() == ["All done: every side is annotated or discarded."]


def test_a_side_that_cannot_be_read_does_not_block_the_queue(lab):
    broken, sound = (call(change_settings(lab), "1", day)[0] for day in (0, 1))
    lab.vault.path(load_side(lab, broken).originals[0].object).unlink()
    with only_a(lab) as session:
        with pytest.raises(Damaged, match="passed over"):
            session.next()
        assert session.next().id == sound


def test_reading_ahead_spares_the_next_side_its_decoding(lab):
    _, second = (call(change_settings(lab), "1", day)[0] for day in (0, 1))
    with only_a(lab) as session:
        side = session.next()
        session.read_ahead()
        session._reader.submit(lambda: None).result()
        lab.vault.path(load_side(lab, second).originals[0].object).unlink()
        submit(side, create_speaker(lab, side.recording.case, "Ann", {"sex": "female"}))
        assert session.next().id == second
