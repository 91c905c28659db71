"""A call of a Cell, and then its gradient at the same arguments, are one forward pass:

    loss = net(x)
    gradients = grad(net, None, weights)(x)

So batch statistics move once, and the gradient has the dropout mask of the loss. A Cell that has `set_grad` keeps the
operations of its call, and the gradient sweeps back over those. Taping every call would slow all eager code, so any
other Cell keeps only the old contents of the Parameters that it wrote, the random counters among them, and the gradient
repeats the call from there. In compiled code, CSE then makes one computation of the two.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.functional.recorded import Recorded, as_variables, is_tensor, to_tensors, to_values
from mscc.functional.tape import recording
from mscc.ir import Op, Value
from mscc.ir.dtypes import bool_
from mscc.ir.tree import leaves, map_tree
from mscc.tensors.borrowing import is_foreign_array
from mscc.tensors.call_scopes import CallScope
from mscc.tensors.context import GRAPH_MODE, records_scopes, settings
from mscc.tensors.layer_paths import call_layer
from mscc.tensors.mutation import exclusively
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Number, Tensor, value_of, wrap
from mscc.tensors.trace import EAGER, Trace, current, in_scope

# How many calls of one Cell may wait for their gradients. A tape holds all the activations of its call.
_MAX_WAITING = 4


def _holds(tensor: Tensor, then: Value, trace: Trace) -> bool:
    """Return whether the tensor still has these contents, which were read under `trace`."""
    if trace is not EAGER:
        return value_of(tensor) is then
    return tensor._type == then.type and tensor._concrete().tobytes() == p.known_data(then).tobytes()


def _parameters(cell: Any) -> list[Parameter]:
    return [parameter for _, parameter in cell.parameters_and_names()]


def _matcher(item: Any, on_death: Callable[[Any], None]) -> Callable[[Any], bool]:
    """Tell whether a later argument is this one, unchanged."""
    if isinstance(item, Number):
        number = value_of(item)
        return lambda other: isinstance(other, Number) and value_of(other) is number
    if isinstance(item, Tensor) and not item._declared:
        tensor, contents = weakref.ref(item, on_death), current.trace.snapshot(item)
        return lambda other: isinstance(other, Tensor) and other is tensor() and _holds(other, contents, current.trace)
    if isinstance(item, np.ndarray):
        data = item.tobytes()
        return lambda other: other is item and other.tobytes() == data
    if isinstance(item, int | float | str):
        return lambda other: type(other) is type(item) and other == item
    return lambda other: other is item


@dataclass
class _Tape:
    ops: list[Op]
    # By the id of each argument and trainable Parameter: its contents in the call, and its variable.
    variables: dict[int, tuple[Value, Value]]
    # With a value in place of each tensor.
    result: Any


class ForwardPass:
    """This is a finished call of a Cell."""

    def __init__(self, cell: Any, arguments: Any, inside: CallScope, tape: _Tape | None) -> None:
        scope, own = current.scope, weakref.ref(self)

        def expire(_: Any) -> None:
            if (finished := own()) in scope.finished:
                scope.finished.remove(finished)

        self.cell, self.tape, self._was_training = weakref.ref(cell, expire), tape, cell.training
        self._structure = map_tree(lambda _: None, arguments)
        self._matchers = [_matcher(item, expire) for item in leaves(arguments)]
        # Each Parameter that it wrote, with its contents before and after.
        self._state = [(each, old, current.trace.snapshot(each)) for each, old in (inside.journal or {}).values()]
        self.written_since: set[int] = set()
        # As in MindSpore, a tape outlasts a step on other weights: a GAN takes both losses before either update.
        self.outlasts_updates = current.trace.is_staging or settings["mode"] != GRAPH_MODE
        # A tensor, so that staging follows it through branches and loops.
        self._is_waiting = wrap(p.scalar(True, bool_))

    @property
    def written(self) -> list[Tensor]:
        return [each for each, _, _ in self._state]

    def is_call_with(self, arguments: Any) -> bool:
        return (
            current.trace.can_reach(self._is_waiting)
            and self._structure == map_tree(lambda _: None, arguments)
            and all(matches(item) for matches, item in zip(self._matchers, leaves(arguments), strict=True))
        )

    def take(self, cell: Any) -> bool:
        """Return whether it was surely still waiting for a gradient. From now on it is not."""
        was_waiting = value_of(self._is_waiting).data
        taken = was_waiting is not None and bool(was_waiting) and cell.training == self._was_training
        current.trace.write(self._is_waiting, p.scalar(False, bool_))
        return taken

    def has_tape_for(self, cell: Any, arguments: Any, inputs: Any, weights: Sequence[Tensor]) -> bool:
        if self.tape is None or any(map(is_foreign_array, leaves(arguments))):
            return False
        variables, parameters = self.tape.variables, _parameters(cell)
        # One tensor in two places has one variable, where each place needs a gradient of its own.
        places = Counter(map(id, [*leaves(arguments), *parameters]))
        if any(places[id(each)] > 1 or id(each) not in variables for each in leaves(inputs) if is_tensor(each)):
            return False
        if any(id(each) not in variables for each in weights if getattr(each, "requires_grad", True)):
            return False
        # A gradient by weights that have moved since would be a step behind.
        outlasts = self.outlasts_updates and bool(weights) and self.written_since.isdisjoint(map(id, weights))
        return all(
            (outlasts and id(each) in self.written_since) or _holds(each, variables[id(each)][0], current.trace)
            for each in parameters
            if id(each) in variables
        )

    def can_repeat(self, cell: Any, trace: Trace) -> bool:
        """Return whether the Cell's state is as the call left it. Other draws of random numbers do no harm."""
        state = [(each, new) for each, _, new in self._state if not each._is_random_state]
        return all(_holds(each, new, trace) for each, new in state) and self.written_since.isdisjoint(
            map(id, _parameters(cell))
        )

    @contextlib.contextmanager
    def repeating(self) -> Iterator[None]:
        """Undo what the call wrote, for a while."""
        trace = current.trace
        present = [trace.snapshot(each) for each, _, _ in self._state]
        try:
            for each, old, _ in self._state:
                trace.write(each, old)
            yield
        finally:
            for (each, _, _), contents in zip(self._state, present, strict=True):
                trace.write(each, contents)


