"""Defines `corpus embed`, `score`, `evaluate`, `compare` and `metrics`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corpus.cli.options import (
    VALIDATION,
    Column,
    Encoding,
    Form,
    Format,
    Jobs,
    Model,
    Out,
    Scheduler,
    Worksheet,
    example,
    gather_sheet_options,
)
from corpus.errors import abridge, count

if TYPE_CHECKING:
    from corpus.validation.compare import Comparison
    from corpus.validation.provenance import System
    from corpus.validation.results import Group, Results

app = typer.Typer()

_MOST_SUSPECTS_SHOWN = 5
_FILES = "From the case's recordings"
_Channel = Annotated[
    str | None,
    typer.Option(metavar="a|b", help="The speaker's channel in that file.", rich_help_panel=_FILES),
]
_Spans = Annotated[
    Path | None, typer.Option(metavar="FILE", help="What to leave out of that file.", rich_help_panel=_FILES)
]


@app.command(
    rich_help_panel=VALIDATION, epilog=example("corpus embed out", "corpus embed out --model resnet34.onnx")
)
def embed(
    out: Out,
    model: Model = "baseline",
    min_speech: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="A side with less speech gets no embedding. Otherwise 2."),
    ] = None,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Run a speaker model on every side of an export. After an interruption, it goes on where it was."""
    from corpus.cli.output import progress_bar, say
    from corpus.dataset.reader import Export
    from corpus.models.speaker import load_model
    from corpus.validation.embeddings import MIN_SPEECH, embed, write_embeddings

    export = Export(out)
    if min_speech is None:
        min_speech = MIN_SPEECH
    with progress_bar("Embedding") as progress:
        embeddings = embed(
            export,
            load_model(model),
            min_speech=min_speech,
            scheduler=scheduler,
            jobs=jobs,
            progress=progress,
        )
    path = write_embeddings(export, embeddings)
    _note_skipped(embeddings.system)
    clips = count(len(embeddings.clips), "clip")
    say(f"Embedded {clips} with {embeddings.system.name}, into {path}. Next: corpus score {out}")


@app.command(
    rich_help_panel=VALIDATION,
    epilog=example("corpus score out", "corpus score out --embeddings xvectors.npz --snorm"),
)
def score(
    out: Out,
    embeddings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A Parquet or .npz file, instead of what `embed` wrote."),
    ] = None,
    snorm: Annotated[bool, typer.Option("--snorm", help="Normalise against the reference subset.")] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A new Parquet file, to keep or to fuse."),
    ] = None,
) -> None:
    """Score an export's trials by the cosine of their embeddings."""
    import numpy as np

    from corpus.cli.output import say
    from corpus.dataset.reader import Export
    from corpus.validation.embeddings import read_embeddings
    from corpus.validation.scores import score, write_scores

    export = Export(out)
    scores = score(export, read_embeddings(export, embeddings), snorm)
    path = write_scores(export, scores, output)
    _note_skipped(scores.system)
    trials = sum(int(np.isfinite(values).sum()) for values in scores.values.values())
    next_command = f"corpus evaluate {out} --scores {output}" if output else f"corpus evaluate {out}"
    say(f"Scored {count(trials, 'trial')}, into {path}. Next: {next_command}")


