from types import SimpleNamespace

import pytest

from corpus.annotation import tracks
from corpus.annotation.session import Session
from corpus.annotation.tracks import TooLong, Tracks
from corpus.errors import Damaged
from corpus.records.recording_rows import load_side
from tests.annotating import CALL, call, change_settings


def lose_audio(corpus, side):
    corpus.vault.path(load_side(corpus, side).originals[0].object).unlink()


@pytest.mark.parametrize(("most", "free", "message"), [(200_000, 1e9, "the limit is"), (2**30, 9, "GB free")])
def test_a_recording_that_does_not_fit_is_refused_unread_and_passed_over(
    lab, monkeypatch, most, free, message
):
    long, short = call(change_settings(lab), day=0)[0], call(lab, day=1, samples=CALL[:16000])[0]
    lose_audio(lab, long)
    monkeypatch.setattr(tracks, "SMALL_BYTES", 100_000)
    monkeypatch.setattr(tracks, "MOST_BYTES", most)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=free))
    with Session(lab, "annotate") as session:
        with pytest.raises(TooLong, match=f"passed over.*{message}"):
            session.next()
        assert session.next().id == short
        with pytest.raises(TooLong, match=message):
            session.open(long)
        assert session.side.id == short


def test_a_side_that_cannot_be_read_leaves_the_open_one_open(lab):
    sound, broken = call(lab)[0], call(lab)[0]
    lose_audio(lab, broken)
    with Session(lab, "annotate") as session:
        session.open(sound)
        with pytest.raises(Damaged):
            session.open(broken)
        assert session.side.id == sound


def test_the_other_side_of_the_call_is_not_decoded_again(lab):
    one, other = call(lab)
    with Session(lab, "annotate") as session:
        session.open(one)
        lose_audio(lab, one)
        assert (session.open(other).track.samples[8:] == CALL[8:, 1]).all()


def test_the_beginning_of_a_recording_can_be_loaded_alone(lab):
    side = call(lab)[0]
    track = Tracks.load(lab.vault, load_side(lab, side), most_seconds=5).by_side[side]
    assert (track.samples[8:] == CALL[8:40000, 0]).all() and track.audible[-1][1] == 40000
