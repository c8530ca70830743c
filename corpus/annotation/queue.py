"""Which side comes next. The method is that of NFI-FRITS (van der Vloed et al. 2014, section 2.2)."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from corpus.errors import count
from corpus.fields.conditions import Condition
from corpus.records.holding import held_sides, is_among, not_restricted
from corpus.records.query import select_sides
from corpus.records.queue import passed_away, passed_to, speaks
from corpus.records.side_search import to_local_time
from corpus.records.visits import WAITING, ClaimHolder, Stage, last_visit
from corpus.store.corpus import Corpus
from corpus.store.tables import passes, recordings, side_annotators, sides

Query = Select[*tuple[Any, ...]]

_RANKING_SECONDS = 60
_DONE = sides.c.state.in_(("annotated", "verified"))


class Queue:
    """It only looks. A group is a number's sides on the first pass, and a speaker's on the second."""

    def __init__(
        self, corpus: Corpus, stage: Stage, conditions: Sequence[Condition], holder: ClaimHolder
    ) -> None:
        self._corpus, self._stage, self._conditions, self._holder = corpus, stage, conditions, holder
        self._group = sides.c.number if stage == "annotate" else sides.c.speaker
        self._held = is_among(())  # sides that may be a restricted speaker's, found anew for each choice
        self._ranked: list[str] = []
        self._ranked_at = -float("inf")

    def choose(self, connection: Connection, after: str | None = None) -> str | None:
        """With `after`, what would come next if that side were finished now."""
        self._held = is_among(held_sides(connection))
        return next((side for side in self._candidates(connection, after) if side), None)

    def why_empty(self, connection: Connection) -> list[str]:
        def among(query: Query, *where: ColumnElement[bool]) -> int:
            return connection.scalar(query.with_only_columns(func.count()).where(*where)) or 0

        if self._corpus.sealed:
            return ["This corpus is sealed. Open a side from the list to zero a span that was found later."]
        waiting, verb = self._waiting(), {"annotate": "annotated", "verify": "verified"}[self._stage]
        reasons = []
        held = is_among(held_sides(connection))
        if doubtful := among(waiting, held):
            reasons.append(
                f"Held, since they may be a restricted speaker's: {count(doubtful, 'side')}. "
                "To hear who it is, type `held` in the list of sides."
            )
        waiting = waiting.where(~held)
        if claimed := among(waiting, sides.c.id.in_(self._holder.held_by_others())):
            reasons.append(f"Held by others at the moment: {count(claimed, 'side')}.")
        if own := among(waiting, sides.c.id.in_(self._own_work())):
            reasons.append(f"Your own work, which someone else must verify: {count(own, 'side')}.")
        away = waiting.where(sides.c.id.in_(passed_away(connection, self._corpus.me, self._stage)))
        guesses = select(passes.c.side, passes.c.language).where(passes.c.stage == self._stage).distinct()
        languages = Counter(
            row.language for row in connection.execute(guesses.where(passes.c.side.in_(away)))
        )
        for language, number in languages.most_common():
            who = f"someone who speaks {language}" if language else "someone else"
            reasons.append(f"Passed on, and waiting for {who}: {count(number, 'side')}.")
        if reasons:
            return reasons
        everything = select(sides.c.id).select_from(sides).where(not_restricted())
        if others := among(everything, sides.c.state == WAITING[self._stage]):
            return [f"No waiting side matches --where. Without it: {count(others, 'side')}."]
        if not among(everything):
            return ["The corpus has no sides yet. A data manager brings calls in with `corpus ingest`."]
        if new := among(everything, sides.c.state == "new"):
            return [f"Every annotated side is verified. Still to be annotated: {count(new, 'side')}."]
        return [f"All done: every side is {verb} or discarded."]

    def _candidates(self, connection: Connection, after: str | None) -> Iterator[str | None]:
        def first(*where: ColumnElement[bool], order: Any = None) -> str | None:
            return connection.scalars(offered.where(*where).order_by(order).limit(1)).first()

        me = self._corpus.me
        offered = self._mine(connection).where(
            sides.c.id.not_in(self._holder.held_by_others()), sides.c.id != (after or "")
        )
        last = last_visit(connection, me.id, self._stage)
        if last and last.outcome is None:
            yield first(sides.c.id == last.side)
        if self._stage == "annotate":
            yield first(sides.c.returned == True, order=case((sides.c.annotator == me.id, 0), else_=1))  # noqa: E712
        usable = self._usable()
        if last and (group := connection.scalar(select(self._group).where(sides.c.id == last.side))):
            yield self._within(connection, offered, group, after)
        yield first(sides.c.id.in_(passed_to(connection, me, self._stage)), usable, order=self._group)
        busy = set(
            connection.scalars(select(self._group).where(sides.c.id.in_(self._holder.held_by_others())))
        )
        for group in self._ranking(connection):
            if group in busy:
                continue
            yield self._within(connection, offered, group, after)
            if not after:
                self._ranked.remove(group)
        yield first(self._group.is_(None), usable)
        yield first(usable)
        yield first(sides.c.net_seconds > 0)
        yield first()

    def _within(self, connection: Connection, offered: Query, group: str, after: str | None) -> str | None:
        """The group's next side: none once its speaker has enough, and on a new day if there is one."""
        done: Sequence[int | None] = []
        if self._stage == "annotate":
            offered = offered.where(self._usable())
            speakers = select(sides.c.speaker).where(self._group == group, _DONE)
            theirs = select(sides.c.speaker, recordings.c.start).join(recordings)
            rows = connection.execute(theirs.where(sides.c.speaker.in_(speakers), _DONE)).all()
            pending = connection.execute(theirs.where(sides.c.id == after, self._group == group)).all()
            most = max(Counter(row.speaker for row in rows).values(), default=0)
            if most + len(pending) >= self._corpus.settings.sides_per_speaker:
                return None
            done = [row.start for row in (*rows, *pending)]
        call = recordings.alias()
        starts = offered.add_columns(call.c.start).join(call, call.c.id == sides.c.recording)
        days = Counter(map(self._day, done))
        found = connection.execute(starts.where(self._group == group)).all()
        best = min(
            found, key=lambda row: (days[self._day(row.start)], row.start or 0, row.side), default=None
        )
        return best.side if best else None

    def _ranking(self, connection: Connection) -> list[str]:
        """Working it out reads every side, so it is kept until it is used up."""
        if not self._ranked and time.monotonic() - self._ranked_at > _RANKING_SECONDS:
            ranked = self._numbers(connection) if self._stage == "annotate" else self._speakers(connection)
            self._ranked, self._ranked_at = ranked, time.monotonic()
        return list(self._ranked)

    def _numbers(self, connection: Connection) -> list[str]:
        """Speakers who were begun come first, then the numbers that can bring a speaker closest to enough."""
        ready = self._mine(connection).where(self._usable(), sides.c.number.is_not(None))
        waiting = connection.execute(
            ready.with_only_columns(sides.c.number, func.count()).group_by(sides.c.number)
        )
        done = select(sides.c.number, sides.c.speaker, func.count()).where(_DONE)
        pairs = connection.execute(done.group_by(sides.c.number, sides.c.state, sides.c.speaker)).all()
        sides_of: dict[str, int] = {}
        for _, speaker, number_of_sides in pairs:
            sides_of[speaker] = sides_of.get(speaker, 0) + number_of_sides
        has: dict[str, int] = {}
        for number, speaker, _ in pairs:
            has[number] = max(has.get(number, 0), sides_of[speaker])
        enough = self._corpus.settings.sides_per_speaker
        order = [
            (not begun, -min(begun + more, enough), number)
            for number, more in waiting
            if (begun := has.get(number, 0)) < enough
        ]
        return [number for *_, number in sorted(order)]

    def _speakers(self, connection: Connection) -> list[str]:
        """Those in a language that the verifier speaks come first, then those with most sides waiting."""
        rows = connection.execute(self._mine(connection, ("speaker", "language"))).all()
        spoken = {
            language for language in {row[1] for row in rows} if speaks(self._corpus.me, language or "")
        }
        waits = Counter(speaker for speaker, _ in rows)
        familiar = {speaker for speaker, language in rows if language in spoken}
        return sorted(waits, key=lambda speaker: (speaker not in familiar, -waits[speaker], speaker))

    def _mine(self, connection: Connection, columns: Sequence[str] = ("side",)) -> Query:
        away = passed_away(connection, self._corpus.me, self._stage)
        free = self._waiting(columns).where(~self._held)
        return free.where(sides.c.id.not_in(away), sides.c.id.not_in(self._own_work()))

    def _waiting(self, columns: Sequence[str] = ("side",)) -> Query:
        query = select_sides(self._corpus, self._conditions, columns)
        return query.where(sides.c.state == WAITING[self._stage], not_restricted())

    def _usable(self) -> ColumnElement[bool]:
        settings = self._corpus.settings
        return sides.c.seconds.between(settings.min_seconds, settings.max_seconds) & (sides.c.net_seconds > 0)

    def _own_work(self) -> Any:
        if self._stage == "annotate" or self._corpus.settings.solo:
            return []
        return select(side_annotators.c.side).where(side_annotators.c.member == self._corpus.me.id)

    def _day(self, start: int | None) -> date | None:
        return when.date() if (when := to_local_time(self._corpus, start)) else None
