"""Finds the contraction in a sum of products of broadcast tensors, so that the outer product is never formed.

    g = a[:, :, None] * b[:, None, :]
    sum(g / scale[:, None, None], axis=0)        contract(a * (1 / scale[:, None]), b)
    sum(g * g, axis=(1, 2))                      sum(a * a, axis=1) * sum(b * b, axis=1)

The gradients of single examples are such products, and so is any einsum that is written with broadcasts. The factors
fall on two sides. An axis that only one side has is summed there, and one that both have is contracted.

The factors meet in another order, so a check of their magnitudes chooses between this and the plain sum at run time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mscc import primitives as p
from mscc.ir import DType, Entry, Op, Shape, Value, current_builder, product
from mscc.ir.dtypes import float32, float64
from mscc.ir.ranges import likely
from mscc.machine.cost import likely_bytes
from mscc.machine.target import Target
from mscc.passes.magnitudes import cannot_overflow, cannot_underflow, outweighs_underflow, sum_bound
from mscc.transforms.rewriter import Rewriter, rewrite

# Each side must be this many times smaller than the product, or a GEMM would fill no tile.
_MIN_SIDE = 4
_MAX_FACTORS = 8


def factorize_sums(unit: Entry, target: Target) -> bool:
    weighted = {op for op in unit.function.body.walk() if _weighted_operand(op, target) is not None}
    if weighted:
        rewrite(unit.function, _Expander(weighted, target))
    sums = {
        op: formula
        for op in unit.function.body.walk()
        if op.operator is p.reduce_sum
        and likely_bytes(op.operands[0]) >= target.l1_bytes // 2
        and (formula := _formula(op.operands[0], _MAX_FACTORS))
    }
    return rewrite(unit.function, _Factorizer(sums)) if sums else bool(weighted)


def _weighted_operand(op: Op, target: Target) -> int | None:
    """Returns the position of the outer product, in a contraction that is only a weighted sum of one."""
    if not isinstance(op.operator, p.Contraction) or any(x.dtype is not op.result.dtype for x in op.operands):
        return None
    form = op.operator.general_form(*(x.type for x in op.operands), **op.attrs)
    for position, x in enumerate(op.operands):
        other, own = op.operands[1 - position], form["subscripts"][position]
        is_covered = all(
            label in own or size == 1 for label, size in zip(form["subscripts"][1 - position], other.shape, strict=True)
        )
        if is_covered and not form["padding"] and likely_bytes(x) >= target.l1_bytes // 2:
            if any(each.operator is p.multiply for each in _formula(x, _MAX_FACTORS - 1)):
                return position
    return None


class _Expander(Rewriter):
    """Writes a weighted sum as the product and the sum that it is."""

    def __init__(self, weighted: set[Op], target: Target) -> None:
        super().__init__()
        self._weighted = weighted
        self._target = target

    def op(self, op: Op) -> Sequence[Value]:
        position = _weighted_operand(op, self._target) if op in self._weighted else None
        if position is None:
            return super().op(op)
        assert isinstance(op.operator, p.Contraction)
        subscripts = op.operator.general_form(*(x.type for x in op.operands), **op.attrs)["subscripts"]
        x, weights = self.read(op.operands[position]), self.read(op.operands[1 - position])
        own, other = subscripts[position], subscripts[1 - position]
        order = sorted(range(weights.rank), key=lambda axis: own.index(other[axis]) if other[axis] in own else -1)
        sizes = tuple(size if label in other else 1 for label, size in zip(own, x.shape, strict=True))
        spread = p.broadcast(p.reshape(p.permute(weights, axes=tuple(order)), shape=sizes), shape=x.shape)
        kept = [label for label in own if label in subscripts.result]
        total = p.reduce_sum(p.multiply(x, spread), axes=tuple(at for at, label in enumerate(own) if label not in kept))
        ordered = p.permute(total, axes=tuple(kept.index(label) for label in subscripts.result if label in kept))
        return [p.reshape(ordered, shape=self.type(op.result).shape)]


def _formula(x: Value, most: int) -> list[Op]:
    """Returns the operations that make `x` from at most so many broadcasts, by products, quotients and views alone."""
    op = x.op
    if op is None or not most or x.dtype not in (float32, float64):
        return []
    if op.operator is p.broadcast:
        return [op]
    is_widening = op.operator is p.cast and x.dtype is float64
    if not (is_widening or op.operator in (p.multiply, p.divide, p.negative, p.reshape, p.permute)):
        return []
    parts = [_formula(operand, most - len(op.operands) + 1) for operand in op.operands]
    formula = [*(each for part in parts for each in part), op]
    is_short = sum(each.operator is p.broadcast for each in formula) <= most
    has_plain_divisor = op.operator is not p.divide or sum(not isinstance(x.operator, p.View) for x in parts[1]) == 0
    return formula if all(parts) and is_short and has_plain_divisor else []


def _axes_of(x: Value) -> frozenset[int]:
    return frozenset(axis for axis, size in enumerate(x.shape) if size != 1)


def _summed_axes(shape: Shape, op: Op, dims: Callable[[Shape], Shape]) -> p.Axes | None:
    """Finds the axes that a sum takes of the same elements in a finer shape."""
    own, summed, position = dims(op.operands[0].shape), list[int](), 0
    for axis in range(len(own)):
        while position < len(shape) and product(shape[:position]) != product(own[: axis + 1]):
            summed += [position] if axis in op.attrs["axes"] else []
            position += 1
        if product(shape[:position]) != product(own[: axis + 1]):
            return None
    return tuple(summed)


@dataclass
class _Sum:
    """A sum over a product of factors that broadcast to `shape`."""

    sides: tuple[list[Value], list[Value]]
    shape: Shape
    summed: p.Axes

    def is_worthwhile(self) -> bool:
        first, second = (_axes_of(side[0]) for side in self.sides)
        is_split = first | second == {axis for axis, size in enumerate(self.shape) if size != 1}
        is_split &= all(_axes_of(factor) <= second for factor in self.sides[1])
        sizes = (likely(product(self.shape[axis] for axis in own)) for own in (first - second, second - first))
        return is_split and min(sizes) >= _MIN_SIDE

    def contracted(self, dtype: DType) -> Value:
        first, second = (_axes_of(side[0]) for side in self.sides)
        operands, labels = [], []
        for side, own, other in zip(self.sides, (first, second), (second, first), strict=True):
            x = functools.reduce(p.multiply, (p.broadcast(p.cast(x, dtype=dtype), shape=side[0].shape) for x in side))
            alone = tuple(axis for axis in self.summed if axis not in other)
            labels.append(tuple(sorted(own.difference(alone))))
            operands.append(
                p.reshape(p.reduce_sum(x, axes=alone), shape=tuple(self.shape[axis] for axis in labels[-1]))
            )
        kept = tuple(sorted((first | second).difference(self.summed)))
        subscripts, shape = p.Subscripts(labels[0], labels[1], kept), tuple(self.shape[axis] for axis in kept)
        return p.contract(*operands, subscripts=subscripts, padding=(), shape=shape)


class _Factorizer(Rewriter):
    def __init__(self, sums: dict[Op, list[Op]]) -> None:
        super().__init__()
        self._sums = sums

    def _factors(self, x: Value) -> list[Value]:
        """Emits tensors of the shape of `x` whose product it is. Each is a view of a broadcast."""
        op = x.op
        assert op is not None and isinstance(op.operator, p.Primitive)
        if op.operator is p.broadcast:
            return [self.read(x)]
        factors = self._factors(op.operands[0])
        if isinstance(op.operator, p.View):
            return [op.operator(factor, **self.attrs(op)) for factor in factors]
        if op.operator is p.negative:
            return [*factors, p.full(self.type(x), -1)]
        others = [factor for operand in op.operands[1:] for factor in self._factors(operand)]
        return [*factors, *(_inverse(factor) if op.operator is p.divide else factor for factor in others)]

    def _as_sum(self, op: Op) -> _Sum | None:
        factors = self._factors(op.operands[0])
        # A reshape that joins the axes of an outer product stays above its broadcasts.
        shape = max(((reshape.operands[0] if (reshape := x.made_by(p.reshape)) else x).shape for x in factors), key=len)
        broadcasts = [p.reshape(x, shape=shape).made_by(p.broadcast) for x in factors]
        summed = _summed_axes(shape, op, self.dims)
        if summed is None or not all(broadcasts):
            return None
        sources = sorted((x.operands[0] for x in broadcasts if x), key=lambda x: -likely(x.type.size))
        left = [x for x in sources if _axes_of(x) <= _axes_of(sources[0])]
        right = [x for x in sources if x not in left]
        found = _Sum((left, right), shape, summed)
        return found if right and found.is_worthwhile() else None

    def op(self, op: Op) -> Sequence[Value]:
        found = self._as_sum(op) if op in self._sums else None
        if found is None:
            return super().op(op)
        factors, formula = [*found.sides[0], *found.sides[1]], self._sums[op]
        dtype = float32 if any(each.result.dtype is float32 for each in formula) else float64
        bound = sum_bound(factors, product(found.shape[axis] for axis in found.summed))
        total = p.reshape(found.contracted(op.result.dtype), shape=self.dims(op.result.shape))
        is_safe = cannot_overflow(bound, dtype)

        def plain() -> list[Value]:
            return [p.reduce_sum(self._formed_again(formula), **op.attrs)]

        is_one_product = len(factors) == 2 and all(each.operator is not p.divide for each in formula)
        if not is_one_product or not set(found.summed) <= _axes_of(found.sides[0][0]) & _axes_of(found.sides[1][0]):
            is_large = outweighs_underflow(total, bound, dtype)
            (is_exact,) = p.branch(is_large, lambda: [is_large], lambda: [cannot_underflow(factors, dtype)])
            is_safe = p.logical_and(is_safe, is_exact)
        return p.branch(is_safe, lambda: [total], plain)

    def _formed_again(self, formula: list[Op]) -> Value:
        """Bypasses CSE, which would find the outer product ahead of the branch, and so keep it there."""
        copies: dict[Value, Value] = {}
        for op in dict.fromkeys(formula):
            operands = [copies.get(x) or self.read(x) for x in op.operands]
            result = Value(self.type(op.result), op.result.name)
            copies[op.result] = current_builder().append(op.operator, operands, self.attrs(op), [result]).result
        return copies[formula[-1].result]


def _inverse(x: Value) -> Value:
    """Inverts what lies under the views."""
    if x.op is not None and isinstance(x.op.operator, p.View):
        return x.op.operator(_inverse(x.op.operands[0]), **x.op.attrs)
    return p.divide(p.full(x.type, 1), x)
