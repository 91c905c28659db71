"""Layout propagation: an operation on a transposed tensor is done in memory order, and its result is transposed.

    relu(permute(x) + bias)        permute(relu(x + permute(bias)))

A convolution transposes its input to channels-last, and its result back. Once the second transpose has moved past
the norms, activations, sums, pads, pools and resizes that follow, it meets the next convolution's first, and both
vanish.
"""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Op, Shape, Value
from mscc.ir.ranges import likely
from mscc.transforms.rewriter import Rewriter

# A transpose of fewer axes is left to the GEMM, which reads any strides.
_MIN_RANK = 3
# A resize gathers whole pixels of at least so many channels.
_MIN_PIXEL = 8


class LayoutPropagation(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._chosen: set[Value] = set()

    def keep_layout_of(self, x: Value) -> Value:
        """Says that what follows `x` should run in the order in which `x` was computed."""
        transpose = x.made_by(p.permute)
        self._chosen.add(transpose.operands[0] if transpose else x)
        return x

    def _transpose_of(self, x: Value) -> Op | None:
        """Finds a transpose that a contraction made. Any other is there because what follows wants that order."""
        transpose = x.made_by(p.permute)
        if transpose is None or x.rank < _MIN_RANK:
            return None
        return transpose if self._is_contracted(transpose.operands[0]) else None

    def _is_contracted(self, x: Value, *, may_have_bias: bool = True) -> bool:
        while x not in self._chosen and (op := x.made_by(p.reshape)):
            x = op.operands[0]
        if may_have_bias and x not in self._chosen and (op := x.made_by(p.add)):
            return any(self._is_contracted(each, may_have_bias=False) for each in op.operands)
        return x in self._chosen or bool(x.made_by(p.matmul))

    def op(self, op: Op) -> Sequence[Value]:
        operator, operands = op.operator, self.read_all(op.operands)
        transpose = next(filter(None, map(self._transpose_of, operands)), None)
        if transpose is None or not isinstance(operator, p.Primitive):
            return super().op(op)
        if operator.updates_in_place and not (self._transpose_of(operands[0]) or _is_fresh(operands[0])):
            return super().op(op)
        attrs, order = self.attrs(op), p.inverse_permutation(transpose.attrs["axes"])
        if operator is p.reshape and (moved := _reshaped_in_order(transpose, attrs["shape"])) is not None:
            return [self.keep_layout_of(moved)]
        if operator is p.gather and len(operands) == 2 and operands[1].rank == 1:
            source = transpose.operands[0]
            if likely(source.shape[-1]) >= _MIN_PIXEL:
                result = p.gather(source, operands[1], **operator.permuted_attrs(attrs, order))
                self._chosen.add(result)
                return [p.permute(result, **transpose.attrs)]
        mapping = operator.index_map(*(x.type for x in operands), **attrs) if operator.takes_any_layout else None
        if mapping is None or not set(mapping.reduced).isdisjoint(mapping.whole):
            return super().op(op)
        result = operator(*(p.permute(x, axes=order) for x in operands), **operator.permuted_attrs(attrs, order))
        # A loop that the operands lack stays next to the one before it.
        places = {mapping.operands[0][axis]: place for place, axis in enumerate(order)}
        for before, label in zip(mapping.result, mapping.result[1:], strict=False):
            places.setdefault(label, places[before])
        computed = sorted(range(result.rank), key=lambda axis: places[mapping.result[axis]])
        self._chosen.add(result)
        return [p.permute(result, axes=p.inverse_permutation(computed))]


def _is_fresh(x: Value) -> bool:
    """Tells whether a tensor can be made in any order. State, such as a cache, keeps its own when a part is written."""
    while x.op is not None and x.op.operator in (p.reshape, p.permute, p.strided_slice, p.write_slice, p.scatter):
        x = x.op.operands[0]
    return x.op is not None and isinstance(x.op.operator, p.Primitive)


def _reshaped_in_order(transpose: Op, shape: Shape) -> Value | None:
    """Reshapes first and transposes after, where a reshape only splits axes or joins neighbours in memory."""
    (source,) = transpose.operands
    layout = p.permute.restride(p.Strided.dense(source.shape), **transpose.attrs)
    seen = p.reshape.restride(layout, shape=shape)
    if seen is None or len(shape) < _MIN_RANK or min(likely(shape)) <= 0:
        return None
    order = sorted(range(len(shape)), key=lambda axis: (shape[axis] != 1, -likely(seen.strides[axis])))
    dense = p.Strided.dense(tuple(shape[axis] for axis in order))
    if any(shape[axis] != 1 and seen.strides[axis] != own for axis, own in zip(order, dense.strides, strict=True)):
        return None
    return p.permute(p.reshape(source, shape=dense.shape), axes=p.inverse_permutation(order))
