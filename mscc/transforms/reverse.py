"""Implements reverse-mode differentiation.

The forward operations stay where they are, and the backward ones are emitted after them. A branch's arm is
computed again inside the backward branch, so an arm that is not taken adds nothing, not even a NaN. A loop is
made to stack its carries and contractions:

    trip_count, y = loop(x) { c -> f(c) }         trip_count, y, cs = loop(x) { c -> f(c), c }
                                             dx = loop(trip_count, dy) { dc -> pullback of f at cs[trip_count - 1 - i] }

Stacks are ordinary tensors, so the result can be differentiated again. Those that nothing reads are dead code.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Function, Op, Value, current_builder
from mscc.ir.dims import lone_symbol
from mscc.ir.nodes import values_in
from mscc.ir.scopes import derivative_at
from mscc.transforms.dataflow import differentiable, repeated_values
from mscc.transforms.rewriter import Replay, call_again, conform, derive


def pull_back(
    ops: Sequence[Op],
    variables: Sequence[Value],
    outputs: Sequence[Value],
    cotangents: Sequence[Value],
    primal: Replay | None = None,
) -> list[Value]:
    """Emits the cotangents of `variables` from those of `outputs`. `ops` connect the two."""
    sweep = _Sweep(differentiable(ops, variables, outputs), primal or Replay())
    sweep.add_all(outputs, cotangents)
    sweep.ops(ops, set(variables))
    return [sweep.total(variable) for variable in variables]


def pull_back_finally(
    ops: Sequence[Op], variables: Sequence[Value], outputs: Sequence[Value], cotangents: Sequence[Value]
) -> list[Value]:
    """Does what `pull_back` does, on an eager tape that nothing will differentiate again."""
    sweep = _FinalSweep(differentiable(ops, variables, outputs))
    sweep.add_all(outputs, cotangents)
    sweep.ops(ops, set(variables))
    return [sweep.total(variable) for variable in variables]


class _Sweep:
    """Sweeps backward over one block. Cotangents are keyed by the original values; `primal` finds their contents."""

    def __init__(self, active: set[Value], primal: Replay) -> None:
        self.active = active
        self.primal = primal
        self.cotangents: dict[Value, Value] = {}

    def add(self, value: Value, part: Value | None) -> None:
        if part is not None and value in self.active:
            total = p.accumulate(self.cotangents.get(value), conform(part, self.primal.type(value)))
            if value.name and not total.name and total.data is None:
                total.name = f"d_{value.name}"
            self.cotangents[value] = total

    def add_all(self, values: Iterable[Value], parts: Iterable[Value | None]) -> None:
        for value, part in zip(values, parts, strict=True):
            self.add(value, part)

    def total(self, value: Value) -> Value:
        return p.or_zeros(self.cotangents.get(value), self.primal.type(value))

    def ops(self, ops: Sequence[Op], variables: Container[Value] = ()) -> None:
        builder = current_builder()
        # What was computed twice is differentiated once. On the eager tape, contents may have changed between.
        repeats = {} if builder.evaluates else repeated_values(ops, variables, self.active)
        with builder.at(builder.location):
            for op in reversed(ops):
                if not any(result in self.cotangents for result in op.results):
                    continue
                builder.location = derivative_at(op.location, is_reverse=True)
                if op.results[0] in repeats:
                    self.add(repeats[op.result], self.cotangents.pop(op.result))
                else:
                    self._op(op)

    def _op(self, op: Op) -> None:
        if isinstance(op.operator, p.Primitive):
            self._primitive(op.operator, op)
        elif op.operator is p.cond:
            self._cond(op)
        elif op.operator is p.loop:
            self._loop(op)
        elif isinstance(op.operator, p.Call):
            self._call(op)
        elif op.operator is p.custom_gradient:
            inputs, _ = p.custom_gradient.split(op)
            read = self.primal.read_all
            self.add_all(inputs, op.attrs["rule"](read(inputs), read(op.results), [*map(self.total, op.results)]))
        else:
            raise NotImplementedError(
                f"the Python callback at {op.location} has no gradient; "
                "pass its argument through `ops.stop_gradient`, or write it with tensor operations"
            )

    def _primitive(self, primitive: p.Primitive, op: Op) -> None:
        replayed, cotangent = self.primal.as_replayed(op), self.cotangents.pop(op.result)
        for position, operand in enumerate(primitive.differentiable_operands(op)):
            if operand in self.active:
                self.add(operand, primitive.vjp(replayed, cotangent, position))

    def _active_captures(self, op: Op) -> list[Value]:
        captured = (value for region in op.regions for value in region.captures())
        return [value for value in dict.fromkeys(captured) if value in self.active]

    def _cond(self, op: Op) -> None:
        captures = self._active_captures(op)

        def backward(arm: Block) -> list[Value]:
            inner = _Sweep(self.active, Replay(self.primal))
            # The arm adds to the running totals, so that a sparse contribution stays sparse.
            inner.cotangents = {value: self.cotangents[value] for value in captures if value in self.cotangents}
            inner.primal.ops(arm.ops)
            inner.add_all(arm.results, map(self.cotangents.get, op.results))
            inner.ops(arm.ops)
            return [inner.total(value) for value in captures]

        totals = p.branch(
            self.primal.read(op.operands[0]), lambda: backward(op.regions[0]), lambda: backward(op.regions[1])
        )
        self.cotangents.update(zip(captures, totals, strict=True))

    def _loop(self, op: Op) -> None:
        (body,) = op.regions
        index, *carries = body.params
        end = 1 + len(carries)
        moving = [position for position, carry in enumerate(carries) if carry in self.active]
        captures = self._active_captures(op)
        rows = [
            (row, self.cotangents[stack])
            for row, stack in zip(body.results[end:], op.results[end:], strict=True)
            if stack in self.cotangents
        ]
        forward = self.primal.loops.get(op, op)
        tapes = {value: p.loop.stack(forward, self.primal.read(value)) for value in self._worth_taping(op)}
        trip_count = p.loop.trip_count(forward)

        def step(iteration: Value, totals: list[Value]) -> list[Value]:
            inner = _Sweep(self.active, Replay(self.primal))
            at = p.dim_value(trip_count - 1 - iteration.dim)
            inner.primal.bind([index, *tapes], [at, *(p.gather(tape, at) for tape in tapes.values())])
            inner.primal.ops(each for each in body.ops if not (each.results and each.results[0] in tapes))
            inner.cotangents = dict(zip(captures, totals[len(moving) :], strict=True))
            inner.add_all([body.results[1 + position] for position in moving], totals[: len(moving)])
            for row, stacked in rows:
                inner.add(row, p.gather(stacked, at))
            inner.ops(body.ops)
            return [inner.total(value) for value in [*(carries[position] for position in moving), *captures]]

        initials = [self.total(op.results[1 + position]) for position in moving]
        initials += (p.unordered(self.total(x)) if x.rank else self.total(x) for x in captures)
        finals = p.repeat(trip_count, initials, step)
        self.cotangents.update(zip(captures, finals[len(moving) :], strict=True))
        self.add_all([op.operands[2 + position] for position in moving], finals[: len(moving)])

    def _worth_taping(self, op: Op) -> list[Value]:
        (body,) = op.regions
        inner = {*body.params, *(result for each in body.ops for result in each.results)}
        read = {value for each in body.ops for value in each.uses()} | set(body.results)

        def has_one_shape(value: Value) -> bool:
            return inner.isdisjoint(values_in(value.shape))

        carries = body.params[1:]
        for carry in carries:
            if not has_one_shape(carry) and (carry in read or carry in self.active):
                raise NotImplementedError(
                    f"the loop at {op.location} has no gradient, because `{carry.name or 'a variable'}` changes its "
                    "shape from one iteration to the next; allocate it at its full size, and write into it"
                )
        costly = [each.result for each in body.ops if isinstance(each.operator, p.Contraction)]
        return [value for value in [*carries, *costly] if has_one_shape(value)]

    def _call(self, op: Op) -> None:
        wanted = tuple(position for position, operand in enumerate(op.operands) if operand in self.active)
        given = tuple(position for position, result in enumerate(op.results) if result in self.cotangents)
        callee, cotangents = op.attrs["callee"], [self.cotangents[op.results[position]] for position in given]
        sizes = [p.dim_value(cotangents[at].shape[axis]) for at, axis in _computed_sizes(callee, given)]
        arguments = [*self.primal.read_all(op.operands), *sizes, *cotangents]
        pullback = _pullback_function(callee, wanted, given)
        if op.operator is p.map_examples:
            mapped, size = op.attrs["mapped"], self.primal.dims(op.attrs["size"])
            has_axis = (*mapped, *[False] * len(sizes), *[True] * len(given))
            each = p.map_examples(pullback, arguments, size=size, mapped=has_axis)
            parts = [
                part if mapped[at] else p.reduce_sum(part, axes=(0,)) for at, part in zip(wanted, each, strict=True)
            ]
        else:
            parts = call_again(op)(pullback, arguments)
        self.add_all([op.operands[position] for position in wanted], parts)


class _FinalSweep(_Sweep):
    """Forgets each step once it has run, and adds a part's cotangent in place. So a loop over `x[t]` stays linear."""

    def __init__(self, active: set[Value]) -> None:
        super().__init__(active, Replay())
        # Nothing else has the memory of these values' totals.
        self._owned: set[Value] = set()

    def add(self, value: Value, part: Value | None) -> None:
        self._owned.discard(value)
        super().add(value, part)

    def _op(self, op: Op) -> None:
        if op.operator in (p.strided_slice, p.gather):
            return self._add_in_place(op)
        recorded = current_builder().block.ops
        start = len(recorded)
        super()._op(op)
        for result in (result for each in recorded[start:] for result in each.results):
            result.op = None
        del recorded[start:]

    def _add_in_place(self, op: Op) -> None:
        (x, *indices), part = op.operands, p.known_data(self.cotangents.pop(op.result))
        if x not in self._owned:
            self.cotangents[x] = Value(x.type, data=p.known_data(self.total(x)).copy())
            self._owned.add(x)
        total = p.known_data(self.cotangents[x])
        with np.errstate(all="ignore"):
            if op.operator is p.gather:
                p.scatter.update(total, part, *map(p.known_data, indices), **op.attrs, accumulate=True)
            else:
                p.write_slice.update(total, part, starts=op.attrs["starts"], steps=op.attrs["steps"], accumulate=True)


