"""Stores who speaks on each side, and its fields and remarks: `corpus import labels`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from corpus.errors import BadInput, Stale, count
from corpus.fields.declarations import Field, Value
from corpus.fields.values import fold_spelling
from corpus.formats.cells import LABEL_COLUMNS, as_words, is_nothing, parse_channel
from corpus.formats.tables import AS_SAVED, Faults, Sheet, SheetOptions, missing_column, read_sheet
from corpus.intake.importing import AS_USUAL, Imported, ImportOptions, ImportRun
from corpus.intake.matching import SideFinder
from corpus.parallel import Progress, no_progress
from corpus.records.labels import to_stored_value
from corpus.records.recording import Recording, Side
from corpus.records.rules import Edit, find_missing_labels, find_newly_shared_speakers
from corpus.records.speakers import (
    MAX_NAME,
    NewSpeaker,
    create_speakers,
    draw_speaker_ids,
    label_speakers,
    load_speaker_labels,
    load_speaker_names,
    remove_speakers_without_sides,
)
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import Connection
from corpus.text import Verbatim, list_readings, name_key

Labels = dict[str, Value]

# As a name, any of these would make one speaker of everyone whom nobody could name.
_PLACEHOLDER = re.compile(
    r"none|n/a|(unknown|unidentified|anonymous|unk|nn|n\.n\.?)"
    r"([ _(-]*(male|female|man|woman|m|f|speaker|caller|person|voice)\)?){0,2}"
)


def import_labels(
    corpus: Corpus,
    path: Path,
    options: ImportOptions = AS_USUAL,
    reading: SheetOptions = AS_SAVED,
    progress: Progress = no_progress,
) -> Imported:
    """Imports all the rows of a labels sheet, or none. An empty cell leaves the stored value as it is."""
    run = ImportRun(corpus, options, progress)
    corpus.require_unsealed()
    sheet = _read_labels_sheet(corpus, path, reading)
    run.result.notes += sheet.notes
    conflicts = Faults(sheet.places)
    with corpus.read() as connection:
        finder = SideFinder(corpus, connection, options.delivery)
        sides = _find_sides(run, sheet, finder)
        speakers = _Speakers(run, sheet, sides, conflicts)
        speakers.read_names(connection, finder.recordings)
        speakers.read_labels(connection)
    speakers.check_not_on_both_sides(finder.recordings)
    edits = {}
    still_new = Counter[str]()
    for index, given in _read_side_labels(corpus, sheet, sides, conflicts).items():
        side = sides[index]
        stored = [*side.labels, "remarks"] if side.remarks else side.labels
        run.empty_cells.update(name for name in stored if name in sheet and name not in given)
        try:
            edit = _plan_edit(corpus, side, given, speakers, still_new)
            if edit:
                edits[side.id] = edit
        except BadInput as error:
            sheet.fault(index, str(error))
    run.refuse_problems(sheet.problems(), conflicts)
    store_speakers = speakers.store if speakers.new or speakers.relabelled else None
    run.save_edits("import labels", edits, finder.recordings, store_speakers)
    if speakers.replaced and not options.dry_run:
        remove_speakers_without_sides(corpus, speakers.replaced)
    run.result.unchanged = len({side.id for side in sides.values()}) - len(edits)
    run.result.new_speakers = len(speakers.new)
    run.result.relabelled_speakers = len(speakers.relabelled)
    run.note_empty_cells()
    for missing, number in still_new.items():
        run.result.notes.append(f"Still new, for want of {missing}: {count(number, 'side')}.")
    return run.result


def _read_labels_sheet(corpus: Corpus, path: Path, reading: SheetOptions) -> Sheet:
    fields = [field.name for field in corpus.fields]
    sheet = read_sheet(path, dict.fromkeys(fields, ()) | LABEL_COLUMNS, (), reading, by_name=True)
    if "file" not in sheet and "side" not in sheet:
        raise missing_column(sheet.name, sheet.headers, "file")
    sheet.require_any(["speaker", "speaker_name", "remarks", *fields])
    return sheet


def _find_sides(run: ImportRun, sheet: Sheet, finder: SideFinder) -> dict[int, Side]:
    """Gives the side of each row that means one."""
    rows = zip(
        sheet.parse("file", str), sheet.words("side"), sheet.parse("channel", parse_channel), strict=True
    )
    faulty = sheet.faulty
    addresses = {index: address for index, address in enumerate(rows) if index not in faulty}
    found = finder.find_sides(addresses.values())
    sides = {}
    for index, address in addresses.items():
        side = found[address]
        if isinstance(side, Side):
            sides[index] = side
        else:
            run.reject_row(sheet.faults, index, side)
    run.note_skipped_rows()
    return sides


class _Speakers:
    """What a sheet says of speakers. `sides` goes by row, and `conflicts` is told of stored values that differ."""

    def __init__(self, run: ImportRun, sheet: Sheet, sides: Mapping[int, Side], conflicts: Faults) -> None:
        self._corpus = run.corpus
        self._notes = run.result.notes
        self._sheet = sheet
        self._sides = sides
        self._conflicts = conflicts
        self._stored_labels: dict[str, Labels] = {}
        self.labels: dict[str, Labels] = {}  # each speaker's, as they will be
        self.named: dict[str, str] = {}  # the speaker of each side for which the sheet names one
        self.new: list[NewSpeaker] = []
        self.replaced: set[str] = set()  # those who lose a side to another speaker

    @property
    def relabelled(self) -> dict[str, Labels]:
        return {id: self.labels[id] for id, old in self._stored_labels.items() if old != self.labels[id]}

    def get_speaker(self, side: Side) -> str | None:
        """Gives the speaker that a side will have."""
        return self.named.get(side.id, side.speaker)

    def read_names(self, connection: Connection, recordings: Mapping[str, Recording]) -> None:
        """Finds the speaker whom each row names. A name that is new in its case makes a new speaker."""
        sheet = self._sheet
        # `corpus sides --reveal` lists a speaker's number as speaker, and their name as speaker_name.
        column = "speaker_name" if "speaker_name" in sheet else "speaker"
        texts = sheet.text(column)
        keys = sheet.parse(column, _parse_name)
        known = load_speaker_names(self._corpus, connection)
        ids = {(name.case, name_key(name.text)): name.speaker for name in known}
        names = {name.speaker: name.text for name in reversed(known)}
        # A listing may show a speaker by their name in another case, and a spreadsheet may respell it.
        own_names = {
            (name.speaker, name_key(as_words(text))) for name in known for text in list_readings(name.text)
        }
        own_names |= {(name.speaker, name_key(name.text)) for name in known}

        named_rows = {}
        new_names: dict[tuple[int | None, str], str] = {}
        for index, side in self._sides.items():
            key = keys[index]
            if not key:
                continue
            name = (recordings[side.recording].case, key)
            if name in ids:
                named_rows[index] = name
            elif side.speaker and (key == side.speaker or (side.speaker, key) in own_names):
                self.named.setdefault(side.id, side.speaker)
            elif key in names and "side" in sheet:
                sheet.fault(
                    index, f"{key} is a speaker's number. Write their name, or use `corpus speakers merge`."
                )
            else:
                named_rows[index] = name
                new_names.setdefault(name, as_words(texts[index]))
        for (case, key), id in zip(new_names, draw_speaker_ids(connection, len(new_names)), strict=True):
            ids[case, key] = id
            self.new.append(NewSpeaker(id, case, new_names[case, key]))

        for index, name in named_rows.items():
            side = self._sides[index]
            if self.named.setdefault(side.id, ids[name]) != ids[name]:
                sheet.fault(index, "speaker differs from that in another row of the same side.")
            elif side.speaker and side.speaker != ids[name]:
                self.replaced.add(side.speaker)
                old_name = names.get(side.speaker, side.speaker)
                self._conflicts.add(
                    index, f'speaker is "{old_name}" in the corpus, and "{texts[index]}" here.'
                )
        placeholders = [texts[index] for index in self._sides if keys[index] == ""]
        if placeholders:
            rows = count(len(placeholders), "row")
            self._notes.append(f'"{placeholders[0]}" is no name, so {rows} gave no speaker.')

    def read_labels(self, connection: Connection) -> None:
        """Lays the sheet's speaker fields over the stored ones. The names must have been read."""
        speakers = {index: self.get_speaker(side) for index, side in self._sides.items()}
        self._stored_labels = load_speaker_labels(
            self._corpus, connection, set(filter(None, speakers.values()))
        )
        self.labels = {id: dict(labels) for id, labels in self._stored_labels.items()}
        self.labels |= {speaker.id: {} for speaker in self.new}
        for name, column in _parse_fields(self._corpus, self._sheet, self._corpus.fields.speaker).items():
            self._read_field(name, column, speakers)

    def check_not_on_both_sides(self, recordings: Mapping[str, Recording]) -> None:
        """Notes a fault at each row that would give a side the speaker of another side of its recording."""
        rows = {side.id: index for index, side in self._sides.items() if side.id in self.named}
        for id in {side.recording for side in self._sides.values()}:
            old = recordings[id]
            new_sides = tuple(replace(side, speaker=self.get_speaker(side)) for side in old.sides)
            for shared in find_newly_shared_speakers(old, replace(old, sides=new_sides)):
                self._sheet.fault(
                    max(rows[side] for side in shared.sides if side in rows),
                    "two sides of this recording would have the same speaker. Give two people two names. "
                    "If both channels hold one person, name only one of the sides.",
                )

    def store(self, tx: Transaction) -> None:
        relabelled = self.relabelled
        as_read = {id: self._stored_labels[id] for id in relabelled}
        if load_speaker_labels(tx.corpus, tx.connection, relabelled) != as_read:
            raise Stale(
                "Someone else has just changed one of these speakers. Nothing was changed. Try again."
            )
        create_speakers(tx, [replace(speaker, labels=self.labels[speaker.id]) for speaker in self.new])
        label_speakers(tx, relabelled)

    def _read_field(self, name: str, column: list[Value | None], speakers: Mapping[int, str | None]) -> None:
        texts = self._sheet.text(name)
        first_rows: dict[str, int] = {}
        without_speaker = 0
        for index, speaker in speakers.items():
            value, text = column[index], texts[index]
            if value is None:
                continue
            if speaker is None:
                without_speaker += 1
                continue
            first = first_rows.setdefault(speaker, index)
            old = self._stored_labels.get(speaker, {}).get(name)
            if column[first] != value:
                row = self._sheet.rows[first]
                self._sheet.fault(
                    index, f'{name} is "{text}", but "{texts[first]}" for this speaker in row {row}.'
                )
            elif old not in (value, text):  # a listing that is imported again has a code's hash as its text
                self.labels[speaker][name] = value
                if old is not None:
                    conflict = f'{name} of speaker {speaker} is "{old}" in the corpus, and "{text}" here.'
                    self._conflicts.add(index, conflict)
        if without_speaker:
            rows = count(without_speaker, "row")
            self._notes.append(f"{name} is a speaker's, and is not stored for {rows} without one.")


