"""Groups trials by the speakers at their two ends, which is what weights, folds and resampling go by."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from corpus.arrays import Flags, Floats, Indices
from corpus.errors import BadInput


def pair_weights(known_speaker: ArrayLike, questioned_speaker: ArrayLike) -> Floats:
    """Weights trials so that every (known speaker, questioned speaker) pair counts equally, and each class sums
    to 1 (van der Vloed et al. 2014, equations 3 and 4). A selection of trials needs its weights anew."""
    speakers, known, questioned = number_speakers(known_speaker, questioned_speaker)
    pair, _ = pd.factorize(known * len(speakers) + questioned)
    weights = 1 / np.bincount(pair)[pair]
    same = (known == questioned).astype(np.intp)
    return np.asarray(weights / np.bincount(same, weights)[same], np.float64)


@dataclass(frozen=True)
class Pairs:
    """The unordered pairs of speakers that meet in trials. A speaker's own trials are a pair too."""

    speakers: NDArray[np.generic]
    first: Indices
    second: Indices
    """Each pair's two speakers, as positions in `speakers`."""
    of_trial: Indices
    """Each trial's pair."""

    @classmethod
    def from_trials(cls, known_speaker: ArrayLike, questioned_speaker: ArrayLike) -> "Pairs":
        speakers, known, questioned = number_speakers(known_speaker, questioned_speaker)
        keys = np.minimum(known, questioned) * len(speakers) + np.maximum(known, questioned)
        of_trial, pairs = pd.factorize(keys, sort=True)
        return cls(speakers, pairs // len(speakers), pairs % len(speakers), of_trial)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def one_speaker(self) -> Flags:
        """For each pair, whether it is one speaker twice."""
        return np.equal(self.first, self.second)

    @property
    def same_speaker(self) -> Flags:
        """For each trial, whether its pair is one speaker twice."""
        return self.one_speaker[self.of_trial]

    def sum_by_pair(self, by_trial: Floats) -> Floats:
        return np.asarray(np.bincount(self.of_trial, by_trial, len(self)), np.float64)

    def find_trials_without(self, pair: int) -> Flags:
        """Marks the trials that involve neither speaker of a pair."""
        speakers = [self.first[pair], self.second[pair]]
        involved = np.isin(self.first, speakers) | np.isin(self.second, speakers)
        return ~involved[self.of_trial]


def number_speakers(known: ArrayLike, questioned: ArrayLike) -> tuple[NDArray[np.generic], Indices, Indices]:
    """Gives the sorted names at either end of the trials, and each end's positions among them."""
    known_codes, known_names = _factorize(known)
    questioned_codes, questioned_names = _factorize(questioned)
    if len(known_codes) != len(questioned_codes) or (known_codes < 0).any() or (questioned_codes < 0).any():
        raise BadInput("Every trial needs a known and a questioned speaker.")
    names, positions = np.unique(np.concatenate([known_names, questioned_names]), return_inverse=True)
    return names, positions[known_codes], positions[len(known_names) + questioned_codes]


def _factorize(names: ArrayLike) -> tuple[Indices, NDArray[np.generic]]:
    """Leaves a Series as it is, since millions of categorical names must not become strings."""
    codes, distinct = pd.factorize(names if isinstance(names, pd.Series) else np.asarray(names))
    return codes, np.asarray(distinct)
