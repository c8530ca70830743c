"""Tells which of a channel's sound is only another channel's echo. Times are in 30 ms frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from corpus.audio.coherence import BLOCK, LONGEST_DELAY, STEPS, Coherence, Comparison, Match, Whitened
from corpus.audio.masks import Mask, Powers, bridged, excerpt, runs_with, shifted, spread, to_ranges

_SEGMENT = 16 * BLOCK  # Half a minute. Delays and gains are measured afresh in each.
_SYLLABLE = 9
_HOLD = 50  # How far from where it was seen an echo is still expected.

_BEYOND_CHANCE = 3.5  # Standard deviations of the coherence of unrelated sounds.
_WEAKER_DIRECTION = 0.5  # The least coherence of an echo, as a share of that in the opposite direction.

_CLEAR_LIKENESS = 5.0  # Standard deviations of the likeness of unrelated levels.
_PEAK_WIDTH = 3  # The delays on either side that belong to a peak of likeness.
_ABOVE_RIVALS = 1.5

_LOUD = 1 / 30  # The share of the source's greatest power from which a frame's echo is measured.
_GAIN_SPREAD = 4.0  # How much the gain of one echo varies between frames.
_LOUDEST_ECHO = 0.5  # As a share of its source's power.
_BELOW_OWN_VOICE = 0.1
_MOST_MISSING = 0.1  # The share of the source's loud frames that a steady echo may lack.
_UNPROVEN_GAIN = (
    0.01  # The most that is believed of an echo that is brief or has holes, since it may be chance.
)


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


@dataclass(frozen=True)
class _Excerpt:
    """Some frames of a channel, from frame `start` on. `power` is what they have above the noise."""

    start: int
    power: Powers
    audible: Mask


def find_paths(first: Channel, second: Channel) -> tuple[list[EchoPath], list[EchoPath]]:
    """The echoes of the first channel in the second, and those of the second in the first."""
    into_second: list[EchoPath] = []
    into_first: list[EchoPath] = []
    for start, end, match, coherence in _compare_segments(first.whitened, second.whitened):
        ours, theirs = _align(first, second, start, end, round(match.lag / STEPS))
        ours_leads, theirs_leads = _tell_sources(ours, theirs, match, coherence)
        into_second += _measure_paths(ours, theirs, ours_leads, coherence)
        into_first += _measure_paths(theirs, ours, theirs_leads, coherence)
    for ours, theirs, likeness in _follow_levels(first, second):
        ours_louder = _is_louder(ours, theirs)
        if likeness[ours_louder].sum() > likeness[~ours_louder].sum():
            into_second += _confirm_steady_path(ours, theirs)
        else:
            into_first += _confirm_steady_path(theirs, ours)
    return into_second, into_first


def _compare_segments(first: Whitened, second: Whitened) -> Iterator[tuple[int, int, Match, Coherence]]:
    """Each segment's matches. A lag from the segment before is tried too, since a known one needs less proof."""
    earlier: set[int] = set()
    for start in range(0, len(first), _SEGMENT):
        end = min(start + _SEGMENT, len(first))
        comparison = Comparison(first, second, start, end)
        matches = comparison.find_matches()
        lags = {match.lag for match in matches}
        matches += [Match(lag, np.ones(end - start, np.bool_)) for lag in sorted(earlier - lags)]
        earlier = lags or earlier
        for match in matches:
            yield start, end, match, comparison.measure_coherence(match.lag)


def _tell_sources(first: _Excerpt, second: _Excerpt, match: Match, coherence: Coherence) -> list[Mask]:
    """For each of two matching channels, the frames in which it is the source of the other's copy."""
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


