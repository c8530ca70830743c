"""Ties what the database says of a verified side to a signed log entry, so that an edit in SQL shows."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, func, select, update

from corpus.audio.spans import merge_spans
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import find_recordings_of, load_sides
from corpus.store import log, tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches, select_among
from corpus.store.roster import Right

DIGEST_VERSION = 2
"""Of the digests that are signed now. The log keeps earlier ones, so what goes into a version never changes."""

# The marks of the entries whose signatures a transaction has checked, by their number.
# Without it, each batch of sides would read most of the log again.
_CHECKED_ENTRIES: WeakKeyDictionary[Connection, dict[int, log.Marks]] = WeakKeyDictionary()


def digest_side(recording: Recording, side: Side, version: int = DIGEST_VERSION) -> str:
    """Sums up a verified side for the log to sign, and gives "" for any other.

    The salt goes with the side, so an erased label cannot be guessed.
    """
    if side.state != "verified":
        return ""
    release = side.release
    facts: list[object] = [
        [release.salt, release.sha256, release.echo] if release else None,
        [side.id, recording.id, side.channel, recording.codec, recording.rate, recording.samples],
        [side.speaker, side.restricted, _normalise(side.speaker_labels), _normalise(side.labels)],
        [(span.kind, span.start, span.end) for span in recording.spans_on(side, side.lost)],
        [_normalise(side.measures), side.call, side.annotator, side.verifier, side.review],
    ]
    if version == 1:
        return _hash(facts)
    # A name's echo is zeroed on the channels that it was not marked on, so it matters which one that was.
    facts.append(
        [(one.channel, *name) for one in recording.sides for name in merge_spans(one.spans, "anonymise")]
    )
    return f"{version}:{_hash(facts)}"


def find_tampered(corpus: Corpus, connection: Connection, sides: Mapping[str, Recording]) -> dict[str, str]:
    """Says what is wrong with each of these sides that is not as the log last attested it."""
    attested = _read_signed_digests(corpus, connection, sides)
    faults = {}
    for id, recording in sides.items():
        signed = attested.get(id, "")
        if signed is None:
            faults[id] = "the log entry that vouches for it is missing, or is not a member's"
            continue
        found = digest_side(recording, recording.side(id), _read_version(signed))
        if found and not signed:
            faults[id] = "it is marked as verified, but the log does not say so"
        elif signed and not found:
            faults[id] = "the log says that it is verified, but it is not marked so"
        elif found != signed:
            faults[id] = "its speaker, labels, spans or audio are not what was verified"
    return faults


@contextmanager
def logged_change(
    tx: Transaction,
    action: str,
    sides: Iterable[str],
    details: Mapping[str, object] | None = None,
    note: str | None = None,
) -> Iterator[None]:
    """Logs the SQL inside it, which changes or deletes these sides. Those that stay verified are attested anew.

    A side that had been tampered with is not: a member's signature must never bless an edit from outside.
    """
    corpus, connection = tx.corpus, tx.connection
    ids = sorted(set(sides))
    verified = select(tables.sides.c.id).where(tables.sides.c.state == "verified")
    attested = {row.id for row in select_among(connection, verified, tables.sides.c.id, ids)}
    attested.update(_find_last_attestations(connection, ids))
    tampered: set[str] = set()
    for batch in batches(sorted(attested)):
        tampered.update(find_tampered(corpus, connection, load_sides(corpus, connection, batch)))
    yield
    marks: dict[str, str | None] = dict.fromkeys(ids)
    for batch in batches(sorted(attested)):
        remaining = load_sides(corpus, connection, batch)
        for id in batch:
            recording = remaining.get(id)
            digest = digest_side(recording, recording.side(id)) if recording else ""
            marks[id] = None if digest and id in tampered else digest
    # An edit that was worked out before this change must be worked out again.
    recordings = tables.recordings
    advance = update(recordings).values(revision=recordings.c.revision + 1)
    tx.execute_among(advance, recordings.c.id, set(find_recordings_of(connection, ids).values()))
    tx.log(action, details, note=note, marks=marks)


def _hash(facts: object) -> str:
    return hashlib.sha256(log.to_canonical_json(facts).encode()).hexdigest()[:32]


def _read_version(digest: str) -> int:
    """A digest starts with its version and a colon, but for those of version 1."""
    version, colon, _ = digest.partition(":")
    return int(version) if colon else 1


def _normalise(values: Mapping[str, object]) -> dict[str, object]:
    """A database may give 1.0 back for 1, and 0.0 for -0.0. Adding 0.0 makes them the same."""
    return {name: value + 0.0 if isinstance(value, int | float) else value for name, value in values.items()}


def _find_last_attestations(connection: Connection, sides: Iterable[str]) -> dict[str, int]:
    """Finds the number of the last entry that attests each side."""
    index = tables.log_sides.c
    query = select(index.side, func.max(index.seq).label("last")).where(index.attests).group_by(index.side)
    return {row.side: row.last for row in select_among(connection, query, index.side, sides)}


def _read_signed_digests(
    corpus: Corpus, connection: Connection, sides: Iterable[str]
) -> dict[str, str | None]:
    """Gives the last digest that was logged for each side, or None where no member signed its entry."""
    last = _find_last_attestations(connection, sides)
    checked = _CHECKED_ENTRIES.setdefault(connection, {})
    for batch in batches(sorted(set(last.values()).difference(checked))):
        for entry in log.read_entries(connection, tables.log.c.seq.in_(batch)):
            checked[entry.seq] = entry.marks if corpus.history.vouches(entry, Right.ANNOTATE) else {}
    return {side: checked.get(seq, {}).get(side) for side, seq in last.items()}
