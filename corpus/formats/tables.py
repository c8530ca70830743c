"""Reads a user's table as a `Sheet`: CSV, TSV, XLSX or Parquet, told apart by content."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from corpus.errors import BadInput, Problems, count, did_you_mean
from corpus.formats.cells import MAX_SECONDS, Notation, as_words, is_nothing, parse_boolean
from corpus.formats.dates import DateOrder
from corpus.formats.headers import Columns, Layout, Vocabulary, find_layout, header_key
from corpus.formats.text_files import check_shape, decode, read_bytes
from corpus.text import escape_controls

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus.formats.table_parsers import Body, Column, Grid

Parsed = TypeVar("Parsed")
Key = str | int
"""A known column's name, or any column's position."""
Locator = Callable[[list[int]], list[tuple[int, str]]]
"""Says where some items are, as phrases that each come with the first index that they cover."""

NAMED_SINGLY = 5
"""Up to this many items with the same fault get a line each."""

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class SheetOptions:
    """What a user can say about a sheet, where the sheet does not say it itself."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Maps a provider's headers to our columns. A header mapped to "" is passed over."""
    dates: DateOrder | None = None
    worksheet: str | None = None
    encoding: str | None = None
    region: str | None = None
    """The corpus's region. Text that is not Unicode is in its code page, or without one in Windows-1252."""


AS_SAVED = SheetOptions()


def read_sheet(
    path: Path,
    columns: Columns = (),
    required: Iterable[str] = (),
    options: SheetOptions = AS_SAVED,
    by_name: bool = False,
) -> "Sheet":
    """Reads the table in a file, below any title and without empty rows.

    `columns` are found by name in any case and spacing. Every column can also be had by position, which
    serves a matrix, and a list without a header (whose `headers` are all empty).
    For a caller who goes only `by_name`, a row is empty if those columns are, or if it repeats the header.
    """
    return parse_sheet(path.name, read_bytes(path), columns, required, options, by_name)


def parse_sheet(
    name: str,
    data: bytes,
    columns: Columns,
    required: Iterable[str],
    options: SheetOptions,
    by_name: bool = False,
) -> "Sheet":
    """Does what `read_sheet` does, with a file's bytes."""
    vocabulary = Vocabulary(columns, options.columns)
    layouts = [find_layout(grid, vocabulary) for grid in _parse_grids(name, data, options)]
    layout = _choose_layout(name, [layout for layout in layouts if layout.headers], options.worksheet)
    positions = vocabulary.find_positions(name, layout.headers)
    for column in required:
        if column not in positions:
            raise missing_column(name, layout.headers, column)
    width = len(layout.headers)
    check_shape(name, 1, width)
    body = layout.grid.read_body(layout.skip, width)
    empty = {position: [""] for position in range(width)}
    if by_name and positions:
        empty = {position: ["", layout.headers[position]] for position in positions.values()}
    empty |= {position: [""] for position in range(width, body.table.num_columns)}
    return Sheet(name, layout, positions, body.drop_rows(empty))


def is_binary_sheet(data: bytes) -> bool:
    return data.startswith((_PARQUET, *_WORKBOOKS))


def missing_column(name: str, headers: Iterable[str], column: str) -> BadInput:
    """Makes the error for a sheet that lacks a column."""
    found = [f'"{header[:40]}"' for header in headers if header]
    if not found:
        return BadInput(f'{name} has no header row. Add one, with a column "{column}".')
    return BadInput(
        f'{name} has no column "{column}". Its headers are {", ".join(found[:30])}.',
        f'Rename one, or map it with --column "HEADER={column}".',
    )


