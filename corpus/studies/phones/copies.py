"""Writes copies of an export that lack one class of phones, and controls that lack as much speech at random."""

import hashlib
import shutil
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus.arrays import Floats, Indices
from corpus.audio.edit import write_wav
from corpus.audio.spans import Range, subtract, total
from corpus.dataset import layout
from corpus.dataset.clips import ClipAudio, list_clips
from corpus.dataset.manifest import read_manifest
from corpus.dataset.reader import Export, hash_manifest
from corpus.dataset.writer import ExportWriter
from corpus.disk import whole_folder
from corpus.errors import BadInput
from corpus.parallel import Progress, bounded_map, start_threads
from corpus.studies.phones.alignments import UNALIGNED, Alignment
from corpus.subsets.draws import draw_numbers, draw_order

_VERSION = 1  # of the way that copies are made
_CLIPS_A_ROW_GROUP = 200


@dataclass(frozen=True)
class Removal:
    """What one copy lacks: with `control` 0 the class of `phones` itself, and otherwise as much at random."""

    phones: str
    control: int

    @property
    def name(self) -> str:
        return f"{self.phones}-control-{self.control}" if self.control else f"no-{self.phones}"

    def __str__(self) -> str:
        if self.control:
            return f"control {self.control} for {self.phones}, without as much speech at random"
        return f"without {self.phones}"


@dataclass(frozen=True)
class _Copy:
    """A copy that is being written, with the length of each clip that it has so far."""

    removal: Removal
    writer: ExportWriter
    seconds: dict[str, float] = field(default_factory=dict)


class Copier:
    """Writes the copies. They hold only the party's own speech, which is all that a recogniser hears."""

    def __init__(self, export: Export, alignments: Mapping[str, Alignment], folder: Path, seed: int) -> None:
        self.export = export
        self.alignments = alignments
        self.folder = folder
        self.seed = seed
        digest = hashlib.sha256(f"{_VERSION} {hash_manifest(export)} {seed}".encode())
        for clip, phones in sorted(alignments.items()):
            digest.update(clip.encode() + phones.times.tobytes() + phones.classes.astype(np.uint8).tobytes())
        self._inputs_digest = digest.hexdigest()[:12]

    def find_missing(self, removals: Sequence[Removal]) -> list[Removal]:
        """Finds the copies still to be made. One from other inputs is never replaced: it may hold scores."""
        missing = []
        for removal in removals:
            if not (self.folder / removal.name).exists():
                missing.append(removal)
            elif read_manifest(self.folder / removal.name).derived != self._describe(removal):
                raise BadInput(
                    f"{self.folder} has copies from other TextGrids, another seed or another export.",
                    "Delete it, or name another folder with --output.",
                )
        return missing

    def write(self, removals: Sequence[Removal], progress: Progress) -> None:
        """Writes these copies of one class, each whole or not at all. The audio is read once for all of them."""
        with ExitStack() as stack:
            copies = []
            for removal in removals:
                folder = stack.enter_context(whole_folder(self.folder / removal.name))
                copies.append(_Copy(removal, ExportWriter(folder)))
            self._copy_clips(copies, progress)
            for copy in copies:
                self._finish(copy)

    def _copy_clips(self, copies: Sequence[_Copy], progress: Progress) -> None:
        """Writes the audio and the segments. There is a segment for nearly every phone, so they are streamed."""
        clips = list_clips(self.export)
        with ExitStack() as stack:
            streams = [copy.writer.open_table(layout.SEGMENTS, layout.SEGMENTS_SCHEMA) for copy in copies]
            segment_writers = [stack.enter_context(stream) for stream in streams]
            executor = stack.enter_context(start_threads())
            for first in range(0, len(clips), _CLIPS_A_ROW_GROUP):
                group = clips[first : first + _CLIPS_A_ROW_GROUP]
                by_clip = []
                for segments in bounded_map(partial(self._copy_clip, copies), group, executor):
                    by_clip.append(segments)
                    progress(first + len(by_clip), len(clips))
                for number, write_segments in enumerate(segment_writers):
                    write_segments(pa.concat_batches([segments[number] for segments in by_clip]))

    def _copy_clip(self, copies: Sequence[_Copy], clip: str) -> list[pa.RecordBatch]:
        """Writes the clip's audio in each copy, and gives its segments in each."""
        samples, rate = self.export.samples(clip)
        alignment = self.alignments.get(clip, UNALIGNED)
        speech = self.export.speech(clip, rate) if clip in self.alignments else []
        aligned_speech = _intersect(speech, alignment.find_ranges(rate))
        in_class = _intersect(speech, alignment.find_ranges(rate, copies[0].removal.phones))
        lengths = np.array([end - start for start, end in in_class], np.intp)
        rows = self.export.segments(clip).to_pylist()
        source_starts = np.array([row["source_start"] for row in rows if row["kind"] == "speech"])
        segments = []
        for copy in copies:
            if copy.removal.control:
                removed = place_at_random(aligned_speech, lengths, self.seed, clip, copy.removal.name)
            else:
                removed = in_class
            kept = _split_at_joins(subtract(speech, removed), speech)
            sound = ClipAudio(clip, samples, rate, kept)
            write_wav(copy.writer.create_file(layout.audio_file(clip)), [sound.spoken], rate)
            copy.seconds[clip] = total(kept) / rate
            segments.append(_make_segments(sound, speech, source_starts))
        return segments

    def _finish(self, copy: _Copy) -> None:
        """Writes the copy's other tables, its datasheet and its manifest."""
        export = self.export
        for subset in export.subsets:
            sides = export.sides(subset)
            seconds = np.array([copy.seconds[clip] for clip in export.clips(subset)], np.float64)
            lengths = dict.fromkeys(["seconds", "net_seconds"], seconds)
            lengths |= dict.fromkeys(["zeroed_seconds", "excluded_seconds"], np.zeros_like(seconds))
            for position, name in enumerate(sides.column_names):
                if name in lengths:
                    sides = sides.set_column(position, name, pa.array(lengths[name]))
            copy.writer.write_table(layout.sides_file(subset), sides)
        for name in export.manifest.files.keys() & {layout.SPANS, *map(layout.trials_file, export.subsets)}:
            shutil.copyfile(export.folder / name, copy.writer.create_file(name))
            copy.writer.note_hash(
                name, export.manifest.files[name]
            )  # so that a damaged table is still found out
        warning = (
            f"> **An altered copy, not for casework: {copy.removal}.** Its audio is the party's remaining speech, "
            "end to end. Only the lengths were measured again. What follows describes the export that it came from."
        )
        copy.writer.write_text(layout.DATASHEET, f"{warning}\n\n{export.datasheet()}")
        copy.writer.finish(export.manifest.model_copy(update={"derived": self._describe(copy.removal)}))

    def _describe(self, removal: Removal) -> str:
        return f"{removal} (recipe {self._inputs_digest})"


