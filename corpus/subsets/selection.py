"""What an analyst should know about a request that can be met."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np
import pyarrow as pa

from corpus.dataset.layout import SUBSETS, replicate_name
from corpus.dataset.manifest import Counts
from corpus.errors import CorpusError, count
from corpus.subsets.assignment import UNSEATED, linked_groups, members_of, seat
from corpus.subsets.balance import Difference, balanced, covariates, differences
from corpus.subsets.diagnostics import Relaxation, relaxations
from corpus.subsets.eligibility import Cost, Slot, Slots
from corpus.subsets.request import Request
from corpus.subsets.sides import Rows, Sides
from corpus.subsets.trials import PairRules, SubsetSides, count_trials, trial_batches


class Unmet(CorpusError):
    """A request that the corpus cannot meet, with why, and what would meet it."""

    def __init__(self, reasons: Sequence[str], costs: Sequence[Cost], relaxed: Sequence[Relaxation]) -> None:
        self.reasons, self.costs, self.relaxations = tuple(reasons), tuple(costs), tuple(relaxed)
        remedy = "No single change would meet it."
        if self.relaxations:
            remedy = "\n  ".join(["Any one of these changes would meet it:", *map(str, self.relaxations)])
        super().__init__("\n  ".join(["The request cannot be met.", *self.reasons]), remedy)
        self.args = (self.reasons, self.costs, self.relaxations)  # what a worker process sends back

    def __str__(self) -> str:
        return f"{self.problem}\n{self.remedy}"


@dataclass(frozen=True)
class Selection:
    """`casts` and `counts` have calibration, test and reference, then any further calibration replicates."""

    request: Request
    rules: PairRules
    casts: Mapping[str, SubsetSides]
    counts: Mapping[str, Counts]
    costs: tuple[Cost, ...]
    balance: tuple[Difference, ...]
    linked: tuple[tuple[str, ...], ...]

    def sides(self, subset: str) -> pa.Table:
        """The subset's rows of the side table, with `day`, `known` and `questioned`."""
        sides, cast = self.rules.sides, self.casts[subset]
        leaving = np.concatenate([cast.rows for cast in self.casts.values()])
        leaving = leaving[sides.dated[leaving]]
        first = np.full(len(sides.speaker_ids), np.iinfo(np.int64).max // 2)
        np.minimum.at(first, sides.speaker[leaving], sides.date[leaving])
        day = pa.array(sides.date[cast.rows] - first[sides.speaker[cast.rows]], mask=~sides.dated[cast.rows])
        table = sides.take(cast.rows).append_column("day", day)
        return table.append_column("known", pa.array(cast.known)).append_column(
            "questioned", pa.array(cast.questioned)
        )

    def trials(self, subset: str) -> Iterator[pa.RecordBatch]:
        if self.request.has_trials(subset):
            yield from trial_batches(self.rules, self.casts[subset], self.request.file.seed)


def select(table: pa.Table, request: Request) -> Selection:
    """`table` is the side table of everything that may leave. Raises Unmet."""
    sides = Sides(table)
    links = linked_groups(sides)
    places = Slots(sides, request)
    seats = _seats(places, links)
    if seats is None:

        def supply(changed: Request) -> int | None:
            other = Slots(sides, changed)
            if changed.file.trials.same_day != request.file.trials.same_day and _without_trials(other):
                return None
            return None if _seats(other, links) is None else int(other.eligible.sum())

        raise Unmet(_reasons(places, links), _costs(places), relaxations(sides, request, supply))
    groups = _groups(request, links)
    rows = _cast(sides, places.slots, seats).rows
    found = covariates(sides, request, rows)
    seats = balanced(places, seats, groups, found, rows)
    casts = {subset: _cast(sides, places.slots, seats, subset) for subset in SUBSETS}
    if request.file.calibration.replicates > 1:
        casts |= _replicates(places, seats, groups)
    compared = {name: casts[name].rows for name in ("calibration", "reference", "test") if len(casts[name])}
    leaving = np.unique(sides.speaker[np.concatenate([cast.rows for cast in casts.values()])])
    return Selection(
        request,
        places.rules,
        casts,
        {subset: _counts(places, subset, cast) for subset, cast in casts.items()},
        _costs(places),
        tuple(differences(sides, found, compared)) if len(compared) > 1 else (),
        tuple(tuple(sides.speaker_ids[s] for s in g) for g in members_of(links, leaving) if len(g) > 1),
    )


def _without_trials(places: Slots) -> bool:
    """With `same_day`, a request is met even so. That is no help to someone who asked for trials."""
    pools = (places.pool(subset) for subset in places.subsets if places.request.has_trials(subset))
    return any(not len(places.rules.first_trials(pool.cast)[0]) for pool in pools)


def _groups(request: Request, links: Rows) -> Rows:
    return links if request.file.speakers.linked == "together" else np.arange(len(links))


def _seats(places: Slots, links: Rows) -> Rows | None:
    groups, seed = _groups(places.request, links), places.request.file.seed
    return seat(places.slots, places.eligible, groups, places.sides.speaker_keys, seed)


def _cast(sides: Sides, slots: Sequence[Slot], seats: Rows, subset: str | None = None) -> SubsetSides:
    casts = [SubsetSides(np.zeros(0, np.intp), np.zeros(0, bool), np.zeros(0, bool))]
    for index, slot in enumerate(slots):
        if subset in (None, slot.subset):
            casts.append(slot.pool.cast[seats[sides.speaker[slot.pool.cast.rows]] == index])
    joined = SubsetSides(
        *(np.concatenate([getattr(c, a) for c in casts]) for a in ("rows", "known", "questioned"))
    )
    return joined[np.argsort(joined.rows, kind="stable")]


def _replicates(places: Slots, seats: Rows, groups: Rows) -> dict[str, SubsetSides]:
    """Plain random draws, the first too, from everyone who is not in or linked to another subset."""
    slots = [slot for slot in places.slots if slot.subset == "calibration"]  # these come first
    allowed = ~np.isin(groups, groups[(seats != UNSEATED) & (seats >= len(slots))])
    file, casts = places.request.file, {}
    for number in range(1, file.calibration.replicates + 1):
        drawn = seat(slots, allowed, groups, places.sides.speaker_keys, file.seed, "replicate", number)
        assert drawn is not None, "the first seating shows that these slots can be filled"
        casts[replicate_name(number)] = _cast(places.sides, slots, drawn)
    return casts


def _counts(places: Slots, subset: str, cast: SubsetSides) -> Counts:
    same, different = count_trials(places.rules, cast) if places.request.has_trials(subset) else (0, 0)
    speakers = places.sides.count_speakers(cast.rows)
    return Counts(
        speakers=speakers, sides=len(cast), same_speaker_trials=same, different_speaker_trials=different
    )


def _costs(places: Slots) -> tuple[Cost, ...]:
    sharing: dict[tuple[Cost, ...], list[str]] = {}
    for subset in places.subsets:
        sharing.setdefault(places.pool(subset).costs, []).append(subset)
    needs = [replace(step, scope=", ".join(names)) for steps, names in sharing.items() for step in steps]
    return (*places.costs, *needs)


def _reasons(places: Slots, links: Rows) -> list[str]:
    reasons = []
    for slot in places.slots:
        if (have := int(slot.pool.eligible.sum())) < (slot.size or 1):
            wanted = count(slot.size, "speaker") if slot.size else "at least 1 speaker"
            reasons.append(f"{slot} needs {wanted}, and {have:,} {'qualifies' if have == 1 else 'qualify'}.")
    for subset in places.subsets:
        qualified = {places.sides.speaker_ids[s] for s in np.flatnonzero(places.pool(subset).eligible)}
        if failing := sorted(set(places.request.subset(subset).speakers or ()) - qualified):
            reasons.append(f"[{subset}] names speakers who do not qualify: {', '.join(failing)}.")
    if reasons:
        return reasons
    if _seats(places, np.arange(len(links))) is not None:
        return ["No split was found that keeps speakers who share a number or handset in one subset."]
    wanted = count(sum(slot.size or 1 for slot in places.slots), "speaker")
    each = ", ".join(
        f"{slot} {slot.size or 'at least 1'} of {slot.pool.eligible.sum()}" for slot in places.slots
    )
    return [f"It needs {wanted}, none in two subsets ({each}), and {places.eligible.sum():,} qualify in all."]


FEW_SPEAKERS = 30
"""The low end of the sizes that are recommended for a relevant population."""
LARGE_DIFFERENCE = 0.25


def cautions(selection: Selection) -> tuple[str, ...]:
    return (*_sizes(selection), *_balance(selection), *_linked(selection), *_absent_values(selection))


def _sizes(selection: Selection) -> Iterator[str]:
    request = selection.request
    for subset in ("calibration", "test", "reference"):
        if not (counts := selection.counts[subset]).speakers:
            continue
        if counts.speakers < FEW_SPEAKERS:
            yield (
                f"The {subset} subset has {count(counts.speakers, 'speaker')}. "
                f"Below {FEW_SPEAKERS}, results depend much on who was drawn."
            )
        classes = {"same": counts.same_speaker_trials, "different": counts.different_speaker_trials}
        for name in (name for name in classes if not classes[name] and request.has_trials(subset)):
            yield f"The {subset} subset has no {name}-speaker trial."
    drawn = [cast.rows.tobytes() for name, cast in selection.casts.items() if name.startswith("calibration")]
    if len(set(drawn)) < len(drawn):
        yield (
            f"The {len(drawn)} replicates come to only {count(len(set(drawn)), 'distinct calibration set')}: "
            "there are few speakers to spare."
        )


def _balance(selection: Selection) -> Iterator[str]:
    *others, base = selection.balance[0].means if selection.balance else ["test"]
    for subset in others:
        asked = selection.request.sets_apart(subset, base)
        uneven = [
            difference.covariate
            for difference in selection.balance
            if abs(difference.smd[subset]) > LARGE_DIFFERENCE
            and not (difference.rare or difference.column in asked)
        ]
        if uneven:
            yield (
                f"The {subset} and {base} subsets differ by more than {LARGE_DIFFERENCE} standard deviations "
                f"on: {'; '.join(uneven)}."
            )


def _linked(selection: Selection) -> Iterator[str]:
    if groups := selection.linked:
        together = selection.request.file.speakers.linked == "together"
        yield (
            f"{count(sum(map(len, groups)), 'speaker')} share a number or handset with another, and may be one "
            f"person. They {'are kept in one subset' if together else 'may be in different subsets'}, and "
            "their trials with each other count as different-speaker."
        )


def _absent_values(selection: Selection) -> Iterator[str]:
    """An open vocabulary cannot refuse a slip such as nld-r for nld-t."""
    request = selection.request
    for scoped in request.conditions:
        column = scoped.condition.column
        if request.fields.column(column).type in ("language", "text") and not request.identifies(column):
            present = selection.rules.sides.coded(column).values.to_pylist()
            for value in sorted(map(str, set(scoped.condition.values).difference(present))):
                near = [f' Did you mean "{near}"?' for near in get_close_matches(value, present[:1000], 1)]
                yield f"[{scoped.scope}] No verified side has {column} = {value}.{''.join(near)}"
