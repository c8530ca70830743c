"""Defines the commands that take calls in: ingest, deliveries, withdraw, import and approve."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpus.cli.options import (
    INTAKE,
    Column,
    Dates,
    Encoding,
    Form,
    Format,
    Mapping,
    Reason,
    SaveMapping,
    Where,
    Worksheet,
    Yes,
    example,
    gather_sheet_options,
    open_corpus,
    parse_where,
)
from corpus.errors import Problems, count

if TYPE_CHECKING:
    from corpus.formats.tables import SheetOptions
    from corpus.intake.importing import Imported
    from corpus.intake.ingest import Ingested
    from corpus.store.corpus import Corpus

app = typer.Typer()

Command = Callable[..., None]


def _reads_sheets(with_dates: bool) -> Callable[[Command], Command]:
    """Gives a command the options on how a sheet is read.

    The command's first two parameters are then the open corpus, and those options with the corpus's region.
    """

    def add_options(command: Command) -> Command:
        def run(
            context: typer.Context,
            column: Column = None,
            mapping: Mapping = None,
            save_mapping: SaveMapping = None,
            dates: Dates = None,
            worksheet: Worksheet = None,
            encoding: Encoding = None,
            **arguments: Any,
        ) -> None:
            corpus = open_corpus(context)
            region = corpus.settings.region
            reading = gather_sheet_options(column, mapping, save_mapping, dates, worksheet, encoding, region)
            command(corpus, reading, **arguments)

        # Typer takes a command's options from its signature.
        context, *shared, _ = inspect.signature(run).parameters.values()
        _, _, *own = inspect.signature(command).parameters.values()
        offered = [option for option in shared if with_dates or option.name != "dates"]
        run.__signature__ = inspect.Signature([context, *own, *offered])  # type: ignore[attr-defined]
        return wraps(command, assigned=("__name__", "__doc__"))(run)

    return add_options


class ChannelA(StrEnum):
    caller = "caller"
    target = "target"


@app.command(
    rich_help_panel=INTAKE,
    epilog=example("corpus ingest calls --sheet calls.csv", "corpus ingest calls --raw alaw,8000,1"),
)
@_reads_sheets(with_dates=True)
def ingest(
    corpus: "Corpus",
    reading: "SheetOptions",
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders to search.")],
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The calls sheet: each file's case, numbers and times."),
    ] = None,
    raw: Annotated[
        str | None,
        typer.Option(
            metavar="LAW,RATE,CHANNELS", help="For files without a header. LAW is alaw, mulaw or s16le."
        ),
    ] = None,
    channel_a: Annotated[
        ChannelA, typer.Option(case_sensitive=False, help="Who is on the first channel.")
    ] = ChannelA.caller,
) -> None:
    """Take recordings in: split, pseudonymise, measure and encrypt them."""
    from corpus.audio.decode import RawFormat
    from corpus.cli.output import note, progress_bar
    from corpus.intake.ingest import ingest

    headerless = RawFormat.parse(raw) if raw else None
    try:
        with progress_bar("Ingesting") as progress:
            result = ingest(corpus, paths, sheet, reading, headerless, channel_a.value, progress)
    except KeyboardInterrupt:
        note("Interrupted. `corpus deliveries` shows what went in, and repeating the command takes the rest.")
        raise
    _report_ingest(result, with_sheet=sheet is not None)
    if result.problems:
        summary = f"{count(len(result.problems), 'problem')} kept files out. Mend, and repeat the command:"
        raise Problems(summary, result.problems)


def _report_ingest(result: "Ingested", with_sheet: bool) -> None:
    from corpus.cli.output import note, say

    for line in result.notes:
        note(line)
    if result.passed_over:
        note(f"Passed over, as documents or desktop litter: {count(result.passed_over, 'file')}.")
    if result.delivery:
        hours = result.seconds / 3600
        length = f"{hours:.1f} hours" if hours >= 1 else f"{result.seconds:,.0f} s"
        sizes = f"{count(result.recordings, 'recording')}, {count(result.sides, 'side')}, {length} of sides"
        say(f"Ingested delivery {result.delivery}: {sizes}.")
    else:
        say("Nothing was added.")
    if result.already_there:
        advice = " `corpus import calls` applies changed rows to them." if with_sheet else ""
        say(f"Skipped, as already there: {count(result.already_there, 'recording')}.{advice}")
    if result.ingested_otherwise:
        note(
            "Not changed, though ingested with another --channel-a or --raw: "
            f"{count(result.ingested_otherwise, 'recording')}. To correct that, `corpus withdraw` the delivery first."
        )


@app.command(rich_help_panel=INTAKE, epilog=example("corpus deliveries"))
def deliveries(context: typer.Context, form: Format = Form.table) -> None:
    """List what each run of ingest brought in."""
    from zoneinfo import ZoneInfo

    from corpus.cli.output import show_rows
    from corpus.records.deliveries import list_deliveries

    corpus = open_corpus(context)
    zone = ZoneInfo(corpus.settings.timezone)
    rows = [
        (d.id, d.time.astimezone(zone), d.member, d.recordings, d.sides, d.worked_on, d.exported)
        for d in list_deliveries(corpus)
    ]
    show_rows(("delivery", "time", "member", "recordings", "sides", "worked_on", "exported"), rows, form)


@app.command(rich_help_panel=INTAKE, epilog=example("corpus withdraw k7mq2xwd"))
def withdraw(
    context: typer.Context,
    ids: Annotated[
        list[str], typer.Argument(metavar="DELIVERY...", help="As `corpus deliveries` lists them.")
    ],
    yes: Yes = False,
) -> None:
    """Undo a mistaken ingest. Its files can be ingested again."""
    from corpus.cli.output import confirm, note, say
    from corpus.records import deliveries

    corpus = open_corpus(context)
    corpus.require_unsealed()
    chosen = deliveries.list_deliveries(corpus, ids)
    for each in chosen:
        note(f"Delivery {each.id} has {count(each.recordings, 'recording')} and {count(each.sides, 'side')}.")
        if each.worked_on:
            note(f"  The annotation of {count(each.worked_on, 'side')} goes with it.")
        if each.exported:
            note(f"  Exports hold {count(each.exported, 'side')} of it, and could no longer be reproduced.")
        if each.without_original:
            note(
                f"  {count(each.without_original, 'side')} cannot be ingested again: the original was erased."
            )
    confirm("Withdraw it?" if len(chosen) == 1 else "Withdraw them?", yes)
    deliveries.withdraw(corpus, chosen)
    say(f"Withdrew {count(sum(each.recordings for each in chosen), 'recording')}.")


imports = typer.Typer(no_args_is_help=True, epilog=example("corpus import labels labels.csv --dry-run"))
app.add_typer(
    imports,
    name="import",
    rich_help_panel=INTAKE,
    help="Take in calls' metadata, labels or spans: all rows, or none.",
)

Sheet = Annotated[Path, typer.Argument(metavar="SHEET", help="CSV, TSV, XLSX or Parquet.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")]
Replace = Annotated[bool, typer.Option("--replace", help="Correct stored values that differ from the sheet.")]
Delivery = Annotated[str | None, typer.Option(metavar="ID", help="Look for files only in this delivery.")]
SkipMissing = Annotated[
    bool, typer.Option("--skip-missing", help="Pass over rows whose file is not in the corpus.")
]


@imports.command(epilog=example("corpus import calls calls.xlsx --dates dmy --dry-run"))
@_reads_sheets(with_dates=True)
def calls(
    corpus: "Corpus",
    reading: "SheetOptions",
    sheet: Sheet,
    dry_run: DryRun = False,
    replace: Replace = False,
    delivery: Delivery = None,
    skip_missing: SkipMissing = False,
) -> None:
    """Add or correct the case, numbers and times of calls that are already ingested."""
    from corpus.intake.import_calls import import_calls
    from corpus.intake.importing import ImportOptions

    options = ImportOptions(dry_run, replace, delivery, skip_missing)
    _report_import(import_calls(corpus, sheet, options, reading), "recording", dry_run)


@imports.command(
    epilog=example("corpus import labels labels.csv", 'corpus import labels l.xlsx --column "Taal=language"')
)
@_reads_sheets(with_dates=False)
def labels(
    corpus: "Corpus",
    reading: "SheetOptions",
    sheet: Sheet,
    dry_run: DryRun = False,
    replace: Replace = False,
    delivery: Delivery = None,
    skip_missing: SkipMissing = False,
) -> None:
    """Set sides' speakers, fields and remarks. With speaker, sex and language, a side is annotated."""
    from corpus.cli.output import progress_bar
    from corpus.intake.import_labels import import_labels
    from corpus.intake.importing import ImportOptions

    options = ImportOptions(dry_run, replace, delivery, skip_missing)
    with progress_bar("Anonymising") as progress:
        result = import_labels(corpus, sheet, options, reading, progress)
    _report_import(result, "side", dry_run)


