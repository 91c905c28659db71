"""Holds arrays in the GPU's memory, and makes calls on them. A generated CUDA package carries a copy of this file.

The bridge mirrors `cuda/python_bridge.h`.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from mscc.runtime import dlpack, native

Array = native.Array
_UPLOAD, _DOWNLOAD, _ON_DEVICE, _OUT_OF_MEMORY = 1, 2, 3, 2
# In place of a GPU's number, this asks for the current one, or for this rank's if that is the first.
_GPU_OF_RANK = -2


class _Bridge(ctypes.Structure):
    _fields_ = (
        ("choose_device", CFUNCTYPE(c_int, POINTER(c_int))),
        ("open", CFUNCTYPE(c_int, c_int, POINTER(c_void_p))),
        ("allocate", CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p), c_int64)),
        ("release", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("copy", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_int64, c_int, c_bool)),
        ("wait_for", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("wait_for_all", CFUNCTYPE(c_int, c_void_p)),
        ("exchange_device", CFUNCTYPE(c_int, POINTER(c_int))),
        ("locate", CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_int))),
        ("error", CFUNCTYPE(c_char_p)),
        ("place", CFUNCTYPE(None, c_void_p, c_int)),
        ("output_sizes", CFUNCTYPE(None, c_void_p, c_int, c_void_p, c_void_p)),
    )

    def check(self, status: int) -> None:
        if status:
            raise native.ERRORS[status](self.error().decode(errors="replace"))


def check_device_id(device_id: Any) -> None:
    if isinstance(device_id, bool) or not isinstance(device_id, int | np.integer):
        raise TypeError(f"device_id is an int, not {type(device_id).__name__}")
    if not 0 <= device_id < 4096:
        raise ValueError(f"device_id is a GPU's number, from 0, and cannot be {device_id}")


@functools.cache
def gpu_of(library: ctypes.CDLL, symbol: str, device_id: int | None) -> Gpu:
    """Return one GPU. Which one is the default is settled when that is first asked for."""
    bridge = native.function_of(library, symbol, POINTER(_Bridge))().contents
    bridge.check(bridge.choose_device(ordinal := c_int(_GPU_OF_RANK if device_id is None else device_id)))
    return gpu_of(library, symbol, ordinal.value) if device_id is None else Gpu(bridge, device_id)


class Gpu:
    """One GPU's memory, as one library reaches it. It does not matter which GPU is current."""

    # Freed blocks are kept for later results, up to this much in all, since cudaMalloc and cudaFree take longer than
    # most calls. It is no global, because blocks are still freed while Python clears those.
    _SPARE_BYTES = 1 << 31

    def __init__(self, bridge: _Bridge, ordinal: int) -> None:
        self.bridge, self.ordinal, self.check = bridge, ordinal, bridge.check
        self.device: dlpack.Device = dlpack.CUDA, ordinal
        self._link = c_void_p()
        self.check(bridge.open(ordinal, self._link))
        # The keys are a size, and whether another library has had the block. A block may be freed between any two
        # steps here, so no lock could guard this, and each step is atomic.
        self._spare: dict[tuple[int, bool], list[int]] = defaultdict(list)
        self._spare_bytes = 0

    def allocate(self, size: int) -> int:
        for was_lent in (False, True):
            try:
                address = self._spare[size, was_lent].pop()
            except IndexError:
                continue
            self._spare_bytes -= size
            if was_lent:
                self.wait_for_all()  # A library lets go once it has queued its work, and on any stream.
            return address
        status = self.bridge.allocate(self._link, fresh := c_void_p(), size)
        if status == _OUT_OF_MEMORY and self.release_spare():
            return self.allocate(size)
        self.check(status)
        return fresh.value or 0

    def free(self, address: int, size: int, *, was_lent: bool) -> None:
        self._spare[size, was_lent].append(address)
        self._spare_bytes += size
        if self._spare_bytes > self._SPARE_BYTES:
            self.release_spare()

    def release_spare(self) -> bool:
        """Return whether there was any memory to release. It reports no error, since it also runs at exit."""
        released = False
        for (size, _), addresses in list(self._spare.items()):
            while addresses:
                try:
                    address = addresses.pop()
                except IndexError:  # Another thread has taken it.
                    break
                self._spare_bytes -= size
                self.bridge.release(self._link, address)  # cudaFree waits for work that may still be using it.
                released = True
        return released

    def copy(self, to: int, source: int, size: int, kind: int, *, waits: bool) -> None:
        self.check(self.bridge.copy(self._link, to, source, size, kind, waits))

    def wait_for(self, stream: int) -> None:
        self.check(self.bridge.wait_for(self._link, stream))

    def wait_for_all(self) -> None:
        self.check(self.bridge.wait_for_all(self._link))

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        self.check(self.bridge.exchange_device(other := c_int(self.ordinal)))
        try:
            yield
        finally:
            self.check(self.bridge.exchange_device(other))

    def require_here(self, ordinal: int, what: str) -> None:
        if ordinal != self.ordinal:
            raise ValueError(
                f"{what} is on GPU {ordinal}, but the model is on GPU {self.ordinal}; move it, or set device_id"
            )

    def empty(self, shape: Sequence[int], dtype: Any) -> DeviceArray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size >= 1 << 60:
            raise MemoryError(f"an array of shape {list(shape)} is too large")
        block = _Block(self, size)
        return DeviceArray(self, block.address, shape, dtype, block)

    def borrow(self, thing: Any, what: str) -> DeviceArray:
        """Wrap another library's array in place, after waiting until its contents are ready.

        DLPack comes first, since many libraries name no stream in their CUDA array interface.
        """
        if isinstance(thing, DeviceArray):
            self.require_here(thing.gpu.ordinal, what)
            return thing.view()
        if dlpack.is_producer(thing) or dlpack.is_capsule(thing):
            return self._borrow_through_dlpack(thing, what)
        interface = thing.__cuda_array_interface__
        array = DeviceArray(self, interface["data"][0], interface["shape"], interface["typestr"], thing)
        array.is_writable, array.is_bfloat16 = not interface["data"][1], array.dtype.str[1:] == "V2"
        _require_contiguous(array, interface.get("strides"), what)
        if interface.get("mask") is not None or not array.dtype.isnative:
            raise ValueError(f"{what} is a GPU array with a mask or with swapped bytes; pass a plain one")
        if array.nbytes:
            self.check(self.bridge.locate(self._link, array.address, ordinal := c_int()))
            self.require_here(ordinal.value, what)
        if interface.get("stream"):
            self.wait_for(interface["stream"])
        elif interface.get("version", 0) < 3:  # It had no way to name a stream.
            self.wait_for_all()
        return array

    def _borrow_through_dlpack(self, source: Any, what: str) -> DeviceArray:
        kind, ordinal = dlpack.device_of(source)
        if kind == dlpack.CUDA:
            self.require_here(ordinal, what)
        # The producer makes the stream that it is given wait for its own work on the array. Each GPU has a default
        # stream, and PyTorch exports only from the current GPU.
        with self.as_current():
            memory = dlpack.take(source, what, stream=dlpack.DEFAULT_STREAM)
        array = DeviceArray(self, memory.address, memory.shape, memory.dtype, memory.owner)
        array.is_writable, array.is_bfloat16 = memory.is_writable, memory.is_bfloat16
        _require_contiguous(array, memory.strides, what)
        if dlpack.is_capsule(source):  # Nothing says which stream it was made for.
            self.wait_for_all()
        else:
            self.wait_for(dlpack.DEFAULT_STREAM)
        return array


