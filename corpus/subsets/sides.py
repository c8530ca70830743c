"""Holds the side table in one fixed order, with the columns that selection needs as numbers.

Throughout this package, a side is a row of `Sides`, and a speaker is a position in `Sides.speaker_ids`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpus.arrays import Flags, Floats, Indices
from corpus.fields.conditions import Condition
from corpus.subsets.draws import Keys, to_keys

MISSING = -1
_SECONDS_IN_DAY = 86400
_LARGEST_KEY = 1 << 62


@dataclass(frozen=True)
class Coded:
    """A column as positions in `values`, or MISSING."""

    codes: NDArray[np.int32]
    values: pa.Array

    def find_commonest(self, rows: Indices | Flags, most: int) -> list[int]:
        """Finds the codes that these sides have, the commonest first. MISSING may be one."""
        sizes = np.bincount(self.codes[rows] - MISSING)
        order = np.argsort(-sizes, kind="stable")[:most]
        return [position + MISSING for position in order.tolist() if sizes[position]]


@dataclass(frozen=True)
class SubsetSides:
    """Some rows of the side table, with a speaker's together, and the ends of a trial that each may be."""

    rows: Indices
    known: Flags
    questioned: Flags

    def __getitem__(self, which: Indices | Flags | slice) -> "SubsetSides":
        return SubsetSides(self.rows[which], self.known[which], self.questioned[which])

    def __len__(self) -> int:
        return len(self.rows)

    def sort(self) -> "SubsetSides":
        return self[np.argsort(self.rows, kind="stable")]


class Sides:
    """The sides that have a speaker, sorted by speaker and side, so that the table's order decides nothing."""

    def __init__(self, table: pa.Table) -> None:
        order = pc.sort_indices(table, [("speaker", "ascending"), ("side", "ascending")])
        self._table = table
        self._order = order.to_numpy()[: len(table) - table["speaker"].null_count]
        self._coded: dict[str, Coded] = {}
        self._matches: dict[Condition, Flags] = {}
        self.speaker = self.encode("speaker").codes
        self.speaker_ids: list[str] = self.encode("speaker").values.to_pylist()

    def __len__(self) -> int:
        return len(self._order)

    def take(self, rows: Indices) -> pa.Table:
        return self._table.take(self._order[rows])

    def column(self, name: str) -> pa.Array:
        return self._table[name].take(self._order).combine_chunks()

    def encode(self, name: str) -> Coded:
        if name not in self._coded:
            encoded = self.column(name).dictionary_encode()
            self._coded[name] = Coded(encoded.indices.fill_null(MISSING).to_numpy(), encoded.dictionary)
        return self._coded[name]

    def to_numbers(self, name: str) -> Floats:
        """Gives a column of numbers, with NaN where one is missing."""
        return np.asarray(self.column(name), np.float64)

    def match(self, condition: Condition) -> Flags:
        if condition not in self._matches:
            self._matches[condition] = condition.mask(self._table).to_numpy()[self._order]
        return self._matches[condition]

    def count_by_speaker(self, rows: Indices | Flags) -> Indices:
        """Counts how many of these sides each speaker of the table has."""
        return np.bincount(self.speaker[rows], minlength=len(self.speaker_ids))

    def count_speakers(self, rows: Indices | Flags) -> int:
        return int(np.count_nonzero(self.count_by_speaker(rows)))

    @cached_property
    def keys(self) -> Keys:
        return to_keys(self.column("side"))

    @cached_property
    def speaker_keys(self) -> Keys:
        return to_keys(self.encode("speaker").values)

    @cached_property
    def dated(self) -> Flags:
        return np.asarray(self.column("start").is_valid())

    @cached_property
    def start(self) -> NDArray[np.int64]:
        """In seconds. Like `date`, it means nothing where `dated` is false."""
        return _to_seconds(self.column("start"))

    @cached_property
    def date(self) -> NDArray[np.int64]:
        """The local date, as a number of days."""
        return _to_seconds(pc.local_timestamp(self.column("start"))) // _SECONDS_IN_DAY

    @cached_property
    def speaker_day(self) -> NDArray[np.int64]:
        """One number for each day of each speaker, or MISSING. A session without any date counts as a day."""
        session = self.encode("session").codes
        has_session = session != MISSING
        speaker_session = combine_codes(self.speaker, session)
        in_dated_session = np.isin(speaker_session, speaker_session[self.dated & has_session])
        has_day = self.dated | (has_session & ~in_dated_session)
        day = np.where(self.dated, self.date - self.date.min(initial=0), session)
        return np.where(has_day, combine_codes(self.speaker, self.dated, day), MISSING)

    @cached_property
    def linked_group(self) -> Indices:
        """For each speaker, the first speaker to whom a chain of shared numbers, handsets or SIMs leads."""
        groups = np.arange(len(self.speaker_ids))
        while True:
            before = groups.copy()
            for column in ("number", "imei", "imsi"):
                coded = self.encode(column)
                present = coded.codes != MISSING
                pseudonyms, users = coded.codes[present], self.speaker[present]
                lowest_group = np.full(len(coded.values), len(groups))
                np.minimum.at(lowest_group, pseudonyms, groups[users])
                np.minimum.at(groups, groups[users], lowest_group[pseudonyms])
            groups = groups[groups]
            if np.array_equal(groups, before):
                return groups


def combine_codes(*columns: NDArray[Any]) -> NDArray[np.int64]:
    """Gives one number for each distinct combination of codes, of which MISSING is one."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        size = int(column.max(initial=0)) - MISSING + 1
        if int(key.max(initial=0)) * size >= _LARGEST_KEY:
            key = np.unique(key, return_inverse=True)[1]
        key = key * size + column - MISSING
    return key


def rank_within(groups: NDArray[Any]) -> Indices:
    """Counts 0, 1, 2, ... through each run of equal values."""
    positions = np.arange(len(groups))
    starts = np.ones(len(groups), bool)
    starts[1:] = groups[1:] != groups[:-1]
    return positions - np.maximum.accumulate(np.where(starts, positions, 0))


def _to_seconds(times: pa.Array) -> NDArray[np.int64]:
    whole = times.cast(pa.timestamp("s", times.type.tz), safe=False)
    return np.asarray(whole.cast(pa.int64()).fill_null(0))
