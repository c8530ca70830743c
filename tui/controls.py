"""The commands that listen and mark. Each method is named after its command."""

from collections.abc import Callable

from corpus.annotation.marking import Edge, Marking
from corpus.annotation.player import GAINS_DB, PARTIES, SPEEDS, SidePlayer
from corpus.audio.spans import Range, SpanKind, subtract
from corpus.errors import NotAllowed
from corpus.tui.lines import clock
from corpus.tui.scope import Scope

_NUDGE_SECONDS = 0.05
_AROUND_SECONDS = 0.7


class Controls:
    def __init__(
        self, listening: SidePlayer, marking: Marking, scope: Scope, say: Callable[[str], None]
    ) -> None:
        self._listening, self._marking, self._scope, self._say = listening, marking, scope, say
        self._side = listening.side

    def play(self) -> None:
        if self._listening.mode in (None, "excerpt"):
            self._listening.pause()
            self._listening.play()
        else:
            self._listening.pause()

    def back(self) -> None:
        self._listening.step(-self._stride())

    def forward(self) -> None:
        self._listening.step(self._stride())

    def far_back(self) -> None:
        self._listening.step(-10 * self._side.rate)

    def far_forward(self) -> None:
        self._listening.step(10 * self._side.rate)

    def fine_back(self) -> None:
        self._listening.step(-self._scope.view.scale)

    def fine_forward(self) -> None:
        self._listening.step(self._scope.view.scale)

    def to_start(self) -> None:
        self._listening.seek(0)

    def to_end(self) -> None:
        self._listening.seek(self._side.length)

    def zoom_in(self) -> None:
        self._scope.zoom(0.5, self._listening.position)

    def zoom_out(self) -> None:
        self._scope.zoom(2, self._listening.position)

    def faster(self) -> None:
        self._set_speed(
            min((speed for speed in SPEEDS if speed > self._side.visit.speed), default=SPEEDS[-1])
        )

    def slower(self) -> None:
        self._set_speed(max((speed for speed in SPEEDS if speed < self._side.visit.speed), default=SPEEDS[0]))

    def louder(self) -> None:
        self._listening.gain_db = min(self._listening.gain_db + GAINS_DB.step, GAINS_DB[-1])
        self._listening.resume()

    def softer(self) -> None:
        self._listening.gain_db = max(self._listening.gain_db - GAINS_DB.step, GAINS_DB[0])
        self._listening.resume()

    def party(self) -> None:
        if not self._side.other_tracks:
            raise NotAllowed("This recording has no other side to play.")
        self._listening.party = PARTIES[(PARTIES.index(self._listening.party) + 1) % len(PARTIES)]
        self._listening.resume()

    def skip(self) -> None:
        self._listening.skipping = not self._listening.skipping
        self._listening.resume()

    def released(self) -> None:
        if self._side.corpus.sealed:
            raise NotAllowed("This corpus is sealed: only its anonymised audio is left.")
        self._listening.released = not self._listening.released
        self._listening.resume()

    def unheard(self) -> None:
        self._listening.play_unheard()
        if not self._side.unheard:
            self._say("You have heard all of this side.")

    def select_start(self) -> None:
        self._marking.set_edge("start")
        self._tell_selection()

    def select_end(self) -> None:
        self._marking.set_edge("end")
        self._tell_selection()

    def deselect(self) -> None:
        self._marking.clear()
        if self._listening.mode in ("loop", "excerpt", "comparing"):
            self._listening.pause()

    def play_target(self) -> None:
        self._listening.play_excerpt(*self._marking.target())

    def loop(self) -> None:
        if self._listening.mode == "loop":
            self._listening.pause()
        else:
            self._listening.play_excerpt(*self._marking.target(), loop=True)

    def next_span(self) -> None:
        self._visit(self._marking.choose_next().range)

    def previous_span(self) -> None:
        self._visit(self._marking.choose_next(backward=True).range)

    def span(self, start: str) -> None:
        self._marking.choose_at(int(start))
        self._visit(self._marking.target())

    def start_earlier(self) -> None:
        self._nudge("start", -1)

    def start_later(self) -> None:
        self._nudge("start", 1)

    def end_earlier(self) -> None:
        self._nudge("end", -1)

    def end_later(self) -> None:
        self._nudge("end", 1)

    def widen_start(self) -> None:
        self._hear_edge("start", self._marking.widen("start"))

    def widen_end(self) -> None:
        self._hear_edge("end", self._marking.widen("end"))

    def mark(self, kind: SpanKind, stretches: list[Range]) -> None:
        self._marking.mark(kind, *stretches)
        self._say(f"{'Zeroed' if kind == 'anonymise' else 'Excluded'} {self.times(*stretches)}.")
        if self._listening.mode == "loop":
            self._listening.pause()
        self._replay()

    def unmark(self) -> None:
        zeroed = self._side.recording.anonymised
        self._marking.remove()
        self._took_back("Removed.", zeroed)

    def undo(self) -> None:
        zeroed = self._side.recording.anonymised
        self._took_back(f"Undid a change to the {self._side.undo()}.", zeroed)

    def redo(self) -> None:
        zeroed = self._side.recording.anonymised
        self._took_back(f"Redid a change to the {self._side.redo()}.", zeroed)

    def times(self, *stretches: Range) -> str:
        seconds = ((start / self._side.rate, end / self._side.rate) for start, end in stretches)
        return " and ".join(f"{clock(a, 2)} to {clock(b, 2)} ({b - a:.2f} s)" for a, b in seconds)

    def _took_back(self, message: str, zeroed: list[Range]) -> None:
        """The span may be out of sight, and a stray key must not uncover a name unnoticed."""
        if uncovered := subtract(zeroed, self._side.recording.anonymised):
            message += f" No longer zeroed: {self.times(*uncovered)}."
        self._say(message)
        self._replay()

    def _stride(self) -> int:
        return min(2 * self._side.rate, 16 * self._scope.view.scale)

    def _set_speed(self, speed: float) -> None:
        self._side.visit.speed = speed
        self._listening.resume()

    def _tell_selection(self) -> None:
        if (selection := self._marking.selection) and selection[0] < selection[1]:
            self._say(f"Selected {self.times(selection)}.")

    def _replay(self) -> None:
        """What is playing as released must follow the spans."""
        if self._listening.released:
            self._listening.resume()

    def _visit(self, stretch: Range) -> None:
        self._listening.seek(stretch[0])
        self._scope.reveal(stretch)
        self._say(self.times(stretch))
        self._audition(stretch[0] - self._around(), stretch[1] + self._around())

    def _nudge(self, edge: Edge, direction: int) -> None:
        step = min(round(_NUDGE_SECONDS * self._side.rate), self._scope.view.scale)
        self._hear_edge(edge, self._marking.nudge(edge, direction * step))

    def _hear_edge(self, edge: Edge, place: int) -> None:
        """What is left just outside it, where the beginning or the end of a name would be."""
        self._say(self.times(self._marking.target()))
        self._scope.reveal((place, place))
        if self._listening.mode == "loop":
            self._listening.play_excerpt(*self._marking.target(), loop=True)
        else:
            self._audition(
                *((place - self._around(), place) if edge == "start" else (place, place + self._around()))
            )

    def _around(self) -> int:
        return round(_AROUND_SECONDS * self._side.rate)

    def _audition(self, start: int, end: int) -> None:
        """It does not interrupt a listen through."""
        if self._listening.mode in ("through", "unheard"):
            self._replay()
        elif not self._listening.problem:
            self._listening.play_excerpt(start, end)
