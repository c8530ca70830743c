"""Turns an export's scores into calibrated likelihood ratios, and measures how good they are."""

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
from corpus.validation.breakdown import (
    choose_fields,
    count_trials,
    find_suspect_attributions,
    measure_groups,
    measure_speakers,
)
from corpus.validation.calibration import Calibration, calibrate
from corpus.validation.folds import CrossValidation, cross_validate
from corpus.validation.metrics import LN10
from corpus.validation.results import Figures, Range, Results, list_cautions
from corpus.validation.scores import Scores, Trials, list_trial_subsets, select_scored_trials


@dataclass(frozen=True)
class Settings:
    """How to evaluate. An export without calibration trials is cross-validated in any case."""

    cross_validate: bool = False
    weighted: bool = True
    by: tuple[str, ...] = ()
    seed: int = 0
    resamples: int = RESAMPLES

    def choose_weights(self, trials: Trials) -> Floats | None:
        return trials.weights if self.weighted else None


@dataclass(frozen=True)
class Evaluation:
    """A validation's results, and a table with a row for each test trial that was scored."""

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
    """Calibrates one system or fuses several, and measures the test trials before the bounds are applied."""
    settings = settings or Settings()
    test = _select_trials(export, "test", systems)
    training = None
    subsets = {"test": test}
    if not settings.cross_validate and "calibration" in list_trial_subsets(export):
        training = _select_trials(export, "calibration", systems)
        subsets = {"calibration": training, "test": test}

    calibration = _fit(training or test, settings)
    held_out = _calibrate_test(test, training, settings, progress)
    llrs = held_out.llrs
    weights = settings.choose_weights(test)
    bounds = elub(llrs, test.same, weights)
    breakdowns = settings.by or choose_fields(test)
    suspects = find_suspect_attributions("test", test, llrs)
    if training:
        suspects += find_suspect_attributions("calibration", training, calibration(training.scores))
    net_seconds = test.sides["net_seconds"].to_numpy()
    results = Results(
        systems=tuple(scores.system for scores in systems),
        method="calibration subset" if training else "cross-validation",
        weighting="speaker pairs" if settings.weighted else "none",
        calibration=calibration,
        folds=held_out.folds,
        separated_folds=held_out.separated_folds,
        sizes={subset: count_trials(trials) for subset, trials in subsets.items()},
        groups={by: measure_groups(test, llrs, by, export.fields, settings.weighted) for by in breakdowns},
        weighted=_measure_with_intervals(test, llrs, test.weights, settings),
        unweighted=_measure_with_intervals(test, llrs, None, settings),
        bounds_log10=(bounds.lower / LN10, bounds.upper / LN10),
        score_ranges=tuple(_find_range(scores) for scores in test.scores.T),
        speech_ranges={role: _find_range(net_seconds[rows]) for role, rows in test.ends.items()},
        each_system=_measure_each_system(test, training, settings) if len(systems) > 1 else (),
        replicates=_measure_replicates(export, systems, test, settings) if training else {},
        speakers=measure_speakers(test, llrs, weights),
        doubts=tuple(sorted(suspects, key=lambda suspect: (suspect.kind, -abs(suspect.median_log10_lr)))),
        cautions=(),
        seed=settings.seed,
        resamples=settings.resamples,
        date=date.today().isoformat(),  # noqa: DTZ011 (a case file goes by the local date)
        version=version("forensic-corpus"),
    )
    cautions = list_cautions(results, export.manifest)
    cautions += [f"{scores.system.name}: {note}" for scores in systems for note in scores.notes]
    results = replace(results, cautions=tuple(dict.fromkeys(cautions)))
    return Evaluation(results, _tabulate(test, llrs, bounds))


def _select_trials(export: Export, subset: str, systems: Sequence[Scores]) -> Trials:
    trials = select_scored_trials(export, subset, systems)
    if not trials.has_both_classes:
        lacking = "different" if trials.same.any() else "same"
        remedy = "" if subset == "test" else "With --cross-validate, the test trials calibrate one another."
        raise BadInput(f"The {subset} subset has no {lacking}-speaker trial with a score.", remedy)
    return trials


def _fit(trials: Trials, settings: Settings) -> Calibration:
    return calibrate(trials.scores, trials.same, settings.choose_weights(trials))


def _calibrate_test(
    test: Trials, training: Trials | None, settings: Settings, progress: Progress = no_progress
) -> CrossValidation:
    """Gives each test trial an LLR from a calibration that has met neither of its speakers."""
    if training:
        return CrossValidation(_fit(training, settings)(test.scores), folds=0, separated_folds=0)
    weights = settings.choose_weights(test)
    return cross_validate(test.scores, test.known_speaker, test.questioned_speaker, weights, progress)


def _measure_with_intervals(
    test: Trials, llrs: Floats, weights: Floats | None, settings: Settings
) -> Figures:
    figures = Figures.measure(llrs, test.same, weights)
    if not settings.resamples:
        return figures
    intervals = bootstrap(
        llrs,
        test.known_speaker,
        test.questioned_speaker,
        weights,
        seed=settings.seed,
        resamples=settings.resamples,
    )
    return replace(figures, intervals=intervals)


def _measure_each_system(test: Trials, training: Trials | None, settings: Settings) -> tuple[Figures, ...]:
    figures = []
    for column in range(test.scores.shape[1]):
        own_test = replace(test, scores=test.scores[:, [column]])
        own_training = replace(training, scores=training.scores[:, [column]]) if training else None
        llrs = _calibrate_test(own_test, own_training, settings).llrs
        figures.append(Figures.measure(llrs, test.same, settings.choose_weights(test)))
    return tuple(figures)


def _measure_replicates(
    export: Export, systems: Sequence[Scores], test: Trials, settings: Settings
) -> dict[str, Figures]:
    """Measures the test trials under each replicate of the calibration subset that is nearly all scored.

    A replicate that repeats another is passed over, since it would pass for a sign of stability.
    """
    distinct: dict[frozenset[str], str] = {}
    for subset in export.calibrations:
        distinct.setdefault(frozenset(export.clips(subset)), subset)
    if len(distinct) < 2:
        return {}
    figures = {}
    for subset in distinct.values():
        training = select_scored_trials(export, subset, systems)
        nearly_all_scored = training.left_out < len(training) / 10
        if training.has_both_classes and nearly_all_scored:
            llrs = _calibrate_test(test, training, settings).llrs
            figures[subset] = Figures.measure(llrs, test.same, settings.choose_weights(test))
    return figures if len(figures) > 1 else {}


def _find_range(values: Floats) -> Range:
    return float(values.min()), float(values.max())


def _tabulate(test: Trials, llrs: Floats, bounds: Bounds) -> pa.Table:
    scores = {"score": test.scores[:, 0]}
    if test.scores.shape[1] > 1:
        scores = {f"score_{number}": column for number, column in enumerate(test.scores.T, 1)}
    return pa.table(
        {
            "known_side": test.look_up("side", test.known),
            "questioned_side": test.look_up("side", test.questioned),
            "known_speaker": test.known_speaker,
            "questioned_speaker": test.questioned_speaker,
            "same_speaker": test.same,
            "weight": test.weights,
            **scores,
            "log10_lr": llrs / LN10,
            "bounded_log10_lr": bounds(llrs) / LN10,
        }
    )
