"""An export's tables and clips again, in the forms that other tools read."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpus.dataset import layout
from corpus.dataset.manifest import Manifest
from corpus.dataset.writer import ExportWriter
from corpus.errors import BadInput, did_you_mean
from corpus.export.contents import Clip, Made
from corpus.text import to_cell

FORMATS = ("csv", "kaldi", "textgrid", "rttm")
TIMED = {"textgrid", "rttm"}

_LIR_ROLES = {"calibration": "train", "test": "test"}


def parse_formats(names: Iterable[str], audio: bool) -> set[str]:
    """Each name may be a list with commas."""
    names = [names] if isinstance(names, str) else names
    wanted = {name.strip().casefold() for listed in names for name in listed.split(",")} - {""}
    for name in sorted(wanted.difference(FORMATS)):
        raise BadInput(f'There is no format "{name}". {did_you_mean(name, FORMATS)}')
    if "kaldi" in wanted and not audio:
        raise BadInput("Kaldi's lists point to audio files. Add --audio.")
    return wanted


def write_clip(writer: ExportWriter, clip: Clip, made: Made, wanted: set[str]) -> None:
    """Times are those of the clip's own file."""
    if "textgrid" in wanted and made.measures.seconds:
        _textgrid(writer, clip, made)
    if "rttm" in wanted:
        lines = [
            f"{'SPEAKER' if kind == 'speech' else 'NOSCORE'} {clip.name} 1 {start:.6f} {end - start:.6f} "
            f"<NA> <NA> {clip.side.speaker if kind == 'speech' else '<NA>'} <NA> <NA>\n"
            for kind, start, end, _ in sorted(made.segments, key=lambda segment: segment[1])
            if kind != "kept"
        ]
        writer.text(f"rttm/{clip.name}.rttm", "".join(lines))


def write_tables(writer: ExportWriter, manifest: Manifest, wanted: set[str]) -> None:
    """From the Parquet files that are already written, so that the forms cannot disagree."""
    if "csv" in wanted:
        for path in sorted(writer.folder.glob("*.parquet")):
            _csv(writer, f"{path.stem}.csv", _batches(writer, path.name))
        _csv(writer, "lir/sides.csv", _lir_sides(writer))
        _csv(writer, "lir/trials.csv", _lir_trials(writer))
    if "kaldi" in wanted:
        for subset in (subset for subset, counts in manifest.subsets.items() if counts.sides):
            _kaldi(writer, subset)


