"""Assigns speakers to slots at random, and fills every slot whenever that can be done.

An assignment has, for each speaker, the position of their slot in `Eligibility.slots`, or UNASSIGNED.

It is a bipartite matching, but not just any: speakers are taken in their drawn order, and every tie is broken as
here, so that a released request and seed keep their split. SciPy's matching and flow promise neither.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import numpy as np

from corpus.arrays import Flags, Indices
from corpus.subsets.draws import draw_numbers
from corpus.subsets.eligibility import Eligibility, Slot

UNASSIGNED = -1
# Keeping linked speakers together is bin packing, so it is tried at random.
MAX_ATTEMPTS = 40
ATTEMPTS_TO_IMPROVE = 5
_LEFT_OUT = "left out"

Choices = tuple[int, ...]
"""The slots that a speaker could fill, in rising order."""


def assign_speakers(eligibility: Eligibility) -> Indices | None:
    """Gives an assignment that keeps each linked group in one subset, or None if it finds none."""
    return _assign(eligibility, eligibility.slots, eligibility.eligible)


def assign_replicate(eligibility: Eligibility, assignment: Indices, number: int) -> Indices:
    """Draws a calibration set afresh, from everyone who is not in another subset or linked to one."""
    slots = [slot for slot in eligibility.slots if slot.subset == "calibration"]
    in_other_subset = assignment >= len(slots)  # calibration's slots come first
    allowed = ~np.isin(eligibility.groups, eligibility.groups[in_other_subset])
    replicate = _assign(eligibility, slots, allowed, "replicate", number)
    assert replicate is not None, "the first assignment shows that these slots can be filled"
    return replicate


def split_into_groups(speakers: Indices, groups: Indices) -> list[list[int]]:
    """Lists these speakers by group, in the order in which the groups first appear."""
    members = defaultdict(list)
    for speaker, group in zip(speakers.tolist(), groups[speakers].tolist(), strict=True):
        members[group].append(speaker)
    return list(members.values())


def _assign(eligibility: Eligibility, slots: Sequence[Slot], allowed: Flags, *salt: object) -> Indices | None:
    choices: list[Choices] = [() for _ in allowed]
    for index, slot in enumerate(slots):
        for speaker in np.flatnonzero(slot.pool.eligible & allowed).tolist():
            choices[speaker] += (index,)
    candidates = np.flatnonzero([len(own) for own in choices])
    capacity = sum(slot.least for slot in slots)
    if len(candidates) < capacity:
        return None
    if any(slot.size is None for slot in slots):
        capacity = len(candidates)

    best = None
    for attempt in range(MAX_ATTEMPTS):
        seeds = (eligibility.request.file.seed, *salt, attempt)
        draws = draw_numbers(eligibility.sides.speaker_keys[candidates], *seeds)
        order = candidates[np.argsort(draws, kind="stable")]
        groups = split_into_groups(order, eligibility.groups)
        if attempt == 0:
            ignoring_links = _fill_slots(slots, choices, order.tolist())
            links_matter = len(groups) < len(order) and len({slot.subset for slot in slots}) > 1
            if ignoring_links is None or not links_matter:
                return ignoring_links
        assignment = _fill_slots(slots, *_confine_groups(slots, choices, groups, seeds))
        if _count_assigned(assignment) > _count_assigned(best):
            best = assignment
        # Where a subset takes the rest, an attempt that strands a member of a group may not be the best.
        if best is not None and (_count_assigned(best) == capacity or attempt + 1 >= ATTEMPTS_TO_IMPROVE):
            break
    return best


def _count_assigned(assignment: Indices | None) -> int:
    return 0 if assignment is None else int(np.count_nonzero(assignment != UNASSIGNED))


def _confine_groups(
    slots: Sequence[Slot], choices: list[Choices], groups: list[list[int]], seeds: tuple[object, ...]
) -> tuple[list[Choices], list[int]]:
    """Draws a subset for each linked group, largest first, with chances in proportion to the vacancies.

    Gives the choices that then remain, and an order for the speakers. A group that is drawn to be left out comes
    last, and may still fill a gap in the emptiest subset.
    """
    vacancies = _count_vacancies(slots, sum(map(len, groups)))
    linked = sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
    fractions = draw_numbers(np.arange(len(linked), dtype=np.uint64), *seeds, "homes") / 2.0**64
    confined = list(choices)
    first: list[int] = []
    last: list[int] = []
    for group, fraction in zip(linked, fractions.tolist(), strict=True):
        fitting: Counter[str] = Counter()
        for speaker in group:
            fitting.update({slots[index].subset for index in choices[speaker]})
        usable = [subset for subset in vacancies if fitting[subset]]
        emptiest = max(usable, key=lambda subset: vacancies[subset])
        fitting[_LEFT_OUT] = len(group)
        large_enough = [subset for subset in [*usable, _LEFT_OUT] if vacancies[subset] >= fitting[subset]]
        chosen = emptiest
        if large_enough:
            edges = np.cumsum([vacancies[subset] for subset in large_enough])
            chosen = large_enough[int(np.searchsorted(edges, fraction * edges[-1]))]
        vacancies[chosen] -= fitting[chosen]
        if chosen == _LEFT_OUT:
            chosen = emptiest
            last += group
        else:
            first += group
        for speaker in group:
            confined[speaker] = tuple(index for index in choices[speaker] if slots[index].subset == chosen)
    unlinked = [group[0] for group in groups if len(group) == 1]
    return confined, first + unlinked + last


def _count_vacancies(slots: Sequence[Slot], speakers: int) -> dict[str, float]:
    """Counts how many of the speakers each subset will take, and how many will be left out."""
    spare = speakers - sum(slot.size or 0 for slot in slots)
    taking_rest = sum(slot.size is None for slot in slots)
    vacancies: dict[str, float] = defaultdict(int)
    for slot in slots:
        vacancies[slot.subset] += spare / taking_rest if slot.size is None else slot.size
    vacancies[_LEFT_OUT] = speakers - sum(vacancies.values())
    return vacancies


def _fill_slots(slots: Sequence[Slot], choices: list[Choices], order: list[int]) -> Indices | None:
    """Takes speakers in order until every slot has its least number. Gives None if they run out first."""
    matching = _Matching(slots, choices)
    for speaker in order:
        matching.add(speaker)
        if not any(matching.vacancies):
            _share_rest(slots, choices, order, matching.assignment)
            return np.array(matching.assignment)
    return None


def _share_rest(
    slots: Sequence[Slot], choices: list[Choices], order: list[int], assignment: list[int]
) -> None:
    """Adds each other speaker to the smallest slot that takes the rest, or to the last of several as small."""
    sizes = {index: slot.least for index, slot in enumerate(slots) if slot.size is None}
    open_slots = {own: [index for index in reversed(own) if index in sizes] for own in set(choices)}
    waiting = [
        speaker for speaker in order if assignment[speaker] == UNASSIGNED and open_slots[choices[speaker]]
    ]
    waiting.sort(key=lambda speaker: len(open_slots[choices[speaker]]))  # those with the least choice first
    for speaker in waiting:
        smallest = min(open_slots[choices[speaker]], key=lambda index: sizes[index])
        assignment[speaker] = smallest
        sizes[smallest] += 1


class _Matching:
    """A matching of speakers to slots, which grows by augmenting paths."""

    def __init__(self, slots: Sequence[Slot], choices: list[Choices]) -> None:
        self.assignment = [UNASSIGNED for _ in choices]
        self.vacancies = [slot.least for slot in slots]
        self._slots = slots
        self._choices = choices
        # Speakers with the same choices are interchangeable, so a search need look at only one of them.
        self._members: list[dict[Choices, list[int]]] = [defaultdict(list) for _ in slots]
        self._blocked: set[Choices] = set()

    def add(self, speaker: int) -> None:
        """Puts a speaker in the emptiest of their slots. If those are full, others move to make way if they can."""
        choices = self._choices[speaker]
        vacant = [slot for slot in choices if self.vacancies[slot]]
        if vacant:
            emptiest = max(vacant, key=lambda slot: self.vacancies[slot] / self._slots[slot].least)
            self._put(speaker, emptiest)
        elif choices not in self._blocked:
            vacated = self._vacate_one_of(choices)
            if vacated is None:
                self._blocked.add(choices)
            else:
                self._put(speaker, vacated)

    def _vacate_one_of(self, full: Choices) -> int | None:
        """Finds the shortest chain of moves from one of these slots to a vacancy, and makes the moves."""
        reached_from: dict[int, tuple[int, Choices]] = {}
        queue = deque(full)
        while queue:
            slot = queue.popleft()
            if self.vacancies[slot]:
                while slot not in full:
                    origin, choices = reached_from[slot]
                    self._put(self._members[origin][choices].pop(), slot)
                    self.vacancies[origin] += 1
                    slot = origin
                return slot
            for choices, members in self._members[slot].items():
                for other in choices:
                    if members and other not in full and other not in reached_from:
                        reached_from[other] = slot, choices
                        queue.append(other)
        return None

    def _put(self, speaker: int, slot: int) -> None:
        self.assignment[speaker] = slot
        self.vacancies[slot] -= 1
        self._members[slot][self._choices[speaker]].append(speaker)
