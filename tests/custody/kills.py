"""Runs a job in a process group of its own, and kills that with SIGKILL at a chosen moment."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Engine, event

from corpus.errors import CorpusError

_FILE_EVENTS = {"os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.link", "shutil.rmtree"}
_FORK = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Outcome:
    """`status` is -9 after a kill, 1 after a refusal and 70 after a traceback."""

    status: int
    acknowledged: int
    steps: int
    seconds: float


def attempt(job, filled, at_step=None, after=None):
    """A step is an SQL statement, a commit, a sync or a change to a file. `after` is in seconds."""
    steps, acknowledged = _FORK.RawValue("i"), _FORK.RawValue("i")

    def kill():
        os.killpg(0, signal.SIGKILL)

    def step(*_):
        steps.value += 1
        if at_step is not None and steps.value >= at_step:
            kill()

    def audit(name, arguments):
        if name in _FILE_EVENTS or (name == "open" and str(arguments[0]).startswith(str(filled.root))):
            step()

    def acknowledge():
        acknowledged.value += 1

    def child():
        os.setsid()
        os.environ["TMPDIR"], sys.modules["tempfile"].tempdir = str(filled.root), str(filled.root)
        sync = os.fsync
        os.fsync = lambda descriptor: (step(), sync(descriptor), step())[1]
        sys.addaudithook(audit)
        for name in ("after_cursor_execute", "commit"):
            event.listen(Engine, name, step)
        try:
            job.run(filled, acknowledge)
        except (CorpusError, OSError):
            sys.exit(1)
        except Exception:
            sys.excepthook(*sys.exc_info())
            sys.exit(70)

    start = time.perf_counter()
    (process := _FORK.Process(target=child)).start()
    process.join(after)  # timed from here, since a job with a timer's thread would not fork its workers
    process.kill()
    process.join()
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    return Outcome(process.exitcode, acknowledged.value, steps.value, time.perf_counter() - start)
