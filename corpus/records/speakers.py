"""Speakers and their names. A name is local to a case, until someone merges two speakers."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from sqlalchemy import Connection, delete, select

from corpus.errors import BadInput
from corpus.fields.declarations import Value
from corpus.records.attestation import logged_change
from corpus.records.labels import require_declared
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches, select_values
from corpus.store.ids import new_id, new_number
from corpus.store.roster import Right
from corpus.text import name_key

MAX_NAME = 200


@dataclass(frozen=True, slots=True)
class SpeakerName:
    """An alias is a name that a speaker had before a merge or a renaming. Imports still find them by it."""

    speaker: str
    case: int | None
    text: str
    alias: bool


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
    """In these cases and of these few speakers, or all; aliases last. Recordings without a case share None."""
    names = tables.speaker_names
    query = select(names).order_by(names.c.alias, names.c.id)
    if speakers is not None:
        query = query.where(names.c.speaker.in_(speakers))
    if cases is not None and len(wanted := set(cases)) < 1000:
        query = query.where(names.c.case.in_(wanted - {None}) | (names.c.case.is_(None) & (None in wanted)))
    return [
        SpeakerName(row.speaker, row.case, corpus.keys.decrypt_text(row.name, _context(row.id)), row.alias)
        for row in connection.execute(query)
        if cases is None or row.case in wanted
    ]


def load_speaker_labels(
    corpus: Corpus, connection: Connection, ids: Iterable[str]
) -> dict[str, dict[str, Value]]:
    """The labels that are present, for each of these speakers that exists."""
    speakers, labels = tables.speakers, corpus.labels.speaker
    names = labels.c.keys()[1:]
    query = select(speakers.c.id, *labels.c[*names]).outerjoin_from(
        speakers, labels, labels.c.id == speakers.c.id
    )
    return {
        id: {name: value for name, value in zip(names, values, strict=True) if value is not None}
        for batch in batches(ids)
        for id, *values in connection.execute(query.where(speakers.c.id.in_(batch)))
    }


def draw_speaker_ids(connection: Connection, count: int) -> list[str]:
    """For speakers that an edit will name before `create_speakers` makes them, `alongside` it."""
    taken, ids = {int(id) for id in connection.scalars(select(tables.speakers.c.id))}, []
    for _ in range(count):
        taken.add(number := new_number(6, taken))
        ids.append(str(number))
    return ids


def create_speakers(tx: Transaction, speakers: Iterable[NewSpeaker]) -> None:
    if not (new := list(speakers)):
        return
    tx.corpus.require_unsealed()
    if load_speaker_labels(tx.corpus, tx.connection, (speaker.id for speaker in new)):
        raise BadInput("Someone else has just made a speaker with the same number. Try again.")
    tx.insert(tables.speakers, ({"id": speaker.id} for speaker in new))
    add_names(tx, [SpeakerName(speaker.id, speaker.case, speaker.name, alias=False) for speaker in new])
    _put_labels(tx, {speaker.id: speaker.labels for speaker in new})
    tx.log("speaker create", _listed([speaker.id for speaker in new]))


def create_speaker(corpus: Corpus, case: int | None, name: str, labels: Mapping[str, Value]) -> str:
    with corpus.write(Right.ANNOTATE) as tx:
        (id,) = draw_speaker_ids(tx.connection, 1)
        create_speakers(tx, [NewSpeaker(id, case, name, labels)])
    return id


def rename_speaker(corpus: Corpus, speaker: str, case: int | None, name: str) -> None:
    """In that case. The old name stays as an alias."""
    with corpus.write(Right.ANNOTATE) as tx:
        corpus.require_unsealed()
        require_speakers(corpus, tx.connection, [speaker])
        old = [
            known for known in load_speaker_names(corpus, tx.connection, [case]) if known.speaker == speaker
        ]
        names = tables.speaker_names
        tx.execute(delete(names).where(names.c.speaker == speaker, names.c.case.is_not_distinct_from(case)))
        aliases = [
            SpeakerName(speaker, case, n.text, alias=True) for n in old if name_key(n.text) != name_key(name)
        ]
        add_names(tx, [SpeakerName(speaker, case, name, alias=False), *aliases])
        tx.log("speaker rename", {"speaker": speaker}, find_sides_of(tx.connection, [speaker]))


def label_speakers(tx: Transaction, labels: Mapping[str, Mapping[str, Value | None]]) -> None:
    """Lays labels over each speaker's; None clears one. Verified sides stay verified."""
    old = require_speakers(tx.corpus, tx.connection, labels)
    new = {id: {k: v for k, v in {**old[id], **labels[id]}.items() if v is not None} for id in labels}
    if changed := {id: new[id] for id in new if new[id] != old[id]}:
        tx.corpus.require_unsealed()
        if any("sex" in old[id] and "sex" not in changed[id] for id in changed):
            raise BadInput("A speaker's sex can be corrected, but not left out: trials depend on it.")
        with logged_change(
            tx, "speaker labels", find_sides_of(tx.connection, changed), _listed(list(changed))
        ):
            _put_labels(tx, changed)


def require_speakers(
    corpus: Corpus, connection: Connection, ids: Iterable[str]
) -> dict[str, dict[str, Value]]:
    """Their labels."""
    found = load_speaker_labels(corpus, connection, wanted := set(ids))
    if missing := wanted - found.keys():
        raise BadInput(f'There is no speaker "{min(missing)}". `corpus speakers` lists their numbers.')
    return found


def find_sides_of(connection: Connection, speakers: Iterable[str]) -> list[str]:
    return select_values(connection, tables.sides.c.id, tables.sides.c.speaker, speakers)


def find_restricted_speakers(connection: Connection) -> set[str]:
    return set(connection.scalars(select(tables.speakers.c.id).where(tables.speakers.c.restricted)))


def add_names(tx: Transaction, new: list[SpeakerName]) -> None:
    known = load_speaker_names(tx.corpus, tx.connection, {name.case for name in new})
    owners = {(name.case, name_key(name.text)): name.speaker for name in known}
    rows = []
    for name in new:
        if not 0 < len(text := name.text.strip()) <= MAX_NAME:
            raise BadInput(f"A speaker's name has 1 to {MAX_NAME} characters.")
        if (owner := owners.setdefault((name.case, name_key(text)), name.speaker)) != name.speaker:
            raise BadInput(
                f'Speaker {owner} of this case is or was called "{text}". Pick them, or another name.'
            )
        sealed = tx.corpus.keys.encrypt_text(text, _context(id := new_id()))
        rows.append(
            {"id": id, "speaker": name.speaker, "case": name.case, "name": sealed, "alias": name.alias}
        )
    tx.insert(tables.speaker_names, rows)


def _put_labels(tx: Transaction, labels: Mapping[str, Mapping[str, Value]]) -> None:
    require_declared(tx.corpus.fields.speaker, labels.values())
    table = tx.corpus.labels.speaker
    tx.delete(table.c.id, labels)
    tx.insert(table, ({**dict.fromkeys(table.c.keys()), **labels[id], "id": id} for id in labels))


def _listed(ids: list[str]) -> dict[str, object]:
    return {"speaker": ids[0]} if len(ids) == 1 else {"speakers": len(ids)}


def _context(id: str) -> str:
    return f"speaker name {id}"
