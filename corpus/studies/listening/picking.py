"""Fills quotas of pairs within rules, and says which rules stand in the way when it cannot.

A pair is a number here, and lower numbers are preferred. `pairs.py` says what the quotas and rules mean.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from corpus.arrays import Flags, Indices
from corpus.errors import count

NOTHING = -1
"""In place of an item, where a pair uses none."""

_UNLIMITED = 10**9
_PAIRS_CHECKED_AT_A_TIME = 1024
_MOST_PAIRS_REARRANGED = 250  # with more it takes minutes, and gains little
_MOST_VARIABLES = 4000
_MOST_NODES = 50  # and not a time limit, so that the result does not depend on the machine


@dataclass(frozen=True, eq=False)
class Quota:
    """Asks for `count` of the `pairs`, in one block of one list. Quotas of one name have the same pairs."""

    name: str
    count: int
    pairs: Indices
    block: int = 1
    list_number: int = 1


class Pick(NamedTuple):
    quota: Quota
    pair: int


class Rule:
    """Limits how often each item, such as a speaker or a side, is used: in the whole test, or in each list.

    Every pair uses two items, its entries in `first` and `second`. `name` tells a user how to relax the rule.
    """

    def __init__(
        self, name: str, first: Indices, second: Indices | None, limit: int | Indices, each_list: bool = False
    ) -> None:
        self.name = name
        self.each_list = each_list
        if second is None:
            second = np.full(len(first), NOTHING)
        self.items = np.column_stack([first, second])
        limits = np.full(self.items.max(initial=NOTHING) + 1, limit) if isinstance(limit, int) else limit
        self.limits = np.append(limits, _UNLIMITED)  # the last is that of NOTHING

    @classmethod
    def allow_only(cls, name: str, allowed: Flags) -> "Rule":
        """Makes a rule that bars the other pairs: they use item 0, whose limit is 0."""
        return cls(name, np.where(allowed, NOTHING, 0), None, limit=0)

    def scope(self, quota: Quota) -> Hashable:
        """Gives a key that is equal for all the quotas that share this rule's limits."""
        return (self, quota.list_number) if self.each_list else self


def pick_pairs(quotas: Sequence[Quota], rules: Sequence[Rule]) -> list[Pick]:
    """Picks as many of the pairs asked for as it can find, and no pair twice.

    The quotas take their best remaining pair in turn, as in the paper. That can leave nothing for the last
    places, and then, unless the test is very long, an integer programme rearranges the picks.
    """
    last_pair = max(int(quota.pairs.max(initial=0)) for quota in quotas)
    rules = [Rule("no pair twice", np.arange(last_pair + 1), None, limit=1), *rules]
    picks = _pick_in_turn(quotas, rules)
    if len(picks) < count_places(quotas) <= _MOST_PAIRS_REARRANGED:
        return max(picks, _rearrange(picks, quotas, rules), key=len)
    return picks


def count_places(quotas: Sequence[Quota]) -> int:
    return sum(quota.count for quota in quotas)


def describe_shortfalls(quotas: Sequence[Quota], picks: Sequence[Pick]) -> Iterator[str]:
    found = Counter(pick.quota.name for pick in picks)
    for name, trials in {quota.name: len(quota.pairs) for quota in quotas}.items():
        asked = sum(quota.count for quota in quotas if quota.name == name)
        if found[name] < asked:
            yield f"{name}: {found[name]:,} of {asked:,} found, among {count(trials, 'trial')}"


def describe_obstacles(quotas: Sequence[Quota], rules: Sequence[Rule], found: int) -> list[str]:
    """Names the rules to lift, one after another, to get from `found` pairs to as many as there can be."""

    def count_picks(under: Sequence[Rule]) -> int:
        return len(pick_pairs(quotas, under))

    lines: list[str] = []
    in_force = list(rules)
    possible = count_picks([])
    while found < possible:
        without = {rule: count_picks([other for other in in_force if other is not rule]) for rule in in_force}
        best = max(without.values())
        if best <= found:  # several rules bar the same pairs, so lifting one gains nothing
            harmless: list[Rule] = []
            for rule in in_force:
                if count_picks([*harmless, rule]) >= possible:
                    harmless.append(rule)
            names = "; and ".join(rule.name for rule in in_force if rule not in harmless)
            lines.append(f"In the way together: {names}")
            break
        hindering = [rule for rule in in_force if without[rule] == best]
        opening = "And then" if lines else "In the way"
        lines.append(f"{opening}: {'; or '.join(rule.name for rule in hindering)}")
        in_force.remove(hindering[0])
        found = best
    if possible < count_places(quotas):
        lines.append("The export has too few such trials, whatever the rules.")
    return lines


