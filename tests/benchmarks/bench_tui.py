"""The annotator's terminal, as a whole process on a pseudo-terminal of 160 by 48."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import closing
from dataclasses import replace
from statistics import median

import numpy as np

from corpus.annotation.player import SidePlayer
from corpus.annotation.session import Session
from corpus.annotation.supervision import measure_progress
from corpus.audio.playback import Player
from corpus.intake.ingest import ingest
from corpus.records.visits import Visit
from corpus.store.corpus import Corpus
from corpus.store.settings import write_settings
from tests import builders
from tests.benchmarks.harness import CORPUS, SHARED, Result, scratch
from tests.sound import WoundOutput, pulse_server

LEFT, RIGHT, UP, DOWN, FAR = "\x1b[D", "\x1b[C", "\x1b[A", "\x1b[B", "\x1b[1;2C"
FRAME_END = b"\x1b[?2026l"
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("painted")
Empty().run()
"""
LONG_SIDES = 10


class Terminal:
    """It says that it takes synchronised output, so that Textual marks the end of each frame."""

    def __init__(self, command, painted):
        self.ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 48, 160, 0, 0))
        env = os.environ | {
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "COLUMNS": "160",
            "LINES": "48",
        }
        start = time.perf_counter()
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
        os.close(theirs)
        self.first_paint = self.until(*painted) - start
        os.write(self.ours, b"\x1b[?2026;2$y")
        self.settle(0.5)

    def until(self, *texts):
        seen = b""
        while not all(text.encode() in seen for text in texts):
            assert select.select([self.ours], [], [], 30)[0], seen[-2000:]
            seen += os.read(self.ours, 1 << 20)
        return time.perf_counter()

    def settle(self, quiet):
        """When the last frame before a silence ended."""
        last = None
        while select.select([self.ours], [], [], quiet)[0]:
            if FRAME_END in os.read(self.ours, 1 << 20):
                last = time.perf_counter()
        return last

    def press(self, key):
        """Milliseconds until the screen is complete, or None if it did not change."""
        start = time.perf_counter()
        os.write(self.ours, key.encode())
        select.select([self.ours], [], [], 1)
        end = self.settle(0.08)
        return 1000 * (end - start) if end else None

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)


def prepare(folder):
    """100,000 sides, and a known number with ten-minute calls that have been heard through."""
    with builders.large_corpus(folder, 100_000, solo=True) as corpus:
        write_settings(folder, replace(corpus.settings, sides_per_speaker=LONG_SIDES + 1))
        samples = builders.conversation(600)
        calls = [
            builders.add_call(corpus, np.roll(samples, n * 8000, 0), "case 0", ("1", f"2{n}"), 86400 * n)[0]
            for n in range(LONG_SIDES + 1)
        ]
        builders.annotate(corpus, calls[0])
    mark_as_heard(folder, "annotate", calls[1:])
    return calls


def mark_as_heard(folder, stage, sides):
    with Corpus.open(folder) as corpus, corpus.write() as tx:
        for side in reversed(sides):
            Visit(side, corpus.me.id, stage, heard=[(0, 600 * builders.RATE)]).save(tx)


def time_first_paint(command, *painted):
    times = []
    for _ in range(5):
        with closing(Terminal(command, painted)) as terminal:
            times.append(terminal.first_paint)
    return median(times)


def time_keys(terminal, sequence):
    return float(np.percentile(list(filter(None, map(terminal.press, sequence))), 95))


def time_next_sides(terminal, done):
    """Enter, and then End to stop the sound, which stands for the time that a person would listen."""
    times = []
    for _ in range(LONG_SIDES - 1):
        start = time.perf_counter()
        os.write(terminal.ours, b"\r")
        times.append(1000 * (terminal.until(done, "▄") - start))
        os.write(terminal.ours, b"\x1b[F")
        terminal.settle(0.5)
    return median(times)


def count_annotated(folder):
    with Corpus.open(folder) as corpus:
        return measure_progress(corpus).states["annotated"]


def measure_terminal(folder):
    calls = prepare(folder)
    command = [CORPUS, "-C", str(folder), "annotate"]
    peer = "an empty Textual app", time_first_paint([sys.executable, "-c", EMPTY_APP], "painted")
    yield Result("First paint", time_first_paint(command, "Opening"), "s", *peer, speedup=1 / 3)
    yield Result("The first side is drawn", time_first_paint(command, "▄", "Speaker"), "s", *peer)
    with closing(Terminal(command, ["▄"])) as terminal:
        moving = [RIGHT] * 6 + [FAR, FAR, "[", RIGHT, "]", LEFT, UP, UP, RIGHT, DOWN, DOWN, *"rr+-"]
        moving += [DOWN] * 5 + [UP] * 5
        editing = [RIGHT, *"zuU"]
        for what, sequence in (
            ("seek, zoom, select", moving * 8),
            ("mark, undo, with the commit", editing * 25),
        ):
            yield Result(
                f"Key to frame, 95th percentile: {what}", time_keys(terminal, sequence), "ms", limit=16
            )
        yield Result("Open the speaker picker", median([terminal.press(key) for key in "s\r" * 5][::2]), "ms")
        before = count_annotated(folder)
        yield Result(
            "Submit, until the next side is drawn", time_next_sides(terminal, "Submitted"), "ms", limit=100
        )
        yield Result("A routine side", (LONG_SIDES - 1) / (count_annotated(folder) - before), "key", limit=3)
    mark_as_heard(folder, "verify", calls)  # only now, since annotating a side starts its verifiers afresh
    with closing(Terminal([*command[:-1], "verify"], ["▄"])) as terminal:
        yield Result(
            "Accept, until the next side is drawn", time_next_sides(terminal, "Accepted"), "ms", limit=100
        )


def measure_one_listen(folder):
    """Plays every side of the delivery to a device that only counts."""
    delivery, output, played, gross = SHARED / "delivery", WoundOutput(), 0, 0
    with builders.new_corpus(folder) as corpus, Session(corpus, "annotate") as session:
        ingest(corpus, [delivery / "calls"], delivery / "calls.csv")
        listening = SidePlayer(Player(output))
        while side := session.next():
            side.visit.speed = 1.25
            listening.load(side)
            listening.play()
            while not listening.advance():
                played += len(output.wind(0.1))
            assert not side.unheard
            gross += side.length
            side.pass_on()
    return Result(
        "One full listen of the delivery at 1.25x", played / gross, "of its gross length", limit=0.5
    )


def run():
    with scratch() as folder, pulse_server():
        return [*measure_terminal(folder / "large"), measure_one_listen(folder / "delivery")]
