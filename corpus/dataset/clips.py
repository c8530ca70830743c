"""Runs work on each of an export's clips, and finds clips by what another program calls them."""

import hashlib
import io
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from corpus.arrays import Indices
from corpus.audio.decode import Samples
from corpus.audio.spans import Range
from corpus.dataset.layout import SEGMENTS, audio_file
from corpus.dataset.reader import Export, Role, round_to_samples
from corpus.disk import make_folder, whole_file
from corpus.errors import BadInput, Damaged
from corpus.parallel import Progress, bounded_map, no_progress, start_workers

CACHE = "cache"
"""The folder in an export that holds finished work. Deleting it loses only time."""
_TOLERANCE = 1e-3
# A folder, then the speaker that a Kaldi list puts before each utterance, then the name up to its ending.
_STEM = re.compile(r"(?:.*[/\\])?(?:\d{6}-)?([^.]*).*", re.DOTALL)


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

    @property
    def net_seconds(self) -> float:
        return sum(len(self.samples[start:end]) for start, end in self.speech) / self.rate


Work = Callable[[ClipAudio], NDArray[Any]]


def list_clips(export: Export) -> list[str]:
    """Lists each clip once, though replicates of the calibration subset may share some."""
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
    """Runs `work` on every clip, or on those named. It must be picklable, and return an array of numbers.

    Each result is kept as it arrives, under the audio's hash and `key`, which must therefore name
    everything else that the result depends on. Where it cannot, `recheck` works out one kept result again,
    and trusts the others only if that agrees. Workers only read, and only the clip's file.
    """
    export.require_audio()
    names = list_clips(export) if clips is None else list(dict.fromkeys(clips))
    paths = {clip: export.audio_path(clip).absolute() for clip in names}
    hashes = {clip: export.manifest.files[audio_file(clip)] for clip in names}
    key_hash = hashlib.sha256(f"{key} {export.manifest.files[SEGMENTS]}".encode()).hexdigest()
    cache = export.folder / CACHE / key_hash[:16]
    cache_files = {clip: cache / f"{clip}-{hashes[clip][:16]}.npy" for clip in names}
    results = _read_cache(cache_files)
    to_recheck = [clip for clip in results if results[clip].size][:1] if recheck else []
    if len(results) == len(names) and not to_recheck:
        return results

    def make_task(clip: str) -> _Task:
        return _Task(work, clip, paths[clip], hashes[clip], export.speech_seconds(clip))

    make_folder(cache)
    progress(len(results), len(names))
    with start_workers(scheduler, jobs) as (executor, ahead):
        for clip, result in bounded_map(_run_task, map(make_task, to_recheck), executor):
            if not is_nearly_equal(result, results[clip]):
                shutil.rmtree(cache)
                results.clear()
        to_do = [clip for clip in names if clip not in results]
        for clip, result in bounded_map(_run_task, map(make_task, to_do), executor, ahead, in_order=False):
            with whole_file(cache_files[clip], durable=False) as partial, partial.open("wb") as file:
                np.save(file, result, allow_pickle=False)
            results[clip] = result
            progress(len(results), len(names))
    return {clip: results[clip] for clip in names}


def is_nearly_equal(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Tells whether two results differ by no more than the rounding of another processor or library."""
    return one.shape == other.shape and bool(np.linalg.norm(one - other) <= _TOLERANCE * np.linalg.norm(one))


class ClipIndex:
    """Numbers an export's clips by their positions in `clips`, and ordered pairs of them too."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self.clips = list_clips(export)
        self._positions = {clip.casefold(): position for position, clip in enumerate(self.clips)}

    def find(self, texts: Iterable[str], role: Role | None = None) -> Indices:
        """Finds clips by their names, their sides' ids or their files, in any folder, format and letter case.

        It gives -1 for what is no clip. A side that was cut both ways is found by its id only with a role.
        """
        positions = []
        for text in texts:
            stem = _STEM.sub(r"\1", text, count=1).strip().casefold()
            name = stem if stem in self._positions else f"{stem}-{role}"
            positions.append(self._positions.get(name, -1))
        return np.array(positions, np.intp)

    def number_trials(self, subset: str) -> Indices:
        """Gives each of a subset's trials the number of its pair of clips."""
        trials = self._export.trial_rows(subset)
        clips = self._export.clips(subset)
        clip_of_row = np.array([self._positions[clip.casefold()] for clip in clips], np.intp)
        return self.number_pairs(clip_of_row[trials.known], clip_of_row[trials.questioned])

    def number_pairs(self, known: Indices, questioned: Indices) -> Indices:
        return known * len(self.clips) + questioned

    def split_pairs(self, pairs: Indices) -> tuple[Indices, Indices]:
        """Undoes `number_pairs`."""
        return np.divmod(pairs, len(self.clips))


@dataclass(frozen=True)
class _Task:
    """All that a worker is sent."""

    work: Work
    clip: str
    path: Path
    sha256: str
    speech_seconds: list[tuple[float, float]]


def _run_task(task: _Task) -> tuple[str, NDArray[Any]]:
    try:
        data = task.path.read_bytes()
    except OSError as error:
        raise BadInput(
            f"A worker cannot read {task.path}: {error.strerror}. Every worker needs the export at that path."
        ) from None
    if hashlib.sha256(data).hexdigest() != task.sha256:
        raise Damaged(f"{task.path} has changed since it was exported. Copy or export the folder again.")
    samples, rate = soundfile.read(io.BytesIO(data), dtype="int16")
    sound = ClipAudio(task.clip, samples, rate, round_to_samples(task.speech_seconds, rate))
    return task.clip, np.asarray(task.work(sound))


def _read_cache(files: dict[str, Path]) -> dict[str, NDArray[Any]]:
    results = {}
    for clip, path in files.items():
        with suppress(FileNotFoundError, EOFError, ValueError):  # a power cut can leave a renamed file short
            results[clip] = np.load(path, allow_pickle=False)
    return results
