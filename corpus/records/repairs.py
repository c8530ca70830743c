"""Keeps account of the recordings that an earlier release analysed, and of what repairing them changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from corpus.errors import NotAllowed, count
from corpus.records.attestation import logged_change
from corpus.records.derived import Rewrite, save_rewrites
from corpus.records.recording import pair_sides
from corpus.store import log, tables
from corpus.store.corpus import Transaction
from corpus.store.database import select_values

# The log's actions. The last three only name some of the repaired sides.
_REPAIR = "repair"
_ZEROED = "repair zeroed"
_ALONE = "repair without other party"
_UNHEARD = "repair unheard"


@dataclass(frozen=True)
class Totals:
    """The sides that repairs have changed, by what happened to them.

    zeroed   more of its audio is zero
    alone    its other party was already destroyed, so their echo was judged by its level and timing only
    unheard  it was accepted without being heard, and is now marked as approved
    """

    zeroed: set[str] = field(default_factory=set)
    alone: set[str] = field(default_factory=set)
    unheard: set[str] = field(default_factory=set)


def list_pending(connection: Connection) -> list[str]:
    """Lists the recordings that still wait to be repaired."""
    column = tables.pending_repairs.c.recording
    return list(connection.scalars(select(column).order_by(column)))


def require_repaired(connection: Connection, recordings: Iterable[str]) -> None:
    waiting = set(list_pending(connection)).intersection(recordings)
    if waiting:
        raise NotAllowed(
            f"The upgrade has not yet repaired {count(len(waiting), 'recording')} of these, whose audio may "
            "hold the echo of a name. A manager finishes it with `corpus db upgrade`."
        )


def save_repairs(
    tx: Transaction, repaired: Sequence[Rewrite], zeroed: Collection[str], alone: Collection[str]
) -> None:
    """Stores and logs repaired recordings. `zeroed` and `alone` name some of their sides, as in `Totals`."""
    sides = pair_sides((one.old, one.new) for one in repaired)
    with logged_change(tx, _REPAIR, (side.id for _, side in sides), {"recordings": len(repaired)}):
        save_rewrites(tx, repaired)
        tx.delete(tables.pending_repairs.c.recording, (one.new.id for one in repaired))
    unheard = [after.id for before, after in sides if after.review != before.review]
    for action, named in ((_ZEROED, zeroed), (_ALONE, alone), (_UNHEARD, unheard)):
        if named:
            tx.log(action, sides=named)


def read_totals(connection: Connection) -> Totals:
    """Reads from the log what all repairs have changed in the sides that are still in the corpus."""

    def read_sides(action: str) -> set[str]:
        id = tables.sides.c.id
        return set(select_values(connection, id, id, _read_entries_by_side(connection, action)))

    return Totals(read_sides(_ZEROED), read_sides(_ALONE), read_sides(_UNHEARD))


def find_zeroed(connection: Connection) -> dict[str, int]:
    """Gives each side of which a repair zeroed more, with the number of the log entry that says so."""
    return _read_entries_by_side(connection, _ZEROED)


def find_accepted_unheard(connection: Connection) -> set[str]:
    """Finds in the log the sides whose last acceptance came without a whole listening.

    Either the entry gives a share below 1, or the side had been sent back and the verifier played none of it since.
    """
    verified: set[str] = set()
    unheard: set[str] = set()
    sent_back: set[str] = set()
    listeners: dict[str, set[str]] = defaultdict(set)
    for entry in log.read_entries(connection):
        facts = entry.facts
        for side, digest in entry.marks.items():
            if entry.action == "listen" and not facts.get("comparing"):
                listeners[side].add(entry.member)
            elif digest == "":  # no longer verified
                verified.discard(side)
                sent_back.add(side)
                # A verifier who corrects the side that they have open has just been listening to it.
                listeners[side] &= {entry.member} if entry.action == "verify" else set()
            elif digest and side not in verified:
                verified.add(side)
                heard_in_part = facts.get("heard", 1) < 1
                not_heard_again = side in sent_back and entry.member not in listeners[side]
                if facts.get("step") == "accept" and (heard_in_part or not_heard_again):
                    unheard.add(side)
                else:
                    unheard.discard(side)
    return unheard & verified


def _read_entries_by_side(connection: Connection, action: str) -> dict[str, int]:
    found = log.read_entries(connection, tables.log.c.action == action)
    return {side: entry.seq for entry in found for side in entry.marks}