def _require_contiguous(array: DeviceArray, strides: Sequence[int] | None, what: str) -> None:
    dense = [array.dtype.itemsize * math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]
    axes = zip(array.shape, strides or dense, dense, strict=True)
    if array.nbytes and any(size != 1 and given != wanted for size, given, wanted in axes):
        raise ValueError(f"{what} is a GPU array that is not C-contiguous; pass a contiguous copy")


class _Block:
    size = address = 0
    # Whether another library has had it.
    was_lent = False
    # Whether an upload to it may still be running. Only mscc's own streams wait for that.
    is_in_flight = False

    def __init__(self, gpu: Gpu, size: int) -> None:
        # Sizes round to four binary digits, so that arrays of nearly one size can follow one another in a block.
        step = 1 << max(size.bit_length() - 4, 8)
        self._gpu, self.size = gpu, -(-size // step) * step
        self.address = gpu.allocate(self.size) if size else 0

    def __del__(self) -> None:
        if self.address:
            self._gpu.free(self.address, self.size, was_lent=self.was_lent)


class DeviceArray:
    """A row-major array on the GPU. CuPy, PyTorch and others take it without a copy; `get` brings it to the host."""

    is_writable = True
    # Whether its elements are bfloat16, though `dtype` may only give their size.
    is_bfloat16 = False

    def __init__(self, gpu: Gpu, address: int, shape: Sequence[int], dtype: Any, owner: Any) -> None:
        self.address = address
        self.shape = tuple(shape)
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.gpu = gpu
        self._owner = owner

    def view(self) -> DeviceArray:
        """Return another array of the same memory."""
        view = DeviceArray.__new__(DeviceArray)
        vars(view).update(vars(self))
        return view

    def lend(self) -> int:
        """Return its address for another library, which may use it on any stream."""
        if isinstance(block := self._owner, _Block):
            block.was_lent = True
            if block.is_in_flight:
                self.gpu.wait_for(dlpack.DEFAULT_STREAM)
                block.is_in_flight = False
        return self.address

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """A call has finished when it returns, so there is no stream to wait for."""
        data = self.lend(), not self.is_writable
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": None, "version": 3}

    def __dlpack_device__(self) -> dlpack.Device:
        return self.gpu.device

    def __jax_array__(self) -> Any:
        """JAX asks for this ahead of the CUDA array interface, with which it would keep no hold on the memory."""
        return importlib.import_module("jax.dlpack").from_dlpack(self)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """Export it. A call has finished when it returns, so the consumer's stream has nothing to wait for."""
        is_bfloat16 = self.is_bfloat16 or self.dtype.name == "bfloat16"
        if dl_device is not None and tuple(dl_device) == dlpack.HOST:
            dlpack.must_copy(copy, "the array is on the GPU")
            memory = dlpack.host_memory(self.get())._replace(is_bfloat16=is_bfloat16)
            return dlpack.capsule_of(memory, max_version, is_copy=True)
        device = self.gpu.device
        if dl_device is not None and tuple(dl_device) != device:
            raise BufferError(f"an array on GPU {device[1]} cannot be exported to DLPack's device {tuple(dl_device)}")
        is_copy = dlpack.must_copy_out(copy, max_version, is_writable=self.is_writable)
        array = self.copy() if is_copy else self
        dtype = np.dtype(np.uint16) if is_bfloat16 else self.dtype
        memory = dlpack.Memory(array, device, array.lend(), self.shape, None, dtype, is_bfloat16, array.is_writable)
        return dlpack.capsule_of(memory, max_version, is_copy=is_copy)

    def _copy(self, to: int, source: int, kind: int, waits: bool = True) -> None:
        if self.nbytes:
            self.gpu.copy(to, source, self.nbytes, kind, waits=waits)

    def get(self, out: Array | None = None) -> Array:
        """Return its contents as a NumPy array: a new one, or `out`."""
        out = np.empty(self.shape, self.dtype) if out is None else out
        if (out.shape, out.dtype) != (self.shape, self.dtype) or not (out.flags.c_contiguous and out.flags.writeable):
            raise ValueError(f"`out` must be a writable, contiguous {self.dtype} array of shape {list(self.shape)}")
        self._copy(out.ctypes.data, self.address, _DOWNLOAD)
        return out

    def set(self, array: Any) -> None:
        """Replaces its contents. It waits for the GPU only if another library can reach them."""
        if not self.is_writable:
            raise ValueError("this GPU array is read-only")
        array = np.require(np.broadcast_to(array, self.shape), self.dtype, "C")
        is_private = isinstance(self._owner, _Block) and not self._owner.was_lent
        self._copy(self.address, array.ctypes.data, _UPLOAD, not is_private)
        if is_private:
            self._owner.is_in_flight = True

    def copy(self) -> DeviceArray:
        """Return a new array on the GPU, with the same contents."""
        copy = self.gpu.empty(self.shape, self.dtype)
        copy.is_bfloat16 = self.is_bfloat16
        self._copy(copy.address, self.address, _ON_DEVICE)
        return copy

    def overlaps(self, other: DeviceArray) -> bool:
        """Say whether the two have any memory in common."""
        return max(self.address, other.address) < min(self.address + self.nbytes, other.address + other.nbytes)

    def item(self) -> Any:
        return self.get().item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.get(), dtype)

    def __reduce__(self) -> Any:
        raise TypeError("a GPU array cannot be copied or pickled; call get() for its contents")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={list(self.shape)}, dtype={self.dtype})"


