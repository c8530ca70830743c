"""What an identity remembers of each corpus, so that a swapped or wound-back database gains nothing."""

import hashlib
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection, select

from corpus.disk import whole_file
from corpus.errors import BadInput, Damaged
from corpus.store import tables
from corpus.store.keys import Identity, KeyName, PublicKey
from corpus.store.log import Entry, read_entries, to_canonical_json

Role = Literal["manager", "annotator", "analyst"]

ROLES: tuple[Role, ...] = ("manager", "annotator", "analyst")
KEYS: dict[Role, tuple[KeyName, ...]] = {
    "manager": ("pseudonym", "source", "release"),
    "annotator": ("source", "release"),
    "analyst": ("release",),
}
# Each of these entries holds the whole roster after it.
ACTIONS = ("init", "member add", "member change", "member remove", "recovery key", "restore", "seal keys")


class Right(Enum):
    READ = ROLES
    ANNOTATE = ("manager", "annotator")
    RELEASE = ("manager", "analyst")
    MANAGE = ("manager",)


@dataclass(frozen=True)
class Membership:
    """`name` is a digest: names stay outside the chain."""

    key: PublicKey
    role: Role
    name: str


@dataclass(frozen=True)
class Roster:
    """`founding` is what `init` fixed. `keys` has a fingerprint for each generation of each key."""

    founding: Mapping[str, Any]
    seats: Mapping[str, Membership] = field(default_factory=dict)
    keys: Mapping[KeyName, Mapping[int, str]] = field(default_factory=dict)
    sealed: bool = False
    seq: int = 0
    hash: str = ""

    def allows(self, member: str, right: Right) -> bool:
        return member in self.seats and self.seats[member].role in right.value

    def as_details(self) -> dict[str, Any]:
        return {
            "founding": self.founding,
            "seats": [[str(seat.key), seat.role, seat.name] for seat in self.seats.values()],
            "keys": self.keys,
            "sealed": self.sealed,
            "after": self.hash,
        }


@dataclass(frozen=True)
class RosterHistory:
    rosters: tuple[Roster, ...]

    @property
    def current(self) -> Roster:
        return self.rosters[-1]

    def vouches(self, entry: Entry, right: Right = Right.READ) -> bool:
        """Whether the entry is signed by someone who had that right at the time."""
        roster = self.rosters[max(0, bisect_left(self.rosters, entry.seq, key=lambda r: r.seq) - 1)]
        return roster.allows(entry.member, right) and entry.is_signed_by(roster.seats[entry.member].key)


def digest_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def read_history(connection: Connection) -> RosterHistory:
    rosters: list[Roster] = []
    for entry in read_entries(connection, tables.log.c.action.in_(ACTIONS)):
        try:
            facts = entry.facts["roster"]
            roster = _roster(facts, entry)
            before = rosters[-1] if rosters else roster
            follows = (
                facts["after"] == (before.hash if rosters else "") and roster.founding == before.founding
            )
            founded = bool(rosters) or roster.founding["founder"] == entry.member
            sound = follows and founded and RosterHistory((before,)).vouches(entry, Right.MANAGE)
        except (ValueError, LookupError, TypeError, AttributeError, BadInput):
            sound = False
        if not sound:
            raise Damaged(
                f"Log entry {entry.seq} changes the members, but is not a manager's signed next step. "
                "The database was changed from outside. Restore a backup."
            )
        rosters.append(roster)
    if not rosters:
        raise Damaged("The log has lost its first entry, which names the founder. Restore a backup.")
    return RosterHistory(tuple(rosters))


def _roster(facts: Mapping[str, Any], entry: Entry) -> Roster:
    seats = [Membership(PublicKey.parse(key), role, name) for key, role, name in facts["seats"]]
    keys = {name: {int(g): mark for g, mark in marks.items()} for name, marks in facts["keys"].items()}
    by_id = {seat.key.id: seat for seat in seats}
    return Roster(facts["founding"], by_id, keys, facts["sealed"], entry.seq, entry.hash)


def pin_roster(identity: Identity, folder: Path, history: RosterHistory, anew: bool = False) -> None:
    """Trusts the founder on first use, and from then on only rosters that continue the last one seen."""
    if identity.path is None:
        return
    pins = identity.path.with_name(identity.path.name + ".pins")
    corpus, founder = history.current.founding["id"], history.current.founding["founder"]
    # By place as well as by id: a forger would choose a new id.
    for subject, last in ((corpus, history.rosters[0]), (folder.resolve(), history.current)):
        path = pins / hashlib.sha256(str(subject).encode(errors="replace")).hexdigest()[:32]
        seen = [founder, corpus, last.hash]
        pinned = path.read_text().split() if path.exists() else []
        if pinned == seen:
            continue
        if pinned and not anew:
            remedy = f"If a manager confirms that it was restored or replaced, delete {path} and try again."
            if pinned[0] != founder:
                raise Damaged(f"This corpus has another founder than when you last opened it. {remedy}")
            if pinned[1] == corpus and pinned[2] not in (roster.hash for roster in history.rosters):
                raise Damaged(f"A change of members that you have seen is gone from this corpus. {remedy}")
        pins.mkdir(mode=0o700, exist_ok=True)
        with whole_file(path) as partial:
            partial.write_text(" ".join(seen))


@dataclass(frozen=True)
class Member:
    """One who was removed has no role."""

    id: str
    name: str
    role: Role | None
    languages: tuple[str, ...] = ()


def list_members(connection: Connection, history: RosterHistory) -> list[Member]:
    """Everyone who is or was on the signed roster. Other rows of the table are nobody."""
    ever = {id for roster in history.rosters for id in roster.seats}
    seats = history.current.seats
    return [
        Member(
            row.id, row.name, seats[row.id].role if row.id in seats else None, tuple(row.languages.split())
        )
        for row in connection.execute(select(tables.members).order_by(tables.members.c.name))
        if row.id in ever
    ]


def wrapping_context(roster: Roster, name: KeyName, generation: int) -> str:
    return to_canonical_json(["forensic-corpus key", roster.founding["id"], name, generation])
