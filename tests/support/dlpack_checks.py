"""Stand-ins for other libraries' arrays. They read and edit capsules by the byte offsets of `dlpack.h`."""

import ctypes
import struct
from types import SimpleNamespace

import numpy as np
import pytest

needs_versions = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="the stand-ins need NumPy's writable, versioned DLPack"
)
_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_at(capsule):
    return _pointer(capsule, _name(capsule)) + (32 if _name(capsule) == b"dltensor_versioned" else 0)


def fields(capsule):
    at = _tensor_at(capsule)
    data, kind, number, rank, code, bits, _, shape, _, offset = struct.unpack("PiiiBBHPPQ", ctypes.string_at(at, 48))
    return SimpleNamespace(
        address=data + offset,
        device=(kind, number),
        dtype=(code, bits),
        shape=struct.unpack(f"{rank}q", ctypes.string_at(shape, 8 * rank)),
        flags=ctypes.c_uint64.from_address(at - 8).value if _name(capsule) == b"dltensor_versioned" else None,
    )


class Producer:
    """Offers a NumPy array through DLPack alone. `code` and `device` replace what NumPy says."""

    def __init__(self, array, *, code=None, device=(1, 0)):
        is_bfloat16 = array.dtype.name == "bfloat16"
        self._array = array.view(np.uint16) if is_bfloat16 else array
        self._code, self._device = 4 if is_bfloat16 else code, device

    def __dlpack_device__(self):
        return self._device

    def __dlpack__(self, *, stream=None, max_version=None):
        capsule = self._array.__dlpack__(max_version=max_version)
        ctypes.memmove(_tensor_at(capsule) + 8, struct.pack("ii", *self._device), 8)
        if self._code is not None:
            ctypes.c_uint8.from_address(_tensor_at(capsule) + 20).value = self._code
        return capsule


class LegacyProducer(Producer):
    def __dlpack__(self, *, stream=None):
        return super().__dlpack__(stream=stream)


class GpuProducer(Producer):
    """Offers the memory of one of mscc's GPU arrays, which holds `pending` only once a stream has been made to wait."""

    def __init__(self, held, *, pending=None, view=lambda array: array, number=0):
        interface = {"data": (held.address, False), "shape": held.shape, "typestr": held.dtype.str, "version": 3}
        array = np.asarray(SimpleNamespace(held=held, __array_interface__=interface)).view(held.dtype)
        super().__init__(view(array), device=(2, number))
        self._held, self._pending = held, pending

    def __repr__(self):
        return "GpuProducer"

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream == 1 and self._pending is not None:
            self._held.set(self._pending)
        return super().__dlpack__(max_version=max_version)


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view
