"""Chooses a routine for each factorization and solve, by its sizes and by what reads its result.

x = symmetric_eigen(a, vectors=True); slice(x, row 0)        x = tridiagonal_eigen(a, vectors=False)
triangular_solve(permute(l), b)                              small_triangular_solve(l, b, transposed=True)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Entry, Function, Op, Value
from mscc.machine.target import Target
from mscc.passes.simplify import Simplifier
from mscc.primitives import matrix_routines as routines
from mscc.primitives.spectra import Decomposition
from mscc.transforms.rewriter import rewrite

FACTORIZATIONS = frozenset(
    {
        *(p.cholesky, p.lu_factors, p.signed_pivot_product, p.householder_factors, p.orthogonal_factor),
        *(p.triangular_solve, p.linear_solve, p.inverse),
        *(p.symmetric_eigen, p.singular_decomposition),
    }
)

# A matrix of a fixed size up to this gets code of its own.
_SMALL = 16
# A single system up to this size is solved in registers, sooner than its factors could be read back.
_TINY = 4
# More right sides than this are worth several threads.
_MANY_COLUMNS = 4096


def choose_matrix_routines(unit: Entry, target: Target) -> bool:
    if not any(op.operator in FACTORIZATIONS for op in unit.function.body.walk()):
        return False
    _drop_unread_vectors(unit.function)
    return rewrite(unit.function, _Chooser())


def _drop_unread_vectors(function: Function) -> None:
    def takes_values(op: Op) -> bool:
        is_slice = op.operator is p.strided_slice and op.result.rank >= 2
        return is_slice and (op.attrs["starts"][-2], op.attrs["sizes"][-2]) == (0, 1)

    ops = list(function.body.walk())
    read = {x for block in function.body.blocks() for x in block.results}
    read.update(x for op in ops if not takes_values(op) for x in op.operands)
    for op in ops:
        if isinstance(op.operator, Decomposition) and op.result not in read:
            op.attrs = {"vectors": False}
            op.result.type = op.operator.infer(op.operands[0].type, **op.attrs)


def _is_within(most: int, *sizes: Dim) -> bool:
    return all(isinstance(size, int) and 0 < size <= most for size in sizes)


def _is_small(a: Value) -> bool:
    return a.shape[-2] == a.shape[-1] and _is_within(_SMALL, a.shape[-1])


def _is_solved_at_once(b: Value) -> bool:
    """In lanes, factoring a matrix again takes less time than moving its factors in and out."""
    return _is_within(_SMALL if routines.fills_lanes(b.type) else _TINY, *b.shape[-2:])


def _triangular_solve(a: Value, b: Value, **attrs: Any) -> Value:
    turn = a.made_by(p.permute)
    transposed = turn is not None and turn.attrs["axes"] == (*range(a.rank - 2), a.rank - 1, a.rank - 2)
    a = turn.operands[0] if turn and transposed else a
    if cut := a.made_by(p.strided_slice):
        whole, is_corner = cut.operands[0], set(cut.attrs["starts"]) == {0} and set(cut.attrs["steps"]) == {1}
        a = whole if is_corner and whole.shape == (*a.shape[:-1], a.shape[-1] + 2) else a  # These are LU's factors.
    is_small = _is_within(_SMALL, b.shape[-2]) and _is_within(_MANY_COLUMNS, a.shape[-1], b.shape[-1])
    routine = routines.small_triangular_solve if is_small else routines.blocked_triangular_solve
    return routine(a, b, transposed=transposed, **attrs)


class _Chooser(Simplifier):
    def op(self, op: Op) -> Sequence[Value]:
        chosen = self._routine(op) if op.operator in FACTORIZATIONS else None
        return super().op(op) if chosen is None else [chosen]

    def _routine(self, op: Op) -> Value | None:
        """Returns None where the operation is to be expanded into other factorizations and solves."""
        (a, *others), attrs = self.read_all(op.operands), self.attrs(op)
        match op.operator:
            case p.cholesky:
                return (routines.small_cholesky if _is_small(a) else routines.blocked_cholesky)(a)
            case p.lu_factors:
                return (routines.small_lu if _is_small(a) else routines.blocked_lu)(a, **attrs)
            case p.signed_pivot_product:
                return routines.pivot_product(a)
            case p.householder_factors:
                return routines.householder_qr(a, **attrs)
            case p.orthogonal_factor:
                return routines.householder_q(a, **attrs)
            case p.triangular_solve:
                return _triangular_solve(a, others[0], **attrs)
            case p.linear_solve if _is_solved_at_once(others[0]):
                return routines.small_solve(p.swap_last(a) if attrs["transposed"] else a, others[0])
            case p.inverse if _is_solved_at_once(a):
                return routines.small_inverse(a)
            case p.symmetric_eigen:
                return routines.tridiagonal_eigen(a, **attrs)
            case p.singular_decomposition:
                return routines.bidiagonal_svd(a, **attrs)
        return None
