"""Lets a tensor's contents stay on the GPU from one compiled call to the next.

A tensor whose NumPy array nobody else can reach gives that array up: `_data` leaves its `__dict__`. Whatever reads
`_data` next brings it back, up to date, so no other code need know. An array that others can reach (a live result of
`asnumpy()`, `from_numpy`, a function compiled for the CPU) could change at any time, and is copied for each call.
"""

from __future__ import annotations

import sys
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mscc.frontend.trace import epoch
from mscc.ir.dtypes import Array

if TYPE_CHECKING:
    from mscc.frontend.tensor import Tensor
    from mscc.runtime.device import DeviceArray, Gpu

_lock = threading.RLock()


@dataclass
class Residence:
    on_gpu: DeviceArray
    # The array that the tensor gave up, and whether that still holds the same.
    on_host: Array | None = None
    is_host_current: bool = False
    # Compiled code holds its address, and must hear when the host takes over.
    is_weight: bool = False
    # It is the caller's own array, lent for one call.
    is_borrowed: bool = False


class HostData:
    """`Tensor._data`, for a tensor that has none in its `__dict__`."""

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Array | None:
        if tensor is None or (residence := tensor._residence) is None:
            return None
        with _lock:
            if "_data" not in vars(tensor):
                epoch.homecomings += residence.is_weight  # First, for a call that is ending in another thread.
                data = residence.on_host if residence.is_host_current else residence.on_gpu.get(residence.on_host)
                vars(tensor)["_data"], residence.on_host = data, None
            current: Array = vars(tensor)["_data"]
        return current


def is_away(tensor: Tensor) -> bool:
    return tensor._residence is not None and "_data" not in vars(tensor)


def _references(holder: dict[str, Any]) -> int:
    return sys.getrefcount(holder["_data"])


_ALONE = _references({"_data": object()})


def send_to_gpu(tensor: Tensor, gpu: Gpu) -> Residence:
    """Makes its copy on the GPU up to date. Afterwards it `is_away`, unless others can reach its array."""
    own = vars(tensor)
    with _lock:
        residence = tensor._residence
        if residence is not None and (residence.is_borrowed or "_data" not in own):
            return residence
        shape, dtype = tensor._concrete().shape, tensor._concrete().dtype
        if residence is None or (residence.on_gpu.shape, residence.on_gpu.dtype) != (shape, dtype):
            residence = own["_residence"] = Residence(gpu.empty(shape, dtype))
        residence.on_gpu.set(own["_data"])
        if own["_data"].flags.owndata and _references(own) == _ALONE:
            residence.on_host, residence.is_host_current = own.pop("_data"), True
        return residence


def written_on_gpu(tensor: Tensor) -> None:
    """Brings its array up to date, if it has one; or else notes that the one it gave up is stale."""
    with _lock:
        residence = tensor._residence
        assert residence is not None
        residence.is_host_current = False
        if not is_away(tensor):
            residence.on_gpu.get(tensor._concrete())
