"""Carries out the commands that open another side, and those that show the help and the corpus's progress."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding

from corpus.annotation.supervision import TeamProgress, measure_progress
from corpus.errors import BadInput, count
from corpus.records.side_search import PAGE, SideRow, SideSearch
from corpus.store.corpus import Corpus
from corpus.tui.bindings import GROUPS, Keymap
from corpus.tui.screens.dialogs import Bindings, Dialog, TypingDialog, bind
from corpus.tui.screens.side import Actions
from corpus.tui.theme import EXCLUDE, GOOD, MUTED, VOICE
from corpus.tui.widgets.lines import draw_bar, fit, format_time, line
from corpus.tui.widgets.panels import STATES, draw_state

_COLUMN_WIDTH = 66
_BAR_WIDTH = 25
_MOST_BARS = 10
_WIDE_ROW = 100
_MOUSE = {"click": "Move the playhead, or choose a span", "drag": "Select", "wheel": "Zoom"}


class BrowsingActions(Actions):
    WITHOUT_SIDE = ("open_previous", "find", "show_progress", "show_help", "show_palette")

    def action_open(self, side: str) -> None:
        self.ui.open_side(side)

    def action_open_previous(self) -> None:
        if not self.ui.previous_side:
            raise BadInput("No side came before this one.")
        self.ui.open_side(self.ui.previous_side)

    def action_open_sibling(self, step: int) -> None:
        sides = [row.side for row in self.side.siblings]
        self._open_neighbour(sides, step, "There is no other side in the panel.")

    def action_open_other_side(self) -> None:
        sides = [side.id for side in self.side.recording.sides]
        self._open_neighbour(sides, 1, "This recording has no other side.")

    async def action_find(self) -> None:
        side = await self.ui.ask(SideFinder(SideSearch(self.corpus, self.ui.session.conditions)))
        if side:
            self.ui.open_side(side)

    async def action_show_progress(self) -> None:
        columns = _draw_progress(self.corpus, measure_progress(self.corpus))
        await self.ui.ask(Page("Progress", *columns, self.ui.size.width))

    async def action_show_help(self) -> None:
        await self.ui.ask(Page("Keys", *_draw_help(self.ui.keymap), self.ui.size.width))

    def action_show_palette(self) -> None:
        self.player.pause()
        self.app.action_command_palette()

    def _open_neighbour(self, sides: list[str], step: int, refusal: str) -> None:
        if len(sides) < 2 or self.side.id not in sides:
            raise BadInput(refusal)
        self.ui.open_side(sides[(sides.index(self.side.id) + step) % len(sides)])


class SideFinder(TypingDialog[str]):
    """Lists the sides that match what is typed, and answers with the id of one."""

    BINDINGS: ClassVar[Bindings] = [bind("enter", "confirm", "open")]
    PAUSE_SECONDS = 0.15

    def __init__(self, search: SideSearch) -> None:
        hint = "A name, case, file, side or state, or a condition such as language=tur"
        super().__init__("Sides", rows=30, hint=hint)
        self._search = search
        self._found: list[SideRow] = []
        self._total = 0

    def find_rows(self) -> int | None:
        self._total = 0  # It stays so if the search refuses what was typed.
        self._found, self._total = self._search.find(self.typed)
        return 0

    def draw_status(self) -> Text:
        return line((count(self._total, "side"), MUTED))

    def draw_rows(self) -> Iterable[Text]:
        """Fetches the next page of sides when the menu gets that far."""
        for index in range(self._total):
            if index == len(self._found) and index % PAGE == 0:
                self._found += self._search.find(self.typed, index // PAGE)[0]
            if index < len(self._found):  # There may be fewer by now.
                yield self._draw_row(self._found[index])

    def action_confirm(self) -> None:
        if self.menu.highlighted is not None:
            self.action_reply(self._found[self.menu.highlighted].side)

    def _draw_row(self, row: SideRow) -> Text:
        wide = self.row_width >= _WIDE_ROW
        return line(
            fit(draw_state(row.state), 12),
            fit(self._search.cases.get(row.case or 0, ""), 14 if wide else 9),
            fit(f" {row.start:%Y-%m-%d %H:%M}" if row.start else "", 17),
            (f" {row.channel} {format_time(row.seconds or 0):>7}  ", MUTED),
            fit((row.name, "bold"), 22 if wide else 14),
            fit(f" {row.language or ''}", 9),
            (f" {row.side}  {row.annotator or ''}" if wide else "", MUTED),
        )


class Page(Dialog[None]):
    """Shows two columns of text, one under the other on a narrow screen."""

    BINDINGS: ClassVar[Bindings] = [
        bind("up", "scroll(-1)"),
        Binding("down", "scroll(1)", "scroll", key_display="↑↓", priority=True),
        bind("pageup", "scroll(-10)"),
        bind("pagedown", "scroll(10)"),
        bind("enter,q,?,i", "reply(None)"),
    ]

    def __init__(self, heading: str, left: list[Text], right: list[Text], width: int) -> None:
        self._lines = left + right
        if width >= 2 * _COLUMN_WIDTH + 5:
            pairs = zip_longest(left, right, fillvalue=line())
            self._lines = [line(fit(first, _COLUMN_WIDTH), second) for first, second in pairs]
        self._lines.pop()  # the blank line after the last section
        super().__init__(heading, rows=len(self._lines), cursor=None)

    def draw_rows(self) -> Iterable[Text]:
        return self._lines

    def action_scroll(self, rows: int) -> None:
        self.menu.scroll_relative(y=rows, animate=False, immediate=True)


def _draw_section(heading: str, lines: Iterable[Text]) -> list[Text]:
    return [line((heading, "bold")), *lines, line()]


def _draw_help(keymap: Keymap) -> tuple[list[Text], list[Text]]:
    def draw_keys(heading: str, keys: Iterable[tuple[str, str]]) -> list[Text]:
        return _draw_section(heading, [line((f"{key:>10}  ", f"bold {VOICE}"), does) for key, does in keys])

    listen, mark, describe, go_on = (
        draw_keys(name, [(keymap.show(str(binding.id)), binding.description) for binding in group])
        for name, group in GROUPS.items()
    )
    return listen + describe + draw_keys("Mouse", _MOUSE.items()), mark + go_on


def _draw_progress(corpus: Corpus, progress: TeamProgress) -> tuple[list[Text], list[Text]]:
    states = {
        f"{STATES[name][0]} {name}": (sides, STATES[name][1]) for name, sides in progress.states.items()
    }
    left = _draw_bars("Sides by state", states, sum(progress.states.values()))

    aim = corpus.settings.sides_per_speaker
    top = min(max(aim, 1), _MOST_BARS)
    speakers = {count(sides, "side"): (progress.speakers[sides], VOICE) for sides in range(1, top)}
    speakers[f"{top} or more"] = sum(n for sides, n in progress.speakers.items() if sides >= top), GOOD
    left += _draw_bars(f"Speakers by number of sides (the aim is {aim})", speakers, progress.speakers.total())

    heading = f"What the second listener did, in {count(progress.verifications, 'verification')}"
    findings = {name: (number, EXCLUDE) for name, number in progress.findings.items()}
    return left, _draw_languages(corpus, progress) + _draw_bars(heading, findings, progress.verifications)


def _draw_bars(heading: str, bars: Mapping[str, tuple[int, str]], total: int) -> list[Text]:
    """Draws a bar for each name's number, in its colour."""
    lines = []
    for name, (number, colour) in bars.items():
        share = number / max(total, 1)
        bar = draw_bar(share, colour, _BAR_WIDTH)
        lines.append(line(f"  {name:21}", bar, f"{number:8,}", (f"{share:5.0%}", MUTED)))
    return _draw_section(heading, lines)


def _draw_languages(corpus: Corpus, progress: TeamProgress) -> list[Text]:
    field = corpus.fields.columns.get("proficiency")
    levels: list[str | None] = list(field.values) if field else []
    levels += {level for _, level in progress.languages} - set(levels)
    table = {name: [progress.languages[name, level] for level in levels] for name, _ in progress.languages}
    headings = "".join(f"{(level or 'not set')[:8]:>9}" for level in [*levels, "all"])
    lines = [line((f"{'':16}{headings}", MUTED))]
    for language, numbers in sorted(table.items(), key=lambda row: -sum(row[1])):
        cells = "".join(f"{number:9,}" if number else f"{'·':>9}" for number in numbers)
        lines.append(line("  ", fit(language, 14), cells, (f"{sum(numbers):9,}", "bold")))
    return _draw_section("Sides by language and proficiency", lines)
