"""The speakers of a labels sheet: who is known, who is new, and what the sheet says of each."""

import re
from collections.abc import Mapping

from sqlalchemy import Connection, select

from corpus.errors import BadInput, Stale, count
from corpus.fields.declarations import Value
from corpus.records.cases import name_key
from corpus.records.snapshot import Side
from corpus.records.speakers import (
    MAX_NAME,
    NewSpeaker,
    create_speakers,
    free_ids,
    label_speakers,
    speaker_labels,
    speaker_names,
)
from corpus.sheets.cells import as_words, is_nothing
from corpus.sheets.faults import Faults
from corpus.sheets.sheet import Sheet
from corpus.store import tables
from corpus.store.corpus import Corpus
from corpus.store.roster import Right
from corpus.store.transaction import Transaction
from corpus.text import Verbatim, readings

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
        self._stored = speaker_labels(self._corpus, self._connection, set(filter(None, speakers.values())))
        self.labels = {id: dict(self._stored.get(id, {})) for id in (*self._stored, *self.new)}
        for name, column in columns.items():
            self._label(name, column, speakers)

    def store(self, tx: Transaction) -> None:
        relabelled = self.relabelled
        if speaker_labels(tx.corpus, tx.connection, relabelled) != {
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
        known = speaker_names(self._corpus, self._connection)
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
        for (name, index), id in zip(unknown.items(), free_ids(self._connection, len(unknown)), strict=True):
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
