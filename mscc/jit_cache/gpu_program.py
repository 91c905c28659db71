"""A program on the GPU keeps its weights and its results there until the host reads them."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir import Builder, Value, Weight
from mscc.jit_cache.program import Program
from mscc.runtime.device import DeviceArray
from mscc.runtime.hosted_cuda import CudaExecutable
from mscc.staging.arguments import HELD_AS, Matched
from mscc.staging.objects.patterns import Dynamic, Either, Kind, Nested, Pattern
from mscc.tensors.borrowing import is_borrowed
from mscc.tensors.gpu_storage import GpuStorage, has_live_array, is_gpu_resident, is_shared, send_to_gpu, written_on_gpu
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import Trace, epoch, tracing


def _hold(tensor: Tensor, array: Any) -> Tensor:
    if isinstance(array, DeviceArray):
        tensor._gpu_storage = GpuStorage(array)
    else:
        tensor._data = array
    return tensor


def _as_tensor(array: Any) -> Tensor:
    return _hold(Tensor.__new__(Tensor), array)


def _are_tensors(pattern: Pattern) -> list[bool]:
    """Return, for each output, whether it becomes a tensor. The host reads the others at once."""
    if isinstance(pattern, Dynamic):
        sizes, alias = [False] * pattern.shape.count(None), [False] if pattern.aliases else []
        return [*sizes, pattern.kind is Kind.TENSOR, *alias]
    parts = pattern.items if isinstance(pattern, Nested) else pattern.options if isinstance(pattern, Either) else ()
    tag = [False] if isinstance(pattern, Either) else []
    return [*tag, *(flag for part in parts for flag in _are_tensors(part))]


class _GpuResults(Trace):
    """This makes tensors of a call's results, without fetching them."""

    def attach(self, tensor: Tensor, value: Value) -> None:
        if isinstance(data := value.data, DeviceArray):
            _hold(tensor, data)
        else:
            super().attach(tensor, value)


class GpuProgram(Program):
    executable: CudaExecutable | None
    as_tensor = staticmethod(_as_tensor)
    _host_syncs_seen = -1

    def _build(self) -> CudaExecutable:
        executable = super()._build()
        assert isinstance(executable, CudaExecutable)
        # The weights that others can reach, as of the latest call.
        self._shared: list[Weight] = []
        self._sent: dict[Weight, tuple[DeviceArray, int]] = {}
        self.native = self._call
        return executable

    def _bind(self, weights: list[Weight]) -> None:
        assert self.executable is not None
        super()._bind([weight for weight in weights if weight not in self.executable.gpu_weights])
        self._host_syncs_seen = -1

    def _send_weights(self, executable: CudaExecutable) -> None:
        seen, shared = epoch.host_syncs, []
        for weight in executable.gpu_weights:
            tensor = self.tensors[weight]
            storage = send_to_gpu(tensor, executable.gpu)
            storage.is_weight = True
            storage.is_host_current &= weight not in self.staged.entry.updated
            is_watched = weight in executable.watched_weights
            is_open = has_live_array(tensor) or (is_watched and is_shared(tensor))
            # Binding a weight says that it has changed, so what was derived from it is computed again.
            state = storage.on_gpu, tensor._version if is_watched and not is_open else -1
            if (
                state[1] < 0
                or (known := self._sent.get(weight)) is None
                or known[0] is not state[0]
                or known[1] != state[1]
            ):
                if weight in self._sent:
                    self._require_quantizable(weight)
                self._sent[weight] = state
                executable.bind_on_gpu(weight, storage.on_gpu)
            shared += [weight] if is_open else []
        self._shared, self._host_syncs_seen = shared, seen

    def _call(self, *inputs: Any) -> tuple[Any, ...] | None:
        """Take tensors, and arrays for numbers."""
        executable = self.executable
        assert executable is not None
        arrays = [
            (send_to_gpu(each, executable.gpu).on_gpu if on_gpu or is_gpu_resident(each) else each._stored())
            if isinstance(each, Tensor)
            else each
            for each, on_gpu in zip(inputs, executable.inputs_on_gpu, strict=True)
        ]
        if self._shared or self._host_syncs_seen != epoch.host_syncs:
            with self.lock:
                self._send_weights(executable)
        if any(map(is_borrowed, inputs)):
            arrays = self._apart_from_written(executable, arrays)
        try:
            return executable.call_on_gpu(*arrays)
        finally:
            # A callback, or another thread, may have taken a weight back meanwhile.
            if self._shared or self._host_syncs_seen != epoch.host_syncs:
                for weight in executable.gpu_weights.intersection(self.staged.entry.updated):
                    written_on_gpu(self.tensors[weight])

    def _apart_from_written(self, executable: CudaExecutable, arrays: list[Any]) -> list[Any]:
        """Copy each array of another library's that is a view of a weight which the call writes."""
        weights = (self.tensors[weight] for weight in executable.gpu_weights.intersection(self.staged.entry.updated))
        written = [tensor._gpu_storage.on_gpu for tensor in weights if tensor._gpu_storage]
        return [x.copy() if isinstance(x, DeviceArray) and any(map(x.overlaps, written)) else x for x in arrays]

    def inputs(self, found: Matched) -> list[Any]:
        inputs = [Tensor(found.ndarrays[at]) if at in found.ndarrays else each for at, each in enumerate(found.inputs)]
        return [each if isinstance(each, Tensor) else np.array(each, HELD_AS[type(each)]) for each in inputs]

    def unpack(self, outputs: list[Value]) -> Any:
        if not any(isinstance(value.data, DeviceArray) for value in outputs):
            return super().unpack(outputs)
        for value, is_tensor in zip(outputs, _are_tensors(self.staged.outcome), strict=False):
            if isinstance(data := value.data, DeviceArray) and not is_tensor:
                value.data = data.get()
        with tracing(_GpuResults(), Builder(None, evaluates=True)):
            return super().unpack(outputs)
