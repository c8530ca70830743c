"""Carries out the commands that play the open side, and those that select and mark stretches of it."""

from textual.geometry import clamp

from corpus.annotation.marking import Edge, Marking
from corpus.annotation.player import GAINS_DB, PARTIES, SPEEDS
from corpus.audio.spans import Range, SpanKind, subtract
from corpus.errors import NotAllowed
from corpus.tui.screens.dialogs import Choice
from corpus.tui.screens.side import Actions
from corpus.tui.widgets.lines import format_time

_STEP_SECONDS = 2
_STEP_COLUMNS = 16
_NUDGE_SECONDS = 0.05
_CONTEXT_SECONDS = 0.7  # played outside a span, where a piece of the name would be left


class SoundActions(Actions):
    """Plays, moves the playhead, zooms, and changes how the side is played."""

    def action_play(self) -> None:
        was_playing = self.player.mode not in (None, "excerpt")
        self.player.pause()
        if not was_playing:
            self.player.play()

    def action_play_unheard(self) -> None:
        self.player.play_unheard()
        if not self.side.unheard:
            self.ui.say("You have heard all of this side.")

    def action_step(self, direction: int) -> None:
        samples = min(_STEP_SECONDS * self.side.rate, _STEP_COLUMNS * self.ui.waveform.view.scale)
        self.player.step(direction * samples)

    def action_step_seconds(self, seconds: int) -> None:
        self.player.step(seconds * self.side.rate)

    def action_step_columns(self, columns: int) -> None:
        self.player.step(columns * self.ui.waveform.view.scale)

    def action_seek(self, sample: int) -> None:
        self.player.seek(sample)

    def action_seek_end(self) -> None:
        self.player.seek(self.side.length)

    def action_zoom(self, factor: float, around: int | None = None) -> None:
        self.ui.waveform.zoom(factor, self.player.position if around is None else around)

    def action_speed_up(self) -> None:
        visit = self.side.visit
        visit.speed = min((speed for speed in SPEEDS if speed > visit.speed), default=SPEEDS[-1])
        self.player.resume()

    def action_slow_down(self) -> None:
        visit = self.side.visit
        visit.speed = max((speed for speed in SPEEDS if speed < visit.speed), default=SPEEDS[0])
        self.player.resume()

    def action_change_gain(self, steps: int) -> None:
        self.player.gain_db = clamp(self.player.gain_db + steps * GAINS_DB.step, GAINS_DB[0], GAINS_DB[-1])
        self.player.resume()

    def action_switch_party(self) -> None:
        if not self.side.other_tracks:
            raise NotAllowed("This recording has no other side to play.")
        self.player.party = PARTIES[(PARTIES.index(self.player.party) + 1) % len(PARTIES)]
        self.player.resume()

    def action_toggle_skipping(self) -> None:
        self.player.skipping = not self.player.skipping
        self.player.resume()

    def action_toggle_released(self) -> None:
        if self.corpus.sealed:
            raise NotAllowed("This corpus is sealed: only its anonymised audio is left.")
        self.player.released = not self.player.released
        self.player.resume()


