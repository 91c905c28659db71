"""Writes each elementwise function of complex numbers in real ones. Eager and compiled code use the same formulas.

Branch cuts are C's and NumPy's: on a cut, the sign of zero chooses the side. The inverse functions follow Kahan's
"Branch Cuts for Complex Elementary Functions" (1987), and division is Smith's (1962).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import float64
from mscc.primitives.term import Term


class Pair(NamedTuple):
    real: Term
    imag: Term

    @staticmethod
    def of(real: Value, imag: Value) -> Pair:
        return Pair(Term(real), Term(imag))

    def plus(self, number: float) -> Pair:
        return Pair(self.real + number, self.imag)

    def scaled(self, factor: float) -> Pair:
        return Pair(self.real * factor, self.imag * factor)

    def negated(self) -> Pair:
        return Pair(-self.real, -self.imag)

    def conjugate(self) -> Pair:
        return Pair(self.real, -self.imag)

    def times_i(self) -> Pair:
        return Pair(-self.imag, self.real)

    def over_i(self) -> Pair:
        return Pair(self.imag, -self.real)

    def filled(self, real: float, imag: float) -> Pair:
        return Pair.of(*(p.full(self.real.value.type, number) for number in (real, imag)))

    def is_zero(self) -> Term:
        return self.real.equals(0).apply(p.logical_and, self.imag.equals(0))


def _choose(condition: Term, z: Pair, w: Pair) -> Pair:
    return Pair(condition.choose(z.real, w.real), condition.choose(z.imag, w.imag))


def _size(x: Term) -> Term:
    return x.apply(p.absolute)


def _times(factor: Term, x: Term) -> Term:
    """Multiplies, and keeps a zero `x` even if the factor has overflowed."""
    return x.equals(0).choose(factor.apply(p.sign), factor) * x


def _equal(z: Pair, w: Pair) -> Term:
    return z.real.equals(w.real).apply(p.logical_and, z.imag.equals(w.imag))


def _not_equal(z: Pair, w: Pair) -> Term:
    return _equal(z, w).apply(p.logical_not)


def _subtract(z: Pair, w: Pair) -> Pair:
    return Pair(z.real - w.real, z.imag - w.imag)


def _multiply(z: Pair, w: Pair) -> Pair:
    return Pair(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _divide(z: Pair, w: Pair) -> Pair:
    is_turned = _size(w.imag) > _size(w.real)
    (a, b), (c, d) = _choose(is_turned, z.over_i(), z), _choose(is_turned, w.over_i(), w)
    is_zero = w.is_zero()
    ratio = is_zero.choose(0, d / c)
    scale = is_zero.choose(0, c + d * ratio)
    return Pair((a + b * ratio) / scale, (b - a * ratio) / scale)


def _sqrt(z: Pair) -> Pair:
    a, b = z
    larger = (_size(a) * 0.5 + (a * 0.5).apply(p.hypot, b * 0.5)).apply(p.sqrt)
    is_edge = larger.equals(0).apply(p.logical_or, _size(b).equals(math.inf))
    smaller = is_edge.choose(b, b * 0.5 / larger)
    is_below = -b.equals(0).choose(1 / b, b) > 0
    return _choose(-a > 0, Pair(_size(smaller), is_below.choose(-larger, larger)), Pair(larger, smaller))


def _exp(z: Pair) -> Pair:
    size = z.real.apply(p.exp)
    return Pair(size * z.imag.apply(p.cos), _times(size, z.imag.apply(p.sin)))


def _expm1(z: Pair) -> Pair:
    half = (z.imag * 0.5).apply(p.sin)
    return Pair(z.real.apply(p.expm1) * z.imag.apply(p.cos) - 2 * half * half, _exp(z).imag)


def _logarithm(z: Pair, excess: Term) -> Pair:
    """`excess` is `|z| ** 2 - 1` without its cancellation, which matters near the unit circle."""
    far = z.real.apply(p.hypot, z.imag).apply(p.log)
    return Pair((0.5 - _size(excess) > 0).choose(0.5 * excess.apply(p.log1p), far), z.imag.apply(p.atan2, z.real))


def _log(z: Pair) -> Pair:
    high, low = (_size(z.real).apply(extreme, _size(z.imag)) for extreme in (p.maximum, p.minimum))
    return _logarithm(z, (high - 1) * (high + 1) + low * low)


def _log1p(z: Pair) -> Pair:
    return _logarithm(z.plus(1), z.real * (z.real + 2) + z.imag * z.imag)


def _power(z: Pair, w: Pair) -> Pair:
    of_zero = _choose(w.real > 0, z.filled(0, 0), z.filled(math.nan, math.nan))
    return _choose(w.is_zero(), z.filled(1, 0), _choose(z.is_zero(), of_zero, _exp(_multiply(w, _log(z)))))


def _sigmoid(z: Pair) -> Pair:
    is_positive = z.real > 0
    small = _exp(_choose(is_positive, z.negated(), z))
    return _divide(_choose(is_positive, z.filled(1, 0), small), small.plus(1))


def _sinh(z: Pair) -> Pair:
    a, b = z
    return Pair(a.apply(p.sinh) * b.apply(p.cos), _times(a.apply(p.cosh), b.apply(p.sin)))


def _cosh(z: Pair) -> Pair:
    a, b = z
    return Pair(a.apply(p.cosh) * b.apply(p.cos), _times(a.apply(p.sinh), b.apply(p.sin)))


def _tanh(z: Pair) -> Pair:
    # Beyond this, the result is 1 or -1 to rounding, and the squares could overflow.
    limit = 40 if z.real.value.dtype is float64 else 15
    sinh, tan = z.real.apply(p.minimum, limit).apply(p.maximum, -limit).apply(p.sinh), z.imag.apply(p.tan)
    scaled = (1 + tan * tan) * sinh
    scale = 1 + scaled * sinh
    return Pair(scaled * (1 + sinh * sinh).apply(p.sqrt) / scale, tan / scale)


def _asin(z: Pair) -> Pair:
    below, above = _sqrt(z.negated().plus(1)), _sqrt(z.plus(1))
    real = z.real.apply(p.atan2, _multiply(below, above).real)
    return Pair(real, _multiply(below.conjugate(), above).imag.apply(p.asinh))


def _acos(z: Pair) -> Pair:
    below, above = _sqrt(z.negated().plus(1)), _sqrt(z.plus(1))
    return Pair(2 * below.real.apply(p.atan2, above.real), _multiply(above.conjugate(), below).imag.apply(p.asinh))


def _acosh(z: Pair) -> Pair:
    below, above = _sqrt(z.plus(-1)), _sqrt(z.plus(1))
    return Pair(_multiply(below.conjugate(), above).real.apply(p.asinh), 2 * below.imag.apply(p.atan2, above.real))


def _atanh(z: Pair) -> Pair:
    return _subtract(_log1p(z), _log1p(z.negated())).scaled(0.5)


def _turned(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """Makes an odd trigonometric function of its hyperbolic one, or the reverse."""
    return lambda z: function(z.times_i()).over_i()


# Each takes a Pair for a complex operand, and a Term for another. NumPy computes those in `EXACT` alike.
EXACT: dict[str, Callable[..., Pair | Term]] = {
    "add": lambda z, w: Pair(z.real + w.real, z.imag + w.imag),
    "subtract": _subtract,
    "multiply": _multiply,
    "negative": Pair.negated,
    "select": _choose,
    "equal": _equal,
    "not_equal": _not_equal,
}
FUNCTIONS: dict[str, Callable[..., Pair]] = {
    "divide": _divide,
    "sqrt": _sqrt,
    "power": _power,
    "exp": _exp,
    "exp2": lambda z: _exp(z.scaled(math.log(2))),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda z: _log(z).scaled(math.log2(math.e)),
    "log10": lambda z: _log(z).scaled(math.log10(math.e)),
    "log1p": _log1p,
    "sigmoid": _sigmoid,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _turned(_sinh),
    "cos": lambda z: _cosh(z.times_i()),
    "tan": _turned(_tanh),
    "asin": _asin,
    "acos": _acos,
    "atan": _turned(_atanh),
    "asinh": _turned(_asin),
    "acosh": _acosh,
    "atanh": _atanh,
}
FORMULAS = EXACT | FUNCTIONS


def expand(name: str, *operands: Value) -> Value:
    """Emits one of the `FUNCTIONS` by its formula."""
    return p.make_complex(*(part.value for part in FUNCTIONS[name](*(Pair.of(*p.parts_of(z)) for z in operands))))
