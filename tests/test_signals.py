"""SIGTERM and SIGHUP clean up as Ctrl-C does."""

import fcntl
import os
import pty
import select
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from corpus.custody.backup import back_up
from corpus.dataset.reader import Export
from tests.builders import add_call, large_corpus, new_corpus
from tests.custody.three_calls import EVERYTHING

PASSPHRASE = "ten characters or more"

# Stops at the first file of a kind, in whichever process opens it, until the test has acted.
PAUSE = """
import os, re, sys, time
pattern = sys.argv.pop(1)
def pause(event, arguments):
    if event == "open" and re.search(pattern, str(arguments[0])):
        os.write(1, b"paused\\n")
        while not os.path.exists("go on"):
            time.sleep(0.01)
sys.addaudithook(pause)
"""
COMMAND = PAUSE + "from corpus.cli.app import main; main()"
SCRIPT = PAUSE + "import corpus.api; corpus.api.open_corpus(sys.argv[1]).export(*sys.argv[2:], audio=True)"


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signals")
    lab, request, backup = folder / "lab", folder / "request.toml", folder / "lab.backup"
    request.write_text(EVERYTHING.replace("same_day = true", 'pairing = "none"'))
    with large_corpus(lab, 40, verified=1, own_audio=True) as corpus:
        back_up(corpus, backup, PASSPHRASE)
    return {
        "export": [COMMAND, r"partial.*\.wav", "-C", lab, "export", request, "out", "--audio"],
        "export from Python": [SCRIPT, r"partial.*\.wav", lab, request, "out"],
        "backup": [COMMAND, r"copies.*corpus\.toml", "-C", lab, "backup", "out"],
        "restore": [COMMAND, r"partial.*corpus\.sqlite", "restore", backup, "out"],
        "lab": lab,
    }


@pytest.fixture
def start(tmp_path):
    """Starts a job in a session of its own, and returns once it is in the middle of writing."""
    started = []

    def start(job, hangup=signal.SIG_DFL, terminal=None):
        def prepare():
            signal.signal(signal.SIGHUP, hangup)
            if terminal:
                fcntl.ioctl(2, termios.TIOCSCTTY, 0)

        process = subprocess.Popen(
            [sys.executable, "-c", *job],
            cwd=tmp_path,
            env=os.environ | {"CORPUS_BACKUP_PASSPHRASE": PASSPHRASE, "TERM": "xterm"},
            stdout=subprocess.PIPE,
            stderr=terminal or subprocess.PIPE,
            start_new_session=True,
            preexec_fn=prepare,
        )
        started.append(process)
        assert process.stdout.readline() == b"paused\n"
        assert list(tmp_path.glob(".out.partial-*"))
        return process

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def finish(process, folder):
    """Gives what the job printed as errors."""
    (folder / "go on").touch()
    errors = process.communicate(timeout=120)[1]
    (folder / "go on").unlink()
    return errors


@pytest.mark.parametrize("job", ["export", "export from Python", "backup", "restore"])
@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGHUP)])
def test_a_stop_signal_leaves_nothing_behind(jobs, start, tmp_path, job, send, number):
    process = start(jobs[job])
    send(process.pid, number)
    os.killpg(process.pid, number)  # as `timeout` repeats it
    assert b"Traceback" not in finish(process, tmp_path)
    assert process.returncode == -number
    assert not list(tmp_path.iterdir()) and not list(jobs["lab"].glob("copies/*"))


@pytest.mark.parametrize("job", ["export", "backup", "restore"])
def test_a_terminal_that_closes_leaves_nothing_behind(jobs, start, tmp_path, job):
    window, terminal = pty.openpty()
    process = start(jobs[job], terminal=terminal)
    os.close(terminal)
    os.close(window)
    finish(process, tmp_path)
    assert process.returncode == -signal.SIGHUP
    assert not list(tmp_path.iterdir())


def test_under_nohup_an_export_outlives_its_terminal(jobs, start, tmp_path):
    window, terminal = pty.openpty()
    process = start(jobs["export"], hangup=signal.SIG_IGN, terminal=terminal)
    os.close(terminal)
    os.close(window)
    os.killpg(process.pid, signal.SIGHUP)
    finish(process, tmp_path)
    assert process.returncode != -signal.SIGHUP
    assert not Export(tmp_path / "out").find_faults()


def read_until(window, wanted):
    shown = b""
    while wanted not in shown:
        assert select.select([window], [], [], 60)[0], shown
        shown += os.read(window, 1 << 16)


@pytest.mark.parametrize("ending", ["SIGTERM", "closed terminal"])
def test_the_terminal_ui_ends_and_gives_the_terminal_back(tmp_path, ending):
    with new_corpus(tmp_path / "lab") as corpus:
        add_call(corpus)
    window, terminal = pty.openpty()
    modes = termios.tcgetattr(terminal)
    command = [sys.executable, "-m", "corpus.cli", "-C", corpus.folder, "annotate"]

    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(command, **streams, start_new_session=True, preexec_fn=prepare) as process:
        try:
            read_until(window, b"Who is this")
            if ending == "SIGTERM":
                process.terminate()
                read_until(window, b"\x1b[?1049l")  # leaves the alternate screen
                assert process.wait(60) == -signal.SIGTERM
                assert termios.tcgetattr(terminal) == modes
            os.close(window)
            assert process.wait(60) in (-signal.SIGTERM, -signal.SIGHUP)
        finally:
            process.kill()
            os.close(terminal)
