"""Reads the files of scores that any system writes: a list or a matrix of an export's sides, or a plain table."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus.arrays import Flags, Floats, Indices
from corpus.dataset.clips import ClipIndex
from corpus.dataset.reader import Export
from corpus.errors import BadInput, Problems, abridge, count
from corpus.formats.cells import is_number
from corpus.formats.headers import header_key
from corpus.formats.tables import AS_SAVED, Key, Sheet, SheetOptions, missing_column, read_sheet
from corpus.validation.calibration import calibrate
from corpus.validation.metrics import LN10, metrics

_HEADERS = {
    "known": ["known_side", "known_file", "enrol", "enroll", "enrolment", "enrollment", "model", "train"],
    "questioned": ["questioned_side", "questioned_file", "test", "segment", "probe", "trace"],
    "score": ["scores", "similarity", "llr"],
}
_ROWS_LOOKED_AT = 2000
_COLUMNS_LOOKED_AT = 20
_MOST_UNREADABLE_SHOWN = 5
_MOST_SYSTEMS = 20


class ScoreFile:
    """A list or a matrix of scores, matched to the trials of some subsets, end to end."""

    def __init__(self, path: Path, options: SheetOptions, export: Export, subsets: list[str]) -> None:
        self._path = path
        self._folder = export.folder
        self._sheet = read_sheet(path, _HEADERS, options=options)
        self._sheet.check()
        self._index = ClipIndex(export)
        self._cells = _read_cells(self._sheet, self._index)
        if not subsets:
            raise BadInput(f"{export.folder} has no trials.")
        by_subset = [self._index.number_trials(subset) for subset in subsets]
        self._trials = np.concatenate(by_subset)
        ends = np.cumsum([0, *map(len, by_subset)])
        self._subsets = dict(zip(subsets, map(slice, ends, ends[1:]), strict=True))
        self._match, self.notes = _match_either_way(self._cells, self._index, self._trials)

    def split_by_subset(self) -> dict[str, Floats]:
        return {subset: self._match.scores[trials] for subset, trials in self._subsets.items()}

    def check(self, partial: bool, needed: Collection[str], skipped_clips: tuple[str, ...]) -> None:
        """Refuses repeated and unusable scores, and unless `partial`, missing ones in the `needed` subsets."""
        cell, repeat, scores = self._match.cell, self._match.repeat, self._match.scores
        unusable = (cell >= 0) & ~np.isfinite(scores)
        if partial:  # then a cell may be empty or say NaN, but must not be unreadable
            unusable &= np.isinf(scores) | np.isin(self._cells.rows[cell], list(self._sheet.faulty))
        problems = self._describe(repeat >= 0, "a repeated score", cell, repeat)
        if unusable.any():
            problems += self._describe(unusable, "no finite number", cell)
            problems += self._sheet.problems()[:_MOST_UNREADABLE_SHOWN]
        if not partial or np.isnan(scores).all():
            problems += self._describe_missing(self._find_missing(needed), skipped_clips)
        if problems:
            raise Problems(
                f"{self._path.name} does not give each trial of {self._folder} one score:", problems
            )

    def _find_missing(self, needed: Collection[str]) -> Flags:
        """Marks the needed trials that have no cell, and refuses a file that leaves out a whole subset."""
        found = self._match.cell >= 0
        missing = np.zeros(len(found), bool)
        for subset, trials in self._subsets.items():
            if subset not in needed:
                continue
            if found.any() and not found[trials].any():
                raise BadInput(
                    f"{self._path.name} scores none of the {subset} trials. Put all of a system's scores in one "
                    "file: several files are taken as several systems, to be fused.",
                    "With --cross-validate, the test trials alone will do."
                    if subset == "calibration"
                    else "",
                )
            missing[trials] = ~found[trials]
        return missing

    def _describe_missing(self, missing: Flags, skipped_clips: tuple[str, ...]) -> list[str]:
        """Gives a side that is missing altogether one line, and not one for each of its trials."""
        if not missing.any():
            return []
        clips = self._index.clips
        ends = np.stack(self._index.split_pairs(self._trials))
        expected = ~np.isin(clips, skipped_clips)[ends].any(axis=0)
        missing = missing & expected
        if not missing.any():
            return []
        absent = np.setdiff1d(ends[:, missing], ends[:, expected & ~missing])
        return [
            *abridge((f"{clips[clip]} has no score at all" for clip in absent), len(absent)),
            *self._describe(missing & ~np.isin(ends, absent).any(axis=0), "no score"),
            f"{count(int(missing.sum()), 'trial')} in all. With --partial they are left out, and the report says so.",
        ]

    def _describe(self, faulty: Flags, fault: str, *cells: Indices) -> list[str]:
        """Names the first faulty trials, each with the rows in which its `cells` stand."""

        def describe_trial(trial: np.intp) -> str:
            known, questioned = self._index.split_pairs(self._trials[trial])
            line = f"{self._index.clips[known]} against {self._index.clips[questioned]}: {fault}"
            rows = sorted({self._sheet.rows[self._cells.rows[cell[trial]]] for cell in cells})
            if not rows:
                return line
            return f"{line} ({'row' if len(rows) == 1 else 'rows'} {' and '.join(map(str, rows))})"

        return abridge(map(describe_trial, np.flatnonzero(faulty)), int(faulty.sum()))


def measure_table(
    path: Path, weight: str | None = None, log10: bool = False, options: SheetOptions = AS_SAVED
) -> tuple[dict[str, float], bool]:
    """Gives the metrics and the calibration of a plain table, and whether its scores separate the classes.

    `score` is read as a natural-log likelihood ratio, unless `log10`. `slope` and `offset` calibrate it in its
    own base. Columns `score_1`, `score_2` and on are fused, and the metrics are those of the fusion.
    """
    columns, same, weights = _read_table(path, weight, options)
    base = LN10 if log10 else 1
    scores = np.column_stack(list(columns.values())) * base
    fit = calibrate(scores, same, weights)
    if len(columns) == 1:
        llrs = scores[:, 0]
        slopes = {"slope": fit.slopes[0]}
    else:
        llrs = fit(scores)
        slopes = {
            name.replace("score", "slope"): slope for name, slope in zip(columns, fit.slopes, strict=True)
        }
    return {**asdict(metrics(llrs, same, weights)), **slopes, "offset": fit.offset / base}, fit.separated


def _read_table(
    path: Path, weight: str | None, options: SheetOptions
) -> tuple[dict[str, Floats], Flags, Floats | None]:
    """Reads each system's scores under its header, whether each trial is same-speaker, and the weights."""
    numbered = [f"score_{number}" for number in range(1, _MOST_SYSTEMS + 1)]
    if weight and header_key(weight) in map(header_key, ["score", "same_speaker", *numbered]):
        raise BadInput(f'"{weight}" cannot be the weights too.')
    weight_column = [weight] if weight else []
    required = ["same_speaker", *weight_column]
    sheet = read_sheet(path, ["score", *numbered, *required], required, options)
    systems = ["score"] if "score" in sheet else [name for name in numbered if name in sheet]
    if not systems:
        raise missing_column(sheet.name, sheet.headers, "score")
    same = sheet.booleans("same_speaker")
    columns = {name: sheet.numbers(name) for name in systems + weight_column}
    unreadable = sheet.faulty
    for name, values in columns.items():
        usable, rule = np.isfinite(values), "must be finite"
        if name == weight:
            usable, rule = usable & (values >= 0), "must be finite, and not negative"
        for row in np.flatnonzero(~usable).tolist():
            if row not in unreadable:
                sheet.fault(row, f"{name} {rule}.")
    sheet.check()
    return {name: columns[name] for name in systems}, same, columns[weight] if weight else None


