"""Draws samples as bars and as a spectrogram, in block characters, with array operations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import NDArray
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, clamp
from textual.strip import Strip
from textual.widget import Widget

from corpus.audio.decode import Samples
from corpus.audio.spans import Range
from corpus.tui.theme import BACK, HEAT, LEVELS, TEXT

Values = NDArray[np.float64]
Codes = NDArray[np.uint32]

BOLD, REVERSE, DIM = 1, 2, 4

_EIGHTHS = np.array([ord(block) for block in " ▁▂▃▄▅▆▇█"], np.uint32)
_SHADES = np.array([ord(shade) for shade in " ░▒▓█"], np.uint32)
_WINDOW_SECONDS = 0.016
_WINDOWS_A_COLUMN = 4
_PRE_EMPHASIS = 0.9
_WIDEST_DB, _NARROWEST_DB = 50, 24  # from a spectrogram's darkest colour to its brightest
_TOP_HERTZ = 8000

_colours: list[str] = list(HEAT)


@dataclass(frozen=True)
class View:
    """`width` columns of `scale` samples each, from `start`, on a side of `length` samples."""

    length: int
    width: int
    scale: int
    start: int = 0

    @classmethod
    def whole(cls, length: int, width: int) -> "View":
        return cls(length, width, max(ceil(length / width), 1))

    @property
    def end(self) -> int:
        return self.start + self.width * self.scale

    def to_column(self, sample: int) -> int:
        return (min(sample, self.length - 1) - self.start) // self.scale

    def to_sample(self, column: int) -> int:
        return clamp(self.start + column * self.scale, 0, self.length)

    def to_columns(self, stretch: Range) -> tuple[int, int]:
        """Gives the columns that the stretch touches, as far as they are in view."""
        first = (stretch[0] - self.start) // self.scale
        last = ceil((stretch[1] - self.start) / self.scale)
        return clamp(first, 0, self.width), clamp(last, 0, self.width)

    def to_mask(self, stretches: Iterable[Range]) -> NDArray[np.bool_]:
        mask = np.zeros(self.width, np.bool_)
        start, end = self.start, self.end
        for stretch in stretches:
            if stretch[0] < end and stretch[1] > start:
                mask[slice(*self.to_columns(stretch))] = True
        return mask

    def place(self, sample: int, column: int) -> "View":
        """Brings a sample to a column. The view starts on a whole column, so a picture keeps its shape."""
        latest = max(ceil(self.length / self.scale) - self.width, 0)
        return replace(self, start=clamp(sample // self.scale - column, 0, latest) * self.scale)

    def zoom(self, scale: int, around: int) -> "View":
        """Changes the scale. The sample `around` stays in its column."""
        scale = clamp(scale, 1, View.whole(self.length, self.width).scale)
        column = self.to_column(around) if self.start <= around <= self.end else self.width // 2
        return replace(self, scale=scale).place(around, column)

    def follow(self, sample: int) -> "View":
        """Turns the page when the sample leaves it, and keeps what has just passed in sight."""
        column = self.to_column(sample)
        if column >= self.width - self.width // 16:
            return self.place(sample, self.width // 5)
        if column < 0:
            return self.place(sample, self.width * 2 // 3)
        return self


class Cells:
    """A grid with four numbers for each cell: its character, two colours from `ink`, and its effects."""

    def __init__(self, planes: Codes) -> None:
        self._planes = planes
        self.char, self.fore, self.back, self.effect = planes
        self.height, self.width = self.char.shape

    @classmethod
    def blank(cls, height: int, width: int) -> "Cells":
        cell = np.array([ord(" "), ink(TEXT), ink(BACK), 0], np.uint32)
        return cls(np.tile(cell[:, None, None], (1, height, width)))

    def crop(self, top: int, height: int, left: int, width: int) -> "Cells":
        """Gives a window on these cells: painting it paints them."""
        return Cells(self._planes[:, top : top + height, left : left + width])

    def write(self, row: int, column: int, text: str, colour: str, effect: int = 0) -> None:
        """Writes as much of the text as falls within the cells."""
        text = text[max(-column, 0) : max(self.width - column, 0)]
        column = max(column, 0)
        if text and 0 <= row < self.height:
            area = np.s_[row, column : column + len(text)]
            self.char[area] = np.frombuffer(text.encode("utf-32-le"), np.uint32)
            self.fore[area] = ink(colour)
            self.effect[area] = effect


class Canvas(Widget):
    """Shows cells, and repaints only the rows that have changed.

    It takes no border or padding: it skips Textual's style pass, which would triple a frame's time.
    """

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.coloured = not self.app.no_color
        self._contents: dict[int, tuple[bytes, bytes]] = {}
        self._strips: dict[int, Strip] = {}

    def show(self, cells: Cells) -> None:
        codes = cells.effect << 16
        if self.coloured:
            codes |= cells.back << 8 | cells.fore
        for y, (chars, styles) in enumerate(zip(cells.char, codes, strict=True)):
            content = chars.tobytes(), styles.tobytes()
            if content != self._contents.get(y):
                self._contents[y] = content
                self._strips[y] = self._make_strip(content[0].decode("utf-32-le"), styles)
                self.refresh(Region(0, y, cells.width, 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        strips = (self._strips.get(y, Strip([])) for y in crop.line_range)
        return [strip.crop_extend(crop.x, crop.right, None) for strip in strips]

    def _make_strip(self, text: str, styles: Codes) -> Strip:
        changes = np.flatnonzero(styles[1:] != styles[:-1]) + 1
        runs = pairwise([0, *changes.tolist(), len(text)])
        codes = styles.tolist()
        return Strip([Segment(text[a:b], _make_style(codes[a], self.coloured)) for a, b in runs], len(text))


@cache
def ink(colour: str) -> int:
    """Gives a colour's number. Those of the spectrogram's levels are the levels themselves."""
    _colours.append(colour)
    return len(_colours) - 1


def measure_peaks(samples: Samples, view: View, peak: float) -> Values:
    """Measures how far each column reaches above zero and below it, from 0 to 1, so that a whisper still shows."""
    part = samples[view.start : view.end]
    starts = np.arange(0, len(part), view.scale)
    reach = np.zeros((2, view.width))
    if len(starts):
        reach[0, : len(starts)] = np.maximum.reduceat(part, starts)
        reach[1, : len(starts)] -= np.minimum.reduceat(part, starts)
    return np.asarray((reach / max(peak, 1)).clip(0, 1) ** 0.6)


def draw_bars(cells: Cells, heights: Values, hanging: bool = False) -> None:
    """Draws bars that stand on the bottom of the cells, or hang from their top, to an eighth of a row."""
    eighths = np.rint(heights * cells.height * 8).astype(int)
    filled = (eighths - 8 * np.arange(cells.height)[:, None]).clip(0, 8)
    if hanging:  # Only lower blocks come in eighths, so these are their reverse.
        partly = (filled > 0) & (filled < 8)
        cells.char[:] = _EIGHTHS[np.where(partly, 8 - filled, filled)]
        cells.effect[partly] = REVERSE
    else:
        cells.char[:] = _EIGHTHS[filled[::-1]]


def choose_top_hertz(rate: int) -> int:
    return min(rate // 2, _TOP_HERTZ)


def measure_spectrum(samples: Samples, rate: int, view: View, bands: int) -> Values:
    """Measures the decibels of each band and column, highest band first. A wide column averages a few windows."""
    size = round(rate * _WINDOW_SECONDS)
    windows = clamp(view.scale // size, 1, _WINDOWS_A_COLUMN)
    centres = view.start + ((np.arange(view.width * windows) + 0.5) * view.scale / windows).astype(int)
    positions = centres[:, None] + np.arange(size + 1) - size // 2
    frames = np.where(positions < len(samples), samples.take(positions, mode="clip"), 0)
    emphasised = (frames[:, 1:] - _PRE_EMPHASIS * frames[:, :-1]) * np.hanning(size)
    power = (np.abs(np.fft.rfft(emphasised, 2 * size)) ** 2).reshape(view.width, windows, -1).mean(axis=1)
    bins = size * 2 * choose_top_hertz(rate) // rate
    edges = np.arange(bands) * bins // bands
    return np.asarray(10 * np.log10(np.maximum.reduceat(power[:, :bins], edges, axis=1) + 1).T[::-1])


def choose_contrast(samples: Samples, rate: int) -> tuple[float, float]:
    """Gives the decibels of the darkest and the brightest colour. A side's noise is dark, however loud it is."""
    ordered = np.sort(measure_spectrum(samples, rate, View.whole(len(samples), 100), 16), axis=None)
    noise = float(ordered[len(ordered) * 3 // 10])
    loudest = float(ordered[-4])  # The very loudest may be a click.
    return clamp(noise - 4, loudest - _WIDEST_DB, loudest - _NARROWEST_DB), loudest + 2


def draw_spectrum(cells: Cells, decibels: Values, contrast: tuple[float, float], coloured: bool) -> None:
    """Draws two bands a row. Without colour, shades stand in for it."""
    levels = np.interp(decibels, contrast, (0, LEVELS)).astype(int).clip(max=LEVELS - 1)
    upper, lower = levels[::2], levels[1::2]
    if coloured:
        cells.char[:] = ord("▄")
        cells.fore[:] = lower
        cells.back[:] = upper
    else:
        cells.char[:] = _SHADES[np.maximum(upper, lower) * len(_SHADES) // LEVELS]


@cache
def _make_style(code: int, coloured: bool) -> Style:
    effect, back, fore = code.to_bytes(3)
    style = Style(bold=bool(effect & BOLD) or None, reverse=bool(effect & REVERSE) or None)
    if coloured:
        return style + Style(color=_colours[fore], bgcolor=_colours[back])
    return style + Style(color="#d8d8d8", bgcolor="#111111", dim=bool(effect & DIM) or None)
