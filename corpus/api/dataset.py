"""An export folder as DataFrames and arrays. It needs no corpus and no key."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from corpus.dataset.reader import Export


class ExportFolder:
    """`export` is what the functions of `corpus.api.validation` take."""

    def __init__(self, export: Export) -> None:
        self.export = export
        self.folder, self.manifest, self.subsets = export.folder, export.manifest, export.subsets

    def __repr__(self) -> str:
        return f"ExportFolder({str(self.folder)!r})"

    def sides(self, subset: str) -> pd.DataFrame:
        """Indexed by clip: the side's id, with its role where the side is cut differently for each."""
        return data_frame(self.export.sides(subset)).set_axis(
            pd.Index(self.export.clips(subset), name="clip")
        )

    def trials(self, subset: str) -> pd.DataFrame:
        """With `known_clip` and `questioned_clip`, which index `sides(subset)` and name the audio."""
        trials, rows = self.export.trials(subset), self.export.trial_rows(subset)
        # Categories keep millions of ids small. Both ends share theirs, so that they can be compared.
        frame, sides = data_frame(trials.select(["same_speaker", "weight"])), self.sides(subset).reset_index()
        ends = {
            f"{role}_{name}": pd.Categorical(sides[name])[getattr(rows, role)]
            for name in ("side", "speaker", "clip")
            for role in ("known", "questioned")
        }
        return frame.assign(**ends)[[*trials.column_names, "known_clip", "questioned_clip"]]

    def spans(self) -> pd.DataFrame:
        return data_frame(self.export.spans())

    def audio(self, clip: str) -> tuple[NDArray[np.int16], int]:
        """The samples, and their rate."""
        return self.export.samples(clip)

    def datasheet(self) -> str:
        return self.export.datasheet()


def read_export(folder: Path | str) -> ExportFolder:
    return ExportFolder(Export(folder))


def data_frame(table: pa.Table) -> pd.DataFrame:
    """Whole numbers stay whole where some are missing."""
    frame: pd.DataFrame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
