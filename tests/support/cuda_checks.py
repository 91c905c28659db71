"""What the CUDA tests share."""

import os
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
