"""Writes the difference between recordings as they were read and as they should be."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from struct import iter_unpack, pack
from typing import Any

from sqlalchemy import Connection, select

from corpus.audio.spans import Range, Span
from corpus.errors import BadInput
from corpus.fields.declarations import MEASURES, Value
from corpus.records.labels import require_declared
from corpus.records.recording import CALL, Original, Recording, Release, Side
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches


def pack_ranges(ranges: Iterable[Range]) -> bytes:
    return b"".join(pack("<qq", *range) for range in ranges)


def find_recordings_of(connection: Connection, sides: Iterable[str]) -> dict[str, str]:
    """Each side's recording. A side that does not exist is left out."""
    query = select(tables.sides.c.id, tables.sides.c.recording)
    return {
        side: recording
        for batch in batches(sides)
        for side, recording in connection.execute(query.where(tables.sides.c.id.in_(batch)))
    }


def load_sides(corpus: Corpus, connection: Connection, sides: Iterable[str]) -> dict[str, Recording]:
    """For each side, in the order given, its recording. A side that does not exist is left out."""
    owners = find_recordings_of(connection, wanted := list(sides))
    recordings = load_recordings(corpus, connection, set(owners.values()))
    return {side: recordings[owners[side]] for side in wanted if side in owners}


def load_side(corpus: Corpus, side: str) -> Recording:
    with corpus.read() as connection:
        if side not in (found := load_sides(corpus, connection, [side])):
            raise BadInput(f'There is no side "{side}".')
    return found[side]


def load_recordings(corpus: Corpus, connection: Connection, ids: Iterable[str]) -> dict[str, Recording]:
    return {
        found.id: found
        for batch in batches(sorted(ids))
        for found in sorted(_load(corpus, connection, batch), key=attrgetter("id"))
    }


def _load(corpus: Corpus, connection: Connection, ids: list[str]) -> list[Recording]:
    sides, recordings = tables.sides, tables.recordings

    def rows(query: Any, key: Any = sides.c.recording) -> Any:
        return connection.execute(query.where(key.in_(ids))).all()

    def present(table: Any, owner: Any) -> dict[str, dict[str, Value]]:
        names = table.c.keys()[1:]
        found = rows(select(table).join(sides, owner == table.c.id))
        return {id: {n: v for n, v in zip(names, row, strict=True) if v is not None} for id, *row in found}

    labels = present(corpus.labels.side, sides.c.id)
    speaker_labels = present(corpus.labels.speaker, sides.c.speaker)
    spans, lost, annotators = defaultdict(list), defaultdict(list), defaultdict(set)
    for side, kind, start, stop in rows(select(tables.spans).join(sides)):
        if kind == "echo":
            lost[side].append((start, stop))
        else:
            spans[side].append(Span(start, stop, kind))
    for side, member in rows(select(tables.side_annotators).join(sides)):
        annotators[side].add(member)
    releases = {
        side: Release(object, sha256, tuple(iter_unpack("<qq", echo[: len(echo) // 16 * 16])), salt)
        for side, object, echo, salt, sha256 in rows(
            select(tables.releases, tables.objects.c.sha256)
            .select_from(tables.releases)
            .join(tables.objects)
            .join(sides)
        )
    }
    originals, grouped = defaultdict(list), defaultdict(list)
    for row in rows(select(tables.originals), tables.originals.c.recording):
        if row.object:
            originals[row.recording].append(Original(row.sha256, row.object, row.channel, row.raw))
    query = select(sides, tables.speakers.c.restricted, recordings.c.case, recordings.c.start)
    query = query.select_from(sides).join(recordings).outerjoin(tables.speakers).order_by(sides.c.channel)
    names, plain = (
        query.selected_columns.keys(),
        [field.name for field in fields(Side) if field.name in sides.c],
    )
    for values in rows(query):
        row = dict(zip(names, values, strict=True))
        id = row["id"]
        side = Side(
            **{name: row[name] for name in plain},
            restricted=bool(row["restricted"]),
            speaker_labels=speaker_labels.get(row["speaker"], {}),
            labels=labels.get(id, {}),
            spans=tuple(sorted(spans.get(id, ()))),
            lost=tuple(sorted(lost.get(id, ()))),
            measures={measure.name: row[measure.name] for measure in MEASURES},
            call={name: row[name] for name in CALL},
            annotators=frozenset(annotators.get(id, ())),
            release=releases.get(id),
        )
        grouped[side.recording].append(side)
    described = select(
        *(recordings.c[field.name] for field in fields(Recording) if field.name in recordings.c)
    )
    return [
        Recording(**row._mapping, originals=tuple(originals[row.id]), sides=tuple(grouped[row.id]))
        for row in rows(described, recordings.c.id)
    ]


_COLUMNS = (
    *("id", "state", "revision", "speaker", "annotator", "verifier", "review"),
    *("heard", "returned", "remarks", "note"),
)


def advance_revisions(old: Recording, new: Recording) -> Recording:
    """A side's revision moves with its own content and state, so work on the other channel goes on."""

    def own(side: Side) -> object:
        return side.revision, side.state, side.speaker, side.labels, side.spans, side.remarks, side.note

    sides = []
    for side in new.sides:
        before = old.side(side.id)
        sides.append(side if own(side) == own(before) else replace(side, revision=before.revision + 1))
    return replace(new, revision=old.revision + 1, sides=tuple(sides))


def save_recordings(tx: Transaction, changes: Sequence[tuple[Recording, Recording]]) -> None:
    tx.update(tables.recordings, ({"id": new.id, "revision": new.revision} for _, new in changes))
    pairs = [(old.side(side.id), side) for old, new in changes for side in new.sides]
    pairs = [(old, new) for old, new in pairs if old != new]

    def differing(*names: str) -> list[Side]:
        return [new for old, new in pairs if any(getattr(old, n) != getattr(new, n) for n in names)]

    tx.update(tables.sides, ({n: getattr(s, n) for n in _COLUMNS} | dict(s.measures) for _, s in pairs))

    labels, relabelled = tx.corpus.labels.side, differing("labels")
    require_declared(tx.corpus.fields.side, (side.labels for side in relabelled))
    blank = dict.fromkeys(labels.c.keys())
    tx.delete(labels.c.id, (side.id for side in relabelled))
    tx.insert(labels, ({**blank, **side.labels, "id": side.id} for side in relabelled))

    marked = differing("spans", "lost")
    tx.delete(tables.spans.c.side, (side.id for side in marked))
    rows = [(side.id, span.kind, span.start, span.end) for side in marked for span in side.spans]
    rows += [(side.id, "echo", *range) for side in marked for range in side.lost]
    tx.insert(tables.spans, (dict(zip(tables.spans.c.keys(), row, strict=True)) for row in rows))

    joined = ({"side": new.id, "member": id} for old, new in pairs for id in new.annotators - old.annotators)
    tx.insert(tables.side_annotators, joined)

    released = differing("release")
    tx.delete(tables.releases.c.side, (side.id for side in released))
    tx.insert(
        tables.releases,
        (
            {"side": side.id, "object": made.object, "echo": pack_ranges(made.echo), "salt": made.salt}
            for side in released
            if (made := side.release)
        ),
    )
    tx.retire(old.release.object for old, new in pairs if old.release and old.release != new.release)
