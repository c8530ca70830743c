"""Evens out the subsets by exchanging speakers between them.

Nobody is exchanged for an unseated speaker: that would favour typical speakers, and flatter a system.
The search runs on whole numbers, which every processor adds alike, so that a split repeats anywhere.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from corpus.subsets.assignment import UNSEATED
from corpus.subsets.draws import shuffled
from corpus.subsets.eligibility import Slot, Slots
from corpus.subsets.request import ROLES, SIDES_PER_SPEAKER, Request
from corpus.subsets.sides import Mask, Rows, Sides, rank_within

MAX_VALUES = 30
RARE_SHARE = 0.05
RARE_SPEAKERS = 5

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Covariate:
    """A number for every side: a measure, or whether a field has one value. Without `values`, a count."""

    column: str
    label: str
    by_speaker: bool
    values: NDArray[np.float64] | NDArray[np.bool_] | None
    rare: bool = False

    def over(self, sides: Sides, rows: Rows) -> Numbers:
        """The values of these sides, or of their speakers; NaN where missing."""
        if self.values is None:
            counts = sides.per_speaker(rows)
            return counts[counts > 0].astype(np.float64)
        if self.by_speaker:
            rows = rows[rank_within(sides.speaker[rows]) == 0]
        return self.values[rows].astype(np.float64)


@dataclass(frozen=True)
class Difference:
    """Each subset's mean, and the standardised mean difference of each other subset from the last one."""

    column: str
    covariate: str
    rare: bool
    means: Mapping[str, float]
    smd: Mapping[str, float]


def covariates(sides: Sides, request: Request, rows: Rows) -> list[Covariate]:
    """Those that the request names, or else the usual ones, as far as they vary over these sides."""
    names = request.file.balance.on
    if names is None:
        names = [*(field.name for field in request.fields), "net_seconds", "snr_db", SIDES_PER_SPEAKER]
        if all(request.cut(role).crop for role in ROLES):
            names.remove("net_seconds")
    found = []
    for name in dict.fromkeys(names):
        if name.casefold() == SIDES_PER_SPEAKER:
            found.append(Covariate(SIDES_PER_SPEAKER, "sides per speaker", True, None))
            continue
        field = request.fields.column(name)
        by_speaker = field.owner == "speaker"
        if field.type in ("number", "integer") and field.name not in ("case", "rate"):
            found.append(Covariate(field.name, field.name, by_speaker, sides.numbers(field.name)))
        else:
            found += _indicators(sides, field.name, by_speaker, rows)
    few = max(RARE_SPEAKERS, RARE_SHARE * sides.count_speakers(rows))
    unusual = [(covariate, _unusual_speakers(covariate, sides, rows)) for covariate in found]
    codes = [field.name for field in request.fields if field.type == "code"]
    # A code such as `session` has a value for every call or two, which says nothing about a speaker.
    return [replace(c, rare=n < few) for c, n in unusual if n >= (few if c.column in codes else 1)]


def differences(sides: Sides, found: list[Covariate], subsets: Mapping[str, Rows]) -> list[Difference]:
    """(mean - the last subset's mean) / sqrt(the mean of both variances), as in Austin (2009)."""
    *others, base = subsets
    result = []
    for covariate in found:
        moments = {name: _moments(covariate.over(sides, rows)) for name, rows in subsets.items()}
        smd = {}
        for name in others:
            gap = moments[name][0] - moments[base][0]
            spread = math.sqrt((moments[name][1] + moments[base][1]) / 2)
            smd[name] = gap / spread if spread else gap and gap * math.inf
        means = {name: mean for name, (mean, _) in moments.items()}
        result.append(Difference(covariate.column, covariate.label, covariate.rare, means, smd))
    return result


def _indicators(sides: Sides, name: str, by_speaker: bool, rows: Rows) -> list[Covariate]:
    coded = sides.coded(name)
    sizes = np.bincount(coded.codes[rows] + 1)
    present = [code - 1 for code in np.argsort(-sizes, kind="stable")[:MAX_VALUES].tolist() if sizes[code]]
    if len(present) < 2:
        return []
    if len(present) == 2:  # one value mirrors the other
        present = [code for code in present if code >= 0][-1:]
    labels = {
        f"{name} = {coded.values[code].as_py()}" if code >= 0 else f"{name} is missing": code
        for code in present
    }
    return [Covariate(name, label, by_speaker, coded.codes == labels[label]) for label in sorted(labels)]


