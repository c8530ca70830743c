"""Finds excerpts in a party's continuous speech, and makes them into stimuli."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from corpus.arrays import Floats
from corpus.audio.decode import Samples
from corpus.audio.edit import resample, round_samples
from corpus.dataset.clips import ClipAudio
from corpus.errors import BadInput
from corpus.studies.tracks import FULL_SCALE

VERSION = 1
"""Of the way that stimuli are made, since they are cached."""

_TELEPHONE_BAND_HZ = (300, 3400)  # this and the next: Hughes et al., human and automatic, 2.2
_BAND_SMOOTHING_HZ = 100
_HEARING_THRESHOLD = 2e-5  # in pascals, and Praat takes full scale as one pascal
_MARGIN_SECONDS = 0.002  # so that no rounding to samples takes an excerpt out of its stretch
_ROUNDING_SECONDS = 1e-6


@dataclass(frozen=True)
class Treatment:
    """How stimuli sound. Times are in seconds, `level` is in dB as Praat gives it, and `snr` is the telephone's."""

    seconds: float = 1.2
    longest_pause: float = 0.3
    level: float = 65
    fade: float = 0.02
    rate: int = 8000
    snr: float = 25

    def __post_init__(self) -> None:
        limits = {
            "seconds": (0.1, 120),
            "longest_pause": (0, 10),
            "level": (20, 90),
            "fade": (0, self.seconds / 2),
            "rate": (8000, 48000),
            "snr": (-20, 100),
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise BadInput(f"--{name.replace('_', '-')} must be from {low:g} to {high:g}.")

    def find_starts(self, segments: Sequence[Mapping[str, Any]]) -> list[float]:
        """Finds where a clip's excerpts begin: those with the most speech first, then those of long stretches.

        They lie side by side in the middle of each stretch of speech, so no two overlap.
        """
        ranked = []
        for stretch in self._find_stretches(segments):
            first, last = stretch[0, 0], stretch[-1, 1]
            excerpts = int((last - first - _MARGIN_SECONDS) // self.seconds)
            for start in (first + last - excerpts * self.seconds) / 2 + self.seconds * np.arange(excerpts):
                speech = np.diff(stretch.clip(start, start + self.seconds)).sum()
                ranked.append((-round(speech, 3), -(last - first), float(start)))
        return [start for _, _, start in sorted(ranked)]

    def make_stimulus(self, sound: ClipAudio, start: float, telephone: bool, seed: int) -> Samples:
        """Cuts the excerpt that begins at `start`, passes it through a telephone if asked, and sets its level."""
        first = math.ceil(start * sound.rate)
        length = round(self.seconds * self.rate)
        source = sound.samples[first : first + int(self.seconds * sound.rate)]
        signal = np.concatenate(list(resample([source], sound.rate, self.rate)))[:length].astype(np.float64)
        signal = np.pad(signal - signal.mean(), (0, length - len(signal)))
        if telephone:
            signal = _pass_telephone_band(signal, self.rate)
            random = np.random.default_rng([seed, zlib.crc32(sound.clip.encode()), first])
            signal += random.standard_normal(length) * signal.std() * 10 ** (-self.snr / 20)
        if not signal.std():
            raise BadInput(
                f"{sound.clip} is silent at {start:.2f} s, where its export says that there is speech."
            )
        signal *= FULL_SCALE * _HEARING_THRESHOLD * 10 ** (self.level / 20) / signal.std()
        ramp = np.sin(np.linspace(0, np.pi / 2, int(self.fade * self.rate), endpoint=False)) ** 2
        signal[: len(ramp)] *= ramp
        signal[length - len(ramp) :] *= ramp[::-1]
        peak = np.abs(signal).max() / (FULL_SCALE - 1)
        if peak > 1:
            highest = math.floor(self.level - 20 * math.log10(peak))
            raise BadInput(
                f"At {self.level:g} dB a stimulus would clip.", f"Lower --level to {highest} or less."
            )
        return round_samples(signal)

    def _find_stretches(self, segments: Sequence[Mapping[str, Any]]) -> list[Floats]:
        """Finds the runs of speech that no span, join or long pause breaks, each as its pieces' starts and ends."""
        spans = [(row["start"], row["end"]) for row in segments if row["kind"] not in ("kept", "speech")]
        speech = [row for row in segments if row["kind"] == "speech"]
        stretches: list[list[tuple[float, float]]] = []
        previous_end = -math.inf
        previous_shift = math.inf
        for row in speech:
            shift = row["source_start"] - row["start"]  # it changes wherever the export cut something out
            after_join = abs(shift - previous_shift) > _ROUNDING_SECONDS
            after_pause = row["start"] - previous_end > self.longest_pause + _ROUNDING_SECONDS
            if after_join or after_pause or any(a < row["start"] and b > previous_end for a, b in spans):
                stretches.append([])
            stretches[-1].append((row["start"], row["end"]))
            previous_end = row["end"]
            previous_shift = shift
        return [np.array(stretch) for stretch in stretches]


def _pass_telephone_band(signal: Floats, rate: int) -> Floats:
    """Filters like Praat's pass Hann band: half the amplitude at each edge, and a raised cosine around it."""
    size = fft.next_fast_len(
        len(signal) + rate // 10
    )  # the padding keeps one end from ringing into the other
    hertz = fft.rfftfreq(size, 1 / rate)
    low, high = _TELEPHONE_BAND_HZ
    inside = (np.minimum(hertz - low, high - hertz) / _BAND_SMOOTHING_HZ).clip(-1, 1)
    gain = (1 + np.sin(inside * np.pi / 2)) / 2
    return np.asarray(fft.irfft(fft.rfft(signal, size) * gain, size)[: len(signal)])
