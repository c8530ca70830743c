"""Lets SIGTERM and SIGHUP clean up as Ctrl-C does, before they end the program."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = tuple(signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))

# One request to stop often arrives twice: from the shell and the kernel, or for the process and its group.
_SAME_REQUEST_SECONDS = 5


@contextmanager
def interruptible() -> Iterator[None]:
    """Turns a stop signal into KeyboardInterrupt inside the block, and then lets that signal end the program.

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

    unhandled = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in unhandled:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        if received is not None:
            signal.raise_signal(received)
