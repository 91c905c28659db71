"""Activation functions, arranged so that each fuses into few passes over its rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc import primitives as p
from mscc.ir.dtypes import float32
from mscc.ops.arrays.layout import dims_of
from mscc.ops.linalg.matmul import per_channel
from mscc.ops.math.elementwise import (
    at_least_float32,
    cast,
    clamp,
    clip_by_value,
    erf,
    exp,
    expm1,
    log,
    log1p,
    sigmoid,
    tanh,
    where,
)
from mscc.ops.math.reductions import peak, sum_
from mscc.ops.operands import check_choice, floats, read
from mscc.ops.registry import operator, operator_class
from mscc.tensors.mutation import assign, updates_first
from mscc.tensors.precision import selects_weights
from mscc.tensors.promotion import float_type
from mscc.tensors.shapes import as_axis, broadcast_to, floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, as_tensor, number_of_dim, wrap

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


@operator("ReLU", method=True)
@selects_weights
def relu(input: Any, inplace: bool = False) -> Tensor:
    """Returns `max(x, 0)`, whose slope at 0 is 0."""
    return _relu_in_place(input) if inplace else wrap(p.relu(read(input)))


@updates_first
def _relu_in_place(input: Tensor) -> Tensor:
    return assign(input, relu(input))


@operator("ReLU6")
def relu6(input: Any) -> Tensor:
    """Returns `min(max(x, 0), 6)`, whose slope is 0 at 0 and 1 at 6."""
    return where(as_tensor(input) > 6, 6, relu(input))


def two_slopes(input: Any, slope: Any) -> Tensor:
    """Returns `x` where it is positive, and `slope * x` elsewhere, which also gives the slope at 0."""
    x = floats(input)
    return where(x > 0, x, x * slope)


@operator()
def leaky_relu(input: Any, alpha: Any = 0.2) -> Tensor:
    """Returns `x` where it is positive, and `alpha * x` elsewhere. Its slope at 0 is the mean of the two."""
    x = floats(input)
    return where(x > 0, x, where(x < 0, x * alpha, x * ((1 + alpha) / 2)))


@operator("PReLU")
def prelu(input: Any, weight: Any) -> Tensor:
    """Returns `leaky_relu` with a slope for each channel, along axis 1, or one for all."""
    slopes = per_channel(weight, input) if dims_of(input) else as_tensor(weight).reshape(())
    return two_slopes(input, wrap(broadcast_to(read(slopes), dims_of(input))))


@operator("Elu", init=["alpha"])
def elu(input: Any, alpha: float = 1.0) -> Tensor:
    """Returns `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    x = floats(input)
    # An overflow on the side that is not chosen would make the gradient NaN.
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))


@operator("CeLU", init=["alpha"])
def celu(input: Any, alpha: float = 1.0) -> Tensor:
    """Returns `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ValueError("alpha cannot be zero")
    x = floats(input)
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x) * (1 / alpha)))


@operator("SeLU")
def selu(input: Any) -> Tensor:
    """Returns `elu` with the constants that keep mean and variance."""
    x = floats(input)
    return _SELU_SCALE * where(x < 0, _SELU_ALPHA * expm1(where(x < 0, x, 0)), x)


def _gated(input: Any, gate: Callable[[Tensor], Tensor]) -> Tensor:
    """Returns `x * gate(x)`. A 16-bit float is rounded once, since rounding each step costs more than the step."""
    x = at_least_float32(input)
    return cast(x * gate(x), float_type(input))


@operator()
def gelu(input: Any, approximate: str = "none") -> Tensor:
    """Returns `x` times the normal distribution function, which "tanh" approximates."""
    check_choice("approximate", approximate, "none", "tanh")
    if approximate == "none":
        return _gated(input, lambda x: 0.5 * erf(x * math.sqrt(0.5)) + 0.5)
    # (1 + tanh(u)) / 2 is sigmoid(2 u).
    scale = 2 * math.sqrt(2 / math.pi)
    return _gated(input, lambda x: sigmoid(x * (x * x * (0.044715 * scale) + scale)))


@operator_class("GeLU")
def _gelu(input: Any) -> Tensor:
    """Returns `gelu` in its tanh approximation."""
    return gelu(input, "tanh")


@operator("FastGeLU")
def fast_gelu(input: Any) -> Tensor:
    """Returns `x * sigmoid(1.702 * x)`, which is near to `gelu`."""
    return _gated(input, lambda x: sigmoid(x * 1.702))


@operator("SiLU")
def silu(input: Any) -> Tensor:
    """Returns `x * sigmoid(x)`."""
    return _gated(input, sigmoid)


