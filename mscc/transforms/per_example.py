"""Runs a function whose control flow differs from example to example.

A small one runs across vector lanes: both arms of a branch are computed and selected from, and a loop goes on while
any lane needs it. The batch is cut into groups, so that a group stays in L1, waits only for its own slowest
example, and can go to any thread. Any other function runs as it is, one example at a time, across threads.

A function with a loop is staged as a `map`, since the better form depends on the target: a CPU runs `MapVectorizer`,
and a GPU's threads are its lanes already.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Block, Builder, Dim, Function, Op, TensorType, Value, building, current_builder, substitute
from mscc.ir.dtypes import bool_, int64
from mscc.ir.nodes import values_in
from mscc.ir.scopes import is_checked
from mscc.transforms.batching import Batcher, varying_values
from mscc.transforms.dataflow import controls
from mscc.transforms.rewriter import Rewriter

# A group is four vectors of 32 bytes, so that their dependency chains overlap.
GROUP_SIZE = 32
# An example with more elements than this fills vectors by itself.
_MAX_ELEMENTS = 4
# Every lane pays for every arm.
_MAX_OPS = 400


def run_per_example(function: Function, operands: Sequence[Value], size: Dim, mapped: tuple[bool, ...]) -> list[Value]:
    if any(op.effectful for op in function.body.ops):
        return _in_order(function, operands, size, mapped)
    has_loop = any(op.operator is p.loop for op in function.body.walk())
    # `check_finite` must not see what an idle lane computes.
    if _suits_lanes(function.body) and not has_loop and not is_checked(current_builder().location):
        return _across_lanes(function.body, operands, size, mapped)
    return p.map_examples(function, operands, size=size, mapped=mapped)


def has_maps_for_lanes(function: Function) -> bool:
    return any(op.operator is p.map_examples and _suits_lanes(op.attrs["callee"].body) for op in function.body.walk())


class MapVectorizer(Rewriter):
    """Runs each mapped function that is small enough across vector lanes, in groups of examples."""

    def __init__(self, vector_bytes: int = 0) -> None:
        super().__init__()
        self._group_size = GROUP_SIZE * max(1, vector_bytes // 32)

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        if op.operator is not p.map_examples or not _suits_lanes(op.attrs["callee"].body):
            return super().call(op)
        operands, size = self.read_all(op.operands), self.dims(op.attrs["size"])
        return _in_lane_groups(op.attrs["callee"], operands, size, op.attrs["mapped"], self._group_size)


def _in_lane_groups(
    function: Function, operands: Sequence[Value], size: Dim, mapped: tuple[bool, ...], width: int
) -> list[Value]:
    if isinstance(size, int) and size <= 2 * width:
        return _across_lanes(function.body, operands, size, mapped)
    group = Function(f"{function.name}s")
    with building(Builder(group.body)):
        for param, has_axis in zip(function.body.params, mapped, strict=True):
            shape = (width, *param.shape) if has_axis else param.shape
            group.body.params.append(Value(param.type.with_shape(shape), param.name))
        group.body.results = _across_lanes(function.body, group.body.params, width, mapped)

    def run(count: Dim, length: Dim, take: Callable[[Value], Value]) -> list[Value]:
        pairs = zip(operands, mapped, strict=True)
        grouped = [p.reshape(take(x), shape=(count, width, *x.shape[1:])) if has_axis else x for x, has_axis in pairs]
        results = p.map_examples(group, grouped, size=count, mapped=mapped)
        return [p.slice_axis(p.reshape(x, shape=(count * width, *x.shape[2:])), 0, 0, length) for x in results]

    whole = p.as_dim(p.floor_divide(p.dim_value(size), p.dim_value(width)))
    head, rest = run(whole, whole * width, lambda x: p.slice_axis(x, 0, 0, whole * width)), size - whole * width
    if rest == 0:
        return head
    # The last group is padded with copies of the last example, which are valid inputs.
    count = p.ceil_quotient(rest, width)
    first, last = (p.broadcast_to(p.dim_value(x), (count * width,)) for x in (whole * width, size - 1))
    positions = p.minimum(p.add(p.iota(size=count * width, dtype=int64), first), last)
    tail = run(count, rest, lambda x: p.gather(x, positions))
    return [p.concat(*parts, axis=0) for parts in zip(head, tail, strict=True)]


def _in_order(function: Function, operands: Sequence[Value], size: Dim, mapped: tuple[bool, ...]) -> list[Value]:
    def example(index: Value, carries: list[Value]) -> list[Value]:
        rewriter, pairs = Rewriter(), zip(operands, mapped, strict=True)
        rewriter.bind(function.body.params, [p.gather(x, index) if has_axis else x for x, has_axis in pairs])
        return rewriter.inline(function.body)

    return p.repeat(size, [], example)


def _tapes(body: Block) -> set[Value]:
    """Returns the stacks of `while` loops. On lanes they are as long as the longest example needs."""
    loops = (op for op in body.walk() if op.operator is p.loop and not p.loop.is_counted(op))
    return {stack for op in loops for stack in op.results[len(op.regions[0].params) :]}


def _suits_lanes(body: Block) -> bool:
    ops, tapes = list(body.walk()), _tapes(body)

    def is_small(shape: tuple[Dim, ...]) -> bool:
        size = TensorType(bool_, shape).size
        return isinstance(size, int) and size <= _MAX_ELEMENTS

    for op in ops:
        is_plain = op.regions or (isinstance(op.operator, p.Primitive) and not isinstance(op.operator, p.Routine))
        operands = op.operands[1:] if op.operator is p.gather else op.operands
        read = [*operands, *(result for region in op.regions for result in region.results)]
        if (
            not is_plain
            or op.operator is p.scatter
            or not tapes.isdisjoint(read)
            or any(values_in(tuple(op.attrs.values())))
        ):
            return False
        if not all(is_small(result.shape[1:] if result in tapes else result.shape) for result in op.results):
            return False
        has_stacks = op.operator is p.loop and len(op.results) > len(op.regions[0].params)
        if has_stacks and p.loop.is_counted(op) and op.operands[0].data is None:
            return False
    return len(ops) <= _MAX_OPS and all(is_small(value.shape) for value in body.params)


def _across_lanes(body: Block, operands: Sequence[Value], size: Dim, mapped: tuple[bool, ...]) -> list[Value]:
    # A float that all examples share is broadcast too, so that each lane's derivative can be masked.
    broadcast = {
        param for param, has_axis in zip(body.params, mapped, strict=True) if has_axis or param.dtype.is_inexact
    }
    lanes = _Lanes(size, varying_values(body, broadcast), None, p.full(TensorType(bool_, (size,)), True))
    for param, operand, has_axis in zip(body.params, operands, mapped, strict=True):
        lanes.values[param] = operand if has_axis or param not in broadcast else p.repeat_leading(operand, size)
    lanes.inline(body)
    return [lanes.batched(result) for result in body.results]


def _where(mask: Value, if_true: Value, if_false: Value) -> Value:
    return p.select(p.repeat_along(mask, if_true.shape, tuple(range(1, if_true.rank))), if_true, if_false)


class _Lanes(Batcher):
    """Batches control flow with masks. A lane that is not `active` computes too, and its results are dropped."""

    def __init__(self, size: Dim, varying: set[Value], outer: _Lanes | None, active: Value) -> None:
        super().__init__(size, varying, outer)
        self.active = active
        # This maps each loop's trip count to the greatest among the lanes.
        self.longest: dict[Value, Value] = {} if outer is None else outer.longest

    def dims(self, item: Any) -> Any:
        return substitute(item, lambda size: p.as_dim(self.longest.get(size) or self.read(size)))

    def inline(self, block: Block) -> list[Value]:
        self.ops(block.ops)
        return self.read_all(block.results)

    def _guarded(self, value: Value) -> Value:
        """Returns `value` with its derivative masked in the inactive lanes, where it might be NaN."""
        return _where(self.active, value, p.stop_gradient(value)) if value.dtype.is_inexact else value

    def _within(self, block: Block, active: Value) -> _Lanes:
        inner = _Lanes(self.size, self.varying, self, active)
        for value in block.captures():
            if value in self.varying and value.type.is_static:
                inner.values[value] = inner._guarded(self.read(value))
        return inner

    def op(self, op: Op) -> Sequence[Value]:
        if op.operator is not p.gather or op.result not in self.varying:
            return super().op(op)
        table, *indices = op.operands
        # An idle lane's index may be out of range.
        safe = [_where(self.active, index, p.zeros(index.type)) for index in map(self.batched, indices)]
        mapped = [table in self.varying, *[True] * len(safe)]
        return [self._guarded(p.gather.batch_some(self.size, [self.read(table), *safe], mapped, op.attrs))]

    def cond(self, op: Op) -> Sequence[Value]:
        if op.operands[0] not in self.varying:
            return super().cond(op)
        condition = self.read(op.operands[0])

        def arm(block: Block, taken: Value) -> list[Value]:
            active = p.logical_and(self.active, taken)

            def run() -> list[Value]:
                inner = self._within(block, active)
                inner.inline(block)
                return [inner.batched(result) for result in block.results]

            if not any(each.operator in (p.loop, p.gather) for each in block.walk()):
                return run()
            # With no lane to need it, a loop might never end, and a table might be empty.
            return p.branch(p.reduce_any(active, axes=(0,)), run, lambda: [p.zeros(self.type(x)) for x in op.results])

        pairs = zip(arm(op.regions[0], condition), arm(op.regions[1], p.logical_not(condition)), strict=True)
        return [_where(condition, first, second) for first, second in pairs]

    def loop(self, op: Op) -> Sequence[Value]:
        if self.varying.isdisjoint(controls(op)):
            return super().loop(op)
        (body,), (limit, proceed, *initials) = op.regions, map(self.batched, op.operands)
        end, is_limited = len(body.params), p.uniform_value(op.operands[0]) != p.NO_LIMIT

        def goes_on(active: Value, proceed: Value, trip_count: Value) -> Value:
            wants = p.logical_and(active, proceed)
            return p.logical_and(wants, p.less(p.broadcast_to(trip_count, limit.shape), limit)) if is_limited else wants

        first = goes_on(self.active, proceed, p.dim_value(0))
        block = Block([Value(p.INDEX, "index"), Value(first.type, "active"), Value(limit.type, "trip_count")])
        index, active, trip_count = block.params
        with current_builder().inside(block):
            inner = self._within(body, active)
            carries = inner.fresh_params(body.params[1:])
            block.params += carries
            inner.values.update(zip(body.params, [index, *map(inner._guarded, carries)], strict=True))
            inner.inline(body)
            again, *results = map(inner.batched, body.results)
            following = goes_on(active, again, p.dim_value(index.dim + 1))
            kept = [_where(active, new, old) for new, old in zip(results, carries, strict=False)]
            counted = p.add(trip_count, p.cast(active, dtype=int64))
            block.results = [p.reduce_any(following, axes=(0,)), following, counted, *kept, *results[end - 1 :]]
        start = [first, p.zeros(limit.type), *initials]
        # A loop that has a limit must still be seen to have one.
        bound = p.dim_value(p.NO_LIMIT - 1 if is_limited else p.NO_LIMIT)
        longest, _, *finals = p.loop(bound, p.reduce_any(first, axes=(0,)), start, block).results
        self.longest[op.results[0]] = longest
        return [*finals[:end], *(p.move_axis(stack, 1, 0) for stack in finals[end:])]
