"""Tells an MPI job that one of its Python programs has failed."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import time


def failure_status() -> int:
    """Return, at exit, the status that the process will end with, or 0 if Python has kept no sign of a failure."""
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    code = error.code if isinstance(error, SystemExit) else error
    return 0 if code is None else code % 256 if isinstance(code, int) else 1


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()


def abort_before_start() -> None:
    """Serve a rank that exits without having joined its job, as the function of this name in `mpi/exit.h` does."""
    number, has_others = os.environ.get("PMI_FD", ""), os.environ.get("PMI_SIZE", "1") != "1"
    if not ((status := failure_status()) and number.isdigit() and has_others and sys.platform == "linux"):
        return
    with contextlib.suppress(OSError), socket.fromfd(int(number), socket.AF_UNIX, socket.SOCK_STREAM) as channel:
        # The peer's credentials start with its process id.
        if channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED) == os.getppid():
            flush_streams()
            time.sleep(1)  # The launcher drops what it has not yet printed.
            channel.sendall(f"cmd=abort exitcode={status}\n".encode())
