"""Turns optimized IR into a KernelGraph: gives values their buffers, and control flow its copies.

Every hand-over (a branch's result, a loop's carry, an output, an updated weight) is written here as a plain
copy. The memory plan then removes each copy whose two sides can be coalesced.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Block, Device, Entry, Function, Op, Shape, Value
from mscc.ir.nodes import values_in
from mscc.kernels.aliasing import Aliases
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.fusion import fuse
from mscc.kernels.graph import KernelGraph
from mscc.kernels.nodes import NodeBuilder
from mscc.kernels.placement import Placement
from mscc.kernels.steps import Allocate, Branch, Copy, EffectCall, GraphCall, Loop, Publish, Start, Step, Wait
from mscc.kernels.write_backs import WriteBacks
from mscc.machine.target import Target
from mscc.passes.manager import with_callees
from mscc.primitives.score_reductions import reduce_scores

_SIZE_ARITHMETIC = (p.add, p.subtract, p.multiply, p.floor_divide, p.remainder, p.maximum, p.minimum)


def build_graphs(entries: Sequence[Entry], target: Target) -> list[KernelGraph]:
    """Returns a graph for each entry, followed by one for each function that they call."""
    everything = with_callees(entries)
    graphs = {
        entry.function: KernelGraph(entry.name, graph_id, device=target.device, team=entry.function.team)
        for graph_id, entry in enumerate(everything)
    }
    aliases = Aliases(entries)
    for callee in everything[len(entries) :]:
        graphs[callee.function].aliases = aliases.of(callee.function)
    derivations = [weight.derivation for entry in entries for weight in entry.weights if weight.derivation]
    formulas = {each.formula: graphs[each.function] for each in derivations if each.function in graphs}
    # Inside a kernel there is only one memory.
    placement, unplaced = Placement(everything if target.device is Device.GPU else []), Placement([])
    for position, entry in enumerate(everything):
        builder = _GraphBuilder(graphs, entry.function, placement if entry.function.team is None else unplaced, target)
        builder.fill(entry, is_callee=position >= len(entries))
        derived = ((weight, weight.derivation) for weight in entry.weights if weight.derivation)
        graphs[entry.function].derivations = {weight: formulas[each.formula] for weight, each in derived}
    return list(graphs.values())


class _GraphBuilder(NodeBuilder):
    def __init__(
        self, graphs: dict[Function, KernelGraph], function: Function, placement: Placement, target: Target
    ) -> None:
        super().__init__(placement.of)
        self._graphs = graphs
        self._target = target
        self._graph = graphs[function]
        self._placement = placement
        self.write_backs = WriteBacks(function.body, self.accesses)
        self.scatters_by_rows = self._graph.device is Device.GPU

    def _fused(self, steps: list[Step]) -> list[Step]:
        return fuse(steps, self._target, is_persistent=self._graph.team is not None)

    def fill(self, entry: Entry, *, is_callee: bool) -> None:
        graph = self._graph
        graph.interleaved = entry.interleaved
        graph.dims = [self._parameter(dim, Role.DIM) for dim in entry.dims]
        inputs = [value for position, value in enumerate(entry.inputs) if position not in graph.aliases.values()]
        graph.inputs = self._inputs(graph, inputs, is_callee=is_callee)
        in_place = {}
        for position, source in graph.aliases.items():
            param, device = entry.inputs[source], self._placement.of((entry.function, position))
            in_place[position] = Buffer(param.type, param.name or "state", Role.OUTPUT, device=device)
            self.accesses[param] = in_place[position].whole
        buffers = [self._parameter(value, Role.WEIGHT) for value in entry.weight_params]
        graph.weights = dict(zip(buffers, entry.weights, strict=True))
        graph.updated = [buffers[entry.weights.index(weight)] for weight in entry.updated]
        known_to_caller = {self.accesses[param].buffer for param in (entry.inputs if is_callee else entry.dims)}

        self._ops(entry.function.body)
        published: list[Access] = []
        for position, value in enumerate(entry.outputs):
            device = self._placement.of((entry.function, position))
            name = value.name or ("out" if len(entry.outputs) == 1 else f"out{position}")
            sizes = [size for size in values_in(value.shape) if self.accesses[size].buffer not in known_to_caller]
            if value.made_by(p.tile_window):
                graph.outputs.append(self.accesses[value].buffer)
            elif position in in_place:
                graph.outputs.append(in_place[position])
            elif not sizes or (not is_callee and all(self._follows_from_dims(size, graph) for size in sizes)):
                graph.outputs.append(Buffer(self.type(value), name, Role.OUTPUT, device=device))
                self.steps.append(Copy(graph.outputs[-1], self.materialize(value, device)))
            elif is_callee:
                where = f"{value.op.location}: " if value.op and value.op.location else ""
                raise NotImplementedError(
                    f"{where}`{entry.name}` is recursive, and the size of its result depends on data; "
                    "return a fixed size"
                )
            else:
                graph.outputs.append(Buffer(self.type(value), name))
                self.steps.append(Copy(graph.outputs[-1], self.materialize(value, Device.CPU)))
                published.append(graph.outputs[-1].whole)
        if published:
            self.steps.append(Publish(published, [], None))
        finals = [*entry.updates, *(entry.outputs[position] for position in in_place)]
        self._assign_together([*graph.updated, *in_place.values()], finals)
        # Fusion may have moved one of the copies into the weights ahead of a step that can run out of memory.
        steps = self._fused(self.steps)
        graph.add_steps(sorted(steps, key=lambda step: isinstance(step, Copy) and step.target.role is Role.WEIGHT))

    def _tile_window(self, result: Value, x: Value, *, starts: Shape, shape: Shape) -> None:
        """Writes a tile's own part of an output, which other tiles write at the same time."""
        output, part = Buffer(self.type(result), x.name or "out", Role.OUTPUT).whole, self.accesses[x]
        self.accesses[result] = output
        self.steps.append(Allocate(output.buffer, shape))
        self.store(Access(output.buffer, output.layout.window(starts, part.layout.shape, (1,) * x.rank)), part)

    def _inputs(self, graph: KernelGraph, inputs: Sequence[Value], *, is_callee: bool) -> list[Buffer]:
        """Makes the inputs' buffers. An entry reads an input that is the size of another from the shapes, as a dim."""
        sizes = {size for value in inputs for size in values_in(value.shape)}
        buffers: dict[Value, Buffer] = {}
        for value in sorted(inputs, key=lambda value: value not in sizes):
            if value in sizes and not is_callee:
                graph.dims.append(self._parameter(value, Role.DIM))
                buffers[value] = self.new_buffer(value, Role.INPUT)
            else:
                buffers[value] = self._parameter(value, Role.INPUT)
        return [buffers[value] for value in inputs]

    def _follows_from_dims(self, size: Value, graph: KernelGraph) -> bool:
        """Tells whether a caller can compute a size from the entry's dims alone. If so, the graph gets its formula."""
        buffer, op = self.accesses[size].buffer, size.op
        if buffer in graph.dims or buffer in graph.formulas or size.data is not None:
            return True
        if op is None or op.operator not in _SIZE_ARITHMETIC:
            return False
        if not all(self._follows_from_dims(operand, graph) for operand in op.operands):
            return False
        graph.formulas[buffer] = op.operator.name, self.dims(tuple(operand.dim for operand in op.operands))
        return True

    def _parameter(self, value: Value, role: Role) -> Buffer:
        buffer = self.define(value, role)
        if buffer.type.size == 1 and not buffer.is_scalar and buffer.device is Device.CPU:
            self.steps.append(Copy(self.define(value), buffer))
        return buffer

    def _assign_together(self, targets: Sequence[Buffer], values: Sequence[Value]) -> None:
        """Emits a parallel copy: every value is read before any target is written, as in `a, b = b, a`."""
        sources: dict[Buffer, Buffer] = {}
        written = set(targets)
        for target, value in zip(targets, values, strict=True):
            if (source := self.materialize(value, target.device)) is not target:
                is_scalar = source.is_scalar or target.is_scalar
                sources[target] = self._set_aside(source) if source in written and is_scalar else source
        # A tensor is overwritten after its last reader, so `a, b = b, f(a, b)` sets nothing aside; only a cycle does.
        copies, readers = [], Counter(sources.values())
        for start in list(sources):
            target = start
            while target in sources and not readers[target]:
                source = sources.pop(target)
                copies.append(Copy(target, source))
                readers[source] -= 1
                target = source
        while sources:
            start = target = next(iter(sources))
            while (source := sources.pop(target)) is not start:
                copies.append(Copy(target, source))
                target = source
            copies.append(Copy(target, self._set_aside(start)))
        # Scalars go last, since the size of a tensor that is copied may be one of them.
        self.steps.extend(sorted(copies, key=lambda copy: copy.target.is_scalar))

    def _set_aside(self, original: Buffer) -> Buffer:
        self.steps.append(Copy(spare := Buffer(original.type, original.name, device=original.device), original))
        return spare

    def _ops(self, block: Block) -> None:
        in_flight: dict[Value, Start] = {}
        for op in block.ops:
            self.location = op.location
            is_collective = isinstance(op.operator, p.Collective)
            if in_flight and ((op.effectful and not is_collective) or any(x in in_flight for x in op.uses())):
                self._wait(in_flight)
            if is_collective:
                in_flight[op.result] = self._start(op)
                if op.result in self._placement.sizes:
                    self._wait(in_flight)
            elif isinstance(op.operator, p.Primitive):
                self.primitive(op)
            elif op.operator is reduce_scores:
                self.score_reduction(op)
            elif op.operator is p.cond:
                self._branch(op)
            elif op.operator is p.loop:
                self._loop(op)
            else:
                self._opaque(op)
            for size in filter(self._placement.sizes.__contains__, op.results):
                self.accesses[size] = self.contiguous(size, Device.CPU)
        if in_flight:
            self._wait(in_flight)

    def _start(self, op: Op) -> Start:
        assert isinstance(op.operator, p.Collective)
        operands = [self.contiguous(op.operands[0], self._placement.of(op.result))]
        details = {"collective": op.operator, "ranks": self.dims(op.attrs["ranks"]), "root": op.attrs.get("root", 0)}
        self.steps.append(start := Start(operands, [self.define(op.result)], op.location, **details))
        return start

    def _wait(self, in_flight: dict[Value, Start]) -> None:
        self.steps.append(Wait(list(in_flight.values()), self.location))
        in_flight.clear()

    def _operand(self, op: Op, position: int) -> Access:
        value, callee = op.operands[position], op.attrs.get("callee")
        if callee is None:
            return self.contiguous(value, Device.CPU)
        if callee.team is None or self._graph.team is not None:
            return self.contiguous(value, self._placement.of(callee.body.params[position]))
        is_passed_by_value = self.accesses[value].buffer.is_scalar and value.type.size == 1
        return self.contiguous(value, Device.CPU if is_passed_by_value else Device.GPU)

    def _opaque(self, op: Op) -> None:
        aliases = self._graphs[op.attrs["callee"]].aliases if "callee" in op.attrs else {}
        operands = [self._operand(op, at) for at in range(len(op.operands)) if at not in aliases.values()]
        results = self.define_all(op.results)
        for position, source in aliases.items():
            result = results[position]
            self.steps.append(Copy(result, self.materialize(op.operands[source], result.device), for_update=True))
        if isinstance(op.operator, p.Effect):
            step: Step = EffectCall(operands, results, op.location, effect=op.operator, action=op.attrs["action"])
        else:
            mapped = (*op.attrs.get("mapped", ()), *(op.operator is p.map_examples for _ in results))
            each = {"examples": self.dims(op.attrs["size"]), "mapped": mapped} if "size" in op.attrs else {}
            step = GraphCall(operands, results, op.location, callee=self._graphs[op.attrs["callee"]], **each)
        self.steps.append(step)

    def _branch(self, op: Op) -> None:
        condition = self.materialize(op.operands[0], Device.CPU)
        results = self.define_all(op.results)
        self.steps.extend([Allocate(result, ()) for result in results if result.is_scalar])
        arms = []
        for arm in op.regions:
            with self.region() as steps:
                self._ops(arm)
                self._assign_together(results, arm.results)
            arms.append(self._fused(steps))
        self.steps.append(Branch(condition, arms[0], arms[1], op.location))

    def _loop(self, op: Op) -> None:
        (body,), (limit, proceed, *initials) = op.regions, op.operands
        end = len(body.params)
        bound = None if p.uniform_value(limit) == p.NO_LIMIT else self.materialize(limit, Device.CPU)
        index, *carries = self.define_all(body.params)
        for result, buffer in zip(op.results, [index, *carries], strict=False):
            self.accesses[result] = buffer.whole
        counted = p.loop.is_counted(op)
        flag = None if counted else Buffer(p.FLAG, "proceed")
        targets, first = (carries, 1) if flag is None else ([flag, *carries], 0)
        self._assign_together(targets, [proceed, *initials][first:])

        stacks = [self.define(stack, Role.TEMPORARY if counted else Role.GROWING) for stack in op.results[end:]]
        self.steps.extend([Allocate(stack, stack.type.shape if counted else (0,)) for stack in stacks])
        with self.region(carries) as steps:
            self._ops(body)
            self.location = op.location
            for stack, row in zip(stacks, body.results[end:], strict=True):
                row_type = stack.type.with_shape(stack.type.shape[1:])
                if not counted:
                    steps.append(Allocate(stack, (index.dim + 1, *row_type.shape), keep_contents=True))
                place = p.Strided(row_type.shape, p.Strided.dense(row_type.shape).strides, index.dim * row_type.size)
                self.store(Access(stack, place), self.accesses[row])
            self._assign_together(targets, body.results[first:end])
        self.steps.append(Loop(index, bound, flag, self._fused(steps), op.location))
