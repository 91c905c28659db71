"""This module tells which tensors and arrays share memory, as `from_numpy`, `asnumpy` and other libraries' arrays
let them.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.tensors.gpu_storage import is_shared
from mscc.tensors.tensor import Tensor

if TYPE_CHECKING:
    from mscc.runtime.device import DeviceArray


class Lease:
    """Every array that a Parameter's `asnumpy` gave out has this base, so it lives as long as one might be written."""

    def __init__(self, data: Array) -> None:
        self.data = data
        self.__array_interface__ = data.__array_interface__
        _leases.add(self)


_leases: weakref.WeakSet[Lease] = weakref.WeakSet()


def _base_of(array: Array) -> Any:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if array.base is None else array.base


def may_be_lent(array: Array) -> bool:
    """Return whether it may be a view of some Parameter's memory.

    Another library's buffer could be a view of anything.
    """
    return not isinstance(_base_of(array), np.ndarray) and bool(_leases)


def owner_of(thing: Any) -> Array | None:
    """Return the array that owns the memory of a tensor or an array, or None if NumPy does not know it."""
    array = host_array(thing)
    base = None if array is None else _base_of(array)
    return owner_of(base.data) if isinstance(base, Lease) else base if isinstance(base, np.ndarray) else None


def host_array(thing: Any) -> Array | None:
    """Return its memory on the host, if it has any. Nothing is fetched from the GPU."""
    if not isinstance(thing, Tensor):
        return thing if isinstance(thing, np.ndarray) else None
    array: Array | None = vars(thing).get("_data") if thing._strided is None else thing._strided
    return thing._gpu_storage.on_host if array is None and thing._gpu_storage is not None else array


def shares_memory(written: Sequence[Any], others: Iterable[Any]) -> bool:
    """Return whether one of the tensors or arrays in `written` overlaps another of `others` on the host."""
    groups: dict[int, list[Any]] = {}
    for each in written:
        groups.setdefault(id(owner_of(each)), []).append(each)
    unowned = groups.get(id(None), [])
    for other in others:
        if host_array(other) is None:
            continue
        owner = owner_of(other)
        for each in written if owner is None else (*groups.get(id(owner), ()), *unowned):
            if each is not other and _overlap(host_array(each), host_array(other)):
                return True
    return False


def shared_on_gpu(things: Iterable[Any]) -> list[tuple[Tensor, DeviceArray]]:
    """Return the tensors whose memory on the GPU another library can reach, each with that memory.

    No others can overlap.
    """
    return [(each, each._stored()) for each in things if isinstance(each, Tensor) and is_shared(each)]


def _overlap(first: Array | None, second: Array | None) -> bool:
    return first is not None and second is not None and bool(np.shares_memory(first, second))
