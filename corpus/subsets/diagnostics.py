"""Says why a request cannot be met, and finds the single changes that would meet it.

A request is met when all its slots are filled. A slot is a subset, or its share for one value of a quota, and its
pool is the speakers who qualify for it. `request.file` holds the request's settings as they were written.
"""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from corpus.arrays import Floats
from corpus.dataset.layout import SUBSETS
from corpus.errors import BadInput, CorpusError, count
from corpus.fields.conditions import Condition
from corpus.subsets.assignment import assign_speakers
from corpus.subsets.eligibility import Cost, Eligibility
from corpus.subsets.request import MIN_CROP, Needs, Request, ScopedCondition
from corpus.subsets.sides import MISSING, Sides

# A condition such as language = "tur" is tried with each of the commonest values that it refuses. The best are offered.
MAX_VALUES_TRIED = 12
MAX_VALUES_OFFERED = 3

Change = tuple[str, Request]
"""A change as the analyst would write it, and the request with that change."""


@dataclass(frozen=True)
class Relaxation:
    """A change that would meet a request, and how many speakers would then be eligible."""

    change: str
    speakers: int

    def __str__(self) -> str:
        return f"{self.change} gives {count(self.speakers, 'speaker')}"


class Unmet(CorpusError):
    """A request that the corpus cannot meet, with why, what each condition cost, and what would meet it."""

    def __init__(
        self, reasons: Sequence[str], costs: Sequence[Cost], relaxations: Sequence[Relaxation]
    ) -> None:
        self.reasons = tuple(reasons)
        self.costs = tuple(costs)
        self.relaxations = tuple(relaxations)
        remedy = "No single change would meet it."
        if self.relaxations:
            remedy = "\n  ".join(["Any one of these changes would meet it:", *map(str, self.relaxations)])
        super().__init__("\n  ".join(["The request cannot be met.", *self.reasons]), remedy)
        self.args = (self.reasons, self.costs, self.relaxations)  # from which pickle builds it again

    def __str__(self) -> str:
        return f"{self.problem}\n{self.remedy}"


def diagnose(eligibility: Eligibility) -> Unmet:
    """Makes the error for a request whose slots could not be filled."""
    reasons = list(_list_shortages(eligibility)) or [_explain_overlap(eligibility)]
    relaxations = _Relaxer(eligibility.sides, eligibility.request).list_relaxations()
    return Unmet(reasons, eligibility.list_costs(), relaxations)


def _list_shortages(eligibility: Eligibility) -> Iterator[str]:
    for slot in eligibility.slots:
        eligible = int(slot.pool.eligible.sum())
        if eligible < slot.least:
            wanted = count(slot.size, "speaker") if slot.size else "at least 1 speaker"
            yield f"{slot} needs {wanted}, and {count(eligible, 'qualifies', 'qualify')}."
    ids = eligibility.sides.speaker_ids
    for subset in eligibility.request.subsets:
        qualified = {ids[speaker] for speaker in np.flatnonzero(eligibility.find_pool(subset).eligible)}
        failing = set(eligibility.request.subset(subset).speakers or ()) - qualified
        if failing:
            yield f"[{subset}] names speakers who do not qualify: {', '.join(sorted(failing))}."


def _explain_overlap(eligibility: Eligibility) -> str:
    """Explains why slots that could each be filled cannot all be: speakers are linked, or wanted in several."""
    unlinked = eligibility.request.replace_key("speakers.linked", "independent")
    if assign_speakers(Eligibility(eligibility.sides, unlinked)) is not None:
        return "No split was found that keeps speakers who share a number or handset in one subset."
    slots = eligibility.slots
    wanted = count(sum(slot.least for slot in slots), "speaker")
    each = ", ".join(f"{slot} {slot.size or 'at least 1'} of {slot.pool.eligible.sum()}" for slot in slots)
    return (
        f"It needs {wanted}, none in two subsets ({each}), and {eligibility.eligible.sum():,} qualify in all."
    )


