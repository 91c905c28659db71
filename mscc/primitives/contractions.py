"""Defines contractions, the sums of products of two tensors. A matmul, an einsum and a convolution are one each.

A contraction treats its two operands and its result alike: exchanging the result with an operand gives that operand's
gradient. So a transposed convolution, and the gradient of a filter, are contractions too. They keep this form until a
target schedules them (`passes/contractions.py`).

Operands keep their own dtypes. With the attribute `accumulator`, they are converted to that type as they are read, and
the result has it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mscc import primitives as p
from mscc.ir import Attrs, Builder, Dim, DType, Op, Shape, TensorType, Value, building, format_shape, product
from mscc.ir.dtypes import COMPLEX, Array, float32, float64, int32, int64
from mscc.primitives.base import Derivatives, Primitive, known_data
from mscc.primitives.elementwise import Elementwise
from mscc.primitives.index_maps import IndexMap, Labels
from mscc.primitives.numerics import computable, convert

# Evaluating a product of integers in floats pays for matrices with no shorter side.
_MIN_FLOAT_SIDE = 16
# A product with no more rows than this takes as long as reading its right operand.
_FEW_ROWS = 4


class Sliding(NamedTuple):
    """Describes an axis that two loops walk, at `stop * stride + tap * dilation` of its padded form."""

    tap: int
    stop: int
    stride: int = 1
    dilation: int = 1


Indexing: TypeAlias = tuple[int | Sliding, ...]
# For each sliding axis, so many zeros lie before and after it.
Padding: TypeAlias = tuple[tuple[Dim, Dim], ...]


class Subscripts(NamedTuple):
    """Labels every axis with its loop. Each loop walks at least two tensors, and only one tensor has sliding axes."""

    left: Indexing
    right: Indexing
    result: Indexing

    def with_loop(self, *has_it: bool) -> Subscripts:
        """Adds a loop that walks a new leading axis of the chosen tensors."""
        label = 1 + max((label for own in self for label in loops_of(own)), default=0)
        return Subscripts(*((label, *own) if has else own for own, has in zip(self, has_it, strict=True)))

    def __str__(self) -> str:
        def show(axis: int | Sliding) -> str:
            if isinstance(axis, int):
                return chr(ord("a") + axis) if axis < 26 else f"i{axis}"
            pairs = ((axis.stop, axis.stride), (axis.tap, axis.dilation))
            return "+".join(show(label) if step == 1 else f"{step}{show(label)}" for label, step in pairs)

        return "({}), ({}) -> ({})".format(*(" ".join(map(show, own)) for own in self))


def loops_of(indexing: Indexing) -> Labels:
    return tuple(label for axis in indexing for label in ((axis,) if isinstance(axis, int) else axis[:2]))


def loop_sizes(subscripts: Subscripts, shapes: Sequence[Shape]) -> dict[int, Dim]:
    sizes: dict[int, Dim] = {}
    for indexing, shape in zip(subscripts, shapes, strict=True):
        for axis, size in zip(indexing, shape, strict=True):
            if isinstance(axis, int) and sizes.setdefault(axis, size) != size:
                raise ValueError(f"shapes {', '.join(map(format_shape, shapes))} do not fit {subscripts}")
    return sizes


class Contraction(Primitive):
    """Is the general form, with the attributes `subscripts`, `padding` and the result's `shape`."""

    # Every target accumulates in these types.
    NATIVE = (float32, float64, int32, int64)

    def general_form(self, a: TensorType, b: TensorType, **attrs: Any) -> Attrs:
        """Returns the attributes with which `contract` does the same."""
        return attrs

    def infer(self, a: TensorType, b: TensorType, **attrs: Any) -> TensorType:
        loop_sizes(attrs["subscripts"], (a.shape, b.shape, attrs["shape"]))
        return TensorType(self._result_dtype(a, b, attrs), attrs["shape"])

    def _result_dtype(self, a: TensorType, b: TensorType, attrs: Attrs) -> DType:
        if a.dtype.is_bool or b.dtype.is_bool or not (a.dtype is b.dtype or "accumulator" in attrs):
            raise TypeError(f"{self.name} needs numbers of one type, got {a} and {b}")
        dtype: DType = attrs.get("accumulator", a.dtype)
        return dtype

    def evaluate(self, a: Array, b: Array, **attrs: Any) -> Any:
        with building(Builder(None, evaluates=True)):
            operands = [Value(TensorType.of(x), data=x) for x in (a, b)]
            return known_data(p.LoopNest(operands, attrs).as_matmul())

    def simplify(self, a: Value, b: Value, **attrs: Any) -> Value | None:
        result = self.infer(a.type, b.type, **attrs)
        if 0 in (a.type.size, b.type.size, result.size):
            return p.zeros(result)
        if result.dtype not in self.NATIVE + COMPLEX:
            wide = float32 if result.dtype.is_float else int32 if result.dtype.itemsize <= 4 else int64
            return p.cast(self.accumulated(wide, a, b, **attrs), dtype=result.dtype)
        return None

    def accumulated(self, dtype: DType, a: Value, b: Value, **attrs: Any) -> Value:
        """Emits the contraction with this accumulator type, which is an attribute only where an operand differs."""
        attrs.pop("accumulator", None)
        return self(a, b, **attrs) if a.dtype is b.dtype is dtype else self(a, b, **attrs, accumulator=dtype)

    def index_map(self, a: TensorType, b: TensorType, **attrs: Any) -> IndexMap:
        subscripts = self.general_form(a, b, **attrs)["subscripts"]
        sliding = [axis for own in subscripts for axis in own if isinstance(axis, Sliding)]
        left, right, result = (tuple(x if isinstance(x, int) else x.stop for x in own) for own in subscripts)
        reduced = tuple(label for label in dict.fromkeys((*left, *right)) if label not in result)
        return IndexMap((left, right), result, reduced, loops_of(tuple(sliding)))

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        own, other, subscripts = op.operands[position], op.operands[1 - position], op.attrs["subscripts"]
        exchanged = Subscripts(subscripts.result, subscripts[1 - position], subscripts[position])
        attrs = op.attrs | {"subscripts": exchanged, "shape": own.shape}
        return p.cast(self.accumulated(cotangent.dtype, cotangent, p.conjugate(other), **attrs), dtype=own.dtype)

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        (a, b), (da, db) = op.operands, tangents
        parts = [self(x, y, **op.attrs) for x, y in ((da, b), (a, db)) if x is not None and y is not None]
        return p.add(*parts) if len(parts) == 2 else parts[0]

    def batch(self, a: Value, b: Value, **attrs: Any) -> Value:
        return self.batch_some(a.shape[0], (a, b), (True, True), attrs)

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        if not any(mapped):
            return super().batch_some(size, operands, mapped, attrs)
        subscripts = attrs["subscripts"].with_loop(*mapped, True)
        return self(*operands, **attrs | {"subscripts": subscripts, "shape": (size, *attrs["shape"])})


