"""Finds the sides that wait for a member, and records those that someone passes on.

annotation/queue.py decides in which order they are offered.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, false, func, select, update

from corpus.fields.conditions import Condition
from corpus.records.holding import find_held_sides, is_among, not_restricted
from corpus.records.query import select_sides
from corpus.records.side_search import is_done
from corpus.records.visits import WAITING, ClaimHolder, Stage
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import Query
from corpus.store.roster import Member
from corpus.store.tables import passes, side_annotators, sides


class DatedSide(NamedTuple):
    side: str
    speaker: str | None
    start: int | None


@dataclass(frozen=True)
class Unavailable:
    """How many waiting sides a member is not offered, by reason. `passed_on` is by the guessed language."""

    maybe_restricted: int
    claimed: int
    own_work: int
    passed_on: Counter[str | None]


class WaitingSides:
    """The sides that wait at a stage and meet the conditions, as one member sees them in one view of the database.

    A side is available unless it is held, passed away from them, or their own work. It is on offer if nobody else
    has it open either, and it is not the one to be left out. A usable side has speech, and is of the wanted length.
    A group is a number's sides on the first pass, and a speaker's on the second.
    """

    def __init__(
        self,
        corpus: Corpus,
        connection: Connection,
        stage: Stage,
        conditions: Sequence[Condition],
        holder: ClaimHolder,
        leaving_out: str | None = None,
    ) -> None:
        self._corpus = corpus
        self._connection = connection
        self._stage = stage
        self._conditions = conditions
        self._group = sides.c.number if stage == "annotate" else sides.c.speaker

        guesses = set(connection.scalars(select(passes.c.language).distinct())) - {None, ""}
        spoken = {guess for guess in guesses if speaks(corpus.me, guess)}
        passed = select(passes.c.side).where(passes.c.stage == stage)
        not_for_me = (passes.c.member == corpus.me.id) | passes.c.language.in_(guesses - spoken)
        self._passed_to_me = sides.c.id.in_(passed.where(passes.c.language.in_(spoken)))
        self._passed_away = sides.c.id.in_(passed.where(not_for_me))

        self._own_work: ColumnElement[bool] = false()
        if stage == "verify" and not corpus.settings.solo:
            mine = select(side_annotators.c.side).where(side_annotators.c.member == corpus.me.id)
            self._own_work = sides.c.id.in_(mine)
        self._held = is_among(find_held_sides(connection))
        self._claimed = sides.c.id.in_(holder.select_others_claims())
        self._available = ~self._held & ~self._passed_away & ~self._own_work
        self._on_offer = self._available & ~self._claimed & (sides.c.id != (leaving_out or ""))
        wanted_length = sides.c.seconds.between(corpus.settings.min_seconds, corpus.settings.max_seconds)
        self._usable = wanted_length & (sides.c.net_seconds > 0)

    def find_side(self, side: str) -> str | None:
        return self._find_first(sides.c.id == side)

    def find_returned(self) -> str | None:
        """Finds a side that a verifier returned, and by preference one of this member's."""
        return self._find_first(
            sides.c.returned, order=sides.c.annotator.is_distinct_from(self._corpus.me.id)
        )

    def find_passed_to_me(self) -> str | None:
        """Finds a usable side that was passed on in a language that this member speaks."""
        return self._find_first(self._passed_to_me, self._usable, order=self._group)

    def find_usable(self, without_group: bool = False) -> str | None:
        if without_group:
            return self._find_first(self._usable, self._group.is_(None))
        return self._find_first(self._usable)

    def find_any(self, with_speech: bool = False) -> str | None:
        return self._find_first(sides.c.net_seconds > 0) if with_speech else self._find_first()

    def read_group(self, side: str) -> str | None:
        group: str | None = self._connection.scalar(select(self._group).where(sides.c.id == side))
        return group

    def find_claimed_groups(self) -> set[str]:
        """Finds the groups of which someone else has a side open."""
        return set(self._connection.scalars(select(self._group).where(self._claimed)))

    def list_on_offer(self, group: str, usable_only: bool) -> list[DatedSide]:
        query = self._select(*DatedSide._fields).where(self._on_offer, self._group == group)
        if usable_only:
            query = query.where(self._usable)
        return [DatedSide(*row) for row in self._connection.execute(query)]

    def list_done(self, number: str) -> list[DatedSide]:
        """Lists the finished sides, on any number, of the speakers who have one on this number."""
        speakers = select(sides.c.speaker).where(sides.c.number == number, is_done())
        return self._list_dated(sides.c.speaker.in_(speakers), is_done())

    def list_in_group(self, group: str, side: str) -> list[DatedSide]:
        """Lists this one side if it is in the group, whatever its state."""
        return self._list_dated(sides.c.id == side, self._group == group)

    def count_usable_by_number(self) -> dict[str, int]:
        """Counts the available, usable sides of each number."""
        query = self._select("number").where(self._available, self._usable, sides.c.number.is_not(None))
        return dict(self._connection.execute(query.add_columns(func.count()).group_by(sides.c.number)).all())

    def count_done_by_number(self) -> Sequence[tuple[str | None, str, int]]:
        """Gives a number, a speaker, and a count of their finished sides on it. A pair may have several counts."""
        query = select(sides.c.number, sides.c.speaker, func.count()).where(is_done())
        query = query.group_by(sides.c.number, sides.c.state, sides.c.speaker)  # As the queue's index is.
        return self._connection.execute(query).all()

    def list_speakers(self) -> list[tuple[str, str | None]]:
        """Lists the speaker and the language of each available side."""
        rows = self._connection.execute(self._select("speaker", "language").where(self._available))
        return [(speaker, language) for speaker, language in rows]

    def count_unavailable(self) -> Unavailable:
        def count(*where: ColumnElement[bool]) -> int:
            query = self._select("side").where(*where)
            return self._connection.scalar(query.with_only_columns(func.count())) or 0

        passed_away = self._select("side").where(~self._held, self._passed_away)
        guesses = select(passes.c.side, passes.c.language).distinct()
        guesses = guesses.where(passes.c.stage == self._stage, passes.c.side.in_(passed_away))
        return Unavailable(
            maybe_restricted=count(self._held),
            claimed=count(~self._held, self._claimed),
            own_work=count(~self._held, self._own_work),
            passed_on=Counter(row.language for row in self._connection.execute(guesses)),
        )

    def _select(self, *columns: str) -> Query:
        query = select_sides(self._corpus, self._conditions, columns)
        return query.where(sides.c.state == WAITING[self._stage], not_restricted())

    def _list_dated(self, *where: ColumnElement[bool]) -> list[DatedSide]:
        query = select_sides(self._corpus, columns=DatedSide._fields).where(*where)
        return [DatedSide(*row) for row in self._connection.execute(query)]

    def _find_first(self, *where: ColumnElement[bool], order: ColumnElement[Any] | None = None) -> str | None:
        query = self._select("side").where(self._on_offer, *where).order_by(order)
        return self._connection.scalars(query.limit(1)).first()


