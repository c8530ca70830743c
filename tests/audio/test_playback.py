import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from corpus.audio.playback import Cue, NoSound, Player
from tests.sound import WoundOutput, pitch, pulse_server, tone, wait_for

NOISE = np.random.default_rng(1).integers(1, 9000, 16000).astype(np.int16)


def start(cue):
    output = WoundOutput()
    return output, Player(output).play(cue)


def test_ranges_follow_each_other_and_silenced_samples_are_zero():
    output, playing = start(Cue([NOISE], 8000, [(100, 900), (4000, 5200)], silenced=[(4100, 4200)]))
    expected = np.concatenate([NOISE[100:900], NOISE[4000:4100], np.zeros(100), NOISE[4200:5200]])
    assert (output.wind(0.25) == expected[:, None]).all()
    assert playing.finished
    assert playing.list_heard() == [(100, 900), (4000, 4100), (4200, 5200)]
    assert not output.wind(1).any()


def test_two_parties_go_to_an_ear_each_even_if_one_is_shorter():
    output, _ = start(Cue([NOISE, -NOISE[:500]], 8000, [(0, 800)]))
    left, right = output.wind(0.1).T
    assert (left == NOISE[:800]).all()
    assert (right == np.concatenate([-NOISE[:500], np.zeros(300)])).all()


def test_gain_clips_instead_of_wrapping_round():
    output, _ = start(Cue([np.array([100, 20000, -20000], np.int16)], 8000, [(0, 3)], gain_db=20))
    assert output.wind(3 / 8000)[:, 0].tolist() == [1000, 32767, -32768]


def test_a_loop_goes_round_and_never_finishes():
    output, playing = start(Cue([NOISE], 8000, [(1000, 1800)], loop=True))
    assert (output.wind(0.35)[:, 0] == np.tile(NOISE[1000:1800], 4)[:2800]).all()
    assert (playing.position(), playing.finished, playing.list_heard()) == (1400, False, [(1000, 1800)])


def test_only_what_the_device_took_before_a_stop_is_heard():
    output = WoundOutput()
    output.latency = 0.1
    player = Player(output)
    playing = player.play(Cue.whole(NOISE, 8000))
    output.wind(0.5)
    player.stop()
    assert not output.wind(0.5).any()
    assert playing.list_heard() == [(0, 3200)]


@pytest.mark.parametrize("speed", [0.75, 1.25, 2.0])
def test_speed_keeps_the_pitch_the_place_and_the_very_end(speed):
    samples = np.concatenate([tone(440, 20), np.zeros(8000, np.int16), tone(1500, 0.1)])
    output, playing = start(Cue([samples], 8000, [(0, len(samples))], speed=speed))
    assert pitch(output.wind(20.5 / speed)[:8000, 0]) == pytest.approx(440, abs=3)
    assert playing.position() == pytest.approx(20.5 * 8000, abs=2)
    rest = output.wind(2)[:, 0]
    loud = np.flatnonzero(np.abs(rest) > 2000) / 8000 * speed
    assert pitch(rest) == pytest.approx(1500, abs=20)
    assert (loud[0], loud[-1]) == pytest.approx((0.5, 0.6), abs=0.06)


def test_a_real_device_gets_exactly_the_right_samples():
    cue = Cue([NOISE], 8000, [(0, 3000), (8000, 12000)], silenced=[(9000, 10000)])
    expected = np.concatenate([NOISE[:3000], NOISE[8000:12000]])
    with pulse_server() as sink, sink.recording() as recorded, closing(Player()) as player:
        player.play(cue)
        wait_for(lambda: np.count_nonzero(recorded()[:, 0]) >= 6000)
        left, right = recorded().T
    # A busy machine may add gaps, which are silent; it cannot add, drop or change a sample.
    assert (left == right).all()
    assert left[left != 0].tolist() == np.delete(expected, np.s_[4000:5000]).tolist()
    before, after = np.flatnonzero(left)[3999:4001]
    assert after - before > 1000


def test_the_stand_in_that_pulseaudio_offers_without_a_card_is_no_device():
    with pulse_server("module-always-sink"), pytest.raises(NoSound, match="no sound device"):
        Player().prepare(8000)


def test_a_device_that_goes_away_is_noticed(monkeypatch):
    with pulse_server() as sink, closing(Player()) as player:
        playing = player.play(Cue([NOISE], 8000, [(0, 16000)], loop=True))
        wait_for(lambda: playing.frame)
        monkeypatch.setattr("corpus.audio.playback._STALLED_SECONDS", 0.3)
        sink.server.kill()
        wait_for(lambda: player.stalled)
        with pytest.raises(NoSound):
            player.prepare(8000)


def test_a_program_that_ends_with_the_device_open_does_not_hang():
    program = (
        "from corpus.audio.playback import Player; player = Player(); player.prepare(8000); print('open')"
    )
    with pulse_server():
        assert subprocess.check_output([sys.executable, "-c", program], timeout=30) == b"open\n"
