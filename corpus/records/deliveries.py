"""Adds a delivery's recordings to the database, finds their original files, and withdraws them again."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, exists, func, select

from corpus.audio.measures import Measures
from corpus.errors import BadInput, NotAllowed, Stale
from corpus.records.attestation import logged_change
from corpus.records.calls import CallDetails, ChannelA, Party, ensure_cases
from corpus.records.removal import forget_notes, remove_recordings
from corpus.store import log, tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import select_values
from corpus.store.ids import new_id
from corpus.store.keys import Keyring
from corpus.store.roster import Right
from corpus.store.vault import VaultFile

_END_OF_FOLDER = "/./"  # as in rsync: of /calls/./march/1.wav, /calls is the folder that was ingested
_HAS_ORIGINAL = exists().where(tables.originals.c.recording == tables.sides.c.recording)


@dataclass(frozen=True, slots=True)
class NewOriginal:
    """A delivered file that is now in the vault. `name` is its path below `folder`."""

    sha256: str
    folder: str
    name: str
    channel: str | None
    raw: str | None
    object: VaultFile


@dataclass(frozen=True, slots=True)
class NewAudio:
    """A recording that is in the vault, and not yet in the database. `sides` and `silent` go by channel."""

    originals: tuple[NewOriginal, ...]
    codec: str
    rate: int
    channels: int
    samples: int
    samples_object: VaultFile | None
    frames_object: VaultFile
    sides: Mapping[str, Measures]
    silent: frozenset[str]
    notes: tuple[str, ...]

    @property
    def objects(self) -> list[VaultFile]:
        objects = [self.frames_object, *(original.object for original in self.originals)]
        if self.samples_object:
            objects.append(self.samples_object)
        return objects


@dataclass(frozen=True, slots=True)
class NewRecording:
    """New audio, with what the calls sheet says of it."""

    audio: NewAudio
    case: str | None
    details: CallDetails
    channel_a: ChannelA


@dataclass(frozen=True, slots=True)
class KnownFile:
    """How a file was taken in."""

    name: str
    channel_a: ChannelA
    raw: str | None


@dataclass(frozen=True, slots=True)
class OriginalFile:
    """A file that was ingested. `path` is where it was, and `name` the part below the folder that was named.

    `channel` is set where the file is one channel of its recording.
    """

    path: str
    name: str
    recording: str
    channel: str | None


@dataclass(frozen=True)
class Delivery:
    """What one run of ingest brought in. Its last three figures count sides."""

    id: str
    time: datetime
    member: str
    recordings: int
    sides: int
    worked_on: int  # no longer new, or with a speaker or spans
    exported: int
    without_original: int  # whose other party was erased, so that their file cannot be ingested again


def add_recordings(tx: Transaction, delivery: str, recordings: Sequence[NewRecording]) -> None:
    """Adds recordings to a delivery. The delivery is made along with its first, so that none is ever empty."""
    tx.corpus.require_unsealed()
    if not tx.connection.scalar(select(exists().where(tables.deliveries.c.id == delivery))):
        tx.insert(tables.deliveries, [{"id": delivery, "time": log.now(), "member": tx.corpus.me.id}])
    case_names = [recording.case for recording in recordings if recording.case]
    cases = ensure_cases(tx, case_names) if case_names else {}
    recording_rows, original_rows, side_rows = [], [], []
    for recording in recordings:
        id = new_id()
        case = cases[recording.case] if recording.case else None
        recording_rows.append(
            {"id": id, "delivery": delivery, "case": case, **_describe_recording(recording)}
        )
        for original in recording.audio.originals:
            original_rows.append({"recording": id, **_describe_original(tx.corpus.keys, original)})
        for channel in recording.audio.sides:
            side_rows.append({"id": new_id(), "recording": id, **_describe_side(recording, channel)})
    tx.keep([stored for recording in recordings for stored in recording.audio.objects])
    tx.insert(tables.recordings, recording_rows)
    tx.insert(tables.originals, original_rows)
    tx.insert(tables.sides, side_rows)
    sides = [str(row["id"]) for row in side_rows]
    tx.log("ingest", {"delivery": delivery, "recordings": len(recordings)}, sides)


def discard_unkept(corpus: Corpus, objects: Iterable[VaultFile]) -> None:
    """Deletes those that no transaction kept. It asks, since a commit that seemed to fail may have gone through."""
    ids = {stored.id for stored in objects}
    with corpus.read() as connection:
        kept = select_values(connection, tables.objects.c.id, tables.objects.c.id, ids)
    for id in ids.difference(kept):
        corpus.vault.delete(id)


def find_known_files(
    corpus: Corpus, connection: Connection, hashes: Collection[str]
) -> dict[str, KnownFile | None]:
    """Finds those of these originals that were taken in before. One that has been erased gives None."""
    originals = tables.originals
    query = select(originals.c.sha256, originals.c.name, originals.c.raw, tables.recordings.c.channel_a)
    query = query.outerjoin_from(originals, tables.recordings).where(originals.c.sha256.in_(hashes))
    known: dict[str, KnownFile | None] = {}
    for sha256, encrypted_name, raw, channel_a in connection.execute(query):
        known[sha256] = None
        if encrypted_name:
            _, name = _decrypt_file_name(corpus.keys, sha256, encrypted_name)
            known[sha256] = KnownFile(name, channel_a, raw)
    return known


def list_files(corpus: Corpus, connection: Connection) -> Iterator[OriginalFile]:
    """Lists the originals whose names the corpus still has."""
    originals = tables.originals.c
    query = select(*originals["sha256", "name", "recording", "channel"]).where(originals.name.is_not(None))
    for sha256, encrypted_name, recording, channel in connection.execute(query):
        path, name = _decrypt_file_name(corpus.keys, sha256, encrypted_name)
        yield OriginalFile(path, name, recording, channel)


def list_sides_without_original(connection: Connection) -> list[OriginalFile]:
    """Lists the sides that outlived their original when the other party was erased, as files named by their ids."""
    sides = tables.sides.c
    query = select(sides.id, sides.recording, sides.channel).where(~_HAS_ORIGINAL).order_by(sides.id)
    return [OriginalFile(id, id, recording, channel) for id, recording, channel in connection.execute(query)]


def has_erased_originals(connection: Connection) -> bool:
    return bool(connection.scalar(select(exists().where(tables.originals.c.object.is_(None)))))


def encrypt_file_name(keys: Keyring, sha256: str, name: str) -> bytes:
    """Encrypts a path for `originals.name`. "/./" in it ends the folder that was ingested."""
    return keys.encrypt_text(name, _file_name_context(sha256))


def find_delivered_recordings(connection: Connection, delivery: str) -> list[str]:
    """Finds the recordings of a delivery, whose id may be as someone typed it."""
    recordings = tables.recordings.c
    ids = select_values(connection, recordings.id, recordings.delivery, [delivery.strip().casefold()])
    if not ids:
        raise _explain_unknown_delivery(delivery)
    return ids


def list_deliveries(corpus: Corpus, ids: Iterable[str] | None = None) -> list[Delivery]:
    """Lists these deliveries, or all, oldest first."""
    corpus.require(Right.MANAGE)
    with corpus.read() as connection:
        return _load_deliveries(connection, ids)


def withdraw(corpus: Corpus, deliveries: Sequence[Delivery]) -> None:
    """Removes deliveries as they were listed, with all their annotation. Their files may be ingested again."""
    ids = [delivery.id for delivery in deliveries]
    with corpus.write(Right.MANAGE) as tx:
        corpus.require_unsealed()
        if set(_load_deliveries(tx.connection, ids)) != set(deliveries):
            raise Stale("Someone has worked on that delivery meanwhile. Nothing was withdrawn. Look again.")
        for id in ids:
            _refuse_restricted(tx.connection, id)
            recordings = select_values(
                tx.connection, tables.recordings.c.id, tables.recordings.c.delivery, [id]
            )
            sides = set(select_values(tx.connection, tables.sides.c.id, tables.sides.c.recording, recordings))
            forget_notes(tx, sides)  # once the sides are gone, no erasure could find them
            with logged_change(tx, "withdraw", sides, {"delivery": id, "recordings": len(recordings)}):
                remove_recordings(tx, recordings, tombstones=False)
        tx.delete(tables.deliveries.c.id, ids)
        tx.sweep(older_than=0)  # An ingest that was stopped half-way leaves files that no row names.


def _describe_recording(recording: NewRecording) -> dict[str, object]:
    audio = recording.audio
    return {
        "codec": audio.codec,
        "rate": audio.rate,
        "channels": audio.channels,
        "samples": audio.samples,
        "notes": " ".join(audio.notes) or None,
        "samples_object": audio.samples_object.id if audio.samples_object else None,
        "frames_object": audio.frames_object.id,
        "channel_a": recording.channel_a,
        **recording.details._asdict(),
    }


def _describe_original(keys: Keyring, original: NewOriginal) -> dict[str, object]:
    return {
        "sha256": original.sha256,
        "channel": original.channel,
        "name": encrypt_file_name(keys, original.sha256, original.folder + _END_OF_FOLDER + original.name),
        "object": original.object.id,
        "raw": original.raw,
    }


def _describe_side(recording: NewRecording, channel: str) -> dict[str, object]:
    party = recording.details.split_parties(recording.channel_a).get(channel, Party())
    measures = recording.audio.sides[channel]
    return {
        "channel": channel,
        "silent": channel in recording.audio.silent,
        **vars(measures),
        **party._asdict(),
    }


def _decrypt_file_name(keys: Keyring, sha256: str, encrypted: bytes) -> tuple[str, str]:
    """Gives the whole path, and the name below the folder that was ingested."""
    stored = keys.decrypt_text(encrypted, _file_name_context(sha256))
    return stored.replace(_END_OF_FOLDER, "/"), stored.rpartition(_END_OF_FOLDER)[2]


def _file_name_context(sha256: str) -> str:
    return f"the name of original {sha256}"


def _refuse_restricted(connection: Connection, delivery: str) -> None:
    """Refuses to withdraw a restricted speaker's sides. They are evidence, and would come back unrestricted."""
    speakers, recordings = tables.speakers, tables.recordings
    query = select(speakers.c.id).select_from(speakers.join(tables.sides).join(recordings))
    speaker = connection.scalar(query.where(speakers.c.restricted, recordings.c.delivery == delivery))
    if speaker:
        raise NotAllowed(
            f"Delivery {delivery} has sides of speaker {speaker}, who is restricted. Nothing was withdrawn. "
            "Lift the restriction first, and repeat it once the files are in again."
        )


