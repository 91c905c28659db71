"""Writes the terms of some sinks as one function of scalars, from the matrix's products and from other tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from mscc import primitives as p
from mscc.ir import Block, Builder, Device, Function, Op, TensorType, Value, building
from mscc.machine.cost import is_costly
from mscc.targets.cuda.attention.scores import ScoreMatrix, Sink, is_pointwise

# So many operations that do not follow from the scores are taken in too: masks, dropout, and the gradient's own matmul.
_MAX_OTHERS = 100


class Formula:
    """The operands are views, which `views` makes anew so that equal ones are one value."""

    def __init__(self, matrix: ScoreMatrix, sinks: Sequence[Sink], own_ops: set[Op]) -> None:
        self._matrix = matrix
        self._own_ops = own_ops
        self._others = _MAX_OTHERS
        self._element, self._through = cache(self._trace), cache(self._trace_through)
        self.function, self.views = Function("scores"), Block()
        self._scalars = Builder(self.function.body)
        # These map the lines of the rows and of the columns, and the other tensors, to the function's parameters.
        self.products: dict[tuple[Value, Value], Value] = {}
        self.tensors: dict[Value, Value] = {}
        with building(builder := Builder(self.views)), builder.at(matrix.seed.location):
            self.terms = {sink: self._element(sink.term, matrix.members[sink.term]) for sink in sinks}
            self.weighed = {sink: self._weighed_by(sink) for sink in sinks if sink.is_weighted}
        self.function.body.params = [*self.products.values(), *self.tensors.values()]
        self.views.results = [*(x for pair in self.products for x in pair), *self.tensors, *self.weighed.values()]

    def _weighed_by(self, sink: Sink) -> Value:
        left, right = sink.op.operands
        return p.swap_last(_anew(left)) if self._matrix.is_on_right(sink) else _anew(right)

    def _trace(self, x: Value, is_transposed: bool) -> Value:
        """Emits an element of a value that is laid out as a member is."""
        matrix, op = self._matrix, x.op
        if op is not None and self._is_product(op, is_transposed):
            lines = _anew(op.operands[0]), p.swap_last(_anew(op.operands[1]))
            return self.products.setdefault(
                (lines[1], lines[0]) if is_transposed else lines, Value(TensorType(x.dtype))
            )
        if op is not None and (inner := matrix.orientation(op, x, is_transposed)) is not None:
            if x in matrix.members or self._has_room():
                operands = [self._element(operand, inner) for operand in op.operands]
                return self._apply(op, operands) if is_pointwise(op) else operands[0]
        swap = p.swap_last(Value(x.type)).op if is_transposed else None
        return self._through(x, () if swap is None else (swap,))

    def _is_product(self, op: Op, is_transposed: bool) -> bool:
        matrix = self._matrix
        if op.operator is not p.matmul or op in matrix.sinks or op not in self._own_ops or op.device is Device.CPU:
            return False
        return op.result.shape[-2:] == matrix.sides(is_transposed) and op.result.dtype is matrix.seed.result.dtype

    def _trace_through(self, x: Value, views: tuple[Op, ...]) -> Value:
        """Emits an element of what these views make of a value. A mask that heads share is computed, not stored."""
        op, number = x.op, p.uniform_value(x)
        if number is not None:
            with building(self._scalars):
                return p.scalar(number, x.dtype)
        if op is not None and _is_view(op):
            return self._through(op.operands[0], (op, *views))
        if op is not None and _is_cheap(op) and _is_matrix(x, views) and self._has_room():
            return self._apply(op, [self._through(operand, views) for operand in op.operands])
        tensor = x
        for view in views:
            tensor = _applied(view, [tensor])
        return self.tensors.setdefault(tensor, Value(TensorType(x.dtype), x.name))

    def _has_room(self) -> bool:
        self._others -= 1
        return self._others >= 0

    def _apply(self, op: Op, operands: list[Value]) -> Value:
        with building(self._scalars), self._scalars.at(op.location):
            result = _applied(op, operands)
        result.name = result.name or op.result.name
        return result


def _applied(op: Op, operands: Sequence[Value]) -> Value:
    assert isinstance(op.operator, p.Primitive)
    return op.operator(*operands, **op.attrs)


def _is_view(op: Op) -> bool:
    return isinstance(op.operator, p.View) and not op.operator.may_fail


def _is_cheap(op: Op) -> bool:
    return is_pointwise(op) and isinstance(op.operator, p.Primitive) and not is_costly(op.operator)


def _anew(x: Value) -> Value:
    return _applied(x.op, [_anew(x.op.operands[0])]) if x.op is not None and _is_view(x.op) else x


def _is_matrix(x: Value, views: Sequence[Op]) -> bool:
    """Tells whether the views repeat `x` along neither the rows nor the columns."""
    layout: p.Strided | None = p.Strided.dense(x.shape)
    for view in views:
        assert isinstance(view.operator, p.View)
        layout = layout and view.operator.restride(layout, **view.attrs)
    return layout is not None and 0 not in layout.strides[-2:]
