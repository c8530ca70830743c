"""Recordings with their sides, as read at one moment. The rules act on a recording as a whole."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from operator import attrgetter
from struct import iter_unpack, pack
from typing import Any, Literal

from sqlalchemy import Connection, select

from corpus.audio.spans import Range, Span, covered, support
from corpus.errors import BadInput
from corpus.fields.declarations import MEASURES, Value
from corpus.store import tables
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.ids import channel_index
from corpus.store.keys import Keyring

State = Literal["new", "annotated", "verified", "discarded"]

CALL = ("case", "start", "number", "other_number", "imei", "imsi")


@dataclass(frozen=True, slots=True)
class Release:
    """A verified side's anonymised audio. `echo` is where the other party's echo was zeroed, outside the spans."""

    object: str
    sha256: str
    echo: tuple[Range, ...]
    salt: str


@dataclass(frozen=True, slots=True)
class Original:
    sha256: str
    object: str
    channel: str | None
    raw: str | None


@dataclass(frozen=True, slots=True)
class Side:
    """`spans` are those marked on this channel. `lost` is an erased party's echo, gone for good.

    Labels that are missing have no key. `call` has the columns in CALL.
    """

    id: str
    recording: str
    channel: str
    state: State
    revision: int
    speaker: str | None
    restricted: bool
    speaker_labels: Mapping[str, Value]
    labels: Mapping[str, Value]
    spans: tuple[Span, ...]
    lost: tuple[Range, ...]
    measures: Mapping[str, float | None]
    call: Mapping[str, Any]
    silent: bool
    annotator: str | None
    annotators: frozenset[str]
    verifier: str | None
    review: str | None
    heard: float | None
    returned: bool
    remarks: bytes | None
    note: bytes | None
    release: Release | None

    @property
    def index(self) -> int:
        """Its column in the recording's blocks, and its place in the recording's frames."""
        return channel_index(self.channel)

    @property
    def releasable(self) -> bool:
        return self.state == "verified" and not self.restricted

    def text(self, keys: Keyring, name: Literal["remarks", "note"]) -> str:
        blob = getattr(self, name)
        return keys.open_text(blob, text_context(self.id, name)) if blob else ""


@dataclass(frozen=True, slots=True)
class Recording:
    id: str
    revision: int
    case: int | None
    codec: str
    rate: int
    channels: int
    samples: int
    samples_object: str | None
    frames_object: str | None
    originals: tuple[Original, ...]
    sides: tuple[Side, ...]

    def side(self, id: str) -> Side:
        return next(side for side in self.sides if side.id == id)

    def others(self, side: Side) -> list[Side]:
        return [other for other in self.sides if other.id != side.id]

    @property
    def has_source(self) -> bool:
        """False once the corpus is sealed: only each side's anonymised audio is left."""
        return self.frames_object is not None

    def destroyed_echo(self, side: Side) -> list[Range]:
        """Gives the zeroed echo that no stored audio can bring back."""
        if self.has_source or side.release is None:
            return support(side.lost)
        return support([*side.lost, *side.release.echo])

    @property
    def anonymised(self) -> list[Range]:
        """A name echoes into the other channel, so these are zeroed on every one."""
        return covered((span for side in self.sides for span in side.spans), "anonymise")

    def spans_on(self, side: Side, echo: Iterable[Range] = ()) -> list[Span]:
        """Every span that bears on one side: all channels' anonymise spans, its own others, and `echo`."""
        spans = [Span(*range, "anonymise") for range in self.anonymised]
        spans += [span for span in side.spans if span.kind == "exclude"]
        return sorted([*spans, *(Span(*range, "echo") for range in echo)])


def text_context(side: str, name: str) -> str:
    return f"the {name} of side {side}"


def pack_ranges(ranges: Iterable[Range]) -> bytes:
    return b"".join(pack("<qq", *range) for range in ranges)


def recordings_of(connection: Connection, sides: Iterable[str]) -> dict[str, str]:
    """Each side's recording. A side that does not exist is left out."""
    query = select(tables.sides.c.id, tables.sides.c.recording)
    return {
        side: recording
        for batch in batches(sides)
        for side, recording in connection.execute(query.where(tables.sides.c.id.in_(batch)))
    }


def load_sides(corpus: Corpus, connection: Connection, sides: Iterable[str]) -> dict[str, Recording]:
    """For each side, in the order given, its recording. A side that does not exist is left out."""
    owners = recordings_of(connection, wanted := list(sides))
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
