"""Layout assignment: an operation on transposed tensors is done in their own order, and its result transposed.

    relu(permute(x) + bias)        permute(relu(x + permute(bias)))

A convolution transposes its input to channels-last, and its result back. Once the second transpose has moved past
the norms, activations, sums, pads and pools that follow, it meets the next convolution's first, and both vanish.
"""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Function, Op, Value
from mscc.transforms.rewriter import Rewriter, copy_function

# With fewer axes, a transpose is a matrix product's business, which reads any strides.
_MIN_RANK = 3


def assign_layouts(function: Function) -> Function:
    return copy_function(function, (key := object()), _Layouts(key))


class _Layouts(Rewriter):
    def __init__(self, key: object) -> None:
        super().__init__()
        self._key = key
        self._moved_past: set[Value] = set()

    def _is_from_product(self, x: Value) -> bool:
        """Any other transpose is there because what follows wants that order."""
        while op := x.made_by(p.reshape):
            x = op.operands[0]
        return x in self._moved_past or x.made_by(p.matmul) is not None

    def _order_of(self, operands: Sequence[Value]) -> p.Axes | None:
        transposes = [op for x in operands if (op := x.made_by(p.permute)) and x.rank >= _MIN_RANK]
        return next((op.attrs["axes"] for op in transposes if self._is_from_product(op.operands[0])), None)

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        return super().call(op, copy_function(op.attrs["callee"], self._key, _Layouts(self._key)))

    def op(self, op: Op) -> Sequence[Value]:
        operator = op.operator
        if not (isinstance(operator, p.Elementwise | p.Reduction) or operator in _WITH_AXES):
            return super().op(op)
        assert isinstance(operator, p.Primitive)
        operands, attrs = self.read_all(op.operands), self.attrs(op)
        is_ordered = isinstance(operator, p.Reduction) and operator.is_ordered(op.result.dtype)
        if is_ordered or (order := self._order_of(operands)) is None:
            return super().op(op)
        back = p.inverse_permutation(order)
        if isinstance(operator, p.Reduction):
            kept = [order[axis] for axis in range(len(order)) if axis not in attrs["axes"]]
            attrs["axes"] = tuple(sorted(order[axis] for axis in attrs["axes"]))
            order = tuple(sorted(kept).index(axis) for axis in kept)
        elif operator is p.concat:
            attrs["axis"] = order[attrs["axis"]]
        else:
            attrs |= {key: tuple(attrs[key][axis] for axis in back) for key in attrs.keys() & _PER_AXIS}
        result = operator(*(p.permute(x, axes=back) for x in operands), **attrs)
        self._moved_past.add(result)
        return [p.permute(result, axes=order)]


_WITH_AXES = (p.strided_slice, p.write_slice, p.concat)
_PER_AXIS = {"starts", "sizes", "steps"}
