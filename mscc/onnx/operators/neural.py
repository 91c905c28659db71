"""Activations and normalizations. Attention, rotary embeddings and the losses are computed as ONNX defines them."""

from __future__ import annotations

from collections.abc import Callable

from mscc import ops
from mscc import primitives as p
from mscc.ir import product
from mscc.ir.dtypes import float32
from mscc.onnx.table import rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.arrays.padding import padded
from mscc.ops.linalg.matmul import per_channel
from mscc.ops.math.elementwise import at_least_float32
from mscc.ops.neural.activations import two_slopes
from mscc.ops.neural.normalization import scaled_by_channel, standardized
from mscc.ops.operands import read
from mscc.tensors.shapes import as_axis
from mscc.tensors.tensor import Tensor, wrap

rule("Relu")(ops.relu)
rule("Sigmoid")(ops.sigmoid)
rule("Tanh")(ops.tanh)
rule("Softsign")(ops.softsign)
rule("HardSwish")(ops.hardswish)
rule("Mish")(ops.mish)
rule("Elu")(ops.elu)
rule("Celu")(ops.celu)
rule("Gelu")(ops.gelu)
rule("Softplus")(lambda x: ops.softplus(x, threshold=40))  # From there on, float64 too cannot tell it from x.
rule("LeakyRelu")(lambda x, alpha: two_slopes(x, alpha))
rule("PRelu", since=7)(lambda x, slope: ops.where(x < 0, x * slope, x))
rule("Selu")(lambda x, alpha, gamma: gamma * ops.elu(x, alpha))
rule("HardSigmoid")(lambda x, alpha, beta: ops.clamp(x * alpha + beta, 0, 1))
rule("ThresholdedRelu")(lambda x, alpha: ops.where(x > alpha, x, 0))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return ops.equal(wrap(p.positions(dims_of(x), axis)), ops.argmax(x, axis, True))


def _enter_softmax(op_type: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @rule(op_type, widens=True)
    def apply(x: Tensor, *, axis: int, opset: int) -> Tensor:
        own, along = dims_of(x), as_axis(axis, x.ndim)
        rows = x if opset >= 13 else reshaped(x, (*own[:along], product(own[along:])))
        return reshaped(ops.cast(function(at_least_float32(rows), along), x.dtype), own)


_enter_softmax("Softmax", ops.softmax)
_enter_softmax("LogSoftmax", ops.log_softmax)
_enter_softmax("Hardmax", _hardmax)


@rule("BatchNormalization", since=7, frozen=(3, 4))
def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
) -> list[Tensor]:
    if not training_mode:
        factor = at_least_float32(scale) * ops.rsqrt(at_least_float32(variance) + epsilon)
        return [ops.cast(scaled_by_channel(x - per_channel(mean, x), factor, bias), x.dtype)]
    result, *found = standardized(x, (0, *range(2, x.ndim)), epsilon)
    tracked = (
        old * momentum + ops.ravel(new) * (1 - momentum) for old, new in zip((mean, variance), found, strict=True)
    )
    return [scaled_by_channel(result, scale, bias), *(ops.cast(each, mean.dtype) for each in tracked)]


@rule("InstanceNormalization")
def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return scaled_by_channel(standardized(x, tuple(range(2, x.ndim)), epsilon)[0], scale, bias)


@rule("GroupNormalization", ignores="stash_type")
def _group_norm(x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float, opset: int) -> Tensor:
    if opset < 21:  # There was one of each for a group.
        scale, bias = (ops.repeat_interleave(each, x.shape[1] // num_groups) for each in (scale, bias))
    return ops.group_norm(x, num_groups, scale, bias, epsilon)


@rule("LayerNormalization", ignores="stash_type")
def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int, epsilon: float) -> list[Tensor]:
    result, mean, variance = standardized(x, tuple(range(as_axis(axis, x.ndim), x.ndim)), epsilon)
    statistics = (ops.cast(each, float32) for each in (mean, ops.rsqrt(variance + epsilon)))
    return [result * scale if bias is None else result * scale + bias, *statistics]


@rule("RMSNormalization", ignores="stash_type")
def _rms_norm(x: Tensor, scale: Tensor, *, axis: int, epsilon: float) -> Tensor:
    wide, axes = at_least_float32(x), tuple(range(as_axis(axis, x.ndim), x.ndim))
    return ops.cast(wide * ops.rsqrt(ops.mean(wide * wide, axes, True) + epsilon), scale.dtype) * scale


@rule("LpNormalization")
def _lp_norm(x: Tensor, *, axis: int, p: int) -> Tensor:
    wide = at_least_float32(x)
    total = ops.sum(abs(wide) ** p, axis, True)
    return ops.cast(wide / ops.where(ops.equal(total, 0), 1, total) ** (1 / p), x.dtype)


@rule("LRN")
def _lrn(x: Tensor, *, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    wide = at_least_float32(x)
    squares = padded(read(wide * wide), [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    neighbours = p.slide(squares, axis=1, taps=size, stops=dims_of(x)[1], stride=1, dilation=1)
    return ops.cast(wide / (bias + alpha / size * ops.sum(wrap(neighbours), 1)) ** beta, x.dtype)
