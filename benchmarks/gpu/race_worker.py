"""One engine on one workload, for race.py. It answers once when it is built, and again when it has been timed."""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "yardstick"))

import engines
import kit
import worker

TIMED_SECONDS = 0.25
# A CUDA graph saves nothing that matters in a longer step.
MAX_CAPTURED_SECONDS = 0.02
SAMPLE_SIZE = 500


def median_seconds(call: Callable[[], object]) -> float:
    times, end = [], perf_counter() + TIMED_SECONDS
    while len(times) < 4 or perf_counter() < end:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return statistics.median(times[len(times) // 3 :])


def captured_seconds(step: kit.Step, arguments: Sequence[Any]) -> float:
    """The time of a PyTorch step that is replayed as one CUDA graph."""
    import torch

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        step(*arguments)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        step(*arguments)
    return median_seconds(lambda: (graph.replay(), torch.cuda.synchronize()))


def kernel_times(call: Callable[[], object]) -> dict[str, Any]:
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        call()
    events = [event for event in trace.key_averages() if event.device_time_total]
    costliest = sorted(((event.device_time_total, event.count, event.key[:70]) for event in events), reverse=True)
    return {
        "launches": sum(event.count for event in events),
        "busy_us": sum(event.device_time_total for event in events),
        "top": costliest[:6],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=engines.GPU_ENGINES)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--kernels", action="store_true")
    args = parser.parse_args()
    # Whatever an engine prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    if args.engine == "mscc":
        import mscc.compat

        mscc.compat.install()
    if args.kernels:
        import torch.profiler  # noqa: F401  # The import would take most of the time that the timing is given.

    workload = kit.load_workload(args.workload)
    engine = engines.open_engine(args.engine, workload)
    arguments = [engine.tensor(x) for x in workload.inputs(np.random.default_rng(1))]
    start = perf_counter()
    built = engine.build()
    step = built.step if isinstance(built, kit.Stateful) else built
    call = worker.waiting(step, engine)
    first = call(*arguments)
    first_s = perf_counter() - start
    sample = [x.ravel()[:: x.size // SAMPLE_SIZE | 1].astype(float).tolist() for x in worker.read(engine, first)]
    call(*arguments), call(*arguments)
    print(json.dumps({"first_s": first_s, "sample": sample}), file=answers)

    sys.stdin.readline()
    result: dict[str, Any] = {"median_s": median_seconds(lambda: call(*arguments))}
    try:
        if engines.ON_GPU and args.engine in ("torch", "inductor") and result["median_s"] < MAX_CAPTURED_SECONDS:
            result["graph_s"] = captured_seconds(step, arguments)
        if args.kernels:
            result["kernels"] = kernel_times(lambda: call(*arguments))
    except Exception as error:  # Not every step can be captured.
        result["note"] = str(error)[:100]
    print(json.dumps(result), file=answers)


if __name__ == "__main__":
    main()
