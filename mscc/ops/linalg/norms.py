"""Norms of vectors and matrices, and distances."""

from __future__ import annotations

import math
from operator import index
from typing import Any

import numpy as np

from mscc.ops.arrays.layout import dims_of, moveaxis, rank, reshaped
from mscc.ops.linalg.factorizations import inverse, singular_values
from mscc.ops.math.elementwise import at_least_float32, cast, equal, maximum, not_equal, sqrt, square, where
from mscc.ops.math.reductions import amax, amin, sum_
from mscc.ops.operands import check_choice, floats, inexact
from mscc.ops.registry import operator, operator_class
from mscc.tensors.promotion import align, float_type
from mscc.tensors.shapes import as_axis, as_sizes
from mscc.tensors.tensor import Tensor, as_tensor, wrap


def _as_floats(input: Any, dtype: Any) -> Tensor:
    return inexact(input if dtype is None else cast(input, dtype))


@operator()
def vector_norm(input: Any, ord: float = 2, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """Returns the `ord`-norm over the axes. At a vector of zeros, its gradient is zero."""
    if isinstance(ord, str):
        raise ValueError(f"the order of a vector's norm is a number, not {ord!r}")
    x = _as_floats(input, dtype)
    x = abs(x) if x.dtype.is_complex else x
    if math.isinf(ord):
        return (amax if ord > 0 else amin)(abs(x), axis, keepdims)
    if ord in (0, 1):
        return sum_(abs(x) if ord else cast(not_equal(x, 0), x.dtype), axis, keepdims)
    wide = at_least_float32(x)
    total = sum_(square(wide) if ord == 2 else abs(wide) ** ord, axis, keepdims)
    is_zero = equal(total, 0)
    safe = where(is_zero, 1, total)
    return cast(where(is_zero, 0 if ord > 0 else math.inf, sqrt(safe) if ord == 2 else safe ** (1 / ord)), x.dtype)


@operator()
def matrix_norm(
    input: Any, ord: Any = "fro", axis: Any = (-2, -1), keepdims: bool = False, *, dtype: Any = None
) -> Tensor:
    """Returns the norm of the matrices in two axes. The orders 2, -2 and "nuc" come from the singular values."""
    check_choice("a matrix norm's order", ord, "fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    x = _as_floats(input, dtype)
    axes = [as_axis(each, x.ndim) for each in as_sizes(axis)]
    if len(set(axes)) != 2 or len(axes) != 2:
        raise ValueError(f"a matrix norm is taken over two axes, not {axis}")
    if ord == "fro":
        return vector_norm(x, 2, axes, keepdims)
    if ord not in ("nuc", 2, -2):
        return (amax if ord > 0 else amin)(sum_(abs(x), axes[math.isinf(ord)], True), axes, keepdims)
    values = singular_values(moveaxis(x, axes, (-2, -1)))
    result = sum_(values, -1) if ord == "nuc" else values[..., 0 if ord > 0 else -1]
    return (
        reshaped(result, tuple(1 if at in axes else dim for at, dim in enumerate(dims_of(x)))) if keepdims else result
    )


@operator(method=True)
def norm(input: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """Returns a vector's norm along one axis, or a matrix's over two; by default the root of the sum of squares."""
    axes = list(range(rank(input))) if axis is None else as_sizes(axis)
    if ord is None or ord == "fro":
        return vector_norm(input, 2, axis, keepdims, dtype=dtype)
    if len(axes) == 2:
        return matrix_norm(input, ord, axes, keepdims, dtype=dtype)
    return vector_norm(input, ord, axis, keepdims, dtype=dtype)


@operator()
def cond(input: Any, p: Any = None) -> Tensor:
    """Returns the condition number of matrices in a norm: by default, the largest singular value over the smallest."""
    if p is None or p in (2, -2):
        values = singular_values(input)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return matrix_norm(input, p) * matrix_norm(inverse(input), p)


@operator_class("LpNorm", init=["axis", "p", "keep_dims", "epsilon"])
def _lp_norm(input: Any, axis: Any, p: int = 2, keep_dims: bool = False, epsilon: float = 1e-12) -> Tensor:
    """Returns the p-norm over the axes, or `epsilon` if that is larger."""
    return maximum(vector_norm(input, p, axis, keep_dims), epsilon)


@operator_class("L2Normalize", init=["axis", "epsilon"])
def _l2_normalize(input: Any, axis: Any = 0, epsilon: float = 1e-4) -> Tensor:
    """Returns `x / sqrt(max(sum(x * x), epsilon))` along an axis."""
    return floats(input) * (1 / sqrt(maximum(sum_(square(input), axis, True), epsilon)))


@operator("Cdist", init=["p"])
def cdist(x1: Any, x2: Any, p: float = 2.0) -> Tensor:
    """Returns the p-norm distance from each row of `x1` to each row of `x2`."""
    return vector_norm(as_tensor(x1)[..., :, None, :] - as_tensor(x2)[..., None, :, :], p, -1)


@operator("Pdist", init=["p"])
def pdist(input: Any, p: float = 2.0) -> Tensor:
    """Returns the p-norm distance between each two rows, in the order of the upper triangle of `cdist`."""
    x = floats(input)
    if x.ndim < 2:
        raise ValueError(f"expected rows, but got a tensor of rank {x.ndim}")
    first, second = np.triu_indices(index(x.shape[-2]), 1)
    return vector_norm(x[..., first, :] - x[..., second, :], p, -1)


@operator()
def dist(input: Any, other: Any, p: float = 2) -> Tensor:
    """Returns the `p`-norm of the difference, over all its elements."""
    return vector_norm(floats(input) - other, p)


@operator()
def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Returns the cosine between the vectors along `dim`. The product of their lengths counts as at least `eps`."""
    dtype = float_type(x1, x2)
    a, b = (at_least_float32(wrap(each)) for each in align(x1, x2, dtype=dtype))
    return cast(sum_(a * b, dim) / maximum(vector_norm(a, 2, dim) * vector_norm(b, 2, dim), eps), dtype)


@operator("Renorm", init=["p", "dim", "maxnorm"], method=True)
def renorm(input: Any, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scales down each slice along `dim` whose p-norm is above `maxnorm`."""
    x = floats(input)
    others = [axis for axis in range(x.ndim) if axis != as_axis(dim, x.ndim)]
    length = vector_norm(x, p, others, True) if others else abs(x)
    return x * where(length > maxnorm, maxnorm / (length + 1e-7), 1)
