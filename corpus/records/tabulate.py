"""Cross-tables and histograms of a corpus's sides."""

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

MISSING = "(missing)"
MAX_COLUMNS = 200
BINS = 16

_SIDES = Field("sides", "speaker", "integer")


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
    """One or two fields. Numbers are binned, times go by month, and `sides` is sides per speaker."""
    corpus.require(Right.READ)
    fields = [_SIDES if name.casefold() == _SIDES.name else corpus.fields.column(name) for name in names]
    speakers = speakers or _SIDES in fields
    values, sizes = _groups(corpus, conditions, [field.name for field in fields if field != _SIDES], speakers)
    axes = [_axis(field, values[field.name], corpus.fields.zone) for field in fields]
    (rows, down), (columns, across) = axes[0], axes[1] if len(axes) > 1 else ([], [0] * len(sizes))
    if len(columns) > MAX_COLUMNS:
        raise BadInput(f"{fields[1].name} would make {len(columns):,} columns. Name it first, to make rows.")

    def counted(cells: Iterable[object]) -> Counter[object]:
        if speakers:
            return Counter(cell for cell, _ in set(zip(cells, values["speaker"], strict=True)))
        totals = Counter[object]()
        for cell, size in zip(cells, sizes, strict=True):
            totals[cell] += size
        return totals

    cells, by_row, by_column = counted(zip(down, across, strict=True)), counted(down), counted(across)
    return Tabulation(
        fields[0].name,
        "speakers" if speakers else "sides",
        rows,
        columns,
        [[cells[row, column] for column in range(len(columns))] for row in range(len(rows))],
        [by_row[row] for row in range(len(rows))],
        [by_column[column] for column in range(len(columns))],
        counted([0] * len(sizes))[0],
    )


def _groups(
    corpus: Corpus, conditions: Iterable[Condition], columns: list[str], by_speaker: bool
) -> tuple[dict[str, list[Any]], list[int]]:
    """Each combination of values, by column, and its number of sides. `by_speaker` adds `speaker` and `sides`."""
    columns = list(dict.fromkeys([*columns, "speaker"] if by_speaker else columns))
    sides = select_sides(corpus, conditions, columns).subquery()
    query = select(*sides.c, func.count()).group_by(*sides.c)
    with corpus.read() as connection:
        groups = connection.execute(query.where(sides.c.speaker.is_not(None)) if by_speaker else query).all()
    values = {name: [group[index] for group in groups] for index, name in enumerate(columns)}
    sizes = [group[-1] for group in groups]
    if by_speaker:
        own = Counter[str]()
        for speaker, size in zip(values["speaker"], sizes, strict=True):
            own[speaker] += size
        values[_SIDES.name] = [own[speaker] for speaker in values["speaker"]]
    return values, sizes


def _axis(field: Field, values: Sequence[Any], zone: str) -> tuple[list[str], list[int]]:
    """The labels in order, and each value's place among them."""
    present = {value for value in values if value is not None}
    if field.type == "time":
        label = {v: f"{datetime.fromtimestamp(v, ZoneInfo(zone)):%Y-%m}" for v in present}
        labels = sorted(set(label.values()))
    elif field.type in ("number", "integer") and field.name not in ("case", "rate") and present:
        labels, label = _bins(np.array(list(present)), field.type == "integer")
    else:
        label = {value: str(value) for value in present}
        labels = list(field.values) or sorted(label.values())
    place = {text: index for index, text in enumerate(labels)}
    places = [len(labels) if value is None else place[label[value]] for value in values]
    return labels + [MISSING] * (None in values), places


def _bins(values: np.ndarray, whole: bool) -> tuple[list[str], dict[object, str]]:
    """Bins of a round width. A long tail goes into the last one, so that an outlier flattens nothing."""
    low, (lower, upper) = values.min(), np.percentile(values, [25, 75])
    high = min(values.max(), upper + 4 * (upper - lower))
    rough = max((high - low) / BINS, 1 if whole else 1e-6) if high > low else 1
    unit = 10 ** math.floor(math.log10(rough))
    width = next(unit * step for step in (1, 2, 5, 10) if unit * step >= rough)
    bins = np.floor(values / width + 1e-9).astype(np.int64)
    first, last = int(bins.min()), min(int(bins.max()), math.floor(high / width + 1e-9) + 1)

    def label(bin: int) -> str:
        if bin == last < bins.max():
            return f"{bin * width:.10g} and over"
        if whole and width == 1:
            return str(bin)
        return f"{bin * width:.10g} to {(bin + 1) * width - whole:.10g}"

    labels = [label(bin) for bin in range(first, last + 1)]
    places = (np.minimum(bins, last) - first).tolist()
    return labels, {value: labels[place] for value, place in zip(values.tolist(), places, strict=True)}
