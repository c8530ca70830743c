"""Stores the declared fields, and defines the two label tables, which have a column for each."""

import json
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from corpus.fields.declarations import Field, Fields, Owner
from corpus.store import tables

TABLE_NAMES: dict[Owner, str] = {"side": "side_labels", "speaker": "speaker_labels"}


class LabelTables:
    """The labels of sides and of speakers. A row's `id` is its owner's, who needs none without labels."""

    def __init__(self, fields: Fields) -> None:
        self.side = _define_table("side", fields.side, tables.sides)
        self.speaker = _define_table("speaker", fields.speaker, tables.speakers)

    def of(self, owner: Owner) -> sa.Table:
        return self.side if owner == "side" else self.speaker


def label_column(field: Field) -> sa.Column[Any]:
    types: dict[str, Any] = {"integer": sa.BigInteger, "number": sa.Double}
    return sa.Column(field.name, types.get(field.type, sa.Text))


def label_check(field: Field) -> sa.CheckConstraint:
    return sa.CheckConstraint(sa.column(field.name).in_(field.values), name=f"label_{field.name}")


def load_fields(connection: sa.Connection, zone: str = "UTC") -> Fields:
    texts = connection.scalars(sa.select(tables.fields.c.declaration).order_by(tables.fields.c.position))
    declared = [json.loads(text) for text in texts]
    return Fields((Field(**{**field, "values": tuple(field["values"])}) for field in declared), zone)


def store_fields(connection: sa.Connection, fields: Fields) -> None:
    connection.execute(sa.delete(tables.fields))
    rows = [
        {"name": field.name, "position": position, "declaration": json.dumps(asdict(field))}
        for position, field in enumerate(fields)
    ]
    connection.execute(sa.insert(tables.fields), rows)


def create_label_tables(connection: sa.Connection, fields: Fields) -> None:
    for owner in TABLE_NAMES:
        LabelTables(fields).of(owner).create(connection)


def _define_table(owner: Owner, fields: tuple[Field, ...], owners: sa.Table) -> sa.Table:
    return sa.Table(
        TABLE_NAMES[owner],
        sa.MetaData(),
        sa.Column("id", sa.Text, sa.ForeignKey(owners.c.id, ondelete="CASCADE"), primary_key=True),
        *map(label_column, fields),
        *(label_check(field) for field in fields if field.values),
        sqlite_with_rowid=False,
    )
