"""Packs a GEMM's right operand in the order in which the CPU's microkernels read it.

Packing is an operation of its own, so that it can move out of loops and tiles, and be kept between calls.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.ir import Shape, TensorType
from mscc.ir.dtypes import Array
from mscc.primitives.base import Primitive
from mscc.primitives.contractions import Matmul, matmul
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.routines import Routine

# This is the widest panel of any processor, since one generated source builds for them all.
_PANEL_BYTES = 128
# This is `kPanel` in `freestanding/gemm.h`.
PANEL = 4


class Pack(Routine):
    """Packs a matrix, or its transpose. Only `packed_matmul` may read the result, whose order is the runtime's."""

    header = "cpu/gemm/call"
    folds = allocates = False

    def infer(self, x: TensorType, *, transposed: bool) -> TensorType:
        depth, cols, _ = self.sizes(x, transposed=transposed)
        assert isinstance(cols, int)
        return x.with_shape((depth, cols + -cols % (_PANEL_BYTES // x.dtype.itemsize)))

    def evaluate(self, x: Array, *, transposed: bool) -> Array:
        matrix = x.T if transposed else x
        return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % (_PANEL_BYTES // x.itemsize))))

    def sizes(self, x: TensorType, *, transposed: bool) -> Shape:
        return *(x.shape[::-1] if transposed else x.shape), int(transposed)


class PackPanels(Primitive):
    """Packs a matrix for the freestanding GEMM. It runs only in the compiler, which keeps the result in flash."""

    folds = False

    def infer(self, x: TensorType) -> TensorType:
        depth, cols = x.shape
        assert isinstance(cols, int)
        return x.with_shape((depth, cols + -cols % PANEL))

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        padded = np.pad(arrays[0], ((0, 0), (0, -arrays[0].shape[1] % PANEL)))
        return padded.reshape(len(padded), -1, PANEL).swapaxes(0, 1).reshape(padded.shape)


class PackedMatmul(Matmul):
    """Multiplies a matrix by the first `cols` columns of a packed one."""

    folds = False

    def infer(self, a: TensorType, b: TensorType, **attrs: Any) -> TensorType:
        return super().infer(a, b.with_shape((b.shape[0], attrs.pop("cols"))), **attrs)

    def evaluate(self, a: Array, b: Array, **attrs: Any) -> Any:
        return matmul.evaluate(a, b[:, : attrs.pop("cols")], **attrs)

    def index_map(self, a: TensorType, b: TensorType, **attrs: Any) -> IndexMap:
        return IndexMap(((0, 2), (2, 1)), (0, 1), reduced=(2,), whole=(1, 2))

    def simplify(self, *operands: Any, **attrs: Any) -> None:
        return None


pack = Pack("pack_matrix")
pack_panels = PackPanels("pack_panels")
packed_matmul = PackedMatmul("packed_matmul")
