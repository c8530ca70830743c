"""Metrics of a plain table of scores, which need not come from an export."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus.arrays import Flags, Floats, Indices
from corpus.dataset.clips import ClipIndex, listed
from corpus.dataset.reader import Export, Role
from corpus.disk import file_sha256
from corpus.errors import BadInput, Problems, count
from corpus.formats.cells import is_number
from corpus.formats.headers import header_key
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.formats.tables import Key, Sheet, missing_column, read_sheet
from corpus.validation.calibration import calibrate
from corpus.validation.embeddings import Embeddings
from corpus.validation.metrics import LN10, metrics
from corpus.validation.provenance import System, export_digest, system_of, write_table

SCORES = "scores.parquet"
_FEWEST_IN_COHORT = 10
_ROWS_AT_A_TIME = 512


@dataclass(frozen=True)
class Scores:
    """One system's score for each trial of each subset, in the export's order. NaN where there is none."""

    system: System
    values: dict[str, Floats]
    notes: tuple[str, ...] = ()


def trial_subsets(export: Export) -> list[str]:
    return [
        subset
        for subset, counts in export.manifest.subsets.items()
        if counts.same_speaker_trials + counts.different_speaker_trials
    ]


def score(export: Export, embeddings: Embeddings, snorm: bool = False) -> Scores:
    if not (subsets := trial_subsets(export)):
        raise BadInput(f"{export.folder} has no trials to score.")
    others, values = cohort(export, embeddings) if snorm else None, {}
    for subset in subsets:
        trials = export.trial_rows(subset)
        ends = trials.known.astype(np.intp), trials.questioned.astype(np.intp)
        values[subset] = cosines(embeddings.of(export.clips(subset)), *ends, others)
    return Scores(replace(embeddings.system, snorm=snorm), values)


def cohort(export: Export, embeddings: Embeddings) -> Floats:
    vectors = embeddings.of(export.clips("reference") if "reference" in export.subsets else [])
    if len(vectors := vectors[~np.isnan(vectors[:, 0])]) < _FEWEST_IN_COHORT:
        raise BadInput(
            f"S-norm needs at least {_FEWEST_IN_COHORT} reference sides, and there "
            f"{'is' if len(vectors) == 1 else 'are'} {count(len(vectors), 'side')} with an embedding. "
            "Ask for more with `reference` under [speakers] in the request."
        )
    return np.asarray(vectors)


def cosines(vectors: Floats, known: Indices, questioned: Indices, others: Floats | None = None) -> Floats:
    """Between rows of length 1. With `others`, each is standardised by how either end scores against
    those, and the two are averaged (S-norm)."""
    scores, order = np.empty(len(known)), np.argsort(known, kind="stable")
    starts = np.arange(0, len(vectors), _ROWS_AT_A_TIME)
    for start, trials in zip(starts, np.split(order, np.searchsorted(known[order], starts[1:])), strict=True):
        met = np.bincount(questioned[trials], minlength=len(vectors)) > 0
        products = vectors[start : start + _ROWS_AT_A_TIME] @ vectors[met].T
        scores[trials] = products[known[trials] - start, (np.cumsum(met) - 1)[questioned[trials]]]
    if others is None:
        return scores
    mean = vectors @ others.mean(axis=0)
    spread = np.sqrt(np.einsum("sd,sd->s", vectors @ np.cov(others.T, bias=True), vectors))
    return np.asarray(sum((scores - mean[end]) / spread[end] for end in (known, questioned)) / 2)


def write_scores(export: Export, scores: Scores, path: Path | None = None) -> Path:
    """A list of `known`, `questioned` and `score`, with each pair of clips once."""
    names, parts = ClipIndex(export), []
    for subset, values in scores.values.items():
        trials, places = export.trial_rows(subset), names.of_rows[subset]
        parts.append(places[trials.known] * len(names.clips) + places[trials.questioned])
        parts[-1][np.isnan(values)] = -1
    keys, first = np.unique(np.concatenate(parts), return_index=True)
    ends = np.divmod(keys[keys >= 0], len(names.clips))
    known, questioned = (pa.DictionaryArray.from_arrays(end.astype(np.int32), names.clips) for end in ends)
    values = np.concatenate(list(scores.values.values()))[first[keys >= 0]]
    path = export.folder / SCORES if path is None else path
    if path.exists() and path != export.folder / SCORES:
        raise BadInput(f"{path} already exists, and is never overwritten. Name a new file.")
    write_table(pa.table({"known": known, "questioned": questioned, "score": values}), scores.system, path)
    return path


_COLUMNS = {
    "known": ["known_side", "known_file", "enrol", "enroll", "enrolment", "enrollment", "model", "train"],
    "questioned": ["questioned_side", "questioned_file", "test", "segment", "probe", "trace"],
    "score": ["scores", "similarity", "llr"],
}
_ROWS_LOOKED_AT = 2000


@dataclass(frozen=True)
class _End:
    """The name at one end of each score: `texts[codes]`."""

    texts: list[str]
    codes: Indices

    def clips(self, names: ClipIndex, role: Role) -> Indices:
        return names.find(self.texts, role)[self.codes]


@dataclass(frozen=True)
class _Cells:
    """Every score in a file. `rows` are the sheet's indexes."""

    first: _End
    second: _End
    values: Floats
    rows: Indices
    labelled: bool = False
    """Whether the headers say that `first` is the known end."""


