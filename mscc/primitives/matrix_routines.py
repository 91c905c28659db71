"""Defines the CPU's routines for factorizations and solves, which are in `runtime_cpp/mscc/cpu/linalg/`.

Each means what a composed primitive does. They come after every transform, so they have no rules of their own.
"""

from __future__ import annotations

from typing import Any

from mscc.ir import Dim, Shape, TensorType, product
from mscc.ir.dtypes import Array, float64
from mscc.primitives.determinants import signed_pivot_product
from mscc.primitives.factorizations import (
    OnMatrices,
    cholesky,
    householder_factors,
    inverse,
    linear_solve,
    lu_factors,
    orthogonal_factor,
    triangular_solve,
)
from mscc.primitives.routines import Routine
from mscc.primitives.spectra import singular_decomposition, symmetric_eigen

# These follow the C++: each thread's room for packing, and the most by which a working row is longer than its data.
_PACK_BYTES, _PADDING = 128 << 10, 32
# LU and Cholesky work on a panel of so many rows, and reflections and rotations wait in so many.
_PANEL_ROWS, _BLOCK_ROWS = 16, 64
# A smaller batch does not repay moving it into vector lanes.
_FEWEST_LANES = 4


def batch_of(a: TensorType) -> Dim:
    return product(a.shape[:-2])


def fills_lanes(a: TensorType) -> bool:
    batch = batch_of(a)
    return not isinstance(batch, int) or batch >= _FEWEST_LANES


class MatrixRoutine(Routine):
    folds = False

    def __init__(self, name: str, header: str, meaning: OnMatrices) -> None:
        super().__init__(name)
        self.header, self._meaning = f"cpu/linalg/{header}", meaning

    def infer(self, *types: TensorType, **attrs: Any) -> TensorType:
        return self._meaning.infer(*types, **attrs)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        return self._meaning.evaluate(*arrays, **attrs)


class _Small(MatrixRoutine):
    """Is compiled for one size of square matrix."""

    allocates = False
    template_size_count = 2

    def sizes(self, a: TensorType, **attrs: Any) -> Shape:
        return int(fills_lanes(a)), a.shape[-1], batch_of(a)


class _SmallSolve(_Small):
    """Factors its matrix itself."""

    template_size_count = 3

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        return super().evaluate(*arrays, lu_factors.evaluate(arrays[0], depth=arrays[0].shape[-1]), transposed=False)

    def sizes(self, *types: Any, **attrs: Any) -> Shape:
        a, b = types
        return int(fills_lanes(a)), *b.shape[-2:], batch_of(a)


class _Blocked(MatrixRoutine):
    """Takes any sizes. The threads share the workspace of a single matrix, and each has its own in a batch."""

    def workspace(self, *sizes: Any) -> Dim:
        """Bounds the working elements for one matrix, from the sizes without that of the batch."""
        return 0

    def _bytes(self, sizes: Shape, *, is_single: bool) -> Dim:
        at = self.template_size_count
        elements = self.workspace(*sizes[:at], *sizes[at + 1 :])
        return elements * float64.itemsize if (sizes[at] == 1) == is_single else 0

    def scratch_bytes(self, sizes: Shape) -> Dim:
        return self._bytes(sizes, is_single=True)

    def thread_scratch_bytes(self, sizes: Shape) -> Dim:
        return _PACK_BYTES + self._bytes(sizes, is_single=False)


class _Triangular(MatrixRoutine):
    """Finds its triangle in the first columns of `a`, or in their transpose, so that neither needs a copy."""

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        square = arrays[0][..., : arrays[0].shape[-2]]
        return super().evaluate(square.swapaxes(-1, -2) if attrs.pop("transposed") else square, arrays[1], **attrs)

    def _system(self, a: TensorType, b: TensorType, *, lower: bool, unit: bool, transposed: bool) -> Shape:
        return *b.shape[-2:], a.shape[-1], int(lower), int(unit), int(transposed)


class _SmallTriangular(_Triangular):
    allocates = False
    template_size_count = 7
    # So many right sides fill vector lanes by themselves.
    _WIDE = 8

    def sizes(self, a: TensorType, b: TensorType, **attrs: Any) -> Shape:
        width = b.shape[-1]
        assert isinstance(width, int)
        return int(fills_lanes(a) and width < self._WIDE), *self._system(a, b, **attrs), batch_of(a)


class _BlockedTriangular(_Triangular, _Blocked):
    def sizes(self, a: TensorType, b: TensorType, **attrs: Any) -> Shape:
        return batch_of(a), *self._system(a, b, **attrs)


class _ByPanels(_Blocked):
    def sizes(self, a: TensorType, **attrs: Any) -> Shape:
        return batch_of(a), *(a.shape[-2:] if "depth" in attrs else a.shape[-1:])

    def workspace(self, height: Dim, *others: Dim) -> Dim:
        return _PANEL_ROWS * (height + _PADDING)


class _HouseholderQr(_Blocked):
    def sizes(self, a: TensorType, *, depth: Dim) -> Shape:
        return batch_of(a), *a.shape[-2:], depth

    def workspace(self, rows: Dim, cols: Dim, depth: Dim) -> Dim:
        return cols * (rows + _PADDING) + _BLOCK_ROWS * (cols + _PADDING)


class _HouseholderQ(_Blocked):
    def sizes(self, a: TensorType, *, width: Dim) -> Shape:
        return batch_of(a), *a.shape[-2:], width

    def workspace(self, rows: Dim, cols: Dim, width: Dim) -> Dim:
        return (cols + width) * (rows + _PADDING) + (_BLOCK_ROWS + 2) * (width + _PADDING)


class _Spectrum(_Blocked):
    template_size_count = 1

    def sizes(self, a: TensorType, *, vectors: bool) -> Shape:
        return int(vectors), batch_of(a), *a.shape[-2:]

    def workspace(self, vectors: int, rows: Dim, cols: Dim) -> Dim:
        # A matrix is reduced as it is up to twice its width. A taller one has its QR beside it.
        square = ((2 + vectors) * cols + 2 * _PADDING + _BLOCK_ROWS) * (cols + _PADDING)
        return square + cols * (rows + _PADDING)


class _PivotProduct(MatrixRoutine):
    allocates = False

    def sizes(self, packed: TensorType) -> Shape:
        return batch_of(packed), packed.shape[-2]


small_cholesky = _Small("small_cholesky", "small", cholesky)
small_lu = _Small("small_lu", "small", lu_factors)
small_inverse = _Small("small_inverse", "small", inverse)
small_solve = _SmallSolve("small_solve", "small", linear_solve)
small_triangular_solve = _SmallTriangular("small_triangular_solve", "small", triangular_solve)
blocked_triangular_solve = _BlockedTriangular("blocked_triangular_solve", "triangular", triangular_solve)
blocked_cholesky = _ByPanels("blocked_cholesky", "cholesky", cholesky)
blocked_lu = _ByPanels("blocked_lu", "lu", lu_factors)
pivot_product = _PivotProduct("pivot_product", "determinant", signed_pivot_product)
householder_qr = _HouseholderQr("householder_qr", "householder", householder_factors)
householder_q = _HouseholderQ("householder_q", "householder", orthogonal_factor)
tridiagonal_eigen = _Spectrum("tridiagonal_eigen", "eigen", symmetric_eigen)
bidiagonal_svd = _Spectrum("bidiagonal_svd", "svd", singular_decomposition)
