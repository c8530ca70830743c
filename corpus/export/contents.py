"""The tables of an export. `export` writes them, and `reproduce` makes them again to compare."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection

from corpus.audio.edit import write_wav
from corpus.audio.measures import Measures
from corpus.audio.spans import Span, covered
from corpus.dataset import layout
from corpus.disk import closed_to_others
from corpus.errors import Damaged, Problems, count
from corpus.fields.declarations import MEASURES
from corpus.parallel import Progress, map_in_processes
from corpus.records.attestation import find_tampered
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_sides
from corpus.records.repairs import require_repaired
from corpus.records.rules import find_shared_speakers
from corpus.records.stored_audio import list_released_spans, open_released
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.vault import Vault
from corpus.subsets.cuts import Cutting, needs_frames
from corpus.subsets.request import Cut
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
    return Clip(name, side, recording.rate, recording.samples, list_released_spans(recording, side), cut)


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


# What leaves is listed, so that a column added to the corpus stays in it until someone decides otherwise.
_DESCRIPTION = (
    *("side", "speaker", "recording", "case", "day", "known", "questioned"),
    *("number", "imei", "review", "codec"),
)
_FAULTS_SHOWN = 20

Table = tuple[str, pa.Schema, Iterable[pa.RecordBatch]]


class Contents:
    """Refuses a side that is not as the log attests it."""

    def __init__(self, corpus: Corpus, connection: Connection, selection: Selection) -> None:
        self.selection = selection
        self.rows = {subset: clip_rows(selection, subset) for subset in selection.casts}
        cuts = {True: selection.request.cut("known"), False: selection.request.cut("questioned")}
        wanted: dict[str, dict[str, Cut]] = {}
        for rows in self.rows.values():
            sides, known = rows["side"].to_pylist(), rows["known"].to_pylist()
            for name, id, role in zip(layout.clip_names(rows), sides, known, strict=True):
                wanted.setdefault(id, {})[name] = cuts[role]
        self.sides = sorted(wanted)
        self.clips: dict[str, Clip] = {}
        faults: dict[str, str] = {}
        # In the order of their recordings, so that a call is loaded once for both its sides.
        ids = pa.concat_tables(rows.select(["recording", "side"]) for rows in self.rows.values())
        require_repaired(connection, ids["recording"].to_pylist())
        for batch in batches(ids.sort_by("recording")["side"].unique().to_pylist()):
            recordings = load_sides(corpus, connection, batch)
            faults |= find_tampered(corpus, connection, recordings)
            for id, recording in recordings.items():
                for shared in find_shared_speakers(recording):
                    if id in shared.sides:
                        faults[id] = shared.explain()
                self.clips |= {name: clip_of(recording, id, name, cut) for name, cut in wanted[id].items()}
        if faults:
            shown = [f"side {id}: {fault}" for id, fault in sorted(faults.items())[:_FAULTS_SHOWN]]
            summary = f"{count(len(faults), 'side')} failed the integrity checks. Run `corpus check`."
            raise Damaged(str(Problems(summary, shown)))
        self._measures: dict[str, Measures] = {}

    def make(
        self, vault: Vault, folder: Path | None, segments: bool, progress: Progress
    ) -> Iterator[tuple[Clip, Made]]:
        """Makes every clip, which `tables` needs."""
        clips, work = list(self.clips.values()), partial(make, vault, folder, segments)
        light = not (folder or segments or any(needs_frames(clip.cut) for clip in clips))
        # Once glibc has freed a block this large, it stops returning each clip's buffers to the system.
        np.empty(24 << 20, np.uint8)
        for done, (clip, made) in enumerate(
            zip(clips, (map if light else map_in_processes)(work, clips), strict=True), 1
        ):
            self._measures[clip.name] = made.measures
            progress(done, len(clips))
            yield clip, made

    def tables(self, fields: Sequence[str], audio: bool) -> Iterator[Table]:
        for subset in self.rows:
            sides = self.side_table(subset, fields, audio)
            yield layout.sides_file(subset), sides.schema, sides.combine_chunks().to_batches()
            if subset != "reference":
                yield layout.trials_file(subset), layout.TRIALS_SCHEMA, self.selection.trials(subset)
        yield layout.SPANS, layout.SPANS_SCHEMA, in_batches(self._spans(), layout.SPANS_SCHEMA)

    def side_table(self, subset: str, fields: Sequence[str], audio: bool) -> pa.Table:
        rows, names = self.rows[subset], layout.clip_names(self.rows[subset])
        columns: dict[str, object] = {name: rows[name] for name in _DESCRIPTION}
        clips, measured = [self.clips[name] for name in names], [self._measures[name] for name in names]
        columns["source_rate"] = pa.array([clip.rate for clip in clips], pa.int64())
        columns["rate"] = pa.array([clip.cut.rate or clip.rate for clip in clips], pa.int64())
        for measure in MEASURES:
            columns[measure.name] = pa.array([getattr(m, measure.name) for m in measured], pa.float64())
        columns |= {name: rows[name] for name in fields}
        columns["audio"] = pa.array(
            [layout.audio_file(name) if audio else None for name in names], pa.string()
        )
        return pa.table(columns)

    def span_totals(self) -> Mapping[str, tuple[int, float]]:
        """For each kind, how many spans there are and their seconds."""
        totals = dict.fromkeys(("anonymise", "exclude", "echo"), (0, 0.0))
        for _, kind, start, end in self._spans():
            totals[kind] = totals[kind][0] + 1, totals[kind][1] + end - start
        return totals

    def _spans(self) -> Iterator[tuple[str, str, float, float]]:
        by_side = {clip.side.id: clip for clip in self.clips.values()}
        for side in self.sides:
            clip = by_side[side]
            kinds = {span.kind for span in clip.spans}
            merged = sorted((*range, kind) for kind in kinds for range in covered(clip.spans, kind))
            yield from ((side, kind, start / clip.rate, end / clip.rate) for start, end, kind in merged)


def in_batches(rows: Iterable[tuple[object, ...]], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in batches(rows, 100_000):
        yield pa.RecordBatch.from_struct_array(pa.array(batch, pa.struct(list(schema))))
