"""Runs `corpus study listen`: plays pairs of voices to a listener. It never shows whether an answer was right."""

import time
from dataclasses import dataclass, field

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.geometry import clamp
from textual.widgets import Static

from corpus.audio.playback import Cue, Player, Playing
from corpus.errors import CorpusError
from corpus.studies.listening.session import ListenerSession
from corpus.tui.app import ThemedApp
from corpus.tui.theme import FAINT, GOOD, MUTED, TEXT, VOICE
from corpus.tui.widgets.lines import draw_bar

_TICK_SECONDS = 0.05
_WIDTH = 51
_SOUNDS = {"audio": "Both voices", "first": "First voice", "second": "Second voice"}
_STEPS = {"left": -1, "right": 1, "down": -10, "up": 10}
_CHOICES = {"s": "same", "d": "different"}


@dataclass(frozen=True)
class Question:
    """It can be answered once `sound` has been heard to its end. `ends` label a scale from 0 to 100."""

    name: str
    sound: str
    text: str
    ends: tuple[str, str] | None = None


QUESTIONS = {
    "same-different": (Question("answer", "audio", "Is it the same speaker, or two different speakers?"),),
    # In the order of Hughes et al.: typicality is rated before the second voice is heard.
    "ratings": (
        Question("typicality", "first", "How typical is this voice, for its accent?", ("unusual", "typical")),
        Question("similarity", "second", "How similar are the two voices?", ("unlike", "alike")),
        Question("sameness", "second", "Are they the same speaker?", ("surely not", "surely")),
    ),
}


@dataclass
class Turn:
    """The pair in hand. `rating` starts empty, so that no position of the marker suggests an answer."""

    pair: str
    began: float = field(default_factory=time.monotonic)
    responses: dict[str, object] = field(default_factory=dict)
    heard: set[str] = field(default_factory=set)
    plays: int = 0
    rating: int | None = None
    typing: bool = False

    def rate(self, key: str) -> None:
        """Changes the rating by an arrow, a digit or backspace. Digits in a row make one number."""
        if key in _STEPS:
            self.rating = 50 if self.rating is None else clamp(self.rating + _STEPS[key], 0, 100)
            self.typing = False
        elif key == "backspace":
            self.rating = self.rating // 10 if self.rating and self.rating >= 10 else None
            self.typing = True
        elif key.isascii() and key.isdigit():
            longer = 10 * (self.rating or 0) + int(key)
            self.rating = longer if self.typing and longer <= 100 else int(key)
            self.typing = True


