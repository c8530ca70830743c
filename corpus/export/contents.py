"""Makes the clips and the tables of an export. `export` writes them, and `reproduce` makes them again to compare.

A clip is a side as it leaves. Its samples are made by `Cutting.make_audio`, in subsets/clip_audio.py.
"""

import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from corpus.audio.decode import Samples
from corpus.audio.edit import write_wav
from corpus.audio.measures import Measures
from corpus.audio.spans import Span, SpanKind, merge_spans
from corpus.dataset import layout
from corpus.disk import closed_to_others
from corpus.errors import Damaged, Problems, count
from corpus.fields.declarations import MEASURES
from corpus.parallel import Progress, map_in_processes, no_progress
from corpus.records.attestation import find_tampered
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_sides
from corpus.records.repairs import require_repaired
from corpus.records.rules import find_shared_speakers
from corpus.records.stored_audio import list_released_spans, open_released
from corpus.store.corpus import Corpus
from corpus.store.database import Connection, batches
from corpus.store.vault import Vault
from corpus.subsets.clip_audio import Cutting, needs_frames
from corpus.subsets.request import Cut
from corpus.subsets.selection import Selection

SPAN_KINDS: tuple[SpanKind, ...] = ("anonymise", "exclude", "echo")

# What leaves is listed, so that a column added to the corpus stays in it until someone decides otherwise.
_IDS = ("side", "speaker", "recording", "case")
_DESCRIPTION = (*_IDS, "day", "known", "questioned", "number", "imei", "review", "codec")
_FAULTS_SHOWN = 20
_ROWS_IN_BATCH = 100_000
_LARGE_BLOCK = 24 << 20
_NOTHING: Mapping[str, Any] = {}

Table = tuple[str, pa.Schema, Iterable[pa.RecordBatch]]
"""A table's file name, schema and rows."""


@dataclass(frozen=True, slots=True)
class Clip:
    """What a clip is made from. `rate` and `samples` are the whole side's."""

    name: str
    side: Side
    rate: int
    samples: int
    spans: list[Span]
    cut: Cut


class Segment(NamedTuple):
    """A row of the segments table, less its clip."""

    kind: str
    start: float
    end: float
    source_start: float


@dataclass(frozen=True, slots=True)
class MadeClip:
    measures: Measures
    segments: list[Segment]
    sha256: str | None = None


class Contents:
    """The clips and the tables of a selection. It refuses a side that is not as the log attests it."""

    def __init__(self, corpus: Corpus, connection: Connection, selection: Selection) -> None:
        self.selection = selection
        self._vault = corpus.vault
        self._rows = {subset: _list_clip_rows(selection, subset) for subset in selection.subsets}
        self._measures: dict[str, Measures] = {}
        self.clips = {clip.name: clip for clip in self._load_clips(corpus, connection)}
        self.sides = sorted({clip.side.id for clip in self.clips.values()})

    def make_clips(
        self, folder: Path | None = None, with_segments: bool = False, progress: Progress = no_progress
    ) -> Iterator[tuple[Clip, MadeClip]]:
        """Measures every clip, which the tables need. Given an export's `folder`, it writes their audio there."""
        clips = list(self.clips.values())
        make = partial(_make_clip, self._vault, folder, with_segments)
        reads_vault = folder or with_segments or any(needs_frames(clip.cut) for clip in clips)
        # Once glibc has freed a block this large, it stops returning each clip's buffers to the system.
        np.empty(_LARGE_BLOCK, np.uint8)
        made_clips = map_in_processes(make, clips) if reads_vault else map(make, clips)
        for done, (clip, made) in enumerate(zip(clips, made_clips, strict=True), 1):
            self._measures[clip.name] = made.measures
            progress(done, len(clips))
            yield clip, made

    def make_tables(self, fields: Sequence[str], audio: bool) -> Iterator[Table]:
        for subset in self._rows:
            sides = self.make_side_table(subset, fields, audio)
            yield layout.sides_file(subset), sides.schema, sides.combine_chunks().to_batches()
            if subset != "reference":
                yield layout.trials_file(subset), layout.TRIALS_SCHEMA, self.selection.trials(subset)
        yield layout.SPANS, layout.SPANS_SCHEMA, to_batches(self.list_spans(), layout.SPANS_SCHEMA)

    def make_side_table(self, subset: str, fields: Sequence[str], audio: bool) -> pa.Table:
        rows = self._rows[subset]
        clips = [self.clips[name] for name in layout.name_clips(rows)]
        columns: dict[str, object] = {name: rows[name] for name in _DESCRIPTION}
        columns["source_rate"] = pa.array([clip.rate for clip in clips], pa.int64())
        columns["rate"] = pa.array([clip.cut.rate or clip.rate for clip in clips], pa.int64())
        for measure in MEASURES:
            values = [getattr(self._measures[clip.name], measure.name) for clip in clips]
            columns[measure.name] = pa.array(values, pa.float64())
        columns |= {name: rows[name] for name in fields}
        files = [layout.audio_file(clip.name) if audio else None for clip in clips]
        columns["audio"] = pa.array(files, pa.string())
        return pa.table(columns)

    def list_spans(self) -> Iterator[tuple[str, str, float, float]]:
        """Lists the rows of the spans table. Spans of one kind that overlap are merged."""
        by_side = {clip.side.id: clip for clip in self.clips.values()}
        for side in self.sides:
            clip = by_side[side]
            merged = [
                (start, end, kind) for kind in SPAN_KINDS for start, end in merge_spans(clip.spans, kind)
            ]
            for start, end, kind in sorted(merged):
                yield side, kind, start / clip.rate, end / clip.rate

    def _load_clips(self, corpus: Corpus, connection: Connection) -> Iterator[Clip]:
        known_cut = self.selection.request.cut("known")
        questioned_cut = self.selection.request.cut("questioned")
        cuts: dict[str, dict[str, Cut]] = defaultdict(dict)  # by side, and then by the clip's name
        for rows in self._rows.values():
            ends = zip(
                layout.name_clips(rows), rows["side"].to_pylist(), rows["known"].to_pylist(), strict=True
            )
            for name, side, known in ends:
                cuts[side][name] = known_cut if known else questioned_cut
        ids = pa.concat_tables(rows.select(["recording", "side"]) for rows in self._rows.values())
        require_repaired(connection, ids["recording"].to_pylist())
        faults: dict[str, str] = {}
        # In the order of their recordings, so that a call is loaded once for both its sides.
        for batch in batches(ids.sort_by("recording")["side"].unique().to_pylist()):
            recordings = load_sides(corpus, connection, batch)
            faults |= find_tampered(corpus, connection, recordings)
            for side, recording in recordings.items():
                for shared in find_shared_speakers(recording):
                    if side in shared.sides:
                        faults[side] = shared.explain()
                yield from _list_clips(recording, side, cuts[side])
        if faults:
            shown = [f"side {side}: {fault}" for side, fault in sorted(faults.items())[:_FAULTS_SHOWN]]
            summary = f"{count(len(faults), 'side')} failed the integrity checks. Run `corpus check`."
            raise Damaged(str(Problems(summary, shown)))


