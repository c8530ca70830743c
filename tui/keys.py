"""Every command of the desk with its default keys, and the file in which a user changes them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from textual.events import Key
from textual.keys import Keys

from corpus.errors import BadInput, did_you_mean
from corpus.formats.toml import read_toml


@dataclass(frozen=True)
class Command:
    """`id` is its name in keys.toml, and the name of the method that carries it out."""

    id: str
    keys: str
    help: str


GROUPS: Mapping[str, tuple[Command, ...]] = {
    "Listen": (
        Command("play", "space", "Play or pause"),
        Command("back", "left", "Back 2 s, or less when zoomed in"),
        Command("forward", "right", "Forward 2 s, or less when zoomed in"),
        Command("far_back", "shift+left", "Back 10 s"),
        Command("far_forward", "shift+right", "Forward 10 s"),
        Command("fine_back", "ctrl+left", "Back one column"),
        Command("fine_forward", "ctrl+right", "Forward one column"),
        Command("to_start", "home", "Go to the start"),
        Command("to_end", "end", "Go to the end"),
        Command("zoom_in", "up", "Zoom in"),
        Command("zoom_out", "down", "Zoom out"),
        Command("faster", "+ =", "Faster"),
        Command("slower", "-", "Slower"),
        Command("louder", "g", "Louder"),
        Command("softer", "G", "Softer"),
        Command("party", "c", "This side, both, or the other"),
        Command("skip", "k", "Skip pauses, or stop skipping"),
        Command("released", "r", "As it will be released, or as recorded"),
        Command("unheard", "h", "Play what has not been heard"),
    ),
    "Mark": (
        Command("zero", "z", "Zero the selection, or what was just heard"),
        Command("exclude", "x", "Exclude the selection, or what was just heard"),
        Command("select_start", "[", "Start the selection here"),
        Command("select_end", "]", "End the selection here"),
        Command("deselect", "escape", "Drop the selection"),
        Command("play_target", "p", "Play the selection or span"),
        Command("loop", "o", "Loop the selection or span"),
        Command("next_span", "tab", "Go to the next span"),
        Command("previous_span", "shift+tab", "Go to the previous span"),
        Command("start_earlier", ",", "Move the span's start earlier"),
        Command("start_later", ".", "Move the span's start later"),
        Command("end_earlier", "<", "Move the span's end earlier"),
        Command("end_later", ">", "Move the span's end later"),
        Command("widen_start", "{", "Take in the speech before the span"),
        Command("widen_end", "}", "Take in the speech after the span"),
        Command("unmark", "delete backspace", "Remove the span"),
        Command("undo", "u", "Undo"),
        Command("redo", "U", "Redo"),
    ),
    "Describe": (
        Command("speaker", "s", "Choose, create, rename, merge or split a speaker"),
        Command("compare", "v", "Hear the speaker's other sides"),
        Command("labels", "l", "Labels"),
        Command("remarks", "m", "Remarks"),
    ),
    "Go on": (
        Command("finish", "enter", "Submit or accept, and go on"),
        Command("pass_on", "n", "Pass on to someone else"),
        Command("send_back", "b", "Return to the annotator, with a note"),
        Command("discard", "d", "Discard, with a reason"),
        Command("again", "a", "Open the side before this one again"),
        Command("earlier_sibling", "pageup", "Open the side above in the panel"),
        Command("later_sibling", "pagedown", "Open the side below in the panel"),
        Command("other_side", "t", "Open the other side of this call"),
        Command("find", "f", "Find a side in the list"),
        Command("progress", "i", "Progress"),
        Command("help", "?", "Help"),
        Command("palette", "ctrl+p", "Command palette"),
        Command("quit", "q", "Quit"),
    ),
}
COMMANDS = {command.id: command for group in GROUPS.values() for command in group}

_NAMED = {key.value.rpartition("+")[2] for key in Keys} | {"space", "backspace"}
_SHOWN = {"left": "←", "right": "→", "up": "↑", "down": "↓", "escape": "esc", "delete": "del"}


class Keymap:
    """A key that the user gives to a command is taken from the one that had it."""

    def __init__(self, chosen: Mapping[str, list[str]] | None = None) -> None:
        chosen = chosen or {}
        taken = {key for keys in chosen.values() for key in keys}
        defaults = {id: [key for key in one.keys.split() if key not in taken] for id, one in COMMANDS.items()}
        self._keys = {**defaults, **chosen}
        self.commands = {key: id for id, keys in self._keys.items() for key in keys}

    def shown(self, id: str) -> str:
        key = next(iter(self._keys[id]), "")
        return "+".join(_SHOWN.get(part, part) for part in key.split("+"))


def key_name(event: Key) -> str:
    """The character that was typed, or else Textual's name for the key."""
    plain = event.is_printable and event.key != "space" and not event.key.startswith(("ctrl+", "alt+"))
    return event.character if plain and event.character else event.key


def keys_file() -> Path:
    if named := os.environ.get("CORPUS_KEYS"):
        return Path(named)
    from platformdirs import user_config_path

    return user_config_path("forensic-corpus", appauthor=False) / "keys.toml"


def load_keymap() -> Keymap:
    if not (path := keys_file()).exists() and "CORPUS_KEYS" not in os.environ:
        return Keymap()
    chosen: dict[str, list[str]] = {}
    for id, value in read_toml(path).items():
        if id not in COMMANDS:
            raise BadInput(f'{path}: there is no command "{id}". {did_you_mean(id, COMMANDS)}')
        keys = [_checked(key, f"{path}: {id}") for key in (value if isinstance(value, list) else [value])]
        if rival := next((other for other in chosen if set(chosen[other]) & set(keys)), None):
            raise BadInput(f"{path} gives one key to both {rival} and {id}.")
        chosen[id] = keys
    return Keymap(chosen)


def _checked(key: object, where: str) -> str:
    if isinstance(key, str):
        if len(key) == 1:
            return "space" if key == " " else key
        *held, last = key.casefold().replace(" ", "").split("+")
        if held == ["shift"] and len(last) == 1 and last.isalpha():
            return last.upper()
        if set(held) <= {"ctrl", "shift", "alt"} and (last in _NAMED or (held and len(last) == 1)):
            return "+".join([*sorted(held), last])
    raise BadInput(
        f'{where} cannot be {key!r}. Write a character or a name, such as "j", "f5" or "ctrl+left".'
    )
