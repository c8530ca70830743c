"""Takes a delivery in. Workers hash, encrypt and measure; this process alone writes the database."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from corpus.audio.decode import RawFormat
from corpus.errors import BadInput, CorpusError, count
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.intake.discovery import Found, find_files
from corpus.intake.storing import Part, identified, store
from corpus.parallel import Progress, bounded_map, cores, no_progress, processes
from corpus.records.deliveries import (
    Known,
    NewAudio,
    NewRecording,
    add_recordings,
    discard_unkept,
    find_known_files,
)
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.ids import new_id
from corpus.store.roster import Right
from corpus.store.vault import Vault

if TYPE_CHECKING:
    from corpus.intake.calls_sheet import Call

ChannelA = Literal["caller", "target"]

_COMMIT_SECONDS, _COMMIT_RECORDINGS = 1.0, 500


@dataclass
class Ingested:
    """What a run did. `problems` name what was left out; `notes` what went in, or was skipped, all the same."""

    delivery: str | None = None
    recordings: int = 0
    sides: int = 0
    seconds: float = 0
    already_there: int = 0
    ingested_otherwise: int = 0
    """Of those already there: with another `channel_a` or `raw`, which they keep."""
    passed_over: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Job:
    """One recording's files, with their rows of the sheet."""

    parts: tuple[Part, ...]
    rows: tuple["Call", ...] = ()

    @property
    def name(self) -> str:
        return " and ".join(part.name for part in self.parts)


def ingest(
    corpus: Corpus,
    paths: Iterable[Path],
    sheet: Path | None = None,
    options: SheetOptions = AS_SAVED,
    raw: RawFormat | None = None,
    channel_a: ChannelA = "caller",
    progress: Progress = no_progress,
) -> Ingested:
    """A bad file or row is reported and the rest goes in. Repeating an interrupted run finishes it."""
    corpus.require(Right.MANAGE)
    corpus.require_unsealed()
    found = find_files(paths, sheet)
    if not found.files and not found.problems:
        raise BadInput("There is no audio file there.")
    result = Ingested(passed_over=found.passed_over, problems=found.problems)
    jobs: Iterable[_Job] = (_Job((_part(found, path),)) for path in found.files)
    total = len(found.files)
    if sheet:
        total = len(jobs := _match(corpus, found, sheet, options, result))
    with corpus.write(Right.MANAGE) as tx:
        tx.sweep()
    # More workers than cores, since each also waits for the disk to sync.
    with processes(min(total, 2 * cores(), cores() + 4)) as pool:
        _Run(corpus, result, channel_a, bool(sheet), progress, total).take(jobs, raw, pool)
    return result


def _part(found: Found, path: str, channel: int | None = None) -> Part:
    name_at = found.files[path]
    return Part(path[: name_at - 1] or os.sep, path[name_at:].replace(os.sep, "/"), channel)


def _match(corpus: Corpus, found: Found, sheet: Path, options: SheetOptions, result: Ingested) -> list[_Job]:
    from corpus.intake.calls_sheet import read_calls

    calls = read_calls(
        sheet, corpus.settings.region, corpus.settings.timezone, corpus.keys.pseudonym, options
    )
    matched = calls.match([Path(path) for path in found.files])
    result.problems += matched.problems
    result.notes += [*calls.notes, *matched.without_file]
    groups: dict[object, list[tuple[Part, Call]]] = {}
    for path, row in matched.calls.items():
        key = ((row.case or "").casefold(), row.call) if row.call else path
        groups.setdefault(key, []).append((_part(found, str(path), row.channel), row))
    jobs = [_Job((_part(found, str(path)),)) for path in matched.without_row]
    for group in groups.values():
        parts, rows = zip(*sorted(group, key=lambda pair: pair[0].channel or 0), strict=True)
        jobs.append(_Job(parts, rows))
    return jobs


def _identify(raw: RawFormat | None, job: _Job) -> _Job | BadInput:
    try:
        return replace(job, parts=tuple(identified(part, raw, len(job.parts) == 1) for part in job.parts))
    except BadInput as error:
        return error


def _store(vault: Vault, job: _Job) -> tuple[_Job, NewAudio | BadInput | OSError]:
    try:
        return job, store(vault, job.parts)
    except (BadInput, OSError) as error:
        return job, error


