"""Defines primitives that are written in other primitives.

Transforms see one operation with closed-form rules. The first pass then replaces it by its expansion, so a target
needs no code for it.
"""

from __future__ import annotations

from typing import Any

from mscc.ir import Builder, TensorType, Value, building
from mscc.ir.dtypes import Array
from mscc.primitives.base import Primitive, known_data


class Composed(Primitive):
    def expand(self, *operands: Any, **attrs: Any) -> Value:
        """Emits the result, by primitives that are not composed themselves."""
        raise NotImplementedError

    def evaluate(self, *arrays: Array, **attrs: Any) -> Array:
        with building(Builder(None, evaluates=True)):
            return known_data(self.expand(*(Value(TensorType.of(x), data=x) for x in arrays), **attrs))
