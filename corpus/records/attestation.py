"""Ties what the database says of a verified side to a signed log entry, so that an edit in SQL shows."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, func, select, update

from corpus.audio.spans import covered
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import find_recordings_of, load_sides
from corpus.store import log, tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches
from corpus.store.roster import Right

DIGEST_VERSION = 2
"""Of the digests that are signed now. The log keeps earlier ones, so what goes into a version never changes."""

# For as long as one transaction lasts. Without it, each batch of sides would read most of the log again.
_PROVED: WeakKeyDictionary[Connection, dict[int, log.Marks]] = WeakKeyDictionary()


def digest_side(recording: Recording, side: Side, version: int = DIGEST_VERSION) -> str:
    """Sums up a verified side for the log to sign, and gives "" for any other.

    The salt goes with the side, so an erased label cannot be guessed.
    """
    if side.state != "verified":
        return ""
    release = side.release
    facts: list[object] = [
        release and [release.salt, release.sha256, release.echo],
        [side.id, recording.id, side.channel, recording.codec, recording.rate, recording.samples],
        [side.speaker, side.restricted, _as_stored(side.speaker_labels), _as_stored(side.labels)],
        [(span.kind, span.start, span.end) for span in recording.spans_on(side, side.lost)],
        [_as_stored(side.measures), side.call, side.annotator, side.verifier, side.review],
    ]
    if version == 1:
        return _hash(facts)
    # A name's echo is zeroed on the channels that it was not marked on, so it matters which one that was.
    facts.append(
        [(one.channel, *name) for one in recording.sides for name in covered(one.spans, "anonymise")]
    )
    return f"{version}:{_hash(facts)}"


def find_tampered(corpus: Corpus, connection: Connection, sides: Mapping[str, Recording]) -> dict[str, str]:
    """What is wrong with each of these sides that is not as the log last attested it."""
    attested = _attested(corpus, connection, sides)
    faults = {}
    for id, recording in sides.items():
        signed = attested.get(id, "")
        found = digest_side(recording, recording.side(id), _read_version(signed or ""))
        if signed is None:
            faults[id] = "the log entry that vouches for it is missing, or is not a member's"
        elif found and not signed:
            faults[id] = "it is marked as verified, but the log does not say so"
        elif signed and not found:
            faults[id] = "the log says that it is verified, but it is not marked so"
        elif found != signed:
            faults[id] = "its speaker, labels, spans or audio are not what was verified"
    return faults


def load_and_find_tampered(corpus: Corpus, connection: Connection, sides: Iterable[str]) -> dict[str, str]:
    """As `find_tampered`, for sides that are not loaded yet."""
    faults = {}
    for batch in batches(sides):
        faults.update(find_tampered(corpus, connection, load_sides(corpus, connection, batch)))
    return faults


@contextmanager
def logged_change(
    tx: Transaction,
    action: str,
    sides: Iterable[str],
    details: Mapping[str, object] | None = None,
    note: str | None = None,
) -> Iterator[None]:
    """Put it around SQL that changes or deletes these sides: those that stay verified are attested anew.

    A side that was unsound before stays so: a member's signature must not bless someone else's edit.
    """
    ids = sorted(set(sides))
    attested = set(_latest(tx.connection, ids))
    watched = sorted(attested.union(_verified(tx.connection, ids)))
    tainted = load_and_find_tampered(tx.corpus, tx.connection, watched)
    yield
    marks: dict[str, str | None] = dict.fromkeys(ids)
    for batch in batches(watched):
        after = load_sides(tx.corpus, tx.connection, batch)
        for id in batch:
            found = digest_side(after[id], after[id].side(id)) if id in after else ""
            marks[id] = None if found and id in tainted else found
    # An edit that was worked out before this change must be worked out again.
    for batch in batches(set(find_recordings_of(tx.connection, ids).values())):
        moved = update(tables.recordings).where(tables.recordings.c.id.in_(batch))
        tx.execute(moved.values(revision=tables.recordings.c.revision + 1))
    tx.log(action, details, note=note, marks=marks)


def _hash(facts: object) -> str:
    return hashlib.sha256(log.to_canonical_json(facts).encode()).hexdigest()[:32]


def _read_version(signed: str) -> int:
    """A digest starts with its version and a colon, but for those of version 1."""
    version, colon, _ = signed.partition(":")
    return int(version) if colon else 1


def _as_stored(values: Mapping[str, object]) -> dict[str, object]:
    """A database may give 1.0 back for 1, and 0.0 for -0.0."""
    return {name: value + 0.0 if isinstance(value, int | float) else value for name, value in values.items()}


def _latest(connection: Connection, sides: Iterable[str]) -> dict[str, int]:
    index = tables.log_sides
    query = select(index.c.side, func.max(index.c.seq)).where(index.c.attests).group_by(index.c.side)
    return {
        side: seq
        for batch in batches(sides)
        for side, seq in connection.execute(query.where(index.c.side.in_(batch)))
    }


def _verified(connection: Connection, sides: Iterable[str]) -> list[str]:
    query = select(tables.sides.c.id).where(tables.sides.c.state == "verified")
    return [
        id for batch in batches(sides) for id in connection.scalars(query.where(tables.sides.c.id.in_(batch)))
    ]


def _attested(corpus: Corpus, connection: Connection, sides: Iterable[str]) -> dict[str, str | None]:
    """The last digest that was logged for each side, or None where its entry does not hold."""
    latest, proved = _latest(connection, sides), _PROVED.setdefault(connection, {})
    for batch in batches(sorted(set(latest.values()).difference(proved))):
        for entry in log.read_entries(connection, tables.log.c.seq.in_(batch)):
            proved[entry.seq] = entry.marks if corpus.history.vouches(entry, Right.ANNOTATE) else {}
    return {side: proved.get(seq, {}).get(side) for side, seq in latest.items()}
