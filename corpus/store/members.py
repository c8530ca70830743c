"""Adds, changes and removes members, and hands out the keys that go with their roles."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlalchemy import Connection, delete, insert, update

from corpus.errors import BadInput, NotAllowed, did_you_mean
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
    member = Member(key.id, parse_member_name(name), role, _languages(languages))
    with corpus.write(Right.MANAGE) as tx:
        for other in list_members(tx.connection, corpus.history):
            if other == member:
                return member
            if other.id == member.id and other.role:
                raise BadInput(f"That key is already {other.name}'s. `corpus member change` changes a role.")
            if other.id != member.id and other.name.casefold() == member.name.casefold():
                raise BadInput(f'The log already knows someone as "{other.name}". Choose another name.')
        seats = {**corpus.history.current.seats, member.id: save_member(tx.connection, member, key)}
        sign_roster(tx, "member add", {"member": member.id, "role": role}, seats)
    return member


def change_member(
    corpus: Corpus, name: str, role: Role | None = None, languages: Iterable[str] | None = None
) -> Member:
    with corpus.write(Right.MANAGE) as tx:
        old = _named(tx, name)
        if old.role is None:
            raise BadInput(f"{old.name} was removed. `corpus member add` brings them back.")
        spoken = old.languages if languages is None else _languages(languages)
        member = replace(old, role=role or old.role, languages=spoken)
        if member != old:
            seats = dict(corpus.history.current.seats)
            seats[member.id] = save_member(tx.connection, member, seats[member.id].key)
            sign_roster(tx, "member change", {"member": member.id, "role": member.role}, seats)
    return member


def remove_member(corpus: Corpus, name: str) -> Member:
    with corpus.write(Right.MANAGE) as tx:
        member = _named(tx, name)
        if member.role:
            seats = {id: seat for id, seat in corpus.history.current.seats.items() if id != member.id}
            sign_roster(tx, "member remove", {"member": member.id}, seats)
    return member


def save_member(connection: Connection, member: Member, key: PublicKey) -> Membership:
    """Writes the member's row. It counts once the seat is on a signed roster."""
    assert member.role
    row = {"name": member.name, "role": member.role, "key": str(key), "languages": " ".join(member.languages)}
    if not connection.execute(update(tables.members).where(tables.members.c.id == member.id), row).rowcount:
        connection.execute(insert(tables.members), {"id": member.id, **row})
    return Membership(key, member.role, digest_name(member.name))


def sign_roster(
    tx: Transaction,
    action: str,
    details: Mapping[str, object],
    seats: Mapping[str, Membership],
    seal: bool = False,
) -> None:
    """When someone loses a key, what is written afterwards is under new source and release keys."""
    old = tx.corpus.history.current
    if not any(seat.role == "manager" for seat in seats.values()):
        raise NotAllowed("That would leave the corpus without a manager. Add another manager first.")
    keys = {name: dict(generations) for name, generations in tx.corpus.keys.held.items()}
    if any(id not in seats or set(KEYS[s.role]) - set(KEYS[seats[id].role]) for id, s in old.seats.items()):
        for name in KEYS["annotator"]:
            keys[name][max(keys[name]) + 1] = new_key()
    if seal:  # a new source key, which has never opened anything, protects the reasons of later erasures
        keys = {"release": keys["release"], "source": {max(keys["source"]) + 1: new_key()}}
    roster = wrap_keys(tx.connection, replace(old, seats=seats, sealed=old.sealed or seal), keys)
    tx.execute(update(tables.members).where(tables.members.c.id.not_in(seats)).values(role=None))
    tx.log(action, {**details, "roster": roster.as_details()}, setup=True)


def wrap_keys(connection: Connection, roster: Roster, keys: Keys) -> Roster:
    """Wraps each key to the seats whose role holds it, and to nobody else."""
    connection.execute(delete(tables.wrapped_keys))
    rows = [
        {
            "member": id,
            "name": name,
            "generation": generation,
            "wrapped": seat.key.wrap(key, wrapping_context(roster, name, generation)),
        }
        for id, seat in roster.seats.items()
        for name in KEYS[seat.role]
        for generation, key in keys.get(name, {}).items()
    ]
    connection.execute(insert(tables.wrapped_keys), rows)
    marks = {name: {g: fingerprint(key) for g, key in held.items()} for name, held in keys.items()}
    return replace(roster, keys=marks)


def parse_member_name(name: str) -> str:
    if not 0 < len(name := " ".join(name.split())) <= 100 or not name.isprintable():
        raise BadInput("A member's name is 1 to 100 printable characters.")
    return name


def _languages(texts: Iterable[str]) -> tuple[str, ...]:
    from corpus.fields.values import parse_language

    return tuple(sorted({code for text in texts if text.strip() for code in parse_language(text).split("+")}))


def _named(tx: Transaction, name: str) -> Member:
    members = {member.name.casefold(): member for member in list_members(tx.connection, tx.corpus.history)}
    if (typed := " ".join(name.casefold().split())) not in members:
        raise BadInput(f'There is no member "{name}". {did_you_mean(name, members)}')
    return members[typed]
