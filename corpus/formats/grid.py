"""Spreadsheets' own files, and Parquet."""

import csv
import io
import re
import zipfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import chain, compress, islice, zip_longest
from typing import TYPE_CHECKING, Any, TypeAlias

from corpus.errors import BadInput
from corpus.formats.text_files import check_bytes, check_shape

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import NDArray

HEAD_ROWS = 100

# Small sheets stay in lists, since importing Arrow would take longer than reading them.
Column: TypeAlias = "list[str] | pa.ChunkedArray"


@dataclass(frozen=True)
class Body:
    """The rows that hold anything, with their numbers as a spreadsheet shows them."""

    columns: list[Column]
    rows: Sequence[int]
    overlong: list[int] = field(default_factory=list)
    """Indexes of the rows that have a cell beyond the last column."""

    def without(self, texts: Mapping[int, Container[str]]) -> "Body":
        """Without the rows that hold, at each of these positions, one of its texts."""
        dropped: Sequence[int] = range(len(self.rows))
        for position, unwanted in texts.items():
            if dropped:
                column = self.columns[position]
                cells = as_list(column if len(dropped) == len(self.rows) else _taken(column, dropped))
                dropped = list(compress(dropped, map(unwanted.__contains__, cells)))
        if not (gone := set(dropped).difference(self.overlong)):
            return self
        kept = [index for index in range(len(self.rows)) if index not in gone]
        return Body(
            [_taken(column, kept) for column in self.columns],
            [self.rows[index] for index in kept],
            [bisect_left(kept, index) for index in self.overlong],
        )


@dataclass(frozen=True)
class Grid:
    """One way to see a file: a worksheet, or text split at one separator."""

    head: list[list[str]]
    """The first rows, trimmed, without their empty cells at the end."""
    body: Callable[[int, int], Body]
    """Given how many rows to skip, and how many columns to keep."""
    separator: str = ""
    worksheet: str = ""


