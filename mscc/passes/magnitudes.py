"""Run-time conditions under which a sum of products has the same value, to rounding, in any order.

Reassociation changes only rounding errors as long as no partial result overflows or underflows. The conditions are
false for an infinity or a NaN, so those take the formula that the user wrote.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from mscc import primitives as p
from mscc.ir import Dim, DType, Value
from mscc.ir.dtypes import float64
from mscc.primitives.term import Term


def _fold(reduction: p.Reduction, x: Value, neutral: float) -> Term:
    """Combines the elements of `x` with `neutral`, as a float64 scalar."""
    total = p.cast(reduction(x, axes=tuple(range(x.rank))), dtype=float64)
    return Term(total).apply(reduction.combine, neutral)


def sum_bound(factors: Sequence[Value], count: Dim) -> Term:
    """Bounds every partial result of a sum of `count` products, with an element of each factor in each."""
    largest = functools.reduce(Term.__mul__, (_fold(p.reduce_max, p.absolute(x), 1) for x in factors))
    return largest * Term(p.cast(p.dim_value(count), dtype=float64))


def cannot_overflow(bound: Term, dtype: DType) -> Value:
    """Tests a bound, with a margin that covers rounding errors."""
    return bound.apply(p.less, float(np.finfo(dtype.numpy).max) / 4).value


def cannot_underflow(factors: Sequence[Value], dtype: DType) -> Value:
    """Tests that no product of their elements underflows, in whatever order it is formed."""
    nonzero = (Term(x).equals(0).choose(math.inf, Term(p.absolute(x))).value for x in factors)
    least = functools.reduce(Term.__mul__, (_fold(p.reduce_min, x, 1) for x in nonzero))
    return (least > float(np.finfo(dtype.numpy).tiny)).value


def outweighs_underflow(total: Value, bound: Term, dtype: DType) -> Value:
    """Tests that each total is so large that what underflow can take from its terms is a rounding error."""
    return p.less(
        (bound * float(np.finfo(dtype.numpy).tiny)).value, _fold(p.reduce_min, p.absolute(total), math.inf).value
    )
