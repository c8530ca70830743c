"""Shows the open side's sound: an overview, the waveform with its spans, a time axis and the spectrogram."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from textual import events
from textual.geometry import clamp

from corpus.annotation.marking import Marking
from corpus.annotation.player import SidePlayer
from corpus.audio.spans import Range, SpanKind, merge_spans
from corpus.tui.theme import EXCLUDE, FAINT, GOOD, HEARD, MUTED, PLAYHEAD, RULE, SELECT, VOICE, ZERO, tint
from corpus.tui.widgets import drawing
from corpus.tui.widgets.drawing import BOLD, DIM, REVERSE, Canvas, Cells, View, draw_bars, ink
from corpus.tui.widgets.lines import format_time

_GUTTER = 6  # columns on the left, for the names of the rows
_FIRST_SECONDS_A_COLUMN = 0.125
_TICK_SECONDS = (0.002, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)
_COLUMNS_A_TICK = 10
# The colour, fill and word of each kind of span. The later is painted over the earlier.
_KINDS: tuple[tuple[SpanKind, str, str, str], ...] = (
    ("exclude", EXCLUDE, "╱", "exclude"),
    ("anonymise", ZERO, "█", "zero"),
)


class Waveform(Canvas):
    """Keeps the playhead in view. A click moves the playhead, a drag selects, and the wheel zooms."""

    view: View

    def __init__(self, player: SidePlayer) -> None:
        super().__init__()
        self._player = player
        self._painter: Painter | None = None
        self._seconds_a_column = _FIRST_SECONDS_A_COLUMN
        self._pressed_column: int | None = None
        self._followed_position: int | None = None

    def load(self, marking: Marking) -> None:
        """Turns to the side that the player has just loaded."""
        self._painter = Painter(self._player, marking, self.coloured)
        self.view = View.whole(self._player.side.length, 1)

    def redraw(self) -> None:
        width, height = self.size
        if not self._painter or width < _GUTTER + 10 or height < 7:
            return
        position = self._player.position
        columns = width - _GUTTER - 1
        if self.view.width != columns:
            scale = round(self._seconds_a_column * self._player.side.rate)
            self.view = replace(self.view, width=columns).zoom(scale, 0).place(position, columns // 5)
        held_still = self._pressed_column is not None or self._player.mode in ("excerpt", "loop")
        if position != self._followed_position and not held_still:
            self.view = self.view.follow(position)
            self._followed_position = position
        self.show(self._painter.paint(height, width, self.view))

    def zoom(self, factor: float, around: int) -> None:
        self.view = self.view.zoom(round(self.view.scale * factor), around)
        self._seconds_a_column = self.view.scale / self._player.side.rate

    def reveal(self, start: int, end: int) -> None:
        """Brings a stretch into view, until the playhead next moves."""
        if start < self.view.start or end > self.view.end:
            self.view = self.view.place((start + end) // 2, self.view.width // 2)
        self._followed_position = self._player.position

    def on_resize(self) -> None:
        self.redraw()

    async def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.y <= _divide_rows(self.size.height)["whole"]:
            whole = View.whole(self.view.length, self.view.width)
            await self.run_action(f"sound.seek({whole.to_sample(event.x - _GUTTER)})")
        else:
            self._pressed_column = event.x - _GUTTER
            self.capture_mouse()

    async def on_mouse_move(self, event: events.MouseMove) -> None:
        column = event.x - _GUTTER
        if self._pressed_column is not None and column != self._pressed_column:
            first, last = sorted((self._pressed_column, clamp(column, 0, self.view.width - 1)))
            await self.run_action(
                f"spans.select({self.view.to_sample(first)}, {self.view.to_sample(last + 1)})"
            )

    async def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        clicked = self._pressed_column == event.x - _GUTTER
        self._pressed_column = None
        if clicked:
            await self.run_action(f"spans.point_at({self.view.to_sample(event.x - _GUTTER)})")

    async def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        await self.run_action(f"sound.zoom(0.5, {self.view.to_sample(event.x - _GUTTER)})")

    async def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        await self.run_action(f"sound.zoom(2, {self.view.to_sample(event.x - _GUTTER)})")


class Painter:
    """Paints one side, and remembers what takes time to measure."""

    def __init__(self, player: SidePlayer, marking: Marking, coloured: bool) -> None:
        side = player.side
        self._side = side
        self._player = player
        self._marking = marking
        self._coloured = coloured
        self._peaks = lru_cache(8)(lambda track, view: drawing.measure_peaks(track.samples, view, track.peak))
        self._spectrum = lru_cache(2)(partial(drawing.measure_spectrum, side.track.samples, side.rate))
        self._contrast = drawing.choose_contrast(side.track.samples, side.rate)

    def paint(self, height: int, width: int, view: View) -> Cells:
        cells = Cells.blank(height, width)
        titles = {"wave": f"ch {self._side.stored.channel}", "axis": "", "spectrogram": ""}
        parts = {}
        top = 0
        for name, rows in _divide_rows(height).items():
            parts[name] = cells.crop(top, rows, _GUTTER, view.width)
            cells.write(top + (rows - 1) // 2, 0, titles.get(name, name).rjust(_GUTTER - 1), MUTED)
            top += rows
        whole = View.whole(self._side.length, view.width)
        self._paint_overview(parts["whole"], whole, view)
        self._paint_heard(parts["heard"], whole, view)
        self._paint_other_party(parts["other"], view)
        self._paint_wave(parts["wave"], view)
        self._paint_spans(parts["spans"], view)
        self._paint_axis(parts["axis"], view)
        rows = parts["spectrogram"].height
        if rows:
            self._paint_spectrogram(parts["spectrogram"], view)
            self._paint_frequencies(cells.crop(height - rows, rows, 0, _GUTTER))
        return cells

    def _paint_overview(self, cells: Cells, whole: View, view: View) -> None:
        draw_bars(cells, self._peaks(self._side.track, whole).max(axis=0))
        self._colour_sound(cells, whole)
        if view.scale < whole.scale:
            cells.back[:, whole.to_mask([(view.start, view.end)])] = ink(tint(MUTED, 0.22))
        self._paint_playhead(cells, whole)

    def _paint_heard(self, cells: Cells, whole: View, view: View) -> None:
        """Draws a line that is thick where it has been heard, dashed where it has yet to be, and thin in pauses."""
        cells.write(0, 0, "─" * (whole.to_column(self._side.length) + 1), RULE, DIM)
        for stretches, char, colour in (
            (self._side.visit.heard, "━", GOOD),
            (self._side.unheard, "╍", MUTED),
            (self._list_marked("exclude"), "╱", EXCLUDE),
            (self._list_marked("anonymise"), "■", ZERO),
        ):
            mask = whole.to_mask(stretches)
            cells.char[0, mask] = ord(char)
            cells.fore[0, mask] = ink(colour)
            cells.effect[0, mask] = 0
        if view.scale < whole.scale and not self._coloured:
            cells.effect[0, whole.to_mask([(view.start, view.end)])] = REVERSE

    def _paint_other_party(self, cells: Cells, view: View) -> None:
        if self._side.other_tracks:
            peaks = [self._peaks(track, view) for track in self._side.other_tracks]
            draw_bars(cells, np.max(peaks, axis=(0, 1)))
        cells.fore[:] = ink(FAINT if self._player.party == "this side" else MUTED)
        cells.effect[:] = DIM
        self._paint_playhead(cells, view)

    def _paint_wave(self, cells: Cells, view: View) -> None:
        half = cells.height // 2
        above, below = self._silence_zeroed(self._peaks(self._side.track, view), view)
        thinnest = view.to_mask([(0, self._side.length)]) / (8 * half)
        draw_bars(cells.crop(0, half, 0, view.width), np.maximum(above, thinnest))
        draw_bars(cells.crop(half, half, 0, view.width), below, hanging=True)
        self._colour_sound(cells, view)
        for kind, colour, *_ in _KINDS:
            cells.back[:, view.to_mask(self._list_marked(kind))] = ink(tint(colour))
        if self._marking.selection:
            cells.back[:, view.to_mask([self._marking.selection])] = ink(tint(SELECT, 0.3))
        self._paint_playhead(cells, view)

    def _paint_spans(self, cells: Cells, view: View) -> None:
        for stretch in self._side.zeroed:  # The spans cover all of it but the echo.
            first, last = view.to_columns(stretch)
            cells.write(0, first, "░" * (last - first), ZERO)
        for kind, colour, fill, word in _KINDS:
            for span in self._side.spans:
                first, last = view.to_columns(span.range)
                if span.kind == kind and first < last:
                    cells.write(0, first, fill * (last - first), colour)
                    if last - first >= len(word):
                        cells.write(0, (first + last - len(word)) // 2, word, colour, REVERSE | BOLD)
        if self._marking.chosen:
            first, last = view.to_columns(self._marking.chosen.range)
            if first < last:
                cells.write(0, first - 1, "▸", PLAYHEAD, BOLD)
                cells.write(0, last, "◂", PLAYHEAD, BOLD)
        if self._marking.selection:
            start, end = self._marking.selection
            first, last = view.to_columns((start, end))
            cells.write(0, first, "═" * (last - first), SELECT)
            cells.write(0, view.to_column(max(end - 1, start)), "]", SELECT, BOLD)
            cells.write(0, view.to_column(start), "[", SELECT, BOLD)

    def _paint_axis(self, cells: Cells, view: View) -> None:
        rate = self._side.rate
        playhead = view.to_column(self._player.position)
        wide_enough = (step for step in _TICK_SECONDS if step * rate >= _COLUMNS_A_TICK * view.scale)
        step = next(wide_enough, _TICK_SECONDS[-1])
        decimals = sum(step < limit for limit in (1, 0.1, 0.01))
        for tick in range(int(view.start / rate / step), int(min(view.end, view.length) / rate / step) + 1):
            column = (round(tick * step * rate) - view.start) // view.scale
            label = format_time(tick * step, decimals)
            if 0 <= column < view.width - len(label):
                under_playhead = column < playhead <= column + len(label)
                cells.write(0, column, "▏" if under_playhead else f"▏{label}", MUTED)
        cells.write(0, playhead, "▼", PLAYHEAD, BOLD)

    def _paint_spectrogram(self, cells: Cells, view: View) -> None:
        decibels = self._silence_zeroed(self._spectrum(view, 2 * cells.height), view, -np.inf)
        drawing.draw_spectrum(cells, decibels, self._contrast, self._coloured)

    def _paint_frequencies(self, cells: Cells) -> None:
        top = drawing.choose_top_hertz(self._side.rate) / 1000
        for share in (1, 0.5) if cells.height < 12 else (1, 0.75, 0.5, 0.25):
            cells.write(int((1 - share) * cells.height), 0, f"{top * share:.2g}k".rjust(_GUTTER - 1), MUTED)
        cells.write(cells.height - 1, 0, "0 Hz".rjust(_GUTTER - 1), MUTED)

    def _paint_playhead(self, cells: Cells, view: View) -> None:
        column = view.to_column(self._player.position)
        if 0 <= column < cells.width:
            solid = cells.char[:, column] == ord("█")
            cells.back[solid, column] = cells.fore[solid, column]
            cells.char[:, column] = ord("┃")
            cells.fore[:, column] = ink(PLAYHEAD)
            cells.effect[:, column] = 0

    def _colour_sound(self, cells: Cells, view: View) -> None:
        """Makes what has yet to be heard the brightest."""
        cells.fore[:] = ink(FAINT)
        cells.fore[:, view.to_mask(self._side.get_sound(self._side.track))] = ink(HEARD)
        cells.fore[:, view.to_mask(self._side.unheard)] = ink(VOICE)
        for kind, colour, *_ in _KINDS:
            cells.fore[:, view.to_mask(self._list_marked(kind))] = ink(colour)

    def _silence_zeroed(self, values: drawing.Values, view: View, silence: float = 0) -> drawing.Values:
        """Leaves out what is zeroed, if the side plays as it will be released."""
        if not self._player.released:
            return values
        return np.where(view.to_mask(self._side.sounding), values, silence)

    def _list_marked(self, kind: SpanKind) -> list[Range]:
        """Gives what is drawn as this kind of span. A name's echo is zeroed with it."""
        return self._side.zeroed if kind == "anonymise" else merge_spans(self._side.spans, kind)


def _divide_rows(height: int) -> dict[str, int]:
    """Gives the height of each part of the picture, from the top."""
    above = {"whole": 2, "heard": 2, "other": 3} if height >= 24 else {"whole": 1, "heard": 1, "other": 1}
    rest = max(height - sum(above.values()) - 2, 2)
    wave = max(round(rest * 0.22) * 2, 2)  # It has two equal halves.
    return above | {"wave": wave, "spans": 1, "axis": 1, "spectrogram": rest - wave}
