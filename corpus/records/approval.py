"""A manager vouches for annotation that was checked elsewhere."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, exists, func, select

from corpus.errors import BadInput
from corpus.fields.conditions import Condition
from corpus.parallel import Progress, no_progress
from corpus.records.changes import find_first_pass, save_edits
from corpus.records.query import select_sides
from corpus.records.recording_rows import load_recordings
from corpus.records.rules import Edit, find_shared_speakers
from corpus.store import tables
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.roster import Right

# Each batch is committed by itself, so that an interrupted run keeps its work.
_RECORDINGS_AT_ONCE = 250


@dataclass(frozen=True)
class Approval:
    """What approving would do. `edits` go by recording.

    Two kinds of matching side are left out, and counted: `own_work`, which the manager annotated, and
    `sharing_speaker`, which have the speaker of another side of their recording.
    """

    edits: dict[str, list[Edit]]
    sides: int
    without_spans: int
    own_work: int
    sharing_speaker: int


def plan_approval(corpus: Corpus, conditions: Iterable[Condition] = ()) -> Approval:
    """Finds the annotated sides that match, and that this manager may approve."""
    corpus.require(Right.MANAGE)
    corpus.require_unsealed()
    sides, spans = tables.sides, tables.spans
    marked = exists(select(spans).where(spans.c.side == sides.c.id, spans.c.kind == "anonymise"))
    query = select_sides(corpus, conditions, ["side", "recording"]).where(sides.c.state == "annotated")
    with corpus.read() as connection:
        rows = connection.execute(query.add_columns(sides.c.revision, marked.label("marked"))).all()
        waiting = {row.side for row in rows}
        own_work = set() if corpus.settings.solo else find_first_pass(connection, corpus.me.id, waiting)
        sharing = (waiting - own_work) & _find_sides_sharing_a_speaker(corpus, connection)
    passing = [row for row in rows if row.side not in own_work and row.side not in sharing]
    edits: dict[str, list[Edit]] = {}
    for row in passing:
        edits.setdefault(row.recording, []).append(Edit(row.side, row.revision, step="approve"))
    return Approval(edits, len(passing), sum(not row.marked for row in passing), len(own_work), len(sharing))


def approve(corpus: Corpus, approval: Approval, reason: str, progress: Progress = no_progress) -> None:
    """Approves exactly the sides that were counted, as they were then."""
    if not reason.strip():
        raise BadInput("Say why these sides need no second listener: --reason TEXT.")
    with corpus.write(Right.MANAGE) as tx:
        tx.sweep()
    done = 0

    def report(in_batch: int, _: int) -> None:
        progress(done + in_batch, len(approval.edits))

    for batch in batches(sorted(approval.edits), _RECORDINGS_AT_ONCE):
        edits = [edit for recording in batch for edit in approval.edits[recording]]
        save_edits(corpus, "approve", edits, note=reason, progress=report)
        done += len(batch)


def _find_sides_sharing_a_speaker(corpus: Corpus, connection: Connection) -> set[str]:
    sides = tables.sides
    repeated = select(sides.c.recording).group_by(sides.c.recording)
    repeated = repeated.having(func.count(sides.c.speaker) > func.count(sides.c.speaker.distinct()))
    recordings = load_recordings(corpus, connection, connection.scalars(repeated)).values()
    return {side for found in recordings for shared in find_shared_speakers(found) for side in shared.sides}
