"""The commands that describe a side and finish with it. Each public method is named after its command."""

from typing import TYPE_CHECKING

from corpus.annotation.editor import SideEditor
from corpus.audio.spans import total
from corpus.errors import BadInput, NotAllowed, count
from corpus.fields.declarations import Field
from corpus.fields.values import parse_language
from corpus.records.labels import to_stored_value
from corpus.records.visits import WAITING
from corpus.store.roster import Right
from corpus.tui.dialogs import Choice, Prompt
from corpus.tui.form import Form
from corpus.tui.lines import clock
from corpus.tui.panels import percent, title

if TYPE_CHECKING:
    from corpus.tui.work import WorkScreen

_REASONS = ("Unsure who is speaking", "More than one voice", "No usable speech", "Too much that identifies")
_NO_GUESS = "no guess"
_PLAY_THE_REST = ("p", "Play what I have not heard", "play")


class SideWork:
    def __init__(self, work: "WorkScreen", side: SideEditor) -> None:
        self._work, self._side, self._corpus = work, side, side.corpus

    async def zero(self) -> None:
        stretches, controls = self._work.marking.to_mark(), self._work.controls
        if self._corpus.sealed:
            self._work.listening.pause()
            times = controls.times(*stretches)
            text = f"The corpus is sealed, so {times} will be gone for good, on every channel."
            if not await self._work.ask(
                Choice("Zero", text, [("n", "Leave it", False), ("y", "Zero it", True)])
            ):
                self._work.marking.select(*stretches[-1])
                return
        controls.mark("anonymise", stretches)

    def exclude(self) -> None:
        self._work.controls.mark("exclude", self._work.marking.to_mark())

    async def labels(self, start: str | None = None) -> None:
        self._corpus.require_unsealed()
        while field := await self._work.ask(Form(self._side, start)):
            await self._type(field)
            start = field.name

    async def remarks(self) -> None:
        self._corpus.require_unsealed()
        text = "Kept encrypted, and never exported."
        await self._work.ask(Prompt("Remarks", text, self._side.remark, typed=self._side.remarks))

    async def finish(self) -> None:
        """Asks for whatever is still missing, in turn."""
        side, verifying = self._side, self._side.visit.stage == "verify"
        if side.stored.state == "verified" or (verifying and side.stored.state != "annotated"):
            self._work.go_on(f"Left as it was: {side.stored.state}.")
            return
        if side.needs_someone_else:
            self._work.listening.pause()
            side.hand_over()
            self._work.go_on("Left for someone else to verify.")
            return
        side.check_finishable()
        if not side.speaker:
            # The labels start from the speaker's, and should be seen before another enter confirms them.
            await self._work.speakers.speaker()
            return
        if "language" not in side.labels:
            await self._type(self._corpus.fields.columns["language"])
            return
        if side.left_as_returned:
            options = [("n", "Look at it again", False), ("y", "Submit it as it is", True)]
            if not await self._work.ask(Choice("Returned, and not changed", side.note, options)):
                return
        self._work.listening.advance()
        if side.unheard and verifying:
            await self._settle_unheard()
            return
        if side.unheard and not await self._submit_regardless():
            return
        self._work.listening.pause()
        side.finish(regardless=True)
        self._work.go_on(f"{'Accepted' if verifying else 'Submitted'}: {side.speaker.name}.")

    async def pass_on(self) -> None:
        side = self._side
        if side.stored.state != WAITING[side.visit.stage]:
            self._work.go_on(f"Left as it was: {side.stored.state}.")
            return

        def guess(text: str) -> str:
            return text if text == _NO_GUESS else parse_language(text)

        text = "Which language might it be? It goes to someone who speaks that."
        known = [_NO_GUESS, *self._work.desk.team_languages()]
        if not (
            language := await self._work.ask(
                Prompt("Pass on", text, guess, hint="tur, Turkish", suggestions=known)
            )
        ):
            return
        whole: bool | None = False
        number = side.stored.call["number"]
        if (
            number
            and (
                more := sum(one.number == number and one.state == side.stored.state for one in side.siblings)
            )
            > 1
        ):
            options = [("s", "This side", False), ("n", f"The whole number: {count(more, 'side')}", True)]
            whole = await self._work.ask(Choice("Pass on", "", options))
        if whole is not None:
            self._work.listening.pause()
            passed = side.pass_on(None if language == _NO_GUESS else language, whole)
            self._work.go_on(f"Passed on {count(passed, 'side')}.")

    async def send_back(self) -> None:
        self._corpus.require_unsealed()
        if self._side.stored.state == "new":
            raise NotAllowed("This side has not been submitted, so it cannot be returned.")
        await self._work.ask(Prompt("Return", "What should the annotator change?", self._side.send_back))
        if self._side.visit.outcome:
            self._work.go_on("Returned.")

    async def discard(self) -> None:
        self._corpus.require_unsealed()
        await self._work.ask(
            Prompt("Discard", "Why?", self._side.discard, hint="A reason", suggestions=_REASONS)
        )
        if self._side.visit.outcome:
            self._work.go_on("Discarded.")

    def earlier_sibling(self) -> None:
        self._sibling(-1)

    def later_sibling(self) -> None:
        self._sibling(1)

    def other_side(self) -> None:
        ids = [side.id for side in self._side.recording.sides]
        if len(ids) < 2:
            raise BadInput("This recording has no other side.")
        self._work.open(ids[(ids.index(self._side.id) + 1) % len(ids)])

    def _sibling(self, step: int) -> None:
        ids = [one.side for one in self._side.siblings]
        if len(ids) < 2 or self._side.id not in ids:
            raise BadInput("There is no other side in the panel.")
        self._work.open(ids[(ids.index(self._side.id) + step) % len(ids)])

    async def _type(self, field: Field) -> None:
        def save(text: str) -> None:
            self._side.set_value(field, to_stored_value(self._corpus, field, text))

        known = self._work.desk.likely_languages() if field.type == "language" else []
        await self._work.ask(Prompt(title(field).capitalize(), field.help, save, suggestions=known))

    async def _submit_regardless(self) -> bool:
        options = [_PLAY_THE_REST, ("y", "Submit regardless; the share heard is logged", "submit")]
        answer = await self._work.ask(Choice("Not all heard", self._describe_unheard(), options))
        if answer == "play":
            self._work.listening.play_unheard()
        return answer == "submit"

    async def _settle_unheard(self) -> None:
        """Asks a verifier what is to become of what they have not heard."""
        side, keys = self._side, self._work.keymap.shown
        text = self._describe_unheard()
        options = [_PLAY_THE_REST, ("z", "Zero it, on every channel of the call", "zero")]
        if self._corpus.me.role in Right.MANAGE.value:
            options.append(("y", "Approve it unheard; exports will say approved, not verified", "approve"))
        else:
            text += " Only a manager can pass it as it is."
        answer = await self._work.ask(Choice("Not all heard", text, options))
        if answer == "play":
            self._work.listening.play_unheard()
        elif answer == "zero":
            side.zero_unheard()
            self._work.say(f"Zeroed what you had not heard. {keys('finish')} accepts; {keys('undo')} undoes.")
        elif answer == "approve":
            side.approve()
            self._work.go_on(f"Approved on your word, with {percent(side.share_heard)} heard.")

    def _describe_unheard(self) -> str:
        """Pauses the sound, and says how much is left."""
        side, listening = self._side, self._work.listening
        listening.pause()
        seconds = total(side.unheard) / side.rate
        length = clock(seconds) if seconds >= 60 else f"{seconds:.1f} s"
        stretches = count(len(side.unheard), "stretch", "stretches")
        text = (
            f"You have heard {percent(side.share_heard)}. A name may be in the other {length} ({stretches})."
        )
        return f"{text} {listening.problem}" if listening.problem else text
