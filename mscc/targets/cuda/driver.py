"""Lowers the graphs of a CUDA program. A driver runs on the host: it launches kernels, and copies between devices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from mscc import primitives as p
from mscc.ir import Device, Dim, Shape, product, substitute
from mscc.kernels import KernelGraph
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.steps import (
    Allocate,
    Copy,
    EffectCall,
    GraphCall,
    Kernel,
    Kind,
    Opaque,
    Publish,
    RoutineCall,
    ScoreReduction,
    Start,
    Step,
)
from mscc.loops.driver import ModuleBuilder
from mscc.loops.host import GRID, ForEachExample, GridLaunch, LaunchExamples, TeamForEachExample, Try
from mscc.loops.ir import Address, Comment, Expr, Index, Procedure, Statement, Var
from mscc.loops.module import Driver, Module
from mscc.loops.preallocate import reservations
from mscc.machine.target import Target
from mscc.targets.cpu.driver import CpuLowering
from mscc.targets.cpu.parallel_regions import does_nothing
from mscc.targets.cuda.attention.lowering import ScoreSchedule
from mscc.targets.cuda.gemm import GemmSchedule
from mscc.targets.cuda.grid import GridSchedule
from mscc.targets.cuda.launch_plan import plan_launches
from mscc.targets.cuda.nest import BLOCK
from mscc.targets.cuda.persistent_driver import PersistentLowering, needs_of, one_by_one, site_of
from mscc.targets.cuda.shared_launches import (
    Part,
    SharedLaunch,
    check_part,
    copy_part,
    part_of,
    store_part,
    thread_part,
)
from mscc.targets.cuda.widen import is_whole_packs, pack_width

GPU = Device.GPU
# A larger copy has wide loads of its own, and a larger check has several blocks.
_MAX_SHARED_COPY, _MAX_SHARED_CHECK = 1 << 16, 16 * BLOCK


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
    needs = [needs_of(graph, drivers) for graph in persistent]
    module.has_gpu_checks = any(each.may_fail or each.may_grow for each in needs) or any(
        _is_check(step) for graph in graphs for step in graph.steps()
    )
    misaligned = _given_misaligned_arguments(graphs)
    for graph in graphs:
        driver = drivers.get(graph) or _HostLowering(graph, builder, drivers, tf32, graph not in misaligned).driver()
        module.drivers.append(driver)
    return module


def _is_check(step: Step) -> bool:
    return isinstance(step, RoutineCall) and step.may_fail and step.results[0].device is GPU


def _runtime(function: str) -> Statement:
    return Try(f"gpu::{function}", [], header="cuda/device")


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
        self._schedules: dict[Kernel, tuple[list[Statement], list[Procedure]]] = {}
        # This has the phases of each shared launch, by its first step.
        self._shared: dict[Step, list[list[Part]]] = {}

    def driver(self) -> Driver:
        driver = super().driver()
        driver.gpu_storage = self._storage(GPU)
        return driver

    def _body(self) -> list[Statement]:
        # The logs are committed next, or the ranks tell each other whether they have succeeded.
        needs_outcome = self._plan.undo.logs or self._builder.has_collectives
        return [*super()._body(), *(self._settled() if needs_outcome else ())]

    def _may_reserve(self, step: Step) -> bool:
        """Where no step does, nothing comes between the last check and the first update, which may share a launch."""
        if does_nothing(step, self._plan):
            return False
        if not self._only_launches(step):
            return True
        return isinstance(step, Kernel) and any(reservations(self._scheduled(step)[0], has_gemm=False))

    def _step(self, step: Step) -> list[Statement]:
        statements = super()._step(step)
        self._builder.module.kernels += (each.kernel for each in statements if isinstance(each, LaunchExamples))
        return [*(self._settled() if self._follows_checks(step) else ()), *statements]

    def _settled(self) -> list[Statement]:
        return [_runtime("settle")] if self._builder.module.has_gpu_checks else []

    def _follows_checks(self, step: Step) -> bool:
        """Tells whether the host must not do this after a check has failed: it can be seen, or may trust an index."""
        if isinstance(step, EffectCall | Publish | Start):
            return True
        if step.regions or isinstance(step, Allocate) or self._plan.removes(step):
            return False
        written = [self._plan.storage_of(buffer) for buffer in step.writes() if buffer.device is not GPU]
        # An upload is no kernel, so no guard holds it back.
        is_upload = isinstance(step, Copy) and step.crosses_devices and not step.source.is_scalar
        unguarded = map(self._plan.storage_of, step.writes()) if is_upload else written
        if any(storage.role is Role.WEIGHT or storage in self._graph.in_place_outputs for storage in unguarded):
            return True
        has_tensor = any(buffer.type.size != 1 for buffer in (*step.reads(), *step.writes()))
        return isinstance(step, Kernel | RoutineCall) and bool(written) and has_tensor

    def _groups(self, steps: list[Step]) -> Iterable[list[Step]]:
        """Returns the steps of each launch. Arithmetic on the host's scalars goes ahead of the launches around it."""
        stretch: list[Step] = []
        read: set[Buffer] = set()
        for step in steps:
            if does_nothing(step, self._plan):
                continue
            if self._only_launches(step):
                stretch.append(step)
                read.update(step.reads())
                continue
            is_scalar = all(buffer.is_scalar for buffer in step.writes()) and not step.may_fail
            is_on_host = all(x.type.size == 1 and x.device is not GPU for x in step.reads())
            if step.regions or not (is_scalar and is_on_host and read.isdisjoint(step.writes())):
                yield from self._launches(stretch)
                stretch, read = [], set()
            yield [step]
        yield from self._launches(stretch)

    def _only_launches(self, step: Step) -> bool:
        """Tells whether a step only queues kernels. It then takes no slot, moves no pointer and logs nothing."""
        is_persistent = isinstance(step, GraphCall) and step.callee.team is not None
        if (
            not (is_persistent or isinstance(step, Kernel | Copy | RoutineCall))
            or step in self._plan.undo.logged_writes
        ):
            return False
        if isinstance(step, Copy) and (
            step in self._plan.swaps or not (step.source.is_scalar or step.source.device is GPU)
        ):
            return False
        return all(x.device is GPU and self._plan.storage_of(x) not in self._plan.slots for x in step.writes())

    def _launches(self, steps: list[Step]) -> Iterator[list[Step]]:
        parts = {step: part for step in steps if (part := self._part(step))}
        for phases in plan_launches(steps, parts, self._plan):
            group = [step for phase in phases for step in phase]
            if len(group) > 1:
                self._shared[group[0]] = [[parts[step] for step in phase] for phase in phases]
            yield group

    def _part(self, step: Step) -> Part | None:
        if isinstance(step, Kernel):
            return part_of(step, self._scheduled(step)[0])
        if isinstance(step, GraphCall):
            launch = self._opaque(step)
            assert isinstance(launch, LaunchExamples)
            return thread_part(launch) if step.examples is None else None
        size = next(iter(step.writes())).type.size
        if not isinstance(size, int) or size == 0:
            return None
        if isinstance(step, Copy) and step.source.is_scalar:
            return store_part(self._var(step.target), self._operands.read(step.source))
        if isinstance(step, Copy) and size <= _MAX_SHARED_COPY:
            return copy_part(self._var(step.target), self._var(step.source), size)
        if isinstance(step, RoutineCall) and step.routine is p.wrap_index and size <= _MAX_SHARED_CHECK:
            addresses = map(self._operands.address, (*step.operands, step.results[0].whole))
            sizes = map(Index, self._operands.dims(step.sizes))
            return check_part([*addresses, *sizes, site_of(step, self._builder.module)])
        return None

    def _together(self, steps: list[Step]) -> list[Statement]:
        phases = self._shared.pop(steps[0])
        shared = SharedLaunch(phases)
        launch = shared.lower()
        self._builder.module.kernels += shared.procedures
        places = (node.location for step in steps if isinstance(step, Kernel) for node in step.stored)
        place = next(filter(None, places), None)
        statements: list[Statement] = [Comment(place)] if place else []
        if any(isinstance(step, GraphCall) and needs_of(step.callee, self._persistent).may_raise for step in steps):
            statements.append(Try("gpu::begin_raising_check", [], header="cuda/raising"))
        elif any(part.may_fail for phase in phases for part in phase):
            statements.append(_runtime("begin_check"))
        return [*statements, launch]

    def _kernel(self, kernel: Kernel) -> list[Statement]:
        if kernel.device is not GPU:
            return super()._kernel(kernel)
        statements, procedures = self._scheduled(kernel)
        self._builder.module.kernels += procedures
        return statements

    def _scheduled(self, kernel: Kernel) -> tuple[list[Statement], list[Procedure]]:
        if kernel not in self._schedules:
            self._schedules[kernel] = self._lower_kernel(kernel)
        return self._schedules[kernel]

    def _lower_kernel(self, kernel: Kernel) -> tuple[list[Statement], list[Procedure]]:
        constant = partial(self._builder.constant, on_gpu=True)
        storages = map(self._plan.storage_of, (*kernel.reads(), *kernel.writes()))
        may_widen = self._is_aligned or not any(storage.role in (Role.INPUT, Role.OUTPUT) for storage in storages)
        kind = GemmSchedule if any(node.kind is Kind.MATMUL for node in kernel.nodes) else GridSchedule
        schedule = kind(kernel, self._operands, self._plan, constant, tf32=self._tf32, may_widen=may_widen)
        return schedule.lower(), schedule.procedures

    def _copy(self, target: Buffer, source: Buffer) -> list[Statement]:
        if GPU not in (target.device, source.device) or self._plan.storage_of(target) is self._plan.storage_of(source):
            return super()._copy(target, source)
        if source.is_scalar:
            part = store_part(self._var(target), self._operands.read(source))
            self._builder.module.kernels.append(part.kernel)
            return [*self._reserve(target, source.type.shape), GridLaunch(part.kernel, [*part.arguments], Index(1))]
        name = "copy" if target.device is source.device else "upload" if target.device is GPU else "download"
        size = Index(self._operands.dims(source.type.size))
        copy = Try(f"gpu::{name}", [Address(self._var(target)), Address(self._var(source)), size], header="cuda/device")
        copy.staged_bytes = 0 if name == "copy" else self._operands.dims(source.type.size) * source.dtype.itemsize
        return [*self._reserve(target, source.type.shape), copy]

    def _opaque(self, step: Opaque) -> Statement:
        if not isinstance(step, ScoreReduction):
            return super()._opaque(step)
        launch = ScoreSchedule(step, self._operands, partial(self._builder.constant, on_gpu=True)).lower()
        self._builder.module.kernels.append(launch.kernel)
        return launch

    def _routine(self, step: RoutineCall, arguments: list[Expr]) -> Statement:
        if step.results[0].device is not GPU:
            return super()._routine(step, arguments)
        if step.may_fail:
            arguments.append(site_of(step, self._builder.module))
        routine, sizes = step.routine, self._operands.dims(step.sizes)
        call = Try(f"gpu::{step.function}", arguments, header=routine.gpu_header)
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
        names = ("stretch",) if team == GRID else ("stretch", "teams", "count")
        supplied = [Var("scratch", record="char*"), *map(Var, names)]
        count = 1 if team == GRID else supplied[-1].dim
        body = TeamForEachExample(call.example, count, Try(call.call.function, arguments), team, supplied)
        place = {1: "one thread for each example", GRID: "one grid"}.get(team, "one block for each example")
        summary, every = f"runs {step.callee.name} in {place}", [*supplied, *params.values()]
        kernel = Procedure(f"{step.callee.name}_kernel", every, [body], summary, on_gpu=True, is_ordered=True)
        return LaunchExamples(kernel, list(params), call.count, team, needs_of(step.callee, self._persistent))
