"""Derivatives of a network, as Cells."""

from __future__ import annotations

from typing import Any

from mscc.frontend.functional.jacobians import jvp, vjp
from mscc.nn.cell import Cell


class _OfFunction(Cell):
    def __init__(self, fn: Any) -> None:
        super().__init__(auto_prefix=False)
        self.fn = fn


class Jvp(_OfFunction):
    """`Jvp(fn)(*inputs, v)` gives `fn`'s result and its derivative in the direction `v`."""

    def construct(self, *args: Any) -> Any:
        return jvp(self.fn, args[:-1], args[-1])


class Vjp(_OfFunction):
    """`Vjp(fn)(*inputs, v)` gives `fn`'s result, and the inputs' gradients when the outputs have the weights `v`."""

    def construct(self, *args: Any) -> Any:
        result, pullback = vjp(self.fn, *args[:-1])
        gradients = pullback(args[-1])
        return result, gradients[0] if len(gradients) == 1 else gradients
