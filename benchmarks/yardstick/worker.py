"""Checks and times one engine on one workload; run.py starts one process of it for each pair.

The engine "reference" writes the expected results that the other engines are checked against.
"""

import argparse
import gc
import json
import os
import resource
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent))
sys.path.append(str(Path(__file__).resolve().parents[1]))

import kit
from engines import BUILDERS, CPUS, OPENMP, Engine, open_engine
from harness.workers import Wrong, attempt

SEEDS = (1, 2)
TOLERANCE = 1e-4  # passes any float32 summation order; fails half-precision arithmetic
WARM_UP_S, BATCH_S, TOTAL_S, MIN_BATCHES = 0.3, 0.09, 1.0, 3


def read(engine: Engine, out: Any) -> list[kit.Array]:
    """Copies of all the tensors in a nested result."""
    if isinstance(out, (tuple, list)):
        return [array for item in out for array in read(engine, item)]
    return [np.array(engine.numpy(out))]


def compare(what: str, got: list[kit.Array], want: list[kit.Array], tolerance: float) -> float:
    """The largest relative L2 error of any array; raises Wrong above the tolerance."""
    if len(got) != len(want):
        raise Wrong(f"{len(got)} {what}s, expected {len(want)}")
    worst = 0.0
    for i, (g, w) in enumerate(zip(got, want, strict=False)):
        if g.shape != w.shape:
            raise Wrong(f"{what} {i} has shape {g.shape}, expected {w.shape}")
        error = float(np.sqrt(np.sum((g - w) ** 2) / max(np.sum(w**2), 1e-300)))
        if not error <= tolerance:
            raise Wrong(f"{what} {i} has relative error {error:.1e}, allowed {tolerance:.0e}")
        worst = max(worst, error)
    return worst


def waiting(step: kit.Step, engine: Engine) -> kit.Step:
    """`step`, returning only once every output is computed."""
    wait, wait_for_all = engine.wait, engine.wait_for_all
    if wait_for_all is not None:
        return lambda *args: (step(*args), wait_for_all())[0]
    if wait is None:
        return step

    def finish(out: Any) -> None:
        if isinstance(out, (tuple, list)):
            for item in out:
                finish(item)
        else:
            wait(out)

    def call(*args: Any) -> Any:
        out = step(*args)
        finish(out)
        return out

    return call


def others_seconds() -> float:
    """A running count of the CPU time that other processes take, per CPU that this one may use."""
    ours = {f"cpu{i}" for i in CPUS}
    lines = map(str.split, Path("/proc/stat").read_text().splitlines())
    busy = sum(int(f[i]) for f in lines if f[0] in ours for i in (1, 2, 3, 8))  # 8: stolen
    return (busy / os.sysconf("SC_CLK_TCK") - process_time()) / len(ours)


def measure(call: kit.Step, a: Sequence[Any], b: Sequence[Any]) -> tuple[list[float], Any]:
    """Seconds per call in each batch, and the results of the last two timed calls."""
    last = None

    def batch(pairs: int) -> float:
        nonlocal last
        start = perf_counter()
        for _ in range(pairs - 1):
            call(*a)
            call(*b)
        last = call(*a), call(*b)
        return (perf_counter() - start) / (2 * pairs)

    gc.collect()
    gc.freeze()  # later collections skip whatever the compiler left on the heap
    pairs, end = 1, perf_counter() + WARM_UP_S
    while perf_counter() < end:
        pairs = max(1, min(4 * pairs, round(BATCH_S / (2 * batch(pairs)))))
    times: list[float] = []
    end = perf_counter() + TOTAL_S
    while len(times) < MIN_BATCHES or perf_counter() < end:
        times.append(batch(pairs))
    return times, last


def run(name: str, path: Path, expected: Path, timed: bool) -> dict[str, Any]:
    workload = kit.load_workload(path)
    engine = open_engine(name, workload)
    a, b = ([engine.tensor(x) for x in workload.inputs(np.random.default_rng(s))] for s in SEEDS)

    start = perf_counter()
    built = engine.build()
    step, params = (built.step, built.params) if isinstance(built, kit.Stateful) else (built, list)
    before = read(engine, params())
    call = waiting(step, engine)
    outs = [call(*a)]
    result = {"version": engine.version, "first_s": perf_counter() - start}

    # Read only after the fourth call, so a result that a later call overwrites is caught.
    outs += [call(*b), call(*a), call(*b)]
    changes = [new - old for new, old in zip(read(engine, params()), before, strict=False)]
    if name == "reference":
        np.savez(expected, np.array(len(changes)), *changes, *read(engine, outs))
        return result
    with np.load(expected) as file:
        count, *arrays = file.values()
    want_changes, want = arrays[:count], arrays[count:]
    result["peak_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    result["error"] = max(
        compare("result", read(engine, outs), want, TOLERANCE),
        compare("parameter", changes, want_changes, getattr(workload, "STATE_TOLERANCE", 1e-3)),
    )
    del outs

    if timed:
        if name in OPENMP:
            os.sched_setaffinity(0, {min(CPUS)})  # the place OpenMP leaves for the main thread
        start, others = perf_counter(), others_seconds()
        times, last = measure(call, a, b)
        result["others_share"] = (others_seconds() - others) / (perf_counter() - start)
        if not isinstance(built, kit.Stateful):
            compare("timed result", read(engine, last), want[: len(want) // 2], TOLERANCE)
        elif not all(np.isfinite(x).all() for x in read(engine, (last, params()))):
            raise Wrong("not finite after the timed steps")
        result |= {"median_s": statistics.median(times), "batches_s": times}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=[*BUILDERS, "reference"])
    parser.add_argument("workload", type=Path)
    parser.add_argument("expected", type=Path, help="the reference's results (.npz)")
    parser.add_argument("result", type=Path, help="where to write the outcome (.json)")
    parser.add_argument("--check", action="store_true", help="skip the timing")
    args = parser.parse_args()
    result = attempt(lambda: run(args.engine, args.workload, args.expected, not args.check))
    args.result.write_text(json.dumps(result))


if __name__ == "__main__":
    main()
