"""Looks a person up, keeps a speaker out of every export and queue, and decides on the sides held for them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from corpus.errors import BadInput, Problems, Stale
from corpus.fields.conditions import Condition
from corpus.records import holding
from corpus.records.changes import save_edits
from corpus.records.listings import Listing, list_sides
from corpus.records.recording_rows import load_sides
from corpus.records.rules import Edit
from corpus.records.speakers import find_restricted_speakers, find_sides_of, require_speakers
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches
from corpus.store.roster import Right

IdentifierKind = Literal["number", "imei", "imsi"]

_COLUMNS = ("side", "recording", "channel", "state", "case", "speaker")


def lookup(corpus: Corpus, kind: IdentifierKind, normalised: str) -> Listing:
    """Lists the sides that match: as "side" by an identifier of their own, or as "call" by their call's.

    The log says which sides were found, but not what was asked for.
    """
    corpus.require(Right.MANAGE)
    corpus.require_unsealed()
    with corpus.write(Right.MANAGE) as tx:
        matches = holding.find_matches(tx.connection, {corpus.keys.pseudonym(kind, normalised)})
        found = {match.side.id: "side" if match.own else "call" for match in matches}
        tx.log("lookup", {"by": kind}, found)
    columns = [*_COLUMNS, "start", "seconds"]
    rows = []
    for batch in batches(found):
        listing = list_sides(corpus, [Condition("side", "=", tuple(batch))], columns)
        rows += [[side, *facts, found[side]] for side, *facts in listing.rows]
    return Listing([*columns, "matches"], rows)


def restrict(corpus: Corpus, speaker: str, reason: str | None = None, restricted: bool = True) -> int:
    """Restricts a speaker, or lifts that, and gives the number of their sides.

    While they are restricted, their echo is zeroed in the other parties' anonymised audio too.
    """
    action = holding.RESTRICTED if restricted else holding.LIFTED
    details = {"speaker": speaker}
    corpus.require(Right.MANAGE)
    with corpus.read() as connection:
        require_speakers(corpus, connection, [speaker])
        theirs = set(find_sides_of(connection, [speaker]))

    def change_speaker(tx: Transaction) -> None:
        if set(find_sides_of(tx.connection, [speaker])) != theirs:
            raise Stale(f"Speaker {speaker} has just gained or lost a side. Repeat the command.")
        was_restricted = speaker in find_restricted_speakers(tx.connection)
        if was_restricted != restricted and not theirs:  # with sides, their log entry says it
            tx.log(action, details, note=reason)
        holding.save_restriction(tx, speaker, restricted)

    edits = [Edit(side, restricted=restricted) for side in theirs]
    save_edits(corpus, action, edits, in_transaction=change_speaker, details=details, note=reason)
    return len(theirs)


def list_held(corpus: Corpus, speaker: str | None = None) -> Listing:
    """Lists the sides that are held for this restricted speaker, or for any, with what they share."""
    corpus.require(Right.MANAGE)
    shared = defaultdict(list)
    with corpus.read() as connection:
        if speaker is not None:
            require_speakers(corpus, connection, [speaker])
        for hold in holding.find_holds(connection):
            if speaker in (None, hold.speaker):
                shared[hold.side, hold.speaker].append(hold.shares)
        recordings = load_sides(corpus, connection, {id for id, _ in shared})
    rows = []
    for (id, held_for), shares in shared.items():
        side = recordings[id].side(id)
        facts = [side.recording, side.channel, side.state, recordings[id].case, side.speaker]
        rows.append([id, *facts, held_for, ", ".join(shares)])
    return Listing([*_COLUMNS, "held_for", "shares"], rows)


def mark_other_person(corpus: Corpus, speaker: str, sides: Iterable[str], reason: str) -> None:
    """Records a manager's word that these held sides are not the restricted speaker's: for all, or for none."""
    corpus.require(Right.MANAGE)
    if not reason.strip():
        raise BadInput("Say how you know that it is another person: --reason TEXT.")
    named = sorted({side.strip().casefold() for side in sides})
    with corpus.write(Right.MANAGE) as tx:
        require_speakers(corpus, tx.connection, [speaker])
        holds = [hold for hold in holding.find_holds(tx.connection) if hold.speaker == speaker]
        _require_shared_identifier(named, holds)
        holding.save_other_person(tx, speaker, named, reason)


def _require_shared_identifier(sides: list[str], holds: list[holding.Hold]) -> None:
    """Refuses the sides that are not held for an identifier. A side with their echo is freed along with them."""
    sharing = {hold.side: hold.recording for hold in holds if hold.shares != holding.ECHO}
    echoing = {hold.side: hold.recording for hold in holds if hold.shares == holding.ECHO}
    sharing_in = {recording: side for side, recording in sharing.items()}
    problems = []
    for side in sides:
        if side in sharing:
            continue
        if side in echoing:
            cause = sharing_in[echoing[side]]
            problems.append(f"Side {side} is held only for the echo of side {cause}. Decide on that one.")
        else:
            problems.append(
                f"Side {side} is not held for this speaker. `corpus restrict --held` lists those."
            )
    if problems:
        raise Problems("Nothing was changed:", problems)
