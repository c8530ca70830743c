"""Selects relevant populations: at random, by metadata, or by how alike the voices sound."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.ndimage import gaussian_filter1d

from corpus.arrays import Flags, Floats, Indices
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export
from corpus.studies.sides import Workers
from corpus.studies.tracks import FEWEST_VOICED_FRAMES, Analysis, measure_sides
from corpus.subsets.draws import draw_numbers, to_keys
from corpus.validation.calibration import calibrate
from corpus.validation.embeddings import Embeddings
from corpus.validation.scores import Trials

METHODS = ("random", "metadata", "most similar", "least similar")
PAPERS_SIZE = 30
"""The speakers in a population in Table 1 of Gerlach et al. 2024."""

_HISTOGRAM_EDGES_HZ = np.arange(0, 5501, 25)
_SMOOTHING_BINS = 2


@dataclass(frozen=True)
class Order:
    """Speakers in the order in which a method takes them for some mock cases.

    The population of N speakers is the first N. `speakers` are positions in a `Superset`.
    """

    method: str
    repeat: int
    cases: Indices
    speakers: Indices


@dataclass(frozen=True)
class Superset:
    """The speakers that populations are chosen from, and the calibration trials among them.

    `known` and `questioned` are positions in `speakers`.
    """

    speakers: "pd.Index[str]"
    known: Indices
    questioned: Indices
    scores: Floats
    weights: Floats

    @classmethod
    def from_trials(cls, trials: Trials, speakers: "pd.Index[str]") -> "Superset":
        positions = speakers.get_indexer(pd.Index(trials.sides["speaker"]))
        known = positions[trials.known]
        questioned = positions[trials.questioned]
        kept = (known >= 0) & (questioned >= 0)
        return cls(speakers, known[kept], questioned[kept], trials.scores[kept, 0], trials.weights[kept])

    def calibrate_populations(self, sizes: Sequence[int], orders: Sequence[Order]) -> Floats:
        """Gives the slope, the offset and whether the scores were separated, for each order and size.

        They are NaN where the order is too short, or its speakers lack one kind of trial. A pair of speakers
        keeps all its trials or none, so the export's weights still make pairs count equally.
        """
        fits = np.full((len(orders), len(sizes), 3), np.nan)
        same = self.known == self.questioned
        for order, fit in zip(orders, fits, strict=True):
            rank = np.full(len(self.speakers), len(self.speakers))
            rank[order.speakers] = np.arange(len(order.speakers))
            later_rank = np.maximum(rank[self.known], rank[self.questioned])
            for position, size in enumerate(sizes):
                rows = np.flatnonzero(later_rank < size)
                if size <= len(order.speakers) and has_both_kinds(same[rows]):
                    calibration = calibrate(self.scores[rows], same[rows], self.weights[rows])
                    fit[position] = calibration.slopes[0], calibration.offset, calibration.separated
        return fits

    def shuffle(self, among: Indices, *seeds: object) -> Indices:
        """Puts some of the speakers in an order that depends only on their ids and the seeds."""
        keys = to_keys(pa.array(self.speakers[among], pa.string()))
        return among[np.argsort(draw_numbers(keys, *seeds))]


def has_both_kinds(same: Flags) -> bool:
    """Tells whether there are both same-speaker and different-speaker trials."""
    return bool(same.any() and not same.all())


def join_fields(sides: pd.DataFrame, fields: Sequence[str]) -> "pd.Series[str]":
    """Gives each side's values of these fields as one text, which is missing where any of them is."""
    values = sides[fields[0]].astype("string")
    for name in fields[1:]:
        values = values + ", " + sides[name].astype("string")
    return values


def find_usual_values(sides: pd.DataFrame, fields: Sequence[str]) -> "pd.Series[str]":
    """Finds for each speaker the values that most of their sides have, as `join_fields` spells them."""
    values = pd.DataFrame({"speaker": sides["speaker"], "value": join_fields(sides, fields)}).dropna()
    commonest = values.groupby(["speaker", "value"]).size().sort_values(ascending=False, kind="stable")
    return commonest.reset_index().drop_duplicates("speaker").set_index("speaker")["value"]


def measure_voices(
    export: Export, sides: pd.DataFrame, embeddings: Embeddings | None, workers: Workers
) -> Floats:
    """Gives each side a vector of length 1, so that the product of two is their similarity.

    It is the side's embedding, or without embeddings its formants. It is NaN where a side could not be measured.
    """
    if embeddings:
        return embeddings.of(sides["clip"])
    return measure_sides(export, sides, measure_formant_distributions, "formant distributions", workers)


def name_similarity(embeddings: Embeddings | None) -> str:
    return embeddings.system.name if embeddings else "long-term formant distributions"


def average_by_speaker(sides: pd.DataFrame, voices: Floats) -> pd.DataFrame:
    """Gives each speaker's mean vector. Its product with a voice is the mean similarity to their sides."""
    return pd.DataFrame(voices).groupby(sides["speaker"].to_numpy()).mean().dropna()


def measure_formant_distributions(analysis: Analysis, sound: ClipAudio) -> Floats:
    """Gives the roots of the densities of F1 to F4, so that a cosine is their mean Bhattacharyya coefficient."""
    counts = np.zeros((4, len(_HISTOGRAM_EDGES_HZ) - 1))
    for passage in analysis.split_speech(sound):
        for histogram, track in zip(counts, passage.track_formants().T[:4], strict=True):
            histogram += np.histogram(track[np.isfinite(track)], _HISTOGRAM_EDGES_HZ)[0]
    if counts.sum(axis=1).min() < FEWEST_VOICED_FRAMES:
        return np.full(counts.size, np.nan)
    densities = gaussian_filter1d(counts, _SMOOTHING_BINS)
    return np.asarray(np.sqrt(densities / densities.sum(axis=1, keepdims=True) / len(densities)).ravel())
