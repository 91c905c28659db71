"""Limiting the length of gradients."""

from __future__ import annotations

import functools
from typing import Any

from mscc import primitives as p
from mscc.ir.tree import leaves, map_tree
from mscc.ops.arrays.joining import addn
from mscc.ops.math.elementwise import at_least_float32, cast, isfinite, maximum, minimum, sqrt, square, where
from mscc.ops.math.reductions import amax, sum_
from mscc.ops.operands import check_choice, floats, inexact, read
from mscc.ops.registry import operator
from mscc.tensors.tensor import Tensor, as_tensor


def length(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Returns the Euclidean length of all of a tensor, or along `axis`."""
    return sqrt(sum_(square(at_least_float32(x)), axis, keepdims))


def shortened(x: Any, limit: Any, axis: Any = None) -> Tensor:
    """Scales down all of a tensor, or each of its lines along `axis`, to a Euclidean length of at most `limit`."""
    squares = sum_(square(at_least_float32(x)), axis, True)
    is_long = squares > limit * limit
    return cast(x * where(is_long, limit / sqrt(where(is_long, squares, 1)), 1), floats(x).dtype)


def _joint_norm(tensors: Any, order: float) -> Tensor:
    sizes = [at_least_float32(abs(inexact(x))) for x in leaves(tensors)]
    if order == float("inf"):
        return functools.reduce(maximum, [amax(x) for x in sizes])
    return addn([sum_(x**order) for x in sizes]) ** (1 / order)


def _rescaled(tensors: Any, factor: Tensor) -> Any:
    return map_tree(lambda x: cast(inexact(x) * factor, inexact(x).dtype), tensors)


@operator()
def clip_by_global_norm(x: Any, clip_norm: Any = 1.0, use_norm: None = None) -> Any:
    """Scales all the tensors alike, so that their joint Euclidean length is at most `clip_norm`."""
    check_choice("use_norm", use_norm, None)
    p.require(read((as_tensor(clip_norm) > 0).reshape(())), ValueError, "clip_norm must be positive")
    return _rescaled(tuple(x) if isinstance(x, list) else x, clip_norm / maximum(_joint_norm(x, 2), clip_norm))


@operator()
def clip_by_norm(x: Any, max_norm: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False) -> Any:
    """Scales all the tensors alike, so that their joint norm of this order is at most `max_norm`."""
    if norm_type <= 0:
        raise ValueError(f"norm_type must be positive, but is {norm_type}")
    norm = _joint_norm(x, norm_type)
    if error_if_nonfinite:
        p.require(read(isfinite(norm)), RuntimeError, "the norm to clip is not finite")
    return _rescaled(x, minimum(max_norm / (norm + 1e-6), 1))