class ListenApp(ThemedApp):
    """Asks the test's questions about one pair after another."""

    TITLE = "corpus study listen"
    CSS_PATH = "listening_study.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [("q", "quit")]  # noqa: RUF012

    def __init__(self, session: ListenerSession, player: Player) -> None:
        super().__init__()
        self.session = session
        self.player = player
        self.questions = QUESTIONS[session.test.task]
        self.turn: Turn | None = None
        self.playing: tuple[str, Playing] | None = None
        self.message = ""

    @property
    def question(self) -> Question:
        return self.questions[len(self.turn.responses) if self.turn else 0]

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        with Vertical(id="middle"):
            yield Static(id="card")
            yield Static(id="message")
        yield Static(id="hints")

    def on_mount(self) -> None:
        self.set_interval(_TICK_SECONDS, self.follow)
        self._redraw()

    def on_key(self, event: events.Key) -> None:
        self.follow()
        self.message = ""
        try:
            self._press(event.key.casefold())
        except (CorpusError, OSError) as error:
            self.message = str(error)
        self._redraw()

    def follow(self) -> None:
        """Notes a sound's end. Only the device's taking of samples counts as hearing."""
        if not (self.is_running and self.playing and self.turn):  # A tick can outlast the screen.
            return
        sound, playing = self.playing
        if playing.finished:
            self.turn.heard.add(sound)
            self.playing = None
            self.message = ""
        elif self.player.stalled:
            self.playing = None
            self.message = "The sound device stopped. Press space to play again."
        self._redraw()

    def _press(self, key: str) -> None:
        if self.turn is None:
            if key in ("enter", "space") and self.session.pair:
                self._begin_turn()
            elif key in ("enter", "space"):
                self.exit()
        elif key == "space":
            self._play(self.turn, self.question.sound)
        elif not self.question.ends:
            if key in _CHOICES:
                self._respond(self.turn, _CHOICES[key])
        elif key == "f":
            self._play(self.turn, "first")
        elif key == "enter":
            self._respond(self.turn, self.turn.rating)
        else:
            self.turn.rate(key)

    def _respond(self, turn: Turn, response: object) -> None:
        question = self.question
        if question.sound not in turn.heard:
            self.message = (
                "Listen to the end first." if self.playing else "Press space, and listen to the end."
            )
        elif response is None:
            self.message = "Type a number from 0 to 100, or use the arrows."
        elif question is self.questions[-1]:
            responses = turn.responses | {question.name: response}
            self.session.answer(responses, turn.plays, time.monotonic() - turn.began)
            self._begin_turn()
        else:
            turn.responses[question.name] = response
            turn.rating = None
            if self.question.sound != question.sound:
                self._play(turn, self.question.sound)

    def _begin_turn(self) -> None:
        self.player.stop()
        self.playing = None
        self.turn = Turn(self.session.pair) if self.session.pair else None
        if self.turn:
            self._play(self.turn, self.question.sound)

    def _play(self, turn: Turn, sound: str) -> None:
        self.playing = sound, self.player.play(Cue.whole(*self.session.test.read_sound(turn.pair, sound)))
        turn.plays += 1

    def _redraw(self) -> None:
        answered, pairs = self.session.answered, len(self.session.pairs)
        done = draw_bar(answered / pairs, GOOD, 20)
        parts = {
            "#heading": Text.assemble(
                (self.session.listener, "bold"), "   ", done, f"  {answered} of {pairs}"
            ),
            "#card": self._draw_turn(self.turn) if self.turn else self._draw_greeting(),
            "#message": Text(self.message),
            "#hints": self._draw_hints(),
        }
        for selector, text in parts.items():
            self.query_one(selector, Static).update(text)

    def _draw_greeting(self) -> Text:
        if not self.session.pair:
            return Text.assemble(
                ("That was the last pair. Thank you.", "bold"), "\n\nYour answers are saved."
            )
        task = "rate them from 0 to 100" if self.question.ends else "say whether one person speaks in both"
        return Text.assemble(
            ("Put on your headphones.", "bold"),
            f"\n\nYou will hear pairs of recordings. Listen to the end, and {task}. "
            "You may listen again, and stop at any time.\n\n",
            _draw_keys({"enter": "go on" if self.session.answered else "begin"}),
        )

    def _draw_turn(self, turn: Turn) -> Text:
        lines = []
        for sound in dict.fromkeys(question.sound for question in self.questions):
            share, state = (1.0, " heard") if sound in turn.heard else (0.0, "")
            if self.playing and self.playing[0] == sound:
                share, state = self.playing[1].frame / self.playing[1].cue.frames, " playing"
            bar = draw_bar(share, VOICE, _WIDTH - 21)
            lines.append(Text.assemble(f"{_SOUNDS[sound]:<13}", bar, (state, MUTED)))
        lines += [Text(), Text(self.question.text, "bold"), Text()]
        if self.question.ends:
            lines += _draw_scale(turn.rating, *self.question.ends)
        else:
            lines.append(_draw_keys({"s": "same speaker", "d": "different speakers"}))
        return Text("\n").join(lines)

    def _draw_hints(self) -> Text:
        hints = {"space": "play again"} if self.turn else {}
        if self.turn and self.question.ends:
            if self.turn.responses:
                hints["f"] = "first voice"
            hints |= {"0-9 ←→↑↓": "rate", "enter": "confirm"}
        return _draw_keys(hints | {"q": "stop"})


def _draw_scale(rating: int | None, low: str, high: str) -> list[Text]:
    track = Text("─" * _WIDTH, FAINT)
    number = Text()
    if rating is not None:
        place = round(rating / 100 * (_WIDTH - 1))
        track = Text.assemble(("━" * place + "●", VOICE), track[place + 1 :])
        number = Text(" " * clamp(place - 1, 0, _WIDTH - 3) + str(rating), f"bold {TEXT}")
    return [number, track, Text(f"0 {low}".ljust(_WIDTH - len(high) - 4) + f"{high} 100", MUTED)]


def _draw_keys(meanings: dict[str, str]) -> Text:
    keys = [Text.assemble((key, f"bold {VOICE}"), f" {meaning}") for key, meaning in meanings.items()]
    return Text("   ").join(keys)
