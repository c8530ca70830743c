"""The clips of a selection: one for each side, or two where its two roles are cut differently."""

import hashlib
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpus.audio.edit import write_wav
from corpus.audio.measures import Measures
from corpus.audio.spans import Span, covered
from corpus.disk import closed_to_others
from corpus.errors import Damaged
from corpus.exports import layout
from corpus.records.released import open_released, released_spans
from corpus.records.snapshot import Recording, Side
from corpus.store.vault import Vault
from corpus.subsets.cuts import Cutting, needs_frames
from corpus.subsets.request_file import Cut
from corpus.subsets.selection import Selection

Segment = tuple[str, float, float, float]
"""A row of the segments table, less its clip."""

_NOTHING: Mapping[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Clip:
    name: str
    side: Side
    rate: int
    samples: int
    spans: list[Span]
    cut: Cut


@dataclass(frozen=True, slots=True)
class Made:
    measures: Measures
    segments: list[Segment]
    sha256: str | None


def clip_rows(selection: Selection, subset: str) -> pa.Table:
    """The subset's sides, with a row for each role where the two are cut differently."""
    sides = selection.sides(subset)
    if selection.request.cut("known") == selection.request.cut("questioned"):
        return sides
    known, questioned = sides["known"].to_numpy(), sides["questioned"].to_numpy()
    rows, is_questioned = np.nonzero(np.column_stack([known, questioned]))
    sides = sides.take(rows).drop_columns(["known", "questioned"])
    return sides.append_column("known", [is_questioned == 0]).append_column(
        "questioned", [is_questioned == 1]
    )


def clip_of(recording: Recording, id: str, name: str, cut: Cut) -> Clip:
    # An export holds all its clips at once, and takes labels from the side table.
    side = replace(recording.side(id), labels=_NOTHING, speaker_labels=_NOTHING, call=_NOTHING)
    return Clip(name, side, recording.rate, recording.samples, released_spans(recording, side), cut)


def make(vault: Vault, folder: Path | None, segments: bool, clip: Clip) -> Made:
    """Measures a clip and, given a `folder`, writes its audio there. The vault is read only if need be."""
    whole = Measures(**clip.side.measures)  # type: ignore[arg-type]
    if not (folder or segments or needs_frames(clip.cut)):
        return Made(Cutting(clip.cut, clip.rate, clip.samples, clip.spans).measures(whole), [], None)
    sha256 = None
    try:
        with open_released(vault, clip.side) as released:
            cutting = Cutting(clip.cut, clip.rate, clip.samples, clip.spans, released.frames)
            if folder:
                with open(folder / layout.audio_file(clip.name), "x+b", opener=closed_to_others) as file:
                    write_wav(file, cutting.blocks(released.blocks()), cutting.out_rate)
                    file.seek(0)
                    sha256 = hashlib.file_digest(file, "sha256").hexdigest()
                    if sys.platform == "linux":  # sets the disk to work, so that the last sync is short
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    except Damaged as error:
        raise Damaged(f"Side {clip.side.id} cannot be exported. {error}") from None
    return Made(cutting.measures(whole), _segments(cutting) if segments else [], sha256)


def _segments(cutting: Cutting) -> list[Segment]:
    kinds = {"kept": cutting.kept, "speech": cutting.speech}
    kinds |= {kind: covered(cutting.spans, kind) for kind in ("anonymise", "exclude", "echo")}
    rate = cutting.rate
    return [
        (kind, start / rate, end / rate, source / rate)
        for kind, ranges in kinds.items()
        for start, end, source in cutting.placed(ranges)
    ]
