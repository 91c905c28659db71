"""This module stages one call of a function, from its arguments to an IR entry."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Entry, Function, Location, TensorType, Value, Weight
from mscc.ir.dtypes import int64
from mscc.ir.limits import deep_recursion
from mscc.staging.arguments import Container, StagedArguments, parameter_names
from mscc.staging.callbacks.messages import raise_at_run_time
from mscc.staging.control_flow.cleanup import has_stores
from mscc.staging.control_flow.coercion import coerce_choices
from mscc.staging.control_flow.loop_sizes import require_stacked
from mscc.staging.control_flow.overflow_analysis import outgrows_limits
from mscc.staging.errors import (
    UNLIKE_ITEMS,
    BeyondLimit,
    NeverReturns,
    NotKnownYet,
    Refusal,
    Restart,
    is_deliberate,
    places_of,
    unmark,
)
from mscc.staging.interpreter import Interpreter
from mscc.staging.objects.patterns import Nested, Pattern, number_type
from mscc.staging.objects.slots import ContentsSlot, Slot, TensorSlot
from mscc.staging.objects.stand_ins import IRRELEVANT, Choice, Text
from mscc.staging.state.guards import Guard
from mscc.staging.state.hints import NumpyMode, RestartHints
from mscc.staging.state.records import Capture
from mscc.staging.state.regions import is_from_region
from mscc.staging.state.stage import Stage
from mscc.staging.values.outside_stores import ResultMarshaller, marshal_stores
from mscc.tensors.frozen import FrozenTensor
from mscc.tensors.ndarrays import StagedArray
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor, as_number
from mscc.tensors.trace import NeedsRunTime, tracing

_MAX_PLACES_SHOWN = 6
# Staging changes outside objects for a while, so only one thread may do it at a time.
_staging_lock = threading.RLock()
os.register_at_fork(
    before=_staging_lock.acquire, after_in_parent=_staging_lock.release, after_in_child=_staging_lock.release
)


@dataclass
class StagedCall:
    entry: Entry
    stage: Stage
    # The positional arguments and the keyword arguments, as a pair.
    arguments: Container
    argument_names: list[str]
    weights: dict[Weight, Capture]
    # The entry's outputs thaw into (result, changed inputs, write times, stored values, changed containers).
    outcome: Pattern
    # Outside variables that are inputs, after the arguments.
    counters: list[tuple[Slot, type]]
    # For each stored value, the slots that get it.
    stored_slots: list[list[Slot]]
    changed_inputs: list[int]
    changed_containers: list[int]
    # Whether the result is, or holds, a container that is among the arguments.
    returns_containers: bool
    # The input, an ndarray, that is itself the result.
    returned_array: int | None
    # Whether every run ends early, to learn what a callback gives.
    always_stops: bool
    declared: Mapping[int | str, Any]


def stage_call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    declared: Mapping[int | str, Any],
    *,
    allows_callbacks: bool,
    shared_weights: dict[int, Weight] | None = None,
    hints: RestartHints | None = None,
    as_arrays: bool = False,
) -> StagedCall:
    """Stage a call. `declared` has placeholders by position or name. With `shared_weights`, it is for a package.

    With `as_arrays`, the function takes its tensor arguments for NumPy's arrays.
    """
    hints = hints or RestartHints()
    first_error: Exception | None = None
    with _staging_lock, deep_recursion():
        while True:
            stage = Stage(hints, allows_callbacks=allows_callbacks)
            try:
                with tracing(stage, stage.builder):
                    return _Staging(stage, shared_weights, as_arrays).run(function, args, kwargs, declared)
            except Restart:
                continue
            except Exception as error:
                if stage.callbacks.has_guessed:
                    hints.forbids_guesses = True
                    continue
                if stage.inputs.opens_mutables:
                    hints.fixes_mutables = True
                    continue
                if isinstance(error, Refusal) and error.args == (UNLIKE_ITEMS,) and not hints.checks_row_shapes:
                    hints.checks_row_shapes = True
                    continue
                has_rolled = stage.rolling.loops or stage.rolling.has_streamed
                if has_rolled and not hints.prefers_unrolling and not isinstance(error, BeyondLimit):
                    hints.prefers_unrolling = True
                    continue
                first_error = first_error or error
                if mode := _next_numpy_mode(stage, error, as_arrays):
                    hints.numpy_mode, hints.prefers_unrolling = mode, False
                    continue
                _add_places(first_error)
                if type(first_error) is NeedsRunTime:
                    raise NotKnownYet(*first_error.args).with_traceback(first_error.__traceback__) from None
                raise first_error from first_error.__cause__
            finally:
                stage.root.roll_back()
                stage.root.is_open = False
                stage.guards.note_names()


def _next_numpy_mode(stage: Stage, error: Exception, as_arrays: bool) -> NumpyMode | None:
    """Return the mode in which to try again, if compiling less of NumPy could avoid the error."""
    mode = stage.hints.numpy_mode
    if not stage.arrays.were_used or mode is NumpyMode.IN_PYTHON or is_deliberate(error):
        return None
    if as_arrays and mode is NumpyMode.COMPILED:
        # Tensors would give NumPy code another meaning, so only a function that asks for their methods gets them.
        lacks_method = isinstance(error, AttributeError) and isinstance(error.obj, StagedArray)
        return NumpyMode.NO_ARRAY_INPUTS if lacks_method else None
    return NumpyMode.NO_ARRAY_INPUTS if stage.arrays.arguments else NumpyMode.IN_PYTHON


def is_countable(thing: Any) -> bool:
    """Return whether an outside variable with this value can be an input."""
    return type(thing) in (int, float) and number_type(thing) is not None


def _add_places(error: Exception) -> None:
    """End the message with the user's lines. The user's own exceptions keep their text, and get a note."""
    places = "\n".join(place.excerpt() for place in list(dict.fromkeys(places_of(error)))[:_MAX_PLACES_SHOWN])
    is_plain = len(error.args) == 1 and isinstance(error.args[0], str) and not isinstance(error, KeyError)
    if places and is_plain and not is_deliberate(error):
        error.args = (f"{error.args[0]}\n{places}",)
    elif places:
        vars(error).setdefault("__notes__", []).append(places)
    unmark(error)


class _Staging:
    def __init__(self, stage: Stage, shared_weights: dict[int, Weight] | None, as_arrays: bool) -> None:
        self._stage = stage
        self._is_for_package = shared_weights is not None
        self._weights = {} if shared_weights is None else shared_weights
        self._arguments = StagedArguments(stage, as_arrays=as_arrays)
        stage.is_for_package = self._is_for_package
        self._always_stops = False

    def run(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], declared: Mapping[int | str, Any]
    ) -> StagedCall:
        stage, staged = self._stage, self._arguments
        interpreter = Interpreter(stage)
        named = list(zip(parameter_names(function), args, strict=False))
        positional = [
            staged.stage(arg, name, declared.get(at, declared.get(name))) for at, (name, arg) in enumerate(named)
        ]
        keywords = {name: staged.stage(arg, name, declared.get(name)) for name, arg in kwargs.items()}
        specs = [
            Container(tuple, None, [spec for _, spec in positional]),
            Container(dict, tuple(keywords), [spec for _, spec in keywords.values()]),
        ]
        counters = [(slot, type(slot.get())) for slot in stage.hints.counters]
        for slot, _ in counters:
            staged.params.append(Value(TensorType.of(np.array(slot.get())), slot.key))
            stage.inputs.values.add(staged.params[-1])
            stage.store(slot, as_number(staged.params[-1]))
        before = [ContentsSlot(container).get() for container in staged.containers]

        result = self._call(
            interpreter, function, [arg for arg, _ in positional], {name: arg for name, (arg, _) in keywords.items()}
        )

        require_stacked(stage)
        if self._is_for_package:
            result = coerce_choices(stage, result)
        if stage.rolling.loops and outgrows_limits(stage.root.block, stage.limit_checks):
            stage.prefer_unrolling()
        stored = self._outside_stores()
        inputs = {at: each.proxy for at, each in staged.tensors.items() if each.proxy._value is not each.param}
        slots = dict(enumerate(map(ContentsSlot, staged.containers)))
        containers = {at: slot.get() for at, slot in slots.items() if not slot.is_unchanged(before[at], slot.get())}
        containers |= {
            at: stage.escapes.hosted[id(x)] for at, x in enumerate(staged.containers) if id(x) in stage.escapes.hosted
        }
        if self._is_for_package:
            inputs, containers = {}, {}  # A package takes its arguments by value.
        if stage.inputs.opens_mutables and (stored or inputs or containers or self._needs_own_objects()):
            stage.hints.fixes_mutables = True
            raise Restart
        times = tuple(stage.write_times.times.values())
        staged.params += stage.write_times.sources.values()
        describe = ResultMarshaller(stage, () if self._is_for_package else staged.containers)
        first, outputs = describe((result, tuple(inputs.values()), times)), describe.values
        assert isinstance(first, Nested)
        values = tuple(value for value, _ in stored)
        stores, stored_outputs = marshal_stores(stage, values, tuple(containers.values()), staged.containers)
        outcome, outputs = Nested(tuple, (), (*first.items, *stores)), [*outputs, *stored_outputs]

        weights = {self._weight(capture): capture for capture in stage.inputs.captures.values()}
        updated = {weight: each.proxy._value for weight, each in weights.items() if each.proxy._value is not each.param}
        body = stage.root.block
        body.params = [*staged.dims.values(), *staged.params, *(capture.param for capture in weights.values())]
        body.results = [*outputs, *(value for value in updated.values() if value is not None)]
        name = getattr(function, "__name__", type(function).__name__).strip("<>")
        entry = Entry(Function(name, body), len(staged.dims), list(weights), list(updated))
        return StagedCall(
            entry,
            stage,
            Container(tuple, None, specs),
            [*(name for name, _ in named), *keywords],
            weights,
            outcome,
            counters,
            [slots for _, slots in stored],
            list(inputs),
            list(containers),
            describe.has_containers,
            next((at for at, each in staged.tensors.items() if each.proxy is result and result._is_array), None),
            self._always_stops and stage.callbacks.has_traps,
            declared,
        )

    def _needs_own_objects(self) -> bool:
        """Return whether the function could tell a sequence's items from the copies that its stacked rows are."""
        stage = self._stage
        written = (each.tensor for each in stage.inputs.captures.values() if each.proxy._value is not each.param)
        writes_plain_tensor = not all(isinstance(tensor, Parameter) for tensor in written)
        return stage.calls_back or stage.aliasing.compares_identity or writes_plain_tensor

    def _call(self, interpreter: Interpreter, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        stage = self._stage
        try:
            return interpreter.calls.call_from_library(function, args, kwargs)
        except NeverReturns:
            self._always_stops = True
            return None
        except BaseException as error:
            # It would be raised on every call, but its message, or what comes before it, needs the program to run.
            needs_run = any(isinstance(each, Text | Tensor) for each in error.args) or any(
                op.effectful for op in stage.root.block.ops
            )
            if not ((is_deliberate(error) and (needs_run or has_stores(error))) or self._follows_effects(error)):
                raise
            raise_at_run_time(stage, error)
            return None

    def _follows_effects(self, error: BaseException) -> bool:
        """Return whether Python would meet this error too, but only after callbacks that must not be lost."""
        stage = self._stage
        is_final = not stage.callbacks.has_guessed and (
            stage.hints.prefers_unrolling or not (stage.rolling.loops or stage.rolling.has_streamed)
        )
        is_pythons = isinstance(error, Exception) and not isinstance(error, NotImplementedError | NeedsRunTime)
        return is_final and is_pythons and (stage.calls_back or has_stores(error)) and is_from_region(error, stage.root)

    def _outside_stores(self) -> list[tuple[Any, list[Slot]]]:
        """Return each value that is left in outside variables, with those variables."""
        stage = self._stage
        stored = {
            slot: new
            for slot, new in stage.root.changed().items()
            if not isinstance(slot, TensorSlot) and not stage.is_local(slot.holder)
        }
        for slot, old in stage.root.changes.items():
            if slot in stored and slot in stage.stores.to_undo:
                self._refuse_store(*stage.stores.to_undo[slot])
            elif slot not in stored and not isinstance(slot, TensorSlot) and not stage.is_local(slot.holder):
                # The function ends by storing what was there, which it need not do while that is so.
                stage.guards.all.setdefault(slot, Guard(slot, old, slot.key, False))
        counted = {
            slot
            for slot in stored
            if slot in stage.guards.all
            and is_countable(stage.root.changes[slot])
            and not isinstance(stored[slot], str | bool | None)
        }
        if counted and self._is_for_package:
            stage.note_callback(
                f"`{stage.guards.all[counted.pop()].label}` lies outside the function and is counted up"
            )
        if counted and not stage.hints.counters:
            stage.hints.counters = dict.fromkeys(slot for slot in stored if slot in counted)
            raise Restart
        grouped: dict[int, tuple[Any, list[Slot]]] = {}
        for slot, value in stored.items():
            if slot in stage.stores.hides and isinstance(flag := stage.stores.hides[slot].get(), Tensor):
                value = Choice(p.cast(stage.read(flag), dtype=int64), [IRRELEVANT, value], None)
            grouped.setdefault(id(value), (value, []))[1].append(slot)
        return list(grouped.values())

    def _refuse_store(self, reason: str, location: Location | None) -> None:
        try:
            self._stage.note_callback(reason)
        except Refusal as refusal:
            places_of(refusal).extend([location] if location else [])
            raise

    def _weight(self, capture: Capture) -> Weight:
        tensor = capture.tensor
        if isinstance(tensor, Parameter) and tensor.ndim > 1:
            self._stage.guards.attribute(tensor, "_code_bits")
        if id(tensor) not in self._weights:
            reports_writes = self._is_for_package or isinstance(tensor, Parameter | FrozenTensor)
            bits = tensor._code_bits if isinstance(tensor, Parameter) else None
            self._weights[id(tensor)] = Weight(capture.param.name, capture.param.type, reports_writes, bits=bits)
        return self._weights[id(tensor)]
