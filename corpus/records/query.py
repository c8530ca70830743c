"""The side query: a row a side, with whichever columns and conditions are asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from math import ceil, floor
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, Select, select

from corpus.fields.conditions import Condition
from corpus.records.holding import held_sides, is_among, not_restricted
from corpus.records.labels import to_stored_condition
from corpus.store import tables
from corpus.store.corpus import Corpus
from corpus.store.database import is_sqlite

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["get_side_column", "load_side_table", "not_restricted", "select_sides"]

_annotators, _verifiers = tables.members.alias("annotators"), tables.members.alias("verifiers")


def get_side_column(corpus: Corpus, name: str) -> ColumnElement[Any]:
    """`start` is in seconds since 1970."""
    special = {"side": tables.sides.c.id, "annotator": _annotators.c.name, "verifier": _verifiers.c.name}
    if name in special:
        return special[name]
    if (field := corpus.fields.columns[name]) in corpus.fields:
        return corpus.labels.of(field.owner).c[name]
    return tables.sides.c[name] if name in tables.sides.c else tables.recordings.c[name]


def select_sides(
    corpus: Corpus,
    conditions: Iterable[Condition] = (),
    columns: Sequence[str] = ("side",),
) -> Select[*tuple[Any, ...]]:
    """It joins only what it needs."""
    sides, labels = tables.sides, corpus.labels
    conditions = [to_stored_condition(corpus, condition) for condition in conditions]
    named = {name: get_side_column(corpus, name) for name in [*columns, *(c.column for c in conditions)]}
    joins = {
        labels.side: labels.side.c.id == sides.c.id,
        labels.speaker: labels.speaker.c.id == sides.c.speaker,
        tables.recordings: tables.recordings.c.id == sides.c.recording,
        _annotators: _annotators.c.id == sides.c.annotator,
        _verifiers: _verifiers.c.id == sides.c.verifier,
    }
    query = select(*(named[name].label(name) for name in columns)).select_from(sides)
    for table, on in joins.items():
        if any(column.table is table for column in named.values()):
            query = query.outerjoin(table, on)
    for condition in conditions:
        column = named[condition.column]
        query = query.where(_in_seconds(condition).test(column, column.is_(None), column.in_))
    return query


def load_side_table(
    corpus: Corpus,
    conditions: Iterable[Condition] = (),
    columns: Sequence[str] | None = None,
    releasable: bool = False,
    connection: Connection | None = None,
) -> "pa.Table":
    """In no particular order. Pass a `connection` to read within a view that you hold.

    `releasable` sides are verified, and neither held nor of a restricted speaker.
    """
    from corpus.records.to_arrow import fetch_table

    if connection is None:
        with corpus.read() as connection:
            return load_side_table(corpus, conditions, columns, releasable, connection)
    names = list(columns or corpus.fields.columns)
    conditions = list(conditions)
    query = select_sides(corpus, conditions, names)
    if releasable:
        held = is_among(held_sides(connection))
        query = query.where(tables.sides.c.state == "verified", not_restricted(), ~held)
    if (
        is_sqlite(connection) and not conditions
    ):  # else it walks the queue's index, and jumps about in the table
        query = query.order_by(tables.sides.c.id)
    return fetch_table(connection, query, corpus.fields)


def _in_seconds(condition: Condition) -> Condition:
    whole = ceil if condition.operator in (">=", "<") else floor
    values = (
        whole(value.timestamp()) if isinstance(value, datetime) else value for value in condition.values
    )
    return replace(condition, values=tuple(values))
