"""Embeds a side as the mean and covariance of its cepstra, less what varies within a voice.

This built-in recogniser lets the whole loop run offline. It is not a casework system.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import dct, rfft

from corpus.arrays import Floats, Indices
from corpus.audio.decode import Samples
from corpus.audio.edit import resample

VERSION = 1

_RATE = 8000
_WINDOW = 200  # 25 ms
_HOP = 80  # 10 ms
_FFT_SIZE = 256
_PRE_EMPHASIS = np.float32(0.97)
_BANDS = 32
_LOWEST_HZ, _HIGHEST_HZ = 200, 3600
_CEPSTRA = 24
_FRAMES_AT_A_TIME = 2000

_QUARTERS = 4
_ADDED_NOISE = 0.1  # 20 dB below the speech
_SHRINKAGE = 0.3


def measure_statistics(speech: Samples, rate: int) -> NDArray[np.float32]:
    """Gives a row for the side, one for the side with noise added, and one for each quarter of it."""
    signal = np.concatenate(list(resample([speech], rate, _RATE))).astype(np.float32)
    signal /= 32768
    noise = np.random.default_rng(0).standard_normal(len(signal), np.float32) * signal.std() * _ADDED_NOISE
    clean = _measure_cepstra(signal)
    versions = [clean, _measure_cepstra(signal + noise), *np.array_split(clean, _QUARTERS)]
    return np.array([_summarise(cepstra.astype(np.float64)) for cepstra in versions], np.float32)


@dataclass(frozen=True)
class Projection:
    """Call it on the statistics of some sides for their embeddings."""

    centre: Floats
    matrix: Floats

    @classmethod
    def fit(cls, statistics: NDArray[np.float32], speakers: Indices | None = None) -> "Projection":
        """Shrinks the directions in which noise and the words spoken move a side (within-class covariance
        normalisation). That needs no labels. With them, it also shrinks those between a speaker's sides."""
        whole = statistics[:, 0].astype(np.float64)
        scale = whole.std(axis=0) + 1e-6
        quarters = statistics[:, 2:]
        by_noise = statistics[:, 1] - whole
        by_words = (quarters - quarters.mean(axis=1, keepdims=True)).reshape(-1, len(scale))
        nuisances = [by_noise, by_words / np.sqrt(_QUARTERS - 1)]
        if speakers is not None:
            sums = np.zeros((speakers.max() + 1, len(scale)))
            np.add.at(sums, speakers, whole)
            nuisances.append(whole - sums[speakers] / np.bincount(speakers)[speakers, None])
        within = _SHRINKAGE * np.eye(len(scale))
        for moves in nuisances:
            within += moves.T @ moves / len(moves) / np.outer(scale, scale)
        values, vectors = np.linalg.eigh(within)
        return cls(whole.mean(axis=0), (vectors / np.sqrt(values)) @ vectors.T / scale[:, None])

    def __call__(self, statistics: Iterable[NDArray[np.float32]]) -> Floats:
        whole = np.array([rows[0] for rows in statistics])
        return np.asarray((whole - self.centre) @ self.matrix)


def _measure_cepstra(signal: NDArray[np.float32]) -> NDArray[np.float32]:
    """Gives a row a frame, without the first coefficient, which is the level."""
    emphasised = signal[1:] - _PRE_EMPHASIS * signal[:-1]
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, _WINDOW)[::_HOP]
    window = np.hamming(_WINDOW).astype(np.float32)
    parts = []
    for start in range(0, len(frames), _FRAMES_AT_A_TIME):
        spectra = rfft(frames[start : start + _FRAMES_AT_A_TIME] * window, _FFT_SIZE)
        bands = np.einsum("fk,bk->fb", spectra.real**2 + spectra.imag**2, _make_mel_filters())
        parts.append(dct(np.log(bands + np.float32(1e-10)), norm="ortho")[:, 1 : _CEPSTRA + 1])
    return np.concatenate(parts, dtype=np.float32)


@cache
def _make_mel_filters() -> NDArray[np.float32]:
    mels = _to_mel(np.fft.rfftfreq(_FFT_SIZE, 1 / _RATE))
    edges, step = np.linspace(_to_mel(_LOWEST_HZ), _to_mel(_HIGHEST_HZ), _BANDS + 2, retstep=True)
    triangles = (1 - np.abs(mels - edges[1:-1, None]) / step).clip(0)
    return np.asarray(triangles, np.float32)


def _to_mel(hertz: ArrayLike) -> Floats:
    """Leaves out the scale's constant factor, which does not change the filters."""
    return np.asarray(np.log1p(np.divide(hertz, 700)))


def _summarise(cepstra: Floats) -> Floats:
    """Gives the mean, and the covariance's matrix logarithm, which lets covariances be compared as vectors."""
    mean = cepstra.mean(axis=0)
    covariance = np.einsum("fa,fb->ab", cepstra, cepstra) / len(cepstra) - np.outer(mean, mean)
    values, vectors = np.linalg.eigh(covariance + 1e-3 * np.eye(_CEPSTRA))
    logarithm = (vectors * np.log(values)) @ vectors.T
    return np.append(mean, logarithm[np.triu_indices(_CEPSTRA)])