def _computed_sizes(callee: Function, given: tuple[int, ...]) -> list[tuple[int, int]]:
    """Returns each (result, axis from the end) of the `given` results whose size is neither fixed nor an argument."""
    shapes = [callee.body.results[position].shape for position in given]
    return [
        (at, axis - len(shape))
        for at, shape in enumerate(shapes)
        for axis, dim in enumerate(shape)
        if not isinstance(dim, int) and lone_symbol(dim) not in callee.body.params
    ]


def _pullback_function(callee: Function, wanted: tuple[int, ...], given: tuple[int, ...]) -> Function:
    """Derives the function that gives the cotangents of the `wanted` arguments.

    It takes the arguments, the computed sizes and the cotangents of the `given` results, and runs `callee` again.
    """
    body, primal = callee.body, Replay()
    variables, outputs = [body.params[position] for position in wanted], [body.results[position] for position in given]

    def signature() -> tuple[list[Value], list[Value]]:
        params = primal.fresh_params(body.params)
        shapes = [list(primal.type(output).shape) for output in outputs]
        for at, axis in _computed_sizes(callee, given):
            params.append(Value(p.INDEX, "size"))
            shapes[at][axis] = params[-1].dim
        cotangents = [Value(y.type.with_shape(shape), "cotangent") for y, shape in zip(outputs, shapes, strict=True)]
        return [*params, *cotangents], [Value(primal.type(variable)) for variable in variables]

    def fill(params: list[Value]) -> list[Value]:
        primal.ops(body.ops)
        sweep = _Sweep(differentiable(body.ops, variables, outputs), primal)
        sweep.add_all(outputs, params[-len(outputs) :])
        sweep.ops(body.ops)
        return [sweep.total(variable) for variable in variables]

    return derive(callee, ("vjp", wanted, given), f"{callee.name}_pullback", signature, fill)
