"""Cases for the operators on sparse tensors. Those that take or give one are in `tests/ops/test_sparse.py`."""

import numpy as np

from mscc.ops.sparse.functions import UNARY
from support.cases.table import Table, X, normal, updated

CASES = Table()
ON_SPARSE_TENSORS = {f"{form}_{name}" for form in ("csr", "coo") for name in UNARY}
ON_SPARSE_TENSORS |= {f"csr_{name}" for name in "add div mm mul mv reduce_sum softmax to_coo to_dense".split()}
ON_SPARSE_TENSORS |= set(
    "coo_add coo_concat dense_to_sparse_coo dense_to_sparse_csr Tensor.to_coo Tensor.to_csr".split()
)

PLACES, VALUES = np.array([[2, 1], [0, 3], [2, 1], [0, 0]]), normal(4, seed=7)
INDPTR, INDICES = np.array([0, 2, 2, 3], np.int32), np.array([3, 0, 1], np.int32)
DENSE = updated(np.zeros((3, 4), np.float32), tuple(PLACES.T), VALUES, np.add)

CASES.add("SparseToDense", updated(0 * DENSE, tuple(PLACES.T), VALUES), PLACES, VALUES, (3, 4))
CASES.add("SparseTensorDenseAdd", DENSE + X, PLACES, VALUES, (3, 4), X)
CASES.add("SparseTensorDenseMatmul", DENSE.T @ X, PLACES, VALUES, (3, 4), X, adjoint_st=True)
CASES.add("SparseTensorDenseMatmul", DENSE @ X.T, PLACES, VALUES, (3, 4), X, adjoint_dt=True)
CASES.add("SparseSlice", (np.array([[0, 2]]), VALUES[1:2], np.array([2, 3])), PLACES, VALUES, (3, 4), (0, 1), (2, 9))
CASES.add("coalesce", (PLACES[[3, 1, 0]].T, DENSE[[0, 0, 2], [0, 3, 1]], np.array([3, 4])), PLACES.T, VALUES, (3, 4))
CASES.add("csr_gather", X[[0, 0, 2], INDICES], INDPTR, INDICES, X, (3, 4))
CASES.add("csr2coo", np.array([0, 0, 2], np.int32), INDPTR, 3)
CASES.add("coo2csr", INDPTR, np.array([0, 0, 2], np.int32), 3)
