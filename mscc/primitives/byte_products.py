"""Products of 8-bit integers as the CPU's dot-product instructions compute them, four steps of the depth at a time.

Only `targets/cpu/byte_products.py` emits these.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir import Dim, Shape, TensorType, product
from mscc.ir.dtypes import Array, int32
from mscc.primitives.contractions import Matmul
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.packing import PackedMatmul
from mscc.primitives.routines import Routine

WORD_BYTES = 4


class BytesToWords(Routine):
    """Joins each four neighbours along `axis` into one of `count` words, low byte first. Zeros fill the last word.

    With `flips` it inverts each byte's top bit, which adds 128 to a signed byte and takes 128 from an unsigned one.
    """

    header = "cpu/gemm/bytes"
    allocates = False

    def infer(self, x: TensorType, *, axis: int, count: Dim, flips: bool) -> TensorType:
        return TensorType(int32, (*x.shape[:axis], count, *x.shape[axis + 1 :]))

    def evaluate(self, x: Array, *, axis: int, count: int, flips: bool) -> Array:
        lines = np.moveaxis(x.view(np.uint8), axis, -1)
        padded = np.zeros((*lines.shape[:-1], count * WORD_BYTES), np.uint8)
        padded[..., : x.shape[axis]] = lines ^ np.uint8(0x80 if flips else 0)
        return np.moveaxis(padded.view("<i4"), -1, axis)

    def index_map(self, x: TensorType, *, axis: int, **attrs: Any) -> IndexMap:
        labels = tuple(range(x.rank))
        return IndexMap((labels,), labels, whole=(axis,))

    def sizes(self, x: TensorType, *, axis: int, count: Dim, flips: bool) -> Shape:
        return product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :]), int(flips)


class ByteMatmul(Matmul):
    """Multiplies matrices of words. The left one's bytes count as unsigned, and the right one's as signed."""

    def evaluate(self, a: Array, b: Array, **attrs: Any) -> Any:
        left = np.ascontiguousarray(a, "<i4").view(np.uint8)
        right = np.ascontiguousarray(b.swapaxes(-1, -2), "<i4").view(np.int8).swapaxes(-1, -2)
        return np.matmul(left.astype(np.int32), right.astype(np.int32))

    def simplify(self, *operands: Any, **attrs: Any) -> None:
        return None


class PackedByteMatmul(PackedMatmul, ByteMatmul):
    def evaluate(self, a: Array, b: Array, **attrs: Any) -> Any:
        return byte_matmul.evaluate(a, b[:, : attrs["cols"]])


bytes_to_words = BytesToWords("bytes_to_words")
byte_matmul = ByteMatmul("byte_matmul")
packed_byte_matmul = PackedByteMatmul("packed_byte_matmul")
