"""The chained, signed log: what an entry is, and how one is added."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from corpus.errors import Damaged
from corpus.store import tables
from corpus.store.database import select_values
from corpus.store.keys import Identity, PublicKey

Marks = Mapping[str, str | None]
"""For each side of an entry: the digest that is attested, "" if it is no longer verified, or None."""


_ENTRIES_A_PAGE = 500


def to_canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass(frozen=True)
class Head:
    """The last entry's number and hash. `setup` is the last entry that changed members, keys or fields."""

    seq: int
    hash: str
    setup: int


@dataclass(frozen=True, slots=True)
class Entry:
    """One entry. `details` and `sides` are the JSON text that was hashed; `facts` and `marks` are that, parsed."""

    seq: int
    time: str
    member: str
    action: str
    details: str
    sides: str
    previous: str
    hash: str
    signature: bytes
    note: bytes | None

    @property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads(self.details))

    @property
    def marks(self) -> Marks:
        return dict(json.loads(self.sides))

    def is_signed_by(self, key: PublicKey) -> bool:
        digest = _hash(self.seq, self.time, self.member, self.action, self.details, self.sides, self.previous)
        return digest == self.hash and key.has_signed(_to_message(digest), self.signature)


def read_head(connection: Connection, lock: bool = False) -> Head:
    query = select(tables.head.c.seq, tables.head.c.hash, tables.head.c.setup)
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise Damaged("The head of the log is missing. Restore a backup.")
    return Head(*row)


def read_entries(connection: Connection, *where: ColumnElement[bool]) -> Iterator[Entry]:
    """Reads the entries that match, in order, and a page at a time."""
    last = -1
    query = select(tables.log).where(*where).order_by(tables.log.c.seq).limit(_ENTRIES_A_PAGE)
    while rows := connection.execute(query.where(tables.log.c.seq > last)).all():
        yield from (Entry(*row) for row in rows)
        last = rows[-1].seq


def find_entries_of(connection: Connection, sides: Iterable[str]) -> set[int]:
    """Finds the numbers of the entries that name any of these sides."""
    return set(select_values(connection, tables.log_sides.c.seq, tables.log_sides.c.side, sides))


def find_last_entry(connection: Connection, action: str) -> int:
    """Finds the number of the last entry with this action, or gives 0."""
    return connection.scalar(select(func.max(tables.log.c.seq)).where(tables.log.c.action == action)) or 0


def append(
    connection: Connection,
    head: Head,
    identity: Identity,
    action: str,
    details: Mapping[str, object],
    marks: Marks,
    note: bytes | None = None,
    setup: bool = False,
) -> Head:
    """Signs and adds one entry, and gives the new head. The caller holds the lock."""
    seq = head.seq + 1
    chained = (
        seq,
        now(),
        identity.public.id,
        action,
        to_canonical_json(details),
        to_canonical_json(marks),
        head.hash,
    )
    digest = _hash(*chained)
    values = (*chained, digest, identity.sign(_to_message(digest)), note)
    connection.execute(insert(tables.log), dict(zip(tables.log.c.keys(), values, strict=True)))
    if marks:
        rows = [{"side": side, "seq": seq, "attests": mark is not None} for side, mark in marks.items()]
        connection.execute(insert(tables.log_sides), rows)
    head = Head(seq, digest, seq if setup else head.setup)
    connection.execute(update(tables.head), vars(head))
    return head


def note_context(seq: int) -> str:
    """Gives the context under which an entry's note is encrypted."""
    return f"log entry {seq}"


def _hash(*chained: object) -> str:
    return hashlib.sha256(to_canonical_json(chained).encode()).hexdigest()


def _to_message(digest: str) -> bytes:
    return f"forensic-corpus log {digest}".encode()
