"""What is left of a recording when some of its sides are destroyed."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import delete, exists, select, update

from corpus.audio.spans import support
from corpus.records.recording import Recording
from corpus.records.recording_rows import advance_revisions
from corpus.records.render import StoredAudio, render_recording, write_source
from corpus.records.rules import tidy_spans
from corpus.records.stored_audio import read_source_frames
from corpus.records.zeroing import find_whole_echo
from corpus.store import log, tables
from corpus.store.corpus import Transaction
from corpus.store.database import batches, select_values
from corpus.store.vault import Vault, VaultFile


def remove_sides(tx: Transaction, sides: Collection[str]) -> None:
    """Also the speakers that this leaves without a side."""
    speakers = set(select_values(tx.connection, tables.sides.c.speaker, tables.sides.c.id, sides))
    objects = select_values(tx.connection, tables.releases.c.object, tables.releases.c.side, sides)
    tx.delete(tables.sides.c.id, sides)
    tx.retire(objects)
    heard = select_values(tx.connection, tables.sides.c.speaker, tables.sides.c.speaker, speakers)
    tx.delete(tables.speakers.c.id, speakers.difference(heard))


def remove_sources(tx: Transaction, recordings: Collection[str], tombstones: bool) -> None:
    """Originals, their names, and the samples and frames made from them. A tombstone keeps a file out for good."""
    originals, table = tables.originals, tables.recordings
    objects = select_values(tx.connection, originals.c.object, originals.c.recording, recordings)
    for column in (table.c.samples_object, table.c.frames_object):
        objects += select_values(tx.connection, column, table.c.id, recordings)
    for batch in batches(recordings):
        theirs = originals.c.recording.in_(batch)
        buried = update(originals).values(recording=None, channel=None, name=None, object=None, raw=None)
        tx.execute((buried if tombstones else delete(originals)).where(theirs))
        tx.execute(update(table).where(table.c.id.in_(batch)).values(samples_object=None, frames_object=None))
    tx.retire(objects)


def remove_recordings(tx: Transaction, recordings: Collection[str], tombstones: bool) -> None:
    """Also the cases that this leaves without a recording, and the speakers known only there."""
    remove_sides(tx, select_values(tx.connection, tables.sides.c.id, tables.sides.c.recording, recordings))
    remove_sources(tx, recordings, tombstones)
    tx.delete(tables.recordings.c.id, recordings)
    remove_unused(tx)


def remove_unused(tx: Transaction) -> None:
    cases, speakers = tables.cases, tables.speakers
    tx.execute(delete(cases).where(~exists().where(tables.recordings.c.case == cases.c.id)))
    used = (
        exists().where(table.c.speaker == speakers.c.id) for table in (tables.sides, tables.speaker_names)
    )
    tx.execute(delete(speakers).where(*(~clause for clause in used)))


def forget_notes(tx: Transaction, sides: set[str]) -> None:
    """A note in the log may name a person. It goes once it is of no sides but these and some that are gone."""
    entries, id = tables.log.c, tables.sides.c.id
    for batch in batches(log.find_entries_of(tx.connection, sides)):
        noted = entries.seq.in_(batch), entries.note.is_not(None), entries.action != "erase"
        others = {entry.seq: set(entry.marks) - sides for entry in log.read_entries(tx.connection, *noted)}
        left = set(select_values(tx.connection, id, id, set().union(*others.values())))
        tx.forget_notes(seq for seq, theirs in others.items() if left.isdisjoint(theirs))


_IDENTIFIERS = ("calling_number", "called_number", "imei", "imsi")


@dataclass(frozen=True)
class Remainder:
    old: Recording
    new: Recording
    objects: list[VaultFile]


def drop_sides(recording: Recording, gone: Container[str]) -> Recording:
    """The others inherit the anonymise spans, since those names echo in their channels."""
    inherited = [
        span for s in recording.sides if s.id in gone for span in s.spans if span.kind == "anonymise"
    ]
    left = (replace(s, spans=tidy_spans([*s.spans, *inherited])) for s in recording.sides if s.id not in gone)
    return advance_revisions(recording, replace(recording, sides=tuple(left)))


def render_remainder(vault: Vault, old: Recording, gone: Container[str]) -> Remainder:
    """The other parties' sides as samples of their own, with the erased party's echo zeroed."""
    material = StoredAudio(vault, old)
    frames, new = material.frames(), drop_sides(old, gone)
    erased = [side for side in old.sides if side.id in gone]
    sides = []
    for side in new.sides:
        lost = list(side.lost)
        for other in erased:
            lost += find_whole_echo(old, side, other, frames)
        sides.append(replace(side, lost=tuple(support(lost))))
    new, releases = render_recording(vault, old, replace(new, sides=tuple(sides)))
    if not old.has_source:
        return Remainder(old, new, releases)
    names = [span.range for side in erased for span in side.spans if span.kind == "anonymise"]
    zeros = {side.id: support([*side.lost, *names]) for side in new.sides}
    new, source = write_source(material, new, zeros, read_source_frames(vault, old))
    return Remainder(old, new, [*releases, *source])


def forget_parties(tx: Transaction, recordings: Sequence[Recording]) -> None:
    """Of the pseudonyms in these recordings, keeps only those that are a remaining side's own."""
    owned = {
        r.id: {side.call[name] for side in r.sides for name in ("number", "imei", "imsi")} for r in recordings
    }
    calls = tables.recordings
    for batch in batches(owned):
        rows = (
            tx.execute(select(calls.c.id, *calls.c[_IDENTIFIERS]).where(calls.c.id.in_(batch)))
            .mappings()
            .all()
        )
        tx.update(
            calls,
            ({k: v if k == "id" or v in owned[row["id"]] else None for k, v in row.items()} for row in rows),
        )
    strangers = (side for r in recordings for side in r.sides if side.call["other_number"] not in owned[r.id])
    tx.update(tables.sides, ({"id": side.id, "other_number": None} for side in strangers))
