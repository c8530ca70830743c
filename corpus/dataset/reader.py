"""Reads an export folder. It needs no corpus and no key."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from corpus.audio.spans import Range
from corpus.dataset import layout
from corpus.dataset.manifest import read_manifest
from corpus.disk import file_sha256
from corpus.errors import BadInput, Damaged, did_you_mean
from corpus.fields.declarations import Fields
from corpus.parallel import Progress, bounded_map, no_progress, threads

Role = Literal["known", "questioned"]


@dataclass(frozen=True)
class TrialRows:
    """A subset's trials, with each end as a row number of its sides table."""

    known: NDArray[np.int32]
    questioned: NDArray[np.int32]
    same_speaker: NDArray[np.bool_]
    weight: NDArray[np.float64]


class Export:
    """A clip is one row of a subset's table, and one audio file. Tables are checked as they are read."""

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
        if subset not in self._sides:
            self._sides[subset] = self._table(layout.sides_file(self._known(subset)))
        return self._sides[subset]

    def clips(self, subset: str) -> list[str]:
        """The name of each row of `sides(subset)`."""
        return layout.clip_names(self.sides(subset))

    def true_rates(self, role: Role) -> set[int]:
        """The sample rates that this end's clips make use of: resampling upward adds no bandwidth."""
        tables = (sides.filter(sides[role]) for sides in map(self.sides, self.subsets))
        return {rate for t in tables for rate in pc.min_element_wise(t["source_rate"], t["rate"]).to_pylist()}

    def trials(self, subset: str) -> pa.Table:
        """The ids are dictionary columns, since there may be millions."""
        if self._known(subset) == "reference":
            raise BadInput("The reference subset has no trials.")
        return self._table(layout.trials_file(subset), layout.TRIALS_SCHEMA.names[:4])

    def trial_rows(self, subset: str) -> TrialRows:
        trials, sides = self.trials(subset), self.sides(subset)

        def rows(role: Role) -> NDArray[np.int32]:
            able = np.flatnonzero(sides[role].to_numpy()).astype(np.int32)
            ids = sides["side"].take(able).combine_chunks()
            found = [
                pc.index_in(chunk.dictionary, ids).take(chunk.indices).to_numpy()
                for chunk in trials[f"{role}_side"].chunks
            ]
            return np.asarray(able[np.concatenate([np.zeros(0, np.int32), *found])])

        return TrialRows(
            rows("known"), rows("questioned"), trials["same_speaker"].to_numpy(), trials["weight"].to_numpy()
        )

    def spans(self) -> pa.Table:
        return self._table(layout.SPANS)

    def datasheet(self) -> str:
        return self._checked(layout.DATASHEET).read_text(encoding="utf-8")

    def audio_path(self, clip: str) -> Path:
        self.require_audio()
        if (name := layout.audio_file(clip)) not in self.manifest.files:
            raise BadInput(f'{self.folder} has no audio named "{clip}".')
        return self.folder / name

    def samples(self, clip: str) -> tuple[NDArray[np.int16], int]:
        """A clip's samples, and their rate."""
        import soundfile

        samples, rate = soundfile.read(self._checked(self._audio_name(clip)), dtype="int16")
        return samples, rate

    def segments(self, clip: str) -> pa.Table:
        """Where the clip's `kept` stretches came from, and which stretches are its party's `speech`."""
        self.audio_path(clip)
        table, places = self._segments
        return table.slice(*places.get(clip, (0, 0)))

    def speech(self, clip: str, rate: int) -> list[Range]:
        """The party's own speech in the clip, in samples at `rate`. No range crosses a span or a join."""
        rows = self.segments(clip).to_pylist()
        return [(round(r["start"] * rate), round(r["end"] * rate)) for r in rows if r["kind"] == "speech"]

    def require_audio(self) -> None:
        if not self.has_audio:
            raise BadInput(f"{self.folder} has no audio. Export again with --audio.")

    def faults(self, progress: Progress = no_progress) -> list[str]:
        """Each file that is not as the manifest says. Files added beside the export's own are no fault."""
        names = list(self.manifest.files)
        faults = []
        with threads() as executor:
            for done, fault in enumerate(bounded_map(self._fault, names, executor), 1):
                faults += [fault] if fault else []
                progress(done, len(names))
        audio = self.folder / "audio"
        found = sorted(f"audio/{entry.name}" for entry in os.scandir(audio)) if audio.is_dir() else []
        strays = [name for name in found if name.endswith(".wav") and name not in self.manifest.files]
        return faults + [f"{name} is not in the manifest" for name in strays]

    @cached_property
    def _segments(self) -> tuple[pa.Table, dict[str, tuple[int, int]]]:
        table = self._table(layout.SEGMENTS).combine_chunks()
        counts = pc.value_counts(table["clip"])  # in order of appearance, and a clip's rows are together
        sizes = counts.field("counts").to_numpy()
        places = zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True)
        return table, dict(zip(counts.field("values").to_pylist(), places, strict=True))

    def _audio_name(self, clip: str) -> str:
        return self.audio_path(clip).relative_to(self.folder).as_posix()

    def _known(self, subset: str) -> str:
        if subset not in self.subsets:
            raise BadInput(f'{self.folder} has no subset "{subset}". {did_you_mean(subset, self.subsets)}')
        return subset

    def _table(self, name: str, dictionaries: list[str] | None = None) -> pa.Table:
        with pq.ParquetFile(self._checked(name), read_dictionary=dictionaries) as file:
            return file.read()

    def _checked(self, name: str) -> Path:
        if fault := self._fault(name):
            raise Damaged(f"{self.folder}: {fault}. Copy or export the folder again.")
        return self.folder / name

    def _fault(self, name: str) -> str | None:
        if name not in self.manifest.files:
            return f"{name} is not in the manifest"
        if not (self.folder / name).is_file():
            return f"{name} is missing"
        if file_sha256(self.folder / name) != self.manifest.files[name]:
            return f"{name} has changed since it was exported"
        return None
