"""The declared fields, and the two tables that have a column for each."""

import json
from dataclasses import asdict
from typing import Any

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Connection,
    Double,
    ForeignKey,
    MetaData,
    Table,
    Text,
    column,
    delete,
    insert,
    select,
)

from corpus.fields.declarations import Field, Fields, Owner
from corpus.store import tables

TABLE_NAMES: dict[Owner, str] = {"side": "side_labels", "speaker": "speaker_labels"}


class LabelTables:
    """Each has an `id`, its owner's. A side or speaker without labels needs no row."""

    def __init__(self, fields: Fields) -> None:
        self.side = _table("side", fields.side, tables.sides)
        self.speaker = _table("speaker", fields.speaker, tables.speakers)

    def of(self, owner: Owner) -> Table:
        return self.side if owner == "side" else self.speaker


def label_column(field: Field) -> Column[Any]:
    types: dict[str, Any] = {"integer": BigInteger, "number": Double}
    return Column(field.name, types.get(field.type, Text))


def label_check(field: Field) -> CheckConstraint:
    return CheckConstraint(column(field.name).in_(field.values), name=f"label_{field.name}")


def load_fields(connection: Connection, zone: str = "UTC") -> Fields:
    texts = connection.scalars(select(tables.fields.c.declaration).order_by(tables.fields.c.position))
    declared = [json.loads(text) for text in texts]
    return Fields((Field(**{**field, "values": tuple(field["values"])}) for field in declared), zone)


def store_fields(connection: Connection, fields: Fields) -> None:
    connection.execute(delete(tables.fields))
    rows = [
        {"name": field.name, "position": position, "declaration": json.dumps(asdict(field))}
        for position, field in enumerate(fields)
    ]
    connection.execute(insert(tables.fields), rows)


def create_label_tables(connection: Connection, fields: Fields) -> None:
    for owner in TABLE_NAMES:
        LabelTables(fields).of(owner).create(connection)


def _table(owner: Owner, fields: tuple[Field, ...], owners: Table) -> Table:
    return Table(
        TABLE_NAMES[owner],
        MetaData(),
        Column("id", Text, ForeignKey(owners.c.id, ondelete="CASCADE"), primary_key=True),
        *map(label_column, fields),
        *(label_check(field) for field in fields if field.values),
        sqlite_with_rowid=False,
    )
