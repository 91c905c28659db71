"""Products in floats whose operands are quantized. They read the integers as they are stored."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc import ops
from mscc.ir import product
from mscc.ir.dtypes import float32, int8, uint8
from mscc.onnx.operators.quantization import centred, spread
from mscc.onnx.operators.repacked import times_blocks
from mscc.onnx.qdq import PRODUCT
from mscc.onnx.table import RULES, rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.operands import read
from mscc.primitives.blocks import BLOCK
from mscc.tensors.shapes import as_axis, require_equal
from mscc.tensors.tensor import Tensor

# No sum of so many products of centred bytes overflows int32.
_MAX_EXACT_DEPTH = 2**31 // 255**2


@rule(PRODUCT, widens=True)
def _dequantized_product(*operands: Any, op_type: str, axis: int, **attributes: Any) -> Any:
    """Takes the inputs of two DequantizeLinear nodes, and then those of the Conv, Gemm or MatMul that reads them.

    The first three are None if only the weight is quantized. The scales are applied to the result, where they can be.
    """
    x, x_scale, x_zero, w, w_scale, w_zero, left, right, *bias = operands
    is_conv, function = op_type == "Conv", RULES[op_type].function
    features = 0 if is_conv or attributes.get("transB") else w.ndim - 1
    is_separable = (
        left.dtype is right.dtype is float32
        and min(left.ndim, w.ndim) >= 2
        and (_are_single(w_scale, w_zero) or (w_scale.ndim == 1 and as_axis(axis, w.ndim) == features))
    )
    depth = product(dims_of(w)[1:] if features == 0 else dims_of(w)[-2:-1])
    has_bytes = x is not None and {x.dtype, w.dtype} <= {int8, uint8} and _are_single(x_scale, x_zero)
    # A depthwise convolution is no GEMM, and is quicker in floats.
    suits_int32 = isinstance(depth, int) and depth <= _MAX_EXACT_DEPTH and not (is_conv and dims_of(w)[1:2] == (1,))
    plain = attributes | {"alpha": 1} if op_type == "Gemm" else attributes
    if is_separable and has_bytes and suits_int32:
        total = ops.cast(function(centred(x, x_zero, 0), centred(w, w_zero, features), **plain), float32)
        w_scale = w_scale * reshaped(x_scale, ())
    elif is_separable and is_conv and w.dtype in (int8, uint8):
        # The filter is stored with its channels last, and the GEMM can centre it as it reads only in that order.
        steps = ops.cast(ops.movedim(w, 1, -1), float32)
        if w_zero is not None:  # A difference is kept between calls, where a bare cast would join the GEMM's prologue.
            steps = steps + (0 - ops.cast(spread(w_zero, w, 0), float32))
        total = function(left, ops.movedim(steps, -1, 1), **plain)
    elif is_separable and w.dtype is int8:  # Unsigned weights would lose digits to cancellation.
        total = function(left, ops.cast(w, float32), **plain)
        if w_zero is not None:
            sums = (left.mT if attributes.get("transA") else left).sum(-1, keepdims=True)
            zero = ops.cast(spread(w_zero, total, -1), float32)
            total = total - ops.where(zero == 0, 0, sums * zero)
    else:
        return function(left, right, *bias, **attributes)
    alpha, beta = attributes.get("alpha", 1), attributes.get("beta", 1)
    result = total * (spread(w_scale, total, 1 if is_conv else -1) * alpha)
    if not bias or beta == 0:
        return result
    return result + (spread(bias[0], total, 1) if is_conv else bias[0] * beta)


def _are_single(*given: Tensor | None) -> bool:
    return all(each is None or read(each).type.size == 1 for each in given)


@rule("MatMulNBits", ignores="accuracy_level", passes="K N bits block_size", frozen=(1, 2, 3), widens=True)
def _matmul_n_bits(
    a: Tensor,
    packed: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    **sizes: int,
) -> Any:
    """Each row of `packed` is a column of the weight, in blocks. A byte holds several numbers, the first lowest."""
    depth, cols, bits, block_size = (sizes[name] for name in ("K", "N", "bits", "block_size"))
    if groups is not None or bits not in (2, 4, 8):
        raise NotImplementedError("MatMulNBits needs 2, 4 or 8 bits and no `g_idx`; quantize without reordering")
    per_byte = 8 // bits
    if min(depth, cols, block_size) <= 0 or block_size % per_byte or packed.dtype is not uint8:
        raise ValueError(f"MatMulNBits cannot have K={depth}, N={cols}, blocks of {block_size} and {packed.dtype} data")
    require_equal(dims_of(a)[-1], depth, "an input of shape ", dims_of(a), f" does not fit K={depth}")
    blocks, rows, middle = -(-depth // block_size), dims_of(a)[:-1], 2 ** (bits - 1)
    whole = ops.cast(ops.pad(a, (0, -depth % block_size)) if depth % block_size else a, float32)
    shifts = Tensor(np.arange(0, 8, bits, dtype=np.uint8))

    def unpacked(x: Any, by: Tensor) -> Any:
        return x if bits == 8 else (x >> by) & (2**bits - 1)

    def in_decoded_order(run: int) -> Tensor:
        """A run's low bits come out first, a vector at a time. The input follows that order, as it is the smaller."""
        split = reshaped(whole, (*rows, blocks * block_size // run, run // per_byte, per_byte))
        return reshaped(split.mT, dims_of(whole))

    scales = ops.cast(scales, float32).reshape(cols, blocks)
    if zero_points is not None and zero_points.dtype is uint8:
        zero_points = unpacked(zero_points.reshape(cols, -1, 1), shifts).reshape(cols, -1)[:, :blocks]
    zeros = None if zero_points is None else ops.cast(zero_points, float32).reshape(cols, blocks)
    if bits == 4 and block_size % BLOCK == 0:
        # The GEMM decodes this form in registers, around the middle.
        zeros = None if zeros is None else zeros - middle
        result = times_blocks(in_decoded_order(BLOCK), packed.reshape(cols, -1), scales, zeros, block_size)
    else:
        codes = unpacked(packed.reshape(cols, blocks, 1, block_size // per_byte), shifts.reshape(per_byte, 1))
        steps = ops.cast(codes, float32) - (middle if zeros is None else zeros.reshape(cols, blocks, 1, 1))
        result = in_decoded_order(block_size) @ (steps * scales.reshape(cols, blocks, 1, 1)).reshape(cols, -1).T
    return ops.cast(result if bias is None else result + bias, a.dtype)
