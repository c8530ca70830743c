"""Finds and deletes what an erasure, a withdrawal or the seal takes out of the database.

The vault files go with their rows, through `derived`. The log keeps its entries, and loses their notes.
"""

import secrets
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, exists, func, select, update

from corpus.records import derived, holding
from corpus.records.derived import Rewrite
from corpus.records.recording import Recording
from corpus.records.recording_rows import advance_revisions
from corpus.records.rules import tidy_spans
from corpus.store import log, tables
from corpus.store.corpus import Transaction
from corpus.store.database import batches, select_among, select_values
from corpus.store.tables import cases, originals, recordings, releases, sides, speaker_names, speakers

ErasureKind = Literal["speaker", "case", "recording"]

_LONGEST_CASE_NUMBER = 9  # digits; a longer one may not fit the column


@dataclass(frozen=True)
class Sealing:
    """Counts what the seal keeps, which is the verified sides, and what it destroys or leaves in backups."""

    verified: int
    unverified: int
    originals: int
    names: int
    remarks: int
    backups: int
    restricted: int


def find_sides_to_erase(connection: Connection, kind: ErasureKind, id: str) -> list[str] | None:
    """Finds the sides of a speaker, a case or a recording. Gives None if the corpus does not have that one."""
    key: str | int = id
    if kind == "case":
        if not id.isdecimal() or len(id) > _LONGEST_CASE_NUMBER:
            return None
        key = int(id)
    table, column = {
        "speaker": (speakers, sides.c.speaker),
        "case": (cases, recordings.c.case),
        "recording": (recordings, recordings.c.id),
    }[kind]
    if connection.scalar(select(table.c.id).where(table.c.id == key)) is None:
        return None
    return list(connection.scalars(select(sides.c.id).join(recordings).where(column == key)))


def find_exports_of(connection: Connection, side_ids: Iterable[str]) -> list[str]:
    """Finds the exports that hold any of these sides, oldest first."""
    entries = log.find_entries_of(connection, side_ids)
    exports = connection.execute(select(tables.exports).order_by(tables.exports.c.first_entry))
    return [row.id for row in exports if not entries.isdisjoint(range(row.first_entry, row.last_entry + 1))]


def find_backups_of(connection: Connection, side_ids: Iterable[str]) -> list[str]:
    """Finds the backups that were begun or finished since the first of these sides came in."""
    first = min(log.find_entries_of(connection, side_ids), default=0)
    is_backup = tables.log.c.action.in_(["backup begun", "backup"])
    entries = log.read_entries(connection, is_backup, tables.log.c.seq > first)
    return list(dict.fromkeys(entry.facts["backup"] for entry in entries))


def read_erasures(connection: Connection) -> Iterable[log.Entry]:
    return log.read_entries(connection, tables.log.c.action == "erase")


def drop_sides(recording: Recording, gone: Container[str]) -> Recording:
    """Gives a recording without these sides. The others inherit their anonymise spans, since those names echo."""
    dropped = [side for side in recording.sides if side.id in gone]
    inherited = [span for side in dropped for span in side.spans if span.kind == "anonymise"]
    left = tuple(
        replace(side, spans=tidy_spans([*side.spans, *inherited]))
        for side in recording.sides
        if side.id not in gone
    )
    return advance_revisions(recording, replace(recording, sides=left))


def save_remainders(tx: Transaction, remainders: Sequence[Rewrite]) -> None:
    """Stores what `drop_sides` left of these recordings, and removes the rest. One with no side left goes whole."""
    before = {side.id for remainder in remainders for side in remainder.old.sides}
    after = {side.id for remainder in remainders for side in remainder.new.sides}
    shared = [remainder for remainder in remainders if remainder.new.sides]
    emptied = [remainder.new.id for remainder in remainders if not remainder.new.sides]
    derived.save_rewrites(tx, shared)
    _forget_lost_parties(tx, [remainder.new for remainder in shared])
    _remove_sides(tx, before - after)
    remove_recordings(tx, emptied, tombstones=True)


def remove_recordings(tx: Transaction, recording_ids: Collection[str], tombstones: bool) -> None:
    """Removes recordings, the cases that this leaves empty, and the speakers who were known only there.

    Without `tombstones`, the same files may be ingested again.
    """
    hashes = select_values(tx.connection, originals.c.sha256, originals.c.recording, recording_ids)
    _remove_sides(tx, select_values(tx.connection, sides.c.id, sides.c.recording, recording_ids))
    derived.destroy_sources(tx, recording_ids)
    if not tombstones:
        tx.delete(originals.c.sha256, hashes)
    tx.delete(recordings.c.id, recording_ids)
    _remove_unused(tx)


def remove_speaker(tx: Transaction, speaker: str) -> None:
    """Removes a speaker who has no side left, and the reasons that were given for restricting them.

    Those are found by the speaker, since the sides that they had then may be someone else's by now.
    """
    tx.delete(speakers.c.id, [speaker])
    actions = [holding.RESTRICTED, holding.LIFTED, holding.OTHER_PERSON]
    entries = log.read_entries(tx.connection, tables.log.c.action.in_(actions))
    tx.forget_notes([entry.seq for entry in entries if entry.facts["speaker"] == speaker])


