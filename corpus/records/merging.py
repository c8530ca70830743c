"""Makes one speaker of two. That makes new same-speaker trials, so someone must check it or vouch for it."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, select, update

from corpus.errors import BadInput, NotAllowed, Problems, Stale
from corpus.fields.declarations import Value
from corpus.parallel import Progress, no_progress
from corpus.records.changes import save_edits
from corpus.records.recording_rows import load_sides
from corpus.records.rules import Edit
from corpus.records.speakers import find_restricted_speakers, find_sides_of, label_speakers, require_speakers
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.roster import Right

_ACTION = "speaker merge"


@dataclass(frozen=True)
class Merged:
    """How many sides moved, and how many of those had been verified."""

    moved: int
    verified: int


def merge_speakers(
    corpus: Corpus, kept: str, merged: str, reason: str | None = None, progress: Progress = no_progress
) -> Merged:
    """Gives the sides and names of `merged` to `kept`, in every case.

    The sides that move become this member's own work, and verified ones go back to be verified. With a
    `reason`, a manager vouches for the merge instead: those stay releasable, as `approved`.
    """
    if kept == merged:
        raise BadInput("Name two different speakers.")
    vouching = reason is not None
    if reason is not None and not reason.strip():
        raise BadInput("Say why this merge needs no second listener.")
    details = {"speaker": kept, "merged": merged, "vouched": vouching}
    corpus.require(Right.MANAGE if vouching else Right.ANNOTATE)
    with corpus.read() as connection:
        _require_mergeable(corpus, connection, kept, merged)
        recordings = load_sides(corpus, connection, find_sides_of(connection, [merged]))
    moving = [recording.side(id) for id, recording in recordings.items()]
    verified = {side.id for side in moving if side.state == "verified"}
    edits = []
    for side in moving:
        stays_releasable = vouching and side.id in verified
        edits.append(Edit(side.id, side.revision, speaker=kept, step="vouch" if stays_releasable else None))

    def absorb(tx: Transaction) -> None:
        labels = _require_mergeable(corpus, tx.connection, kept, merged)
        if set(find_sides_of(tx.connection, [merged])) != recordings.keys():
            raise Stale(f"Speaker {merged} has just gained or lost a side. Nothing was changed. Try again.")
        label_speakers(tx, {kept: labels})
        _replace_speaker(tx, kept, merged)
        if not moving:  # Otherwise the entry for the sides that move records the merge.
            tx.log(_ACTION, details, note=reason)

    save_edits(corpus, _ACTION, edits, in_transaction=absorb, details=details, note=reason, progress=progress)
    return Merged(len(moving), len(verified))


def _require_mergeable(corpus: Corpus, connection: Connection, kept: str, merged: str) -> Mapping[str, Value]:
    """Refuses two speakers who are known to differ. Gives the labels that they have between them."""
    corpus.require_unsealed()
    labels = require_speakers(corpus, connection, [kept, merged])
    one, other = labels[kept], labels[merged]
    in_both = [name for name in one if name in other]
    differing = [f"{name}: {one[name]} and {other[name]}" for name in in_both if one[name] != other[name]]
    if differing:
        raise Problems(f"Speakers {kept} and {merged} differ. Correct one of them first:", differing)
    if len(find_restricted_speakers(connection) & {kept, merged}) == 1:
        raise NotAllowed("One of them is restricted. A manager must restrict both, or neither.")
    return {**other, **one}


def _replace_speaker(tx: Transaction, kept: str, merged: str) -> None:
    """Removes `merged`. Their names go to `kept`, as aliases in the cases where that speaker has a name."""
    names, sides = tables.speaker_names, tables.sides
    cases = set(tx.connection.scalars(select(names.c.case).where(names.c.speaker == kept)))
    rows = tx.execute(select(names).where(names.c.speaker == merged)).all()
    tx.update(
        names, ({"id": row.id, "speaker": kept, "alias": row.alias or row.case in cases} for row in rows)
    )
    # The sides are saved after this, but the speaker cannot be deleted while they refer to it.
    tx.execute(update(sides).where(sides.c.speaker == merged).values(speaker=kept))
    tx.delete(tables.speakers.c.id, [merged])
