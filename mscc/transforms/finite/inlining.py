"""Inlines calls, and makes a loop of each map over examples, so that a check sees all that surrounds it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mscc import primitives as p
from mscc.ir import Function, Op, Value, current_builder
from mscc.ir.scopes import Examples
from mscc.transforms.rewriter import Rewriter, rewrite


def inlined(function: Function) -> Function:
    """Returns a copy whose only calls are those of recursive functions."""
    rewrite(copy := Function(function.name, function.body), _Inliner())
    return copy


def _is_recursive(function: Function) -> bool:
    return any(function in op.attrs["callee"].reachable() for op in function.body.walk() if "callee" in op.attrs)


def _inline(callee: Function, operands: Sequence[Value]) -> list[Value]:
    inliner = _Inliner()
    inliner.bind(callee.body.params, operands)
    return inliner.inline(callee.body)


class _Inliner(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        return self.read_all(p.custom_gradient.split(op)[1]) if op.operator is p.custom_gradient else super().op(op)

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        source, operands = op.attrs["callee"], self.read_all(op.operands)
        if op.operator is not p.map_examples:
            return super().call(op) if _is_recursive(source) else _inline(source, operands)

        def example(index: Value, carries: list[Value]) -> list[Value]:
            pairs = zip(operands, op.attrs["mapped"], strict=True)
            return _inline(source, [p.gather(x, index) if has_axis else x for x, has_axis in pairs])

        place = op.location
        with current_builder().at(replace(place, scope=Examples(place.scope)) if place and place.scope else place):
            return p.repeat(self.dims(op.attrs["size"]), [], example)
