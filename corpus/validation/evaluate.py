"""From an export's scores to calibrated likelihood ratios, and how good they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from importlib.metadata import version

import numpy as np
import pyarrow as pa

from corpus.arrays import Floats
from corpus.dataset.reader import Export
from corpus.errors import BadInput
from corpus.parallel import Progress, no_progress
from corpus.validation.bootstrap import RESAMPLES, bootstrap
from corpus.validation.bounds import Bounds, elub
from corpus.validation.breakdown import by_fields, by_speaker, doubts
from corpus.validation.calibration import Calibration, calibrate
from corpus.validation.folds import cross_validate
from corpus.validation.metrics import LN10
from corpus.validation.results import Figures, Range, Results, Size, cautions
from corpus.validation.scores import Scores, trial_subsets
from corpus.validation.trials import Trials, scored_trials

USUAL_FIELDS = ("sex", "language", "noise")
"""Broken down unasked, where they vary."""


@dataclass(frozen=True)
class Settings:
    """An export without calibration trials is cross-validated in any case."""

    cross_validate: bool = False
    weighted: bool = True
    by: tuple[str, ...] = ()
    seed: int = 0
    resamples: int = RESAMPLES


@dataclass(frozen=True)
class Evaluation:
    """`table` has a row for each test trial that was scored."""

    results: Results
    table: pa.Table

    @property
    def llrs(self) -> Floats:
        """Natural logarithms."""
        return np.asarray(self.table["log10_lr"].to_numpy() * LN10)


def evaluate(
    export: Export,
    systems: Sequence[Scores],
    settings: Settings | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Several systems are fused. Every figure is of the test trials, before the bounds are applied."""
    settings = settings or Settings()
    subsets = {"test": _both_kinds(export, "test", systems)}
    if not settings.cross_validate and "calibration" in trial_subsets(export):
        subsets = {"calibration": _both_kinds(export, "calibration", systems), **subsets}
    test, training = subsets["test"], subsets.get("calibration")
    weights = test.weights if settings.weighted else None
    calibration = _fit(training or test, settings)
    llrs, folds, separated_folds = _calibrated(test, training, settings, slice(None), progress)
    bounds = elub(llrs, test.same, weights)
    usual = [name for name in USUAL_FIELDS if name in test.sides and 1 < test.used[name].nunique() <= 6]
    groups = {by: by_fields(test, llrs, by, export.fields, settings.weighted) for by in settings.by or usual}
    alone = [
        _calibrated(test, training, settings, slice(n, n + 1))[0] for n in range(len(systems)) if systems[1:]
    ]
    found = doubts("test", test, llrs)
    if training:
        found += doubts("calibration", training, calibration(training.scores))
    results = Results(
        systems=tuple(scores.system for scores in systems),
        method="calibration subset" if training else "cross-validation",
        weighting="speaker pairs" if settings.weighted else "none",
        calibration=calibration,
        folds=folds,
        separated_folds=separated_folds,
        sizes={subset: _size(trials) for subset, trials in subsets.items()},
        weighted=_with_intervals(test, llrs, test.weights, settings),
        unweighted=_with_intervals(test, llrs, None, settings),
        bounds_log10=(bounds.lower / LN10, bounds.upper / LN10),
        score_ranges=tuple(map(_range, test.scores.T)),
        speech_ranges={
            role: _range(test.sides["net_seconds"].to_numpy()[rows])
            for role, rows in (("known", test.known), ("questioned", test.questioned))
        },
        each_system=tuple(Figures.of(own, test.same, weights) for own in alone),
        replicates=_replicates(export, systems, test, settings) if training else {},
        groups=groups,
        speakers=by_speaker(llrs, test.known_speaker, test.questioned_speaker, weights),
        doubts=tuple(sorted(found, key=lambda doubt: (doubt.kind, -abs(doubt.median_log10_lr)))),
        cautions=(),
        seed=settings.seed,
        resamples=settings.resamples,
        date=date.today().isoformat(),  # noqa: DTZ011 (a case file goes by the local date)
        version=version("forensic-corpus"),
    )
    notes = [f"{scores.system.name}: {note}" for scores in systems for note in scores.notes]
    results = replace(results, cautions=tuple(dict.fromkeys([*cautions(results, export.manifest), *notes])))
    return Evaluation(results, _table(test, llrs, bounds))


