"""Spreads long work over cores or a cluster, reports its progress, and lets a signal stop it cleanly."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import closing, contextmanager, redirect_stderr
from copy import copy
from functools import partial
from multiprocessing.context import SpawnProcess
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any, TypeVar

from corpus.errors import CorpusError

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_CONNECT = 10
_TASKS_AHEAD = 4  # for each worker

# For `map_in_processes`.
_FEW_ITEMS = 8
_MOST_ITEMS_A_TASK = 32
_TASKS_A_CORE = 16
_MOST_PROCESSES = 8  # more would only wait for the disk

_STOP_SIGNALS = tuple(signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
# One request to stop often arrives twice: from the shell and the kernel, or for the process and its group.
_SAME_REQUEST_SECONDS = 5

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""


def no_progress(done: int, total: int) -> None:
    """Does nothing, for a caller who shows no progress."""


def count_cores() -> int:
    """Counts the cores that this program may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start_threads() -> Executor:
    """Starts threads, for work that waits on the disk or releases the GIL."""
    return ThreadPoolExecutor(count_cores())


def start_processes(most: int | None = None) -> Executor:
    """Starts processes, for work that holds the GIL. They are forked only while this program has no other thread.

    Forking spares each worker half a second of imports, but a lock that another thread holds would stay locked
    in the worker for ever. The terminal UI always has other threads.
    """
    width = most or count_cores()
    if sys.platform == "linux" and threading.active_count() == 1:
        pool = _Processes(width, "fork")
        pool.submit(bool)  # forks them all now, before the caller can start a thread
        return pool
    with redirect_stderr(sys.__stderr__):  # Python hands on its descriptor, and the terminal UI's has none
        return _Processes(width, "spawn")


@contextmanager
def start_workers(scheduler: str | None = None, jobs: int | None = None) -> Iterator[tuple[Executor, int]]:
    """Gives local processes, or the Dask cluster at an address, with the `ahead` that keeps them busy.

    What goes to a cluster leaves this machine, so it is for work on an export, and never for a key.
    """
    if scheduler is None:
        with start_processes(jobs) as executor:
            yield executor, _TASKS_AHEAD * (jobs or count_cores())
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise CorpusError('A cluster needs Dask. Install forensic-corpus with its "dask" extra.') from None
    try:
        client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise CorpusError(f"No Dask scheduler answers at {scheduler} ({error}).") from None
    with client:
        width = sum(client.nthreads().values())
        if not width:
            raise CorpusError(f"The scheduler at {scheduler} has no workers. Start some with `dask worker`.")
        try:
            yield _Cluster(client), jobs or _TASKS_AHEAD * width
        except KilledWorker:
            raise CorpusError("One task killed several workers in turn. See the workers' logs.") from None
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise CorpusError(
                f"The scheduler at {scheduler} was lost. Repeat the command to go on."
            ) from None


def bounded_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    executor: Executor,
    ahead: int | None = None,
    in_order: bool = True,
    discard: Callable[[Result], None] | None = None,
) -> Generator[Result, None, None]:
    """Gives the results in the order of `items`, or else as they finish.

    At most `ahead` are under way, so that memory stays flat. If it ends early, `discard` gets each result that was
    made and never given.
    """
    pending: deque[Future[Result]] = deque()
    limit = ahead or _TASKS_AHEAD * count_cores()

    def take_result() -> Result:
        future = pending[0] if in_order else wait(pending, return_when=FIRST_COMPLETED).done.pop()
        result = future.result()
        pending.remove(future)
        return result

    def abandon(future: Future[Result]) -> None:
        if discard and not future.cancelled() and future.exception() is None:
            discard(future.result())

    try:
        for item in items:
            pending.append(executor.submit(work, item))
            if len(pending) >= limit:
                yield take_result()
        while pending:
            yield take_result()
    except BrokenExecutor:
        raise CorpusError("A worker process was killed. Repeat the command to go on.") from None
    finally:
        for future in pending:
            if not isinstance(executor, _Processes):  # which cancels its own on shutting down
                future.cancel()
            future.add_done_callback(abandon)