class Matmul(Contraction):
    """Multiplies [batch..., m, k] by [batch..., k, n]. A target's GEMM computes this contraction."""

    def general_form(self, a: TensorType, b: TensorType, **attrs: Any) -> Attrs:
        *batch, m, n, k = range(a.rank + 1)
        subscripts = Subscripts((*batch, m, k), (*batch, k, n), (*batch, m, n))
        return attrs | {"subscripts": subscripts, "padding": (), "shape": (*a.shape[:-1], b.shape[-1])}

    def infer(self, a: TensorType, b: TensorType, **attrs: Any) -> TensorType:
        dtype = self._result_dtype(a, b, attrs)
        if min(a.rank, b.rank) < 2 or a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
            raise ValueError(f"cannot multiply matrices of shapes {format_shape(a.shape)} and {format_shape(b.shape)}")
        return TensorType(dtype, (*a.shape[:-1], b.shape[-1]))

    def evaluate(self, a: Array, b: Array, **attrs: Any) -> Any:
        if attrs:
            a, b = (convert(x, attrs["accumulator"].numpy) for x in (a, b))
        if a.dtype.kind in "iu" and _is_quicker_in_floats(a, b):
            return np.matmul(a.astype(np.float64), b.astype(np.float64)).astype(np.int64).astype(a.dtype)
        return np.matmul(computable(a), computable(b)).astype(a.dtype, copy=False)

    def simplify(self, a: Value, b: Value, **attrs: Any) -> Value | None:
        batch, (m, k), n = a.shape[:-2], a.shape[-2:], b.shape[-1]
        shape = (*batch, m, n)
        if k == 1:
            dtype = attrs.get("accumulator", a.dtype)
            return p.multiply(*(p.broadcast(p.cast(x, dtype=dtype), shape=shape) for x in (a, b)))
        if batch and (shared := _one_matrix(b)) is not None:
            return p.reshape(self(p.reshape(a, shape=(product(batch) * m, k)), shared, **attrs), shape=shape)
        if batch and n == 1 and _one_matrix(a) is not None:
            return swap_last(self(swap_last(b), swap_last(a), **attrs))
        if isinstance(m, int) and m <= _FEW_ROWS and (fewer := _without_repeats(b)) is not None:
            # Thin products that share a matrix become the rows of one, which reads it once.
            rows = p.reshape(a, shape=(*fewer.shape[:-2], product(batch[fewer.rank - 2 :]) * m, k))
            return p.reshape(self(rows, fewer, **attrs), shape=shape)
        return super().simplify(a, b, **attrs)

    def as_sum(self, a: Value, b: Value, **attrs: Any) -> Value:
        """Emits the matmul as a sum of elementwise products, which reads the larger operand in its own order."""
        (m, _), n = a.shape[-2:], b.shape[-1]
        is_a_larger = isinstance(n, int) and (not isinstance(m, int) or m > n)
        is_depth_outermost = is_transposed(a) if is_a_larger else not is_transposed(b)
        return p.LoopNest((a, b), self.general_form(a.type, b.type, **attrs)).as_sum(reduces_first=is_depth_outermost)

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        own, other = op.operands[position], swap_last(p.conjugate(op.operands[1 - position]))
        left, right = (cotangent, other) if position == 0 else (other, cotangent)
        if is_transposed(own):
            # The gradient is then computed in the layout of the weight that it will update.
            total = swap_last(self.accumulated(cotangent.dtype, swap_last(right), swap_last(left)))
        else:
            total = self.accumulated(cotangent.dtype, left, right)
        return total if total.dtype is own.dtype else p.cast(total, dtype=own.dtype)

    def batch(self, a: Value, b: Value, **attrs: Any) -> Value:
        return self(a, b, **attrs)

    batch_some = Primitive.batch_some


