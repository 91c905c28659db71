"""Moves checks on sizes as early as they can go, and then writes sizes that were checked to be equal alike.

    s = a @ transpose(b)                  require(m == n)
    require(m == n)                       s = a @ transpose(reshape(b, [n, 16]))
    s + bias                              s + bias

A check has an effect, so nothing fuses or tiles across it; and two sizes that are written differently are two axes to
every other pass.
"""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Block, Dim, Entry, Op, Value
from mscc.ir.dims import lone_symbol
from mscc.ir.nodes import values_in
from mscc.machine.target import Target
from mscc.transforms.rewriter import Rewriter, conform, rewrite


def hoist_size_checks(unit: Entry, target: Target) -> bool:
    changed = False
    for block in unit.function.body.blocks():
        if any(map(is_check, block.ops)):
            before, block.ops = block.ops, _hoisted(block)
            changed |= block.ops != before
    equations = {op: found for op in unit.function.body.ops if is_check(op) and (found := _equation(op))}
    return rewrite(unit.function, _Unifier(equations, unit.function.body)) if equations else changed


def is_check(op: Op) -> bool:
    """Tells whether all that it does is to raise an error unless its condition holds."""
    if op.operator is not p.cond or op.results or op.regions[0].ops or not op.regions[1].ops:
        return False
    *others, last = op.regions[1].ops
    return last.operator is p.fail and all(map(_is_scalar_arithmetic, others))


def _is_scalar_arithmetic(op: Op) -> bool:
    return (isinstance(op.operator, p.Elementwise) or op.operator is p.constant) and not op.result.rank


def _hoisted(block: Block) -> list[Op]:
    """Puts each check, with the arithmetic that it needs, right after the last operation that could fail or not end."""
    done: list[Op] = []
    # The operations since then, which do nothing but compute.
    pure: dict[Op, None] = {}
    for op in block.ops:
        needed = _arithmetic_for(op, pure) if is_check(op) else None
        if needed is not None:
            done += [*sorted(needed, key=lambda each: each.result.serial), op]
            for each in needed:
                del pure[each]
        elif isinstance(op.operator, p.Primitive) and not (op.effectful or op.operator.may_fail):
            pure[op] = None
        else:
            done += [*pure, op]
            pure = {}
    return [*done, *pure]


def _arithmetic_for(check: Op, pure: dict[Op, None]) -> set[Op] | None:
    """Returns the operations among `pure` that a check depends on, unless one of them reads a tensor."""
    needed: set[Op] = set()
    pending = list(check.uses())
    while pending:
        op = pending.pop().op
        if op is not None and op in pure and op not in needed:
            if not _is_scalar_arithmetic(op):
                return None
            needed.add(op)
            pending += op.uses()
    return needed


def _equation(check: Op) -> tuple[Value, Dim] | None:
    """Returns the symbol that a check equates with a size of older symbols, and that size."""
    equal = check.operands[0].made_by(p.equal)
    if equal is None or equal.operands[0].type != p.INDEX:
        return None
    for one, other in (equal.operands, equal.operands[::-1]):
        symbol, size = lone_symbol(p.as_dim(one)), p.as_dim(other)
        if isinstance(symbol, Value) and all(each.serial < symbol.serial for each in values_in(size)):
            return symbol, size
    return None


class _Unifier(Rewriter):
    def __init__(self, equations: dict[Op, tuple[Value, Dim]], body: Block) -> None:
        super().__init__()
        self._equations = equations
        self._outermost = [*body.params, *(result for op in body.ops for result in op.results)]

    def op(self, op: Op) -> Sequence[Value]:
        results = super().op(op)
        if op in self._equations:
            symbol, size = self._equations[op]
            self.values[symbol] = p.dim_value(self.dims(size))
            for value in self._outermost:
                if value in self.values and not value.type.is_static:
                    self.values[value] = conform(self.values[value], self.type(value))
        return results
