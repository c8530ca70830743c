"""The one way that work is spread over cores or a cluster."""

import multiprocessing
import os
import signal
import sys
import threading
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
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from corpus.errors import CorpusError
from corpus.interrupts import STOP_SIGNALS

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_CONNECT = 10
_FEW = 8
_MOST_PROCESSES = 8  # more would only wait for the disk

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""


def no_progress(done: int, total: int) -> None:
    """The `Progress` of a caller who shows none."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def threads() -> Executor:
    """For work that waits on the disk or releases the GIL."""
    return ThreadPoolExecutor(cores())


def processes(most: int | None = None) -> Executor:
    """For work that holds the GIL. The workers are forked only while this program has no other thread.

    Forking spares each worker half a second of imports, but a lock that another thread holds would stay locked
    in the worker for ever. The terminal UI always has other threads.
    """
    width = most or cores()
    if sys.platform == "linux" and threading.active_count() == 1:
        pool = _Processes(width, multiprocessing.get_context("fork"), initializer=_follow_parent)
        pool.submit(bool)  # forks them all now, before the caller can start a thread
        return pool
    with redirect_stderr(sys.__stderr__):  # Python hands on its descriptor, and the terminal UI's has none
        return _FreshProcesses(width, multiprocessing.get_context("spawn"), initializer=_follow_parent)


@contextmanager
def workers(scheduler: str | None = None, jobs: int | None = None) -> Iterator[tuple[Executor, int]]:
    """An executor, and the `ahead` that keeps it busy: local processes, or the Dask cluster at an address.

    What goes to a cluster leaves this machine, so it is for work on an export, and never for a key.
    """
    if scheduler is None:
        with processes(jobs) as executor:
            yield executor, 4 * (jobs or cores())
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
        if not (width := sum(client.nthreads().values())):
            raise CorpusError(f"The scheduler at {scheduler} has no workers. Start some with `dask worker`.")
        try:
            yield _Cluster(client), jobs or 4 * width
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
    """Results in the order of `items`, or else as they finish, with at most `ahead` in flight, so that
    memory stays flat. If it ends early, `discard` gets each result that was made and never given."""
    pending: deque[Future[Result]] = deque()
    limit = ahead or 4 * cores()

    def following() -> Result:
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
                yield following()
        while pending:
            yield following()
    except BrokenExecutor:
        raise CorpusError("A worker process was killed. Repeat the command to go on.") from None
    finally:
        for future in pending:
            future.cancel()
            future.add_done_callback(abandon)


def map_in_processes(
    work: Callable[[Item], Result], items: Sequence[Item], discard: Callable[[Result], None] | None = None
) -> Generator[Result, None, None]:
    """For many short jobs, which threads would spend waiting for the GIL. They go to processes, some at a time.

    A few are done here, since starting processes would cost more. If it ends early, `discard` gets each result
    that was made and never given, perhaps in a worker.
    """
    if len(items) <= _FEW:
        yield from map(work, items)
        return
    size = max(1, min(32, len(items) // (16 * cores())))
    parts = (items[start : start + size] for start in range(0, len(items), size))
    discard_each = partial(_discard_each, discard)
    with (
        processes(min(cores(), _MOST_PROCESSES)) as executor,
        closing(bounded_map(partial(_do_each, work, discard), parts, executor, discard=discard_each)) as done,
    ):
        for results in done:
            try:
                while results:
                    yield results.popleft()
            finally:
                discard_each(results)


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
    """A first Ctrl-C waits for the work in hand. A second ends it, where Python's own pool would hang."""

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future = super().submit(fn, *args, **kwargs)
        for process in list(self._processes.values()):
            # A broken pool ends its other workers with SIGTERM, which ours ignore.
            process.terminate = process.kill  # type: ignore[method-assign]
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        started = list((self._processes or {}).values())
        try:
            super().shutdown(wait, cancel_futures=cancel_futures)
        except KeyboardInterrupt:
            # The pool's thread would fail on futures that were cancelled, with a traceback.
            self._pending_work_items.clear()
            for process in started:
                process.kill()
            raise


class _FreshProcesses(_Processes):
    """Workers that start a new interpreter, without running the user's script again in each."""

    def _spawn_process(self) -> None:
        script = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            super()._spawn_process()  # type: ignore[misc]
        finally:
            sys.modules["__main__"] = script


class _Cluster(Executor):
    """Dask's own executor fails when a worker dies just after handing over a result."""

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
    """Leave Ctrl-C and other requests to stop to the parent, and die with it: a worker may hold keys."""
    for number in (signal.SIGINT, *STOP_SIGNALS):
        signal.signal(number, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
