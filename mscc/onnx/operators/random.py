"""Operators that draw random numbers. They use mscc's generator, which `set_seed` decides, and not their own seeds."""

from __future__ import annotations

from mscc import ops
from mscc.ir import DType
from mscc.ir.dtypes import bool_
from mscc.onnx.table import constant, rule
from mscc.tensors.tensor import Tensor


@rule("RandomNormal", ignores="seed")
def _normal(*, shape: tuple[int, ...], dtype: DType, mean: float, scale: float) -> Tensor:
    return ops.randn(shape, dtype=dtype) * scale + mean


@rule("RandomUniform", ignores="seed")
def _uniform(*, shape: tuple[int, ...], dtype: DType, low: float, high: float) -> Tensor:
    return ops.rand(shape, dtype=dtype) * (high - low) + low


@rule("RandomNormalLike", ignores="seed")
def _normal_like(x: Tensor, *, mean: float, scale: float, dtype: DType | None = None) -> Tensor:
    return _normal(shape=x.shape, dtype=dtype or x.dtype, mean=mean, scale=scale)


@rule("RandomUniformLike", ignores="seed")
def _uniform_like(x: Tensor, *, low: float, high: float, dtype: DType | None = None) -> Tensor:
    return _uniform(shape=x.shape, dtype=dtype or x.dtype, low=low, high=high)


@rule("Bernoulli", ignores="seed")
def _bernoulli(x: Tensor, *, dtype: DType | None = None) -> Tensor:
    return ops.cast(ops.rand_like(x) < x, dtype or x.dtype)


@rule("Multinomial", ignores="seed")
def _multinomial(logits: Tensor, *, dtype: DType, sample_size: int) -> Tensor:
    return ops.cast(ops.multinomial(ops.softmax(logits), sample_size), dtype)


@rule("Dropout", since=7, ignores="seed", constants=(1,))
def _dropout(x: Tensor, ratio: Tensor | float | None = None, training: Tensor | None = None) -> list[Tensor]:
    if training is None or not constant(training, "whether Dropout is training"):
        return [x, ops.ones_like(x, dtype=bool_)]
    rate = 0.5 if ratio is None else ratio
    is_kept = ops.rand(x.shape) >= rate
    return [ops.cast(ops.where(is_kept, x / (1 - rate), 0), x.dtype), is_kept]