def _unusual_speakers(covariate: Covariate, sides: Sides, rows: Rows) -> int:
    """How many speakers have anything but the median value."""
    if covariate.values is None:
        counts = covariate.over(sides, rows)
        return int(np.count_nonzero(counts != np.median(counts)))
    values = covariate.values[rows]
    if values.dtype == bool:
        return sides.count_speakers(rows[values != (2 * np.count_nonzero(values) > len(values))])
    rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
    return sides.count_speakers(rows[values != np.median(values)]) if len(rows) else 0


def _moments(values: Numbers) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    return (float(values.mean()), float(values.var())) if len(values) else (math.nan, math.nan)


STEPS = 1500
PATIENCE = 400  # steps without a better split
CANDIDATES = 56  # from each of two slots, in one step
MOVABLE = 4000  # groups; a larger split is nearly even as drawn, and these are enough to finish it
SHORTLIST = 48
GOOD_ENOUGH = 0.01
_UNIT = 2.0**20  # one standard deviation


@dataclass(frozen=True)
class _Units:
    """Speakers who move together, and what each unit adds to the subsets' differences from each slot."""

    of_speaker: Rows
    size: Rows
    fits: list[Mask]
    effect: list[NDArray[np.float32]]


def balanced(places: Slots, seats: Rows, groups: Rows, found: list[Covariate], rows: Rows) -> Rows:
    """`rows` are the seated speakers' sides."""
    if len(places.subsets) < 2 or not found:
        return seats
    seated, seed = np.flatnonzero(seats != UNSEATED), places.request.file.seed
    own, effects = seats[seated], _effects(places, seats, found, rows)
    gap = sum(effect[own == index].sum(axis=0, dtype=np.float64) for index, effect in enumerate(effects))
    eligible = [slot.pool.eligible[seated] for slot in places.slots]
    units, position = _units(own, groups[seated], eligible, effects, seed)
    position = _search(places.slots, units, position, np.asarray(gap), seed)
    moved = seats.copy()
    moved[seated[units.of_speaker >= 0]] = position[units.of_speaker[units.of_speaker >= 0]]
    return moved


def _effects(places: Slots, seats: Rows, found: list[Covariate], rows: Rows) -> list[NDArray[np.float32]]:
    """For each slot and seated speaker, what that speaker there adds to each standardised difference."""
    sides, seated = places.sides, seats != UNSEATED
    scales = [_scales(sides, covariate, rows) for covariate in found]
    columns = [covariate.column for covariate, scale in zip(found, scales, strict=True) for _ in scale]
    sizes = dict.fromkeys(places.subsets, 0)
    for index, slot in enumerate(places.slots):
        sizes[slot.subset] += int(np.sum(seats == index))
    base = "test" if "test" in sizes else places.subsets[0]
    compared = {}
    for other in (other for other in sizes if other != base):
        fixed = places.request.sets_apart(base, other)
        compared[other] = np.array([column not in fixed for column in columns])
    # A small reference set cannot be matched closely, and must not spoil the calibration set by trying.
    weights = {other: min(1.0, sizes[other] / sizes[places.subsets[0]]) for other in compared}
    profiles: dict[int, Numbers] = {}
    effects = []
    for slot in places.slots:
        if id(slot.pool) not in profiles:
            theirs = slot.pool.cast.rows[seated[sides.speaker[slot.pool.cast.rows]]]
            profiles[id(slot.pool)] = _profiles(sides, theirs, found, scales)[seated]
        share = profiles[id(slot.pool)] * (_UNIT / sizes[slot.subset])
        signs = {other: (slot.subset == other) - (slot.subset == base) for other in compared}
        parts = [share[:, keep] * (signs[other] * weights[other]) for other, keep in compared.items()]
        effects.append(np.rint(np.hstack(parts)).astype(np.float32))
    return effects


def _views(sides: Sides, covariate: Covariate, rows: Rows) -> list[tuple[Numbers, Numbers]]:
    """Each speaker's total and count: once for the speaker as a whole, and once side by side."""
    if covariate.values is None:
        counts = sides.per_speaker(rows).astype(np.float64)
        return [(counts, np.minimum(counts, 1))]
    values = covariate.values[rows].astype(np.float64)
    known = ~np.isnan(values)
    counts = sides.per_speaker(rows[known]).astype(np.float64)
    totals = np.bincount(sides.speaker[rows[known]], values[known], len(counts)).astype(np.float64)
    return [(totals / np.maximum(counts, 1), np.minimum(counts, 1)), (totals, counts)]