def _textgrid(writer: ExportWriter, clip: Clip, made: Made) -> None:
    """Praat's long text form. A tier's intervals must leave no gap."""
    length, tiers = made.measures.seconds, ("speech", "anonymise", "exclude", "echo", "kept")
    extent = ["xmin = 0", f"xmax = {length:.7f}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent, "tiers? <exists>"]
    lines += [f"size = {len(tiers)}", "item []:"]
    for number, tier in enumerate(tiers, 1):
        edges, labels = [0.0], []
        for _, start, end, source in (segment for segment in made.segments if segment[0] == tier):
            edges += [start, end]
            labels += ["", {"speech": clip.side.speaker, "kept": f"from {source:.3f} s"}.get(tier, tier)]
        intervals = [i for i in zip(edges, [*edges[1:], length], [*labels, ""], strict=True) if i[0] < i[1]]
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{tier}"', *extent]
        lines.append(f"intervals: size = {len(intervals)}")
        for index, (start, end, label) in enumerate(intervals, 1):
            lines += [
                f"intervals [{index}]:",
                f"xmin = {start:.7f}",
                f"xmax = {end:.7f}",
                f'text = "{label}"',
            ]
    writer.text(f"textgrid/{clip.name}.TextGrid", "".join(f"{line} \n" if line else "\n" for line in lines))


def _batches(writer: ExportWriter, name: str) -> Iterator[pa.RecordBatch]:
    """At least one, so that an empty table still gives its header."""
    with pq.ParquetFile(writer.folder / name) as file:
        yield pa.RecordBatch.from_pylist([], file.schema_arrow)
        for group in range(file.num_row_groups):
            yield from file.iter_batches(row_groups=[group])


def _csv(writer: ExportWriter, name: str, batches: Iterator[pa.RecordBatch]) -> None:
    from pyarrow import csv

    def safe(column: pa.Array) -> pa.Array:
        if not pa.types.is_string(column.type):
            return column
        coded = column.dictionary_encode()
        return pa.array(map(to_cell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)

    schema = next(batches).schema
    with csv.CSVWriter(writer.path(name), schema) as file:
        for batch in batches:
            # Ids are ours, and need no guard.
            guarded = [
                c if n in layout.TRIALS_SCHEMA.names else safe(c)
                for n, c in zip(schema.names, batch.columns, strict=True)
            ]
            file.write_batch(pa.record_batch(guarded, schema=schema))


def _lir_sides(writer: ExportWriter) -> Iterator[pa.RecordBatch]:
    names = ["source_id", "instance_id", "role"]
    yield pa.record_batch([pa.array([], pa.string())] * 3, names)
    for subset, role in _LIR_ROLES.items():
        sides = pq.read_table(writer.folder / layout.sides_file(subset))
        clips = pa.array(layout.clip_names(sides), pa.string())
        yield pa.record_batch([sides["speaker"].combine_chunks(), clips, pa.repeat(role, len(sides))], names)


def _lir_trials(writer: ExportWriter) -> Iterator[pa.RecordBatch]:
    names = [*layout.TRIALS_SCHEMA.names[:2], "source_id", "questioned_source_id"]
    names += ["hypothesis", "role", "weight"]
    for subset, role in _LIR_ROLES.items():
        for trials in _batches(writer, layout.trials_file(subset)):
            labels = [trials["same_speaker"].cast(pa.int8()), pa.repeat(role, len(trials))]
            yield pa.record_batch([*trials.columns[:4], *labels, trials["weight"]], names)


def _kaldi(writer: ExportWriter, subset: str) -> None:
    """Kaldi wants each file sorted, and an utterance's id to begin with its speaker's."""
    sides = pq.read_table(writer.folder / layout.sides_file(subset))
    named = zip(sides["speaker"].to_pylist(), layout.clip_names(sides), strict=True)
    utterances = [f"{speaker}-{clip}" for speaker, clip in named]
    rows = dict(sorted(zip(utterances, sides.to_pylist(), strict=True)))
    spoken: dict[str, list[str]] = {}
    for utterance, row in rows.items():
        spoken.setdefault(row["speaker"], []).append(utterance)
    files = {
        "wav.scp": {utterance: row["audio"] for utterance, row in rows.items()},
        "utt2spk": {utterance: row["speaker"] for utterance, row in rows.items()},
        "utt2dur": {utterance: row["seconds"] for utterance, row in rows.items()},
        "spk2utt": {speaker: " ".join(own) for speaker, own in spoken.items()},
    }
    if all(row["sex"] in ("female", "male") for row in rows.values()):
        files["spk2gender"] = {row["speaker"]: row["sex"][0] for row in rows.values()}
    for name, lines in files.items():
        writer.text(f"kaldi/{subset}/{name}", "".join(f"{key} {value}\n" for key, value in lines.items()))
    if subset != "reference":
        _kaldi_trials(writer, subset, sides.append_column("utterance", [utterances]))


def _kaldi_trials(writer: ExportWriter, subset: str, sides: pa.Table) -> None:
    ends = {f"{role}_side": sides.filter(sides[role]) for role in ("known", "questioned")}
    with writer.path(f"kaldi/{subset}/trials").open("wb") as file:
        for trials in _batches(writer, layout.trials_file(subset)):
            words = [end["utterance"].take(pc.index_in(trials[id], end["side"])) for id, end in ends.items()]
            target = pc.if_else(trials["same_speaker"], "target\n", "nontarget\n")
            file.write("".join(pc.binary_join_element_wise(*words, target, " ").to_pylist()).encode())