def to_batches(rows: Iterable[tuple[object, ...]], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in batches(rows, _ROWS_IN_BATCH):
        yield pa.RecordBatch.from_struct_array(pa.array(batch, pa.struct(list(schema))))


def _list_clip_rows(selection: Selection, subset: str) -> pa.Table:
    """Gives the subset's sides, with a row for each role where the two are cut differently."""
    sides = selection.sides(subset)
    if selection.request.cut("known") == selection.request.cut("questioned"):
        return sides
    rows, roles = np.nonzero(np.column_stack([sides["known"].to_numpy(), sides["questioned"].to_numpy()]))
    clips = sides.take(rows).drop_columns(["known", "questioned"])
    return clips.append_column("known", [roles == 0]).append_column("questioned", [roles == 1])


def _list_clips(recording: Recording, id: str, cuts: Mapping[str, Cut]) -> list[Clip]:
    # An export holds all its clips in memory, and takes their labels from the side table.
    side = replace(recording.side(id), labels=_NOTHING, speaker_labels=_NOTHING, call=_NOTHING)
    spans = list_released_spans(recording, side)
    return [Clip(name, side, recording.rate, recording.samples, spans, cut) for name, cut in cuts.items()]


def _make_clip(vault: Vault, folder: Path | None, with_segments: bool, clip: Clip) -> MadeClip:
    whole = Measures(**clip.side.measures)  # type: ignore[arg-type]
    cutting = Cutting(clip.cut, clip.rate, clip.samples, clip.spans)
    if not (folder or with_segments or needs_frames(clip.cut)):
        return MadeClip(cutting.measure_clip(whole), [])
    sha256 = None
    try:
        with open_released(vault, clip.side) as released:
            cutting = replace(cutting, frames=released.frames)
            if folder:
                blocks = cutting.make_audio(released.blocks())
                sha256 = _write_audio(folder / layout.audio_file(clip.name), blocks, cutting.out_rate)
    except Damaged as error:
        raise Damaged(f"Side {clip.side.id} cannot be exported. {error}") from None
    return MadeClip(cutting.measure_clip(whole), _list_segments(cutting) if with_segments else [], sha256)


def _write_audio(path: Path, blocks: Iterable[Samples], rate: int) -> str:
    """Writes a WAV file, and gives its SHA-256 while the file is still in the system's cache."""
    with open(path, "x+b", opener=closed_to_others) as file:
        write_wav(file, blocks, rate)
        file.seek(0)
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if sys.platform == "linux":  # starts the writing to disk, so that the export's last sync is short
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return sha256


def _list_segments(cutting: Cutting) -> list[Segment]:
    kinds = {"kept": cutting.kept, "speech": cutting.speech}
    kinds |= {kind: merge_spans(cutting.spans, kind) for kind in SPAN_KINDS}
    return [
        Segment(kind, start / cutting.rate, end / cutting.rate, source_start / cutting.rate)
        for kind, ranges in kinds.items()
        for start, end, source_start in cutting.place_in_clip(ranges)
    ]
