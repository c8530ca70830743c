"""`check`: proves the database, the log and the vault against each other."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, func, select

from corpus.audio.edit import kept
from corpus.audio.spans import covered
from corpus.custody.backup_file import read_header
from corpus.errors import CorpusError, count
from corpus.parallel import Progress, bounded_map, no_progress, processes
from corpus.records.attestation import find_tampered
from corpus.records.holding import other_person_faults
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_recordings
from corpus.records.repairs import list_pending
from corpus.records.rules import find_shared_speakers
from corpus.records.stored_audio import list_released_spans, open_released
from corpus.store import database, log, tables
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.roster import Right, digest_name
from corpus.store.vault import Vault


@dataclass(frozen=True)
class LogReference:
    name: str
    corpus: str
    seq: int
    hash: str


def read_manifest_reference(path: Path) -> LogReference:
    from corpus.dataset.manifest import read_manifest

    manifest = read_manifest(path)
    return LogReference(str(path), manifest.corpus, manifest.log.seq, manifest.log.hash)


def read_backup_reference(path: Path) -> LogReference:
    label = read_header(path)
    return LogReference(str(path), label.corpus, label.seq, label.hash)


# The actions after which a side that the log knows may be absent, unless they attest it anew.
REMOVING = ("erase", "withdraw", "seal")


def log_faults(corpus: Corpus, connection: Connection, witnesses: Iterable[LogReference]) -> Iterator[str]:
    seq, hash = 0, ""
    expected: set[str] = set()
    for page in batches(log.read_entries(connection), 200):
        index = tables.log_sides
        rows = connection.execute(select(index).where(index.c.seq.between(page[0].seq, page[-1].seq)))
        indexed: dict[int, dict[str, bool]] = {}
        for side, number, attests in rows:
            indexed.setdefault(number, {})[side] = attests
        for entry in page:
            if entry.seq != seq + 1:
                yield _missing(seq + 1, entry.seq - 1)
            elif entry.previous != hash:
                yield f"Log entry {entry.seq} does not follow from the one before it."
            seq, hash = entry.seq, entry.hash
            if not corpus.history.vouches(entry):
                yield f"Log entry {seq} was altered, or is not signed by a member."
                continue
            marks = entry.marks
            if indexed.get(seq, {}) != {side: mark is not None for side, mark in marks.items()}:
                yield f"The index of sides does not match log entry {seq}."
            expected.update(marks)
            if entry.action in REMOVING:
                expected.difference_update(side for side, digest in marks.items() if not digest)
    head = log.read_head(connection)
    if head.seq > seq:
        yield _missing(seq + 1, head.seq)
    elif (head.seq, head.hash) != (seq, hash):
        yield "The head of the log is not its last entry."
    for side in sorted(expected.difference(connection.scalars(select(tables.sides.c.id)))):
        yield f"Side {side} is gone from the database, but the log has no erasure of it."
    for witness in witnesses:
        yield from _witness_faults(corpus, connection, witness, seq)
    yield from _member_faults(corpus, connection)
    yield from other_person_faults(corpus, connection)


def _missing(first: int, last: int) -> str:
    return (
        f"Log entry {first} is missing." if first == last else f"Log entries {first} to {last} are missing."
    )


def _witness_faults(
    corpus: Corpus, connection: Connection, witness: LogReference, last: int
) -> Iterator[str]:
    found = connection.scalar(select(tables.log.c.hash).where(tables.log.c.seq == min(witness.seq, last + 1)))
    if witness.corpus != corpus.id:
        yield f"{witness.name} is of another corpus."
    elif witness.seq > last:
        yield f"The log was cut short: {witness.name} saw entry {witness.seq}, and the log ends at {last}."
    elif found != witness.hash:
        yield f"The log was cut short and continued: entry {witness.seq} is not the one that {witness.name} saw."


def _member_faults(corpus: Corpus, connection: Connection) -> Iterator[str]:
    seats = {id: seat for roster in corpus.history.rosters for id, seat in roster.seats.items()}
    for row in connection.execute(select(tables.members)):
        if (seat := seats.get(row.id)) is None:
            yield f'The member row "{row.name}" was not signed by a manager. It grants nothing: delete it.'
        else:
            role = seat.role if row.id in corpus.history.current.seats else None
            if (digest_name(row.name), row.role, row.key) != (seat.name, role, str(seat.key)):
                yield f'The member row "{row.name}" is not what a manager signed.'


@dataclass(frozen=True)
class Proof:
    """What one file must be. An original is known by its own hash; any other file by that of its ciphertext."""

    object: str
    what: str
    sha256: str
    original: bool = False
    released: tuple[Recording, Side] | None = None


def vault_faults(vault: Vault, proofs: Sequence[Proof]) -> list[tuple[str, str]]:
    """Each faulty object's id, with what is wrong."""
    faults = []
    for proof in proofs:
        try:
            fault = _fault(vault, proof) if vault.path(proof.object).exists() else "is missing"
        except CorpusError:
            fault = "is not what was stored"
        except OSError as error:
            fault = f"cannot be read ({error.strerror})"
        if fault:
            faults.append((proof.object, f"Vault file {proof.object}, {proof.what}, {fault}."))
    return faults


