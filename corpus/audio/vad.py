"""Detects voice activity: tells a party's own speech from noise, tones and echo.

Times are in frames of 30 ms, and a frame's `energy` is its power. The frames are narrowed down in steps:

    audible  above the noise floor
    sound    audible, and not explained by another channel's echo; an annotator must hear it
    voiced   accepted by WebRTC's detector, which also takes clicks, breath and whispers
    voice    voiced sound that is no tone
    words    voice, with the short gaps in it; zeroing another party's echo spares them
    speech   words that hold a vowel at this party's level; `net_seconds` counts it
"""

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
"""Silences of up to this many frames, 0.21 s, lie within speech."""

_WEBRTC_RATE = 8000
_WEBRTC_HOP = 240  # samples in a frame at that rate
_WEBRTC_MODE = 2  # From 0, the most permissive, to 3.
_ABOVE_NOISE = 2.0  # 3 dB.
_IDLE_LINE = 16.0**2  # The power of a line that carries nothing: A-law's smallest step, on the 16-bit scale.
_IDLE_SHARE = 1e-4  # 40 dB below the peak.
_SHORTEST_TONE = 10
_SHORTEST_VOICE = 2
_FADING_FRAMES = 2  # For this long after it sinks into the noise, a word is taken to go on.
_STEADY = 1.4  # The greatest ratio between a tone's powers, two frames apart.
_VOWEL_FRAMES = 4  # The frames for which even a short vowel keeps its level. A click does not.
_PHRASE_GAP = 17  # Faint words count where they fill a gap of up to half a second.
_FAINTEST_VOWEL = 10**-1.8  # 18 dB below the party's level. Both were chosen on transcribed bank calls.
_FAINTEST_CONSONANT = 10**-2.3  # 23 dB below it.


class VoiceDetector:
    """WebRTC's detector for one channel. It keeps state, so give it the frames in time order.

    This calls the package's private extension, since its public class adds a quarter to the time of each frame.
    """

    def __init__(self) -> None:
        self._state = _webrtcvad.create()
        _webrtcvad.init(self._state)
        _webrtcvad.set_mode(self._state, _WEBRTC_MODE)

    def find_voiced(self, frames: Samples, energy: Powers) -> Indices:
        """Finds the rows of `frames` that hold a voice."""
        # The detector is slow, so it is spared what lies at the noise floor, far from any sound.
        nonzero = np.sort(energy[energy > 0])
        if not len(nonzero):
            return np.zeros(0, np.intp)
        above_noise = energy > _ABOVE_NOISE * _get_5th_percentile(nonzero)
        asked = np.flatnonzero(spread(above_noise, before=1, after=_FADING_FRAMES))
        narrowband = _to_narrowband(frames[asked])
        # Each frame becomes one bytes object, of two bytes a sample, and no Python loop runs over them.
        each_as_bytes = narrowband.view(f"V{2 * _WEBRTC_HOP}").ravel().tolist()
        decisions = map(
            _webrtcvad.process, repeat(self._state), repeat(_WEBRTC_RATE), each_as_bytes, repeat(_WEBRTC_HOP)
        )
        return asked[np.frombuffer(bytes(decisions), np.bool_)]


def measure_noise_floor(energy: Powers) -> float | None:
    """Gives the mean power of the frames within 3 dB of the 5th percentile. Digital silence is no measurement."""
    nonzero = np.sort(energy[energy > 0])
    if not len(nonzero):
        return None
    return float(nonzero[nonzero <= _ABOVE_NOISE * _get_5th_percentile(nonzero)].mean())


def measure_channel(rows: Rows, whitened: Whitened) -> Channel:
    """Measures a channel's noise, and finds what stands out of it."""
    energy = np.ascontiguousarray(rows["energy"])
    floor = measure_noise_floor(energy) or 0.0
    # An idle line is never audible, unless the whole recording is so quiet that speech could have its level.
    idle = min(_IDLE_LINE, _IDLE_SHARE * _measure_peak(energy))
    threshold = max(_ABOVE_NOISE * floor, idle)
    return Channel(energy, floor, energy > threshold, whitened)


def mark_speech(rows: Rows, channel: Channel, sound: Mask, echo_times: Mask) -> None:
    """Fills in the rows' `sound`, `words`, `speech` and `echo`. The gaps within words are stored as sound too.

    An echo's strength can vary far more than its measured gain says. So in `echo_times`, when an echo is known to
    arrive, faint sounds are not taken for this party's words. They are still sound, and are played.
    """
    tones = _find_tones(channel.energy, sound)
    voice = drop_short_runs(sound & rows["voiced"] & ~tones, _SHORTEST_VOICE)
    trailing = spread(voice, before=0, after=_FADING_FRAMES) & ~channel.audible & rows["voiced"]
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
    import soxr  # only now, since most calls are at 8 kHz and it is slow to load

    # Only the ratio of the two rates matters, so the frames' lengths stand in for them.
    samples = soxr.resample(frames.ravel().astype(np.float32), hop, _WEBRTC_HOP, quality="LQ")
    return round_samples(np.resize(samples, (len(frames), _WEBRTC_HOP)))


def _find_speech(channel: Channel, voice: Mask, words: Mask) -> Mask:
    """Finds the words that have a vowel at about this party's level, without the faint sounds around them.

    Clicks are too short for that, and breath, rustling and distant voices too faint. Periodicity is not asked for,
    so that a whispered call has speech.
    """
    energy = channel.energy
    voice_energy = energy * voice
    # The energy that each frame and those just before it all reach.
    sustained = np.minimum.reduce([shift(voice_energy, frames) for frames in range(_VOWEL_FRAMES)])
    if not sustained.any():
        return np.zeros(len(energy), np.bool_)
    level = _measure_level(sustained[sustained > 0])
    vowels = sustained > _FAINTEST_VOWEL * level
    loud_enough = bridge_gaps(words & (energy > _FAINTEST_CONSONANT * level), WORD_GAP)
    speech = bridge_gaps(keep_runs_with(loud_enough, vowels), _PHRASE_GAP)
    fading = spread(speech, before=0, after=_FADING_FRAMES) & ~channel.audible
    return words & (speech | fading)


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
    later = shift(pairs, -2)  # for each frame, the value two frames on
    changing = np.maximum(pairs, later) > _STEADY * np.minimum(pairs, later)
    away_from_edges = ~spread(~sound, before=3, after=2)  # Even a tone's level changes as it starts and ends.
    return drop_short_runs(sound, _SHORTEST_TONE) & ~keep_runs_with(sound, changing & away_from_edges)
