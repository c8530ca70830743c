"""Loads recordings with their sides from the tables, and writes back what has changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from struct import Struct

from sqlalchemy import Connection, select

from corpus.audio.spans import Range, Span
from corpus.errors import BadInput
from corpus.fields.declarations import MEASURES
from corpus.records.labels import load_labels, save_labels
from corpus.records.recording import Change, Original, Recording, Release, Side, pair_sides
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import select_among

_RANGE = Struct("<qq")
_CALL_COLUMNS = ("case", "start", "number", "other_number", "imei", "imsi")

SidePairs = Sequence[tuple[Side, Side]]


def load_side(corpus: Corpus, side: str) -> Recording:
    """Loads the recording that has this side."""
    with corpus.read() as connection:
        found = load_sides(corpus, connection, [side])
    if side not in found:
        raise BadInput(f'There is no side "{side}".')
    return found[side]


def load_sides(corpus: Corpus, connection: Connection, sides: Iterable[str]) -> dict[str, Recording]:
    """Loads the recording of each side, in the order given. A side that does not exist is left out."""
    sides = list(sides)
    owners = find_recordings_of(connection, sides)
    recordings = load_recordings(corpus, connection, set(owners.values()))
    return {side: recordings[owners[side]] for side in sides if side in owners}


def find_recordings_of(connection: Connection, sides: Iterable[str]) -> dict[str, str]:
    """Finds each side's recording. A side that does not exist is left out."""
    query = select(tables.sides.c.id, tables.sides.c.recording)
    return {row.id: row.recording for row in select_among(connection, query, tables.sides.c.id, sides)}


def load_recordings(corpus: Corpus, connection: Connection, ids: Iterable[str]) -> dict[str, Recording]:
    """Loads these recordings, in the order of their ids."""
    ids = sorted(ids)
    sides = _load_sides_by_recording(corpus, connection, ids)
    originals = defaultdict(list)
    kept = select(tables.originals).where(tables.originals.c.object.is_not(None))
    for row in select_among(connection, kept, tables.originals.c.recording, ids):
        originals[row.recording].append(Original(row.sha256, row.object, row.channel, row.raw))
    columns = tables.recordings.c
    query = select(*columns["id", "revision", "case", "codec", "rate", "channels", "samples"])
    query = query.add_columns(columns.samples_object, columns.frames_object)
    found = {
        row.id: Recording(**row._asdict(), originals=tuple(originals[row.id]), sides=tuple(sides[row.id]))
        for row in select_among(connection, query, columns.id, ids)
    }
    return {id: found[id] for id in ids if id in found}


def advance_revisions(old: Recording, new: Recording) -> Recording:
    """Gives `new` its revisions. A side's moves only with its own content, so work on the other channel goes on."""

    def content(side: Side) -> object:
        return side.revision, side.state, side.speaker, side.labels, side.spans, side.remarks, side.note

    sides = []
    for before, after in pair_sides([(old, new)]):
        if content(after) != content(before):
            after = replace(after, revision=before.revision + 1)
        sides.append(after)
    return replace(new, revision=old.revision + 1, sides=tuple(sides))


def save_recordings(tx: Transaction, changes: Sequence[Change]) -> None:
    """Writes the difference between recordings as they were read and as they should be."""
    tx.update(tables.recordings, ({"id": new.id, "revision": new.revision} for _, new in changes))
    changed = [(before, after) for before, after in pair_sides(changes) if before != after]
    tx.update(tables.sides, (_to_row(after) for _, after in changed))
    save_labels(
        tx, "side", {after.id: after.labels for before, after in changed if before.labels != after.labels}
    )
    _save_spans(tx, changed)
    _save_annotators(tx, changed)
    _save_releases(tx, changed)


def pack_ranges(ranges: Iterable[Range]) -> bytes:
    return b"".join(_RANGE.pack(start, end) for start, end in ranges)


def unpack_ranges(packed: bytes) -> list[Range]:
    """Passes over a range that is cut short, so that `check` can name the side whose row was damaged."""
    return list(_RANGE.iter_unpack(packed[: len(packed) - len(packed) % _RANGE.size]))


