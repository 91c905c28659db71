"""Lowers each KernelGraph to its driver: the function that holds its control flow and calls its kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from mscc import primitives as p
from mscc.ir import Device, Dim, Shape, Weight, product, substitute
from mscc.ir.dtypes import int64
from mscc.ir.ranges import exceeds
from mscc.kernels import KernelGraph, check_graph, plan_memory
from mscc.kernels.buffers import Buffer, Role
from mscc.kernels.duration import may_run_long, poll_interval
from mscc.kernels.memory import ALIGNMENT
from mscc.kernels.steps import (
    Allocate,
    Branch,
    Copy,
    EffectCall,
    GraphCall,
    Kernel,
    Loop,
    Opaque,
    RoutineCall,
    Start,
    Step,
    Wait,
)
from mscc.loops.host import (
    Attempt,
    Check,
    Derive,
    ForEachExample,
    Report,
    Reserve,
    StartCollective,
    Swap,
    TableIndex,
    Try,
    View,
)
from mscc.loops.ir import Address, Apply, Assign, Comment, Do, Expr, If, Index, Let, Statement, Var, While
from mscc.loops.module import Argument, Driver, Formula, Module, Section, Site, Storage
from mscc.loops.operands import Operands
from mscc.loops.preallocate import after_first_update, reservations
from mscc.loops.undo import UndoLogs
from mscc.machine.target import Target

# On so few elements, a routine's plain loop beats vectors and threads, and compiles faster.
_SMALL_ROUTINE = 16


class ModuleBuilder:
    """Builds the tables that the drivers of one module have in common."""

    def __init__(self, graphs: Sequence[KernelGraph], entry_count: int, target: Target) -> None:
        every = dict.fromkeys(weight for graph in graphs for weight in graph.weights.values())
        weights = [weight for weight in every if not (weight.derivation or weight.packing)]
        # The widest come first, so that each is aligned when they lie end to end in a file.
        module = self.module = Module(
            sorted(weights, key=lambda weight: -weight.type.dtype.itemsize), entry_count, target.index_type
        )
        steps = [step for graph in graphs for step in graph.steps()]
        routines = (step.routine for step in steps if isinstance(step, RoutineCall))
        self.has_collectives = any(isinstance(step, Start) for step in steps)
        module.uses_mpi = self.has_collectives or any(isinstance(routine, p.JobFact) for routine in routines)
        self.driver_numbers = {graph: number for number, graph in enumerate(graphs)}
        self.target = target
        self.weight_numbers = {weight: number for number, weight in enumerate(module.weights)}
        for weight in every:
            if weight.packing:
                module.packings[weight.packing.source] = weight.packing
                self.weight_numbers[weight] = self.weight_numbers[weight.packing.source]
        self._constants: dict[Hashable, Var] = {}

    def derive(self, weight: Weight, graph: KernelGraph) -> Derive:
        derivation, size = weight.derivation, weight.type.size * weight.type.dtype.itemsize
        assert derivation is not None and isinstance(size, int)
        module, on_gpu = self.module, graph.device is Device.GPU
        if derivation not in module.derived:
            sources = [self.weight_numbers[source] for source in derivation.sources]
            function, offset = self.driver_numbers[graph.derivations[weight]], module.derived_bytes
            module.derived[derivation] = Derive(len(module.derived), offset, size, function, sources, on_gpu)
            module.derived_bytes += 0 if on_gpu else size + -size % ALIGNMENT
        return module.derived[derivation]

    def constant(self, buffer: Buffer, *, on_gpu: bool = False) -> Var:
        assert buffer.data is not None
        key = buffer.dtype, buffer.data.tobytes(), on_gpu
        if key not in self._constants:
            self._constants[key] = Var(buffer.name, buffer.dtype, pointer=True)
            (self.module.gpu_constants if on_gpu else self.module.constants)[self._constants[key]] = buffer.data
        return self._constants[key]


class Lowering:
    """Lowers control flow, copies and calls. Each target's subclass schedules the kernels."""

    def __init__(self, graph: KernelGraph, builder: ModuleBuilder) -> None:
        check_graph(graph)
        self._graph = graph
        self._plan = plan_memory(graph, builder.target.alignment)
        self._builder = builder
        self._vars: dict[Buffer, Var] = {}
        self._operands = Operands(self._var)
        self._undo = UndoLogs(graph, self._plan, self._operands)
        self._declared = set(graph.dims)
        self._write_counts = Counter(buffer for step in graph.steps() for buffer in step.writes())
        self._loop_depth = 0

    def _var(self, buffer: Buffer) -> Var:
        storage = self._plan.storage_of(buffer)
        if storage.role is Role.CONSTANT:
            return self._builder.constant(storage)
        if storage not in self._vars:
            fixed = storage.role in (Role.DIM, Role.INPUT) or (
                storage.role is Role.WEIGHT and storage not in self._graph.updated
            )
            name = storage.name or ("s" if storage.is_scalar else "t")
            self._vars[storage] = Var(name, storage.dtype, pointer=not storage.is_scalar, mutable=not fixed)
            self._vars[storage].range = storage.range
        return self._vars[storage]

    def _as_formula(self, size: Buffer) -> Dim:
        if size not in self._graph.formulas:
            return self._var(size).dim
        function, operands = self._graph.formulas[size]
        a, b = substitute(operands, self._as_formula)
        polynomials: dict[str, Dim] = {"add": a + b, "subtract": a - b, "multiply": a * b}
        return polynomials[function] if function in polynomials else Formula(function, (a, b)).dim

    def _argument(self, position: int, buffer: Buffer) -> Argument:
        known = buffer.role in (Role.INPUT, Role.OUTPUT)
        shape = substitute(buffer.type.shape, self._as_formula) if known else None
        var = self._var(buffer) if known else Var(buffer.name, buffer.dtype, pointer=True)
        is_complex = position in self._graph.interleaved
        rank = buffer.type.rank - is_complex
        return Argument(var, rank, shape and shape[:rank], buffer.device is Device.GPU, is_complex)

    def _storage(self, device: Device) -> Storage:
        plan, needed = self._plan, self._plan.arena_sizes[device]
        storages = [(storage, var) for storage, var in self._vars.items() if storage.device is device]
        arena = [(var, plan.offsets[storage]) for storage, var in storages if storage in plan.offsets]
        slots = [var for storage, var in storages if storage in plan.slots]
        logs = [(var, plan.log_offsets[storage]) for storage, var in storages if storage in plan.log_offsets]
        return Storage(arena, slots, needed.arena_bytes, needed.slot_count, logs, plan.log_bytes if logs else 0)

    def driver(self) -> Driver:
        graph, numbers = self._graph, self._builder.weight_numbers
        body = self._undo.around(self._body())
        used = [(self._vars[buffer], weight) for buffer, weight in graph.weights.items() if buffer in self._vars]
        derived = [(var, self._builder.derive(weight, graph)) for var, weight in used if weight.derivation]
        arguments = [self._argument(*each) for each in enumerate([*graph.inputs, *graph.outputs])]
        return Driver(
            name=graph.name,
            dims=[self._var(dim) for dim in graph.dims],
            inputs=arguments[: len(graph.inputs)],
            outputs=[*arguments[len(graph.inputs) :], *(Argument(log, 0, ()) for log in self._undo.params)],
            weights=[(var, numbers[weight]) for var, weight in used if not weight.derivation],
            derivations=list({statement.number: statement for _, statement in derived}.values()),
            derived=[(var, statement.number) for var, statement in derived],
            storage=self._storage(Device.CPU),
            updated_weights=[numbers[graph.weights[buffer]] for buffer in graph.updated],
            body=body,
            may_run_long=may_run_long(graph),
            is_collective=self._builder.has_collectives
            and any(isinstance(step, Start) for step in graph.steps_with_callees()),
        )

    def _body(self) -> list[Statement]:
        order, sections = self._graph.execution_order, self._builder.module.sections
        split, exposed = after_first_update(self._graph, self._plan)
        if not any(self._may_reserve(step) for step in self._graph.steps() if step in exposed):
            return self._steps(order)
        known, checks, rest = len(sections), self._steps(order[:split]), self._steps(order[split:])
        later = (section.statements for section in sections[known:] if section.steps[0] in exposed)
        ahead = [each for own in later for each in reservations(own, has_gemm=not self._builder.module.is_cuda)]
        if not (ahead and checks):
            return [*ahead, *checks, *rest]
        shortage = Var("shortage")
        return [Attempt(shortage, ahead), *checks, Check(shortage), *rest]

    def _may_reserve(self, step: Step) -> bool:
        return True

    def _steps(self, steps: list[Step]) -> list[Statement]:
        statements: list[Statement] = []
        cited, in_flight = None, False
        for group in self._groups(steps):
            step = group[0]
            for statement in self._section(group):
                if isinstance(statement, Comment):
                    if statement.location == cited:
                        continue
                    cited = statement.location
                statements.append(statement)
            in_flight = isinstance(step, Start) or (in_flight and not isinstance(step, Wait))
            if in_flight and isinstance(step, Kernel | GraphCall | Loop) and getattr(step, "size", None) != 1:
                statements.append(Do(Apply("mpi::advance", (), int64)))
        return statements

    def _section(self, group: list[Step]) -> list[Statement]:
        module, step, known = self._builder.module, group[0], len(self._builder.module.kernels)
        statements = self._together(group) if len(group) > 1 else self._declaring(step.defines(), self._step(step))
        statements = [*(save for each in group for save in self._undo.saves(each)), *statements]
        if not step.regions:
            module.sections.append(Section(self._graph, group, statements, module.kernels[known:], self._operands.dims))
        return statements

    def _declaring(self, defined: Iterable[Buffer], statements: list[Statement]) -> list[Statement]:
        """Declare scalars at their first assignment, where there is one, and otherwise ahead of the step."""
        for buffer in defined:
            if buffer.is_scalar and buffer not in self._declared:
                self._declared.add(buffer)
                var, last = self._var(buffer), statements[-1] if statements else None
                if isinstance(last, Assign) and last.target is var:
                    statements[-1] = Let(var, last.value)
                    var.mutable = self._write_counts[buffer] > 1
                else:
                    statements.insert(0, Let(var, None))
        return statements

    def _reserve(self, buffer: Buffer, shape: Shape, *, keep_contents: bool = False) -> list[Statement]:
        slot = self._plan.slots.get(self._plan.storage_of(buffer))
        if slot is None:
            return []
        sizes, on_gpu = self._operands.dims(shape), buffer.device is Device.GPU
        return [Reserve(self._var(buffer), TableIndex(slot, "slot"), sizes, keep_contents, on_gpu)]

    def _reserve_all(self, buffers: Iterable[Buffer]) -> list[Statement]:
        return [statement for buffer in buffers for statement in self._reserve(buffer, buffer.type.shape)]

    def _step(self, step: Step) -> list[Statement]:
        cite: list[Statement] = [Comment(step.location)] if step.location else []
        read = self._operands.read
        if isinstance(step, Kernel):
            return [*self._reserve_all(step.defines()), *self._kernel(step)]
        if isinstance(step, Copy) and step in self._plan.swaps:
            return [Swap(self._var(step.target), self._var(step.source))]
        if isinstance(step, Copy):
            return self._copy(step.target, step.source)
        if isinstance(step, Allocate):
            return self._reserve(step.buffer, step.shape, keep_contents=step.keep_contents)
        if isinstance(step, Branch):
            return [*cite, If(read(step.condition), self._steps(step.if_true), self._steps(step.if_false))]
        if isinstance(step, Loop):
            self._loop_depth += 1
            body = self._steps(step.body)
            self._loop_depth -= 1
            limit, proceed = (None if buffer is None else read(buffer) for buffer in (step.limit, step.proceed))
            loop = While(self._var(step.index), limit, proceed, body, poll_interval(step, self._graph))
            return [*cite, loop]
        if isinstance(step, Wait):
            return [Try("mpi::wait", [], header="mpi/collectives")]
        assert isinstance(step, Opaque)
        return [*cite, *self._reserve_all(step.results), self._opaque(step)]

    def _kernel(self, kernel: Kernel) -> list[Statement]:
        raise NotImplementedError

    def _groups(self, steps: list[Step]) -> Iterable[list[Step]]:
        """Return the steps in order, with those that run in one parallel region in one list."""
        return ([step] for step in steps)

    def _together(self, steps: list[Step]) -> list[Statement]:
        raise NotImplementedError

    def _copy(self, target: Buffer, source: Buffer) -> list[Statement]:
        if self._plan.storage_of(target) is self._plan.storage_of(source):
            return []
        if target.is_scalar:
            return [self._operands.write(target, 0, self._operands.read(source))]
        reserve = self._reserve(target, source.type.shape)
        if source.is_scalar:
            return [*reserve, self._operands.write(target, 0, self._operands.read(source))]
        return [*reserve, self._copy_elements(target, source, Index(self._operands.dims(source.type.size)))]

    def _copy_elements(self, target: Buffer, source: Buffer, size: Index) -> Statement:
        return Do(Apply("copy", (self._var(target), self._var(source), size), int64))

    def _call(self, step: GraphCall, addresses: list[Address], shapes: list[Shape]) -> Statement:
        callee = self._builder.driver_numbers[step.callee]
        if step.examples is None:
            return Try(callee, [*addresses, *self._undo.arguments(step)])
        example = Var("example")
        arguments: list[Expr] = [
            Address(address.target, example.dim * self._operands.dims(product(shape[1:]))) if has_axis else address
            for address, shape, has_axis in zip(addresses, shapes, step.mapped, strict=True)
        ]
        return ForEachExample(example, self._operands.dims(step.examples), Try(callee, arguments))

    def _routine(self, step: RoutineCall, arguments: list[Expr]) -> Statement:
        routine, sizes = step.routine, self._operands.dims(step.sizes)
        call = Try(step.function, arguments, step.may_fail, step.location, routine.header)
        is_small = not any(exceeds(x.type.size, _SMALL_ROUTINE) for x in step.operands or step.results)
        has_plain_call = is_small and not isinstance(routine, p.CpuRoutine)
        if routine.cpu_header and not (has_plain_call or self._builder.module.is_cuda):
            call.function, call.header = f"cpu::{step.function}", routine.cpu_header
        call.thread_scratch_bytes = routine.thread_scratch_bytes(sizes)
        call.scratch_threads = routine.scratch_threads(sizes)
        call.scratch_bytes, call.size_bounds = routine.scratch_bytes(sizes), routine.size_bounds(sizes)
        return call

    def _are_complex(self, step: Opaque) -> list[bool]:
        """Tells, for each tensor that an effect or a `Publish` shows, whether it is the parts of a complex one."""
        if isinstance(step, EffectCall):
            return [at in step.action.interleaved for at in range(len(step.operands) + len(step.results))]
        graph = self._graph
        outputs = enumerate(graph.outputs, len(graph.inputs))
        return [at in graph.interleaved for at, buffer in outputs if buffer.role is not Role.OUTPUT]

    def _opaque(self, step: Opaque) -> Statement:
        accesses = [*step.operands, *(result.whole for result in step.results)]
        addresses: list[Address] = [self._operands.address(access) for access in accesses]
        if isinstance(step, RoutineCall):
            sizes = self._operands.dims(step.sizes[step.routine.template_size_count :])
            return self._routine(step, [*addresses, *map(Index, sizes)])
        if isinstance(step, Start):
            part = accesses[1] if step.collective is p.reduce_scatter else accesses[0]
            count, ranks = self._operands.dims((part.type.size, step.ranks))
            on_gpu = step.results[0].device is Device.GPU
            sent, received = addresses
            return StartCollective(step.collective.name, sent, received, count, ranks, step.root, on_gpu, step.location)
        if isinstance(step, GraphCall):
            return self._call(step, addresses, [access.layout.shape for access in accesses])
        views = [
            View(address, self._operands.dims(access.layout.shape[: access.type.rank - is_complex]), is_complex)
            for address, access, is_complex in zip(addresses, accesses, self._are_complex(step), strict=True)
        ]
        if not isinstance(step, EffectCall):
            return Report(None, views)
        sites = self._builder.module.sites
        sites.append(Site(step.action, len(step.operands), step.location))
        return Report(TableIndex(len(sites) - 1, "site"), views[: len(step.operands)], views[len(step.operands) :])
