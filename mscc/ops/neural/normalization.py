"""Normalizing by the statistics of a layer or of a batch."""

from __future__ import annotations

from typing import Any

from mscc.ir import Dim, product
from mscc.ops.arrays.creation import ones_like, zeros_like
from mscc.ops.arrays.layout import dims_of, moveaxis, ravel, reshaped
from mscc.ops.linalg.matmul import per_channel
from mscc.ops.math.elementwise import at_least_float32, cast, maximum, rsqrt, square
from mscc.ops.math.reductions import mean
from mscc.ops.operands import check_choice, count, floats
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator, operator_class
from mscc.tensors.mutation import assign, updates_first
from mscc.tensors.precision import keeps_weights
from mscc.tensors.shapes import as_axis, as_shape, floor_quotient, require_equal
from mscc.tensors.tensor import Tensor, as_tensor


def standardized(input: Any, axes: Any, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the input with mean 0 and variance 1 over the axes, then the mean and the variance that it had."""
    x = floats(input)
    wide = at_least_float32(x)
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
    return _scaled(result, weight, bias)


def _scaled(x: Tensor, weight: Any, bias: Any) -> Tensor:
    result = x if weight is None else x * weight
    return cast(result if bias is None else result + bias, x.dtype)


def _require_channels(x: Tensor, *vectors: Any) -> None:
    if x.ndim < 2:
        raise ValueError(f"expected batch and channel axes, but got a tensor of rank {x.ndim}")
    dims = dims_of(x)
    for shape in (dims_of(vector) for vector in vectors if vector is not None):
        require_equal(dims[1], product(shape), "an input of shape ", dims, " meets a scale or a bias of ", shape)


def scaled_by_channel(x: Tensor, weight: Any, bias: Any) -> Tensor:
    """Returns `x * weight + bias` along axis 1. Either vector may be None."""
    _require_channels(x, weight, bias)
    return _scaled(x, *(None if vector is None else per_channel(vector, x) for vector in (weight, bias)))


@operator()
def group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    """Standardizes each group of channels within each example, then scales and shifts each channel."""
    x = floats(input)
    _require_channels(x)
    if num_groups < 1:
        raise ValueError(f"num_groups must be positive, but is {num_groups}")
    dims = dims_of(x)
    width = floor_quotient(dims[1], num_groups)
    require_equal(width * num_groups, dims[1], "the channels of ", dims, f" do not form {num_groups} equal groups")
    groups = reshaped(x, (dims[0], num_groups, width * product(dims[2:])))
    return scaled_by_channel(reshaped(standardized(groups, 2, eps)[0], dims), weight, bias)


@operator("RmsNorm", init=["epsilon"])
def rms_norm(x: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """Divides by the root mean square of the last axes, those of `gamma`, and scales. Also gives 1 / that root."""
    wide = at_least_float32(x)
    _require_trailing(wide, dims_of(gamma), "gamma")
    factor = rsqrt(mean(square(wide), tuple(range(-len(dims_of(gamma)), 0)), True) + epsilon)
    return cast(wide * factor * gamma, floats(x).dtype), factor


@updates_first
def track(
    mean: Tensor, variance: Tensor, centre: Tensor, batch_variance: Tensor, samples: Dim | Tensor, momentum: float
) -> None:
    """Moves running statistics toward the mean and the biased variance of so many samples."""
    size = samples if isinstance(samples, Tensor) else count(samples, batch_variance.dtype)
    for moving, sample in ((mean, centre), (variance, batch_variance * (size / maximum(size - 1, 1)))):
        assign(moving, stop_gradient(moving * (1 - momentum) + sample * momentum))


@operator_class("BatchNorm", init=["is_training", "epsilon", "momentum", "data_format"])
@keeps_weights
def normalize_batch(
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
    """Returns `batch_norm`, followed by the scale, the bias, and the mean and the variance that it used."""
    check_choice("data_format", data_format, "NCHW", "NHWC")
    x = floats(input)
    if data_format == "NHWC":
        result, *rest = normalize_batch(moveaxis(x, -1, 1), scale, bias, mean, variance, is_training, epsilon, momentum)
        return moveaxis(result, 1, -1), *rest
    _require_channels(x, scale, bias)
    dims = dims_of(x)
    if is_training:
        unit, centre, batch_variance = standardized(x, (0, *range(2, x.ndim)), epsilon)
        centre, batch_variance = ravel(centre), ravel(batch_variance)
        track(mean, variance, centre, batch_variance, product((dims[0], *dims[2:])), momentum)
        scaled = unit * per_channel(scale, x)
    else:
        centre, batch_variance = stop_gradient((as_tensor(mean), as_tensor(variance)))
        scaled = (x - per_channel(centre, x)) * per_channel(rsqrt(batch_variance + epsilon) * scale, x)
    return cast(scaled + per_channel(bias, x), x.dtype), as_tensor(scale), as_tensor(bias), centre, batch_variance


@operator()
@keeps_weights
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
    scale = ones_like(running_mean) if weight is None else weight
    shift = zeros_like(running_mean) if bias is None else bias
    return normalize_batch(input, scale, shift, running_mean, running_var, training, eps, momentum)[0]