def read_scores(
    export: Export,
    path: Path | None = None,
    options: SheetOptions = AS_SAVED,
    partial: bool = False,
    needed: Collection[str] = ("calibration", "test"),
) -> Scores:
    """Without a path, what `corpus score` wrote. Scores that are no trial of the export are passed over.

    Every trial of the `needed` subsets must have exactly one finite score. With `partial`, one may have none.
    """
    if (own := path is None) and not (export.folder / SCORES).exists():
        raise BadInput(
            f"{export.folder} has no scores yet. Give a system's with --scores FILE, "
            "or run `corpus embed` and `corpus score` on it."
        )
    path = path or export.folder / SCORES
    system = system_of(path) or System("scores", path.name, file_sha256(path), export_digest(export))
    if own:
        system.require_from(export, path, "score")
    sheet, names = read_sheet(path, _COLUMNS, options=options), ClipIndex(export)
    sheet.check()
    cells = _cells(sheet, names)
    trials = {}
    for subset in trial_subsets(export):
        rows, places = export.trial_rows(subset), names.of_rows[subset]
        trials[subset] = places[rows.known] * len(names.clips) + places[rows.questioned]
    if not trials:
        raise BadInput(f"{export.folder} has no trials.")
    keys = np.concatenate(list(trials.values()))
    cell, again, notes = _found(cells, names, keys)
    values = np.append(cells.values, np.nan)[cell]
    blank = _blank(sheet, cells, cell, values) if partial else np.zeros(len(cell), bool)
    faults = _Faults(sheet, cells, names, keys)
    faults.add(again >= 0, "a repeated score", cell, again)
    faults.add((cell >= 0) & ~np.isfinite(values) & ~blank, "no finite number", cell)
    if not partial or np.isnan(values).all():
        subset_of = np.repeat(np.arange(len(trials)), list(map(len, trials.values())))
        for place, subset in enumerate(trials):
            if subset in needed and (cell >= 0).any() and (cell[subset_of == place] < 0).all():
                raise BadInput(_without(path, subset))
        wanted = np.array([subset in needed for subset in trials])[subset_of]
        faults.add_missing((cell < 0) & wanted, system.skipped)
    if faults.lines:
        raise Problems(f"{path.name} does not give each trial of {export.folder} one score:", faults.lines)
    parts = np.split(values, np.cumsum(list(map(len, trials.values())))[:-1])
    return Scores(replace(system, export=export_digest(export)), dict(zip(trials, parts, strict=True)), notes)


def _without(path: Path, subset: str) -> str:
    remedy = " With --cross-validate, the test trials alone will do." * (subset == "calibration")
    return (
        f"{path.name} scores none of the {subset} trials. Put all of a system's scores in one file: "
        f"several files are taken as several systems, to be fused.{remedy}"
    )