def map_in_processes(
    work: Callable[[Item], Result], items: Sequence[Item], discard: Callable[[Result], None] | None = None
) -> Generator[Result, None, None]:
    """Sends many short jobs to processes, some at a time. Threads would spend them waiting for the GIL.

    A few are done here, since starting processes would cost more. If it ends early, `discard` gets each result
    that was made and never given, perhaps in a worker.
    """
    if len(items) <= _FEW_ITEMS:
        yield from map(work, items)
        return
    size = max(1, min(_MOST_ITEMS_A_TASK, len(items) // (_TASKS_A_CORE * count_cores())))
    parts = (items[start : start + size] for start in range(0, len(items), size))
    discard_each = partial(_discard_each, discard)
    with (
        start_processes(min(count_cores(), _MOST_PROCESSES)) as executor,
        closing(bounded_map(partial(_do_each, work, discard), parts, executor, discard=discard_each)) as done,
    ):
        for results in done:
            try:
                while results:
                    yield results.popleft()
            finally:
                discard_each(results)


@contextmanager
def interruptible() -> Iterator[None]:
    """Turns SIGTERM or SIGHUP into KeyboardInterrupt inside the block, and then lets that signal end the program.

    A signal that is ignored, as under nohup, or that already has a handler, is left alone. So only the outermost
    of several such blocks acts. It is also a decorator.
    """
    if threading.current_thread() is not threading.main_thread():  # Python handles signals nowhere else
        yield
        return
    received: int | None = None
    received_at = 0.0

    def interrupt(number: int, frame: object) -> None:
        nonlocal received, received_at
        if received is None or time.monotonic() - received_at > _SAME_REQUEST_SECONDS:
            received, received_at = number, time.monotonic()
            raise KeyboardInterrupt

    unhandled = [number for number in _STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in unhandled:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        if received is not None:
            signal.raise_signal(received)


def _do_each(
    work: Callable[[Item], Result], discard: Callable[[Result], None] | None, items: Sequence[Item]
) -> deque[Result]:
    results: deque[Result] = deque()
    try:
        for item in items:
            results.append(work(item))
    except BaseException:
        _discard_each(discard, results)
        raise
    return results


def _discard_each(discard: Callable[[Result], None] | None, results: deque[Result]) -> None:
    if discard:
        for result in results:
            discard(result)


class _Processes(ProcessPoolExecutor):
    """A pool in which a first Ctrl-C waits for the work in hand. A second ends it, where Python's own would hang."""

    def __init__(self, width: int, start_method: str) -> None:
        context: Any = copy(multiprocessing.get_context(start_method))
        worker_class = _FreshWorker if start_method == "spawn" else context.Process
        made: list[BaseProcess] = []

        def make_worker(**options: Any) -> Any:
            worker: Any = worker_class(**options)
            worker.terminate = worker.kill  # a broken pool ends its workers with SIGTERM, which ours ignore
            made.append(worker)
            return worker

        context.Process = make_worker
        self._made_workers = made
        super().__init__(width, context, initializer=_follow_parent)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Always cancels what has not begun. If anyone else did, a worker's death would end in a traceback."""
        try:
            super().shutdown(wait, cancel_futures=True)
        except KeyboardInterrupt:
            for worker in self._made_workers:
                if worker.is_alive():
                    worker.kill()
            raise


class _FreshWorker(SpawnProcess):
    """A worker that starts a new interpreter, without running the user's script again in it."""

    def start(self) -> None:
        script = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = script


class _Cluster(Executor):
    """Runs work on Dask, whose own executor fails when a worker dies just after handing over a result."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()  # closing the client cancels what is left

        def collect(remote: Any) -> None:
            try:
                future.set_result(remote.result())
            except BaseException as error:
                future.set_exception(error)

        self._client.submit(fn, *args, pure=False, **kwargs).add_done_callback(collect)
        return future


def _follow_parent() -> None:
    """Makes a worker leave requests to stop to its parent, and die with it, since it may hold keys."""
    for number in (signal.SIGINT, *_STOP_SIGNALS):
        signal.signal(number, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
