"""`check`: proves the database, the log and the vault against each other."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection, func, select

from corpus.custody.check_log import log_faults
from corpus.custody.check_vault import Proof, vault_faults
from corpus.custody.witnesses import Witness
from corpus.errors import count
from corpus.parallel import Progress, bounded_map, no_progress, processes
from corpus.records.attestation import unsound
from corpus.records.repairs import list_pending
from corpus.records.rules import find_shared_speakers
from corpus.records.snapshot import Recording, load_recordings
from corpus.store import database, log, tables
from corpus.store.corpus import Corpus
from corpus.store.roster import Right

_FILES_A_TASK = 40


@dataclass(frozen=True)
class Checked:
    faults: list[str]
    entries: int
    sides: int
    files: int


def check(corpus: Corpus, witnesses: Iterable[Witness] = (), progress: Progress = no_progress) -> Checked:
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
        wrong = unsound(corpus, connection, {side.id: found for found in recordings for side in found.sides})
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
