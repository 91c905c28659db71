"""This module notes which elements of a view from outside the function writes, and in what order.

Only those may reach the view's source when the call returns: the rest of the view is a snapshot, and may be out of
date. So the program keeps a tensor of times beside each such view, and writes the time wherever it writes the view.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from mscc import primitives as p
from mscc.ir import Builder, Shape, TensorType, Value, building
from mscc.ir.dtypes import bool_, int64
from mscc.tensors.tensor import Tensor, wrap
from mscc.tensors.views import Put, living_sources, sources_of

if TYPE_CHECKING:
    from mscc.staging.state.stage import Stage


class WriteTimes:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        # The input that stands for each view from outside, by the id of its staged tensor.
        self.watched: dict[int, Value] = {}
        # For each of those inputs that was written, the time of each element's latest write, or 0.
        self.times: dict[Value, Tensor] = {}
        self._clock: Tensor | None = None
        # For each of those inputs that is updated in place, one more, with what its source holds at the call.
        self.sources: dict[Value, Value] = {}
        # By the id of each example of a view under vmap: that example, its mask, and what its source holds.
        self._masks: dict[int, tuple[Tensor, Tensor, Value]] = {}

    def watch(self, outside: Tensor, proxy: Tensor, param: Value) -> None:
        # A package takes every tensor by value.
        if living_sources(outside) and not self._stage.is_for_package:
            self.watched[id(proxy)] = param

    def is_view(self, tensor: Tensor) -> bool:
        """Return whether it may be a view."""
        tensors = (self._stage.own(tensor), *(other for other, _ in self._stage.aliases(tensor)))
        return any(id(each) in self.watched or any(sources_of(each)) for each in tensors)

    def mask_of(self, tensor: Tensor, in_source: Value) -> Tensor:
        """Return a tensor that says which of this staged tensor's elements are written from now on."""
        mask = wrap(p.zeros(TensorType(bool_, tensor._type.shape)))
        self._masks[id(tensor)] = tensor, mask, in_source
        return mask

    def latest(self, proxy: Tensor) -> Value:
        """Return what its source holds now: the elements that the function has written, and the rest as at the call."""
        stage, own, param = self._stage, self._stage.read(proxy), self.watched.get(id(proxy))
        if id(proxy) in self._masks:
            _, mask, in_source = self._masks[id(proxy)]
            return p.select(stage.read(mask), own, in_source)
        if param is None:
            return own
        if param not in self.sources:
            self.sources[param] = Value(param.type, f"{param.name}_in_source")
            stage.inputs.values.add(self.sources[param])
        times = stage.read(self._times_of(param))
        return p.select(p.less(p.zeros(times.type), times), own, self.sources[param])

    def _times_of(self, param: Value) -> Tensor:
        if param not in self.times:
            self.times[param] = self._zeros(param.shape)
        return self.times[param]

    def note(self, proxy: Tensor, put: Put, new: Value) -> None:
        stage, param = self._stage, self.watched.get(id(proxy))
        if id(proxy) in self._masks:
            _, mask, _ = self._masks[id(proxy)]
            stage.rename(mask, put(stage.read(mask), p.full(TensorType(bool_, new.shape), True)))
        if param is None:
            return
        if self._clock is None:
            self._clock = self._zeros(())
        times = self._times_of(param)
        now = p.add(stage.read(self._clock), p.scalar(1, int64))
        stage.rename(self._clock, now)
        stage.rename(times, put(stage.read(times), p.broadcast_to(now, new.shape)))

    def _zeros(self, shape: Shape) -> Tensor:
        """Return a tensor that has been there since the function began, whatever branch or loop is being staged."""
        root, tensor = self._stage.root, Tensor.__new__(Tensor)
        with building(Builder(root.block)):
            tensor._value, tensor._region = p.zeros(TensorType(int64, shape)), root
        return tensor