def _is_quicker_in_floats(a: Array, b: Array) -> bool:
    """Tells whether a product of integers is large, and exact in float64. NumPy has a fast GEMM only for floats."""
    if min(*a.shape[-2:], b.shape[-1]) < _MIN_FLOAT_SIDE or not a.size:
        return False
    left, right = (max(int(x.max()), -int(x.min())) for x in (a, b))
    return bool(left * right * a.shape[-1] <= 2**53)


def _one_matrix(x: Value) -> Value | None:
    """Returns the matrix that `x` repeats along its batch axes, if it is only one."""
    repeated = x.made_by(p.broadcast)
    source = repeated.operands[0] if repeated else x
    if product(source.shape[:-2]) != 1:
        return None
    return p.broadcast(p.reshape(source, shape=source.shape[-2:]), shape=x.shape[-2:])


def _without_repeats(x: Value) -> Value | None:
    """Returns `x` without its last batch axes, if it only repeats its matrices along those."""
    if (repeated := x.made_by(p.broadcast)) is None:
        return None
    (source,), kept = repeated.operands, x.rank - 2
    while kept and source.shape[kept - 1] == 1:
        kept -= 1
    if product(x.shape[kept:-2]) == 1:
        return None
    # The GEMM must still see that a matrix is transposed.
    order = swap_last if is_transposed(source) else lambda same: same
    stored = order(source)
    fewer = order(p.reshape(stored, shape=(*stored.shape[:kept], *stored.shape[-2:])))
    return p.broadcast(fewer, shape=(*x.shape[:kept], *x.shape[-2:]))


def is_transposed(x: Value) -> bool:
    op = x.made_by(p.permute)
    return op is not None and op.attrs["axes"][-1] == x.rank - 2


def swap_last(x: Value) -> Value:
    return p.move_axis(x, x.rank - 1, x.rank - 2)


contract = Contraction("contract")
matmul = Matmul("matmul")
# This is one term of an unrolled sum of products, rounded once where the processor can. Only passes emit it.
multiply_add = Elementwise("multiply_add", (float32, float64), lambda a, b, c: a * b + c)
