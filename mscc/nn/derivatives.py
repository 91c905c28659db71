"""Derivatives of a network, as Cells."""

from __future__ import annotations

from typing import Any

from mscc.functional.grad import value_and_grad
from mscc.functional.jacobians import jvp, vjp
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


class ForwardValueAndGrad(Cell):
    """Gives a network's result, and the gradients that `GradOperation` gives with these settings."""

    def __init__(
        self,
        network: Any,
        weights: Any = None,
        get_all: bool = False,
        get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        if get_by_list and weights is None:
            raise TypeError("get_by_list needs weights")
        self.network, self.weights = network, weights if get_by_list else None
        self.get_all, self.sens_param = get_all, sens_param

    def construct(self, *inputs: Any) -> Any:
        count = len(inputs) - self.sens_param
        positions = tuple(range(count)) if self.get_all else 0 if self.weights is None else None
        result, gradients = value_and_grad(self.network, positions, self.weights, sens_param=self.sens_param)(*inputs)
        if self.get_all and count == 1:
            return result, (gradients,) if self.weights is None else ((gradients[0],), gradients[1])
        return result, gradients
