"""Each engine runs in a worker process, which may be another Python's, and answers through a JSON file."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.results import Result

# With these, glibc keeps freed memory, so no engine is timed on page faults for fresh results.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
Command = Sequence[str | Path]


class Wrong(Exception):
    """The engine ran, but its results are not the reference's."""


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


def attempt(work: Callable[[], Result]) -> Result:
    """What `work` returns, or the result that says why it could not."""
    try:
        return {"status": "ok"} | work()
    except Wrong as error:
        return {"status": "wrong", "note": str(error)}
    except Exception as error:
        traceback.print_exc()
        first_line = str(error).strip().partition("\n")[0]
        return {"status": "failed", "note": f"{type(error).__name__}: {first_line}"[:240]}


@contextlib.contextmanager
def started(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process whose whole group ends with the block, so that no compiler runs on into the next timing."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Otherwise the signal would skip the `finally`.
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_worker(command: Command, timeout: float, verbose: bool = False, **options: Any) -> Result:
    """Runs `command` with one more argument, the file for its result. The options are those of `Popen`."""
    program = shutil.which(command[0])
    if program is None:
        return {"status": "failed", "note": f"cannot run {shlex.quote(str(command[0]))}"}
    with tempfile.TemporaryDirectory() as scratch:
        result, log = Path(scratch, "result.json"), Path(scratch, "log")
        command = [os.path.abspath(program), *command[1:], result]
        with log.open("w") as out, started(command, stdout=out, stderr=out, **options) as process:
            try:
                code = process.wait(timeout)
            except subprocess.TimeoutExpired:
                return {"status": "timeout", "note": f"no result in {timeout:g} s"}
        output = log.read_text(errors="replace").strip()
        outcome: Result = {"status": "failed", "note": f"exit {code}: {output.rpartition(chr(10))[2]}"}
        if code == 0 and result.exists():
            outcome = json.loads(result.read_text())
    if verbose and outcome["status"] != "ok":
        print(output, file=sys.stderr)
    return outcome