def trimmed(row: Iterable[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def body_of_rows(rows: Iterable[Sequence[str]], first_number: int, width: int) -> Body:
    numbers: list[int] = []
    kept: list[Sequence[str]] = []
    overlong = []
    for number, row in enumerate(rows, first_number):
        if "".join(row).strip():
            if len(row) > width and "".join(row[width:]).strip():
                overlong.append(len(kept))
            numbers.append(number)
            kept.append(tuple(row[:width]))
    columns: list[Column] = [list(map(str.strip, cells)) for cells in zip_longest(*kept, fillvalue="")]
    return Body(columns + [[""] * len(kept)] * (width - len(columns)), numbers, overlong)


def body_of_table(table: "pa.Table", first_number: int, width: int) -> Body:
    import numpy as np

    blank = np.flatnonzero(_lengths(table.column(0)) == 0)
    for column in table.columns[1:]:
        if len(blank):
            blank = blank[_lengths(column.take(blank)) == 0]
    rows: Sequence[int] = range(first_number, first_number + len(table))
    if len(blank):
        kept = np.delete(np.arange(len(table)), blank)
        table, rows = table.take(kept), (kept + first_number).tolist()
    overlong = {index for column in table.columns[width:] for index in np.flatnonzero(_lengths(column))}
    return Body(table.columns[:width], rows, sorted(map(int, overlong)))


def as_list(column: Column) -> list[str]:
    return column if isinstance(column, list) else as_arrow(column).to_pylist()


def as_arrow(column: Column) -> "pa.ChunkedArray":
    """Trimmed text, in which a missing cell is empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(column, list):
        return pa.chunked_array([column], pa.string())
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return text.fill_null("") if text.null_count else text


def as_numpy(numbers: "pa.ChunkedArray | pa.Array") -> "NDArray[Any]":
    """Of numbers without a missing one. Arrow's own `to_numpy` would import pandas."""
    import numpy as np

    chunks = [np.from_dlpack(chunk) for chunk in getattr(numbers, "chunks", [numbers])]
    return np.concatenate(chunks) if chunks else np.empty(0)


def _taken(column: Column, indexes: Sequence[int]) -> Column:
    return (
        [column[index] for index in indexes] if isinstance(column, list) else column.take(_positions(indexes))
    )


def _positions(indexes: Sequence[int]) -> "NDArray[Any]":
    import numpy as np

    return np.array(indexes, np.int64)


def _lengths(column: "pa.ChunkedArray") -> "NDArray[Any]":
    import pyarrow.compute as pc

    return as_numpy(pc.binary_length(as_arrow(column)))


SEPARATORS = "\t;|, "  # in order of preference: the later ones also occur inside cells

_WORTH_ARROW = 1 << 20
_DECLARED = re.compile(rb'"?sep=([\t -~])"?[^\w\n]*\n', re.IGNORECASE)
_END = "\0"  # no text holds it


def delimited_grids(name: str, utf8: bytes) -> list[Grid]:
    """The text as each separator would split it."""
    separators = SEPARATORS
    if (declared := _DECLARED.match(utf8)) and declared[1] != b'"':  # a spreadsheet does not show this line
        separators, utf8 = declared[1].decode(), utf8[declared.end() :]
    grids = []
    for separator in separators:
        text, head = _Delimited(name, utf8, separator), list[list[str]]()
        with suppress(csv.Error):  # if this is the separator, reading the body names the row
            head.extend(map(trimmed, islice(text.split(), HEAD_ROWS)))
        grids.append(Grid(head, text.body, separator))
    return grids


@dataclass(frozen=True)
class _Delimited:
    name: str
    utf8: bytes
    separator: str

    def split(self) -> Iterator[list[str]]:
        lines: Iterator[str] = map(bytes.decode, io.BytesIO(self.utf8))
        if self.separator == " ":
            lines = (line.replace("\t", " ") for line in lines)
        for row in csv.reader(chain(lines, [_END]), delimiter=self.separator, skipinitialspace=True):
            if row and row[-1].endswith(_END):
                if row != [_END]:
                    raise csv.Error("a quotation mark is never closed")
                return
            yield row

    def body(self, skip: int, width: int) -> Body:
        lines = self.utf8.count(b"\n") + (not self.utf8.endswith(b"\n")) - skip
        check_shape(self.name, lines, width)
        if len(self.utf8) > _WORTH_ARROW and (table := self._table(skip, width, lines)) is not None:
            return body_of_table(table, skip + 1, width)
        return body_of_rows(islice(self._rows(width), skip, None), skip + 1, width)

    def _rows(self, width: int) -> Iterator[list[str]]:
        number, quoted = 0, b'"' in self.utf8
        try:
            for row in self.split():
                if quoted and "\n" in "".join(row) and self._swallows_rows(row, width):
                    raise csv.Error("a quotation mark is closed only in a later row")
                number += 1
                yield row
        except csv.Error as error:
            cause = str(error)
            if "field limit" in cause:
                cause = f"a cell runs past {csv.field_size_limit():,} characters, the limit"
            raise BadInput(
                f"{self.name} row {number + 1}: {cause}. Look for a stray quotation mark."
            ) from None

    def _swallows_rows(self, row: list[str], width: int) -> bool:
        """Two stray quotation marks make one cell of all the rows between them."""
        lines = (line for cell in row for line in cell.split("\n")[1:])
        return width > 2 and any(line.count(self.separator) >= width - 1 for line in lines)

    def _table(self, skip: int, width: int, lines: int) -> "pa.Table | None":
        """Arrow is ten times as fast, but only right where each line is a row and all are equally long."""
        data, spaced = self.utf8, self.separator == " "
        if not spaced and b'"' in data and f'{self.separator} "'.encode() in data:
            return None
        rows = list(islice(self._rows(width), skip + 1))
        if len(rows) <= skip or len(rows[-1]) < width or any("\n" in cell for row in rows for cell in row):
            return None
        columns = width if spaced else len(rows[-1])
        check_shape(self.name, lines, columns)
        table = self._parsed(data.replace(b"\t", b" ") if spaced and b"\t" in data else data, skip, columns)
        if spaced and (table is None or any(column.null_count for column in table.columns)):
            tidied = b"\n".join(b" ".join(line.split()) for line in io.BytesIO(data))
            table = self._parsed(tidied, skip, columns) if b'"' not in data else None
        return table if table is not None and len(table) == lines else None

    def _parsed(self, data: bytes, skip: int, columns: int) -> "pa.Table | None":
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        types = dict.fromkeys(map(str, range(columns)), pa.string())
        reading = arrow_csv.ReadOptions(column_names=list(types), skip_rows=skip, block_size=1 << 23)
        parsing = arrow_csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=b'"' in data, ignore_empty_lines=False
        )
        converting = arrow_csv.ConvertOptions(
            check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True
        )
        try:
            return arrow_csv.read_csv(pa.py_buffer(data), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None


def workbook_grids(name: str, data: bytes) -> list[Grid]:
    """A grid for each visible worksheet."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                check_bytes(name, sum(member.file_size for member in archive.infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [_Worksheet(book, title) for title in titles]
    except PasswordError:
        raise BadInput(f"{name} is protected by a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise BadInput(f"{name} is not a workbook that can be read: {error}.") from None
    return [
        Grid(
            list(map(trimmed, islice(sheet.rows(), HEAD_ROWS))),
            partial(sheet.body, name),
            worksheet=sheet.title,
        )
        for sheet in sheets
    ]


def parquet_grid(name: str, data: bytes) -> Grid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_shape(name, file.metadata.num_rows, file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_bytes(name, sum(group.total_byte_size for group in groups))
        table = file.read(
            [column.name for column in file.schema_arrow if not pa.types.is_nested(column.type)]
        )
        for column in table.columns:
            if not pa.types.is_primitive(column.type):
                column.cast(pa.string())  # bytes that are not text fail here, and not in some later step
    except (pa.ArrowException, OSError) as error:
        raise BadInput(f"{name} is not a Parquet file that can be read: {error}") from None
    return Grid([table.column_names], lambda skip, width: body_of_table(table, 1, width))


class _Worksheet:
    def __init__(self, book: Any, title: str) -> None:
        from python_calamine import MergedCellsNotSupported

        self.title = title
        try:
            self._sheet = book.get_sheet_by_name(title, load_merged_cells=True)
            self._merged = self._sheet.merged_cell_ranges
        except MergedCellsNotSupported:  # OpenDocument
            self._sheet, self._merged = book.get_sheet_by_name(title, load_merged_cells=False), []

    def body(self, name: str, skip: int, width: int) -> Body:
        check_shape(name, self._sheet.height, width)
        return body_of_rows(islice(self.rows(), skip, None), skip + 1, width)

    def rows(self) -> Iterator[list[str]]:
        """A cell that is merged downward, such as a case beside its calls, counts for each of its rows."""
        if self._sheet.start is None:
            return
        merged = defaultdict(list)
        for (top, left), (bottom, _) in self._merged:
            merged[top].append((left - self._sheet.start[1], bottom))
        carried: dict[int, tuple[str, int]] = {}
        for number, row in enumerate(self._sheet.iter_rows(preserve_errors=True)):
            cells = [cell if type(cell) is str else _text(cell) for cell in row]
            if merged:
                carried = {at: (text, bottom) for at, (text, bottom) in carried.items() if number <= bottom}
                carried |= {
                    at: (cells[at], bottom) for at, bottom in merged.get(number, ()) if 0 <= at < len(cells)
                }
                for at, (text, _) in carried.items():
                    cells[at] = text
            yield cells


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else repr(cell)
    if isinstance(cell, timedelta):
        return repr(cell.total_seconds())
    return str(getattr(cell, "value", cell))  # an error such as #REF! has a value, and is no empty cell
