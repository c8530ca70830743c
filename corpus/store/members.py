"""Adds, changes and removes members, and hands out the keys that go with their roles."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlalchemy import Connection, delete, insert, update

from corpus.errors import BadInput, NotAllowed, did_you_mean
from corpus.fields.values import parse_language
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.keys import KeyName, PublicKey, fingerprint, new_key
from corpus.store.roster import (
    KEYS,
    Member,
    Membership,
    Right,
    Role,
    Roster,
    digest_name,
    list_members,
    wrapping_context,
)

Keys = Mapping[KeyName, Mapping[int, bytes]]


def add_member(
    corpus: Corpus, name: str, role: Role, key: PublicKey, languages: Iterable[str] = ()
) -> Member:
    member = Member(key.id, parse_member_name(name), role, _parse_languages(languages))
    with corpus.write(Right.MANAGE) as tx:
        for other in list_members(tx.connection, corpus.history):
            if other == member:
                return member
            if other.id == member.id and other.role:
                raise BadInput(f"That key is already {other.name}'s. `corpus member change` changes a role.")
            if other.id != member.id and other.name.casefold() == member.name.casefold():
                raise BadInput(f'The log already knows someone as "{other.name}". Choose another name.')
        memberships = {
            **corpus.history.current.memberships,
            member.id: save_member(tx.connection, member, key),
        }
        sign_roster(tx, "member add", {"member": member.id, "role": role}, memberships)
    return member


def change_member(
    corpus: Corpus, name: str, role: Role | None = None, languages: Iterable[str] | None = None
) -> Member:
    with corpus.write(Right.MANAGE) as tx:
        old = _find_member(tx, name)
        if old.role is None:
            raise BadInput(f"{old.name} was removed. `corpus member add` brings them back.")
        spoken = old.languages if languages is None else _parse_languages(languages)
        member = replace(old, role=role or old.role, languages=spoken)
        if member != old:
            memberships = dict(corpus.history.current.memberships)
            memberships[member.id] = save_member(tx.connection, member, memberships[member.id].key)
            sign_roster(tx, "member change", {"member": member.id, "role": member.role}, memberships)
    return member


def remove_member(corpus: Corpus, name: str) -> Member:
    with corpus.write(Right.MANAGE) as tx:
        member = _find_member(tx, name)
        if member.role:
            memberships = {
                id: membership
                for id, membership in corpus.history.current.memberships.items()
                if id != member.id
            }
            sign_roster(tx, "member remove", {"member": member.id}, memberships)
    return member


def save_member(connection: Connection, member: Member, key: PublicKey) -> Membership:
    """Writes the member's row. It counts once the membership is on a signed roster."""
    assert member.role
    row = {"name": member.name, "role": member.role, "key": str(key), "languages": " ".join(member.languages)}
    updated = connection.execute(update(tables.members).where(tables.members.c.id == member.id), row)
    if updated.rowcount == 0:
        connection.execute(insert(tables.members), {"id": member.id, **row})
    return Membership(key, member.role, digest_name(member.name))


def sign_roster(
    tx: Transaction,
    action: str,
    details: Mapping[str, object],
    memberships: Mapping[str, Membership],
    seal: bool = False,
) -> None:
    """Logs a new roster. When someone loses a key, what is written afterwards is under new ones."""
    old = tx.corpus.history.current
    if not any(membership.role == "manager" for membership in memberships.values()):
        raise NotAllowed("That would leave the corpus without a manager. Add another manager first.")
    keys = {name: dict(generations) for name, generations in tx.corpus.keys.held.items()}
    if any(_loses_a_key(before, memberships.get(id)) for id, before in old.memberships.items()):
        for name in (
            "source",
            "release",
        ):  # The pseudonym key stays, or equal numbers would no longer be equal.
            keys[name][max(keys[name]) + 1] = new_key()
    if seal:  # A new source key, which has never opened anything, protects the reasons of later erasures.
        keys = {"release": keys["release"], "source": {max(keys["source"]) + 1: new_key()}}
    roster = wrap_keys(tx.connection, replace(old, memberships=memberships, sealed=old.sealed or seal), keys)
    tx.execute(update(tables.members).where(tables.members.c.id.not_in(memberships)).values(role=None))
    tx.log(action, {**details, "roster": roster.as_details()}, setup=True)


def wrap_keys(connection: Connection, roster: Roster, keys: Keys) -> Roster:
    """Wraps each key to the members whose role holds it, and to nobody else. Gives the roster with these keys."""
    rows = []
    for id, membership in roster.memberships.items():
        for name in KEYS[membership.role]:
            for generation, key in keys.get(name, {}).items():
                wrapped = membership.key.wrap(key, wrapping_context(roster, name, generation))
                rows.append({"member": id, "name": name, "generation": generation, "wrapped": wrapped})
    connection.execute(delete(tables.wrapped_keys))
    connection.execute(insert(tables.wrapped_keys), rows)
    fingerprints = {name: {number: fingerprint(key) for number, key in keys[name].items()} for name in keys}
    return replace(roster, keys=fingerprints)


def parse_member_name(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise BadInput("A member's name is 1 to 100 printable characters.")
    return name


def _loses_a_key(before: Membership, after: Membership | None) -> bool:
    return after is None or not set(KEYS[before.role]) <= set(KEYS[after.role])


def _parse_languages(texts: Iterable[str]) -> tuple[str, ...]:
    mixes = [parse_language(text) for text in texts if text.strip()]
    return tuple(sorted({language for mix in mixes for language in mix.split("+")}))


def _find_member(tx: Transaction, name: str) -> Member:
    members = {member.name.casefold(): member for member in list_members(tx.connection, tx.corpus.history)}
    typed = " ".join(name.casefold().split())
    if typed not in members:
        raise BadInput(f'There is no member "{name}". {did_you_mean(name, members)}')
    return members[typed]