class Sheet:
    """A table whose parsers note each bad cell and go on, so that `check` can raise them all at once.

    An `index` counts the rows that hold data, from 0. `rows[index]` is the number that the user sees.
    A known column that the sheet lacks reads as empty cells.
    """

    def __init__(self, name: str, layout: Layout, positions: Mapping[str, int], body: "Body") -> None:
        self.name = name
        self.headers = tuple(layout.headers)
        self.rows = body.rows
        self._positions = positions
        self._body = body
        self._separator = layout.grid.separator
        self.places = partial(_locate_rows, name, body.rows)
        self.faults = Faults(self.places)
        for index in body.find_overlong(len(self.headers)):
            self.fault(
                index, "has more cells than the header. Put quotes around a cell that holds a separator."
            )

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    @property
    def unknown(self) -> list[str]:
        """The headers that mean nothing to the caller."""
        known = set(self._positions.values())
        return [header for position, header in enumerate(self.headers) if header and position not in known]

    @property
    def notes(self) -> list[str]:
        """What to tell the user about the columns that were passed over."""
        if not self.unknown:
            return []
        listed = ", ".join(f'"{header}"' for header in self.unknown)
        return [f'{self.name}: not stored, since unknown: {listed}. --column "HEADER=COLUMN" maps a header.']

    @property
    def faulty(self) -> set[int]:
        return self.faults.indexes

    def text(self, key: Key) -> list[str]:
        return self._find_column(key).as_list()

    def column(self, key: Key) -> "pa.ChunkedArray":
        """Gives the same as `text`, for millions of rows."""
        return self._find_column(key).as_arrow()

    def require(self, key: Key) -> list[str]:
        """Gives the same as `text`, and notes each empty cell as a fault."""
        texts = self.text(key)
        for index, text in enumerate(texts):
            if not text:
                self.fault(index, f"{self._name_column(key)} is empty.")
        return texts

    def require_any(self, columns: Iterable[str]) -> None:
        """Refuses a sheet of another kind, which would otherwise be taken in and give nothing."""
        if not any(column in self for column in columns):
            raise BadInput("\n".join([f"{self.name} has no column that this command stores.", *self.notes]))

    def parse(self, key: Key, parser: Callable[[str], Parsed], required: bool = False) -> list[Parsed | None]:
        """Parses each distinct text once. Gives None for an empty cell, and where `parser` raises `BadInput`.

        That is noted as a fault, but for an "NA" in a column that is not `required`.
        """
        texts, codes = self._find_column(key).factorise()
        name = self._name_column(key)
        values: list[Parsed | None] = [None] * len(texts)
        faults = {}
        for code, text in enumerate(texts):
            try:
                if text:
                    values[code] = parser(text)
                elif required:
                    raise BadInput("is empty.")
            except BadInput as error:
                if required or not is_nothing(text):
                    faults[code] = f"{name} {str(error).removeprefix(f'{name} ')}"
        if faults:
            for index, code in enumerate(codes):
                if code in faults:
                    self.fault(index, faults[code])
        return [values[code] for code in codes]

    def words(self, key: Key) -> list[str | None]:
        """Gives free text with single spaces, or None for an empty cell or an "NA"."""
        return self.parse(key, lambda text: None if is_nothing(text) else as_words(text))

    def numbers(self, key: Key, required: bool = True) -> NDArray[np.float64]:
        """Gives NaN for an empty or bad cell. `inf` and `nan` are read as such, and are the caller's to refuse."""
        numbers = self._find_column(key).as_numbers(self._separator)
        if numbers is not None:
            return numbers
        return np.array(self.parse(key, self._infer_notation(key).parse_number, required), dtype=np.float64)

    def seconds(self, key: Key, required: bool = False) -> list[float | None]:
        """Gives times in a recording, which are written as seconds or `mm:ss.fff`."""
        numbers = self._find_column(key).as_numbers(self._separator)
        if numbers is not None and ((numbers >= 0) & (numbers < MAX_SECONDS)).all():
            return list(numbers.tolist())
        return self.parse(key, self._infer_notation(key).parse_seconds, required)

    def booleans(self, key: Key) -> NDArray[np.bool_]:
        """Gives truth values, also from target/nontarget and same/different. An empty cell is a fault."""
        return np.array(self.parse(key, parse_boolean, required=True), dtype=np.bool_)

    def where(self, index: int) -> str:
        return f"{self.name} row {self.rows[index]}"

    def fault(self, index: int, message: str) -> None:
        self.faults.add(index, message)

    def problems(self, among: Iterable[int] | None = None) -> list[str]:
        return self.faults.lines(among)

    def check(self, consequence: str = "") -> None:
        """Raises all the faults that were noted, if there are any."""
        if self.faults:
            summary = f"{self.name} has {count(len(self.faulty), 'bad row')}. {consequence}"
            raise Problems(summary.strip(), self.problems())

    def _find_column(self, key: Key) -> "Column":
        return self._body.column(key if isinstance(key, int) else self._positions.get(key))

    def _name_column(self, key: Key) -> str:
        if isinstance(key, str):
            return key
        return self.headers[key] or f"column {key + 1}"

    def _infer_notation(self, key: Key) -> Notation:
        texts, _ = self._find_column(key).factorise()
        return Notation.infer(texts, self._separator)


