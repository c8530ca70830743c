from contextlib import closing, contextmanager

import numpy as np
import pytest

from corpus.annotation.marking import Marking
from corpus.annotation.player import SidePlayer
from corpus.annotation.session import Session
from corpus.audio.playback import NoSound, Player
from corpus.audio.spans import Span
from corpus.errors import BadInput
from corpus.intake.ingest import ingest
from corpus.records.changes import save_edits
from corpus.records.rules import Edit
from tests.annotating import CALL, call
from tests.builders import new_corpus
from tests.sound import NoOutput, WoundOutput, pitch, pulse_server, tone, wait_for

RATE = 8000


@pytest.fixture
def lab(tmp_path):
    with new_corpus(tmp_path / "lab") as corpus:
        yield corpus


@contextmanager
def opened(lab, side, output=None, stage="annotate"):
    with Session(lab, stage) as session, closing(SidePlayer(Player(output))) as player:
        player.load(session.open(side))
        yield player, Marking(player)


@pytest.fixture
def output():
    return WoundOutput()


@pytest.fixture
def playback(lab, output):
    with opened(lab, call(lab)[0], output) as playback:
        yield playback


def through(player, output):
    player.play()
    played = []
    while not player.advance():
        played.append(output.wind(0.05))
    return np.concatenate(played)


def seconds(stretch):
    return stretch[0] / RATE, stretch[1] / RATE


def test_skipping_leaves_out_the_other_partys_turns_and_one_listen_hears_everything(playback, output):
    player, _ = playback
    assert 2.6 < len(through(player, output)) / RATE < 4
    assert player.side.share_heard == 1
    player.skipping, player.position = False, 0
    assert len(through(player, output)) == 8 * RATE


