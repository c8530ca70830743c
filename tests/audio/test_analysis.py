import numpy as np
import pytest
from scipy.ndimage import binary_dilation
from scipy.signal import fftconvolve

from corpus.audio.analysis import analyse, list_speech
from corpus.audio.edit import round_samples
from corpus.audio.frames import pack, unpack
from corpus.audio.spans import subtract, total
from corpus.audio.zeroing import find_pauses, find_possible_echo
from tests.builders import conversation


def power(signal):
    return np.square(signal[: len(signal) // 240 * 240].reshape(-1, 240)).mean(axis=1)


def inside(ranges, frames):
    mask = np.zeros(frames * 240 + 240, bool)
    for start, end in ranges:
        mask[start:end] = True
    return mask[: frames * 240].reshape(-1, 240).all(axis=1)


def echo_of(signal, decibels, delay, reverberation):
    path, after = np.zeros(8000), np.arange(8000 - round(delay * 8000))
    path[-len(after)] = 1
    if reverberation:
        ringing = np.random.default_rng(0).normal(0, 0.05, len(after))
        path[-len(after) :] += ringing * 10 ** (-3 * after / 8000 / reverberation)
    return fftconvolve(signal, path / np.linalg.norm(path))[: len(signal)] * 10 ** (decibels / 20)


def preceded(what, own, other, echo):
    """By a long stretch in which the other party says nothing."""
    ours = np.tile(own, 30) if what == "monologue" else np.resize(own[:2400], 240_000)
    theirs, time = np.resize(other[:2400], len(ours)), np.arange(len(ours)) / 8000
    if what == "ringing":
        theirs += 14000 * np.sin(2 * np.pi * 425 * time) * (time % 3 < 1.5)
    return np.r_[ours, own], np.r_[theirs, other], np.r_[0 * ours, echo]


@pytest.mark.parametrize(
    "line",
    [
        {},
        {"echo": -8, "delay": 0},
        {"echo": -18, "delay": 0.45},
        {"echo": -15, "delay": 0.2, "reverberation": 0.5},
        {"own": -20, "echo": -35},
        {"other": -22, "echo": 3},
        {"overlap": 2, "echo": -20},
        {"own": -100, "echo": -15},
        {"echo": -15, "delay": 0.3, "reverberation": 0.3, "until": 10},
        {"echo": -18, "before": "ringing"},
        {"echo": -18, "before": "monologue"},
    ],
    ids=str,
)
def test_echo_ranges_cover_the_echo_and_spare_this_partys_speech(calls, line):
    """Real speech without echo gets a known one, so that each frame's truth is known. Levels are in dB."""
    line = {"own": 0, "other": 0, "echo": -25, "delay": 0.05, "reverberation": 0, "overlap": 0} | line
    clean = [
        s
        for s, _, rows in calls
        if all(r["echo"] == "no" and int(r["added_noise_snr_db"]) > 20 for r in rows)
    ]
    echoes = leaked = spoken = eaten = 0
    for samples in clean[: 2 if line.get("before") == "monologue" else 6]:
        own = samples[:, 0] * 10 ** (line["own"] / 20) + np.random.default_rng(0).normal(0, 2, len(samples))
        other = np.roll(samples[:, 1], line["overlap"] * 8000) * 10 ** (line["other"] / 20)
        echo = echo_of(other, line["echo"], line["delay"], line["reverberation"])
        echo[line.get("until", 99) * 8000 :] = 0
        if "before" in line:
            own, other, echo = preceded(line["before"], own, other, echo)
        frames = analyse([round_samples(np.column_stack([own + echo, other]))], 8000, 32767)
        ours, theirs = power(own), power(echo)
        zeroed = inside(find_possible_echo(*frames), len(ours))
        floor = np.percentile(ours, 20)
        audible = theirs > max(floor, 3 * np.percentile(theirs, 20))
        alone = audible & ~binary_dilation(ours > 2 * floor, iterations=5)
        speech = (ours > max(16 * floor, np.percentile(ours, 98) / 1000)) & (ours > theirs)
        echoes, leaked = echoes + alone.sum(), leaked + (alone & ~zeroed).sum()
        spoken, eaten = spoken + speech.sum(), eaten + (speech & zeroed).sum()
        assert not (inside(find_pauses(frames[0], frames[1:]), len(ours)) & alone & ~zeroed).any()
    # An echo that stops in mid-syllable can leave a scrap with no shape to know it by.
    assert echoes > 500 and leaked <= (5 if "until" in line else 0)
    # The faintest sounds of a party who talks over the other, or far more softly, cannot be told from echo.
    assert eaten <= (0.01 * spoken if line["overlap"] or line["own"] else 0)


def test_echo_ranges_cover_a_whisper_that_is_not_taken_for_speech():
    samples = conversation(12, echo=0).astype(float)
    samples[64000:] = np.random.default_rng(0).normal(0, 8, (32000, 2))
    samples[76000:84000, 1] *= 3
    own, other = analyse([round_samples(samples)], 8000, 32767)
    assert subtract([(76000, 84000)], list_speech(other)) == [(76000, 84000)]
    assert not subtract([(76000, 88000)], find_possible_echo(own, other))
    assert subtract([(76000, 84000)], find_pauses(other, [own])) == [(76000, 84000)]


def test_neither_zeroing_nor_skipping_takes_a_sample_of_speech_and_skipping_saves_half(calls):
    skipped = gross = 0
    for samples, frames, _ in calls:
        for own, other in (frames, frames[::-1]):
            speech, pauses = list_speech(own), find_pauses(own, [other])
            assert subtract(speech, [*find_possible_echo(own, other), *pauses]) == speech
            skipped, gross = skipped + total(pauses), gross + len(samples)
    assert skipped > 0.5 * gross


def test_blanked_frames_keep_nothing_of_the_range_and_still_give_echo_ranges():
    own, other = analyse([conversation()], 8000, 32767)
    blanked = own.blank([(1000, 9000)])
    assert not any(blanked.rows[4:38].tobytes()) and own.speech[4:38].any()
    assert blanked.rows[38:].tobytes() == own.rows[38:].tobytes()
    assert not subtract([(18000, 28000)], find_possible_echo(blanked, other.blank([(1000, 9000)])))


@pytest.mark.parametrize("rate", [8000, 11025])
def test_frames_do_not_depend_on_blocks_and_survive_packing(rate):
    samples = conversation(33)[:-7]
    whole = pack(analyse([samples], rate, 32767))
    assert pack(analyse(np.array_split(samples, 13), rate, 32767)) == whole
    again = unpack(whole)
    assert pack(again) == whole and [(side.rate, side.samples) for side in again] == 2 * [
        (rate, len(samples))
    ]


def test_a_channel_that_repeats_another_is_a_copy_and_not_its_echo():
    a, b = conversation(20).T
    dithered = a + np.random.default_rng(0).integers(-1, 2, len(a), dtype=np.int16)
    partly = np.r_[a[:130_000], b[130_000:]]
    frames = analyse([np.column_stack([a, b, a, dithered])], 8000, 32767)
    assert [side.copy_of for side in frames] == [None, None, 0, 0]
    assert list_speech(frames[0]) == list_speech(analyse([np.column_stack([a, b])], 8000, 32767)[0])
    assert analyse([np.column_stack([a, partly])], 8000, 32767)[1].copy_of is None
