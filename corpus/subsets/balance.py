"""Measures how the subsets differ, and evens them out by exchanging speakers between them.

Nobody is exchanged for an unassigned speaker: that would favour typical speakers, and flatter a system.
The search runs on whole numbers, which every processor adds alike, so that a split repeats anywhere.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from corpus.arrays import Flags, Floats, Indices
from corpus.subsets.assignment import UNASSIGNED
from corpus.subsets.draws import draw_order
from corpus.subsets.eligibility import Eligibility, Slot
from corpus.subsets.request import ROLES, SIDES_PER_SPEAKER, Request
from corpus.subsets.sides import MISSING, Sides, rank_within

MAX_VALUES = 30  # of one field; the commonest count
RARE_SHARE = 0.05
RARE_SPEAKERS = 5

MAX_STEPS = 1500
STEPS_PER_GROUP = 15
PATIENCE = 400  # steps without a better split
RESTS = (2, 3, 4, 5)  # steps until a group that has moved may move again
CANDIDATES = 56  # groups from each of two slots, in one step
SHORTLIST = 48  # exchanges that are costed in full, in one step
MAX_MOVABLE = 4000  # groups; a larger split is nearly even as drawn, and these are enough to finish it
GOOD_ENOUGH = 0.01  # standard deviations
_ONE_DEVIATION = 2.0**20
_COST_GRAIN = 512  # keeps sums of fourth powers small enough to be exact
_ROUNDING_ERROR = 1e-9

Effects = list[NDArray[np.float32]]
"""For each slot, a row for each speaker or group: what they add, in that slot, to each difference."""


@dataclass(frozen=True)
class Covariate:
    """A number for every side: a measure, or whether a field has one value. Sides per speaker has no `values`."""

    column: str
    label: str
    of_speaker: bool
    values: Floats | Flags | None
    rare: bool = False

    def sample(self, sides: Sides, rows: Indices) -> Floats:
        """Gives the values of these sides, or of their speakers, with NaN where one is missing."""
        if self.values is None:
            counts = sides.count_by_speaker(rows)
            return counts[counts > 0].astype(np.float64)
        if self.of_speaker:
            rows = rows[rank_within(sides.speaker[rows]) == 0]
        return self.values[rows].astype(np.float64)

    def total_by_speaker(self, sides: Sides, rows: Indices) -> tuple[Floats, Floats]:
        """Gives the sum of each speaker's values, and how many values that is."""
        if self.values is None:
            counts = sides.count_by_speaker(rows).astype(np.float64)
            return counts, np.minimum(counts, 1)
        rows = rows[~np.isnan(self.values[rows])]
        totals = np.bincount(sides.speaker[rows], self.values[rows], len(sides.speaker_ids))
        return totals.astype(np.float64), sides.count_by_speaker(rows).astype(np.float64)

    def count_unusual_speakers(self, sides: Sides, rows: Indices) -> int:
        """Counts the speakers who have anything but the median value."""
        if self.values is None:
            counts = self.sample(sides, rows)
            return int(np.count_nonzero(counts != np.median(counts)))
        rows = rows[~np.isnan(self.values[rows])]
        values = self.values[rows]
        if not len(values):
            return 0
        usual = values.mean() > 0.5 if values.dtype == bool else np.median(values)
        return sides.count_speakers(rows[values != usual])


@dataclass(frozen=True)
class Difference:
    """Each subset's mean, and the standardised mean difference of each other subset from the last one."""

    column: str
    covariate: str
    rare: bool
    means: Mapping[str, float]
    smd: Mapping[str, float]