def place_at_random(pool: Sequence[Range], lengths: Indices, *seeds: object) -> list[Range]:
    """Places pieces of exactly these lengths at random in the pool, in a random order and never overlapping.

    The pool's ranges count as laid end to end: a piece that reaches the end of one goes on in the next.
    """
    starts, ends = np.array(pool, np.int64).reshape(-1, 2).T
    pool_edges = np.append(0, np.cumsum(ends - starts))
    lengths = lengths[draw_order(len(lengths), *seeds, "order")]
    spare = pool_edges[-1] - lengths.sum()
    draws = draw_numbers(np.arange(len(lengths), dtype=np.uint64), *seeds, "place")
    spared_before = np.sort(draws % np.uint64(spare + 1)).astype(np.int64)
    piece_ends = spared_before + np.cumsum(lengths)

    def to_timeline(positions: Indices) -> Indices:
        within = np.searchsorted(pool_edges, positions, "right") - 1
        return np.asarray(starts[within] + positions - pool_edges[within])

    first_samples = to_timeline(piece_ends - lengths)
    last_samples = to_timeline(piece_ends - 1)
    return _intersect(pool, zip(first_samples.tolist(), (last_samples + 1).tolist(), strict=True))


def _intersect(ranges: Sequence[Range], others: Iterable[Range]) -> list[Range]:
    return subtract(ranges, subtract(ranges, others))


def _split_at_joins(ranges: list[Range], speech: list[Range]) -> list[Range]:
    """Cuts the ranges again at the export's joins, where two stretches of speech touch."""
    joins = [start for (_, end), (start, _) in pairwise(speech) if end == start]
    pieces: list[Range] = []
    for start, end in ranges:
        inside = joins[bisect_right(joins, start) : bisect_left(joins, end)]
        pieces += pairwise([start, *inside, end])
    return pieces


def _make_segments(copied: ClipAudio, speech: list[Range], source_starts: Floats) -> pa.RecordBatch:
    """Gives a `kept` and a `speech` row for each piece of a copied clip.

    `source_starts` is where each range of the original's `speech` starts on the side's whole timeline.
    """
    starts, ends = np.array(copied.speech, np.int64).reshape(-1, 2).T
    edges = np.append(0, np.cumsum(ends - starts)) / copied.rate
    speech_starts = np.array([start for start, _ in speech], np.int64)
    within = np.searchsorted(speech_starts, starts, "right") - 1
    sources = source_starts[within] + (starts - speech_starts[within]) / copied.rate
    kinds = pa.array(["kept", "speech"]).take(np.repeat([0, 1], len(starts)))
    times = [np.tile(column, 2) for column in (edges[:-1], edges[1:], sources)]
    return pa.record_batch([pa.repeat(copied.clip, len(kinds)), kinds, *times], schema=layout.SEGMENTS_SCHEMA)
