"""This module records one call of a function, with what is needed to differentiate it in either mode."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mscc import primitives as p
from mscc.functional.copied_arguments import CopiedContainers, call_with_tensors
from mscc.functional.finite_checks import as_scaled, checking_derivatives, has_read_loss_scale
from mscc.functional.tape import recording, require_no_numpy
from mscc.ir import Op, Value
from mscc.ir.dtypes import int64
from mscc.ir.tree import Sparse, children, is_container, is_sparse, leaves, map_tree
from mscc.staging.errors import Refusal
from mscc.staging.objects.stand_ins import Choice, HostValue, Rows, Undecided
from mscc.staging.state.stage import Stage
from mscc.tensors.borrowing import Borrower
from mscc.tensors.call_scopes import CallScope
from mscc.tensors.context import checks_finite
from mscc.tensors.mutation import assign
from mscc.tensors.ndarrays import StagedArray, as_array, is_numeric_array, is_numeric_scalar, is_plain_tensor
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import broadcast_to, require_equal
from mscc.tensors.tensor import Number, Tensor, value_of, wrap
from mscc.tensors.trace import current, in_scope, invoke
from mscc.tensors.traits import WEIGHT
from mscc.tensors.views import stand_in_for
from mscc.transforms import pull_back, push_forward
from mscc.transforms.reverse import pull_back_finally


def is_tensor(item: Any) -> bool:
    return isinstance(item, Tensor) and not isinstance(item, Number)


def holds_only_arrays(tree: Any) -> bool:
    """Return whether it has NumPy's arrays or scalars in it, and no tensor."""
    items = list(leaves(tree))
    has_arrays = any(
        isinstance(each, StagedArray) or is_numeric_array(each) or is_numeric_scalar(each) for each in items
    )
    return has_arrays and not any(map(is_plain_tensor, items))


def to_values(tree: Any) -> Any:
    return map_tree(lambda item: value_of(item) if is_tensor(item) else item, tree)


def _as_outputs(tree: Any) -> Any:
    """Do what `to_values` does, also for a result whose structure is decided at run time."""

    def only_if(condition: Value, value: Value) -> Value:
        return p.select(p.broadcast_to(condition, value.shape), value, p.stop_gradient(value))

    def convert(item: Any) -> Any:
        if isinstance(item, Rows):
            return tuple(item.columns)
        if isinstance(item, Choice):
            options = (
                (p.equal(item.tag, p.dim_value(tag)), _as_outputs(each)) for tag, each in enumerate(item.options)
            )
            return tuple(only_if(is_taken, value) for is_taken, option in options for value in values_of(option))
        if isinstance(item, HostValue):
            raise Refusal("a Python callback computes this function's result, so it has no gradient")
        return _as_outputs(item.choice) if isinstance(item, Undecided) else to_values(item)

    return map_tree(convert, tree)


def _floats_as_tensors(tree: Any) -> Any:
    """Count run-time floats among the outputs, since one that comes from a NumPy scalar has a gradient."""

    def convert(item: Any) -> Any:
        if isinstance(item, Choice):
            return Choice(item.tag, list(map(_floats_as_tensors, item.options)), item.location)
        return wrap(value_of(item)) if isinstance(item, Number) and item.dtype.is_inexact else item

    return map_tree(convert, tree)


def to_tensors(tree: Any) -> Any:
    return map_tree(lambda item: wrap(item) if isinstance(item, Value) else item, tree)


def values_of(tree: Any) -> list[Value]:
    return [item for item in leaves(tree) if isinstance(item, Value)]


def fitted(derivative: Any, like: Value, what: str) -> Value:
    """Return a derivative that the user gave for `like`. It has that shape, or is one number."""
    value = operand_value(derivative, like.dtype)
    if value.type.size == 1:
        return broadcast_to(p.reshape(value, shape=()), like.shape)
    message = (f"{what} must have shape ", like.shape, ", not ", value.shape)
    for own, wanted in [(value.rank, like.rank), *zip(value.shape, like.shape, strict=False)]:
        require_equal(own, wanted, *message)
    return p.reshape(value, shape=like.shape)


def _held_leaves(tree: Any, holder: Sparse | None = None) -> list[tuple[Any, Sparse | None]]:
    """Return each leaf with the sparse tensor whose values it is, if there is one."""
    if not is_container(tree):
        return [(tree, holder)]
    return [pair for item in children(tree) for pair in _held_leaves(item, tree if is_sparse(tree) else None)]


def _require_same_structure(given: Sparse, like: Sparse | None, what: str) -> None:
    """Only the values of a sparse derivative are read, so they must lie at the entries of its tensor."""
    message = f"a sparse tensor in {what} must have the form and the indices of the tensor that it goes with"
    if like is None or like._TENSORS != given._TENSORS:
        raise ValueError(message)
    for position in range(1, len(like._TENSORS)):
        own, wanted = (operand_value(each._parts[position], int64) for each in (given, like))
        require_equal(own.shape[0], wanted.shape[0], message)
        p.require(p.reduce_all(p.equal(p.reshape(own, shape=wanted.shape), wanted), axes=(0,)), ValueError, message)


