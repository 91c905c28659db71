"""Normalizing by the statistics of a layer or of a batch."""

from __future__ import annotations

from typing import Any

from mscc.frontend.mutation import assign
from mscc.frontend.shapes import as_axis, as_shape, require_equal
from mscc.frontend.tensor import Tensor, as_tensor
from mscc.ir import product
from mscc.ir.dtypes import float16, float32
from mscc.ops.elementwise import cast, maximum, rsqrt, square
from mscc.ops.layout import dims_of, ravel
from mscc.ops.matrices import per_channel
from mscc.ops.operands import check_choice, count, floats
from mscc.ops.reductions import mean
from mscc.ops.registry import operator, operator_class
from mscc.ops.state import stop_gradient


def standardized(input: Any, axes: Any, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The input with mean 0 and variance 1 over the axes, then the mean and the variance that it had."""
    x = floats(input)
    wide = cast(x, float32) if x.dtype is float16 else x
    centre = mean(wide, axes, True)
    # Centring first costs a second pass, and keeps a large mean from cancelling the variance.
    centred = wide - centre
    variance = mean(square(centred), axes, True)
    return cast(centred * rsqrt(variance + epsilon), x.dtype), centre, variance


def _require_trailing(x: Tensor, shape: tuple[Any, ...], name: str) -> None:
    message = (f"{name} has shape ", shape, ", which is not the end of the input's shape ", dims_of(x))
    require_equal(len(shape) <= x.ndim, True, *message)
    for own, wanted in zip(reversed(dims_of(x)), reversed(shape), strict=False):
        require_equal(own, wanted, *message)


@operator_class("LayerNorm", init=["begin_norm_axis", "begin_params_axis", "epsilon"])
def normalize_layer(
    input: Any, gamma: Any, beta: Any, begin_norm_axis: int = 1, begin_params_axis: int = 1, epsilon: float = 1e-7
) -> tuple[Tensor, Tensor, Tensor]:
    """Standardizes the axes from `begin_norm_axis` on, then scales and shifts. Also gives the mean and variance."""
    x = as_tensor(input)
    _require_trailing(x, dims_of(gamma), "gamma")
    as_axis(begin_params_axis, x.ndim)
    result, centre, variance = standardized(x, tuple(range(as_axis(begin_norm_axis, x.ndim), x.ndim)), epsilon)
    return cast(result * gamma + beta, result.dtype), centre, variance


@operator()
def layer_norm(input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    """Standardizes the last axes, whose sizes are `normalized_shape`, then scales and shifts."""
    x, shape = as_tensor(input), as_shape(normalized_shape)
    _require_trailing(x, shape, "normalized_shape")
    result = standardized(x, tuple(range(-len(shape), 0)), eps)[0]
    result = result if weight is None else result * weight
    return result if bias is None else result + bias


@operator_class("BatchNorm", init=["is_training", "epsilon", "momentum", "data_format"])
def _batch_norm(
    input: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    is_training: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    data_format: str = "NCHW",
) -> tuple[Tensor, ...]:
    """`batch_norm`, followed by the scale, the bias, and the mean and the variance that it used."""
    check_choice("data_format", data_format, "NCHW")
    x = floats(input)
    if x.ndim < 2:
        raise ValueError(f"expected batch and channel axes, but got a tensor of rank {x.ndim}")
    dims = dims_of(x)
    require_equal(dims[1], product(dims_of(scale)), "an input of shape ", dims, " meets a scale of ", dims_of(scale))
    if is_training:
        unit, centre, spread = standardized(x, (0, *range(2, x.ndim)), epsilon)
        centre, spread, size = ravel(centre), ravel(spread), count(product((dims[0], *dims[2:])), spread.dtype)
        unbiased = spread * (size / maximum(size - 1, 1))
        for moving, sample in ((mean, centre), (variance, unbiased)):
            assign(moving, stop_gradient(moving * (1 - momentum) + sample * momentum))
        scaled = unit * per_channel(scale, x)
    else:
        centre, spread = stop_gradient((as_tensor(mean), as_tensor(variance)))
        scaled = (x - per_channel(centre, x)) * per_channel(rsqrt(spread + epsilon) * scale, x)
    return cast(scaled + per_channel(bias, x), x.dtype), as_tensor(scale), as_tensor(bias), centre, spread


@operator()
def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each channel: by the running statistics, or in training by the batch's, which they then follow."""
    return _batch_norm(input, weight, bias, running_mean, running_var, training, eps, momentum)[0]
