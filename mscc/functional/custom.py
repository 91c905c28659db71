"""The user may write a gradient, or a hook that sees or changes one on its way back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mscc import primitives as p
from mscc.functional.grad import Function
from mscc.functional.recorded import as_tuple, fitted, is_tensor, to_tensors, to_values, values_of
from mscc.functional.subprograms import stage_block
from mscc.functional.tape import under_gradient_rule
from mscc.ir import TensorType, Value
from mscc.ir.tree import leaves, map_tree
from mscc.staging.errors import CannotRoll, NeverReturns, Refusal
from mscc.staging.objects.stand_ins import StandIn
from mscc.tensors.tensor import Tensor, add_method, value_of, wrap
from mscc.tensors.trace import EAGER, current, epoch, invoke
from mscc.tensors.views import stand_in_for
from mscc.transforms import Rewriter, outline


def _filled(tree: Any, values: Sequence[Value]) -> Any:
    """Return `tree`, with a tensor of the next of `values` in place of each of its own values."""
    remaining = iter(values)
    return to_tensors(map_tree(lambda item: next(remaining) if isinstance(item, Value) else item, tree))


def _with_rule(inputs: Any, outputs: Any, backward: Callable[[Any, Any, Any], Sequence[Any]], what: str) -> Any:
    """Return `outputs`, whose gradient reaches the tuple `inputs` as `backward(inputs, outputs, cotangents)` says."""
    if current.trace is EAGER:
        return outputs
    if any(isinstance(item, StandIn) for item in leaves((inputs, outputs))):
        raise Refusal(f"the values that {what} works on must have one structure, whatever happens at run time")
    given, made = to_values(inputs), to_values(outputs)

    def rule(ins: Sequence[Value], outs: Sequence[Value], cotangents: Sequence[Value]) -> list[Value | None]:
        gradients = backward(_filled(given, ins), _filled(made, outs), _filled(made, cotangents))
        if len(gradients) != len(given):
            raise ValueError(f"{what} must give {len(given)} gradients, one for each input, not {len(gradients)}")
        parts: list[Any] = []
        for tree, gradient in zip(given, gradients, strict=True):
            items = list(leaves(tree))
            found = [None] * len(items) if gradient is None or not values_of(tree) else list(leaves(gradient))
            parts += (part for item, part in zip(items, found, strict=True) if isinstance(item, Value))
        return [
            None if x is None else fitted(x, like, f"a gradient from {what}")
            for x, like in zip(parts, ins, strict=True)
        ]

    ins, outs = values_of(given), values_of(made)
    closed, captures = _staged_rule(rule, ins, outs, what) if current.trace.is_staging else (rule, [])
    return _filled(made, p.custom_gradient([*ins, *captures], outs, closed))


def _staged_rule(
    rule: p.GradientRule, ins: list[Value], outs: list[Value], what: str
) -> tuple[p.GradientRule, list[Value]]:
    """Return the rule as IR, since it may be needed after staging has ended. What else it reads becomes more inputs."""
    groups = [[Value(value.type, value.name) for value in group] for group in (ins, outs, outs)]
    present: list[bool] = []

    def run() -> list[Value]:
        try:
            parts = rule(*groups)
        except NeverReturns:
            parts = [None] * len(ins)  # Only the backward pass ends here.
        present.extend(part is not None for part in parts)
        return [part for part in parts if part is not None]

    try:
        staged = stage_block(run, what)
        if staged.written:
            raise Refusal(
                f"{what} assigns to a Parameter or a tensor, which compiled code cannot do in a backward pass"
            )
    except CannotRoll:
        raise
    except Exception as error:
        # The gradient may never be asked for.
        return functools.partial(_raise, error), []
    staged.block.params = [value for group in groups for value in group]
    function, captures = outline("gradient_rule", staged.block)

    def inlined(inputs: Sequence[Value], outputs: Sequence[Value], cotangents: Sequence[Value]) -> list[Value | None]:
        rewriter = Rewriter()
        rewriter.bind(function.body.params, [*inputs[: len(ins)], *outputs, *cotangents, *inputs[len(ins) :]])
        parts = iter(rewriter.inline(function.body))
        return [*(next(parts) if is_present else None for is_present in present), *[None] * len(captures)]

    return inlined, captures


def _raise(error: Exception, *_: Any) -> Any:
    raise error


def with_bprop(
    forward: Function, bprop: Function, args: Sequence[Any], kwargs: Mapping[str, Any], weights: Sequence[Tensor] = ()
) -> Any:
    """Return `forward(*args)`, whose gradients `bprop(*args, out, dout)` gives.

    It gives one for each argument; or a pair of those, and a dict or a tuple of the gradients of `weights`.
    """
    count = len(args) + len(kwargs)

    def backward(inputs: tuple[Any, ...], out: Any, dout: Any) -> Sequence[Any]:
        gradients = as_tuple(invoke(bprop, *inputs[:count], out, dout))
        is_pair = len(gradients) == 2 and isinstance(gradients[0], tuple) and isinstance(gradients[1], dict | tuple)
        if not (weights and is_pair and len(gradients[0]) == count):
            return (*gradients, *[None] * len(weights))
        own, theirs = gradients
        by_id = {id(weight): gradient for weight, gradient in theirs.items()} if isinstance(theirs, dict) else {}
        return (*own, *(theirs if isinstance(theirs, tuple) else (by_id.get(id(weight)) for weight in weights)))

    # The function may change its arguments in place.
    inputs = to_tensors(to_values((*args, *kwargs.values(), *weights))) if current.trace is not EAGER else ()
    with under_gradient_rule():
        result = invoke(forward, *args, **kwargs)
    return _with_rule(inputs, result, backward, "bprop")


def custom_vjp(fn: Function) -> Function:
    """A decorator. `f.defbwd(bprop)` then gives the function the gradients `bprop(*args, out, dout)`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        bprop = vars(call).get("bprop")
        return invoke(fn, *args, **kwargs) if bprop is None else with_bprop(fn, bprop, args, kwargs)

    vars(call)["defbwd"] = lambda bprop: vars(call).update(bprop=bprop)
    call.__name__, call.__doc__ = getattr(fn, "__name__", type(fn).__name__), fn.__doc__
    return call


