"""The built-in recogniser: the mean and covariance of a side's cepstra, less what varies within a voice.

It lets the whole loop run offline. It is not a casework system.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct, rfft

from corpus.arrays import Floats, Indices
from corpus.audio.edit import resampled
from corpus.audio.stream import Samples

RATE = 8000
CEPSTRA = 24
_WINDOW, _HOP, _FFT, _BANDS = 200, 80, 256, 32
_LOWEST, _HIGHEST = 200, 3600
_FRAMES_AT_A_TIME = 2000


def cepstra(speech: NDArray[np.float32]) -> NDArray[np.float32]:
    """A row every 10 ms of samples at `RATE`, without the level."""
    emphasised = speech[1:] - np.float32(0.97) * speech[:-1]
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, _WINDOW)[::_HOP]
    window, parts = np.hamming(_WINDOW).astype(np.float32), []
    for start in range(0, len(frames), _FRAMES_AT_A_TIME):
        spectra = rfft(frames[start : start + _FRAMES_AT_A_TIME] * window, _FFT)
        bands = np.einsum("fk,bk->fb", spectra.real**2 + spectra.imag**2, _filters())
        parts.append(dct(np.log(bands + np.float32(1e-10)), norm="ortho")[:, 1 : CEPSTRA + 1])
    return np.concatenate(parts, dtype=np.float32)


@cache
def _filters() -> NDArray[np.float32]:
    """Triangles, evenly spaced in mel."""
    mels = np.log1p(np.fft.rfftfreq(_FFT, 1 / RATE) / 700)
    edges, step = np.linspace(np.log1p(_LOWEST / 700), np.log1p(_HIGHEST / 700), _BANDS + 2, retstep=True)
    return np.asarray((1 - np.abs(mels - edges[1:-1, None]) / step).clip(0), np.float32)


VERSION = 1
_PARTS = 4
_ADDED_NOISE = 0.1  # 20 dB below the speech
_SHRINKAGE = 0.3


def statistics(speech: Samples, rate: int) -> NDArray[np.float32]:
    """A row for the side, one for the side with noise added, and one for each quarter of it."""
    signal = np.concatenate(list(resampled([speech], rate, RATE))).astype(np.float32)
    signal /= 32768
    noise = np.random.default_rng(0).standard_normal(len(signal), np.float32) * signal.std() * _ADDED_NOISE
    clean = cepstra(signal)
    versions = [clean, cepstra(signal + noise), *np.array_split(clean, _PARTS)]
    return np.array([_summary(frames.astype(np.float64)) for frames in versions], np.float32)


@dataclass(frozen=True)
class Projection:
    """Takes the first row of each side's `statistics` to its embedding."""

    centre: Floats
    matrix: Floats

    @classmethod
    def fit(cls, sides: NDArray[np.float32], speakers: Indices | None = None) -> "Projection":
        """Shrinks the directions in which noise and the words spoken move a side (within-class covariance
        normalisation). That needs no labels. With them, so do those of the occasion."""
        whole = sides[:, 0].astype(np.float64)
        scale = whole.std(axis=0) + 1e-6
        parts = sides[:, 2:] - sides[:, 2:].mean(axis=1, keepdims=True)
        nuisances = [sides[:, 1] - whole, parts.reshape(-1, len(scale)) / np.sqrt(_PARTS - 1)]
        if speakers is not None:
            sums = np.zeros((speakers.max() + 1, len(scale)))
            np.add.at(sums, speakers, whole)
            nuisances.append(whole - sums[speakers] / np.bincount(speakers)[speakers, None])
        within = _SHRINKAGE * np.eye(len(scale))
        for moves in nuisances:
            within += moves.T @ moves / len(moves) / np.outer(scale, scale)
        values, vectors = np.linalg.eigh(within)
        return cls(whole.mean(axis=0), (vectors / np.sqrt(values)) @ vectors.T / scale[:, None])

    def __call__(self, sides: NDArray[np.float32]) -> Floats:
        return np.asarray((sides[:, 0] - self.centre) @ self.matrix)


def _summary(frames: Floats) -> Floats:
    """The matrix logarithm lets covariances be compared as vectors."""
    mean = frames.mean(axis=0)
    covariance = np.einsum("fa,fb->ab", frames, frames) / len(frames) - np.outer(mean, mean)
    values, vectors = np.linalg.eigh(covariance + 1e-3 * np.eye(CEPSTRA))
    return np.append(mean, ((vectors * np.log(values)) @ vectors.T)[np.triu_indices(CEPSTRA)])
