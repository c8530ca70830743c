"""Pitch and formants of a party's own speech every 10 ms, by Praat's algorithms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from typing import Any

import numpy as np

from corpus.arrays import Floats
from corpus.audio.edit import resampled
from corpus.audio.spans import Range
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export
from corpus.errors import CorpusError

STEP, WINDOW = 0.01, 0.025
PERIODS = 5
"""Of the voice, in a frame of spectral analysis."""
NARROW, WIDE = 8000, 16000
FEWEST_FRAMES = 20
"""Voiced ones. A side with fewer gets no measures."""

_VERSION = 1  # of these tracks and of every measure on them, which are cached
_PITCH_RANGES = {"male": (40, 300), "female": (75, 350)}  # Hughes et al. 2024, 2.4.2
_PASSAGE_SECONDS = 30


@dataclass(frozen=True)
class Analysis:
    """How to measure the voices of one sex."""

    sex: str
    rate: int

    @property
    def pitch_range(self) -> tuple[int, int]:
        return _PITCH_RANGES.get(self.sex, (40, 350))

    @property
    def formant_range(self) -> tuple[int, int]:
        """How many formants to seek, and below which frequency."""
        return (4, 4000) if self.rate == NARROW else (5, 5000 if self.sex == "male" else 5500)

    def passages(self, sound: ClipAudio) -> Iterator["Passage"]:
        """The speech end to end, half a minute at a time, so that a long side takes no more memory."""
        for ranges in _grouped(sound.speech, _PASSAGE_SECONDS * sound.rate):
            parts = [sound.samples[start:end] for start, end in ranges]
            joins = np.cumsum([0, *map(len, parts)]) / sound.rate
            if joins[-1] > 0.15:  # Praat refuses less than three of the longest periods
                samples = np.concatenate(list(resampled([np.concatenate(parts)], sound.rate, self.rate)))
                yield Passage(self, samples / 32768, joins)


@dataclass(frozen=True)
class Passage:
    """`joins` are the seconds at which two stretches of speech meet, and both ends."""

    analysis: Analysis
    signal: Floats
    joins: Floats

    @cached_property
    def voiced(self) -> tuple[Floats, Floats]:
        """The time and the F0 of each voiced frame that holds no join."""
        floor, ceiling = self.analysis.pitch_range
        pitch = self._sound.to_pitch_ac(STEP, floor, pitch_ceiling=ceiling)
        times, f0 = pitch.xs(), pitch.selected_array["frequency"]
        times, f0 = times[f0 >= floor], f0[f0 >= floor]
        after = np.searchsorted(self.joins, times)
        room = np.minimum(times - self.joins[after - 1], self.joins[after] - times)
        whole = room >= np.maximum(PERIODS / f0, WINDOW) / 2
        return times[whole], f0[whole]

    def formants(self) -> Floats:
        """F1 to F4 and their bandwidths, a row a voiced frame. NaN where one was not found."""
        from parselmouth.praat import call

        found = self._sound.to_formant_burg(STEP, *self.analysis.formant_range, WINDOW)
        table = call(found, "Down to Table", False, False, 6, False, 3, False, 3, True)
        columns = call(call(table, "Down to Matrix"), "Transpose").values
        rows = np.rint((self.voiced[0] - found.x1) / found.dx).astype(np.intp).clip(0, found.nx - 1)
        values: Floats = columns[[0, 2, 4, 6, 1, 3, 5, 7]].T[rows]
        return np.where(values > 0, values, np.nan)

    @cached_property
    def _sound(self) -> Any:
        import parselmouth

        return parselmouth.Sound(self.signal, self.analysis.rate)


def praat_version() -> str:
    """What every result from these tracks depends on."""
    try:
        return f"tracks {_VERSION}, praat-parselmouth {metadata.version('praat-parselmouth')}"
    except metadata.PackageNotFoundError:
        raise CorpusError(
            'Pitch and formants need Praat. Install forensic-corpus with its "praat" extra.'
        ) from None


def analysis_rate(export: Export) -> int:
    """One rate for the whole export, so that its sides can be compared: wide only if all of them are."""
    rates = export.true_rates("known") | export.true_rates("questioned")
    return WIDE if min(rates, default=0) > 11000 else NARROW


def _grouped(ranges: list[Range], size: int) -> Iterator[list[Range]]:
    group: list[Range] = []
    held = 0
    for start, end in ranges:
        for first in range(start, end, size):
            group.append((first, min(first + size, end)))
            if (held := held + group[-1][1] - first) >= size:
                yield group
                group, held = [], 0
    if group:
        yield group
