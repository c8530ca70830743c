"""Two stand-ins for loudspeakers: one that a test winds by hand, and a private PulseAudio null sink."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from corpus.audio.playback import NoSound


class WoundOutput:
    """Time passes only in `wind`."""

    latency = 0.0

    def open(self, rate, pull):
        self.rate, self.pull = rate, pull

    def close(self):
        pass

    def wind(self, seconds):
        return np.frombuffer(self.pull(round(seconds * self.rate)), np.int16).reshape(-1, 2)


class NoOutput(WoundOutput):
    def open(self, rate, pull):
        raise NoSound("There is no sound device.")


def tone(hertz, seconds, rate=8000, level=8000):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.int16)


def pitch(samples, rate=8000):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


class Sink:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server

    @contextmanager
    def recording(self):
        """Yields a function that gives the stereo samples which have reached the sink so far."""
        path = self.folder / "recorded"

        def so_far():
            raw = path.read_bytes()
            return np.frombuffer(raw[: len(raw) // 4 * 4], np.int16).reshape(-1, 2)

        command = "parec -d out.monitor --format=s16le --rate=8000 --channels=2 --latency-msec=10"
        with path.open("wb") as file, subprocess.Popen(command.split(), stdout=file) as recorder:
            try:
                wait_for(lambda: len(so_far()))
                yield so_far
            finally:
                recorder.terminate()


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return result


@contextmanager
def pulse_server(sink="module-null-sink sink_name=out format=s16le rate=8000 channels=2 norewinds=1"):
    """A server of the test's own, and the only place where the player looks for a device."""
    if not (shutil.which("pulseaudio") and shutil.which("parec")):
        pytest.skip("PulseAudio is not installed")
    with tempfile.TemporaryDirectory(prefix="pulse") as name:
        folder = Path(name)
        socket = f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1"
        private = {"HOME": name, "XDG_RUNTIME_DIR": name, "XDG_CONFIG_HOME": name, "PATH": os.environ["PATH"]}
        private["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={folder}/no-bus"
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--realtime=no", "--high-priority=no"]
        with (
            subprocess.Popen(
                [*command, "-L", sink, "-L", socket], env=private, stderr=subprocess.DEVNULL
            ) as server,
            mock.patch.dict(
                os.environ, PULSE_SERVER=f"unix:{folder}/socket", PULSE_COOKIE=f"{folder}/cookie"
            ),
            mock.patch("corpus.audio.playback.BACKENDS", ("PULSEAUDIO",)),
        ):
            try:
                wait_for((folder / "socket").exists)
                yield Sink(folder, server)
            finally:
                server.kill()