def find_covariates(sides: Sides, request: Request, rows: Indices) -> list[Covariate]:
    """Finds those that the request names, or else the usual ones, as far as they vary over these sides."""
    names = request.file.balance.on
    if names is None:
        names = [*(field.name for field in request.fields), "net_seconds", "snr_db", SIDES_PER_SPEAKER]
        if all(request.cut(role).crop for role in ROLES):
            names.remove("net_seconds")
    candidates = []
    for name in dict.fromkeys(names):
        if name.casefold() == SIDES_PER_SPEAKER:
            candidates.append(Covariate(SIDES_PER_SPEAKER, "sides per speaker", True, None))
            continue
        field = request.fields.column(name)
        of_speaker = field.owner == "speaker"
        if field.type in ("number", "integer") and field.name not in ("case", "rate"):
            candidates.append(Covariate(field.name, field.name, of_speaker, sides.to_numbers(field.name)))
        else:
            candidates += _make_indicators(sides, field.name, of_speaker, rows)

    few = max(RARE_SPEAKERS, RARE_SHARE * sides.count_speakers(rows))
    # A code such as `session` has a value for every call or two, which says nothing about a speaker.
    codes = [field.name for field in request.fields if field.type == "code"]
    covariates = []
    for covariate in candidates:
        unusual = covariate.count_unusual_speakers(sides, rows)
        if unusual >= few:
            covariates.append(covariate)
        elif unusual and covariate.column not in codes:
            covariates.append(replace(covariate, rare=True))
    return covariates


def measure_difference(sides: Sides, covariate: Covariate, subsets: Mapping[str, Indices]) -> Difference:
    """Divides each mean's difference from the last by the root of the mean of both variances (Austin 2009)."""
    means = dict.fromkeys(subsets, math.nan)
    variances = dict.fromkeys(subsets, math.nan)
    for subset, rows in subsets.items():
        values = covariate.sample(sides, rows)
        values = values[~np.isnan(values)]
        if len(values):
            means[subset], variances[subset] = float(values.mean()), float(values.var())
    *others, base = subsets
    smd = dict.fromkeys(others, 0.0)
    for subset in others:
        gap = means[subset] - means[base]
        spread = math.sqrt((variances[subset] + variances[base]) / 2)
        if spread:
            smd[subset] = gap / spread
        elif gap:
            smd[subset] = math.copysign(math.inf, gap)
    return Difference(covariate.column, covariate.label, covariate.rare, means, smd)


def balance_subsets(eligibility: Eligibility, assignment: Indices, covariates: list[Covariate]) -> Indices:
    """Gives the most even assignment of the same speakers that the search finds."""
    if len(eligibility.request.subsets) < 2 or not covariates:
        return assignment
    speakers = np.flatnonzero(assignment != UNASSIGNED)
    effects = _compute_effects(eligibility, assignment, covariates)
    gaps = np.zeros(effects[0].shape[1])
    for slot, effect in enumerate(effects):
        gaps += effect[assignment[speakers] == slot].sum(axis=0, dtype=np.float64)
    groups = _find_movable_groups(eligibility, assignment, effects)
    slot_of_group = _search(eligibility.slots, groups, gaps, eligibility.request.file.seed)
    balanced = assignment.copy()
    balanced[groups.speakers] = slot_of_group[groups.of_speaker]
    return balanced


def _make_indicators(sides: Sides, name: str, of_speaker: bool, rows: Indices) -> list[Covariate]:
    coded = sides.encode(name)
    commonest = coded.find_commonest(rows, MAX_VALUES)
    if len(commonest) < 2:
        return []
    if len(commonest) == 2:  # one value mirrors the other
        commonest = [code for code in commonest if code != MISSING][-1:]
    indicators = []
    for code in commonest:
        label = f"{name} is missing" if code == MISSING else f"{name} = {coded.values[code].as_py()}"
        indicators.append(Covariate(name, label, of_speaker, coded.codes == code))
    return sorted(indicators, key=lambda indicator: indicator.label)