def is_device_array(thing: Any) -> bool:
    if dlpack.is_producer(thing):
        return dlpack.is_on_gpu(thing)
    return isinstance(getattr(thing, "__cuda_array_interface__", None), dict)


def is_gpuarray(thing: Any) -> bool:
    return any(kind.__module__.startswith("pycuda.") for kind in type(thing).__mro__)


def as_gpuarray(array: DeviceArray) -> Any:
    """Return PyCUDA's view of it. Only a caller who passed such an array gets here, so PyCUDA is loaded."""
    gpuarray = importlib.import_module("pycuda.gpuarray")
    return gpuarray.GPUArray(array.shape, array.dtype, gpudata=array.lend(), base=array)


# A dtype and a shape. For an input, a size that is not an int names a dim. An output without a shape is not made here.
Spec = tuple[Any, "Sequence[Any] | None"]


class DeviceCall:
    """Calls an entry with arrays on either side. Gives None unless they are of exactly its types."""

    def __init__(
        self,
        gpu: Gpu,
        handle: native.Handle,
        entry: int,
        signature: tuple[Sequence[Any], Sequence[Spec], Sequence[Spec]],
        outputs_on_gpu: Sequence[bool],
    ) -> None:
        self._gpu, self._handle, self._entry = gpu, handle, entry
        self._binding = handle.binding(entry, [])
        self._dims, self._inputs, self._outputs = signature
        self._makers = [gpu.empty if on_gpu else np.empty for on_gpu in outputs_on_gpu]
        self._dim_array: Any = c_int64 * len(self._dims)
        self._size_array: Any = c_int64 * sum(len(shape or ()) for _, shape in self._outputs)
        self._tensor_array: Any = c_void_p * (len(self._inputs) + len(self._outputs))

    def __call__(self, *arrays: Any) -> tuple[Any, ...] | None:
        known: dict[Any, int] = {}
        for array, (dtype, shape) in zip(arrays, self._inputs, strict=True):
            assert shape is not None
            if array is None or array.dtype != dtype or array.ndim != len(shape):
                return None
            for size, given in zip(shape, array.shape, strict=True):
                if given != (size if isinstance(size, int) else known.setdefault(size, given)):
                    return None
        handle, bridge = self._handle, self._gpu.bridge
        dims, sizes = self._dim_array(*map(known.__getitem__, self._dims)), self._size_array()
        bridge.output_sizes(handle.address, self._entry, dims, sizes)
        # A size can be negative only if one of the entry's checks is about to fail.
        remaining = (max(size, 0) for size in sizes)
        outputs = tuple(
            None if shape is None else make([next(remaining) for _ in shape], dtype)
            for make, (dtype, shape) in zip(self._makers, self._outputs, strict=True)
        )
        tensors = self._tensor_array(*map(address_of, (*arrays, *outputs)))
        try:
            handle.bridge.run(ctypes.byref(self._binding), dims, tensors)
        except MemoryError:
            self._gpu.release_spare()
            raise
        return outputs