@app.command(
    rich_help_panel=VALIDATION,
    epilog=example("corpus evaluate out", "corpus evaluate out --scores vocalise.csv --by language"),
)
def evaluate(
    out: Out,
    scores: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A list or a matrix of scores, instead of what `score` wrote. Repeat it to fuse.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD",
            help="Results by language, by sex,noise or by questioned.snr_db. Repeat it for more.",
        ),
    ] = None,
    cross_validate: Annotated[
        bool, typer.Option("--cross-validate", help="Calibrate on the test trials, leaving out speakers.")
    ] = False,
    unweighted: Annotated[
        bool, typer.Option("--unweighted", help="Let trials count equally, and not pairs of speakers.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Leave out the trials that lack a score.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="For the bootstrap's intervals.")] = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Instead of OUT/validation.")
    ] = None,
    form: Format = Form.table,
    column: Column = None,
    worksheet: Worksheet = None,
    encoding: Encoding = None,
) -> None:
    """Calibrate a system's scores, measure the likelihood ratios, and write the validation report."""
    from corpus.cli.output import progress_bar, say, show_rows
    from corpus.dataset.reader import Export
    from corpus.validation.evaluate import Settings, evaluate
    from corpus.validation.folder import METRICS, write_validation
    from corpus.validation.scores import read_scores

    export = Export(out)
    options = gather_sheet_options(column, None, None, None, worksheet, encoding)
    needed = ["test"] if cross_validate else ["calibration", "test"]
    systems = [read_scores(export, path, options, partial, needed) for path in scores or [None]]  # type: ignore[list-item]
    settings = Settings(cross_validate=cross_validate, weighted=not unweighted, by=tuple(by or ()), seed=seed)
    with progress_bar("Cross-validating") as progress:
        evaluation = evaluate(export, systems, settings, progress)
    report = write_validation(export, evaluation, output)
    results = evaluation.results
    if form is Form.json:
        say((report.parent / METRICS).read_text().rstrip())
    elif form is Form.csv:
        rows = [
            [weighting, figures.eer, figures.cllr, figures.cllr_min, figures.cllr_cal]
            for weighting, figures in (("speaker pairs", results.weighted), ("none", results.unweighted))
        ]
        show_rows(["weights", "eer", "cllr", "cllr_min", "cllr_cal"], rows, form)
    else:
        _show_results(results, settings.by)
    _note_cautions_and_report(results, report, form)


@app.command(
    rich_help_panel=VALIDATION,
    epilog=example(
        "corpus compare out --score 0.62", "corpus compare out --known suspect.wav --questioned call.wav"
    ),
)
def compare(
    out: Out,
    score: Annotated[
        list[float] | None,
        typer.Option(metavar="X", help="The case's score. For fused systems, repeat it in their order."),
    ] = None,
    known: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The known speaker's recording.", rich_help_panel=_FILES),
    ] = None,
    known_channel: _Channel = None,
    known_spans: _Spans = None,
    questioned: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The questioned recording.", rich_help_panel=_FILES)
    ] = None,
    questioned_channel: _Channel = None,
    questioned_spans: _Spans = None,
    model: Model = "baseline",
    validation: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="What `evaluate --output` wrote, instead of OUT/validation."),
    ] = None,
    form: Format = Form.table,
) -> None:
    """Give a case's calibrated, bounded likelihood ratio, in a report with the validation behind it."""
    file_options = (known, questioned, known_channel, questioned_channel, known_spans, questioned_spans)
    by_score = score and not any(file_options)
    by_files = known and questioned and not score
    if not (by_score or by_files):
        raise typer.BadParameter("Give either --score, or both --known and --questioned.")
    from corpus.cli.output import note, say, show_rows
    from corpus.dataset.reader import Export
    from corpus.models.speaker import load_model
    from corpus.validation.case import CaseFile
    from corpus.validation.compare import compare_files, compare_scores
    from corpus.validation.folder import read_validation, write_comparison

    export = Export(out)
    evaluation = read_validation(export, validation)
    results = evaluation.results
    if known and questioned:
        known_file = CaseFile(known, known_channel, known_spans)
        questioned_file = CaseFile(questioned, questioned_channel, questioned_spans)
        comparison = compare_files(export, results, known_file, questioned_file, load_model(model))
    else:
        comparison = compare_scores(results, score or [])
    report = write_comparison(export, evaluation, comparison, validation)
    if form is Form.json:
        derived = {"lr": 10**comparison.log10_lr, "bounded": comparison.bounded, "verbal": comparison.verbal}
        say(
            json.dumps(
                {**asdict(comparison), **derived, "cautions": results.cautions, "report": str(report)},
                indent=1,
            )
        )
    elif form is Form.csv:
        row = [
            comparison.log10_lr,
            comparison.unbounded_log10_lr,
            comparison.verbal,
            bool(comparison.outside),
        ]
        show_rows(["log10_lr", "unbounded_log10_lr", "verbal", "outside"], [row], form)
    else:
        _show_comparison(comparison)
    for line in comparison.outside:
        note(line)
    _note_cautions_and_report(results, report, form)


