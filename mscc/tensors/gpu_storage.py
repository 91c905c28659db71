"""This module lets a tensor's contents stay on the GPU from one compiled call to the next.

A tensor whose NumPy array nobody else can reach gives that array up: `_data` leaves its `__dict__`. Whatever reads
`_data` next brings it back, up to date, so no other code need know. An array that others can reach (a live result of
`asnumpy()`, `from_numpy`, a function compiled for the CPU) could change at any time, and is copied for each call.

GPU memory that another library can reach could change at any time too, and nothing says when that library lets go.
Such a tensor stays on the GPU for good. Each use of `_data` merges the two copies, so that a write to either arrives.
"""

from __future__ import annotations

import sys
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.tensors.trace import epoch

if TYPE_CHECKING:
    from mscc.runtime.device import DeviceArray, Gpu
    from mscc.tensors.tensor import Tensor

_lock = threading.RLock()


@dataclass
class GpuStorage:
    on_gpu: DeviceArray
    # The array that the tensor gave up, and whether that still holds the same.
    on_host: Array | None = None
    is_host_current: bool = False
    # Compiled code holds its address, and must hear when the host takes over.
    is_weight: bool = False
    # Another library can reach `on_gpu`.
    is_shared: bool = False
    # For a shared one, what both copies held when they were last merged.
    merged: Array | None = None


class HostData:
    """This descriptor supplies `Tensor._data` for a tensor that has none in its `__dict__`."""

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Array | None:
        if tensor is None or (storage := tensor._gpu_storage) is None:
            return None
        with _lock:
            if "_data" not in vars(tensor):
                epoch.host_syncs += storage.is_weight  # First, for a call that is ending in another thread.
                if storage.is_shared:
                    return _merge(storage)
                data = storage.on_host if storage.is_host_current else storage.on_gpu.get(storage.on_host)
                vars(tensor)["_data"], storage.on_host = data, None
            current: Array = vars(tensor)["_data"]
        return current


def is_gpu_resident(tensor: Tensor) -> bool:
    return tensor._gpu_storage is not None and "_data" not in vars(tensor)


def is_shared(tensor: Tensor) -> bool:
    """Return whether another library can reach its memory on the GPU."""
    return tensor._gpu_storage is not None and tensor._gpu_storage.is_shared and "_data" not in vars(tensor)


def has_live_array(tensor: Tensor) -> bool:
    """Return whether it has a NumPy array that others may read or write."""
    storage = tensor._gpu_storage
    return storage is None or "_data" in vars(tensor) or (storage.is_shared and storage.on_host is not None)


def export(tensor: Tensor) -> DeviceArray:
    """Return the array of a tensor that is on the GPU, for another library."""
    with _lock:
        if (storage := tensor._gpu_storage) is None or not is_gpu_resident(tensor):
            raise AttributeError("this tensor is on the host")
        if not storage.is_shared:
            storage.on_host, storage.is_host_current, storage.is_shared = None, False, True
            epoch.host_syncs += storage.is_weight  # From now on, each call must derive from it anew.
        merge_shared(tensor)
        return storage.on_gpu


def merge_shared(tensor: Tensor) -> None:
    """Pass the writes to each copy on to the other, if the tensor is shared and has an array on the host too."""
    if (storage := tensor._gpu_storage) is not None and storage.is_shared:
        with _lock:
            if is_gpu_resident(tensor) and storage.on_host is not None:
                _merge(storage)


def _merge(storage: GpuStorage) -> Array:
    latest = storage.on_gpu.get()
    if storage.on_host is None or storage.merged is None:
        storage.on_host = latest.copy()
    else:
        # Another thread may be writing the array, so only the elements that changed on the GPU are stored there.
        from_host = storage.on_host.copy()
        is_written = differs(from_host, storage.merged)
        np.copyto(storage.on_host, latest, where=differs(latest, storage.merged) & ~is_written)
        if is_written.any() and not storage.on_gpu.is_writable:
            np.copyto(storage.on_host, latest)
            storage.merged = latest
            raise ValueError("this tensor shares a GPU array that is read-only, so the write to it was undone")
        if is_written.any():
            np.copyto(latest, from_host, where=is_written)
            storage.on_gpu.set(latest)
    storage.merged = latest
    return storage.on_host


def differs(first: Array, second: Array) -> Array:
    """Return, for each element, whether its bits differ."""
    if first.dtype.kind == "c":
        return np.asarray(differs(first.real, second.real) | differs(first.imag, second.imag))
    bits = f"u{first.itemsize}"
    return np.asarray(first.view(bits) != second.view(bits))


def _references(holder: dict[str, Any], name: str) -> int:
    return sys.getrefcount(holder[name])


_ALONE = _references({"": object()}, "")


def _is_alone(holder: dict[str, Any], name: str) -> bool:
    """Return whether nothing else can reach the memory of this array."""
    base = {"": holder[name].base}
    if base[""] is not None:
        is_owner = isinstance(base[""], np.ndarray) and base[""].flags.owndata
        if not is_owner or _references(base, "") != _ALONE + 1:
            return False
    return _references(holder, name) == _ALONE


def send_to_gpu(tensor: Tensor, gpu: Gpu) -> GpuStorage:
    """Make its copy on the GPU up to date. Afterwards it `has_live_array` only if others can reach that."""
    own = vars(tensor)
    with _lock:
        storage = tensor._gpu_storage
        if storage is not None and storage.on_gpu.gpu.ordinal != gpu.ordinal:
            if is_shared(tensor):
                gpu.require_here(storage.on_gpu.gpu.ordinal, "a tensor that another library shares")
            tensor._concrete()  # It moves through the host.
        if storage is not None and "_data" not in own:
            if storage.is_shared and storage.on_host is not None:
                is_alone = _is_alone(vars(storage), "on_host")
                _merge(storage)
                if is_alone:
                    storage.on_host = storage.merged = None
            return storage
        shape, dtype = tensor._concrete().shape, tensor._concrete().dtype
        if storage is not None and storage.is_shared:
            # It was given other memory. The other library holds only the tensor, so that must keep the old alive.
            own["_exported"], storage = (*own.get("_exported", ()), storage.on_gpu), None
        held = storage and (storage.on_gpu.shape, storage.on_gpu.dtype, storage.on_gpu.gpu.ordinal)
        if storage is None or held != (shape, dtype, gpu.ordinal):
            storage = own["_gpu_storage"] = GpuStorage(gpu.empty(shape, dtype))
        storage.on_gpu.set(own["_data"])
        if _is_alone(own, "_data"):
            storage.on_host, storage.is_host_current = own.pop("_data"), True
        return storage


def written_on_gpu(tensor: Tensor) -> None:
    """Bring its array up to date, if it has one; or else notes that the one it gave up is stale."""
    with _lock:
        storage = tensor._gpu_storage
        assert storage is not None
        storage.is_host_current = False
        if not is_gpu_resident(tensor):
            storage.on_gpu.get(tensor._concrete())
        merge_shared(tensor)
