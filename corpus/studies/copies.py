"""Copies of an export that lack one class of phones, and controls that lack as much speech at random."""

import hashlib
import io
import shutil
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus.arrays import Floats, Indices
from corpus.audio.edit import write_wav
from corpus.audio.spans import Range, subtract, total
from corpus.dataset import layout
from corpus.dataset.clips import all_clips
from corpus.dataset.manifest import read_manifest
from corpus.dataset.reader import Export
from corpus.dataset.writer import ExportWriter
from corpus.disk import whole_folder
from corpus.errors import BadInput
from corpus.parallel import Progress, bounded_map, threads
from corpus.studies.alignments import UNALIGNED, Alignment
from corpus.subsets.draws import drawn, shuffled
from corpus.validation.provenance import export_digest

_VERSION = 1
_CLIPS_A_ROW_GROUP = 200


@dataclass(frozen=True)
class Removal:
    """Control 0 is the class itself."""

    phones: str
    control: int

    @property
    def name(self) -> str:
        return f"{self.phones}-control-{self.control}" if self.control else f"no-{self.phones}"

    def __str__(self) -> str:
        if self.control:
            return f"control {self.control} for {self.phones}, without as much speech at random"
        return f"without {self.phones}"


def at_random(pool: Sequence[Range], lengths: Indices, *seeds: object) -> list[Range]:
    """Pieces of exactly these lengths, in a random order and at random places in the pool, never overlapping.

    A piece that reaches the end of one of the pool's ranges goes on in the next.
    """
    starts, ends = np.array(pool, np.int64).reshape(-1, 2).T
    before = np.append(0, np.cumsum(ends - starts))
    lengths = lengths[shuffled(len(lengths), *seeds, "order")]
    draws = drawn(np.arange(len(lengths), dtype=np.uint64), *seeds, "place")
    spared = np.sort(draws % np.uint64(before[-1] - lengths.sum() + 1)).astype(np.int64)
    last = spared + np.cumsum(lengths)

    def on_timeline(positions: Indices) -> list[int]:
        within = np.searchsorted(before, positions, "right") - 1
        return list((starts[within] + positions - before[within]).tolist())

    spanned = zip(on_timeline(last - lengths), [end + 1 for end in on_timeline(last - 1)], strict=True)
    return _shared(pool, spanned)