def _parse_name(text: str) -> str:
    """Gives the key by which a name is compared. It is empty for a placeholder such as "unknown"."""
    if len(text) > MAX_NAME:
        raise BadInput(f"has more than {MAX_NAME} characters.")
    if text.startswith("#") and text.endswith(("!", "?")) and not isinstance(text, Verbatim):
        raise BadInput(f'"{text}" is a spreadsheet\'s error, and not a name.')
    key = name_key(as_words(text))
    if is_nothing(text) or _PLACEHOLDER.fullmatch(key) or not any(map(str.isalnum, key)):
        return ""
    return key


def _parse_fields(corpus: Corpus, sheet: Sheet, fields: Sequence[Field]) -> dict[str, list[Value | None]]:
    present = [field for field in fields if field.name in sheet]
    return {field.name: sheet.parse(field.name, partial(_parse_label, corpus, field)) for field in present}


def _parse_label(corpus: Corpus, field: Field, text: str) -> Value | None:
    # R writes NA for a missing value, and na is the code of Nauruan.
    if is_nothing(text) and fold_spelling(text) not in map(fold_spelling, field.values):
        return None
    return to_stored_value(corpus, field, text)


def _read_side_labels(
    corpus: Corpus, sheet: Sheet, sides: dict[int, Side], conflicts: Faults
) -> dict[int, Labels]:
    """Gives the labels and remarks that the sheet has for each side, under the first of its rows."""
    first_rows = {side.id: index for index, side in reversed(sides.items())}
    given: dict[int, Labels] = {index: {} for index in sorted(first_rows.values())}
    columns = _parse_fields(corpus, sheet, corpus.fields.side)
    columns["remarks"] = sheet.parse("remarks", lambda text: None if is_nothing(text) else text)
    codes = {field.name for field in corpus.fields.side if field.type == "code"}
    for name, column in columns.items():
        texts = sheet.text(name)
        for index, side in sides.items():
            value = column[index]
            if value is None:
                continue
            old = _read_stored_label(corpus, side, name)
            # A listing that is imported again has a code's hash, and may spell text in another way.
            if old != value and isinstance(old, str) and texts[index] in list_readings(old):
                value = old
            first = first_rows[side.id]
            if given[first].setdefault(name, value) != value:
                sheet.fault(index, f"{name} differs from that in row {sheet.rows[first]}, of the same side.")
            elif old in (None, value):
                continue
            elif name in codes:  # only its hash is known
                conflicts.add(index, f"{name} is another in the corpus.")
            else:
                conflicts.add(index, f'{name} is "{old}" in the corpus, and "{value}" here.')
    return given


