"""Carries out the commands that edit the labels and remarks of the open side and of its speaker."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual import events

from corpus.annotation.editor import SideEditor
from corpus.fields.declarations import Field, Value
from corpus.records.labels import to_stored_value
from corpus.tui.screens.dialogs import Bindings, Dialog, Prompt, bind
from corpus.tui.screens.side import Actions, SideScreen
from corpus.tui.theme import FAINT, MUTED, TEXT, VOICE
from corpus.tui.widgets.lines import fit, line
from corpus.tui.widgets.panels import WIDE_SCREEN, draw_value, format_field

_NAME_WIDTH = 21
_VALUES_WIDTH = 52


class LabelActions(Actions):
    async def action_edit(self, start: str | None = None) -> None:
        self.corpus.require_unsealed()
        while field := await self.ui.ask(LabelForm(self.side, start)):
            await ask_for_label(self.ui, self.side, field)
            start = field.name

    async def action_edit_remarks(self) -> None:
        self.corpus.require_unsealed()
        text = "Kept encrypted, and never exported."
        await self.ui.ask(Prompt("Remarks", text, self.side.remark, self.side.remarks))


async def ask_for_label(ui: SideScreen, side: SideEditor, field: Field) -> None:
    """Lets the user type a field's value, and saves it."""

    def save(text: str) -> None:
        side.set_label(field, to_stored_value(side.corpus, field, text))

    suggestions = ui.session.list_likely_languages() if field.type == "language" else []
    await ui.ask(Prompt(format_field(field).capitalize(), field.help, save, suggestions=suggestions))


class LabelForm(Dialog[Field]):
    """Has a row for each field. A choice is saved as it is made; a field that must be typed is the answer."""

    BINDINGS: ClassVar[Bindings] = [
        bind("right", "turn(1)", "next"),
        bind("left", "turn(-1)", "previous"),
        bind("enter", "type", "type"),
        bind("right", "type"),
        bind("enter", "reply(None)", "done"),
        bind("delete", "clear", "clear"),
        bind("backspace", "clear"),
        bind("escape", "reply(None)", "done"),
    ]

    def __init__(self, side: SideEditor, start: str | None) -> None:
        self._side = side
        self._fields = list(side.corpus.fields.side)
        if side.speaker:
            self._fields += side.corpus.fields.speaker
        cursor = next((index for index, field in enumerate(self._fields) if field.name == start), 0)
        super().__init__("Labels", rows=len(self._fields), cursor=cursor)

    @property
    def cursor(self) -> int:
        return self.menu.highlighted or 0

    @property
    def field(self) -> Field:
        return self._fields[self.cursor]

    def draw_rows(self) -> Iterable[Text]:
        return map(self._draw_row, self._fields)

    def draw_status(self) -> Text:
        return line((self.field.help, f"italic {MUTED}"))

    def list_hints(self) -> list[tuple[str, str, str]]:
        *hints, escape = super().list_hints()
        return [*hints, ("a-z", "go to a field", ""), escape]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("type", "click_row"):
            return not self.field.values
        return action != "turn" or bool(self.field.values)

    async def on_key(self, event: events.Key) -> None:
        if event.key in list("123456789"):
            await self.run_action(f"choose({int(event.key) - 1})")
        elif len(event.key) == 1:
            await self.run_action(f"go_to({event.key!r})")

    async def action_click_row(self) -> None:
        self.action_type()

    def action_type(self) -> None:
        self.action_reply(self.field)

    def action_go_to(self, letter: str) -> None:
        """Moves to the next field that starts with this letter, and from the last to the first."""
        rows = [index for index, field in enumerate(self._fields) if field.name.startswith(letter)]
        if rows:
            self.menu.highlighted = next((row for row in rows if row > self.cursor), rows[0])

    def action_choose(self, index: int) -> None:
        if index < len(self.field.values):
            self._save(self.field.values[index])

    def action_turn(self, step: int) -> None:
        values = self.field.values
        value = self._side.get_label(self.field)
        if value in values:
            self._save(values[(values.index(str(value)) + step) % len(values)])
        else:
            self._save(values[0] if step > 0 else values[-1])

    def action_clear(self) -> None:
        self._save(None)

    def _save(self, value: Value | None) -> None:
        try:
            self._side.set_label(self.field, value)
        finally:  # A refusal brings in someone else's labels.
            self.menu.fill(self.draw_rows(), self.cursor)

    def _draw_row(self, field: Field) -> Text:
        name = format_field(field)
        if field.owner == "speaker":
            name += " (speaker)"
        value = self._side.get_label(field)
        chosen = f"bold {TEXT if value == field.usual else VOICE}"
        values = line()
        for index, option in enumerate(field.values):
            piece = (f"● {option}  ", chosen) if option == value else (f"○ {option}  ", MUTED)
            values += line(piece, click=f"choose({index})")
        if not values or values.cell_len > min(self.row_width - _NAME_WIDTH, _VALUES_WIDTH):
            values = draw_value(field, value)
        if self.row_width < WIDE_SCREEN:
            return line(fit(name, _NAME_WIDTH), values)
        return line(fit(name, _NAME_WIDTH), fit(values, _VALUES_WIDTH), (field.help, FAINT))
