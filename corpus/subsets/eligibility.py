"""The places that a request has for speakers, and who could fill each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corpus.dataset.layout import SUBSETS
from corpus.errors import BadInput, count
from corpus.fields.conditions import Condition
from corpus.fields.declarations import Value
from corpus.subsets.draws import drawn
from corpus.subsets.request import ROLES, Quota, Request
from corpus.subsets.sides import Mask, Rows, Sides, rank_within
from corpus.subsets.trials import PairRules, SubsetSides


@dataclass(frozen=True)
class Cost:
    """What one step took from the step before it, and what it left. `scope` is a table of the request."""

    scope: str
    step: str
    sides_lost: int
    speakers_lost: int
    sides: int
    speakers: int
    identifies: bool = False


def cost(sides: Sides, scope: str, step: str, before: Rows, after: Rows, identifies: bool = False) -> Cost:
    speakers = sides.count_speakers(after)
    lost = len(before) - len(after), sides.count_speakers(before) - speakers
    return Cost(scope, step, *lost, len(after), speakers, identifies)


def matching_sides(sides: Sides, request: Request) -> tuple[SubsetSides, list[Cost]]:
    """The sides that can be one end of a trial or both. [known] and [questioned] each start from [sides]."""
    costs = []

    def narrowed(rows: Rows, scope: str, condition: Condition, step: str = "") -> Rows:
        left = rows[sides.matching(condition)[rows]]
        identifies = request.identifies(condition.column)
        costs.append(cost(sides, scope, step or str(condition), rows, left, identifies))
        return left

    common = np.arange(len(sides))
    if left_out := request.file.speakers.leave_out:
        common = narrowed(common, "speakers", Condition("speaker", "!=", tuple(left_out)), "leave_out")
    for scoped in request.conditions:
        if scoped.scope not in ROLES:
            common = narrowed(common, scoped.scope, scoped.condition)
    able: list[Mask] = []
    for role in ROLES:
        rows = common
        for scoped in request.conditions:
            if scoped.scope == role:
                rows = narrowed(rows, role, scoped.condition)
        if crop := request.cut(role).crop:
            enough = Condition("net_seconds", ">=", (crop,))
            rows = narrowed(rows, role, enough, f"{enough}, to crop to it")
        able.append(np.zeros(len(sides), bool))
        able[-1][rows] = True
    rows = np.flatnonzero(able[0] | able[1])
    if any(step.scope in ROLES for step in costs):
        costs.append(cost(sides, "sides", "known or questioned", common, rows))
    return SubsetSides(rows, able[0][rows], able[1][rows]), costs


@dataclass(frozen=True)
class Pool:
    """`eligible` has an entry for each speaker of the side table."""

    cast: SubsetSides
    eligible: Mask
    costs: tuple[Cost, ...]


def pool(rules: PairRules, request: Request, subset: str, cast: SubsetSides) -> Pool:
    sides, needs, costs = rules.sides, request.needs(subset), []

    def keep(cast: SubsetSides, step: str, which: Rows | Mask) -> SubsetSides:
        costs.append(cost(sides, subset, step, cast.rows, cast.rows[which]))
        return cast[which]

    def speakers_with(cast: SubsetSides, least: int, counted: Rows | Mask) -> Mask:
        return np.asarray(sides.per_speaker(cast.rows[counted])[sides.speaker[cast.rows]] >= least)

    halves = request.has_trials(subset) and request.file.trials.pairing == "halves"
    if halves or needs.max_sides:
        keys = drawn(sides.keys[cast.rows], request.file.seed, "sides")
        cast = cast[np.lexsort((keys, sides.speaker[cast.rows]))]
    if needs.min_sides:
        enough = speakers_with(cast, needs.min_sides, np.arange(len(cast)))
        cast = keep(cast, f"at least {count(needs.min_sides, 'side')}", enough)
    if request.needs_trial(subset):
        cast = keep(cast, _trial_step(request), speakers_with(cast, 1, rules.first_trials(cast)[0]))
    if needs.max_sides:
        first = np.zeros(len(cast), bool)
        if request.needs_trial(subset) or (request.has_trials(subset) and not needs.min_days):
            first[np.concatenate(rules.first_trials(cast))] = True
        kept = _at_most(sides, cast, needs.max_sides, first)
        cast = keep(cast, f"at most {count(needs.max_sides, 'side')}", kept)
    if needs.min_days:
        enough = speakers_with(cast, needs.min_days, _first_of_day(sides, cast.rows))
        cast = keep(cast, f"at least {count(needs.min_days, 'day')}", enough)
    if halves:
        cast = _halved(rules, cast)
    return Pool(cast[np.argsort(cast.rows, kind="stable")], sides.per_speaker(cast.rows) > 0, tuple(costs))


def _trial_step(request: Request) -> str:
    trials = request.file.trials
    days = f"{count(trials.min_gap_days, 'day')} apart" if trials.min_gap_days else "across days"
    return f"a same-speaker trial {days}{', across numbers' if trials.different_numbers else ''}"


def _first_of_day(sides: Sides, rows: Rows) -> Mask:
    occasion = sides.occasion[rows]
    first = np.zeros(len(rows), bool)
    first[np.unique(occasion, return_index=True)[1]] = True
    return np.asarray(first & (occasion >= 0))


def _at_most(sides: Sides, cast: SubsetSides, most: int, first: Mask) -> Mask:
    """The sides marked `first`, then a side from each other day, then any."""
    speaker = sides.speaker[cast.rows]
    order = np.lexsort((~first, speaker))
    order = order[np.lexsort((~_first_of_day(sides, cast.rows[order]), ~first[order], speaker))]
    kept = np.zeros(len(cast), bool)
    kept[order[rank_within(speaker) < most]] = True
    return kept


def _halved(rules: PairRules, cast: SubsetSides) -> SubsetSides:
    """Deals each speaker's sides. A deal that loses every same-speaker trial is made again around one."""
    speaker = rules.sides.speaker[cast.rows]
    served = speaker[rules.first_trials(_dealt(rules.sides, cast))[0]]
    known_end, questioned_end = rules.first_trials(cast)
    lost = ~np.isin(speaker[known_end], served)
    known, questioned = cast.known.copy(), cast.questioned.copy()
    questioned[known_end[lost]] = known[questioned_end[lost]] = False
    return _dealt(rules.sides, SubsetSides(cast.rows, known, questioned))


