"""How each engine is set up, fed, waited for and read."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import kit
import numpy as np

CPUS = os.sched_getaffinity(0)
# Two spinning OpenMP threads that share a CPU lose a time slice at every barrier: pin these.
OPENMP = ("torch", "inductor", "numba")
# Set by `run.py --gpu`.
ON_GPU = os.environ.get("YARDSTICK_DEVICE") == "gpu"
GPU_ENGINES = ("mscc", "jax", "torch", "inductor")
# The builders an engine can use, in order of preference.
BUILDERS = {
    "mscc": ("build_mindspore",),
    "jax": ("build_jax",),
    "torch": ("build_torch",),
    "inductor": ("build_inductor", "build_torch"),
    "ort": ("build_ort",),
    "numba": ("build_numba",),
    "mindspore": ("build_mindspore",),
}


@dataclass(frozen=True)
class Engine:
    version: str
    build: Callable[[], kit.Step | kit.Stateful]
    tensor: Callable[[kit.Array], Any] = np.array
    numpy: Callable[[Any], Any] = np.asarray
    wait: Callable[[Any], Any] | None = None  # called on every output of every timed call
    wait_for_all: Callable[[], Any] | None = None  # or once for each call


def builder(name: str, workload: ModuleType) -> Any:
    """The workload's builder for this engine, or None."""
    return next((getattr(workload, b) for b in BUILDERS[name] if hasattr(workload, b)), None)


def open_engine(name: str, workload: ModuleType) -> Engine:
    if name == "reference":
        return _reference(workload)
    build = builder(name, workload)
    if name in OPENMP:
        os.environ.setdefault("OMP_PROC_BIND", "true")
    if name in ("torch", "inductor"):
        return _torch(build, name == "inductor", getattr(workload, "INFERENCE", False))
    if name in ("mscc", "mindspore"):
        import mindspore as ms

        if name == "mindspore":
            ms.set_device("CPU")
            ms.device_context.cpu.op_tuning.threads_num(kit.threads())
        version = getattr(ms, "__version__", "unknown")
        if ON_GPU:  # a call returns when its results are on the GPU
            ms.set_device("GPU")
            return Engine(version, build, ms.Tensor, lambda t: t.asnumpy())
        return Engine(version, build, ms.Tensor, lambda t: t.asnumpy(), lambda t: t.asnumpy())
    if name == "jax":
        # Lets XLA compile a whole loop as one kernel: 2.7 times faster on rollout_grad.
        option = "xla_cpu_small_while_loop_byte_threshold=1000000000"
        os.environ.setdefault("XLA_FLAGS", f"--xla_backend_extra_options={option}")
        import jax

        # Every call is waited for, so handing it to another thread would only add latency.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        jax.config.update("jax_default_matmul_precision", "highest")  # no engine uses TF32
        return Engine(jax.__version__, build, jax.device_put, wait=lambda t: t.block_until_ready())
    return Engine(__import__({"ort": "onnxruntime"}.get(name, name)).__version__, build)


def _torch(build: Any, compiled: bool, inference: bool) -> Engine:
    import torch

    def jit(fn: kit.Step) -> kit.Step:
        return torch.compile(fn, fullgraph=True, dynamic=False) if compiled else fn

    os.sched_setaffinity(0, CPUS)  # OpenMP pinned this thread; the compiler may use every CPU
    torch.set_num_threads(kit.threads())
    torch.set_grad_enabled(not inference)
    if compiled:
        from torch._inductor import config

        config.freezing = inference
    if ON_GPU:
        torch.set_default_device("cuda")
        torch.backends.cudnn.allow_tf32 = False
    finish = torch.cuda.synchronize if ON_GPU else None
    return Engine(
        str(torch.__version__), lambda: build(jit), kit.torch_tensor, lambda t: t.detach().cpu().numpy(), None, finish
    )


def needs_torch_for_reference(workload: ModuleType) -> bool:
    return not (hasattr(workload, "reference") or hasattr(workload, "reference_steps"))


def _reference(workload: ModuleType) -> Engine:
    if needs_torch_for_reference(workload):
        import torch

        torch.set_default_dtype(torch.float64)
        return open_engine("torch", workload)

    def widen(array: kit.Array) -> kit.Array:
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    build = getattr(workload, "reference_steps", lambda: workload.reference)
    return Engine(np.__version__, build, widen)
