import asyncio
import re

import pytest

from corpus.annotation.session import Session
from corpus.tui.app import AnnotatorApp
from corpus.tui.bindings import COMMANDS, Keymap
from tests.annotating import change_settings
from tests.builders import new_corpus
from tests.sound import WoundOutput


class User:
    """Someone at the terminal. Each step presses the keys that they would, through Textual's Pilot."""

    def __init__(self, pilot, output):
        self.pilot = pilot
        self.app = pilot.app
        self.output = output

    @property
    def side(self):
        return self.app.side_screen.side

    @property
    def screen(self):
        # Textual's public screenshot is an SVG, from which the rows cannot be read back.
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def prose(self):
        """The screen's text without its line breaks and borders."""
        return " ".join(self.screen.replace("│", " ").split())

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.wait()

    async def wait(self):
        await self.app.wait_until_ready()
        await self.pilot.pause()

    async def do(self, *commands):
        """Presses the default key of each command, named as in keys.toml."""
        await self.press(*(COMMANDS[command].key.split(",")[0] for command in commands))

    async def click(self, text, times=1):
        """Clicks on the last place where the screen shows this."""
        y, row = [(y, row) for y, row in enumerate(self.screen.split("\n")) if text in row][-1]
        await self.pilot.click(offset=(row.index(text), y), times=times)
        await self.wait()

    async def listen(self, seconds=10):
        """Lets time pass at the sound device, and gives what was played."""
        played = self.output.wind(seconds)
        self.app.side_screen.tick()
        await self.wait()
        return played

    async def play(self, seconds=10):
        await self.do("play")
        return await self.listen(seconds)

    async def type(self, text):
        await self.press(*text)

    async def confirm(self):
        await self.press("enter")

    async def go_back(self):
        await self.press("escape")

    async def move_down(self):
        await self.press("down")

    async def answer(self, text):
        """Replaces what is on the dialog's line with this, and confirms."""
        await self.press("ctrl+u", *text, "enter")

    async def choose(self, option):
        """Presses the key that the screen shows beside this option."""
        await self.press(re.search(rf"(\w)  {option}", self.screen)[1])

    async def use(self, hint):
        """Presses the key that the dialog's last line gives for this, such as `rename`."""
        await self.press(re.search(rf"(\w+) {hint}", self.screen.split("\n")[-2])[1])

    async def attribute(self, name):
        await self.do("speaker")
        await self.answer(name)

    async def create_speaker(self, name, sex):
        await self.attribute(name)
        await self.choose(sex)

    async def raise_label(self, field):
        """Gives the field its next value."""
        await self.do("labels")
        await self.press(field[0], "right")
        await self.confirm()

    async def find(self, text):
        await self.do("find")
        await self.answer(text)


@pytest.fixture
def lab(tmp_path):
    with new_corpus(tmp_path / "lab") as corpus:
        yield change_settings(corpus)


@pytest.fixture
def at_terminal(monkeypatch):
    """`@at_terminal(corpus)` over `async def journey(user)` runs it at once."""
    # Time passes at the test's sound device only in `listen`, so a slow journey must not look like a stall.
    monkeypatch.setattr("corpus.audio.playback._STALLED_SECONDS", float("inf"))

    def at_terminal(corpus, stage="annotate", size=(80, 24), output=None, keymap=None, conditions=()):
        async def run(journey):
            speakers = output or WoundOutput()
            with Session(corpus, stage, conditions) as session:
                app = AnnotatorApp(lambda: session, keymap or Keymap(), speakers)
                async with app.run_test(size=size) as pilot:
                    user = User(pilot, speakers)
                    await user.wait()
                    await journey(user)

        return lambda journey: asyncio.run(run(journey))

    return at_terminal
