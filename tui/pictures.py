"""Samples as a waveform and a spectrogram, in block characters."""

import numpy as np
from numpy.typing import NDArray

from corpus.audio.playback import Samples
from corpus.tui.canvas import REVERSE, Cells, glyphs
from corpus.tui.palette import LEVELS
from corpus.tui.view import View

Heights = NDArray[np.float64]

_EIGHTHS = glyphs(" ▁▂▃▄▅▆▇█")
_SHADES = glyphs(" ░▒▓█")
_WINDOW_SECONDS = 0.016
_WINDOWS_A_COLUMN = 4
_RANGE_DB = 24, 50
_TOP_HERTZ = 8000


def peaks(samples: Samples, view: View) -> tuple[Heights, Heights]:
    """How far each column reaches above and below zero."""
    part = samples[view.start : view.end]
    above, below = np.zeros(view.width), np.zeros(view.width)
    if len(starts := np.arange(0, len(part), view.scale)):
        above[: len(starts)] = np.maximum.reduceat(part, starts)
        below[: len(starts)] = -np.minimum.reduceat(part, starts).astype(float)
    return above.clip(0), below.clip(0)


def heights(values: Heights, peak: float) -> Heights:
    """From 0 to 1, compressed so that a whisper still shows."""
    return np.asarray((values / max(peak, 1)).clip(0, 1) ** 0.6)


def bars(cells: Cells, height: Heights, hanging: bool = False) -> None:
    """Bars that stand on the bottom of the cells, or hang from their top, to an eighth of a row."""
    eighths = np.rint(height * cells.height * 8).astype(int)
    filled = (eighths - 8 * np.arange(cells.height)[:, None]).clip(0, 8)
    if hanging:  # Only lower blocks come in eighths, so these are their reverse.
        partly = (filled > 0) & (filled < 8)
        cells.char[:] = _EIGHTHS[np.where(partly, 8 - filled, filled)]
        cells.effect |= partly * np.uint32(REVERSE)
    else:
        cells.char[:] = _EIGHTHS[filled[::-1]]


def top_hertz(rate: int) -> int:
    return min(rate // 2, _TOP_HERTZ)


def spectrum(samples: Samples, rate: int, view: View, bands: int) -> Heights:
    """In decibels, with the highest band first. A wide column averages a few windows."""
    size = round(rate * _WINDOW_SECONDS)
    windows = min(max(view.scale // size, 1), _WINDOWS_A_COLUMN)
    centres = view.start + ((np.arange(view.width * windows) + 0.5) * view.scale / windows).astype(int)
    at = centres[:, None] + np.arange(size + 1) - size // 2
    frames = samples.take(at, mode="clip") * (at < len(samples))
    emphasised = (frames[:, 1:] - 0.9 * frames[:, :-1]) * np.hanning(size)
    power = (np.abs(np.fft.rfft(emphasised, 2 * size)) ** 2).reshape(view.width, windows, -1).mean(axis=1)
    bins = size * 2 * top_hertz(rate) // rate
    edges = np.arange(bands) * bins // bands
    return np.asarray(10 * np.log10(np.maximum.reduceat(power[:, :bins], edges, axis=1) + 1).T[::-1])


def contrast(samples: Samples, rate: int) -> tuple[float, float]:
    """The decibels of the darkest and the brightest colour: a side's noise is dark, however loud it is."""
    ordered = np.sort(spectrum(samples, rate, View.whole(len(samples), 100), 16), axis=None)
    noise, top = ordered[len(ordered) * 3 // 10], ordered[-4]
    return float(np.clip(noise - 4, top - _RANGE_DB[1], top - _RANGE_DB[0])), float(top + 2)


def levels(decibels: Heights, darkest: float, brightest: float) -> NDArray[np.uint32]:
    return np.asarray(((decibels - darkest) / (brightest - darkest) * LEVELS).clip(0, LEVELS - 1), np.uint32)


def heat(cells: Cells, levels: NDArray[np.uint32], coloured: bool) -> None:
    """Two bands a row. Without colour, shades stand in for it."""
    if coloured:
        cells.char[:], cells.fore[:], cells.back[:] = ord("▄"), levels[1::2], levels[::2]
    else:
        cells.char[:] = _SHADES[np.maximum(levels[::2], levels[1::2]) * len(_SHADES) // LEVELS]
