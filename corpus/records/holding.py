"""Finds the sides that may be a restricted speaker's, and are held out of exports and queues until a person decides.

A hold is never stored. It follows from the pseudonyms, so it is right whichever way a side came by them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, false, or_, select

from corpus.store import log, tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import select_among
from corpus.store.roster import Right
from corpus.store.tables import other_persons, recordings, sides, speakers

# The log's actions. The last is a manager's word that a side is not a restricted speaker's.
RESTRICTED = "restrict"
LIFTED = "restriction lifted"
OTHER_PERSON = "other person"

ECHO = "echo"

# The columns that hold pseudonyms. A side's come with the words that users see.
OF_A_SIDE = {"number": "number", "imei": "handset", "imsi": "SIM"}
OF_A_CALL = ("calling_number", "called_number", "imei", "imsi")

_RESTRICTED_SPEAKERS = select(speakers.c.id).where(speakers.c.restricted)


@dataclass(frozen=True, order=True)
class Hold:
    """One reason to hold a side. It `shares` a number, handset or SIM with the restricted `speaker`.

    Where it shares ECHO, its call has a verified side that does, whose echo is in this side's anonymised audio.
    """

    side: str
    recording: str
    speaker: str
    shares: str


@dataclass(frozen=True)
class Match:
    """A side that has a pseudonym: as its `own`, or by its call. `parties` are all the sides of that call."""

    side: Row[Any]
    pseudonym: str
    own: bool
    parties: list[Row[Any]]


def find_holds(connection: Connection) -> list[Hold]:
    """Finds every reason to hold a side, in the order of the sides."""
    restricted = set(connection.scalars(_RESTRICTED_SPEAKERS))
    if not restricted:
        return []
    users = find_pseudonyms(connection, restricted)
    decided = {(row.side, row.speaker) for row in connection.execute(select(other_persons))}
    holds = set()
    for match in find_matches(connection, users):
        side = match.side
        if side.speaker in restricted:
            continue
        for speaker, kind in users[match.pseudonym]:
            if (side.id, speaker) in decided:
                continue
            holds.add(Hold(side.id, side.recording, speaker, kind))
            if side.state == "verified":  # otherwise its echo is zeroed
                others = [one for one in match.parties if one is not side and one.speaker not in restricted]
                holds.update(Hold(other.id, side.recording, speaker, ECHO) for other in others)
    return sorted(holds)


def find_held_sides(connection: Connection) -> set[str]:
    return {hold.side for hold in find_holds(connection)}


def find_pseudonyms(connection: Connection, of_speakers: Collection[str]) -> dict[str, set[tuple[str, str]]]:
    """Finds the pseudonyms on these speakers' sides. Each comes with pairs of a speaker and what it is."""
    found = defaultdict(set)
    query = select(*sides.c["speaker", *OF_A_SIDE]).distinct()
    for speaker, *pseudonyms in select_among(connection, query, sides.c.speaker, of_speakers):
        for kind, pseudonym in zip(OF_A_SIDE.values(), pseudonyms, strict=True):
            if pseudonym is not None:
                found[pseudonym].add((speaker, kind))
    return dict(found)


def find_matches(connection: Connection, pseudonyms: Collection[str]) -> Iterator[Match]:
    """Finds the sides that have one of these pseudonyms.

    All sides of a call match where it has the pseudonym and none of them does: one channel, or no direction.
    """
    # No index covers the calls' pseudonyms, so they are read in one pass.
    query = select(*recordings.c["id", *OF_A_CALL])
    query = query.where(or_(*(_is_one_of(recordings.c[name], pseudonyms) for name in OF_A_CALL)))
    calls = {id: set(named) for id, *named in connection.execute(query)}
    parties = defaultdict(list)
    query = select(*sides.c["id", "recording", "state", "speaker", *OF_A_SIDE])
    for side in connection.execute(query.where(_is_one_of(sides.c.recording, calls))):
        parties[side.recording].append(side)
    for id, named in calls.items():
        for pseudonym in named:
            if pseudonym not in pseudonyms:
                continue
            owners = [side for side in parties[id] if pseudonym in (side.number, side.imei, side.imsi)]
            for side in owners or parties[id]:
                yield Match(side, pseudonym, bool(owners), parties[id])


def is_among(ids: Collection[str]) -> ColumnElement[bool]:
    """Gives the condition that a side has one of these ids."""
    return _is_one_of(sides.c.id, ids)


def not_restricted() -> ColumnElement[bool]:
    """Gives the condition that a side has no speaker, or one who is not restricted."""
    return sides.c.speaker.is_(None) | sides.c.speaker.not_in(_RESTRICTED_SPEAKERS)


def save_restriction(tx: Transaction, speaker: str, restricted: bool) -> None:
    tx.update(speakers, [{"id": speaker, "restricted": restricted}])


def save_other_person(tx: Transaction, speaker: str, side_ids: Collection[str], reason: str) -> None:
    """Logs that these sides are not the speaker's, and ties each to the entry that says so."""
    numbers = tx.log(OTHER_PERSON, {"speaker": speaker}, side_ids, note=reason)
    for entry in log.read_entries(tx.connection, tables.log.c.seq >= numbers.start):
        rows = [{"side": side, "speaker": speaker, "entry": entry.seq} for side in entry.marks]
        tx.insert(other_persons, rows)


def find_other_person_faults(corpus: Corpus, connection: Connection) -> Iterator[str]:
    """Names each row of `other_persons` that no manager signed for in the log."""
    signed: set[tuple[str, str, int]] = set()
    for entry in log.read_entries(connection, tables.log.c.action == OTHER_PERSON):
        if corpus.history.vouches(entry, Right.MANAGE):
            signed.update((side, entry.facts["speaker"], entry.seq) for side in entry.marks)
    for side, speaker, number in connection.execute(select(other_persons).order_by(other_persons.c.side)):
        if (side, speaker, number) not in signed:
            yield (
                f"Side {side} is marked as another person than speaker {speaker}, but no manager says so in "
                "the log. Delete its row from the table other_persons."
            )


def _is_one_of(column: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
    """Writes the values into the statement's text, since its parameters are limited in number."""
    if not values:
        return false()
    return column.in_(bindparam(None, sorted(values), expanding=True, literal_execute=True))
