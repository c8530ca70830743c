"""Finds the slots that a request has for speakers, who could fill each, and what each condition costs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corpus.arrays import Flags, Indices
from corpus.errors import BadInput, count
from corpus.fields.conditions import Condition
from corpus.fields.declarations import Value
from corpus.subsets.draws import draw_numbers
from corpus.subsets.request import ROLES, Quota, Request
from corpus.subsets.sides import MISSING, Sides, SubsetSides, rank_within
from corpus.subsets.trials import PairRules

MAX_QUOTA_VALUES = 200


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


@dataclass(frozen=True, eq=False)
class Pool:
    """The sides that speakers would bring to a subset. `eligible` says for each speaker whether they have any."""

    sides: SubsetSides
    eligible: Flags
    costs: tuple[Cost, ...]


@dataclass(frozen=True)
class Slot:
    """A subset, or its share for one value of a quota. A `size` of None takes the rest."""

    subset: str
    size: int | None
    pool: Pool
    value: str = ""

    @property
    def least(self) -> int:
        """The fewest speakers that fill it."""
        return self.size or 1

    def __str__(self) -> str:
        return f"{self.subset} ({self.value})" if self.value else self.subset


class Eligibility:
    """A request's slots, in the order calibration, test, reference, each with its pool."""

    def __init__(self, sides: Sides, request: Request) -> None:
        self.sides = sides
        self.request = request
        self.rules = PairRules(sides, request)
        self._condition_costs: list[Cost] = []
        self._pools: dict[object, Pool] = {}
        self._matching = self._apply_conditions()
        self.slots = [slot for subset in request.subsets for slot in self._list_slots(subset)]

    @cached_property
    def eligible(self) -> Flags:
        """For each speaker, whether they could be in any subset."""
        return np.asarray(np.any([slot.pool.eligible for slot in self.slots], axis=0))

    @cached_property
    def groups(self) -> Indices:
        """A number for each speaker. Those with the same number must not be in different subsets."""
        if self.request.file.speakers.linked == "together":
            return self.sides.linked_group
        return np.arange(len(self.sides.speaker_ids))

    def find_pool(self, subset: str) -> Pool:
        """Gives a subset's pool before any quota. Subsets with the same needs share one."""
        named = self.request.subset(subset).speakers
        key = self.request.needs(subset), self.request.has_trials(subset), repr(named)
        if key not in self._pools:
            self._pools[key] = self._apply_needs(subset, self._find_candidates(subset))
        return self._pools[key]

    def list_costs(self) -> tuple[Cost, ...]:
        """Lists the costs of the conditions, and then of the subsets' needs, once for subsets that share them."""
        sharing: dict[tuple[Cost, ...], list[str]] = {}
        for subset in self.request.subsets:
            sharing.setdefault(self.find_pool(subset).costs, []).append(subset)
        costs = list(self._condition_costs)
        for steps, subsets in sharing.items():
            costs += [replace(step, scope=", ".join(subsets)) for step in steps]
        return tuple(costs)

    def gather_sides(self, assignment: Indices, *subsets: str) -> SubsetSides:
        """Gives the sides that the assigned speakers bring to these subsets."""
        parts = [self._matching[:0]]
        for index, slot in enumerate(self.slots):
            if slot.subset in subsets:
                speakers = self.sides.speaker[slot.pool.sides.rows]
                parts.append(slot.pool.sides[assignment[speakers] == index])
        return SubsetSides(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.known for part in parts]),
            np.concatenate([part.questioned for part in parts]),
        ).sort()

    def _apply_conditions(self) -> SubsetSides:
        """Finds the sides that can be an end of a trial. [known] and [questioned] each start from [sides]."""
        request, costs = self.request, self._condition_costs

        def narrow(rows: Indices, scope: str, condition: Condition, step: str = "") -> Indices:
            left = rows[self.sides.match(condition)[rows]]
            cost = self._count_cost(scope, step or str(condition), rows, left)
            costs.append(replace(cost, identifies=request.identifies(condition.column)))
            return left

        common = np.arange(len(self.sides))
        left_out = tuple(request.file.speakers.leave_out)
        if left_out:
            common = narrow(common, "speakers", Condition("speaker", "!=", left_out), "leave_out")
        for scoped in request.conditions:
            if scoped.scope not in ROLES:
                common = narrow(common, scoped.scope, scoped.condition)
        fits = {}
        for role in ROLES:
            rows = common
            for condition in request.conditions_in(role):
                rows = narrow(rows, role, condition)
            crop = request.cut(role).crop
            if crop:
                enough = Condition("net_seconds", ">=", (crop,))
                rows = narrow(rows, role, enough, f"{enough}, to crop to it")
            fits[role] = np.isin(common, rows)
        matching = SubsetSides(common, fits["known"], fits["questioned"])[fits["known"] | fits["questioned"]]
        if any(cost.scope in ROLES for cost in costs):
            costs.append(self._count_cost("sides", "known or questioned", common, matching.rows))
        return matching

    def _apply_needs(self, subset: str, chosen: SubsetSides) -> Pool:
        """Keeps the speakers who have what the subset needs, with the sides that they would bring."""
        sides, request = self.sides, self.request
        needs = request.needs(subset)
        costs = []

        def keep(which: Flags, step: str) -> SubsetSides:
            costs.append(self._count_cost(subset, step, chosen.rows, chosen.rows[which]))
            return chosen[which]

        def keep_speakers_with(least: int, counted: Indices, step: str) -> SubsetSides:
            has_enough = sides.count_by_speaker(counted) >= least
            return keep(has_enough[sides.speaker[chosen.rows]], step)

        by_halves = request.has_trials(subset) and request.file.trials.pairing == "halves"
        if by_halves or needs.max_sides:  # both take a speaker's first sides, so these are shuffled
            draws = draw_numbers(sides.keys[chosen.rows], request.file.seed, "sides")
            chosen = chosen[np.lexsort((draws, sides.speaker[chosen.rows]))]
        if needs.min_sides:
            step = f"at least {count(needs.min_sides, 'side')}"
            chosen = keep_speakers_with(needs.min_sides, chosen.rows, step)
        if request.needs_trial(subset):
            known_ends, _ = self.rules.find_first_trials(chosen)
            chosen = keep_speakers_with(1, chosen.rows[known_ends], self.rules.describe_same_speaker_trial())
        if needs.max_sides:
            preferred = np.zeros(len(chosen), bool)
            if request.needs_trial(subset) or (request.has_trials(subset) and not needs.min_days):
                preferred[np.concatenate(self.rules.find_first_trials(chosen))] = True
            kept = _pick_at_most(sides, chosen.rows, needs.max_sides, preferred)
            chosen = keep(kept, f"at most {count(needs.max_sides, 'side')}")
        if needs.min_days:
            one_a_day = chosen.rows[_mark_first_of_day(sides, chosen.rows)]
            chosen = keep_speakers_with(needs.min_days, one_a_day, f"at least {count(needs.min_days, 'day')}")
        if by_halves:
            chosen = self.rules.deal_into_halves(chosen)
        return Pool(chosen.sort(), sides.count_by_speaker(chosen.rows) > 0, tuple(costs))

    def _count_cost(self, scope: str, step: str, before: Indices, after: Indices) -> Cost:
        speakers = self.sides.count_speakers(after)
        speakers_lost = self.sides.count_speakers(before) - speakers
        return Cost(scope, step, len(before) - len(after), speakers_lost, len(after), speakers)

    def _find_candidates(self, subset: str) -> SubsetSides:
        named = self.request.subset(subset).speakers
        if named is None:
            return self._matching
        is_named = self.sides.match(Condition("speaker", "=", tuple(named)))
        return self._matching[is_named[self._matching.rows]]

    def _list_slots(self, subset: str) -> list[Slot]:
        size = self.request.size(subset)
        quota = self.request.quota(subset)
        if quota is None:
            return [Slot(subset, size if isinstance(size, int) else None, self.find_pool(subset))]
        candidates = self._find_candidates(subset)
        shares = self._list_shares(quota, candidates)
        if not shares:  # a slot that nobody can fill, so that the request fails with its reason
            return [Slot(subset, 1, self._apply_needs(subset, candidates[:0]), f"any {quota.field.name}")]
        total = sum(shares.values())
        if size not in (None, total):
            raise BadInput(
                f"The quota of {subset} comes to {count(total, 'speaker')}, but [speakers] asks for {size}. "
                "Remove that line: the quota sets the size."
            )
        slots = []
        for value, share in shares.items():
            condition = Condition(quota.field.name, "=", (value,))
            pool = self._apply_needs(subset, candidates[self.sides.match(condition)[candidates.rows]])
            slots.append(Slot(subset, share, pool, str(condition)))
        return slots

    def _list_shares(self, quota: Quota, candidates: SubsetSides) -> dict[Value, int]:
        """Gives the number of speakers that a quota asks for each value."""
        if not isinstance(quota.counts, int):
            return dict(sorted(quota.counts.items()))
        name = quota.field.name
        values: list[Value]
        if quota.field.type == "choice":
            # A declared value that nobody has is a quota that fails, unless a condition rules the value out.
            values = [value for value in quota.field.values if self.request.allows(name, value)]
        else:
            values = sorted(self.sides.column(name).take(candidates.rows).drop_null().unique().to_pylist())
        if len(values) > MAX_QUOTA_VALUES:
            raise BadInput(f"{name} has {len(values)} values. A quota takes at most {MAX_QUOTA_VALUES}.")
        return dict.fromkeys(values, quota.counts)


def _mark_first_of_day(sides: Sides, rows: Indices) -> Flags:
    days = sides.speaker_day[rows]
    first = np.zeros(len(rows), bool)
    first[np.unique(days, return_index=True)[1]] = True
    return np.asarray(first & (days != MISSING))


def _pick_at_most(sides: Sides, rows: Indices, most: int, preferred: Flags) -> Flags:
    """Picks each speaker's preferred sides, then a side from each other day, and then any."""
    speaker = sides.speaker[rows]
    order = np.lexsort((~preferred, speaker))
    first_of_day = _mark_first_of_day(sides, rows[order])
    order = order[np.lexsort((~first_of_day, ~preferred[order], speaker))]
    picked = np.zeros(len(rows), bool)
    picked[order[rank_within(speaker) < most]] = True
    return picked
