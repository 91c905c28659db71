"""Ends a call that takes too long, be it Python's or a library's, in the way that Ctrl-C does."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A call that has not heeded the signal after so many seconds never will, as in a GPU kernel or ONNX Runtime.
_GRACE_SECONDS = 10.0


class TimeLimit(Exception):
    """A call was ended."""


@contextmanager
def time_limit(seconds: float, message: str) -> Iterator[None]:
    """Raises `TimeLimit(message)` after so many seconds, unless that is 0. If it cannot, it ends the process."""
    if not seconds or threading.current_thread() is not threading.main_thread():
        yield
        return
    done, is_due = threading.Event(), threading.Event()

    def watch() -> None:
        if done.wait(min(seconds, threading.TIMEOUT_MAX)):
            return
        is_due.set()
        # Compiled loops poll for this signal alone.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        if not done.wait(_GRACE_SECONDS):
            print(f"Error: {message}", file=sys.stderr, flush=True)
            os._exit(1)

    # With any other handler, compiled code would wait for a second signal.
    previous, watcher = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Thread(target=watch)
    try:
        try:
            watcher.start()
            yield
        finally:  # The signal may come just as the call ends.
            done.set()
            watcher.join()
    except KeyboardInterrupt:
        if not is_due.is_set():
            raise
        raise TimeLimit(message) from None
    finally:
        done.set()
        signal.signal(signal.SIGINT, previous)
