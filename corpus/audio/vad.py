"""Tells a party's own speech from noise, tones and the echo of the other channels. Times are in 30 ms frames."""

import numpy as np

from corpus.audio.coherence import Whitened
from corpus.audio.echo import Channel
from corpus.audio.masks import Mask, Powers, bridged, lasting, runs_with, shifted, spread
from corpus.audio.scan import Rows

WORD_GAP = 7
"""Silences this short lie within speech."""

_ABOVE_NOISE = 2.0
_IDLE_LINE = 16.0**2
_IDLE_SHARE = 1e-4  # Of the peak: on a very quiet recording, even an idle line's level may be speech.
_SHORTEST_TONE = 10
_STEADY = 1.4  # The most that a tone's power changes in two frames.
_VOWEL = 4  # The frames for which even a short vowel keeps its level. A click does not.
_PHRASE_GAP = 17  # Faint words count where they fill a gap of up to half a second.
_FAINTEST_VOWEL = 10**-1.8  # As a share of the party's level.
_FAINTEST_CONSONANT = 10**-2.3


def noise_floor(energy: Powers) -> float | None:
    """The mean power of the frames within 3 dB of the 5th percentile. Digital silence is no measurement."""
    live = np.sort(energy[energy > 0])
    if not len(live):
        return None
    return float(live[: np.searchsorted(live, 2 * live[len(live) // 20], "right")].mean())


def describe_channel(rows: Rows, whitened: Whitened) -> Channel:
    """Measures a channel's noise, and finds what stands out of it."""
    energy = np.ascontiguousarray(rows["energy"])
    floor = noise_floor(energy) or 0.0
    threshold = max(_ABOVE_NOISE * floor, min(_IDLE_LINE, _IDLE_SHARE * _measure_peak(energy)))
    return Channel(energy, floor, energy > threshold, whitened)


def judge(rows: Rows, channel: Channel, sound: Mask, echo_times: Mask) -> None:
    """Fills in `sound`, `words`, `speech` and `echo`, given the audible frames that no echo explains.

    An echo's strength can vary far more than its measured gain says. So in `echo_times`, when an echo is known to
    arrive, faint sounds are not taken for this party's words. They are still sound, and are played.
    """
    voice = lasting(sound & rows["voiced"] & ~_find_tones(channel.energy, sound), 2)
    trailing = spread(voice, 0, 2) & ~channel.audible & rows["voiced"]
    words = bridged(voice | trailing, WORD_GAP)
    speech = _find_speech(channel, voice, words)
    rows["sound"] = sound | words
    rows["words"] = speech | (words & ~echo_times)
    rows["speech"] = speech
    rows["echo"] = channel.audible & ~sound & ~words


def _find_speech(channel: Channel, voice: Mask, words: Mask) -> Mask:
    """The words that have a vowel at about this party's level, without the faint sounds around them.

    Clicks are too short for that, and breath, rustling and distant voices too faint. Periodicity is not asked for,
    so that a whispered call has speech.
    """
    energy = channel.energy
    voiced = energy * voice
    held = np.minimum.reduce([shifted(voiced, frames) for frames in range(_VOWEL)])
    if not held.any():
        return np.zeros(len(energy), np.bool_)
    level = _measure_level(held[held > 0])
    vowels = held > _FAINTEST_VOWEL * level
    firm = bridged(words & (energy > _FAINTEST_CONSONANT * level), WORD_GAP)
    speech = bridged(runs_with(firm, vowels), _PHRASE_GAP)
    under_noise = spread(speech, 0, 2) & ~channel.audible
    return words & (speech | under_noise)


def _measure_level(powers: Powers) -> float:
    """The power that a party's vowels have: the median, with each frame weighted by its amplitude.

    Many faint frames do not lower it, as they would a plain median. One bang does not raise it, as it would a mean.
    """
    powers = np.sort(powers)
    weights = np.cumsum(np.sqrt(powers), dtype=np.float64)
    return float(powers[weights.searchsorted(weights[-1] / 2)])


def _measure_peak(energy: Powers) -> float:
    """The power that loud syllables reach: the 98th percentile."""
    rank = len(energy) * 49 // 50
    return float(np.partition(energy, rank)[rank])


def _find_tones(energy: Powers, sound: Mask) -> Mask:
    """Sounds of 0.3 s or more that keep one level from start to end, as ringing does and no syllable can."""
    pairs = energy + shifted(energy, 1)  # Evens out the beat of two frequencies.
    later = shifted(pairs, -2)
    moving = np.maximum(pairs, later) > _STEADY * np.minimum(pairs, later)
    inside = ~spread(~sound, 3, 2)
    return lasting(sound, _SHORTEST_TONE) & ~runs_with(sound, moving & inside)
