"""Runs `corpus annotate` and `corpus verify`: opens the corpus, and carries out keys one at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events
from textual.actions import ActionParseResult
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.screen import Screen
from textual.widgets import Static

from corpus.errors import CorpusError
from corpus.tui.bindings import COMMANDS, Keymap
from corpus.tui.screens.dialogs import Dialog
from corpus.tui.theme import THEME

if TYPE_CHECKING:
    from corpus.annotation.session import Session
    from corpus.audio.playback import Output
    from corpus.tui.screens.side import SideScreen


class ThemedApp(App[Exception]):
    """What every terminal application here shares: the colours, and tracebacks that give nothing away."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(self) -> None:
        super().__init__()
        self.animation_level = "none"
        self.register_theme(THEME)
        self.theme = THEME.name

    def _fatal_error(self) -> None:
        """Textual's own traceback shows local variables, which hold names. It has no public way to stop that."""
        from rich.traceback import Traceback

        self.panic(Traceback(show_locals=False))


class AnnotatorApp(ThemedApp):
    """A key waits until the one before it has had its effect, so that typing ahead lands where it was meant.

    It paints before it calls `open_session`. If that refuses, the refusal is the application's result.
    """

    TITLE = "corpus"
    CSS_PATH = ["screens/side.tcss", "screens/dialogs.tcss", "widgets/panels.tcss"]  # noqa: RUF012
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-low"), (36, "-high")]  # noqa: RUF012

    side_screen: "SideScreen"

    def __init__(
        self, open_session: "Callable[[], Session]", keymap: Keymap, output: "Output | None" = None
    ) -> None:
        super().__init__()
        self._sound_output = output
        self._open_session = open_session
        self._users_keys = keymap
        self._typed: asyncio.Queue[events.Event] = asyncio.Queue()
        self._actions: dict[str, DOMNode] = {}
        self._ready_for_key = asyncio.Event()  # Clear while a command runs, unless it waits for an answer.

    def compose(self) -> ComposeResult:
        yield Static("Opening the corpus…", id="opening")

    def on_mount(self) -> None:
        self.set_keymap(self._users_keys.to_textual())
        self.screen.call_after_refresh(self.run_worker, self._open)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._typed.put_nowait(event)
        else:
            await super().on_event(event)

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        """Runs what a key, a click or the palette asks for, and shows a refusal where the user is looking."""
        run = partial(super().run_action, action, default_namespace, namespaces or self._actions)
        if isinstance(default_namespace, Dialog):
            return await default_namespace.attempt(run)
        if str(action).partition(".")[0] not in self._actions:
            return await run()
        await self._ready_for_key.wait()
        if self.side_screen.is_active:  # The second of two clicks may find a dialog open.
            self._ready_for_key.clear()
            self.run_worker(self._run_command(run))  # Only a worker can wait for a dialog.
            await self._ready_for_key.wait()
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "command_palette"  # Our own binding opens it, and never over a dialog.

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Fills the palette. Textual's own commands are left out: its screenshot would write names to a file."""
        for command, binding in COMMANDS.items():
            if command != "palette":
                keys = f"{self._users_keys.show(command)}  ({command})"
                yield SystemCommand(binding.description, keys, partial(self.run_action, binding.action))

    async def wait_until_ready(self) -> None:
        """Returns when every key so far has had its effect."""
        await self._typed.join()
        await self._ready_for_key.wait()

    async def _open(self) -> None:
        # These load the library, which takes several times as long as the first paint.
        from corpus.tui.screens import browsing, finishing, labels, side, sound, speakers

        try:
            session = self._open_session()
        except (CorpusError, OSError) as error:
            self.exit(error, return_code=1)
            return
        self.side_screen = side.SideScreen(session, self._sound_output, self._users_keys, self._ready_for_key)
        self._actions = {
            "sound": sound.SoundActions(self.side_screen),
            "spans": sound.SpanActions(self.side_screen),
            "speakers": speakers.SpeakerActions(self.side_screen),
            "labels": labels.LabelActions(self.side_screen),
            "finishing": finishing.FinishingActions(self.side_screen),
            "browsing": browsing.BrowsingActions(self.side_screen),
        }
        await self.push_screen(self.side_screen)
        self._ready_for_key.set()
        while self.return_code is None:
            await self._deliver(await self._typed.get())
            self._typed.task_done()

    async def _deliver(self, key: events.Event) -> None:
        """Hands a key to Textual, and follows it up through the widgets until the last one has handled it."""
        await self._ready_for_key.wait()
        receivers = (self.focused or self.screen).ancestors_with_self
        await super().on_event(key)
        for receiver in receivers:
            await _wait_for_messages(receiver)

    async def _run_command(self, run: Callable[[], Awaitable[bool]]) -> None:
        self.side_screen.say("")
        with self.side_screen.show_refusals():
            await run()
        if not self.side_screen.is_active:  # The palette is opening.
            await _wait_for_messages(self.screen)
        self._ready_for_key.set()


async def _wait_for_messages(node: DOMNode) -> None:
    """Returns when a widget has handled every message that it has been sent so far."""
    handled = asyncio.Event()
    if node.call_later(handled.set):
        await handled.wait()
