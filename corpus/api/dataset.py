"""Reads an export folder as DataFrames and arrays. It needs no corpus and no key."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from corpus.dataset.layout import TRIALS_SCHEMA
from corpus.dataset.reader import Export


class ExportFolder:
    """An export's tables and audio. `export` is what the functions of `corpus.api.validation` take."""

    def __init__(self, export: Export) -> None:
        self.export = export
        self.folder = export.folder
        self.manifest = export.manifest
        self.subsets = export.subsets

    def __repr__(self) -> str:
        return f"ExportFolder({str(self.folder)!r})"

    def sides(self, subset: str) -> pd.DataFrame:
        """Reads a subset, indexed by clip: the side's id, with its role where the side is cut differently for each."""
        clips = pd.Index(self.export.clips(subset), name="clip")
        return to_data_frame(self.export.sides(subset)).set_axis(clips)

    def trials(self, subset: str) -> pd.DataFrame:
        """Reads a subset's trials. `known_clip` and `questioned_clip` index `sides(subset)`, and name the audio."""
        rows = self.export.trial_rows(subset)
        sides = self.sides(subset).reset_index()
        trials = pd.DataFrame({"same_speaker": rows.same_speaker, "weight": rows.weight})
        for name in ("side", "speaker", "clip"):
            # Categories keep millions of ids small. Both ends share theirs, so that they can be compared.
            ids = pd.Categorical(sides[name])
            trials[f"known_{name}"] = ids[rows.known]
            trials[f"questioned_{name}"] = ids[rows.questioned]
        return trials[[*TRIALS_SCHEMA.names, "known_clip", "questioned_clip"]]

    def spans(self) -> pd.DataFrame:
        return to_data_frame(self.export.spans())

    def audio(self, clip: str) -> tuple[NDArray[np.int16], int]:
        """Reads a clip's samples, and their rate."""
        return self.export.samples(clip)

    def datasheet(self) -> str:
        return self.export.datasheet()


def read_export(folder: Path | str) -> ExportFolder:
    """Opens the folder that `corpus export` wrote."""
    return ExportFolder(Export(folder))


def to_data_frame(table: pa.Table) -> pd.DataFrame:
    """Converts a table so that whole numbers stay whole where some are missing."""
    frame: pd.DataFrame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
