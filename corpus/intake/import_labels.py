"""`import labels`: who speaks on each side, and its fields."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from corpus.errors import BadInput, count
from corpus.fields.declarations import Field, Value
from corpus.fields.values import plain
from corpus.intake.import_places import NoSuchFile, Places, StoredFiles
from corpus.intake.import_speakers import SheetSpeakers
from corpus.intake.importing import (
    AS_USUAL,
    Imported,
    ImportOptions,
    apply_edits,
    kept_note,
    refuse_faults,
    skipped_note,
)
from corpus.parallel import Progress, no_progress
from corpus.records.changes import Edit
from corpus.records.labels import stored_value
from corpus.records.rules import find_newly_shared_speakers, lacking
from corpus.records.snapshot import Recording, Side
from corpus.sheets.bulk import in_bulk
from corpus.sheets.cells import is_nothing, parse_channel
from corpus.sheets.columns import LABEL_COLUMNS
from corpus.sheets.faults import Faults
from corpus.sheets.options import AS_SAVED, SheetOptions
from corpus.sheets.reader import missing_column, read_sheet
from corpus.sheets.sheet import Sheet
from corpus.store.corpus import Corpus
from corpus.store.roster import Right
from corpus.text import readings

Columns = Mapping[str, list[Value | None]]


@in_bulk()
def import_labels(
    corpus: Corpus,
    path: Path,
    options: ImportOptions = AS_USUAL,
    reading: SheetOptions = AS_SAVED,
    progress: Progress = no_progress,
) -> Imported:
    """All or nothing. An empty cell leaves the stored value as it is."""
    corpus.require(Right.MANAGE)
    corpus.require_unsealed()
    sheet = read_sheet(
        path, {field.name: () for field in corpus.fields} | LABEL_COLUMNS, (), reading, by_name=True
    )
    if "file" not in sheet and "side" not in sheet:
        raise missing_column(sheet.name, sheet.headers, "file")
    sheet.require_any(["speaker", "speaker_name", "remarks", *(field.name for field in corpus.fields)])
    result, conflicts = Imported(notes=sheet.notes), Faults(sheet.places)
    with corpus.read() as connection:
        places = Places(corpus, connection, StoredFiles(corpus, connection, options.delivery))
        sides = _sides(sheet, places, options, result)
        cases = {index: places.recordings[side.recording].case for index, side in sides.items()}
        speakers = SheetSpeakers(corpus, connection, sheet, conflicts)
        speakers.attribute(sides, cases, _columns(corpus, sheet, corpus.fields.speaker))
    _note_shared_speakers(sheet, sides, places.recordings, speakers.of_sides)
    edits, kept, wanting = {}, Counter[str](), Counter[str]()
    for index, given in _given(corpus, sheet, sides, conflicts).items():
        stored = [*sides[index].labels, *["remarks"] * bool(sides[index].remarks)]
        kept.update(name for name in stored if name in sheet and name not in given)
        try:
            if edit := _edit(corpus, sides[index], given, speakers, wanting):
                edits[edit.side] = edit
        except BadInput as error:
            sheet.fault(index, str(error))
    refuse_faults([sheet.faults], conflicts, options)
    alongside = speakers.store if speakers.new or speakers.relabelled else None
    apply_edits(corpus, "import labels", edits, places.recordings, result, options, progress, alongside)
    if not options.dry_run:
        speakers.forget_unheard()
    result.unchanged = len({side.id for side in sides.values()}) - result.changed
    result.new_speakers, result.relabelled_speakers = len(speakers.new), len(speakers.relabelled)
    result.replaced = conflicts.lines(at_most=12)
    result.notes += [*speakers.notes, *kept_note(kept, options)]
    result.notes += [f"Still new, for want of {what}: {count(n, 'side')}." for what, n in wanting.items()]
    return result


def _sides(sheet: Sheet, places: Places, options: ImportOptions, result: Imported) -> dict[int, Side]:
    """By row. A row that means no side is noted and left out."""
    columns = (
        sheet.parse("file", str),
        sheet.words("side"),
        sheet.parse("channel", parse_channel),
    )
    faulty = sheet.faulty
    addresses = {
        index: address for index, address in enumerate(zip(*columns, strict=True)) if index not in faulty
    }
    found, sides, skipped = places.find(addresses.values()), {}, 0
    for index, address in addresses.items():
        if isinstance(side := found[address], Side):
            sides[index] = side
        elif isinstance(side, NoSuchFile) and options.skip_missing:
            skipped += 1
        else:
            sheet.fault(index, str(side))
    result.notes += skipped_note(skipped)
    return sides


def _note_shared_speakers(
    sheet: Sheet, sides: Mapping[int, Side], recordings: Mapping[str, Recording], speakers: Mapping[str, str]
) -> None:
    """Notes a fault at each row that would give a side the speaker of another side of its recording."""
    rows = {side.id: index for index, side in sides.items() if side.id in speakers}
    for id in {side.recording for side in sides.values()}:
        old = recordings[id]
        named = tuple(replace(side, speaker=speakers.get(side.id, side.speaker)) for side in old.sides)
        for shared in find_newly_shared_speakers(old, replace(old, sides=named)):
            sheet.fault(
                max(rows[side] for side in shared.sides if side in rows),
                "two sides of this recording would have the same speaker. Give two people two names. "
                "If both channels hold one person, name only one of the sides.",
            )


def _columns(corpus: Corpus, sheet: Sheet, fields: tuple[Field, ...]) -> Columns:
    return {
        field.name: sheet.parse(field.name, partial(_value, corpus, field))
        for field in fields
        if field.name in sheet
    }


def _value(corpus: Corpus, field: Field, text: str) -> Value | None:
    # R writes NA for a missing value, and na is the code of Nauruan.
    if is_nothing(text) and plain(text) not in map(plain, field.values):
        return None
    return stored_value(corpus, field, text)


def _given(
    corpus: Corpus, sheet: Sheet, sides: dict[int, Side], conflicts: Faults
) -> dict[int, dict[str, Value]]:
    """Each side's labels and remarks, under the first of its rows."""
    first = {side.id: index for index, side in reversed(sides.items())}
    given: dict[int, dict[str, Value]] = {index: {} for index in sorted(first.values())}
    remarks: list[Value | None] = sheet.parse("remarks", lambda text: None if is_nothing(text) else text)
    for name, column in {**_columns(corpus, sheet, corpus.fields.side), "remarks": remarks}.items():
        texts, hashed = sheet.text(name), name != "remarks" and corpus.fields.columns[name].type == "code"
        for index, side in sides.items():
            if (value := column[index]) is None:
                continue
            old = (side.text(corpus.keys, "remarks") or None) if column is remarks else side.labels.get(name)
            # A listing that is imported again has a code's hash, and may spell text in another way.
            if old != value and isinstance(old, str) and texts[index] in readings(old):
                value = old
            if given[row := first[side.id]].setdefault(name, value) != value:
                sheet.fault(index, f"{name} differs from that in row {sheet.rows[row]}, of the same side.")
            elif old not in (None, value):
                difference = (
                    "another in the corpus" if hashed else f'"{old}" in the corpus, and "{value}" here'
                )
                conflicts.add(index, f"{name} is {difference}.")
    return given


