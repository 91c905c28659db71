"""This module takes other libraries' GPU arrays as tensors that use the same memory."""

from __future__ import annotations

import inspect
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from mscc.ir import Device
from mscc.ir.dtypes import bfloat16, from_numpy
from mscc.ir.tree import leaves, map_tree
from mscc.tensors.context import cuda_target, wanted_target
from mscc.tensors.gpu_storage import GpuStorage, send_to_gpu
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import Watched

if TYPE_CHECKING:
    from mscc.runtime.device import Gpu


def is_foreign_gpu_array(thing: Any) -> bool:
    if thing is None or isinstance(thing, (Tensor, Watched, int, float, str)):
        return False
    # An object's `__getattr__` is not asked: that of a configuration may raise any error, or make the entry.
    if inspect.getattr_static(thing, "__cuda_array_interface__", None) is None:
        return False
    return isinstance(getattr(thing, "__cuda_array_interface__", None), dict)


def _gpu() -> Gpu:
    if wanted_target()[0] is not Device.GPU:
        raise TypeError(
            'an argument is a GPU array, but the target is the CPU; call set_context(device_target="GPU") first'
        )
    # Eager code never needs the compiler's back end, which is slow to import.
    from mscc.runtime.hosted_cuda import gpu_for

    return gpu_for(cuda_target())


class Borrower:
    """This gives a tensor for a GPU array, and anything else as it is.

    Two names for the same memory give one tensor.
    """

    def __init__(self) -> None:
        self._tensors: dict[Hashable, Tensor] = {}

    def __call__(self, thing: Any) -> Any:
        if not is_foreign_gpu_array(thing):
            return thing
        array, tensor = _gpu().borrow(thing, "an argument"), Tensor.__new__(Tensor)
        array.dtype = (bfloat16 if array.dtype.str[1:] == "V2" else from_numpy(array.dtype)).numpy
        tensor._gpu_storage = GpuStorage(array, is_shared=True, is_borrowed=True)
        return self._tensors.setdefault((array.address, array.shape, array.dtype, array.is_writable), tensor)


def is_borrowed(thing: Any) -> bool:
    return isinstance(thing, Tensor) and thing._gpu_storage is not None and thing._gpu_storage.is_borrowed


def like_arguments(result: Any, arguments: Any) -> Any:
    """Convert the result to PyCUDA's arrays, if the caller passed one."""
    from mscc.runtime.device import as_gpuarray, is_gpuarray

    if not any(map(is_gpuarray, leaves(arguments))):
        return result
    return map_tree(lambda x: as_gpuarray(send_to_gpu(x, _gpu()).on_gpu) if type(x) is Tensor else x, result)
