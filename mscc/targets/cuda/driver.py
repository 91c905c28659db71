"""Lowers the graphs of a CUDA program. A driver runs on the host: it launches kernels, and copies between devices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mscc.ir import Device, Dim, Shape, product, substitute
from mscc.kernels import KernelGraph
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.steps import GraphCall, Kernel, RoutineCall
from mscc.loops.driver import ModuleBuilder
from mscc.loops.host import ForEachExample, LaunchExamples, TeamForEachExample, Try
from mscc.loops.ir import Address, Expr, Index, Procedure, Statement, Var
from mscc.loops.module import Driver, Module
from mscc.machine.target import Target
from mscc.targets.cpu.driver import CpuLowering
from mscc.targets.cuda.grid import GridSchedule
from mscc.targets.cuda.persistent_driver import PersistentLowering, can_fail, one_by_one
from mscc.targets.cuda.widen import is_whole_packs, pack_width

GPU = Device.GPU


def lower_for_cuda(graphs: Sequence[KernelGraph], entry_count: int, target: Target, *, tf32: bool) -> Module:
    builder = ModuleBuilder(graphs, entry_count, target)
    module = builder.module
    module.is_cuda = True
    module.gpu_weights = {
        weight
        for each in graphs
        for buffer, weight in each.weights.items()
        if buffer.device is GPU and not weight.derivation
    }
    persistent = [graph for graph in graphs if graph.team is not None]
    inner = {step.callee for graph in persistent for step in graph.steps() if isinstance(step, GraphCall)}
    drivers = {
        graph: PersistentLowering(graph, builder, is_outermost=graph not in inner).driver() for graph in persistent
    }
    misaligned = _given_misaligned_arguments(graphs)
    for graph in graphs:
        driver = drivers.get(graph) or _HostLowering(graph, builder, drivers, tf32, graph not in misaligned).driver()
        module.drivers.append(driver)
    return module


def _given_misaligned_arguments(graphs: Sequence[KernelGraph]) -> set[KernelGraph]:
    """Finds the graphs whose arguments may be misaligned: an example may start anywhere, and may be passed on."""

    def cuts_packs(call: GraphCall) -> bool:
        mapped = (access for access, has_axis in zip(call.operands, call.mapped, strict=False) if has_axis)
        batches = (*mapped, *(result.whole for result in call.results))
        are_whole = (is_whole_packs(product(x.layout.shape[1:]), pack_width(x.buffer.dtype)) for x in batches)
        return call.examples is not None and not all(are_whole)

    calls = {graph: [step for step in graph.steps() if isinstance(step, GraphCall)] for graph in graphs}
    pending = [call for own in calls.values() for call in own if cuts_packs(call)]
    found: set[KernelGraph] = set()
    while pending:
        if (callee := pending.pop().callee) not in found:
            found.add(callee)
            pending += calls[callee]
    return found


class _HostLowering(CpuLowering):
    def __init__(
        self,
        graph: KernelGraph,
        builder: ModuleBuilder,
        persistent: dict[KernelGraph, Driver],
        tf32: bool,
        is_aligned: bool,
    ) -> None:
        super().__init__(graph, builder)
        self._persistent = persistent
        self._tf32 = tf32
        self._is_aligned = is_aligned

    def driver(self) -> Driver:
        driver = super().driver()
        driver.gpu_storage = self._storage(GPU)
        return driver

    def _kernel(self, kernel: Kernel) -> list[Statement]:
        if kernel.device is not GPU:
            return super()._kernel(kernel)
        constant = partial(self._builder.constant, on_gpu=True)
        storages = map(self._plan.storage_of, (*kernel.reads(), *kernel.writes()))
        may_widen = self._is_aligned or not any(storage.role in (Role.INPUT, Role.OUTPUT) for storage in storages)
        schedule = GridSchedule(kernel, self._operands, self._plan, constant, tf32=self._tf32, may_widen=may_widen)
        statements = schedule.lower()
        self._builder.module.kernels += schedule.procedures
        return statements

    def _copy(self, target: Buffer, source: Buffer) -> list[Statement]:
        if GPU not in (target.device, source.device) or self._plan.storage_of(target) is self._plan.storage_of(source):
            return super()._copy(target, source)
        name = "copy" if target.device is source.device else "upload" if target.device is GPU else "download"
        size = Index(self._operands.dims(source.type.size))
        copy = Try(f"gpu::{name}", [Address(self._var(target)), Address(self._var(source)), size], header="cuda/device")
        copy.staged_bytes = 0 if name == "copy" else self._operands.dims(source.type.size) * source.dtype.itemsize
        return [*self._reserve(target, source.type.shape), copy]

    def _routine(self, step: RoutineCall, arguments: list[Expr]) -> Statement:
        if step.results[0].device is not GPU:
            return super()._routine(step, arguments)
        routine, sizes = step.routine, self._operands.dims(step.sizes)
        call = Try(f"gpu::{step.function}", arguments, step.may_fail, step.location, routine.gpu_header)
        call.gpu_scratch_bytes, call.size_bounds = routine.gpu_scratch_bytes(sizes), routine.size_bounds(sizes)
        return call

    def _call(self, step: GraphCall, addresses: list[Address], shapes: list[Shape]) -> Statement:
        call, team = super()._call(step, addresses, shapes), step.callee.team
        if team is None:
            return one_by_one(call)
        if not isinstance(call, ForEachExample):
            assert isinstance(call, Try)
            call = ForEachExample(Var("example"), 1, call)

        # This maps the driver's arguments to the kernel's parameters.
        params: dict[Var, Var] = {}
        written = {self._var(result) for result in step.results}

        def param(outer: Var) -> Var:
            inner = Var(outer.name, outer.dtype, pointer=outer.pointer, mutable=outer in written)
            return params.setdefault(outer, inner)

        def inside(size: Var) -> Dim:
            return (size if size is call.example else param(size)).dim

        buffers = [*(access.buffer for access in step.operands), *step.results]
        arguments: list[Expr] = []
        for address, buffer in zip(call.call.arguments, buffers, strict=True):
            assert isinstance(address, Address)
            if buffer.role is Role.CONSTANT:
                arguments.append(Address(self._builder.constant(buffer, on_gpu=True)))
            else:
                arguments.append(Address(param(address.target), substitute(address.offset, inside)))
        supplied = [Var("scratch", record="char*"), *map(Var, ("stretch", "teams", "count"))]
        body = TeamForEachExample(call.example, supplied[-1].dim, Try(call.call.function, arguments), team, supplied)
        summary = f"runs {step.callee.name} in {'one thread' if team == 1 else 'one block'} for each example"
        kernel = Procedure(f"{step.callee.name}_kernel", [*supplied, *params.values()], [body], summary, on_gpu=True)
        self._builder.module.kernels.append(kernel)
        return LaunchExamples(kernel, list(params), call.count, team, can_fail(step.callee, self._persistent))
