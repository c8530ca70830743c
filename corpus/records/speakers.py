"""Speakers, with their names and labels. A name is local to a case, until someone merges two speakers."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from sqlalchemy import Connection, delete, or_, select

from corpus.errors import BadInput
from corpus.fields.declarations import Value
from corpus.records.attestation import logged_change
from corpus.records.labels import Labels, load_labels, overlay_labels, save_labels
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import select_values
from corpus.store.ids import new_id, new_number
from corpus.store.roster import Right
from corpus.text import name_key

MAX_NAME = 200

_ID_DIGITS = 6
_MOST_CASES_IN_A_QUERY = 1000


@dataclass(frozen=True, slots=True)
class SpeakerName:
    """What a speaker is called in one case. Recordings without a case share None."""

    speaker: str
    case: int | None
    text: str
    alias: bool  # a name from before a merge or a renaming, by which imports still find them


@dataclass(frozen=True, slots=True)
class NewSpeaker:
    id: str
    case: int | None
    name: str
    labels: Mapping[str, Value] = field(default_factory=dict)


def load_speaker_names(
    corpus: Corpus,
    connection: Connection,
    cases: Iterable[int | None] | None = None,
    speakers: Collection[str] | None = None,
) -> list[SpeakerName]:
    """Loads all names, or those in these cases and of these few speakers. Aliases come last."""
    names = tables.speaker_names.c
    query = select(tables.speaker_names).order_by(names.alias, names.id)
    if speakers is not None:
        query = query.where(names.speaker.in_(speakers))
    if cases is not None:
        cases = set(cases)
        if len(cases) < _MOST_CASES_IN_A_QUERY:
            query = query.where(or_(names.case.in_(cases - {None}), names.case.is_(None)))
    return [
        SpeakerName(
            row.speaker, row.case, corpus.keys.decrypt_text(row.name, _name_context(row.id)), row.alias
        )
        for row in connection.execute(query)
        if cases is None or row.case in cases
    ]


def load_speaker_labels(corpus: Corpus, connection: Connection, ids: Iterable[str]) -> dict[str, Labels]:
    """Loads the labels of each of these speakers that exists."""
    existing = select_values(connection, tables.speakers.c.id, tables.speakers.c.id, ids)
    labels = load_labels(corpus, connection, "speaker", existing)
    return {id: labels.get(id, {}) for id in existing}


def require_speakers(corpus: Corpus, connection: Connection, ids: Iterable[str]) -> dict[str, Labels]:
    """Refuses a speaker who does not exist. Gives each one's labels."""
    wanted = set(ids)
    found = load_speaker_labels(corpus, connection, wanted)
    missing = wanted - found.keys()
    if missing:
        raise BadInput(f'There is no speaker "{min(missing)}". `corpus speakers` lists their numbers.')
    return found


def find_sides_of(connection: Connection, speakers: Iterable[str]) -> list[str]:
    return select_values(connection, tables.sides.c.id, tables.sides.c.speaker, speakers)


def find_restricted_speakers(connection: Connection) -> set[str]:
    return set(connection.scalars(select(tables.speakers.c.id).where(tables.speakers.c.restricted)))


def draw_speaker_ids(connection: Connection, count: int) -> list[str]:
    """Draws unused ids, so that edits can name speakers whom their own transaction creates."""
    taken = {int(id) for id in connection.scalars(select(tables.speakers.c.id))}
    ids = []
    for _ in range(count):
        number = new_number(_ID_DIGITS, taken)
        taken.add(number)
        ids.append(str(number))
    return ids


def create_speaker(corpus: Corpus, case: int | None, name: str, labels: Mapping[str, Value]) -> str:
    """Creates a speaker in a transaction of its own, and gives their id."""
    with corpus.write(Right.ANNOTATE) as tx:
        (id,) = draw_speaker_ids(tx.connection, 1)
        create_speakers(tx, [NewSpeaker(id, case, name, labels)])
    return id


