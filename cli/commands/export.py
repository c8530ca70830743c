"""plan, export, exports and reproduce."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corpus.cli.options import ANALYSTS, Form, Format, example, open_corpus

if TYPE_CHECKING:
    from corpus.export.plan import Plan, Section

app = typer.Typer()
request = typer.Typer(no_args_is_help=True)
app.add_typer(
    request,
    name="request",
    help="Write a request, which states a case's conditions.",
    rich_help_panel=ANALYSTS,
    epilog=example("corpus request new request.toml"),
)

_Like = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The case's recording of that end. It is measured, and not stored."),
]
_Channel = Annotated[str | None, typer.Option(metavar="a|b", help="The speaker's channel in that file.")]
_Spans = Annotated[Path | None, typer.Option(metavar="FILE", help="What to leave out of that file.")]


@request.command(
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
    from corpus.export.request_template import request_template
    from corpus.validation.case import CaseFile

    given: dict[Role, tuple[Path | None, str | None, Path | None]] = {
        "known": (like_known, known_channel, known_spans),
        "questioned": (like_questioned, questioned_channel, questioned_spans),
    }
    for role, (path, channel, spans) in given.items():
        if (channel or spans) and not path:
            raise typer.BadParameter(f"--{role}-channel and --{role}-spans go with --like-{role}.")
    like = {role: CaseFile(path, channel, spans) for role, (path, channel, spans) in given.items() if path}
    if file and file.exists():
        raise BadInput(f"{file} already exists, and is never overwritten. Name a new file.")
    text = request_template(open_corpus(context), like)
    if file is None:
        return say(text.rstrip())
    with file.open("x", encoding="utf-8") as opened:
        opened.write(text)
    return note(f"Wrote {file}. Edit it, and then: corpus plan {file}")


Request = Annotated[Path, typer.Argument(metavar="REQUEST", help="A TOML file with the case's conditions.")]


@app.command(rich_help_panel=ANALYSTS, epilog=example("corpus plan request.toml"))
def plan(context: typer.Context, request: Request, form: Format = Form.table) -> None:
    """Show what a request would give and what each condition costs, writing nothing."""
    import json

    from corpus.cli.output import say, show_rows
    from corpus.export import plan as planning
    from corpus.export import plan as report
    from corpus.subsets.selection import Unmet

    try:
        result = planning.plan(open_corpus(context), request)
    except Unmet as unmet:
        if form is Form.table:
            _show("Conditions, and what each costs", report.cost_section(unmet.costs))
        raise
    sections = {
        "costs": ("Conditions, and what each costs", report.cost_section(result.costs)),
        "balance": ("Balance (smd: standardised mean difference)", report.balance_section(result.selection)),
        "linked": ("Speakers who share a number or handset", report.linked_section(result.selection)),
        "subsets": ("Subsets", subsets := report.subset_section(result.selection)),
    }
    if form is Form.json:
        records = {name: section.records() for name, (_, section) in sections.items()}
        say(json.dumps({**records, "warnings": result.warnings}, indent=1))
    elif form is Form.csv:
        show_rows(subsets.columns, subsets.rows, form)
    else:
        for title, section in sections.values():
            _show(title, section)
    _warn(result)


@app.command(
    rich_help_panel=ANALYSTS,
    epilog=example("corpus export request.toml out --audio", "corpus export request.toml out --also csv"),
)
def export(
    context: typer.Context,
    request: Request,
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
    from corpus.export import plan as report
    from corpus.export import write as exporting

    corpus = open_corpus(context)
    with progress_bar("Exporting") as progress:
        written = exporting.export(
            corpus, request, out, audio=audio, also=also or (), recipient=recipient, progress=progress
        )
    subsets = report.subset_section(written.plan.selection)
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
def reproduce(
    context: typer.Context, out: Annotated[Path, typer.Argument(metavar="OUT", help="An export's folder.")]
) -> None:
    """Check an export against its manifest, and whether the corpus still gives the same selection."""
    from textwrap import indent

    from corpus.cli.output import progress_bar, say
    from corpus.export import reproduce as reproducing

    corpus = open_corpus(context)
    with progress_bar("Checking files") as progress:
        result = reproducing.reproduce(corpus, out, progress)
    for lines, otherwise, heading in (
        (result.faults, "The folder is as it was exported.", "The folder is not as it was exported:"),
        (result.differences, "The corpus still gives the same selection.", "The corpus no longer gives it:"),
        (result.causes, "", "Since the export:"),
    ):
        if lines or otherwise:
            say("\n".join([heading, *(indent(line, "  ") for line in lines)]) if lines else otherwise)
    if not result.same:
        raise typer.Exit(1)


def _show(title: str, section: "Section") -> None:
    from corpus.cli.output import say, show_rows

    if section.rows:
        say(title)
        show_rows(section.columns, section.rows)
        say()


def _warn(result: "Plan") -> None:
    from corpus.cli.output import note

    for warning in result.warnings:
        note(f"Warning: {warning}")
