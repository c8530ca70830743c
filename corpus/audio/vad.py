"""Detects voice activity: tells a party's own speech from noise, tones and echo. Times are in 30 ms frames."""

from itertools import repeat

import _webrtcvad
import numpy as np

from corpus.arrays import Indices
from corpus.audio.decode import Samples
from corpus.audio.echo import Channel, Whitened
from corpus.audio.edit import round_samples
from corpus.audio.frames import Rows
from corpus.audio.masks import Mask, Powers, bridge_gaps, drop_short_runs, keep_runs_with, shift, spread

WORD_GAP = 7
"""Silences this short lie within speech."""

_WEBRTC_RATE = 8000
_WEBRTC_HOP = 240
_WEBRTC_MODE = 2  # From 0, which takes most for speech, to 3.
_ABOVE_NOISE = 2.0  # 3 dB.
_IDLE_LINE = 16.0**2
_IDLE_SHARE = 1e-4  # Of the peak: on a very quiet recording, even an idle line's level may be speech.
_SHORTEST_TONE = 10
_STEADY = 1.4  # The most that a tone's power changes in two frames.
_VOWEL = 4  # The frames for which even a short vowel keeps its level. A click does not.
_PHRASE_GAP = 17  # Faint words count where they fill a gap of up to half a second.
_FAINTEST_VOWEL = 10**-1.8  # As a share of the party's level.
_FAINTEST_CONSONANT = 10**-2.3


class VoiceDetector:
    """WebRTC's detector for one channel, which it must be given in order.

    This calls the package's private extension, since its public class adds a quarter to the time of each frame.
    """

    def __init__(self) -> None:
        self._state = _webrtcvad.create()
        _webrtcvad.init(self._state)
        _webrtcvad.set_mode(self._state, _WEBRTC_MODE)

    def find_voiced(self, frames: Samples, energy: Powers) -> Indices:
        """Finds the rows of `frames` that hold a voice."""
        # The detector is slow, so it is spared what lies at the noise floor, far from any sound.
        live = np.sort(energy[energy > 0])
        if not len(live):
            return np.zeros(0, np.intp)
        asked = np.flatnonzero(spread(energy > _ABOVE_NOISE * _get_5th_percentile(live), 1, 2))
        narrowband = _to_narrowband(frames[asked])
        each_as_bytes = narrowband.view(f"V{2 * _WEBRTC_HOP}").ravel().tolist()
        decisions = map(
            _webrtcvad.process, repeat(self._state), repeat(_WEBRTC_RATE), each_as_bytes, repeat(_WEBRTC_HOP)
        )
        return asked[np.frombuffer(bytes(decisions), np.bool_)]


def measure_noise_floor(energy: Powers) -> float | None:
    """Gives the mean power of the frames within 3 dB of the 5th percentile. Digital silence is no measurement."""
    live = np.sort(energy[energy > 0])
    if not len(live):
        return None
    return float(live[live <= _ABOVE_NOISE * _get_5th_percentile(live)].mean())


def describe_channel(rows: Rows, whitened: Whitened) -> Channel:
    """Measures a channel's noise, and finds what stands out of it."""
    energy = np.ascontiguousarray(rows["energy"])
    floor = measure_noise_floor(energy) or 0.0
    threshold = max(_ABOVE_NOISE * floor, min(_IDLE_LINE, _IDLE_SHARE * _measure_peak(energy)))
    return Channel(energy, floor, energy > threshold, whitened)


def mark_speech(rows: Rows, channel: Channel, sound: Mask, echo_times: Mask) -> None:
    """Fills in `sound`, `words`, `speech` and `echo`, given the audible frames that no echo explains.

    An echo's strength can vary far more than its measured gain says. So in `echo_times`, when an echo is known to
    arrive, faint sounds are not taken for this party's words. They are still sound, and are played.
    """
    tones = _find_tones(channel.energy, sound)
    voice = drop_short_runs(sound & rows["voiced"] & ~tones, 2)
    trailing = spread(voice, 0, 2) & ~channel.audible & rows["voiced"]
    words = bridge_gaps(voice | trailing, WORD_GAP)
    speech = _find_speech(channel, voice, words)
    rows["sound"] = sound | words
    rows["words"] = speech | (words & ~echo_times)
    rows["speech"] = speech
    rows["echo"] = channel.audible & ~sound & ~words


def _get_5th_percentile(ascending: Powers) -> float:
    return float(ascending[len(ascending) // 20])


def _to_narrowband(frames: Samples) -> Samples:
    hop = frames.shape[1]
    if hop == _WEBRTC_HOP:
        return frames
    import soxr

    samples = soxr.resample(frames.ravel().astype(np.float32), hop, _WEBRTC_HOP, quality="LQ")
    return round_samples(np.resize(samples, (len(frames), _WEBRTC_HOP)))


def _find_speech(channel: Channel, voice: Mask, words: Mask) -> Mask:
    """Finds the words that have a vowel at about this party's level, without the faint sounds around them.

    Clicks are too short for that, and breath, rustling and distant voices too faint. Periodicity is not asked for,
    so that a whispered call has speech.
    """
    energy = channel.energy
    voiced = energy * voice
    held = np.minimum.reduce([shift(voiced, frames) for frames in range(_VOWEL)])
    if not held.any():
        return np.zeros(len(energy), np.bool_)
    level = _measure_level(held[held > 0])
    vowels = held > _FAINTEST_VOWEL * level
    firm = bridge_gaps(words & (energy > _FAINTEST_CONSONANT * level), WORD_GAP)
    speech = bridge_gaps(keep_runs_with(firm, vowels), _PHRASE_GAP)
    under_noise = spread(speech, 0, 2) & ~channel.audible
    return words & (speech | under_noise)


def _measure_level(powers: Powers) -> float:
    """Gives the power that a party's vowels have: the median, with each frame weighted by its amplitude.

    Many faint frames do not lower it, as they would a plain median. One bang does not raise it, as it would a mean.
    """
    powers = np.sort(powers)
    weights = np.cumsum(np.sqrt(powers), dtype=np.float64)
    return float(powers[weights.searchsorted(weights[-1] / 2)])


def _measure_peak(energy: Powers) -> float:
    """Gives the power that loud syllables reach: the 98th percentile."""
    rank = len(energy) * 49 // 50
    return float(np.partition(energy, rank)[rank])


def _find_tones(energy: Powers, sound: Mask) -> Mask:
    """Finds sounds of 0.3 s or more that keep one level from start to end, as ringing does and no syllable can."""
    pairs = energy + shift(energy, 1)  # Evens out the beat of two frequencies.
    later = shift(pairs, -2)
    moving = np.maximum(pairs, later) > _STEADY * np.minimum(pairs, later)
    inside = ~spread(~sound, 3, 2)
    return drop_short_runs(sound, _SHORTEST_TONE) & ~keep_runs_with(sound, moving & inside)