@dataclass(frozen=True)
class _Names:
    """The name at one end of each score: `texts[codes]`."""

    texts: list[str]
    codes: Indices


@dataclass(frozen=True)
class _Cells:
    """Every score in a file, with its two names and its row of the sheet."""

    first: _Names
    second: _Names
    scores: Floats
    rows: Indices
    labelled: bool = False
    """Whether the headers say that `first` is the known end."""


def _read_cells(sheet: Sheet, index: ClipIndex) -> _Cells:
    """Reads a list by its headers. Without those, it tells a list from a matrix by where sides are named."""
    every_row = np.arange(len(sheet))
    if all(header in sheet for header in _HEADERS):
        known, questioned = _read_names(sheet, "known"), _read_names(sheet, "questioned")
        return _Cells(known, questioned, sheet.numbers("score", required=False), every_row, labelled=True)

    headed_by_a_side = np.flatnonzero(index.find(sheet.headers, "known") >= 0).tolist()
    first_cells = {
        column: sheet.column(column)[:_ROWS_LOOKED_AT].to_pylist()
        for column in range(min(len(sheet.headers), _COLUMNS_LOOKED_AT))
        if column not in headed_by_a_side
    }
    with_words = [column for column, texts in first_cells.items() if _holds_words(texts)]
    # An id may look like a number, so the first two columns are tried in any case.
    tried = sorted({*list(first_cells)[:2], *with_words})
    candidates = {column: _read_names(sheet, column) for column in tried}
    of_sides = [column for column in tried if (index.find(candidates[column].texts, "known") >= 0).any()]
    if headed_by_a_side and of_sides:
        return _read_matrix(sheet, candidates[of_sides[0]], headed_by_a_side)
    if len(of_sides) < 2:
        raise BadInput(
            f"{sheet.name} does not name this export's sides, such as {index.clips[0]}. It must be a list "
            "with two sides and a score in each row, or a matrix with sides as its row and column headers."
        )
    of_scores: list[Key] = ["score"]
    if "score" not in sheet:
        others = [column for column in first_cells if column not in of_sides]
        of_scores = [column for column in others if any(map(is_number, first_cells[column]))]
    if len(of_sides) > 2 or len(of_scores) != 1:
        raise BadInput(
            f'{sheet.name}: give the columns to use the headers "known", "questioned" and "score".'
        )
    scores = sheet.numbers(of_scores[0], required=False)
    return _Cells(candidates[of_sides[0]], candidates[of_sides[1]], scores, every_row)


