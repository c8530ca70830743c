"""Writes an export's tables and clips again, in the formats that other tools read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from corpus.dataset import layout
from corpus.dataset.manifest import Manifest
from corpus.dataset.writer import ExportWriter
from corpus.errors import BadInput, did_you_mean
from corpus.export.contents import SPAN_KINDS, Clip, MadeClip
from corpus.text import to_cell

FORMATS = ("csv", "kaldi", "textgrid", "rttm")
CLIP_FORMATS = {"textgrid", "rttm"}
"""Those with a file for each clip, which is made from its segments."""

_LIR_ROLES = {"calibration": "train", "test": "test"}
_TIERS = ("speech", *SPAN_KINDS, "kept")


def parse_formats(names: Iterable[str], audio: bool) -> set[str]:
    """Reads the names of formats, each of which may be a list with commas."""
    listed = names if isinstance(names, str) else ",".join(names)
    formats = {name.strip().casefold() for name in listed.split(",") if name.strip()}
    unknown = min(formats.difference(FORMATS), default=None)
    if unknown:
        raise BadInput(f'There is no format "{unknown}". {did_you_mean(unknown, FORMATS)}')
    if "kaldi" in formats and not audio:
        raise BadInput("Kaldi's lists point to audio files. Add --audio.")
    return formats


def convert_clip(writer: ExportWriter, clip: Clip, made: MadeClip, formats: set[str]) -> None:
    """Writes a clip's segments. Times are those of the clip's own file."""
    if "textgrid" in formats and made.measures.seconds:
        lines = _make_textgrid(clip, made)
        text = "".join(f"{line} \n" if line else "\n" for line in lines)  # with Praat's own trailing spaces
        writer.write_text(f"textgrid/{clip.name}.TextGrid", text)
    if "rttm" in formats:
        writer.write_text(f"rttm/{clip.name}.rttm", "".join(_make_rttm(clip, made)))


def convert_tables(writer: ExportWriter, manifest: Manifest, formats: set[str]) -> None:
    """Converts the Parquet files that are already written, so that the formats cannot disagree."""
    if "csv" in formats:
        for path in sorted(writer.folder.glob("*.parquet")):
            _write_csv(writer, f"{path.stem}.csv", _read_batches(writer, path.name))
        _write_csv(writer, "lir/sides.csv", _make_lir_sides(writer))
        _write_csv(writer, "lir/trials.csv", _make_lir_trials(writer))
    if "kaldi" in formats:
        for subset, counts in manifest.subsets.items():
            if counts.sides:
                _write_kaldi(writer, subset)


def _make_rttm(clip: Clip, made: MadeClip) -> Iterator[str]:
    for segment in sorted(made.segments, key=lambda segment: segment.start):
        place = f"{clip.name} 1 {segment.start:.6f} {segment.end - segment.start:.6f}"
        if segment.kind == "speech":
            yield f"SPEAKER {place} <NA> <NA> {clip.side.speaker} <NA> <NA>\n"
        elif segment.kind != "kept":
            yield f"NOSCORE {place} <NA> <NA> <NA> <NA> <NA>\n"


def _make_textgrid(clip: Clip, made: MadeClip) -> Iterator[str]:
    """Gives the lines of Praat's long text form."""
    extent = ["xmin = 0", f"xmax = {made.measures.seconds:.7f}"]
    yield from ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    yield from ["tiers? <exists>", f"size = {len(_TIERS)}", "item []:"]
    for number, tier in enumerate(_TIERS, 1):
        intervals = _list_intervals(clip, made, tier)
        yield from [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{tier}"', *extent]
        yield f"intervals: size = {len(intervals)}"
        for index, (start, end, label) in enumerate(intervals, 1):
            yield from [
                f"intervals [{index}]:",
                f"xmin = {start:.7f}",
                f"xmax = {end:.7f}",
                f'text = "{label}"',
            ]


def _list_intervals(clip: Clip, made: MadeClip, tier: str) -> list[tuple[float, float, str | None]]:
    """Lists a tier's segments, with blank intervals between them, since Praat allows no gap."""
    intervals: list[tuple[float, float, str | None]] = []
    reached = 0.0
    for segment in made.segments:
        if segment.kind == tier:
            labels = {"speech": clip.side.speaker, "kept": f"from {segment.source_start:.3f} s"}
            intervals += [(reached, segment.start, ""), (segment.start, segment.end, labels.get(tier, tier))]
            reached = segment.end
    intervals.append((reached, made.measures.seconds, ""))
    return [(start, end, label) for start, end, label in intervals if start < end]


def _read_batches(writer: ExportWriter, name: str) -> Iterator[pa.RecordBatch]:
    """Reads a table. An empty batch comes first, so that even a table without rows gives its schema."""
    with pq.ParquetFile(writer.folder / name) as file:
        yield pa.RecordBatch.from_pylist([], file.schema_arrow)
        for group in range(file.num_row_groups):
            yield from file.iter_batches(row_groups=[group])


def _write_csv(writer: ExportWriter, name: str, batches: Iterator[pa.RecordBatch]) -> None:
    """Writes a table whose first batch is empty."""
    schema = next(batches).schema
    with pyarrow.csv.CSVWriter(writer.create_file(name), schema) as file:
        for batch in batches:
            columns = [_guard_cells(column, batch[column]) for column in schema.names]
            file.write_batch(pa.record_batch(columns, schema=schema))


def _guard_cells(name: str, column: pa.Array) -> pa.Array:
    """Keeps a spreadsheet from taking users' text for a formula. The many ids in trials are ours, and safe."""
    if name in layout.TRIALS_SCHEMA.names or not pa.types.is_string(column.type):
        return column
    coded = column.dictionary_encode()
    return pa.array(map(to_cell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _make_lir_sides(writer: ExportWriter) -> Iterator[pa.RecordBatch]:
    names = ["source_id", "instance_id", "role"]
    yield pa.RecordBatch.from_pylist([], pa.schema(dict.fromkeys(names, pa.string())))
    for subset, role in _LIR_ROLES.items():
        sides = pq.read_table(writer.folder / layout.sides_file(subset))
        clips = pa.array(layout.name_clips(sides), pa.string())
        yield pa.record_batch([sides["speaker"].combine_chunks(), clips, pa.repeat(role, len(sides))], names)


def _make_lir_trials(writer: ExportWriter) -> Iterator[pa.RecordBatch]:
    for subset, role in _LIR_ROLES.items():
        for trials in _read_batches(writer, layout.trials_file(subset)):
            columns = {
                "known_side": trials["known_side"],
                "questioned_side": trials["questioned_side"],
                "source_id": trials["known_speaker"],
                "questioned_source_id": trials["questioned_speaker"],
                "hypothesis": trials["same_speaker"].cast(pa.int8()),
                "role": pa.repeat(role, len(trials)),
                "weight": trials["weight"],
            }
            yield pa.RecordBatch.from_pydict(columns)


def _write_kaldi(writer: ExportWriter, subset: str) -> None:
    """Writes a data folder. Kaldi wants each file sorted, and an utterance's id to begin with its speaker's."""
    sides = pq.read_table(writer.folder / layout.sides_file(subset))
    named = zip(sides["speaker"].to_pylist(), layout.name_clips(sides), strict=True)
    sides = sides.append_column("utterance", [[f"{speaker}-{clip}" for speaker, clip in named]])
    rows = sides.sort_by("utterance").to_pylist()
    utterances_of = defaultdict(list)
    for row in rows:
        utterances_of[row["speaker"]].append(row["utterance"])
    files = {
        "wav.scp": {row["utterance"]: row["audio"] for row in rows},
        "utt2spk": {row["utterance"]: row["speaker"] for row in rows},
        "utt2dur": {row["utterance"]: row["seconds"] for row in rows},
        "spk2utt": {speaker: " ".join(utterances) for speaker, utterances in utterances_of.items()},
    }
    if all(row["sex"] in ("female", "male") for row in rows):
        files["spk2gender"] = {row["speaker"]: row["sex"][0] for row in rows}
    for name, lines in files.items():
        writer.write_text(
            f"kaldi/{subset}/{name}", "".join(f"{key} {value}\n" for key, value in lines.items())
        )
    if subset != "reference":
        _write_kaldi_trials(writer, subset, sides)


def _write_kaldi_trials(writer: ExportWriter, subset: str, sides: pa.Table) -> None:
    ends = {f"{role}_side": sides.filter(sides[role]) for role in ("known", "questioned")}
    with writer.create_file(f"kaldi/{subset}/trials").open("wb") as file:
        for trials in _read_batches(writer, layout.trials_file(subset)):
            utterances = [
                end["utterance"].take(pc.index_in(trials[id], end["side"])) for id, end in ends.items()
            ]
            target = pc.if_else(trials["same_speaker"], "target\n", "nontarget\n")
            lines = pc.binary_join_element_wise(*utterances, target, " ")
            file.write("".join(lines.to_pylist()).encode())
