"""What the calls sheet says of each recording, and correcting it. Verified sides stay verified."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, exists, select

from corpus.errors import Stale
from corpus.records.attestation import logged_change
from corpus.records.speakers import SpeakerName, add_names, load_speaker_names
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches
from corpus.store.ids import new_number
from corpus.store.roster import Right
from corpus.text import name_key


def load_case_names(corpus: Corpus, connection: Connection) -> dict[int, str]:
    rows = connection.execute(select(tables.cases).where(tables.cases.c.name.is_not(None)))
    return {id: corpus.keys.decrypt_text(name, _case_name_context(id)) for id, name in rows}


def ensure_cases(tx: Transaction, names: Iterable[str]) -> dict[str, int]:
    """The number of each case, as it was spelled. Those that are new are made."""
    numbers = {name_key(name): id for id, name in load_case_names(tx.corpus, tx.connection).items()}
    taken, found, rows = set(numbers.values()), {}, []
    for name in dict.fromkeys(names):
        if (key := name_key(name)) not in numbers:
            taken.add(id := new_number(5 if len(taken) < 50_000 else 8, taken))
            numbers[key] = id
            rows.append({"id": id, "name": tx.corpus.keys.encrypt_text(name.strip(), _case_name_context(id))})
        found[name] = numbers[key]
    tx.insert(tables.cases, rows)
    return found


def _case_name_context(id: int) -> str:
    return f"the name of case {id}"


COLUMNS = ("start", "duration", "direction", "calling_number", "called_number", "imei", "imsi", "notes")


@dataclass(frozen=True, slots=True)
class StoredCall:
    recording: str
    revision: int
    case: int | None
    seconds: float
    a_is_target: bool
    columns: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Correction:
    """All of COLUMNS as they should be, the pseudonyms of each channel's side, and a case's name if it moves."""

    stored: StoredCall
    columns: Mapping[str, Any]
    parties: Mapping[str, Mapping[str, str | None]]
    case: str | None


def load_calls(connection: Connection, recordings: Iterable[str]) -> dict[str, StoredCall]:
    table = tables.recordings
    query = select(*table.c["id", "revision", "case", "samples", "rate", "channel_a", *COLUMNS])
    return {
        id: StoredCall(
            id, revision, case, samples / rate, a == "target", dict(zip(COLUMNS, rest, strict=True))
        )
        for batch in batches(recordings)
        for id, revision, case, samples, rate, a, *rest in connection.execute(
            query.where(table.c.id.in_(batch))
        )
    }


def correct_calls(corpus: Corpus, corrections: Sequence[Correction]) -> list[str]:
    """All or none. Gives what to tell the user about the speakers of calls that moved to another case."""
    by_recording = {correction.stored.recording: correction for correction in corrections}
    with corpus.write(Right.MANAGE) as tx:
        corpus.require_unsealed()
        found = load_calls(tx.connection, by_recording)
        if any(found.get(id) != correction.stored for id, correction in by_recording.items()):
            raise Stale("Someone else has just changed one of these calls. Nothing was changed. Try again.")
        query = select(*tables.sides.c["id", "recording", "channel", "speaker"])
        sides = [
            (id, by_recording[recording], channel, speaker)
            for batch in batches(by_recording)
            for id, recording, channel, speaker in tx.execute(
                query.where(tables.sides.c.recording.in_(batch))
            )
        ]
        with logged_change(tx, "import calls", (side[0] for side in sides), {"recordings": len(corrections)}):
            cases = ensure_cases(tx, (correction.case for correction in corrections if correction.case))
            tx.update(
                tables.recordings,
                (
                    {"id": id, "case": cases[new.case] if new.case else new.stored.case, **new.columns}
                    for id, new in by_recording.items()
                ),
            )
            tx.update(
                tables.sides,
                (
                    {"id": id, **new.parties[channel]}
                    for id, new, channel, _ in sides
                    if channel in new.parties
                ),
            )
            moved = {
                (speaker, new.stored.case, cases[new.case])
                for _, new, _, speaker in sides
                if speaker and new.case
            }
            notes = _carry_names(tx, moved) if moved else []
            if any(correction.case for correction in corrections):
                _forget_old_cases(tx, {speaker for speaker, _, _ in moved})
            return notes


def _carry_names(tx: Transaction, moved: set[tuple[str, int | None, int]]) -> list[str]:
    """A speaker keeps their name in the new case. Otherwise the next import would make a second one."""
    known = load_speaker_names(tx.corpus, tx.connection)
    owners = {(name.case, name_key(name.text)): name.speaker for name in known}
    named = {(name.speaker, name.case): name.text for name in reversed(known)}
    first_case: dict[str, int] = {}
    added, notes = [], []
    for speaker, old, new in sorted(moved, key=str):
        if first_case.setdefault(speaker, new) != new:
            notes.append(f"Speaker {speaker} is now in several cases. Check that this is one person.")
        if (speaker, new) in named or (text := named.get((speaker, old))) is None:
            continue
        if (owner := owners.setdefault((new, name_key(text)), speaker)) == speaker:
            named[speaker, new] = text
            added.append(SpeakerName(speaker, new, text, alias=False))
        else:
            notes.append(
                f"Speakers {owner} and {speaker} have one name in case {new}. "
                f"If they are one person: corpus speakers merge {owner} {speaker}"
            )
    add_names(tx, added)
    return list(dict.fromkeys(notes))


def _forget_old_cases(tx: Transaction, speakers: set[str]) -> None:
    """A name that stayed in a case which its speaker has left would give them a namesake's sides there."""
    names, sides, recordings, cases = tables.speaker_names, tables.sides, tables.recordings, tables.cases
    in_case = sides.c.speaker == names.c.speaker, recordings.c.case.is_not_distinct_from(names.c.case)
    query = select(names.c.id, names.c.speaker, select(sides).join(recordings).where(*in_case).exists())
    rows = [row for batch in batches(speakers) for row in tx.execute(query.where(names.c.speaker.in_(batch)))]
    still_named = {speaker for _, speaker, heard in rows if heard}
    tx.delete(names.c.id, [id for id, speaker, heard in rows if speaker in still_named and not heard])
    unused = (~exists().where(table.c.case == cases.c.id) for table in (recordings, names))
    tx.execute(delete(cases).where(*unused))
