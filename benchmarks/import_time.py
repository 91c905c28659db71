"""The CPU time of importing mscc, and of loading its parts at their first use, beside that of importing NumPy."""

import os
import subprocess
import sys
import tempfile

STATEMENTS = ("import numpy", "import mscc", "from mscc import Tensor, jit, ops", "from mscc import Tensor, nn, ops")
REPEATS = 7


def seconds(statement: str, environment: dict[str, str]) -> float:
    program = f"import time; start = time.thread_time(); {statement}; print(time.thread_time() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program], env=environment))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as bytecode:
        # An installed package has its bytecode, so the first run, which writes it, is never the least.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        least = [min(seconds(statement, environment) for _ in range(REPEATS)) for statement in STATEMENTS]
    for statement, time in zip(STATEMENTS, least, strict=True):
        print(f"{statement:36}{time * 1e3:6.0f} ms{time / least[0]:6.2f} x NumPy")
