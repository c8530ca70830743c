"""Lists the commands of `annotate` and `verify` with their default keys, and reads a user's keys.toml.

A line of that file is like `back = ["left", "j"]`. An empty list leaves the command without a key.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_config_path
from textual.binding import Binding
from textual.keys import Keys

from corpus.errors import BadInput, did_you_mean
from corpus.formats.toml import read_toml


def _bind(id: str, keys: str, action: str, description: str) -> Binding:
    """Binds keys to an action. `id` is the command's name in keys.toml.

    The action `sound.play` is `SoundActions.action_play`. Those classes are in screens/, and that of `spans` is in
    sound.py. With priority, a key acts before the screen's widgets get it. A dialog is a screen with its own keys.
    """
    return Binding(keys, action, description, id=id, priority=True)


GROUPS = {
    "Listen": (
        _bind("play", "space", "sound.play", "Play or pause"),
        _bind("back", "left", "sound.step(-1)", "Back 2 s, or less when zoomed in"),
        _bind("forward", "right", "sound.step(1)", "Forward 2 s, or less when zoomed in"),
        _bind("far_back", "shift+left", "sound.step_seconds(-10)", "Back 10 s"),
        _bind("far_forward", "shift+right", "sound.step_seconds(10)", "Forward 10 s"),
        _bind("fine_back", "ctrl+left", "sound.step_columns(-1)", "Back one column of the waveform"),
        _bind("fine_forward", "ctrl+right", "sound.step_columns(1)", "Forward one column of the waveform"),
        _bind("to_start", "home", "sound.seek(0)", "Go to the start"),
        _bind("to_end", "end", "sound.seek_end", "Go to the end"),
        _bind("zoom_in", "up", "sound.zoom(0.5)", "Zoom in"),
        _bind("zoom_out", "down", "sound.zoom(2)", "Zoom out"),
        _bind("faster", "+,=", "sound.speed_up", "Faster"),
        _bind("slower", "-", "sound.slow_down", "Slower"),
        _bind("louder", "g", "sound.change_gain(1)", "Louder"),
        _bind("softer", "G", "sound.change_gain(-1)", "Softer"),
        _bind("party", "c", "sound.switch_party", "Hear this side, both, or the other"),
        _bind("skip", "k", "sound.toggle_skipping", "Skip pauses, or stop skipping"),
        _bind("released", "r", "sound.toggle_released", "Hear it as it will be released, or as recorded"),
        _bind("unheard", "h", "sound.play_unheard", "Play what has not been heard"),
    ),
    # What is zeroed is silenced for good. What is excluded stays audible, and is left out of measures and cut clips.
    "Mark": (
        _bind("zero", "z", "spans.zero", "Zero the selection, or what was just heard"),
        _bind("exclude", "x", "spans.exclude", "Exclude the selection, or what was just heard"),
        _bind("select_start", "[", "spans.set_edge('start')", "Start the selection here"),
        _bind("select_end", "]", "spans.set_edge('end')", "End the selection here"),
        _bind("deselect", "escape", "spans.deselect", "Drop the selection"),
        _bind("play_target", "p", "spans.play", "Play the selection or span"),
        _bind("loop", "o", "spans.loop", "Loop the selection or span"),
        _bind("next_span", "tab", "spans.visit_span(1)", "Go to the next span"),
        _bind("previous_span", "shift+tab", "spans.visit_span(-1)", "Go to the previous span"),
        _bind("start_earlier", "comma", "spans.nudge('start', -1)", "Move the span's start earlier"),
        _bind("start_later", ".", "spans.nudge('start', 1)", "Move the span's start later"),
        _bind("end_earlier", "<", "spans.nudge('end', -1)", "Move the span's end earlier"),
        _bind("end_later", ">", "spans.nudge('end', 1)", "Move the span's end later"),
        _bind("widen_start", "{", "spans.widen('start')", "Take in the speech before the span"),
        _bind("widen_end", "}", "spans.widen('end')", "Take in the speech after the span"),
        _bind("unmark", "delete,backspace", "spans.remove", "Remove the span"),
        _bind("undo", "u", "spans.undo", "Undo"),
        _bind("redo", "U", "spans.redo", "Redo"),
    ),
    "Describe": (
        _bind("speaker", "s", "speakers.choose", "Choose, create, rename, merge or split a speaker"),
        _bind("compare", "v", "speakers.compare", "Hear the speaker's other sides"),
        _bind("labels", "l", "labels.edit", "Labels"),
        _bind("remarks", "m", "labels.edit_remarks", "Remarks"),
    ),
    "Go on": (
        _bind("finish", "enter", "finishing.finish", "Submit or accept, and go on"),
        _bind("pass_on", "n", "finishing.pass_on", "Pass on to someone else"),
        _bind("send_back", "b", "finishing.send_back", "Return to the annotator, with a note"),
        _bind("discard", "d", "finishing.discard", "Discard, with a reason"),
        _bind("again", "a", "browsing.open_previous", "Open the side before this one again"),
        _bind(
            "earlier_sibling",
            "pageup",
            "browsing.open_sibling(-1)",
            "Open the side above in the speaker panel",
        ),
        _bind(
            "later_sibling",
            "pagedown",
            "browsing.open_sibling(1)",
            "Open the side below in the speaker panel",
        ),
        _bind("other_side", "t", "browsing.open_other_side", "Open the other side of this call"),
        _bind("find", "f", "browsing.find", "Find a side in the list"),
        _bind("progress", "i", "browsing.show_progress", "Progress"),
        _bind("help", "?", "browsing.show_help", "Help"),
        _bind("palette", "ctrl+p", "browsing.show_palette", "Command palette"),
        _bind("quit", "q", "app.quit", "Quit"),
    ),
}
COMMANDS = {str(binding.id): binding for group in GROUPS.values() for binding in group}

_MODIFIERS = {"ctrl", "shift", "alt"}
# The names of keys, without their modifiers.
_KEY_NAMES = {key.value.rpartition("+")[2] for key in Keys} | {"space", "backspace", "comma"}
_SYMBOLS = {"left": "←", "right": "→", "up": "↑", "down": "↓", "escape": "esc", "delete": "del", "comma": ","}
_NO_KEY = "no_key"  # A key that nobody can press. Textual would take an empty list to mean the default.


@dataclass(frozen=True)
class Keymap:
    """The keys that a user has chosen, by command. A command that had such a key by default loses it."""

    chosen: dict[str, list[str]] = field(default_factory=dict)

    def to_textual(self) -> dict[str, str]:
        return {command: ",".join(keys) or _NO_KEY for command, keys in self.chosen.items()}

    def show(self, command: str) -> str:
        """Gives the command's first key as the screen shows it, or nothing if it has none."""
        taken = {key for keys in self.chosen.values() for key in keys}
        defaults = [key for key in COMMANDS[command].key.split(",") if key not in taken]
        keys = self.chosen.get(command, defaults)
        return show_key(keys[0]) if keys else ""


