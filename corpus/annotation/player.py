"""Plays the open side, moves the playhead, and counts what has been heard."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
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
_RECOGNITION_SECONDS = 0.25
_REACTION_SECONDS = 0.25
# A word may be meant until this long after its end. By then the next stretch has often begun.
_SLOWEST_SECONDS = 1.5
_MARGIN_SECONDS = 0.2  # Played around what is unheard, so that words are whole.


class SidePlayer:
    """Plays the loaded side. Call `advance` a few times a second, and `resume` after changing a setting or a span.

    skipping  whether pauses are left out
    released  whether it sounds as it will be released, with its zeros
    problem   why there is no sound, if there is none
    """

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
        self._counts_as_heard = False
        self._restarts = 0
        self._before_pause: int | None = None
        self._replay: Callable[[], None] = self.play

    def load(self, side: SideEditor) -> None:
        """Goes to where the member left this side. Pause before leaving the previous one."""
        self.side = side
        self.position = side.visit.position
        self.party = "this side"
        self._before_pause = None
        self._restarts = side.restarts
        self.released = side.verifying or side.corpus.sealed
        with suppress(NoSound):
            self._prepare(side.rate)

    @property
    def tracks(self) -> list[Track]:
        """The tracks of the chosen party."""
        others = self.side.other_tracks
        if self.party == "this side" or not others:
            return [self.side.track]
        return others if self.party == "other side" else [self.side.track, *others]

    def play(self) -> None:
        """Plays from the playhead to the end, or from the start if nothing is left."""
        self.follow_restart()
        playable = self._list_playable()
        ahead = subtract(playable, [(0, self.position)])
        self._start("through", ahead if ahead else playable, self.play)

    def play_unheard(self) -> None:
        self.advance()
        self.party = "this side"
        margin = int(_MARGIN_SECONDS * self.side.rate)
        padded = (self._clip(start - margin, end + margin) for start, end in self.side.unheard)
        self._start("unheard", support(padded), self.play_unheard)

    def play_excerpt(self, start: int, end: int, loop: bool = False) -> None:
        """Plays a range. Unless it loops, the playhead then goes back to where it was."""
        again = partial(self.play_excerpt, start, end, loop)
        self._start("loop" if loop else "excerpt", support([self._clip(start, end)]), again)

    def compare(self, recording: Recording, tracks: Tracks, side: str) -> None:
        """Plays another side's speech, at its natural speed, to compare the voice."""
        self.pause()
        track = tracks.by_side[side]
        unwanted = [span.range for span in recording.spans_on(recording.side(side))]
        ranges = subtract(track.audible, unwanted)
        if ranges:
            cue = Cue([track.samples], recording.rate, ranges, gain_db=self.gain_db)
            self._run("comparing", cue, partial(self.compare, recording, tracks, side))

    def pause(self) -> None:
        self._follow_playhead()
        if self._playing and self.mode in ("through", "unheard"):
            self._before_pause = self._playing.position(_SLOWEST_SECONDS)  # Pausing is a reaction too.
        self._player.stop()
        if self.mode == "excerpt":
            self.position = self.side.visit.position
        self._playing = self.mode = None

    def resume(self) -> None:
        """Starts whatever plays anew, with the present settings and spans."""
        self._follow_playhead()
        if self.mode:
            self._replay()

    def seek(self, position: int) -> None:
        running = self.mode in ("through", "unheard")
        self.pause()
        self._before_pause = None
        self.position = self.side.visit.position = min(max(position, 0), self.side.length)
        if running and subtract(self._list_playable(), [(0, self.position)]):
            self.play()

    def step(self, samples: int) -> None:
        """Moves the playhead. While it plays, skipped pauses take no time, or one could not go back past them."""
        self._follow_playhead()
        if self.mode != "through":
            self.seek(self.position + samples)
            return
        playable = self._list_playable()
        passed = total(subtract(playable, [(self.position, self.side.length)]))
        self.seek(Cue([], self.side.rate, playable).position(passed + samples))

    def advance(self) -> Mode | None:
        """Moves the playhead. Gives the mode that has just come to its end, if one has."""
        self.follow_restart()
        if not self._playing:
            return None
        finished = self._playing.finished
        mode = self.mode
        if self._player.stalled:
            self.problem = "The sound device stopped."
        elif not finished:
            self._follow_playhead()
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

    def list_just_heard(self) -> list[Range]:
        """Lists each stretch of sound that a listener who reacts now may mean. Too much is safer than the wrong one."""
        latest = self.position
        earliest = latest if self._before_pause is None else self._before_pause
        playing = self._playing
        if playing and self.mode != "comparing":
            earliest = playing.position(_SLOWEST_SECONDS)
            latest = playing.position(_REACTION_SECONDS + _RECOGNITION_SECONDS / playing.cue.speed)
        begun = sorted(one for track in self.tracks for one in track.stretches if one[0] <= latest)
        recent = [(start, end) for start, end in begun if end > earliest]
        return recent if recent else begun[-1:]

    def close(self) -> None:
        self.pause()
        self._player.close()

    def _list_playable(self) -> list[Range]:
        audible = support(stretch for track in self.tracks for stretch in self.side.get_sound(track))
        return audible if self.skipping and audible else [(0, self.side.length)]

    def _clip(self, start: int, end: int) -> Range:
        return max(start, 0), min(end, self.side.length)

    def _start(self, mode: Mode, ranges: Sequence[Range], again: Callable[[], None]) -> None:
        self.pause()
        if not ranges:
            return
        side = self.side
        self._prepare(side.rate)
        side.log_listening()
        silenced = self._list_zeroed() if self.released else []
        channels = [track.samples for track in self.tracks]
        cue = Cue(channels, side.rate, ranges, side.visit.speed, self.gain_db, silenced, loop=mode == "loop")
        self._run(mode, cue, again)
        self._counts_as_heard = side.track in self.tracks
        self._follow_playhead()

    def _list_zeroed(self) -> list[Range]:
        """Gives what is zeroed on any of the channels that play."""
        side = self.side
        playing = [one for one in side.recording.sides if side.tracks.by_side.get(one.id) in self.tracks]
        return support(stretch for one in playing for stretch in side.find_zeros(one))

    def _run(self, mode: Mode, cue: Cue, again: Callable[[], None]) -> None:
        self._playing = self._player.play(cue)
        self.mode = mode
        self._replay = again

    def _prepare(self, rate: int) -> None:
        try:
            self._player.prepare(rate)
            self.problem = None
        except NoSound as error:
            self.problem = str(error)
            raise

    def _follow_playhead(self) -> None:
        """Brings the position, and what the side counts as heard, up to what the device has played."""
        if self._playing:
            self.follow_restart()
        if self._playing and self.mode != "comparing":
            self.position = self._playing.position()
            if self.mode != "excerpt":
                self.side.visit.position = self.position
            if self._counts_as_heard:
                self.side.hear(self._playing.list_heard())
