"""Computes a tensor with a tiny last axis, such as points in space, as one tensor for each of its components.

    d = x[:, None] - x[None]              dx, dy, dz = ...
    (d * f(sum(d * d, -1))).sum(1)        s = f(dx * dx + dy * dy + dz * dz); stack(sum(dx * s, 1), ...)

This is the change from an array of structures to a structure of arrays. It is made where the program takes the
components apart anyway, or reduces the axis before them, since fusion could then only store the whole tensor.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from mscc import primitives as p
from mscc.ir import Block, Entry, Op, Value
from mscc.ir.ranges import likely
from mscc.machine.target import Target
from mscc.transforms.rewriter import Rewriter, rewrite

_MAX_COMPONENTS = 4
# Fewer points do not repay the code for each component.
_MIN_POINTS = 256
# A source whose elements are each read this often repays a copy in which its components are contiguous.
_MIN_REUSE = 8


def split_components(unit: Entry, target: Target) -> bool:
    split, readers = set[Value](), set[Op]()
    for block in unit.function.body.blocks():
        _choose(block, split, readers)
    return bool(readers) and rewrite(unit.function, _Splitter(split, readers))


def _has_components(x: Value) -> bool:
    count = x.shape[-1] if x.rank > 1 else 0
    return isinstance(count, int) and 1 < count <= _MAX_COMPONENTS and likely(x.type.size) >= count * _MIN_POINTS


def _takes_apart(op: Op) -> bool:
    """Tells whether an operation does better with its operand in components."""
    last = op.operands[0].rank - 1
    if op.operator is p.strided_slice:
        return op.result.shape[-1] == 1 and isinstance(op.attrs["starts"][-1], int)
    return isinstance(op.operator, p.Reduction) and last - 1 in op.attrs["axes"] and last not in op.attrs["axes"]


def _sums_components(op: Op) -> bool:
    return isinstance(op.operator, p.Reduction) and op.attrs["axes"] == (op.operands[0].rank - 1,)


def _keeps_components(op: Op) -> bool:
    if op.operator in (p.reshape, p.broadcast) and op.operands[0].rank > 0:
        return op.operands[0].shape[-1] == op.result.shape[-1] or op.operator is p.broadcast
    if op.operator is p.concat:
        return bool(op.attrs["axis"] == op.result.rank - 1) and all(isinstance(x.shape[-1], int) for x in op.operands)
    return isinstance(op.operator, p.Elementwise)


def _choose(block: Block, split: set[Value], chosen: set[Op]) -> None:
    """Adds the values that need never be whole, and the operations that read their components."""
    whole, inner = set(block.results), list[Op]()
    readers: dict[Value, list[Op]] = {}
    for op in reversed(block.ops):
        is_inner = len(op.results) == 1 and _has_components(op.result) and op.result not in whole
        if is_inner and _keeps_components(op):
            inner.append(op)
        elif not (op.operands and _has_components(op.operands[0]) and (_takes_apart(op) or _sums_components(op))):
            whole.update(op.uses())
            continue
        for operand in op.operands:
            readers.setdefault(operand, []).append(op)
    # A connected part is split as a whole, if one of its readers gains.
    made = {op.result for op in inner}
    pending = [op for ops in readers.values() for op in ops if op.result not in made and _takes_apart(op)]
    pending = [op for op in pending if op.operator is not p.strided_slice or op.operands[0] in made]
    while pending:
        op = pending.pop()
        if op.result not in made:
            chosen.add(op)
        for x in (*op.operands, op.result):
            if x in made and x not in split and x.op is not None:
                split.add(x)
                pending += [x.op, *readers.get(x, ())]


class _Splitter(Rewriter):
    """Leaves the whole tensors in place too, for dead code elimination to remove."""

    def __init__(self, split: set[Value], readers: set[Op]) -> None:
        super().__init__()
        self._split = split
        self._readers = readers
        self._parts: dict[Value, list[Value]] = {}

    def op(self, op: Op) -> Sequence[Value]:
        if op in self._readers:
            return [self._joined(op, self._components(op.operands[0]))]
        if not self._split.isdisjoint(op.results):
            self._parts[op.result] = self._each(op)
        return super().op(op)

    def _components(self, x: Value) -> list[Value]:
        """Each keeps a last axis of size 1."""
        if x in self._parts:
            return self._parts[x]
        if op := x.made_by(p.broadcast):
            return self._each(op)
        count = x.shape[-1]
        assert isinstance(count, int)
        return [p.slice_axis(self.read(x), x.rank - 1, at, 1) for at in range(count)]

    def _each(self, op: Op) -> list[Value]:
        assert isinstance(op.operator, p.Primitive)
        source, count, attrs = op.operands[0], op.result.shape[-1], self.attrs(op)
        assert isinstance(count, int)
        parts = [self._components(x) for x in op.operands]
        if op.operator is p.concat:
            return [part for each in parts for part in each]
        if op.operator is p.broadcast and source.shape[-1] == 1:
            parts = [parts[0] * count]
        elif op.operator is p.broadcast and source not in self._parts and source.shape[-2] != 1:
            if _MIN_REUSE * likely(source.type.size) <= likely(op.result.type.size):
                parts = [_planes(self.read(source), count)]
        attrs = op.operator.resized_attrs(attrs, op.result.rank - 1, 1)
        return [op.operator(*operands, **attrs) for operands in zip(*parts, strict=True)]

    def _joined(self, op: Op, parts: list[Value]) -> Value:
        operator, attrs, shape = op.operator, self.attrs(op), self.type(op.result).shape
        if not isinstance(operator, p.Reduction):
            *starts, at = attrs["starts"]
            return p.strided_slice(parts[at], **attrs | {"starts": (*starts, 0)})
        if _sums_components(op):
            start = p.full(parts[0].type, operator.start(op.result.dtype))
            return p.reshape(reduce(operator.combine, parts, start), shape=shape)
        return p.concat(*(operator(part, **attrs) for part in parts), axis=op.result.rank - 1)


def _planes(x: Value, count: int) -> list[Value]:
    # No strides express this reshape, so it is a copy.
    flat, shape = p.reshape(p.move_axis(x, x.rank - 1, 0), shape=(x.type.size,)), (*x.shape[:-1], 1)
    size = x.type.with_shape(shape).size
    return [p.reshape(p.slice_axis(flat, 0, at * size, size), shape=shape) for at in range(count)]
