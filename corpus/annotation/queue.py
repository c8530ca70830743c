"""Decides which side comes next. The method is that of NFI-FRITS (van der Vloed et al. 2014, section 2.2).

A group is a number's sides on the first pass, and a speaker's on the second.
"""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

from corpus.errors import count
from corpus.fields.conditions import Condition
from corpus.records.side_search import count_states, to_local_time
from corpus.records.visits import WAITING, ClaimHolder, Stage, Visit, load_last_visit
from corpus.records.waiting_sides import DatedSide, Unavailable, WaitingSides, speaks
from corpus.store.corpus import Corpus
from corpus.store.database import Connection

_SECONDS_BETWEEN_RANKINGS = 60


class Queue:
    """One member's queue at one stage. It only reads: the session claims the side that it chooses."""

    def __init__(
        self, corpus: Corpus, stage: Stage, conditions: Sequence[Condition], holder: ClaimHolder
    ) -> None:
        self._corpus = corpus
        self._stage = stage
        self._conditions = conditions
        self._holder = holder
        self._ranking: list[str] = []
        self._ranked_at = -math.inf

    def choose(self, connection: Connection, after: str | None = None) -> str | None:
        """Gives the next side or, with `after`, the one that would be next if that side were finished now."""
        waiting = WaitingSides(self._corpus, connection, self._stage, self._conditions, self._holder, after)
        last_visit = load_last_visit(connection, self._corpus.me.id, self._stage)
        return next(filter(None, self._try_in_order(waiting, last_visit, after)), None)

    def explain_empty(self, connection: Connection) -> list[str]:
        """Says why there is no next side."""
        if self._corpus.sealed:
            return ["This corpus is sealed. Open a side from the list to zero a span that was found later."]
        waiting = WaitingSides(self._corpus, connection, self._stage, self._conditions, self._holder)
        reasons = list(_explain_unavailable(waiting.count_unavailable()))
        if reasons:
            return reasons
        states = count_states(connection, restricted_too=False)
        unmatched = states[WAITING[self._stage]]
        if unmatched:
            return [f"No waiting side matches --where. Without it: {count(unmatched, 'side')}."]
        if not states:
            return ["The corpus has no sides yet. A data manager brings calls in with `corpus ingest`."]
        if states["new"]:
            return [
                f"Every annotated side is verified. Still to be annotated: {count(states['new'], 'side')}."
            ]
        done = "annotated" if self._stage == "annotate" else "verified"
        return [f"All done: every side is {done} or discarded."]

    def _try_in_order(
        self, waiting: WaitingSides, last_visit: Visit | None, after: str | None
    ) -> Iterator[str | None]:
        """Yields what each rule of the queue offers, from the first rule to the last."""
        if last_visit and last_visit.outcome is None:
            yield waiting.find_side(last_visit.side)
        if self._stage == "annotate":
            yield waiting.find_returned()
        last_group = waiting.read_group(last_visit.side) if last_visit else None
        if last_group:
            yield self._choose_in_group(waiting, last_group, after)
        yield waiting.find_passed_to_me()
        claimed = waiting.find_claimed_groups()
        for group in self._rank_groups(waiting):
            if group not in claimed:
                yield self._choose_in_group(waiting, group, after)
                if not after:
                    self._ranking.remove(group)  # It had nothing to offer.
        yield waiting.find_usable(without_group=True)
        yield waiting.find_usable()
        yield waiting.find_any(with_speech=True)
        yield waiting.find_any()

    def _choose_in_group(self, waiting: WaitingSides, group: str, after: str | None) -> str | None:
        """Gives the group's earliest side. The first pass prefers a new day, and stops when a speaker has enough."""
        done: list[DatedSide] = []
        if self._stage == "annotate":
            done = waiting.list_done(group)
            finishing = waiting.list_in_group(group, after) if after else []
            most_done = max(Counter(side.speaker for side in done).values(), default=0)
            if most_done + len(finishing) >= self._corpus.settings.sides_per_speaker:
                return None
            done += finishing
        done_on = Counter(self._to_day(side.start) for side in done)
        offered = waiting.list_on_offer(group, usable_only=self._stage == "annotate")
        if not offered:
            return None
        return min(offered, key=lambda one: (done_on[self._to_day(one.start)], one.start or 0, one.side)).side

    def _rank_groups(self, waiting: WaitingSides) -> list[str]:
        """Gives the groups in order. Working that out reads every side, so it is kept until it is used up."""
        if not self._ranking and time.monotonic() - self._ranked_at > _SECONDS_BETWEEN_RANKINGS:
            rank = self._rank_numbers if self._stage == "annotate" else self._rank_speakers
            self._ranking = rank(waiting)
            self._ranked_at = time.monotonic()
        return list(self._ranking)

    def _rank_numbers(self, waiting: WaitingSides) -> list[str]:
        """Puts first the numbers whose speaker was begun, then those that can bring a speaker closest to enough."""
        counts = waiting.count_done_by_number()
        of_speaker: Counter[str] = Counter()
        for _, speaker, sides in counts:
            of_speaker[speaker] += sides
        done: Counter[str | None] = Counter()  # By number: the most sides that a speaker heard on it has.
        for number, speaker, _ in counts:
            done[number] = max(done[number], of_speaker[speaker])
        enough = self._corpus.settings.sides_per_speaker
        to_do = waiting.count_usable_by_number()
        reachable = {n: min(done[n] + to_do[n], enough) for n in to_do if done[n] < enough}
        return sorted(reachable, key=lambda number: (not done[number], -reachable[number], number))

    def _rank_speakers(self, waiting: WaitingSides) -> list[str]:
        """Puts first the speakers of a language that the verifier speaks, then those with most sides waiting."""
        sides = waiting.list_speakers()
        languages = {language for _, language in sides}
        spoken = {language for language in languages if speaks(self._corpus.me, language or "")}
        understood = {speaker for speaker, language in sides if language in spoken}
        to_do = Counter(speaker for speaker, _ in sides)
        return sorted(to_do, key=lambda speaker: (speaker not in understood, -to_do[speaker], speaker))

    def _to_day(self, start: int | None) -> date | None:
        when = to_local_time(self._corpus, start)
        return when.date() if when else None


def _explain_unavailable(sides: Unavailable) -> Iterator[str]:
    if sides.maybe_restricted:
        yield (
            f"Held, since they may be a restricted speaker's: {count(sides.maybe_restricted, 'side')}. "
            "To hear who it is, type `held` in the list of sides."
        )
    if sides.claimed:
        yield f"Held by others at the moment: {count(sides.claimed, 'side')}."
    if sides.own_work:
        yield f"Your own work, which someone else must verify: {count(sides.own_work, 'side')}."
    for language, number in sides.passed_on.most_common():
        who = f"someone who speaks {language}" if language else "someone else"
        yield f"Passed on, and waiting for {who}: {count(number, 'side')}."
