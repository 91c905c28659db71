"""A native call runs at compile time without being interpreted.

Choices are split, outside objects are guarded, containers are journalled, and whatever then turns out to need
run-time contents is left to a callback.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.ir import Location
from mscc.ir.scopes import Operation
from mscc.staging.callbacks.host_calls import IN_PLACE
from mscc.staging.callbacks.results import from_host
from mscc.staging.errors import CannotRoll, Refusal, mark_deliberate, places_of
from mscc.staging.interpreter.effect_analysis import EffectAnalysis
from mscc.staging.interpreter.fallback import CHANGE_FIRST_ARGUMENT
from mscc.staging.interpreter.introspection import name_of, user_method
from mscc.staging.objects.nesting import MAX_NESTING, contained, replaced
from mscc.staging.objects.purity import calls_its_arguments, owner_of
from mscc.staging.objects.slots import CONTAINERS, CellSlot
from mscc.staging.objects.source import is_mscc, is_python_class
from mscc.staging.objects.stand_ins import Choice, HostValue, StandIn, Text, unhosted
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.ndarrays import StagedArray
from mscc.tensors.tensor import Number, Tensor
from mscc.tensors.trace import NeedsRunTime, Watched, current

if TYPE_CHECKING:
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.numpy_calls import NumpyCalls
    from mscc.staging.interpreter.paths import Paths

_CALLED_KEYWORDS = ("key", "default", "object_hook", "object_pairs_hook")
_LAZY = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# A wrapper has the name of the function that it runs under this attribute.
_OPERATION_NAME = "_mscc_operation_name"
# Given constants, these tell of a value and not of a mistake in the program, so they are raised where Python would.
DATA_ERRORS = (ArithmeticError, LookupError, ValueError)


class NativeCalls:
    stage: Stage
    calls: Calls
    fallback: Fallback
    heap: Heap
    numpy: NumpyCalls
    paths: Paths

    def call(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, reason: str = ""
    ) -> Any:
        """Call a pure function that is not interpreted. It may read all that its arguments lead to."""
        if args and name_of(function) in CHANGE_FIRST_ARGUMENT | IN_PLACE and isinstance(args[0], list | dict):
            items = [each for each in contained(args[0]) if each is not args[0]]
            # Deciding these would give the function a copy of the container to change.
            if any(isinstance(each, Choice) or id(each) in self.stage.escapes.hosted for each in items):
                self.fallback.move_to_host(
                    args[0], reason := f"`{name_of(function)}` changes a container of run-time values"
                )
                return self.fallback.at_run_time(function, args, kwargs or {}, reason)
        return self._specialized(self._native, function, args, kwargs or {}, reason)

    def call_without_source(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Have Python itself run the function on staged tensors, if all that it could call is pure."""
        self.stage.guards.track(function, function.__name__)
        if any(isinstance(each, StagedArray) for each in contained((*args, *kwargs.values()))):
            raise Refusal(f"`{function.__name__}` has no source, which mscc needs to compile it for NumPy's arrays")
        analysis, is_lazy = EffectAnalysis(self.stage), bool(function.__code__.co_flags & _LAZY)
        given = [each for each in contained((*args, *kwargs.values())) if not isinstance(each, Tensor | Text)]
        if not analysis.is_safe(callees=[function, *given]) or (is_lazy and analysis.may_store_outside):
            return self.fallback.leave_to_python(function, args, kwargs)

        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except NeedsRunTime as error:
                if places_of(error):
                    raise
                raise Refusal(
                    f"`{function.__name__}` needs a tensor's contents, as an `if` or `while` on a tensor does. mscc "
                    "can compile that only from source, and this function has none, has changed on disk since it was "
                    "imported, or is a coroutine; define it in a file or a notebook cell as a plain function"
                ) from None

        code, builder = function.__code__, self.stage.builder
        vars(run)[_OPERATION_NAME] = function.__name__
        with builder.at(
            builder.location or builder.in_scope(Location(code.co_filename, code.co_firstlineno, code.co_name))
        ):
            changeable = [*analysis.objects(), *analysis.variables]
            return self.heap.journalled(changeable, lambda: self.call(run, args, kwargs))

    def _specialized(
        self, step: Callable[..., Any], function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str
    ) -> Any:
        def run(*operands: Any) -> Any:
            return step(function, operands[: len(args)], dict(zip(kwargs, operands[len(args) :], strict=True)), reason)

        builder = self.stage.builder
        with nullcontext() if builder.scope is None else builder.within(Operation, _operation_name(function)):
            return self.paths.specialize([*args, *kwargs.values()], run, MAX_NESTING)

    def _native(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str) -> Any:
        stage, owner = self.stage, owner_of(function)
        if stage.hints.opaque and stage.site(function) in stage.hints.opaque:
            return self.fallback.at_run_time(function, args, kwargs, reason, is_effect=True)
        is_library = is_mscc(function) or is_mscc(type(function)) or isinstance(owner, Tensor)
        things = [thing for operand in (owner, *args, *kwargs.values()) for thing in contained(operand, MAX_NESTING)]
        for thing in things:
            self.heap.guard_contents(thing)
            if isinstance(thing, Iterator) and stage.is_local(thing) and not isinstance(thing, np.flatiter):
                self.heap.require_own(thing)
            # A Cell's own construct is interpreted, and guards just what it reads.
            if thing is owner or not (is_library and user_method(thing, "construct")):
                stage.guards.everything_in(thing, is_deep=not is_library)
        if (staged := self.numpy.call(function, args, kwargs, reason)) is not NotImplemented:
            return staged
        stand_ins = [each for each in map(stage.stand_in, things) if isinstance(each, HostValue | Text)]
        if not is_library:
            if stand_ins:
                return self.fallback.at_run_time(function, args, kwargs, reason)
            return self.numpy.adopt(function, self._foreign(function, args, kwargs, reason))
        args, kwargs = self.numpy.for_library(function, args, kwargs)
        hosts = {id(each): each for each in stand_ins if isinstance(each, HostValue)}
        shares_memory = function is Tensor.from_numpy
        if any(shares_memory or isinstance(unhosted(host), Iterator) for host in hosts.values()):
            return self.fallback.at_run_time(function, args, kwargs, reason, is_effect=True)
        received = {
            key: from_host(stage, host)
            for key, host in hosts.items()
            if not host.is_constant
            or isinstance(unhosted(host), CONTAINERS)
            or hasattr(type(unhosted(host)), "__array__")
        }
        is_cell = isinstance(function, type) and issubclass(function, Watched)
        if is_cell and any(isinstance(each, HostValue) for each in received.values()):
            # It is made of a Python object that does not exist yet, such as a layer with random weights.
            return self.fallback.at_run_time(function, args, kwargs, reason)

        def as_received(operand: Any) -> Any:
            return replaced(
                operand, lambda thing: received.get(id(stage.escapes.hosted.get(id(thing), thing)), thing), MAX_NESTING
            )

        if not received:
            return self._library(function, args, kwargs, reason)
        keywords = {name: as_received(operand) for name, operand in kwargs.items()}
        return self._specialized(self._library, function, [*map(as_received, args)], keywords, reason)

    def _library(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str) -> Any:
        owner = owner_of(function)
        changeable = [each for each in (owner,) if is_mscc(type(each)) or isinstance(each, Watched)]
        if self.stage.is_local(owner) or isinstance(owner, CONTAINERS):
            changeable = []
        return self._attempt(function, args, kwargs, reason, lambda thing: thing, changeable, is_library=True)

    def _foreign(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str) -> Any:
        stage, owner = self.stage, owner_of(function)
        called = [*(args if calls_its_arguments(function) else ()), *map(kwargs.get, _CALLED_KEYWORDS)]
        called += kwargs.values() if calls_its_arguments(function) else ()
        staged = {id(each) for each in called if callable(each) and not isinstance(each, type | np.ufunc)}
        callees = [each for given in called for each in contained(given) if callable(each) and id(each) not in staged]
        callees += [each for each in (owner, function) if callable(each) and is_python_class(type(each))]
        callees += [vars(function).get("__wrapped__")] if isinstance(function, FunctionType) else []
        given = (owner, *args, *kwargs.values())
        analysis = EffectAnalysis(stage)
        if not analysis.is_safe([each for each in given if id(each) not in staged], callees):
            reason = f"`{name_of(function)}` would run code that is not known to be free of effects"
            return self.fallback.at_run_time(function, args, kwargs, reason, is_effect=True)

        site = stage.site(function) if staged else None

        def prepared(thing: Any) -> Any:
            return functools.partial(self.call_from_foreign_code, site, thing) if id(thing) in staged else thing

        only_reads = function is operator.getitem or function is getattr
        changeable = [*(() if only_reads else given), *analysis.objects(), *analysis.variables]
        return self._attempt(function, args, kwargs, reason, prepared, changeable)

    def _attempt(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        reason: str,
        prepared: Callable[[Any], Any],
        changeable: Sequence[Any],
        *,
        is_library: bool = False,
    ) -> Any:
        """Make the call now, or else leave it to a callback."""
        stage = self.stage

        def materialized(thing: Any) -> Any:
            if not has_rows(thing):
                return thing
            items = RunTimeList(stage, thing)
            return items if getattr(function, "takes_run_time_list", False) else items.kind(items)

        def operand(thing: Any) -> Any:
            is_stacked = any(map(has_rows, contained(thing, MAX_NESTING)))
            return replaced(thing, materialized, MAX_NESTING) if is_stacked else prepared(thing)

        def call() -> Any:
            return function(*map(operand, args), **{name: operand(each) for name, each in kwargs.items()})

        stores = stage.stores.count
        try:
            return self.heap.track_result(self.heap.journalled(changeable, call, is_library=is_library))
        except NeedsRunTime as error:
            if places_of(error):
                raise  # It comes from the user's own code further in, which has already had its chance.
        except (TypeError, *DATA_ERRORS) as error:
            if is_library or places_of(error):
                raise
            staged = [each for each in contained((*args, *kwargs.values()), MAX_NESTING) if isinstance(each, Tensor)]
            # NumPy puts an error of its own in front of that of a value which it cannot convert.
            if not isinstance(error.__cause__, NeedsRunTime):
                is_arithmetic = _is_operator(function) and all(isinstance(each, Number) for each in staged)
                if (is_arithmetic or not staged) and not isinstance(error, TypeError):
                    raise mark_deliberate(error) from None
                # A library that checks the type of a run-time number finds no `int`. An operator only asks the number.
                if not any(isinstance(each, Number) for each in staged) or _is_operator(function):
                    raise
        # What it had done by then would be done twice.
        if stage.stores.count != stores or name_of(function) in CHANGE_FIRST_ARGUMENT:
            stage.abandon_inlining()
            if stage.rolling.is_speculating:
                raise CannotRoll
            stage.prefer_unrolling()
            stage.fall_back(stage.site(function))
        return self.fallback.at_run_time(function, args, kwargs, reason)

    def call_from_foreign_code(self, site: Hashable, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if current.trace is self.stage:
            self.stage.stores.count += 1
            result = self.calls.call(function, self.heap.track_result(args), kwargs)
            if any(isinstance(each, HostValue | Text) for each in contained(result)):
                self.stage.abandon_inlining()
                self.stage.fall_back(site)  # The library would take the stand-in for the value.
            return result
        cells = function.__closure__ or () if isinstance(function, FunctionType) else ()
        variables = [CellSlot(cell).get() for cell in cells if self.stage.is_local(cell)]
        if any(isinstance(each, Tensor | StandIn) for each in contained(variables)):
            raise Refusal(
                f"a library kept `{function.__name__}`, which reads variables of a compiled function, and calls it at "
                "run time; pass those variables as arguments"
            )
        return function(*args, **kwargs)


def _operation_name(function: Any) -> str:
    """Return what the user calls it: a Cell goes by its class."""
    name: str = (isinstance(function, FunctionType) and vars(function).get(_OPERATION_NAME)) or name_of(function)
    return type(owner_of(function)).__name__ if name in ("construct", "__call__") else name


def _is_operator(function: Any) -> bool:
    return getattr(function, "__module__", None) == "_operator"
