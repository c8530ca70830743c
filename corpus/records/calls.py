"""Stores and corrects what the calls sheet says of each recording: its case, numbers and times."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlalchemy import Connection, delete, exists, select

from corpus.errors import Stale
from corpus.records.attestation import logged_change
from corpus.records.speakers import SpeakerName, add_names, load_speaker_names
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import select_among
from corpus.store.ids import new_number
from corpus.store.roster import Right
from corpus.text import name_key

ChannelA = Literal["caller", "target"]
Direction = Literal["in", "out"]

DURATION_TOLERANCE = 2.0  # seconds by which two accounts of a call's length may differ

_DURATION_NOTE = re.compile(r" ?The sheet says \S+ s, but it holds \S+ s\.")
_MOST_CASES_OF_FIVE_DIGITS = 50_000


class Party(NamedTuple):
    """The pseudonyms of one side, named as its columns are."""

    number: str | None = None
    other_number: str | None = None
    imei: str | None = None
    imsi: str | None = None


class CallDetails(NamedTuple):
    """A recording's times and pseudonyms, named as its columns are. `start` is in seconds since 1970."""

    start: int | None = None
    duration: float | None = None
    direction: Direction | None = None
    calling_number: str | None = None
    called_number: str | None = None
    imei: str | None = None
    imsi: str | None = None

    def split_parties(self, channel_a: ChannelA) -> dict[str, Party]:
        """Gives the parties by channel. The handset is the target's, who is the caller of a call that goes out."""
        if channel_a == "target" and self.direction is None:
            return {"a": Party(imei=self.imei, imsi=self.imsi), "b": Party()}
        caller = Party(self.calling_number, self.called_number)
        called = Party(self.called_number, self.calling_number)
        if self.direction == "out":
            caller = caller._replace(imei=self.imei, imsi=self.imsi)
        if self.direction == "in":
            called = called._replace(imei=self.imei, imsi=self.imsi)
            if channel_a == "target":
                return {"a": called, "b": caller}
        return {"a": caller, "b": called}


@dataclass(frozen=True, slots=True)
class StoredCall:
    """A recording as the corpus describes it. `seconds` is the length of its audio."""

    recording: str
    revision: int
    case: int | None
    seconds: float
    channel_a: ChannelA
    notes: str | None
    details: CallDetails


@dataclass(frozen=True, slots=True)
class Correction:
    """A call's details as they should be. `case` names the case that it moves to, if it moves."""

    stored: StoredCall
    details: CallDetails
    case: str | None


class _Move(NamedTuple):
    """A speaker's call goes from one case to another."""

    speaker: str
    old_case: int | None
    new_case: int


def describe_wrong_duration(duration: float | None, seconds: float) -> str | None:
    """Gives the note to store and report if the sheet's duration is not the length of the audio."""
    if duration is None or abs(duration - seconds) <= DURATION_TOLERANCE:
        return None
    return f"The sheet says {duration:g} s, but it holds {seconds:.2f} s."


def load_case_names(corpus: Corpus, connection: Connection) -> dict[int, str]:
    rows = connection.execute(select(tables.cases).where(tables.cases.c.name.is_not(None)))
    return {id: corpus.keys.decrypt_text(name, _case_name_context(id)) for id, name in rows}


def ensure_cases(tx: Transaction, names: Iterable[str]) -> dict[str, int]:
    """Gives the number of each case, by its name as given. It makes those that are new."""
    numbers = {name_key(name): id for id, name in load_case_names(tx.corpus, tx.connection).items()}
    taken = set(numbers.values())
    keys = {name: name_key(name) for name in names}
    rows = []
    for name, key in keys.items():
        if key not in numbers:
            digits = 5 if len(taken) < _MOST_CASES_OF_FIVE_DIGITS else 8
            id = numbers[key] = new_number(digits, taken)
            taken.add(id)
            rows.append({"id": id, "name": tx.corpus.keys.encrypt_text(name.strip(), _case_name_context(id))})
    tx.insert(tables.cases, rows)
    return {name: numbers[key] for name, key in keys.items()}


def load_calls(connection: Connection, recordings: Iterable[str]) -> dict[str, StoredCall]:
    columns = tables.recordings.c
    query = select(*columns["id", "revision", "case", "samples", "rate", "channel_a", "notes"])
    rows = select_among(connection, query.add_columns(*columns[CallDetails._fields]), columns.id, recordings)
    return {
        id: StoredCall(id, revision, case, samples / rate, channel_a, notes, CallDetails(*details))
        for id, revision, case, samples, rate, channel_a, notes, *details in rows
    }


