"""Results to standard output; progress and messages to standard error. Users' text stays text."""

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
from corpus.text import printable, to_cell

_ROWS_THAT_SET_WIDTHS = 5000
_FREE_TEXT = ("file", "speaker_name", "remarks")
_SECONDS_BETWEEN_DRAWINGS = 0.1


def say(text: object = "") -> None:
    print(_lines(text))


def note(text: object) -> None:
    sys.stdout.flush()
    print(_lines(text), file=sys.stderr)


def ask(question: str, flag: str) -> str:
    """One line of answer. `flag` is what a script passes instead."""
    print(printable(question), end=" ", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        raise CorpusError(f"\nNobody answered, so nothing was changed. In a script, pass {flag}.")
    return answer.strip()


def confirm(question: str, yes: bool) -> None:
    """Returns only if the user agrees."""
    if not yes and ask(f"{question} [y/N]", "--yes").casefold() not in ("y", "yes"):
        raise CorpusError("Nothing was changed.")


def show_rows(columns: Sequence[str], rows: Iterable[Sequence[object]], form: Form = Form.table) -> None:
    """Streams rows, so that a million of them take no more memory than a few."""
    if form is Form.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        free = [name in _FREE_TEXT for name in columns]
        writer.writerows(
            [to_cell(cell, free[at]) if isinstance(cell, str) else cell for at, cell in enumerate(row)]
            for row in chain([columns], rows)
        )
    elif form is Form.json:
        encode = json.JSONEncoder(default=_json_value).encode
        sys.stdout.write("[")
        for index, row in enumerate(rows):
            sys.stdout.write((",\n " if index else "") + encode(dict(zip(columns, row, strict=True))))
        print("]")
    else:
        _show_table(columns, iter(rows))


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """A bar that appears at the first report, and only on a terminal. The work goes on if that terminal goes."""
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
        auto_refresh=False,  # its thread would keep `parallel.processes` from forking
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


def _show_table(columns: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    first = list(islice(rows, _ROWS_THAT_SET_WIDTHS))
    by_column = list(zip(columns, *first, strict=True))
    widths = [max(_width(_cell(value)) for value in values) for values in by_column]
    numeric = [any(type(value) in (int, float) for value in values) for values in by_column]

    def line(row: Sequence[object]) -> str:
        cells = []
        for value, width, right in zip(row, widths, numeric, strict=True):
            text = _cell(value)
            space = " " * (width - _width(text))
            cells.append(space + text if right else text + space)
        return "  ".join(cells).rstrip()

    print(f"\x1b[1m{line(columns)}\x1b[0m" if sys.stdout.isatty() else line(columns))
    sys.stdout.writelines(line(row) + "\n" for row in chain(first, rows))
    if not first:
        note("(none)")


def _cell(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return printable(str(value))


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _json_value(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _lines(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))