def _cells(sheet: Sheet, names: ClipIndex) -> _Cells:
    if "known" in sheet and "questioned" in sheet and "score" in sheet:
        ends = _end(sheet, "known"), _end(sheet, "questioned")
        return _Cells(*ends, sheet.numbers("score", required=False), np.arange(len(sheet)), labelled=True)
    across = np.flatnonzero(names.find(sheet.headers, "known") >= 0).tolist()
    heads = {
        place: sheet.column(place)[:_ROWS_LOOKED_AT].to_pylist()
        for place in range(min(len(sheet.headers), 20))
        if place not in across
    }
    words = [place for place, texts in heads.items() if not all(map(is_number, filter(None, texts)))]
    ends_of = {place: _end(sheet, place) for place in dict.fromkeys([*list(heads)[:2], *words])}
    down = [place for place, end in ends_of.items() if (names.find(end.texts, "known") >= 0).any()]
    if across and down:
        values = np.concatenate([sheet.numbers(place, required=False) for place in across])
        columns, rows = np.divmod(np.arange(len(values)), len(sheet))
        first = _End(ends_of[down[0]].texts, ends_of[down[0]].codes[rows])
        return _Cells(first, _End([sheet.headers[place] for place in across], columns), values, rows)
    if len(down) < 2:
        raise BadInput(
            f"{sheet.name} does not name this export's sides, such as {names.clips[0]}. It must be a list "
            "with two sides and a score in each row, or a matrix with sides as its row and column headers."
        )
    numeric: list[Key] = [
        place for place, texts in heads.items() if place not in down and any(map(is_number, texts))
    ]
    if len(down) > 2 or ("score" not in sheet and len(numeric) != 1):
        raise BadInput(
            f'{sheet.name}: give the columns to use the headers "known", "questioned" and "score".'
        )
    values = sheet.numbers("score" if "score" in sheet else numeric[0], required=False)
    return _Cells(ends_of[down[0]], ends_of[down[1]], values, np.arange(len(sheet)))


def _end(sheet: Sheet, key: Key) -> _End:
    coded = sheet.column(key).cast(pa.large_string()).combine_chunks().dictionary_encode()
    return _End(coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.intp))


def _found(cells: _Cells, names: ClipIndex, trials: Indices) -> tuple[Indices, Indices, tuple[str, ...]]:
    """For each trial its cell, and a second cell that also scores it; or -1.

    A file may hold a pair in either order, or in both. The order in which it holds more trials comes first.
    """
    ways = []
    for known, questioned in ((cells.first, cells.second), (cells.second, cells.first)):
        left, right = known.clips(names, "known"), questioned.clips(names, "questioned")
        keys = np.where((left < 0) | (right < 0), -1, left * len(names.clips) + right)
        order = np.append(np.argsort(keys), [-1, -1])
        ordered = np.append(keys[order[:-2]], [-1, -1])
        at = np.searchsorted(ordered[:-2], trials)
        ways.append([np.where(ordered[at + step] == trials, order[at + step], -1) for step in (0, 1)])
    values = np.append(cells.values, np.nan)
    held = [np.count_nonzero(~np.isnan(values[cell])) for cell, _ in ways]
    (cell, again), (other, other_again) = ways if cells.labelled or held[0] >= held[1] else ways[::-1]
    differ = np.count_nonzero(
        np.isfinite(values[cell] + values[other]) & ~np.isclose(values[cell], values[other])
    )
    notes: tuple[str, ...] = ()
    if differ and not cells.labelled:
        end = "known" if held[0] >= held[1] else "questioned"
        notes = (
            f"{count(int(differ), 'trial')} had another score with the sides the other way round. "
            f"The side named first in each row was taken as the {end} one.",
        )
    # Half of a symmetric matrix may be empty.
    turned = (cell < 0) | (np.isnan(values[cell]) & ~np.isnan(values[other]) & (again < 0))
    return np.where(turned, other, cell), np.where(turned, other_again, again), notes


