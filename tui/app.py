"""The terminal application: it keeps keys in order, and turns refusals into messages."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, TypeVar

from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Static

from corpus.errors import CorpusError, Stale
from corpus.tui.dialogs import Dialog
from corpus.tui.keys import COMMANDS, Keymap, key_name
from corpus.tui.palette import THEME

if TYPE_CHECKING:
    from corpus.annotation.session import Session
    from corpus.audio.playback import Player
    from corpus.tui.work import WorkScreen

Answer = TypeVar("Answer")


class DeskApp(App[Exception]):
    """A key waits until the one before it has had its effect, so that typing ahead lands where it was meant.

    It paints before it calls `sit`, which opens the corpus. If that refuses, the refusal is its result.
    """

    CSS_PATH = "desk.tcss"
    BINDINGS = [Binding("ctrl+c", "quit", show=False)]  # noqa: RUF012
    work: "WorkScreen"

    def __init__(self, sit: "Callable[[], tuple[Session, Player]]", keymap: Keymap | None = None) -> None:
        super().__init__()
        self._sit, self._keys = sit, keymap or Keymap()
        self.title, self.animation_level = "corpus", "none"
        self.register_theme(THEME)
        self.theme = THEME.name
        self._settled = asyncio.Event()
        self._conversation: asyncio.Task[None] | None = None

    def compose(self) -> ComposeResult:
        yield Static("Opening the corpus…", id="opening")

    def on_mount(self) -> None:
        def begin() -> None:
            self._conversation = asyncio.create_task(self._converse(self._begin()))

        self.screen.call_after_refresh(begin)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Not Textual's own: its screenshot would write names to a file."""
        for id, command in COMMANDS.items():
            if id != "palette":
                yield SystemCommand(
                    command.help, f"{self._keys.shown(id)}  ({id})", partial(self.work.run, id)
                )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "command_palette" or not self.work.box.dialog

    def on_unmount(self) -> None:
        if self._conversation:
            self._conversation.cancel()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key) or event.is_forwarded:
            await super().on_event(event)
            return
        await self._settled.wait()
        if self.return_code is not None:
            return
        work = self.work
        if not (self.screen is work and work.press(key_name(event))):
            await super().on_event(event)
            typed = asyncio.Event()
            if work.focused and work.focused.call_later(typed.set):
                await typed.wait()
        elif work.box.dialog and work.box.closed.is_set():
            self._settled.clear()
        await self._settled.wait()

    def act(self, action: Callable[[], object]) -> None:
        """Runs a command. One that asks questions goes on by itself."""
        with self._refusals():
            if isawaitable(result := action()):
                self._settled.clear()
                self._conversation = asyncio.create_task(self._converse(result))
                return
        self.work.redraw()

    async def ask(self, dialog: Dialog[Answer]) -> Answer | None:
        box = self.work.box
        self.work.redraw()
        box.open(dialog)
        self._settled.set()
        await box.closed.wait()
        box.close()
        return dialog.answer

    async def settled(self) -> None:
        """Returns when it is ready for a key."""
        await self._settled.wait()

    async def _begin(self) -> None:
        from corpus.tui.work import WorkScreen

        try:
            desk, player = self._sit()
        except (CorpusError, OSError) as error:
            self.exit(error, return_code=1)
        else:
            self.work = WorkScreen(self, desk, player, self._keys)
            await self.push_screen(self.work)

    async def _converse(self, conversation: Awaitable[object]) -> None:
        try:
            with self._refusals():
                await conversation
            if self.return_code is None:
                self.work.redraw()
        except Exception as error:
            self._handle_exception(error)
        finally:
            self._settled.set()

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            try:
                yield
            except Stale:
                if (side := self.work.desk.side) and side.lost and not self.work.box.dialog:
                    self.work.go_on(play=False)
                raise
        except (CorpusError, OSError) as error:
            self.work.say(str(error), refusal=True)

    def _fatal_error(self) -> None:
        """Textual's own traceback shows every local variable, and those hold names."""
        from rich.traceback import Traceback

        self.panic(Traceback(show_locals=False))
