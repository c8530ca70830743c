"""Builds and shows lines of styled text. Nothing here reads markup, and control characters are spelled out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from textwrap import wrap

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Size, clamp
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import OptionList

from corpus.text import escape_controls
from corpus.tui.theme import FAINT, MUTED, VOICE

Piece = str | tuple[str, str] | Text
"""Plain text, text with the name of its style, or a line that is built already."""


class Lines(Widget):
    """Shows lines, cut to its width, and repaints only when they change."""

    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._lines: Sequence[Text] = ()
        self._draw: Callable[[Size], Sequence[Text]] = lambda size: self._lines
        self._drawn_from: object = None

    def show(self, lines: Sequence[Text], least: int = 0) -> None:
        """Shows these lines, and takes as many rows as they need."""
        self.styles.height = max(len(lines), least)
        self._replace(lines)

    def fill(self, draw: Callable[[Size], Sequence[Text]], basis: object = None) -> None:
        """Shows what `draw` gives for its size. Given a `basis`, it draws again only when that has changed."""
        self._draw = draw
        if basis is None or basis != self._drawn_from:
            self._drawn_from = basis
            self.on_resize()

    def on_resize(self) -> None:
        if self.size.width:
            self._replace(self._draw(self.size))

    def render_line(self, y: int) -> Strip:
        text = fit(self._lines[y] if y < len(self._lines) else "", self.size.width)
        return Strip(text.render(self.app.console)).apply_style(self.rich_style)

    def _replace(self, lines: Sequence[Text]) -> None:
        if lines != self._lines:
            self._lines = lines
            self.refresh()


class Menu(OptionList, can_focus=False):
    """A list that takes its rows only as they come near the screen, since there may be 100,000."""

    def __init__(self) -> None:
        super().__init__(markup=False, compact=True)
        self._coming: Iterator[Text] = iter(())

    def fill(self, rows: Iterable[Text], cursor: int | None) -> None:
        self._coming = iter(rows)
        self.clear_options()
        self._take_rows(cursor or 0)
        self.highlighted = cursor

    def watch_highlighted(self, highlighted: int | None) -> None:
        self._take_rows(highlighted or 0)
        super().watch_highlighted(highlighted)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        self._take_rows(round(new_value))
        super().watch_scroll_y(old_value, new_value)

    def render_line(self, y: int) -> Strip:
        """Points at the highlighted row, which could otherwise be told only by its colour."""
        row = super().render_line(y)
        if self.scroll_offset.y + y != self.highlighted:
            return row
        style = self.get_component_rich_style("option-list--option-highlighted")
        return Strip([Segment("▸", style), *row.crop(1)])

    def _take_rows(self, start: int) -> None:
        missing = start + self.app.size.height - self.option_count
        if missing > 0:
            self.add_options(islice(self._coming, missing))


def line(*pieces: Piece, click: str | None = None) -> Text:
    """Puts pieces on one line. A click on it runs the action `click`."""
    text = Text(no_wrap=True, end="")
    for piece in pieces:
        if isinstance(piece, Text):
            text.append_text(piece)
        elif isinstance(piece, str):
            text.append(escape_controls(piece))
        else:
            text.append(escape_controls(piece[0]), piece[1])
    if click:
        text.stylize(Style(meta={"action": click}))
    return text


def fit(piece: Piece, width: int) -> Text:
    """Pads or cuts a piece to this width."""
    text = line(piece)
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def spread(left: Text, right: Text, width: int) -> Text:
    """Puts the two at either end of a line. The left gives way."""
    return line(fit(left, width - right.cell_len - 1), " ", right)


def join(pieces: Iterable[Piece]) -> Text:
    return line((" · ", MUTED)).join(map(line, pieces))


def draw_hints(hints: Iterable[tuple[str, str, str]], width: int) -> Text:
    """Lists as many hints as fit. Each is a key, a word for what it does, and the action for a click."""
    text = line()
    for key, word, action in hints:
        hint = line((key, f"bold {VOICE}"), (f" {word}", MUTED), click=action)
        if key and text.cell_len + hint.cell_len <= width:
            text = line(text, hint, "  ")
    text.rstrip()
    return text


def draw_bar(share: float, colour: str, width: int) -> Text:
    """Fills a share of a line. Only a share of nought fills nothing."""
    filled = clamp(round(share * width), 1, width) if share else 0
    return line(("━" * filled, colour), ("─" * (width - filled), FAINT))


def wrap_text(text: str, width: int) -> list[str]:
    return [
        part for paragraph in text.split("\n") for part in wrap(escape_controls(paragraph), max(width, 10))
    ]


def format_time(seconds: float, decimals: int = 0) -> str:
    """Gives `1:05.3`, or `1:01:05.3` from an hour on."""
    minutes, seconds = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    width = 3 + decimals if decimals else 2
    start = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{start}:{seconds:0{width}.{decimals}f}"


def format_share(share: float) -> str:
    """Gives a percentage, rounded down so that 100% means all."""
    return f"{int(share * 100)}%"
