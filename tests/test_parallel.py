"""Workers are forked only where that is safe, and work that fails leaves nothing."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
import soundfile

from corpus.errors import CorpusError
from corpus.parallel import bounded_map, map_in_processes, start_processes
from tests.builders import conversation, large_corpus
from tests.custody.three_calls import EVERYTHING

# A user's script, with no `__main__` guard. At each fork it prints how many threads are running.
WATCH = """
import os, threading
from corpus.parallel import map_in_processes
os.write(1, b"began\\n")
os.register_at_fork(before=lambda: os.write(1, b"fork among %d\\n" % threading.active_count()))
"""
WITH_A_THREAD = """
threading.Thread(target=threading.Event().wait, daemon=True).start()
print(sum(map_in_processes(abs, range(-20, 0))))
"""
UNDER_TEXTUAL = """
from textual.app import App
class Spreading(App):
    def on_mount(self):
        threading.Thread(target=threading.Event().wait, daemon=True).start()  # a real terminal's reader
        self.exit(sum(map_in_processes(abs, range(-20, 0))))
print(Spreading().run(headless=True))
"""


def printed_by(script, folder, *arguments, **options):
    (folder / "script.py").write_text(WATCH + script)
    command = [sys.executable, "script.py", *arguments]
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True, **options
    ).stdout


@pytest.mark.parametrize("script", [WITH_A_THREAD, UNDER_TEXTUAL], ids=["thread", "textual"])
def test_a_program_with_threads_is_neither_forked_nor_run_again(tmp_path, script):
    assert printed_by(script, tmp_path) == "began\n210\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("command", [["export", "request.toml", "out", "--audio"], ["ingest", "call.wav"]])
def test_a_command_with_a_progress_bar_still_forks_and_with_no_other_thread(tmp_path, command):
    large_corpus(tmp_path / "lab", 40, verified=1, own_audio=True).close()
    (tmp_path / "request.toml").write_text(EVERYTHING.replace("same_day = true", 'pairing = "none"'))
    soundfile.write(tmp_path / "call.wav", conversation(), 8000)
    window, terminal = pty.openpty()
    script = "from corpus.cli.app import main; main()"
    lines = printed_by(script, tmp_path, "-C", "lab", *command, stderr=terminal).splitlines()
    os.close(window)
    os.close(terminal)
    assert {line for line in lines if line.startswith("fork among")} == {"fork among 1"}


def write_unless(folder, failing, number):
    if number == failing:
        raise ValueError
    (path := folder / str(number)).touch()
    return path


@pytest.mark.parametrize("failing", [0, 7, 150, 299])
def test_what_was_made_and_never_given_is_discarded_when_a_job_fails(tmp_path, failing):
    given = []
    with pytest.raises(ValueError):
        for path in map_in_processes(partial(write_unless, tmp_path, failing), range(300), Path.unlink):
            given.append(path)
    assert set(tmp_path.iterdir()) == set(given)


def test_what_was_made_and_never_given_is_discarded_when_the_caller_stops(tmp_path):
    paths = map_in_processes(partial(write_unless, tmp_path, None), range(300), Path.unlink)
    first = next(paths)
    paths.close()
    assert list(tmp_path.iterdir()) == [first]


def die_or_wait(number):
    if number == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    signal.pause()


def test_when_one_worker_is_killed_the_others_end_though_they_ignore_sigterm():
    with pytest.raises(CorpusError, match="worker process was killed"), start_processes(2) as executor:
        list(bounded_map(die_or_wait, [0, 1], executor))


# Its work never ends, and more of it waits than the pool has begun. It says when it starts to wait for that work.
ENDLESS = """
import os, signal, sys, threading
from corpus.parallel import bounded_map, start_processes
if sys.argv[1] == "spawned":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
def say_when_waiting(frame, event, argument):
    if frame.f_code is threading.Thread.join.__code__:
        os.write(1, b"waiting\\n")
with start_processes(2) as executor:
    sys.settrace(say_when_waiting)
    list(bounded_map(exec, ["import os, signal; os.write(1, b'working\\\\n'); signal.pause()"] * 20, executor, 20))
"""


@pytest.mark.parametrize("workers", ["forked", "spawned"])
def test_a_first_ctrl_c_waits_for_the_work_in_hand_and_a_second_ends_it(workers):
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS, workers],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert [process.stdout.readline() for _ in range(2)] == ["working\n"] * 2
            os.killpg(process.pid, signal.SIGINT)
            assert process.stdout.readline() == "waiting\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            os.killpg(process.pid, signal.SIGINT)
            errors = process.communicate(timeout=60)[1]  # the workers hold these pipes too
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == -signal.SIGINT
    assert "Exception in thread" not in errors