def create_speakers(tx: Transaction, speakers: Iterable[NewSpeaker]) -> None:
    new = {speaker.id: speaker for speaker in speakers}
    if not new:
        return
    tx.corpus.require_unsealed()
    if load_speaker_labels(tx.corpus, tx.connection, new):
        raise BadInput("Someone else has just made a speaker with the same number. Try again.")
    tx.insert(tables.speakers, ({"id": id} for id in new))
    add_names(tx, [SpeakerName(id, speaker.case, speaker.name, alias=False) for id, speaker in new.items()])
    save_labels(tx, "speaker", {id: speaker.labels for id, speaker in new.items()})
    tx.log("speaker create", _describe_for_log(list(new)))


def rename_speaker(corpus: Corpus, speaker: str, case: int | None, name: str) -> None:
    """Renames a speaker in one case. The old name stays as an alias."""
    with corpus.write(Right.ANNOTATE) as tx:
        corpus.require_unsealed()
        require_speakers(corpus, tx.connection, [speaker])
        new = [SpeakerName(speaker, case, name, alias=False)]
        for old in load_speaker_names(corpus, tx.connection, [case], [speaker]):
            if name_key(old.text) != name_key(name):
                new.append(SpeakerName(speaker, case, old.text, alias=True))
        names = tables.speaker_names
        tx.execute(delete(names).where(names.c.speaker == speaker, names.c.case.is_not_distinct_from(case)))
        add_names(tx, new)
        tx.log("speaker rename", {"speaker": speaker}, find_sides_of(tx.connection, [speaker]))


def add_names(tx: Transaction, new: list[SpeakerName]) -> None:
    """Stores names, encrypted. Within a case, no two speakers may have the same one."""
    known = load_speaker_names(tx.corpus, tx.connection, {name.case for name in new})
    owners = {(name.case, name_key(name.text)): name.speaker for name in known}
    rows = []
    for name in new:
        text = name.text.strip()
        if not 0 < len(text) <= MAX_NAME:
            raise BadInput(f"A speaker's name has 1 to {MAX_NAME} characters.")
        owner = owners.setdefault((name.case, name_key(text)), name.speaker)
        if owner != name.speaker:
            raise BadInput(
                f'Speaker {owner} of this case is or was called "{text}". Pick them, or another name.'
            )
        id = new_id()
        encrypted = tx.corpus.keys.encrypt_text(text, _name_context(id))
        rows.append({"id": id, "speaker": owner, "case": name.case, "name": encrypted, "alias": name.alias})
    tx.insert(tables.speaker_names, rows)


def label_speakers(tx: Transaction, labels: Mapping[str, Mapping[str, Value | None]]) -> None:
    """Lays labels over each speaker's; None clears one. Verified sides stay verified."""
    old = require_speakers(tx.corpus, tx.connection, labels)
    new = {id: overlay_labels(old[id], labels[id]) for id in labels}
    changed = [id for id in new if new[id] != old[id]]
    if not changed:
        return
    tx.corpus.require_unsealed()
    if any("sex" in old[id] and "sex" not in new[id] for id in changed):
        raise BadInput("A speaker's sex can be corrected, but not left out: trials depend on it.")
    with logged_change(
        tx, "speaker labels", find_sides_of(tx.connection, changed), _describe_for_log(changed)
    ):
        save_labels(tx, "speaker", {id: new[id] for id in changed})


def _describe_for_log(ids: list[str]) -> dict[str, object]:
    return {"speaker": ids[0]} if len(ids) == 1 else {"speakers": len(ids)}


def _name_context(id: str) -> str:
    return f"speaker name {id}"


def remove_speakers_without_sides(corpus: Corpus, speakers: set[str]) -> None:
    """Removes those of these speakers who have no side. No listing has them, so nobody could erase their name."""
    with corpus.write(Right.MANAGE) as tx:
        column = tables.sides.c.speaker
        sideless = speakers.difference(select_values(tx.connection, column, column, speakers))
        if sideless:
            tx.delete(tables.speakers.c.id, sideless)
            tx.log("speaker remove", {"speakers": len(sideless)})
