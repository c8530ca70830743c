"""Seats speakers in slots at random, filling every slot whenever that can be done."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from corpus.subsets.draws import Keys, drawn
from corpus.subsets.eligibility import Slot
from corpus.subsets.sides import Mask, Rows, Sides, combined


def linked_groups(sides: Sides) -> Rows:
    """For each speaker, the first speaker of their group. Sides count whether or not they match a request."""
    parent = list(range(len(sides.speaker_ids)))

    def root(speaker: int) -> int:
        while parent[speaker] != speaker:
            parent[speaker] = parent[parent[speaker]]
            speaker = parent[speaker]
        return speaker

    for column in ("number", "imei", "imsi"):
        codes = sides.coded(column).codes
        code, speaker = codes[codes >= 0], sides.speaker[codes >= 0]
        first_user = speaker[np.unique(code, return_index=True)[1]][code]
        shared = np.flatnonzero(first_user != speaker)
        shared = shared[np.unique(combined(first_user[shared], speaker[shared]), return_index=True)[1]]
        for one, other in zip(first_user[shared].tolist(), speaker[shared].tolist(), strict=True):
            low, high = sorted((root(one), root(other)))
            parent[high] = low
    return np.array([root(speaker) for speaker in range(len(parent))], np.intp)


def members_of(groups: Rows, speakers: Rows) -> list[list[int]]:
    """These speakers by group, in the order in which the groups first appear."""
    members: dict[int, list[int]] = {}
    for speaker, group in zip(speakers.tolist(), groups[speakers].tolist(), strict=True):
        members.setdefault(group, []).append(speaker)
    return list(members.values())


UNSEATED = -1
# Placing linked groups is bin packing. This many random packings are tried before giving up.
ATTEMPTS = 40


def seat(slots: Sequence[Slot], allowed: Mask, groups: Rows, keys: Keys, *seeds: object) -> Rows | None:
    """Each speaker's slot, with a linked group in one subset; None if the slots cannot be filled."""
    options = [0] * len(keys)  # for each speaker, a bit for each slot that they could fill
    for index, slot in enumerate(slots):
        for speaker in np.flatnonzero(slot.pool.eligible & allowed).tolist():
            options[speaker] |= 1 << index
    candidates = np.flatnonzero([bool(bits) for bits in options])
    if len(candidates) < sum(slot.size or 1 for slot in slots):
        return None
    best = None
    for attempt in range(ATTEMPTS):
        order = candidates[np.argsort(drawn(keys[candidates], *seeds, attempt), kind="stable")]
        units = members_of(groups, order)
        if len(units) == len(order) or len({slot.subset for slot in slots}) == 1:
            return _fill(slots, options, order.tolist())
        if attempt == 0 and _fill(slots, options, order.tolist()) is None:
            return None
        seats = _fill(slots, *_packed(slots, options, units, *seeds, attempt))
        if seats is not None and (best is None or np.sum(seats >= 0) > np.sum(best >= 0)):
            best = seats
        # With a subset that takes the rest, a packing that strands a group's member may not be the best.
        if best is not None and (attempt >= 4 or np.sum(best >= 0) == _capacity(slots, len(order))):
            break
    return best


def _capacity(slots: Sequence[Slot], candidates: int) -> int:
    return candidates if any(slot.size is None for slot in slots) else sum(slot.size or 0 for slot in slots)


def _packed(
    slots: Sequence[Slot], options: list[int], units: list[list[int]], *seeds: object
) -> tuple[list[int], list[int]]:
    """Confines each linked group to one subset, drawn by the room left. Also gives a seating order."""
    bits: dict[str, int] = {}
    room: dict[str, float] = {}
    speakers = sum(map(len, units))
    spare = speakers - sum(slot.size or 0 for slot in slots)
    for index, slot in enumerate(slots):
        bits[slot.subset] = bits.get(slot.subset, 0) | 1 << index
        share = slot.size or spare / sum(other.size is None for other in slots)
        room[slot.subset] = room.get(slot.subset, 0) + share
    room[""] = speakers - sum(room.values())  # those whom no subset needs
    linked = sorted((unit for unit in units if len(unit) > 1), key=len, reverse=True)
    draws = drawn(np.arange(len(linked), dtype=np.uint64), *seeds, "homes") / 2.0**64
    confined, first, last = list(options), list[int](), list[int]()
    for unit, draw in zip(linked, draws.tolist(), strict=True):
        fits = {name: sum(bool(options[speaker] & bits[name]) for speaker in unit) for name in bits}
        usable = [name for name in bits if fits[name]]
        roomy = [name for name in [*usable, ""] if room[name] >= fits.get(name, len(unit))]
        home = roomiest = max(usable, key=lambda name: room[name])
        if roomy:
            edges = np.cumsum([room[name] for name in roomy])
            home = roomy[int(np.searchsorted(edges, draw * edges[-1]))]
        room[home] -= fits.get(home, len(unit))
        for speaker in unit:
            confined[speaker] &= bits[home or roomiest]
        (first if home else last).extend(unit)
    return confined, first + [unit[0] for unit in units if len(unit) == 1] + last


def _fill(slots: Sequence[Slot], options: list[int], order: list[int]) -> Rows | None:
    """Bipartite matching by augmenting paths. A slot that takes the rest needs one speaker, then shares."""
    need = [slot.size or 1 for slot in slots]
    missing = sum(need)
    seated: list[dict[int, list[int]]] = [{} for _ in slots]  # by slot, then by the speakers' options
    hopeless = {0}
    seats = np.full(len(options), UNSEATED, np.intp)
    for speaker in order:
        if not missing:
            break
        if options[speaker] in hopeless:
            continue
        if not (path := _path(options[speaker], slots, need, seated)):
            hopeless.add(options[speaker])
            continue
        need[path[0][0]] -= 1
        missing -= 1
        for slot, origin, bits in path:
            mover = speaker if origin == UNSEATED else seated[origin][bits].pop()
            seated[slot].setdefault(bits, []).append(mover)
            seats[mover] = slot
    if missing:
        return None
    sizes = {index: 1 for index, slot in enumerate(slots) if slot.size is None}
    rest = sum(1 << index for index in sizes)
    waiting = [speaker for speaker in order if options[speaker] & rest and seats[speaker] == UNSEATED]
    for speaker in sorted(waiting, key=lambda speaker: (options[speaker] & rest).bit_count()):
        seats[speaker] = slot = min(_bits(options[speaker] & rest), key=lambda slot: (sizes[slot], -slot))
        sizes[slot] += 1
    return seats


def _path(
    start: int, slots: Sequence[Slot], need: list[int], seated: list[dict[int, list[int]]]
) -> list[tuple[int, int, int]]:
    """Moves (to, from, the mover's options) that end in a slot with room, the last move first."""
    if free := [slot for slot in _bits(start) if need[slot]]:
        return [(max(free, key=lambda slot: need[slot] / (slots[slot].size or 1)), UNSEATED, start)]
    came = dict.fromkeys(_bits(start), (UNSEATED, start))
    queue = deque(came)
    while queue:
        slot = queue.popleft()
        if need[slot]:
            path = []
            while slot != UNSEATED:
                path.append((slot, *came[slot]))
                slot = came[slot][0]
            return path
        for bits in (bits for bits, speakers in seated[slot].items() if speakers):
            for other in (other for other in _bits(bits) if other not in came):
                came[other] = slot, bits
                queue.append(other)
    return []


def _bits(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1
