"""Asks the user a question at the bottom of the screen: with a list to choose from, a line to type in, or both."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Region
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.timer import Timer
from textual.widgets import Input

from corpus.errors import CorpusError
from corpus.text import escape_controls
from corpus.tui.bindings import show_key
from corpus.tui.theme import MUTED, VOICE, ZERO
from corpus.tui.widgets.lines import Lines, Menu, draw_hints, line, wrap_text

Answer = TypeVar("Answer")
Bindings = list[BindingType]

_MARGINS = 7  # columns for the border, the padding, the pointer and the scrollbar
_WIDEST = 137


def bind(keys: str, action: str, hint: str = "") -> Binding:
    """Binds keys in a dialog, ahead of its line to type in. With a hint, they are listed at the bottom."""
    return Binding(keys, action, hint, priority=True)


class Dialog(ModalScreen[Answer | None], inherit_bindings=False):
    """A heading, some text and a list of `rows` rows. Subclasses draw the rows, and have an `action_confirm`."""

    BINDINGS: ClassVar[Bindings] = [
        bind("escape", "reply(None)", "back"),
        bind("up", "move('cursor_up')"),
        bind("down", "move('cursor_down')"),
        bind("pageup", "move('page_up')"),
        bind("pagedown", "move('page_down')"),
    ]

    ready_for_key: asyncio.Event
    """The application's. It is set from when the dialog can take a key until it has been answered."""

    def __init__(self, heading: str, text: str = "", rows: int = 0, cursor: int | None = 0) -> None:
        super().__init__()
        self.menu = Menu()
        self.input: Input | None = None
        self.status = ""
        self._text = text
        self._rows = rows
        self._first_cursor = cursor
        self._refusal = ""
        self._drawn_width = self.row_width
        self._frame = Vertical(id="dialog")
        self._frame.border_title = Content(escape_controls(heading))
        self._above = Lines()
        self._below = Lines()

    @property
    def row_width(self) -> int:
        return min(self.app.size.width - _MARGINS, _WIDEST)

    def draw_rows(self) -> Iterable[Text]:
        raise NotImplementedError

    def draw_status(self) -> Text:
        return line((self.status, MUTED))

    def find_rows(self) -> int | None:
        """Works out which rows there are, and gives the one on which the cursor starts."""
        return self._first_cursor

    def catch_up(self) -> None:
        """Brings the rows up to date with what has been typed."""

    def list_hints(self) -> list[tuple[str, str, str]]:
        bindings = [active.binding for active in self.active_bindings.values() if active.binding.show]
        bindings.sort(key=lambda binding: binding.key == "escape")
        return [(one.key_display or show_key(one.key), one.description, one.action) for one in bindings]

    def compose(self) -> ComposeResult:
        with self._frame:
            yield self._above
            if self.input:
                yield self.input
            yield self.menu
            yield self._below

    def on_mount(self) -> None:
        self.set_focus(self.input, scroll_visible=False)
        self.refill()
        self.ready_for_key.set()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Shows the screen behind, whose widgets are rows. Textual's way would double the time to open."""
        rows: dict[int, Strip] = {}
        for widget in self.app.screen_stack[-2].displayed_children:
            rows.update(enumerate(widget.render_lines(widget.region.reset_offset), widget.region.y))
        strips = (rows.get(y, Strip([])) for y in crop.line_range)
        return [strip.crop_extend(crop.x, crop.right, self.rich_style) for strip in strips]

    def on_resize(self) -> None:
        if self._drawn_width != self.row_width:
            self._drawn_width = self.row_width
            self.menu.fill(self.draw_rows(), self.menu.highlighted)
            self._redraw()

    async def on_click(self, event: events.Click) -> None:
        """Runs the action of the text that was clicked, unless that belongs to the screen behind."""
        if "action" in event.style.meta and self._frame.region.contains_point(event.screen_offset):
            await self.run_action(event.style.meta["action"])

    async def on_option_list_option_selected(self) -> None:
        await self.run_action("click_row")

    async def action_click_row(self) -> None:
        await self.run_action("confirm")

    async def action_move(self, action: str) -> None:
        await self.menu.run_action(action)

    def action_reply(self, answer: Answer | None) -> None:
        self.ready_for_key.clear()
        self.dismiss(answer)

    async def attempt(self, run_action: Callable[[], Awaitable[bool]]) -> bool:
        """Runs one of the dialog's actions, unless it has been answered: the second of two clicks comes late."""
        if self.is_active:
            self.catch_up()
            with self._show_refusals():
                return await run_action()
        return True

    def refill(self) -> None:
        with self._show_refusals():
            self.menu.fill((), None)
            cursor = self.find_rows()
            self.menu.fill(self.draw_rows(), cursor)

    @contextmanager
    def _show_refusals(self) -> Iterator[None]:
        """Shows a refusal in the dialog, which stays open with what was typed."""
        self._refusal = ""
        try:
            yield
        except (CorpusError, OSError) as error:
            self._refusal = str(error)
        finally:
            self._redraw()

    def _redraw(self) -> None:
        width = self.row_width + 1
        above = [line(text) for text in wrap_text(self._text, width)]
        if above:
            above.append(line())
        below = [line((text, f"bold {ZERO}")) for text in wrap_text(self._refusal, width)]
        if not below:
            below.append(self.draw_status())
        below.append(draw_hints(self.list_hints(), width))
        self._above.show(above)
        self._below.show(below)
        border_and_input = 4 if self.input else 2
        self._frame.styles.height = border_and_input + len(above) + self._rows + len(below)


