"""Reads the weights that `repacking.py` has laid out.

A matrix in blocks is the codes of `decode_blocks`, with rows that are padded to whole blocks, and two vectors: a scale
and, unless all are 0, a zero point for each block.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mscc import ops
from mscc import primitives as p
from mscc.ir import DType, Value
from mscc.ir.dtypes import float32, int8
from mscc.onnx.repacking import BLOCK_GATHER, BLOCK_PRODUCT, UNPACK
from mscc.onnx.table import rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.operands import read
from mscc.primitives.blocks import BLOCK
from mscc.tensors.shapes import require_equal
from mscc.tensors.tensor import Tensor, wrap


def decoded(codes: Tensor, scales: Tensor, block: int) -> Tensor:
    """Returns the float32 matrix, in the form that a GEMM decodes in registers if `block` is a multiple of its own."""
    if (repeats := block // math.gcd(block, BLOCK)) > 1:
        # The GEMM needs a dense array of scales. A concatenation is kept between calls as one, and a broadcast is not.
        first = scales.reshape(-1, 1)
        scales = ops.cat([first, ops.repeat_interleave(first, repeats - 1, 1)], 1).reshape(dims_of(scales)[0], -1)
    return wrap(p.decode_blocks(read(codes), read(scales)))


def times_blocks(a: Tensor, codes: Tensor, scales: Tensor, zero_points: Tensor | None, block: int) -> Tensor:
    """Multiplies by the transposed weight. Zero points take a small product more, unless infinities would cancel."""
    if zero_points is None:
        return a @ decoded(codes, scales, block).T
    sums, offsets = reshaped(a, (*dims_of(a)[:-1], dims_of(scales)[1], block)).sum(-1), zero_points * scales
    result = a @ decoded(codes, scales, block).T - sums @ offsets.T

    def exactly() -> list[Value]:
        weight = decoded(codes, scales, block).reshape(*offsets.shape, block) - offsets[..., None]
        return [read(a @ weight.reshape(offsets.shape[0], -1).T)]

    return wrap(p.branch(read(~ops.isfinite(sums).all()), exactly, lambda: [read(result)])[0])


@rule(BLOCK_PRODUCT, frozen=(0, 1, 2), widens=True)
def _block_product(
    codes: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    a: Tensor,
    bias: Tensor | None = None,
    *,
    depth: int,
    block: int,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
) -> Any:
    """Computes a Gemm or a MatMul. Each row of `codes` is a column of the weight."""
    a, blocks = a.mT if transA and a.ndim > 1 else a, -(-depth // block)
    require_equal(dims_of(a)[-1] if a.ndim else 0, depth, "an input of shape ", dims_of(a), f" needs {depth} columns")
    whole = ops.cast(ops.pad(a, (0, -depth % block)) if depth % block else a, float32)
    scales = ops.cast(scales, float32).reshape(-1, blocks)
    zeros = None if zero_points is None else ops.cast(zero_points, float32).reshape(-1, blocks)
    result = times_blocks(whole, codes, scales, zeros, block)
    if alpha != 1:
        result = result * alpha
    return ops.cast(result if bias is None or beta == 0 else result + bias * beta, a.dtype)


@rule(BLOCK_GATHER, frozen=(0, 1, 2))
def _block_gather(
    codes: Tensor, scales: Tensor, zero_points: Tensor | None, indices: Tensor, *, depth: int, block: int, dtype: DType
) -> Tensor:
    """Decodes only the rows that it takes."""
    blocks, lead = -(-depth // block), dims_of(indices)

    def for_blocks(given: Tensor) -> Tensor:
        return ops.cast(ops.gather(given.reshape(-1, blocks, 1), indices, 0), float32)

    rows: Any = ops.gather(codes, indices, 0)
    if codes.dtype is not int8:
        run = math.gcd(block, BLOCK)
        pairs: Any = reshaped(rows, (*lead, blocks * block // run, 1, run // 2))
        rows = ops.cast((pairs >> Tensor(np.array([[0], [4]], np.uint8))) & 15, float32) - 8
    steps = reshaped(ops.cast(rows, float32), (*lead, blocks, block))
    values = (steps if zero_points is None else steps - for_blocks(zero_points)) * for_blocks(scales)
    return ops.cast(reshaped(values, (*lead, blocks * block))[..., :depth], dtype)


@rule(UNPACK, frozen=(0,))
def _unpack(codes: Any, *, shape: tuple[int, ...], bits: int, is_signed: bool, is_filter: bool) -> Any:
    """Gives the file's own tensor, in bytes. A filter is stored with its channels last, as a GEMM reads it."""
    if bits < 8:
        rows = codes.shape[0]
        codes = (codes.reshape(rows, -1, 1) >> Tensor(np.arange(0, 8, bits, dtype=np.uint8))) & (2**bits - 1)
        codes = ops.cast(codes, int8) - 2 ** (bits - 1) if is_signed else codes
        codes = codes.reshape(rows, -1)[:, : math.prod(shape) // rows].reshape(shape)
    return codes.permute(0, len(shape) - 1, *range(1, len(shape) - 1)) if is_filter else codes
