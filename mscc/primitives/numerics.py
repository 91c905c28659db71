"""Defines the element functions that NumPy lacks, or whose edge cases it leaves to the platform."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array, is_bfloat16


def computable(x: Array) -> Array:
    """Returns `x` in a dtype that all of NumPy knows."""
    return x.astype(np.float32) if is_bfloat16(x.dtype) else x


def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Returns the dtype in which NumPy's floats and complex numbers accumulate."""
    return np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype


def by_element(function: Callable[[float], float]) -> Callable[[Array], Array]:
    each = np.frompyfunc(function, 1, 1)
    return lambda x: np.asarray(each(x.astype(np.float64)), np.float64).astype(x.dtype)


def sigmoid(x: Array) -> Array:
    wide = x.astype(np.float64)
    small = np.exp(-np.abs(wide))
    return np.asarray(np.where(wide < 0, small, 1) / (1 + small)).astype(x.dtype)


def trunc_divide(a: Array, b: Array) -> Any:
    return np.floor_divide(np.subtract(a, np.fmod(a, b)), b)


def power(base: Array, exponent: Array) -> Any:
    """Raises `base` to a power. An integer to a negative power is truncated toward zero."""
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    raised = np.power(base, np.where(exponent < 0, exponent & 1, exponent).astype(base.dtype))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, raised).astype(base.dtype)


def convert(x: Array, dtype: np.dtype[Any]) -> Array:
    """Casts `x`. From float to integer it truncates toward zero and saturates, and NaN gives 0."""
    x = computable(x)
    if is_bfloat16(dtype) and x.dtype != np.float32:
        # Some releases of ml_dtypes would round twice, by way of float32.
        step = np.ldexp(1.0, np.maximum(np.frexp(x.astype(np.float64))[1] - 8, -133))
        x = np.asarray(np.rint(x / step) * step)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits, wide = np.iinfo(dtype), np.trunc(x.astype(np.float64))
    too_large, too_small = wide >= float(limits.max + 1), wide < float(limits.min)
    result = np.where(too_large | too_small | np.isnan(wide), 0, wide).astype(dtype)
    result[too_large] = limits.max
    result[too_small] = limits.min
    return result
