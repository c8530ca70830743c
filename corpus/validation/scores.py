"""Scores an export's trials, reads and writes the scores, and joins them to the trials' sides and speakers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from corpus.arrays import Flags, Floats, Indices
from corpus.dataset.clips import ClipIndex
from corpus.dataset.reader import Export, Role, hash_manifest
from corpus.disk import file_sha256
from corpus.errors import BadInput, count
from corpus.formats.tables import AS_SAVED, SheetOptions
from corpus.validation.embeddings import Embeddings
from corpus.validation.pairs import pair_weights
from corpus.validation.provenance import System, read_system, write_with_system
from corpus.validation.score_files import ScoreFile

SCORES = "scores.parquet"
_FEWEST_IN_COHORT = 10
_KNOWN_SIDES_AT_A_TIME = 512


@dataclass(frozen=True)
class Scores:
    """One system's score for each trial of each subset, in the export's order. NaN where there is none."""

    system: System
    values: dict[str, Floats]
    notes: tuple[str, ...] = ()


def score(export: Export, embeddings: Embeddings, snorm: bool = False) -> Scores:
    """Scores every trial by the cosine of its embeddings. `snorm` normalises against the reference subset."""
    subsets = list_trial_subsets(export)
    if not subsets:
        raise BadInput(f"{export.folder} has no trials to score.")
    cohort = select_cohort(export, embeddings) if snorm else None
    values = {}
    for subset in subsets:
        trials = export.trial_rows(subset)
        vectors = embeddings.of(export.clips(subset))
        values[subset] = score_pairs(vectors, trials.known, trials.questioned, cohort)
    return Scores(replace(embeddings.system, snorm=snorm), values)


def write_scores(export: Export, scores: Scores, path: Path | None = None) -> Path:
    """Writes a list of `known`, `questioned` and `score`, with each pair of clips once."""
    usual_path = export.folder / SCORES
    path = path or usual_path
    if path.exists() and path != usual_path:
        raise BadInput(f"{path} already exists, and is never overwritten. Name a new file.")
    index = ClipIndex(export)
    values = np.concatenate(list(scores.values.values()))
    trials = np.concatenate([index.number_trials(subset) for subset in scores.values])
    scored = ~np.isnan(values)
    pairs, first = np.unique(trials[scored], return_index=True)
    ends = np.array(index.split_pairs(pairs), np.int32)
    known, questioned = (pa.DictionaryArray.from_arrays(end, index.clips) for end in ends)
    table = pa.table({"known": known, "questioned": questioned, "score": values[scored][first]})
    write_with_system(table, scores.system, path)
    return path


def read_scores(
    export: Export,
    path: Path | None = None,
    options: SheetOptions = AS_SAVED,
    partial: bool = False,
    needed: Collection[str] = ("calibration", "test"),
) -> Scores:
    """Reads a file of scores, or else what `corpus score` wrote. Scores that are no trial are passed over.

    Every trial of the `needed` subsets must have exactly one finite score. With `partial`, one may have none.
    """
    source = path or export.folder / SCORES
    if path is None and not source.exists():
        raise BadInput(
            f"{export.folder} has no scores yet.",
            "Give a system's with --scores FILE, or run `corpus embed` and `corpus score` on it.",
        )
    system = read_system(source) or System("scores", source.name, file_sha256(source), hash_manifest(export))
    if path is None:
        system.require_from(export, source, "score")
    file = ScoreFile(source, options, export, list_trial_subsets(export))
    file.check(partial, needed, system.skipped)
    return Scores(replace(system, export=hash_manifest(export)), file.split_by_subset(), file.notes)


def list_trial_subsets(export: Export) -> list[str]:
    """Lists the subsets that have trials."""
    return [
        subset
        for subset, counts in export.manifest.subsets.items()
        if counts.same_speaker_trials + counts.different_speaker_trials
    ]


def select_cohort(export: Export, embeddings: Embeddings) -> Floats:
    """Selects the embeddings that S-norm goes by: those of the reference subset."""
    vectors = embeddings.of(export.clips("reference") if "reference" in export.subsets else [])
    cohort: Floats = vectors[~np.isnan(vectors[:, 0])]
    if len(cohort) < _FEWEST_IN_COHORT:
        raise BadInput(
            f"S-norm needs at least {_FEWEST_IN_COHORT} reference sides, and there "
            f"{'is' if len(cohort) == 1 else 'are'} {count(len(cohort), 'side')} with an embedding. "
            "Ask for more with `reference` under [speakers] in the request."
        )
    return cohort


def score_pairs(vectors: Floats, known: Indices, questioned: Indices, cohort: Floats | None) -> Floats:
    """Gives the cosines between rows of length 1.

    With a cohort, a cosine is standardised by how each end scores against it, and the two are averaged (S-norm).
    """
    cosines = np.empty(len(known))
    for first in range(0, len(vectors), _KNOWN_SIDES_AT_A_TIME):
        last = first + _KNOWN_SIDES_AT_A_TIME
        trials = np.flatnonzero((first <= known) & (known < last))
        is_met = np.bincount(questioned[trials], minlength=len(vectors)) > 0
        column_of_row = np.cumsum(is_met) - 1
        products = vectors[first:last] @ vectors[is_met].T
        cosines[trials] = products[known[trials] - first, column_of_row[questioned[trials]]]
    if cohort is None:
        return cosines
    mean = vectors @ cohort.mean(axis=0)
    spread = np.sqrt(np.einsum("sd,sd->s", vectors @ np.cov(cohort.T, bias=True), vectors))
    return np.asarray(sum((cosines - mean[end]) / spread[end] for end in (known, questioned)) / 2)


@dataclass(frozen=True)
class Trials:
    """A subset's scored trials. `known` and `questioned` are rows of `sides`, and `scores` has a column a system."""

    sides: pd.DataFrame
    known: Indices
    questioned: Indices
    same: Flags
    weights: Floats
    scores: Floats
    left_out: int = 0
    """How many more trials the export has, which lack a score."""

    def __len__(self) -> int:
        return len(self.same)

    @property
    def ends(self) -> dict[Role, Indices]:
        return {"known": self.known, "questioned": self.questioned}

    @property
    def has_both_classes(self) -> bool:
        return bool(self.same.any() and not self.same.all())

    @cached_property
    def known_speaker(self) -> "pd.Series[str]":
        return self.look_up("speaker", self.known)

    @cached_property
    def questioned_speaker(self) -> "pd.Series[str]":
        return self.look_up("speaker", self.questioned)

    @cached_property
    def used_sides(self) -> pd.DataFrame:
        """The sides that are in a trial."""
        return self.sides[np.bincount(np.append(self.known, self.questioned), minlength=len(self.sides)) > 0]

    def select(self, chosen: Indices) -> "Trials":
        """Keeps some of the trials, and weights their pairs of speakers anew."""
        known, questioned = self.known[chosen], self.questioned[chosen]
        speakers, _ = pd.factorize(self.sides["speaker"])
        weights = pair_weights(speakers[known], speakers[questioned])
        return Trials(self.sides, known, questioned, self.same[chosen], weights, self.scores[chosen])

    def look_up(self, column: str, rows: Indices) -> "pd.Series[str]":
        """Gives a column of `sides` for each of the rows, as categories, since there may be millions."""
        return pd.Series(pd.Categorical(self.sides[column]).take(rows))


def select_scored_trials(export: Export, subset: str, systems: Sequence[Scores]) -> Trials:
    """Selects those of a subset's trials that every system scores."""
    if any(subset not in scores.values for scores in systems):
        raise BadInput(f"{export.folder} has no {subset} trials.")
    rows = export.trial_rows(subset)
    sides = export.sides(subset).to_pandas()
    scores = np.column_stack([scores.values[subset] for scores in systems])
    trials = Trials(sides, rows.known, rows.questioned, rows.same_speaker, rows.weight, scores)
    unscored = np.isnan(scores).any(axis=1)
    if not unscored.any():
        return trials
    return replace(trials.select(np.flatnonzero(~unscored)), left_out=int(unscored.sum()))