@operator("Softplus")
def softplus(input: Any, beta: float = 1, threshold: float = 20) -> Tensor:
    """Returns `log(1 + exp(beta * x)) / beta`, which is taken as `x` once `beta * x` passes the threshold."""
    x = floats(input)
    scaled = (cast(x, float32) if x.itemsize < 4 else x) * beta
    is_linear = scaled > threshold
    return where(is_linear, x, cast(log1p(exp(where(is_linear, 0, scaled))) * (1 / beta), x.dtype))


@operator()
def logsigmoid(input: Any) -> Tensor:
    """Returns `log(sigmoid(x))` without underflow."""
    return -softplus(-floats(input))


@operator("Mish")
def mish(input: Any) -> Tensor:
    """Returns `x * tanh(softplus(x))`."""
    return _gated(input, lambda x: tanh(softplus(x)))


@operator("Softsign")
def softsign(input: Any) -> Tensor:
    """Returns `x / (1 + |x|)`."""
    x = floats(input)
    return x / (1 + abs(x))


@operator("HSigmoid")
def hardsigmoid(input: Any) -> Tensor:
    """Returns `relu6(x + 3) / 6`."""
    return flat_at_bounds(floats(input) + 3, 0, 6) * (1 / 6)


@operator("HSwish")
def hardswish(input: Any) -> Tensor:
    """Returns `x * hardsigmoid(x)`."""
    x = floats(input)
    return x * (clamp(x + 3, 0, 6) * (1 / 6))


def _check_bounds(min_val: float, max_val: float) -> None:
    if min_val > max_val:
        raise ValueError(f"min_val cannot exceed max_val, but they are {min_val} and {max_val}")


def flat_at_bounds(input: Any, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """Returns `x`, kept between two bounds, on which its slope is 0."""
    _check_bounds(min_val, max_val)
    x = as_tensor(input)
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


@operator()
def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """Returns `x`, kept between two bounds, on which its slope is a half."""
    _check_bounds(min_val, max_val)
    return clip_by_value(input, min_val, max_val)


@operator()
def threshold(input: Any, thr: float, value: float) -> Tensor:
    """Returns `x` where it exceeds `thr`, and `value` elsewhere."""
    return where(as_tensor(input) <= thr, value, input)


@operator("HShrink", init=["lambd"], method=True)
def hardshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """Returns 0 within `lambd` of zero, and `x` elsewhere."""
    return where(abs(floats(input)) <= lambd, 0, floats(input))


@operator("SoftShrink", init=["lambd"], aliases=["soft_shrink"])
def softshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """Returns `x`, moved toward zero by at most `lambd`."""
    if lambd < 0:
        raise ValueError(f"lambd cannot be negative, but is {lambd}")
    x = floats(input)
    return where(abs(x) <= lambd, 0, where(x > 0, x - lambd, x + lambd))


@operator()
def tanhshrink(input: Any) -> Tensor:
    """Returns `x - tanh(x)`."""
    return floats(input) - tanh(input)


def _halves(input: Any, axis: int) -> tuple[Tensor, Tensor]:
    x = floats(input)
    size, before = dims_of(x)[as_axis(axis, x.ndim)], (slice(None),) * as_axis(axis, x.ndim)
    require_equal(2 * floor_quotient(size, 2), size, f"axis {axis} of ", dims_of(x), " cannot be halved")
    half = number_of_dim(floor_quotient(size, 2))
    return x[(*before, slice(0, half))], x[(*before, slice(half, 2 * half))]


@operator("GLU", init=["axis"])
def glu(input: Any, axis: int = -1) -> Tensor:
    """Returns the first half along `axis`, times the sigmoid of the second."""
    first, second = _halves(input, axis)
    return first * sigmoid(second)


@operator()
def swiglu(input: Any, dim: int = -1) -> Tensor:
    """Returns `silu` of the first half along `dim`, times the second."""
    first, second = _halves(input, dim)
    return silu(first) * second


@operator()
def softmin(input: Any, axis: Any = -1, *, dtype: Any = None) -> Tensor:
    """Returns `softmax(-x)`."""
    return softmax(-floats(input), axis, dtype=dtype)


@operator("Softmax", init=["axis"], method=True)
def softmax(input: Any, axis: Any = -1, *, dtype: Any = None) -> Tensor:
    """Returns `exp(x)`, scaled to sum to one along `axis`."""
    x = floats(input if dtype is None else cast(input, dtype))
    weights = exp(x - peak(x, axis))
    return weights * (1 / sum_(weights, axis, True))


@operator("LogSoftmax", init=["axis"], method=True)
def log_softmax(input: Any, axis: Any = -1) -> Tensor:
    """Returns the logarithm of `softmax`, without underflow."""
    shifted = floats(input) - peak(input, axis)
    return shifted - log(sum_(exp(shifted), axis, True))
