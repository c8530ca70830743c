"""Declares the panels of --help and the options that several commands share, and turns those into values."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from corpus.fields.conditions import Condition
    from corpus.formats.tables import SheetOptions
    from corpus.store.corpus import Corpus

START = "Start here"
EVERYONE = "Everyone: look at the corpus"
INTAKE = "Data managers: take calls in"
ANNOTATORS = "Annotators"
ANALYSTS = "Analysts: choose and export"
VALIDATION = "Analysts: validate on an export"
CUSTODY = "Data managers: look after the corpus"
PANELS = (START, EVERYONE, INTAKE, ANNOTATORS, ANALYSTS, VALIDATION, CUSTODY)


class Form(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


Format = Annotated[Form, typer.Option("--format", case_sensitive=False, help="How to print the result.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is kept, encrypted, with the log entry.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="COND",
        help='Only sides that match, as in language=tur,nld-t or "net_seconds>=30". Repeat it for more.',
    ),
]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="An export's folder.")]
Model = Annotated[
    str,
    typer.Option(
        "--model",
        metavar="M",
        help="baseline, a WeSpeaker-style .onnx file, or module:function for any model in Python.",
    ),
]

_sheet_option = partial(typer.Option, rich_help_panel="Reading the sheet")
Column = Annotated[
    list[str] | None,
    _sheet_option(
        "--column",
        metavar="HEADER=COLUMN",
        help='What a header means, as in "A-number=calling_number". Repeat it for more.',
    ),
]
Mapping = Annotated[
    Path | None, _sheet_option("--mapping", metavar="FILE", help="Headers saved by --save-mapping.")
]
SaveMapping = Annotated[
    Path | None,
    _sheet_option("--save-mapping", metavar="FILE", help="Save the mapped headers for next time."),
]
Dates = Annotated[
    Order | None,
    _sheet_option(
        "--dates",
        case_sensitive=False,
        help="The order of day, month and year, where the dates do not show it.",
    ),
]
Worksheet = Annotated[
    str | None, _sheet_option("--worksheet", metavar="NAME", help="Which worksheet of a workbook.")
]
Encoding = Annotated[
    str | None,
    _sheet_option(
        "--encoding",
        metavar="NAME",
        help="Such as cp1254, for text that is neither Unicode nor in the region's code page.",
    ),
]

_work_option = partial(typer.Option, rich_help_panel="Spreading the work")
Scheduler = Annotated[
    str | None,
    _work_option(
        "--scheduler",
        metavar="ADDRESS",
        help="Use this Dask cluster. Its workers must find the export at the same path.",
    ),
]
Jobs = Annotated[
    int | None,
    _work_option(
        "--jobs", "-j", min=1, max=4096, metavar="N", help="Sides at a time. Otherwise one on each core."
    ),
]


def example(*commands: str) -> str:
    """Makes a command's epilog."""
    return "\n\n".join(f"Example: {command}" for command in commands)


def find_corpus_folder(context: typer.Context) -> Path:
    """Finds the corpus that `-C`, CORPUS_DIR or the working folder names."""
    from corpus.store.settings import find_folder

    return find_folder(context.find_root().params["directory"])


def open_corpus(context: typer.Context) -> "Corpus":
    """Opens the corpus until the command ends."""
    from corpus.store.corpus import Corpus

    return context.with_resource(Corpus.open(find_corpus_folder(context)))


def parse_where(where: list[str] | None, corpus: "Corpus") -> list["Condition"]:
    from corpus.fields.conditions import parse_condition

    return [parse_condition(text, corpus.fields) for text in where or ()]


def gather_sheet_options(
    column: list[str] | None,
    mapping: Path | None,
    save_mapping: Path | None,
    dates: Order | None,
    worksheet: str | None,
    encoding: str | None,
    region: str | None = None,
) -> "SheetOptions":
    """Gathers the options for reading a sheet, and saves its mapping if that was asked for."""
    from corpus.formats.headers import parse_mapping, read_mapping, write_mapping
    from corpus.formats.tables import SheetOptions

    columns = read_mapping(mapping, region) if mapping else {}
    columns |= parse_mapping(column or ())
    if save_mapping:
        write_mapping(save_mapping, columns, region)
    return SheetOptions(columns, dates.value if dates else None, worksheet, encoding, region)
