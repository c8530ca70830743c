"""Calls get a known echo, and what the zeros leave of it is weighed."""

import csv

import numpy as np
import pytest
import soundfile
from scipy.ndimage import maximum_filter1d

from corpus.audio.analysis import analyse
from corpus.audio.frames import VERSION, pack, unpack
from corpus.audio.measures import measure
from corpus.audio.spans import subtract, to_samples
from corpus.audio.zeroing import extend_names_over_echo, find_pauses, find_possible_echo
from corpus.errors import CorpusError, Damaged
from tests.calls import RATE, Echo, generate_call, mix_call

DOUBLE_TALK_MARGIN = RATE // 4


def analyse_call(call):
    return analyse([call.samples], RATE, 32767)


def mark(ranges, length):
    marked = np.zeros(length, bool)
    for start, end in ranges:
        marked[start:end] = True
    return marked


def energy(signal):
    return np.square(signal).sum()


def draw_echo(random):
    return Echo(
        delay=random.uniform(0, 2),
        gain_db=random.uniform(-35, -6),
        decay=random.choice([0, 0.3, 0.6]),
        end=random.uniform(8, 12) if random.random() < 0.4 else None,
    )


def share_of_name_left(call, frames, echo, name):
    """Of the echo in b of a name spoken on a."""
    length = len(call.samples)
    heard = echo.apply(call.voices[:, 0] * mark([name], length))
    zeros = mark([name, *extend_names_over_echo(frames[1], frames[0], [name])], length)
    return energy(heard[~zeros]) / energy(heard)


def share_of_echo_left(call, frames, channel=1):
    """Of the other party's echo outside double talk."""
    alone = ~maximum_filter1d(call.voices[:, channel] != 0, 2 * DOUBLE_TALK_MARGIN)
    heard = call.echoes[:, channel] * alone
    zeros = mark(find_possible_echo(frames[channel], frames[1 - channel]), len(heard))
    return energy(heard[~zeros]) / energy(heard)


def last_word(turn):
    return turn[1] - RATE // 2, turn[1]


@pytest.mark.parametrize("seed", range(60))
def test_neither_a_names_echo_nor_a_partys_gets_past_the_zeros(seed):
    echo = draw_echo(np.random.default_rng(seed))
    call = generate_call(seed, into_b=[echo])
    frames = analyse_call(call)
    turns = [turn for turn in call.turns[0] if turn[1] < (echo.end or 27) * RATE]
    assert max(share_of_name_left(call, frames, echo, last_word(turn)) for turn in turns) < 0.01
    assert share_of_echo_left(call, frames) < 0.05


