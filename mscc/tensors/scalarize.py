"""Scalarization: follows a small tensor back, element by element, to the sizes and constants that it was made from.

    concat(gather(shape_of(x), [0]), [12], [-1])        [batch, 12, -1]

Shape arithmetic that is written with tensors so becomes arithmetic on symbolic sizes, and its tensors dead code.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, DType, Op, Value, symbols_of
from mscc.ir.dims import terms_of
from mscc.ir.dtypes import Array, bool_, int32, int64
from mscc.tensors.shapes import floor_quotient, is_nonnegative, larger, smaller

# A larger tensor is data, and a longer polynomial is no size.
_MAX_ELEMENTS, _MAX_TERMS = 64, 16
_MOVERS = (p.concat, p.gather, p.scatter, p.write_slice)
# An int64 element is a Dim, and any other a value of rank 0.
Element = Dim | Value


def dims_in(value: Value) -> list[Dim]:
    """Returns the elements of an integer tensor in row-major order. One that comes from data is a symbol of its own."""
    if value.data is not None:
        return list(map(int, value.data.flat))
    return list(_Scalarizer().elements(p.cast(value, dtype=int64)).flat)


def scalar_in(value: Value) -> Value:
    """Returns the one element of a tensor at rank 0, as a constant if the ranges of the sizes decide it."""
    return _as_value(_Scalarizer().elements(value).item())


def _as_value(element: Element) -> Value:
    return element if isinstance(element, Value) else p.dim_value(element)


def _as_element(value: Value) -> Element:
    return p.as_dim(value) if value.dtype is int64 else value


def _array_of(items: list[Any], shape: Any) -> Array:
    array = np.empty(len(items), object)
    array[:] = items
    return array.reshape(shape)


def _is_small(value: Value) -> bool:
    return value.type.is_static and isinstance(value.type.size, int) and value.type.size <= _MAX_ELEMENTS


def _can_follow(op: Op) -> bool:
    if not all(map(_is_small, (*op.operands, *op.results))) or any(symbols_of(tuple(op.attrs.values()))):
        return False
    if isinstance(op.operator, p.Reduction):
        return op.result.type.size == 1
    if op.operator is p.iota:
        return op.result.dtype is int64
    return isinstance(op.operator, p.Elementwise | p.View) or op.operator in _MOVERS


class _Scalarizer:
    def __init__(self) -> None:
        self._known: dict[Value, Array] = {}
        # What comes from data and is no int64. Following it would prove nothing, and repeat its arithmetic.
        self._data: set[Value] = set()

    def elements(self, value: Value) -> Array:
        pending = [value]
        while pending:  # A chain of operators may be longer than Python's stack is deep.
            last = pending[-1]
            op = last.op if last.op and last.data is None and _can_follow(last.op) else None
            if last in self._known or last in self._data:
                pending.pop()
            elif op and (new := [x for x in op.operands if x not in self._known and x not in self._data]):
                pending += new
            elif op and not self._works_on_data(op) and (found := self._through(op)) is not None:
                self._known[last] = found
            elif last.data is None and last.dtype is not int64:
                self._data.add(last)
            else:
                self._known[last] = self._read(last)
        if value not in self._known:
            self._known[value] = self._read(value)
        return self._known[value]

    def _works_on_data(self, op: Op) -> bool:
        """Joining data to other elements, as in concat([1, 1], scales), leaves those others known."""
        if isinstance(op.operator, p.Primitive) and op.operator in _MOVERS:
            return self._data.issuperset(op.operator.differentiable_operands(op))
        return not self._data.isdisjoint(op.operands)

    def _read(self, value: Value) -> Array:
        size = value.type.size
        if not isinstance(size, int):
            raise NotImplementedError(f"the number of elements of this {value.type} must be known when compiling")
        if value.data is not None:
            return _array_of([_as_element(p.literal(np.array(x))) for x in value.data.flat], value.shape)
        flat = p.reshape(value, shape=(size,))
        items = [p.reshape(p.slice_axis(flat, 0, at, 1), shape=()) for at in range(size)] if value.rank else [value]
        return _array_of(list(map(_as_element, items)), value.shape)

    def _through(self, op: Op) -> Array | None:
        primitive = op.operator
        if primitive is p.iota:
            return _array_of(list(range(op.attrs["size"])), op.result.shape)
        if isinstance(primitive, p.Elementwise):
            columns = zip(*(self.elements(operand).flat for operand in op.operands), strict=True)
            return _array_of([_applied(primitive, *items, **op.attrs) for items in columns], op.result.shape)
        if isinstance(primitive, p.Reduction):
            start = _as_element(p.scalar(primitive.start(op.result.dtype), op.result.dtype))
            items = list(self.elements(op.operands[0]).flat) or [start]
            return _array_of([reduce(lambda a, b: _applied(primitive.combine, a, b), items)], op.result.shape)
        return self._rearranged(op)

    def _rearranged(self, op: Op) -> Array | None:
        """Runs a primitive that only moves elements on their numbers, which tells where each one goes."""
        assert isinstance(op.operator, p.Primitive)
        moved = [self.elements(operand) for operand in op.operator.differentiable_operands(op)]
        indices = [self.elements(operand) for operand in op.operands[len(moved) :]]
        if op.attrs.get("accumulate") or not all(isinstance(at, int) for index in indices for at in index.flat):
            return None
        items, numbered = list[Element](), []
        for array in moved:
            numbered.append(np.arange(len(items), len(items) + array.size).reshape(array.shape))
            items += array.flat
        order = op.operator.run([*numbered, *(index.astype(np.int64) for index in indices)], op.attrs)
        return _array_of([items[number] for number in order.flat], op.result.shape)


def _is_less(a: Dim, b: Dim) -> bool | None:
    return True if is_nonnegative(b - a - 1) else False if is_nonnegative(a - b) else None


def _is_equal(a: Dim, b: Dim) -> bool | None:
    return True if a == b else False if _is_less(a, b) or _is_less(b, a) else None


def _quotient(a: Dim, b: Dim) -> Dim | None:
    return floor_quotient(a, b) if b != 0 and is_nonnegative(a) and is_nonnegative(b) else None


def _remainder(a: Dim, b: Dim) -> Dim | None:
    quotient = _quotient(a, b) if isinstance(b, int) else None
    return 0 if quotient is not None and quotient * b == a else None


# Each gives None where it can prove nothing.
_ON_DIMS: dict[p.Primitive, Callable[..., Dim | bool | None]] = {
    p.add: lambda a, b: a + b,
    p.subtract: lambda a, b: a - b,
    p.multiply: lambda a, b: a * b,
    p.negative: lambda a: -a,
    p.absolute: lambda a: a if is_nonnegative(a) else None,
    p.maximum: larger,
    p.minimum: smaller,
    p.floor_divide: _quotient,
    p.trunc_divide: _quotient,
    p.remainder: _remainder,
    p.fmod: _remainder,
    p.less: _is_less,
    p.less_equal: lambda a, b: _is_less(a, b + 1),
    p.equal: _is_equal,
    p.not_equal: lambda a, b: None if (same := _is_equal(a, b)) is None else not same,
}


def _applied(primitive: p.Elementwise, *items: Any, dtype: DType | None = None) -> Element:
    if dtype is not None:
        return _converted(items[0], dtype)
    if primitive is p.select and items[0].data is not None:
        chosen: Element = items[1 if items[0].data else 2]
        return chosen
    # Constants alone fold as the primitive has them, which wraps where Python would not.
    are_symbolic = not any(isinstance(x, Value) for x in items) and not all(isinstance(x, int) for x in items)
    result = _ON_DIMS[primitive](*items) if are_symbolic and primitive in _ON_DIMS else None
    if isinstance(result, bool):
        return p.scalar(result, bool_)
    if result is not None and len(terms_of(result)) <= _MAX_TERMS:
        return result
    return _as_element(primitive(*map(_as_value, items)))


def _converted(item: Element, dtype: DType) -> Element:
    narrowed = item.made_by(p.cast) if isinstance(item, Value) and item.dtype is int32 and dtype is int64 else None
    if narrowed and narrowed.operands[0].dtype is int64 and is_nonnegative(size := p.as_dim(narrowed.operands[0])):
        p.require(p.less(narrowed.operands[0], p.dim_value(2**31)), OverflowError, "a size of ", size, " is no int32")
        return size
    return _as_element(p.cast(_as_value(item), dtype=dtype))
