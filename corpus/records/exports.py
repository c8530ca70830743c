"""Stores the record of each export, and answers what planning, listing and reproducing ask of the database."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, distinct, func, select

from corpus.fields.declarations import Field
from corpus.records.holding import find_held_sides, not_restricted
from corpus.store import log, tables
from corpus.store.corpus import Corpus, Transaction

BEGUN = "export"
WRITTEN = "export written"


@dataclass(frozen=True)
class Particulars:
    """An export's free text, and the conditions that its folder may not hold. Kept under the release key."""

    purpose: str
    recipient: str
    withheld: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class LoggedExport:
    """An export as the log has it. One with many sides takes several entries, of which `entry` is the first."""

    entry: log.Entry
    sides: list[str]


def save_export(
    corpus: Corpus, tx: Transaction, id: str, entries: Sequence[int], particulars: Particulars
) -> None:
    row: dict[str, object] = {"id": id, "first_entry": entries[0], "last_entry": entries[-1]}
    texts = {"request": [particulars.purpose, particulars.recipient], "withheld": particulars.withheld}
    for column, value in texts.items():
        row[column] = corpus.keys.encrypt_text(json.dumps(value), _name_context(id, column), "release")
    tx.insert(tables.exports, [row])


def load_particulars(corpus: Corpus, connection: Connection, id: str) -> Particulars:
    """Loads what is left of them. Sealing the corpus destroys the withheld conditions."""

    def load(column: str, default: object) -> Any:
        encrypted = connection.scalar(select(tables.exports.c[column]).where(tables.exports.c.id == id))
        if not encrypted:
            return default
        return json.loads(corpus.keys.decrypt_text(encrypted, _name_context(id, column), "release"))

    purpose, recipient = load("request", ("", ""))
    return Particulars(purpose, recipient, load("withheld", {}))


def load_logged_exports(connection: Connection) -> dict[str, LoggedExport]:
    """Loads every export that was begun, by id and oldest first."""
    exports: dict[str, LoggedExport] = {}
    for entry in log.read_entries(connection, tables.log.c.action == BEGUN):
        exports.setdefault(entry.facts["export"], LoggedExport(entry, [])).sides.extend(entry.marks)
    return exports


def find_written_exports(connection: Connection) -> set[str]:
    return {entry.facts["export"] for entry in log.read_entries(connection, tables.log.c.action == WRITTEN)}


def load_entry(connection: Connection, seq: int) -> log.Entry | None:
    return next(log.read_entries(connection, tables.log.c.seq == seq), None)


def find_attested_since(connection: Connection, after: int) -> set[str]:
    """Finds the sides that a later entry verified, or made unverified."""
    later = log.read_entries(connection, tables.log.c.seq > after, tables.log.c.action != BEGUN)
    return {side for entry in later for side, mark in entry.marks.items() if mark is not None}


def find_last_changes(connection: Connection, after: int) -> dict[str, int]:
    """Finds the sides whose verified content a later entry changed, each with the last such entry."""
    index = tables.log_sides
    # Sealing signs every side anew, but what it leaves exports as before.
    seals = select(tables.log.c.seq).where(tables.log.c.action == "seal")
    query = select(index.c.side, func.max(index.c.seq)).group_by(index.c.side)
    query = query.where(index.c.attests, index.c.seq > after, index.c.seq.not_in(seals))
    return dict(connection.execute(query).all())


def load_actions(connection: Connection, after: int) -> dict[int, str]:
    query = select(tables.log.c.seq, tables.log.c.action).where(tables.log.c.seq > after)
    return dict(connection.execute(query).all())


def load_member_names(connection: Connection) -> dict[str, str]:
    return dict(connection.execute(select(tables.members.c.id, tables.members.c.name)).all())


def find_restrictions(connection: Connection) -> dict[str, bool]:
    """Tells for each side that exists whether its speaker is restricted or, since it is held, may be."""
    held = find_held_sides(connection)
    query = select(tables.sides.c.id, tables.speakers.c.restricted).outerjoin_from(
        tables.sides, tables.speakers
    )
    return {side: bool(restricted) or side in held for side, restricted in connection.execute(query)}


def count_sides_and_speakers(
    connection: Connection, verified_and_unrestricted: bool = False
) -> tuple[int, int]:
    query = select(func.count(), func.count(distinct(tables.sides.c.speaker)))
    if verified_and_unrestricted:
        query = query.where(tables.sides.c.state == "verified", not_restricted())
    sides, speakers = connection.execute(query).one()
    return sides, speakers


def find_label_among(
    corpus: Corpus, connection: Connection, field: Field, values: Collection[str]
) -> str | None:
    """Finds one of these values that some side or speaker has for the field."""
    column = corpus.labels.of(field.owner).c[field.name]
    found: str | None = connection.scalar(select(column).where(column.in_(values)).limit(1))
    return found


def load_pseudonyms(connection: Connection, column: str) -> set[str]:
    return set(connection.scalars(select(tables.sides.c[column]).distinct()))


def load_speaker_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(tables.speakers.c.id)))


def _name_context(id: str, column: str) -> str:
    return f"the {column} of export {id}"
