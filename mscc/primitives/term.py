"""Defines python operators on IR values, so that a derivative reads like its formula."""

from __future__ import annotations

from collections.abc import Callable

from mscc import primitives as p
from mscc.ir import Value


class Term:
    """Wraps a value. The other operand of an operation has the same type, or is a number."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value

    def _like(self, other: Term | float) -> Value:
        return other.value if isinstance(other, Term) else p.full(self.value.type, other)

    def apply(self, primitive: Callable[..., Value], *others: Term | float) -> Term:
        return Term(primitive(self.value, *map(self._like, others)))

    def choose(self, if_true: Term | float, if_false: Term | float) -> Term:
        typed = next(choice for choice in (if_true, if_false) if isinstance(choice, Term))
        return Term(p.select(self.value, typed._like(if_true), typed._like(if_false)))

    def equals(self, other: Term | float) -> Term:
        return self.apply(p.equal, other)

    def __gt__(self, other: Term | float) -> Term:
        return Term(p.less(self._like(other), self.value))

    def __neg__(self) -> Term:
        return self.apply(p.negative)

    def __add__(self, other: Term | float) -> Term:
        return self.apply(p.add, other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply(p.subtract, other)

    def __rsub__(self, other: float) -> Term:
        return Term(p.subtract(self._like(other), self.value))

    def __mul__(self, other: Term | float) -> Term:
        return self.apply(p.multiply, other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply(p.divide if self.value.dtype.is_inexact else p.trunc_divide, other)

    def __rtruediv__(self, other: float) -> Term:
        return Term(self._like(other)) / self

    __radd__ = __add__
    __rmul__ = __mul__