class TypingDialog(Dialog[Answer]):
    """A dialog with a line to type in, on which its rows depend."""

    PAUSE_SECONDS = 0.0
    """How long after the last letter the rows are brought up to date."""

    input: Input

    def __init__(self, heading: str, text: str = "", rows: int = 0, typed: str = "", hint: str = "") -> None:
        super().__init__(heading, text, rows)
        self.typed = escape_controls(typed)
        no_controls = r"[^\x00-\x1f\x7f-\x9f]*"
        self.input = Input(self.typed, hint, restrict=no_controls, compact=True, select_on_focus=False)
        self.input.cursor_blink = False
        self._pause: Timer | None = None

    def on_input_changed(self) -> None:
        if self._pause:
            self._pause.stop()
        if self.PAUSE_SECONDS:
            self._pause = self.set_timer(self.PAUSE_SECONDS, self.catch_up)
        else:
            self.catch_up()

    def catch_up(self) -> None:
        if self.input.value != self.typed:
            self.typed = self.input.value
            self.refill()


class Choice(Dialog[str]):
    """Offers options by their keys, and answers with the key of the one that is chosen."""

    BINDINGS: ClassVar[Bindings] = [bind("enter", "confirm", "choose")]

    def __init__(self, heading: str, text: str, options: dict[str, str], cursor: int | None = 0) -> None:
        super().__init__(heading, text, len(options), cursor)
        self._options = options

    def draw_rows(self) -> Iterable[Text]:
        return [line((f"{key}  ", f"bold {VOICE}"), text) for key, text in self._options.items()]

    async def on_key(self, event: events.Key) -> None:
        if event.key in self._options:
            await self.run_action(f"reply({event.key!r})")

    def action_confirm(self) -> None:
        if self.menu.highlighted is not None:
            self.action_reply(list(self._options)[self.menu.highlighted])


class Prompt(TypingDialog[Answer]):
    """Gives `use` what was typed, or the suggestion under the cursor. If `use` refuses, the prompt stays open."""

    BINDINGS: ClassVar[Bindings] = [bind("enter", "confirm", "confirm")]

    def __init__(
        self,
        heading: str,
        text: str,
        use: Callable[[str], Answer],
        typed: str = "",
        hint: str = "",
        suggestions: Sequence[str] = (),
    ) -> None:
        super().__init__(heading, text, len(suggestions), typed, hint)
        self._use = use
        self._suggestions = suggestions
        self._original = typed

    def find_rows(self) -> int | None:
        return None if self.typed else 0

    def draw_rows(self) -> Iterable[Text]:
        return map(line, self._suggestions)

    def action_confirm(self) -> None:
        if self.menu.highlighted is not None:
            text = self._suggestions[self.menu.highlighted]
        elif self.typed == escape_controls(self._original):
            text = self._original  # with its control characters, which were spelled out for editing
        else:
            text = self.typed
        self.action_reply(self._use(text))