class _Usage:
    """Counts how many more times each item may be used."""

    def __init__(self, quotas: Sequence[Quota], rules: Sequence[Rule]) -> None:
        self.rules = rules
        scopes = {rule.scope(quota): rule for rule in rules for quota in quotas}
        self.remaining = {scope: rule.limits.copy() for scope, rule in scopes.items()}

    def record(self, pick: Pick) -> None:
        for rule in self.rules:
            np.subtract.at(self.remaining[rule.scope(pick.quota)], rule.items[pick.pair], 1)

    def offer(self, quota: Quota) -> Iterator[int]:
        """Gives the quota's best pair that fits, each time that it is asked. One that does not fit never will."""
        for start in range(0, len(quota.pairs), _PAIRS_CHECKED_AT_A_TIME):
            pairs = self.select_fitting(quota, quota.pairs[start : start + _PAIRS_CHECKED_AT_A_TIME])
            while len(pairs):
                yield int(pairs[0])
                pairs = self.select_fitting(quota, pairs[1:])

    def select_fitting(self, quota: Quota, pairs: Indices) -> Indices:
        for rule in self.rules:
            remaining = self.remaining[rule.scope(quota)]
            first, second = rule.items[pairs].T
            uses = np.where(first == second, 2, 1)
            pairs = pairs[(remaining[first] >= uses) & (remaining[second] >= uses)]
        return pairs


def _pick_in_turn(quotas: Sequence[Quota], rules: Sequence[Rule]) -> list[Pick]:
    usage = _Usage(quotas, rules)
    scarce_first = sorted(quotas, key=lambda quota: len(quota.pairs))
    offers = {quota: usage.offer(quota) for quota in scarce_first}
    picks = []
    for turn in range(max(quota.count for quota in quotas)):
        for quota in scarce_first:
            pair = next(offers[quota], None) if turn < quota.count else None
            if pair is not None:
                picks.append(Pick(quota, pair))
                usage.record(picks[-1])
    return picks


def _rearrange(picks: Sequence[Pick], quotas: Sequence[Quota], rules: Sequence[Rule]) -> list[Pick]:
    """Finds the most picks, and then the most preferred, among these and each quota's first pairs.

    The programme has a variable for each possible pick, and a constraint for each limit that one counts against.
    """
    unused = _Usage(quotas, rules)
    preference = dict.fromkeys(picks, 0.0)
    for quota in quotas:
        best = unused.select_fitting(quota, quota.pairs)[: _MOST_VARIABLES // len(quotas) + 1].tolist()
        preference |= {Pick(quota, pair): 1 - rank / len(best) for rank, pair in enumerate(best)}
    if len(preference) == len(picks):
        return list(picks)

    row_of_limit: dict[tuple[Hashable, int], int] = {}
    rows, columns = [], []
    for column, pick in enumerate(preference):
        for limit in _list_limits(pick, rules):
            rows.append(row_of_limit.setdefault(limit, len(row_of_limit)))
            columns.append(column)
    uses = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    places = count_places(quotas)
    # In a long test it would take minutes to prove that the preferences, too, are met best.
    tolerance = 0.05 if places <= 100 else 0.45
    solution = milp(
        -1 - np.array(list(preference.values())) / (2 * places),  # one more pick outweighs every preference
        constraints=LinearConstraint(uses, ub=[most for _, most in row_of_limit]),
        integrality=np.ones(len(preference), int),
        bounds=Bounds(0, 1),
        options={"node_limit": _MOST_NODES, "mip_rel_gap": tolerance / places},
    )
    return [] if solution.x is None else list(compress(preference, solution.x > 0.5))


def _list_limits(pick: Pick, rules: Sequence[Rule]) -> Iterator[tuple[Hashable, int]]:
    """Gives each thing that a pick uses, with how often it may be used."""
    yield pick.quota, pick.quota.count
    for rule in rules:
        for item in rule.items[pick.pair].tolist():
            if item != NOTHING:
                yield (rule.scope(pick.quota), item), int(rule.limits[item])
