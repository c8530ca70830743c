"""Sides that someone passed on, and who speaks the language that they guessed."""

from collections.abc import Iterable

from sqlalchemy import Connection, Select, delete, select, update

from corpus.records.visits import WAITING, Stage
from corpus.store.corpus import Transaction
from corpus.store.database import batches
from corpus.store.roster import Member
from corpus.store.tables import passes, sides


def speaks(member: Member, language: str) -> bool:
    """Any variety will do; a mix takes all of its languages."""
    return _codes([language]) <= _codes(member.languages)


def pass_on(tx: Transaction, stage: Stage, side: str, language: str | None, whole_number: bool) -> int:
    """Gives the number of sides passed on."""
    number = tx.connection.scalar(select(sides.c.number).where(sides.c.id == side))
    chosen = {side}
    if whole_number and number:
        waiting = select(sides.c.id).where(sides.c.number == number, sides.c.state == WAITING[stage])
        chosen.update(tx.connection.scalars(waiting))
    me = tx.corpus.me.id
    for batch in batches(chosen):
        these = passes.c.side.in_(batch) & (passes.c.stage == stage)
        tx.execute(delete(passes).where(these, passes.c.member == me))
        tx.execute(update(passes).where(these).values(language=language))
    tx.insert(passes, ({"side": id, "member": me, "stage": stage, "language": language} for id in chosen))
    tx.log("pass", {"stage": stage}, sorted(chosen))
    return len(chosen)


def guessed_language(connection: Connection, side: str, stage: Stage) -> str | None:
    query = select(passes.c.language).where(passes.c.side == side, passes.c.stage == stage)
    return connection.scalars(query).first()


def passed_to(connection: Connection, member: Member, stage: Stage) -> Select[str]:
    """The sides that were passed on in a language that this member speaks."""
    spoken = [guess for guess in _guesses(connection) if speaks(member, guess)]
    return select(passes.c.side).where(passes.c.stage == stage, passes.c.language.in_(spoken))


def passed_away(connection: Connection, member: Member, stage: Stage) -> Select[str]:
    """The sides that this member passed on, or that wait for a language which they do not speak."""
    foreign = [guess for guess in _guesses(connection) if not speaks(member, guess)]
    unwanted = (passes.c.member == member.id) | passes.c.language.in_(foreign)
    return select(passes.c.side).where(passes.c.stage == stage, unwanted)


def _guesses(connection: Connection) -> list[str]:
    return [guess for guess in connection.scalars(select(passes.c.language).distinct()) if guess]


def _codes(languages: Iterable[str]) -> set[str]:
    return {part.split("-")[0] for language in languages for part in language.split("+")}
