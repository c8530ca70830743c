"""Finds an export's clips by what another program calls them."""

import hashlib
import io
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from corpus.arrays import Indices
from corpus.audio.spans import Range
from corpus.audio.stream import Samples
from corpus.dataset.layout import SEGMENTS, audio_file
from corpus.dataset.reader import Export, Role
from corpus.disk import make_folder, whole_file
from corpus.errors import BadInput, Damaged
from corpus.parallel import Progress, bounded_map, no_progress, workers

CACHE = "cache"
"""The folder in an export that holds finished work. Deleting it loses only time."""


@dataclass(frozen=True)
class ClipAudio:
    """A clip as a worker gets it. `speech` is the party's own, in samples."""

    clip: str
    samples: Samples
    rate: int
    speech: list[Range]

    @property
    def spoken(self) -> Samples:
        """The speech alone, end to end."""
        return np.concatenate([self.samples[:0], *(self.samples[start:end] for start, end in self.speech)])


Work = Callable[[ClipAudio], NDArray[Any]]


def all_clips(export: Export) -> list[str]:
    """Each once, though replicates of the calibration subset may share some."""
    return list(dict.fromkeys(clip for subset in export.subsets for clip in export.clips(subset)))


def map_clips(
    export: Export,
    work: Work,
    key: str,
    clips: Iterable[str] | None = None,
    *,
    recheck: bool = False,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, NDArray[Any]]:
    """`work` on every clip, or on those named. It must be picklable, and return an array of numbers.

    Each result is kept as it arrives, under the audio's hash and `key`, which must therefore name
    everything else that the result depends on. Where it cannot, `recheck` works out one kept result again,
    and trusts the others only if that agrees. Workers only read, and only the clip's file.
    """
    export.require_audio()
    names, files = all_clips(export) if clips is None else list(dict.fromkeys(clips)), export.manifest.files
    paths = {clip: export.audio_path(clip).absolute() for clip in names}
    folder = export.folder / CACHE / hashlib.sha256(f"{key} {files[SEGMENTS]}".encode()).hexdigest()[:16]
    kept = {clip: folder / f"{clip}-{files[audio_file(clip)][:16]}.npy" for clip in names}
    results = {clip: found for clip in names if (found := _finished(kept[clip])) is not None}
    checked = next((clip for clip, result in results.items() if result.size), None) if recheck else None

    def task(clip: str) -> _Task:
        return _Task(work, clip, paths[clip], files[audio_file(clip)], _speech(export, clip))

    if checked or len(results) < len(names):
        make_folder(folder)
        progress(len(results), len(names))
        with workers(scheduler, jobs) as (executor, ahead):
            for clip, result in bounded_map(_run, [task(checked)] if checked else [], executor):
                if not agree(result, results[clip]):
                    shutil.rmtree(folder)
                    results.clear()
            left = [clip for clip in names if clip not in results]
            for clip, result in bounded_map(_run, map(task, left), executor, ahead, in_order=False):
                with whole_file(kept[clip], durable=False) as partial, partial.open("wb") as file:
                    np.save(file, result, allow_pickle=False)
                results[clip] = result
                progress(len(results), len(names))
    return {clip: results[clip] for clip in names}


def agree(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """But for the rounding of another processor or library."""
    return one.shape == other.shape and bool(np.linalg.norm(one - other) <= 1e-3 * np.linalg.norm(one))


@dataclass(frozen=True)
class _Task:
    work: Work
    clip: str
    path: Path
    sha256: str
    speech_seconds: list[tuple[float, float]]


def _run(task: _Task) -> tuple[str, NDArray[Any]]:
    try:
        data = task.path.read_bytes()
    except OSError as error:
        raise BadInput(
            f"A worker cannot read {task.path}: {error.strerror}. Every worker needs the export at that path."
        ) from None
    if hashlib.sha256(data).hexdigest() != task.sha256:
        raise Damaged(f"{task.path} has changed since it was exported. Copy or export the folder again.")
    samples, rate = soundfile.read(io.BytesIO(data), dtype="int16")
    speech = [(round(start * rate), round(end * rate)) for start, end in task.speech_seconds]
    return task.clip, np.asarray(task.work(ClipAudio(task.clip, samples, rate, speech)))


def _speech(export: Export, clip: str) -> list[tuple[float, float]]:
    segments = export.segments(clip).select(["kind", "start", "end"]).to_pydict().values()
    return [(start, end) for kind, start, end in zip(*segments, strict=True) if kind == "speech"]


def _finished(path: Path) -> NDArray[Any] | None:
    try:
        return np.asarray(np.load(path, allow_pickle=False))
    except (FileNotFoundError, EOFError, ValueError):  # a power cut can leave a renamed file short
        return None


# A folder, then the speaker that a Kaldi list puts before each utterance.
_STEM = re.compile(r"(?:.*[/\\])?(?:\d{6}-)?([^.]*)", re.DOTALL)


class ClipIndex:
    """A clip goes by its name, its side's id or its audio file, in any folder, format and letter case."""

    def __init__(self, export: Export) -> None:
        self.clips = all_clips(export)
        places = {clip: place for place, clip in enumerate(self.clips)}
        self.of_rows = {
            subset: np.array([places[clip] for clip in export.clips(subset)], np.intp)
            for subset in export.subsets
        }
        """For each row of a subset's table, its clip's position in `clips`."""
        self._places = {clip.casefold(): place for clip, place in places.items()}

    def find(self, texts: Iterable[str], role: Role | None = None) -> Indices:
        """Positions in `clips`, or -1. A side that was cut both ways is found by its id only with a role."""
        stems = (match[1].strip().casefold() if (match := _STEM.match(text)) else "" for text in texts)
        found = (self._places.get(stem, self._places.get(f"{stem}-{role}", -1)) for stem in stems)
        return np.fromiter(found, np.intp)


def listed(lines: Iterable[str], total: int, most: int = 20) -> list[str]:
    """The first lines of a list of faults that may run into millions."""
    first = [line for line, _ in zip(lines, range(most), strict=False)]
    return first + [f"and {total - len(first):,} more"] * (total > len(first))
