"""Reads an export folder. It needs no corpus and no key."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from corpus.arrays import Flags, Floats, Indices
from corpus.audio.spans import Range
from corpus.dataset import layout
from corpus.dataset.manifest import read_manifest
from corpus.disk import file_sha256
from corpus.errors import BadInput, Damaged, did_you_mean
from corpus.fields.declarations import Fields
from corpus.parallel import Progress, bounded_map, no_progress, start_threads

Role = Literal["known", "questioned"]


@dataclass(frozen=True)
class TrialRows:
    """A subset's trials, with each end as a row number of its sides table."""

    known: Indices
    questioned: Indices
    same_speaker: Flags
    weight: Floats


class Export:
    """An export's folder, whose files are checked as they are read.

    A clip is one row of a subset's table, and one audio file.
    """

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        if self.folder.is_file():
            raise BadInput(f"{folder} is a file. Name the export's folder.")
        self.manifest = read_manifest(self.folder)
        self.fields = Fields(self.manifest.fields)
        self.subsets = tuple(self.manifest.subsets)
        self.has_audio = self.manifest.audio
        self._sides: dict[str, pa.Table] = {}

    @property
    def calibrations(self) -> tuple[str, ...]:
        """`calibration`, and its replicates `calibration_2` and on."""
        return tuple(subset for subset in self.subsets if subset.startswith("calibration"))

    def sides(self, subset: str) -> pa.Table:
        self._require_subset(subset)
        if subset not in self._sides:
            self._sides[subset] = self._read_table(layout.sides_file(subset))
        return self._sides[subset]

    def clips(self, subset: str) -> list[str]:
        """Names each row of `sides(subset)`."""
        return layout.name_clips(self.sides(subset))

    def true_rates(self, role: Role) -> set[int]:
        """Gives the sample rates that this end's clips make use of: resampling upward adds no bandwidth."""
        rates = set()
        for sides in map(self.sides, self.subsets):
            in_role = sides.filter(sides[role])
            rates.update(pc.min_element_wise(in_role["source_rate"], in_role["rate"]).to_pylist())
        return rates

    def trials(self, subset: str) -> pa.Table:
        """Reads a subset's trials. The ids are dictionary columns, since there may be millions."""
        self._require_subset(subset)
        if subset == "reference":
            raise BadInput("The reference subset has no trials.")
        ids = [field.name for field in layout.TRIALS_SCHEMA if pa.types.is_dictionary(field.type)]
        return self._read_table(layout.trials_file(subset), ids)

    def trial_rows(self, subset: str) -> TrialRows:
        trials, sides = self.trials(subset), self.sides(subset)
        return TrialRows(
            known=_find_rows(trials, sides, "known"),
            questioned=_find_rows(trials, sides, "questioned"),
            same_speaker=trials["same_speaker"].to_numpy(),
            weight=trials["weight"].to_numpy(),
        )

    def spans(self) -> pa.Table:
        return self._read_table(layout.SPANS)

    def datasheet(self) -> str:
        return self._check_file(layout.DATASHEET).read_text(encoding="utf-8")

    def audio_path(self, clip: str) -> Path:
        self._require_clip(clip)
        return self.folder / layout.audio_file(clip)

    def samples(self, clip: str) -> tuple[NDArray[np.int16], int]:
        """Reads a clip's samples, and their rate."""
        import soundfile

        self._require_clip(clip)
        samples, rate = soundfile.read(self._check_file(layout.audio_file(clip)), dtype="int16")
        return samples, rate

    def segments(self, clip: str) -> pa.Table:
        """Tells where the clip's `kept` stretches came from, and which stretches are its party's `speech`."""
        self._require_clip(clip)
        table, rows_of_clip = self._segments
        return table[rows_of_clip.get(clip, slice(0))]

    def speech_seconds(self, clip: str) -> list[tuple[float, float]]:
        """Gives the party's own speech in the clip. No range crosses a span or a join."""
        columns = self.segments(clip).select(["kind", "start", "end"]).to_pydict().values()
        return [(start, end) for kind, start, end in zip(*columns, strict=True) if kind == "speech"]

    def speech(self, clip: str, rate: int) -> list[Range]:
        """Gives `speech_seconds` in samples at `rate`."""
        return round_to_samples(self.speech_seconds(clip), rate)

    def require_audio(self) -> None:
        if not self.has_audio:
            raise BadInput(f"{self.folder} has no audio.", "Export again with --audio.")

    def find_faults(self, progress: Progress = no_progress) -> list[str]:
        """Names each file that is not as the manifest says. Files added beside the export's own are no fault."""
        names = list(self.manifest.files)
        faults = []
        with start_threads() as executor:
            for done, fault in enumerate(bounded_map(self._find_fault, names, executor), 1):
                if fault:
                    faults.append(fault)
                progress(done, len(names))
        audio = {f"audio/{path.name}" for path in self.folder.glob("audio/*.wav")}
        return faults + [f"{name} is not in the manifest" for name in sorted(audio.difference(names))]

    @cached_property
    def _segments(self) -> tuple[pa.Table, dict[str, slice]]:
        """The table of segments, and each clip's rows of it, which stand together."""
        table = self._read_table(layout.SEGMENTS).combine_chunks()
        clips, sizes = pc.value_counts(table["clip"]).flatten()  # in order of appearance
        rows = starmap(slice, pairwise(accumulate(sizes.to_pylist(), initial=0)))
        return table, dict(zip(clips.to_pylist(), rows, strict=True))

    def _require_subset(self, subset: str) -> None:
        if subset not in self.subsets:
            raise BadInput(f'{self.folder} has no subset "{subset}". {did_you_mean(subset, self.subsets)}')

    def _require_clip(self, clip: str) -> None:
        self.require_audio()
        if layout.audio_file(clip) not in self.manifest.files:
            raise BadInput(f'{self.folder} has no audio named "{clip}".')

    def _read_table(self, name: str, dictionaries: list[str] | None = None) -> pa.Table:
        with pq.ParquetFile(self._check_file(name), read_dictionary=dictionaries) as file:
            return file.read()

    def _check_file(self, name: str) -> Path:
        fault = self._find_fault(name)
        if fault:
            raise Damaged(f"{self.folder}: {fault}. Copy or export the folder again.")
        return self.folder / name

    def _find_fault(self, name: str) -> str | None:
        if name not in self.manifest.files:
            return f"{name} is not in the manifest"
        if not (self.folder / name).is_file():
            return f"{name} is missing"
        if file_sha256(self.folder / name) != self.manifest.files[name]:
            return f"{name} has changed since it was exported"
        return None


def round_to_samples(seconds: list[tuple[float, float]], rate: int) -> list[Range]:
    return [(round(start * rate), round(end * rate)) for start, end in seconds]


def _find_rows(trials: pa.Table, sides: pa.Table, role: Role) -> Indices:
    """Finds one end of each trial among the rows for that role, since a side may have a row for each."""
    rows_in_role = np.flatnonzero(sides[role].to_numpy())
    ids = sides["side"].take(rows_in_role).combine_chunks()
    ends = trials[f"{role}_side"]
    found = [pc.index_in(chunk.dictionary, ids).take(chunk.indices) for chunk in ends.chunks]
    return np.asarray(rows_in_role[pa.chunked_array(found, pa.int32()).to_numpy()])


def hash_manifest(export: Export) -> str:
    """Hashes the manifest, which lists the hash of every other file."""
    return file_sha256(export.folder / layout.MANIFEST)
