"""Exports a request: plans it, proves its sides, logs it, and only then writes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from corpus.dataset import layout
from corpus.dataset.manifest import LogHead, Manifest, versions
from corpus.dataset.writer import ExportWriter
from corpus.disk import require_vacant, whole_folder
from corpus.errors import BadInput, Problems
from corpus.export import formats
from corpus.export.contents import Contents, in_batches
from corpus.export.datasheet import datasheet
from corpus.export.history import Particulars, log_export, log_written
from corpus.export.plan import Plan, Source, plan_within
from corpus.parallel import Progress, no_progress
from corpus.records.holding import other_person_faults
from corpus.store.corpus import Corpus
from corpus.store.roster import Right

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
    """`also` names further formats. `recipient` goes into the log, and not into the folder."""
    corpus.require(Right.RELEASE)
    wanted = formats.parse_formats(also, audio)
    require_vacant(out)
    if out.resolve().is_relative_to(corpus.vault.folder.resolve()):
        raise BadInput(f"{out} is inside the vault, where nothing may lie unencrypted. Export elsewhere.")
    with corpus.read() as connection:
        if faults := list(other_person_faults(corpus, connection)):
            raise Problems("The database was changed from outside. Nothing was exported.", faults)
        plan = plan_within(corpus, connection, source)
        _require_few_enough(plan)
        contents = Contents(corpus, connection, plan.selection)
    request, withheld = plan.request.parted()
    facts = {"audio": audio, "speakers": len({clip.side.speaker for clip in contents.clips.values()})}
    particulars = Particulars(plan.request.file.purpose, recipient, withheld)
    with whole_folder(out) as folder:
        manifest = Manifest(
            corpus=corpus.id,
            export=log_export(corpus, plan.seen, contents.sides, facts, particulars),
            log=LogHead(seq=0, hash=""),
            request=request,
            withheld=[f"{scope}.{key}" for scope in withheld for key in withheld[scope]],
            versions=versions(),
            fields=list(plan.request.fields),
            subsets=dict(plan.selection.counts),
            audio=audio,
        )
        writer = ExportWriter(folder)
        _write_clips(corpus, writer, contents, audio, wanted, progress)
        for name, schema, batches in contents.tables([field.name for field in manifest.fields], audio):
            writer.batches(name, schema, batches)
        formats.write_tables(writer, manifest, wanted)
        writer.text(layout.DATASHEET, datasheet(plan, contents, audio))
        manifest = writer.listed(manifest)
        head = log_written(corpus, plan.seen, contents.sides, manifest)
        return Written(plan, writer.finish(manifest.model_copy(update={"log": head})))


def _require_few_enough(plan: Plan) -> None:
    trials = sum(c.same_speaker_trials + c.different_speaker_trials for c in plan.selection.counts.values())
    if trials > MAX_TRIALS:
        raise BadInput(
            f"The request gives {trials:,} trials, and the limit is {MAX_TRIALS:,}. Ask for fewer speakers, "
            'set max_sides, or export the sides alone with pairing = "none".'
        )


def _write_clips(
    corpus: Corpus,
    writer: ExportWriter,
    contents: Contents,
    audio: bool,
    wanted: set[str],
    progress: Progress,
) -> None:
    folder = writer.folder if audio else None
    timed = audio or bool(wanted & formats.TIMED)
    if audio:
        (writer.folder / "audio").mkdir()

    def segments() -> Iterator[tuple[object, ...]]:
        for clip, made in contents.make(corpus.vault, folder, timed, progress):
            if made.sha256:
                writer.hashed(layout.audio_file(clip.name), made.sha256)
            formats.write_clip(writer, clip, made, wanted)
            yield from ((clip.name, *segment) for segment in made.segments if audio)

    batches = in_batches(segments(), layout.SEGMENTS_SCHEMA)
    if audio:
        writer.batches(layout.SEGMENTS, layout.SEGMENTS_SCHEMA, batches)
    else:
        list(batches)