@dataclass(frozen=True)
class _Term:
    """A mean that the subsets are matched on: a covariate's, over speakers or `over_sides`."""

    covariate: Covariate
    over_sides: bool
    mean: float
    deviation: float

    def standardise(self, sides: Sides, rows: Indices) -> Floats:
        """Gives a number for each speaker, whose mean over a subset is that subset's standardised mean."""
        totals, counts = self.covariate.total_by_speaker(sides, rows)
        if not self.over_sides:
            totals, counts = totals / np.maximum(counts, 1), np.minimum(counts, 1)
        usual_count = counts.sum() / max(np.count_nonzero(counts), 1)
        if self.deviation <= _ROUNDING_ERROR * abs(self.mean) or not usual_count:  # every speaker is alike
            return np.zeros(len(totals))
        return np.asarray((totals - self.mean * counts) / (self.deviation * usual_count))


def _list_terms(sides: Sides, covariates: list[Covariate], rows: Indices) -> list[_Term]:
    terms = []
    for covariate in covariates:
        totals, counts = covariate.total_by_speaker(sides, rows)
        means = totals[counts > 0] / counts[counts > 0]
        terms.append(_Term(covariate, False, float(np.nanmean(means)), float(np.nanstd(means))))
        if not covariate.of_speaker:
            values = covariate.sample(sides, rows)
            terms.append(_Term(covariate, True, float(np.nanmean(values)), float(np.nanstd(values))))
    return terms


def _compute_effects(eligibility: Eligibility, assignment: Indices, covariates: list[Covariate]) -> Effects:
    """Computes the effects of the assigned speakers. A difference is one term's, between a subset and the base."""
    sides, request = eligibility.sides, eligibility.request
    assigned = assignment != UNASSIGNED
    terms = _list_terms(sides, covariates, eligibility.gather_sides(assignment, *request.subsets).rows)
    sizes = dict.fromkeys(request.subsets, 0)
    for index, slot in enumerate(eligibility.slots):
        sizes[slot.subset] += int(np.sum(assignment == index))
    base = "test" if "test" in sizes else request.subsets[0]
    profiles = {}
    for pool in {slot.pool for slot in eligibility.slots}:
        rows = pool.sides.rows[assigned[sides.speaker[pool.sides.rows]]]
        profiles[pool] = np.column_stack([term.standardise(sides, rows)[assigned] for term in terms])

    effects = []
    for slot in eligibility.slots:
        share = profiles[slot.pool] * (_ONE_DEVIATION / sizes[slot.subset])
        parts = []
        for other in request.subsets:
            if other == base:
                continue
            intended = request.find_intended_differences(base, other)
            matched = np.array([term.covariate.column not in intended for term in terms])
            # A small reference set cannot be matched closely, and must not spoil the calibration set by trying.
            weight = min(1.0, sizes[other] / sizes[request.subsets[0]])
            sign = {other: 1, base: -1}.get(slot.subset, 0)
            parts.append(share[:, matched] * (sign * weight))
        effects.append(np.rint(np.hstack(parts)).astype(np.float32))
    return effects


@dataclass(frozen=True)
class _Groups:
    """The groups of linked speakers that the search may move. An unlinked speaker is a group of one."""

    speakers: Indices
    of_speaker: Indices  # the group of each of `speakers`
    size: Indices
    slot: Indices
    fits: list[Flags]  # for each slot, the groups whose every member is eligible for it
    effects: Effects


def _find_movable_groups(eligibility: Eligibility, assignment: Indices, effects: Effects) -> _Groups:
    """Groups the assigned speakers. A group that is spread over several slots of its subset stays where it is."""
    speakers = np.flatnonzero(assignment != UNASSIGNED)
    _, first_members, group = np.unique(eligibility.groups[speakers], return_index=True, return_inverse=True)
    slot_of_group = assignment[speakers[first_members]]
    in_one_slot = np.bincount(group, assignment[speakers] != slot_of_group[group]) == 0
    order = draw_order(len(first_members), eligibility.request.file.seed, "movable")
    movable = order[in_one_slot[order]][:MAX_MOVABLE]
    renumbered = np.full(len(first_members), MISSING)
    renumbered[movable] = np.arange(len(movable))
    may_move = renumbered[group] != MISSING
    speakers = speakers[may_move]
    group = renumbered[group[may_move]]
    fits = [
        np.bincount(group, ~slot.pool.eligible[speakers], len(movable)) == 0 for slot in eligibility.slots
    ]
    sums = [np.zeros((len(movable), effect.shape[1]), np.float32) for effect in effects]
    for total, effect in zip(sums, effects, strict=True):
        np.add.at(total, group, effect[may_move])
    return _Groups(speakers, group, np.bincount(group), slot_of_group[movable], fits, sums)


