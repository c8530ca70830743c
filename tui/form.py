"""The labels of the open side and of its speaker, a row for each field."""

from collections.abc import Callable
from functools import partial

from rich.text import Text

from corpus.annotation.editor import SideEditor
from corpus.fields.declarations import Field, Value
from corpus.tui.dialogs import Actions, Dialog
from corpus.tui.lines import fitted, line
from corpus.tui.palette import FAINT, MUTED, TEXT, VOICE
from corpus.tui.panels import shown, title

_OPTIONS_WIDTH = 52


class Form(Dialog[Field]):
    """A choice is saved as it is made. For any other field it answers with the field, to be typed."""

    def __init__(self, side: SideEditor, start: str | None) -> None:
        fields = side.corpus.fields
        self._side, self._fields = side, [*fields.side, *(fields.speaker if side.speaker else ())]
        super().__init__("Labels", rows=len(self._fields))
        self.cursor = next((index for index, field in enumerate(self._fields) if field.name == start), 0)

    def row(self, index: int, width: int) -> Text:
        field = self._fields[index]
        value = self._side.value(field)
        name = fitted((title(field) + " (speaker)" * (field.owner == "speaker"), TEXT), 21)
        style = f"bold {TEXT if value == field.usual else VOICE}"
        options = [
            line(
                (f"● {option}  ", style) if option == value else (f"○ {option}  ", MUTED),
                click=f"row {index} {n}",
            )
            for n, option in enumerate(field.values)
        ]
        if not options or sum(option.cell_len for option in options) > min(width - 21, _OPTIONS_WIDTH):
            options = [line((shown(field, value), FAINT if value is None else style))]
        if width < 110:
            return line(name, *options)
        return line(name, fitted(line(*options), _OPTIONS_WIDTH), (field.help, FAINT))

    def status(self) -> Text:
        return line((self._fields[self.cursor].help, f"italic {MUTED}"))

    def click(self, row: int, value: int | None) -> None:
        self.cursor, field = row, self._fields[row]
        if not field.values:
            self.reply(field)
        elif value is not None:
            self._set(field.values[value])

    def actions(self) -> Actions:
        field = self._fields[self.cursor]
        actions: dict[str, tuple[str, Callable[[], None]]] = {
            letter: ("", partial(self._jump, letter)) for letter in {one.name[0] for one in self._fields}
        }
        actions |= {str(n): ("", partial(self._set, value)) for n, value in enumerate(field.values[:9], 1)}
        if field.values:
            actions |= {
                "right": ("next", partial(self._turn, 1)),
                "left": ("previous", partial(self._turn, -1)),
            }
            actions |= {"enter": ("done", lambda: self.reply(None))}
        else:
            actions |= {
                key: (word, lambda: self.reply(field)) for key, word in (("enter", "type"), ("right", ""))
            }
        actions |= {
            "delete": ("clear", partial(self._set, None)),
            "backspace": ("", partial(self._set, None)),
        }
        return {
            **actions,
            "a-z": ("go to a field", lambda: None),
            "escape": ("done", lambda: self.reply(None)),
        }

    def _jump(self, letter: str) -> None:
        order = [(self.cursor + step) % self.length for step in range(1, self.length + 1)]
        self.cursor = next(index for index in order if self._fields[index].name.startswith(letter))

    def _turn(self, step: int) -> None:
        field = self._fields[self.cursor]
        value = self._side.value(field)
        index = field.values.index(str(value)) + step if value in field.values else min(step, 0)
        self._set(field.values[index % len(field.values)])

    def _set(self, value: Value | None) -> None:
        self._side.set_value(self._fields[self.cursor], value)