def _scopes_in_reach() -> Iterator[CallScope]:
    """Yield the scopes whose passes may be reused. One from outside a differentiated function lacks its variables."""
    for scope in current.scope.outward():
        if scope.trace is not current.trace:
            return
        yield scope
        if scope.differentiated is not None:
            return


def _taped(cell: Any, forward: Callable[[], Any], args: Sequence[Any]) -> tuple[Any, _Tape]:
    is_staging = current.trace.is_staging
    # A constant must stay one, since the Cell may need its contents at compile time.
    tensors = [each for each in leaves(args) if is_tensor(each) and not (is_staging and each._data is not None)]
    tensors = [each for each in tensors if not each._declared] + [x for x in _parameters(cell) if x.requires_grad]
    with recording() as block:
        with as_variables(tensors) as variables:
            start = len(block.ops)
            result = forward()
            values = to_values(result)
        return result, _Tape(block.ops[start:], variables, values)


def call_cell(cell: Any, forward: Callable[[], Any], args: Sequence[Any], kwargs: Any, *, is_taped: bool) -> Any:
    """Run `forward`, which is `cell(*args, **kwargs)`, and keep what a gradient that follows it would need."""
    outer, tape = current.scope, None
    if records_scopes():
        forward = functools.partial(call_layer, cell, forward, (args, kwargs))
    if outer.differentiated is cell:
        return forward()
    with in_scope(CallScope(current.trace, outer, is_cell=True)) as inside:
        if cell._updates_weights:
            inside.drop_journals()
        if is_taped:
            result, tape = _taped(cell, forward, tuple(args))
        else:
            result = forward()
    arguments, journal = (tuple(args), dict(kwargs)), inside.journal
    for scope in _scopes_in_reach():
        for earlier in [each for each in scope.finished if each.cell() is cell]:
            if earlier.is_call_with(arguments):
                earlier.take(cell)  # Only the latest call counts.
    if journal is None or not (journal or tape) or not all(current.trace.is_visible(x) for _, x in journal.values()):
        return result
    finished = ForwardPass(cell, arguments, inside, tape)
    surplus = [each for each in outer.finished if each.cell() is cell][: 1 - _MAX_WAITING]
    outer.finished[:] = [*(each for each in outer.finished if each not in surplus), finished]
    return result


def _take_pass(function: Any, arguments: Any) -> ForwardPass | None:
    found = None
    for scope in _scopes_in_reach():
        for each in [each for each in reversed(scope.finished) if each.cell() is function]:
            if not each.is_call_with(arguments):
                each.outlasts_updates = False  # Training has gone on without it.
                continue
            if each.take(function) and found is None:
                found = each
            if not current.trace.is_staging:  # Staging may yet try another arm.
                scope.finished.remove(each)
    return found


@contextlib.contextmanager
def recorded_call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    positions: Sequence[int],
    weights: Sequence[Tensor],
    *,
    has_aux: bool = False,
) -> Iterator[Recorded]:
    """Start recording, and give the call to differentiate: the one that was just made, or else a new one."""
    arguments = (tuple(args), dict(kwargs))
    earlier = _take_pass(function, arguments)
    given = (*args, *kwargs.values())
    inputs = [given[position] for position in positions]
    tape = earlier.tape if earlier and earlier.has_tape_for(function, arguments, inputs, weights) else None
    trace = current.trace

    def call() -> Recorded:
        repeats = earlier is not None and earlier.can_repeat(function, trace)
        with earlier.repeating() if earlier and repeats else contextlib.nullcontext():
            return Recorded.of_call(function, args, kwargs, positions, weights, has_aux=has_aux)

    with recording():
        if tape is not None:
            variables = {key: variable for key, (_, variable) in tape.variables.items()}
            yield Recorded.of_tape(tape.ops, variables, to_tensors(tape.result), given, positions, weights, has_aux)
        else:
            # Putting the state back after a repeat would undo what another thread wrote meanwhile.
            yield exclusively(earlier.written, call) if earlier else call()
