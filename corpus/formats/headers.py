"""Finds a table's header row and what each header means, also by a mapping that the user gives or saved."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from corpus.disk import create_file
from corpus.errors import BadInput, did_you_mean
from corpus.formats.cells import NOTHING, is_number
from corpus.formats.text_files import decode, read_bytes

if TYPE_CHECKING:
    from corpus.formats.table_parsers import Grid

Columns = Mapping[str, Iterable[str]] | Iterable[str]
"""The names of the columns that a caller knows, perhaps each with other headers that mean the same."""

_MAX_MAPPING_BYTES = 1 << 20
_MAPPED, _OWN_NAME, _SYNONYM = range(3)  # which header a column takes first


def header_key(header: str) -> str:
    """Makes one header of `Calling Number`, `calling_number` and `CallingNumber`."""
    return "".join(filter(str.isalnum, header.casefold()))


class Vocabulary:
    """The headers that a caller knows, and the column that each of them means."""

    def __init__(self, columns: Columns, mapped: Mapping[str, str]) -> None:
        synonyms = columns if isinstance(columns, Mapping) else dict.fromkeys(columns, ())
        own = {header_key(name): name for name in synonyms}
        self._meanings = {header_key(word): (_SYNONYM, name) for name in synonyms for word in synonyms[name]}
        self._meanings |= {key: (_OWN_NAME, name) for key, name in own.items()}
        for header, name in mapped.items():
            if name and header_key(name) not in own:
                raise BadInput(f'"{header}" cannot be mapped to "{name}". {did_you_mean(name, synonyms)}')
            self._meanings[header_key(header)] = _MAPPED, own.get(header_key(name), "")

    def count_known(self, row: list[str]) -> int:
        return len(self._meanings.keys() & map(header_key, row))

    def find_positions(self, source: str, headers: list[str]) -> dict[str, int]:
        """Finds each known column among the headers, and refuses two that mean it equally well."""
        candidates = []
        for position, key in enumerate(map(header_key, headers)):
            rank, name = self._meanings.get(key, (_MAPPED, ""))
            if name:
                candidates.append((rank, name, position))
        best: dict[str, tuple[int, int]] = {}
        for rank, name, position in sorted(candidates):
            best_rank, first = best.setdefault(name, (rank, position))
            if rank == best_rank and position != first:
                raise BadInput(
                    f'{source}: both "{headers[first]}" (column {first + 1}) and '
                    f'"{headers[position]}" (column {position + 1}) could be {name}. Rename or remove one.'
                )
        return {name: position for name, (_, position) in best.items()}


@dataclass(frozen=True)
class Layout:
    """Where a grid's table begins. `headers` are empty texts where it has none."""

    grid: "Grid"
    skip: int
    headers: list[str]
    regular: bool
    """Whether most rows are equally long, and have several cells."""
    known: int = 0
    """How many of the headers the caller knows."""

    @property
    def merit(self) -> tuple[int, bool, int, int]:
        """Ranks the separators of one text."""
        several_known = self.known if self.known > 1 else 0
        # Past three columns, more are no sign of the right separator: names hold spaces, numbers commas.
        return several_known, self.regular, self.known, min(len(self.headers), 3)


def find_layout(grid: "Grid", vocabulary: Vocabulary) -> Layout:
    """Finds the header: the first row with many known names, or else the first as wide as the data."""
    widths = Counter(len(row) for row in grid.head if row)
    if not widths:
        return Layout(grid, 0, [], regular=False)
    width = max(widths, key=lambda width: (widths[width], width))
    regular = width > 1 and 2 * widths[width] >= widths.total()
    known = [vocabulary.count_known(row) for row in grid.head]
    # Not simply the best row: that may head a second table, and all above it would pass for a title.
    index = next(index for index, found in enumerate(known) if 3 * found >= 2 * max(known))
    row = grid.head[index]
    # One known word may be a title, and so may several words with spaces between them.
    fits = len(row) == width if grid.separator == " " else known[index] > 1 or len(row) >= width
    if known[index] and fits:
        return Layout(grid, index + 1, row, regular, known[index])
    return _find_layout_by_shape(grid, width, regular)


def parse_mapping(pairs: Iterable[str]) -> dict[str, str]:
    """Parses the pairs of `--column HEADER=COLUMN`."""
    mapping = {}
    for pair in pairs:
        header, _, column = pair.rpartition("=")
        if not header.strip():
            raise BadInput(
                f'"{pair}" maps nothing. Write the sheet\'s header first: "A-number=calling_number".'
            )
        mapping[header.strip()] = column.strip()
    return mapping


def read_mapping(path: Path, region: str | None = None) -> dict[str, str]:
    text = decode(path.name, read_bytes(path, _MAX_MAPPING_BYTES), region=region)
    try:
        columns = tomllib.loads(text).get("columns")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None
    if not isinstance(columns, dict) or not all(isinstance(column, str) for column in columns.values()):
        raise BadInput(f'{path} needs a table [columns], with lines such as "A-number" = "calling_number".')
    return columns


def write_mapping(path: Path, mapping: Mapping[str, str], region: str | None = None) -> None:
    """Saves a mapping. It replaces an earlier one, and no other kind of file."""
    import tomlkit

    if path.exists():
        try:
            read_mapping(path, region)
        except BadInput:
            raise BadInput(f"{path} exists and is not a mapping. Choose another name.") from None
    create_file(path).write_text(tomlkit.dumps({"columns": dict(mapping)}), encoding="utf-8")


def _find_layout_by_shape(grid: "Grid", width: int, regular: bool) -> Layout:
    """Finds the header of a table without known names, such as a matrix. Most rows have `width` cells."""
    lengths = [len(row) for row in grid.head]
    # Rows may end early, as in a triangle of scores. Their header is words, and none of them is wider.
    widest = lengths.index(max(lengths))
    if lengths[widest] > width and grid.separator != " " and _heads_numbers(grid.head, widest):
        return Layout(grid, widest + 1, grid.head[widest], regular=True)
    index = lengths.index(width)
    row = grid.head[index]
    below = next(filter(None, grid.head[index + 1 :]), [])
    is_parquet = not (grid.separator or grid.worksheet)
    if is_parquet or not _is_data(row, below):
        return Layout(grid, index + 1, row, regular)
    above = grid.head[index - 1] if index else []
    # A matrix without a corner, as R writes it.
    if len(above) == width - 1 and all(above) and all(map(_could_be_number, row[1:])):
        return Layout(grid, index, ["", *above], regular)
    return Layout(grid, index, [""] * width, regular)


def _heads_numbers(rows: list[list[str]], index: int) -> bool:
    """Tells whether numbers begin only below this row."""

    def has_number(row: list[str]) -> bool:
        return any(map(is_number, row[1:]))

    # A far narrower row is a title, and may hold a number.
    down_to_here = [row for row in rows[: index + 1] if 4 * len(row) > len(rows[index])]
    return any(map(has_number, rows[index + 1 :])) and not any(map(has_number, down_to_here))


def _is_data(row: list[str], below: list[str]) -> bool:
    """Tells whether a row has numbers, and has them wherever the row below does."""
    if not row[0] or not any(map(_could_be_number, row)):
        return False
    return all(_could_be_number(cell) for cell, lower in zip(row, below, strict=False) if is_number(lower))


def _could_be_number(cell: str) -> bool:
    return cell in NOTHING or is_number(cell)
