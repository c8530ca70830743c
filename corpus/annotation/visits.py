"""Where a member left a side, and what they have heard of it."""

import time
from dataclasses import dataclass, field
from struct import iter_unpack

from sqlalchemy import ColumnElement, Connection, delete, select

from corpus.annotation.stages import Stage
from corpus.audio.spans import Range
from corpus.records.snapshot import pack_ranges
from corpus.store.desk_tables import visits
from corpus.store.transaction import Transaction


@dataclass
class Visit:
    """`outcome` is how it ended: a step, "pass", or "move" to another speaker."""

    side: str
    member: str
    stage: Stage
    speed: float = 1.0
    position: int = 0
    heard: list[Range] = field(default_factory=list)
    outcome: str | None = None
    changed_speaker: bool = False
    added_span: bool = False

    def save(self, tx: Transaction) -> None:
        tx.execute(delete(visits).where(_by(self.member, self.stage), visits.c.side == self.side))
        tx.insert(visits, [{**vars(self), "heard": pack_ranges(self.heard), "time": time.time()}])


def last_visit(connection: Connection, member: str, stage: Stage, side: str | None = None) -> Visit | None:
    """To this side, or to any."""
    query = select(visits).where(_by(member, stage))
    query = query.where(visits.c.side == side) if side else query.order_by(visits.c.time.desc()).limit(1)
    if (row := connection.execute(query).first()) is None:
        return None
    stored = {name: value for name, value in row._asdict().items() if name != "time"}
    return Visit(**{**stored, "heard": list(iter_unpack("<qq", row.heard))})


def _by(member: str, stage: Stage) -> ColumnElement[bool]:
    return (visits.c.member == member) & (visits.c.stage == stage)
