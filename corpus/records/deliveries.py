"""Deliveries: the rows that ingest adds, and taking them out again."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, func, select

from corpus.audio.measures import Measures
from corpus.errors import BadInput, NotAllowed, Stale
from corpus.records.attestation import logged_change
from corpus.records.calls import ensure_cases
from corpus.records.removal import forget_notes, remove_recordings
from corpus.store import log, tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import select_values
from corpus.store.ids import new_id
from corpus.store.keys import Keyring
from corpus.store.roster import Right
from corpus.store.vault import VaultFile

if TYPE_CHECKING:
    from corpus.audio.decode import RawFormat


@dataclass(frozen=True, slots=True)
class OriginalFile:
    """`path` is where it was, and `name` the part below the folder that was ingested.

    `channel` is set where the file is one channel of its recording.
    """

    path: str
    name: str
    recording: str
    channel: str | None


def encrypt_file_name(keys: Keyring, sha256: str, name: str) -> bytes:
    """For `originals.name`. As in rsync, "/./" ends the folder that was ingested: /calls/./march/1.wav."""
    return keys.encrypt_text(name, _file_name_context(sha256))


def list_files(corpus: Corpus, connection: Connection) -> Iterator[OriginalFile]:
    originals = tables.originals
    query = select(originals.c.sha256, originals.c.name, originals.c.recording, originals.c.channel)
    for sha256, name, recording, channel in connection.execute(query.where(originals.c.name.is_not(None))):
        yield OriginalFile(*decrypt_file_name(corpus.keys, sha256, name), recording, channel)


def decrypt_file_name(keys: Keyring, sha256: str, sealed: bytes) -> tuple[str, str]:
    """The path and the name."""
    stored = keys.decrypt_text(sealed, _file_name_context(sha256))
    return stored.replace("/./", "/"), stored.rpartition("/./")[2]


def _file_name_context(sha256: str) -> str:
    return f"the name of original {sha256}"


_CALL = ("calling_number", "called_number", "imei", "imsi", "start", "duration", "direction")
_PARTY = ("number", "other_number", "imei", "imsi")


@dataclass(frozen=True, slots=True)
class NewOriginal:
    """`name` is the path below `folder`."""

    sha256: str
    folder: str
    name: str
    channel: str | None
    raw: "RawFormat | None"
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
        made = [self.frames_object, *(original.object for original in self.originals)]
        return [*made, self.samples_object] if self.samples_object else made


@dataclass(frozen=True, slots=True)
class NewRecording:
    """`call` has the sheet's columns of the recording, and `parties` those of each channel's side."""

    audio: NewAudio
    case: str | None
    call: Mapping[str, Any]
    parties: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Delivery:
    """`worked_on` counts the sides that are no longer new or have spans, and `exported` those that have left."""

    id: str
    time: datetime
    member: str
    recordings: int
    sides: int
    worked_on: int
    exported: int
    without_original: int
    """Sides whose other party was erased, so that their file cannot be ingested again."""


class Known(NamedTuple):
    """How a file was taken in."""

    name: str
    channel_a: str
    raw: str | None


def find_known_files(
    corpus: Corpus, connection: Connection, hashes: Collection[str]
) -> dict[str, Known | None]:
    """Each of these originals that was taken in before; None if it has been erased."""
    originals, recordings = tables.originals, tables.recordings
    query = select(originals.c.sha256, originals.c.name, originals.c.raw, recordings.c.channel_a).select_from(
        originals.outerjoin(recordings)
    )
    return {
        sha256: name and Known(decrypt_file_name(corpus.keys, sha256, name)[1], channel_a, raw)
        for sha256, name, raw, channel_a in connection.execute(query.where(originals.c.sha256.in_(hashes)))
    }


def discard_unkept(corpus: Corpus, objects: Iterable[VaultFile]) -> None:
    """Deletes those that no transaction kept. It asks, since a commit that seemed to fail may have gone through."""
    ids = {stored.id for stored in objects}
    with corpus.read() as connection:
        kept = set(connection.scalars(select(tables.objects.c.id).where(tables.objects.c.id.in_(ids))))
    for id in ids - kept:
        corpus.vault.delete(id)


def add_recordings(tx: Transaction, delivery: str, new: Sequence[NewRecording]) -> None:
    """The delivery itself is made along with its first recordings, so that none is ever empty."""
    tx.corpus.require_unsealed()
    if not tx.execute(select(tables.deliveries.c.id).where(tables.deliveries.c.id == delivery)).first():
        tx.insert(tables.deliveries, [{"id": delivery, "time": log.now(), "member": tx.corpus.me.id}])
    names = [recording.case for recording in new if recording.case]
    cases = ensure_cases(tx, names) if names else {}
    recordings, originals, sides = [], [], []
    for recording in new:
        audio, id = recording.audio, new_id()
        recordings.append(
            {
                "id": id,
                "delivery": delivery,
                "case": cases[recording.case] if recording.case else None,
                **{name: getattr(audio, name) for name in ("codec", "rate", "channels", "samples")},
                "notes": " ".join(audio.notes) or None,
                "samples_object": audio.samples_object and audio.samples_object.id,
                "frames_object": audio.frames_object.id,
                **dict.fromkeys(_CALL),
                **recording.call,
            }
        )
        originals += [
            {
                "sha256": original.sha256,
                "recording": id,
                "channel": original.channel,
                "name": encrypt_file_name(
                    tx.corpus.keys, original.sha256, f"{original.folder}/./{original.name}"
                ),
                "object": original.object.id,
                "raw": original.raw and str(original.raw),
            }
            for original in audio.originals
        ]
        sides += [
            {"id": new_id(), "recording": id, "channel": channel, "silent": channel in audio.silent}
            | {**vars(measures), **dict.fromkeys(_PARTY), **recording.parties.get(channel, {})}
            for channel, measures in audio.sides.items()
        ]
    tx.keep([stored for recording in new for stored in recording.audio.objects])
    tx.insert(tables.recordings, recordings)
    tx.insert(tables.originals, originals)
    tx.insert(tables.sides, sides)
    tx.log("ingest", {"delivery": delivery, "recordings": len(new)}, [str(side["id"]) for side in sides])


def list_deliveries(corpus: Corpus, ids: Iterable[str] | None = None) -> list[Delivery]:
    """These, or all, oldest first."""
    corpus.require(Right.MANAGE)
    with corpus.read() as connection:
        return _deliveries(connection, ids)


def withdraw(corpus: Corpus, deliveries: Sequence[Delivery]) -> None:
    """Removes them as they were listed, with all annotation of their sides. Their files may be ingested again."""
    ids = [delivery.id for delivery in deliveries]
    with corpus.write(Right.MANAGE) as tx:
        corpus.require_unsealed()
        if set(_deliveries(tx.connection, ids)) != set(deliveries):
            raise Stale("Someone has worked on that delivery meanwhile. Nothing was withdrawn. Look again.")
        for id in ids:
            theirs = select(tables.recordings.c.id).where(tables.recordings.c.delivery == id)
            _refuse_restricted(tx.connection, id)
            recordings = tx.connection.scalars(theirs).all()
            sides = set(select_values(tx.connection, tables.sides.c.id, tables.sides.c.recording, recordings))
            forget_notes(tx, sides)  # once the sides are gone, no erasure could find them
            with logged_change(tx, "withdraw", sides, {"delivery": id, "recordings": len(recordings)}):
                remove_recordings(tx, recordings, tombstones=False)
        tx.delete(tables.deliveries.c.id, ids)
        tx.sweep(older_than=0)  # An ingest that was stopped half-way leaves files that no row names.


def _refuse_restricted(connection: Connection, delivery: str) -> None:
    """They are kept as evidence, and would come back unrestricted with the next ingest."""
    speakers, recordings = tables.speakers, tables.recordings
    query = select(speakers.c.id).select_from(speakers.join(tables.sides).join(recordings))
    if speaker := connection.scalar(query.where(speakers.c.restricted, recordings.c.delivery == delivery)):
        raise NotAllowed(
            f"Delivery {delivery} has sides of speaker {speaker}, who is restricted. Nothing was withdrawn. "
            "Lift the restriction first, and repeat it once the files are in again."
        )


def _deliveries(connection: Connection, ids: Iterable[str] | None) -> list[Delivery]:
    deliveries, sides, index, exports = tables.deliveries, tables.sides, tables.log_sides, tables.exports
    marked = select(tables.spans).where(tables.spans.c.side == sides.c.id).exists()
    worked_on = (sides.c.state != "new") | sides.c.speaker.is_not(None) | marked
    in_export = index.c.seq.between(exports.c.first_entry, exports.c.last_entry)
    exported = select(index).join(exports, in_export).where(index.c.side == sides.c.id).exists()
    alone = ~select(tables.originals).where(tables.originals.c.recording == sides.c.recording).exists()
    query = (
        select(deliveries.c.id, deliveries.c.time, tables.members.c.name)
        .add_columns(func.count(sides.c.recording.distinct()), func.count(sides.c.id))
        .add_columns(
            *(func.count(sides.c.id).filter(condition) for condition in (worked_on, exported, alone))
        )
        .select_from(deliveries.join(tables.members).outerjoin(tables.recordings).outerjoin(sides))
        .group_by(deliveries.c.id, deliveries.c.time, tables.members.c.name)
        .order_by(deliveries.c.time, deliveries.c.id)
    )
    wanted = {id.strip().casefold() for id in ids or ()}
    rows = connection.execute(query if ids is None else query.where(deliveries.c.id.in_(wanted))).all()
    if missing := wanted.difference(row.id for row in rows):
        raise BadInput(f'There is no delivery "{min(missing)}". `corpus deliveries` lists them.')
    return [Delivery(id, datetime.fromisoformat(time), *rest) for id, time, *rest in rows]