def hooked(tensors: tuple[Any, ...], hook: Callable[[tuple[Any, ...]], Any]) -> tuple[Any, ...]:
    """Return the same tensors.

    In the backward pass, `hook` is given their gradients, and may give others in their place.
    """

    def backward(inputs: Any, outputs: Any, gradients: tuple[Any, ...]) -> Sequence[Any]:
        changed = hook(gradients)
        return gradients if changed is None else as_tuple(changed)

    return tuple(_with_rule(tensors, tensors, backward, "a hook"))


def hooked_result(result: Any, hook: Callable[[tuple[Any, ...]], Any]) -> Any:
    outputs = hooked(as_tuple(result), hook)
    return type(result)(outputs) if type(result) in (tuple, list) else outputs[0]


def with_backward_hook(forward: Function, hook: Callable[[Any, Any], Any]) -> Function:
    """Return `forward`, after whose backward pass `hook(input gradients, output gradients)` may give other input
    gradients.
    """

    def call(*args: Any) -> Any:
        if current.trace is EAGER:
            return forward(*args)
        positions = [position for position, arg in enumerate(args) if is_tensor(arg)]
        inputs, count = tuple(args[position] for position in positions), len(positions)
        # The outputs' gradients must reach the hook, which sits at the inputs. Eagerly, a list holds them meanwhile.
        # In compiled code they travel as the gradients of zeros of their types, which a trial staging tells.
        carriers = tuple(wrap(p.zeros(type)) for type in _result_types(forward, args))

        def at_inputs(gradients: tuple[Any, ...]) -> Any:
            changed = hook(gradients[:count], gradients[count:] if carriers else seen[-1])
            return None if changed is None else (*as_tuple(changed), *gradients[count:])

        seen: list[Any] = []
        passed = hooked((*inputs, *carriers), at_inputs)
        replaced = {at: stand_in_for(args[at], value_of(each)) for at, each in zip(positions, passed, strict=False)}
        result = forward(*(replaced.get(position, arg) for position, arg in enumerate(args)))
        if not carriers:
            return hooked_result(result, seen.append)
        outputs = [item for item in as_tuple(result) if is_tensor(item)]
        routed = iter(_with_rule((*outputs, *passed[count:]), outputs, lambda _, __, g: (*g, *g), "a hook"))
        return map_tree(lambda item: next(routed) if is_tensor(item) else item, result)

    return call


def _result_types(forward: Function, args: Sequence[Any]) -> list[TensorType]:
    if not current.trace.is_staging:
        return []
    staged = stage_block(lambda: [item for item in as_tuple(forward(*args)) if is_tensor(item)], "a hooked Cell")
    return [value.type for value in staged.outputs]


def checked_hook(hook: Function) -> Function:
    if not callable(hook):
        raise TypeError(f"a hook is a function, not {type(hook).__name__}")
    return hook


class HookHandle:
    """`remove()` takes the hook away again."""

    def __init__(self, owner: Any, attribute: str, hook: Function, prepend: bool = False) -> None:
        # An object of its own, since one function may be registered twice.
        self._owner, self._attribute, self._hook = owner, attribute, functools.partial(checked_hook(hook))
        others = getattr(owner, attribute, ())
        self._set((self._hook, *others) if prepend else (*others, self._hook))

    def _set(self, hooks: tuple[Function, ...]) -> None:
        setattr(self._owner, self._attribute, hooks)
        epoch.count += 1

    def remove(self) -> None:
        self._set(tuple(hook for hook in getattr(self._owner, self._attribute) if hook is not self._hook))


class _Removable:
    is_active = True

    def remove(self) -> None:
        self.is_active = False


def register_hook(tensor: Tensor, hook: Function) -> Any:
    """Has `hook(gradient)` called in each backward pass that reaches this tensor. It may return another gradient.

    Inside a function that is being differentiated, the hook sees the uses of the tensor that follow it.
    """
    if current.trace is EAGER:
        return HookHandle(tensor, "_hooks", hook)
    handle, trace = _Removable(), current.trace

    def unless_removed(gradient: Tensor) -> Any:
        return invoke(hook, gradient) if handle.is_active else None

    (same,) = hooked((tensor,), lambda gradients: unless_removed(gradients[0]))
    # For a gradient by this tensor that is yet to begin, and so would not pass through the rule.
    trace.hooks[value_of(same)] = (*trace.hooks.get(value_of(tensor), ()), unless_removed)
    trace.rename(tensor, value_of(same))
    trace.note_variable(tensor)
    return handle


add_method("register_hook", register_hook)
