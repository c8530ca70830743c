"""Takes a delivery in. Workers hash, encrypt and measure; this process alone writes the database."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath

from corpus.audio.decode import RawFormat
from corpus.errors import BadInput, CorpusError, count
from corpus.formats.tables import AS_SAVED, SheetOptions
from corpus.intake.discovery import Found, find_audio_files
from corpus.intake.storing import DeliveredFile, identify_file, store_audio
from corpus.parallel import Progress, bounded_map, count_cores, no_progress, start_processes
from corpus.records.calls import CallDetails, ChannelA, describe_wrong_duration
from corpus.records.deliveries import (
    KnownFile,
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

# Commits come often, so that a crash loses little and other writers get their turn.
_COMMIT_SECONDS = 1.0
_COMMIT_RECORDINGS = 500
_LOOKED_UP_TOGETHER = 32  # recordings, when the database is asked whether it has them
_MOST_SPARE_WORKERS = 4  # beyond one a core, since each also waits for the disk to sync


@dataclass
class Ingested:
    """What a run did. `problems` name what was left out; `notes` what went in, or was skipped, all the same."""

    delivery: str | None = None
    recordings: int = 0
    sides: int = 0
    seconds: float = 0
    already_there: int = 0
    ingested_otherwise: int = 0  # of those already there: with another `channel_a` or `raw`, which they keep
    passed_over: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Job:
    """One recording's files, with what the calls sheet says of them."""

    files: tuple[DeliveredFile, ...]
    case: str | None = None
    details: CallDetails = field(default_factory=CallDetails)
    lacks_row: bool = False  # there is a sheet, and it does not name this file
    has_call_id: bool = False  # the sheet would have joined other files to it

    @property
    def name(self) -> str:
        return " and ".join(file.name for file in self.files)

    @property
    def hashes(self) -> set[str]:
        return {file.sha256 for file in self.files}


def ingest(
    corpus: Corpus,
    paths: Iterable[Path],
    sheet: Path | None = None,
    options: SheetOptions = AS_SAVED,
    raw: RawFormat | None = None,
    channel_a: ChannelA = "caller",
    progress: Progress = no_progress,
) -> Ingested:
    """Takes in the audio at these paths. A bad file or row is reported, and the rest goes in.

    Repeating an interrupted run finishes it.
    """
    corpus.require(Right.MANAGE)
    corpus.require_unsealed()
    found = find_audio_files(paths, sheet)
    if not found.files and not found.problems:
        raise BadInput("There is no audio file there.")
    result = Ingested(passed_over=found.passed_over, problems=found.problems)
    jobs: Iterable[_Job]
    if sheet:
        jobs = _match_sheet(corpus, found, sheet, options, result)
        total = len(jobs)
    else:
        jobs = (_Job((_describe_file(found, Path(path)),)) for path in found.files)
        total = len(found.files)
    with corpus.write(Right.MANAGE) as tx:
        tx.sweep()
    workers = count_cores() + min(count_cores(), _MOST_SPARE_WORKERS)
    with start_processes(min(total, workers)) as pool:
        _Run(corpus, result, channel_a, progress, total).take_in(jobs, raw, pool)
    return result


def _describe_file(found: Found, path: Path, channel: int | None = None) -> DeliveredFile:
    folder = found.files[str(path)]
    return DeliveredFile(folder, path.relative_to(folder).as_posix(), channel)


def _match_sheet(
    corpus: Corpus, found: Found, sheet: Path, options: SheetOptions, result: Ingested
) -> list[_Job]:
    """Gives a job for each recording that can go in, and tells the result what is wrong with the sheet."""
    from corpus.intake.calls_sheet import read_calls  # slow to import, and many deliveries have no sheet

    calls = read_calls(
        sheet, corpus.settings.region, corpus.settings.timezone, corpus.keys.pseudonym, options
    )
    matched = calls.match([Path(path) for path in found.files])
    result.problems += matched.problems
    result.notes += calls.notes + matched.notes
    jobs = [_Job((_describe_file(found, path),), lacks_row=True) for path in matched.without_row]
    recordings = defaultdict(list)
    for path, call in matched.calls.items():
        recordings[call.key or path].append(path)
    for paths in recordings.values():
        paths.sort(key=lambda path: matched.calls[path].channel or 0)
        rows = [matched.calls[path] for path in paths]
        files = tuple(_describe_file(found, path, matched.calls[path].channel) for path in paths)
        durations = [row.details.duration for row in rows if row.details.duration is not None]
        details = rows[0].details._replace(duration=max(durations, default=None))
        jobs.append(_Job(files, rows[0].case, details, has_call_id=rows[0].call is not None))
    return jobs


def _identify_in_worker(raw: RawFormat | None, job: _Job) -> _Job | BadInput:
    try:
        return replace(job, files=tuple(identify_file(file, raw, len(job.files) == 1) for file in job.files))
    except BadInput as error:
        return error


def _store_in_worker(vault: Vault, job: _Job) -> tuple[_Job, NewAudio | BadInput | OSError]:
    try:
        return job, store_audio(vault, job.files)
    except (BadInput, OSError) as error:
        return job, error


