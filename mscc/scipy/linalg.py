"""SciPy's interface to the linear algebra in `ops`.

Nothing is ever overwritten, and numbers that are not finite pass through, whatever the last arguments say.
"""

from __future__ import annotations

from typing import Any

from mscc.names import explains_missing_names
from mscc.ops.linalg import factorizations
from mscc.ops.linalg.diagonals import block_diag
from mscc.ops.operands import check_choice
from mscc.tensors.tensor import Tensor, as_tensor

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "inv",
    "lu",
    "lu_factor",
    "lu_solve",
    "solve_triangular",
]


def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Tensor:
    """Returns the `x` of `a @ x == b`, or of `a.T @ x == b` for `trans` "T". Only one triangle of `a` is read."""
    return factorizations.solve_triangular(a, b, trans, lower, unit_diagonal)


def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """Returns the inverse of each matrix."""
    return factorizations.inverse(a)


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """Returns the determinant of each matrix."""
    return factorizations.det(a)


def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """Returns the Cholesky factor, by default the upper one."""
    return factorizations.cholesky(a, not lower)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """Returns the Cholesky factor and `lower`, for `cho_solve`."""
    return cholesky(a, lower), lower


def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Tensor:
    """Returns the `x` of `a @ x == b`, from what `cho_factor` gave."""
    factor, lower = c_and_lower
    return factorizations.cholesky_solve(b, factor, not lower)


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, Tensor]:
    """Returns both triangles in one matrix, and pivots that count from 0, for `lu_solve`."""
    return factorizations.lu_factor(a)


def lu(a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, ...]:
    """Returns the P, L and U of `a == P @ L @ U`, or `P @ L` and U."""
    factors, pivots = lu_factor(a)
    order, lower, upper = factorizations.lu_unpack(factors, pivots + 1)
    return (order @ lower, upper) if permute_l else (order, lower, upper)


def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True) -> Tensor:
    """Returns the `x` of `a @ x == b`, or with `trans` of `a.T @ x == b`, from what `lu_factor` gave."""
    check_choice("trans", trans, 0, 1, 2)
    factors, pivots = lu_and_piv[0], as_tensor(lu_and_piv[1]) + 1

    def solve_columns(columns: Any) -> Tensor:
        if not trans:
            return factorizations.lu_solve(columns, factors, pivots)
        permuted = solve_triangular(factors, solve_triangular(factors, columns, 1), 1, True, True)
        return as_tensor(factorizations.lu_unpack(factors, pivots, False)[0] @ permuted)

    return factorizations.for_vectors_too(solve_columns, factors, b)


def eigh(a: Any, b: Any = None, lower: bool = True, eigvals_only: bool = False) -> Any:
    """Returns the ascending eigenvalues of a symmetric matrix, of which one triangle is read, and its vectors as
    columns.
    """
    if b is not None:
        raise NotImplementedError("the generalized problem is not supported; reduce it with the Cholesky factor of b")
    values, vectors = factorizations.eigh(a, lower)
    return values if eigvals_only else (values, vectors)


__getattr__ = explains_missing_names(globals())