def fitted_all(derivatives: Any, tree: Any, what: str) -> list[Value]:
    """Return one derivative for each value in `tree`. Those that are given for its other items are dropped."""
    given, items = _held_leaves(derivatives), _held_leaves(tree)
    if len(given) != len(items):
        items = [pair for pair in items if isinstance(pair[0], Value)]
    if len(given) != len(items):
        raise ValueError(f"{what} must have {len(items)} items, not {len(given)}")
    found = []
    for (each, sparse), (item, like) in zip(given, items, strict=True):
        if isinstance(item, Value):
            if sparse is not None:
                _require_same_structure(sparse, like, what)
            found.append(fitted(each, item, what))
    return found


def with_hooks(tensor: Tensor, variable: Value, gradient: Value) -> Value:
    """Return what the tensor's hooks make of the gradient of the variable that stands for it."""
    current.trace.rely_on(tensor, "_hooks")
    contents = variable.op.operands[0] if variable.op else variable
    for hook in (*tensor._hooks, *current.trace.hooks.get(contents, ())):
        changed = invoke(hook, wrap(gradient))
        gradient = gradient if changed is None else fitted(changed, gradient, "a hook's result")
    return gradient


@contextmanager
def as_variables(tensors: Iterable[Tensor]) -> Iterator[dict[int, tuple[Value, Value]]]:
    """Have each tensor stand for a variable of differentiation. Gives its old value and that variable, by its id."""
    distinct = {id(tensor): tensor for tensor in tensors}
    variables = {key: (value_of(tensor), p.identity(value_of(tensor))) for key, tensor in distinct.items()}
    for key, tensor in distinct.items():
        current.trace.rename(tensor, variables[key][1])
        current.trace.note_variable(tensor)
    try:
        yield variables
    finally:
        for key, (original, variable) in variables.items():
            if value_of(distinct[key]) is variable:
                current.trace.rename(distinct[key], original)


def _is_trainable(weight: Tensor) -> bool:
    current.trace.rely_on(weight, "requires_grad")
    return bool(getattr(weight, "requires_grad", True))