@dataclass
class _Run:
    """One run of ingest. After a `failure` of the vault or the database, it starts no more work."""

    corpus: Corpus
    result: Ingested
    channel_a: ChannelA
    progress: Progress
    total: int
    delivery: str = field(default_factory=lambda: new_id(8))
    done: int = 0
    failure: Exception | None = None

    def take_in(self, jobs: Iterable[_Job], raw: RawFormat | None, pool: Executor) -> None:
        identified = bounded_map(partial(_identify_in_worker, raw), jobs, pool)
        wanted = takewhile(lambda _: self.failure is None, self._skip_known(identified))
        waiting: list[tuple[_Job, NewAudio]] = []
        last_commit = time.monotonic()
        for job, outcome in bounded_map(partial(_store_in_worker, self.corpus.vault), wanted, pool):
            self._advance(1)
            if isinstance(outcome, NewAudio):
                waiting.append((job, outcome))
            elif isinstance(outcome, BadInput):
                self.result.problems.append(str(outcome))
            elif self.failure is None:
                self.failure = outcome
            if len(waiting) >= _COMMIT_RECORDINGS or time.monotonic() - last_commit > _COMMIT_SECONDS:
                self._commit(waiting)
                waiting = []
                last_commit = time.monotonic()
        self._commit(waiting)
        if self.failure:
            raise self._explain_stop(self.failure)

    def _advance(self, jobs: int) -> None:
        self.done += jobs
        self.progress(self.done, self.total)

    def _skip_known(self, identified: Iterable[_Job | BadInput]) -> Iterator[_Job]:
        for batch in batches(identified, _LOOKED_UP_TOGETHER):
            jobs = [job for job in batch if isinstance(job, _Job)]
            self.result.problems += [str(error) for error in batch if isinstance(error, BadInput)]
            with self.corpus.read() as connection:
                known = find_known_files(self.corpus, connection, _list_hashes(jobs))
            new = [job for job in jobs if self._check_is_new(job, known)]
            self._advance(len(batch) - len(new))
            yield from new

    def _check_is_new(self, job: _Job, known: Mapping[str, KnownFile | None]) -> bool:
        """Tells whether a recording should go in. If not, it tells the result why."""
        earlier = [known[sha256] for sha256 in job.hashes if sha256 in known]
        present = [file for file in earlier if file]
        if None in earlier:
            self.result.notes.append(
                f"{job.name}: It was erased from this corpus, and is not taken in again."
            )
        elif len(job.hashes) < len(job.files):
            self.result.problems.append(
                f"{job.name}: They are the same file. Give the call just one of them."
            )
        elif not present:
            return True
        elif len(present) < len(job.files):
            self.result.problems.append(
                f"{job.name}: One is already here without the other. To join them, withdraw its delivery first."
            )
        else:
            self._count_repeat(job, present)
        return False

    def _count_repeat(self, job: _Job, present: list[KnownFile]) -> None:
        self.result.already_there += 1
        old_names = {PurePosixPath(file.name).name for file in present}
        if old_names != {file.path.name for file in job.files}:
            self.result.notes.append(f"{job.name}: Skipped, as it is the same file as {present[0].name}.")
        old_settings = {(file.channel_a, file.raw) for file in present}
        if old_settings != {(self.channel_a, file.raw_text) for file in job.files}:
            self.result.ingested_otherwise += 1

    def _commit(self, waiting: list[tuple[_Job, NewAudio]]) -> None:
        if not waiting:
            return
        added: list[tuple[_Job, NewRecording]] = []
        try:
            with self.corpus.write(Right.MANAGE) as tx:
                # A file may be in a delivery twice, or in someone else's run at this moment.
                known = find_known_files(self.corpus, tx.connection, _list_hashes(job for job, _ in waiting))
                for job, audio in waiting:
                    if self._check_is_new(job, known):
                        for file in job.files:
                            known[file.sha256] = KnownFile(file.name, self.channel_a, file.raw_text)
                        added.append((job, self._describe_recording(job, audio)))
                if added:
                    add_recordings(tx, self.delivery, [recording for _, recording in added])
        except (CorpusError, OSError) as error:
            self.failure = self.failure or error
            added = []
        if len(added) < len(waiting):
            discard_unkept(self.corpus, [stored for _, audio in waiting for stored in audio.objects])
        for job, recording in added:
            self._count_added(job, recording.audio)

    def _describe_recording(self, job: _Job, audio: NewAudio) -> NewRecording:
        note = describe_wrong_duration(job.details.duration, audio.samples / audio.rate)
        if note:
            audio = replace(audio, notes=(*audio.notes, note))
        return NewRecording(audio, job.case, job.details, self.channel_a)

    def _count_added(self, job: _Job, audio: NewAudio) -> None:
        result = self.result
        result.delivery = self.delivery
        result.recordings += 1
        result.sides += len(audio.sides)
        result.seconds += len(audio.sides) * audio.samples / audio.rate
        result.notes += [f"{job.name}: {note}" for note in audio.notes]
        if job.lacks_row:
            result.notes.append(f"{job.name}: It has no row in the sheet. `corpus import calls` can add one.")
        elif job.has_call_id and len(job.files) == len(audio.sides) == 1:
            result.notes.append(f"{job.name}: No other row has its case and call, so it has one side only.")

    def _explain_stop(self, error: Exception) -> CorpusError:
        cause = (
            f"The vault cannot be written: {error.strerror}." if isinstance(error, OSError) else str(error)
        )
        kept = f"{count(self.result.recordings, 'recording')} went in"
        if self.result.delivery:
            kept += f", as delivery {self.result.delivery}"
        return CorpusError(f"{cause}\nIngest stopped. {kept}. Repeating the command takes the rest.")


def _list_hashes(jobs: Iterable[_Job]) -> list[str]:
    return [sha256 for job in jobs for sha256 in job.hashes]
