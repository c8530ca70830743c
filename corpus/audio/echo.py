"""Tells which of a channel's sound is only another channel's echo. Times are in 30 ms frames."""

from collections.abc import Iterable

import numpy as np

from corpus.audio.echo_paths import Channel, EchoPath
from corpus.audio.masks import Mask, Powers, bridged, excerpt, runs_with, shifted, spread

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
