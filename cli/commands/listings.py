"""Defines the commands that look at a corpus: fields, status, sides, speakers and tabulate."""

import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corpus.cli.options import EVERYONE, Form, Format, Where, example, open_corpus, parse_where
from corpus.errors import count

if TYPE_CHECKING:
    from corpus.records.listings import Overview
    from corpus.store.corpus import Corpus

Reveal = Annotated[
    bool, typer.Option("--reveal", help="Add what identifies: names, files, remarks. It is logged.")
]

_MAIN_LABELS = ("side", "channel", "state", "case", "speaker", "sex", "language")
_MAIN_MEASURES = ("seconds", "net_seconds", "snr_db")
_LONGEST_BAR = 40  # characters

app = typer.Typer()
fields = typer.Typer(no_args_is_help=True, help="Show the fields of sides and speakers, or change them.")
app.add_typer(fields, name="fields", rich_help_panel=EVERYONE, epilog=example("corpus fields show"))


@fields.command(epilog=example("corpus fields show --all"))
def show(
    context: typer.Context,
    everything: Annotated[
        bool, typer.Option("--all", help="Also the columns and measures that every side has.")
    ] = False,
    form: Format = Form.table,
) -> None:
    """List the fields, with their types and values."""
    from corpus.cli.output import show_rows

    declared = open_corpus(context).fields
    shown = declared.columns.values() if everything else declared
    rows = ((f.name, f.owner, f.type, ", ".join(f.values) or None, f.help or None) for f in shown)
    show_rows(["field", "of", "type", "values", "help"], rows, form)


@fields.command(epilog=example("corpus fields apply fields.toml"))
def apply(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="All of the laboratory's own fields, not only the new ones.")],
) -> None:
    """Make the fields the default set plus a file's. No label is ever lost."""
    from corpus.cli.output import say
    from corpus.formats.fields_file import read_fields
    from corpus.store.migrate import apply_fields

    changes = apply_fields(open_corpus(context), read_fields(file))
    lines = [f"{kind.capitalize()}: {', '.join(names)}." for kind, names in changes.items() if names]
    say("\n".join(lines) or "The fields were already so.")


@app.command(rich_help_panel=EVERYONE, epilog=example("corpus status"))
def status(context: typer.Context, form: Format = Form.table) -> None:
    """Show how much the corpus holds, and how far annotation has come."""
    from corpus.cli.advice import advise_backup
    from corpus.cli.output import note, say, show_rows
    from corpus.records.listings import load_overview

    corpus = open_corpus(context)
    overview = load_overview(corpus)
    if form is Form.json:
        facts = {"name": corpus.settings.name, "sealed": corpus.sealed, **asdict(overview)}
        say(json.dumps(facts, indent=1, default=str))
    else:
        if form is Form.table:
            say(f"{_describe_size(corpus, overview)}\n")
        rows = [(state, *asdict(tally).values()) for state, tally in overview.states.items()]
        show_rows(["state", "sides", "speakers", "hours", "net_hours"], rows, form)
        if form is Form.table:
            _report_special_cases(overview)
    if overview.unswept:
        note(
            "An erasure or the sealing was interrupted, and data may be left on the disk. Repeat that command."
        )
    if overview.one_key_no_backup:
        advise_backup(corpus)


def _describe_size(corpus: "Corpus", overview: "Overview") -> str:
    title = corpus.settings.name
    if corpus.sealed:
        title += ", sealed"
    if corpus.settings.solo:
        title += ", solo"
    return (
        f"{title}: {count(overview.recordings, 'recording')} in {count(overview.cases, 'case')}, "
        f"{count(overview.speakers, 'speaker')}, {count(overview.exports, 'export')}, "
        f"{count(overview.members, 'member')}"
    )


def _report_special_cases(overview: "Overview") -> None:
    from corpus.cli.output import say

    if overview.silent_sides:
        say(f"Silent sides (see `corpus sides --flagged`): {overview.silent_sides}")
    if overview.restricted_speakers:
        say(f"Restricted speakers: {overview.restricted_speakers}")
    if overview.held_sides:
        say(f"Held sides (see `corpus restrict --held`): {overview.held_sides}")
    if overview.last_backup:
        say(f"Last backup: {overview.last_backup:%Y-%m-%d %H:%M}")


