"""Exchanges arrays with other libraries through DLPack. A generated package carries a copy of this file.

NumPy makes and consumes every capsule, so its C code frees the memory, from any thread and at exit. NumPy knows neither
bfloat16 nor the GPU, so it sees such an array as uint16 or as host memory, and ctypes edits the capsule's header.
"""

from __future__ import annotations

import ctypes
import inspect
import sys
from collections.abc import Sequence
from ctypes import PYFUNCTYPE, c_char_p, c_int32, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# A device's type and its number.
Device = tuple[int, int]

CPU, CUDA, _CUDA_PINNED, _CUDA_MANAGED = 1, 2, 3, 13
HOST: Device = (CPU, 0)
_ON_HOST, _ON_GPU = (CPU, _CUDA_PINNED), (CUDA, _CUDA_MANAGED)
# This is DLPack's number for CUDA's legacy default stream.
DEFAULT_STREAM = 1
_UINT, _BFLOAT = 1, 4
# These are the type codes that NumPy knows: int, uint, float, complex and bool.
_NUMPY_CODES = (0, 1, 2, 5, 6)
_READ_ONLY, _IS_COPIED = 1, 2
_LEGACY, _VERSIONED = b"dltensor", b"dltensor_versioned"
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
_NEVER_FOREIGN = (np.ndarray, np.generic, int, float, str, list, tuple, dict, type, type(None))

_capsule_name = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class _Header(ctypes.Structure):
    """Mirrors `DLTensor`, with which a legacy capsule's struct begins."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    """Mirrors `DLManagedTensorVersioned`."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("header", _Header),
    )


class Memory(NamedTuple):
    """Describes an array, which stays where it is while `owner` lives."""

    owner: Any
    device: Device
    address: int
    shape: tuple[int, ...]
    # In bytes, or None for a row-major array.
    strides: tuple[int, ...] | None
    # For bfloat16 it is uint16.
    dtype: np.dtype[Any]
    is_bfloat16: bool
    is_writable: bool

    def array(self) -> Array:
        """Return a view. Nothing may read that of an array on the GPU."""
        return np.asarray(_Interface(self))


class _Interface:
    def __init__(self, memory: Memory) -> None:
        self._owner = memory.owner
        self.__array_interface__ = {
            # An empty array may have a null address, which NumPy does not take.
            "data": (memory.address or memory.dtype.itemsize, not memory.is_writable),
            "shape": memory.shape,
            "strides": memory.strides,
            "typestr": memory.dtype.str,
            "version": 3,
        }


class _Offer:
    """Hands NumPy a capsule that is already made."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> Device:
        return HOST


def is_producer(thing: Any) -> bool:
    """Return whether it has `__dlpack__`, and is not NumPy's own."""
    if isinstance(thing, _NEVER_FOREIGN):
        return False
    # An object's `__getattr__` is not asked: that of a configuration may raise any error, or make the entry.
    return callable(getattr(type(thing), "__dlpack__", None) or inspect.getattr_static(thing, "__dlpack__", None))


def is_capsule(thing: Any) -> bool:
    return type(thing).__name__ == "PyCapsule"


def device_of(source: Any) -> Device:
    """Return the device that a producer's or a capsule's array is on."""
    if is_capsule(source):
        header = _open(source)[0]
        return header.device_type, header.device_id
    return source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else HOST


def device_type(source: Any) -> int:
    return int(device_of(source)[0])


def is_on_gpu(source: Any) -> bool:
    return device_type(source) in _ON_GPU


def _open(capsule: Any) -> tuple[_Header, _Versioned | None]:
    name = _capsule_name(capsule) if is_capsule(capsule) else None
    if name == _LEGACY:
        return _Header.from_address(_capsule_pointer(capsule, name)), None
    if name != _VERSIONED:
        if name in (b"used_" + _LEGACY, b"used_" + _VERSIONED):
            raise ValueError("this DLPack capsule has been consumed; each can be taken only once")
        raise TypeError(f"this {type(capsule).__name__} is not a DLPack capsule")
    versioned = _Versioned.from_address(_capsule_pointer(capsule, name))
    if versioned.major != 1:
        raise BufferError(f"this array has version {versioned.major} of DLPack, and only version 1 can be read")
    return versioned.header, versioned


def _request(producer: Any, what: str, **options: Any) -> Any:
    """Ask for a versioned capsule, and for a legacy one if the producer does not know that keyword."""
    if hasattr(type(producer), "is_neg") and producer.is_neg():  # PyTorch would export it with the signs lost.
        raise ValueError(f"{what} is a view that negates lazily, which DLPack cannot say; pass its `resolve_neg()`")
    if getattr(producer, "requires_grad", False) is True and (torch := sys.modules.get("torch")):
        # Under `no_grad`, there is no gradient to lose.
        producer = producer.detach() if isinstance(producer, torch.Tensor) and not torch.is_grad_enabled() else producer
    try:
        if _NUMPY_HAS_VERSIONS:
            try:
                return producer.__dlpack__(max_version=(1, 0), **options)
            except TypeError:
                pass
        return producer.__dlpack__(**options)
    except (BufferError, RuntimeError) as error:
        if getattr(producer, "requires_grad", False) is True:
            raise ValueError(
                f"{what} requires a gradient in its own library, which cannot follow it into mscc; pass its `detach()`"
            ) from error
        raise