@imports.command(
    epilog=example(
        "corpus import spans spans.csv",
        "corpus import spans praat/ --tier names --kind anonymise --channel a",
        "corpus import spans interview.rttm --keep suspect",
    )
)
@_reads_sheets(with_dates=False)
def spans(
    corpus: "Corpus",
    reading: "SheetOptions",
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Sheets; or TextGrids, ELAN, Audacity labels and RTTM, also in folders."
        ),
    ],
    tier: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="The tier, speaker or label to take, or a tier's number. Repeat it for more."
        ),
    ] = None,
    kind: Annotated[str | None, typer.Option("--kind", metavar="KIND", help="anonymise or exclude.")] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="a|b", help="The side, where the file does not say.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The voice to keep. All others become exclude spans."),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The recording's file, where the annotation is named otherwise."),
    ] = None,
    dry_run: DryRun = False,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="First remove these sides' spans of the kinds that are imported."),
    ] = False,
    delivery: Delivery = None,
    skip_missing: SkipMissing = False,
) -> None:
    """Add anonymise and exclude spans, from a sheet or from another tool's annotation."""
    from corpus.cli.output import progress_bar
    from corpus.formats.annotations import Choice, parse_kind
    from corpus.formats.cells import parse_channel
    from corpus.intake.import_spans import import_spans
    from corpus.intake.importing import ImportOptions

    choice = Choice(
        tiers=tier or (),
        kind=parse_kind(kind) if kind else None,
        channel=parse_channel(channel) if channel else None,
        keep=keep or (),
        file=file,
    )
    options = ImportOptions(dry_run, replace, delivery, skip_missing)
    with progress_bar("Measuring") as progress:
        result = import_spans(corpus, files, choice, options, reading, progress)
    _report_import(result, "side", dry_run)


