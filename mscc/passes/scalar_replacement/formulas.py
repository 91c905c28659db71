"""Numbers the formulas of single elements, with constant folding and CSE. They become IR only if they are needed."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, Op, Value
from mscc.ir.dtypes import Array
from mscc.machine.cost import element_cost

# In a Jacobian, a constant divisor within this factor of 1 becomes its reciprocal, which is normal in any dtype.
_MAX_DIVISOR = 1e4


class Element(NamedTuple):
    """Reads a tensor at a flat position."""

    tensor: Value
    position: int


class Application(NamedTuple):
    """Applies a primitive to other formulas, as a part of `origin`."""

    primitive: p.Elementwise
    arguments: tuple[int, ...]
    origin: Op


class Formulas:
    """Gives each distinct formula a number. A tensor is then an array of those, which NumPy can rearrange."""

    def __init__(self) -> None:
        self.items: list[Element | Application | Array] = []
        # This has the value of each formula that is a constant.
        self.numbers: dict[int, float] = {}
        # This sums the cost of all applications, in additions.
        self.cost = 0
        self._known: dict[Hashable, int] = {}

    def _add(self, key: Hashable, item: Application | Array) -> int:
        self._known[key] = len(self.items)
        self.items.append(item)
        return self._known[key]

    def constant(self, data: Array) -> int:
        key = data.dtype, data.tobytes()
        if key not in self._known:
            self.numbers[self._add(key, data)] = data.item()
        return self._known[key]

    def number(self, number: float, dtype: DType) -> int:
        return self.constant(np.array(number, dtype.numpy))

    def constants(self, data: Array) -> Array:
        return np.array([self.constant(np.asarray(x)) for x in data.flat], np.int64).reshape(data.shape)

    def elements(self, tensor: Value) -> Array:
        first, count = len(self.items), tensor.type.size
        assert isinstance(count, int)
        self.items += (Element(tensor, position) for position in range(count))
        return np.arange(first, first + count).reshape(tensor.shape)  # type: ignore[arg-type]

    def data(self, formula: int) -> Array:
        item = self.items[formula]
        assert isinstance(item, np.ndarray)
        return item

    def count_unknown(self, formulas: Array) -> int:
        """Counts the distinct formulas that are not constants."""
        return len(set(formulas.ravel().tolist()).difference(self.numbers))

    def apply(self, primitive: p.Elementwise, arguments: tuple[int, ...], origin: Op, *, is_derivative: bool) -> int:
        known = [self.numbers.get(argument) for argument in arguments]
        if primitive is p.select and (known[0] is not None or arguments[1] == arguments[2]):
            return arguments[1 if known[0] else 2]
        if None not in known:
            attrs = origin.attrs if primitive is p.cast else {}
            return self.constant(primitive.run([self.data(argument) for argument in arguments], attrs))
        if primitive in (p.multiply, p.divide) and known[1] == 1:
            return arguments[0]
        if primitive is p.multiply and known[0] == 1:
            return arguments[1]
        if is_derivative and 0 in known and (rest := self._without_zero(primitive, arguments, origin)) is not None:
            return rest
        if is_derivative and primitive is p.divide and 1 / _MAX_DIVISOR < abs(known[1] or 0) < _MAX_DIVISOR:
            factor = self.number(1 / self.numbers[arguments[1]], origin.result.dtype)
            return self.apply(p.multiply, (arguments[0], factor), origin, is_derivative=True)
        if (unsigned := self._without_negation(primitive, arguments, origin, is_derivative)) is not None:
            return unsigned
        # A sum that may fuse with a product must not stand for an equal one that the user wrote.
        may_fuse = primitive is p.add and (is_derivative or origin.operator is p.matmul)
        ordered = sorted(arguments) if primitive in (p.add, p.multiply) else arguments
        key = primitive, origin.result.dtype, may_fuse, *ordered
        if key in self._known:
            return self._known[key]
        if primitive is not p.negative:  # It mostly ends up in a subtraction.
            self.cost += element_cost(primitive)
        return self._add(key, Application(primitive, arguments, origin))

    def _negated(self, formula: int) -> int | None:
        """Returns `x` if the formula is `-x`."""
        item = self.items[formula]
        return item.arguments[0] if isinstance(item, Application) and item.primitive is p.negative else None

    def _without_negation(
        self, primitive: p.Elementwise, arguments: tuple[int, ...], origin: Op, is_derivative: bool
    ) -> int | None:
        """Moves a negation outward, until a sum absorbs it. Rounding is symmetric, so no bit changes."""
        if primitive is p.negative:
            return self._negated(arguments[0])
        if primitive not in (p.add, p.subtract, p.multiply, p.divide):
            return None

        def apply(primitive: p.Elementwise, *arguments: int) -> int:
            return self.apply(primitive, arguments, origin, is_derivative=is_derivative)

        a, b = arguments
        minus_a, minus_b = self._negated(a), self._negated(b)
        if primitive in (p.add, p.subtract):
            if minus_b is not None:
                return apply(p.subtract if primitive is p.add else p.add, a, minus_b)
            return apply(p.subtract, b, minus_a) if minus_a is not None and primitive is p.add else None
        if minus_a is not None:
            return apply(p.negative, apply(primitive, minus_a, b))
        if minus_b is not None:
            return apply(p.negative, apply(primitive, a, minus_b))
        if primitive is p.multiply and -1 in (self.numbers.get(a), self.numbers.get(b)):
            return apply(p.negative, b if self.numbers.get(a) == -1 else a)
        return None

    def _without_zero(self, primitive: p.Elementwise, arguments: tuple[int, ...], origin: Op) -> int | None:
        """Folds a structural zero, which stands for an absent term: it has no sign, and no infinity makes it NaN."""
        first, last = arguments[0], arguments[-1]
        is_first = self.numbers.get(first) == 0
        if primitive is p.multiply or (primitive is p.divide and is_first):
            return self.number(0, origin.result.dtype)
        if primitive is p.subtract and is_first:
            return self.apply(p.negative, (last,), origin, is_derivative=True)
        if primitive in (p.add, p.subtract):
            return last if is_first else first
        return None
