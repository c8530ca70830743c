"""Adds spans from sheets, and from the annotation files of other tools: `corpus import spans`."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from corpus.audio.spans import Range, Span, SpanKind, merge_spans, subtract, support, to_samples
from corpus.errors import BadInput, count
from corpus.formats.annotations import AS_NAMED, Choice, Mark, SpanFile, read_span_file
from corpus.formats.tables import AS_SAVED, SheetOptions
from corpus.intake.discovery import find_span_files
from corpus.intake.importing import AS_USUAL, Imported, ImportOptions, ImportRun
from corpus.intake.matching import Address, SideFinder, attempt
from corpus.parallel import Progress, no_progress
from corpus.records.deliveries import OriginalFile
from corpus.records.recording import Recording, Side
from corpus.records.rules import Edit
from corpus.store.corpus import Corpus

_ROUNDING = 0.01  # seconds: the end of the audio, written with two decimals, may lie this far past it
_LENGTH_TOLERANCE = 2.0  # seconds: an annotation that differs more from its audio was made on another sound


def import_spans(
    corpus: Corpus,
    paths: Sequence[Path],
    choice: Choice = AS_NAMED,
    options: ImportOptions = AS_USUAL,
    reading: SheetOptions = AS_SAVED,
    progress: Progress = no_progress,
) -> Imported:
    """Adds the spans of all these files to those that are stored, or of none.

    With `options.replace`, each side that is named loses its stored spans of the kinds that are imported.
    """
    run = ImportRun(corpus, options, progress)
    problems: list[str] = []
    files = {}
    for path in find_span_files(paths, problems, run.result.notes):
        try:
            files[path] = read_span_file(path, choice, reading)
        except BadInput as error:
            problems.append(str(error).replace("\n", "\n  "))
    run.result.notes += [note for file in files.values() for note in file.notes]
    with corpus.read() as connection:
        finder = SideFinder(corpus, connection, options.delivery)
        sides = _AnnotationMatcher(finder, choice.file, run.result.notes).find_sides(files)
    spans = _NewSpans(run, finder.recordings)
    for path, file in files.items():
        spans.add_file(file, sides[path])
        problems += file.faults.lines()
    run.note_skipped_rows()
    run.refuse_problems(problems)
    edits = spans.plan_edits()
    run.save_edits("import spans", edits, finder.recordings)
    run.result.unchanged = len(spans.sides) - len(edits)
    return run.result


class _AnnotationMatcher:
    """Finds the sides that files of spans are about. `chosen_file` is the recording that --file names."""

    def __init__(self, finder: SideFinder, chosen_file: str | None, notes: list[str]) -> None:
        self._finder = finder
        self._chosen_file = chosen_file
        self._notes = notes

    def find_sides(self, files: Mapping[Path, SpanFile]) -> dict[Path, dict[Address, Side | BadInput]]:
        """Gives the side of each address in each file, or why it has none.

        A sheet's rows say where they belong. Other files are of a recording that they link or are named for.
        """
        addresses = {}
        originals = {}
        for path, file in files.items():
            addresses[path] = dict.fromkeys(_get_address(mark) for mark in file.marks if mark)
            if not file.is_addressed:
                for linked in {name for name, _, _ in addresses[path]}:
                    originals[path, linked] = attempt(self._find_original, path, linked)
        self._finder.load(found.recording for found in originals.values() if isinstance(found, OriginalFile))
        sides = {}
        for path, file in files.items():
            if file.is_addressed:
                sides[path] = self._finder.find_sides(addresses[path])
            else:
                sides[path] = {
                    address: attempt(self._find_side, path, file, originals[path, address[0]], address)
                    for address in addresses[path]
                }
        return sides

    def _find_original(self, path: Path, linked: str | None) -> OriginalFile:
        index = self._finder.index
        name = self._chosen_file or linked or path.stem
        positions = index.find([name])[name]
        # ELAN's link may be stale, so the file's own name counts too. That of an RTTM says nothing.
        if linked and not self._chosen_file and path.suffix.casefold() == ".eaf":
            by_own_name = index.find([path.stem])[path.stem]
            if by_own_name and not positions:
                name, positions = path.stem, by_own_name
            elif by_own_name and set(positions).isdisjoint(by_own_name):
                raise BadInput(f'links "{linked}", but is named for another recording. Choose with --file.')
        if not positions:
            if name.casefold() in self._finder.without_original:
                return self._finder.without_original[name.casefold()]
            raise self._finder.explain_absence(name, "If its recording has another name, pass --file.")
        if len(positions) > 1:  # namesakes: the folder that the annotation lies in may tell
            positions = index.find_nearest(str(path.absolute().parent / name)) or positions
        return self._finder.get_only_file(name, positions)

    def _find_side(
        self, path: Path, file: SpanFile, original: OriginalFile | BadInput, address: Address
    ) -> Side:
        if isinstance(original, BadInput):
            raise original
        if self._chosen_file and len(file.lengths) > 1:
            raise BadInput("is of several recordings, so --file cannot apply.")
        linked, _, channel = address
        recording = self._finder.recordings[original.recording]
        seconds = recording.samples / recording.rate
        length = file.lengths.get(linked, 0)
        if length > seconds + _LENGTH_TOLERANCE:
            raise BadInput(
                f"the annotation runs to {length:g} s, but {original.name} has only {seconds:g} s."
            )
        if file.states_length and length < seconds - _LENGTH_TOLERANCE:
            self._notes.append(
                f"{path.name} covers {length:g} of the {seconds:g} s of {original.name}. "
                "Its times are taken from the start of the recording."
            )
        if (
            original.channel and channel == 0
        ):  # To a tool, the one channel of a call's second file is its first.
            return self._finder.get_side(original, None)
        try:
            return self._finder.get_side(original, channel)
        except BadInput as error:
            raise BadInput(str(error), "Pass --channel." if channel is None else "") from None


class _NewSpans:
    """Gathers the ranges that all the files give, by side and kind, and makes edits of them."""

    def __init__(self, run: ImportRun, recordings: Mapping[str, Recording]) -> None:
        self._run = run
        self._recordings = recordings
        self._ranges: defaultdict[tuple[str, SpanKind], list[Range]] = defaultdict(list)
        self.sides: dict[str, Side] = {}

    def add_file(self, file: SpanFile, sides: Mapping[Address, Side | BadInput]) -> None:
        for index, mark in enumerate(file.marks):
            if mark is None:
                continue
            side = sides[_get_address(mark)]
            if isinstance(side, BadInput):
                self._run.reject_row(file.faults, index, side)
                continue
            recording = self._recordings[side.recording]
            start, end = to_samples(mark.start, mark.end, recording.rate)
            if end > recording.samples:
                end = recording.samples
                seconds = recording.samples / recording.rate
                if start >= end or mark.end > seconds + _ROUNDING:
                    file.faults.add(
                        index, f"ends at {mark.end:g} s, past the end of its audio at {seconds:g} s."
                    )
            self.sides[side.id] = side
            self._ranges[side.id, mark.kind].append((start, end))

    def plan_edits(self) -> dict[str, Edit]:
        """Gives an edit for each side whose spans change, and notes the stored spans that go or that stay."""
        kinds = sorted({kind for _, kind in self._ranges})
        edits = {}
        narrower = 0
        for side in self.sides.values():
            spans = [span for span in side.spans if span.kind not in kinds]
            is_changed = False
            for kind in kinds:
                old = merge_spans(side.spans, kind)
                new = support(self._ranges[side.id, kind])
                if self._run.options.replace:
                    self._note_removed(side, kind, subtract(old, new))
                elif old:
                    narrower += sum(_lies_within_wider(range, old) for range in new)
                    new = support(old + new)
                is_changed |= new != old
                spans += [Span(start, end, kind) for start, end in new]
            if is_changed:
                edits[side.id] = Edit(side.id, side.revision, spans=spans)
        if narrower:
            self._run.result.notes.append(
                f"Within wider spans, which stay unless you pass --replace: {count(narrower, 'span')}."
            )
        if self._run.options.replace:
            self._note_other_sides(kinds)
        return edits

    def _note_removed(self, side: Side, kind: SpanKind, ranges: Sequence[Range]) -> None:
        rate = self._recordings[side.recording].rate
        self._run.result.replaced += [
            f"side {side.id}: no {kind} span from {start / rate:g} to {end / rate:g} s any more."
            for start, end in ranges
        ]

    def _note_other_sides(self, kinds: Sequence[SpanKind]) -> None:
        """Points out what an earlier import with its channels swapped leaves behind."""
        others = [
            side.id
            for recording in dict.fromkeys(side.recording for side in self.sides.values())
            for side in self._recordings[recording].sides
            if side.id not in self.sides and any(span.kind in kinds for span in side.spans)
        ]
        if others:
            self._run.result.notes.append(
                f"These recordings have {count(len(others), 'other side')} with stored spans, such as {others[0]}. "
                "Those stay, since the import names no span there."
            )


def _get_address(mark: Mark) -> Address:
    return mark.file, mark.side, mark.channel


def _lies_within_wider(range: Range, stored: list[Range]) -> bool:
    start, end = range
    last_begun = bisect_right(stored, start, key=lambda other: other[0]) - 1
    around = stored[max(last_begun, 0)]
    return around != range and around[0] <= start and end <= around[1]
