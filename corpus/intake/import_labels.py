"""`import labels`: who speaks on each side, and its fields."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, select

from corpus.errors import BadInput, Stale, count
from corpus.fields.declarations import Field, Value
from corpus.fields.values import plain
from corpus.formats.cells import LABEL_COLUMNS, as_words, is_nothing, parse_channel
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.formats.tables import Faults, Sheet, missing_column, read_sheet
from corpus.intake.importing import (
    AS_USUAL,
    Imported,
    ImportOptions,
    NoSuchFile,
    SideFinder,
    StoredFiles,
    apply_edits,
    kept_note,
    refuse_faults,
    skipped_note,
)
from corpus.parallel import Progress, no_progress
from corpus.records.changes import Edit
from corpus.records.labels import to_stored_value
from corpus.records.recording import Recording, Side
from corpus.records.rules import find_missing_labels, find_newly_shared_speakers
from corpus.records.speakers import (
    MAX_NAME,
    NewSpeaker,
    create_speakers,
    draw_speaker_ids,
    label_speakers,
    load_speaker_labels,
    load_speaker_names,
)
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.roster import Right
from corpus.text import Verbatim, name_key, readings

# As a name, any of these would make one speaker of everyone whom nobody could name.
_NOBODY = re.compile(
    r"none|n/a|(unknown|unidentified|anonymous|unk|nn|n\.n\.?)"
    r"([ _(-]*(male|female|man|woman|m|f|speaker|caller|person|voice)\)?){0,2}"
)


class SheetSpeakers:
    def __init__(self, corpus: Corpus, connection: Connection, sheet: Sheet, conflicts: Faults) -> None:
        self._corpus, self._connection, self._sheet, self._conflicts = corpus, connection, sheet, conflicts
        self.of_sides: dict[str, str] = {}
        """The speaker of each side for which the sheet names one."""
        self.labels: dict[str, dict[str, Value]] = {}
        """Every speaker's, as they will be."""
        self.new: dict[str, tuple[int | None, str]] = {}
        self.notes: list[str] = []
        self._stored: dict[str, dict[str, Value]] = {}
        self._replaced: set[str] = set()

    @property
    def relabelled(self) -> list[str]:
        return [id for id, labels in self._stored.items() if labels != self.labels[id]]

    def attribute(
        self,
        sides: Mapping[int, Side],
        cases: Mapping[int, int | None],
        columns: Mapping[str, list[Value | None]],
    ) -> None:
        """`sides` and `cases` go by row, and `columns` are the sheet's speaker fields."""
        self._name(sides, cases)
        speakers = {index: self.of_sides.get(side.id, side.speaker) for index, side in sides.items()}
        self._stored = load_speaker_labels(
            self._corpus, self._connection, set(filter(None, speakers.values()))
        )
        self.labels = {id: dict(self._stored.get(id, {})) for id in (*self._stored, *self.new)}
        for name, column in columns.items():
            self._label(name, column, speakers)

    def store(self, tx: Transaction) -> None:
        relabelled = self.relabelled
        if load_speaker_labels(tx.corpus, tx.connection, relabelled) != {
            id: self._stored[id] for id in relabelled
        }:
            raise Stale(
                "Someone else has just changed one of these speakers. Nothing was changed. Try again."
            )
        create_speakers(
            tx, (NewSpeaker(id, case, name, self.labels[id]) for id, (case, name) in self.new.items())
        )
        label_speakers(tx, {id: self.labels[id] for id in relabelled})

    def forget_unheard(self) -> None:
        """Once the edits are made. A speaker without a side is in no listing, so nobody could erase their name."""
        if not self._replaced:
            return
        with self._corpus.write(Right.MANAGE) as tx:
            heard = set(tx.connection.scalars(select(tables.sides.c.speaker).distinct()))
            if unheard := self._replaced - heard:
                tx.delete(tables.speakers.c.id, unheard)
                tx.log("speaker remove", {"speakers": len(unheard)})

    def _name(self, sides: Mapping[int, Side], cases: Mapping[int, int | None]) -> None:
        sheet = self._sheet
        # `corpus sides --reveal` lists a speaker's number as speaker, and their name as speaker_name.
        column = "speaker_name" if "speaker_name" in sheet else "speaker"
        texts, keys = sheet.text(column), sheet.parse(column, _key)
        known = load_speaker_names(self._corpus, self._connection)
        ids = {(name.case, name_key(name.text)): name.speaker for name in known}
        shown = {name.speaker: name.text for name in reversed(known)}
        own = {(name.speaker, name_key(as_words(text))) for name in known for text in readings(name.text)}
        own |= {(name.speaker, name_key(name.text)) for name in known}
        named: dict[int, tuple[int | None, str]] = {}
        for index, side in sides.items():
            if not (key := keys[index]):
                continue
            if (cases[index], key) in ids:
                named[index] = cases[index], key
            elif side.speaker and ((side.speaker, key) in own or key == side.speaker):
                self.of_sides.setdefault(side.id, side.speaker)
            elif key in shown and "side" in sheet:
                sheet.fault(
                    index, f"{key} is a speaker's number. Write their name, or use `corpus speakers merge`."
                )
            else:
                named[index] = cases[index], key
        unknown = {name: index for index, name in reversed(named.items()) if name not in ids}
        for (name, index), id in zip(
            unknown.items(), draw_speaker_ids(self._connection, len(unknown)), strict=True
        ):
            ids[name], self.new[id] = id, (name[0], as_words(texts[index]))
        for index, name in named.items():
            side, id = sides[index], ids[name]
            if self.of_sides.setdefault(side.id, id) != id:
                sheet.fault(index, "speaker differs from that in another row of the same side.")
            elif side.speaker and side.speaker != id:
                self._replaced.add(side.speaker)
                old = shown.get(side.speaker, side.speaker)
                self._conflicts.add(index, f'speaker is "{old}" in the corpus, and "{texts[index]}" here.')
        if nobody := [texts[index] for index in sides if texts[index] and keys[index] == ""]:
            self.notes.append(f'"{nobody[0]}" is no name, so {count(len(nobody), "row")} gave no speaker.')

    def _label(self, name: str, column: list[Value | None], speakers: Mapping[int, str | None]) -> None:
        first: dict[str, int] = {}
        texts, unattributed = self._sheet.text(name), 0
        for index, speaker in speakers.items():
            if (value := column[index]) is None:
                continue
            if speaker is None:
                unattributed += 1
            elif column[row := first.setdefault(speaker, index)] != value:
                self._sheet.fault(
                    index,
                    f'{name} is "{texts[index]}", but "{texts[row]}" for this speaker in row {self._sheet.rows[row]}.',
                )
            elif (old := self._stored.get(speaker, {}).get(name)) not in (value, texts[index]):
                self.labels[speaker][name] = value
                if old is not None:
                    self._conflicts.add(
                        index,
                        f'{name} of speaker {speaker} is "{old}" in the corpus, and "{texts[index]}" here.',
                    )
        if unattributed:
            self.notes.append(
                f"{name} is a speaker's, and is not stored for {count(unattributed, 'row')} without one."
            )


def _key(text: str) -> str:
    """Empty for a placeholder."""
    if len(text) > MAX_NAME:
        raise BadInput(f"has more than {MAX_NAME} characters.")
    if text.startswith("#") and text.endswith(("!", "?")) and not isinstance(text, Verbatim):
        raise BadInput(f'"{text}" is a spreadsheet\'s error, and not a name.')
    key = name_key(as_words(text))
    return "" if is_nothing(text) or _NOBODY.fullmatch(key) or not any(map(str.isalnum, key)) else key


Columns = Mapping[str, list[Value | None]]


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
        places = SideFinder(corpus, connection, StoredFiles(corpus, connection, options.delivery))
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


def _sides(sheet: Sheet, places: SideFinder, options: ImportOptions, result: Imported) -> dict[int, Side]:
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
    return to_stored_value(corpus, field, text)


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
    missing = find_missing_labels(speaker, speakers.labels.get(speaker or "", {}), {**side.labels, **labels})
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
