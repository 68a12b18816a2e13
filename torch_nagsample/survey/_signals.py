"""Signals end the command through its `finally` blocks, which remove files and stop workers."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

ENDING = signal.SIGTERM, signal.SIGHUP, signal.SIGINT
_received: list[int] = []
_is_postponed = threading.Event()


def end_if_signalled() -> None:
    """Exits if a signal came. A library may have turned the exit into an error, as lazrs does."""
    if _received:
        raise KeyboardInterrupt if _received[0] == signal.SIGINT else SystemExit(128 + _received[0])


def _receive(number: int, _: Any) -> None:
    # A second signal must not cut the cleaning short.
    if not _received:
        _received.append(number)
        if not _is_postponed.is_set():
            end_if_signalled()


@contextmanager
def postponed() -> Iterator[None]:
    """Blocks the signals around a fork. Python would print an exit from its fork hooks as an error,
    and go on. The child starts with the signals blocked."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
    _is_postponed.set()
    try:
        yield
    finally:
        _is_postponed.clear()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    end_if_signalled()


@contextmanager
def ending_cleanly() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    # nohup has SIGHUP ignored.
    caught = [number for number in ENDING if is_main and signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, _receive) for number in caught}
    try:
        yield
    except Exception:
        end_if_signalled()
        raise
    finally:
        _received.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
