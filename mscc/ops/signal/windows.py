"""Window functions, which taper a signal before its transform."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir.dtypes import float32, float64, int64
from mscc.ops.arrays.creation import dtype_or
from mscc.ops.math.elementwise import cast, cos, exp, maximum, sqrt, where
from mscc.ops.math.special import bessel_i0e
from mscc.ops.operands import count
from mscc.ops.registry import operator
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import as_size
from mscc.tensors.tensor import Tensor, wrap


def _window(window_length: Any, periodic: bool, dtype: Any, shape: Callable[[Tensor], Tensor]) -> Tensor:
    """`shape` is given each point's place, from -1 to 1. A periodic window is a longer one less its last point."""
    length = as_size(window_length)
    places = (
        wrap(p.iota(size=length, dtype=float64)) * 2 / maximum(count(length if periodic else length - 1, float64), 1)
        - 1
    )
    return cast(where(count(length, int64) > 1, shape(places), 1), dtype_or(dtype, float32))


@operator("HammingWindow", init=["periodic", "alpha", "beta", "dtype"])
def hamming_window(
    window_length: Any, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: Any = None
) -> Tensor:
    """Returns `alpha - beta * cos(2 pi n / N)`."""
    return _window(window_length, periodic, dtype, lambda x: alpha + beta * cos(math.pi * x))


@operator()
def hann_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Tensor:
    """Returns `(1 - cos(2 pi n / N)) / 2`."""
    return hamming_window(window_length, periodic, 0.5, 0.5, dtype=dtype)


@operator("BlackmanWindow", init=["periodic", "dtype"])
def blackman_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Tensor:
    """Returns `0.42 - 0.5 * cos(2 pi n / N) + 0.08 * cos(4 pi n / N)`."""
    return _window(window_length, periodic, dtype, lambda x: 0.42 + 0.5 * cos(math.pi * x) + 0.08 * cos(math.tau * x))


@operator("BartlettWindow", init=["periodic", "dtype"])
def bartlett_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Tensor:
    """Returns a triangle that rises from 0 to 1 and falls again."""
    return _window(window_length, periodic, dtype, lambda x: 1 - abs(x))


@operator()
def kaiser_window(window_length: Any, periodic: bool = True, beta: Any = 12.0, *, dtype: Any = None) -> Tensor:
    """Returns `i0(beta * sqrt(1 - x ** 2)) / i0(beta)` for `x` from -1 to 1, by default in float64."""
    peak = abs(wrap(operand_value(beta, float64)))

    def shape(x: Tensor) -> Tensor:
        height = peak * sqrt(1 - x * x)
        return bessel_i0e(height) / bessel_i0e(peak) * exp(height - peak)

    return _window(window_length, periodic, dtype_or(dtype, float64), shape)
