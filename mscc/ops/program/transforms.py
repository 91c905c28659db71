"""The function transforms under the names that `ops` has for them, and the operators that hook a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc.functional import custom, grad, jacobians, vmap
from mscc.ops.registry import EXPORTS, Primitive
from mscc.tensors.trace import invoke


class InsertGradientOf(Primitive):
    """`InsertGradientOf(f)(x)` is `x`, and its gradient goes through `f` on the way back."""

    def __init__(self, f: Callable[..., Any]) -> None:
        super().__init__()
        self.f = f

    def __call__(self, x: Any) -> Any:
        return custom.hooked((x,), lambda gradients: invoke(self.f, gradients[0]))[0]


class HookBackward(Primitive):
    """Passes its inputs through. `hook_fn` is given the tuple of their gradients, and may return others."""

    def __init__(self, hook_fn: Callable[..., Any], cell_id: str = "") -> None:
        super().__init__()
        self.hook_fn = hook_fn

    def __call__(self, *inputs: Any) -> Any:
        outputs = custom.hooked(inputs, lambda gradients: invoke(self.hook_fn, gradients))
        return outputs[0] if len(outputs) == 1 else outputs


_TRANSFORMS: tuple[Any, ...] = (
    *(grad.grad, grad.value_and_grad, grad.get_grad, grad.GradOperation, vmap.vmap, custom.custom_vjp),
    *(
        jacobians.vjp,
        jacobians.jvp,
        jacobians.linearize,
        jacobians.jacfwd,
        jacobians.jacrev,
        InsertGradientOf,
        HookBackward,
    ),
)
EXPORTS.update({each.__name__: each for each in _TRANSFORMS})
