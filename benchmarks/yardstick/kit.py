"""What a workload file holds, and the few utilities that workloads share.

    CLASS              "program", "fusion" or "dense"
    FLOPS              per call, for the dense class
    INFERENCE          True: torch runs without autograd and torch.compile freezes weights
    STATE_TOLERANCE    relative L2 error allowed in the change of parameters (default 1e-3)
    inputs(rng)        one set of call arguments, as NumPy arrays
    reference(*args)   NumPy float64 results; without it, build_torch runs in float64
    reference_steps()  the same for a workload with state: returns a Stateful

    build_mindspore()  runs on both mscc and MindSpore
    build_torch(jit)   jit is the identity for torch and torch.compile for inductor
    build_inductor(jit), build_jax(), build_ort(), build_numba()    each optional

A builder imports its own engine and returns the function to time (or a Stateful). That
function takes the engine's tensors and returns a tensor or nested tuples of tensors.
"""

import importlib.util
import io
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = tuple[Array, ...]
Rng = np.random.Generator
Step = Callable[..., Any]
Jit = Callable[[Step], Step]


@dataclass(frozen=True)
class Stateful:
    """A step that updates parameters. The change in `params()` is checked with its results."""

    step: Step
    params: Callable[[], Sequence[Any]]


def load_workload(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"workload_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def threads() -> int:
    return int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))


def normal(rng: Rng, *shape: int, scale: float = 1.0) -> Array:
    return rng.standard_normal(shape, dtype=np.float32) * np.float32(scale)


def uniform(rng: Rng, low: float, high: float, *shape: int) -> Array:
    return rng.uniform(low, high, shape).astype(np.float32)


def layer(rng: Rng, *shape: int) -> tuple[Array, Array]:
    """A weight of shape (out, in, ...) scaled by its fan-in, and a bias."""
    fan_in = int(np.prod(shape[1:]))
    return normal(rng, *shape, scale=fan_in**-0.5), normal(rng, shape[0], scale=0.1)


def mlp(rng: Rng, *sizes: int) -> list[tuple[Array, Array]]:
    return [layer(rng, n_out, n_in) for n_in, n_out in itertools.pairwise(sizes)]


def batch_norm(rng: Rng, channels: int) -> Arrays:
    """Gamma, beta, moving mean and moving variance."""
    gamma, variance = uniform(rng, 0.8, 1.2, 2, channels)
    beta, mean = normal(rng, 2, channels, scale=0.1)
    return gamma, beta, mean, variance


def torch_tensor(array: Array) -> Any:
    """Floats follow torch's default dtype, which is float64 in a reference run."""
    import torch

    dtype = torch.get_default_dtype() if array.dtype.kind == "f" else torch.int64
    return torch.tensor(array, dtype=dtype)


def torch_fill(module: Any, *arrays: Array) -> Any:
    """Sets a torch module's state, in state_dict order, and returns the module."""
    for tensor, array in zip(module.state_dict().values(), arrays, strict=False):
        tensor.copy_(torch_tensor(array))
    return module


def ort_from_torch(module: Any, example: Arrays) -> Step:
    """Exports a torch module with fixed shapes and runs it on ONNX Runtime, fully optimised."""
    import onnxruntime as ort
    import torch

    model = io.BytesIO()
    args = tuple(map(torch_tensor, example))
    torch.onnx.export(module.eval(), args, model, dynamo=False, opset_version=20)
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    runner = ort.InferenceSession(model.getvalue(), options, providers=["CPUExecutionProvider"])
    ins = [i.name for i in runner.get_inputs()]
    outs = [o.name for o in runner.get_outputs()]
    return lambda *args: runner.run(outs, dict(zip(ins, args, strict=False)))
