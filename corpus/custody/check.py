"""Proves the database, the log and the vault against each other."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from corpus.audio.edit import keep_ranges
from corpus.audio.spans import merge_spans
from corpus.errors import CorpusError, count
from corpus.parallel import Progress, bounded_map, no_progress, start_processes
from corpus.records import derived
from corpus.records.attestation import find_tampered
from corpus.records.holding import find_other_person_faults
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_recordings
from corpus.records.repairs import list_pending
from corpus.records.rules import find_shared_speakers
from corpus.records.stored_audio import list_released_spans, open_released
from corpus.store import integrity, log
from corpus.store.corpus import Corpus
from corpus.store.database import Connection, batches
from corpus.store.integrity import LogReference
from corpus.store.roster import Right
from corpus.store.vault import Vault

_RECORDINGS_AT_ONCE = 500
_FILES_A_TASK = 40
_TASKS_AHEAD = 64
_BLOCK_BYTES = 1 << 18


@dataclass(frozen=True)
class Checked:
    """The faults that a check found, and how many log entries, sides and vault files it proved."""

    faults: list[str]
    entries: int
    sides: int
    files: int


@dataclass(frozen=True)
class _ExpectedFile:
    """What one vault file must be. `sha256` is that of its ciphertext.

    ingested  for an original, the hash of its content, which is proved instead
    released  for anonymised audio, the side whose spans must be zero in it
    """

    id: str
    description: str
    sha256: str
    ingested: str | None = None
    released: tuple[Recording, Side] | None = None


def check(
    corpus: Corpus, references: Iterable[LogReference] = (), progress: Progress = no_progress
) -> Checked:
    """Names every fault in the corpus. It changes nothing, and others can work meanwhile."""
    corpus.require(Right.MANAGE)
    recording_faults: list[str] = []
    file_faults: dict[str, str] = {}
    with corpus.read() as connection, start_processes() as executor:
        hashes = derived.read_kept_hashes(connection)
        tasks = batches(_walk_recordings(corpus, connection, hashes, recording_faults), _FILES_A_TASK)
        results = bounded_map(partial(_prove_files, corpus.vault), tasks, executor, _TASKS_AHEAD)
        for done, found in enumerate(results, 1):
            file_faults.update(found)
            progress(min(done * _FILES_A_TASK, len(hashes)), len(hashes))
        faults = [
            *integrity.find_faults(connection, corpus.history, references),
            *find_other_person_faults(corpus, connection),
            *recording_faults,
        ]
        pending = len(list_pending(connection))
        if pending:
            faults.append(f"{count(pending, 'recording')} must still be repaired by `corpus db upgrade`.")
        entries = log.read_head(connection).seq
        sides = len(integrity.list_side_ids(connection))
    if file_faults:
        with corpus.read() as connection:  # a file that was replaced meanwhile is no fault
            replaced = hashes.keys() - derived.read_kept_hashes(connection)
        faults += [fault for id, fault in file_faults.items() if id not in replaced]
    return Checked(faults, entries, sides, len(hashes))


def _walk_recordings(
    corpus: Corpus, connection: Connection, hashes: Mapping[str, str], faults: list[str]
) -> Iterator[_ExpectedFile]:
    """Gives what each vault file must be. What is wrong with the recordings' rows is added to `faults`."""
    seen: set[str] = set()
    for batch in batches(integrity.list_recording_ids(connection), _RECORDINGS_AT_ONCE):
        recordings = list(load_recordings(corpus, connection, batch).values())
        faults += _find_recording_faults(corpus, connection, recordings)
        ingested = {one.object: one.sha256 for recording in recordings for one in recording.originals}
        released = {
            side.release.object: (recording, side)
            for recording in recordings
            for side in recording.sides
            if side.release
        }
        for file in derived.find_files(connection, batch):
            if file.id not in seen:
                seen.add(file.id)
                sha256 = hashes.get(file.id, "none")
                yield _ExpectedFile(
                    file.id, file.describe(), sha256, ingested.get(file.id), released.get(file.id)
                )
    for id, sha256 in hashes.items():
        if id not in seen:
            yield _ExpectedFile(id, "which nothing uses", sha256)


def _find_recording_faults(
    corpus: Corpus, connection: Connection, recordings: Sequence[Recording]
) -> Iterator[str]:
    by_side = {side.id: recording for recording in recordings for side in recording.sides}
    for side, why in find_tampered(corpus, connection, by_side).items():
        yield f"Side {side}: {why}."
    remedy = " A sealed corpus can only `erase --recording`." if corpus.sealed else ""
    for recording in recordings:
        for shared in find_shared_speakers(recording):
            yield shared.explain() + remedy
        has_audio = recording.originals or recording.samples_object
        if not corpus.sealed and not (has_audio and recording.frames_object):
            yield f"Recording {recording.id} has lost its source."


def _prove_files(vault: Vault, files: Sequence[_ExpectedFile]) -> dict[str, str]:
    """Says what is wrong with each faulty file, by its id."""
    faults = {}
    for file in files:
        try:
            fault = _find_file_fault(vault, file)
        except CorpusError:
            fault = "is not what was stored"
        except OSError as error:
            fault = f"cannot be read ({error.strerror})"
        if fault:
            faults[file.id] = f"Vault file {file.id}, {file.description}, {fault}."
    return faults


def _find_file_fault(vault: Vault, file: _ExpectedFile) -> str | None:
    """Reads a file to its end, which is where the vault proves its hash."""
    if not vault.path(file.id).exists():
        return "is missing"
    if file.released:
        recording, side = file.released
        zeros = merge_spans(list_released_spans(recording, side), "anonymise", "echo")
        with open_released(vault, side) as audio:
            sounding_blocks = sum(block.any() for block in keep_ranges(audio.blocks(), zeros))
        if sounding_blocks:
            return "has sound inside a span"
    elif file.ingested:
        with vault.open(file.id) as content:
            if hashlib.file_digest(content, "sha256").hexdigest() != file.ingested:  # type: ignore[call-overload]
                return "is not the file that was ingested"
    else:
        with vault.open(file.id, file.sha256) as content:
            while content.read(_BLOCK_BYTES):
                pass
    return None
