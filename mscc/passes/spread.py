"""Rewrites the products and reductions that would keep only a few of a GPU's thousands of threads busy."""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Device, Dim, Function, Op, Value, product
from mscc.transforms.rewriter import Rewriter, copy_function

# A product with no more rows, or columns, than this is bound by memory, and would waste most of a tile.
_THIN = 2
# About as many blocks as a large GPU runs at once.
_BLOCKS = 256
_TILE = 32 * 32
# A part of a product's depth, or of a row, is no shorter than this.
_MIN_DEPTH, _MIN_ROW = 256, 4096


def spread_work(function: Function) -> Function:
    return copy_function(function, (key := object()), _Spreader(key))


def _parts(length: Dim, least: int, blocks: Dim) -> int:
    """Into how many equal parts to cut `length`, when there is work for `blocks` now."""
    if not (isinstance(length, int) and isinstance(blocks, int)):
        return 1
    most = min(length // least, _BLOCKS // max(blocks, 1))
    return next((parts for parts in range(most, 3, -1) if length % parts == 0), 1)


def _split(x: Value, axis: int, parts: int) -> Value:
    size = x.shape[axis]
    assert isinstance(size, int)
    return p.reshape(x, shape=(*x.shape[:axis], parts, size // parts, *x.shape[axis + 1 :]))


class _Spreader(Rewriter):
    def __init__(self, key: object) -> None:
        super().__init__()
        self._key = key

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        return super().call(op, copy_function(op.attrs["callee"], self._key, _Spreader(self._key)))

    def op(self, op: Op) -> Sequence[Value]:
        if op.device is not Device.CPU and op.operator is p.matmul:
            return [_product(*self.read_all(op.operands))]
        if op.device is not Device.CPU and isinstance(op.operator, p.Reduction):
            return [_reduction(op.operator, self.read(op.operands[0]), op.attrs["axes"])]
        return super().op(op)


def _product(a: Value, b: Value) -> Value:
    if any(isinstance(size, int) and size <= _THIN for size in (a.shape[-2], b.shape[-1])):
        return p.matmul.as_sum(a, b)
    outputs, lead = product((*a.shape[:-1], b.shape[-1])), a.rank - 2
    parts = _parts(a.shape[-1], _MIN_DEPTH, -(-outputs // _TILE) if isinstance(outputs, int) else outputs)
    if parts == 1:
        return p.matmul(a, b)
    partial = p.matmul(
        p.move_axis(_split(a, lead + 1, parts), lead + 1, 0), p.move_axis(_split(b, lead, parts), lead, 0)
    )
    return p.reduce_sum(partial, axes=(0,))


def _reduction(reduction: p.Reduction, x: Value, axes: p.Axes) -> Value:
    """A row has one block, so a few long rows become many short ones."""
    last = x.rank - 1
    rows = product(x.shape[:-1])
    may_split = axes == (last,) and rows != 1 and not reduction.is_ordered(x.dtype)
    parts = _parts(x.shape[-1], _MIN_ROW, rows) if may_split else 1
    return reduction(x if parts == 1 else reduction(_split(x, last, parts), axes=(last + 1,)), axes=axes)
