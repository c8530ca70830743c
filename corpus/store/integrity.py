"""Proves the database file, the log's chain and the members' rows, and names each fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, select

from corpus.store import database, log, tables
from corpus.store.roster import RosterHistory, digest_name

# The actions after which a side that the log knows may be absent, unless they attest it anew.
_REMOVING = ("erase", "withdraw", "seal")
_ENTRIES_AT_ONCE = 200


@dataclass(frozen=True)
class LogReference:
    """The log's head as an export or a backup recorded it. Only that can show that the log was cut short."""

    name: str
    corpus: str
    seq: int
    hash: str


def find_faults(
    connection: Connection, history: RosterHistory, references: Iterable[LogReference]
) -> Iterator[str]:
    """Describes each fault in the database itself. The sides and the vault are for the caller to prove."""
    if database.is_sqlite(connection):
        yield from _find_file_faults(connection)
    yield from _find_log_faults(connection, history, references)
    yield from _find_member_faults(connection, history)


def list_recording_ids(connection: Connection) -> list[str]:
    return list(connection.scalars(select(tables.recordings.c.id)))


def list_side_ids(connection: Connection) -> list[str]:
    return list(connection.scalars(select(tables.sides.c.id)))


def _find_file_faults(connection: Connection) -> Iterator[str]:
    for (found,) in connection.exec_driver_sql("PRAGMA integrity_check(20)"):
        if found != "ok":
            yield f"The database file is damaged: {found}"
    broken = {(row.table, row.parent) for row in connection.exec_driver_sql("PRAGMA foreign_key_check")}
    for table, parent in sorted(broken):
        yield f"A row of {table} refers to one that is gone from {parent}."


def _find_log_faults(
    connection: Connection, history: RosterHistory, references: Iterable[LogReference]
) -> Iterator[str]:
    last_seq = 0
    last_hash = ""
    expected_sides: set[str] = set()
    for entry, indexed in _read_entries_with_index(connection):
        if entry.seq != last_seq + 1:
            yield _describe_gap(last_seq + 1, entry.seq - 1)
        elif entry.previous != last_hash:
            yield f"Log entry {entry.seq} does not follow from the one before it."
        last_seq, last_hash = entry.seq, entry.hash
        if not history.vouches(entry):
            yield f"Log entry {entry.seq} was altered, or is not signed by a member."
            continue
        marks = entry.marks
        if indexed != {side: digest is not None for side, digest in marks.items()}:
            yield f"The index of sides does not match log entry {entry.seq}."
        expected_sides.update(marks)
        if entry.action in _REMOVING:
            expected_sides.difference_update(side for side, digest in marks.items() if not digest)

    head = log.read_head(connection)
    if head.seq > last_seq:
        yield _describe_gap(last_seq + 1, head.seq)
    elif (head.seq, head.hash) != (last_seq, last_hash):
        yield "The head of the log is not its last entry."
    for side in sorted(expected_sides.difference(list_side_ids(connection))):
        yield f"Side {side} is gone from the database, but the log has no erasure of it."

    for seen in references:
        if seen.corpus != history.current.founding["id"]:
            yield f"{seen.name} is of another corpus."
        elif seen.seq > last_seq:
            yield f"The log was cut short: {seen.name} saw entry {seen.seq}, and the log ends at {last_seq}."
        elif seen.hash != connection.scalar(select(tables.log.c.hash).where(tables.log.c.seq == seen.seq)):
            yield f"The log was cut short and continued: entry {seen.seq} is not the one that {seen.name} saw."


def _read_entries_with_index(connection: Connection) -> Iterator[tuple[log.Entry, dict[str, bool]]]:
    """Gives each entry with its rows in `log_sides`, which say for each side whether the entry attests it."""
    index = tables.log_sides
    for page in database.batches(log.read_entries(connection), _ENTRIES_AT_ONCE):
        indexed: dict[int, dict[str, bool]] = defaultdict(dict)
        query = select(index).where(index.c.seq.between(page[0].seq, page[-1].seq))
        for side, seq, attests in connection.execute(query):
            indexed[seq][side] = attests
        for entry in page:
            yield entry, indexed[entry.seq]


def _describe_gap(first: int, last: int) -> str:
    if first == last:
        return f"Log entry {first} is missing."
    return f"Log entries {first} to {last} are missing."


def _find_member_faults(connection: Connection, history: RosterHistory) -> Iterator[str]:
    ever_signed = {
        id: membership for roster in history.rosters for id, membership in roster.memberships.items()
    }
    for row in connection.execute(select(tables.members)):
        signed = ever_signed.get(row.id)
        if signed is None:
            yield f'The member row "{row.name}" was not signed by a manager. It grants nothing: delete it.'
            continue
        role = signed.role if row.id in history.current.memberships else None
        if (digest_name(row.name), row.role, row.key) != (signed.name, role, str(signed.key)):
            yield f'The member row "{row.name}" is not what a manager signed.'
