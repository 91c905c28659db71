"""Says what a long build is doing, and stays silent about a quick one."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0
# A log gets a line now and then; a terminal has its one line redrawn.
_LOG_SECONDS, _TERMINAL_SECONDS = 15.0, 0.25


@contextmanager
def progress(activity: str) -> Iterator[None]:
    start, done, is_terminal = time.monotonic(), threading.Event(), sys.stderr.isatty()

    def report() -> None:
        wait, has_spoken = _QUIET_SECONDS, False
        while not done.wait(wait):
            line = f"{activity} ... {time.monotonic() - start:.0f} s"
            print(
                f"\r\033[K{line}" if is_terminal else line, end="" if is_terminal else "\n", file=sys.stderr, flush=True
            )
            wait, has_spoken = _TERMINAL_SECONDS if is_terminal else _LOG_SECONDS, True
        if has_spoken and is_terminal:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
