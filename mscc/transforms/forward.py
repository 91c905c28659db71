"""Implements forward-mode differentiation.

As in reverse mode, the original operations stay where they are. A branch or a loop is run a second time, with
the tangents alongside; where nothing needs the first run's results, that one is dead code.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mscc import primitives as p
from mscc.ir import Block, Function, Op, Value, current_builder
from mscc.ir.nodes import values_in
from mscc.ir.scopes import derivative_at
from mscc.transforms.dataflow import differentiable
from mscc.transforms.rewriter import Replay, call_again, conform, derive


def push_forward(
    ops: Sequence[Op], variables: Sequence[Value], tangents: Sequence[Value], outputs: Sequence[Value]
) -> list[Value]:
    """Emits the tangents of `outputs` from those of `variables`. `ops` connect the two, and have been emitted."""
    sweep = _Sweep(differentiable(ops, variables, outputs), Replay(), {})
    sweep.set_all(variables, tangents)
    sweep.ops(ops, replays=False)
    return sweep.totals(outputs)


class _Sweep:
    """Sweeps forward over one block. Tangents are keyed by the original values; `primal` finds their contents."""

    def __init__(self, active: set[Value], primal: Replay, tangents: dict[Value, Value]) -> None:
        self.active = active
        self.primal = primal
        self.tangents = tangents

    def set_all(self, values: Iterable[Value], tangents: Iterable[Value | None]) -> None:
        for value, tangent in zip(values, tangents, strict=True):
            if tangent is not None and value in self.active:
                self.tangents[value] = conform(tangent, self.primal.type(value))

    def totals(self, values: Iterable[Value]) -> list[Value]:
        return [p.or_zeros(self.tangents.get(value), self.primal.type(value)) for value in values]

    def _inner(self) -> _Sweep:
        return _Sweep(self.active, Replay(self.primal), dict(self.tangents))

    def ops(self, ops: Sequence[Op], *, replays: bool = True) -> None:
        builder = current_builder()
        with builder.at(builder.location):
            for op in ops:
                builder.location = derivative_at(op.location, is_reverse=False)
                wanted = [position for position, result in enumerate(op.results) if result in self.active]
                if replays and not (wanted and op.regions):
                    self.primal.ops([op])
                if not wanted:
                    continue
                primals, tangents = self._op(op, wanted)
                if replays and op.regions:
                    self.primal.bind(op.results, primals)
                self.set_all([op.results[position] for position in wanted], tangents)

    def _op(self, op: Op, wanted: list[int]) -> tuple[Sequence[Value], Sequence[Value | None]]:
        """Returns the results, if they were computed again, and the tangents of those that are `wanted`."""
        if isinstance(op.operator, p.Primitive):
            tangents = [self.tangents.get(operand) for operand in op.operator.differentiable_operands(op)]
            is_zero = all(tangent is None for tangent in tangents)
            return (), [None if is_zero else op.operator.jvp(self.primal.as_replayed(op), tangents)]
        if op.operator is p.cond:
            return self._cond(op, wanted)
        if op.operator is p.loop:
            return self._loop(op, wanted)
        if isinstance(op.operator, p.Call):
            return (), self._call(op, tuple(wanted))
        if op.operator is p.custom_gradient:
            outputs = p.custom_gradient.split(op)[1]
            return (), [self.tangents.get(outputs[position]) for position in wanted]
        raise NotImplementedError(
            f"the Python callback at {op.location} has no derivative; "
            "pass its argument through `ops.stop_gradient`, or write it with tensor operations"
        )

    def _cond(self, op: Op, wanted: list[int]) -> tuple[list[Value], list[Value]]:
        def both(arm: Block) -> list[Value]:
            inner = self._inner()
            inner.ops(arm.ops)
            return [*inner.primal.read_all(arm.results), *inner.totals(arm.results[position] for position in wanted)]

        results = p.branch(self.primal.read(op.operands[0]), lambda: both(op.regions[0]), lambda: both(op.regions[1]))
        return results[: len(op.results)], results[len(op.results) :]

    def _loop(self, op: Op, wanted: list[int]) -> tuple[list[Value], list[Value]]:
        (body,), inner = op.regions, self._inner()
        end = len(body.params)
        moving = [position for position in range(1, end) if body.params[position] in self.active]
        stacked = [position for position in wanted if position >= end]
        block = Block(inner.primal.fresh_params(body.params))
        block.params += [Value(block.params[position].type) for position in moving]
        with current_builder().inside(block):
            inner.set_all([body.params[position] for position in moving], block.params[end:])
            inner.ops(body.ops)
            primals = inner.primal.read_all(body.results)
            carried, rows = (inner.totals(body.results[at] for at in chosen) for chosen in (moving, stacked))
            block.results = [*primals[:end], *carried, *primals[end:], *rows]
        limit, proceed, *initials = self.primal.read_all(op.operands)
        initials += self.totals(op.operands[1 + position] for position in moving)
        results = p.loop(limit, proceed, initials, block).results
        first_stack, first_new = end + len(moving), len(op.results) + len(moving)
        tangents = dict(zip([*moving, *stacked], [*results[end:first_stack], *results[first_new:]], strict=True))
        return [*results[:end], *results[first_stack:first_new]], [tangents[position] for position in wanted]

    def _call(self, op: Op, wanted: tuple[int, ...]) -> list[Value]:
        given = tuple(position for position, operand in enumerate(op.operands) if operand in self.tangents)
        function = _pushforward_function(op.attrs["callee"], given, wanted)
        arguments = [*self.primal.read_all(op.operands), *(self.tangents[op.operands[at]] for at in given)]
        if op.operator is not p.map_examples:
            return call_again(op)(function, arguments)
        mapped = op.attrs["mapped"]
        size = self.primal.dims(op.attrs["size"])
        return p.map_examples(function, arguments, size=size, mapped=(*mapped, *(mapped[at] for at in given)))


def _pushforward_function(callee: Function, given: tuple[int, ...], wanted: tuple[int, ...]) -> Function:
    """Derives the function from the arguments and the `given` ones' tangents to the `wanted` results' tangents."""
    body, primal = callee.body, Replay()
    variables, outputs = [body.params[at] for at in given], [body.results[at] for at in wanted]
    sizes = {size for output in outputs for size in values_in(output.shape)}
    # An eager call reads the sizes off its results.
    if not (current_builder().evaluates or sizes <= set(body.params)):
        raise NotImplementedError(
            f"a result of `{callee.name}` has a size that depends on data, so its derivative cannot be taken "
            "across the call; return a fixed size"
        )

    def signature() -> tuple[list[Value], list[Value]]:
        params = primal.fresh_params(body.params)
        tangents = [Value(primal.type(variable), "tangent") for variable in variables]
        return [*params, *tangents], [Value(primal.type(output)) for output in outputs]

    def fill(params: list[Value]) -> list[Value]:
        sweep = _Sweep(differentiable(body.ops, variables, outputs), primal, {})
        sweep.set_all(variables, params[len(body.params) :])
        sweep.ops(body.ops)
        return sweep.totals(outputs)

    return derive(callee, ("jvp", given, wanted), f"{callee.name}_pushforward", signature, fill)
