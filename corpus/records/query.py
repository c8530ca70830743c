"""The side query: a row for each side, with whichever columns and conditions are asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from math import ceil, floor
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, select

from corpus.fields.conditions import Condition
from corpus.records.holding import find_held_sides, is_among, not_restricted
from corpus.records.labels import to_stored_condition
from corpus.store import tables
from corpus.store.corpus import Corpus
from corpus.store.database import Query, is_sqlite

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 8192
_annotators = tables.members.alias("annotators")
_verifiers = tables.members.alias("verifiers")


def get_side_column(corpus: Corpus, name: str) -> ColumnElement[Any]:
    """Gives the table's column behind a name that users know. `start` is in seconds since 1970."""
    renamed = {"side": tables.sides.c.id, "annotator": _annotators.c.name, "verifier": _verifiers.c.name}
    if name in renamed:
        return renamed[name]
    field = corpus.fields.columns[name]
    if field in corpus.fields:
        return corpus.labels.of(field.owner).c[name]
    return tables.sides.c[name] if name in tables.sides.c else tables.recordings.c[name]


def select_sides(
    corpus: Corpus, conditions: Iterable[Condition] = (), columns: Sequence[str] = ("side",)
) -> Query:
    """Builds the query. It joins only the tables that it needs."""
    sides, labels = tables.sides, corpus.labels
    conditions = [to_stored_condition(corpus, condition) for condition in conditions]
    used = {name: get_side_column(corpus, name) for name in [*columns, *(c.column for c in conditions)]}
    joins = {
        labels.side: labels.side.c.id == sides.c.id,
        labels.speaker: labels.speaker.c.id == sides.c.speaker,
        tables.recordings: tables.recordings.c.id == sides.c.recording,
        _annotators: _annotators.c.id == sides.c.annotator,
        _verifiers: _verifiers.c.id == sides.c.verifier,
    }
    query = select(*(used[name].label(name) for name in columns)).select_from(sides)
    for table, on in joins.items():
        if any(column.table is table for column in used.values()):
            query = query.outerjoin(table, on)
    for condition in conditions:
        column = used[condition.column]
        query = query.where(_to_whole_seconds(condition).test(column, column.is_(None), column.in_))
    return query


def load_side_table(
    corpus: Corpus,
    conditions: Iterable[Condition] = (),
    columns: Sequence[str] | None = None,
    releasable: bool = False,
    connection: Connection | None = None,
) -> "pa.Table":
    """Runs the query into an Arrow table, in no particular order. Pass a `connection` to read within its view.

    `releasable` keeps the sides that are verified, and neither held nor of a restricted speaker.
    """
    import pyarrow as pa

    from corpus.fields.declarations import arrow_type

    if connection is None:
        with corpus.read() as connection:
            return load_side_table(corpus, conditions, columns, releasable, connection)
    names = list(columns or corpus.fields.columns)
    conditions = list(conditions)
    query = select_sides(corpus, conditions, names)
    if releasable:
        held = is_among(find_held_sides(connection))
        query = query.where(tables.sides.c.state == "verified", not_restricted(), ~held)
    if is_sqlite(connection) and not conditions:
        query = query.order_by(
            tables.sides.c.id
        )  # or it walks the queue's index, and jumps about in the table
    row_type = pa.struct(
        (name, arrow_type(corpus.fields.columns[name], corpus.fields.zone)) for name in names
    )
    parts = []
    with connection.execute(query) as result:
        while rows := result.cursor.fetchmany(_ROWS_AT_ONCE):  # the driver's plain tuples, which Arrow takes
            parts.append(pa.RecordBatch.from_struct_array(pa.array(rows, row_type)))
    return pa.Table.from_batches(parts, pa.schema(row_type)).combine_chunks()


def _to_whole_seconds(condition: Condition) -> Condition:
    """Turns a condition's times into stored ones, rounded so that it matches the same calls."""
    round_off = ceil if condition.operator in (">=", "<") else floor
    values = [round_off(v.timestamp()) if isinstance(v, datetime) else v for v in condition.values]
    return replace(condition, values=tuple(values))
