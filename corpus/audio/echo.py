"""Tells which of a channel's sound is only another channel's echo. Times are in 30 ms frames.

An echo is found by its waveform, with generalised cross-correlation (Knapp and Carter 1976). Every frame is first
whitened: given the same power, and a nearly flat spectrum. So a faint echo counts as much as a loud voice, and
regular turn-taking is no match. An echo whose waveform is lost is found by its level, which follows its source's.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from corpus.audio.masks import (
    Mask,
    Powers,
    bridge_gaps,
    cut_out,
    keep_runs_with,
    shift,
    spread,
    sum_rows,
    to_ranges,
)

Whitened = NDArray[np.int8]
"""A row for each frame, with the real and imaginary parts of its STEPS values in turn."""
_Coherence = NDArray[np.complex64]
"""A value for each frame: near 1 in size where two channels hold the same waveform, and near 0 elsewhere."""

STEPS = 32  # The values in a whitened frame. A lag is counted in these, and each is about a millisecond.
LONGEST_DELAY = 68  # Just over 2 s.
DECAY = 10  # How long a room rings on. In this time it fades by 30 dB, if its reverberation time is 0.6 s.

_BLOCK = 64  # The frames that are correlated at a time: about 2 s.
_SEGMENT = 16 * _BLOCK  # Half a minute. Delays and gains are measured afresh in each.
_SYLLABLE = 9
_PHRASE = 50  # A sound that is far weaker than the rest of its phrase has no echo to speak of.
_HOLD = 50  # How far from where it was seen an echo is still expected.

# Matching waveforms.
_LOWEST_BIN = 9  # A bin is 33 Hz wide, so the band is 300 to 1,350 Hz, which every codec keeps well.
_INT8_SCALE = 22  # No value exceeds the square root of STEPS, so none overflows.
_SILENCE = 0.01  # Keeps digital silence from being divided by zero.
_POOLED_BLOCKS = (1, 2, 4, 16)  # A brief echo shows in one block, and one below the noise only in many.
_PEAK_LAGS = 5 * STEPS // 2  # The lags on either side that belong to a peak.
_FLANK_LAGS = 4 * STEPS  # The lags beyond those, which a peak must stand out of.
_CLEAR_PEAK = 20.0  # Times the power of noise and a flank. Unrelated voices reach it in one call of 100.
_BEYOND_CHANCE = 3.5  # Standard deviations of the coherence of unrelated sounds.
_WEAKER_DIRECTION = 0.5  # The least coherence of an echo, as a share of that in the opposite direction.

# Matching levels.
_CLEAR_LIKENESS = 5.0  # Standard deviations of the likeness of unrelated levels.
_PEAK_DELAYS = 3  # The delays on either side that belong to a peak of likeness.
_ABOVE_RIVALS = 1.5

# Measuring and predicting an echo's power.
_LOUD = 1 / 30  # The share of the source's greatest power from which a frame's echo is measured.
_GAIN_SPREAD = 4.0  # How much the gain of one echo varies between frames.
_LOUDEST_ECHO = 0.5  # As a share of its source's power.
_BELOW_OWN_VOICE = 0.1
_MOST_MISSING = 0.1  # The share of the source's loud frames that a steady echo may lack.
_UNPROVEN_GAIN = 0.01  # The most that is believed of an echo that is brief or has holes: it may be chance.
_FADE = 0.5  # The share of its power that a room's ringing keeps from one frame to the next.
_MARGIN = 4.0  # How far an echo's power may exceed the prediction.
_ALWAYS_ECHO = 10**-3.2  # A share of the other channel's power that may be echo on any line.


@dataclass(frozen=True)
class Channel:
    """What the search for echo needs of one channel."""

    energy: Powers
    floor: float
    audible: Mask
    whitened: Whitened


@dataclass(frozen=True)
class EchoPath:
    """The source's frames from `start` to `end` come back `delay` frames later, with `gain` times their power.

    The delay is negative where two files of one call did not start together.
    """

    start: int
    end: int
    delay: int
    gain: float

    def locate_echo(self, frames: int) -> tuple[int, int]:
        """Gives the first frame and the end of the echo, within a recording of so many frames."""
        start = min(max(self.start + self.delay, 0), frames)
        end = min(max(self.end + self.delay, 0), frames)
        return start, end


@dataclass(frozen=True)
class _Excerpt:
    """Some frames of a channel, from frame `start` on. `power` is what they have above the noise."""

    start: int
    power: Powers
    audible: Mask


@dataclass(frozen=True)
class _Match:
    """The second channel is like the first `lag` steps earlier, somewhere in these frames of the first."""

    lag: int
    frames: Mask


def whiten(frames: NDArray[np.float32]) -> Whitened:
    """Reduces each frame of samples to the waveform of a narrow band, with a set power and a flat spectrum."""
    spectrum = np.fft.rfft(frames, norm="ortho")[:, _LOWEST_BIN : _LOWEST_BIN + STEPS]
    sizes = np.abs(spectrum)
    # Frequencies below the frame's mean stay weak, since they hold more noise than voice.
    weights = 1 / (sizes + sum_rows(sizes)[:, None] / STEPS + _SILENCE)
    sizes *= weights
    weights *= (_INT8_SCALE / np.sqrt(np.vecdot(sizes, sizes) / STEPS + _SILENCE**2))[:, None]
    waveform = np.fft.ifft(spectrum * weights, STEPS, norm="ortho")
    whitened: Whitened = np.rint(waveform.view(np.float32)).astype(np.int8)
    return whitened


def find_paths(first: Channel, second: Channel) -> tuple[list[EchoPath], list[EchoPath]]:
    """Finds the echoes of the first channel in the second, and those of the second in the first."""
    into_second: list[EchoPath] = []
    into_first: list[EchoPath] = []
    for start, end, match, coherence in _compare_segments(first.whitened, second.whitened):
        ours, theirs = _align(first, second, start, end, round(match.lag / STEPS))
        ours_leads, theirs_leads = _find_sources(ours, theirs, match, coherence)
        into_second += _measure_paths(ours, theirs, ours_leads, coherence)
        into_first += _measure_paths(theirs, ours, theirs_leads, coherence)
    for ours, theirs, likeness in _match_levels(first, second):
        ours_louder = _is_louder(ours, theirs)
        if likeness[ours_louder].sum() > likeness[~ours_louder].sum():
            into_second += _confirm_steady_path(ours, theirs)
        else:
            into_first += _confirm_steady_path(theirs, ours)
    return into_second, into_first


def find_own_sound(own: Channel, source: Channel, paths: Iterable[EchoPath]) -> Mask:
    """Finds the audible frames that stand above the source's echo, in runs that somewhere do so clearly."""
    echo = _predict_echo(source.energy, paths)
    above = own.audible & (own.energy > own.floor + _MARGIN * echo)
    clearly = own.energy > own.floor + 2 * _MARGIN * echo + _ALWAYS_ECHO * spread(source.energy, 1, 7)
    return above & keep_runs_with(bridge_gaps(above, 2), above & clearly)