class SpanActions(Actions):
    """Selects and marks. A command's target is the selection or, without one, the chosen span."""

    @property
    def marking(self) -> Marking:
        return self.ui.marking

    async def action_zero(self) -> None:
        stretches = self.marking.choose_stretches()
        if self.corpus.sealed:
            self.player.pause()
            text = f"The corpus is sealed, so {self._describe(*stretches)} will be gone for good, on every channel."
            if await self.ui.ask(Choice("Zero", text, {"n": "Leave it", "y": "Zero it"})) != "y":
                self.marking.select(*stretches[-1])
                return
        self._mark("anonymise", "Zeroed", stretches)

    def action_exclude(self) -> None:
        self._mark("exclude", "Excluded", self.marking.choose_stretches())

    def action_set_edge(self, edge: Edge) -> None:
        self.marking.set_edge(edge)
        selection = self.marking.selection
        if selection and selection[0] < selection[1]:
            self.ui.say(f"Selected {self._describe(selection)}.")

    def action_select(self, start: int, end: int) -> None:
        self.marking.select(start, end)

    def action_deselect(self) -> None:
        self.marking.clear()
        if self.player.mode in ("loop", "excerpt", "comparing"):
            self.player.pause()

    def action_point_at(self, sample: int) -> None:
        """Moves the playhead to the column that starts at `sample`, and chooses the span that is there."""
        self.marking.choose_at(sample + self.ui.waveform.view.scale // 2)
        self.player.seek(sample)

    def action_play(self) -> None:
        self.player.play_excerpt(*self.marking.get_target())

    def action_loop(self) -> None:
        if self.player.mode == "loop":
            self.player.pause()
        else:
            self.player.play_excerpt(*self.marking.get_target(), loop=True)

    def action_visit(self, sample: int) -> None:
        self.marking.choose_at(sample)
        self._visit(*self.marking.get_target())

    def action_visit_span(self, direction: int) -> None:
        self._visit(*self.marking.choose_next(backward=direction < 0).range)

    def action_nudge(self, edge: Edge, direction: int) -> None:
        samples = min(round(_NUDGE_SECONDS * self.side.rate), self.ui.waveform.view.scale)
        self._play_outside(edge, self.marking.nudge(edge, direction * samples))

    def action_widen(self, edge: Edge) -> None:
        self._play_outside(edge, self.marking.widen(edge))

    def action_remove(self) -> None:
        zeroed = self.side.recording.anonymised
        self.marking.remove()
        self._tell_uncovered("Removed.", zeroed)

    def action_undo(self) -> None:
        zeroed = self.side.recording.anonymised
        changed = self.side.undo()
        self._tell_uncovered(f"Undid a change to the {changed}.", zeroed)

    def action_redo(self) -> None:
        zeroed = self.side.recording.anonymised
        changed = self.side.redo()
        self._tell_uncovered(f"Redid a change to the {changed}.", zeroed)

    def _mark(self, kind: SpanKind, verb: str, stretches: list[Range]) -> None:
        self.marking.mark(kind, *stretches)
        self.ui.say(f"{verb} {self._describe(*stretches)}.")
        if self.player.mode == "loop":
            self.player.pause()
        self._follow_spans()

    def _tell_uncovered(self, message: str, zeroed_before: list[Range]) -> None:
        """Says what is no longer zeroed. It may be out of sight, and a stray key must not uncover a name unnoticed."""
        uncovered = subtract(zeroed_before, self.side.recording.anonymised)
        if uncovered:
            message += f" No longer zeroed: {self._describe(*uncovered)}."
        self.ui.say(message)
        self._follow_spans()

    def _follow_spans(self) -> None:
        """Makes what is playing as released follow a change to the spans."""
        if self.player.released:
            self.player.resume()

    def _visit(self, start: int, end: int) -> None:
        self.player.seek(start)
        self.ui.waveform.reveal(start, end)
        self.ui.say(self._describe((start, end)))
        context = round(_CONTEXT_SECONDS * self.side.rate)
        self._play_briefly(start - context, end + context)

    def _play_outside(self, edge: Edge, place: int) -> None:
        self.ui.say(self._describe(self.marking.get_target()))
        self.ui.waveform.reveal(place, place)
        context = round(_CONTEXT_SECONDS * self.side.rate)
        if self.player.mode == "loop":
            self.player.play_excerpt(*self.marking.get_target(), loop=True)
        elif edge == "start":
            self._play_briefly(place - context, place)
        else:
            self._play_briefly(place, place + context)

    def _play_briefly(self, start: int, end: int) -> None:
        """Plays an excerpt, unless that would interrupt someone who is listening through the side."""
        if self.player.mode in ("through", "unheard"):
            self._follow_spans()
        elif not self.player.problem:
            self.player.play_excerpt(start, end)

    def _describe(self, *stretches: Range) -> str:
        seconds = ((start / self.side.rate, end / self.side.rate) for start, end in stretches)
        return " and ".join(f"{format_time(a, 2)} to {format_time(b, 2)} ({b - a:.2f} s)" for a, b in seconds)
