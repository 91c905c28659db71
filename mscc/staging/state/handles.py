"""This module lets a loop or a recursion carry what a callback computed: Python keeps the object, and the program a
handle.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc import primitives as p
from mscc.ir import TensorType, Value
from mscc.ir.dtypes import Array, float64
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.effect_log import current_log

if TYPE_CHECKING:
    from mscc.staging.state.stage import Stage

# A float, so that a gradient that would pass through the object is refused, and not lost.
HANDLE = TensorType(float64)


class Handles:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        # Each handle is redeemed once. None is 0, which fills the place of a value that is something else.
        self._objects: dict[float, Any] = {}
        self._numbers = itertools.count(1)
        self._sent: list[HostValue] = []

    def _table(self) -> dict[float, Any]:
        """Return the table of the present call, so that one that fails leaves nothing behind."""
        log = current_log()
        return self._objects if log is None else log.carried

    def make(self, host: HostValue) -> Value:
        def keep(_: Sequence[Array]) -> list[Array]:
            self._table()[handle := float(next(self._numbers))] = host.latest.value
            return [np.array(handle)]

        self._sent.append(host)
        inputs = [value for value in host.inputs if value.dtype.is_inexact and self._stage.is_visible(value)]
        return p.callback(p.Action(keep, ("keep",)), inputs, [HANDLE])[0]

    def redeem(self, handle: Value) -> HostValue:
        stage = self._stage
        host = HostValue(hash(stage.site(Handles)))
        host.inputs, host.is_inevitable, host.recursive_calls = [handle], True, stage.recursive_calls
        host.roots = list({id(root): root for each in self._sent for root in each.roots}.values())
        host.lent = list({id(pair[1]): pair for each in self._sent for pair in each.lent}.values())

        def fetch(arrays: Sequence[Array]) -> list[Array]:
            host.latest.value = self._table().pop(float(arrays[0]), None)
            if (log := current_log()) is not None:
                log.hosts[id(host)] = host
            return []

        p.callback(p.Action(fetch, ("fetch",)), [handle])
        stage.allocated(host)
        return host
