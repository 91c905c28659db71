"""Multiplies many float64 numbers as a mantissa and an exponent, so that no partial product leaves the range."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mscc import primitives as p
from mscc.primitives.matrix_terms import Matrix

# Two powers of two, of at most this exponent each, reach from any float64 near 1 to zero and to infinity.
_MAX_HALF_EXPONENT = 1000
# Logarithms that are multiples of this add up exactly, so that the exponents of a long row do not drift.
_LOG_STEP = 2.0**-24


def _ldexp(x: Matrix, exponent: Matrix) -> Matrix:
    """Returns `x * 2 ** exponent`, exactly. The power alone might not be a float64."""
    two = exponent.filled(2, 1, 1)
    half = (exponent * 0.5).apply(p.floor)
    for part in (half, exponent - half):
        x = x * two.apply(p.power, part.apply(p.minimum, _MAX_HALF_EXPONENT).apply(p.maximum, -_MAX_HALF_EXPONENT))
    return x


@dataclass(frozen=True)
class ScaledProduct:
    """Holds `mantissa * 2 ** exponent`, times so many `zeros`, each of which can be divided out again."""

    mantissa: Matrix
    exponent: Matrix
    zeros: Matrix

    @staticmethod
    def of_each(row: Matrix) -> ScaledProduct:
        """Splits each element, with exponents that keep the running product of the mantissas near 1."""
        is_zero = row.equals(0)
        nonzero = is_zero.choose(1, row)
        bits = (abs(row) < math.inf).choose(abs(nonzero).apply(p.stop_gradient).apply(p.log) / math.log(2), 0)
        bits = (bits / _LOG_STEP).apply(p.floor) * _LOG_STEP
        reached = bits.apply(p.running_sum)
        exponent = reached.apply(p.floor) - (reached - bits).apply(p.floor)
        return ScaledProduct(_ldexp(nonzero, -exponent), exponent, is_zero.cast_like(row))

    @property
    def T(self) -> ScaledProduct:
        return ScaledProduct(self.mantissa.T, self.exponent.T, self.zeros.T)

    def total(self) -> ScaledProduct:
        sums = (x.fold_columns(p.reduce_sum) for x in (self.exponent, self.zeros))
        return ScaledProduct(self.mantissa.fold_columns(p.reduce_prod), *sums)

    def without(self, factor: ScaledProduct) -> ScaledProduct:
        return ScaledProduct(
            self.mantissa / factor.mantissa, self.exponent - factor.exponent, self.zeros - factor.zeros
        )

    def rounded(self) -> Matrix:
        return _ldexp(self.mantissa * self.zeros.equals(0).cast_like(self.mantissa), self.exponent)


def product_of_others(rows: Matrix) -> Matrix:
    """Returns for each element the product of the rest of its row. It never divides by a zero, an infinity or a NaN.

    A lone zero or infinity among the others stays in the formula, for higher derivatives.
    """

    def sum_of_others(x: Matrix) -> Matrix:
        return x.fold_columns(p.reduce_sum) - x

    ones, is_finite = rows.filled(1, 1, 1), abs(rows) < math.inf
    factors = ScaledProduct.of_each(is_finite.choose(rows, (rows < 0).choose(-ones, ones)))
    others = factors.total().without(factors)
    other_zero = sum_of_others(rows.equals(0).choose(rows, 0))
    zero_part = others.zeros.equals(0).choose(ones, others.zeros.equals(1).choose(other_zero, 0))
    has_infinity = sum_of_others(is_finite.choose(0, ones)) > 0
    has_nan = sum_of_others(rows.equals(rows).choose(0, ones)) > 0
    infinity = is_finite.choose(is_finite.choose(0, abs(rows)).fold_columns(p.reduce_sum), math.inf)
    infinite_part = has_nan.choose(math.nan, has_infinity.choose(infinity, ones))
    return _ldexp(others.mantissa * zero_part * infinite_part, others.exponent)