def _scales(sides: Sides, covariate: Covariate, rows: Rows) -> list[tuple[float, float]]:
    """The mean and the standard deviation in each view."""
    totals, counts = _views(sides, covariate, rows)[0]
    samples = [totals[counts > 0]]
    if covariate.values is not None and not covariate.by_speaker:
        samples.append(covariate.over(sides, rows))
    return [(float(np.nanmean(sample)), float(np.nanstd(sample))) for sample in samples]


def _profiles(
    sides: Sides, rows: Rows, found: list[Covariate], scales: list[list[tuple[float, float]]]
) -> Numbers:
    """A row for each speaker, whose mean over a subset is that subset's standardised mean."""
    columns = []
    for covariate, scale in zip(found, scales, strict=True):
        for (totals, counts), (mean, deviation) in zip(_views(sides, covariate, rows), scale, strict=False):
            usual = counts.sum() / max(np.count_nonzero(counts), 1)
            # A deviation at rounding level means that every speaker is alike in this view.
            alike = deviation <= 1e-9 * abs(mean) or not usual
            columns.append(0 * totals if alike else (totals - mean * counts) / (deviation * usual))
    return np.stack(columns, axis=1)


def _units(
    seats: Rows, groups: Rows, eligible: list[Mask], effects: list[NDArray[np.float32]], seed: int
) -> tuple[_Units, Rows]:
    """Of the seated speakers. A linked group that fills several slots of its subset stays where it is."""
    ids, first, unit = np.unique(groups, return_index=True, return_inverse=True)
    position = seats[first]
    whole = np.bincount(unit, seats != position[unit]) == 0
    order = shuffled(len(ids), seed, "movable")
    movable = order[whole[order]][:MOVABLE]
    number = np.full(len(ids), -1)
    number[movable] = np.arange(len(movable))
    of_speaker = number[unit]
    members = np.flatnonzero(of_speaker >= 0)
    fits, summed = [], []
    for able, effect in zip(eligible, effects, strict=True):
        fits.append(np.bincount(of_speaker[members], ~able[members], len(movable)) == 0)
        summed.append(np.zeros((len(movable), effect.shape[1]), np.float32))
        np.add.at(summed[-1], of_speaker[members], effect[members])
    return _Units(of_speaker, np.bincount(of_speaker[members]), fits, summed), position[movable]


def _search(slots: list[Slot], units: _Units, position: Rows, gap: Numbers, seed: int) -> Rows:
    """Tabu search (Glover 1989) for the least `_cost`."""
    routes = [
        (a, b)
        for a, b in combinations(range(len(slots)), 2)
        if slots[a].subset != slots[b].subset and (units.fits[a] & units.fits[b]).any()
    ]
    best, least, found_at = position.copy(), _cost(gap), 0
    resting = np.zeros(len(position), np.intp)
    luck = shuffled(STEPS, seed, "search").tolist()
    for step in range(min(STEPS, 15 * len(position)) if routes else 0):
        if np.abs(gap).max(initial=0) < GOOD_ENOUGH * _UNIT:
            return position
        if step > found_at + PATIENCE:
            break
        a, b = routes[luck[step] % len(routes)]
        free = units.fits[a] & units.fits[b] & (resting <= step)
        going, coming = (_window(np.flatnonzero(free & (position == slot)), luck[step]) for slot in (a, b))
        if not len(going) or not len(coming):
            continue
        after = gap + units.effect[b][going] - units.effect[a][going]
        back = units.effect[a][coming].astype(np.float64) - units.effect[b][coming]
        squares = (after * after).sum(axis=1)[:, None] + (back * back).sum(axis=1) + 2 * after @ back.T
        squares[units.size[going, None] != units.size[coming]] = np.inf
        flat = squares.ravel()
        last = min(SHORTLIST, len(flat)) - 1
        near = np.flatnonzero(np.isfinite(flat) & (flat <= np.partition(flat, last)[last]))[: 4 * SHORTLIST]
        if not len(near):
            continue
        i, k = np.divmod(near, len(coming))
        costs = _cost(gaps := after[i] + back[k])
        pick = int(costs.argmin())
        gap, moved = gaps[pick], [going[i[pick]], coming[k[pick]]]
        position[moved], resting[moved] = (b, a), step + 2 + luck[step] % 4
        if costs[pick] < least:
            best, least, found_at = position.copy(), costs[pick], step
    return best


def _cost(gaps: Numbers) -> Numbers:
    """Fourth powers, which mind the largest difference most. Squares only shortlist, as they are cheaper."""
    return np.asarray(np.square(np.square(np.rint(gaps / 512))).sum(axis=-1))


def _window(units: Rows, luck: int) -> Rows:
    return units if len(units) <= CANDIDATES else np.roll(units, luck * CANDIDATES)[:CANDIDATES]
