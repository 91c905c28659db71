"""Computes what passes can know about a run-time size: its bounds, a divisor and a likely value."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mscc.ir.dims import ANY_INTEGER, Dim, Range, Symbol, exact_quotient, substitute, terms_of

# This is the estimate for a size that has neither a hint nor a useful bound.
_USUAL_SIZE = 128
_LARGEST_USEFUL_BOUND = 1 << 31


def range_of(dim: Dim) -> Range:
    """Applies interval arithmetic to a polynomial. Where it might wrap around, nothing is certain."""
    least = most = divisor = 0
    hint: int | None = 0
    for monomial, coefficient in terms_of(dim):
        low = high = step = coefficient
        guess: int | None = coefficient
        for own in (symbol.range for symbol in monomial):
            corners = (low * own.least, low * own.most, high * own.least, high * own.most)
            low, high, step = min(corners), max(corners), step * own.divisor
            guess = None if guess is None or own.likely is None else guess * own.likely
        least, most, divisor = least + low, most + high, math.gcd(divisor, step)
        hint = None if hint is None or guess is None else hint + guess
    if least < ANY_INTEGER.least or most > ANY_INTEGER.most:
        return Range(likely=hint)
    return Range(least, most, divisor or 1, hint)


def upper_bound(size: Dim) -> int | None:
    """Returns the most that a size can be, if that is small enough to plan for."""
    if isinstance(size, int):
        return size
    most = range_of(size).most
    return max(most, 0) if most < _LARGEST_USEFUL_BOUND else None


def exceeds(size: Dim, limit: int) -> bool:
    """Tells whether a size may be above a limit."""
    most = upper_bound(size)
    return most is None or most > limit


def is_multiple(size: Dim, factor: int) -> bool:
    return all(
        coefficient * math.prod(symbol.range.divisor for symbol in monomial) % factor == 0
        for monomial, coefficient in terms_of(size)
    )


def likely_value(symbol: Symbol, default: int = _USUAL_SIZE) -> int:
    own = symbol.range
    if own.likely is not None:
        return own.likely
    return own.most if own.most < _LARGEST_USEFUL_BOUND else max(own.least, default)


def likely(item: Any, value_of: Callable[[Symbol], int] = likely_value) -> Any:
    """Estimates a size, or tuples of sizes, for a choice that affects only speed. An estimate is at least 1."""
    if isinstance(item, tuple):
        return tuple(likely(part, value_of) for part in item)
    return item if isinstance(item, int) else max(substitute(item, value_of), 1)


def common_divisor(first: Dim, second: Dim) -> Dim:
    """Returns a divisor of both polynomials. It is the greatest if they are multiples of one polynomial."""
    contents = [math.gcd(*(coefficient for _, coefficient in terms_of(dim))) for dim in (first, second)]
    one, other = (exact_quotient(dim, content) or 1 for dim, content in zip((first, second), contents, strict=True))
    for small, large in ((one, other), (other, one)):
        if exact_quotient(large, small) is not None:
            return small * math.gcd(*contents)
    return math.gcd(*contents)
