"""Parses delimited text, workbooks and Parquet into columns of cells.

Arrow's conversions from Python and to NumPy import pandas, which takes longer than reading a usual sheet.
`_as_arrow` and `as_numpy` stand in for them.
"""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import python_calamine as calamine
from numpy.typing import NDArray

from corpus.errors import BadInput
from corpus.formats.cells import Notation
from corpus.formats.text_files import check_bytes, check_shape
from corpus.text import MARK, from_cell

_HEAD_ROWS = 100
_ROWS_AT_A_TIME = 10_000
_ROWS_THAT_SHOW_THE_NOTATION = 1000
_BLOCK_BYTES = 8 << 20

_SEPARATORS = "\t;|, "  # in order of preference: the later ones also occur inside cells
_DECLARED_SEPARATOR = re.compile(rb'"?sep=([\t !#-~])"?[^\w\n]*\n', re.IGNORECASE)
_END = "\0"  # no text holds it


@dataclass(frozen=True)
class Column:
    """The cells below one header. Their text is trimmed, and a cell that `to_cell` marked reads as its text."""

    stored: pa.ChunkedArray

    def trim(self) -> pa.ChunkedArray:
        """Gives the text with its marks still on."""
        text = pc.utf8_trim_whitespace(self.stored.cast(pa.string()))
        return text.fill_null(_as_arrow([""])[0])

    def as_list(self) -> list[str]:
        return _remove_marks(self.trim().to_pylist())

    def as_arrow(self) -> pa.ChunkedArray:
        text = self.trim()
        if pc.any(pc.starts_with(text, MARK)).as_py():
            return pa.chunked_array([_as_arrow(self.as_list())])
        return text

    def factorise(self) -> tuple[list[str], list[int]]:
        """Gives the distinct texts in order of appearance, and which of them each row holds."""
        coded = self.trim().dictionary_encode().combine_chunks()
        return _remove_marks(coded.dictionary.to_pylist()), as_numpy(coded.indices).tolist()

    def as_numbers(self, separator: str) -> NDArray[np.float64] | None:
        """Converts all cells at once, or gives None unless each is a number with the same decimal mark."""
        cells = self.stored
        if cells.null_count:
            return None
        if pa.types.is_string(cells.type):
            with suppress(pa.ArrowInvalid):  # Most lists of scores need no trimming, and have decimal points.
                return as_numpy(cells.cast(pa.float64()))
        if not (pa.types.is_float64(cells.type) or pa.types.is_integer(cells.type)):
            cells = self.trim()
            notation = Notation.infer(cells[:_ROWS_THAT_SHOW_THE_NOTATION].to_pylist(), separator)
            if notation == Notation(frozenset(",")) and not pc.any(pc.match_substring(cells, ".")).as_py():
                cells = pc.replace_substring(cells, ",", ".")
        try:
            return as_numpy(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None


@dataclass(frozen=True)
class Body:
    """The rows below the header. Any columns beyond the header's hold the cells of rows that are too long."""

    table: pa.Table
    rows: Sequence[int]
    """The number that a spreadsheet shows beside each row."""

    def column(self, position: int | None) -> Column:
        """Gives a column, or empty cells for None."""
        if position is None:
            return Column(pa.chunked_array([pa.nulls(len(self.rows))]))
        return Column(self.table.column(position))

    def drop_rows(self, unwanted: Mapping[int, Sequence[str]]) -> "Body":
        """Leaves out the rows that hold, at each of these positions, one of its texts."""
        dropped = None
        for position, texts in unwanted.items():
            matches = pc.is_in(self.column(position).trim(), _as_arrow(texts))
            dropped = matches if dropped is None else pc.and_(dropped, matches)
            if not pc.any(dropped).as_py():
                return self
        kept = pc.invert(dropped)
        rows = np.array(self.rows)[as_numpy(pc.indices_nonzero(kept))]
        return Body(self.table.filter(kept), rows.tolist())

    def find_overlong(self, width: int) -> set[int]:
        """Finds the indexes of the rows that have a cell beyond the first `width`."""
        indexes: set[int] = set()
        for position in range(width, self.table.num_columns):
            lengths = as_numpy(pc.binary_length(self.column(position).trim()))
            indexes.update(np.flatnonzero(lengths).tolist())
        return indexes


@dataclass(frozen=True)
class Grid:
    """One way to see a file: a worksheet, or text split at one separator."""

    head: list[list[str]]
    """The first rows, trimmed, without their empty cells at the end."""
    read_body: Callable[[int, int], Body]
    """Takes how many rows to skip, and how many columns the header has."""
    separator: str = ""
    worksheet: str = ""


def parse_delimited(name: str, utf8: bytes) -> list[Grid]:
    """Gives the text as each separator would split it."""
    separators = _SEPARATORS
    declared = _DECLARED_SEPARATOR.match(utf8)
    if declared:
        separators = declared[1].decode()
        utf8 = utf8[declared.end() :]  # a spreadsheet does not show this line
    if not utf8.endswith(b"\n"):
        utf8 += b"\n"
    texts = [_Delimited(name, utf8, separator) for separator in separators]
    return [Grid(_read_head(text.split_rows()), text.read_body, text.separator) for text in texts]


def parse_workbook(name: str, data: bytes) -> list[Grid]:
    """Gives a grid for each visible worksheet."""
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                check_bytes(name, sum(member.file_size for member in archive.infolist()))
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [
            _Worksheet(name, book, sheet.name)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
    except calamine.PasswordError:
        raise BadInput(f"{name} is protected by a password. Save a copy without one.") from None
    except (calamine.CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise BadInput(f"{name} is not a workbook that can be read: {error}.") from None
    return [Grid(_read_head(sheet.read_rows()), sheet.read_body, worksheet=sheet.title) for sheet in sheets]


def parse_parquet(name: str, data: bytes) -> Grid:
    """Gives the columns that are not nested. Numbers keep their type."""
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_shape(name, file.metadata.num_rows, file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_bytes(name, sum(group.total_byte_size for group in groups))
        flat = [column.name for column in file.schema_arrow if not pa.types.is_nested(column.type)]
        table = file.read(flat)
        for column in table.columns:
            if not pa.types.is_primitive(column.type):
                column.cast(pa.string())  # bytes that are not text fail here, and not in some later step
    except (pa.ArrowException, OSError) as error:
        raise BadInput(f"{name} is not a Parquet file that can be read: {error}") from None
    return Grid([table.column_names], lambda skip, width: _number_rows(table, 0))


def as_numpy(numbers: pa.ChunkedArray | pa.Array) -> NDArray[Any]:
    """Converts numbers of which none is missing."""
    chunks = numbers.chunks if isinstance(numbers, pa.ChunkedArray) else [numbers]
    return np.concatenate([np.from_dlpack(chunk) for chunk in chunks]) if chunks else np.empty(0)


@dataclass(frozen=True)
class _Delimited:
    """Text at one separator. The csv module says what it means; Arrow reads it where the two agree."""

    name: str
    utf8: bytes
    separator: str

    def split_rows(self) -> Iterator[list[str]]:
        lines: Iterator[str] = map(bytes.decode, io.BytesIO(self.utf8))
        if self.separator == " ":
            lines = (line.replace("\t", " ") for line in lines)
        for row in csv.reader(chain(lines, [_END]), delimiter=self.separator, skipinitialspace=True):
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                raise csv.Error("a quotation mark is never closed")
            yield row

    def read_body(self, skip: int, width: int) -> Body:
        lines = self.utf8.count(b"\n") - skip
        check_shape(self.name, lines, width)
        table = self._read_rectangle(skip, width, lines)
        if table is None:
            table = _gather_rows(islice(self._check_rows(width), skip, None), width)
        return _number_rows(table, skip)

    def _check_rows(self, width: int) -> Iterator[list[str]]:
        number = 1
        try:
            for row in self.split_rows():
                if "\n" in "".join(row) and self._swallows_rows(row, width):
                    raise csv.Error("a quotation mark is closed only in a later row")
                yield row
                number += 1
        except csv.Error as error:
            cause = str(error)
            if "field limit" in cause:
                cause = f"a cell runs past {csv.field_size_limit():,} characters, the limit"
            raise BadInput(f"{self.name} row {number}: {cause}. Look for a stray quotation mark.") from None

    def _swallows_rows(self, row: list[str], width: int) -> bool:
        """Tells whether two stray quotation marks made one cell of all the rows between them."""
        lines = (line for cell in row for line in cell.split("\n")[1:])
        return width > 2 and any(line.count(self.separator) >= width - 1 for line in lines)

    def _read_rectangle(self, skip: int, width: int, lines: int) -> pa.Table | None:
        """Reads text in which each line is a row and all are equally long, or else gives None."""
        top = list(islice(self._check_rows(width), skip + 1))
        if len(top) <= skip or len(top[-1]) < width or any("\n" in cell for row in top for cell in row):
            return None
        if self.separator == " ":
            table = self._read_spaced(skip, width)
        elif b'"' in self.utf8 and b' "' in self.utf8:  # Arrow takes a quotation mark after a space for text
            return None
        else:
            check_shape(self.name, lines, len(top[-1]))
            table = self._read_with_arrow(self.utf8, skip, len(top[-1]))
        if table is None or len(table) != lines:
            return None
        ends_inside_quotes = "\n" in str(table.column(-1)[-1])
        return None if ends_inside_quotes else table

    def _read_spaced(self, skip: int, width: int) -> pa.Table | None:
        table = self._read_with_arrow(self.utf8.replace(b"\t", b" "), skip, width)
        if table is not None and not any(column.null_count for column in table.columns):
            return table
        if b'"' in self.utf8:
            return None
        single_spaced = b"\n".join(b" ".join(line.split()) for line in io.BytesIO(self.utf8))
        return self._read_with_arrow(single_spaced, skip, width)

    def _read_with_arrow(self, data: bytes, skip: int, width: int) -> pa.Table | None:
        types = dict.fromkeys(map(str, range(width)), pa.string())
        reading = pa.csv.ReadOptions(column_names=list(types), skip_rows=skip, block_size=_BLOCK_BYTES)
        parsing = pa.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=b'"' in data, ignore_empty_lines=False
        )
        converting = pa.csv.ConvertOptions(
            check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True
        )
        try:
            return pa.csv.read_csv(pa.py_buffer(data), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None


class _Worksheet:
    def __init__(self, name: str, book: Any, title: str) -> None:
        self.name = name
        self.title = title
        try:
            self._sheet = book.get_sheet_by_name(title, load_merged_cells=True)
            self._merged = self._sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:  # OpenDocument
            self._sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            self._merged = []

    def read_body(self, skip: int, width: int) -> Body:
        check_shape(self.name, self._sheet.height, width)
        return _number_rows(_gather_rows(islice(self.read_rows(), skip, None), width), skip)

    def read_rows(self) -> Iterator[list[str]]:
        """Gives each row's text. A cell that is merged downward counts for each of its rows."""
        if self._sheet.start is None:
            return
        _, first_column = self._sheet.start
        merged_from = defaultdict(list)
        for (top, left), (bottom, _) in self._merged:
            merged_from[top].append((left - first_column, bottom))
        carried: dict[int, tuple[str, int]] = {}
        for number, row in enumerate(self._sheet.iter_rows(preserve_errors=True)):
            cells = list(map(_spell_cell, row))
            for position, bottom in merged_from.get(number, ()):
                if 0 <= position < len(cells):
                    carried[position] = cells[position], bottom
            for position, (text, bottom) in carried.items():
                if number <= bottom:
                    cells[position] = text
            yield cells


def _spell_cell(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0") if cell else "0"  # never "-0"
    if isinstance(cell, timedelta):
        return repr(cell.total_seconds())
    return str(getattr(cell, "value", cell))  # an error such as #REF! has a value, and is no empty cell


def _read_head(rows: Iterable[list[str]]) -> list[list[str]]:
    head = []
    with suppress(csv.Error):  # if this is the separator, reading the body names the row
        for row in islice(rows, _HEAD_ROWS):
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            head.append(cells)
    return head


def _gather_rows(rows: Iterator[list[str]], width: int) -> pa.Table:
    """Makes `width` columns of rows of any length, and one more of whatever lies beyond those."""
    padding = [""] * width
    evened = ([*(row + padding)[:width], "".join(row[width:])] for row in rows)
    schema = pa.schema((str(position), pa.string()) for position in range(width + 1))
    batches = []
    while batch := list(islice(evened, _ROWS_AT_A_TIME)):
        columns = [_as_arrow(cells) for cells in zip(*batch, strict=True)]
        batches.append(pa.RecordBatch.from_arrays(columns, schema=schema))
    return pa.Table.from_batches(batches, schema)


def _number_rows(table: pa.Table, skipped: int) -> Body:
    return Body(table, range(skipped + 1, skipped + 1 + len(table)))


def _as_arrow(texts: Sequence[str]) -> pa.Array:
    encoded = list(map(str.encode, texts))
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    cells = pa.LargeStringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )
    return cells.cast(pa.string())


def _remove_marks(cells: list[str]) -> list[str]:
    if MARK not in "".join(cells):  # the usual case, and quick to tell
        return cells
    return list(map(from_cell, cells))
