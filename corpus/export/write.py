"""Exports a request: plans it, checks its sides, logs it, and only then writes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from corpus.dataset import layout
from corpus.dataset.manifest import LogHead, Manifest, read_versions
from corpus.dataset.writer import ExportWriter
from corpus.disk import require_vacant, whole_folder
from corpus.errors import BadInput, Problems
from corpus.export.contents import Contents, to_batches
from corpus.export.datasheet import make_datasheet
from corpus.export.formats import CLIP_FORMATS, convert_clip, convert_tables, parse_formats
from corpus.export.history import log_begun, log_written
from corpus.export.plan import Plan, make_plan_within
from corpus.parallel import Progress, no_progress
from corpus.records.exports import Particulars
from corpus.records.holding import find_other_person_faults
from corpus.store.corpus import Corpus
from corpus.store.roster import Right
from corpus.subsets.request import Source

MAX_TRIALS = 10**9


@dataclass(frozen=True)
class Written:
    plan: Plan
    manifest: Manifest


def export(
    corpus: Corpus,
    source: Source,
    out: Path,
    *,
    audio: bool = False,
    also: Iterable[str] = (),
    recipient: str = "",
    progress: Progress = no_progress,
) -> Written:
    """Writes a request's export to a new folder. `also` names further formats, and `recipient` is only logged."""
    corpus.require(Right.RELEASE)
    formats = parse_formats(also, audio)
    require_vacant(out)
    if out.resolve().is_relative_to(corpus.vault.folder.resolve()):
        raise BadInput(f"{out} is inside the vault, where nothing may lie unencrypted. Export elsewhere.")
    with corpus.read() as connection:
        faults = list(find_other_person_faults(corpus, connection))
        if faults:
            raise Problems("The database was changed from outside. Nothing was exported.", faults)
        plan = make_plan_within(corpus, connection, source)
        _require_few_enough_trials(plan)
        contents = Contents(corpus, connection, plan.selection)
    request, withheld = plan.request.split_off_identifying()
    facts = {"audio": audio, "speakers": len({clip.side.speaker for clip in contents.clips.values()})}
    particulars = Particulars(plan.request.file.purpose, recipient, withheld)
    with whole_folder(out) as folder:
        id = log_begun(corpus, plan.planned_at, contents.sides, facts, particulars)
        manifest = Manifest(
            corpus=corpus.id,
            export=id,
            log=LogHead(seq=0, hash=""),  # known only when all is written
            request=request,
            withheld=[f"{scope}.{key}" for scope in withheld for key in withheld[scope]],
            versions=read_versions(),
            fields=list(plan.request.fields),
            subsets=dict(plan.selection.counts),
            audio=audio,
        )
        writer = ExportWriter(folder)
        if audio:
            segments = _write_audio(writer, contents, formats, progress)
            writer.write_batches(
                layout.SEGMENTS, layout.SEGMENTS_SCHEMA, to_batches(segments, layout.SEGMENTS_SCHEMA)
            )
        else:
            for clip, made in contents.make_clips(None, bool(formats & CLIP_FORMATS), progress):
                convert_clip(writer, clip, made, formats)
        for name, schema, batches in contents.make_tables([field.name for field in manifest.fields], audio):
            writer.write_batches(name, schema, batches)
        convert_tables(writer, manifest, formats)
        writer.write_text(layout.DATASHEET, make_datasheet(plan, contents, audio))
        manifest = writer.list_files(manifest)
        head = log_written(corpus, plan.planned_at, contents.sides, manifest)
        return Written(plan, writer.finish(manifest.model_copy(update={"log": head})))


def _require_few_enough_trials(plan: Plan) -> None:
    subsets = plan.selection.counts.values()
    trials = sum(subset.same_speaker_trials + subset.different_speaker_trials for subset in subsets)
    if trials > MAX_TRIALS:
        raise BadInput(
            f"The request gives {trials:,} trials, and the limit is {MAX_TRIALS:,}. Ask for fewer speakers, "
            'set max_sides, or export the sides alone with pairing = "none".'
        )


def _write_audio(
    writer: ExportWriter, contents: Contents, formats: set[str], progress: Progress
) -> Iterator[tuple[object, ...]]:
    """Writes each clip's files, and gives the rows of the segments table as it goes."""
    (writer.folder / "audio").mkdir()
    for clip, made in contents.make_clips(writer.folder, with_segments=True, progress=progress):
        assert made.sha256 is not None
        writer.note_hash(layout.audio_file(clip.name), made.sha256)
        convert_clip(writer, clip, made, formats)
        for segment in made.segments:
            yield clip.name, *segment
