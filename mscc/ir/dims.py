"""Represents sizes and indices as integer polynomials over symbols.

Equality is structural: `B * 4 == 4 * B`, but two sizes that happen to be equal at run time may compare
unequal here. Whatever a polynomial cannot express (a floor division, a maximum) becomes a symbol of its own.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

_serials = itertools.count()
_serial_of = operator.attrgetter("serial")


class Range(NamedTuple):
    """Holds what is known about an int64 at compile time. `likely` is only a hint, and the rest is certain."""

    least: int = -(2**63)
    most: int = 2**63 - 1
    divisor: int = 1
    likely: int | None = None


ANY_INTEGER = Range()


class Symbol:
    """Stands for an integer that is known at run time. Its serial orders terms reproducibly."""

    __slots__ = ("name", "range", "serial")

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.range = ANY_INTEGER
        self.serial = next(_serials)

    @property
    def dim(self) -> Polynomial:
        return Polynomial((((self,), 1),))


Monomial: TypeAlias = tuple[Symbol, ...]
Term: TypeAlias = tuple[Monomial, int]


class Polynomial:
    """Holds a sum of terms, at least one of which has a symbol. Arithmetic gives an `int` when none is left."""

    __slots__ = ("terms",)

    def __init__(self, terms: tuple[Term, ...]) -> None:
        self.terms = terms

    def __add__(self, other: Dim) -> Dim:
        if type(other) is not int:
            return self if other == 0 else _collect((*self.terms, *terms_of(other)))
        if not other:
            return self
        terms, (monomial, constant) = self.terms, self.terms[-1]  # A constant term comes last.
        if not monomial:
            terms, other = terms[:-1], other + constant
        return Polynomial((*terms, ((), other)) if other else terms)

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):  # The terms keep their order.
            if other in (0, 1):
                return self if other else 0
            return Polynomial(tuple([(monomial, a * other) for monomial, a in self.terms]))
        return _collect(
            [
                (tuple(sorted(left + right, key=_serial_of)), a * b)
                for left, a in self.terms
                for right, b in terms_of(other)
            ]
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __repr__(self) -> str:
        return format_dim(self, lambda symbol: symbol.name or "?")


Dim: TypeAlias = int | Polynomial
Shape: TypeAlias = tuple[Dim, ...]


def terms_of(dim: Dim) -> tuple[Term, ...]:
    return dim.terms if isinstance(dim, Polynomial) else (((), dim),)


def positive_first(dim: Dim) -> list[Term]:
    """Returns the terms of `dim`, with the positive ones first."""
    return sorted(terms_of(dim), key=lambda term: term[1] < 0)


def _collect(terms: Iterable[Term]) -> Dim:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    kept = [term for term in sums.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: (-len(term[0]), *map(_serial_of, term[0])))
    return Polynomial(tuple(kept)) if kept and kept[0][0] else sums.get((), 0)


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = math.prod(dims)
    return total


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """Returns `dividend / divisor`, if that is a polynomial for all values of the symbols."""
    if divisor == 0:
        return None
    if isinstance(dividend, int) and isinstance(divisor, int):
        return None if dividend % divisor else dividend // divisor
    if dividend == divisor:
        return 1
    leading, scale = terms_of(divisor)[0]
    quotient: Dim = 0
    while dividend != 0:
        monomial, coefficient = terms_of(dividend)[0]
        rest = list(monomial)
        for symbol in leading:
            if symbol not in rest:
                return None
            rest.remove(symbol)
        if coefficient % scale:
            return None
        step = _collect([(tuple(rest), coefficient // scale)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


def lone_symbol(dim: Dim) -> Symbol | None:
    """Returns the symbol that `dim` is, or None if it is anything more."""
    (monomial, coefficient), *others = terms_of(dim)
    return monomial[0] if len(monomial) == 1 and coefficient == 1 and not others else None


def symbols_of(item: object) -> list[Symbol]:
    """Returns the symbols in a dim, or in tuples of dims and other things."""
    found: list[Symbol] = []
    for part in item if isinstance(item, tuple) else (item,):
        if type(part) is Polynomial:
            for monomial, _ in part.terms:
                found += monomial
        elif type(part) is not int and isinstance(part, tuple):
            found += symbols_of(part)
    return found


def substitute(item: Any, replace: Callable[[Any], Dim]) -> Any:
    """Returns `item`, a dim or tuples of dims and other things, with each symbol replaced."""
    if type(item) is tuple:
        return tuple([part if type(part) is int else substitute(part, replace) for part in item])
    if type(item) is not Polynomial:
        return item
    if len(item.terms) == 1:
        ((monomial, coefficient),) = item.terms
        return (replace(monomial[0]) if len(monomial) == 1 else product(map(replace, monomial))) * coefficient
    parts = [product(map(replace, monomial)) * coefficient for monomial, coefficient in item.terms]
    return _collect([term for part in parts for term in terms_of(part)])


def format_dim(dim: Dim, name_of: Callable[[Any], str]) -> str:
    """Returns an expression that is valid in both Python and C++."""
    text = ""
    for monomial, coefficient in positive_first(dim):
        factors = [name_of(symbol) for symbol in monomial]
        if abs(coefficient) != 1 or not factors:
            factors.append(str(abs(coefficient)))
        plus, minus = (" + ", " - ") if text else ("", "-")
        text += (minus if coefficient < 0 else plus) + " * ".join(factors)
    return text
