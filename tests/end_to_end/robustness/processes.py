"""Runs a scenario in a Python of its own, which may be signalled, forked, limited or killed."""

import os
import subprocess
import sys
from pathlib import Path

# No test waits for this long unless the process hangs.
HANG_SECONDS = 300


def run_scenario(file, *arguments, **environment):
    command = [sys.executable, str(Path(__file__).with_name("scenarios") / file), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=HANG_SECONDS)


def lines_of(file, *arguments, **environment):
    done = run_scenario(file, *arguments, **environment)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout.splitlines()
