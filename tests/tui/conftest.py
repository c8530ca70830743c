import asyncio

import pytest

from corpus.annotation.session import Session
from corpus.audio.playback import Player
from corpus.tui.app import DeskApp
from tests.builders import new_corpus
from tests.desks import settle
from tests.sound import WoundOutput


class User:
    """Someone at the desk, through Textual's Pilot."""

    def __init__(self, pilot, output):
        self.pilot, self.app, self.output = pilot, pilot.app, output

    @property
    def side(self):
        return self.app.work.desk.side

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()

    async def type(self, text):
        await self.press(*text)

    async def click(self, text):
        """On the last place where the screen shows this."""
        y, row = [(y, row) for y, row in enumerate(self.screen.split("\n")) if text in row][-1]
        await self.pilot.click(offset=(row.index(text), y))
        await self.settle()

    async def listen(self, seconds=10):
        """Lets time pass at the sound device."""
        played = self.output.wind(seconds)
        self.app.work.tick()
        await self.settle()
        return played

    async def settle(self):
        await self.app.settled()
        await self.pilot.pause()


@pytest.fixture
def lab(tmp_path):
    with new_corpus(tmp_path / "lab") as corpus:
        yield settle(corpus)


@pytest.fixture
def sit():
    """`@sit(corpus)` over `async def journey(user)` runs it at once."""

    def sit(corpus, stage="annotate", size=(80, 24), output=None, keymap=None, conditions=()):
        async def run(journey):
            speakers = output or WoundOutput()
            with Session(corpus, stage, conditions) as desk:
                async with DeskApp(lambda: (desk, Player(speakers)), keymap).run_test(size=size) as pilot:
                    await (user := User(pilot, speakers)).settle()
                    await journey(user)

        return lambda journey: asyncio.run(run(journey))

    return sit
