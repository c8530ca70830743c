"""Paints the open side: an overview, the waveform with its spans, a time axis and the spectrogram."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from corpus.annotation.marking import Marking
from corpus.annotation.player import SidePlayer
from corpus.annotation.tracks import Track
from corpus.audio.spans import Range, SpanKind, covered
from corpus.tui import pictures
from corpus.tui.canvas import BOLD, DIM, REVERSE, Cells, ink
from corpus.tui.lines import clock
from corpus.tui.palette import EXCLUDE, FAINT, GOOD, HEARD, MUTED, PLAYHEAD, RULE, SELECT, VOICE, ZERO, wash
from corpus.tui.view import View

GUTTER = 6

# The colour, fill and word of each kind of span. The later is painted over the earlier.
_KINDS: tuple[tuple[SpanKind, str, str, str], ...] = (
    ("exclude", EXCLUDE, "╱", "exclude"),
    ("anonymise", ZERO, "█", "zero"),
)
_TICK_SECONDS = (0.002, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)


@dataclass(frozen=True)
class Bands:
    """The height of each part, from the top."""

    overview: int
    heard: int
    other: int
    wave: int
    spectrogram: int

    @classmethod
    def of(cls, height: int) -> "Bands":
        overview, heard, other = (2, 2, 3) if height >= 24 else (1, 1, 1)
        rest = max(height - overview - heard - other - 2, 2)
        wave = max(round(rest * 0.22) * 2, 2)
        return cls(overview, heard, other, wave, rest - wave)


class Scene:
    """One side's. It remembers what takes time to work out."""

    def __init__(self, listening: SidePlayer, marking: Marking, coloured: bool) -> None:
        self._listening, self._marking, self._coloured = listening, marking, coloured
        self._side = side = listening.side
        self._peaks = lru_cache(8)(lambda track, view: pictures.peaks(track.samples, view))
        self._spectrum = lru_cache(2)(partial(pictures.spectrum, side.track.samples, side.rate))
        self._contrast = pictures.contrast(side.track.samples, side.rate)

    def paint(self, cells: Cells, view: View) -> None:
        bands, top, parts = Bands.of(cells.height), 0, []
        for height in (bands.overview, bands.heard, bands.other, bands.wave, 1, 1, bands.spectrogram):
            parts.append((cells.part(top, height, 0, GUTTER), cells.part(top, height, GUTTER, view.width)))
            top += height
        overview, heard, other, wave, spans, axis, spectrogram = (part for _, part in parts)
        names = ("whole", "heard", "other", f"ch {self._side.stored.channel}", "spans")
        for (gutter, _), name in zip(parts, names, strict=False):
            gutter.write((gutter.height - 1) // 2, 0, name.rjust(GUTTER - 1), MUTED)
        whole = View.whole(self._side.length, view.width)
        self._overview(overview, whole, view)
        self._heard(heard, whole, view)
        self._other(other, view)
        self._wave(wave, view)
        self._spans(spans, view)
        self._axis(axis, view)
        if spectrogram.height:
            self._spectrogram(parts[-1][0], spectrogram, view)
        for part in (other, wave):
            self._playhead(part, view)
        self._playhead(overview, whole)
        axis.write(0, view.column(self._listening.position), "▼", PLAYHEAD, BOLD)

    def _overview(self, cells: Cells, whole: View, view: View) -> None:
        pictures.bars(cells, self._height(self._side.track, whole))
        cells.fore[:] = self._inks(whole)
        if view.scale < whole.scale:
            cells.back[:, slice(*whole.columns((view.start, view.end)))] = ink(wash(MUTED, 0.22))

    def _heard(self, cells: Cells, whole: View, view: View) -> None:
        """Thick where it has been heard, dashed where it has yet to be, thin in the pauses."""
        used = whole.column(self._side.length) + 1
        cells.write(0, 0, "─" * used, RULE, DIM)
        heard, unheard = whole.touched(self._side.visit.heard), whole.touched(self._side.unheard)
        layers = [(heard, "━", GOOD), (unheard, "╍", MUTED)]
        for kind, colour, fill, _ in _KINDS:
            layers.append((whole.touched(self._marked(kind)), fill.replace("█", "■"), colour))
        for mask, char, colour in layers:
            cells.char[0, mask], cells.fore[0, mask], cells.effect[0, mask] = ord(char), ink(colour), 0
        if view.scale < whole.scale and not self._coloured:
            first, last = whole.columns((view.start, view.end))
            cells.effect[0, first:last] = REVERSE

    def _other(self, cells: Cells, view: View) -> None:
        if tracks := self._side.other_tracks:
            pictures.bars(cells, np.max([self._height(track, view) for track in tracks], axis=0))
        cells.fore[:], cells.effect[:] = ink(FAINT if self._listening.party == "this side" else MUTED), DIM

    def _wave(self, cells: Cells, view: View) -> None:
        side, half = self._side, cells.height // 2
        above, below = (pictures.heights(values, side.track.peak) for values in self._peaks(side.track, view))
        if self._listening.released:
            zero = ~view.touched(side.sounding)
            above[zero] = below[zero] = 0
        thinnest = view.touched([(0, side.length)]) / (8 * max(half, 1))
        pictures.bars(cells.part(0, half), np.maximum(above, thinnest))
        pictures.bars(cells.part(half, half), below, hanging=True)
        cells.fore[:] = self._inks(view)
        for kind, colour, *_ in _KINDS:
            cells.back[:, view.touched(self._marked(kind))] = ink(wash(colour))
        if selection := self._marking.selection:
            cells.back[:, slice(*view.columns(selection))] = ink(wash(SELECT, 0.3))

    def _marked(self, kind: SpanKind) -> list[Range]:
        """Gives what is drawn as this kind of span. A name's echo is zeroed with it."""
        return self._side.zeroed if kind == "anonymise" else covered(self._side.spans, kind)

    def _spans(self, cells: Cells, view: View) -> None:
        for stretch in self._side.zeroed:  # The spans cover all of it but the echo.
            first, last = view.columns(stretch)
            cells.write(0, first, "░" * (last - first), ZERO)
        for kind, colour, fill, word in _KINDS:
            for span in self._side.spans:
                first, last = view.columns(span.range)
                if span.kind != kind or first == last:
                    continue
                cells.write(0, first, fill * (last - first), colour)
                if last - first >= len(word):
                    cells.write(0, (first + last - len(word)) // 2, word, colour, REVERSE | BOLD)
        if chosen := self._marking.chosen:
            first, last = view.columns(chosen.range)
            if first < last:
                cells.write(0, first - 1, "▸", PLAYHEAD, BOLD)
                cells.write(0, last, "◂", PLAYHEAD, BOLD)
        if selection := self._marking.selection:
            first, last = view.columns(selection)
            cells.write(0, first, "═" * (last - first), SELECT)
            cells.write(0, view.column(max(selection[1] - 1, selection[0])), "]", SELECT, BOLD)
            cells.write(0, view.column(selection[0]), "[", SELECT, BOLD)

    def _axis(self, cells: Cells, view: View) -> None:
        rate, playhead = self._side.rate, view.column(self._listening.position)
        step = next((step for step in _TICK_SECONDS if step * rate >= 10 * view.scale), _TICK_SECONDS[-1])
        decimals = sum(step < limit for limit in (1, 0.1, 0.01))
        for tick in range(int(view.start / rate / step), int(min(view.end, view.length) / rate / step) + 1):
            column, label = (
                (round(tick * step * rate) - view.start) // view.scale,
                clock(tick * step, decimals),
            )
            if 0 <= column < view.width - len(label):
                hidden = column < playhead <= column + len(label)
                cells.write(0, column, "▏" + label * (not hidden), MUTED)

    def _spectrogram(self, gutter: Cells, cells: Cells, view: View) -> None:
        levels = pictures.levels(self._spectrum(view, 2 * cells.height), *self._contrast)
        if self._listening.released:
            levels = levels * view.touched(self._side.sounding)
        pictures.heat(cells, levels, self._coloured)
        top = pictures.top_hertz(self._side.rate) / 1000
        for share in (1, 0.5) if cells.height < 12 else (1, 0.75, 0.5, 0.25):
            gutter.write(int((1 - share) * cells.height), 0, f"{top * share:.2g}k".rjust(GUTTER - 1), MUTED)
        gutter.write(cells.height - 1, 0, "0 Hz".rjust(GUTTER - 1), MUTED)

    def _playhead(self, cells: Cells, view: View) -> None:
        if 0 <= (column := view.column(self._listening.position)) < cells.width:
            solid = cells.char[:, column] == ord("█")
            cells.back[solid, column] = cells.fore[solid, column]
            cells.char[:, column], cells.fore[:, column] = ord("┃"), ink(PLAYHEAD)
            cells.effect[:, column] = 0

    def _height(self, track: Track, view: View) -> pictures.Heights:
        return pictures.heights(np.maximum(*self._peaks(track, view)), track.peak)

    def _inks(self, view: View) -> NDArray[np.uint32]:
        """What has yet to be heard is brightest."""
        side = self._side
        inks = np.full(view.width, ink(FAINT), np.uint32)
        inks[view.touched(side.sound_of(side.track))] = ink(HEARD)
        inks[view.touched(side.unheard)] = ink(VOICE)
        for kind, colour, *_ in _KINDS:
            inks[view.touched(self._marked(kind))] = ink(colour)
        return inks
