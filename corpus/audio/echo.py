"""Tells which of a channel's sound is only another channel's echo, from their powers. Times are in 30 ms frames."""

from collections.abc import Iterator

import numpy as np

from corpus.audio.masks import Mask, Powers, bridged, lasting, runs_with, shifted, spread, to_ranges, touched
from corpus.audio.spans import Range, total

EchoPath = tuple[int, float]
"""A delay, and a gain in power."""

ECHO_FRAMES = 25
"""How long after a sound its echo may still be heard: half a second of delay, and the ringing of a room."""

LONGEST_ECHO_FRAMES = 80

_LATEST = 17
_DELAYS = np.arange(-_LATEST, _LATEST + 1)  # Negative where two files of one call did not start together.
_FADE = 0.5  # A frame's loss of power in a room with a reverberation time of 0.6 s.
_MARGIN = 4.0
_LOUDEST_ECHO, _ALWAYS_ECHO = 0.3, 10**-3.2  # As shares of the other channel's power.
_SAME_SHAPE = 0.9  # A correlation.
_CONTEXT, _ENOUGH, _AROUND = 10, 25, 100


def not_echo(energy: Powers, floor: float, audible: Mask, other: Powers) -> Mask:
    """The audible frames that an echo of `other` does not explain."""
    tones = lasting(~moving(other) & (other > peak(other) / 8), 8)
    speech = other * ~spread(tones, 4, 4)
    own = _above(energy, floor, audible, other, _path(energy, floor, speech))
    if not (copies := list(_copies(energy, floor, bridged(own, 2), other))):
        return own
    copied = touched((range for range, _ in copies), 1, len(own))
    # Where enough of them agree on a path, it tells what else of this passing echo lies around them.
    _, path = max(copies, key=lambda copy: total([copy[0]]))
    agreeing = [range for range, (delay, _) in copies if abs(delay - path[0]) <= 1]
    if total(agreeing) >= _ENOUGH:
        around = spread(touched(agreeing, 1, len(own)), _AROUND, _AROUND)
        copied |= around & ~_above(energy, floor, audible, other, path)
    return own & ~copied


def peak(energy: Powers) -> float:
    """The power that loud syllables reach: the 98th percentile."""
    rank = len(energy) * 49 // 50
    return float(np.partition(energy, rank)[rank])


def moving(energy: Powers) -> Mask:
    """Where the level changes, as it does all the time in speech and never in a tone."""
    pairs = energy + shifted(energy, 1)  # Evens out the beat of two frequencies.
    later = shifted(pairs, -2)
    changes: Mask = np.maximum(pairs, later) > 1.4 * np.minimum(pairs, later)
    return changes


def _above(energy: Powers, floor: float, audible: Mask, other: Powers, path: EchoPath) -> Mask:
    """What stands above the expected echo, in runs that somewhere do so clearly."""
    delay, gain = path
    echo = gain * spread(shifted(other, delay), 1, 1)
    for frames in (1, 2, 4, 8):
        echo = np.maximum(echo, shifted(echo, frames) * np.float32(_FADE**frames))
    above = audible & (energy > floor + _MARGIN * echo)
    clearly = energy > floor + 2 * _MARGIN * echo + _ALWAYS_ECHO * spread(other, 1, 7)
    return above & runs_with(bridged(above, 2), above & clearly)


def _path(energy: Powers, floor: float, other: Powers) -> EchoPath:
    """How this channel follows the other's loudest frames. The gain is 0 where it does not."""
    other_peak = peak(other)
    loud = np.flatnonzero(other > other_peak / 8)
    if len(loud) < 10:
        return 0, 0.0
    loud = loud[:: len(loud) // 300 + 1]
    ratios = (energy.take(loud + _DELAYS[:, None], mode="clip") - floor) / other[loud]
    ratios.sort()
    # This party's own talk only adds to the ratios. The more of it there is, the lower the echo's quantile.
    for quantile in (0.4, 0.15, 0.05):
        gains = ratios[:, int(len(loud) * quantile)]
        best = int(gains.argmax())
        # Talk and noise are much the same at every delay; an echo stands out at one.
        if gains[best] > 3 * max(np.sort(gains)[len(gains) // 2], 0):
            gain = float(ratios[best, ratios[best].searchsorted(_MARGIN * gains[best]) * 2 // 3])
            # A channel that is no louder than its "echo" is the source, and the other one is the echo.
            if 0 < gain < _LOUDEST_ECHO or 0 < gain * other_peak < peak(energy) / 10:
                return int(_DELAYS[best]), gain
    return 0, 0.0


def _copies(energy: Powers, floor: float, runs: Mask, other: Powers) -> Iterator[tuple[Range, EchoPath]]:
    """Weak runs that rise and fall with the other channel.

    This finds the echo that the call as a whole does not show: before a canceller has adapted, which is when
    people give their names, or of a party who hardly speaks.
    """
    strong = runs_with(runs, energy > _LOUDEST_ECHO * spread(other, 1, _LATEST))
    # A mere blip has the shape of any other.
    if not (weak := lasting(runs & ~strong, 5)).any():
        return
    # Over two frames, since a delay is seldom a whole number of them.
    own_shape = np.sqrt(np.maximum(energy + shifted(energy, 1) - 2 * floor, 0))
    other_shape = np.sqrt(other + shifted(other, 1))
    for start, end in to_ranges(weak, 1, len(weak)):
        near = np.arange(max(start - _CONTEXT, 0), min(end + _CONTEXT, len(runs)))
        near = near[~strong[near]]
        ours, theirs = own_shape[near], other_shape.take(near - _DELAYS[_LATEST:, None], mode="clip")
        ours, theirs = ours - ours.mean(), theirs - theirs.mean(axis=1, keepdims=True)
        our_size, their_sizes = (np.linalg.norm(shape, axis=-1) + 1e-6 for shape in (ours, theirs))
        correlations = np.vecdot(theirs, ours) / our_size / their_sizes
        delay = int(correlations.argmax())
        gain = float(our_size / their_sizes[delay]) ** 2
        if correlations[delay] > _SAME_SHAPE and gain < _LOUDEST_ECHO:
            yield (start, end), (delay, gain)