def _load_sides_by_recording(corpus: Corpus, connection: Connection, ids: list[str]) -> dict[str, list[Side]]:
    sides, recordings = tables.sides, tables.recordings
    query = select(sides, tables.speakers.c.restricted, recordings.c.case, recordings.c.start)
    query = query.select_from(sides).join(recordings).outerjoin(tables.speakers).order_by(sides.c.channel)
    names = query.selected_columns.keys()
    rows = [
        dict(zip(names, row, strict=True)) for row in select_among(connection, query, sides.c.recording, ids)
    ]
    labels = load_labels(corpus, connection, "side", [row["id"] for row in rows])
    speaker_labels = load_labels(
        corpus, connection, "speaker", {row["speaker"] for row in rows if row["speaker"]}
    )
    spans = _load_spans(connection, ids)
    annotators = _load_annotators(connection, ids)
    releases = _load_releases(connection, ids)
    found = defaultdict(list)
    for row in rows:
        id = row["id"]
        side = Side(
            id=id,
            recording=row["recording"],
            channel=row["channel"],
            state=row["state"],
            revision=row["revision"],
            speaker=row["speaker"],
            restricted=bool(row["restricted"]),
            speaker_labels=speaker_labels.get(row["speaker"], {}),
            labels=labels.get(id, {}),
            spans=tuple(span for span in spans[id] if span.kind != "echo"),
            lost=tuple(span.range for span in spans[id] if span.kind == "echo"),
            measures={measure.name: row[measure.name] for measure in MEASURES},
            call={name: row[name] for name in _CALL_COLUMNS},
            silent=row["silent"],
            annotator=row["annotator"],
            annotators=frozenset(annotators[id]),
            verifier=row["verifier"],
            review=row["review"],
            heard=row["heard"],
            returned=row["returned"],
            remarks=row["remarks"],
            note=row["note"],
            release=releases.get(id),
        )
        found[side.recording].append(side)
    return found


def _load_spans(connection: Connection, recordings: list[str]) -> dict[str, list[Span]]:
    query = select(tables.spans).join(tables.sides).order_by(*tables.spans.c["start", "stop", "kind"])
    found = defaultdict(list)
    for side, kind, start, end in select_among(connection, query, tables.sides.c.recording, recordings):
        found[side].append(Span(start, end, kind))
    return found


def _load_annotators(connection: Connection, recordings: list[str]) -> dict[str, set[str]]:
    query = select(tables.side_annotators).join(tables.sides)
    found = defaultdict(set)
    for side, member in select_among(connection, query, tables.sides.c.recording, recordings):
        found[side].add(member)
    return found


def _load_releases(connection: Connection, recordings: list[str]) -> dict[str, Release]:
    query = select(tables.releases, tables.objects.c.sha256)
    query = query.select_from(tables.releases).join(tables.objects).join(tables.sides)
    rows = select_among(connection, query, tables.sides.c.recording, recordings)
    return {
        side: Release(object, sha256, tuple(unpack_ranges(echo)), salt)
        for side, object, echo, salt, sha256 in rows
    }


def _to_row(side: Side) -> dict[str, object]:
    """Gives the columns that an edit can change."""
    names = ("state", "revision", "speaker", "annotator", "verifier", "review", "heard", "returned")
    columns = {name: getattr(side, name) for name in names}
    return {"id": side.id, "remarks": side.remarks, "note": side.note, **columns, **side.measures}


def _save_spans(tx: Transaction, changed: SidePairs) -> None:
    sides = [after for before, after in changed if (before.spans, before.lost) != (after.spans, after.lost)]
    rows = []
    for side in sides:
        for span in [*side.spans, *(Span(start, end, "echo") for start, end in side.lost)]:
            rows.append({"side": side.id, "kind": span.kind, "start": span.start, "stop": span.end})
    tx.delete(tables.spans.c.side, (side.id for side in sides))
    tx.insert(tables.spans, rows)


def _save_annotators(tx: Transaction, changed: SidePairs) -> None:
    sides = [after for before, after in changed if before.annotators != after.annotators]
    tx.delete(tables.side_annotators.c.side, (side.id for side in sides))
    tx.insert(tables.side_annotators, ({"side": s.id, "member": id} for s in sides for id in s.annotators))


def _save_releases(tx: Transaction, changed: SidePairs) -> None:
    replaced = [(before, after) for before, after in changed if before.release != after.release]
    rows = []
    for _, side in replaced:
        if release := side.release:
            echo = pack_ranges(release.echo)
            rows.append({"side": side.id, "object": release.object, "echo": echo, "salt": release.salt})
    tx.delete(tables.releases.c.side, (side.id for _, side in replaced))
    tx.insert(tables.releases, rows)
    tx.retire(before.release.object for before, _ in replaced if before.release)
