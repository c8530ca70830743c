"""Plays samples from memory, and knows which of them have been heard.

In this file a frame is a sound device's: one sample for each ear.
"""

import atexit
import os
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from corpus.audio.decode import Samples
from corpus.audio.spans import Range, subtract
from corpus.errors import CorpusError

Pull = Callable[[int], bytes]

# Left to itself, miniaudio falls back on a device that plays to nobody, and so does PulseAudio.
BACKENDS = ("WASAPI", "COREAUDIO", "PULSEAUDIO", "ALSA", "SNDIO", "OSS")
_DUMMY_DEVICE = "Dummy Output"
_PERIOD_MS = 20
_PERIODS = 4
_STEREO_BYTES = 4
_STALLED_SECONDS = 3.0
_TAIL_SECONDS = 0.25  # atempo holds up to 130 ms back, and drops some of it unless silence follows.


class NoSound(CorpusError):
    """There is no device to play on."""


@dataclass(frozen=True, eq=False)
class Cue:
    """What to play: `ranges` of `channels`, in turn. One channel goes to both ears; more go left and right."""

    channels: Sequence[Samples]
    rate: int
    ranges: Sequence[Range]
    speed: float = 1.0
    gain_db: float = 0.0
    silenced: Sequence[Range] = ()
    loop: bool = False

    @classmethod
    def whole(cls, samples: Samples, rate: int) -> "Cue":
        return cls([samples], rate, [(0, len(samples))])

    @cached_property
    def _offsets(self) -> list[int]:
        return [0, *accumulate(end - start for start, end in self.ranges)]

    @property
    def length(self) -> int:
        """The source samples in one pass."""
        return self._offsets[-1]

    @property
    def frames(self) -> int:
        """The frames that one pass sends to the device."""
        return round(self.length / self.speed)

    def position(self, frame: int) -> int:
        """Gives the source sample that sounds at this frame of the output."""
        offset = round(max(frame, 0) * self.speed)
        if self.loop:
            offset %= self.length
        elif frame >= self.frames or offset >= self.length:
            return self.ranges[-1][1]
        index = bisect_right(self._offsets, offset) - 1
        return self.ranges[index][0] + offset - self._offsets[index]

    def list_heard(self, frames: int) -> list[Range]:
        """Lists the source samples that these first frames of the output let one hear."""
        offset = self.length if frames >= self.frames else round(frames * self.speed)
        passed = [
            (start, min(end, start + offset - before))
            for (start, end), before in zip(self.ranges, self._offsets, strict=False)
            if before < offset
        ]
        return subtract(passed, self.silenced)

    def blocks(self) -> Iterator[Samples]:
        """Gives the output, as stereo blocks."""
        blocks = self._read_blocks()
        return blocks if self.speed == 1 else _change_speed(blocks, self.rate, self.speed)

    def _read_blocks(self) -> Iterator[Samples]:
        step = self.rate // 10
        while True:
            for start, end in self.ranges:
                for at in range(start, end, step):
                    yield self._mix_block(at, min(at + step, end))
            if not self.loop:
                break
        yield np.zeros((round(self.rate * _TAIL_SECONDS), 2), np.int16)

    def _mix_block(self, start: int, end: int) -> Samples:
        block = np.zeros((end - start, 2))
        for index, channel in enumerate(self.channels):
            part = channel[start:end]
            block[: len(part), min(index, 1)] += part
        if len(self.channels) == 1:
            block[:, 1] = block[:, 0]
        for first, last in self.silenced:
            if first < end and last > start:
                block[max(first - start, 0) : last - start] = 0
        louder: Samples = np.clip(block * 10 ** (self.gain_db / 20), -32768, 32767).astype(np.int16)
        return louder


@dataclass
class Playing:
    """One run of a cue. It moves only as the device takes samples, so without a device nothing is heard."""

    cue: Cue
    _blocks: Iterator[Samples]
    _latency: int
    _handed: int = 0
    _waiting: bytearray = field(default_factory=bytearray)

    @property
    def frame(self) -> int:
        return max(self._handed - self._latency, 0)

    @property
    def finished(self) -> bool:
        return not self.cue.loop and self.frame >= self.cue.frames

    def position(self, seconds_ago: float = 0.0) -> int:
        """Gives the source sample that sounds now, or that list_heard so long ago by the clock."""
        return self.cue.position(self.frame - round(seconds_ago * self.cue.rate))

    def list_heard(self) -> list[Range]:
        return self.cue.list_heard(self.frame)

    def take(self, frames: int) -> bytes:
        size = frames * _STEREO_BYTES
        while len(self._waiting) < size:
            block = next(self._blocks, None)
            if block is None:
                break
            self._waiting += block.tobytes()
        taken = bytes(self._waiting[:size])
        del self._waiting[:size]
        self._handed += frames
        return taken.ljust(size, b"\0")