def correct_calls(corpus: Corpus, corrections: Sequence[Correction]) -> list[str]:
    """Stores all the corrections, or none. Verified sides stay verified.

    It gives what to tell the user about the speakers of calls that moved to another case.
    """
    by_recording = {correction.stored.recording: correction for correction in corrections}
    with corpus.write(Right.MANAGE) as tx:
        corpus.require_unsealed()
        current = load_calls(tx.connection, by_recording)
        if any(current.get(id) != correction.stored for id, correction in by_recording.items()):
            raise Stale("Someone else has just changed one of these calls. Nothing was changed. Try again.")
        query = select(*tables.sides.c["id", "recording", "channel", "speaker"])
        sides = select_among(tx.connection, query, tables.sides.c.recording, by_recording)
        with logged_change(tx, "import calls", (side.id for side in sides), {"recordings": len(corrections)}):
            cases = ensure_cases(tx, (correction.case for correction in corrections if correction.case))
            tx.update(tables.recordings, (_build_row(correction, cases) for correction in corrections))
            side_rows = []
            moves = set()
            for side, recording, channel, speaker in sides:
                correction = by_recording[recording]
                parties = correction.details.split_parties(correction.stored.channel_a)
                if channel in parties:
                    side_rows.append({"id": side, **parties[channel]._asdict()})
                if speaker and correction.case:
                    moves.add(_Move(speaker, correction.stored.case, cases[correction.case]))
            tx.update(tables.sides, side_rows)
            if not cases:
                return []
            notes = _carry_names(tx, moves)
            _forget_old_cases(tx, {move.speaker for move in moves})
            return notes


def _build_row(correction: Correction, cases: dict[str, int]) -> dict[str, object]:
    stored, details = correction.stored, correction.details
    notes = stored.notes
    if details.duration != stored.details.duration:
        other_notes = _DURATION_NOTE.sub("", notes or "")
        new_note = describe_wrong_duration(details.duration, stored.seconds) or ""
        notes = f"{other_notes} {new_note}".strip() or None
    case = cases[correction.case] if correction.case else stored.case
    return {"id": stored.recording, "case": case, "notes": notes, **details._asdict()}


def _carry_names(tx: Transaction, moves: set[_Move]) -> list[str]:
    """Gives speakers their name in the new case too. Otherwise the next import would make a second speaker."""
    known = load_speaker_names(tx.corpus, tx.connection)
    owners = {(name.case, name_key(name.text)): name.speaker for name in known}
    names = {(name.speaker, name.case): name.text for name in reversed(known)}
    first_case: dict[str, int] = {}
    added, notes = [], []
    for speaker, old_case, new_case in sorted(moves, key=str):
        if first_case.setdefault(speaker, new_case) != new_case:
            notes.append(f"Speaker {speaker} is now in several cases. Check that this is one person.")
        name = names.get((speaker, old_case))
        if name is None or (speaker, new_case) in names:
            continue
        owner = owners.setdefault((new_case, name_key(name)), speaker)
        if owner == speaker:
            names[speaker, new_case] = name
            added.append(SpeakerName(speaker, new_case, name, alias=False))
        else:
            notes.append(
                f"Speakers {owner} and {speaker} have one name in case {new_case}. "
                f"If they are one person: corpus speakers merge {owner} {speaker}"
            )
    add_names(tx, added)
    return list(dict.fromkeys(notes))


def _forget_old_cases(tx: Transaction, speakers: set[str]) -> None:
    """Deletes these speakers' names in cases that they have left, and then the cases that are empty.

    A name that stayed would give its speaker a namesake's sides there. Nobody is left without any name.
    """
    names, sides, recordings = tables.speaker_names, tables.sides, tables.recordings
    sides_in_case = select(sides).join(recordings)
    sides_in_case = sides_in_case.where(
        sides.c.speaker == names.c.speaker, recordings.c.case.is_not_distinct_from(names.c.case)
    )
    query = select(names.c.id, names.c.speaker, sides_in_case.exists().label("in_use"))
    rows = select_among(tx.connection, query, names.c.speaker, speakers)
    still_named = {row.speaker for row in rows if row.in_use}
    tx.delete(names.c.id, [row.id for row in rows if row.speaker in still_named and not row.in_use])
    has_calls = exists().where(recordings.c.case == tables.cases.c.id)
    has_names = exists().where(names.c.case == tables.cases.c.id)
    tx.execute(delete(tables.cases).where(~has_calls, ~has_names))


def _case_name_context(id: int) -> str:
    return f"the name of case {id}"
