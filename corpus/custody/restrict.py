"""Keeps a speaker as evidence, but out of every export and queue, and decides on the sides held for them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sqlalchemy import Connection

from corpus.errors import BadInput, Problems, Stale
from corpus.records.changes import Pair, save_changes
from corpus.records.holding import ECHO, OTHER_PERSON, Hold, find_holds, is_among
from corpus.records.listings import Listing
from corpus.records.query import select_sides
from corpus.records.recording_rows import load_sides
from corpus.records.speakers import find_restricted_speakers, find_sides_of, require_speakers
from corpus.store import log, tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.roster import Right

RESTRICTED, LIFTED = "restrict", "restriction lifted"

_COLUMNS = ("side", "recording", "channel", "state", "case", "speaker")


def restrict(corpus: Corpus, speaker: str, reason: str | None = None, restricted: bool = True) -> int:
    """Their echo is zeroed in the other parties' anonymised audio too. Gives the number of their sides."""
    action, details = RESTRICTED if restricted else LIFTED, {"speaker": speaker}
    theirs: set[str] = set()

    def plan(connection: Connection) -> Iterator[Pair]:
        require_speakers(corpus, connection, [speaker])
        theirs.clear()
        theirs.update(find_sides_of(connection, [speaker]))
        for old in {found.id: found for found in load_sides(corpus, connection, theirs).values()}.values():
            sides = (
                replace(side, restricted=restricted) if side.id in theirs else side for side in old.sides
            )
            yield old, replace(old, sides=tuple(sides))

    def flag(tx: Transaction) -> None:
        if set(find_sides_of(tx.connection, [speaker])) != theirs:
            raise Stale(f"Speaker {speaker} has just gained or lost a side. Repeat the command.")
        was = speaker in find_restricted_speakers(tx.connection)
        if was != restricted and not theirs:  # else the sides' entry says it
            tx.log(action, details, note=reason)
        tx.update(tables.speakers, [{"id": speaker, "restricted": restricted}])

    save_changes(corpus, action, plan, Right.MANAGE, flag, details, reason)
    return len(theirs)


def list_held(corpus: Corpus, speaker: str | None = None) -> Listing:
    """Lists the sides that are held for this restricted speaker, or for any, with what they share."""
    corpus.require(Right.MANAGE)
    with corpus.read() as connection:
        if speaker is not None:
            require_speakers(corpus, connection, [speaker])
        shared: dict[tuple[str, str], list[str]] = {}
        for hold in find_holds(connection):
            if speaker in (None, hold.speaker):
                shared.setdefault((hold.side, hold.speaker), []).append(hold.shares)
        query = select_sides(corpus, columns=_COLUMNS).where(is_among({side for side, _ in shared}))
        described = {row.side: row for row in connection.execute(query)}
    rows = [[*described[side], held_for, ", ".join(shares)] for (side, held_for), shares in shared.items()]
    return Listing([*_COLUMNS, "held_for", "shares"], rows)


def mark_other_person(corpus: Corpus, speaker: str, sides: Iterable[str], reason: str) -> None:
    """Records a manager's word that these held sides are not the restricted speaker's. All or none."""
    corpus.require(Right.MANAGE)
    if not reason.strip():
        raise BadInput("Say how you know that it is another person: --reason TEXT.")
    named = sorted({side.strip().casefold() for side in sides})
    with corpus.write(Right.MANAGE) as tx:
        require_speakers(corpus, tx.connection, [speaker])
        _require_doubtful(named, [hold for hold in find_holds(tx.connection) if hold.speaker == speaker])
        numbers = tx.log(OTHER_PERSON, {"speaker": speaker}, named, note=reason)
        rows = [
            {"side": side, "speaker": speaker, "entry": entry.seq}
            for entry in log.read_entries(tx.connection, tables.log.c.seq >= numbers.start)
            for side in entry.marks
        ]
        tx.insert(tables.other_persons, rows)


def _require_doubtful(sides: list[str], holds: list[Hold]) -> None:
    """Refuses the sides that are not held for an identifier. A side with their echo is freed along with them."""
    doubtful = {hold.side: hold.recording for hold in holds if hold.shares != ECHO}
    echoing = {hold.side: hold.recording for hold in holds if hold.shares == ECHO}
    doubtful_in = {recording: side for side, recording in doubtful.items()}
    problems = []
    for side in sides:
        if side in doubtful:
            continue
        if side in echoing:
            cause = doubtful_in[echoing[side]]
            problems.append(f"Side {side} is held only for the echo of side {cause}. Decide on that one.")
        else:
            problems.append(
                f"Side {side} is not held for this speaker. `corpus restrict --held` lists those."
            )
    if problems:
        raise Problems("Nothing was changed:", problems)
