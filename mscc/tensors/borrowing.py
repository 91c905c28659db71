"""This module takes other libraries' arrays as tensors that use the same memory.

They come through DLPack, or on the GPU also through the CUDA array interface.
"""

from __future__ import annotations

import inspect
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.ir import Device
from mscc.ir.dtypes import Array, bfloat16, from_numpy
from mscc.ir.tree import leaves, map_tree
from mscc.runtime import dlpack
from mscc.tensors.context import wanted_gpu, wanted_target
from mscc.tensors.gpu_storage import GpuStorage, send_to_gpu
from mscc.tensors.memory import shares_memory
from mscc.tensors.tensor import Tensor, require_run_time
from mscc.tensors.trace import Watched

if TYPE_CHECKING:
    from mscc.runtime.device import DeviceArray, Gpu

_NEVER_FOREIGN = (Tensor, np.ndarray, Watched, int, float, str, type(None))
# Kernels read a weight on the GPU with loads of this many bytes.
_GPU_ALIGNMENT = 16


def is_dlpack_array(thing: Any) -> bool:
    return not isinstance(thing, _NEVER_FOREIGN) and dlpack.is_producer(thing)


def is_foreign_array(thing: Any) -> bool:
    if isinstance(thing, _NEVER_FOREIGN):
        return False
    if dlpack.is_producer(thing):
        return True
    # An object's `__getattr__` is not asked: that of a configuration may raise any error, or make the entry.
    if inspect.getattr_static(thing, "__cuda_array_interface__", None) is None:
        return False
    return isinstance(getattr(thing, "__cuda_array_interface__", None), dict)


def _gpu(what: str) -> Gpu:
    if wanted_target()[0] is not Device.GPU:
        raise TypeError(
            f'{what} is a GPU array, but the target is the CPU; call set_context(device_target="GPU") first'
        )
    return wanted_gpu()


def _gpu_array(source: Any, what: str) -> DeviceArray:
    array = _gpu(what).borrow(source, what)
    array.dtype = (bfloat16 if array.is_bfloat16 else from_numpy(array.dtype)).numpy
    return array


def _host_array(memory: dlpack.Memory) -> Array:
    return memory.array().view((bfloat16 if memory.is_bfloat16 else from_numpy(memory.dtype)).numpy)


def _is_dense(array: Array) -> bool:
    """Return whether compiled code can use it where it lies."""
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _may_overlap_itself(array: Array) -> bool:
    """Return whether two of its elements may be one in memory, as those of a broadcast are."""
    extent = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < extent:
            return True
        extent += stride * (size - 1)
    return False


def from_dlpack(source: Any, *, copy: bool | None = None) -> Tensor:
    """Do what `Tensor.from_dlpack` describes."""
    if isinstance(source, Tensor):
        return Tensor(source) if copy else source
    if not (isinstance(source, np.ndarray) or dlpack.is_producer(source) or dlpack.is_capsule(source)):
        raise TypeError(f"from_dlpack takes an object with `__dlpack__`, or a capsule, not {type(source).__name__}")
    require_run_time(source)
    tensor, what = Tensor.__new__(Tensor), "the array"
    if dlpack.is_on_gpu(source):
        on_gpu = _gpu_array(source, what)
        reason = f"the array is not aligned to {_GPU_ALIGNMENT} bytes" if on_gpu.address % _GPU_ALIGNMENT else ""
        is_copy = dlpack.must_copy(copy, reason)
        tensor._gpu_storage = GpuStorage(on_gpu.copy() if is_copy else on_gpu, is_shared=not is_copy)
        return tensor
    is_numpy = isinstance(source, np.ndarray)
    array = source.view(np.ndarray) if is_numpy else _host_array(dlpack.take_on_host(source, what))
    dtype = from_numpy(array.dtype).numpy
    is_copy = dlpack.must_copy(copy, "" if _is_dense(array) else "the array is not contiguous and aligned")
    tensor._data = np.array(array, dtype, order="C") if is_copy else array
    return tensor


class Borrower:
    """This gives a tensor for another library's array, for one call, and anything else as it is.

    Two names for the same memory give one tensor, and a write to that reaches the array.
    """

    def __init__(self) -> None:
        self._tensors: dict[Hashable, Tensor] = {}

    def __call__(self, thing: Any) -> Any:
        if not is_foreign_array(thing):
            return thing
        tensor, what = Tensor.__new__(Tensor), "an argument"
        tensor._is_borrowed = True
        if not dlpack.is_producer(thing) or dlpack.is_on_gpu(thing):
            on_gpu = _gpu_array(thing, what)
            tensor._gpu_storage = GpuStorage(on_gpu, is_shared=True)
            return self._tensors.setdefault((on_gpu.address, on_gpu.shape, on_gpu.dtype, on_gpu.is_writable), tensor)
        memory = dlpack.take_on_host(thing, what)
        tensor._data = array = _host_array(memory)
        if not _is_dense(array):
            tensor._data, tensor._strided = array.copy(), array
            array.flags.writeable = tensor._data.flags.writeable = memory.is_writable and not _may_overlap_itself(array)
        key = memory.address, memory.shape, memory.strides, array.dtype, memory.is_writable
        return self._tensors.setdefault(key, tensor)

    def forbid_unseen_writes(self) -> None:
        """Make overlapping arrays read-only if one is copied, since the copy would miss the other's writes."""
        for tensor in self._tensors.values():
            for other in self._tensors.values() if tensor._strided is not None else ():
                if shares_memory([tensor], [other]):
                    tensor._concrete().flags.writeable = other._concrete().flags.writeable = False


def is_borrowed(thing: Any) -> bool:
    return isinstance(thing, Tensor) and thing._is_borrowed


def like_arguments(result: Any, arguments: Any) -> Any:
    """Convert the result to PyCUDA's arrays, if the caller passed one."""
    if wanted_target()[0] is not Device.GPU:
        return result
    from mscc.runtime.device import as_gpuarray, is_gpuarray

    if not any(map(is_gpuarray, leaves(arguments))):
        return result
    gpu = _gpu("an argument")
    return map_tree(lambda x: as_gpuarray(send_to_gpu(x, gpu).on_gpu) if type(x) is Tensor else x, result)
