"""Cuts stimuli from a party's continuous speech, and prepares them for a listener."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from corpus.arrays import Floats
from corpus.audio.edit import resampled, rounded
from corpus.audio.stream import Samples
from corpus.dataset.clips import ClipAudio
from corpus.errors import BadInput

VERSION = 1
TELEPHONE_BAND, _SMOOTHING = (300, 3400), 100  # Hughes et al., human and automatic, 2.2
_HEARING_THRESHOLD = 2e-5  # Praat takes full scale as one pascal
_SLACK = 0.002  # seconds, so that no rounding to samples leaves the stretch


@dataclass(frozen=True)
class Treatment:
    """Times are in seconds. `level` is in dB as Praat gives it, and `snr` is that of the telephone's noise."""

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

    def starts(self, segments: Sequence[Mapping[str, Any]]) -> list[float]:
        """Where a clip's excerpts begin, those with the most speech first. No two overlap.

        Each lies in the middle of a stretch of the party's speech that no span, join or long pause breaks.
        """
        found = []
        for stretch in self._stretches(segments):
            first, last = stretch[0, 0], stretch[-1, 1]
            fit = int((last - first - _SLACK) // self.seconds)
            for start in (first + last - fit * self.seconds) / 2 + self.seconds * np.arange(fit):
                speech = np.diff(stretch.clip(start, start + self.seconds)).sum()
                found.append((-round(speech, 3), first - last, float(start)))
        return [start for _, _, start in sorted(found)]

    def __call__(self, sound: ClipAudio, start: float, telephone: bool, seed: int) -> Samples:
        first, length = math.ceil(start * sound.rate), round(self.seconds * self.rate)
        source = sound.samples[first : first + int(self.seconds * sound.rate)]
        signal = np.concatenate(list(resampled([source], sound.rate, self.rate)))[:length].astype(np.float64)
        signal = np.pad(signal - signal.mean(), (0, length - len(signal)))
        if telephone:
            signal = _band_passed(signal, self.rate)
            noise = np.random.default_rng([seed, zlib.crc32(sound.clip.encode()), first]).standard_normal(
                length
            )
            signal += noise * signal.std() * 10 ** (-self.snr / 20)
        if not signal.std():
            raise BadInput(
                f"{sound.clip} is silent at {start:.2f} s, where its export says that there is speech."
            )
        signal *= 32768 * _HEARING_THRESHOLD * 10 ** (self.level / 20) / signal.std()
        ramp = np.sin(np.linspace(0, np.pi / 2, int(self.fade * self.rate), endpoint=False)) ** 2
        signal[: len(ramp)] *= ramp
        signal[length - len(ramp) :] *= ramp[::-1]
        if (peak := np.abs(signal).max() / 32767) > 1:
            most = math.floor(self.level - 20 * math.log10(peak))
            raise BadInput(f"At {self.level:g} dB a stimulus would clip. Lower --level to {most} or less.")
        return rounded(signal)

    def _stretches(self, segments: Sequence[Mapping[str, Any]]) -> list[Floats]:
        """Each as the start and end of its pieces of speech."""
        spans = [(row["start"], row["end"]) for row in segments if row["kind"] not in ("kept", "speech")]
        stretches: list[list[tuple[float, float]]] = []
        end, shift = -math.inf, math.inf
        for row in (row for row in segments if row["kind"] == "speech"):
            joined = abs(row["source_start"] - row["start"] - shift) > 1e-6
            broken = joined or row["start"] - end > self.longest_pause + 1e-6
            if broken or any(first < row["start"] and last > end for first, last in spans):
                stretches.append([])
            stretches[-1].append((row["start"], row["end"]))
            end, shift = row["end"], row["source_start"] - row["start"]
        return [np.array(stretch) for stretch in stretches]


def _band_passed(signal: Floats, rate: int) -> Floats:
    """Like Praat's pass Hann band: half the amplitude at each edge, and a raised cosine around it."""
    size, (low, high) = fft.next_fast_len(len(signal) + rate // 10), TELEPHONE_BAND
    hertz = fft.rfftfreq(size, 1 / rate)
    inside = (np.minimum(hertz - low, high - hertz) / _SMOOTHING).clip(-1, 1)
    return np.asarray(
        fft.irfft(fft.rfft(signal, size) * (1 + np.sin(inside * np.pi / 2)) / 2, size)[: len(signal)]
    )