def _blank(sheet: Sheet, cells: _Cells, cell: Indices, values: Floats) -> Flags:
    """The trials whose cell is empty or says NaN, and so is not a number that could not be read."""
    return np.asarray(np.isnan(values) & ~np.isin(cells.rows[cell], list(sheet.faulty)))


class _Faults:
    def __init__(self, sheet: Sheet, cells: _Cells, names: ClipIndex, trials: Indices) -> None:
        self.sheet, self.cells, self.clips = sheet, cells, names.clips
        self.known, self.questioned = np.divmod(trials, len(names.clips))
        self.lines: list[str] = []

    def add(self, faulty: Flags, what: str, *cells: Indices) -> None:
        def lines() -> Iterator[str]:
            for trial in np.flatnonzero(faulty):
                rows = sorted({int(self.cells.rows[cell[trial]]) for cell in cells})
                where = " and ".join(str(self.sheet.rows[row]) for row in rows)
                place = f" (row{'s' * (len(rows) > 1)} {where})" if rows else ""
                yield f"{self.clips[self.known[trial]]} against {self.clips[self.questioned[trial]]}: {what}{place}"

        self.lines += listed(lines(), int(faulty.sum()))
        if len(cells) == 1 and faulty.any():
            self.lines += self.sheet.problems()[:5]

    def add_missing(self, missing: Flags, excused: tuple[str, ...]) -> None:
        """A side that is missing altogether gets one line, and not one for each of its trials."""
        spared = np.isin(self.clips, excused)
        expected = ~spared[self.known] & ~spared[self.questioned]
        if not (missing := missing & expected).any():
            return
        ends = np.stack([self.known, self.questioned])
        absent = np.setdiff1d(ends[:, missing], ends[:, expected & ~missing])
        self.lines += listed((f"{self.clips[place]} has no score at all" for place in absent), len(absent))
        self.add(missing & ~np.isin(ends, absent).any(axis=0), "no score")
        self.lines.append(
            f"{count(int(missing.sum()), 'trial')} in all. With --partial they are left out, and the report says so."
        )


_MOST_SYSTEMS = 20


def table_metrics(
    path: Path, weight: str | None = None, log10: bool = False, options: SheetOptions = AS_SAVED
) -> dict[str, float | bool]:
    """`score` is read as a natural-log likelihood ratio, unless `log10`. `slope` and `offset` calibrate it,
    in its own base. Columns `score_1`, `score_2` and on are fused, and the metrics are those of the fusion."""
    several = [f"score_{number}" for number in range(1, _MOST_SYSTEMS + 1)]
    if weight and header_key(weight) in map(header_key, ["score", "same_speaker", *several]):
        raise BadInput(f'"{weight}" cannot be the weights too.')
    numeric = [weight] if weight else []
    sheet = read_sheet(
        path, ["score", "same_speaker", *several, *numeric], ["same_speaker", *numeric], options
    )
    if not (systems := ["score"] if "score" in sheet else [name for name in several if name in sheet]):
        raise missing_column(sheet.name, sheet.headers, "score")
    same, columns = sheet.booleans("same_speaker"), {name: sheet.numbers(name) for name in systems + numeric}
    unread = sheet.faulty
    for name, values in columns.items():
        for index in np.flatnonzero(~np.isfinite(values) | ((values < 0) & (name == weight))).tolist():
            if index not in unread:
                sheet.fault(index, f"{name} must be finite{', and not negative' * (name == weight)}.")
    sheet.check()
    base, weights = LN10 if log10 else 1, columns[weight] if weight else None
    scores = np.column_stack([columns[name] for name in systems]) * base
    fit = calibrate(scores, same, weights)
    figures = metrics(fit(scores) if systems[1:] else scores[:, 0], same, weights)
    names = [name.replace("score", "slope") for name in systems] if systems[1:] else ["slope"]
    found = {**asdict(figures), **dict(zip(names, fit.slopes, strict=True)), "offset": fit.offset / base}
    return found | ({"separated": True} if fit.separated else {})