@app.command(
    rich_help_panel=VALIDATION, epilog=example("corpus metrics trials.csv --weight weight --format json")
)
def metrics(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="With the columns score and same_speaker.")],
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each trial's weight.")] = None,
    log10: Annotated[
        bool, typer.Option("--log10", help="The scores are logarithms to base 10, and not natural ones.")
    ] = False,
    form: Format = Form.table,
    column: Column = None,
    worksheet: Worksheet = None,
    encoding: Encoding = None,
) -> None:
    """Print EER, Cllr and Cllr_min of any table of scores, and the slope and offset that calibrate it."""
    from corpus.cli.output import note, say, show_rows
    from corpus.validation.score_files import measure_table

    options = gather_sheet_options(column, None, None, None, worksheet, encoding)
    figures, separated = measure_table(table, weight, log10, options)
    if separated:
        note("The scores separate the classes, so the calibration comes from the rule of succession.")
    if form is Form.json:
        say(json.dumps(figures))
    elif form is Form.csv:
        show_rows(list(figures), [list(figures.values())], form)
    else:
        show_rows(list(figures), [[f"{value:.6g}" for value in figures.values()]])


def _note_skipped(system: "System") -> None:
    from corpus.cli.output import note

    if system.skipped:
        clips = ", ".join(abridge(system.skipped, len(system.skipped)))
        note(f"Left out, with under {system.min_speech:g} s of speech: {clips}.")


def _show_results(results: "Results", by: tuple[str, ...]) -> None:
    from corpus.cli.output import say, show_rows
    from corpus.validation.report.wording import format_ratio, tabulate_headline

    test = results.sizes["test"]
    method = "cross-validated"
    if not results.folds:
        method = f"calibrated on {results.sizes['calibration'].speakers:,} others"
    say(
        f"{' + '.join(system.name for system in results.systems)}: {test.same_speaker_trials:,} same-speaker and "
        f"{test.different_speaker_trials:,} different-speaker trials of {count(test.speakers, 'speaker')}, {method}\n"
    )
    show_rows(["", "weighted (95% interval)", "unweighted (95% interval)"], tabulate_headline(results))
    lower, upper = results.bounds_log10
    ratios = f"{format_ratio(lower)} to {format_ratio(upper)}"
    say(f"\nBounds (ELUB): LR from {ratios}; log10 LR from {lower:.2f} to {upper:.2f}\n")
    for name in by:
        say(f"By {name}")
        columns = ["known", "questioned", "speakers", "same", "different", "Cllr", "Cllr_min", "EER"]
        show_rows(columns, map(_tabulate_group, results.groups[name]))
        say()
    if results.doubts:
        suspects = abridge(map(str, results.doubts), len(results.doubts), _MOST_SUSPECTS_SHOWN)
        say("\n  ".join(["Listen again:", *suspects]) + "\n")


def _tabulate_group(group: "Group") -> list[object]:
    from corpus.validation.report.wording import format_percent

    size, figures = group.size, group.figures
    questioned = f"{group.questioned} (either way)" if group.pooled else group.questioned
    counts = [size.speakers, size.same_speaker_trials, size.different_speaker_trials]
    if not figures:
        return [group.known, questioned, *counts, None, None, None]
    return [
        group.known,
        questioned,
        *counts,
        f"{figures.cllr:.3f}",
        f"{figures.cllr_min:.3f}",
        format_percent(figures.eer),
    ]


def _show_comparison(comparison: "Comparison") -> None:
    from corpus.cli.output import say
    from corpus.validation.report.wording import format_ratio

    logarithm = f"log10 LR {comparison.log10_lr:.2f}"
    if comparison.bounded:
        logarithm += f", held at the bound (unbounded: {comparison.unbounded_log10_lr:.2f})"
    say(f"Likelihood ratio {format_ratio(comparison.log10_lr)}: {comparison.verbal}")
    say(f"{logarithm}, from a score of {', '.join(f'{score:g}' for score in comparison.scores)}\n")


def _note_cautions_and_report(results: "Results", report: Path, form: Form) -> None:
    """Keeps the report's path out of standard output where a program reads that."""
    from corpus.cli.output import note, say

    for caution in results.cautions:
        note(f"Note: {caution}")
    show = say if form is Form.table else note
    show(f"Report: {report}")