def _is_immutable(source: Any) -> bool:
    """A legacy capsule cannot say that it is read-only, but a library such as JAX says so through other protocols."""
    if isinstance(interface := getattr(source, "__cuda_array_interface__", None), dict):
        return bool(interface["data"][1])
    try:
        return memoryview(source).readonly
    except TypeError:
        return False
    except (BufferError, RuntimeError, ValueError):
        return True  # It has the buffer protocol, but not for this array, and so cannot vouch for a write.


def take(source: Any, what: str, **options: Any) -> Memory:
    """Consume a capsule, or one that a producer makes with these options."""
    capsule = source if is_capsule(source) else _request(source, what, **options)
    header, versioned = _open(capsule)
    code, device = header.code, (header.device_type, header.device_id)
    is_bfloat16 = (code, header.bits) == (_BFLOAT, 16)
    if header.lanes != 1 or not (is_bfloat16 or code in _NUMPY_CODES):
        raise TypeError(f"{what} has a dtype that mscc lacks: DLPack's type {code}, of {header.bits} bits")
    is_writable = not (_is_immutable(source) if versioned is None else versioned.flags & _READ_ONLY)
    header.code, header.device_type = _UINT if is_bfloat16 else code, CPU
    try:
        array = np.from_dlpack(_Offer(capsule))
    finally:
        header.code, header.device_type = code, device[0]  # The producer's deleter may read them.
    address = (header.data or 0) + header.byte_offset
    return Memory(array.base, device, address, array.shape, array.strides, array.dtype, is_bfloat16, is_writable)


def take_on_host(source: Any, what: str) -> Memory:
    if (kind := device_type(source)) not in _ON_HOST:
        raise TypeError(f"{what} is on a device that mscc cannot use, of DLPack's type {kind}; move it to the CPU")
    return take(source, what)


def read(producer: Any, what: str) -> tuple[Array, bool]:
    """Return its contents on the host, and whether they are the bits of bfloat16. Only another device's are copied."""
    try:
        options = {} if device_type(producer) in _ON_HOST else {"dl_device": HOST}
        if (memory := take(producer, what, **options)).device[0] not in _ON_HOST:
            raise BufferError(f"{what} cannot be brought to the host")
    except (BufferError, NotImplementedError, TypeError):
        if not hasattr(producer, "__array__"):
            raise
        return np.asarray(producer), False  # This may convert what DLPack cannot describe.
    return memory.array(), memory.is_bfloat16


def host_memory(array: Array) -> Memory:
    is_bfloat16 = array.dtype.type.__name__ == "bfloat16"
    dtype = np.dtype(np.uint16) if is_bfloat16 else array.dtype
    return Memory(array, HOST, array.ctypes.data, array.shape, array.strides, dtype, is_bfloat16, array.flags.writeable)


def is_versioned(max_version: Sequence[int] | None) -> bool:
    """Return whether a consumer gets a versioned capsule, which alone can be marked as read-only."""
    return _NUMPY_HAS_VERSIONS and max_version is not None and max_version[0] >= 1


def must_copy(copy: bool | None, reason: str) -> bool:
    """Apply the protocol's `copy` argument. `reason` says why the memory cannot be shared, or is empty if it can."""
    if reason and copy is not None and not copy:
        raise BufferError(f"copy=False cannot be met, since {reason}")
    return bool(copy or reason)


def must_copy_out(copy: bool | None, max_version: Sequence[int] | None, *, is_writable: bool) -> bool:
    is_safe = is_writable or is_versioned(max_version)
    return must_copy(copy, "" if is_safe else "the array is read-only, which a legacy capsule cannot say")


def capsule_of(memory: Memory, max_version: Sequence[int] | None, *, is_copy: bool) -> Any:
    """Return a capsule that keeps the memory alive until its consumer lets go."""
    options: Any = {"max_version": (1, 0)} if is_versioned(max_version) else {}
    capsule = memory.array().__dlpack__(**options)
    header, versioned = _open(capsule)
    header.data, (header.device_type, header.device_id) = memory.address, memory.device
    if memory.is_bfloat16:
        header.code = _BFLOAT
    if versioned is not None and is_copy:
        versioned.flags |= _IS_COPIED
    return capsule


def export(array: Array, stream: Any, max_version: Sequence[int] | None, dl_device: Any, copy: bool | None) -> Any:
    """Do what `__dlpack__` does, for an array on the host."""
    if stream not in (None, -1):
        raise ValueError(f"an array on the host has no stream, so `stream` must be None, not {stream!r}")
    if dl_device is not None and tuple(dl_device) != HOST:
        raise BufferError(f"an array on the host cannot be exported to DLPack's device {tuple(dl_device)}")
    is_copy = must_copy_out(copy, max_version, is_writable=array.flags.writeable)
    return capsule_of(host_memory(array.copy() if is_copy else array), max_version, is_copy=is_copy)
