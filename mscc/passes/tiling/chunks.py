"""Emits operations for one chunk of an axis. Tiles and running reductions both build on this."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from mscc import primitives as p
from mscc.ir import Dim, Op, Value
from mscc.ir.dims import exact_quotient
from mscc.ir.ranges import is_multiple
from mscc.machine.cost import index_map_of
from mscc.machine.target import Target
from mscc.passes.rematerialize import inflating_formula
from mscc.transforms.rewriter import Rewriter


def cuts_of(op: Op) -> Iterator[p.Cut]:
    mapping = index_map_of(op)
    return mapping.cuts() if mapping is not None and op.result.type.size != 0 else iter(())


def cut_along(op: Op, axis: int) -> p.Cut | None:
    """Returns the cut that gives chunks of this axis of the result."""
    return next((cut for cut in cuts_of(op) if cut.result == axis), None)


def extents_of(op: Op, cut: p.Cut) -> list[Dim]:
    pairs = zip((*op.operands, op.result), (*cut.operands, cut.result), strict=True)
    return [x.shape[axis] for x, axis in pairs if axis is not None]


def chunk_size(units: Dim, most: Dim, index: Dim) -> Dim:
    """Emits the size of one chunk. Only the last may be short."""
    if isinstance(most, int) and is_multiple(units, most):
        return most
    return p.as_dim(p.maximum(p.minimum(p.dim_value(most), p.dim_value(units - index * most)), p.dim_value(0)))


class Chunker(Rewriter):
    """Every axis that is cut is a multiple of `units` long. A chunk has `size` of those units, from `start`."""

    def __init__(self, units: Dim, target: Target) -> None:
        super().__init__()
        self.units = units
        self.start: Dim = 0
        self.size: Dim = 0
        self.chunks: dict[Value, Value] = {}
        self._target = target

    def scaled(self, units: Dim, value: Value, axis: int) -> Dim:
        """Converts a number of units to elements along an axis."""
        scaled: Dim = units * self.dims(exact_quotient(value.shape[axis], self.units))
        return scaled

    def chunk(self, value: Value, axis: int | None, formula: Collection[Op] = ()) -> Value:
        """Returns a chunk of a value, or all of it. A view or a cheap formula is taken of its sources' chunks."""
        if axis is None:
            return self.read(value)
        if value in self.chunks:
            return self.chunks[value]
        op = value.op
        if op is not None and isinstance(op.operator, p.Elementwise) and op not in formula:
            formula = inflating_formula(value, self._target)
        if op is not None and (isinstance(op.operator, p.View) or op in formula) and (cut := cut_along(op, axis)):
            if all(exact_quotient(extent, self.units) is not None for extent in extents_of(op, cut)):
                return self.apply(
                    op, cut, [self.chunk(x, at, formula) for x, at in zip(op.operands, cut.operands, strict=True)]
                )
        start, size = (self.scaled(units, value, axis) for units in (self.start, self.size))
        return p.slice_axis(self.read(value), axis, start, size)

    def operands(self, op: Op, cut: p.Cut) -> list[Value]:
        return [self.chunk(x, axis) for x, axis in zip(op.operands, cut.operands, strict=True)]

    def apply(self, op: Op, cut: p.Cut, operands: list[Value]) -> Value:
        assert isinstance(op.operator, p.Primitive)
        attrs = self.attrs(op)
        if cut.result is not None:
            attrs = op.operator.resized_attrs(attrs, cut.result, self.scaled(self.size, op.result, cut.result))
        result = op.operator(*operands, **attrs)
        result.name = result.name or op.result.name
        return result
