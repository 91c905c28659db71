"""Cases for matmuls, norms and linear algebra, with answers from NumPy."""

import math

import numpy as np

from support.cases import table
from support.cases.spatial import normal
from support.cases.table import CUBE, ROW, TIES, Table, X, Y

SQUARE, TALL, WIDE, RIGHT = normal(2, 4, 4), normal(2, 5, 3), normal(2, 3, 4), normal(2, 4, 2)
SQUARE[0, 0, 0] = 0  # Elimination without pivoting would fail.
DEFINITE = SQUARE @ SQUARE.swapaxes(1, 2) + np.eye(4, dtype=np.float32)
FACTOR, VECTOR = np.linalg.cholesky(DEFINITE), normal(4)
CORE, CASES = Table(), Table()
case = CASES.add
# Their results are unique only up to signs, or their input must stay symmetric. `test_ops_linalg.py` checks them.
BY_PROPERTY = {"svd", "cholesky", "geqrf", "orgqr"}


def turned(x):
    return x.swapaxes(-1, -2).copy()


def product_cases():
    for equation, *operands in [
        ("bij,bjk->bik", WIDE, RIGHT),
        ("...ij, ...jk", WIDE[:1], RIGHT),
        ("bii->i", SQUARE),
        ("ii", SQUARE[0]),
        ("i,j->ji", VECTOR, TALL[0, 0]),
        ("aj...,ajk,k,al->l...", TALL, TALL, WIDE[0, :, 0], WIDE[:, 0]),
        ("Ba,ab", WIDE[0], SQUARE[0]),
        ("ij,ij->", WIDE[0], WIDE[1, :1]),
    ]:
        case("einsum", np.einsum(equation, *operands), equation, *operands)
    case("Einsum", WIDE.sum(1).T, (WIDE,), equation="abc->ca")
    case("inner", np.inner(WIDE, SQUARE[0]), WIDE, SQUARE[0])
    case("mv", WIDE[0] @ VECTOR, WIDE[0], VECTOR)
    case("vecdot", (WIDE * VECTOR).sum(1), WIDE, VECTOR, axis=1)
    case("batch_dot", WIDE @ RIGHT, WIDE, RIGHT)
    case("batch_dot", (WIDE[:, 0] * WIDE[:, 1]).sum(1, keepdims=True), WIDE[:, 0], WIDE[:, 1])
    case("kron", np.kron(WIDE[0], RIGHT), WIDE[0], RIGHT)
    case("cross", np.cross(WIDE, SQUARE[:, :3], axis=1), WIDE, SQUARE[:, :3], 1)
    row, scales = RIGHT[0, 0], {"beta": 0.5, "alpha": 2}
    case("addmm", 0.5 * row + 2 * WIDE[0] @ RIGHT[0], row, WIDE[0], RIGHT[0], **scales)
    case("addmv", 0.5 * VECTOR + 2 * SQUARE[0] @ VECTOR, VECTOR, SQUARE[0], VECTOR, **scales)
    case("addr", 0.5 * row + 2 * np.outer(VECTOR, row), row, VECTOR, row, **scales)
    case("baddbmm", 0.5 * row + 2 * WIDE @ RIGHT, row, WIDE, RIGHT, **scales)
    case("addbmm", 0.5 * row + 2 * (WIDE @ RIGHT).sum(0), row, WIDE, RIGHT, **scales)


def norm_cases():
    case("vector_norm", (np.abs(WIDE) ** 3).sum((0, 2)) ** (1 / 3), WIDE, 3, (0, 2))
    case("LpNorm", np.abs(WIDE).sum(1), WIDE, axis=1, p=1)
    for order in ("nuc", 2, -2):
        case("matrix_norm", np.linalg.norm(TALL, order, (1, 0), True), TALL, order, (1, 0), True)
    case("dist", np.abs(WIDE - VECTOR).sum(), WIDE, VECTOR, 1)
    case("pdist", np.linalg.norm(WIDE[:, [0, 0, 1]] - WIDE[:, [1, 2, 2]], axis=2), WIDE)
    lengths = np.linalg.norm(WIDE, axis=2) * np.linalg.norm(VECTOR)
    case("cosine_similarity", WIDE @ VECTOR / lengths, WIDE, VECTOR, -1)
    unused = np.zeros(1, np.float32)
    case("Svd", (np.linalg.svd(TALL, compute_uv=False), unused, unused), TALL, compute_uv=False)
    case("cond", np.linalg.cond(TALL), TALL)
    case("cond", np.linalg.cond(DEFINITE, 1), DEFINITE, 1)