def show_key(key: str) -> str:
    return "+".join(_SYMBOLS.get(part, part) for part in key.split("+"))


def load_keymap() -> Keymap:
    """Reads the file that CORPUS_KEYS names, or else the user's keys.toml if there is one."""
    default = user_config_path("forensic-corpus", appauthor=False) / "keys.toml"
    named = os.environ.get("CORPUS_KEYS")
    if not named and not default.exists():
        return Keymap()
    path = Path(named or default)
    chosen: dict[str, list[str]] = {}
    for command, value in read_toml(path).items():
        if command not in COMMANDS:
            raise BadInput(f'{path}: there is no command "{command}". {did_you_mean(command, COMMANDS)}')
        written = value if isinstance(value, list) else [value]
        keys = [_parse_key(key, f"{path}: {command}") for key in written]
        for other, its_keys in chosen.items():
            if set(its_keys) & set(keys):
                raise BadInput(f"{path} gives one key to both {other} and {command}.")
        chosen[command] = keys
    return Keymap(chosen)


def _parse_key(key: object, where: str) -> str:
    """Spells a key as Textual does: "Shift+G" as "G", and "," as "comma", since it puts commas between keys."""
    if isinstance(key, str):
        if len(key) == 1:
            return {" ": "space", ",": "comma"}.get(key, key)
        *modifiers, last = key.casefold().replace(" ", "").split("+")
        if modifiers == ["shift"] and len(last) == 1 and last.isalpha():
            return last.upper()
        if set(modifiers) <= _MODIFIERS and (last in _KEY_NAMES or (modifiers and len(last) == 1)):
            return "+".join([*sorted(modifiers), last]).replace(",", "comma")
    advice = 'Write a character or a name, such as "j", "f5" or "ctrl+left".'
    raise BadInput(f"{where} cannot be {key!r}. {advice}")