def address_of(array: Any) -> int:
    return 0 if array is None else int(array.address if isinstance(array, DeviceArray) else array.ctypes.data)


class PackagedModel(native.PackagedModel):
    """The base of a generated CUDA package's `Model`."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *, device_id: int | None = None) -> None:
        if device_id is not None:
            check_device_id(device_id)
        self._wanted_device = device_id
        super().__init__(path)

    def _function(self, name: str, *parameters: Any) -> Any:
        while any(entry["name"] == name for entry in self._package.manifest["entries"]):
            name += "_"
        return native.function_of(self._package.library, f"{self._package.manifest['name']}_{name}", c_int, *parameters)

    def _create(self, path: bytes | None, address: c_void_p) -> int:
        if self._wanted_device is None:
            return super()._create(path, address)
        return int(self._function("create_on", c_char_p, c_int, POINTER(c_void_p))(path, self._wanted_device, address))

    @property
    def device_id(self) -> int:
        """The number of the GPU that holds the model and its results."""
        return self._gpu.ordinal

    @functools.cached_property
    def _gpu(self) -> Gpu:
        ordinal = self._function("device_id", c_void_p)(self._handle.address)
        return gpu_of(self._package.library, f"{self._package.manifest['name']}_cuda_bridge", ordinal)

    @functools.cached_property
    def _device_calls(self) -> list[native.Builtin]:
        def call(number: int, entry: dict[str, Any]) -> native.Builtin:
            inputs, outputs = native.types_of(entry["inputs"]), native.types_of(entry["outputs"])
            on_gpu = [not output.get("is_number") for output in entry["outputs"]]
            run = DeviceCall(self._gpu, self._handle, number, (entry["dims"], inputs, outputs), on_gpu)
            return native.with_published(self._handle, entry, run)

        return [call(*pair) for pair in enumerate(self._package.manifest["entries"])]

    def _convert_and_call(self, number: int, arguments: list[Any]) -> tuple[Any, ...]:
        """With any argument on the GPU, the results stay there too."""
        if not any(map(is_device_array, arguments)):
            return super()._convert_and_call(number, arguments)
        entry, dims = self._package.manifest["entries"][number], dict[str, int]()
        arrays = [
            (self._borrow if is_device_array(value) else native.conform)(entry["name"], spec, value, dims)
            for spec, value in zip(entry["inputs"], arguments, strict=True)
        ]
        outputs = self._device_calls[number](*arrays)
        assert outputs is not None
        for spec, output in zip(entry["outputs"], outputs, strict=True):
            if isinstance(output, DeviceArray):
                output.is_bfloat16 = spec["dtype"] == "bfloat16"
        if any(map(is_gpuarray, arguments)):
            return tuple(as_gpuarray(output) if isinstance(output, DeviceArray) else output for output in outputs)
        return outputs

    def _borrow(self, entry: str, spec: dict[str, Any], value: Any, dims: dict[str, int]) -> DeviceArray:
        what = f"{entry}(): `{spec['name']}`"
        array = self._gpu.borrow(value, what)
        held = "bfloat16" if array.is_bfloat16 else array.dtype.name
        if held != spec["dtype"] and held != np.dtype(native.stored_as(spec)).name:
            raise TypeError(f"{what} must hold {spec['dtype']}, not {held}; a GPU array is not converted")
        array.dtype = np.dtype(native.stored_as(spec))
        native.check_shape(what, spec, array.shape, dims)
        return array
