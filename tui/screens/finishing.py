"""Carries out the commands that finish with a side: submit, accept, pass on, return and discard."""

from corpus.audio.spans import total
from corpus.errors import NotAllowed, count
from corpus.fields.values import parse_language
from corpus.records.visits import WAITING
from corpus.store.roster import Right
from corpus.tui.screens.dialogs import Choice, Prompt
from corpus.tui.screens.labels import ask_for_label
from corpus.tui.screens.side import Actions
from corpus.tui.screens.speakers import SpeakerActions
from corpus.tui.widgets.lines import format_share, format_time

_REASONS = ("Unsure who is speaking", "More than one voice", "No usable speech", "Too much that identifies")
_NO_GUESS = "no guess"
_PLAY_THE_REST = {"p": "Play what I have not heard"}


class FinishingActions(Actions):
    WITHOUT_SIDE = ("finish",)

    async def action_finish(self) -> None:
        """Submits or accepts the side, or else asks for the first thing that is still missing."""
        side = self.ui.side
        if not side:
            self.ui.go_on()
            return
        verifying = side.visit.stage == "verify"
        if side.stored.state == "verified" or (verifying and side.stored.state != "annotated"):
            self.ui.go_on(f"Left as it was: {side.stored.state}.")
            return
        if side.needs_someone_else:
            self.player.pause()
            side.hand_over()
            self.ui.go_on("Left for someone else to verify.")
            return
        side.check_finishable()
        if not side.speaker:
            # The labels start from the speaker's, and should be seen before another enter confirms them.
            await SpeakerActions(self.ui).action_choose()
            return
        if "language" not in side.labels:
            await ask_for_label(self.ui, side, self.corpus.fields.columns["language"])
            return
        if side.left_as_returned:
            options = {"n": "Look at it again", "y": "Submit it as it is"}
            if await self.ui.ask(Choice("Returned, and not changed", side.note, options)) != "y":
                return
        self.player.advance()
        if side.unheard and verifying:
            await self._settle_unheard()
            return
        if side.unheard:
            options = {"y": "Submit regardless; the share heard is logged"}
            if await self._ask_about_unheard(options) != "y":
                return
        self.player.pause()
        side.finish(regardless=True)
        self.ui.go_on(f"{'Accepted' if verifying else 'Submitted'}: {side.speaker.name}.")

    async def action_pass_on(self) -> None:
        side = self.side
        if side.stored.state != WAITING[side.visit.stage]:
            self.ui.go_on(f"Left as it was: {side.stored.state}.")
            return
        text = "Which language might it be? It goes to someone who speaks that."
        known = [_NO_GUESS, *self.ui.session.list_team_languages()]
        language = await self.ui.ask(
            Prompt("Pass on", text, _parse_guess, hint="tur, Turkish", suggestions=known)
        )
        if not language:
            return
        number = side.stored.call["number"]
        alike = sum(row.number == number and row.state == side.stored.state for row in side.siblings)
        extent: str | None = "s"
        if number and alike > 1:
            options = {"s": "This side", "n": f"The whole number: {count(alike, 'side')}"}
            extent = await self.ui.ask(Choice("Pass on", "", options))
        if extent:
            self.player.pause()
            passed = side.pass_on(None if language == _NO_GUESS else language, whole_number=extent == "n")
            self.ui.go_on(f"Passed on {count(passed, 'side')}.")

    async def action_send_back(self) -> None:
        self.corpus.require_unsealed()
        if self.side.stored.state == "new":
            raise NotAllowed("This side has not been submitted, so it cannot be returned.")
        await self.ui.ask(Prompt("Return", "What should the annotator change?", self.side.send_back))
        if self.side.visit.outcome:
            self.ui.go_on("Returned.")

    async def action_discard(self) -> None:
        self.corpus.require_unsealed()
        await self.ui.ask(Prompt("Discard", "Why?", self.side.discard, hint="A reason", suggestions=_REASONS))
        if self.side.visit.outcome:
            self.ui.go_on("Discarded.")

    async def _settle_unheard(self) -> None:
        """Asks a verifier what is to become of what they have not heard."""
        options = {"z": "Zero it, on every channel of the call"}
        advice = " Only a manager can pass it as it is."
        if self.corpus.me.role in Right.MANAGE.value:
            options["y"] = "Approve it unheard; exports will say approved, not verified"
            advice = ""
        answer = await self._ask_about_unheard(options, advice)
        if answer == "z":
            self.side.zero_unheard()
            key = self.ui.keymap.show
            self.ui.say(f"Zeroed what you had not heard. {key('finish')} accepts; {key('undo')} undoes.")
        elif answer == "y":
            self.side.approve()
            self.ui.go_on(f"Approved on your word, with {format_share(self.side.share_heard)} heard.")

    async def _ask_about_unheard(self, options: dict[str, str], advice: str = "") -> str | None:
        """Says how much has not been heard, and offers to play that before any of these options."""
        self.player.pause()
        side = self.side
        seconds = total(side.unheard) / side.rate
        length = format_time(seconds) if seconds >= 60 else f"{seconds:.1f} s"
        stretches = count(len(side.unheard), "stretch", "stretches")
        text = f"You have heard {format_share(side.share_heard)}. A name may be in the other {length} ({stretches})."
        if self.player.problem:
            text += f" {self.player.problem}"
        answer = await self.ui.ask(Choice("Not all heard", text + advice, _PLAY_THE_REST | options))
        if answer in _PLAY_THE_REST:
            self.player.play_unheard()
        return answer


def _parse_guess(text: str) -> str:
    return text if text == _NO_GUESS else parse_language(text)