def _read_stored_label(corpus: Corpus, side: Side, name: str) -> Value | None:
    if name == "remarks":
        return side.text(corpus.keys, "remarks") or None
    return side.labels.get(name)


def _plan_edit(
    corpus: Corpus, side: Side, given: Labels, speakers: _Speakers, still_new: Counter[str]
) -> Edit | None:
    """Gives a side's edit, or None if the sheet says nothing new. `still_new` counts what new sides still lack."""
    changes = {
        name: value for name, value in given.items() if _read_stored_label(corpus, side, name) != value
    }
    remarks = str(changes.pop("remarks", ""))
    speaker = speakers.get_speaker(side)
    speaker_labels = speakers.labels.get(speaker, {}) if speaker else {}
    missing = " and ".join(find_missing_labels(speaker, speaker_labels, {**side.labels, **changes}))
    if missing and side.state in ("annotated", "verified"):
        raise BadInput(f"this side is {side.state}, and so needs {missing}.")
    if side.restricted and speaker != side.speaker:
        raise BadInput(
            f"this side's speaker, {side.speaker}, is restricted. Lift that before it gets another."
        )
    if missing and side.state == "new":
        still_new[missing] += 1
    # What an annotator has begun is theirs to submit, unless the sheet itself says who speaks and in what.
    sheet_says_all = side.id in speakers.named and "language" in given
    is_annotators = side.returned or (bool(side.annotators) and not sheet_says_all)
    submit = side.state == "new" and not missing and not is_annotators
    if not (changes or remarks or submit or speaker != side.speaker):
        return None
    return Edit(
        side.id, side.revision, speaker, changes, remarks=remarks or None, step="submit" if submit else None
    )
