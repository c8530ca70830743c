"""Tracks the pitch and formants of a party's own speech every 10 ms, by Praat's algorithms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import metadata

import numpy as np
import pandas as pd

from corpus.arrays import Floats
from corpus.audio.edit import resample
from corpus.audio.spans import Range
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export
from corpus.errors import CorpusError
from corpus.studies.sides import Workers

FULL_SCALE = 32768
STEP_SECONDS = 0.01
PERIODS_A_FRAME = 5
"""How many periods of the voice one frame of spectral analysis holds."""
NARROWBAND, WIDEBAND = 8000, 16000
FEWEST_VOICED_FRAMES = 20
"""A side with fewer gets no measures."""

_VERSION = 1  # of these tracks and of every measure on them, which are cached
_PITCH_RANGES = {"male": (40, 300), "female": (75, 350)}  # Hughes et al. 2024, 2.4.2
_WIDEST_PITCH_RANGE = (40, 350)
_FORMANT_WINDOW_SECONDS = 0.025
_PASSAGE_SECONDS = 30
_SHORTEST_PASSAGE_SECONDS = 0.15  # Praat refuses less than three of the longest periods
_HIGHEST_NARROWBAND_RATE = 11000


@dataclass(frozen=True)
class Analysis:
    """How to measure the voices of one sex."""

    sex: str
    rate: int

    @property
    def formant_range(self) -> tuple[int, int]:
        """How many formants to seek, and below which frequency."""
        if self.rate == NARROWBAND:
            return 4, 4000
        return (5, 5000) if self.sex == "male" else (5, 5500)

    def split_speech(self, sound: ClipAudio) -> Iterator["Passage"]:
        """Gives the speech end to end, half a minute at a time, so that a long side takes no more memory."""
        for ranges in _group_ranges(sound.speech, _PASSAGE_SECONDS * sound.rate):
            parts = [sound.samples[start:end] for start, end in ranges]
            joins = np.cumsum([0, *map(len, parts)]) / sound.rate
            if joins[-1] > _SHORTEST_PASSAGE_SECONDS:
                samples = np.concatenate(list(resample([np.concatenate(parts)], sound.rate, self.rate)))
                yield Passage(self, samples / FULL_SCALE, joins)


class Passage:
    """Stretches of speech, end to end. `joins` are the seconds at which two of them meet, and both ends."""

    def __init__(self, analysis: Analysis, signal: Floats, joins: Floats) -> None:
        import parselmouth

        self.analysis = analysis
        self.signal = signal
        self.joins = joins
        self._sound = parselmouth.Sound(signal, analysis.rate)

    @cached_property
    def voiced_frames(self) -> tuple[Floats, Floats]:
        """The time and the F0 of each voiced frame that holds no join."""
        floor, ceiling = _PITCH_RANGES.get(self.analysis.sex, _WIDEST_PITCH_RANGE)
        pitch = self._sound.to_pitch_ac(STEP_SECONDS, floor, pitch_ceiling=ceiling)
        voiced = pitch.selected_array["frequency"] >= floor
        times = pitch.xs()[voiced]
        f0 = pitch.selected_array["frequency"][voiced]
        next_join = np.searchsorted(self.joins, times)
        to_nearest_join = np.minimum(times - self.joins[next_join - 1], self.joins[next_join] - times)
        whole = to_nearest_join >= np.maximum(PERIODS_A_FRAME / f0, _FORMANT_WINDOW_SECONDS) / 2
        return times[whole], f0[whole]

    def track_formants(self) -> Floats:
        """Gives a row for each voiced frame: F1 to F4, then their bandwidths. NaN where one was not found."""
        from parselmouth.praat import call

        how_many, ceiling = self.analysis.formant_range
        formants = self._sound.to_formant_burg(STEP_SECONDS, how_many, ceiling, _FORMANT_WINDOW_SECONDS)
        # These options leave out the frame's number, time and intensity, so the columns are F1, B1, F2, B2...
        table = call(formants, "Down to Table", False, False, 6, False, 3, False, 3, True)
        columns = call(call(table, "Down to Matrix"), "Transpose").values
        times, _ = self.voiced_frames
        rows = np.rint((times - formants.x1) / formants.dx).astype(np.intp).clip(0, formants.nx - 1)
        values: Floats = columns[[0, 2, 4, 6, 1, 3, 5, 7]].T[rows]
        return np.where(values > 0, values, np.nan)


def measure_sides(
    export: Export,
    sides: pd.DataFrame,
    measure: Callable[[Analysis, ClipAudio], Floats],
    cache_name: str,
    workers: Workers,
) -> Floats:
    """Measures each row of `sides`, with the analysis that suits its speaker's sex."""
    rate = analysis_rate(export)
    by_clip: dict[str, Floats] = {}
    for sex, clips in sides.groupby("sex")["clip"]:
        work = partial(measure, Analysis(str(sex), rate))
        key = f"{cache_name} {analysis_version()} {rate} {sex}"
        by_clip |= workers.for_step(len(by_clip), len(sides)).map(export, work, key, clips)
    return np.array([by_clip[clip] for clip in sides["clip"]])


def analysis_version() -> str:
    """Names the versions that every result from these tracks depends on."""
    try:
        return f"tracks {_VERSION}, praat-parselmouth {metadata.version('praat-parselmouth')}"
    except metadata.PackageNotFoundError:
        raise CorpusError(
            'Pitch and formants need Praat. Install forensic-corpus with its "praat" extra.'
        ) from None


def analysis_rate(export: Export) -> int:
    """Gives one rate for the whole export, so that its sides can be compared: wide only if all of them are."""
    rates = export.true_rates("known") | export.true_rates("questioned")
    return WIDEBAND if min(rates, default=0) > _HIGHEST_NARROWBAND_RATE else NARROWBAND


def _group_ranges(ranges: list[Range], size: int) -> Iterator[list[Range]]:
    """Cuts ranges into pieces of at most `size` samples, and ends each group once it holds that many."""
    group: list[Range] = []
    held = 0
    for start, end in ranges:
        for first in range(start, end, size):
            last = min(first + size, end)
            group.append((first, last))
            held += last - first
            if held >= size:
                yield group
                group = []
                held = 0
    if group:
        yield group
