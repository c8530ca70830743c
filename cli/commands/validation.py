"""`corpus evaluate`, `corpus compare` and `corpus metrics`."""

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
    sheet_options,
)

if TYPE_CHECKING:
    from corpus.validation.results import Results

app = typer.Typer()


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
    from corpus.errors import count
    from corpus.models.speaker import load_model
    from corpus.validation import embeddings as embedding
    from corpus.validation.embeddings import write_embeddings
    from corpus.validation.provenance import MIN_SPEECH

    export, least = Export(out), MIN_SPEECH if min_speech is None else min_speech
    with progress_bar("Embedding") as progress:
        made = embedding.embed(
            export, load_model(model), min_speech=least, scheduler=scheduler, jobs=jobs, progress=progress
        )
    path = write_embeddings(export, made)
    _note_skipped(made.skipped, least)
    say(
        f"Embedded {count(len(made.clips), 'clip')} with {made.system.name}, into {path}. Next: corpus score {out}"
    )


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
    from corpus.errors import count
    from corpus.validation import scores as scoring
    from corpus.validation.embeddings import read_embeddings

    export = Export(out)
    scores = scoring.score(export, read_embeddings(export, embeddings), snorm)
    path = scoring.write_scores(export, scores, output)
    _note_skipped(scores.system.skipped, scores.system.min_speech)
    trials = sum(int(np.isfinite(values).sum()) for values in scores.values.values())
    following = f"corpus evaluate {out}" + (f" --scores {output}" if output else "")
    say(f"Scored {count(trials, 'trial')}, into {path}. Next: {following}")


def _note_skipped(clips: tuple[str, ...], seconds: float) -> None:
    from corpus.cli.output import note
    from corpus.dataset.clips import listed

    if clips:
        note(f"Left out, with under {seconds:g} s of speech: {', '.join(listed(clips, len(clips)))}.")


_FILES = "From the case's recordings"
_Channel = Annotated[
    str | None,
    typer.Option(metavar="a|b", help="The speaker's channel in that file.", rich_help_panel=_FILES),
]
_Spans = Annotated[
    Path | None, typer.Option(metavar="FILE", help="What to leave out of that file.", rich_help_panel=_FILES)
]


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
    from corpus.cli.output import note, progress_bar, say, show_rows
    from corpus.dataset.reader import Export
    from corpus.validation import evaluate as evaluation
    from corpus.validation.folder import METRICS, write_validation
    from corpus.validation.scores import read_scores

    export, options = Export(out), sheet_options(column, None, None, None, worksheet, encoding)
    needed = ["test"] if cross_validate else ["calibration", "test"]
    systems = [read_scores(export, path, options, partial, needed) for path in scores or [None]]  # type: ignore[list-item]
    settings = evaluation.Settings(cross_validate, not unweighted, tuple(by or ()), seed)
    with progress_bar("Cross-validating") as progress:
        done = evaluation.evaluate(export, systems, settings, progress)
    report, results = write_validation(export, done, output), done.results
    if form is Form.json:
        say((report.parent / METRICS).read_text().rstrip())
    elif form is Form.csv:
        names = ["eer", "cllr", "cllr_min", "cllr_cal"]
        both = {"speaker pairs": results.weighted, "none": results.unweighted}
        rows = [[key, *(getattr(figures, name) for name in names)] for key, figures in both.items()]
        show_rows(["weights", *names], rows, form)
    else:
        _show(results, by or [])
    for caution in results.cautions:
        note(f"Note: {caution}")
    (say if form is Form.table else note)(f"Report: {report}")


