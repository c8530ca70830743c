"""Picks pairs under rules, and says which rules stand in the way when too few can be found."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from corpus.arrays import Flags, Indices
from corpus.errors import count

_PLENTY = 10**9
_AT_A_TIME = 1024
_MOST_REARRANGED = 250  # pairs; with more it takes minutes, and gains little
_MOST_UNKNOWNS = 4000
_MOST_NODES = 50  # and not a time limit, so that the result does not depend on the machine

Pick = tuple[int, int]
"""A want's position, and a pair."""


@dataclass(frozen=True, eq=False)
class Want:
    """So many of the `pairs`, which are in order of preference, for one block of one listener's list.

    Wants with one name have the same pairs.
    """

    name: str
    count: int
    pairs: Indices
    block: int = 1
    list_number: int = 1


@dataclass(frozen=True, eq=False)
class Rule:
    """Each pair uses two things, its row of `uses`, of which there are only `stock` in the test or in each list.

    `name` says how to relax the rule.
    """

    name: str
    uses: Indices
    stock: Indices
    each_list: bool = False

    @classmethod
    def cap(
        cls, name: str, first: Indices, second: Indices, stock: int | Indices, each_list: bool = False
    ) -> "Rule":
        """A use of -1 is of nothing."""
        uses = np.column_stack([first, second])
        stocks = np.full(uses.max(initial=-1) + 1, stock) if isinstance(stock, int) else stock
        return cls(name, uses, np.append(stocks, _PLENTY), each_list)

    @classmethod
    def only(cls, name: str, allowed: Flags) -> "Rule":
        """A pair that is not allowed uses what there is none of."""
        return cls.cap(name, -allowed.astype(np.intp), np.full(len(allowed), -1), 0)


def pick(wants: Sequence[Want], rules: Sequence[Rule]) -> list[Pick]:
    """As many as can be found, with no pair twice.

    The wants take their best remaining pair in turn, as in the paper. That can strand the last places, and
    then, unless the test is very long, an integer programme rearranges the picks.
    """
    picks = _Picker(wants, rules).in_turn()
    if len(picks) < wanted(wants) <= _MOST_REARRANGED:
        return max(picks, _Picker(wants, rules).rearranged(picks), key=len)
    return picks


def wanted(wants: Sequence[Want]) -> int:
    return sum(want.count for want in wants)


def shortfalls(wants: Sequence[Want], picks: Sequence[Pick]) -> list[str]:
    found, lines = Counter(wants[place].name for place, _ in picks), []
    for name, trials in {want.name: len(want.pairs) for want in wants}.items():
        if found[name] < (asked := sum(want.count for want in wants if want.name == name)):
            lines.append(f"{name}: {found[name]:,} of {asked:,} found, among {count(trials, 'trial')}")
    return lines


def obstacles(wants: Sequence[Want], rules: Sequence[Rule], found: int) -> list[str]:
    """The rules to lift, one after another, until the wants are met or no rule is left in the way."""
    lines: list[str] = []
    left, most = list(rules), len(pick(wants, []))
    while found < most:
        reached = {rule: len(pick(wants, [other for other in left if other is not rule])) for rule in left}
        best = max(reached.values())
        tied = [rule for rule in left if reached[rule] == best]
        if best <= found:  # several rules bar the same pairs
            kept: list[Rule] = []
            for rule in left:
                kept += [rule] * (len(pick(wants, [*kept, rule])) >= most)
            lines.append(f"In the way together: {'; and '.join(r.name for r in left if r not in kept)}")
            break
        lines.append(f"{'And then' if lines else 'In the way'}: {'; or '.join(rule.name for rule in tied)}")
        left.remove(tied[0])
        found = best
    return lines + ["The export has too few such trials, whatever the rules."] * (most < wanted(wants))


class _Picker:
    def __init__(self, wants: Sequence[Want], rules: Sequence[Rule]) -> None:
        self.wants, self.rules = wants, rules
        kinds = {want.name: want.pairs for want in wants}
        self.untaken = np.ones(max(int(pairs.max(initial=0)) for pairs in kinds.values()) + 1, bool)
        stores = {self._store(rule, want): rule for rule in rules for want in wants}
        self.left = {store: rule.stock.copy() for store, rule in stores.items()}

    def in_turn(self) -> list[Pick]:
        scarce_first = sorted(range(len(self.wants)), key=lambda place: len(self.wants[place].pairs))
        offers, picks = {place: self._offers(self.wants[place]) for place in scarce_first}, []
        for turn in range(max(want.count for want in self.wants)):
            for place, offered in offers.items():
                want = self.wants[place]
                if turn < want.count and (pair := next(offered, None)) is not None:
                    picks.append((place, pair))
                    self.untaken[pair] = False
                    for rule in self.rules:
                        np.subtract.at(self.left[self._store(rule, want)], rule.uses[pair], 1)
        return picks

    def rearranged(self, picks: Sequence[Pick]) -> list[Pick]:
        """The most picks, and then the most preferred, among these and each want's first pairs."""
        worth, places = dict.fromkeys(picks, 0.0), wanted(self.wants)
        for place, want in enumerate(self.wants):
            first = list(islice(self._offers(want), _MOST_UNKNOWNS // len(self.wants) + 1))
            worth |= {(place, pair): 1 - rank / len(first) for rank, pair in enumerate(first)}
        if len(worth) == len(picks):
            return list(picks)
        rows: dict[tuple[Hashable, int], int] = {}
        cells = [
            (rows.setdefault(use, len(rows)), n) for n, one in enumerate(worth) for use in self._uses(*one)
        ]
        down, across = np.array(cells).T
        found = milp(
            -1 - np.array(list(worth.values())) / (2 * places),  # one more pick outweighs every preference
            constraints=LinearConstraint(
                sparse.csr_array((np.ones(len(cells)), (down, across))), ub=[stock for _, stock in rows]
            ),
            integrality=np.ones(len(worth), int),
            bounds=Bounds(0, 1),
            # In a long test it would take minutes to prove that the preferences, too, are met best.
            options={"node_limit": _MOST_NODES, "mip_rel_gap": (0.05 if places <= 100 else 0.45) / places},
        )
        return [] if found.x is None else list(compress(worth, found.x > 0.5))

    def _offers(self, want: Want) -> Iterator[int]:
        """The pairs that fit what is left at the time. One that does not fit now never will."""
        for first in range(0, len(want.pairs), _AT_A_TIME):
            pairs = want.pairs[first : first + _AT_A_TIME]
            while len(pairs := self._fitting(want, pairs)):
                yield int(pairs[0])
                pairs = pairs[1:]

    def _fitting(self, want: Want, pairs: Indices) -> Indices:
        pairs = pairs[self.untaken[pairs]]
        for rule in self.rules:
            (first, second), left = rule.uses[pairs].T, self.left[self._store(rule, want)]
            pairs = pairs[(left[first] > (first == second)) & (left[second] > 0)]
        return pairs

    def _uses(self, place: int, pair: int) -> Iterator[tuple[Hashable, int]]:
        """Each thing that a pick uses, with its stock."""
        want = self.wants[place]
        yield from ((want, want.count), (pair, 1))
        for rule in self.rules:
            for use in rule.uses[pair].tolist():
                if use >= 0:
                    yield (self._store(rule, want), use), int(rule.stock[use])

    @staticmethod
    def _store(rule: Rule, want: Want) -> Hashable:
        return rule, want.list_number * rule.each_list