def _edit(
    corpus: Corpus, side: Side, given: dict[str, Value], speakers: SheetSpeakers, wanting: Counter[str]
) -> Edit | None:
    """None where the sheet says nothing new. `wanting` counts what the sides that stay new still lack."""
    remarks = str(given.pop("remarks", ""))
    remarks = "" if remarks == side.text(corpus.keys, "remarks") else remarks
    speaker = speakers.of_sides.get(side.id, side.speaker)
    labels = {name: value for name, value in given.items() if side.labels.get(name) != value}
    missing = lacking(speaker, speakers.labels.get(speaker or "", {}), {**side.labels, **labels})
    if missing and side.state in ("annotated", "verified"):
        raise BadInput(f"this side is {side.state}, and so needs {' and '.join(missing)}.")
    if side.restricted and speaker != side.speaker:
        raise BadInput(
            f"this side's speaker, {side.speaker}, is restricted. Lift that before it gets another."
        )
    if missing and side.state == "new":
        wanting[" and ".join(missing)] += 1
    # What an annotator has begun is theirs to submit, unless the sheet itself says who speaks and in what.
    theirs = side.annotators and not (side.id in speakers.of_sides and "language" in given)
    submit = side.state == "new" and not (missing or side.returned or theirs)
    if not (labels or remarks or submit or speaker != side.speaker):
        return None
    return Edit(
        side.id, side.revision, speaker, labels, remarks=remarks or None, step="submit" if submit else None
    )