def _show(results: "Results", by: list[str]) -> None:
    from corpus.cli.output import say, show_rows
    from corpus.dataset.clips import listed
    from corpus.errors import count
    from corpus.validation.report.wording import headline, percent, ratio

    test, (lower, upper) = results.sizes["test"], results.bounds_log10
    how = (
        "cross-validated"
        if results.folds
        else f"calibrated on {results.sizes['calibration'].speakers:,} others"
    )
    say(
        f"{' + '.join(system.name for system in results.systems)}: {test.same_speaker_trials:,} same-speaker and "
        f"{test.different_speaker_trials:,} different-speaker trials of {count(test.speakers, 'speaker')}, {how}\n"
    )
    show_rows(["", "weighted (95% interval)", "unweighted (95% interval)"], headline(results))
    say(
        f"\nBounds (ELUB): LR from {ratio(lower)} to {ratio(upper)}; log10 LR from {lower:.2f} to {upper:.2f}\n"
    )
    for name in by:
        rows = [
            [g.known, g.questioned + " (either way)" * g.pooled, g.size.speakers]
            + [g.size.same_speaker_trials, g.size.different_speaker_trials]
            + ([f"{f.cllr:.3f}", f"{f.cllr_min:.3f}", percent(f.eer)] if (f := g.figures) else [None] * 3)
            for g in results.groups[name]
        ]
        say(f"By {name}")
        show_rows(["known", "questioned", "speakers", "same", "different", "Cllr", "Cllr_min", "EER"], rows)
        say()
    if results.doubts:
        say("\n  ".join(["Listen again:", *listed(map(str, results.doubts), len(results.doubts), 5)]) + "\n")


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
    of_files = (known, questioned, known_channel, questioned_channel, known_spans, questioned_spans)
    if any(of_files) if score else not (known and questioned):
        raise typer.BadParameter("Give either --score, or both --known and --questioned.")
    import json
    from dataclasses import asdict

    from corpus.cli.output import note, say, show_rows
    from corpus.dataset.reader import Export
    from corpus.models.speaker import load_model
    from corpus.validation.case import CaseFile
    from corpus.validation.compare import compare_files, compare_scores
    from corpus.validation.folder import read_validation, write_comparison
    from corpus.validation.report.wording import ratio

    export = Export(out)
    validated = read_validation(export, validation)
    if known and questioned:
        files = (
            CaseFile(known, known_channel, known_spans),
            CaseFile(questioned, questioned_channel, questioned_spans),
        )
        found = compare_files(export, validated.results, *files, load_model(model))
    else:
        found = compare_scores(validated.results, score or [])
    report, cautions = write_comparison(export, validated, found, validation), validated.results.cautions
    if form is Form.json:
        more = {
            "lr": 10**found.log10_lr,
            "bounded": found.bounded,
            "verbal": found.verbal,
            "cautions": cautions,
        }
        say(json.dumps(asdict(found) | more | {"report": str(report)}, indent=1))
    elif form is Form.csv:
        row = [found.log10_lr, found.unbounded_log10_lr, found.verbal, bool(found.outside)]
        show_rows(["log10_lr", "unbounded_log10_lr", "verbal", "outside"], [row], form)
    else:
        held = f", held at the bound (unbounded: {found.unbounded_log10_lr:.2f})" * found.bounded
        say(f"Likelihood ratio {ratio(found.log10_lr)}: {found.verbal}")
        say(
            f"log10 LR {found.log10_lr:.2f}{held}, from a score of {', '.join(f'{s:g}' for s in found.scores)}\n"
        )
    for line in [*found.outside, *(f"Note: {caution}" for caution in cautions)]:
        note(line)
    (say if form is Form.table else note)(f"Report: {report}")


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
    import json

    from corpus.cli.output import note, say, show_rows
    from corpus.validation.scores import table_metrics

    found = table_metrics(table, weight, log10, sheet_options(column, None, None, None, worksheet, encoding))
    if found.pop("separated", False):
        note("The scores separate the classes, so the calibration comes from the rule of succession.")
    if form is Form.json:
        say(json.dumps(found))
    else:
        show_rows(list(found), [[f"{v:.6g}" if form is Form.table else v for v in found.values()]], form)
