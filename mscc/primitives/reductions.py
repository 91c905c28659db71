"""Defines reductions over chosen axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Op, TensorType, Value, product
from mscc.ir.dtypes import BOOLS, COMPLEX, HALVES, NUMBERS, Array, float32, float64
from mscc.primitives import elementwise
from mscc.primitives.base import Axes, Derivatives, Primitive
from mscc.primitives.elementwise import Elementwise
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.matrix_terms import Matrix
from mscc.primitives.numerics import computable, widened
from mscc.primitives.scaled_products import product_of_others
from mscc.primitives.term import Term


class Reduction(Primitive):
    """Folds `axes` away with `combine`, in any order unless it `is_ordered`. An empty axis gives `start(dtype)`."""

    takes_any_layout = True

    def __init__(
        self,
        name: str,
        dtypes: Sequence[DType],
        combine: Elementwise,
        start: Callable[[DType], Any],
        weigh: Callable[[Value, Value, Value, Axes], Value] | None = None,
    ) -> None:
        super().__init__(name)
        self.dtypes = dtypes
        self.combine = combine
        self.start = start
        # This scales a derivative, shaped like x, by each element's effect on the result: (g, x, out, axes).
        self.weigh = weigh

    def is_ordered(self, dtype: DType) -> bool:
        """Tells whether the order matters: in another, a product of floats could be infinity times zero."""
        return self.combine is elementwise.multiply and dtype.is_float

    def infer(self, x: TensorType, *, axes: Axes) -> TensorType:
        if x.dtype not in self.dtypes:
            raise TypeError(f"{self.name} is not defined for {x.dtype.name} tensors")
        if list(axes) != sorted(set(axes) & set(range(x.rank))):
            raise ValueError(f"{axes} are not ascending axes of {x}")
        return x.with_shape(dim for axis, dim in enumerate(x.shape) if axis not in axes)

    def evaluate(self, x: Array, *, axes: Axes) -> Any:
        ufunc: Any = self.combine.numpy
        # NumPy sums pairwise only along the last axis, so the others need the wider accumulator.
        dtype, items = TensorType.of(x).dtype, computable(x)
        wide = widened(items.dtype) if self.combine is elementwise.add else items.dtype
        if self.is_ordered(dtype):
            items = np.asarray(items, order="C")  # NumPy follows the order in memory.
        return ufunc.reduce(items, axes, wide, initial=self.start(dtype)).astype(x.dtype)

    def simplify(self, x: Value, *, axes: Axes) -> Value | None:
        result = self.infer(x.type, axes=axes)
        if all(x.shape[axis] == 1 for axis in axes):
            return p.reshape(x, shape=result.shape)
        if x.type.size == 0:
            return p.full(result, self.start(x.dtype))
        if x.dtype in HALVES:
            return p.cast(self(p.cast(x, dtype=float32), axes=axes), dtype=x.dtype)
        return None

    def index_map(self, x: TensorType, *, axes: Axes) -> IndexMap:
        own = tuple(range(x.rank))
        kept = tuple(axis for axis in own if axis not in axes)
        return IndexMap((own,), kept, axes, axes if self.is_ordered(x.dtype) else ())

    @property
    def reduction(self) -> Reduction:
        return self

    def _weigh(self, op: Op, derivative: Value) -> Value:
        return self.weigh(derivative, op.operands[0], op.result, op.attrs["axes"]) if self.weigh else derivative

    def vjp(self, op: Op, cotangent: Value, position: int) -> Value:
        return self._weigh(op, p.repeat_along(cotangent, op.operands[0].shape, op.attrs["axes"]))

    def jvp(self, op: Op, tangents: Derivatives) -> Value:
        return reduce_sum(self._weigh(op, p.or_zeros(tangents[0], op.operands[0].type)), **op.attrs)

    def batch(self, x: Value, *, axes: Axes) -> Value:
        return self(x, axes=tuple(axis + 1 for axis in axes))


def _broadcast_total(reduction: Reduction, x: Value, axes: Axes) -> Term:
    return Term(p.repeat_along(reduction(x, axes=axes), x.shape, axes))


def _share_among_ties(g: Value, x: Value, out: Value, axes: Axes) -> Value:
    winners = Term(x).equals(Term(p.repeat_along(out, x.shape, axes)))
    return winners.choose(Term(g) / _broadcast_total(reduce_sum, p.cast(winners.value, dtype=x.dtype), axes), 0).value


def _product_of_others(g: Value, x: Value, out: Value, axes: Axes) -> Value:
    """Scales `g` by the product of the other elements, which may be finite even where the whole product is not."""
    kept = tuple(axis for axis in range(x.rank) if axis not in axes)
    moved = p.permute(p.cast(x, dtype=float64), axes=(*kept, *axes))
    rows = p.reshape(moved, shape=(product(moved.shape[: len(kept)]), product(moved.shape[len(kept) :])))
    others = p.reshape(product_of_others(Matrix(rows)).value, shape=moved.shape)
    others = p.permute(others, axes=p.inverse_permutation((*kept, *axes)))
    return p.cast(p.multiply(p.cast(g, dtype=float64), others), dtype=x.dtype)


def _lowest(dtype: DType) -> Any:
    return -np.inf if dtype.is_inexact else int(np.iinfo(dtype.numpy).min)


def _highest(dtype: DType) -> Any:
    return np.inf if dtype.is_inexact else int(np.iinfo(dtype.numpy).max)


reduce_sum = Reduction("reduce_sum", NUMBERS + COMPLEX, elementwise.add, lambda dtype: 0)
reduce_prod = Reduction("reduce_prod", NUMBERS, elementwise.multiply, lambda dtype: 1, _product_of_others)
reduce_max = Reduction("reduce_max", NUMBERS, elementwise.maximum, _lowest, _share_among_ties)
reduce_min = Reduction("reduce_min", NUMBERS, elementwise.minimum, _highest, _share_among_ties)
reduce_all = Reduction("reduce_all", BOOLS, elementwise.logical_and, lambda dtype: True)
reduce_any = Reduction("reduce_any", BOOLS, elementwise.logical_or, lambda dtype: False)
