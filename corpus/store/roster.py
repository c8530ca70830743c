"""Reads who is a member, and which keys are the corpus's: only what a manager signed, back to the founder."""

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
    """Something that a member may do. Its value is the roles that may."""

    READ = ROLES
    ANNOTATE = ("manager", "annotator")
    RELEASE = ("manager", "analyst")
    MANAGE = ("manager",)


@dataclass(frozen=True)
class Member:
    """A person in the corpus. One who was removed has no role."""

    id: str
    name: str
    role: Role | None
    languages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Membership:
    """A member's place on a roster. `name` is a digest, since names stay outside the log's chain."""

    key: PublicKey
    role: Role
    name: str


@dataclass(frozen=True)
class Roster:
    """The members and keys after one log entry.

    `founding` is what `init` fixed. `keys` has a fingerprint for each generation of each key.
    """

    founding: Mapping[str, Any]
    memberships: Mapping[str, Membership] = field(default_factory=dict)
    keys: Mapping[KeyName, Mapping[int, str]] = field(default_factory=dict)
    sealed: bool = False
    seq: int = 0
    hash: str = ""

    def allows(self, member: str, right: Right) -> bool:
        return member in self.memberships and self.memberships[member].role in right.value

    def as_details(self) -> dict[str, Any]:
        return {
            "founding": self.founding,
            "seats": [[str(one.key), one.role, one.name] for one in self.memberships.values()],
            "keys": self.keys,
            "sealed": self.sealed,
            "after": self.hash,
        }


@dataclass(frozen=True)
class RosterHistory:
    """Every roster that the corpus has had, oldest first."""

    rosters: tuple[Roster, ...]

    @property
    def current(self) -> Roster:
        return self.rosters[-1]

    def vouches(self, entry: Entry, right: Right = Right.READ) -> bool:
        """Tells whether the entry is signed by someone who had that right at the time."""
        earlier = bisect_left(self.rosters, entry.seq, key=lambda roster: roster.seq)
        roster = self.rosters[max(0, earlier - 1)]  # the first entry is signed under its own roster
        return roster.allows(entry.member, right) and entry.is_signed_by(roster.memberships[entry.member].key)


def digest_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def read_history(connection: Connection) -> RosterHistory:
    """Reads the rosters from the log, and proves each from the one before it."""
    rosters: list[Roster] = []
    for entry in read_entries(connection, tables.log.c.action.in_(ACTIONS)):
        try:
            roster = _parse_roster(entry)
            sound = _follows(roster, entry, rosters[-1] if rosters else None)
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


def pin_roster(identity: Identity, folder: Path, history: RosterHistory, anew: bool = False) -> None:
    """Trusts the founder on first use, and from then on only rosters that continue the last one seen.

    What was seen is kept beside the identity file, so a swapped or wound-back database gains nothing.
    """
    if identity.path is None:
        return
    pins = identity.path.with_name(identity.path.name + ".pins")
    corpus = history.current.founding["id"]
    founder = history.current.founding["founder"]
    # By place as well as by id: a forger would choose a new id.
    for subject, last in ((corpus, history.rosters[0]), (folder.resolve(), history.current)):
        path = pins / hashlib.sha256(str(subject).encode(errors="replace")).hexdigest()[:32]
        seen = [founder, corpus, last.hash]
        pinned = path.read_text().split() if path.exists() else []
        if pinned == seen:
            continue
        if pinned and not anew:
            remedy = f"If a manager confirms that it was restored or replaced, delete {path} and try again."
            pinned_founder, pinned_corpus, pinned_roster = pinned
            if pinned_founder != founder:
                raise Damaged(f"This corpus has another founder than when you last opened it. {remedy}")
            if pinned_corpus == corpus and pinned_roster not in (roster.hash for roster in history.rosters):
                raise Damaged(f"A change of members that you have seen is gone from this corpus. {remedy}")
        pins.mkdir(mode=0o700, exist_ok=True)
        with whole_file(path) as partial:
            partial.write_text(" ".join(seen))


def list_members(connection: Connection, history: RosterHistory) -> list[Member]:
    """Lists everyone who is or was on a signed roster. Other rows of the table are nobody."""
    ever = {id for roster in history.rosters for id in roster.memberships}
    roles = {id: membership.role for id, membership in history.current.memberships.items()}
    rows = connection.execute(select(tables.members).order_by(tables.members.c.name))
    return [
        Member(row.id, row.name, roles.get(row.id), tuple(row.languages.split()))
        for row in rows
        if row.id in ever
    ]


def wrapping_context(roster: Roster, name: KeyName, generation: int) -> str:
    """Gives the context under which a key is wrapped to a member."""
    return to_canonical_json(["forensic-corpus key", roster.founding["id"], name, generation])


def _parse_roster(entry: Entry) -> Roster:
    facts = entry.facts["roster"]
    memberships = [Membership(PublicKey.parse(key), role, name) for key, role, name in facts["seats"]]
    keys = {}
    for name, fingerprints in facts["keys"].items():
        keys[name] = {int(generation): fingerprint for generation, fingerprint in fingerprints.items()}
    by_id = {membership.key.id: membership for membership in memberships}
    return Roster(facts["founding"], by_id, keys, facts["sealed"], entry.seq, entry.hash)


def _follows(roster: Roster, entry: Entry, before: Roster | None) -> bool:
    """Tells whether a manager of the roster before signed this one as the next. The founder signs the first."""
    after = entry.facts["roster"]["after"]
    if before is None:
        in_order = after == "" and roster.founding["founder"] == entry.member
    else:
        in_order = after == before.hash and roster.founding == before.founding
    return in_order and RosterHistory((before or roster,)).vouches(entry, Right.MANAGE)