def _holds_words(texts: list[str]) -> bool:
    return any(text and not is_number(text) for text in texts)


def _read_matrix(sheet: Sheet, row_names: _Names, columns: list[int]) -> _Cells:
    scores = np.concatenate([sheet.numbers(column, required=False) for column in columns])
    column_of_cell, row_of_cell = np.divmod(np.arange(len(scores)), len(sheet))
    first = _Names(row_names.texts, row_names.codes[row_of_cell])
    second = _Names([sheet.headers[column] for column in columns], column_of_cell)
    return _Cells(first, second, scores, row_of_cell)


def _read_names(sheet: Sheet, key: Key) -> _Names:
    coded = sheet.column(key).cast(pa.large_string()).combine_chunks().dictionary_encode()
    return _Names(coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.intp))


@dataclass(frozen=True)
class _Match:
    """For each trial its cell, a second cell that also scores it, and its score: -1, -1 and NaN for none."""

    cell: Indices
    repeat: Indices
    scores: Floats

    @property
    def scored(self) -> Flags:
        return ~np.isnan(self.scores)


def _match_either_way(cells: _Cells, index: ClipIndex, trials: Indices) -> tuple[_Match, tuple[str, ...]]:
    """Finds each trial's cell, and notes it if the order of the names had to be guessed.

    A file may hold a pair in either order, or in both. Unless it is labelled, the order in which it scores
    more trials is preferred.
    """
    preferred = _match_one_way(cells.first, cells.second, cells.scores, index, trials)
    other = _match_one_way(cells.second, cells.first, cells.scores, index, trials)
    named_first = "known"
    if not cells.labelled and other.scored.sum() > preferred.scored.sum():
        preferred, other = other, preferred
        named_first = "questioned"
    notes: tuple[str, ...] = ()
    differ = np.isfinite(preferred.scores + other.scores) & ~np.isclose(preferred.scores, other.scores)
    if differ.any() and not cells.labelled:
        notes = (
            f"{count(int(differ.sum()), 'trial')} had another score with the sides the other way round. "
            f"The side named first in each row was taken as the {named_first} one.",
        )
    # Half of a symmetric matrix may be empty.
    only_in_other_half = ~preferred.scored & other.scored & (preferred.repeat < 0)
    turned = (preferred.cell < 0) | only_in_other_half
    match = _Match(
        np.where(turned, other.cell, preferred.cell),
        np.where(turned, other.repeat, preferred.repeat),
        np.where(turned, other.scores, preferred.scores),
    )
    return match, notes


def _match_one_way(
    known: _Names, questioned: _Names, scores: Floats, index: ClipIndex, trials: Indices
) -> _Match:
    known_clips = index.find(known.texts, "known")[known.codes]
    questioned_clips = index.find(questioned.texts, "questioned")[questioned.codes]
    pairs = index.number_pairs(known_clips, questioned_clips)
    pairs[(known_clips < 0) | (questioned_clips < 0)] = -1
    order = np.argsort(pairs)
    past_the_end = [-1, -1]  # so that the two places after the last can be looked at
    sorted_pairs = np.append(pairs[order], past_the_end)
    order = np.append(order, past_the_end)
    first = np.searchsorted(sorted_pairs[: len(pairs)], trials)
    cell = np.where(sorted_pairs[first] == trials, order[first], -1)
    repeat = np.where(sorted_pairs[first + 1] == trials, order[first + 1], -1)
    return _Match(cell, repeat, np.append(scores, np.nan)[cell])
