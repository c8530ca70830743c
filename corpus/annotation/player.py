"""The transport: what plays of the open side, where the playhead is, and what that lets one hear."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from corpus.annotation.editor import SideEditor
from corpus.annotation.tracks import Track, Tracks
from corpus.audio.playback import Cue, NoSound, Player, Playing
from corpus.audio.spans import Range, subtract, support, total
from corpus.records.recording import Recording

Party = Literal["this side", "other side", "both"]
Mode = Literal["through", "unheard", "excerpt", "loop", "comparing"]

PARTIES: tuple[Party, ...] = ("this side", "both", "other side")
SPEEDS = (0.75, 1.0, 1.25, 1.5, 1.75, 2.0)
GAINS_DB = range(-12, 31, 3)

# To mean a word, a listener must hear some of it and then move a finger. What began later is not meant.
_RECOGNITION_SECONDS, _REACTION_SECONDS = 0.25, 0.25
# A word may be meant until this long after its end. By then the next stretch has often begun.
_SLOWEST_SECONDS = 1.5


class SidePlayer:
    """Call `advance` a few times a second. After changing a setting or a span, call `resume`."""

    side: SideEditor

    def __init__(self, player: Player) -> None:
        self.gain_db = 0
        self.skipping = True
        self.party: Party = "this side"
        self.released = False
        self.position = 0
        self.mode: Mode | None = None
        self.problem: str | None = None
        self._player = player
        self._playing: Playing | None = None
        self._counts = False
        self._restarts = 0
        self._before_pause: int | None = None
        self._again: Callable[[], None] = self.play

    def load(self, side: SideEditor) -> None:
        """Pause before leaving a side."""
        self.side, self.position, self.party = side, side.visit.position, "this side"
        self._before_pause = None
        self._restarts = side.restarts
        self.released = side.visit.stage == "verify" or side.corpus.sealed
        with suppress(NoSound):
            self._prepare(side.rate)

    @property
    def tracks(self) -> list[Track]:
        own, others = [self.side.track], self.side.other_tracks
        return {"this side": own, "other side": others or own, "both": own + others}[self.party]

    def play(self) -> None:
        """From the playhead to the end, or from the start if nothing is left."""
        self.follow_restart()
        ranges = subtract(course := self._course(), [(0, self.position)]) or course
        self._start("through", ranges, self.play)

    def play_unheard(self) -> None:
        """With a little of what comes before and after, so that words are whole."""
        self.advance()
        self.party, margin = "this side", self.side.rate // 5
        padded = (self._within(start - margin, end + margin) for start, end in self.side.unheard)
        self._start("unheard", support(padded), self.play_unheard)

    def play_excerpt(self, start: int, end: int, loop: bool = False) -> None:
        """Unless it loops, the playhead then goes back to where it was."""
        again = lambda: self.play_excerpt(start, end, loop)  # noqa: E731
        self._start("loop" if loop else "excerpt", support([self._within(start, end)]), again)

    def compare(self, recording: Recording, tape: Tracks, side: str) -> None:
        """Plays another side's speech, at its natural speed, to compare the voice."""
        self.pause()
        track = tape.tracks[side]
        unwanted = [span.range for span in recording.spans_on(recording.side(side))]
        if ranges := subtract(track.audible, unwanted):
            self._run("comparing", Cue([track.samples], recording.rate, ranges, gain_db=self.gain_db))
            self._counts, self._again = False, lambda: self.compare(recording, tape, side)

    def pause(self) -> None:
        self._collect()
        if self._playing and self.mode in ("through", "unheard"):
            self._before_pause = self._playing.position(_SLOWEST_SECONDS)  # Pausing is a reaction too.
        self._player.stop()
        if self.mode == "excerpt":
            self.position = self.side.visit.position
        self._playing = self.mode = None

    def resume(self) -> None:
        self._collect()
        if self.mode:
            self._again()

    def seek(self, position: int) -> None:
        running = self.mode in ("through", "unheard")
        self.pause()
        self._before_pause = None
        self.position = self.side.visit.position = min(max(position, 0), self.side.length)
        if running and subtract(self._course(), [(0, self.position)]):
            self.play()

    def step(self, samples: int) -> None:
        """While it plays, skipped pauses take no time, or going back into one would come straight out again."""
        self._collect()
        if self.mode != "through":
            self.seek(self.position + samples)
            return
        course = self._course()
        passed = total(subtract(course, [(self.position, self.side.length)]))
        self.seek(Cue([], self.side.rate, course).position(passed + samples))

    def advance(self) -> Mode | None:
        """Moves the playhead. Gives the mode that has just come to its end, if one has."""
        self.follow_restart()
        if not self._playing:
            return None
        finished, mode = self._playing.finished, self.mode
        if self._player.stalled:
            self.problem = "The sound device stopped."
        elif not finished:
            self._collect()
            return None
        self.pause()
        return mode if finished else None

    def follow_restart(self) -> None:
        """Stops and rewinds if the side's listening has started afresh, or what has played would count again."""
        if self._restarts == self.side.restarts:
            return
        self._restarts = self.side.restarts
        self._player.stop()
        self._playing = self.mode = self._before_pause = None
        self.position = 0

    def just_heard(self) -> list[Range]:
        """Every stretch of sound that a listener may mean who reacts now. Too much is safer than the wrong one."""
        latest = self.position
        earliest = latest if self._before_pause is None else self._before_pause
        if (playing := self._playing) and self.mode != "comparing":
            earliest = playing.position(_SLOWEST_SECONDS)
            latest = playing.position(_REACTION_SECONDS + _RECOGNITION_SECONDS / playing.cue.speed)
        begun = sorted(one for track in self.tracks for one in track.stretches if one[0] <= latest)
        return [stretch for stretch in begun if stretch[1] > earliest] or begun[-1:]

    def close(self) -> None:
        self.pause()
        self._player.close()

    def _course(self) -> list[Range]:
        audible = support(stretch for track in self.tracks for stretch in self.side.sound_of(track))
        return audible if self.skipping and audible else [(0, self.side.length)]

    def _within(self, start: int, end: int) -> Range:
        return max(start, 0), min(end, self.side.length)

    def _start(self, mode: Mode, ranges: Sequence[Range], again: Callable[[], None]) -> None:
        self.pause()
        if not ranges:
            return
        side, tracks = self.side, self.tracks
        self._prepare(side.rate)
        side.log_listening()
        silenced = self._zeroed() if self.released else []
        channels = [track.samples for track in tracks]
        self._run(
            mode, Cue(channels, side.rate, ranges, side.visit.speed, self.gain_db, silenced, mode == "loop")
        )
        self._counts, self._again = side.track in tracks, again
        self._collect()

    def _zeroed(self) -> list[Range]:
        """Gives what is zeroed on any of the channels that play."""
        side = self.side
        playing = [one for one in side.recording.sides if side.tape.tracks.get(one.id) in self.tracks]
        return support(stretch for one in playing for stretch in side.zeroed_on(one))

    def _run(self, mode: Mode, cue: Cue) -> None:
        self._playing, self.mode = self._player.play(cue), mode

    def _prepare(self, rate: int) -> None:
        try:
            self._player.prepare(rate)
            self.problem = None
        except NoSound as error:
            self.problem = str(error)
            raise

    def _collect(self) -> None:
        if self._playing:
            self.follow_restart()
        if self._playing and self.mode != "comparing":
            self.position = self._playing.position()
            if self.mode != "excerpt":
                self.side.visit.position = self.position
            if self._counts:
                self.side.hear(self._playing.heard())
