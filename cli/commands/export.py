"""Defines the analysts' commands that choose and export: request new, plan, export, exports and reproduce."""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from corpus.cli.options import ANALYSTS, Form, Format, Out, example, open_corpus

if TYPE_CHECKING:
    from corpus.export.plan import Plan, PlanTable

app = typer.Typer()
request_app = typer.Typer(no_args_is_help=True)
app.add_typer(
    request_app,
    name="request",
    help="Write a request, which states a case's conditions.",
    rich_help_panel=ANALYSTS,
    epilog=example("corpus request new request.toml"),
)

_COSTS = "Conditions, and what each costs"

_Request = Annotated[Path, typer.Argument(metavar="REQUEST", help="A TOML file with the case's conditions.")]
_Like = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The case's recording of that end. It is measured, and not stored."),
]
_Channel = Annotated[str | None, typer.Option(metavar="a|b", help="The speaker's channel in that file.")]
_Spans = Annotated[Path | None, typer.Option(metavar="FILE", help="What to leave out of that file.")]


@request_app.command(
    epilog=example(
        "corpus request new request.toml",
        "corpus request new request.toml --like-questioned call.wav --questioned-channel b",
    )
)
def new(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A new file. Without it, standard output.")
    ] = None,
    like_known: _Like = None,
    known_channel: _Channel = None,
    known_spans: _Spans = None,
    like_questioned: _Like = None,
    questioned_channel: _Channel = None,
    questioned_spans: _Spans = None,
) -> None:
    """Write a commented request from the corpus's own fields, and from the case's recordings if given."""
    from corpus.cli.output import note, say
    from corpus.dataset.reader import Role
    from corpus.errors import BadInput
    from corpus.export.request_template import make_template
    from corpus.validation.case import CaseFile

    given: dict[Role, tuple[Path | None, str | None, Path | None]] = {
        "known": (like_known, known_channel, known_spans),
        "questioned": (like_questioned, questioned_channel, questioned_spans),
    }
    like = {}
    for role, (path, channel, spans) in given.items():
        if path:
            like[role] = CaseFile(path, channel, spans)
        elif channel or spans:
            raise typer.BadParameter(f"--{role}-channel and --{role}-spans go with --like-{role}.")
    if file and file.exists():
        raise BadInput(f"{file} already exists, and is never overwritten. Name a new file.")
    text = make_template(open_corpus(context), like)
    if file is None:
        say(text.rstrip())
        return
    with file.open("x", encoding="utf-8") as opened:
        opened.write(text)
    note(f"Wrote {file}. Edit it, and then: corpus plan {file}")


@app.command(rich_help_panel=ANALYSTS, epilog=example("corpus plan request.toml"))
def plan(context: typer.Context, request: _Request, form: Format = Form.table) -> None:
    """Show what a request would give and what each condition costs, writing nothing."""
    import json

    from corpus.cli.output import say, show_rows
    from corpus.export import plan as planning
    from corpus.subsets.diagnostics import Unmet

    try:
        result = planning.make_plan(open_corpus(context), request)
    except Unmet as unmet:
        if form is Form.table:
            _show_table(_COSTS, planning.tabulate_costs(unmet.costs))
        raise
    tables = {
        "costs": planning.tabulate_costs(result.costs),
        "balance": planning.tabulate_balance(result.selection),
        "linked": planning.tabulate_linked(result.selection),
        "subsets": planning.tabulate_subsets(result.selection),
    }
    if form is Form.json:
        records = {name: table.to_records() for name, table in tables.items()}
        say(json.dumps({**records, "warnings": result.warnings}, indent=1))
    elif form is Form.csv:
        show_rows(tables["subsets"].columns, tables["subsets"].rows, form)
    else:
        _show_table(_COSTS, tables["costs"])
        _show_table("Balance (smd: standardised mean difference)", tables["balance"])
        _show_table("Speakers who share a number or handset", tables["linked"])
        _show_table("Subsets", tables["subsets"])
    _warn(result)


@app.command(
    rich_help_panel=ANALYSTS,
    epilog=example("corpus export request.toml out --audio", "corpus export request.toml out --also csv"),
)
def export(
    context: typer.Context,
    request: _Request,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")],
    audio: Annotated[bool, typer.Option("--audio", help="Write the anonymised audio too.")] = False,
    also: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMATS", help="Further formats, with commas: csv, kaldi, textgrid, rttm."),
    ] = None,
    recipient: Annotated[
        str, typer.Option("--for", metavar="NAME", help="Who gets it. This is logged, and not exported.")
    ] = "",
) -> None:
    """Write a request's calibration, test and reference sets, with their trials, to a folder."""
    from corpus.cli.output import note, progress_bar, show_rows
    from corpus.export import write
    from corpus.export.plan import tabulate_subsets

    corpus = open_corpus(context)
    with progress_bar("Exporting") as progress:
        written = write.export(
            corpus, request, out, audio=audio, also=also or (), recipient=recipient, progress=progress
        )
    subsets = tabulate_subsets(written.plan.selection)
    show_rows(subsets.columns, subsets.rows)
    _warn(written.plan)
    if out.resolve().is_relative_to(corpus.folder.resolve()):
        note("Warning: An export is not encrypted. Move it out of the corpus's folder before you copy that.")
    note(f"Wrote export {written.manifest.export} to {out}. Its datasheet is {out / 'README.md'}.")


@app.command(rich_help_panel=ANALYSTS, epilog=example("corpus exports"))
def exports(context: typer.Context, form: Format = Form.table) -> None:
    """List what left the corpus, for whom and why, and how many of its sides have changed since."""
    from dataclasses import astuple, fields

    from corpus.cli.advice import warn_of_exports
    from corpus.cli.output import show_rows
    from corpus.export.history import Exported, list_exports

    found = list_exports(open_corpus(context))
    show_rows([field.name for field in fields(Exported)], map(astuple, found), form)
    warn_of_exports(found)


@app.command(rich_help_panel=ANALYSTS, epilog=example("corpus reproduce out"))
def reproduce(context: typer.Context, out: Out) -> None:
    """Check an export against its manifest, and whether the corpus still gives the same selection."""
    from corpus.cli.output import progress_bar, say
    from corpus.export import reproduce as reproducing

    corpus = open_corpus(context)
    with progress_bar("Checking files") as progress:
        result = reproducing.reproduce(corpus, out, progress)
    _show_findings("The folder is not as it was exported:", result.faults)
    if not result.faults:
        say("The folder is as it was exported.")
    _show_findings("The corpus no longer gives it:", result.differences)
    if not result.differences:
        say("The corpus still gives the same selection.")
    _show_findings("Since the export:", result.causes)
    if not result.same:
        raise typer.Exit(1)


def _show_findings(heading: str, findings: tuple[str, ...]) -> None:
    from corpus.cli.output import say

    if findings:
        say(heading + "\n" + indent("\n".join(findings), "  "))


def _show_table(title: str, table: "PlanTable") -> None:
    from corpus.cli.output import say, show_rows

    if table.rows:
        say(title)
        show_rows(table.columns, table.rows)
        say()


def _warn(result: "Plan") -> None:
    from corpus.cli.output import note

    for warning in result.warnings:
        note(f"Warning: {warning}")
