"""Checks and times one engine on one exported model: worker.py ENGINE MODEL.onnx RESULT."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness.results import Result
from harness.workers import Wrong, attempt, cpu_count

TOLERANCE = 1e-4
TOTAL_S, MIN_CALLS, WARM_UP_CALLS = 1.5, 7, 2
Run = Callable[[np.ndarray], np.ndarray]


def load_ort(path: str, scratch: str) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_count()
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {"x": x})[0]


def load_openvino(path: str, scratch: str) -> Run:
    sys.modules["openvino_telemetry"] = None  # A benchmark should not report to anyone.
    import openvino

    # Left to itself, it computes in bfloat16 where the processor has that.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": cpu_count(), "ENABLE_HYPER_THREADING": True}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x])[0]


def load_mscc(path: str, scratch: str) -> Run:
    command = [sys.executable, "-m", "mscc", "compile", path, "-o", f"{scratch}/compiled"]
    environment = os.environ | {"MSCC_CACHE_DIR": f"{scratch}/cache"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    sys.path.insert(0, scratch)
    return importlib.import_module("compiled").run


LOADERS = {"ort": load_ort, "openvino": load_openvino, "mscc": load_mscc}


def measure(engine: str, path: str) -> Result:
    with np.load(Path(path).with_suffix(".npz")) as data:
        x, expected = data["x"], data["expected"]
    with tempfile.TemporaryDirectory() as scratch:
        start = perf_counter()
        run = LOADERS[engine](path, scratch)
        first = run(x)
        first_s = perf_counter() - start
        if first.shape != expected.shape:
            raise Wrong(f"shape {first.shape}, expected {expected.shape}")
        error = float(np.linalg.norm(first - expected) / np.linalg.norm(expected))
        if not error <= TOLERANCE:
            raise Wrong(f"relative error {error:.1e}, allowed {TOLERANCE:.0e}")
        del first

        times: list[float] = []
        while len(times) < MIN_CALLS or sum(times) < TOTAL_S:
            start = perf_counter()
            run(x)
            times.append(perf_counter() - start)
    version = importlib.import_module({"ort": "onnxruntime"}.get(engine, engine)).__version__
    median_s = statistics.median(times[WARM_UP_CALLS:])
    return {"version": version, "first_s": first_s, "error": error, "median_s": median_s}


if __name__ == "__main__":
    *arguments, result = sys.argv[1:]
    Path(result).write_text(json.dumps(attempt(lambda: measure(*arguments))))
