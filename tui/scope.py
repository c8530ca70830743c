"""The widget that shows the open side's sound, and takes the mouse."""

from collections.abc import Callable
from dataclasses import replace

from textual import events

from corpus.annotation.marking import Marking
from corpus.annotation.player import SidePlayer
from corpus.audio.spans import Range
from corpus.tui.canvas import Canvas, Cells
from corpus.tui.scene import GUTTER, Bands, Scene
from corpus.tui.view import View

_SECONDS_A_COLUMN = 0.125


class Scope(Canvas):
    """A click moves the playhead, a drag selects, and the wheel zooms. `act` runs what they do."""

    view: View

    def __init__(self, listening: SidePlayer, act: Callable[[Callable[[], None]], None]) -> None:
        super().__init__()
        self._listening, self._act = listening, act
        self._scene: Scene | None = None
        self._seconds_a_column = _SECONDS_A_COLUMN
        self._pressed: int | None = None
        self._followed: int | None = None

    def load(self, marking: Marking) -> None:
        self._marking = marking
        self._scene = Scene(self._listening, marking, self.coloured)
        self.view = View.whole(self._listening.side.length, 1)

    def update(self) -> None:
        width, height = self.size
        if not self._scene or width < GUTTER + 10 or height < 7:
            return
        side, position = self._listening.side, self._listening.position
        if self.view.width != (columns := width - GUTTER - 1):
            view = replace(self.view, width=columns).zoomed(round(self._seconds_a_column * side.rate), 0)
            self.view = view.moved(position - columns // 5 * view.scale)
        if (
            position != self._followed
            and self._pressed is None
            and self._listening.mode not in ("excerpt", "loop")
        ):
            self.view, self._followed = self.view.following(position), position
        self._scene.paint(cells := Cells(height, width), self.view)
        self.show(cells)

    def zoom(self, factor: float, around: int) -> None:
        self.view = self.view.zoomed(round(self.view.scale * factor), around)
        self._seconds_a_column = self.view.scale / self._listening.side.rate

    def reveal(self, stretch: Range) -> None:
        if stretch[0] < self.view.start or stretch[1] > self.view.end:
            self.view = self.view.moved(sum(stretch) // 2 - self.view.width // 2 * self.view.scale)
        self._followed = self._listening.position

    def on_resize(self) -> None:
        self.update()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.y <= Bands.of(self.size.height).overview:
            sample = View.whole(self.view.length, self.view.width).sample(event.x - GUTTER)
            self._act(lambda: self._listening.seek(sample))
        else:
            self._pressed = event.x - GUTTER
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed is not None and (column := event.x - GUTTER) != self._pressed:
            first, last = sorted((self._pressed, min(max(column, 0), self.view.width - 1)))
            self._act(lambda: self._marking.select(self.view.sample(first), self.view.sample(last + 1)))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        pressed, self._pressed = self._pressed, None
        if pressed == event.x - GUTTER:
            sample = self.view.sample(event.x - GUTTER)
            self._act(lambda: self._marking.choose_at(sample + self.view.scale // 2))
            self._act(lambda: self._listening.seek(sample))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._act(lambda: self.zoom(0.5, self.view.sample(event.x - GUTTER)))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._act(lambda: self.zoom(2, self.view.sample(event.x - GUTTER)))
