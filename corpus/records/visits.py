"""Records who has a side open, where a member left a side, and what they have heard of it."""

import os
import platform
import secrets
import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, delete, func, select

from corpus.audio.spans import Range
from corpus.errors import Stale
from corpus.records.holding import not_restricted
from corpus.records.recording_rows import pack_ranges, unpack_ranges
from corpus.store.corpus import Corpus, Transaction
from corpus.store.tables import claims, members, sides, visits

Stage = Literal["annotate", "verify"]

WAITING: dict[Stage, str] = {"annotate": "new", "verify": "annotated"}
"""The state of the sides that each stage works on."""

_RECENT_VISITS = 100


@dataclass
class Visit:
    """A member's work on a side at one stage. `outcome` ended it: a step, "pass", or "move" to another speaker."""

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
        tx.execute(delete(visits).where(_is_by(self.member, self.stage), visits.c.side == self.side))
        tx.insert(visits, [{**vars(self), "heard": pack_ranges(self.heard), "time": time.time()}])


class ClaimHolder:
    """Keeps others out of the side that a session has open. It holds one at most, but a member may run several."""

    def __init__(self) -> None:
        self._id = f"{secrets.token_hex(4)} {os.getpid()} {platform.node()}"

    def select_others_claims(self) -> Select[str]:
        return select(claims.c.side).where(claims.c.holder != self._id, claims.c.expires > time.time())

    def claim(self, tx: Transaction, side: str) -> None:
        """Takes or renews the claim, in place of any other of this holder's."""
        if not tx.execute(select(sides.c.id).where(sides.c.id == side, not_restricted())).first():
            raise Stale(f"Side {side} has been erased, withdrawn or restricted. Nothing was changed.")
        query = (
            self.select_others_claims().where(claims.c.side == side).add_columns(members.c.name).join(members)
        )
        rival = tx.execute(query).first()
        if rival:
            raise Stale(f"{rival.name} has side {side} open. Nothing was changed.")
        tx.execute(delete(claims).where((claims.c.side == side) | (claims.c.holder == self._id)))
        expires = time.time() + 60 * tx.corpus.settings.claim_minutes
        tx.insert(claims, [{"side": side, "member": tx.corpus.me.id, "holder": self._id, "expires": expires}])

    def release(self, tx: Transaction) -> None:
        tx.execute(delete(claims).where(claims.c.holder == self._id))


class Verifications(NamedTuple):
    """How many visits of verifiers have ended, and in how many of them the verifier did each thing."""

    total: int
    changed_speaker: int
    added_span: int
    returned: int
    discarded: int


def release_orphans(tx: Transaction) -> None:
    """Releases this member's claims whose program was killed on this machine. They need not wait to expire."""
    holders = tx.connection.scalars(select(claims.c.holder).where(claims.c.member == tx.corpus.me.id)).all()
    for holder in holders:
        _, pid, machine = holder.split(" ", 2)
        if machine == platform.node() and not _is_running(int(pid)):
            tx.delete(claims.c.holder, [holder])


def load_last_visit(
    connection: Connection, member: str, stage: Stage, side: str | None = None
) -> Visit | None:
    """Loads the member's visit to this side, or else their latest to any."""
    query = select(visits).where(_is_by(member, stage))
    query = query.where(visits.c.side == side) if side else query.order_by(visits.c.time.desc()).limit(1)
    row = connection.execute(query).first()
    if row is None:
        return None
    stored = row._asdict()
    stored["heard"] = unpack_ranges(row.heard)
    del stored["time"]
    return Visit(**stored)


def list_recent_languages(corpus: Corpus, connection: Connection, stage: Stage) -> list[str]:
    """Lists the language of each side that this member had open lately, the latest first."""
    labels = corpus.labels.side
    query = select(labels.c.language).join_from(visits, labels, labels.c.id == visits.c.side)
    query = query.where(_is_by(corpus.me.id, stage)).order_by(visits.c.time.desc()).limit(_RECENT_VISITS)
    return [language for language in connection.scalars(query) if language]


def count_verifications(connection: Connection) -> Verifications:
    query = select(
        func.count(),
        func.count().filter(visits.c.changed_speaker),
        func.count().filter(visits.c.added_span),
        func.count().filter(visits.c.outcome == "return"),
        func.count().filter(visits.c.outcome == "discard"),
    )
    ended = query.where(visits.c.stage == "verify", visits.c.outcome != "pass")
    return Verifications(*connection.execute(ended).one())


def _is_by(member: str, stage: Stage) -> ColumnElement[bool]:
    return (visits.c.member == member) & (visits.c.stage == stage)


def _is_running(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)