def _fault(vault: Vault, proof: Proof) -> str | None:
    if proof.released:
        recording, side = proof.released
        zeros = covered(list_released_spans(recording, side), "anonymise", "echo")
        with open_released(vault, side) as released:
            # A list, so that the file is read to its end, where its hash is proved.
            sounding = [block.any() for block in kept(released.blocks(), zeros)]
        return "has sound inside a span" if any(sounding) else None
    content = hashlib.sha256()
    with vault.open(proof.object, None if proof.original else proof.sha256) as file:
        while data := file.read(1 << 18):
            if proof.original:
                content.update(data)
    return (
        "is not the file that was ingested"
        if proof.original and content.hexdigest() != proof.sha256
        else None
    )


_FILES_A_TASK = 40


@dataclass(frozen=True)
class Checked:
    faults: list[str]
    entries: int
    sides: int
    files: int


def check(
    corpus: Corpus, witnesses: Iterable[LogReference] = (), progress: Progress = no_progress
) -> Checked:
    """It changes nothing, and others can work meanwhile."""
    corpus.require(Right.MANAGE)
    faults: list[str] = []
    in_vault: list[tuple[str, str]] = []
    with corpus.read() as connection, processes() as executor:
        live = select(tables.objects.c.id, tables.objects.c.sha256).where(~tables.objects.c.retired)
        hashes = dict(connection.execute(live).all())
        tasks = database.batches(_proofs(corpus, connection, hashes, faults), _FILES_A_TASK)
        for done, found in enumerate(
            bounded_map(partial(vault_faults, corpus.vault), tasks, executor, 64), 1
        ):
            in_vault += found
            progress(min(done * _FILES_A_TASK, len(hashes)), len(hashes))
        faults[:0] = [*_database_faults(connection), *log_faults(corpus, connection, witnesses)]
        if pending := list_pending(connection):
            faults.append(
                f"{count(len(pending), 'recording')} must still be repaired by `corpus db upgrade`."
            )
        entries = log.read_head(connection).seq
        sides = connection.scalar(select(func.count()).select_from(tables.sides)) or 0
    with corpus.read() as connection:  # a file that was replaced meanwhile is no fault
        replaced = hashes.keys() - set(connection.scalars(live)) if in_vault else set()
    return Checked(
        faults + [fault for id, fault in in_vault if id not in replaced], entries, sides, len(hashes)
    )


def _database_faults(connection: Connection) -> Iterator[str]:
    if database.is_sqlite(connection):
        for (found,) in connection.exec_driver_sql("PRAGMA integrity_check(20)"):
            if found != "ok":
                yield f"The database file is damaged: {found}"
        for table, parent in sorted(
            {(r[0], r[2]) for r in connection.exec_driver_sql("PRAGMA foreign_key_check")}
        ):
            yield f"A row of {table} refers to one that is gone from {parent}."


def _proofs(
    corpus: Corpus, connection: Connection, hashes: dict[str, str], faults: list[str]
) -> Iterator[Proof]:
    """One for each file that a recording needs. What is wrong with its sides goes to `faults`."""
    seen: set[str] = set()
    for batch in database.batches(connection.scalars(select(tables.recordings.c.id)).all(), 500):
        recordings = load_recordings(corpus, connection, batch).values()
        wrong = find_tampered(
            corpus, connection, {side.id: found for found in recordings for side in found.sides}
        )
        faults += [f"Side {side}: {why}." for side, why in wrong.items()]
        for recording in recordings:
            faults += _shared_speaker_faults(recording, corpus.sealed)
            if not corpus.sealed and not (
                recording.frames_object and (recording.originals or recording.samples_object)
            ):
                faults.append(f"Recording {recording.id} has lost its source.")
            for proof in _of_recording(recording, hashes):
                if proof.object not in seen:
                    seen.add(proof.object)
                    yield proof
    yield from (Proof(id, "which nothing uses", sha256) for id, sha256 in hashes.items() if id not in seen)


def _shared_speaker_faults(recording: Recording, sealed: bool) -> list[str]:
    remedy = " A sealed corpus can only `erase --recording`." if sealed else ""
    return [shared.explain() + remedy for shared in find_shared_speakers(recording)]


def _of_recording(recording: Recording, hashes: dict[str, str]) -> Iterator[Proof]:
    for original in recording.originals:
        yield Proof(
            original.object, f"the original of recording {recording.id}", original.sha256, original=True
        )
    for what, id in (("samples", recording.samples_object), ("frames", recording.frames_object)):
        if id:
            yield Proof(id, f"the {what} of recording {recording.id}", hashes.get(id, "none"))
    for side in recording.sides:
        if release := side.release:
            what = f"the anonymised audio of side {side.id}"
            yield Proof(release.object, what, release.sha256, released=(recording, side))
