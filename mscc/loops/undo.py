"""Lowers a graph's undo plan to calls of `runtime_cpp/mscc/core/undo.h`, or of its twin for the GPU."""

from __future__ import annotations

from collections.abc import Iterator

from mscc.ir import Device
from mscc.ir.dtypes import int64, uint8
from mscc.kernels import KernelGraph, MemoryPlan
from mscc.kernels.buffers import Buffer
from mscc.kernels.steps import GraphCall, Step
from mscc.kernels.undo import Window, passes_logs, windows_written
from mscc.loops.host import Try
from mscc.loops.ir import Address, Apply, Do, Expr, Index, Let, Statement, Var
from mscc.loops.operands import Operands


class UndoLogs:
    def __init__(self, graph: KernelGraph, plan: MemoryPlan, operands: Operands) -> None:
        self._plan = plan
        self._operands = operands
        self._logs = {weight: Var(f"{weight.name}_log", uint8, record="undo::Log") for weight in plan.undo.logs}
        # A callee takes a log, which may be null, for each argument that it updates in place.
        self.params: list[Var] = []
        for output in graph.in_place_outputs if graph.team is None else ():
            self._logs[output] = Var(f"{output.name}_log", uint8, pointer=True, record="undo::Log*")
            self.params.append(self._logs[output])

    def around(self, body: list[Statement]) -> list[Statement]:
        """Open the logs before `body` and commit them after it. Any other way out of the function rolls them back."""
        var, opens, commits = self._operands.var, list[Statement](), list[Statement]()
        for weight, log in self._plan.undo.logs.items():
            opens.append(Let(self._logs[weight], Apply("undo::Log", (var(log.memory), Index(log.limit)), uint8)))
            opens.append(self._call("open_log", weight, Index(weight.type.size)))
            commits.append(Do(Apply("undo::commit", (Address(self._logs[weight]),), int64)))
        return [*opens, *body, *commits]

    def saves(self, step: Step) -> Iterator[Statement]:
        """Yield the statements that log what the step is about to overwrite."""
        for storage in self._plan.undo.logged_writes.get(step, ()):
            for window in windows_written(step, storage, self._plan.storage_of):
                if window is None:
                    yield self._call("save_all", storage)
                else:
                    yield self._call("save_window", storage, *self._words(window))

    def arguments(self, call: GraphCall) -> list[Expr]:
        """Return the logs that the call passes after its results."""
        logged = self._plan.undo.logged_writes.get(call, ())
        storages = map(self._plan.storage_of, call.updates() if passes_logs(call) else ())
        return [
            Address(self._logs[each]) if each in logged and each in self._logs else Apply("undo::no_log", (), uint8)
            for each in storages
        ]

    def _call(self, function: str, storage: Buffer, *more: Expr) -> Statement:
        arguments = [Address(self._logs[storage]), self._operands.var(storage), *more]
        if storage.device is Device.GPU:
            return Try(f"gpu::{function}", arguments, header="cuda/undo")
        return Try(f"undo::{function}", arguments, header="core/undo")

    def _words(self, window: Window) -> list[Expr]:
        def indices(*dims: object) -> list[Expr]:
            return [Index(dim) for dim in self._operands.dims(dims)]

        starts = window.starts
        words = indices(starts.offset, window.width, len(starts.shape), *starts.shape, *starts.strides)
        for index, scale in window.indices:
            words += [self._operands.address(index), *indices(scale, *index.layout.strides)]
        return words
