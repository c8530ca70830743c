"""The installed command in tmux, with sound going to a private PulseAudio server."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

from tests.annotating import call
from tests.builders import side_of
from tests.sound import pulse_server, wait_for


@pytest.fixture
def tmux():
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with pulse_server(), tempfile.TemporaryDirectory() as folder:

        def tmux(*arguments):
            command = ["tmux", "-u", "-S", f"{folder}/socket", "-f", os.devnull, *arguments]
            return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

        tmux("new-session", "-d", "-s", "idle", "sleep 600")
        yield tmux
        tmux("kill-server")


def test_a_side_is_annotated_in_a_real_terminal_that_is_killed_halfway(lab, tmux):
    side = call(lab)[0]
    command = shlex.join(
        [sys.executable, "-m", "corpus.cli", "-C", str(lab.folder), "annotate", "--where", "channel=a"]
    )

    def shows(text):
        return wait_for(lambda: text in tmux("capture-pane", "-p"), seconds=60)

    tmux("new-session", "-d", "-x", "80", "-y", "24", f"exec {command}")
    shows("Who is this?")
    tmux("send-keys", "+", "+", "+", "+", "Space")
    shows("All heard")
    # In one burst, as from someone who types ahead: the z and x in the name must not mark anything.
    tmux("send-keys", "z", "s", "[b]Zaxx", "Enter", "m")
    shows("[b]Zaxx · male")
    os.kill(int(tmux("display-message", "-p", "#{pane_pid}")), signal.SIGKILL)

    tmux("new-session", "-d", "-x", "160", "-y", "48", f"{command}; echo ended $?; sleep 600")
    shows("heard 100%")
    shows("2×")
    tmux("send-keys", "Enter", "tur", "Enter", "Enter", "q")
    shows("You finished 1 side")
    shows("ended 0")
    stored = side_of(lab, side)
    assert (stored.state, stored.heard, stored.labels["language"]) == ("annotated", 1, "tur")
    assert {span.kind for span in stored.spans} == {"anonymise"}
    assert stored.spans[-1].start < 33600 and stored.spans[-1].end > 44000
