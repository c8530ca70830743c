"""Finds the lags at which one channel holds a copy of another's waveform.

This is generalised cross-correlation (Knapp and Carter 1976). Every frame is given the same power first, and a
nearly flat spectrum. So a faint echo counts as much as a loud voice, and regular turn-taking is no match.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from corpus.audio.masks import excerpt

Whitened = NDArray[np.int8]
"""A row for each frame, with the real and imaginary parts of its STEPS values in turn."""
Coherence = NDArray[np.complex64]
"""A value for each frame: near 1 in size where two channels hold the same waveform, and near 0 elsewhere."""

STEPS = 32
"""Values in a whitened frame. A lag is counted in these, and each is about a millisecond."""
LONGEST_DELAY = 68
"""In frames: just over 2 s."""
BLOCK = 64
"""The frames that are correlated at a time: about 2 s."""

_LOWEST_BIN = (
    9  # A bin is 33 Hz wide at any rate, so the band is 300 to 1,350 Hz, which every codec keeps well.
)
_INT8_SCALE = 22  # No value exceeds the square root of STEPS, so none overflows.
_SILENCE = 0.01  # Keeps digital silence from being divided by zero.
_POOLED_BLOCKS = (1, 2, 4, 16)  # A brief echo shows in one block, and one below the noise only in many.
_PEAK_WIDTH = 5 * STEPS // 2  # The lags on either side that belong to a peak.
_FLANK_WIDTH = 4 * STEPS  # The lags beyond those, which a peak must stand out of.
_CLEAR_PEAK = (
    20.0  # Times the noise and a flank, in power. Unrelated voices reach it in about one call of 100.
)


@dataclass(frozen=True)
class Match:
    """The second channel is like the first `lag` steps earlier, somewhere in these frames of the first."""

    lag: int
    frames: NDArray[np.bool_]


def whiten(frames: NDArray[np.float32]) -> Whitened:
    """Reduces each frame of samples to the waveform of a narrow band, with a set power and a flat spectrum."""
    spectrum = np.fft.rfft(frames, norm="ortho")[:, _LOWEST_BIN : _LOWEST_BIN + STEPS]
    sizes = np.abs(spectrum)
    # Frequencies below the frame's mean stay weak, since they hold more noise than voice.
    weights = 1 / (sizes + np.einsum("ij->i", sizes)[:, None] / STEPS + _SILENCE)
    sizes *= weights
    weights *= (_INT8_SCALE / np.sqrt(np.vecdot(sizes, sizes) / STEPS + _SILENCE**2))[:, None]
    waveform = np.fft.ifft(spectrum * weights, STEPS, norm="ortho")
    whitened: Whitened = np.rint(waveform.view(np.float32)).astype(np.int8)
    return whitened


class Comparison:
    """Compares the frames from `start` to `end` of the first channel with the second channel around them."""

    def __init__(self, first: Whitened, second: Whitened, start: int, end: int) -> None:
        self._length = end - start
        padded_end = end + -self._length % BLOCK
        self._first = _read_waveform(first, start, padded_end)
        self._second = _read_waveform(second, start - LONGEST_DELAY, padded_end + LONGEST_DELAY)

    def find_matches(self) -> list[Match]:
        """Each lag at which the channels are alike, with the shortest stretches that show it."""
        correlations = self._correlate_blocks()
        matches: dict[int, Match] = {}
        for blocks in _POOLED_BLOCKS:
            known = set(matches)
            pooled = _pool(correlations, blocks)
            for row, lag in _find_peaks(pooled):
                if lag not in known:
                    match = matches.setdefault(lag, Match(lag, np.zeros(self._length, np.bool_)))
                    match.frames[row * blocks * BLOCK : (row + 1) * blocks * BLOCK] = True
        return list(matches.values())

    def measure_coherence(self, lag: int) -> Coherence:
        """How like each frame of the first channel the second one is, `lag` steps later."""
        offset, steps = LONGEST_DELAY * STEPS + lag, self._length * STEPS
        first = self._first[:steps].reshape(-1, STEPS)
        second = self._second[offset : offset + steps].reshape(-1, STEPS)
        coherence: Coherence = np.vecdot(first, second) / (STEPS * _INT8_SCALE**2)
        return coherence

    def _correlate_blocks(self) -> NDArray[np.complex64]:
        """A row for each block, and a column for each lag from the most negative on. Noise gives a power of 1."""
        block, lags = BLOCK * STEPS, 2 * LONGEST_DELAY * STEPS
        first = np.zeros((len(self._first) // block, block + lags), np.complex64)
        first[:, :block] = self._first.reshape(-1, block)
        second = sliding_window_view(self._second, block + lags)[::block]
        product = np.fft.fft(second, norm="ortho") * np.fft.fft(first, norm="ortho").conj()
        scale = np.float32(np.sqrt((block + lags) / block) / _INT8_SCALE**2)
        correlations = np.fft.ifft(product, norm="ortho")[:, :lags] * scale
        return correlations.astype(np.complex64, copy=False)


def _read_waveform(whitened: Whitened, start: int, end: int) -> NDArray[np.complex64]:
    """The values of these frames in a row, with zeros for frames outside the recording."""
    parts = excerpt(whitened.ravel(), start * 2 * STEPS, end * 2 * STEPS)
    return parts.astype(np.float32).view(np.complex64)


def _pool(correlations: NDArray[np.complex64], blocks: int) -> NDArray[np.complex64]:
    """Adds up every so many rows, so that noise still gives a power of 1."""
    if blocks == 1:
        return correlations
    parts = [correlations[start : start + blocks] for start in range(0, len(correlations), blocks)]
    return np.array([part.sum(axis=0) * len(part) ** -0.5 for part in parts])


def _find_peaks(correlations: NDArray[np.complex64]) -> Iterator[tuple[int, int]]:
    """The row and lag of each peak that rises steeply on one side at least.

    A room's ringing follows an echo's peak on one side. Two tones, or two vowels of one pitch, match on both.
    """
    for row, power in enumerate(np.square(np.abs(correlations))):
        remaining = power.copy()
        while remaining.max() > _CLEAR_PEAK:
            column = int(remaining.argmax())
            start, end = max(column - _PEAK_WIDTH, 0), column + _PEAK_WIDTH
            flanks = power[max(start - _FLANK_WIDTH, 0) : start], power[end : end + _FLANK_WIDTH]
            background = min(flank.sum() / len(flank) for flank in flanks if len(flank) >= STEPS)
            if power[column] == power[start:end].max() and power[column] > _CLEAR_PEAK * background:
                yield row, column - LONGEST_DELAY * STEPS
            remaining[start:end] = 0