def _load_deliveries(connection: Connection, ids: Iterable[str] | None) -> list[Delivery]:
    deliveries, sides, mentions, exports = tables.deliveries, tables.sides, tables.log_sides, tables.exports
    has_spans = exists().where(tables.spans.c.side == sides.c.id)
    is_worked_on = (sides.c.state != "new") | sides.c.speaker.is_not(None) | has_spans
    in_export = mentions.c.seq.between(exports.c.first_entry, exports.c.last_entry)
    is_exported = select(mentions).join(exports, in_export).where(mentions.c.side == sides.c.id).exists()
    heading = (deliveries.c.id, deliveries.c.time, tables.members.c.name)
    side_count = func.count(sides.c.id)
    query = (
        select(*heading, func.count(sides.c.recording.distinct()), side_count)
        .add_columns(*map(side_count.filter, (is_worked_on, is_exported, ~_HAS_ORIGINAL)))
        .select_from(deliveries.join(tables.members).outerjoin(tables.recordings).outerjoin(sides))
        .group_by(*heading)
        .order_by(deliveries.c.time, deliveries.c.id)
    )
    wanted = {id.strip().casefold() for id in ids or ()}
    if ids is not None:
        query = query.where(deliveries.c.id.in_(wanted))
    rows = connection.execute(query).all()
    missing = wanted.difference(row.id for row in rows)
    if missing:
        raise _explain_unknown_delivery(min(missing))
    return [Delivery(id, datetime.fromisoformat(time), *rest) for id, time, *rest in rows]


def _explain_unknown_delivery(id: str) -> BadInput:
    return BadInput(f'There is no delivery "{id}". `corpus deliveries` lists them.')
