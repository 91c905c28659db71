"""Rebuilds a function without the markers that only transforms need, so that CSE works across them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from mscc import primitives as p
from mscc.ir import Block, Function, Op, Value, current_builder, symbols_of
from mscc.passes.size_checks import is_check
from mscc.transforms.rewriter import Rewriter, copy_function


def simplified_copies(functions: Sequence[Function], unexpanded: Collection[p.Composed] = ()) -> list[Function]:
    """Copies functions and all that they call. The copies share the callees that the originals share."""
    key = object()
    try:
        return [copy_function(function, key, Simplifier(key, unexpanded)) for function in functions]
    finally:
        for each in (callee for function in functions for callee in function.reachable()):
            each.derived.pop(key, None)


class Simplifier(Rewriter):
    def __init__(self, key: object = None, unexpanded: Collection[p.Composed] = ()) -> None:
        """With a `key`, it copies the callees too."""
        super().__init__()
        self._key = key
        self._unexpanded = unexpanded

    def op(self, op: Op) -> Sequence[Value]:
        if op.operator in (p.identity, p.overwrite, p.stop_gradient, p.custom_gradient):
            return self.read_all(op.operands[len(op.operands) - len(op.results) :])
        if isinstance(op.operator, p.Composed) and op.operator not in self._unexpanded:
            with current_builder().inside(expansion := Block()):
                expansion.results = [op.operator.expand(*self.read_all(op.operands), **self.attrs(op))]
            return self.inline(expansion)
        return super().op(op)

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        if self._key:
            callee = copy_function(op.attrs["callee"], self._key, Simplifier(self._key, self._unexpanded))
        return super().call(op, callee)

    def cond(self, op: Op) -> Sequence[Value]:
        """A result that both arms take from outside needs no branch, and a check that has passed needs no repeat."""
        condition = self.read(op.operands[0])
        if condition.data is not None:
            return super().cond(op)
        if is_check(op):
            builder, passed = current_builder(), (is_check, condition)
            if builder.find_equal(passed):
                return []
            builder.block.expressions[passed] = op
        if_true, if_false = map(self.region, op.regions)
        inner = {result for arm in (if_true, if_false) for each in arm.ops for result in each.results}
        results = p.cond(condition, if_true, if_false)
        for position, (first, second) in enumerate(
            zip(if_true.results[: len(results)], if_false.results, strict=False)
        ):
            if first is second and first not in inner:
                results[position] = first
        return results

    def loop(self, op: Op) -> Sequence[Value]:
        """A carry that never changes is its initial value, and equal stacks are one."""
        (body,), (limit, proceed, *initials) = op.regions, self.read_all(op.operands)
        end = len(body.params)
        copy = Block(self.fresh_params(body.params))
        # A carry that is another's size stays, since the two must agree on every path.
        sizes = set(symbols_of(tuple(param.shape for param in body.params)))
        fixed = {
            position: initials[position - 1]
            for position in range(1, end)
            if (carry := body.params[position]) is body.results[position]
            and carry.type.is_static
            and carry not in sizes
        }
        self.values.update((body.params[position], initial) for position, initial in fixed.items())
        with current_builder().inside(copy):
            copy.results = self.inline(body)
        rows = copy.results[end:]
        results = p.loop(limit, proceed, initials, copy).results
        first_stack: dict[Value, Value] = {}
        stacks = [first_stack.setdefault(row, stack) for row, stack in zip(rows, results[end:], strict=True)]
        return [*(fixed.get(position, results[position]) for position in range(end)), *stacks]
