"""`make gpu-check`: the CUDA tests on a real GPU, then its benchmarks, each within a time limit and with no network."""

import argparse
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


def stages(more_tests: list[str]) -> dict[str, tuple[int, list[str]]]:
    """Each stage's seconds, and Python's arguments for it."""
    workers = ["-n", "auto", "--dist", "worksteal"] if importlib.util.find_spec("xdist") else []
    pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *workers]
    race = ["benchmarks/gpu/race.py", "--kernels"]
    return {
        "machine": (20, ["-m", "mscc", "doctor"]),
        "tests": (180, [*pytest, "tests/targets/cuda", "-m", "not gpu_free"]),
        "bandwidth": (35, ["benchmarks/gpu/bandwidth.py"]),
        "large": (300, [*race, "--size=large", "--json=build/gpu-large.json"]),
        "small": (270, [*race, "--size=small", "--json=build/gpu-small.json"]),
        **({"compiler": (90, [*pytest, "--cuda", *more_tests])} if more_tests else {}),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", help="further tests, which the last stage runs with --cuda")
    parser.add_argument("--stages", default="", help="those to run, with commas between them (default: all)")
    args = parser.parse_args()
    known = stages(args.tests)
    chosen = args.stages.split(",") if args.stages else list(known)
    if not set(chosen) <= set(known):
        parser.error(f"the stages are {', '.join(known)}")
    probe = ["-c", "import mscc; mscc.set_context(device_target='GPU')"]
    with tempfile.TemporaryDirectory() as cache:
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"MSCC_CUDA_EMULATE": "0", "MSCC_CACHE_DIR": cache, "PYTHONPATH": path}
        found = subprocess.run([sys.executable, *probe], env=environment, capture_output=True, text=True)
        if found.returncode:
            print(f"gpu-check needs a real GPU: {found.stderr.strip().splitlines()[-1]}", file=sys.stderr)
            return 1
        verdicts = [run(name, *known[name], environment) for name in chosen]
    print("\n== summary", *verdicts, sep="\n")
    return not all(": passed (" in verdict for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main())
