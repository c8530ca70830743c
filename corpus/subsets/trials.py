"""A subset's trials: counted by arithmetic, and listed in blocks so that memory stays flat."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus.dataset.layout import TRIALS_SCHEMA
from corpus.subsets.draws import drawn
from corpus.subsets.request import Request
from corpus.subsets.sides import Mask, Rows, Sides, combined, rank_within

MIN_HOURS_APART = 6


@dataclass(frozen=True)
class SubsetSides:
    """Rows of the side table, with a speaker's together, and the ends of a trial that each may be."""

    rows: Rows
    known: Mask
    questioned: Mask

    def __getitem__(self, which: Rows | Mask | slice) -> "SubsetSides":
        return SubsetSides(self.rows[which], self.known[which], self.questioned[which])

    def __len__(self) -> int:
        return len(self.rows)


class PairRules:
    def __init__(self, sides: Sides, request: Request) -> None:
        self.sides = sides
        self.trials = request.file.trials
        self.recording = sides.coded("recording").codes
        agreed = [sides.coded(request.fields.column(name).name).codes for name in self.trials.same]
        labelled = np.logical_and.reduce([np.ones(len(sides), bool), *(codes >= 0 for codes in agreed)])
        # Only sides of one group are paired. A missing label agrees with nothing, and is group -1.
        self.group: NDArray[np.int64] = np.where(labelled, combined(labelled, *agreed), -1)

    def same_speaker(self, a: Rows, b: Rows) -> Mask:
        """Whether two sides of one speaker may be compared."""
        sides = self.sides
        allowed = (self.group[a] == self.group[b]) & (self.group[a] >= 0)
        allowed &= self.recording[a] != self.recording[b]
        if not self.trials.same_day:
            apart = np.abs(sides.moment[a] - sides.moment[b]) >= MIN_HOURS_APART * 3600
            apart &= np.abs(sides.date[a] - sides.date[b]) >= max(self.trials.min_gap_days, 1)
            by_session = self._differ("session", a, b) & (self.trials.min_gap_days == 0)
            allowed &= np.where(sides.dated[a] & sides.dated[b], apart, by_session)
        if self.trials.different_numbers:
            allowed &= self._differ("number", a, b)
        return np.asarray(allowed)

    def same_speaker_pairs(self, cast: SubsetSides, first_only: bool = False) -> Iterator[tuple[Rows, Rows]]:
        """Positions in `cast` of each such trial, once. `first_only` stops at one for each speaker."""
        speaker = np.pad(self.sides.speaker[cast.rows], (0, 1), constant_values=-1)
        left, distance = np.arange(len(cast)), 1
        while len(left := left[speaker[left + distance] == speaker[left]]):
            right = left + distance
            forward = cast.known[left] & cast.questioned[right]
            valid = forward | (cast.known[right] & cast.questioned[left])
            found = np.flatnonzero(valid & self.same_speaker(cast.rows[left], cast.rows[right]))
            if first_only:
                done, firsts = np.unique(speaker[left[found]], return_index=True)
                found = found[firsts]
            yield np.where(forward, left, right)[found], np.where(forward, right, left)[found]
            if first_only:
                left = left[~np.isin(speaker[left], done)]
            distance += 1

    def first_trials(self, cast: SubsetSides) -> tuple[Rows, Rows]:
        """The known and the questioned end of one same-speaker trial, for each speaker who has any."""
        none = np.zeros(0, np.intp)
        known, questioned = zip((none, none), *self.same_speaker_pairs(cast, first_only=True), strict=True)
        return np.concatenate(known), np.concatenate(questioned)

    def _differ(self, column: str, a: Rows, b: Rows) -> Mask:
        codes = self.sides.coded(column).codes
        return np.asarray((codes[a] != codes[b]) & (codes[a] >= 0) & (codes[b] >= 0))


BLOCK = 1 << 20


