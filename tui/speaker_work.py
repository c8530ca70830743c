"""The commands that say who speaks. Each public method is named after its command."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from corpus.annotation.attribution import Candidate, list_candidates, split_speaker
from corpus.annotation.editor import SideEditor
from corpus.errors import BadInput, NotAllowed, count
from corpus.fields.declarations import Value
from corpus.records.merging import merge_speakers
from corpus.records.recording import Side
from corpus.records.rules import find_shared_speakers
from corpus.records.side_search import SideRow, list_sides_of
from corpus.records.speakers import create_speaker, rename_speaker
from corpus.store.roster import Right
from corpus.tui.dialogs import Choice, Prompt
from corpus.tui.picker import SidePicker, SpeakerPicker

if TYPE_CHECKING:
    from corpus.tui.work import WorkScreen


class SpeakerWork:
    def __init__(self, work: "WorkScreen", side: SideEditor) -> None:
        self._work, self._side, self._corpus = work, side, side.corpus
        self._turns: Counter[str] = Counter()

    async def speaker(self) -> bool:
        """Whether one was chosen."""
        self._corpus.require_unsealed()
        heading = f"Who is speaking? Case {self._side.case}" if self._side.case else "Who is speaking?"
        present = self._side.speaker.speaker if self._side.speaker else None
        while pick := await self._work.ask(
            SpeakerPicker(heading, self._candidates(), self._hear, True, present)
        ):
            if not (one := pick.candidate):
                if labels := await self._sex(pick.typed):
                    self._attribute(
                        create_speaker(self._corpus, self._side.recording.case, pick.typed, labels)
                    )
                    return True
            elif pick.verb == "choose":
                if await self._choose(one):
                    return True
            else:
                await {"rename": self._rename, "merge": self._merge, "split": self._split}[pick.verb](one)
                self._side.reload()
        return False

    def compare(self) -> None:
        if not (one := self._side.speaker or next(iter(self._side.likely), None)):
            raise BadInput("There is no speaker to compare with yet.")
        self._work.say(self._hear(one))

    def _attribute(self, speaker: str) -> None:
        self._side.attribute(speaker)
        if self._side.stored.restricted:
            self._work.go_on("That speaker is restricted, so the side has left the queue.")
        elif self._side.needs_someone_else:
            keys = self._work.keymap.shown
            self._work.say(
                f"Moved. {keys('finish')} leaves it for someone else; {keys('undo')} undoes the move."
            )

    def _candidates(self, everywhere: bool = False) -> list[Candidate]:
        with self._corpus.read() as connection:
            return list_candidates(
                self._corpus, connection, self._side.recording, self._side.stored, everywhere
            )

    def _sides(self, one: Candidate) -> list[SideRow]:
        if one.restricted:
            raise NotAllowed(f"{one.name} is restricted, so their sides cannot be played or changed.")
        with self._corpus.read() as connection:
            return list_sides_of(self._corpus, connection, "speaker", one.speaker)

    def _hear(self, one: Candidate) -> str:
        """Each time the next of their sides."""
        others = [
            line for line in self._sides(one) if line.side != self._side.id and line.state != "discarded"
        ]
        if not others:
            raise BadInput(f"{one.name} has no other side yet.")
        turn = self._turns[one.speaker] % len(others)
        self._turns[one.speaker] += 1
        return f"{self._play(others[turn])} ({turn + 1} of {len(others)})"

    def _play(self, line: SideRow) -> str:
        self._work.listening.compare(*self._work.desk.tape_to_compare(line.side), line.side)
        return f"▶ {line.name}, " + (f"{line.start:%d %b %Y %H:%M}" if line.start else f"side {line.side}")

    async def _choose(self, one: Candidate) -> bool:
        """Gives the side to this speaker, unless they are the other party. Says whether it was done."""
        self._side.reload()
        other = self._find_other_side_of(one)
        if other is None:
            self._attribute(one.speaker)
            return True
        text = f"{one.name} is the speaker of this call's other side, and cannot be on both."
        options = [("n", "Choose again", False)]
        if self._side.stored.speaker not in (None, one.speaker) and not one.restricted:
            options.append(("w", "Swap the speakers of the two sides", True))
        advice = "If both channels do hold one person, discard one side."
        if not await self._work.ask(Choice("The other party", f"{text} {advice}", options)):
            return False
        self._side.swap_speakers(other)
        self._work.say("Swapped the two sides' speakers.")
        return True

    def _find_other_side_of(self, one: Candidate) -> Side | None:
        """Finds the side of this recording with which the open one would wrongly share this speaker."""
        recording, stored = self._side.recording, self._side.stored
        others = recording.others(stored)
        attributed = replace(recording, sides=(replace(stored, speaker=one.speaker), *others))
        for shared in find_shared_speakers(attributed):
            if shared.sides[0] == stored.id:
                return recording.side(shared.sides[1])
        return None

    async def _sex(self, name: str) -> dict[str, Value] | None:
        values = self._corpus.fields.columns["sex"].values
        initials = len({value[0] for value in values}) == len(values)
        options = [(value[0] if initials else str(n), value, value) for n, value in enumerate(values, 1)]
        # No option is under the cursor: a second enter must not decide this.
        sex = await self._work.ask(Choice("New speaker", f"{name.strip()} is:", options, cursor=-1))
        return {"sex": sex} if sex else None

    async def _rename(self, one: Candidate) -> None:
        def rename(name: str) -> None:
            rename_speaker(self._corpus, one.speaker, one.case, name)

        await self._work.ask(
            Prompt("Rename", f"Speaker {one.speaker}, in this case:", rename, typed=one.name)
        )

    async def _merge(self, one: Candidate) -> None:
        others = [other for other in self._candidates(everywhere=True) if other.speaker != one.speaker]
        pick = await self._work.ask(
            SpeakerPicker(f"{one.name} is the same person as", others, self._hear, False)
        )
        if not (pick and (kept := pick.candidate)):
            return
        where = f" of case {kept.elsewhere}" if kept.elsewhere else ""
        text = f"{count(one.sides, 'side')} of {one.name} will go to {kept.name}{where}. Only a split undoes this."
        options = [("n", "Leave them apart", "leave"), ("y", f"Merge; {self._who_verifies()}", "merge")]
        if self._corpus.me.role in Right.MANAGE.value:
            options.append(("v", "Merge and vouch for it; verified ones become approved", "vouch"))
        answer = await self._work.ask(Choice("Merge", text, options))
        merge = partial(merge_speakers, self._corpus, kept.speaker, one.speaker)
        if answer == "merge":
            result = merge()
            self._work.say(f"Moved {count(result.moved, 'side')}; {self._who_verifies()}.")
        elif answer == "vouch":
            vouched = await self._work.ask(Prompt("Merge", "Why does it need no second listener?", merge))
            if vouched:
                self._work.say(f"Moved {count(vouched.moved, 'side')}, and approved {vouched.verified:,}.")

    def _who_verifies(self) -> str:
        return "they must be verified anew" if self._corpus.settings.solo else "someone else must verify them"

    async def _split(self, one: Candidate) -> None:
        if len(lines := self._sides(one)) < 2:
            raise BadInput(f"{one.name} has too few sides to split.")
        text = f"Tick the sides of the other voice; {self._who_verifies()}."
        if not (moving := await self._work.ask(SidePicker(f"Split {one.name}", text, lines, self._play))):
            return
        if len(moving) == len(lines):
            raise BadInput(f"Leave at least one side to {one.name}.")
        # The name comes before the sex, as for any new speaker: else its letters would answer that question.
        text, name = "The other voice's name:", ""
        while name := await self._work.ask(Prompt("Split", text, str.strip, typed=name)) or "":
            if not (labels := await self._sex(name)):
                return
            try:
                split_speaker(self._corpus, self._side.visit.stage, one.speaker, moving, name, labels)
                self._work.say(f"Moved {count(len(moving), 'side')}; {self._who_verifies()}.")
                return
            except BadInput as error:
                text = str(error)
