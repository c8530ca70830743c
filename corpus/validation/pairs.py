"""Who speaks at each end of a trial: what weights, folds and resampling go by."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from corpus.arrays import Flags, Floats, Indices
from corpus.errors import BadInput


@dataclass(frozen=True)
class Pairs:
    """The unordered pairs of speakers that meet in trials. A speaker's own trials are a pair too."""

    speakers: NDArray[np.generic]
    first: Indices
    second: Indices
    """Each pair's two speakers, as positions in `speakers`."""
    of_trial: Indices

    @classmethod
    def of(cls, known_speaker: ArrayLike, questioned_speaker: ArrayLike) -> "Pairs":
        speakers, known, questioned = numbered(known_speaker, questioned_speaker)
        keys = np.minimum(known, questioned) * len(speakers) + np.maximum(known, questioned)
        of_trial, pairs = pd.factorize(keys, sort=True)
        return cls(speakers, pairs // len(speakers), pairs % len(speakers), of_trial)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def own(self) -> Flags:
        """For each pair, whether it is one speaker twice."""
        return np.equal(self.first, self.second)

    @property
    def same_speaker(self) -> Flags:
        return self.own[self.of_trial]

    def total(self, values: Floats) -> Floats:
        """A value of each trial, summed by pair."""
        return np.asarray(np.bincount(self.of_trial, values, len(self)), np.float64)


def numbered(known: ArrayLike, questioned: ArrayLike) -> tuple[NDArray[np.generic], Indices, Indices]:
    """The sorted names at either end of the trials, and each end's position among them."""
    (left, left_names), (right, right_names) = (
        pd.factorize(end if isinstance(end, pd.Series) else np.asarray(end)) for end in (known, questioned)
    )
    if len(left) != len(right) or (left < 0).any() or (right < 0).any():
        raise BadInput("Every trial needs a known and a questioned speaker.")
    names, places = np.unique(np.concatenate([left_names, right_names]), return_inverse=True)
    return names, places[left], places[len(left_names) + right]


def pair_weights(known_speaker: ArrayLike, questioned_speaker: ArrayLike) -> Floats:
    """Weights by which every (known speaker, questioned speaker) pair counts equally, summing to 1 in each
    class (van der Vloed et al. 2014, equations 3 and 4). A selection of trials needs them anew."""
    speakers, known, questioned = numbered(known_speaker, questioned_speaker)
    pair, _ = pd.factorize(known * len(speakers) + questioned)
    weights, same = 1 / np.bincount(pair)[pair], (known == questioned).astype(np.intp)
    return np.asarray(weights / np.bincount(same, weights)[same], np.float64)
