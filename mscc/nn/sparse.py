"""Layers that take a sparse tensor, or the tensors that make one."""

from __future__ import annotations

from typing import Any

from mscc.nn.cell import Cell
from mscc.ops.sparse.functions import sparse_dense_matmul, sparse_to_dense
from mscc.tensors.precision import call_operator
from mscc.tensors.tensor import Tensor


class SparseToDense(Cell):
    """Gives the dense form of a COOTensor. Of two entries at one place, the last wins."""

    def construct(self, sparse_tensor: Any) -> Tensor:
        return sparse_to_dense(sparse_tensor.indices, sparse_tensor.values, sparse_tensor.shape)


class SparseTensorDenseMatmul(Cell):
    """Multiplies a matrix in coordinate form by a dense one. Either may be replaced by its adjoint first."""

    def __init__(self, adjoint_st: bool = False, adjoint_dt: bool = False) -> None:
        super().__init__()
        self.adj_st, self.adj_dt = adjoint_st, adjoint_dt

    def construct(self, indices: Any, values: Any, sparse_shape: Any, dense: Any) -> Tensor:
        operands = indices, values, sparse_shape, dense, self.adj_st, self.adj_dt
        product: Tensor = call_operator(sparse_dense_matmul, operands, {})
        return product
