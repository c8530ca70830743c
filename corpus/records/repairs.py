"""Keeps account of the recordings that an earlier release analysed, and of what repairing them changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from corpus.errors import NotAllowed, count
from corpus.records.attestation import logged_change
from corpus.records.recording import Recording
from corpus.records.recording_rows import save_recordings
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
    alone    its other party was already destroyed, so their echo was judged by level only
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
    tx: Transaction,
    changes: Sequence[tuple[Recording, Recording]],
    zeroed: Collection[str],
    alone: Collection[str],
) -> None:
    """Stores and logs recordings, each given as it was and as repaired. The vault files must be kept already."""
    sides = [(old.side(side.id), side) for old, new in changes for side in new.sides]
    with logged_change(tx, _REPAIR, (side.id for _, side in sides), {"recordings": len(changes)}):
        save_recordings(tx, changes)
        sources = (
            {"id": new.id, "samples_object": new.samples_object, "frames_object": new.frames_object}
            for _, new in changes
        )
        tx.update(tables.recordings, sources)
        for old, new in changes:
            replaced = {old.samples_object, old.frames_object} - {new.samples_object, new.frames_object}
            tx.retire(filter(None, replaced))
        tx.delete(tables.pending_repairs.c.recording, (new.id for _, new in changes))
    unheard = [after.id for before, after in sides if after.review != before.review]
    for action, named in ((_ZEROED, zeroed), (_ALONE, alone), (_UNHEARD, unheard)):
        if named:
            tx.log(action, sides=named)


def read_totals(connection: Connection) -> Totals:
    """Only sides that are still in the corpus count."""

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
            elif digest == "":
                verified.discard(side)
                sent_back.add(side)
                # A verifier who corrects the side that they have open has just been listening to it.
                listeners[side] &= {entry.member} if entry.action == "verify" else set()
            elif digest and side not in verified:
                verified.add(side)
                not_again = side in sent_back and entry.member not in listeners[side]
                if facts.get("step") == "accept" and (facts.get("heard", 1) < 1 or not_again):
                    unheard.add(side)
                else:
                    unheard.discard(side)
    return unheard & verified


def _read_entries_by_side(connection: Connection, action: str) -> dict[str, int]:
    found = log.read_entries(connection, tables.log.c.action == action)
    return {side: entry.seq for entry in found for side in entry.marks}
