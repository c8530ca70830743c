"""Proves the log, and what the tables say of members and of other persons against it."""

from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, select

from corpus.custody.witnesses import Witness
from corpus.records.holding import other_person_faults
from corpus.store import log, tables
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.roster import name_digest

# The actions after which a side that the log knows may be absent, unless they attest it anew.
REMOVING = ("erase", "withdraw", "seal")


def log_faults(corpus: Corpus, connection: Connection, witnesses: Iterable[Witness]) -> Iterator[str]:
    seq, hash = 0, ""
    expected: set[str] = set()
    for page in batches(log.entries(connection), 200):
        index = tables.log_sides
        rows = connection.execute(select(index).where(index.c.seq.between(page[0].seq, page[-1].seq)))
        indexed: dict[int, dict[str, bool]] = {}
        for side, number, attests in rows:
            indexed.setdefault(number, {})[side] = attests
        for entry in page:
            if entry.seq != seq + 1:
                yield _missing(seq + 1, entry.seq - 1)
            elif entry.previous != hash:
                yield f"Log entry {entry.seq} does not follow from the one before it."
            seq, hash = entry.seq, entry.hash
            if not corpus.history.vouches(entry):
                yield f"Log entry {seq} was altered, or is not signed by a member."
                continue
            marks = entry.marks
            if indexed.get(seq, {}) != {side: mark is not None for side, mark in marks.items()}:
                yield f"The index of sides does not match log entry {seq}."
            expected.update(marks)
            if entry.action in REMOVING:
                expected.difference_update(side for side, digest in marks.items() if not digest)
    head = log.read_head(connection)
    if head.seq > seq:
        yield _missing(seq + 1, head.seq)
    elif (head.seq, head.hash) != (seq, hash):
        yield "The head of the log is not its last entry."
    for side in sorted(expected.difference(connection.scalars(select(tables.sides.c.id)))):
        yield f"Side {side} is gone from the database, but the log has no erasure of it."
    for witness in witnesses:
        yield from _witness_faults(corpus, connection, witness, seq)
    yield from _member_faults(corpus, connection)
    yield from other_person_faults(corpus, connection)


def _missing(first: int, last: int) -> str:
    return (
        f"Log entry {first} is missing." if first == last else f"Log entries {first} to {last} are missing."
    )


def _witness_faults(corpus: Corpus, connection: Connection, witness: Witness, last: int) -> Iterator[str]:
    found = connection.scalar(select(tables.log.c.hash).where(tables.log.c.seq == min(witness.seq, last + 1)))
    if witness.corpus != corpus.id:
        yield f"{witness.name} is of another corpus."
    elif witness.seq > last:
        yield f"The log was cut short: {witness.name} saw entry {witness.seq}, and the log ends at {last}."
    elif found != witness.hash:
        yield f"The log was cut short and continued: entry {witness.seq} is not the one that {witness.name} saw."


def _member_faults(corpus: Corpus, connection: Connection) -> Iterator[str]:
    seats = {id: seat for roster in corpus.history.rosters for id, seat in roster.seats.items()}
    for row in connection.execute(select(tables.members)):
        if (seat := seats.get(row.id)) is None:
            yield f'The member row "{row.name}" was not signed by a manager. It grants nothing: delete it.'
        else:
            role = seat.role if row.id in corpus.history.current.seats else None
            if (name_digest(row.name), row.role, row.key) != (seat.name, role, str(seat.key)):
                yield f'The member row "{row.name}" is not what a manager signed.'
