"""Decides which pairs of sides are trials. It counts them by arithmetic, and lists them in flat memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus.arrays import Flags, Floats, Indices
from corpus.dataset.layout import TRIALS_SCHEMA
from corpus.errors import count
from corpus.subsets.draws import draw_numbers
from corpus.subsets.request import Request
from corpus.subsets.sides import MISSING, Sides, SubsetSides, combine_codes, rank_within

MIN_HOURS_APART = 6
PAIRS_IN_BLOCK = 1 << 20


class PairRules:
    """The request's [trials] table, applied to sides.

    Only sides of one `stratum` are paired: they agree on the fields in `same`. A side that lacks one of those
    labels agrees with nothing, and its stratum is MISSING.
    """

    def __init__(self, sides: Sides, request: Request) -> None:
        self.sides = sides
        self.trials = request.file.trials
        self.recording = sides.encode("recording").codes
        labels = [sides.encode(request.fields.column(name).name).codes for name in self.trials.same]
        labelled = np.ones(len(sides), bool)
        for codes in labels:
            labelled &= codes != MISSING
        self.stratum: NDArray[np.int64] = np.where(labelled, combine_codes(labelled, *labels), MISSING)

    def allow_same_speaker(self, a: Indices, b: Indices) -> Flags:
        """Tells for each pair of one speaker's sides whether they may be compared."""
        sides = self.sides
        allowed = (self.stratum[a] == self.stratum[b]) & (self.stratum[a] != MISSING)
        allowed &= self.recording[a] != self.recording[b]
        if not self.trials.same_day:
            by_date = np.abs(sides.start[a] - sides.start[b]) >= MIN_HOURS_APART * 3600
            by_date &= np.abs(sides.date[a] - sides.date[b]) >= max(self.trials.min_gap_days, 1)
            by_session = self._differ("session", a, b) & (self.trials.min_gap_days == 0)
            allowed &= np.where(sides.dated[a] & sides.dated[b], by_date, by_session)
        if self.trials.different_numbers:
            allowed &= self._differ("number", a, b)
        return np.asarray(allowed)

    def describe_same_speaker_trial(self) -> str:
        text = "a same-speaker trial across days"
        if self.trials.min_gap_days:
            text = f"a same-speaker trial {count(self.trials.min_gap_days, 'day')} apart"
        if self.trials.different_numbers:
            text += ", across numbers"
        return text

    def find_first_trials(self, chosen: SubsetSides) -> tuple[Indices, Indices]:
        """Finds the known and the questioned end of one same-speaker trial, for each speaker who has any."""
        found = [np.zeros((2, 0), np.intp), *self._find_same_speaker_trials(chosen, first_only=True)]
        known, questioned = np.hstack(found)
        return known, questioned

    def count_trials(self, chosen: SubsetSides) -> tuple[int, int]:
        """Counts the same-speaker and the different-speaker trials."""
        chosen = chosen[self.stratum[chosen.rows] != MISSING]
        speaker = self.sides.speaker[chosen.rows]
        recording = self.recording[chosen.rows]

        def count_pairs_sharing(*columns: NDArray[Any]) -> int:
            cell = np.unique(combine_codes(self.stratum[chosen.rows], *columns), return_inverse=True)[1]
            known = np.bincount(cell[chosen.known], minlength=len(cell))
            questioned = np.bincount(cell[chosen.questioned], minlength=len(cell))
            # Sides that fit either end do not meet themselves, and meet each other only once.
            either = np.bincount(cell[chosen.known & chosen.questioned], minlength=len(cell))
            return int((known * questioned - either * (either + 1) // 2).sum())

        different = count_pairs_sharing() - count_pairs_sharing(speaker) - count_pairs_sharing(recording)
        different += count_pairs_sharing(speaker, recording)  # these were taken away twice
        return sum(len(known) for known, _ in self._find_same_speaker_trials(chosen)), different

    def deal_into_halves(self, chosen: SubsetSides) -> SubsetSides:
        """Makes each side known or questioned. A speaker who would lose every same-speaker trial keeps one."""
        speaker = self.sides.speaker[chosen.rows]
        surviving, _ = self.find_first_trials(self._deal(chosen))
        known_end, questioned_end = self.find_first_trials(chosen)
        lost = ~np.isin(speaker[known_end], speaker[surviving])
        pinned = SubsetSides(chosen.rows, chosen.known.copy(), chosen.questioned.copy())
        pinned.questioned[known_end[lost]] = False
        pinned.known[questioned_end[lost]] = False
        return self._deal(pinned)

    def _deal(self, chosen: SubsetSides) -> SubsetSides:
        """Sends a side that fits one end there. The others even out the halves, and the odd one is known."""
        known = chosen.known & ~chosen.questioned
        half = (self.sides.count_by_speaker(chosen.rows) + 1) // 2
        lacking = half - self.sides.count_by_speaker(chosen.rows[known])
        either = chosen.known & chosen.questioned
        speaker = self.sides.speaker[chosen.rows[either]]
        known[either] = rank_within(speaker) < lacking[speaker]
        return SubsetSides(chosen.rows, known, ~known)

    def _find_same_speaker_trials(self, chosen: SubsetSides, first_only: bool = False) -> Iterator[Indices]:
        """Pairs each side with its speaker's next side, then with the one after, and so on.

        Each round gives two rows of positions in `chosen`: the known ends and the questioned ends.
        """
        speaker = np.append(self.sides.speaker[chosen.rows], MISSING)  # which stops the last speaker's search
        left = np.arange(len(chosen))
        for distance in range(1, len(chosen)):
            left = left[speaker[left + distance] == speaker[left]]
            if not len(left):
                return
            right = left + distance
            forward = chosen.known[left] & chosen.questioned[right]
            backward = chosen.known[right] & chosen.questioned[left]
            allowed = self.allow_same_speaker(chosen.rows[left], chosen.rows[right])
            trials = np.where(forward, [left, right], [right, left])[:, (forward | backward) & allowed]
            if first_only:
                done, firsts = np.unique(speaker[trials[0]], return_index=True)
                trials = trials[:, firsts]
                left = left[~np.isin(speaker[left], done)]
            yield trials

    def _differ(self, column: str, a: Indices, b: Indices) -> Flags:
        codes = self.sides.encode(column).codes
        return np.asarray((codes[a] != codes[b]) & (codes[a] != MISSING) & (codes[b] != MISSING))


def list_trials(
    rules: PairRules, chosen: SubsetSides, seed: int, block: int = PAIRS_IN_BLOCK
) -> Iterator[pa.RecordBatch]:
    """Lists a subset's trials. Each (known speaker, questioned speaker) weighs the same, and each class sums to 1.

    The weights need the number of such pairs in each class, so the grid is gone through twice.
    """
    grid = _Grid(rules, chosen[rules.stratum[chosen.rows] != MISSING], seed, block)
    same_pairs = different_pairs = 0
    for known, questioned in grid.split_by_speaker():
        counts, same = grid.count_by_speakers(known, questioned)
        same_pairs += int(np.count_nonzero(counts[same]))
        different_pairs += int(np.count_nonzero(counts[~same]))
    for known, questioned in grid.split_by_speaker():
        counts, same = grid.count_by_speakers(known, questioned)
        weights = 1 / np.maximum(counts * np.where(same, same_pairs, different_pairs), 1)
        yield from grid.make_batches(known, questioned, weights)


class _Grid:
    """Every pair of a subset's sides, with known sides down and questioned sides across, as positions in it."""

    def __init__(self, rules: PairRules, chosen: SubsetSides, seed: int, block: int) -> None:
        sides = rules.sides
        self.rules = rules
        self.chosen = chosen
        self.block = block
        first_sides, self.speaker = _find_runs(sides.speaker[chosen.rows])
        self.side_ids = sides.column("side").take(chosen.rows)
        self.speaker_ids = sides.column("speaker").take(chosen.rows[first_sides])
        self.recording = rules.recording[chosen.rows]
        self.stratum = np.unique(rules.stratum[chosen.rows], return_inverse=True)[1].astype(np.int32)
        self.speakers_first_stratum = self.stratum[first_sides][self.speaker]
        self.either_end = chosen.known & chosen.questioned
        self.key = draw_numbers(sides.keys[chosen.rows], seed, "direction").astype(np.uint16)

    def split_by_speaker(self) -> Iterator[tuple[Indices, Indices]]:
        """Gives the known sides of some whole speakers at a time, and the questioned sides that they could meet."""
        known = np.flatnonzero(self.chosen.known)
        known = known[np.argsort(self.speakers_first_stratum[known], kind="stable")]
        questioned = np.flatnonzero(self.chosen.questioned)
        if not len(known) or not len(questioned):
            return
        speaker_start = np.arange(len(known)) - rank_within(self.speaker[known])
        # Half a block, so that a part seldom needs a second, small batch.
        step = max(self.block // 2 // len(questioned), 1)
        part_starts, _ = _find_runs(speaker_start // step)
        for part in np.split(known, part_starts[1:]):
            in_strata = questioned[np.isin(self.stratum[questioned], self.stratum[part])]
            if len(in_strata):
                yield part, in_strata

    def count_by_speakers(self, known: Indices, questioned: Indices) -> tuple[NDArray[np.int64], Flags]:
        """Counts the trials of each pair of speakers, and tells which of those pairs are one speaker."""
        down, row_speaker = _find_runs(self.speaker[known])
        across, _ = _find_runs(self.speaker[questioned])
        by_side = np.zeros((len(down), len(questioned)), np.int32)
        for rows, is_trial in self._mark_in_blocks(known, questioned):
            starts, _ = _find_runs(row_speaker[rows])
            for speaker, own in zip(row_speaker[rows][starts], np.split(is_trial, starts[1:]), strict=True):
                by_side[speaker] += own.sum(axis=0, dtype=np.int32)
        same = self.speaker[known[down], None] == self.speaker[questioned[across]]
        return np.add.reduceat(by_side, across, axis=1, dtype=np.int64), same

    def make_batches(self, known: Indices, questioned: Indices, weights: Floats) -> Iterator[pa.RecordBatch]:
        """Lists the trials among these sides. `weights` has a cell for each pair of their speakers."""
        _, row_speaker = _find_runs(self.speaker[known])
        _, column_speaker = _find_runs(self.speaker[questioned])
        for rows, is_trial in self._mark_in_blocks(known, questioned):
            cells = np.flatnonzero(is_trial)
            if not len(cells):
                continue
            known_ends = np.repeat(known[rows].astype(np.int32), is_trial.sum(axis=1))
            questioned_ends = np.tile(questioned.astype(np.int32), len(is_trial))[cells]
            known_speakers, questioned_speakers = self.speaker[known_ends], self.speaker[questioned_ends]
            columns = [
                pa.DictionaryArray.from_arrays(known_ends, self.side_ids, safe=False),
                pa.DictionaryArray.from_arrays(questioned_ends, self.side_ids, safe=False),
                pa.DictionaryArray.from_arrays(known_speakers, self.speaker_ids, safe=False),
                pa.DictionaryArray.from_arrays(questioned_speakers, self.speaker_ids, safe=False),
                known_speakers == questioned_speakers,
                weights[row_speaker[rows]].take(column_speaker, axis=1).ravel()[cells],
            ]
            yield pa.record_batch(columns, schema=TRIALS_SCHEMA)

    def _mark_in_blocks(self, known: Indices, questioned: Indices) -> Iterator[tuple[slice, Flags]]:
        step = max(self.block // len(questioned), 1)
        for start in range(0, len(known), step):
            rows = slice(start, start + step)
            yield rows, self._mark_trials(known[rows], questioned)

    def _mark_trials(self, known: Indices, questioned: Indices) -> Flags:
        down = known[:, None]
        is_trial: Flags = self.recording[down] != self.recording[questioned]
        is_trial &= self.stratum[down] == self.stratum[questioned]
        if self.either_end[known].any() and self.either_end[questioned].any():
            # A pair that could run either way runs one way: the top bit of a hash of both keys says which.
            forward = (self.key[down] ^ self.key[questioned]) * np.uint16(0x9E37) >= 0x8000
            reversible = self.either_end[down] & self.either_end[questioned]
            is_trial &= (forward == (down < questioned)) | ~reversible
        # A known side's own speaker has a run of columns, to which the stricter rules apply.
        first = np.searchsorted(self.speaker[questioned], self.speaker[known], "left")
        last = np.searchsorted(self.speaker[questioned], self.speaker[known], "right")
        row = np.repeat(np.arange(len(known)), last - first)
        column = first[row] + rank_within(row)
        sides = self.chosen.rows
        is_trial[row, column] &= self.rules.allow_same_speaker(sides[known[row]], sides[questioned[column]])
        return is_trial


def _find_runs(values: NDArray[Any]) -> tuple[Indices, NDArray[np.int32]]:
    """Gives where each run of equal values starts, and the run that each value is in."""
    starts = rank_within(values) == 0
    return np.flatnonzero(starts), np.cumsum(starts, dtype=np.int32) - 1