class Recorded:
    """This is one call.

    Make it inside `recording()`. The tensors at `positions`, and the `weights`, are the variables.
    """

    def __init__(self) -> None:
        self._sources: dict[Value, Tensor] = {}
        # What the function was given in place of each tensor among the inputs.
        self._stand_ins: dict[Value, Tensor] = {}
        # For each position, its argument with a variable in place of each tensor.
        self.inputs: dict[int, Any] = {}
        self.weights: dict[int, Value] = {}
        self.ops: list[Op] = []
        self.result: Any = None
        self.outputs: Any = None
        # Whether its eager gradients depend on a loss scale.
        self._is_scaled = False

    @staticmethod
    def of_call(
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        positions: Sequence[int],
        weights: Sequence[Tensor] = (),
        *,
        has_aux: bool = False,
    ) -> Recorded:
        """Call the function. The positions count keyword arguments after the others, in the order of the call."""
        given = (*args, *kwargs.values())
        inputs = [given[position] for position in positions]
        if holds_only_arrays(inputs) and not weights and not any(map(is_tensor, leaves(inputs))):
            raise Refusal("this transform follows only the arrays that a compiled function is passed; pass tensors")
        call, arguments = Recorded(), list(given)
        call._take_inputs(given, positions, {})
        for position, tree in call.inputs.items():
            arguments[position] = map_tree(call._stand_in, tree)
        containers, repeated = CopiedContainers(given, tuple(arguments)), call._given_twice(given)
        args, kwargs = arguments[: len(args)], dict(zip(kwargs, arguments[len(args) :], strict=True))
        scope = CallScope(current.trace, current.scope)
        scope.differentiated = function
        with recording() as block, as_variables(filter(_is_trainable, weights)) as variables, in_scope(scope):
            call._take_weights(weights, {key: variable for key, (_, variable) in variables.items()})
            start = len(block.ops)
            call._take_result(call_with_tensors(functools.partial(invoke, function), args, kwargs), has_aux)
            call.ops = block.ops[start:]
        for variable, stand_in in call._stand_ins.items():
            if stand_in._is_parameter and value_of(stand_in) is not variable:
                assign(call._sources[variable], stand_in)
        if any(value_of(tensor) is not before for tensor, before in repeated):
            raise Refusal(
                "a differentiated function writes to a tensor that it is given twice, so its gradient by each "
                "argument has no meaning; pass a copy"
            )
        containers.pass_changes_on({id(each): call._sources[variable] for variable, each in call._stand_ins.items()})
        return call

    @staticmethod
    def of_tape(
        ops: list[Op],
        variables: Mapping[int, Value],
        result: Any,
        args: Sequence[Any],
        positions: Sequence[int],
        weights: Sequence[Tensor],
        has_aux: bool,
    ) -> Recorded:
        """Wrap a call that has been made. `variables` has, by its id, what each tensor stood for in it."""
        call = Recorded()
        call._take_inputs(args, positions, variables)
        call._take_weights(weights, variables)
        with recording() as block:
            start = len(block.ops)
            call._take_result(result, has_aux)
            call.ops = [*ops, *block.ops[start:]]
        return call

    def _stand_in(self, item: Any) -> Any:
        if not isinstance(item, Value):
            return item
        if current.trace.is_parameter(source := self._sources[item]):
            self._stand_ins[item] = wrap(item)
            self._stand_ins[item]._is_parameter, self._stand_ins[item]._traits = True, WEIGHT
        else:
            self._stand_ins[item] = stand_in_for(source, item)
            if isinstance(source, StagedArray):
                self._stand_ins[item].__class__ = type(source)
        return self._stand_ins[item]

    def _given_twice(self, arguments: Any) -> list[tuple[Tensor, Value]]:
        """Return the inputs that are among the arguments more than once, each with its present value."""
        counts = Counter(map(id, leaves(arguments)))
        return [(tensor, value_of(tensor)) for tensor in self._sources.values() if counts[id(tensor)] > 1]

    def _take_inputs(self, args: Sequence[Any], positions: Sequence[int], known: Mapping[int, Value]) -> None:
        for position in dict.fromkeys(positions):
            # Beside tensors, NumPy's arrays are only data.
            takes_arrays = holds_only_arrays(args[position])

            def variable(item: Any, takes_arrays: bool = takes_arrays) -> Any:
                is_data = isinstance(item, StagedArray) and not takes_arrays
                return item if is_data else self._variable(item, known.get(id(item)))

            self.inputs[position] = map_tree(variable, args[position])

    def _take_weights(self, weights: Sequence[Tensor], known: Mapping[int, Value]) -> None:
        for key, weight in {id(weight): weight for weight in weights}.items():
            self.weights[key] = self._variable(weight, known[key] if _is_trainable(weight) else None)

    def _take_result(self, result: Any, has_aux: bool) -> None:
        if has_aux and not (isinstance(result, tuple | list) and len(result) > 1):
            raise ValueError("with has_aux, the function must return more than one output")
        outputs = result[0] if has_aux else result
        if isinstance(current.trace, Stage) and current.trace.arrays.were_used:
            outputs = _floats_as_tensors(outputs)
        self.result, self.outputs = result, _as_outputs(outputs)

    def _variable(self, item: Any, known: Value | None) -> Any:
        item = item if current.trace.is_staging else Borrower()(item)
        if not is_tensor(item):
            return item
        variable = known or p.identity(value_of(item))
        self._sources[variable] = item
        return variable

    def pull_back(self, cotangents: Any = None, *, is_final: bool = False) -> dict[Value, Value]:
        """Return the gradient of each variable. Without `cotangents`, every output counts with weight one.

        `is_final` says that no derivative will be taken of it.
        """
        outputs, variables = values_of(self.outputs), list(self._sources)
        if cotangents is None:
            seeds = [p.full(output.type, 1) for output in outputs]
        else:
            seeds = fitted_all(cotangents, self.outputs, "the sensitivity of the outputs")
        require_no_numpy(self.ops, variables)
        with checking_derivatives():
            sweep = pull_back_finally if is_final and current.trace.is_taping and not checks_finite() else pull_back
            gradients = sweep(self.ops, variables, outputs, seeds)
        self._is_scaled = has_read_loss_scale()
        return {x: with_hooks(self._sources[x], x, found) for x, found in zip(variables, gradients, strict=True)}

    def push_forward(self, tangents: Sequence[Value]) -> Any:
        """Return the tangents of the outputs, nested as those are. `tangents` has one for each variable."""
        require_no_numpy(self.ops, list(self._sources), is_forward=True)
        with checking_derivatives():
            found = iter(push_forward(self.ops, list(self._sources), tangents, values_of(self.outputs)))
        return map_tree(lambda item: wrap(next(found)) if isinstance(item, Value) else 0, self.outputs)

    def by_input(self, found: Mapping[Value, Value], position: int) -> Any:
        """Return the gradient, nested as the argument is, with `()` for what is no tensor."""

        def gradient(item: Any) -> Any:
            if not isinstance(item, Value):
                return ()
            source = self._sources[item]
            return as_array(found[item], type(source)) if isinstance(source, StagedArray) else self._wrap(found[item])

        return map_tree(gradient, self.inputs[position])

    def by_weight(self, found: Mapping[Value, Value], weight: Tensor) -> Tensor:
        gradient = found[self.weights[id(weight)]]
        # The call itself may have frozen it.
        return self._wrap(gradient if _is_trainable(weight) else p.zeros(gradient.type))

    def _wrap(self, gradient: Value) -> Tensor:
        tensor: Tensor = as_scaled(wrap(gradient)) if self._is_scaled else wrap(gradient)
        return tensor

    def has_variables(self, position: int) -> bool:
        return bool(values_of(self.inputs[position]))


def as_tuple(things: Any) -> tuple[Any, ...]:
    return tuple(things) if isinstance(things, tuple | list) else (things,)
