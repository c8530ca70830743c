"""The screen of a listening test. It never shows whether an answer was right."""

import time
from dataclasses import dataclass, field

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.widgets import Static

from corpus.audio.playback import Cue, Player, Playing
from corpus.errors import CorpusError
from corpus.studies.listening.session import ListenerSession
from corpus.tui.palette import FAINT, GOOD, MUTED, TEXT, THEME, VOICE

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


class ListenApp(App[None]):
    CSS_PATH = "listen.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding("q,ctrl+c", "quit", show=False)]  # noqa: RUF012

    def __init__(self, sitting: ListenerSession, player: Player) -> None:
        super().__init__()
        self.sitting, self.player, self.questions = sitting, player, QUESTIONS[sitting.test.task]
        self.turn: Turn | None = None
        self.playing: tuple[str, Playing] | None = None
        self.title, self.message = "corpus study listen", ""
        self.register_theme(THEME)
        self.theme = THEME.name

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
        self.set_interval(0.05, self.follow)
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
        if not (self.is_running and self.playing and self.turn):  # a tick can outlast the screen
            return
        sound, playing = self.playing
        if playing.finished:
            self.turn.heard.add(sound)
            self.playing, self.message = None, ""
        elif self.player.stalled:
            self.playing, self.message = None, "The sound device stopped. Press space to play again."
        self._redraw()

    def _press(self, key: str) -> None:
        if self.turn is None:
            if key in ("enter", "space"):
                self._next() if self.sitting.pair else self.exit()
        elif key == "space":
            self._play(self.turn, self.question.sound)
        elif key == "f" and self.question.ends:
            self._play(self.turn, "first")
        elif not self.question.ends:
            if key in _CHOICES:
                self._respond(self.turn, _CHOICES[key])
        elif key == "enter":
            self._respond(self.turn, self.turn.rating)
        else:
            _rate(self.turn, key)

    def _respond(self, turn: Turn, response: object) -> None:
        question = self.question
        if question.sound not in turn.heard:
            self.message = (
                "Listen to the end first." if self.playing else "Press space, and listen to the end."
            )
        elif response is None:
            self.message = "Type a number from 0 to 100, or use the arrows."
        elif question is self.questions[-1]:
            self.sitting.answer(
                turn.responses | {question.name: response}, turn.plays, time.monotonic() - turn.began
            )
            self._next()
        else:
            turn.responses[question.name], turn.rating, turn.typing = response, None, False
            if self.question.sound != question.sound:
                self._play(turn, self.question.sound)

    def _next(self) -> None:
        self.player.stop()
        self.playing, self.turn = None, Turn(pair) if (pair := self.sitting.pair) else None
        if self.turn:
            self._play(self.turn, self.question.sound)

    def _play(self, turn: Turn, sound: str) -> None:
        self.playing = sound, self.player.play(Cue.whole(*self.sitting.test.sound(turn.pair, sound)))
        turn.plays += 1

    def _redraw(self) -> None:
        sitting = self.sitting
        done = _bar(sitting.answered / len(sitting.pairs), GOOD, 20)
        heading = Text.assemble(
            (sitting.listener, "bold"), "   ", done, f"  {sitting.answered} of {len(sitting.pairs)}"
        )
        parts = {
            "heading": heading,
            "card": self._card(),
            "message": Text(self.message),
            "hints": self._hints(),
        }
        for name, text in parts.items():
            self.query_one(f"#{name}", Static).update(text)

    def _card(self) -> Text:
        if self.turn is None and not self.sitting.pair:
            return Text.assemble(
                ("That was the last pair. Thank you.", "bold"), "\n\nYour answers are saved."
            )
        if self.turn is None:
            task = (
                "rate them from 0 to 100" if self.question.ends else "say whether one person speaks in both"
            )
            return Text.assemble(
                ("Put on your headphones.", "bold"),
                f"\n\nYou will hear pairs of recordings. Listen to the end, and {task}. "
                "You may listen again, and stop at any time.\n\n",
                _keys({"enter": "go on" if self.sitting.answered else "begin"}),
            )
        lines = []
        for sound in dict.fromkeys(question.sound for question in self.questions):
            share, state = float(sound in self.turn.heard), "heard" * (sound in self.turn.heard)
            if self.playing and self.playing[0] == sound:
                share, state = self.playing[1].frame / self.playing[1].cue.frames, "playing"
            lines.append(
                Text.assemble(f"{_SOUNDS[sound]:<13}", _bar(share, VOICE, _WIDTH - 21), (f" {state}", MUTED))
            )
        lines += [Text(), Text(self.question.text, "bold"), Text()]
        ends = self.question.ends
        lines += (
            _scale(self.turn.rating, *ends)
            if ends
            else [_keys({"s": "same speaker", "d": "different speakers"})]
        )
        return Text("\n").join(lines)

    def _hints(self) -> Text:
        hints = {"space": "play again"} if self.turn else {}
        if self.turn and self.question.ends:
            hints |= {"f": "first voice"} if self.turn.responses else {}
            hints |= {"0-9 ←→↑↓": "rate", "enter": "confirm"}
        return _keys(hints | {"q": "stop"})


def _rate(turn: Turn, key: str) -> None:
    if key in _STEPS:
        turn.rating, turn.typing = (
            50 if turn.rating is None else min(max(turn.rating + _STEPS[key], 0), 100),
            False,
        )
    elif key == "backspace":
        turn.rating, turn.typing = (turn.rating or 0) // 10 or None, True
    elif key.isascii() and key.isdigit():
        longer = 10 * (turn.rating or 0) + int(key)
        turn.rating, turn.typing = longer if turn.typing and longer <= 100 else int(key), True


def _scale(rating: int | None, low: str, high: str) -> list[Text]:
    track, number = Text("─" * _WIDTH, FAINT), Text()
    if rating is not None:
        place = round(rating / 100 * (_WIDTH - 1))
        track = Text.assemble(("━" * place + "●", VOICE), track[place + 1 :])
        number = Text(" " * min(max(place - 1, 0), _WIDTH - 3) + str(rating), f"bold {TEXT}")
    return [number, track, Text(f"0 {low}".ljust(_WIDTH - len(high) - 4) + f"{high} 100", MUTED)]


def _bar(share: float, colour: str, width: int) -> Text:
    filled = round(min(share, 1) * width)
    return Text.assemble(("━" * filled, colour), ("─" * (width - filled), FAINT))


def _keys(meanings: dict[str, str]) -> Text:
    return Text("   ").join(
        Text.assemble((key, f"bold {VOICE}"), f" {meaning}") for key, meaning in meanings.items()
    )
