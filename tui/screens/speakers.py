"""Carries out the commands that say who speaks: choose, create, hear, rename, merge and split speakers."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import ClassVar, Literal
from unicodedata import combining, normalize

from rich.text import Text

from corpus.annotation.attribution import Candidate, list_candidates, split_speaker
from corpus.errors import BadInput, NotAllowed, count
from corpus.fields.declarations import Value
from corpus.records.merging import merge_speakers
from corpus.records.recording import Side
from corpus.records.rules import find_shared_speakers
from corpus.records.side_search import SideRow, list_sides_of
from corpus.records.speakers import create_speaker, rename_speaker
from corpus.store.roster import Right
from corpus.text import name_key
from corpus.tui.screens.dialogs import Bindings, Choice, Dialog, Prompt, TypingDialog, bind
from corpus.tui.screens.side import Actions, SideScreen
from corpus.tui.theme import EXCLUDE, GOOD, MUTED, VOICE
from corpus.tui.widgets.lines import fit, line
from corpus.tui.widgets.panels import draw_side_row

Verb = Literal["choose", "rename", "merge", "split"]

_PICKER_ROWS = 12
_FEW_MATCHES = 5  # With fewer, other spellings of the name are offered too.


class SpeakerActions(Actions):
    def __init__(self, ui: SideScreen) -> None:
        super().__init__(ui)
        self._times_heard: Counter[tuple[str, str]] = Counter()  # by open side and speaker
        solo = self.corpus.settings.solo
        self._who_verifies = "they must be verified anew" if solo else "someone else must verify them"

    async def action_choose(self) -> None:
        """Shows the picker until the side has a speaker, or the user goes back."""
        self.corpus.require_unsealed()
        heading = f"Who is speaking? Case {self.side.case}" if self.side.case else "Who is speaking?"
        present = self.side.speaker.speaker if self.side.speaker else None
        while pick := await self.ui.ask(SpeakerPicker(heading, self._list(), self._hear, present)):
            if not pick.candidate:
                if await self._create(pick.typed):
                    return
            elif pick.verb == "choose":
                if await self._choose(pick.candidate):
                    return
            else:
                change = {"rename": self._rename, "merge": self._merge, "split": self._split}[pick.verb]
                await change(pick.candidate)
                self.side.reload()

    def action_compare(self) -> None:
        speaker = self.side.speaker or next(iter(self.side.likely), None)
        if not speaker:
            raise BadInput("There is no speaker to compare with yet.")
        self.ui.say(self._hear(speaker))

    async def _create(self, name: str) -> bool:
        """Gives the side to a new speaker. Says whether it was done."""
        labels = await self._ask_sex(name)
        if labels:
            self._attribute(create_speaker(self.corpus, self.side.recording.case, name, labels))
        return bool(labels)

    async def _choose(self, speaker: Candidate) -> bool:
        """Gives the side to this speaker, unless they are the other party. Says whether it was done."""
        self.side.reload()
        other = self._find_other_side_of(speaker)
        if other is None:
            self._attribute(speaker.speaker)
            return True
        text = f"{speaker.name} is the speaker of this call's other side, and cannot be on both."
        text += " If both channels do hold one person, discard one side."
        options = {"n": "Choose again"}
        if self.side.stored.speaker not in (None, speaker.speaker) and not speaker.restricted:
            options["w"] = "Swap the speakers of the two sides"
        if await self.ui.ask(Choice("The other party", text, options)) != "w":
            return False
        self.side.swap_speakers(other)
        self.ui.say("Swapped the two sides' speakers.")
        return True

    async def _rename(self, speaker: Candidate) -> None:
        rename = partial(rename_speaker, self.corpus, speaker.speaker, speaker.case)
        await self.ui.ask(Prompt("Rename", f"Speaker {speaker.speaker}, in this case:", rename, speaker.name))

    async def _merge(self, speaker: Candidate) -> None:
        others = [other for other in self._list(everywhere=True) if other.speaker != speaker.speaker]
        heading = f"{speaker.name} is the same person as"
        pick = await self.ui.ask(SpeakerPicker(heading, others, self._hear, only_choose=True))
        if not (pick and pick.candidate):
            return
        kept = pick.candidate
        whom = f"{kept.name} of case {kept.elsewhere}" if kept.elsewhere else kept.name
        text = (
            f"{count(speaker.sides, 'side')} of {speaker.name} will go to {whom}. Only a split undoes this."
        )
        options = {"n": "Leave them apart", "y": f"Merge; {self._who_verifies}"}
        if self.corpus.me.role in Right.MANAGE.value:
            options["v"] = "Merge and vouch for it; verified ones become approved"
        answer = await self.ui.ask(Choice("Merge", text, options))
        merge = partial(merge_speakers, self.corpus, kept.speaker, speaker.speaker)
        if answer == "y":
            merged = merge()
            self.ui.say(f"Moved {count(merged.moved, 'side')}; {self._who_verifies}.")
        elif answer == "v":
            vouched = await self.ui.ask(Prompt("Merge", "Why does it need no second listener?", merge))
            if vouched:
                self.ui.say(f"Moved {count(vouched.moved, 'side')}, and approved {vouched.verified:,}.")

    async def _split(self, speaker: Candidate) -> None:
        rows = self._list_sides(speaker)
        if len(rows) < 2:
            raise BadInput(f"{speaker.name} has too few sides to split.")
        text = f"Tick the sides of the other voice; {self._who_verifies}."
        moving = await self.ui.ask(SidePicker(f"Split {speaker.name}", text, rows, self._play))
        if not moving:
            return
        if len(moving) == len(rows):
            raise BadInput(f"Leave at least one side to {speaker.name}.")
        # The name comes before the sex, as for any new speaker: else its letters would answer that question.
        name = await self.ui.ask(Prompt("Split", "The other voice's name:", str.strip))
        while name and (labels := await self._ask_sex(name)):
            try:
                split_speaker(self.corpus, self.side.visit.stage, speaker.speaker, moving, name, labels)
            except BadInput as error:
                name = await self.ui.ask(Prompt("Split", str(error), str.strip, name))
            else:
                self.ui.say(f"Moved {count(len(moving), 'side')}; {self._who_verifies}.")
                return

    async def _ask_sex(self, name: str) -> dict[str, Value] | None:
        values = self.corpus.fields.columns["sex"].values
        options = {value[0]: value for value in values}
        if len(options) < len(values):
            options = {str(number): value for number, value in enumerate(values, 1)}
        # No option is under the cursor: a second enter must not decide this.
        key = await self.ui.ask(Choice("New speaker", f"{name.strip()} is:", options, cursor=None))
        return {"sex": options[key]} if key else None

    def _attribute(self, speaker: str) -> None:
        self.side.attribute(speaker)
        if self.side.stored.restricted:
            self.ui.go_on("That speaker is restricted, so the side has left the queue.")
        elif self.side.needs_someone_else:
            key = self.ui.keymap.show
            self.ui.say(f"Moved. {key('finish')} leaves it for someone else; {key('undo')} undoes the move.")

    def _find_other_side_of(self, speaker: Candidate) -> Side | None:
        """Finds the side of this recording with which the open one would wrongly share this speaker."""
        recording, stored = self.side.recording, self.side.stored
        sides = (replace(stored, speaker=speaker.speaker), *recording.others(stored))
        for shared in find_shared_speakers(replace(recording, sides=sides)):
            if shared.sides[0] == stored.id:
                return recording.side(shared.sides[1])
        return None

    def _list(self, everywhere: bool = False) -> list[Candidate]:
        with self.corpus.read() as connection:
            return list_candidates(self.corpus, connection, self.side.recording, self.side.stored, everywhere)

    def _list_sides(self, speaker: Candidate) -> list[SideRow]:
        if speaker.restricted:
            raise NotAllowed(f"{speaker.name} is restricted, so their sides cannot be played or changed.")
        with self.corpus.read() as connection:
            return list_sides_of(self.corpus, connection, "speaker", speaker.speaker)

    def _hear(self, speaker: Candidate) -> str:
        """Plays the next of the speaker's other sides, and says which."""
        rows = [
            row for row in self._list_sides(speaker) if row.side != self.side.id and row.state != "discarded"
        ]
        if not rows:
            raise BadInput(f"{speaker.name} has no other side yet.")
        turn = self._times_heard[self.side.id, speaker.speaker] % len(rows)
        self._times_heard[self.side.id, speaker.speaker] += 1
        return f"{self._play(rows[turn])} ({turn + 1} of {len(rows)})"

    def _play(self, row: SideRow) -> str:
        self.player.compare(*self.ui.session.load_to_compare(row.side), row.side)
        which = f"{row.start:%d %b %Y %H:%M}" if row.start else f"side {row.side}"
        return f"▶ {row.name}, {which}"