@app.command(
    rich_help_panel=EVERYONE, epilog=example('corpus sides --where language=tur --where "net_seconds>=30"')
)
def sides(
    context: typer.Context,
    where: Where = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="LIST", help="Columns, with commas, or `all`. CSV and JSON have all by default."
        ),
    ] = None,
    flagged: Annotated[
        bool,
        typer.Option("--flagged", help="Only sides that are silent, or whose file ingest found fault with."),
    ] = False,
    reveal: Reveal = False,
    form: Format = Form.table,
) -> None:
    """List sides, with their labels and measures."""
    from corpus.cli.output import show_rows
    from corpus.records.listings import REVEALED, list_sides

    corpus = open_corpus(context)
    wanted = parse_where(where, corpus)
    names = []  # none stands for all
    if columns is None and form is Form.table:
        names = [*_MAIN_LABELS, *_MAIN_MEASURES, *(condition.column for condition in wanted)]
    elif columns is not None and columns != "all":
        typed = [name.strip() for name in columns.split(",")]
        identifying = [name for name in typed if name in REVEALED]
        if identifying and not reveal:
            raise typer.BadParameter(f"{identifying[0]} is shown only with --reveal.")
        names = [name if name in REVEALED else corpus.fields.column(name).name for name in typed]
    listing = list_sides(corpus, wanted, list(dict.fromkeys(names)), reveal, flagged)
    show_rows(listing.columns, listing.rows, form)


speakers = typer.Typer()
app.add_typer(
    speakers, name="speakers", rich_help_panel=EVERYONE, epilog=example("corpus speakers --duplicates")
)


@speakers.callback(invoke_without_command=True)
def show_speakers(
    context: typer.Context,
    where: Where = None,
    duplicates: Annotated[
        bool,
        typer.Option("--duplicates", help="Speakers who share a number or handset, and may be one person."),
    ] = False,
    reveal: Reveal = False,
    form: Format = Form.table,
) -> None:
    """List speakers, or merge two that are one person."""
    if context.invoked_subcommand:
        return
    if duplicates and (where or reveal):
        raise typer.BadParameter("--duplicates takes neither --where nor --reveal.")
    from corpus.cli.output import show_rows
    from corpus.records.listings import list_duplicates, list_speakers

    corpus = open_corpus(context)
    wanted = parse_where(where, corpus)
    listing = list_duplicates(corpus) if duplicates else list_speakers(corpus, wanted, reveal)
    show_rows(listing.columns, listing.rows, form)


@speakers.command(epilog=example("corpus speakers merge 482913 730164"))
def merge(
    context: typer.Context,
    kept: Annotated[str, typer.Argument(metavar="A", help="The speaker who stays.")],
    merged: Annotated[str, typer.Argument(metavar="B", help="The speaker whose sides become A's.")],
    reason: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="Vouch for the merge as a manager: B's verified sides can still be exported, as `approved`.",
        ),
    ] = None,
) -> None:
    """Make two speakers one, across cases too. Someone else then verifies B's sides again."""
    from corpus.cli.output import progress_bar, say
    from corpus.records.merging import merge_speakers

    corpus = open_corpus(context)
    with progress_bar("Anonymising") as progress:
        result = merge_speakers(corpus, kept, merged, reason, progress)
    say(f"Speaker {merged} is now {kept}, who gained {count(result.moved, 'side')}.")
    if not result.verified:
        return
    verified = count(result.verified, "side")
    if reason:
        say(f"Now approved, on your word: {verified}.")
    elif corpus.settings.solo:
        say(f"To be verified again, or approved: {verified}.")
    else:
        say(f"To be verified again by someone else, or approved by a manager: {verified}.")


@app.command(
    rich_help_panel=EVERYONE,
    epilog=example(
        "corpus tabulate language proficiency", "corpus tabulate net_seconds", "corpus tabulate sides"
    ),
)
def tabulate(
    context: typer.Context,
    field: Annotated[
        str, typer.Argument(metavar="FIELD", help='For the rows: a field, a measure, or "sides" per speaker.')
    ],
    other: Annotated[str | None, typer.Argument(metavar="FIELD", help="For the columns.")] = None,
    where: Where = None,
    speakers: Annotated[bool, typer.Option("--speakers", help="Count speakers instead of sides.")] = False,
    form: Format = Form.table,
) -> None:
    """Draw a histogram of one field, or a cross-table of two."""
    from corpus.cli.output import show_rows
    from corpus.records.tabulate import tabulate

    corpus = open_corpus(context)
    names = [field, other] if other else [field]
    table = tabulate(corpus, names, parse_where(where, corpus), speakers)
    columns = [table.field, *table.columns, "total" if other else table.unit]
    rows: list[list[object]] = [
        [label, *cells, total]
        for label, cells, total in zip(table.rows, table.cells, table.row_totals, strict=True)
    ]
    if form is Form.table:
        rows.append(["total", *table.column_totals, table.total])
        if not other:
            columns.append("")
            for row, bar in zip(rows, _draw_bars([*table.row_totals, 0]), strict=True):  # none for the total
                row.append(bar)
    show_rows(columns, rows, form)


def _draw_bars(counts: list[int]) -> list[str]:
    block = "█" if sys.stdout.encoding.casefold().startswith("utf") else "#"
    largest = max(*counts, 1)
    return [block * math.ceil(number * _LONGEST_BAR / largest) for number in counts]