def forget_notes(tx: Transaction, side_ids: set[str]) -> None:
    """Deletes the notes in the log on these sides, which may name a person.

    A note stays while it is also on another side that is still in the corpus. An erasure's own reason always stays.
    """
    has_note = tables.log.c.note.is_not(None) & (tables.log.c.action != "erase")
    for batch in batches(log.find_entries_of(tx.connection, side_ids)):
        entries = log.read_entries(tx.connection, has_note, tables.log.c.seq.in_(batch))
        others = {entry.seq: set(entry.marks) - side_ids for entry in entries}
        remaining = set(select_values(tx.connection, sides.c.id, sides.c.id, set().union(*others.values())))
        tx.forget_notes(seq for seq, theirs in others.items() if remaining.isdisjoint(theirs))


def count_for_seal(connection: Connection) -> Sealing:
    queries = {
        "verified": select(func.count()).where(sides.c.state == "verified"),
        "unverified": select(func.count()).where(sides.c.state != "verified"),
        "originals": select(func.count(originals.c.object)),
        "names": select(func.count(speaker_names.c.id)),
        "remarks": select(func.count(sides.c.remarks)),
        "backups": select(func.count()).where(tables.log.c.action == "backup"),
        "restricted": select(func.count()).where(speakers.c.restricted),
    }
    return Sealing(**{name: connection.execute(query).scalar_one() for name, query in queries.items()})


def read_side_states(connection: Connection) -> dict[str, str]:
    return dict(connection.execute(select(sides.c.id, sides.c.state)).all())


def remove_sources_and_text(tx: Transaction) -> None:
    """Removes every source, name, remark and note in the corpus, and the annotators' queues."""
    derived.destroy_sources(tx, tx.connection.scalars(select(recordings.c.id)).all())
    # Tombstones too: a hash would tell whoever has a call that it was once here.
    for table in (originals, speaker_names, tables.claims, tables.visits, tables.passes):
        tx.execute(delete(table))
    _remove_unused(tx)
    tx.execute(update(tables.exports).values(withheld=None))  # a range of dates would give the shift away
    tx.execute(update(cases).values(name=None))
    tx.execute(update(sides).values(remarks=None, note=None))
    tx.execute(update(tables.log).where(tables.log.c.note.is_not(None)).values(note=None))


def list_dated_sides(connection: Connection) -> list[tuple[str, int, str]]:
    """Lists the recording, start and speaker of each side that has a start, in the order of time."""
    start = recordings.c.start
    query = select(recordings.c.id, start, sides.c.speaker).join(sides).where(start.is_not(None))
    return [(id, seconds, speaker) for id, seconds, speaker in connection.execute(query.order_by(start))]


def replace_dates(tx: Transaction, starts: Mapping[str, int]) -> None:
    """Gives recordings other starts, and every verified side a new salt.

    The log's earlier digests cover the true dates. With their salts, those could be found by trial.
    """
    tx.update(recordings, ({"id": id, "start": start} for id, start in starts.items()))
    renew = update(releases).where(releases.c.side == bindparam("renewed"))
    for batch in batches(tx.connection.scalars(select(releases.c.side)).all()):
        tx.execute(renew, [{"renewed": side, "salt": secrets.token_hex(16)} for side in batch])


def _remove_sides(tx: Transaction, side_ids: Collection[str]) -> None:
    """Removes sides, and the speakers whom this leaves without one."""
    theirs = set(select_values(tx.connection, sides.c.speaker, sides.c.id, side_ids))
    derived.destroy_side_files(tx, side_ids)
    tx.delete(sides.c.id, side_ids)
    still_heard = select_values(tx.connection, sides.c.speaker, sides.c.speaker, theirs)
    tx.delete(speakers.c.id, theirs.difference(still_heard))


def _remove_unused(tx: Transaction) -> None:
    has_recording = exists().where(recordings.c.case == cases.c.id)
    has_side = exists().where(sides.c.speaker == speakers.c.id)
    has_name = exists().where(speaker_names.c.speaker == speakers.c.id)
    tx.execute(delete(cases).where(~has_recording))
    tx.execute(delete(speakers).where(~has_side, ~has_name))


def _forget_lost_parties(tx: Transaction, remainders: Sequence[Recording]) -> None:
    """Deletes the pseudonyms in these recordings, but for those that are a remaining side's own."""
    owned = {}
    strangers = []
    for recording in remainders:
        owned[recording.id] = {side.call[name] for side in recording.sides for name in holding.OF_A_SIDE}
        strangers += [
            side for side in recording.sides if side.call["other_number"] not in owned[recording.id]
        ]
    rows = []
    query = select(*recordings.c["id", *holding.OF_A_CALL])
    for id, *pseudonyms in select_among(tx.connection, query, recordings.c.id, owned):
        kept = [pseudonym if pseudonym in owned[id] else None for pseudonym in pseudonyms]
        rows.append(dict(zip(holding.OF_A_CALL, kept, strict=True), id=id))
    tx.update(recordings, rows)
    tx.update(sides, ({"id": side.id, "other_number": None} for side in strangers))