def test_a_whisper_that_is_not_speech_to_the_detector_is_played(lab, output):
    samples = np.random.default_rng(0).normal(0, 8, (12 * RATE, 2))
    samples[: 2 * RATE] += CALL[: 2 * RATE]
    samples[56000:60000, 0] += np.diff(np.random.default_rng(1).normal(0, 25, 4001))
    with opened(lab, call(lab, samples=samples.astype(np.int16))[0], output) as (player, marking):
        frames = player.side.tracks.frames[player.side.id]
        assert not frames.speech[56000 // frames.hop : 60000 // frames.hop].any()
        through(player, output)
        assert any(start <= 56000 and end >= 60000 for start, end in player.side.visit.heard)
        assert seconds(marking.choose_stretches()[-1]) == pytest.approx((6.9, 7.6), abs=0.07)


def test_the_other_side_alone_and_a_comparison_do_not_count_as_heard(playback, output):
    player, _ = playback
    side = player.side
    player.party = "other side"
    assert through(player, output).any()
    player.compare(side.recording, side.tracks, side.id)
    assert output.wind(5).any()
    player.advance()
    assert side.share_heard == 0


def test_without_a_device_nothing_counts_as_heard_and_marking_still_works(lab):
    with opened(lab, call(lab)[0], NoOutput()) as (player, marking):
        assert player.problem == "There is no sound device."
        with pytest.raises(NoSound):
            player.play()
        player.seek(2 * RATE)
        marking.mark("anonymise", *marking.choose_stretches())
        assert (player.mode, player.side.visit.heard, len(player.side.spans)) == (None, [], 1)


def test_only_the_unheard_stretches_are_played_on_request(playback, output):
    player, _ = playback
    player.side.hear([(0, 5 * RATE)])
    player.play_unheard()
    assert player.position == pytest.approx(4.8 * RATE)
    output.wind(1.6)
    assert (player.advance(), player.side.unheard) == ("unheard", [])


def test_going_back_while_playing_crosses_a_skipped_pause(playback, output):
    player, _ = playback
    player.seek(round(4.3 * RATE))
    player.play()
    player.step(-RATE)
    assert player.position < 1.5 * RATE


def test_what_was_played_as_silence_is_unheard_again_when_its_span_goes(playback, output):
    player, marking = playback
    marking.mark("anonymise", (4000, 6000))
    player.released = True
    through(player, output)
    assert not player.side.unheard
    marking.remove()
    assert player.side.unheard == [(4000, 6000)]


@pytest.mark.parametrize(("speed", "late"), [(1, 0), (1, 0.6), (2, 0.1), (2, 0.55)])
def test_one_key_marks_the_stretch_just_heard_though_the_next_has_begun(playback, output, speed, late):
    player, marking = playback
    player.side.visit.speed = speed
    player.play()
    output.wind(1.5 / speed + late)
    start, end = seconds(*marking.choose_stretches())
    assert 0.02 < start <= 0.1 and 1.6 <= end < 1.85


@pytest.mark.parametrize("speed", [1, 2])
def test_a_slow_key_marks_both_stretches_that_may_be_meant_but_not_the_turn_between(playback, output, speed):
    player, marking = playback
    player.side.visit.speed = speed
    player.play()
    output.wind(1.5 / speed + 1.3)
    assert [seconds(stretch) for stretch in marking.choose_stretches()] == [
        pytest.approx((0.1, 1.7), abs=0.1),
        pytest.approx((4.1, 5.7), abs=0.1),
    ]


def test_a_late_pause_is_allowed_for_until_the_playhead_is_moved(playback, output):
    player, marking = playback
    player.play()
    output.wind(2.5)
    player.pause()
    both = marking.choose_stretches()
    player.step(1)
    assert len(both) == 2 and marking.choose_stretches() == both[1:]


def test_one_key_covers_the_whole_name_in_a_real_call(lab, shared, output):
    ingest(lab, [shared / "formats/call/call_2ch_alaw.wav"])
    with Session(lab, "annotate") as session:
        side = session.next().recording.sides[0].id
    with opened(lab, side, output) as (player, marking):
        player.seek(13 * RATE)
        player.play()
        output.wind(2.7)
        start, end = seconds(*marking.choose_stretches())
    assert 13.5 < start < 14.04 and 15.26 < end < 15.6


def test_edges_are_nudged_and_widened_and_a_selection_unmarks(playback):
    player, marking = playback
    side = player.side
    marking.mark("anonymise", (36000, 40000))
    marking.nudge("start", 400)
    marking.nudge("end", 400)
    assert side.stored.spans == (Span(36400, 40400, "anonymise"),)
    assert marking.widen("start") / RATE == pytest.approx(4.1, abs=0.05)
    assert marking.widen("start") / RATE == pytest.approx(0.1, abs=0.05)
    marking.select(0, 39000)
    marking.remove()
    assert side.stored.spans == (Span(39000, 40400, "anonymise"),)


def test_a_span_from_the_other_channel_can_be_widened_here_but_not_taken_away(lab, output):
    side, other = call(lab)
    save_edits(lab, "import spans", [Edit(other, spans=[Span(1000, 2000, "anonymise")])])
    with opened(lab, side, output) as (player, marking):
        marking.choose_next()
        for refused in (marking.remove, lambda: marking.nudge("end", -10)):
            with pytest.raises(BadInput, match="other side"):
                refused()
        marking.nudge("end", 10)
        assert player.side.spans == [Span(1000, 2010, "anonymise")]


def test_on_a_real_device_a_span_marked_at_double_speed_lands_on_the_sound_that_was_heard(lab):
    """The listener is a recording of the sink: it presses the key on hearing the third tone."""
    pitches, samples = (500, 900, 1300, 1700), np.random.default_rng(0).normal(0, 6, (20 * RATE, 2))
    for n, hertz in enumerate(pitches):
        samples[(5 * n + 1) * RATE : (5 * n + 4) * RATE + 4000, 0] += tone(hertz, 3.5)

    def tones(recording):
        windows = recording[: len(recording) // 400 * 400, 0].reshape(-1, 400)
        return [round(pitch(window), -2) for window in windows if np.abs(window).mean() > 4000]

    side = call(lab, samples=samples.astype(np.int16))[0]
    with pulse_server() as sink, opened(lab, side) as (player, marking):
        player.side.visit.speed = 2
        with sink.recording() as recorded:
            player.play()
            wait_for(lambda: tones(recorded()).count(1300) >= 30)
            marking.mark("anonymise", *marking.choose_stretches())
            player.pause()
            sounding = np.flatnonzero(np.abs(recorded()[:, 0]) > 4000)
            assert np.ptp(sounding) < 6.2 * RATE  # 6.5 s with the pauses
        (span,) = player.side.spans
        assert 10.8 < span.start / RATE <= 10.9 and 14.6 <= span.end / RATE < 14.9
        player.released = True
        player.seek(5 * RATE)
        with sink.recording() as recorded:
            player.play()
            wait_for(player.advance)
            assert {hertz for hertz in tones(recorded()) if hertz != 1300} == {900, 1700}
            assert tones(recorded()).count(1300) <= 2  # what the device still held at the pause
