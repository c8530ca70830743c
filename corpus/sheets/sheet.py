"""A table of text cells that knows its row numbers, and gathers what is wrong with it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from corpus.errors import BadInput, Problems, count
from corpus.sheets.cells import Notation, as_words, is_nothing, parse_boolean
from corpus.sheets.faults import Faults, row_places
from corpus.sheets.grid import Body, as_arrow, as_list, as_numpy
from corpus.text import MARK, from_cell

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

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
