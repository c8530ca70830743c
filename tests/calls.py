"""Generates two-party calls whose voices and echo are known apart, so that tests can tell where each went."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve, lfilter

RATE = 8000
SPEECH_RMS = 2500


@dataclass(frozen=True)
class Echo:
    """The way from one party's voice into the other's channel. Times are in seconds."""

    delay: float = 0.3
    """Negative where the echo comes first, as when two files did not start together."""
    gain_db: float = -15
    decay: float = 0
    """The room's reverberation time: how long its ringing takes to fall by 60 dB."""
    start: float = 0
    end: float | None = None
    """Only what is said between `start` and `end` has an echo."""

    def apply(self, voice):
        """The echo of a voice, as long as the voice."""
        heard = np.zeros(len(voice))
        part = slice(round(self.start * RATE), None if self.end is None else round(self.end * RATE))
        heard[part] = voice[part]
        echo = fftconvolve(heard, self._response()) * 10 ** (self.gain_db / 20)
        delay = round(self.delay * RATE)
        return np.pad(echo, (max(delay, 0), max(-delay, 0)))[max(-delay, 0) :][: len(voice)]

    def _response(self):
        if not self.decay:
            return np.ones(1)
        time = np.arange(round(self.decay * RATE)) / RATE
        response = np.random.default_rng(0).normal(0, 0.1, len(time)) * 10 ** (-3 * time / self.decay)
        response[0] = 1
        return response / np.linalg.norm(response)


@dataclass(frozen=True)
class Call:
    """Each array has a column for channel a and one for channel b."""

    voices: np.ndarray
    """Each party's own voice, without noise or echo."""
    echoes: np.ndarray
    """The echo alone: column b holds the echo of a's voice."""
    samples: np.ndarray
    """What was recorded: voices, echoes and noise, in 16 bits."""
    turns: tuple[list, list]
    """Each party's turns, as ranges of samples."""


def generate_call(seed=0, seconds=30, *, into_b=(), into_a=(), snr_db=40, double_talk=0.2):
    """A call of irregular turns. `into_b` lists the echoes of a's voice in channel b, and `into_a` the reverse.

    `double_talk` is the share of turns that begin before the other party has finished.
    """
    random = np.random.default_rng(seed)
    turns = _draw_turns(random, seconds * RATE, double_talk)
    voices = np.column_stack([_speak(random, own, round(seconds * RATE)) for own in turns])
    noise = random.normal(0, SPEECH_RMS * 10 ** (-snr_db / 20), voices.shape)
    return mix_call(voices, turns, into_b=into_b, into_a=into_a, noise=noise)


def mix_call(voices, turns, *, into_b=(), into_a=(), noise=0):
    """A call from two voices, which may be real ones."""
    echoes = np.zeros(voices.shape)
    for channel, paths in enumerate([into_a, into_b]):
        for path in paths:
            echoes[:, channel] += path.apply(voices[:, 1 - channel])
    samples = np.rint(voices + echoes + noise).clip(-32768, 32767).astype(np.int16)
    return Call(voices, echoes, samples, turns)


def _draw_turns(random, length, double_talk):
    turns, party = ([], []), 0
    start = round(random.uniform(0.3, 1) * RATE)
    while (end := start + round(random.uniform(0.7, 4) * RATE)) < length:
        turns[party].append((start, end))
        gap = random.uniform(-0.6, -0.1) if random.random() < double_talk else random.uniform(0.1, 1.8)
        start = end + round(gap * RATE)
        party = 1 - party
        if turns[party]:
            start = max(start, turns[party][-1][1])
    return turns


def _speak(random, turns, length):
    """Fills the turns with syllables, no two alike."""
    voice = np.zeros(length)
    pitch = random.uniform(95, 230)
    for start, end in turns:
        while end - start > 0.1 * RATE:
            syllable = _say_syllable(random, pitch, end - start)
            voice[start : start + len(syllable)] = syllable
            pause = random.uniform(0.05, 0.18) if random.random() < 0.25 else 0
            start += len(syllable) + round(pause * RATE)
    return voice


def _say_syllable(random, pitch, longest):
    """A vowel with a gliding pitch and three formants, sometimes after a hiss."""
    hiss = np.zeros(0)
    if random.random() < 0.4 and longest > 0.2 * RATE:
        hiss = np.diff(random.normal(0, 0.1, round(random.uniform(0.03, 0.09) * RATE)))
    length = min(round(random.uniform(0.1, 0.3) * RATE), longest - len(hiss))
    pitches = pitch * np.linspace(*random.uniform(0.8, 1.25, 2), length)
    pulses = np.diff(np.floor(np.cumsum(pitches) / RATE), prepend=0)
    vowel = lfilter([1, -1], [1, -0.9], pulses)
    for low, high in [(300, 800), (900, 2200), (2300, 3200)]:
        angle, radius = 2 * np.pi * random.uniform(low, high) / RATE, 0.95
        vowel = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], vowel)
    vowel *= np.sin(np.linspace(0, np.pi, length)) ** 0.7
    level = SPEECH_RMS * 10 ** (random.uniform(-8, 4) / 20)
    return level * np.concatenate([hiss, vowel / vowel.std()])