def _search(slots: list[Slot], groups: _Groups, gaps: Floats, seed: int) -> Indices:
    """Finds a slot for each group, by tabu search (Glover 1989) for the least cost of the gaps between subsets.

    Each step makes the best exchange between two slots, even for the worse. The two groups then rest for a while.
    """
    slot_pairs = [
        (a, b)
        for a, b in combinations(range(len(slots)), 2)
        if slots[a].subset != slots[b].subset and (groups.fits[a] & groups.fits[b]).any()
    ]
    if not slot_pairs:
        return groups.slot
    current = groups.slot.copy()
    best = groups.slot
    best_step = 0
    least_cost = _compute_cost(gaps)
    rests_until = np.zeros(len(current), np.intp)
    draws = draw_order(MAX_STEPS, seed, "search")[: STEPS_PER_GROUP * len(current)]
    for step, draw in enumerate(draws.tolist()):
        if np.abs(gaps).max(initial=0) < GOOD_ENOUGH * _ONE_DEVIATION:
            return current
        if step > best_step + PATIENCE:
            break
        a, b = slot_pairs[draw % len(slot_pairs)]
        free = groups.fits[a] & groups.fits[b] & (rests_until <= step)
        going = _pick_candidates(free & (current == a), draw)
        coming = _pick_candidates(free & (current == b), draw)
        after_going = gaps + groups.effects[b][going] - groups.effects[a][going]
        effect_of_coming = groups.effects[a][coming].astype(np.float64) - groups.effects[b][coming]
        same_size = groups.size[going, None] == groups.size[coming]
        if not same_size.any():
            continue
        i, k = _choose_exchange(after_going, effect_of_coming, same_size)
        gaps = after_going[i] + effect_of_coming[k]
        current[going[i]] = b
        current[coming[k]] = a
        rests_until[[going[i], coming[k]]] = step + RESTS[draw % len(RESTS)]
        cost = _compute_cost(gaps)
        if cost < least_cost:
            best = current.copy()
            best_step = step
            least_cost = cost
    return best


def _pick_candidates(able: Flags, draw: int) -> Indices:
    groups = np.flatnonzero(able)
    if len(groups) <= CANDIDATES:
        return groups
    return np.roll(groups, draw * CANDIDATES)[:CANDIDATES]


def _choose_exchange(first: Floats, second: Floats, allowed: Flags) -> tuple[int, int]:
    """Finds the row of each whose sum costs least. Sums of squares make the shortlist, since they are cheap."""
    squares = (first * first).sum(axis=1)[:, None] + (second * second).sum(axis=1) + 2 * first @ second.T
    squares[~allowed] = np.inf
    last = min(SHORTLIST, squares.size) - 1
    cutoff = np.partition(squares, last, axis=None)[last]
    shortlist = np.flatnonzero(allowed & (squares <= cutoff))[: 4 * SHORTLIST]  # ties can make it longer
    i, k = np.divmod(shortlist, len(second))
    cheapest = _compute_cost(first[i] + second[k]).argmin()
    return i[cheapest], k[cheapest]


def _compute_cost(gaps: Floats) -> Floats:
    """Sums fourth powers, which mind the largest difference most."""
    return np.asarray(np.square(np.square(np.rint(gaps / _COST_GRAIN))).sum(axis=-1))
