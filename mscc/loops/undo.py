"""Lowers a graph's undo plan to calls of `runtime_cpp/mscc/core/undo.h`, or of its twin for the GPU."""

from __future__ import annotations

from collections.abc import Iterator

from mscc.ir import Device
from mscc.ir.dims import terms_of
from mscc.ir.dtypes import int64, uint8
from mscc.kernels import KernelGraph, MemoryPlan
from mscc.kernels.buffers import Buffer
from mscc.kernels.steps import GraphCall, Step
from mscc.kernels.undo import Window, passes_logs, whole_bytes, windows_written
from mscc.loops.host import Try
from mscc.loops.ir import Address, Apply, Do, Expr, Index, Let, Statement, Var
from mscc.loops.operands import Operands


class UndoLogs:
    def __init__(self, graph: KernelGraph, plan: MemoryPlan, operands: Operands) -> None:
        self._plan = plan
        self._operands = operands
        # A callee takes a log, which may be null, for each argument that it updates in place.
        passed = graph.in_place_outputs if graph.team is None else []
        storages = (*plan.undo.logs, *passed)
        self._logs = {each: Var(f"{each.name}_log", uint8, pointer=True, record="undo::Log*") for each in storages}
        self.params = [self._logs[output] for output in passed]

    def around(self, body: list[Statement]) -> list[Statement]:
        """Open the logs before `body` and commit them after it. Any other way out of the function rolls them back."""
        var, opens, commits = self._operands.var, list[Statement](), list[Statement]()
        for weight, log in self._plan.undo.logs.items():
            owner = Var(f"{weight.name}_undo", uint8, record="undo::Log")
            opens += [
                Let(owner, Apply("undo::Log", (var(log.memory), Index(log.limit)), uint8)),
                Let(self._logs[weight], Address(owner)),
                self._call("open_log", weight, var(weight), Index(weight.type.size)),
            ]
            commits.append(Do(Apply("undo::commit", (self._logs[weight],), int64)))
        return [*opens, *body, *commits]

    def saves(self, step: Step) -> Iterator[Statement]:
        """Yield the statements that log what the step is about to overwrite."""
        for storage in self._plan.undo.logged_writes.get(step, ()):
            for window in windows_written(step, storage, self._plan.storage_of):
                if window is None:
                    yield self._call("save_all", storage, self._operands.var(storage))
                else:
                    yield self._call("save_window", storage, *self._words(window, storage))

    def arguments(self, call: GraphCall) -> list[Expr]:
        """Return the logs that the call passes after its results."""
        logged = self._plan.undo.logged_writes.get(call, ())
        storages = map(self._plan.storage_of, call.updates() if passes_logs(call) else ())
        return [
            self._logs[each] if each in logged and each in self._logs else Apply("undo::no_log", (), uint8)
            for each in storages
        ]

    def _call(self, function: str, storage: Buffer, *more: Expr) -> Statement:
        arguments = [self._logs[storage], *more]
        if storage.device is Device.GPU:
            return Try(f"gpu::{function}", arguments, header="cuda/undo")
        return Try(f"undo::{function}", arguments, header="core/undo")

    def _words(self, window: Window, storage: Buffer) -> list[Expr]:
        def indices(*dims: object) -> list[Expr]:
            return [Index(dim) for dim in self._operands.dims(dims)]

        # With the constant offset in the pointer, layers that write their own parts of one cache have equal code.
        starts, constant = window.starts, dict(terms_of(window.starts.offset)).get((), 0)
        shift = constant if 0 <= constant * storage.dtype.itemsize < whole_bytes(storage) else 0
        words: list[Expr] = [Address(self._operands.var(storage), shift)]
        words += indices(starts.offset - shift, window.width, len(starts.shape), *starts.shape, *starts.strides)
        for index, scale in window.indices:
            words += [self._operands.address(index), *indices(scale, *index.layout.strides)]
        return words