class Copier:
    """A copy holds only the party's own speech, which is all that a recogniser hears of the export."""

    def __init__(self, export: Export, alignments: Mapping[str, Alignment], folder: Path, seed: int) -> None:
        self.export, self.alignments, self.folder, self.seed = export, alignments, folder, seed
        digest = hashlib.sha256(f"{_VERSION} {export_digest(export)} {seed}".encode())
        for clip, alignment in sorted(alignments.items()):
            digest.update(clip.encode() + alignment.times.tobytes() + alignment.kinds.astype("u1").tobytes())
        self._recipe = digest.hexdigest()[:12]

    def unmade(self, removals: Sequence[Removal]) -> list[Removal]:
        """A copy of another recipe is never replaced: it may hold a recogniser's scores."""
        made = [removal for removal in removals if (self.folder / removal.name).exists()]
        for removal in made:
            if read_manifest(self.folder / removal.name).derived != self._description(removal):
                raise BadInput(
                    f"{self.folder} has copies from other TextGrids, another seed or another export. "
                    "Delete it, or name another folder with --output."
                )
        return [removal for removal in removals if removal not in made]

    def write(self, removals: Sequence[Removal], progress: Progress) -> None:
        """Each whole or not at all. The audio is read once for all of them."""
        clips = all_clips(self.export)
        with ExitStack() as folders:
            writers = [
                ExportWriter(folders.enter_context(whole_folder(self.folder / r.name))) for r in removals
            ]
            seconds: list[dict[str, float]] = [{} for _ in removals]
            with ExitStack() as files:
                streams = [
                    files.enter_context(w.stream(layout.SEGMENTS, layout.SEGMENTS_SCHEMA)) for w in writers
                ]
                executor = files.enter_context(threads())
                for first in range(0, len(clips), _CLIPS_A_ROW_GROUP):
                    group, batches = clips[first : first + _CLIPS_A_ROW_GROUP], []
                    cut = bounded_map(lambda clip: list(self._cut(clip, removals, writers)), group, executor)
                    for clip, parts in zip(group, cut, strict=True):
                        batches.append([segments for _, segments in parts])
                        for lengths, (length, _) in zip(seconds, parts, strict=True):
                            lengths[clip] = length
                        progress(first + len(batches), len(clips))
                    for write, own in zip(streams, zip(*batches, strict=True), strict=True):
                        write(pa.concat_batches(own))
            for removal, writer, lengths in zip(removals, writers, seconds, strict=True):
                self._finish(removal, writer, lengths)

    def _cut(
        self, clip: str, removals: Sequence[Removal], writers: Sequence[ExportWriter]
    ) -> Iterator[tuple[float, pa.RecordBatch]]:
        """Writes the clip in each copy, and gives its length and segments there."""
        samples, rate = self.export.samples(clip)
        alignment = self.alignments.get(clip, UNALIGNED)
        speech = self.export.speech(clip, rate) if clip in self.alignments else []
        pool = _shared(speech, alignment.ranges(rate))
        lost = {
            name: _shared(speech, alignment.ranges(rate, name))
            for name in {removal.phones for removal in removals}
        }
        rows = self.export.segments(clip).to_pylist()
        sources = np.array([row["source_start"] for row in rows if row["kind"] == "speech"])
        for removal, writer in zip(removals, writers, strict=True):
            removed = lost[removal.phones]
            if removal.control:
                lengths = np.array([end - start for start, end in removed], np.intp)
                removed = at_random(pool, lengths, self.seed, clip, removal.name)
            left = _parted(subtract(speech, removed), speech)
            buffer = io.BytesIO()
            write_wav(buffer, [np.concatenate([samples[:0], *(samples[a:b] for a, b in left)])], rate)
            writer.path(layout.audio_file(clip)).write_bytes(buffer.getbuffer())
            writer.hashed(layout.audio_file(clip), hashlib.sha256(buffer.getbuffer()).hexdigest())
            yield total(left) / rate, _segments(clip, left, rate, speech, sources)

    def _finish(self, removal: Removal, writer: ExportWriter, seconds: Mapping[str, float]) -> None:
        export = self.export
        for subset in export.subsets:
            sides, lengths = export.sides(subset), np.array([seconds[clip] for clip in export.clips(subset)])
            for name in ("seconds", "net_seconds", "zeroed_seconds", "excluded_seconds"):
                if name in sides.column_names:
                    values = pa.array(lengths * (name in ("seconds", "net_seconds")), pa.float64())
                    sides = sides.set_column(sides.column_names.index(name), name, values)
            writer.table(layout.sides_file(subset), sides)
        for name in export.manifest.files.keys() & {layout.SPANS, *map(layout.trials_file, export.subsets)}:
            shutil.copyfile(export.folder / name, writer.path(name))
            writer.hashed(name, export.manifest.files[name])  # so that a damaged table is still found out
        warning = (
            f"> **An altered copy, not for casework: {removal}.** Its audio is the party's remaining speech, end "
            "to end. Only the lengths were measured again. What follows describes the export that it came from."
        )
        writer.text(layout.DATASHEET, f"{warning}\n\n{export.datasheet()}")
        writer.finish(export.manifest.model_copy(update={"derived": self._description(removal)}))

    def _description(self, removal: Removal) -> str:
        return f"{removal} (recipe {self._recipe})"


def _shared(ranges: Sequence[Range], others: Iterable[Range]) -> list[Range]:
    return subtract(ranges, subtract(ranges, others))


def _parted(ranges: list[Range], speech: list[Range]) -> list[Range]:
    """Cut again at the export's joins, where two stretches of speech touch."""
    joins = [start for (_, end), (start, _) in pairwise(speech) if end == start]
    if not joins:
        return ranges
    edges = ([a, *joins[bisect_right(joins, a) : bisect_left(joins, b)], b] for a, b in ranges)
    return [part for points in edges for part in pairwise(points)]


def _segments(
    clip: str, left: list[Range], rate: int, speech: list[Range], sources: Floats
) -> pa.RecordBatch:
    """`sources` is where each range of `speech` starts on the side's whole timeline."""
    starts, ends = np.array(left, np.int64).reshape(-1, 2).T
    firsts = np.array([start for start, _ in speech], np.int64)
    within, edges = (
        np.searchsorted(firsts, starts, "right") - 1,
        np.append(0, np.cumsum(ends - starts)) / rate,
    )
    times = edges[:-1], edges[1:], sources[within] + (starts - firsts[within]) / rate
    kinds = pa.array(["kept", "speech"]).take(np.repeat([0, 1], len(left)))
    columns = [pa.repeat(clip, len(kinds)), kinds, *(np.tile(column, 2) for column in times)]
    return pa.record_batch(columns, schema=layout.SEGMENTS_SCHEMA)
