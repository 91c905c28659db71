"""Quantizes the rows of a matrix in blocks, each of which has small integer codes and one bfloat16 scale.

Decoding is elementwise on broadcast operands, so it fuses, and a GEMM reads the codes as they are stored.
docs/quantization.md has the layout.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, TensorType, Value
from mscc.ir.dtypes import Array, bfloat16, bool_, float32, int8, uint8
from mscc.primitives.elementwise import Elementwise
from mscc.primitives.term import Term

# The CPU's GEMM has kernels for blocks of this many elements.
BLOCK = 32
_NEXT_SCALE = 1 + 2**-7
_LARGEST_BFLOAT16 = (2 - 2**-7) * 2.0**127


class Decode(Elementwise):
    folds = False

    def __init__(self, name: str, operands: tuple[DType, ...], numpy: Any) -> None:
        super().__init__(name, (float32,), numpy, header="math/blocks")
        self._operands = operands

    def infer(self, *types: TensorType, **attrs: Any) -> TensorType:
        # A file that is already quantized may have its scales in float32.
        dtypes = (*self._operands[:-1], float32) if types[-1].dtype is float32 else self._operands
        if types != tuple(map(types[0].with_dtype, dtypes)):
            raise TypeError(f"{self.name} cannot take {', '.join(map(str, types))}")
        return types[0].with_dtype(float32)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return self.numpy(*arrays[:-1]).astype(np.float32) * arrays[-1].astype(np.float32)

    def differentiable_operands(self, op: Any) -> tuple[Value, ...]:
        return ()


decode_int8 = Decode("decode_int8", (int8, bfloat16), np.asarray)
decode_int4 = Decode(
    "decode_int4",
    (uint8, bool_, bfloat16),
    lambda pair, is_high: np.where(is_high, pair >> 4, pair & 15).astype(np.int8) - 8,
)


def decode_blocks(codes: Value, scales: Value) -> Value:
    """Returns the float32 rows, which may have any leading axes. Codes of uint8 hold two elements each."""
    (*rows, count), length, last = scales.shape, codes.shape[-1], codes.rank
    assert isinstance(count, int) and isinstance(length, int)
    if codes.dtype is int8:
        blocks = p.reshape(codes, shape=(*rows, count, length // count))
        return p.reshape(decode_int8(blocks, p.repeat_along(scales, blocks.shape, (last,))), shape=codes.shape)
    shape = (*rows, count, 2, length // count)
    is_high = p.repeat_along(p.literal(np.array([False, True])), shape, (*range(last), last + 1))
    values = decode_int4(
        p.repeat_along(codes, shape, (last,)), is_high, p.repeat_along(scales, shape, (last, last + 1))
    )
    return p.reshape(values, shape=(*rows, 2 * length))


def encode_blocks(matrix: Value, bits: int, block: int) -> tuple[Value, Value]:
    """Returns the codes and the scales. A block's largest element gets the lowest code, and the others are rounded."""
    (rows, length), most = matrix.shape, 2 ** (bits - 1)
    assert isinstance(length, int)
    x = Term(p.reshape(p.cast(matrix, dtype=float32), shape=(rows, length // block, block)))

    def stored(scale: Term) -> Term:
        # Rounding up must not make the lowest code overflow. A scale that is not finite stays so, as 0 times it is NaN.
        limit = _LARGEST_BFLOAT16 / most
        bounded = scale.apply(p.maximum, -limit).apply(p.minimum, limit) + scale * 0
        return Term(p.cast(p.cast(bounded.value, dtype=bfloat16), dtype=float32))

    def rounded(scale: Term) -> tuple[Term, Term]:
        exact = x / Term(p.repeat_along(scale.equals(0).choose(1, scale).value, x.value.shape, (2,)))
        return exact.apply(p.round_even).apply(p.maximum, -most).apply(p.minimum, most - 1), exact

    def error(scale: Term) -> Term:
        codes, exact = rounded(scale)
        return Term(p.reduce_sum(((codes - exact) * (codes - exact)).value, axes=(2,)))

    high, low = (Term(each(x.value, axes=(2,))) for each in (p.reduce_max, p.reduce_min))
    scale = stored((high > -low).choose(high, low) * (-1 / most))
    if bits == 8:
        # Rounding the scale moves the largest element by up to half a step. Choosing between two makes up for that.
        other = stored(scale * _NEXT_SCALE)
        scale = (error(scale) > error(other) * _NEXT_SCALE**2).choose(other, scale)
    codes, scales = rounded(scale)[0], p.cast(scale.value, dtype=bfloat16)
    if bits == 8:
        return p.cast(p.reshape(codes.value, shape=matrix.shape), dtype=int8), scales
    first, second = (Term(p.slice_axis(codes.value, 2, start, block // 2)) + most for start in (0, block // 2))
    return p.cast(p.reshape((first + second * 16).value, shape=(rows, length // 2)), dtype=uint8), scales
