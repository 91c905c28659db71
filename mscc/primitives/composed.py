"""Defines primitives that are written in other primitives.

Transforms see one operation with closed-form rules. The first pass then replaces it by its expansion, so a target
needs no code for it, though it may bring its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mscc.ir import Attrs, Builder, TensorType, Value, building
from mscc.ir.dtypes import Array
from mscc.primitives.base import Primitive, known_data


class Composed(Primitive):
    def expand(self, *operands: Any, **attrs: Any) -> Value:
        """Emits the result by other primitives. Those that are composed are expanded in turn."""
        raise NotImplementedError

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        return evaluate_expansion(self.expand, arrays, attrs)


def evaluate_expansion(expand: Callable[..., Value], arrays: Sequence[Array], attrs: Attrs) -> Array:
    with building(Builder(None, evaluates=True)):
        return known_data(expand(*(Value(TensorType.of(x), data=x) for x in arrays), **attrs))