def _dealt(sides: Sides, cast: SubsetSides) -> SubsetSides:
    """A side that fits one end only goes there. The others even out the halves, and the odd one is known."""
    known = cast.known & ~cast.questioned
    wanted = (sides.per_speaker(cast.rows) + 1) // 2 - sides.per_speaker(cast.rows[known])
    free = np.flatnonzero(cast.known & cast.questioned)
    speaker = sides.speaker[cast.rows[free]]
    known[free] = rank_within(speaker) < wanted[speaker]
    return SubsetSides(cast.rows, known, ~known)


MAX_QUOTA_VALUES = 200


@dataclass(frozen=True)
class Slot:
    """A subset, or its share for one value of a quota. A `size` of None takes the rest."""

    subset: str
    size: int | None
    pool: Pool
    value: str = ""

    def __str__(self) -> str:
        return f"{self.subset} ({self.value})" if self.value else self.subset


class Slots:
    def __init__(self, sides: Sides, request: Request) -> None:
        self.sides, self.request = sides, request
        self.rules = PairRules(sides, request)
        self.matching, self.costs = matching_sides(sides, request)
        self._pools: dict[object, Pool] = {}
        self.subsets = [subset for subset in SUBSETS if request.size(subset) != 0]
        self.slots = [slot for subset in self.subsets for slot in self._slots(subset)]

    @cached_property
    def eligible(self) -> Mask:
        """The speakers who could be in any subset."""
        return np.asarray(np.logical_or.reduce([slot.pool.eligible for slot in self.slots]))

    def pool(self, subset: str) -> Pool:
        """Before any quota. Subsets with the same needs share one."""
        named = self.request.subset(subset).speakers
        key = self.request.needs(subset), self.request.has_trials(subset), named and tuple(named)
        if key not in self._pools:
            self._pools[key] = pool(self.rules, self.request, subset, self._candidates(subset))
        return self._pools[key]

    def _candidates(self, subset: str) -> SubsetSides:
        if (named := self.request.subset(subset).speakers) is None:
            return self.matching
        return self._where(self.matching, Condition("speaker", "=", tuple(named)))

    def _where(self, cast: SubsetSides, condition: Condition) -> SubsetSides:
        return cast[self.sides.matching(condition)[cast.rows]]

    def _slots(self, subset: str) -> list[Slot]:
        size, quota = self.request.size(subset), self.request.quota(subset)
        if quota is None:
            return [Slot(subset, size if isinstance(size, int) else None, self.pool(subset))]
        cast, slots = self._candidates(subset), []
        for value, wanted in self._shares(quota, cast).items():
            condition = Condition(quota.field.name, "=", (value,))
            members = pool(self.rules, self.request, subset, self._where(cast, condition))
            slots.append(Slot(subset, wanted, members, str(condition)))
        if not slots:
            return [
                Slot(subset, 1, pool(self.rules, self.request, subset, cast[:0]), f"any {quota.field.name}")
            ]
        if size is not None and size != (total := sum(slot.size or 0 for slot in slots)):
            raise BadInput(
                f"The quota of {subset} comes to {count(total, 'speaker')}, but [speakers] asks for {size}. "
                "Remove that line: the quota sets the size."
            )
        return slots

    def _shares(self, quota: Quota, cast: SubsetSides) -> dict[Value, int]:
        if not isinstance(quota.counts, int):
            return dict(sorted(quota.counts.items()))
        name = quota.field.name
        coded = self.sides.coded(name)
        codes = np.unique(coded.codes[cast.rows])
        values: list[Value] = sorted(coded.values.take(codes[codes >= 0]).to_pylist())
        if quota.field.type == "choice":
            # A declared value that nobody has is a quota that fails, unless a condition rules the value out.
            values = [value for value in quota.field.values if self._allowed(name, value)]
        if len(values) > MAX_QUOTA_VALUES:
            raise BadInput(f"{name} has {len(values)} values. A quota takes at most {MAX_QUOTA_VALUES}.")
        return dict.fromkeys(values, quota.counts)

    def _allowed(self, column: str, value: Value) -> bool:
        def passes(*scopes: str) -> bool:
            return all(
                (value in c.values) == (c.operator == "=")
                for scoped in self.request.conditions
                if scoped.scope in scopes and (c := scoped.condition).column == column
            )

        return passes("population", "sides") and (passes("known") or passes("questioned"))
