"""Where a member left a side, and what they have heard of it."""

import os
import platform
import secrets
import time
from dataclasses import dataclass, field
from struct import iter_unpack
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Select, delete, select

from corpus.audio.spans import Range
from corpus.errors import Stale
from corpus.records.query import not_restricted
from corpus.records.recording_rows import pack_ranges
from corpus.store.corpus import Transaction
from corpus.store.tables import claims, members, sides, visits

Stage = Literal["annotate", "verify"]

WAITING: dict[Stage, str] = {"annotate": "new", "verify": "annotated"}
"""The state of the sides that each stage works on."""


class ClaimHolder:
    """Holds at most one side. The same member may run several."""

    def __init__(self) -> None:
        self._id = f"{secrets.token_hex(4)} {os.getpid()} {platform.node()}"

    def held_by_others(self) -> Select[str]:
        return select(claims.c.side).where(claims.c.holder != self._id, claims.c.expires > time.time())

    def claim(self, tx: Transaction, side: str) -> None:
        """Takes or renews the claim, in place of any other of this holder's."""
        if not tx.execute(select(sides.c.id).where(sides.c.id == side, not_restricted())).first():
            raise Stale(f"Side {side} has been erased, withdrawn or restricted. Nothing was changed.")
        query = self.held_by_others().where(claims.c.side == side).add_columns(members.c.name).join(members)
        if rival := tx.execute(query).first():
            raise Stale(f"{rival.name} has side {side} open. Nothing was changed.")
        tx.execute(delete(claims).where((claims.c.side == side) | (claims.c.holder == self._id)))
        expires = time.time() + 60 * tx.corpus.settings.claim_minutes
        tx.insert(claims, [{"side": side, "member": tx.corpus.me.id, "holder": self._id, "expires": expires}])

    def release(self, tx: Transaction) -> None:
        tx.execute(delete(claims).where(claims.c.holder == self._id))


def release_orphans(tx: Transaction) -> None:
    """A terminal that was killed on this machine need not wait for its claim to expire."""
    for holder in tx.connection.scalars(
        select(claims.c.holder).where(claims.c.member == tx.corpus.me.id)
    ).all():
        _, pid, machine = holder.split(" ", 2)
        if machine == platform.node() and not _running(int(pid)):
            tx.execute(delete(claims).where(claims.c.holder == holder))


def _running(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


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