def count_trials(rules: PairRules, cast: SubsetSides) -> tuple[int, int]:
    """Same-speaker and different-speaker trials."""
    cast = cast[rules.group[cast.rows] >= 0]
    group, speaker, recording = (a[cast.rows] for a in (rules.group, rules.sides.speaker, rules.recording))

    def pairs_within(*columns: NDArray[Any]) -> int:
        cell = np.unique(combined(*columns), return_inverse=True)[1]
        known, questioned, both = (
            np.bincount(cell[able], minlength=len(cell))
            for able in (cast.known, cast.questioned, cast.known & cast.questioned)
        )
        return int((known * questioned - both * (both + 1) // 2).sum())

    different = pairs_within(group) - pairs_within(group, speaker) - pairs_within(group, recording)
    different += pairs_within(group, speaker, recording)
    return sum(len(known) for known, _ in rules.same_speaker_pairs(cast)), different


def trial_batches(
    rules: PairRules, cast: SubsetSides, seed: int, block: int = BLOCK
) -> Iterator[pa.RecordBatch]:
    """Every (known speaker, questioned speaker) pair weighs the same, and each class sums to 1."""
    grid = _Grid(rules, cast[rules.group[cast.rows] >= 0], seed, block)
    pairs = np.zeros(2, np.int64)  # of speakers: different, same
    for known, questioned in grid.parts():
        counts, same = grid.counts(known, questioned)
        pairs += np.count_nonzero(counts[~same]), np.count_nonzero(counts[same])
    for known, questioned in grid.parts():
        counts, same = grid.counts(known, questioned)
        weights = 1 / np.maximum(counts * np.where(same, pairs[1], pairs[0]), 1)
        row_speaker, column_speaker = _runs(grid.speaker[known])[1], _runs(grid.speaker[questioned])[1]
        for rows in grid.slices(known, questioned):
            mask = grid.mask(known[rows], questioned)
            cells = np.flatnonzero(mask)
            if len(cells):
                down, across = known[rows].astype(np.int32), questioned.astype(np.int32)
                ends = np.repeat(down, mask.sum(axis=1)), np.tile(across, len(mask))[cells]
                yield grid.batch(*ends, weights[row_speaker[rows]].take(column_speaker, 1).ravel()[cells])


class _Grid:
    """Known sides down, questioned sides across. Both are positions in the cast."""

    def __init__(self, rules: PairRules, cast: SubsetSides, seed: int, block: int) -> None:
        sides = rules.sides
        self.rules, self.cast, self.block = rules, cast, block
        starts, self.speaker = _runs(sides.speaker[cast.rows])
        self.side_ids = sides.column("side").take(cast.rows)
        self.speaker_ids = sides.column("speaker").take(cast.rows[starts])
        self.recording = rules.recording[cast.rows]
        self.group = np.unique(rules.group[cast.rows], return_inverse=True)[1].astype(np.int32)
        self.first_group = self.group[starts][self.speaker]
        self.either = cast.known & cast.questioned
        self.key = drawn(sides.keys[cast.rows], seed, "direction").astype(np.uint16)

    def parts(self) -> Iterator[tuple[Rows, Rows]]:
        """The known sides of some whole speakers, and the questioned sides that they could meet."""
        known = np.flatnonzero(self.cast.known)
        known = known[np.argsort(self.first_group[known], kind="stable")]
        questioned = np.flatnonzero(self.cast.questioned)
        if not len(known) or not len(questioned):
            return
        speaker_start = np.arange(len(known)) - rank_within(self.speaker[known])
        # Half a block, so that a part seldom needs a second, small slice.
        step = max(self.block // 2 // len(questioned), 1)
        for part in np.split(known, _runs(speaker_start // step)[0][1:]):
            if len(met := questioned[np.isin(self.group[questioned], self.group[part])]):
                yield part, met

    def slices(self, known: Rows, questioned: Rows) -> Iterator[slice]:
        step = max(self.block // len(questioned), 1)
        return (slice(start, start + step) for start in range(0, len(known), step))

    def mask(self, known: Rows, questioned: Rows) -> Mask:
        down = known[:, None]
        mask: Mask = self.recording[down] != self.recording[questioned]
        mask &= self.group[down] == self.group[questioned]
        if self.either[known].any() and self.either[questioned].any():
            # A pair that could run either way runs one way: a coin from both sides' keys says which.
            coin = (self.key[down] ^ self.key[questioned]) * np.uint16(0x9E37) >= 0x8000
            mask &= (coin == (down < questioned)) | ~(self.either[down] & self.either[questioned])
        speakers = self.speaker[questioned]
        first, last = (np.searchsorted(speakers, self.speaker[known], end) for end in ("left", "right"))
        row = np.repeat(np.arange(len(known)), last - first)
        column = first[row] + rank_within(row)
        rows = self.cast.rows
        mask[row, column] &= self.rules.same_speaker(rows[known[row]], rows[questioned[column]])
        return mask

    def counts(self, known: Rows, questioned: Rows) -> tuple[NDArray[np.int64], Mask]:
        """Trials for each pair of speakers, and which of those pairs are one speaker."""
        (down, row_speaker), (across, _) = _runs(self.speaker[known]), _runs(self.speaker[questioned])
        by_side = np.zeros((len(down), len(questioned)), np.int32)
        for rows in self.slices(known, questioned):
            mask, speakers = self.mask(known[rows], questioned), row_speaker[rows]
            starts = _runs(speakers)[0]
            for speaker, own in zip(speakers[starts], np.split(mask, starts[1:]), strict=True):
                by_side[speaker] += own.sum(axis=0, dtype=np.int32)
        same = self.speaker[known[down], None] == self.speaker[questioned[across]]
        return np.add.reduceat(by_side, across, axis=1, dtype=np.int64), same

    def batch(
        self, known: NDArray[np.int32], questioned: NDArray[np.int32], weight: NDArray[np.float64]
    ) -> pa.RecordBatch:
        speakers = self.speaker[known], self.speaker[questioned]
        columns = [
            pa.DictionaryArray.from_arrays(end, self.side_ids, safe=False) for end in (known, questioned)
        ]
        columns += [pa.DictionaryArray.from_arrays(end, self.speaker_ids, safe=False) for end in speakers]
        return pa.record_batch([*columns, speakers[0] == speakers[1], weight], schema=TRIALS_SCHEMA)


def _runs(values: NDArray[Any]) -> tuple[Rows, NDArray[np.int32]]:
    """Where each run of equal values starts, and the run that each value is in."""
    starts = rank_within(values) == 0
    return np.flatnonzero(starts), np.cumsum(starts, dtype=np.int32) - 1