class Faults:
    """What is wrong with the items of a file, such as its rows or intervals, by their index."""

    def __init__(self, locate: Locator) -> None:
        self._locate = locate
        self._indexes: defaultdict[str, set[int]] = defaultdict(set)

    def __bool__(self) -> bool:
        return bool(self._indexes)

    @property
    def indexes(self) -> set[int]:
        return set().union(*self._indexes.values())

    def add(self, index: int, message: str) -> None:
        self._indexes[message].add(index)

    def lines(self, among: Iterable[int] | None = None, at_most: int | None = None) -> list[str]:
        """Lists the faults in the file's order. Many items with one fault share a line, which names `at_most`."""
        wanted = self.indexes if among is None else set(among)
        lines = []
        for message, indexes in self._indexes.items():
            found = sorted(indexes & wanted)
            named = found[:at_most]
            more = f" and {len(found) - len(named):,} more" if len(named) < len(found) else ""
            lines += [
                (first, escape_controls(f"{place}{more}: {message}")) for first, place in self._locate(named)
            ]
        return [line for _, line in sorted(lines, key=lambda line: line[0])]


def _locate_rows(name: str, rows: Sequence[int], indexes: list[int]) -> list[tuple[int, str]]:
    if len(indexes) > NAMED_SINGLY:
        return [(indexes[0], f"{name} rows {', '.join(_spell_runs(rows[index] for index in indexes))}")]
    return [(index, f"{name} row {rows[index]}") for index in indexes]


def _spell_runs(numbers: Iterable[int]) -> Iterator[str]:
    """Gives `2-4` and `7` for 2, 3, 4 and 7."""
    for _, run in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)


def _parse_grids(name: str, data: bytes, options: SheetOptions) -> "list[Grid]":
    # This loads Arrow, which a command needs only once it is given a sheet.
    from corpus.formats.table_parsers import parse_delimited, parse_parquet, parse_workbook

    if data.startswith(_PARQUET):
        return [parse_parquet(name, data)]
    if data.startswith(_WORKBOOKS):
        return parse_workbook(name, data)
    return parse_delimited(name, decode(name, data, options.encoding, options.region).encode())


def _choose_layout(name: str, layouts: list[Layout], worksheet: str | None) -> Layout:
    """Chooses among the separators of a text, or the worksheets of a workbook."""
    if not layouts:
        raise BadInput(f"{name} holds no table.")
    if not layouts[0].grid.worksheet:
        return max(layouts, key=lambda layout: layout.merit)
    if worksheet is not None:
        for layout in layouts:
            if header_key(layout.grid.worksheet) == header_key(worksheet):
                return layout
        titles = [layout.grid.worksheet for layout in layouts]
        raise BadInput(f'{name} has no worksheet "{worksheet}". {did_you_mean(worksheet, titles)}')
    # Taking the best of two likely worksheets would lose the other's rows without a word.
    most = max(layout.known for layout in layouts)
    likely = [layout for layout in layouts if 2 * layout.known > most or not most]
    if len(likely) > 1:
        listed = ", ".join(f'"{layout.grid.worksheet}"' for layout in likely)
        raise BadInput(f"{name} has tables on the worksheets {listed}.", "Choose one with --worksheet.")
    return likely[0]