def find_echo_times(source: Channel, paths: Iterable[EchoPath]) -> Mask:
    """Finds the frames in which an echo of the source arrives, however strong it is."""
    times = np.zeros(len(source.audible), np.bool_)
    loud = source.audible & (source.energy > _ALWAYS_ECHO * spread(source.energy, _PHRASE, _PHRASE))
    for path in paths:
        start, end = path.locate_echo(len(times))
        times[start:end] |= cut_out(loud, start - path.delay, end - path.delay)
    return spread(times, 1, DECAY)


def _predict_echo(source: Powers, paths: Iterable[EchoPath]) -> Powers:
    """Gives the most power that the source's echo should have in each frame, with a room's ringing."""
    echo = np.zeros(len(source), np.float32)
    for path in paths:
        start, end = path.locate_echo(len(source))
        copy = np.float32(path.gain) * cut_out(source, start - path.delay, end - path.delay)
        echo[start:end] = np.maximum(echo[start:end], copy)
    echo = spread(echo, 1, 1)  # A delay is seldom a whole number of frames.
    for frames in (1, 2, 4, 8):
        echo = np.maximum(echo, shift(echo, frames) * np.float32(_FADE**frames))
    return echo


class _Comparison:
    """Compares the frames from `start` to `end` of the first channel with the second channel around them."""

    def __init__(self, first: Whitened, second: Whitened, start: int, end: int) -> None:
        self._length = end - start
        padded_end = end + -self._length % _BLOCK
        self._first = _read_waveform(first, start, padded_end)
        self._second = _read_waveform(second, start - LONGEST_DELAY, padded_end + LONGEST_DELAY)

    def find_matches(self) -> list[_Match]:
        """Finds each lag at which the channels are alike, with the shortest stretches that show it."""
        correlations = self._correlate_blocks()
        matches: dict[int, _Match] = {}
        for blocks in _POOLED_BLOCKS:
            known = set(matches)
            for row, lag in _find_peaks(_pool(correlations, blocks)):
                if lag not in known:
                    match = matches.setdefault(lag, _Match(lag, np.zeros(self._length, np.bool_)))
                    match.frames[row * blocks * _BLOCK : (row + 1) * blocks * _BLOCK] = True
        return list(matches.values())

    def measure_coherence(self, lag: int) -> _Coherence:
        """Measures how like each frame of the first channel the second one is, `lag` steps later."""
        offset = LONGEST_DELAY * STEPS + lag
        steps = self._length * STEPS
        first = self._first[:steps].reshape(-1, STEPS)
        second = self._second[offset : offset + steps].reshape(-1, STEPS)
        coherence: _Coherence = np.vecdot(first, second) / (STEPS * _INT8_SCALE**2)
        return coherence

    def _correlate_blocks(self) -> NDArray[np.complex64]:
        """Gives a row for each block, and a column for each lag from the most negative on. Noise has a power of 1."""
        block = _BLOCK * STEPS
        lags = 2 * LONGEST_DELAY * STEPS
        first = np.zeros((len(self._first) // block, block + lags), np.complex64)
        first[:, :block] = self._first.reshape(-1, block)
        second = sliding_window_view(self._second, block + lags)[::block]
        product = np.fft.fft(second, norm="ortho") * np.fft.fft(first, norm="ortho").conj()
        scale = np.float32(np.sqrt((block + lags) / block) / _INT8_SCALE**2)
        correlations = np.fft.ifft(product, norm="ortho")[:, :lags] * scale
        return correlations.astype(np.complex64, copy=False)


def _read_waveform(whitened: Whitened, start: int, end: int) -> NDArray[np.complex64]:
    """Gives the values of these frames in a row, with zeros for frames outside the recording."""
    parts = cut_out(whitened.ravel(), start * 2 * STEPS, end * 2 * STEPS)
    return parts.astype(np.float32).view(np.complex64)


def _pool(correlations: NDArray[np.complex64], blocks: int) -> NDArray[np.complex64]:
    """Adds up every so many rows, so that noise still gives a power of 1."""
    if blocks == 1:
        return correlations
    parts = [correlations[start : start + blocks] for start in range(0, len(correlations), blocks)]
    return np.array([part.sum(axis=0) * len(part) ** -0.5 for part in parts])


def _find_peaks(correlations: NDArray[np.complex64]) -> Iterator[tuple[int, int]]:
    """Finds the row and lag of each peak that rises steeply on one side at least.

    A room's ringing follows an echo's peak on one side. Two tones, or two vowels of one pitch, match on both.
    """
    for row, power in enumerate(np.square(np.abs(correlations))):
        columns = np.flatnonzero(power > _CLEAR_PEAK)
        while len(columns):
            column = int(columns[power[columns].argmax()])
            start = max(column - _PEAK_LAGS, 0)
            end = column + _PEAK_LAGS
            columns = columns[(columns < start) | (columns >= end)]
            if power[column] < power[start:end].max():
                continue  # It lies on the slope of a higher peak.
            flanks = power[max(start - _FLANK_LAGS, 0) : start], power[end : end + _FLANK_LAGS]
            background = min(flank.sum() / len(flank) for flank in flanks if len(flank) >= STEPS)
            if power[column] > _CLEAR_PEAK * background:
                yield row, column - LONGEST_DELAY * STEPS


def _compare_segments(first: Whitened, second: Whitened) -> Iterator[tuple[int, int, _Match, _Coherence]]:
    """Yields each segment's matches. A lag from the segment before is tried too: a known one needs less proof."""
    earlier: set[int] = set()
    for start in range(0, len(first), _SEGMENT):
        end = min(start + _SEGMENT, len(first))
        comparison = _Comparison(first, second, start, end)
        matches = comparison.find_matches()
        lags = {match.lag for match in matches}
        matches += [_Match(lag, np.ones(end - start, np.bool_)) for lag in sorted(earlier - lags)]
        if lags:
            earlier = lags
        for match in matches:
            yield start, end, match, comparison.measure_coherence(match.lag)


def _find_sources(first: _Excerpt, second: _Excerpt, match: _Match, coherence: _Coherence) -> list[Mask]:
    """Finds, for each of two matching channels, the frames in which it is the source of the other's copy."""
    first_louder = _is_louder(first, second)
    sources = [first.audible & first_louder, second.audible & ~first_louder]
    matching = [coherence[source & match.frames] for source in sources]
    counts = [len(frames) for frames in matching]
    means = [abs(frames.sum()) / max(len(frames), 1) for frames in matching]
    for source, count, mean in zip(sources, counts, means, strict=True):
        # A party who talks over an echo is the louder one, and a little coherent, without being its source.
        if mean * np.sqrt(count * STEPS) < _BEYOND_CHANCE or mean < _WEAKER_DIRECTION * max(means):
            source[:] = False
    return sources


def _measure_paths(
    source: _Excerpt, target: _Excerpt, leading: Mask, coherence: _Coherence
) -> list[EchoPath]:
    """Gives a path for each stretch in which the echo is seen. `leading` has the frames in which it may be."""
    if not leading.any():
        return []
    delay = target.start - source.start
    syllables = np.convolve(coherence * leading, np.ones(_SYLLABLE))[_SYLLABLE // 2 :][: len(leading)]
    seen = leading & (np.abs(syllables) > _BEYOND_CHANCE * np.sqrt(_SYLLABLE / STEPS))
    paths = []
    for start, end in to_ranges(bridge_gaps(seen, 2 * _HOLD), 1, len(seen)):
        frames = start + np.flatnonzero(seen[start:end])
        gain = _measure_gain(source.power[frames], target.power[frames])
        if np.count_nonzero(seen) < 2 * _SYLLABLE:
            gain = min(gain, _UNPROVEN_GAIN)
        paths.append(EchoPath(source.start + start - _HOLD, source.start + end + _HOLD, delay, gain))
    plausible = [path for path in paths if _is_plausible(path, source, target)]
    if paths and not plausible:
        return []
    # A codec can leave parts of an echo without coherence, so a steady echo is expected all through the segment.
    # One that is below the noise, and so never seen, has a gain of 0 and a delay all the same.
    greatest = max((path.gain for path in plausible), default=0.0)
    steady = _measure_steady_path(source, target)
    return [*plausible, _limit_gain(steady, greatest)]


def _match_levels(first: Channel, second: Channel) -> Iterator[tuple[_Excerpt, _Excerpt, Powers]]:
    """Finds excerpts whose levels rise and fall together, and how much each of their frames adds to that likeness.

    This finds a steady echo whose waveform is lost, as it is behind an echo suppressor or a poor codec.
    """
    first_changes = _measure_changes(first)
    second_changes = _measure_changes(second)
    for segment in range(0, len(first.energy), _SEGMENT):
        # A short last segment would say too little, so it reaches back into the one before.
        end = min(segment + _SEGMENT, len(first.energy))
        start = max(end - _SEGMENT, 0)
        ours = first_changes[start:end]
        theirs = cut_out(second_changes, start - LONGEST_DELAY, end + LONGEST_DELAY)
        # Each delay is judged by how much sound meets there, which turn-taking makes very unequal.
        chance = np.sqrt(np.correlate(theirs**2, ours**2) + 1)
        likeness = (np.correlate(theirs, ours) / chance).astype(np.float32)
        for index in np.flatnonzero(likeness > _CLEAR_LIKENESS).tolist():
            if _stands_alone(likeness, index):
                first_excerpt, second_excerpt = _align(first, second, start, end, index - LONGEST_DELAY)
                yield first_excerpt, second_excerpt, ours * theirs[index : index + len(ours)]


def _measure_changes(channel: Channel) -> Powers:
    """Measures the change of level over two frames. Steps are capped, so that the edges of turns count little."""
    levels = np.log(channel.energy + np.float32(channel.floor + 1))
    changes: Powers = np.clip(shift(levels, -1) - shift(levels, 1), -1, 1)
    return changes


def _stands_alone(likeness: Powers, index: int) -> bool:
    """Tells whether this is a peak without a rival nearby. Two regular rhythms are alike at every beat."""
    distances = np.abs(np.arange(len(likeness)) - index)
    flanks = likeness[distances <= _PEAK_DELAYS]
    rivals = likeness[(distances > _PEAK_DELAYS) & (distances <= 2 * _SYLLABLE)]
    return bool(likeness[index] == flanks.max() and likeness[index] > _ABOVE_RIVALS * rivals.max())


def _confirm_steady_path(source: _Excerpt, target: _Excerpt) -> list[EchoPath]:
    """Gives the path between two excerpts of like levels, if most of the source's syllables come back weaker."""
    path = _measure_steady_path(source, target)
    if path.gain == 0 or not _is_plausible(path, source, target):
        return []
    loud = source.power > _LOUD * source.power.max()
    missing = target.power[loud] < path.gain * source.power[loud] / _GAIN_SPREAD**2
    if missing.mean() > _MOST_MISSING:
        return [_limit_gain(path, _UNPROVEN_GAIN)]
    return [path]


def _measure_steady_path(source: _Excerpt, target: _Excerpt) -> EchoPath:
    gain = _measure_gain(source.power, target.power)
    return EchoPath(source.start, source.start + len(source.power), target.start - source.start, gain)


def _limit_gain(path: EchoPath, most: float) -> EchoPath:
    return replace(path, gain=min(path.gain, most))


def _measure_gain(source: Powers, target: Powers) -> float:
    """Measures the ratio of an echo's power to its source's, from frames that hold both."""
    loud = source > _LOUD * source.max()
    if not loud.any():
        return 0.0
    ratios = np.sort(target[loud] / source[loud])
    # The target's own talk only adds to the ratios, so the echo's are those around the 40th percentile and below.
    lower = ratios[ratios <= _GAIN_SPREAD * ratios[len(ratios) * 2 // 5]]
    return float(lower[len(lower) * 2 // 3])


def _is_plausible(path: EchoPath, source: _Excerpt, target: _Excerpt) -> bool:
    """Tells whether it is weaker than its source, or else follows it and is far weaker than the target's voice."""
    if path.gain < _LOUDEST_ECHO:
        return True
    return path.delay >= 0 and bool(path.gain * source.power.max() < _BELOW_OWN_VOICE * target.power.max())


def _is_louder(first: _Excerpt, second: _Excerpt) -> Mask:
    """Finds where the first is the louder, as a source is than its echo.

    One channel may have been recorded louder, so half of the difference between their peaks is made up first.
    """
    first_peak = np.sqrt(first.power.max() + 1)
    second_peak = np.sqrt(second.power.max() + 1)
    louder: Mask = first.power * second_peak > second.power * first_peak
    return louder


def _align(first: Channel, second: Channel, start: int, end: int, delay: int) -> tuple[_Excerpt, _Excerpt]:
    """Cuts out these frames of the first channel, and those of the second that come `delay` frames later."""
    return _cut_excerpt(first, start, end), _cut_excerpt(second, start + delay, end + delay)


def _cut_excerpt(channel: Channel, start: int, end: int) -> _Excerpt:
    power = np.maximum(cut_out(channel.energy, start, end) - np.float32(channel.floor), 0)
    return _Excerpt(start, power, cut_out(channel.audible, start, end))
