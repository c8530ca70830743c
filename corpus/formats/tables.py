"""The one reader of tables: CSV, TSV, XLSX and Parquet, told apart by content."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from corpus.errors import BadInput, Problems, count, did_you_mean
from corpus.formats.cells import Notation, as_words, is_nothing, parse_boolean
from corpus.formats.grid import (
    Body,
    Grid,
    as_arrow,
    as_list,
    as_numpy,
    delimited_grids,
    parquet_grid,
    workbook_grids,
)
from corpus.formats.headers import Columns, Layout, Vocabulary, find_layout, header_key
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.formats.text_files import check_shape, decode, read_bytes
from corpus.text import MARK, from_cell, printable

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

RowLocator = Callable[[list[int]], list[tuple[int, str]]]
"""Words for where some items are, each with the first index that it covers."""

NAMED_SINGLY = 5


class Faults:
    def __init__(self, places: RowLocator) -> None:
        self._places = places
        self._indexes: defaultdict[str, set[int]] = defaultdict(set)

    def __bool__(self) -> bool:
        return bool(self._indexes)

    def add(self, index: int, message: str) -> None:
        self._indexes[message].add(index)

    @property
    def indexes(self) -> set[int]:
        return set().union(*self._indexes.values())

    def lines(self, among: Iterable[int] | None = None, at_most: int | None = None) -> list[str]:
        """In the order of the file. Many items with one fault share a line, which names `at_most` of them."""
        wanted = self.indexes if among is None else set(among)
        lines = []
        for message, indexes in self._indexes.items():
            named = (found := sorted(indexes & wanted))[:at_most]
            more = f" and {len(found) - len(named):,} more" if len(named) < len(found) else ""
            lines += [(first, printable(f"{place}{more}: {message}")) for first, place in self._places(named)]
        return [line for _, line in sorted(lines, key=lambda line: line[0])]


def row_places(name: str, rows: Sequence[int], indexes: list[int]) -> list[tuple[int, str]]:
    if len(indexes) > NAMED_SINGLY:
        return [(indexes[0], f"{name} rows {', '.join(_runs(rows[index] for index in indexes))}")]
    return [(index, f"{name} row {rows[index]}") for index in indexes]


def _runs(numbers: Iterable[int]) -> Iterator[str]:
    for _, run in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)


Parsed = TypeVar("Parsed")
Key = str | int
"""A known column's name, or any column's position."""


class Sheet:
    """Parsers note each bad cell and go on; `check` then raises them all at once.

    An `index` counts the rows that hold data, from 0. `rows[index]` is the number that the user sees.
    A known column that the sheet lacks reads as empty cells. A cell that `to_cell` marked reads as its text.
    """

    def __init__(
        self, name: str, headers: Sequence[str], positions: Mapping[str, int], body: Body, separator: str = ""
    ) -> None:
        self.name = name
        self.headers = tuple(headers)
        self.rows = body.rows
        self._positions = positions
        self._columns = body.columns
        self._separator = separator
        self.places = partial(row_places, name, body.rows)
        self.faults = Faults(self.places)
        for index in body.overlong:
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
        return [header for index, header in enumerate(self.headers) if header and index not in known]

    @property
    def notes(self) -> list[str]:
        """What to tell the user about the columns that were passed over."""
        if not (unknown := self.unknown):
            return []
        listed = ", ".join(f'"{header}"' for header in unknown)
        return [f'{self.name}: not stored, since unknown: {listed}. --column "HEADER=COLUMN" maps a header.']

    def header(self, key: Key) -> str:
        if isinstance(key, str):
            return key
        return self.headers[key] or f"column {key + 1}"

    def text(self, key: Key) -> list[str]:
        return _unmarked(as_list(self._stored(key)))

    def column(self, key: Key) -> "pa.ChunkedArray":
        """The same as `text`, for millions of rows."""
        import pyarrow.compute as pc

        column = as_arrow(self._stored(key))
        if pc.any(pc.starts_with(column, MARK)).as_py():
            return as_arrow(self.text(key))
        return column

    def require(self, key: Key) -> list[str]:
        """The same as `text`, where an empty cell is a fault."""
        texts = self.text(key)
        if "" in texts:
            for index in (index for index, text in enumerate(texts) if not text):
                self.fault(index, f"{self.header(key)} is empty.")
        return texts

    def require_any(self, columns: Iterable[str]) -> None:
        """A sheet of another kind would otherwise be taken in, and give nothing."""
        if not any(column in self for column in columns):
            raise BadInput("\n".join([f"{self.name} has no column that this command stores.", *self.notes]))

    def parse(self, key: Key, parser: Callable[[str], Parsed], required: bool = False) -> list[Parsed | None]:
        """None for a bad cell, an empty one or an "NA". `parser` sees each text once, and may raise `BadInput`."""
        distinct, codes = self._coded(key)
        name, values, faults = self.header(key), list[Parsed | None](), {}
        for code, text in enumerate(distinct):
            try:
                if required and not text:
                    raise BadInput("is empty.")
                values.append(parser(text) if text else None)
            except BadInput as error:
                values.append(None)
                if required or not is_nothing(text):
                    faults[code] = str(error) if str(error).startswith(f"{name} ") else f"{name} {error}"
        if faults:
            for index, code in enumerate(codes):
                if code in faults:
                    self.fault(index, faults[code])
        return list(map(values.__getitem__, codes)) if len(values) < len(codes) else values

    def words(self, key: Key) -> list[str | None]:
        """Free text with single spaces, or None for an empty cell or an "NA"."""
        return self.parse(key, lambda text: None if is_nothing(text) else as_words(text))

    def numbers(self, key: Key, required: bool = True) -> "NDArray[np.float64]":
        """NaN for an empty or bad cell. `inf` and `nan` are read as such, and are the caller's to refuse."""
        import numpy as np

        if (numbers := self._plain_numbers(key)) is not None:
            return numbers
        return np.array(self.parse(key, self._notation(key).number, required), dtype=np.float64)

    def seconds(self, key: Key, required: bool = False) -> list[float | None]:
        """Times in a recording, as seconds or `mm:ss.fff`."""
        numbers = self._plain_numbers(key)
        if numbers is not None and ((numbers >= 0) & (numbers < 1e9)).all():
            return list(numbers.tolist())
        return self.parse(key, self._notation(key).seconds, required)

    def booleans(self, key: Key) -> "NDArray[np.bool_]":
        """Also reads target/nontarget and same/different. An empty cell is a fault."""
        import numpy as np

        return np.array(self.parse(key, parse_boolean, required=True), dtype=np.bool_)

    def where(self, index: int) -> str:
        return f"{self.name} row {self.rows[index]}"

    def fault(self, index: int, message: str) -> None:
        self.faults.add(index, message)

    @property
    def faulty(self) -> set[int]:
        return self.faults.indexes

    def problems(self, among: Iterable[int] | None = None) -> list[str]:
        return self.faults.lines(among)

    def check(self, consequence: str = "") -> None:
        if self.faults:
            summary = f"{self.name} has {count(len(self.faulty), 'bad row')}. {consequence}"
            raise Problems(summary.strip(), self.problems())

    def _stored(self, key: Key) -> "list[str] | pa.ChunkedArray":
        position = key if isinstance(key, int) else self._positions.get(key)
        return [""] * len(self) if position is None else self._columns[position]

    def _coded(self, key: Key) -> tuple[list[str], list[int]]:
        """The distinct texts in order of appearance, and which of them each row holds."""
        if isinstance(key, str) and key not in self:
            return [""][: len(self)], [0] * len(self)
        if isinstance(column := self._stored(key), list):
            codes = {text: code for code, text in enumerate(dict.fromkeys(column))}
            return _unmarked(list(codes)), list(map(codes.__getitem__, column))
        coded = as_arrow(column).dictionary_encode().combine_chunks()
        return _unmarked(coded.dictionary.to_pylist()), as_numpy(coded.indices).tolist()

    def _notation(self, key: Key) -> Notation:
        return Notation.of(self._coded(key)[0], self._separator)

    def _plain_numbers(self, key: Key) -> "NDArray[np.float64] | None":
        """A large column at once, if every cell is a number with the same decimal mark."""
        if isinstance(column := self._stored(key), list) or column.null_count:
            return None
        import pyarrow as pa
        import pyarrow.compute as pc

        if not (pa.types.is_float64(column.type) or pa.types.is_integer(column.type)):
            column = as_arrow(column)
            sample = Notation.of(column[:1000].to_pylist(), self._separator)
            if sample == Notation(frozenset(",")) and not pc.any(pc.match_substring(column, ".")).as_py():
                column = pc.replace_substring(column, ",", ".")
        try:
            return as_numpy(column.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None


def _unmarked(cells: list[str]) -> list[str]:
    if MARK not in "".join(cells):  # the usual case, and quick to tell
        return cells
    return list(map(from_cell, cells))


_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheet(
    path: Path,
    columns: Columns = (),
    required: Iterable[str] = (),
    options: SheetOptions = AS_SAVED,
    by_name: bool = False,
) -> Sheet:
    """The table in a file, below any title and without empty rows.

    `columns` are found by name in any case and spacing. Every column can also be had by position, which
    serves a matrix, and a list without a header (whose `headers` are all empty).
    For a caller who goes only `by_name`, a row is empty if those columns are, or if it repeats the header.
    """
    return sheet_from(path.name, read_bytes(path), columns, required, options, by_name)


def sheet_from(
    name: str,
    data: bytes,
    columns: Columns,
    required: Iterable[str],
    options: SheetOptions,
    by_name: bool = False,
) -> Sheet:
    vocabulary = Vocabulary(columns, options.columns)
    layouts = [find_layout(grid, vocabulary) for grid in _grids(name, data, options)]
    layout = _choose(name, [layout for layout in layouts if layout.headers], options.worksheet)
    positions = vocabulary.positions(name, layout.headers)
    for column in required:
        if column not in positions:
            raise missing_column(name, layout.headers, column)
    check_shape(name, 1, len(layout.headers))
    body = layout.grid.body(layout.skip, len(layout.headers))
    if by_name and positions:
        body = body.without({position: ("", layout.headers[position]) for position in positions.values()})
    return Sheet(name, layout.headers, positions, body, layout.grid.separator)


def missing_column(name: str, headers: Iterable[str], column: str) -> BadInput:
    if not (found := [f'"{header[:40]}"' for header in headers if header]):
        return BadInput(f'{name} has no header row. Add one, with a column "{column}".')
    return BadInput(
        f'{name} has no column "{column}". Its headers are {", ".join(found[:30])}.',
        f'Rename one, or map it with --column "HEADER={column}".',
    )


def is_binary_sheet(data: bytes) -> bool:
    return data.startswith((_PARQUET, *_WORKBOOKS))


def _grids(name: str, data: bytes, options: SheetOptions) -> list[Grid]:
    if data.startswith(_PARQUET):
        return [parquet_grid(name, data)]
    if data.startswith(_WORKBOOKS):
        return workbook_grids(name, data)
    return delimited_grids(name, decode(name, data, options.encoding, options.region).encode())


def _choose(name: str, layouts: list[Layout], worksheet: str | None) -> Layout:
    if not layouts:
        raise BadInput(f"{name} holds no table.")
    if not layouts[0].grid.worksheet:
        return max(layouts, key=lambda layout: layout.merit)
    titles = [layout.grid.worksheet for layout in layouts]
    if worksheet is not None:
        for layout in layouts:
            if header_key(layout.grid.worksheet) == header_key(worksheet):
                return layout
        raise BadInput(f'{name} has no worksheet "{worksheet}". {did_you_mean(worksheet, titles)}')
    # Taking the best of two likely worksheets would lose the other's rows without a word.
    most = max(layout.hits for layout in layouts)
    likely = [layout for layout in layouts if 2 * layout.hits > most or not most]
    if len(likely) > 1:
        listed = ", ".join(f'"{layout.grid.worksheet}"' for layout in likely)
        raise BadInput(f"{name} has tables on the worksheets {listed}.", "Choose one with --worksheet.")
    return likely[0]
