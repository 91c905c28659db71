"""`grad` and `value_and_grad`: call the function, then sweep backward over the operations that it emitted."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mscc import primitives as p
from mscc.frontend.tape import recording
from mscc.frontend.tensor import Number, Tensor, value_of, wrap
from mscc.frontend.trace import current, invoke
from mscc.ir import Op, Value
from mscc.ir.tree import leaves, map_tree
from mscc.transforms import pull_back


def is_tensor(item: Any) -> bool:
    return isinstance(item, Tensor) and not isinstance(item, Number)


class Recorded:
    """One call of a function, with what is needed to differentiate it. Make it inside `recording()`."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        positions: Sequence[int],
        weights: Sequence[Tensor],
    ) -> None:
        with recording() as block:
            trace = current.trace
            arguments = list(args)
            # For each position, its argument with a variable in place of each tensor.
            self.inputs: dict[int, Any] = {}
            for position in dict.fromkeys(positions):
                self.inputs[position] = map_tree(
                    lambda x: p.identity(value_of(x)) if is_tensor(x) else x, args[position]
                )
                arguments[position] = map_tree(lambda x: wrap(x) if isinstance(x, Value) else x, self.inputs[position])
            originals = {id(weight): (weight, value_of(weight)) for weight in weights}
            self.weights = {key: p.identity(value) for key, (_, value) in originals.items()}
            for key, (weight, _) in originals.items():
                trace.rename(weight, self.weights[key])
            start = len(block.ops)
            try:
                self.result = invoke(function, *arguments, **kwargs)
                self.outputs = map_tree(lambda x: value_of(x) if is_tensor(x) else x, self.result)
            finally:
                for key, (weight, original) in originals.items():
                    if value_of(weight) is self.weights[key]:
                        trace.rename(weight, original)
            self.ops: list[Op] = block.ops[start:]

    def pull_back(self, outputs: Sequence[Value], cotangents: Sequence[Value]) -> dict[Value, Value]:
        variables = [*(x for x in leaves(list(self.inputs.values())) if isinstance(x, Value)), *self.weights.values()]
        return dict(zip(variables, pull_back(self.ops, variables, outputs, cotangents), strict=True))


def _as_positions(grad_position: Any) -> tuple[int, ...]:
    positions = () if grad_position is None else grad_position if isinstance(grad_position, tuple) else (grad_position,)
    for position in positions:
        if not isinstance(position, int) or isinstance(position, bool):
            raise TypeError(f"grad_position holds ints, not {type(position).__name__}")
        if position < 0:
            raise ValueError(f"grad_position cannot be negative, but has {position}")
    return positions


def value_and_grad(
    fn: Callable[..., Any], grad_position: Any = 0, weights: Any = None, has_aux: bool = False, return_ids: bool = False
) -> Callable[..., Any]:
    """A function that returns `fn`'s result and its gradients, by the arguments at `grad_position` and by `weights`.

    Every output counts with weight one, unless `has_aux`: then only the first does.
    """
    positions = _as_positions(grad_position)
    if grad_position is None and weights is None:
        raise ValueError("give grad_position, or weights, or both")
    weight_list = [] if weights is None else [weights] if isinstance(weights, Tensor) else list(weights)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        if positions and max(positions) >= len(args):
            raise ValueError(f"grad_position has {max(positions)}, but there are only {len(args)} arguments")
        with recording():
            call = Recorded(fn, args, kwargs, positions, weight_list)
            if has_aux and not (isinstance(call.result, tuple | list) and len(call.result) > 1):
                raise ValueError("with has_aux, the function must return more than one output")
            outputs = [x for x in leaves(call.outputs[0] if has_aux else call.outputs) if isinstance(x, Value)]
            found = call.pull_back(outputs, [p.full(output.type, 1) for output in outputs])

            def labelled(label: Any, gradient: Any) -> Any:
                return (label, gradient) if return_ids else gradient

            by_input = tuple(
                labelled(
                    position, map_tree(lambda x: wrap(found[x]) if isinstance(x, Value) else (), call.inputs[position])
                )
                for position in positions
            )
            by_weight = tuple(labelled(weight.name, wrap(found[call.weights[id(weight)]])) for weight in weight_list)
        inputs_part = by_input[0] if len(by_input) == 1 else by_input
        weights_part = by_weight[0] if isinstance(weights, Tensor) else by_weight
        gradients = (
            inputs_part if weights is None else weights_part if grad_position is None else (inputs_part, weights_part)
        )
        return call.result, gradients

    return differentiated


def grad(
    fn: Callable[..., Any], grad_position: Any = 0, weights: Any = None, has_aux: bool = False, return_ids: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but the function returns only the gradients; with `has_aux`, `(gradients, aux)`."""
    both = value_and_grad(fn, grad_position, weights, has_aux, return_ids)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, gradients = both(*args, **kwargs)
        return (gradients, tuple(result[1:])) if has_aux else gradients

    return gradient