class Output(Protocol):
    latency: float
    """Seconds from handing over a sample to hearing it."""

    def open(self, rate: int, pull: Pull) -> None:
        """Calls `pull(frames)` for 16-bit stereo from now on, in any thread. Raises NoSound."""

    def close(self) -> None: ...


class Player:
    """Plays one cue at a time. The device stays open and plays silence between cues, so that each starts at once."""

    def __init__(self, output: Output | None = None) -> None:
        self._output = output or Device()
        self._lock = threading.Lock()
        self._playing: Playing | None = None
        self._rate: int | None = None
        self._pulled_at = 0.0

    def prepare(self, rate: int) -> None:
        """Opens the device for this rate, or raises NoSound."""
        if rate != self._rate or self.stalled:
            self.close()
            self._output.open(rate, self._pull)
            self._rate = rate
            self._pulled_at = time.monotonic()

    def play(self, cue: Cue) -> Playing:
        """Starts the cue in place of any other, and returns at once. Raises NoSound."""
        if not cue.length:
            raise ValueError("a cue needs samples")
        self.prepare(cue.rate)
        playing = Playing(cue, cue.blocks(), round(self._output.latency * cue.rate))
        with self._lock:
            self._playing = playing
        return playing

    @property
    def stalled(self) -> bool:
        """Whether the device is open but takes no more samples: unplugged, or the connection to it dropped."""
        return self._rate is not None and time.monotonic() - self._pulled_at > _STALLED_SECONDS

    def stop(self) -> None:
        with self._lock:
            self._playing = None

    def close(self) -> None:
        self.stop()
        self._output.close()
        self._rate = None

    def _pull(self, frames: int) -> bytes:
        self._pulled_at = time.monotonic()
        with self._lock:
            return self._playing.take(frames) if self._playing else bytes(frames * _STEREO_BYTES)


class Device:
    """The sound card. Creating one silences standard error for a moment, so do it before a screen is painted."""

    latency = _PERIOD_MS * _PERIODS / 1000

    def __init__(self) -> None:
        import miniaudio

        self._device: Any = None
        backends = [miniaudio.Backend[name] for name in BACKENDS]
        with _silence_stderr():
            self._backend = next(filter(_has_speakers, backends), None)

    def open(self, rate: int, pull: Pull) -> None:
        import miniaudio

        def feed() -> Generator[bytes, int, None]:
            frames = yield b""
            while True:
                frames = yield pull(frames)

        self.close()
        if self._backend is None:
            raise NoSound("There is no sound device.")
        feeder = feed()
        next(feeder)
        try:
            self._device = miniaudio.PlaybackDevice(
                sample_rate=rate,
                buffersize_msec=_PERIOD_MS,
                callback_periods=_PERIODS,
                backends=[self._backend],
                app_name="corpus",
            )
            self._device.start(feeder)
            atexit.register(self.close)  # Python would hang on its way out, waiting for the device's thread.
        except miniaudio.MiniaudioError as error:
            raise NoSound("The sound device could not be opened.") from error

    def close(self) -> None:
        if self._device is not None:
            atexit.unregister(self.close)
            self._device.close()
            self._device = None


def _has_speakers(backend: Any) -> bool:
    import miniaudio

    try:
        names = [device["name"] for device in miniaudio.Devices([backend]).get_playbacks()]
        if backend is miniaudio.Backend.ALSA:  # It lists devices that are not there.
            miniaudio.PlaybackDevice(backends=[backend]).close()
    except miniaudio.MiniaudioError:
        return False
    return any(name != _DUMMY_DEVICE for name in names)


@contextmanager
def _silence_stderr() -> Iterator[None]:
    """Hides the screenful that ALSA prints when it has no card."""
    saved = os.dup(2)
    with Path(os.devnull).open("wb") as null:
        os.dup2(null.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _change_speed(blocks: Iterator[Samples], rate: int, speed: float) -> Iterator[Samples]:
    """Makes the blocks faster or slower at the same pitch, with FFmpeg's atempo."""
    import av
    import av.filter

    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=rate, format="s16", layout="stereo", time_base=Fraction(1, rate))
    graph.link_nodes(source, graph.add("atempo", str(speed)), graph.add("abuffersink")).configure()

    def drain() -> Iterator[Samples]:
        while True:
            try:
                frame = graph.pull()
            except (BlockingIOError, EOFError):
                return
            yield np.asarray(frame.to_ndarray(), np.int16).reshape(-1, 2)

    def convert() -> Iterator[Samples]:
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), format="s16", layout="stereo")
            frame.sample_rate = rate
            graph.push(frame)
            yield from drain()
        graph.push(None)
        yield from drain()

    # The graph is built now, by the caller, so that the device's thread never waits for an import.
    return convert()
