"""What a verifier must hear, and when their listening stops counting."""

from contextlib import closing

import numpy as np
import pytest

from corpus.annotation.attribution import split_speaker
from corpus.annotation.player import SidePlayer
from corpus.annotation.session import Session
from corpus.annotation.supervision import measure_progress
from corpus.audio.playback import Player
from corpus.audio.spans import Span
from corpus.errors import NotAllowed, Stale
from corpus.records.changes import save_edits
from corpus.records.merging import merge_speakers
from corpus.records.rules import Edit, Unheard
from corpus.records.speakers import create_speaker
from tests.annotating import CALL, call
from tests.annotation.test_player import through
from tests.builders import annotate, join, new_corpus, released_samples, side_of, verify
from tests.sound import WoundOutput

NAME = Span(20_000, 22_000, "anonymise")
B_SPEAKS_AGAIN = slice(50_000, 59_000)


@pytest.fixture
def sides(lab):
    """An annotated call of Ann's and Bob's, in which he says a name. Ann has another side."""
    a, b = call(lab)
    annotate(lab, a, "Ann")
    annotate(lab, b, "Bob", [NAME])
    annotate(lab, call(lab, day=1)[0], "Ann")
    return a, b


@pytest.fixture
def session(lab):
    with join(lab, "annotator") as verifier, Session(verifier, "verify") as session:
        yield session


def hear_all(side):
    side.hear(side.sounding)
    return side


def stranger(lab):
    return create_speaker(lab, None, "Cy", {"sex": "male"})


def return_and_submit(lab, a, b):
    save_edits(lab, "verify", [Edit(a, step="return", note="again")])
    save_edits(lab, "annotate", [Edit(a, step="submit")], annotating=True)


SENDING_BACK = {
    "split": lambda lab, a, b: split_speaker(
        lab, "verify", side_of(lab, a).speaker, [a], "Di", {"sex": "male"}
    ),
    "merge": lambda lab, a, b: merge_speakers(lab, stranger(lab), side_of(lab, a).speaker),
    "move": lambda lab, a, b: save_edits(lab, "verify", [Edit(a, speaker=stranger(lab))]),
    "relabel": lambda lab, a, b: save_edits(lab, "import labels", [Edit(a, labels={"noise": "weak"})]),
    "uncover": lambda lab, a, b: save_edits(lab, "import spans", [Edit(b, spans=[])]),
    "return": return_and_submit,
}


@pytest.mark.parametrize("how", SENDING_BACK)
@pytest.mark.parametrize("when", ["accepted", "left", "still open"])
def test_a_side_that_is_sent_back_is_heard_afresh(lab, sides, session, how, when):
    a, b = sides
    hear_all(session.open(a)).save_place()
    if when == "accepted":
        session.side.finish()
    if when != "still open":
        session.open(b)
    SENDING_BACK[how](lab, a, b)
    session.open(b)
    assert session.open(a).share_heard == 0


def test_listening_is_kept_through_leaving_and_through_ones_own_corrections(lab, sides, session):
    a, b = sides
    side = hear_all(session.open(a))
    side.label({"noise": "weak"})
    side.set_spans([Span(4000, 6000, "anonymise")])
    session.open(b)
    save_edits(lab, "import spans", [Edit(b, spans=[NAME, Span(100, 200, "anonymise")])])
    session.open(a).finish()
    assert side_of(lab, a).review == "verified"


def test_a_verifier_who_sends_a_verified_side_back_hears_it_afresh_too(lab, sides, session):
    verify(lab, sides[0])
    side = hear_all(session.open(sides[0]))
    side.label({"noise": "weak"})
    assert side.share_heard == 0
    session.open(sides[1])
    assert session.open(sides[0]).share_heard == 0


@pytest.mark.parametrize("noticed_by", ["save_place", "finish"])
def test_sound_that_is_still_playing_does_not_bring_the_old_listening_back(lab, sides, session, noticed_by):
    output = WoundOutput()
    with closing(SidePlayer(Player(output))) as player:
        player.load(side := session.open(sides[0]))
        player.play_excerpt(0, len(CALL), loop=True)
        output.wind(9)
        player.advance()
        assert side.share_heard == 1
        SENDING_BACK["relabel"](lab, *sides)
        with pytest.raises(Stale):
            getattr(side, noticed_by)()
        player.advance()
        assert (side.share_heard, player.position, player.mode) == (0, 0, None)


def test_a_verifier_cannot_go_on_regardless_but_can_zero_the_rest(lab, sides, session):
    side = session.open(sides[0])
    side.hear([(0, 32_000)])
    with pytest.raises(Unheard):
        side.finish(regardless=True)
    with pytest.raises(NotAllowed):
        side.approve()
    side.zero_unheard()
    side.finish()
    samples = released_samples(lab, side.id)
    assert samples[2000:11_000].any() and not samples[34_000:43_000].any()


def test_a_side_that_nobody_submitted_is_refused_before_any_listening(lab, session):
    with pytest.raises(Stale, match="Only an annotated side"):
        session.open(call(lab)[0]).check_finishable()


def test_moving_a_side_hands_it_to_someone_else_unless_the_move_is_undone(lab, sides, session):
    side = hear_all(session.open(sides[0]))
    side.attribute(stranger(lab))
    with pytest.raises(NotAllowed, match="someone else"):
        side.finish()
    side.undo()
    assert not side_of(lab, side.id).annotators
    side.redo()
    side.hand_over()
    assert measure_progress(lab).findings["changed the speaker"] == 1
    session.open(sides[1])
    side = hear_all(session.open(sides[0]))
    moved_to = side.stored.speaker
    side.attribute(create_speaker(lab, None, "Di", {"sex": "male"}))
    side.attribute(moved_to)
    with pytest.raises(NotAllowed, match="someone else"):
        side.finish()


def test_in_a_solo_corpus_a_moved_side_can_be_accepted_as_solo(tmp_path):
    with new_corpus(tmp_path / "lab", solo=True) as corpus, Session(corpus, "verify") as session:
        annotate(corpus, id := call(corpus)[0])
        side = hear_all(session.open(id))
        side.attribute(stranger(corpus))
        side.finish()
        assert side_of(corpus, id).review == "solo"


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_what_is_played_as_released_is_what_is_released_in_the_end(lab, sides, session, order):
    output, played = WoundOutput(), {}
    with closing(SidePlayer(Player(output))) as player:
        for id in (sides[index] for index in order):
            player.load(session.open(id))
            player.skipping = False
            played[id] = through(player, output)[: len(CALL), 0]
            session.side.finish()
    assert played[sides[0]][B_SPEAKS_AGAIN].any()
    for id in sides:
        assert np.array_equal(played[id], released_samples(lab, id))


def test_a_verifier_must_hear_the_other_partys_echo_and_skipping_plays_it(sides, session):
    output, side = WoundOutput(), session.open(sides[0])
    side.hear(side.track.audible)
    assert any(start <= B_SPEAKS_AGAIN.start and end >= B_SPEAKS_AGAIN.stop for start, end in side.unheard)
    with closing(SidePlayer(Player(output))) as player:
        player.load(side)
        through(player, output)
    assert side.share_heard == 1


def test_the_other_side_is_played_as_it_will_be_released(lab, sides, session):
    output = WoundOutput()
    with closing(SidePlayer(Player(output))) as player:
        player.load(session.open(sides[1]))
        player.skipping, player.party = False, "other side"
        played = through(player, output)[: len(CALL), 0]
    verify(lab, *sides)
    assert np.array_equal(played, released_samples(lab, sides[0]))
