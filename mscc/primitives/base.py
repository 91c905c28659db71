"""Defines a primitive: an operation with all its rules in one place.

Rules emit ordinary operations into the current builder, so they compose to any order, and serve the
compiler and the eager tape alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from mscc import primitives as p
from mscc.ir import Attrs, Dim, Op, Operator, TensorType, Value, current_builder, symbols_of
from mscc.ir.dims import ANY_INTEGER, Range
from mscc.ir.dtypes import Array, int64
from mscc.ir.scopes import is_checked
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.numerics import computable

Axes: TypeAlias = tuple[int, ...]
# None stands for a derivative that is zero.
Derivatives: TypeAlias = Sequence[Value | None]

# A larger result stays an operation, which keeps it out of the generated source.
MAX_FOLDED_SIZE = 1024

REGISTRY: dict[str, Primitive] = {}


class Primitive(Operator):
    """Is an operation with one result. Calling it emits the operation, or in eager mode runs it."""

    # It is constant-folded when every operand is a constant.
    folds = True
    # CSE applies: equal calls give the same Value.
    shareable = True
    # It gives the same elements for operands in any order of axes, once `permuted_attrs` has followed them.
    takes_any_layout = False
    # Its first operand becomes its result in place, so it visits only the elements of its second.
    updates_in_place = False
    # It would go out of bounds for indices that nothing has checked, so it never runs ahead of its place.
    trusts_indices = False
    # It is safe for any operands of its types, whatever their sizes, so it may run ahead of every check.
    is_total = False
    # Along its last axis, its result holds each position once.
    is_permutation = False

    def __init__(self, name: str) -> None:
        super().__init__(name)
        REGISTRY[name] = self

    def infer(self, *types: Any, **attrs: Any) -> TensorType:
        """Returns the result's type. Raises TypeError or ValueError if the operands do not fit."""
        raise NotImplementedError

    def evaluate(self, *arrays: Any, **attrs: Any) -> Any:
        """Computes the result with NumPy. It never writes to an operand."""
        raise NotImplementedError

    def simplify(self, *operands: Any, **attrs: Any) -> Value | None:
        """Emits a cheaper form of the same result, or returns None if there is none."""
        return None

    def index_map(self, *types: Any, **attrs: Any) -> IndexMap | None:
        """Says how the axes of the operands and the result relate. Without it, passes leave the operation whole."""
        return None

    @property
    def reduction(self) -> p.Reduction:
        """Combines the parts of a result whose reduced loop was cut."""
        return p.reduce_sum

    def resized_attrs(self, attrs: Attrs, axis: int, size: Dim) -> Attrs:
        """Returns the attributes for a result that has another size along one axis."""
        shapes = attrs.keys() & {"shape", "sizes"}
        return attrs | {key: (*attrs[key][:axis], size, *attrs[key][axis + 1 :]) for key in shapes}

    def permuted_attrs(self, attrs: Attrs, order: Axes) -> Attrs:
        """Returns the attributes for a first operand that is permuted by `order`."""
        changed = {
            key: tuple(attrs[key][axis] for axis in order) for key in attrs.keys() & {"starts", "sizes", "steps"}
        }
        if "axes" in attrs:
            changed["axes"] = tuple(sorted(map(order.index, attrs["axes"])))
        return attrs | changed | ({"axis": order.index(attrs["axis"])} if "axis" in attrs else {})

    def bound(self, *operands: Any) -> Range:
        """Returns what is known about an int64 scalar result."""
        return ANY_INTEGER

    def differentiable_operands(self, op: Op) -> Sequence[Value]:
        """Returns the leading operands through which a derivative can pass. The rest are indices."""
        return op.operands

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value | None:
        """Emits the cotangent of one differentiable operand."""
        raise NotImplementedError

    def jvp(self, op: Op, tangents: Derivatives) -> Value | None:
        """Emits the tangent of the result, from those of the differentiable operands."""
        raise NotImplementedError

    def batch(self, *operands: Any, **attrs: Any) -> Value:
        """Emits the batched operation, in which every operand and the result have a new leading axis."""
        raise NotImplementedError

    def batch_some(self, size: Dim, operands: Sequence[Value], mapped: Sequence[bool], attrs: Attrs) -> Value:
        """Emits the batched operation when only the `mapped` operands have the batch axis."""
        whole = [x if has_axis else p.repeat_leading(x, size) for x, has_axis in zip(operands, mapped, strict=True)]
        return self.batch(*whole, **attrs)

    def check(self, op: Op) -> None:
        expected = self.infer(*(operand.type for operand in op.operands), **op.attrs)
        if op.result.type != expected:
            raise TypeError(f"the result should be {expected}")

    def run(self, arrays: Sequence[Array], attrs: Attrs) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.evaluate(*arrays, **attrs))

    def __call__(self, *operands: Value, **attrs: Any) -> Value:
        builder = current_builder()
        result_type = self.infer(*[operand.type for operand in operands], **attrs)
        if builder.evaluates:
            result = Value(result_type, data=self.run([known_data(operand) for operand in operands], attrs))
            return builder.append(self, operands, attrs, [result]).result

        device = builder.location.device if builder.location and operands else None
        key = (self, operands, device, *sorted(attrs.items()))
        if equal := builder.find_equal(key):
            return equal.result
        if (simpler := self.simplify(*operands, **attrs)) is not None:
            return simpler
        if (folded := self._fold(operands, attrs, result_type)) is not None:
            return folded
        op = builder.append(self, operands, attrs, [Value(result_type)])
        if result_type.dtype is int64 and not result_type.shape:
            op.result.range = self.bound(*operands)
        if self.shareable:
            builder.block.expressions[key] = op
        return op.result

    def _fold(self, operands: Sequence[Value], attrs: Attrs, result_type: TensorType) -> Value | None:
        if not self.folds or any(operand.data is None for operand in operands) or not result_type.is_static:
            return None
        size = result_type.size
        if not (isinstance(size, int) and size <= MAX_FOLDED_SIZE) or symbols_of(tuple(attrs.values())):
            return None
        try:
            folded = self.run([known_data(operand) for operand in operands], attrs)
        except IndexError:
            return None  # The error belongs to the run that reaches this operation, if any does.
        if result_type.dtype.is_inexact and is_checked(current_builder().location):
            # As a constant, it would pass for one that the program spells out.
            if not _is_finite(folded) and all(_is_finite(known_data(operand)) for operand in operands):
                return None
        return p.literal(folded)


def _is_finite(array: Array) -> bool:
    return bool(np.isfinite(computable(array)).all())


class LinearPrimitive(Primitive):
    """Is linear in its differentiable operands, so its transpose gives both modes of differentiation."""

    def transpose(self, *arguments: Any, **attrs: Any) -> Value:
        """Emits the cotangent of the first operand, from the result's cotangent and that operand's type."""
        raise NotImplementedError

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value | None:
        return self.transpose(cotangent, op.operands[0].type, **op.attrs)

    def jvp(self, op: Op, tangents: Derivatives) -> Value | None:
        linear = (p.or_zeros(tangent, x.type) for x, tangent in zip(op.operands, tangents, strict=False))
        return self(*linear, *op.operands[len(tangents) :], **op.attrs)


def known_data(value: Value) -> Array:
    if value.data is None:
        raise RuntimeError(
            "this tensor stands for a value inside a compiled function, and has no data outside it; "
            "return it from that function instead of storing it"
        )
    return value.data
