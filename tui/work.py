"""The desk's one screen. It finds the method for each command, and redraws after it."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.screen import Screen

from corpus.annotation.editor import SideEditor
from corpus.annotation.marking import Marking
from corpus.annotation.player import SidePlayer
from corpus.annotation.session import Session
from corpus.annotation.supervision import measure_progress
from corpus.audio.playback import Player
from corpus.errors import BadInput
from corpus.records.side_search import SideSearch
from corpus.tui import panels
from corpus.tui.box import Box
from corpus.tui.controls import Controls
from corpus.tui.dialogs import Dialog
from corpus.tui.finder import Finder
from corpus.tui.frame import empty_queue, heading, key_hints
from corpus.tui.keys import Keymap
from corpus.tui.lines import Lines, line, wrapped
from corpus.tui.pages import help_page, progress_page
from corpus.tui.palette import TEXT, ZERO
from corpus.tui.scope import Scope
from corpus.tui.side_work import SideWork
from corpus.tui.speaker_work import SpeakerWork

if TYPE_CHECKING:
    from corpus.tui.app import DeskApp

Answer = TypeVar("Answer")

_TICK_SECONDS = 0.05
_SAVE_SECONDS = 2.0
_AWAY = ("again", "find", "progress", "help", "palette", "quit", "open")


class WorkScreen(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-low"), (36, "-high")]  # noqa: RUF012

    AUTO_FOCUS = ""

    marking: Marking
    controls: Controls
    speakers: SpeakerWork

    def __init__(self, app: "DeskApp", desk: Session, player: Player, keymap: Keymap) -> None:
        super().__init__()
        listening = SidePlayer(player)
        self.desk, self.listening, self.keymap, self._desk_app = desk, listening, keymap, app
        self._side: SideEditor | None = None
        self._before: str | None = None
        self._doers: list[object] = []
        self._message, self._refused, self._why_empty = "", False, list[str]()
        self._saved: object = None
        self._saved_at = 0.0
        self._restarts_told = 0
        self._scope = Scope(listening, self._point)
        self.box = Box(lambda: self.size.height - self._transport.region.bottom if self._side else 0)
        self._transport = self._of_side(
            "transport", lambda side, w, h: [panels.transport(listening, w)], object
        )
        self._notice = self._of_side("notice", lambda side, w, h: panels.notice(side, w))
        self._panels = [
            self._of_side("speaker", lambda side, w, h: panels.speaker_panel(side, keymap, w, h)),
            self._of_side("labels", panels.label_panel),
            self._of_side(
                "spans", lambda side, w, h: panels.span_panel(side, self.marking, keymap, h), self._marked
            ),
        ]
        self._said = Lines(lambda w, h: self._message_lines(), "message")
        self._frame = [
            Lines(lambda w, h: [heading(desk, w)], "heading", self._described),
            Lines(lambda w, h: empty_queue(desk, self._why_empty, w, h), "empty"),
            self._said,
            Lines(
                lambda w, h: [key_hints(desk, keymap, self._has_selection(), w)],
                "hints",
                lambda: (self._side, self._has_selection()),
            ),
        ]

    def compose(self) -> ComposeResult:
        yield from (self._frame[0], self._notice, self._scope, self._transport)
        with Horizontal(id="panels"):
            for panel in self._panels:
                panel.border_title = str(panel.id).capitalize()
                yield panel
        yield from (*self._frame[1:], self.box)

    def on_mount(self) -> None:
        self.set_interval(_TICK_SECONDS, self.tick)
        self._desk_app.act(lambda: self.go_on(play=False))

    def on_unmount(self) -> None:
        self.listening.close()

    def on_resize(self) -> None:
        self.redraw()
        self.box.redraw()

    def on_lines_clicked(self, event: Lines.Clicked) -> None:
        if not self.box.dialog:
            self.run(*event.target.split(" ", 1))

    def press(self, key: str) -> bool:
        if self.box.dialog:
            handled = self.box.press(key)
            self.redraw()
            return handled
        if command := self.keymap.commands.get(key):
            self.run(command)
        return command is not None

    def run(self, command: str, *arguments: str) -> None:
        method: Callable[..., Any] | None = None
        if command in _AWAY:
            method = getattr(self, command)
        elif self._side:
            method = next(getattr(doer, command) for doer in self._doers if hasattr(doer, command))
        elif command == "finish":
            method = self.go_on
        if method:
            self.say("")
            self._desk_app.act(lambda: method(*arguments))

    async def ask(self, dialog: Dialog[Answer]) -> Answer | None:
        """The sound waits meanwhile: a name that passed now would count as heard, and could not be marked."""
        playing = self.listening.mode in ("through", "unheard")
        self.listening.pause()
        answer = await self._desk_app.ask(dialog)
        self.listening.pause()
        if playing and self._side and not self._side.visit.outcome:
            self._desk_app.act(self.listening.play)
        return answer

    def say(self, text: str, refusal: bool = False) -> None:
        said = " ".join(part.strip() for part in text.strip().split("\n"))
        self._message, self._refused = "! " * refusal + said, refusal

    def redraw(self) -> None:
        if self._side and self._side.restarts != self._restarts_told:
            self._restarts_told = self._side.restarts
            self.listening.follow_restart()
            if self._side.stored.state == "annotated" and not self._side.needs_someone_else:
                self.say(f"{self._message} Your listening starts afresh.")
        if self._side and self._side.unverified:
            self.say(f"{self._message} Side {self._side.unverified.pop()} must now be verified again.")
        self._notice.styles.height = len(panels.notice(self._side, self.app.size.width)) if self._side else 0
        self._said.styles.height = max(len(self._message_lines()), 1)
        if self._side:
            self._scope.update()
        for part in (self._transport, self._notice, *self._panels, *self._frame):
            part.update()

    def go_on(self, message: str = "", play: bool = True) -> None:
        """Takes the next side from the queue."""
        self._change(self.desk.next)
        self.say(message)
        if self._side and self.listening.problem:
            self.say(
                f"{message} {self.listening.problem} Nothing counts as heard.".strip(), refusal=not message
            )
        elif self._side and play:
            self.call_after_refresh(self._desk_app.act, self._play_on_arrival)
        self.call_after_refresh(self._desk_app.act, self.desk.read_ahead)

    def open(self, side: str) -> None:
        if not self._side or side != self._side.id:
            self._change(lambda: self.desk.open(side))

    def again(self) -> None:
        if not self._before:
            raise BadInput("No side came before this one.")
        self.open(self._before)

    async def find(self) -> None:
        if side := await self.ask(Finder(SideSearch(self.desk.corpus, self.desk.conditions))):
            self.open(side)

    async def progress(self) -> None:
        await self.ask(progress_page(self.desk.corpus, measure_progress(self.desk.corpus), self.size.width))

    async def help(self) -> None:
        await self.ask(help_page(self.keymap, self.size.width))

    def palette(self) -> None:
        self.listening.pause()
        self.app.action_command_palette()

    def quit(self) -> None:
        self.app.exit()

    def _message_lines(self) -> list[Text]:
        style = f"bold {ZERO}" if self._refused else TEXT
        return [line((part, style)) for part in wrapped(self._message, self.app.size.width - 2)[:4]]

    def _point(self, action: Callable[[], None]) -> None:
        if not self.box.dialog:
            self._desk_app.act(action)

    def _change(self, take: Callable[[], object]) -> None:
        self.listening.pause()
        try:
            take()
        finally:
            if (side := self.desk.side) is not self._side:
                self._before = self._side.id if self._side else self._before
                self._side = side
                if side:
                    self._load(side)
            self.set_class(not side, "-empty")
            self._why_empty = [] if side else self.desk.why_empty()

    def _load(self, side: SideEditor) -> None:
        self.listening.load(side)
        self._restarts_told = side.restarts
        self.marking = Marking(self.listening)
        self._scope.load(self.marking)
        self.controls = Controls(self.listening, self.marking, self._scope, self.say)
        self.speakers = SpeakerWork(self, side)
        self._doers = [self.controls, self.speakers, SideWork(self, side)]
        self._saved = self._place(side)

    def _play_on_arrival(self) -> None:
        if self._side and not self.listening.mode and not self.box.dialog:
            self.listening.play()

    def tick(self) -> None:
        """Follows the sound, and saves the place now and then."""
        if not (side := self._side):
            return
        if self.listening.mode:
            ended = self.listening.advance()
            if ended in ("through", "unheard"):
                verb = "accepts" if self.desk.stage == "verify" else "submits"
                if side.needs_someone_else:
                    verb = "goes on"
                keys = self.keymap.shown
                self.say(
                    f"{keys('unheard')} plays the rest."
                    if side.unheard
                    else f"All heard. {keys('finish')} {verb}."
                )
            if self.listening.problem:
                self.say(self.listening.problem, refusal=True)
            if self.listening.mode:
                self._scope.update()
                self._transport.update()
            else:
                self.redraw()
        due = time.monotonic() - self._saved_at > _SAVE_SECONDS
        if due and self._saved != (place := self._place(side)) and not side.visit.outcome:
            self._saved, self._saved_at = place, time.monotonic()
            self._desk_app.act(side.save_place)

    def _place(self, side: SideEditor) -> object:
        return side.visit.position, side.visit.speed, side.visit.heard

    def _of_side(
        self,
        id: str,
        source: Callable[[SideEditor, int, int], list[Text]],
        basis: Callable[[], object] | None = None,
    ) -> Lines:
        return Lines(
            lambda w, h: source(self._side, w, h) if self._side else [], id, basis or self._described
        )

    def _described(self) -> object:
        side = self._side
        return side and (
            side,
            side.speaker,
            side.labels,
            side.siblings,
            side.stored.state,
            side.stored.remarks,
            side.stored.annotators,
        )

    def _marked(self) -> object:
        return self._side and (self._side, self._side.spans, self.marking.chosen)

    def _has_selection(self) -> bool:
        return bool(self._side and self.marking.selection)
