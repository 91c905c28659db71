"""Runs a matmul of 8-bit integers on dot-product instructions, which take unsigned bytes times signed ones.

    (int32(a) - za) @ (int32(b) - zb)    byte_matmul(words(a), words(b)) - za * sum(b, 0) - zb * (sum(a, 1) - k * za)

An operand of the other signedness is moved by 128, and so is its zero point. All of it wraps as int32 does, so the
result is exact. A convolution's words are made from its image, so that the GEMM still reads the windows in place.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from mscc import primitives as p
from mscc.ir import Dim, Entry, Op, Shape, TensorType, Value, product
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import int8, int32, uint8
from mscc.ir.ranges import likely
from mscc.machine.target import Target
from mscc.primitives.byte_products import WORD_BYTES
from mscc.transforms.rewriter import Rewriter, rewrite

# A shallower product, or one of fewer multiply-adds, does not repay making the words.
_MIN_DEPTH, _MIN_WORK = 8, 4096
_HALF_RANGE = 128
_FOUR_ONES = 0x01010101


class _Centred(NamedTuple):
    """Stands for `int32(stored) - zero`. The zero point has size 1 along each axis on which it does not depend."""

    stored: Value
    zero: Value


def multiply_bytes(unit: Entry, target: Target) -> bool:
    return any(map(_is_candidate, unit.function.body.walk())) and rewrite(unit.function, _ByteProducts())


def _is_candidate(op: Op) -> bool:
    if op.operator is not p.matmul or op.result.dtype is not int32:
        return False
    depth = op.operands[0].shape[-1]
    return bool(likely(depth) >= _MIN_DEPTH and likely(op.result.type.size * depth) >= _MIN_WORK)


class _ByteProducts(Rewriter):
    def op(self, op: Op) -> Sequence[Value]:
        if not _is_candidate(op):
            return super().op(op)
        a, b = map(_as_centred, self.read_all(op.operands))
        if a is None or b is None or a.zero.shape[-1] != 1 or b.zero.shape[-2] != 1:
            return super().op(op)
        if op.result.shape[-1] == 1:  # One column would fill one lane of each vector.
            return [p.swap_last(_product(*(_Centred(*map(p.swap_last, x)) for x in (b, a))))]
        return [_product(a, b)]


def _as_centred(x: Value) -> _Centred | None:
    """Finds the bytes and the zero point that `x` was made from, and emits the same views and padding of those."""
    op = x.op
    if x.dtype in (int8, uint8):
        return _Centred(x, p.zeros(TensorType(int32, (1,) * x.rank)))
    if op is None or not x.dtype.is_integer:
        return None
    if op.operator is p.cast:
        return _as_centred(op.operands[0]) if op.operands[0].dtype in (int8, uint8) else None
    if op.operator is p.subtract and x.dtype is int32 and (inner := _as_centred(op.operands[0])):
        zero = _unrepeated(op.operands[1])
        return _Centred(inner.stored, zero) if p.uniform_value(inner.zero) == 0 else None
    if isinstance(op.operator, p.View) and (inner := _as_centred(op.operands[0])):
        viewed = _viewed(inner.zero, op)
        return None if viewed is None else _Centred(op.operator(inner.stored, **op.attrs), viewed)
    is_padding = op.operator is p.write_slice and p.uniform_value(op.operands[0]) == 0
    if is_padding and (inner := _as_centred(op.operands[1])) and _is_one_level(inner):
        border = p.broadcast(p.cast(inner.zero, dtype=inner.stored.dtype), shape=x.shape)
        return _Centred(p.write_slice(border, inner.stored, **op.attrs | {"accumulate": False}), inner.zero)
    return None


def _is_one_level(x: _Centred) -> bool:
    """Tells whether the zero point is a single number that a stored byte can hold."""
    if x.zero.type.size != 1:
        return False
    if (known := p.uniform_value(x.zero)) is not None:
        least = -_HALF_RANGE if x.stored.dtype is int8 else 0
        return bool(least <= known < least + 2 * _HALF_RANGE)
    source = x.zero
    while source.op is not None and isinstance(source.op.operator, p.View):
        source = source.op.operands[0]
    cast = source.made_by(p.cast)
    return cast is not None and cast.operands[0].dtype is x.stored.dtype


def _unrepeated(x: Value) -> Value:
    """Returns a tensor that broadcasts to `x`, with size 1 where `x` is known to repeat."""
    if x.op is None or not isinstance(x.op.operator, p.View):
        return x
    return _viewed(_unrepeated(x.op.operands[0]), x.op) or x


def _viewed(small: Value, view: Op) -> Value | None:
    """Given what broadcasts to the operand of a view, returns what broadcasts to its result."""
    if small.type.size == 1:
        return p.reshape(small, shape=(1,) * view.result.rank)
    if view.operator is p.broadcast:
        return small
    if view.operator is p.permute:
        return p.permute(small, **view.attrs)
    layout = p.Strided.dense(small.shape).broadcast(view.operands[0].shape)
    if view.operator is p.reshape and (seen := p.reshape.restride(layout, **view.attrs)):
        shape = tuple(1 if stride == 0 else size for size, stride in zip(seen.shape, seen.strides, strict=True))
        return p.reshape(small, shape=shape) if product(shape) == small.type.size else None
    return None


def _product(a: _Centred, b: _Centred) -> Value:
    (*batch, rows, depth), last = a.stored.shape, a.stored.rank - 1
    shape = (*batch, rows, b.stored.shape[-1])
    flips_a, flips_b = a.stored.dtype is int8, b.stored.dtype is uint8
    left_views = (p.permute, p.broadcast, p.reshape, p.slide)
    left = _under_views(a.stored, last, left_views, lambda x, axis: _words(x, axis, flips_a))
    right = _under_views(b.stored, last - 1, (p.permute, p.broadcast), lambda x, axis: _words(x, axis, flips_b))
    total = p.byte_matmul(left, right)

    a_zero, b_zero = _moved(a.zero, _HALF_RANGE if flips_a else 0), _moved(b.zero, -_HALF_RANGE if flips_b else 0)
    if p.uniform_value(a_zero) != 0:
        # As a product, the sums read the packed words too, and a package needs the weight in no other form.
        column_sums = p.byte_matmul(_filled(_FOUR_ONES, (*batch, 1, left.shape[-1])), right)
        total = p.subtract(total, _times(a_zero, column_sums, shape))
    if p.uniform_value(b_zero) != 0:
        row_sums = _sums(_under_views(a.stored, last, left_views, _sums), last)
        count = p.reshape(p.cast(p.dim_value(depth), dtype=int32), shape=(1,) * len(shape))
        total = p.subtract(total, _times(b_zero, p.subtract(row_sums, _times(a.zero, count, row_sums.shape)), shape))
    return total


def _filled(number: int, shape: Shape) -> Value:
    return p.full(TensorType(int32, shape), number)


def _moved(zero: Value, by: int) -> Value:
    return p.add(zero, _filled(by, zero.shape)) if by else zero


def _times(x: Value, y: Value, shape: Shape) -> Value:
    return p.multiply(p.broadcast(x, shape=shape), p.broadcast(y, shape=shape))


def _resized(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _words(x: Value, axis: int, flips: bool) -> Value:
    count = exact_quotient(x.shape[axis], WORD_BYTES)
    if count is None:
        count = p.as_dim(p.floor_divide(p.dim_value(x.shape[axis] + WORD_BYTES - 1), p.dim_value(WORD_BYTES)))
    return p.bytes_to_words(x, axis=axis, count=count, flips=flips)


def _sums(x: Value, axis: int) -> Value:
    return p.reshape(p.reduce_sum(p.cast(x, dtype=int32), axes=(axis,)), shape=_resized(x.shape, axis, 1))


def _under_views(x: Value, axis: int, views: Collection[p.View], shorten: Callable[[Value, int], Value]) -> Value:
    """Applies `shorten` along an axis, ahead of those of these views that keep each word's bytes together."""
    op = x.op
    if op is None or op.operator not in views or (inner := _axis_in_operand(op, axis)) is None:
        return shorten(x, axis)
    (source,) = op.operands
    short = _under_views(source, inner, views, shorten)
    repeats = 1 if x.shape[axis] == source.shape[inner] else exact_quotient(x.shape[axis], source.shape[inner])
    assert repeats is not None and isinstance(op.operator, p.View)
    return op.operator(short, **op.operator.resized_attrs(op.attrs, axis, repeats * short.shape[inner]))


def _axis_in_operand(view: Op, axis: int) -> int | None:
    """Finds the operand's axis that is this axis of the result, or its innermost part and a whole number of words."""
    before, after = view.operands[0].shape, view.result.shape
    if view.operator is p.permute:
        return int(view.attrs["axes"][axis])
    if view.operator is p.broadcast:
        return axis if before[axis] == after[axis] else None
    if view.operator is p.slide:
        return axis if axis < view.attrs["axis"] else axis - 1 if axis > view.attrs["axis"] + 1 else None
    for at, size in enumerate(before):
        is_part = isinstance(size, int) and size > 0 and size % WORD_BYTES == 0 and exact_quotient(after[axis], size)
        if (is_part or size == after[axis]) and product(before[at + 1 :]) == product(after[axis + 1 :]):
            return at
    return None
