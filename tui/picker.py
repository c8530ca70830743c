"""The speaker picker: a fuzzy search over speakers, in the order of the evidence for them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal
from unicodedata import combining, normalize

from rich.text import Text

from corpus.annotation.attribution import Candidate
from corpus.errors import count
from corpus.records.side_search import SideRow
from corpus.text import name_key
from corpus.tui.dialogs import Actions, Dialog
from corpus.tui.lines import fitted, line
from corpus.tui.palette import EXCLUDE, GOOD, MUTED, VOICE
from corpus.tui.panels import sibling

Verb = Literal["choose", "rename", "merge", "split"]


@dataclass(frozen=True)
class Pick:
    """Without a candidate, it asks for a new speaker called `typed`."""

    verb: Verb
    candidate: Candidate | None
    typed: str


class SpeakerPicker(Dialog[Pick]):
    """`hear` plays a speaker's next side and says which. Unless `managing`, one can only choose.

    A hasty enter must not pick a stranger: the cursor starts on `present` or on nobody, and a name that only
    resembles what is typed stands below the new speaker.
    """

    def __init__(
        self,
        heading: str,
        candidates: Sequence[Candidate],
        hear: Callable[[Candidate], str],
        managing: bool,
        present: str | None = None,
    ) -> None:
        hint = "Type a name to find a speaker" + ", or to create one" * managing
        super().__init__(heading, typed="", hint=hint, rows=min(len(candidates) + 1, 12))
        self._all = [(_folded(candidate.name), candidate) for candidate in candidates]
        self._hear, self._managing, self._hearing = hear, managing, ""
        self._present = present
        self._found: list[Candidate | None] = []
        self.filter()

    def filter(self) -> None:
        """Names with a word that starts so; then a new speaker; then its letters in order, and other spellings."""
        wanted = _folded(self.typed)
        letters = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in wanted))
        found = [(name, one) for name, one in self._all if letters.match(name) or wanted == one.speaker]
        found.sort(key=lambda entry: (entry[0] != wanted, wanted not in entry[0]))
        begins = re.compile(rf"(?<!\w){re.escape(wanted)}" if wanted else "")
        close = {one.speaker for name, one in found if begins.search(name) or wanted == one.speaker}
        self._found = [one for _, one in found if one.speaker in close]
        taken = any(name_key(one.name) == name_key(self.typed) and not one.elsewhere for _, one in found)
        if wanted and self._managing and not taken:
            self._found.append(None)
        self._found += [one for _, one in found if one.speaker not in close]
        if wanted and len(found) < 5:
            near = set(
                get_close_matches(wanted, {name for name, _ in self._all if name[:1] == wanted[0]}, 3, 0.7)
            )
            self._found += [one for name, one in self._all if name in near and one not in self._found]
        self.length = len(self._found)
        if not wanted:
            self.cursor = next((n for n, (_, one) in enumerate(found) if one.speaker == self._present), -1)

    def row(self, index: int, width: int) -> Text:
        if not (one := self._found[index]):
            return line(("+ New speaker: ", VOICE), (self.typed.strip(), "bold"))
        colour = EXCLUDE if one.other_party or one.elsewhere or one.restricted else GOOD
        about = f" {one.labels.get('sex', ''):7}{count(one.sides, 'side'):>8}  "
        return line(fitted((one.name, "bold"), width // 4), (about, MUTED), (", ".join(one.evidence), colour))

    def status(self) -> Text:
        advice = "" if self.cursor >= 0 else "Type a name, or choose with ↓." if self._all else "Nobody yet."
        return line((self._hearing or advice, MUTED))

    def actions(self) -> Actions:
        pointing = 0 <= self.cursor < self.length
        one = self._found[self.cursor] if pointing else None

        def picking(verb: Verb) -> tuple[str, Callable[[], None]]:
            return verb, lambda: self.reply(Pick(verb, one, self.typed))

        def hear() -> None:
            self._hearing = self._hear(one) if one else ""

        actions = {
            "enter": picking("choose") if pointing else ("", lambda: None),
            "tab": ("hear" * bool(one), hear),
        }
        if one and self._managing:
            actions |= {"f2": picking("rename"), "f3": picking("merge"), "f4": picking("split")}
        return actions


class SidePicker(Dialog[set[str]]):
    """Some of a speaker's sides."""

    def __init__(
        self, heading: str, text: str, lines: Sequence[SideRow], hear: Callable[[SideRow], str]
    ) -> None:
        super().__init__(heading, text, rows=len(lines))
        self._lines, self._hear, self._hearing = lines, hear, ""
        self._ticked: set[str] = set()

    def row(self, index: int, width: int) -> Text:
        one = self._lines[index]
        return line(
            ("[x] ", f"bold {VOICE}") if one.side in self._ticked else ("[ ] ", MUTED), sibling(one, width)
        )

    def status(self) -> Text:
        return line((self._hearing, MUTED))

    def click(self, row: int, value: int | None) -> None:
        self.cursor = row
        self._ticked ^= {self._lines[row].side}

    def actions(self) -> Actions:
        one = self._lines[self.cursor]

        def hear() -> None:
            self._hearing = self._hear(one)

        return {
            "space": ("tick", lambda: self.click(self.cursor, None)),
            "tab": ("hear", hear),
            "enter": ("go on", lambda: self.reply(self._ticked)),
        }


def _folded(name: str) -> str:
    """Gökhan is found by typing gokhan."""
    return "".join(letter for letter in normalize("NFD", name_key(name)) if not combining(letter))