@dataclass
class _Run:
    """Commits about once a second, so that a crash loses little and other writers get their turn."""

    corpus: Corpus
    result: Ingested
    channel_a: ChannelA
    with_sheet: bool
    progress: Progress
    total: int
    delivery: str = field(default_factory=lambda: new_id(8))
    done: int = 0
    failure: Exception | None = None

    def take(self, jobs: Iterable[_Job], raw: RawFormat | None, pool: Executor) -> None:
        hashed = bounded_map(partial(_identify, raw), jobs, pool)
        wanted = takewhile(lambda _: self.failure is None, self._unknown(hashed))
        waiting: list[tuple[_Job, NewAudio]] = []
        committed = time.monotonic()
        for job, outcome in bounded_map(partial(_store, self.corpus.vault), wanted, pool):
            self._advance(1)
            if isinstance(outcome, NewAudio):
                waiting.append((job, outcome))
            elif isinstance(outcome, BadInput):
                self.result.problems.append(str(outcome))
            else:
                self.failure = self.failure or outcome
            if len(waiting) >= _COMMIT_RECORDINGS or time.monotonic() - committed > _COMMIT_SECONDS:
                self._commit(waiting)
                waiting, committed = [], time.monotonic()
        self._commit(waiting)
        if self.failure:
            raise self._stopped(self.failure)

    def _advance(self, jobs: int) -> None:
        self.done += jobs
        self.progress(self.done, self.total)

    def _unknown(self, hashed: Iterable[_Job | BadInput]) -> Iterator[_Job]:
        for batch in batches(hashed, 32):
            jobs = [job for job in batch if isinstance(job, _Job)]
            self.result.problems += [str(error) for error in batch if isinstance(error, BadInput)]
            with self.corpus.read() as connection:
                known = find_known_files(self.corpus, connection, _hashes(jobs))
            new = [job for job in jobs if self._is_new(job, known)]
            self._advance(len(batch) - len(new))
            yield from new

    def _is_new(self, job: _Job, known: Mapping[str, Known | None]) -> bool:
        """Tells the result why not."""
        hashes, result = _hashes([job]), self.result
        found = [file for sha256 in hashes if (file := known.get(sha256))]
        if len(found) < len(hashes & known.keys()):
            result.notes.append(f"{job.name}: It was erased from this corpus, and is not taken in again.")
        elif len(hashes) < len(job.parts):
            result.problems.append(f"{job.name}: They are the same file. Give the call just one of them.")
        elif not found:
            return True
        elif len(found) < len(hashes):
            result.problems.append(
                f"{job.name}: One is already here without the other. To join them, withdraw its delivery first."
            )
        else:
            result.already_there += 1
            if {_base(file.name) for file in found} != {_base(part.name) for part in job.parts}:
                result.notes.append(f"{job.name}: Skipped, as it is the same file as {found[0].name}.")
            if {file[1:] for file in found} != {self._as_known(part)[1:] for part in job.parts}:
                result.ingested_otherwise += 1
        return False

    def _as_known(self, part: Part) -> Known:
        return Known(part.name, self.channel_a, str(part.raw) if part.raw else None)

    def _commit(self, waiting: list[tuple[_Job, NewAudio]]) -> None:
        if not waiting:
            return
        taken: list[tuple[_Job, NewRecording]] = []
        try:
            with self.corpus.write(Right.MANAGE) as tx:
                # A file may be in a delivery twice, or in someone else's run at this moment.
                known = find_known_files(self.corpus, tx.connection, _hashes(job for job, _ in waiting))
                for job, audio in waiting:
                    if self._is_new(job, known):
                        known |= {part.sha256: self._as_known(part) for part in job.parts}
                        taken.append((job, _described(job, audio, self.channel_a)))
                if taken:
                    add_recordings(tx, self.delivery, [recording for _, recording in taken])
        except (CorpusError, OSError) as error:
            self.failure, taken = self.failure or error, []
        if len(taken) < len(waiting):
            discard_unkept(self.corpus, [stored for _, audio in waiting for stored in audio.objects])
        for job, recording in taken:
            self._count(job, recording.audio)

    def _count(self, job: _Job, audio: NewAudio) -> None:
        result = self.result
        result.delivery = self.delivery
        result.recordings += 1
        result.sides += len(audio.sides)
        result.seconds += len(audio.sides) * audio.samples / audio.rate
        result.notes += [f"{job.name}: {note}" for note in audio.notes]
        if self.with_sheet and not job.rows:
            result.notes.append(f"{job.name}: It has no row in the sheet. `corpus import calls` can add one.")
        elif job.rows and job.rows[0].call and len(job.parts) == len(audio.sides) == 1:
            result.notes.append(f"{job.name}: No other row has its case and call, so it has one side only.")

    def _stopped(self, error: Exception) -> CorpusError:
        cause = (
            f"The vault cannot be written: {error.strerror}." if isinstance(error, OSError) else str(error)
        )
        kept = f"{count(self.result.recordings, 'recording')} went in"
        if self.result.delivery:
            kept += f", as delivery {self.result.delivery}"
        return CorpusError(f"{cause}\nIngest stopped. {kept}. Repeating the command takes the rest.")


def _hashes(jobs: Iterable[_Job]) -> set[str]:
    return {part.sha256 for job in jobs for part in job.parts}


def _base(name: str) -> str:
    return name.rpartition("/")[2]


def _described(job: _Job, audio: NewAudio, channel_a: ChannelA) -> NewRecording:
    """With what the sheet says of it."""
    if not job.rows:
        return NewRecording(audio, None, {"channel_a": channel_a}, {})
    from corpus.intake.calls_sheet import duration_note

    row = job.rows[0]
    duration = max((row.duration for row in job.rows if row.duration is not None), default=None)
    if note := duration_note(duration, audio.samples / audio.rate):
        audio = replace(audio, notes=(*audio.notes, note))
    call = row.stored() | {"duration": duration, "channel_a": channel_a}
    parties = zip("ab", row.parties(channel_a == "target"), strict=True)
    return NewRecording(audio, row.case, call, {channel: party._asdict() for channel, party in parties})