def _both_kinds(export: Export, subset: str, systems: Sequence[Scores]) -> Trials:
    trials = scored_trials(export, subset, systems)
    if trials.same.all() or not trials.same.any():
        lacking = "different" if trials.same.any() else "same"
        remedy = " With --cross-validate, the test trials calibrate one another." * (subset != "test")
        raise BadInput(f"The {subset} subset has no {lacking}-speaker trial with a score.{remedy}")
    return trials


def _fit(trials: Trials, settings: Settings, systems: slice = slice(None)) -> Calibration:
    return calibrate(trials.scores[:, systems], trials.same, trials.weights if settings.weighted else None)


def _calibrated(
    test: Trials,
    training: Trials | None,
    settings: Settings,
    systems: slice,
    progress: Progress = no_progress,
) -> tuple[Floats, int, int]:
    """The test trials' LLRs, the number of folds, and how many of those were separated."""
    if training:
        return _fit(training, settings, systems)(test.scores[:, systems]), 0, 0
    weights = test.weights if settings.weighted else None
    done = cross_validate(
        test.scores[:, systems], test.known_speaker, test.questioned_speaker, weights, progress
    )
    return done.llrs, done.folds, done.separated_folds


def _with_intervals(test: Trials, llrs: Floats, weights: Floats | None, settings: Settings) -> Figures:
    figures, speakers = Figures.of(llrs, test.same, weights), (test.known_speaker, test.questioned_speaker)
    if not settings.resamples:
        return figures
    intervals = bootstrap(llrs, *speakers, weights, seed=settings.seed, resamples=settings.resamples)
    return replace(figures, intervals=intervals)


def _replicates(
    export: Export, systems: Sequence[Scores], test: Trials, settings: Settings
) -> dict[str, Figures]:
    """Of those that are nearly all scored. One that repeats another would pass for a sign of stability."""
    distinct: dict[frozenset[str], str] = {}
    for subset in export.calibrations:
        distinct.setdefault(frozenset(export.clips(subset)), subset)
    figures = {}
    for subset in distinct.values():
        trials = scored_trials(export, subset, systems) if len(distinct) > 1 else None
        if trials and trials.same.any() and not trials.same.all() and trials.left_out < len(trials) / 10:
            llrs = _fit(trials, settings)(test.scores)
            figures[subset] = Figures.of(llrs, test.same, test.weights if settings.weighted else None)
    return figures if len(figures) > 1 else {}


def _size(trials: Trials) -> Size:
    same, used = int(trials.same.sum()), trials.used
    return Size(used["speaker"].nunique(), used["side"].nunique(), same, len(trials) - same, trials.left_out)


def _range(values: Floats) -> Range:
    return float(values.min()), float(values.max())


def _table(test: Trials, llrs: Floats, bounds: Bounds) -> pa.Table:
    ends = {"known": test.known, "questioned": test.questioned}
    columns = {
        f"{role}_{name}": test.column(name, rows)
        for name in ("side", "speaker")
        for role, rows in ends.items()
    }
    names = (
        [f"score_{n}" for n in range(1, test.scores.shape[1] + 1)] if test.scores.shape[1] > 1 else ["score"]
    )
    return pa.table(
        {
            **columns,
            "same_speaker": test.same,
            "weight": test.weights,
            **dict(zip(names, test.scores.T, strict=True)),
            "log10_lr": llrs / LN10,
            "bounded_log10_lr": bounds(llrs) / LN10,
        }
    )