def speaks(member: Member, language: str) -> bool:
    """Tells whether the member speaks a language. Any variety will do, and a mix takes all of its languages."""
    return _extract_codes([language]) <= _extract_codes(member.languages)


def pass_on(tx: Transaction, stage: Stage, side: str, language: str | None, whole_number: bool) -> int:
    """Passes on a side, or all the waiting sides of its number, with a guess at the language. Gives how many."""
    number = tx.connection.scalar(select(sides.c.number).where(sides.c.id == side))
    chosen = {side}
    if whole_number and number:
        waiting = select(sides.c.id).where(sides.c.number == number, sides.c.state == WAITING[stage])
        chosen.update(tx.connection.scalars(waiting))
    me = tx.corpus.me.id
    at_stage = passes.c.stage == stage
    tx.execute_among(delete(passes).where(at_stage, passes.c.member == me), passes.c.side, chosen)
    tx.execute_among(update(passes).where(at_stage).values(language=language), passes.c.side, chosen)
    tx.insert(passes, ({"side": id, "member": me, "stage": stage, "language": language} for id in chosen))
    tx.log("pass", {"stage": stage}, sorted(chosen))
    return len(chosen)


def read_guessed_language(connection: Connection, side: str, stage: Stage) -> str | None:
    query = select(passes.c.language).where(passes.c.side == side, passes.c.stage == stage)
    return connection.scalars(query).first()


def _extract_codes(languages: Iterable[str]) -> set[str]:
    """Gives "nld" and "tur" for "nld-t+tur"."""
    return {part.split("-")[0] for language in languages for part in language.split("+")}
