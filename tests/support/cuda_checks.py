"""What the CUDA tests share."""

import ctypes
import os
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import mscc as ms
from mscc.graphs import Copy, Device, graph_of, source_of
from mscc.toolchain import ToolchainError
from mscc.toolchain.cuda import find_nvcc
from support import numerics
from support.numerics import normal as normal

assert_close = partial(numerics.assert_close, tolerance=1e-5, scaled=True)


def integers(high, *shape, dtype=np.int32):
    return np.random.default_rng([high, *shape]).integers(0, high, shape).astype(dtype)


def tensors(*arrays):
    return [ms.Tensor(array) for array in arrays]


def open_sizes(*arrays):
    return [ms.Tensor(shape=[None] * array.ndim, dtype=array.dtype) for array in arrays]


def cuda_of(function, *arguments):
    return source_of(graph_of(function, *arguments, device=Device.GPU))


def crossings(steps):
    """The copies between devices among these steps, each as the device that it goes to."""
    return [step.target.device.value for step in steps if isinstance(step, Copy) and step.crosses_devices]


_COUNTS = ("launches", "graph_launches", "graphs_made", "nodes_changed", "allocations", "uploads", "downloads")
_COUNTS += ("kernels", "waits")


@contextmanager
def emulator_costs():
    """Gives a function that counts what a call asks of the emulated GPU, in the `@jit` functions compiled meanwhile."""
    libraries, load = [], ctypes.CDLL

    def counts():
        total = Counter()
        for function in filter(None, (getattr(library, "mscc_emulator_counts", None) for library in libraries)):
            function.restype = ctypes.POINTER(ctypes.c_int64 * len(_COUNTS))
            total.update(dict(zip(_COUNTS, function().contents, strict=True)))
        return total

    def cost_of(call):
        before = counts()
        call()
        return counts() - before

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ctypes, "CDLL", lambda *args, **more: libraries.append(load(*args, **more)) or libraries[-1])
        yield cost_of


def require_nvcc():
    try:
        return find_nvcc()
    except ToolchainError:
        pytest.skip("nvcc is not installed")


def is_real_gpu():
    return os.environ["MSCC_CUDA_EMULATE"] == "0"


class Foreign:
    """Another library's GPU array, as far as mscc can tell."""

    def __init__(self, owner, **changes):
        self.owner = owner
        self.__cuda_array_interface__ = {**owner.__cuda_array_interface__, **changes}