@dataclass(frozen=True)
class Pick:
    """The picker's answer. Without a candidate, it asks for a new speaker called `typed`."""

    verb: Verb
    candidate: Candidate | None
    typed: str


class SpeakerPicker(TypingDialog[Pick]):
    """Finds a speaker by name. `hear` plays a speaker's next side and says which.

    A hasty enter must not pick a stranger: the cursor starts on `present` or on nobody, and a name that only
    resembles what is typed stands below the new speaker.
    """

    BINDINGS: ClassVar[Bindings] = [
        bind("enter", "confirm", "choose"),
        bind("tab", "hear", "hear"),
        bind("f2", "pick('rename')", "rename"),
        bind("f3", "pick('merge')", "merge"),
        bind("f4", "pick('split')", "split"),
    ]

    def __init__(
        self,
        heading: str,
        candidates: Sequence[Candidate],
        hear: Callable[[Candidate], str],
        present: str | None = None,
        only_choose: bool = False,
    ) -> None:
        hint = "Type a name to find a speaker"
        if not only_choose:
            hint += ", or to create one"
        super().__init__(heading, rows=min(len(candidates) + 1, _PICKER_ROWS), hint=hint)
        self._candidates = [(_fold(candidate.name), candidate) for candidate in candidates]
        self._hear = hear
        self._present = present
        self._only_choose = only_choose
        self._found: list[Candidate | None] = []  # None stands for the new speaker.

    @property
    def candidate(self) -> Candidate | None:
        return None if self.menu.highlighted is None else self._found[self.menu.highlighted]

    def find_rows(self) -> int | None:
        wanted = _fold(self.typed)
        if not wanted:
            self._found = [candidate for _, candidate in self._candidates]
            speakers = [candidate.speaker for _, candidate in self._candidates]
            return speakers.index(self._present) if self._present in speakers else None
        close, similar = _match_names(wanted, self._candidates)
        taken = any(name_key(one.name) == name_key(self.typed) and not one.elsewhere for one in close)
        new = [] if taken or self._only_choose else [None]
        self._found = [*close, *new, *similar]
        return 0

    def draw_rows(self) -> Iterable[Text]:
        for one in self._found:
            if one is None:
                yield line(("+ New speaker: ", VOICE), (self.typed.strip(), "bold"))
                continue
            about = f" {one.labels.get('sex', ''):7}{count(one.sides, 'side'):>8}  "
            colour = EXCLUDE if one.other_party or one.elsewhere or one.restricted else GOOD
            name = fit((one.name, "bold"), self.row_width // 4)
            yield line(name, (about, MUTED), (", ".join(one.evidence), colour))

    def draw_status(self) -> Text:
        if self.status or self.typed or self.candidate:
            return super().draw_status()
        return line(("Type a name, or choose with ↓." if self._candidates else "Nobody yet.", MUTED))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "confirm":
            return self.menu.highlighted is not None
        if action == "pick" and self._only_choose:
            return False
        return action not in ("hear", "pick") or self.candidate is not None

    def action_confirm(self) -> None:
        self.action_pick("choose")

    def action_pick(self, verb: Verb) -> None:
        self.action_reply(Pick(verb, self.candidate, self.typed))

    def action_hear(self) -> None:
        if self.candidate:
            self.status = self._hear(self.candidate)


class SidePicker(Dialog[set[str]]):
    """Lets the user tick some of a speaker's sides. `hear` plays one and says which."""

    BINDINGS: ClassVar[Bindings] = [
        bind("space", "click_row", "tick"),
        bind("tab", "hear", "hear"),
        bind("enter", "confirm", "go on"),
    ]

    def __init__(
        self, heading: str, text: str, sides: Sequence[SideRow], hear: Callable[[SideRow], str]
    ) -> None:
        super().__init__(heading, text, len(sides))
        self._sides = sides
        self._hear = hear
        self._ticked: set[str] = set()

    def draw_rows(self) -> Iterable[Text]:
        return map(self._draw_row, self._sides)

    async def action_click_row(self) -> None:
        index = self.menu.highlighted or 0
        self._ticked ^= {self._sides[index].side}
        self.menu.replace_option_prompt_at_index(index, self._draw_row(self._sides[index]))

    def action_hear(self) -> None:
        self.status = self._hear(self._sides[self.menu.highlighted or 0])

    def action_confirm(self) -> None:
        self.action_reply(self._ticked)

    def _draw_row(self, row: SideRow) -> Text:
        tick = ("[x] ", f"bold {VOICE}") if row.side in self._ticked else ("[ ] ", MUTED)
        return line(tick, draw_side_row(row, self.row_width))


def _match_names(
    wanted: str, candidates: list[tuple[str, Candidate]]
) -> tuple[list[Candidate], list[Candidate]]:
    """Finds the speakers with this id or a word that starts so, and apart from them those with a similar name."""
    in_order = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in wanted))
    starts_word = re.compile(rf"(?<!\w){re.escape(wanted)}")
    found = [(name, one) for name, one in candidates if in_order.match(name) or wanted == one.speaker]
    found.sort(key=lambda entry: (entry[0] != wanted, wanted not in entry[0]))
    close: list[Candidate] = []
    similar: list[Candidate] = []
    for name, one in found:
        group = close if starts_word.search(name) or wanted == one.speaker else similar
        group.append(one)
    if len(found) < _FEW_MATCHES:
        same_initial = {name for name, _ in candidates if name.startswith(wanted[0])}
        spellings = get_close_matches(wanted, same_initial, n=3, cutoff=0.7)
        similar += [one for name, one in candidates if name in spellings and (name, one) not in found]
    return close, similar


def _fold(name: str) -> str:
    """Drops case and accents, so that Gökhan is found by typing gokhan."""
    return "".join(letter for letter in normalize("NFD", name_key(name)) if not combining(letter))
