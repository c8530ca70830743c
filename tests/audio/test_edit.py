import re

import numpy as np
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from corpus.audio.edit import join_channels, keep_ranges, regroup, resample, write_wav, zero_ranges
from corpus.audio.masks import bridge_gaps, drop_short_runs, spread

SAMPLES = np.arange(1, 101, dtype=np.int16)
SAMPLES.flags.writeable = False
RANGES = st.lists(st.tuples(st.integers(0, 120), st.integers(0, 120)), max_size=6)
CUTS = st.lists(st.integers(0, 100), max_size=6).map(sorted)


@given(RANGES, CUTS)
def test_zeroing_and_keeping_touch_exactly_the_ranges_wherever_blocks_end(ranges, cuts):
    inside = np.array([any(start <= index < end for start, end in ranges) for index in range(100)])
    blocks = np.split(SAMPLES, cuts)
    assert np.array_equal(np.concatenate(list(zero_ranges(blocks, ranges))), np.where(inside, 0, SAMPLES))
    assert [sample for block in keep_ranges(blocks, ranges) for sample in block] == list(SAMPLES[inside])


@given(CUTS, st.integers(1, 120))
def test_regrouping_keeps_the_samples(cuts, size):
    blocks = list(regroup(np.split(SAMPLES, cuts), size))
    assert [list(block) for block in blocks] == [list(SAMPLES[at : at + size]) for at in range(0, 100, size)]


@given(st.text("01", min_size=1, max_size=30), st.integers(1, 9), st.integers(0, 9))
def test_verbs_on_masks_agree_with_the_same_on_text(text, frames, after):
    mask = np.array([digit == "1" for digit in text])

    def spelled(mask):
        return "".join("01"[int(value)] for value in mask)

    assert spelled(bridge_gaps(mask, frames)) == re.sub(
        f"(?<=1)0{{1,{frames}}}(?=1)", lambda m: "1" * len(m[0]), text
    )
    assert spelled(drop_short_runs(mask, frames)) == re.sub(
        "1+", lambda m: "01"[len(m[0]) >= frames] * len(m[0]), text
    )
    near = ["1" in text[max(at - after, 0) : at + frames + 1] for at in range(len(text))]
    assert spelled(spread(mask, frames, after)) == spelled(near)


def test_resampling_keeps_a_tone_and_leaves_zeros_at_zero():
    def tone(rate):
        return 10000 * np.sin(2 * np.pi * 440 * np.arange(3 * rate) / rate)

    blocks = zero_ranges(np.array_split(np.rint(tone(8000)).astype(np.int16), 7), [(8000, 16000)])
    result = np.concatenate(list(resample(blocks, 8000, 16000)))
    assert len(result) == 48000 and not result[16400:31600].any()
    assert np.abs(result - tone(16000))[1000:15000].max() < 3


def test_the_shorter_of_two_channels_goes_on_as_zeros():
    (block,) = join_channels([[SAMPLES[:2]], [SAMPLES[:1], SAMPLES[1:3]]])
    assert block.tolist() == [[1, 1], [2, 2], [0, 3]]


def test_a_wav_holds_the_samples_and_a_bare_header(tmp_path):
    path = tmp_path / "side.wav"
    assert write_wav(path, [SAMPLES[:50:2], SAMPLES[50:]], 11025) == 75
    samples, rate = soundfile.read(path, dtype="int16")
    assert (list(samples), rate, path.stat().st_size) == ([*SAMPLES[:50:2], *SAMPLES[50:]], 11025, 44 + 150)
