"""`make gpu-check`: the CUDA tests on a real GPU, then its benchmarks, in under eight minutes and with no network.

The arguments are further tests to run with `--cuda`, as far as their share of the time reaches.
"""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
YARDSTICK = ["benchmarks/yardstick/run.py", "--gpu", "--timeout=45", f"--launcher={sys.executable} -m mscc run"]
# First the small training steps and mapped loops, whose goal is twice the speed of the fastest peer. The rest of the
# yardstick follows as far as the time reaches; each result is printed as it comes.
FIRST = ["mlp_train", "kepler_vmap", "pinn_step"]
OTHERS = sorted({path.stem for path in (ROOT / "benchmarks/yardstick/workloads").glob("*.py")} - {*FIRST})
TOTAL_SECONDS = 460


def run(title: str, seconds: int, arguments: list[str], environment: dict[str, str]) -> str:
    print(f"\n== {title}", flush=True)
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=environment, start_new_session=True)
    try:
        verdict = "FAILED" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        verdict = "ran out of time"
        process.send_signal(signal.SIGINT)  # pytest then reports what it has run.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(3)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return f"{title}: {verdict} ({time.monotonic() - start:.0f} s)"


def main(more_tests: list[str]) -> int:
    workers = ["-n", "auto", "--dist", "worksteal"] if importlib.util.find_spec("xdist") else []
    pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *workers]
    probe = ["-c", "import mscc; mscc.set_context(device_target='GPU')"]
    stages = [
        ("the machine", 20, ["-m", "mscc", "doctor"]),
        ("CUDA tests", 110, [*pytest, "tests/targets/cuda", "-m", "not gpu_free"]),
        ("bandwidth", 35, ["benchmarks/gpu/bandwidth.py"]),
        ("against the peers", 120, [*YARDSTICK, f"--only={','.join(FIRST)}"]),
        ("the compiler's tests", 90, [*pytest, "--cuda", *more_tests]),
    ]
    with tempfile.TemporaryDirectory() as cache:
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"MSCC_CUDA_EMULATE": "0", "MSCC_CACHE_DIR": cache, "PYTHONPATH": path}
        found = subprocess.run([sys.executable, *probe], env=environment, capture_output=True, text=True)
        if found.returncode:
            print(f"gpu-check needs a real GPU: {found.stderr.strip().splitlines()[-1]}", file=sys.stderr)
            return 1
        start = time.monotonic()
        verdicts = [run(*stage, environment) for stage in stages[: None if more_tests else -1]]
        left = TOTAL_SECONDS - round(time.monotonic() - start)
        rest = run("the rest of the yardstick", left, [*YARDSTICK, f"--only={','.join(OTHERS)}"], environment)
    print("\n== summary", *verdicts, rest, sep="\n")
    return not all(": passed (" in verdict for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
