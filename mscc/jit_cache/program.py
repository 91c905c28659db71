"""Build the native code of a variant, tell it where its weights are, and run it."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mscc import primitives as p
from mscc.ir import Device, Entry, Function, TensorType, Value, Weight
from mscc.ir.dtypes import Array
from mscc.staging.arguments import Matched
from mscc.staging.entry import StagedCall
from mscc.staging.values.packing import unpack
from mscc.tensors import transactions
from mscc.tensors.context import checks_finite, cuda_target, wanted_target
from mscc.tensors.gpu_storage import is_shared
from mscc.tensors.parameter import Parameter, trainable_among
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import epoch
from mscc.transforms.finite import entry_with_checks, function_with_checks
from mscc.transforms.quantization import Layout, choose_layouts, with_derived_codes

if TYPE_CHECKING:
    from mscc.runtime.hosted import Executable

_whole_functions: weakref.WeakKeyDictionary[Function, dict[Hashable, Executable]] = weakref.WeakKeyDictionary()
_programs: weakref.WeakSet[Program] = weakref.WeakSet()


def _after_fork() -> None:
    for program in _programs:
        program.lock = threading.Lock()  # The child lacks the thread that may have held it.


os.register_at_fork(after_in_child=_after_fork)


def build_executable(entry: Entry) -> Executable:
    """Compile and load an entry for the target that is set now."""
    # Eager code never needs the toolchain, which is slow to import.
    from mscc.runtime.hosted import Executable
    from mscc.toolchain import resolve_cpu

    if wanted_target()[0] is Device.CPU:
        return Executable(entry, resolve_cpu(), transactions.paused)
    from mscc.runtime.hosted_cuda import CudaExecutable

    return CudaExecutable(entry, cuda_target(), transactions.paused, wanted_target().device_id)


def run_natively(function: Function, arrays: Sequence[Array]) -> Sequence[Array]:
    """Run a function that the eager tape recorded, or one derived from it, with everything passed as an input."""
    built, key = _whole_functions.setdefault(function, {}), (wanted_target(), checks_finite())
    if key not in built:
        built[key] = build_executable(Entry(_as_wanted(function), 0, [], []))
    outputs = built[key].call(*(np.require(array, requirements=("C", "A")) for array in arrays))
    assert outputs is not None
    return outputs


def interpret_with_checks(function: Function, arrays: Sequence[Array]) -> Sequence[Array]:
    """Do the same in the interpreter, for a function that was staged under `check_finite`."""
    return p.run_function(Function(function.name, _as_wanted(function).body), arrays)


def _as_wanted(function: Function) -> Function:
    if not checks_finite():
        return function
    if function_with_checks not in function.derived:
        function.derived[function_with_checks] = function_with_checks(function)
    return function.derived[function_with_checks]


class Program:
    """This is the native code of a staged call, bound to the tensors that the call captured."""

    # Where results are not plain arrays, this makes a tensor of one. `native` then takes tensors, and not their arrays.
    as_tensor: Callable[[Any], Tensor] | None = None

    def __init__(self, staged: StagedCall) -> None:
        self.staged = staged
        self.tensors: dict[Weight, Tensor] = {weight: capture.tensor for weight, capture in staged.weights.items()}
        self.executable: Executable | None = None
        self.native: Callable[..., tuple[Any, ...] | None] = lambda *inputs: None
        self.writes_seen = -1
        # Hold this to build, to bind weights, or to change `tensors`.
        self.lock = threading.Lock()
        self._bound: dict[Weight, tuple[Array, int]] = {}
        self._watched: list[Weight] = []
        self._quantized: dict[Weight, Layout] = {}
        _programs.add(self)

    @property
    def binds_shared_memory(self) -> bool:
        """Return whether native code uses the host's copy of a tensor that another library may write on the GPU."""
        return any(is_shared(self.tensors[weight]) for weight in self._bound)

    def ensure_built(self) -> None:
        if self.executable is None:
            executable = self._build()
            self._watched = [weight for weight in self.tensors if weight in executable.watched_weights]
            for weight in self._watched:
                cast(Parameter, self.tensors[weight])._is_watched = True
            if self._watched:
                epoch.count += 1  # Functions that write these must now say so.
            self.executable = executable

    def _is_finite(self, weight: Weight) -> bool:
        with np.errstate(over="ignore"):
            return bool(np.isfinite(self.tensors[weight]._concrete().astype(np.float32, copy=False)).all())

    def _require_quantizable(self, weight: Weight) -> None:
        if weight in self._quantized and not self._is_finite(weight):
            raise ValueError(
                f"`{weight.name}` is quantized, but now holds an infinity or a NaN, which would spoil its whole block; "
                "store finite numbers, or leave it out of `mscc.quantize`"
            )

    def _build(self) -> Executable:
        layouts = choose_layouts([self.staged.entry])
        self._quantized = {weight: layout for weight, layout in layouts.items() if self._is_finite(weight)}
        executable = build_executable(self._with_checks(with_derived_codes(self.staged.entry, self._quantized)))
        self.native = executable.call
        return executable

    def _with_checks(self, entry: Entry) -> Entry:
        if not self.staged.stage.checks_finite:
            return entry
        return entry_with_checks(entry, trainable_among(self.tensors), quotes_source=True)

    def prepare_runner(self) -> None:
        """Give the function's runner the checks of the entry, which knows its arguments from its weights."""
        function = self.staged.entry.function
        if self.staged.stage.checks_finite and function_with_checks not in function.derived:
            function.derived[function_with_checks] = self._with_checks(self.staged.entry).function

    def bind_weights(self) -> None:
        self._bind(list(self.tensors))

    def _bind(self, weights: list[Weight]) -> None:
        """Tell the native code which weights have moved, and which of those that it packs may have changed."""
        assert self.executable is not None
        writes, is_on_loan = epoch.writes, False
        for weight in weights:
            tensor = self.tensors[weight]
            data, version = tensor._concrete(), 0
            if weight in self.executable.watched_weights:
                is_on_loan |= tensor._is_on_loan
                version = -1 if tensor._is_on_loan else tensor._version
            known = self._bound.get(weight)
            if known is None or known[0] is not data or known[1] != version or version < 0:
                if known is not None:
                    self._require_quantizable(weight)
                self._bound[weight] = data, version
                self.executable.bind(weight, data)
        self.writes_seen = -1 if is_on_loan else writes

    def report_changes(self) -> None:
        with self.lock:
            self._bind(self._watched)

    def inputs(self, found: Matched) -> list[Any]:
        return found.arrays()

    def run(self, arrays: list[Any]) -> list[Value]:
        written = [self.tensors[weight] for weight in self.staged.entry.updated]
        try:
            outputs = self.native(*arrays)
        finally:  # Ctrl-C may be raised just as the call returns.
            for tensor in written:
                tensor._changed()
        assert outputs is not None
        return [Value(TensorType.of(array), data=array) for array in outputs]

    def unpack(self, outputs: list[Value]) -> Any:
        return unpack(self.staged.outcome, iter(outputs))