def _measure_paths(source: _Excerpt, target: _Excerpt, leading: Mask, coherence: Coherence) -> list[EchoPath]:
    """A path for each stretch in which the echo is seen. `leading` has the frames in which it may be."""
    if not leading.any():
        return []
    delay = target.start - source.start
    syllables = np.convolve(coherence * leading, np.ones(_SYLLABLE))[_SYLLABLE // 2 :][: len(leading)]
    seen = leading & (np.abs(syllables) > _BEYOND_CHANCE * np.sqrt(_SYLLABLE / STEPS))
    paths = []
    for start, end in to_ranges(bridged(seen, 2 * _HOLD), 1, len(seen)):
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
    return [*plausible, replace(steady, gain=min(steady.gain, greatest))]


def _follow_levels(first: Channel, second: Channel) -> Iterator[tuple[_Excerpt, _Excerpt, Powers]]:
    """Excerpts whose levels rise and fall together, and how much each of their frames adds to that likeness.

    This finds a steady echo whose waveform is lost, as it is behind an echo suppressor or a poor codec.
    """
    first_changes, second_changes = _measure_changes(first), _measure_changes(second)
    for segment in range(0, len(first.energy), _SEGMENT):
        # A short last segment would say too little, so it reaches back into the one before.
        end = min(segment + _SEGMENT, len(first.energy))
        start = max(end - _SEGMENT, 0)
        ours = first_changes[start:end]
        theirs = excerpt(second_changes, start - LONGEST_DELAY, end + LONGEST_DELAY)
        # Each delay is judged by how much sound meets there, which turn-taking makes very unequal.
        chance = np.sqrt(np.correlate(theirs**2, ours**2) + 1)
        likeness = (np.correlate(theirs, ours) / chance).astype(np.float32)
        for index in np.flatnonzero(likeness > _CLEAR_LIKENESS).tolist():
            if _stands_alone(likeness, index):
                excerpts = _align(first, second, start, end, index - LONGEST_DELAY)
                yield *excerpts, ours * theirs[index : index + len(ours)]


def _measure_changes(channel: Channel) -> Powers:
    """How the level changes over two frames. Large steps are cut down, so that the edges of turns count little."""
    levels = np.log(channel.energy + np.float32(channel.floor + 1))
    changes: Powers = np.clip(shifted(levels, -1) - shifted(levels, 1), -1, 1)
    return changes


def _stands_alone(likeness: Powers, index: int) -> bool:
    """Whether this is a peak without a rival nearby. Two regular rhythms are alike at every beat."""
    distances = np.abs(np.arange(len(likeness)) - index)
    flanks = likeness[distances <= _PEAK_WIDTH]
    rivals = likeness[(distances > _PEAK_WIDTH) & (distances <= 2 * _SYLLABLE)]
    return bool(likeness[index] == flanks.max() and likeness[index] > _ABOVE_RIVALS * rivals.max())


def _confirm_steady_path(source: _Excerpt, target: _Excerpt) -> list[EchoPath]:
    """The path between two excerpts of like levels, if most of the source's syllables do come back, and weaker."""
    path = _measure_steady_path(source, target)
    if path.gain == 0 or not _is_plausible(path, source, target):
        return []
    loud = source.power > _LOUD * source.power.max()
    missing = target.power[loud] < path.gain * source.power[loud] / _GAIN_SPREAD**2
    if missing.mean() > _MOST_MISSING:
        return [replace(path, gain=min(path.gain, _UNPROVEN_GAIN))]
    return [path]


def _measure_steady_path(source: _Excerpt, target: _Excerpt) -> EchoPath:
    gain = _measure_gain(source.power, target.power)
    return EchoPath(source.start, source.start + len(source.power), target.start - source.start, gain)


def _measure_gain(source: Powers, target: Powers) -> float:
    """The ratio of an echo's power to its source's, from frames that hold both."""
    loud = source > _LOUD * source.max()
    if not loud.any():
        return 0.0
    ratios = np.sort(target[loud] / source[loud])
    # The target's own talk only adds to the ratios, so the echo's are the lower ones.
    lower = ratios[: ratios.searchsorted(_GAIN_SPREAD * ratios[len(ratios) * 2 // 5], "right")]
    return float(lower[len(lower) * 2 // 3])


def _is_plausible(path: EchoPath, source: _Excerpt, target: _Excerpt) -> bool:
    """An echo is weaker than its source, or else it follows it and is far weaker than the target's own voice."""
    if path.gain < _LOUDEST_ECHO:
        return True
    return path.delay >= 0 and bool(path.gain * source.power.max() < _BELOW_OWN_VOICE * target.power.max())


def _is_louder(first: _Excerpt, second: _Excerpt) -> Mask:
    """Where the first is the louder, as a source is than its echo.

    One channel may have been recorded louder, so half of the difference between their peaks is made up first.
    """
    louder: Mask = first.power * np.sqrt(second.power.max() + 1) > second.power * np.sqrt(
        first.power.max() + 1
    )
    return louder


def _align(first: Channel, second: Channel, start: int, end: int, delay: int) -> tuple[_Excerpt, _Excerpt]:
    """These frames of the first channel, and those of the second that come `delay` frames later."""
    return _cut(first, start, end), _cut(second, start + delay, end + delay)


def _cut(channel: Channel, start: int, end: int) -> _Excerpt:
    power = np.maximum(excerpt(channel.energy, start, end) - np.float32(channel.floor), 0)
    return _Excerpt(start, power, excerpt(channel.audible, start, end))


ORDINARY_DELAY = 17
"""Half a second. An echo this late is always allowed for, whether or not one was found."""
DECAY = 10
"""How long a room rings on. In this time it fades by 30 dB, if its reverberation time is 0.6 s."""

_FADE = 0.5  # A frame's loss of power in such a room.
_MARGIN = 4.0  # How far an echo's power may exceed the prediction.
_ALWAYS_ECHO = 10**-3.2  # A share of the other channel's power that may be echo on any line.
_PHRASE = 50  # A sound that is far weaker than the rest of its phrase has no echo to speak of.


def find_own_sound(own: Channel, source: Channel, paths: Iterable[EchoPath]) -> Mask:
    """The audible frames that stand above the source's echo, in runs that somewhere do so clearly."""
    echo = _predict_echo(source.energy, paths)
    above = own.audible & (own.energy > own.floor + _MARGIN * echo)
    clearly = own.energy > own.floor + 2 * _MARGIN * echo + _ALWAYS_ECHO * spread(source.energy, 1, 7)
    return above & runs_with(bridged(above, 2), above & clearly)


def find_echo_times(source: Channel, paths: Iterable[EchoPath]) -> Mask:
    """The frames in which an echo of the source arrives, however strong it is."""
    times = np.zeros(len(source.audible), np.bool_)
    loud = source.audible & (source.energy > _ALWAYS_ECHO * spread(source.energy, _PHRASE, _PHRASE))
    for path in paths:
        start, end = np.clip([path.start + path.delay, path.end + path.delay], 0, len(times))
        times[start:end] |= excerpt(loud, start - path.delay, end - path.delay)
    return spread(times, 1, DECAY)


def _predict_echo(source: Powers, paths: Iterable[EchoPath]) -> Powers:
    """The most power that the source's echo should have in each frame, with a room's ringing."""
    echo = np.zeros(len(source), np.float32)
    for path in paths:
        start, end = np.clip([path.start + path.delay, path.end + path.delay], 0, len(source))
        copy = np.float32(path.gain) * excerpt(source, start - path.delay, end - path.delay)
        echo[start:end] = np.maximum(echo[start:end], copy)
    echo = spread(echo, 1, 1)  # A delay is seldom a whole number of frames.
    for frames in (1, 2, 4, 8):
        echo = np.maximum(echo, shifted(echo, frames) * np.float32(_FADE**frames))
    return echo
