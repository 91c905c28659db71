"""Runs a `@jit` function's library on the GPU."""

from __future__ import annotations

import ctypes
import functools
from typing import TYPE_CHECKING

from mscc.data_files import runtime_source
from mscc.ir import Entry, Weight
from mscc.runtime.device import DeviceArray, DeviceCall, Gpu, Spec, gpu_of
from mscc.runtime.generated import TensorSpec
from mscc.runtime.hosted import Around, Executable, directly, meanwhile
from mscc.toolchain.cache import cached_library
from mscc.toolchain.cuda import CudaPlatform

if TYPE_CHECKING:
    from mscc.loops import Module


def gpu_for(target: CudaPlatform, device_id: int | None = None) -> Gpu:
    """Return the GPU with this number, or else the default one."""
    return gpu_of(_library_for(target), "mscc_cuda_bridge", device_id)


def _library_for(target: CudaPlatform) -> ctypes.CDLL:
    return _library(CudaPlatform(target.architectures, is_emulated=target.is_emulated))


@functools.cache
def _library(target: CudaPlatform) -> ctypes.CDLL:
    return ctypes.CDLL(str(cached_library(runtime_source("cuda_runtime.cu"), target)))


def _spec(tensor: TensorSpec) -> Spec:
    return tensor.dtype.numpy, tensor.shape


class CudaExecutable(Executable):
    """`call` takes and gives NumPy arrays. `call_on_gpu` takes either kind, and leaves results where they were made."""

    def __init__(
        self, program: Entry | Module, target: CudaPlatform, around: Around = directly, device_id: int | None = None
    ) -> None:
        with meanwhile(lambda: _library_for(target)):
            super().__init__(program, target, around)
        self.gpu = gpu_for(target, device_id)
        self.gpu.bridge.place(self._handle.address, self.gpu.ordinal)
        generated = self._generated
        self.gpu_weights = generated.gpu_weights
        self.inputs_on_gpu = [argument.on_gpu for argument in generated.inputs]
        signature = generated.dims, list(map(_spec, generated.inputs)), list(map(_spec, generated.outputs))
        call = DeviceCall(self.gpu, self._handle, 0, signature, [output.on_gpu for output in generated.outputs])
        self.call_on_gpu = self._with_published(call)

    def bind_on_gpu(self, weight: Weight, array: DeviceArray) -> None:
        self._bind(weight, array, array.address)