def system_cases():
    near_identity = SQUARE / 4 + np.eye(4, dtype=np.float32)
    lower, unit_upper = np.tril(near_identity), np.triu(SQUARE, 1) + np.eye(4, dtype=np.float32)
    case("solve_triangular", np.linalg.solve(turned(lower[0]), VECTOR), near_identity[0], VECTOR, "T", True)
    case("MatrixTriangularSolve", np.linalg.solve(lower[0], RIGHT), near_identity[0], RIGHT)
    case("Tensor.triangular_solve", (np.linalg.solve(unit_upper, RIGHT), SQUARE), RIGHT, SQUARE, unitriangular=True)
    pivoted = near_identity[:, [2, 0, 3, 1]]
    case("inverse", np.linalg.inv(pivoted), pivoted)
    case("MatrixInverse", np.linalg.inv(turned(pivoted)), pivoted, adjoint=True)
    case("det", np.linalg.det(SQUARE), SQUARE)
    case("slogdet", tuple(np.linalg.slogdet(pivoted)), pivoted)
    case("logdet", np.log(np.linalg.det(DEFINITE)), DEFINITE)
    case("cholesky_solve", np.linalg.solve(DEFINITE, RIGHT), RIGHT, FACTOR)
    case("cholesky_inverse", np.linalg.inv(DEFINITE), turned(FACTOR), True)
    # Exchanging the first row with the third, and then the second with the third, gives the order 2, 0, 1, 3.
    pivots, order = np.int32([3, 3, 3, 4]), np.eye(4, dtype=np.float32)[:, [2, 0, 1, 3]]
    parts = order, np.tril(near_identity[0], -1) + np.eye(4, dtype=np.float32), np.triu(near_identity[0])
    case("lu_unpack", parts, near_identity[0], pivots)
    case("lu_solve", np.linalg.solve(np.linalg.multi_dot(parts), RIGHT), RIGHT, near_identity[0], pivots)
    case("matrix_power", np.linalg.matrix_power(pivoted, -5), pivoted, -5)
    case("matrix_power", np.int32([[89, 55], [55, 34]]), np.int32([[1, 1], [1, 0]]), 10)
    rotations = np.float32([[[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] for angle in (0.1, 20)])
    case("matrix_exp", rotations, np.float32([[[0, angle], [-angle, 0]] for angle in (0.1, 20)]))
    for x in (TALL, WIDE):
        case("qr", tuple(np.linalg.qr(x)), x)
        case("pinv", np.linalg.pinv(x), x)
        case("lstsq", np.linalg.lstsq(x[0], x[1], rcond=None)[0], x[0], x[1])
    case("pinv", np.eye(3, dtype=np.float32), np.eye(3, dtype=np.float32))
    case("Tensor.qr", tuple(np.linalg.qr(TALL)), TALL)
    case("Qr", tuple(np.linalg.qr(WIDE, "complete")), WIDE, full_matrices=True)


product_cases()
norm_cases()
system_cases()


def core_matrix_cases(case):
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    case("matmul", CUBE @ X.T, CUBE, X.T)
    case("MatMul", X.T @ Y, X, Y, transpose_a=True)
    case("BatchMatMul", CUBE @ X.T, CUBE, X, transpose_b=True)
    case("dense", X @ Y.T + table.VECTOR, X, Y, table.VECTOR)
    case("bias_add", CUBE + table.VECTOR[:, None], CUBE, table.VECTOR)
    case("BiasAdd", CUBE + table.VECTOR[:, None], CUBE, table.VECTOR)
    case("BiasAdd", CUBE + table.ROW, CUBE, table.ROW, data_format="NHWC")
    case("tensor_dot", np.tensordot(CUBE, X.T, ((1, 2), (1, 0))), CUBE, X.T, ((1, 2), (1, 0)))
    case("dot", X.T.dot(CUBE), X.T, CUBE)
    case("outer", np.outer(table.VECTOR, ROW), table.VECTOR, ROW)
    case("matrix_solve", np.linalg.solve(table.SQUARE.swapaxes(1, 2), CUBE), table.SQUARE, CUBE, True)
    for order, axis in ((None, None), (3, 1), (1, None), (math.inf, None), (-math.inf, 0)):
        case("norm", np.linalg.norm(X, order, axis), X, order, axis)
    case("L2Normalize", X / lengths, X, axis=1)
    case("cdist", np.linalg.norm(X[:, None] - Y, axis=2), X, Y)
    case("renorm", X * np.minimum(1, 1.2 / lengths), X, 2, 0, 1.2)
    case("tril", np.tril(CUBE, 1), CUBE, 1)
    case("triu", np.triu(TIES), TIES)
    case("matrix_band_part", np.triu(X, -1), X, 1, -1)
    case("diag", np.diag(ROW), ROW)


core_matrix_cases(CORE.add)
