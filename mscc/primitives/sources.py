"""Defines the primitives that make tensors from nothing, and those that pass one through."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, DType, Op, Shape, TensorType, Value, dtypes
from mscc.ir.dtypes import Array
from mscc.primitives.base import Derivatives, LinearPrimitive, Primitive
from mscc.primitives.numerics import convert


class Literal:
    """Holds an array as an attribute. It is frozen, and equal to another only if every bit is."""

    __slots__ = ("_key", "array", "name")

    def __init__(self, array: Array, name: str = "constant") -> None:
        self.name = name
        self._key = (array.dtype, array.shape, array.tobytes())
        self.array: Array = np.frombuffer(self._key[2], array.dtype).reshape(array.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return " ".join(np.array2string(self.array, threshold=8, edgeitems=2, separator=", ").split())


class Constant(Primitive):
    folds = False

    def infer(self, *, value: Literal) -> TensorType:
        return TensorType.of(value.array)

    def evaluate(self, *, value: Literal) -> Array:
        return value.array

    def __call__(self, *operands: Value, **attrs: Any) -> Value:
        result = super().__call__(**attrs)
        result.data = attrs["value"].array
        return result


class Iota(Primitive):
    """Gives 0, 1, ..., size - 1."""

    folds = False

    def infer(self, *, size: Dim, dtype: DType) -> TensorType:
        return TensorType(dtype, (size,))

    def evaluate(self, *, size: int, dtype: DType) -> Array:
        return np.arange(size).astype(dtype.numpy)


class Identity(LinearPrimitive):
    """Copies a value, which keeps CSE from merging a variable of differentiation with equal values."""

    folds = shareable = False

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Array:
        return x

    def transpose(self, cotangent: Value, x: TensorType) -> Value:
        return cotangent

    def batch(self, x: Value) -> Value:
        return self(x)


class StopGradient(Identity):
    folds = shareable = True

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return ()


class Unordered(Identity):
    """Marks a carry's initial value: the loop's additions to it are a derivative's, whose order nobody has chosen."""


class Overwrite(Primitive):
    """Gives a Parameter's contents after an assignment: `new`, whose derivative is that of `old`.

    So, as in MindSpore, every read of a Parameter adds to that Parameter's gradient, and none to what was assigned.
    """

    folds = False

    def infer(self, old: TensorType, new: TensorType) -> TensorType:
        return new

    def evaluate(self, old: Array, new: Array) -> Array:
        return new

    def simplify(self, old: Value, new: Value) -> Value | None:
        if new.made_by(self) and new.op is not None and new.op.operands[0] is old:
            return new
        return None if new.dtype.is_inexact else stop_gradient(new)

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        return op.operands[:1] if op.result.dtype.is_inexact else ()

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        return cotangent

    def jvp(self, op: Op, tangents: Derivatives) -> Value | None:
        return tangents[0]

    def batch(self, old: Value, new: Value) -> Value:
        return self(old, new)


constant = Constant("constant")
iota = Iota("iota")
identity = Identity("identity")
overwrite = Overwrite("overwrite")
stop_gradient = StopGradient("stop_gradient")
unordered = Unordered("unordered")


def literal(array: Array) -> Value:
    return constant(value=Literal(array))


def scalar(number: Any, dtype: DType) -> Value:
    """Emits a constant of rank 0. Integers wrap, and floats round once."""
    if dtype.is_integer and isinstance(number, int):
        return literal(np.array(number % 2**64, np.uint64).astype(dtype.numpy))
    with np.errstate(all="ignore"):
        if dtype.is_float:
            return literal(convert(np.array(float(number)), dtype.numpy))
        return literal(np.array(number).astype(dtype.numpy))


def full(type: TensorType, number: Any) -> Value:
    return p.broadcast_to(scalar(number, type.dtype), type.shape)


def zeros(type: TensorType) -> Value:
    return full(type, 0)


def or_zeros(value: Value | None, type: TensorType) -> Value:
    return zeros(type) if value is None else value


def positions(shape: Shape, axis: int, dtype: DType = dtypes.int64) -> Value:
    """Emits each element's index along `axis`."""
    along = p.reshape(iota(size=shape[axis], dtype=dtype), shape=(shape[axis],) + (1,) * (len(shape) - axis - 1))
    return p.broadcast_to(along, shape)


def uniform_value(value: Value) -> Any:
    """Returns the number that fills `value`, or None if that is not known at compile time."""
    while op := value.made_by(p.broadcast) or value.made_by(p.reshape):
        value = op.operands[0]
    return value.data.item() if value.made_by(constant) and value.data is not None and value.data.size == 1 else None
