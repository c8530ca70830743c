"""Finds the header row, and what each header means."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from corpus.disk import create_file
from corpus.errors import BadInput, did_you_mean
from corpus.formats.cells import NOTHING, is_number
from corpus.formats.grid import Grid
from corpus.formats.text_files import decode, read_bytes

_MAX_BYTES = 1 << 20


def parse_mapping(pairs: Iterable[str]) -> dict[str, str]:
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
    try:
        columns = tomllib.loads(decode(path.name, read_bytes(path, _MAX_BYTES), region=region)).get("columns")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None
    if not isinstance(columns, dict) or not all(isinstance(column, str) for column in columns.values()):
        raise BadInput(f'{path} needs a table [columns], with lines such as "A-number" = "calling_number".')
    return columns


def write_mapping(path: Path, mapping: Mapping[str, str], region: str | None = None) -> None:
    """Replaces an earlier mapping, and no other kind of file."""
    import tomlkit

    if path.exists():
        try:
            read_mapping(path, region)
        except BadInput:
            raise BadInput(f"{path} exists and is not a mapping. Choose another name.") from None
    create_file(path).write_text(tomlkit.dumps({"columns": dict(mapping)}), encoding="utf-8")


Columns = Mapping[str, Iterable[str]] | Iterable[str]
"""The names of the columns that a caller knows, perhaps each with other headers that mean the same."""


def header_key(header: str) -> str:
    """`Calling Number`, `calling_number` and `CallingNumber` are one header."""
    return "".join(filter(str.isalnum, header.casefold()))


class Vocabulary:
    """What the user mapped comes first, then a column's own name, then its other spellings."""

    def __init__(self, columns: Columns, mapped: Mapping[str, str]) -> None:
        aliases = columns if isinstance(columns, Mapping) else dict.fromkeys(columns, ())
        self.names = list(aliases)
        own = {header_key(name): name for name in aliases}
        others = {header_key(alias): name for name in aliases for alias in aliases[name]}
        self._meanings = {key: (2, name) for key, name in others.items()}
        self._meanings |= {key: (1, name) for key, name in own.items()}
        for header, name in mapped.items():
            if name and header_key(name) not in own:
                raise BadInput(f'"{header}" cannot be mapped to "{name}". {did_you_mean(name, self.names)}')
            self._meanings[header_key(header)] = 0, own.get(header_key(name), "")

    def hits(self, row: list[str]) -> int:
        return len(self._meanings.keys() & map(header_key, row))

    def positions(self, source: str, headers: list[str]) -> dict[str, int]:
        found: dict[str, int] = {}
        ranks: dict[str, int] = {}
        meanings = (self._meanings.get(header_key(header), (0, "")) for header in headers)
        for (rank, name), index in sorted((meaning, index) for index, meaning in enumerate(meanings)):
            if name and ranks.setdefault(name, rank) == rank and found.setdefault(name, index) != index:
                raise BadInput(
                    f'{source}: both "{headers[found[name]]}" (column {found[name] + 1}) and '
                    f'"{headers[index]}" (column {index + 1}) could be {name}. Rename or remove one.'
                )
        return found


@dataclass(frozen=True)
class Layout:
    """Where a grid's table begins. `headers` are empty texts where it has none."""

    grid: Grid
    skip: int
    headers: list[str]
    hits: int
    regular: bool

    @property
    def merit(self) -> tuple[int, bool, int, int]:
        # Past three columns, more are no sign of the right separator: names hold spaces, numbers commas.
        return self.hits if self.hits > 1 else 0, self.regular, self.hits, min(len(self.headers), 3)


def find_layout(grid: Grid, vocabulary: Vocabulary) -> Layout:
    """The header is the first row with many known names, or else the first as wide as the data."""
    widths = Counter(len(row) for row in grid.head if row)
    if not widths:
        return Layout(grid, 0, [], 0, regular=False)
    width = max(widths, key=lambda width: (widths[width], width))
    regular = width > 1 and 2 * widths[width] >= widths.total()
    hits = [vocabulary.hits(row) for row in grid.head]
    # Not simply the best row: that may head a second table, and all above it would pass for a title.
    index = next(index for index, found in enumerate(hits) if 3 * found >= 2 * max(hits))
    row = grid.head[index]
    # One known word may be a title, and so may several words with spaces between them.
    fits = len(row) == width if grid.separator == " " else hits[index] > 1 or len(row) >= width
    if hits[index] and fits:
        return Layout(grid, index + 1, row, hits[index], regular)
    # Rows may end early, as in a triangle of scores. Their header is words, and none of them is wider.
    index = next(index for index, row in enumerate(grid.head) if len(row) == max(widths))
    if max(widths) > width and grid.separator != " " and _heads_numbers(grid.head[index:], grid.head[:index]):
        return Layout(grid, index + 1, grid.head[index], 0, regular=True)
    index = next(index for index, row in enumerate(grid.head) if len(row) == width)
    row, below = grid.head[index], next(filter(None, grid.head[index + 1 :]), None)
    if not (grid.separator or grid.worksheet) or not _is_data(row, below):
        return Layout(grid, index + 1, row, 0, regular)
    above = grid.head[index - 1] if index else []
    # A matrix without a corner, as R writes it.
    if len(above) == width - 1 and all(above) and all(map(_could_be_number, row[1:])):
        return Layout(grid, index, ["", *above], 0, regular)
    return Layout(grid, index, [""] * width, 0, regular)


def _heads_numbers(table: list[list[str]], above: list[list[str]]) -> bool:
    def has_number(row: list[str]) -> bool:
        return any(map(is_number, row[1:]))

    rivals = [row for row in above if 4 * len(row) > len(table[0])]  # a far narrower row is a title
    return any(map(has_number, table[1:])) and not any(map(has_number, [*rivals, table[0]]))


def _could_be_number(cell: str) -> bool:
    return cell in NOTHING or is_number(cell)


def _is_data(row: list[str], below: list[str] | None) -> bool:
    numeric = [is_number(cell) or (bool(cell) and cell in NOTHING) for cell in row]
    if not row[0] or not any(numeric):
        return False
    return below is None or all(
        mine or not is_number(cell) for mine, cell in zip(numeric, below, strict=False)
    )
