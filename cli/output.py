"""Prints results to standard output, and progress and messages to standard error. Users' text stays text."""

import csv
import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain, islice

from rich.cells import cell_len

from corpus.cli.options import Form
from corpus.errors import CorpusError
from corpus.parallel import Progress, no_progress
from corpus.text import escape_controls, to_cell

_ROWS_THAT_SET_WIDTHS = 5000
_FREE_TEXT = ("file", "speaker_name", "remarks")
_SECONDS_BETWEEN_DRAWINGS = 0.1
_BOLD = "\x1b[1m{}\x1b[0m"


def say(text: object = "") -> None:
    """Prints a result."""
    print(_escape_lines(text))


def note(text: object) -> None:
    """Prints a message that is no part of the result."""
    sys.stdout.flush()
    print(_escape_lines(text), file=sys.stderr)


def ask(question: str, flag: str) -> str:
    """Asks for one line of answer. `flag` is what a script passes instead."""
    print(escape_controls(question), end=" ", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise CorpusError(f"\nNobody answered, so nothing was changed. In a script, pass {flag}.")
    return answer.strip()


def confirm(question: str, yes: bool) -> None:
    """Asks for agreement unless `yes` gives it, and raises without it."""
    if not yes and ask(f"{question} [y/N]", "--yes").casefold() not in ("y", "yes"):
        raise CorpusError("Nothing was changed.")


def show_rows(columns: Sequence[str], rows: Iterable[Sequence[object]], form: Form = Form.table) -> None:
    """Streams rows, so that a million of them take no more memory than a few."""
    show = {Form.table: _show_table, Form.csv: _show_csv, Form.json: _show_json}[form]
    show(columns, iter(rows))


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """Shows a bar from the first report on, if there is a terminal. The work goes on if that terminal goes."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,  # its thread would keep `parallel.start_processes` from forking
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(description, total=None)
    next_drawing = 0.0

    def report(done: int, total: int) -> None:
        nonlocal next_drawing
        bar.update(task, completed=done, total=total)
        if done == total or time.monotonic() >= next_drawing:
            next_drawing = time.monotonic() + _SECONDS_BETWEEN_DRAWINGS
            with suppress(OSError):
                bar.start()
                bar.refresh()

    try:
        yield report
    finally:
        with suppress(OSError):
            bar.stop()


def _show_csv(columns: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    free = [name in _FREE_TEXT for name in columns]
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [to_cell(cell, free[at]) if isinstance(cell, str) else cell for at, cell in enumerate(row)]
        for row in chain([columns], rows)
    )


def _show_json(columns: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    encode = json.JSONEncoder(default=_spell_for_json).encode
    sys.stdout.write("[")
    for index, row in enumerate(rows):
        separator = ",\n " if index else ""
        sys.stdout.write(separator + encode(dict(zip(columns, row, strict=True))))
    print("]")


def _show_table(columns: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    first = list(islice(rows, _ROWS_THAT_SET_WIDTHS))
    by_column = list(zip(columns, *first, strict=True))
    widths = [max(_measure_width(_spell(value)) for value in values) for values in by_column]
    numeric = [any(type(value) in (int, float) for value in values) for values in by_column]

    def align(row: Sequence[object]) -> str:
        cells = []
        for text, width, to_the_right in zip(map(_spell, row), widths, numeric, strict=True):
            space = " " * (width - _measure_width(text))
            cells.append(space + text if to_the_right else text + space)
        return "  ".join(cells).rstrip()

    header = align(columns)
    print(_BOLD.format(header) if sys.stdout.isatty() else header)
    sys.stdout.writelines(align(row) + "\n" for row in chain(first, rows))
    if not first:
        note("(none)")


def _spell(value: object) -> str:
    if isinstance(value, str):
        return escape_controls(value)
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return escape_controls(str(value))


def _measure_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _spell_for_json(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _escape_lines(text: object) -> str:
    return "\n".join(map(escape_controls, str(text).split("\n")))