def _report_import(result: "Imported", noun: str, dry_run: bool) -> None:
    from corpus.cli.output import note, say

    for line in result.notes:
        note(line)
    if result.replaced:
        say("\n  ".join(["Would replace:" if dry_run else "Replaced:", *result.replaced]))
    verb = "Would change" if dry_run else "Changed"
    unchanged = f"; {result.unchanged:,} already as given" if result.unchanged else ""
    say(f"{verb} {count(result.changed, noun)}{unchanged}.")
    effects = {
        "New speakers": result.new_speakers,
        "Speakers with other labels": result.relabelled_speakers,
        "Sides that become annotated": result.annotated,
        "Sides that must be verified again": result.unverified,
    }
    for what, number in effects.items():
        if number:
            say(f"{what}: {number:,}.")


@app.command(rich_help_panel=INTAKE, epilog=example('corpus approve --reason "checked before delivery"'))
def approve(context: typer.Context, reason: Reason, where: Where = None, yes: Yes = False) -> None:
    """Vouch for annotated sides that were checked elsewhere, so that they can be exported."""
    from corpus.cli.output import confirm, note, progress_bar, say
    from corpus.records import approval

    corpus = open_corpus(context)
    planned = approval.plan_approval(corpus, parse_where(where, corpus))
    if planned.own_work:
        note(f"Left out, as you annotated them yourself: {count(planned.own_work, 'side')}.")
    if planned.sharing_speaker:
        note(
            "Left out, as another side of the recording has the same speaker: "
            f"{count(planned.sharing_speaker, 'side')}. `corpus check` names them."
        )
    if not planned.sides:
        why = " None matches --where." if where else ""
        say(f"No annotated side waits for your approval.{why}")
        return
    have = "has" if planned.without_spans == 1 else "have"
    note(
        f"This passes {count(planned.sides, 'side')} without a second listener. "
        f"{planned.without_spans:,} of them {have} no anonymise span."
    )
    confirm("Approve them?", yes)
    with progress_bar("Anonymising") as progress:
        approval.approve(corpus, planned, reason, progress)
    say(f"Approved {count(planned.sides, 'side')}.")
