"""Times mscc against JAX, PyTorch and torch.compile on one GPU, on every workload of the yardstick at two sizes.

A batch of workers builds in parallel; then each is timed alone while the rest wait. `small` is the yardstick as it
stands, which measures latency. `large` is the same programs with the edits of sizes.json, which fill an H100. PyTorch
and torch.compile are also timed as one CUDA graph, where the step can be captured. Every timed call waits for the GPU,
and results are compared with eager PyTorch's. Run it with a Python that has mscc, PyTorch and JAX.
"""

import argparse
import contextlib
import json
import math
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE.parent / "yardstick" / "workloads"
# The slowest to build starts first.
ENGINES = ("inductor", "mscc", "jax", "torch")
# For each size: the geometric mean of the fastest peer's time over mscc's, and the worst such ratio.
GOALS = {"small": "2", "large": "1, and none under 0.6"}
TOLERANCE = 2e-3
TIMING_SECONDS = 15
Result = dict[str, Any]
# Each engine's result on one case.
Row = dict[str, Result]


class Worker:
    def __init__(self, engine: str, case: Path, args: argparse.Namespace) -> None:
        self._log = case.with_suffix(f".{engine}.log")
        options = ["--kernels"] if args.kernels and engine == "mscc" else []
        environment = os.environ | {
            "YARDSTICK_DEVICE": args.device,
            "JAX_PLATFORMS": "cuda" if args.device == "gpu" else "cpu",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "OMP_PROC_BIND": "false",
            **dict.fromkeys(("OMP_NUM_THREADS", "MSCC_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1"),
        }
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, HERE / "race_worker.py", engine, case, *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                text=True,
                start_new_session=True,
            )

    def answer(self, seconds: float) -> Result:
        if not select.select([self._process.stdout], [], [], max(seconds, 0))[0]:
            self.end()
            return {"failed": "no answer in time"}
        if line := self._process.stdout.readline():
            return json.loads(line)
        return {"failed": " | ".join(self._log.read_text(errors="replace").strip().splitlines()[-2:])[-300:]}

    def time(self) -> Result:
        with contextlib.suppress(BrokenPipeError):
            print(file=self._process.stdin, flush=True)
        result = self.answer(TIMING_SECONDS)
        self.end()
        return result

    def end(self) -> None:
        """Ends its compilers too, so that nothing runs on into the next timing."""
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def write_cases(size: str, only: list[str] | None, folder: Path) -> list[Path]:
    edits, cases = json.loads((HERE / "sizes.json").read_text()), []
    for path in sorted(WORKLOADS.glob("*.py")):
        if only and path.stem not in only:
            continue
        text = path.read_text()
        for old, new in edits[path.stem].items() if size == "large" else ():
            if old not in text:
                raise SystemExit(f"sizes.json is out of date: {path.name} has no {old!r}")
            text = text.replace(old, new)
        cases.append(folder / f"{size}_{path.name}")
        cases[-1].write_text(text)
    return cases


def race(cases: list[Path], args: argparse.Namespace) -> dict[str, Row]:
    rows: dict[str, Row] = {case.stem: {} for case in cases}
    with contextlib.ExitStack() as stack:
        workers = {}
        for engine in args.engines:
            for case in cases:
                worker = workers[case.stem, engine] = Worker(engine, case, args)
                stack.callback(worker.end)
        deadline = time.monotonic() + args.build_seconds
        for (name, engine), worker in workers.items():
            rows[name][engine] = worker.answer(deadline - time.monotonic())
        for (name, engine), worker in workers.items():
            if "failed" not in rows[name][engine]:
                rows[name][engine] |= worker.time()
    for row in rows.values():
        compare_samples(row)
    return rows


def compare_samples(row: Row) -> None:
    """Replaces each engine's sample of its results with their relative error."""
    samples = {engine: result.pop("sample") for engine, result in row.items() if "sample" in result}
    expected = samples.get("torch") or samples.get("jax")
    for engine, sample in samples.items() if expected else ():
        row[engine]["error"] = math.inf
        if list(map(len, sample)) == list(map(len, expected)):
            got, wanted = np.concatenate(sample), np.concatenate(expected)
            row[engine]["error"] = float(np.linalg.norm(got - wanted) / max(np.linalg.norm(wanted), 1e-300))


def right_times(row: Row) -> dict[str, float]:
    """The time of each way to run the case that gave the right results."""
    return {
        engine + suffix: result[key]
        for engine, result in row.items()
        for key, suffix in (("median_s", ""), ("graph_s", "+graph"))
        if key in result and result.get("error", 0) <= TOLERANCE
    }


def report(name: str, row: Row) -> float | None:
    """Prints a line, and returns the fastest peer's time over mscc's if there are both."""
    peers, own = right_times(row), row.get("mscc", {})
    seconds = peers.pop("mscc", None)
    best = min(peers, key=peers.__getitem__, default=None)
    ratio = peers[best] / seconds if best and seconds else None
    theirs = f"{best:14} {peers[best] * 1e6:10.1f} us" if best else f"{'no peer':28}"
    error = f"error {own['error']:.0e}" if "error" in own else "unchecked"
    ours = f"{seconds * 1e6:10.1f} us, {error}" if seconds else own.get("failed", f"WRONG, {error}" if own else "-")
    print(f"{name:27} {f'{ratio:.2f}' if ratio else '-':>6}  {theirs}  mscc {ours}", flush=True)
    return ratio


def parse_args() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", choices=GOALS, help="default: both")
    parser.add_argument("--only", type=names, help="workloads, with commas between them")
    parser.add_argument("--engines", type=names, default=ENGINES)
    parser.add_argument("--batch", type=int, default=8, help="workloads built at once (default: %(default)s)")
    parser.add_argument("--build-seconds", type=float, default=100, help="for a batch (default: %(default)s)")
    parser.add_argument("--kernels", action="store_true", help="list mscc's costliest kernels in the JSON")
    parser.add_argument("--device", choices=("gpu", "cpu"), default="gpu", help="cpu only tries out this script")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    if unknown := [name for name in args.only or () if not (WORKLOADS / f"{name}.py").exists()]:
        parser.error(f"there is no workload {unknown[0]}")
    return args


def main() -> int:
    args, rows = parse_args(), {}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Otherwise the signal would leave the workers running.
    with tempfile.TemporaryDirectory() as folder:
        for size in [args.size] if args.size else GOALS:
            cases, ratios = write_cases(size, args.only, Path(folder)), []
            for first in range(0, len(cases), args.batch):
                batch = race(cases[first : first + args.batch], args)
                ratios += filter(None, [report(name, row) for name, row in batch.items()])
                rows |= batch
                if args.json:
                    args.json.parent.mkdir(parents=True, exist_ok=True)
                    args.json.write_text(json.dumps(rows, indent=1))
            if ratios:
                summary = f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}"
                print(f"{size}: {summary}, {len(ratios)} of {len(cases)} scored; the goal is {GOALS[size]}")
    return any("mscc" in row and "mscc" not in right_times(row) for row in rows.values())


if __name__ == "__main__":
    sys.exit(main())