@pytest.mark.parametrize(
    ("into_b", "into_a"),
    [
        ([Echo(1.4, -20)], [Echo(0.7, -10, 0.3)]),
        ([Echo(0, -8)], [Echo(0, -25)]),
        ([Echo(-1.2, -15)], [Echo(1.2, -15)]),
        ([Echo(0.2, -15, end=20), Echo(1.8, -15, start=20)], [Echo(1, -12, start=35, end=45)]),
    ],
    ids=["two delays", "no delay", "files that start apart", "changing and passing"],
)
def test_echo_is_found_in_both_directions_and_is_not_speech(into_b, into_a):
    call = generate_call(1, 70, into_b=into_b, into_a=into_a)
    frames, without_echo = analyse_call(call), analyse_call(generate_call(1, 70))
    for channel in range(2):
        assert share_of_echo_left(call, frames, channel) < 0.05
        assert measure(frames[channel]).net_seconds < 1.03 * measure(without_echo[channel]).net_seconds
    for turn in call.turns[0][1:3]:
        assert share_of_name_left(call, frames, into_b[0], (turn[0], turn[0] + RATE // 2)) < 0.01


# In the last three calls, the two voices match by chance: in pitch for a syllable, or in rhythm.
@pytest.mark.parametrize("snr_db", [25, 50])
@pytest.mark.parametrize("seed", [*range(15), 512, 628, 5233])
def test_a_call_without_echo_keeps_each_partys_speech(seed, snr_db):
    call = generate_call(seed, snr_db=snr_db)
    frames = analyse_call(call)
    for channel in range(2):
        zeros = mark(find_possible_echo(frames[channel], frames[1 - channel]), len(call.samples))
        assert zeros[call.voices[:, channel] != 0].mean() < 0.03


@pytest.mark.parametrize("delay", [0.3, 0.45, 0.7, 1.3, 2])
def test_a_real_names_late_echo_is_zeroed(shared, delay):
    voices, _ = soundfile.read(shared / "formats/call/call_2ch_alaw.wav", dtype="int16")
    echo = Echo(delay, -15)
    call = mix_call(voices.astype(float), None, into_b=[echo])
    assert share_of_name_left(call, analyse_call(call), echo, to_samples(14.14, 15.16, RATE)) < 0.01


def test_the_delay_of_each_synthetic_conversation_is_measured(shared):
    for number, seconds in enumerate(2 * [None, 0.3, None, 0.04, None, 0.6], 1):
        samples, _ = soundfile.read(shared / f"conversations/calls/synthetic-{number:02}.wav", dtype="int16")
        for side in analyse([samples], RATE, 32256):
            delays = [found.delay * 0.03 for found in side.delays]
            assert delays == pytest.approx([seconds] if seconds else [], abs=0.03)


def test_an_echo_without_its_waveform_is_found_by_its_level():
    call = generate_call(3, into_b=[Echo(1.1, -20)])
    spectra = np.fft.rfft(call.echoes[:, 1].reshape(-1, 80))
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(spectra.shape))
    scrambled = np.fft.irfft(spectra * phases).ravel()
    call.samples[:, 1] += np.rint(scrambled - call.echoes[:, 1]).astype(np.int16)
    call.echoes[:, 1] = scrambled
    assert share_of_echo_left(call, analyse_call(call)) < 0.05


def test_zeroing_the_echo_spares_the_transcribed_turns_of_real_calls(shared):
    turns = list(csv.DictReader((shared / "conversations/transcripts.csv").read_text().splitlines()))
    shares = []
    for path in sorted((shared / "conversations/calls").glob("bank-*")):
        frames = analyse([soundfile.read(path, dtype="int16")[0]], RATE, 32256)
        for channel, (own, other) in zip("ab", [frames, frames[::-1]], strict=True):
            rows = [row for row in turns if (row["file"], row["channel"]) == (path.name, channel)]
            spoken = [to_samples(row["start"], row["end"], RATE) for row in rows]
            # A turn's own silences are no speech: this leaves out what is 40 dB below its loud syllables.
            audible = np.repeat(own.level > np.percentile(own.level, 98) / 100, own.hop)[: own.samples]
            zeros = mark(find_possible_echo(own, other), own.samples)
            shares.append(1 - zeros[mark(spoken, own.samples) & audible].mean())
    assert len(shares) == 16 and min(shares) > 0.97


def test_a_name_runs_on_over_the_other_partys_speech_though_no_echo_was_found():
    call = generate_call(0)
    a, b = analyse_call(call)
    start, end = max(call.turns[1], key=lambda turn: turn[1] - turn[0])
    name = (start - RATE // 2, start)
    zeros = extend_names_over_echo(b, a, [name])
    assert not subtract([(name[0], start + round(2.3 * RATE))], zeros)
    later = (start + round(2.5 * RATE), end)
    assert subtract([later], zeros) == [later]


def test_a_name_runs_on_through_the_other_partys_silence_for_the_longest_delay():
    call = generate_call(0)
    call.samples[:, 1] = 0
    a, b = analyse_call(call)
    assert not subtract([(RATE, round(4.3 * RATE))], extend_names_over_echo(b, a, [(RATE, 2 * RATE)]))


def test_more_names_never_give_fewer_zeros_and_all_lie_in_the_recording():
    a, b = analyse_call(generate_call(2, into_b=[Echo(-0.8, end=15), Echo(1.5, start=15)]))
    random = np.random.default_rng(0)
    names, before = [(0, 100), (b.samples - 100, b.samples)], []
    for start in random.integers(0, b.samples - RATE, 20).tolist():
        names.append((start, start + int(random.integers(1, RATE))))
        zeros = extend_names_over_echo(b, a, names)
        assert not subtract(before, zeros) and (zeros[0][0], zeros[-1][1]) == (0, b.samples)
        before = zeros


def test_a_side_that_is_blanked_and_stored_alone_keeps_its_delays():
    frames = analyse_call(generate_call(4, into_b=[Echo(-1.5)]))
    a, b = (unpack(pack([side.blank([(0, side.samples)])]))[0] for side in frames)
    assert not subtract(
        [(round(8.5 * RATE), 11 * RATE)], extend_names_over_echo(b, a, [(10 * RATE, 11 * RATE)])
    )


def test_without_other_sides_no_audible_echo_is_a_pause():
    call = generate_call(5, into_b=[Echo(0.9, -15)])
    a, b = analyse_call(call)
    echo = call.echoes[:, 1]
    assert energy(echo[mark(find_pauses(b, [a]), len(echo))]) > 0.2 * energy(echo)
    assert energy(echo[mark(find_pauses(b, []), len(echo))]) < 1e-4 * energy(echo)


@pytest.mark.parametrize(
    ("version", "error", "advice"), [(1, CorpusError, "corpus db upgrade"), (VERSION + 1, Damaged, "newer")]
)
def test_frames_of_another_version_are_refused_with_the_remedy(version, error, advice):
    stored = version.to_bytes(2, "little") + pack(analyse_call(generate_call(0, 5)))[2:]
    with pytest.raises(error, match=advice):
        unpack(stored)
