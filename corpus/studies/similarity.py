"""How alike two voices are: the cosine of any embeddings, or the overlap of long-term formant distributions."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from corpus.arrays import Floats
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export
from corpus.studies.sides import Spread, map_by_sex
from corpus.studies.tracks import FEWEST_FRAMES, Analysis, analysis_rate, praat_version
from corpus.validation.embeddings import Embeddings

FORMANTS = "long-term formant distributions"

_EDGES = np.arange(0, 5501, 25)
_SMOOTHING = 2  # bins


@dataclass(frozen=True)
class Voices:
    """A row of length 1 for each of `sides`, or NaN where a side could not be measured."""

    sides: pd.DataFrame
    vectors: Floats

    @classmethod
    def of(
        cls, export: Export, sides: pd.DataFrame, embeddings: Embeddings | None, spread: Spread
    ) -> "Voices":
        """Without embeddings, by their formants."""
        if embeddings:
            return cls(sides, embeddings.of(sides["clip"]))
        rate = analysis_rate(export)
        key = f"formant distributions {praat_version()} {rate}"
        rows = map_by_sex(export, sides, lambda sex: partial(distributions, Analysis(sex, rate)), key, spread)
        return cls(sides, np.array(rows))

    def by_speaker(self) -> pd.DataFrame:
        """The mean of each speaker's rows. Its product with a voice is the mean similarity to their sides."""
        return pd.DataFrame(self.vectors).groupby(self.sides["speaker"].to_numpy()).mean().dropna()


def distributions(analysis: Analysis, sound: ClipAudio) -> Floats:
    """The roots of the densities of F1 to F4, so that a cosine is their mean Bhattacharyya coefficient."""
    found = [passage.formants()[:, :4] for passage in analysis.passages(sound)]
    frames = np.concatenate([np.zeros((0, 4)), *found])
    counts = np.array([np.histogram(track[np.isfinite(track)], _EDGES)[0] for track in frames.T], np.float64)
    if counts.sum(axis=1).min() < FEWEST_FRAMES:
        return np.full(counts.size, np.nan)
    densities = gaussian_filter1d(counts, _SMOOTHING)
    return np.asarray(np.sqrt(densities / densities.sum(axis=1, keepdims=True) / len(densities)).ravel())