@dataclass(frozen=True)
class _Relaxer:
    """Tries changes to a request. Each `_try` gives a list of one relaxation if it works, or else an empty one."""

    sides: Sides
    request: Request

    def list_relaxations(self) -> list[Relaxation]:
        found = []
        for scoped in self.request.conditions:
            found += self._relax_condition(scoped)
        for change in self._list_rule_changes():
            found += self._try(change)
        return [*found, *self._lower_needs(), *self._shorten_crops(), *self._shrink_subsets()]

    def _try(self, change: Change) -> list[Relaxation]:
        text, changed = change
        try:
            eligibility = Eligibility(self.sides, changed)
        except BadInput:  # A looser condition can let in more values of a quota's field than the limit.
            return []
        # Allowing same-day trials also drops the need for each speaker to have a trial, so it could "meet" the
        # request with no same-speaker trial at all. That would be no help.
        if changed.file.trials.same_day and not self.request.file.trials.same_day:
            for subset in filter(changed.has_trials, changed.subsets):
                known_sides, _ = eligibility.rules.find_first_trials(eligibility.find_pool(subset).sides)
                if not len(known_sides):
                    return []
        if assign_speakers(eligibility) is None:
            return []
        return [Relaxation(text, int(eligibility.eligible.sum()))]

    def _try_ever_looser(
        self, limits: Sequence[float], change: Callable[[float], Change]
    ) -> list[Relaxation]:
        """Finds the first of these ever looser limits that meets the request, taking it that all later ones do too."""
        if not limits or not self._try(change(limits[-1])):
            return []
        first = bisect_left(limits, True, key=lambda limit: bool(self._try(change(limit))))
        return self._try(change(limits[first]))

    def _relax_condition(self, scoped: ScopedCondition) -> list[Relaxation]:
        without = self._try(self._replace_condition(scoped, None))
        if not without:
            return []
        if scoped.condition.operator in ("=", "!="):
            wider = []
            for condition in self._admit_one_more_value(scoped.condition):
                wider += self._try(self._replace_condition(scoped, condition))
            wider.sort(key=lambda relaxation: -relaxation.speakers)
            return wider[:MAX_VALUES_OFFERED] or without
        moved = self._move_bound(scoped)
        # Dropping the condition is offered as well only if it gives more speakers than moving its bound.
        if moved and moved[0].speakers >= without[0].speakers:
            return moved
        return moved + without

    def _admit_one_more_value(self, condition: Condition) -> Iterator[Condition]:
        field = self.request.fields.column(condition.column)
        if field.type not in ("choice", "language") or not condition.values:
            return
        coded = self.sides.encode(condition.column)
        refused = ~self.sides.match(condition) & (coded.codes != MISSING)
        for code in coded.find_commonest(refused, MAX_VALUES_TRIED):
            value = coded.values[code].as_py()
            if condition.operator == "=":
                values = (*condition.values, value)
            else:
                values = tuple(other for other in condition.values if other != value)
            if values:
                yield replace(condition, values=values)

    def _move_bound(self, scoped: ScopedCondition) -> list[Relaxation]:
        column = scoped.condition.column
        kind = self.request.fields.column(column).type
        if kind == "time":  # Times have no round values to try.
            return []
        refused = self.sides.to_numbers(column)[~self.sides.match(scoped.condition)]
        is_minimum = scoped.condition.operator in (">=", ">")
        sign = 1 if is_minimum else -1  # A maximum is rounded up, and tried from the smallest.
        bounds = [sign * bound for bound in _list_round_values(sign * refused)]

        def change(bound: float) -> Change:
            value = int(bound) if kind == "integer" else bound + 0.0  # never shown as -0
            return self._replace_condition(scoped, Condition(column, ">=" if is_minimum else "<=", (value,)))

        return self._try_ever_looser(bounds, change)

    def _list_rule_changes(self) -> Iterator[Change]:
        file = self.request.file
        if not file.trials.same_day and not file.trials.min_gap_days:
            yield self._set("trials", "same_day", True)
        if file.trials.different_numbers:
            yield self._set("trials", "different_numbers", False)
        for name in file.trials.same:
            yield self._set("trials", "same", [other for other in file.trials.same if other != name])
        for subset in filter(self.request.quota, SUBSETS):
            changed = self.request.replace_key(f"{subset}.quota", {})
            # Without its quota the subset must still have a size, and replicates need a number for that.
            needs_size = subset == "calibration" and file.calibration.replicates > 1
            size = changed.size(subset)
            if size != 0 and not (size == "rest" and needs_size):
                yield f"[{subset}] without its quota", changed
        if file.speakers.linked == "together":
            yield self._set("speakers", "linked", "independent")

    def _lower_needs(self) -> Iterator[Relaxation]:
        gaps = range(self.request.file.trials.min_gap_days - 1, -1, -1)  # down to 0
        yield from self._try_ever_looser(gaps, partial(self._set, "trials", "min_gap_days"))
        for table in ("speakers", *SUBSETS):
            needs: Needs = getattr(self.request.file, table)
            for key, least in (("min_sides", needs.min_sides), ("min_days", needs.min_days)):
                if least:
                    yield from self._try_ever_looser(range(least - 1, 0, -1), partial(self._set, table, key))

    def _shorten_crops(self) -> Iterator[Relaxation]:
        audio = self.request.file.audio
        cuts = {"audio": audio, "audio.known": audio.known, "audio.questioned": audio.questioned}
        for table, cut in cuts.items():
            if cut.crop:
                lengths = _list_round_values(self.sides.to_numbers("net_seconds"))
                shorter = [seconds for seconds in lengths if MIN_CROP <= seconds < cut.crop]
                yield from self._try_ever_looser(shorter, partial(self._set, table, "crop"))

    def _shrink_subsets(self) -> Iterator[Relaxation]:
        def count_down_from(size: int) -> range:
            return range(min(size - 1, len(self.sides.speaker_ids)), 0, -1)

        for subset in SUBSETS:
            size = getattr(self.request.file.speakers, subset)
            quota = self.request.subset(subset).quota
            if not quota and isinstance(size, int):
                yield from self._try_ever_looser(
                    count_down_from(size), partial(self._set, "speakers", subset)
                )
            for name, counts in quota.items():
                largest = counts if isinstance(counts, int) else max(counts.values())
                yield from self._try_ever_looser(
                    count_down_from(largest), partial(self._cap_quota, subset, name)
                )

    def _replace_condition(self, old: ScopedCondition, new: Condition | None) -> Change:
        others = tuple(scoped for scoped in self.request.conditions if scoped is not old)
        if new is None:
            return f"[{old.scope}] without {old.condition}", replace(self.request, conditions=others)
        return f"[{old.scope}] {new}", replace(
            self.request, conditions=(*others, ScopedCondition(old.scope, new))
        )

    def _set(self, table: str, key: str, value: object) -> Change:
        shown = f"{value:g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False).lower()
        return f"[{table}] {key} = {shown}", self.request.replace_key(f"{table}.{key}", value)

    def _cap_quota(self, subset: str, name: str, most: float) -> Change:
        counts = self.request.subset(subset).quota[name]
        capped = most if isinstance(counts, int) else {value: min(n, most) for value, n in counts.items()}
        changed = self.request.replace_key(f"{subset}.quota", {name: capped})
        text = f"[{subset}] a quota of at most {most} for each {name}"
        return text, changed.replace_key(f"speakers.{subset}", None)


def _list_round_values(values: Floats) -> list[float]:
    """Rounds down to whole numbers, or to two significant digits below 10. Gives each once, the largest first."""
    values = values[np.isfinite(values)]
    magnitude = np.floor(np.log10(np.maximum(np.abs(values), 1e-6)))  # 0 has no logarithm
    scale = 10 ** np.maximum(1 - magnitude, 0)
    rounded: list[float] = np.unique(np.floor(values * scale) / scale)[::-1].tolist()
    return rounded
