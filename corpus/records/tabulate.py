"""Counts a corpus's sides or speakers by one field or two, for histograms and cross-tables."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy import func, select

from corpus.errors import BadInput
from corpus.fields.conditions import Condition
from corpus.fields.declarations import Field
from corpus.records.query import select_sides
from corpus.store.corpus import Corpus
from corpus.store.roster import Right

_SIDES_PER_SPEAKER = Field("sides", "speaker", "integer")
_NUMBERS_NOT_BINNED = ("case", "rate")
_MOST_COLUMNS = 200
_MOST_BINS = 16  # roughly
_TAIL = 4  # interquartile ranges above the upper quartile, beyond which all values share a bin
_ROUNDING = 1e-9  # of a bin's width: a value on an edge belongs to the bin above


@dataclass(frozen=True)
class Tabulation:
    """`cells[row][column]` counts sides or speakers. A speaker can be in several cells, but once in a total."""

    field: str
    unit: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[int]]
    row_totals: Sequence[int]
    column_totals: Sequence[int]
    total: int


def tabulate(
    corpus: Corpus, names: Sequence[str], conditions: Iterable[Condition] = (), speakers: bool = False
) -> Tabulation:
    """Counts by one or two fields. Numbers are binned, times go by month, and `sides` is sides per speaker."""
    corpus.require(Right.READ)
    fields = [
        _SIDES_PER_SPEAKER if name.casefold() == "sides" else corpus.fields.column(name) for name in names
    ]
    by_speaker = speakers or _SIDES_PER_SPEAKER in fields
    values, sizes = _load_groups(corpus, conditions, fields, by_speaker)
    all_in_one = [0] * len(sizes)
    rows, row_of = _build_axis(fields[0], values[fields[0].name], corpus.fields.zone)
    columns: list[str] = []
    column_of = all_in_one
    if len(fields) > 1:
        columns, column_of = _build_axis(fields[1], values[fields[1].name], corpus.fields.zone)
    if len(columns) > _MOST_COLUMNS:
        raise BadInput(f"{fields[1].name} would make {len(columns):,} columns. Name it first, to make rows.")

    def count_by(cells: Iterable[object]) -> Counter[object]:
        if by_speaker:
            return Counter(cell for cell, _ in set(zip(cells, values["speaker"], strict=True)))
        return _sum_by(cells, sizes)

    by_cell = count_by(zip(row_of, column_of, strict=True))
    by_row = count_by(row_of)
    by_column = count_by(column_of)
    return Tabulation(
        field=fields[0].name,
        unit="speakers" if by_speaker else "sides",
        rows=rows,
        columns=columns,
        cells=[[by_cell[row, column] for column in range(len(columns))] for row in range(len(rows))],
        row_totals=[by_row[row] for row in range(len(rows))],
        column_totals=[by_column[column] for column in range(len(columns))],
        total=count_by(all_in_one).total(),
    )


def _load_groups(
    corpus: Corpus, conditions: Iterable[Condition], fields: list[Field], by_speaker: bool
) -> tuple[dict[str, list[Any]], list[int]]:
    """Gives each combination of values, by column, and its number of sides. `by_speaker` adds `speaker` and `sides`."""
    names = [field.name for field in fields if field != _SIDES_PER_SPEAKER]
    if by_speaker:
        names.append("speaker")
    sides = select_sides(corpus, conditions, list(dict.fromkeys(names))).subquery()
    query = select(*sides.c, func.count()).group_by(*sides.c)
    if by_speaker:
        query = query.where(sides.c.speaker.is_not(None))
    with corpus.read() as connection:
        groups = connection.execute(query).all()
    values = {column.name: [group[index] for group in groups] for index, column in enumerate(sides.c)}
    sizes = [group[-1] for group in groups]
    if by_speaker:
        sides_of = _sum_by(values["speaker"], sizes)
        values[_SIDES_PER_SPEAKER.name] = [sides_of[speaker] for speaker in values["speaker"]]
    return values, sizes


def _sum_by(keys: Iterable[object], sizes: list[int]) -> Counter[object]:
    totals = Counter[object]()
    for key, size in zip(keys, sizes, strict=True):
        totals[key] += size
    return totals


def _build_axis(field: Field, values: Sequence[Any], zone: str) -> tuple[list[str], list[int]]:
    """Gives the labels in order, and each value's position among them."""
    present = {value for value in values if value is not None}
    if field.type == "time":
        label_of = {value: f"{datetime.fromtimestamp(value, ZoneInfo(zone)):%Y-%m}" for value in present}
        labels = sorted(set(label_of.values()))
    elif field.type in ("number", "integer") and field.name not in _NUMBERS_NOT_BINNED and present:
        labels, label_of = _build_bins(np.array(list(present)), is_integer=field.type == "integer")
    else:
        label_of = {value: str(value) for value in present}
        labels = list(field.values) or sorted(label_of.values())
    position_of = {label: position for position, label in enumerate(labels)}
    positions = [len(labels) if value is None else position_of[label_of[value]] for value in values]
    if None in values:
        labels.append("(missing)")
    return labels, positions


def _build_bins(values: np.ndarray, is_integer: bool) -> tuple[list[str], dict[object, str]]:
    """Gives the bins' labels, and each value's. A long tail goes into the last, so that an outlier flattens nothing."""
    lower_quartile, upper_quartile = np.percentile(values, [25, 75])
    top = min(values.max(), upper_quartile + _TAIL * (upper_quartile - lower_quartile))
    width = _choose_bin_width(top - values.min(), is_integer)
    bins = np.floor(values / width + _ROUNDING).astype(np.int64)
    highest = int(bins.max())
    last = min(highest, math.floor(top / width + _ROUNDING) + 1)
    labels = {}
    for bin in range(int(bins.min()), last + 1):
        start, end = bin * width, (bin + 1) * width
        if bin == last < highest:
            labels[bin] = f"{start:.10g} and over"
        elif not is_integer:
            labels[bin] = f"{start:.10g} to {end:.10g}"
        elif width == 1:
            labels[bin] = str(bin)
        else:
            labels[bin] = f"{start:.10g} to {end - 1:.10g}"
    bin_of = zip(values.tolist(), np.minimum(bins, last).tolist(), strict=True)
    return list(labels.values()), {value: labels[bin] for value, bin in bin_of}


def _choose_bin_width(extent: float, is_integer: bool) -> float:
    """Gives 1, 2 or 5 times a power of ten."""
    if extent <= 0:
        return 1
    least = max(extent / _MOST_BINS, 1 if is_integer else 1e-6)
    power: float = 10 ** math.floor(math.log10(least))
    return next(power * step for step in (1, 2, 5, 10) if power * step >= least)
