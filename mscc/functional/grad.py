"""`grad` and its kin call the function, and then sweep backward over the operations that it emitted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc.functional.forward_pass import recorded_call
from mscc.functional.numpy_code import through_numpy
from mscc.functional.recorded import holds_only_arrays
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import EAGER, current

Function = Callable[..., Any]


def as_positions(grad_position: Any) -> tuple[int, ...]:
    positions = () if grad_position is None else grad_position if isinstance(grad_position, tuple) else (grad_position,)
    for position in positions:
        if not isinstance(position, int) or isinstance(position, bool):
            raise TypeError(f"grad_position holds ints, not {type(position).__name__}")
        if position < 0:
            raise ValueError(f"grad_position cannot be negative, but has {position}")
    return positions


def require_arguments(positions: tuple[int, ...], args: tuple[Any, ...]) -> None:
    if positions and max(positions) >= len(args):
        raise ValueError(f"grad_position has {max(positions)}, but there are only {len(args)} arguments")


def as_weights(weights: Any) -> list[Tensor]:
    found = [] if weights is None else [weights] if isinstance(weights, Tensor) else list(weights)
    for weight in found:
        if not isinstance(weight, Tensor):
            raise TypeError(f"weights are Parameters, not {type(weight).__name__}")
    return found


def _split_sensitivity(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], Any]:
    if "sens" in kwargs:
        return args, kwargs.pop("sens")
    if not args:
        raise TypeError("with sens_param, the last argument is the sensitivity of the outputs")
    return args[:-1], args[-1]


def value_and_grad(
    fn: Function,
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Function:
    """A function that returns `fn`'s result and its gradients, by the arguments at `grad_position` and by `weights`.

    Every output counts with weight one, unless `has_aux`: then only the first does. With `sens_param`, one more
    argument gives the outputs' weights. With `return_ids`, each gradient comes as `(position or name, gradient)`.
    """
    positions, weight_list = as_positions(grad_position), as_weights(weights)
    if grad_position is None and weights is None:
        raise ValueError("give grad_position, or weights, or both")

    def labelled(label: Any, gradient: Any) -> Any:
        return (label, gradient) if return_ids else gradient

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        args, sensitivity = _split_sensitivity(args, kwargs) if sens_param else (args, None)
        require_arguments(positions, (*args, *kwargs.values()))
        is_outermost = current.trace is EAGER
        with recorded_call(fn, args, kwargs, positions, weight_list, has_aux=has_aux) as call:
            found = call.pull_back(sensitivity, is_final=is_outermost)
            by_input = tuple(labelled(at, call.by_input(found, at)) for at in positions if call.has_variables(at))
            by_weight = tuple(labelled(getattr(each, "name", ""), call.by_weight(found, each)) for each in weight_list)
        inputs_part = by_input[0] if len(by_input) == 1 else by_input
        weights_part = by_weight[0] if isinstance(weights, Tensor) else by_weight
        if weights is None or grad_position is None:
            return call.result, inputs_part if weights is None else weights_part
        return call.result, (inputs_part, weights_part)

    return through_numpy(differentiated, fn, positions)


def grad(
    fn: Function,
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Function:
    """Like `value_and_grad`, but the function returns only the gradients; with `has_aux`, `(gradients, aux)`."""
    both = value_and_grad(fn, grad_position, weights, has_aux, return_ids, sens_param)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, gradients = both(*args, **kwargs)
        return (gradients, tuple(result[1:])) if has_aux else gradients

    return gradient


def get_grad(gradients: Any, identifier: Any) -> Any:
    """Picks the gradient for a position or a Parameter out of what `return_ids` gave."""
    if not isinstance(identifier, int | Parameter):
        raise TypeError(f"an identifier is a position or a Parameter, not {type(identifier).__name__}")
    label = identifier if isinstance(identifier, int) else identifier.name
    pending = [gradients]
    while pending:
        item = pending.pop(0)
        if isinstance(item, tuple | list):
            if len(item) == 2 and type(item[0]) is type(label) and item[0] == label:
                return item[1]
            pending += item
    raise RuntimeError(f"there is no gradient for {label!r}")


class GradOperation:
    """`GradOperation(...)(fn, weights)` is a function that gives gradients.

    They are by the first argument, or with `get_all` by each tensor argument; with `get_by_list`, by `weights` instead,
    or as well. With `sens_param`, one more argument gives the weights of the outputs.
    """

    def __init__(self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False) -> None:
        for name, flag in (("get_all", get_all), ("get_by_list", get_by_list), ("sens_param", sens_param)):
            if not isinstance(flag, bool):
                raise TypeError(f"{name} is a bool, not {type(flag).__name__}")
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Function, weights: Any = None) -> Function:
        if self.get_by_list and weights is None and hasattr(fn, "trainable_params"):
            weights = fn.trainable_params()
        weight_list = as_weights(weights) if self.get_by_list else []

        def gradient(*args: Any, **kwargs: Any) -> Any:
            args, sensitivity = _split_sensitivity(args, kwargs) if self.sens_param else (args, None)
            given = (*args, *kwargs.values())[: None if self.get_all else 0 if self.get_by_list else 1]
            positions = [position for position, each in enumerate(given) if not holds_only_arrays(each)]
            with recorded_call(fn, args, kwargs, positions, weight_list) as call:
                found = call.pull_back(sensitivity)
                by_input = tuple(
                    call.by_input(found, position) for position in positions if call.has_variables(position)
                )
                by_weight = tuple(call.by_weight(found, weight) for weight in weight_list)
            if not self.get_by_list:
                return by_input if self.get_all or not by_input else by_input[0]
            weights_part = by_weight[0] if isinstance(weights, Tensor) else by_weight
            return (by_input, weights_part) if self.get_all else weights_part

        return gradient
