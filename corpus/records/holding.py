"""Sides that may be a restricted speaker's are held out of exports and queues, until a person has decided.

A hold is never stored. It follows from the pseudonyms, so it is right whichever way a side came by them.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import (
    CTE,
    ColumnElement,
    CompoundSelect,
    Connection,
    Select,
    bindparam,
    exists,
    false,
    literal,
    or_,
    select,
    union,
)

from corpus.store import log, tables
from corpus.store.corpus import Corpus
from corpus.store.roster import Right
from corpus.store.tables import other_persons, recordings, sides, speakers

OTHER_PERSON = "other person"
"""The log's action for a manager's word that a side is not a restricted speaker's."""

ECHO = "echo"

_RESTRICTED = select(speakers.c.id).where(speakers.c.restricted)
_OF_A_SIDE = {"number": "number", "imei": "handset", "imsi": "SIM"}
_OF_A_CALL = ("calling_number", "called_number", "imei", "imsi")


@dataclass(frozen=True, order=True)
class Hold:
    """One reason to hold a side. It `shares` a number, handset or SIM with the restricted `speaker`.

    Where it shares ECHO, its call has a verified side that does, whose echo is in this side's anonymised audio.
    """

    side: str
    recording: str
    speaker: str
    shares: str


def find_holds(connection: Connection) -> list[Hold]:
    """In the order of their sides."""
    if not connection.scalar(select(exists().where(speakers.c.restricted))):
        return []
    return sorted(Hold(*row) for row in connection.execute(_select_holds()))


def held_sides(connection: Connection) -> set[str]:
    return {hold.side for hold in find_holds(connection)}


def is_among(ids: Collection[str]) -> ColumnElement[bool]:
    """A condition on sides. The ids go into the statement's text, since its parameters are limited in number."""
    if not ids:
        return false()
    return sides.c.id.in_(bindparam(None, sorted(ids), expanding=True, literal_execute=True))


def select_pseudonyms(*where: ColumnElement[bool]) -> CTE:
    """The numbers, handsets and SIMs of these sides, as `speaker`, `kind` and `pseudonym`."""
    of_each_kind = (
        select(sides.c.speaker, literal(kind).label("kind"), sides.c[column].label("pseudonym")).where(
            sides.c[column].is_not(None), *where
        )
        for column, kind in _OF_A_SIDE.items()
    )
    return union(*of_each_kind).cte("wanted")


def select_matches(wanted: CTE) -> Select[*tuple[Any, ...]]:
    """The sides with a `pseudonym` of `wanted`, as `side` and `own`, beside the columns of `wanted`.

    A side matches by an identifier of its own. All sides of a call match where the call has the identifier and
    none of them does, as when it has one channel or no direction.
    """
    # No index covers the calls' identifiers, so this reads them in one pass.
    is_wanted = (recordings.c[name].in_(select(wanted.c.pseudonym)) for name in _OF_A_CALL)
    calls = select(*recordings.c["id", *_OF_A_CALL]).where(or_(*is_wanted)).cte("calls")
    named = union(*(select(calls.c.id, calls.c[name].label("pseudonym")) for name in _OF_A_CALL)).cte("named")
    party = sides.alias("party")
    own = wanted.c.pseudonym.in_([sides.c[name] for name in _OF_A_SIDE])
    placed = exists().where(
        party.c.recording == named.c.id, wanted.c.pseudonym.in_([party.c[name] for name in _OF_A_SIDE])
    )
    return (
        select(sides.c.id.label("side"), own.label("own"), *wanted.c)
        .select_from(wanted)
        .join(named, named.c.pseudonym == wanted.c.pseudonym)
        .join(sides, sides.c.recording == named.c.id)
        .where(own | ~placed)
    )


def not_restricted() -> ColumnElement[bool]:
    """A condition on sides: they have no speaker, or one who is not restricted."""
    return sides.c.speaker.is_(None) | sides.c.speaker.not_in(_RESTRICTED)


def other_person_faults(corpus: Corpus, connection: Connection) -> Iterator[str]:
    """Names each row of `other_persons` that no manager signed for in the log."""
    signed: set[tuple[str, str, int]] = set()
    for entry in log.entries(connection, tables.log.c.action == OTHER_PERSON):
        if corpus.history.vouches(entry, Right.MANAGE):
            signed.update((side, entry.facts["speaker"], entry.seq) for side in entry.marks)
    for side, speaker, number in connection.execute(select(other_persons).order_by(other_persons.c.side)):
        if (side, speaker, number) not in signed:
            yield (
                f"Side {side} is marked as another person than speaker {speaker}, but no manager says so in "
                "the log. Delete its row from the table other_persons."
            )


@cache
def _select_holds() -> CompoundSelect[*tuple[Any, ...]]:
    wanted = select_pseudonyms(sides.c.speaker.in_(_RESTRICTED))
    decided = exists().where(other_persons.c.side == sides.c.id, other_persons.c.speaker == wanted.c.speaker)
    matches = select_matches(wanted).add_columns(sides.c.recording, sides.c.state)
    doubtful = matches.where(not_restricted(), ~decided).cte("doubtful")
    themselves = select(*doubtful.c["side", "recording", "speaker", "kind"])
    # The echo of a side that is not verified is zeroed anyway.
    other_parties = (
        select(sides.c.id, sides.c.recording, doubtful.c.speaker, literal(ECHO))
        .join_from(doubtful, sides, sides.c.recording == doubtful.c.recording)
        .where(doubtful.c.state == "verified", sides.c.id != doubtful.c.side, not_restricted())
    )
    return union(themselves, other_parties)
