"""`import spans`: from sheets, and from the annotation files of other tools."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from corpus.audio.spans import Range, Span, SpanKind, covered, subtract, support, to_samples
from corpus.errors import BadInput, count
from corpus.formats.annotations import AS_NAMED, Choice, SpanFile, read_span_file
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.intake.discovery import span_files
from corpus.intake.importing import (
    AS_USUAL,
    Address,
    Imported,
    ImportOptions,
    NoSuchFile,
    SideFinder,
    StoredFiles,
    apply_edits,
    refuse_faults,
    skipped_note,
)
from corpus.parallel import Progress, no_progress
from corpus.records.changes import Edit
from corpus.records.deliveries import OriginalFile
from corpus.records.recording import Side
from corpus.store.corpus import Corpus
from corpus.store.roster import Right

ROUNDING = 0.01  # seconds: the end of the audio, written with two decimals, may lie this far past it
OTHER_LENGTH = 2.0  # seconds: an annotation that differs more from its audio was made on another sound

Ranges = defaultdict[str, defaultdict[SpanKind, list[Range]]]


def import_spans(
    corpus: Corpus,
    paths: Sequence[Path],
    choice: Choice = AS_NAMED,
    options: ImportOptions = AS_USUAL,
    reading: SheetOptions = AS_SAVED,
    progress: Progress = no_progress,
) -> Imported:
    """All or nothing. Spans are added to those that are stored.

    With `options.replace`, each side that is named loses its stored spans of the kinds that are imported.
    """
    corpus.require(Right.MANAGE)
    found, unreadable, result = {}, list[str](), Imported()
    for path in span_files(paths, unreadable, result.notes):
        try:
            found[path] = read_span_file(path, choice, reading)
        except BadInput as error:
            unreadable.append(str(error).replace("\n", "\n  "))
    result.notes += [note for file in found.values() for note in file.notes]
    with corpus.read() as connection:
        places = SideFinder(corpus, connection, StoredFiles(corpus, connection, options.delivery))
        gathered = _Gathered(places, choice, options, result.notes)
        gathered.add_files(found)
    refuse_faults([file.faults for file in found.values()], None, options, unreadable)
    apply_edits(corpus, "import spans", gathered.edits(result), places.recordings, result, options, progress)
    result.unchanged = len(gathered.sides) - result.changed
    return result


class _Gathered:
    """The ranges that all the files give, by side and kind."""

    def __init__(self, places: SideFinder, choice: Choice, options: ImportOptions, notes: list[str]) -> None:
        self._places, self._choice, self._options, self._notes = places, choice, options, notes
        self._ranges: Ranges = defaultdict(lambda: defaultdict(list))
        self._skipped = 0
        self.sides: dict[str, Side] = {}

    def add_files(self, found: dict[Path, SpanFile]) -> None:
        addresses = {
            path: dict.fromkeys(mark[:3] for mark in file.marks if mark) for path, file in found.items()
        }
        # A sheet's rows say where they belong. Other files are of a recording that they link or are named for.
        originals = {
            (path, name): self._original(path, name)
            for path, file in found.items()
            if not file.is_addressed
            for name in {address[0] for address in addresses[path]}
        }
        self._places.load(file.recording for file in originals.values() if isinstance(file, OriginalFile))
        for path, file in found.items():
            if file.is_addressed:
                self._add(file, self._places.find(addresses[path]))
            else:
                sides = {at: self._side(path, file, originals[path, at[0]], at) for at in addresses[path]}
                self._add(file, sides)
        self._notes += skipped_note(self._skipped)

    def edits(self, result: Imported) -> dict[str, Edit]:
        kinds = sorted({kind for given in self._ranges.values() for kind in given})
        edits, narrower = {}, 0
        for id, side in self.sides.items():
            spans = [span for span in side.spans if span.kind not in kinds]
            differs = False
            for kind in kinds:
                old, new = covered(side.spans, kind), support(self._ranges[id][kind])
                if self._options.replace:
                    result.replaced += [self._removed(side, kind, range) for range in subtract(old, new)]
                elif old:
                    narrower += sum(_is_narrower(range, old) for range in new)
                    new = support(old + new)
                differs |= new != old
                spans += [Span(start, end, kind) for start, end in new]
            if differs:
                edits[id] = Edit(id, side.revision, spans=spans)
        if narrower:
            result.notes.append(
                f"Within wider spans, which stay unless you pass --replace: {count(narrower, 'span')}."
            )
        if self._options.replace and (others := self._unnamed_with(kinds)):
            result.notes.append(
                f"These recordings have {count(len(others), 'other side')} with stored spans, such as {others[0]}. "
                "Those stay, since the import names no span there."
            )
        return edits

    def _unnamed_with(self, kinds: Sequence[SpanKind]) -> list[str]:
        """What an import with its channels swapped leaves behind."""
        return [
            side.id
            for recording in dict.fromkeys(side.recording for side in self.sides.values())
            for side in self._places.recordings[recording].sides
            if side.id not in self.sides and any(span.kind in kinds for span in side.spans)
        ]

    def _add(self, file: SpanFile, sides: dict[Address, Side | BadInput]) -> None:
        for index, mark in enumerate(file.marks):
            if mark is None:
                continue
            side = sides[mark[:3]]
            if isinstance(side, NoSuchFile) and self._options.skip_missing:
                self._skipped += 1
            elif isinstance(side, BadInput):
                file.faults.add(index, str(side))
            else:
                recording = self._places.recordings[side.recording]
                start, end = to_samples(mark.start, mark.end, recording.rate)
                if end > recording.samples:
                    seconds, end = recording.samples / recording.rate, recording.samples
                    if start >= end or mark.end > seconds + ROUNDING:
                        file.faults.add(
                            index, f"ends at {mark.end:g} s, past the end of its audio at {seconds:g} s."
                        )
                self.sides[side.id] = side
                self._ranges[side.id][mark.kind].append((start, end))

    def _original(self, path: Path, named: str | None) -> OriginalFile | BadInput:
        try:
            stored = self._places.stored
            index = stored.index
            names = [self._choice.file] if self._choice.file else [path.stem]
            if named and not self._choice.file:  # ELAN's link may be stale; an RTTM's own name says nothing
                names = [named, path.stem] if path.suffix.casefold() == ".eaf" else [named]
            hits = {name: found for name in names if (found := index.find([name])[name])}
            if len(hits) > 1 and set(hits[names[0]]).isdisjoint(hits[names[1]]):
                raise BadInput(f'links "{named}", but is named for another recording. Choose with --file.')
            name, positions = next(iter(hits.items()), (names[0], []))
            if len(positions) > 1:  # namesakes: the folder that the annotation lies in may tell
                positions = index.nearest(str(path.absolute().parent / name)) or positions
            elif not positions:
                if name.casefold() in stored.survivors:
                    return stored.survivors[name.casefold()]
                raise stored.explain_absence(name, "If its recording has another name, pass --file.")
            return self._places.one_file(name, positions)
        except BadInput as error:
            return error

    def _side(
        self, path: Path, file: SpanFile, original: OriginalFile | BadInput, address: Address
    ) -> Side | BadInput:
        if isinstance(original, BadInput):
            return original
        name, _, channel = address
        if self._choice.file and len(file.lengths) > 1:
            return BadInput("is of several recordings, so --file cannot apply.")
        recording = self._places.recordings[original.recording]
        seconds, length = recording.samples / recording.rate, file.lengths.get(name, 0)
        if length > seconds + OTHER_LENGTH:
            return BadInput(
                f"the annotation runs to {length:g} s, but {original.name} has only {seconds:g} s."
            )
        if file.states_length and length < seconds - OTHER_LENGTH:
            self._notes.append(
                f"{path.name} covers {length:g} of the {seconds:g} s of {original.name}. "
                "Its times are taken from the start of the recording."
            )
        try:
            # To a tool, the one channel of a call's second file is its first.
            return self._places.side_of(original, None if original.channel and channel == 0 else channel)
        except BadInput as error:
            return error if channel is not None else BadInput(f"{error} Pass --channel.")

    def _removed(self, side: Side, kind: SpanKind, range: Range) -> str:
        start, end = (sample / self._places.recordings[side.recording].rate for sample in range)
        return f"side {side.id}: no {kind} span from {start:g} to {end:g} s any more."


def _is_narrower(range: Range, stored: list[Range]) -> bool:
    around = stored[max(bisect_right(stored, range[0], key=lambda other: other[0]) - 1, 0)]
    return around != range and around[0] <= range[0] and range[1] <= around[1]
