"""Synthesises voices that babble: pulses and hiss, shaped by moving formants (Fant's source-filter model)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Signal = NDArray[np.float64]
Sex = Literal["female", "male"]

RATE = 8000

_HOP = 40  # samples from one frame to the next
_WINDOW = 80
_FFT = 256
_HERTZ = np.fft.rfftfreq(_FFT, 1 / RATE)
_BANDWIDTHS = np.array([80.0, 100, 140, 200])
_NEUTRAL_FORMANTS = (500, 1500, 2500)
_FOURTH_FORMANT = 3400.0
# The first three formants of men's vowels, after Peterson and Barney (1952).
_VOWELS = (
    *((270, 2290, 3010), (390, 1990, 2550), (530, 1840, 2480), (660, 1720, 2410), (730, 1090, 2440)),
    *((570, 840, 2410), (440, 1020, 2240), (300, 870, 2240), (640, 1190, 2390), (500, 1500, 2500)),
)
# Each sound of a consonant: seconds, voicing, hiss, and the formants that its neighbours bend towards.
_CONSONANTS = (
    ((0.09, 0.0, 0.10, (320, 1700, 2700)),),  # s
    ((0.09, 0.0, 0.14, (300, 1900, 2500)),),  # sh
    ((0.07, 0.0, 0.04, (340, 1100, 2100)),),  # f
    ((0.07, 0.3, 0.00, (250, 1000, 2200)),),  # m
    ((0.06, 0.3, 0.00, (250, 1600, 2700)),),  # n
    ((0.06, 0.5, 0.00, (330, 1100, 2800)),),  # l
    ((0.06, 0.5, 0.00, (320, 1100, 1450)),),  # r
    ((0.05, 0.0, 0.00, (250, 1700, 2600)), (0.03, 0.0, 0.16, (350, 1700, 2600))),  # t
    ((0.05, 0.0, 0.00, (250, 1900, 2300)), (0.03, 0.0, 0.14, (300, 1900, 2300))),  # k
    ((0.05, 0.05, 0.00, (200, 900, 2100)),),  # b
)


@dataclass(frozen=True)
class Voice:
    """How one person sounds. `tract` scales each of four formants. `timbre` is a gain at each frequency."""

    pitch: float
    tract: Signal
    timbre: Signal
    breath: float
    tempo: float


def draw_voice(sex: Sex, random: Generator) -> Voice:
    pitch, shortness = (205, 1.14) if sex == "female" else (115, 1.0)
    return Voice(
        pitch=pitch * random.lognormal(0, 0.12),
        tract=shortness * random.lognormal(0, 0.04) * random.lognormal(0, 0.04, 4),
        timbre=_draw_colouring(3.0, random),
        breath=random.uniform(0.02, 0.1),
        tempo=random.lognormal(0, 0.1),
    )


def vary_voice(voice: Voice, random: Generator) -> Voice:
    """Gives a voice as it is in one call. Nobody sounds the same twice, and neither does a telephone."""
    return Voice(
        pitch=voice.pitch * random.lognormal(0, 0.05),
        tract=voice.tract * random.lognormal(0, 0.01, 4),
        timbre=voice.timbre * _draw_colouring(1.2, random),
        breath=voice.breath,
        tempo=voice.tempo * random.lognormal(0, 0.05),
    )


def speak(voice: Voice, seconds: float, random: Generator) -> Signal:
    """Speaks a phrase of about that length, in the telephone band, with an RMS of 1."""
    times, targets = _plan_phrase(seconds, voice.tempo, random)
    frames = np.arange(0, times[-1], _HOP / RATE)
    voicing, hiss, melody, *formants = (np.interp(frames, times, column) for column in targets.T)
    declination = 1.1 - 0.2 * frames / times[-1]
    jitter = random.lognormal(0, 0.008, len(frames))
    pitch = voice.pitch * melody * declination * jitter
    tract = _resonate(np.column_stack([*formants, np.full(len(frames), _FOURTH_FORMANT)]) * voice.tract)
    noise = _take_spectra(random.normal(size=(len(frames) + 1) * _HOP))
    glottis = _take_spectra(_make_pulses(pitch)) + voice.breath * noise * (_HERTZ / 1500)
    voiced = glottis * tract * voicing[:, None]
    fricative = noise * hiss[:, None] * np.exp(-(((_HERTZ - 1.15 * formants[2][:, None]) / 700) ** 2))
    band = 1 / np.sqrt((1 + (280 / (_HERTZ + 1)) ** 8) * (1 + (_HERTZ / 3500) ** 40))
    pieces = np.fft.irfft((voiced + 3 * fricative) * voice.timbre * band)
    signal = np.zeros((len(frames) + _FFT // _HOP, _HOP))
    for step in range(_FFT // _HOP):  # overlap and add
        signal[step : step + len(frames)] += pieces[:, step * _HOP : (step + 1) * _HOP]
    phrase: Signal = signal.ravel() / signal.std()
    return phrase


def _draw_colouring(decibels: float, random: Generator) -> Signal:
    """Draws a smooth frequency response."""
    ripples = np.cos(np.pi * np.arange(1, 11)[:, None] * np.sqrt(_HERTZ / _HERTZ[-1]))
    gains: Signal = 10 ** (random.normal(0, decibels / np.sqrt(5), len(ripples)) @ ripples / 20)
    return gains


def _plan_phrase(seconds: float, tempo: float, random: Generator) -> tuple[Signal, Signal]:
    """Gives moments, and at each of them: voicing, hiss, relative pitch and three formants."""
    rest: tuple[float, ...] = (0.0, 0.0, 1.0, *_NEUTRAL_FORMANTS)
    now = 0.0
    times = [now]
    targets = [rest]
    while now < seconds:
        stress = 1 if random.random() < 0.35 else 0
        melody = random.lognormal(0.12 * stress, 0.05)
        loudness = random.lognormal(0.5 * stress, 0.2)
        vowel_length = random.uniform(0.08, 0.14) + 0.08 * stress
        vowel = (vowel_length, loudness, 0, _VOWELS[random.integers(len(_VOWELS))])
        sounds = [*_CONSONANTS[random.integers(len(_CONSONANTS))], vowel]
        if random.random() < 0.12:  # a pause
            sounds.append((random.uniform(0.1, 0.3), 0, 0, _NEUTRAL_FORMANTS))
        for length, voicing, hiss, formants in sounds:
            times += [now + 0.25 * length / tempo, now + 0.7 * length / tempo]
            targets += 2 * [(voicing, hiss, melody, *formants)]
            now += length / tempo
    return np.array([*times, now + 0.05]), np.array([*targets, rest])


def _make_pulses(pitch: Signal) -> Signal:
    """Makes one pulse a period, each shared between the two samples around its true moment."""
    cycles = np.cumsum(np.repeat(np.append(pitch, pitch[-1]), _HOP)) / RATE
    moments = np.interp(np.arange(1, cycles[-2]), cycles, np.arange(len(cycles)))
    before = moments.astype(int)
    pulses = np.zeros(len(cycles))
    pulses[before] = 1 - moments % 1
    pulses[before + 1] = moments % 1
    return pulses * float(np.sqrt(RATE / pitch.mean()))


def _resonate(formants: Signal) -> NDArray[np.complex128]:
    """Gives the response of four resonators, with the glottis's tilt and the lift of higher formants."""
    response = np.ones((len(formants), 1)) * (1 + (_HERTZ / 1400) ** 3) / (1 + 1j * _HERTZ / 500)
    for centre, width in zip(formants.T[:, :, None], _BANDWIDTHS, strict=True):
        response *= centre**2 / (centre**2 - _HERTZ**2 + 1j * width * _HERTZ)
    result: NDArray[np.complex128] = response
    return result


def _take_spectra(signal: Signal) -> NDArray[np.complex128]:
    windows = np.lib.stride_tricks.sliding_window_view(signal, _WINDOW)[::_HOP]
    return np.fft.rfft(windows * np.hanning(_WINDOW + 1)[:-1], _FFT)
