"""Quantizing and dequantizing, and the contractions of quantized tensors, which accumulate in int32."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc import ops
from mscc import primitives as p
from mscc.ir import DType
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import float32, int32, uint8
from mscc.onnx.operators.spatial import WINDOW_ATTRIBUTES, conv
from mscc.onnx.table import rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.arrays.padding import require_at_most
from mscc.ops.operands import read
from mscc.tensors.shapes import as_axis
from mscc.tensors.tensor import Tensor, wrap


def spread(given: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Lets a scale or a zero point broadcast over `x`. There is one for all, for each slice, or for each block."""
    if read(given).type.size == 1 and not block_size:
        return reshaped(given, ())
    along = as_axis(axis, x.ndim)
    if not block_size:
        return reshaped(given, (*dims_of(given), *(1,) * (x.ndim - along - 1))) if given.ndim == 1 else given
    repeated, size = read(ops.repeat_interleave(given, block_size, along)), dims_of(x)[along]
    require_at_most(size, repeated.shape[along], f"blocks of {block_size} do not cover an axis of ", size)
    return wrap(p.slice_axis(repeated, along, 0, size))


def _saturated(x: Tensor, zero_point: Tensor | int, dtype: DType, bits: int = 0) -> Tensor:
    levels, is_signed = 2 ** (bits or 8 * dtype.itemsize), np.iinfo(dtype.numpy).min < 0
    low = -levels // 2 if is_signed else 0
    return ops.cast(
        ops.clamp(ops.cast(ops.rint(x), float32) + ops.cast(zero_point, float32), low, low + levels - 1), dtype
    )


def centred(x: Tensor, zero_point: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    wide = ops.cast(x, float32 if x.dtype.is_float else int32)
    return wide if zero_point is None else wide - ops.cast(spread(zero_point, x, axis, block_size), wide.dtype)


@rule("QuantizeLinear", ignores="saturate", frozen=(1, 2))
def _quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    bits: int = 0,
) -> Tensor:
    """`bits` is set for a type of less than a byte, which is held in one."""
    dtype = precision or scale.dtype
    scaled = ops.cast(x, dtype) / ops.cast(spread(scale, x, axis, block_size), dtype)
    if zero_point is None:
        return _saturated(scaled, 0, output_dtype or uint8, bits)
    return _saturated(scaled, spread(zero_point, x, axis, block_size), zero_point.dtype, bits)


@rule("DequantizeLinear", frozen=(0, 1, 2))
def _dequantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Tensor:
    if block_size > 0 and (blocks := _in_blocks(x, axis, block_size, scale, zero_point)):
        # The scales then only broadcast, so a matmul can decode the weight as it reads it.
        return reshaped(_dequantize(*blocks, output_dtype=output_dtype), dims_of(x))
    steps = ops.cast(centred(x, zero_point, axis, block_size), float32)
    return ops.cast(steps * spread(scale, x, axis, block_size), output_dtype or scale.dtype)


def _in_blocks(x: Tensor, axis: int, block_size: int, *given: Tensor | None) -> list[Any] | None:
    """Splits an axis of `x` into whole blocks, if it can. What is `given` for each block gets an axis of size 1."""
    shape, along = dims_of(x), as_axis(axis, x.ndim)
    if (count := exact_quotient(shape[along], block_size)) is None:
        return None
    before, after = (*shape[:along], count), shape[along + 1 :]
    if any(each is not None and dims_of(each) != (*before, *after) for each in given):
        return None
    each_block = (None if each is None else reshaped(each, (*before, 1, *after)) for each in given)
    return [reshaped(x, (*before, block_size, *after)), *each_block]


@rule("DynamicQuantizeLinear")
def _dynamic_quantize(x: Tensor) -> list[Tensor]:
    low, high = ops.amin(x, initial=0), ops.amax(x, initial=0)
    scale = ops.where(high > low, (high - low) / 255, 1)
    zero_point = _saturated(-low / scale, 0, uint8)
    return [_saturated(x / scale, zero_point, uint8), scale, zero_point]


@rule("MatMulInteger")
def _matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    return centred(a, a_zero, -2) @ centred(b, b_zero, -1)


@rule("ConvInteger", ignores="kernel_shape", passes=f"group {WINDOW_ATTRIBUTES}")
def _conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **window: Any
) -> Tensor:
    return conv(centred(x, x_zero, 1), centred(w, w_zero, 0), **window)


@rule("QLinearMatMul", frozen=(1, 4, 6))
def _quantized_matmul(*operands: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero_point = operands
    factor = ops.cast(spread(a_scale, a, -2), float32) * spread(b_scale, b, -1) / reshaped(scale, ())
    return _saturated(_matmul_integer(a, b, a_zero, b_zero) * factor, reshaped(zero_point, ()), zero_point.dtype)


@rule("QLinearConv", ignores="kernel_shape", passes=f"group {WINDOW_ATTRIBUTES}", frozen=(1, 4, 6))
def _quantized_conv(*operands: Tensor, **window: Any) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero_point, *bias = operands
    total = conv(centred(x, x_zero, 1), centred(w, w_zero, 0), *bias, **window)
    factor = reshaped(x_scale, ()) * spread(w_scale, total, 1) / reshaped(scale, ())
    return _saturated(total * factor, reshaped(zero_point, ()), zero_point.dtype)
