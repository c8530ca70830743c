"""Shows the open side, follows its sound, and goes from one side to the next. Commands act on this screen."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.dom import DOMNode
from textual.screen import Screen

from corpus.annotation.editor import SideEditor
from corpus.annotation.marking import Marking
from corpus.annotation.player import SidePlayer
from corpus.annotation.session import Session
from corpus.audio.playback import Output, Player
from corpus.errors import CorpusError, Stale
from corpus.tui.bindings import COMMANDS, Keymap
from corpus.tui.screens.dialogs import Answer, Dialog
from corpus.tui.theme import TEXT, ZERO
from corpus.tui.widgets import panels
from corpus.tui.widgets.lines import Lines, line, wrap_text
from corpus.tui.widgets.waveform import Waveform

_TICK_SECONDS = 0.05
_SAVE_SECONDS = 2.0
_MESSAGE_ROWS = 4


class SideScreen(Screen[None], inherit_bindings=False):
    """Holds what commands share: the open `side`, its `player` and `marking`, and ways to `say` and `ask`."""

    BINDINGS = list(COMMANDS.values())  # noqa: RUF012

    marking: Marking

    def __init__(
        self, session: Session, output: Output | None, keymap: Keymap, ready_for_key: asyncio.Event
    ) -> None:
        super().__init__()
        self.session = session
        self.player = SidePlayer(Player(output))
        self.keymap = keymap
        self.waveform = Waveform(self.player)
        self.side: SideEditor | None = None
        self.previous_side: str | None = None
        self._ready_for_key = ready_for_key
        self._message = ""
        self._message_style = TEXT
        self._why_empty: list[str] = []
        self._restarts_told = 0
        self._saved_place: object = None
        self._saved_at = 0.0

    def compose(self) -> ComposeResult:
        yield Lines("heading")
        yield Lines("notice")
        yield self.waveform
        yield Lines("player")
        with Horizontal(id="panels"):
            for name in ("speaker", "labels", "spans"):
                panel = Lines(name)
                panel.border_title = name.capitalize()
                yield panel
        yield Lines("empty")
        yield Lines("message")
        yield Lines("hints")

    def on_mount(self) -> None:
        self.set_interval(_TICK_SECONDS, self.tick)
        with self.show_refusals():
            self.go_on(play=False)

    def on_unmount(self) -> None:
        self.player.close()

    def on_resize(self) -> None:
        self.redraw()

    async def on_click(self, event: events.Click) -> None:
        if "action" in event.style.meta:
            await self.run_action(event.style.meta["action"])

    def say(self, text: str) -> None:
        """Puts a message under the panels, until the next command."""
        self._message = " ".join(part.strip() for part in text.strip().split("\n"))
        self._message_style = TEXT

    def warn(self, text: str) -> None:
        self.say(f"! {text}")
        self._message_style = f"bold {ZERO}"

    async def ask(self, dialog: Dialog[Answer]) -> Answer | None:
        """Shows a dialog. The sound waits: a name that passed now would count as heard, and could not be marked."""
        was_playing = self.player.mode in ("through", "unheard")
        self.player.pause()
        self.redraw()
        dialog.ready_for_key = self._ready_for_key
        answer = await self.app.push_screen_wait(dialog)
        self.player.pause()
        if was_playing and self.side and not self.side.visit.outcome:
            with self.show_refusals():
                self.player.play()
        return answer

    @contextmanager
    def show_refusals(self) -> Iterator[None]:
        """Turns a refusal into a message, and redraws. A side that someone else has taken is left."""
        try:
            try:
                yield
            except Stale:
                if self.side and self.side.lost and self.is_active:
                    self.go_on(play=False)
                raise
        except (CorpusError, OSError) as error:
            self.warn(str(error))
        self.redraw()

    def go_on(self, message: str = "", play: bool = True) -> None:
        """Takes the next side from the queue."""
        self._change_side(self.session.next)
        self.say(message)
        if self.side and self.player.problem:
            tell = self.say if message else self.warn
            tell(f"{message} {self.player.problem} Nothing counts as heard.".strip())
            play = False
        self.call_after_refresh(self._arrive, play)

    def open_side(self, side: str) -> None:
        if not self.side or side != self.side.id:
            self._change_side(partial(self.session.open, side))

    def tick(self) -> None:
        """Follows the sound, and saves the listener's place now and then."""
        side = self.side
        if not side:
            return
        if self.player.mode:
            self._follow_sound(side)
        due = time.monotonic() - self._saved_at > _SAVE_SECONDS
        if due and self._saved_place != _get_place(side) and not side.visit.outcome:
            self._saved_place = _get_place(side)
            self._saved_at = time.monotonic()
            with self.show_refusals():
                side.save_place()

    def redraw(self) -> None:
        side = self.side
        width = self.app.size.width
        notice = []
        selecting = False
        if side:
            self._tell_consequences(side)
            self._redraw_sound()
            self._redraw_panels(side)
            notice = panels.draw_note(side, width) + panels.draw_first_pass(side)
            selecting = bool(self.marking.selection)
        else:
            self._get("heading").fill(partial(panels.draw_heading, self.session))
            self._get("empty").fill(partial(panels.draw_empty_queue, self.session.stage, self._why_empty))
        message = wrap_text(self._message, width - 2)[:_MESSAGE_ROWS]
        self._get("notice").show(notice)
        self._get("message").show([line((text, self._message_style)) for text in message], least=1)
        hints = partial(panels.draw_key_hints, self.session, self.keymap, selecting)
        self._get("hints").fill(hints, basis=(side, selecting))

    def _get(self, name: str) -> Lines:
        return self.query_one(f"#{name}", Lines)

    def _redraw_sound(self) -> None:
        self.waveform.redraw()
        self._get("player").fill(partial(panels.draw_player, self.player))

    def _redraw_panels(self, side: SideEditor) -> None:
        stored = side.stored
        about = (
            side,
            side.speaker,
            side.labels,
            side.siblings,
            stored.state,
            stored.remarks,
            stored.annotators,
        )
        self._get("heading").fill(partial(panels.draw_heading, self.session), about)
        self._get("speaker").fill(partial(panels.draw_speaker, side, self.keymap), about)
        self._get("labels").fill(partial(panels.draw_labels, side), about)
        chosen = self.marking.chosen
        self._get("spans").fill(
            partial(panels.draw_spans, side, chosen, self.keymap), (side, side.spans, chosen)
        )

    def _tell_consequences(self, side: SideEditor) -> None:
        """Adds to the message what a change has done to this listener's work, or to the call's other sides."""
        if side.restarts != self._restarts_told:
            self._restarts_told = side.restarts
            self.player.follow_restart()
            if side.stored.state == "annotated" and not side.needs_someone_else:
                self.say(f"{self._message} Your listening starts afresh.")
        if side.unverified:
            self.say(f"{self._message} Side {side.unverified.pop()} must now be verified again.")

    def _change_side(self, take_side: Callable[[], object]) -> None:
        """Shows whichever side the session has open after `take_side`, also when that refuses."""
        self.player.pause()
        try:
            take_side()
        finally:
            if self.side is not self.session.side:
                if self.side:
                    self.previous_side = self.side.id
                self.side = self.session.side
                if self.side:
                    self._load(self.side)
            self.set_class(not self.side, "-empty")
            if not self.side:
                self._why_empty = self.session.explain_empty()

    def _load(self, side: SideEditor) -> None:
        self.player.load(side)
        self.marking = Marking(self.player)
        self.waveform.load(self.marking)
        self._restarts_told = side.restarts
        self._saved_place = _get_place(side)

    def _arrive(self, play: bool) -> None:
        """Does what can wait until the new side has been drawn."""
        with self.show_refusals():
            if play and self.side and not self.player.mode and self.is_active:
                self.player.play()
            self.session.read_ahead()

    def _follow_sound(self, side: SideEditor) -> None:
        if self.player.advance() in ("through", "unheard"):
            self.say(self._advise_at_end(side))
        if self.player.problem:
            self.warn(self.player.problem)
        if self.player.mode:
            self._redraw_sound()
        else:
            self.redraw()

    def _advise_at_end(self, side: SideEditor) -> str:
        if side.unheard:
            return f"{self.keymap.show('unheard')} plays the rest."
        verb = "accepts" if self.session.stage == "verify" else "submits"
        if side.needs_someone_else:
            verb = "goes on"
        return f"All heard. {self.keymap.show('finish')} {verb}."


class Actions(DOMNode):
    """A group of commands that act on the screen. Most need an open side; `WITHOUT_SIDE` names the others."""

    WITHOUT_SIDE: tuple[str, ...] = ()

    def __init__(self, ui: SideScreen) -> None:
        super().__init__()
        self.ui = ui
        self.player = ui.player
        self.corpus = ui.session.corpus

    @property
    def side(self) -> SideEditor:
        return self.player.side

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.ui.side is not None or action in self.WITHOUT_SIDE


def _get_place(side: SideEditor) -> object:
    return side.visit.position, side.visit.speed, side.visit.heard
