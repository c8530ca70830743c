"""Holds a validation's results, and lists the cautions that a reader needs before relying on them.

The fields of these classes are the keys of metrics.json, in their order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from corpus.arrays import Flags, Floats
from corpus.dataset.manifest import Manifest
from corpus.errors import count
from corpus.subsets.selection import FEW_SPEAKERS
from corpus.validation.bootstrap import Intervals
from corpus.validation.calibration import Calibration
from corpus.validation.metrics import Hull, measure_cross_entropy, split_classes
from corpus.validation.provenance import System

Range = tuple[float, float]


@dataclass(frozen=True)
class Figures:
    """How good some likelihood ratios are. Rates are fractions, and an LR misleads on the wrong side of 1."""

    eer: float
    cllr: float
    cllr_min: float
    cllr_cal: float
    misleading_same_speaker: float
    misleading_different_speaker: float
    intervals: Intervals | None = None

    @classmethod
    def measure(cls, llrs: Floats, same_speaker: Flags, weights: Floats | None) -> "Figures":
        same, different = split_classes(llrs, same_speaker, weights)
        hull = Hull.from_classes(same, different)
        cllr = measure_cross_entropy(same, different)
        return cls(
            eer=hull.eer,
            cllr=cllr,
            cllr_min=hull.cllr_min,
            cllr_cal=max(cllr - hull.cllr_min, 0),
            misleading_same_speaker=same.average((same.scores < 0).astype(np.float64)),
            misleading_different_speaker=different.average((different.scores > 0).astype(np.float64)),
        )


@dataclass(frozen=True)
class Size:
    speakers: int
    sides: int
    same_speaker_trials: int
    different_speaker_trials: int
    left_out: int = 0


@dataclass(frozen=True)
class Speaker:
    """The trials with one speaker at either end. There are `figures` only if both classes occur."""

    speaker: str
    same_speaker_trials: int
    different_speaker_trials: int
    figures: Figures | None


@dataclass(frozen=True)
class Group:
    """The trials between sides with these values. `pooled` ones count in either direction."""

    known: str
    questioned: str
    size: Size
    figures: Figures | None
    misleading: float | None = None
    """Where only one class occurs, the share of it that misleads."""
    pooled: bool = False


@dataclass(frozen=True)
class SuspectAttribution:
    """A side or speaker to listen to again. `trials` and `median_log10_lr` are of the trials that point to it."""

    kind: Literal["side", "speaker", "two speakers"]
    subset: str
    speaker: str
    trials: int
    median_log10_lr: float
    side: str | None = None
    resembles: str | None = None

    def __str__(self) -> str:
        if self.kind == "two speakers":
            return f"Speakers {self.speaker} and {self.resembles} may be one person."
        if self.kind == "speaker":
            return f"Speaker {self.speaker} may be more than one person."
        other = f", and may be speaker {self.resembles}" if self.resembles else ""
        return f"Side {self.side} is unlike the other sides of speaker {self.speaker}{other}."


@dataclass(frozen=True)
class Results:
    """Everything that the validation report states."""

    systems: tuple[System, ...]
    method: Literal["calibration subset", "cross-validation"]
    weighting: Literal["speaker pairs", "none"]
    calibration: Calibration
    """What a case is calibrated by. After cross-validation it is the fit on all test trials."""
    folds: int
    separated_folds: int
    sizes: dict[str, Size]
    weighted: Figures
    unweighted: Figures
    bounds_log10: Range
    score_ranges: tuple[Range, ...]
    """Each system's lowest and highest test score."""
    speech_ranges: dict[str, Range]
    """The least and the most net speech in seconds, of known and of questioned test sides."""
    each_system: tuple[Figures, ...]
    """The figures of each fused system, calibrated alone."""
    replicates: dict[str, Figures]
    """The test trials under each replicate of the calibration subset."""
    groups: dict[str, tuple[Group, ...]]
    speakers: tuple[Speaker, ...]
    doubts: tuple[SuspectAttribution, ...]
    """Named as metrics.json stores them, and as the report heads them."""
    cautions: tuple[str, ...]
    seed: int
    resamples: int
    date: str
    version: str

    @property
    def headline(self) -> Figures:
        return self.unweighted if self.weighting == "none" else self.weighted


def list_cautions(results: Results, manifest: Manifest) -> list[str]:
    return [*_check_outcome(results), *_check_systems(results), *_check_selection(results, manifest)]


def _check_outcome(results: Results) -> Iterator[str]:
    figures = results.headline
    if figures.cllr >= 1:
        yield "Cllr is 1 or more: these likelihood ratios are no better than none, and must not be reported."
    elif figures.intervals and figures.intervals.cllr[1] >= 1:
        yield "The interval of Cllr reaches 1: these speakers do not show that the system is informative."
    if results.calibration.separated or results.separated_folds:
        where = f" in {results.separated_folds:,} of {count(results.folds, 'fold')}" if results.folds else ""
        yield (
            f"The calibration scores separate the two kinds of trial completely{where}, so they do not fix "
            "a slope. The rule of succession was used: see Method."
        )


def _check_systems(results: Results) -> Iterator[str]:
    for system in results.systems:
        if system.kind == "baseline":
            yield "The baseline is a small MFCC model for trying out this procedure. It is not a casework system."
        if "calibration" in system.fitted_on and not results.folds:
            yield "The baseline learned from the calibration audio, so its LRs lean towards the same speaker."
        if "test" in system.fitted_on:
            yield (
                "For want of other sides, the baseline learned from the test audio, though not from its "
                "labels. It will do somewhat worse on new recordings."
            )
        if system.skipped:
            yield (
                f"{count(len(system.skipped), 'side')} had under {system.min_speech:g} s of speech, and got no "
                f"embedding from {system.name}."
            )
    if len(results.systems) == 1 and results.calibration.slopes[0] < 0:
        yield "The slope is negative: lower scores favour the same speaker. That is right only for distances."


def _check_selection(results: Results, manifest: Manifest) -> Iterator[str]:
    for subset, size in results.sizes.items():
        if size.left_out:
            total = size.left_out + size.same_speaker_trials + size.different_speaker_trials
            yield f"{size.left_out:,} of the {total:,} {subset} trials had no score, and were left out."
        if size.speakers < FEW_SPEAKERS:
            yield f"The {subset} subset has only {count(size.speakers, 'speaker')}. Others may well differ."
    rules = manifest.request.get("trials", {})
    if rules.get("same_day"):
        yield "Same-speaker trials may be from a single day, which flatters a system."
    matched_on_sex = "sex" in map(str.casefold, rules.get("same", ["sex"]))
    if not matched_on_sex and "sex" not in manifest.request.get("population", {}):
        yield "Different-speaker trials may be across sexes, which flatters a system."
    if manifest.derived:
        yield f"This export is a study's altered copy: {manifest.derived}."
