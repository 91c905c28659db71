"""Decides what a call means: interpret the user's function, trace it, call a built-in's stand-in, or just call it."""

from __future__ import annotations

import datetime
import functools
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from mscc.frontend.staging.builtin_calls import HANDLERS, format_string
from mscc.frontend.staging.effects import places_of
from mscc.frontend.staging.frames import Frame
from mscc.frontend.staging.lists import RunTimeList, has_rows
from mscc.frontend.staging.objects import HostValue, Refusal, StandIn
from mscc.frontend.staging.operations import contained, user_method
from mscc.frontend.staging.protocols import Protocols
from mscc.frontend.staging.recursion import Recursion, repeats
from mscc.frontend.staging.slots import CONTAINERS, AttributeSlot, ContentsSlot
from mscc.frontend.staging.source import Source, is_mscc, is_user_function, source_of
from mscc.frontend.staging.stage import CannotRoll, Stage
from mscc.frontend.tensor import Number, Tensor
from mscc.frontend.trace import NeedsRunTime, eagerly
from mscc.ir import Location
from mscc.ir.limits import MAX_CALL_DEPTH

# A function that recurses under a run-time condition, with other Python numbers each time, is inlined this deep in
# case the numbers end it.
_MAX_INLINED_RECURSION = 4
# These act on the world, or give another result each time, so once at compile time would not do.
_IMPURE_MODULES = ("random", "_random", "numpy.random", "time", "secrets", "uuid", "io", "_io", "logging", "queue")
_IMPURE_FUNCTIONS = (datetime.datetime.now, datetime.date.today, input, os.urandom, warnings.warn, np.save, np.savetxt)
# Methods of lists and dicts that only move their arguments and items about, and look into none of them.
_MOVERS = {"append", "extend", "insert", "pop", "popitem", "clear", "reverse", "update", "setdefault"}
_READERS = {"get", "items", "keys", "values", "copy"}
_MUTATORS = _MOVERS | {"remove", "sort", "add", "discard", "appendleft", "popleft", "rotate", "fill"}


def _is_impure(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    modules = (getattr(function, "__module__", None), getattr(owner, "__name__", None), type(owner).__module__)
    return function in _IMPURE_FUNCTIONS or any(
        isinstance(name, str) and f"{name}.".startswith(tuple(f"{each}." for each in _IMPURE_MODULES))
        for name in modules
    )


class Calls(Protocols):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._recursions: dict[CodeType, tuple[FunctionType, Recursion]] = {}

    def run_body(self) -> Any:
        """Runs the current frame's function, and gives its result."""
        raise NotImplementedError

    def call_from_library(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.stage.guards.meet(function, getattr(function, "__name__", type(function).__name__))
        return self.call(function, self.made(tuple(args)), kwargs)

    def call(self, function: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Any:
        return self.decide([function], lambda callee: self._call(callee, args, kwargs or {}))

    def _call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage = self.stage
        if isinstance(function, HostValue):
            return self.at_run_time(
                lambda callee, /, *args, **kwargs: callee(*args, **kwargs), (function, *args), kwargs
            )
        if isinstance(function, MethodType) and (
            is_user_function(function.__func__) or hasattr(function.__func__, "python_function")
        ):
            stage.guards.meet(function.__self__, "self")
            return self._call(function.__func__, (function.__self__, *args), kwargs)
        if is_mscc(type(function)) and hasattr(function, "python_function"):
            return self.call(function.python_function, args, kwargs)
        if function is object.__setattr__:
            return self.store_attribute(*args)
        if isinstance(function, MethodWrapperType) and function.__qualname__ == "object.__setattr__":
            return self.store_attribute(function.__self__, *args)
        if isinstance(function, functools.partial):
            if not stage.is_local(function):
                stage.guards.meet((*function.args, *function.keywords.values()), "partial", pin=True)
            return self.call(function.func, (*function.args, *args), {**function.keywords, **kwargs})
        if type(function).__name__ == "Quitter":  # The built-in `exit` and `quit`.
            return self._call(sys.exit, args, kwargs)
        if is_user_function(function):
            source = source_of(function)
            return self._interpret(function, source, args, kwargs) if source else self._trace(function, args, kwargs)
        if isinstance(function, type | BuiltinMethodType | FunctionType) and (handler := HANDLERS.get(function)):
            return self.decide(args, lambda *each: self._handle(function, handler, each, kwargs))
        if isinstance(function, type):
            return self._construct(function, args, kwargs)
        if method := user_method(function, "__call__"):
            return self.call(method, (function, *args), kwargs)
        if isinstance(function, BuiltinMethodType):
            if isinstance(function.__self__, str) and function.__name__ == "format":
                return self._handle(
                    function, lambda self, *a, **k: format_string(self, function.__self__, *a, **k), args, kwargs
                )
            if isinstance(function.__self__, list | dict | set) or (
                function.__name__ in _MUTATORS and isinstance(function.__self__, CONTAINERS)
            ):
                return self._container_method(function, args, kwargs)
        if _is_impure(function):
            reason = f"`{getattr(function, '__name__', function)}` must run anew on each call"
            return self.at_run_time(function, args, kwargs, reason, is_effect=True)
        if hasattr(function, "cache_info") and hasattr(function, "__wrapped__"):
            return self._memoized(function, args, kwargs)
        if getattr(function, "only_forwards", False) or getattr(type(function).__call__, "only_forwards", False):
            # It passes its arguments on to the user's code, which splits and guards what it uses.
            stage.guards.meet(function, type(function).__name__)
            return self.made(function(*args, **kwargs))
        return self.native(function, args, kwargs)

    def _memoized(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Its cache outlives the compile, so no staged tensor may enter it."""
        if any(isinstance(each, Tensor | StandIn) for each in contained((*args, *kwargs.values()))):
            owner = (function.__self__,) if isinstance(function, MethodType) else ()
            return self.call(function.__wrapped__, (*owner, *args), kwargs)
        with eagerly():
            result = function(*args, **kwargs)
        self.stage.guards.meet(result, f"{function.__name__}()", pin=True)
        return result

    def _handle(self, function: Any, handler: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = handler(self, *args, **kwargs)
        return self.native(function, args, kwargs) if result is NotImplemented else result

    def _construct(self, kind: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if {tuple, BaseException} & set(kind.__mro__) and not is_user_function(kind.__init__):
            return kind(*args, **kwargs)  # It only keeps its arguments.
        if Tensor in kind.__mro__ and args and has_rows(args[0]):
            self.look_into(args[0])
            return self.native(kind, (RunTimeList(self.stage, args[0]).as_tensor(), *args[1:]), kwargs)
        if kind == functools.partial:
            return self.stage.born(kind(*args, **kwargs))
        if not is_user_function(kind.__init__) or not source_of(kind.__init__):
            is_record = hasattr(kind, "__dataclass_fields__")
            thing = kind(*args, **kwargs) if is_record else self.native(kind, args, kwargs)
            is_new = (
                isinstance(thing, kind) and not isinstance(thing, Tensor) and id(thing) not in self.stage.guards.known
            )
            return self.stage.born(thing) if is_new and hasattr(thing, "__dict__") else thing
        thing = kind.__new__(kind) if kind.__new__ is object.__new__ else kind.__new__(kind, *args, **kwargs)
        self.call(kind.__init__, (self.stage.born(thing), *args), kwargs)
        return thing

    def _container_method(self, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage, container, name = self.stage, method.__self__, method.__name__
        if id(container) in stage.hosted:
            return self.at_run_time(method, args, kwargs)
        if isinstance(container, list) and name in ("append", "extend") and len(args) == 1:
            if name == "extend":
                return self.decide(args, lambda items: self._extend(container, self.call(list, (items,))))
            return self._extend(container, list(args))

        def apply(container: Any) -> Any:
            (self.look_into if name == "copy" else self.spell_out)(container)
            if name == "get" and isinstance(args[0], Number):
                return self.decide([self.key_in(container, args[0])], lambda key: method(key, *args[1:]))
            is_plain = name in _MOVERS | _READERS and not (args and isinstance(args[0], HostValue) and name != "insert")
            if not is_plain:
                return (
                    self.mutate(container, lambda: self.native(method, args, kwargs))
                    if name in _MUTATORS
                    else self.native(method, args, kwargs)
                )
            for argument in args if name == "update" else ():
                self.look_into(argument)
            if name == "copy":
                return stage.born(method())
            return self.made(
                self.mutate(container, lambda: method(*args, **kwargs)) if name in _MOVERS else method(*args, **kwargs)
            )

        return self.decide([container], apply)

    def _extend(self, container: list[Any], items: Any) -> None:
        stage = self.stage
        is_unread = ContentsSlot(container) not in stage.guards.all and not stage.lessons.reads_appended_lists
        if not stage.is_local(container) and is_unread:
            # A log that the function never reads must not be guarded, or every call would compile again.
            self.appended_lists.add(id(container))
            reason = f"`{stage.guards.label(container)}` lies outside the compiled function and is appended to"
            self.at_run_time(
                list.extend,
                (container, items if isinstance(items, HostValue) else tuple(items)),
                {},
                reason,
                is_effect=True,
            )
        else:
            new = items if has_rows(items) or isinstance(items, list) else list(self.iterate(items))
            self.decide([container], lambda same: self.mutate(same, lambda: same.extend(new)))

    def _trace(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Without source, Python itself runs the function on staged tensors."""
        self.stage.guards.traced_function(function)

        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except NeedsRunTime as error:
                if places_of(error):
                    raise
                raise Refusal(
                    f"`{function.__name__}` needs a tensor's contents, as an `if` or `while` on a tensor does. mscc "
                    "can compile that only from source, and this function has none, has changed on disk since it was "
                    "imported, or is a generator; define it in a file or a notebook cell as a plain function"
                ) from None

        code = function.__code__
        with self.stage.builder.at(
            self.stage.builder.location or Location(code.co_filename, code.co_firstlineno, code.co_name)
        ):
            return self.native(run, args, kwargs)

    def _interpret(self, function: FunctionType, source: Source, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage = self.stage
        if not stage.is_local(function):
            stage.guards.add(AttributeSlot(function, "__code__"), f"the code of {function.__name__}")
            for name in ("__defaults__", "__kwdefaults__"):
                if getattr(function, name):
                    stage.guards.add(AttributeSlot(function, name), f"the defaults of {function.__name__}")
            stage.guards.contents(function.__kwdefaults__)
        arguments = source.bind(function, args, kwargs)
        if source.node.args.kwarg:
            stage.born(arguments[source.node.args.kwarg.arg])
        values = tuple(arguments.values())
        known, recursion = self._recursions.get(function.__code__, (None, None))
        if recursion is not None and known is function and recursion.accepts(values):
            return recursion.call(values)
        if not self._recurses(function, values):
            return self._run(function, source, arguments)
        if stage.is_on_trial:
            raise CannotRoll
        outer = dict(self._recursions)
        recursion = Recursion(
            stage, function.__name__, lambda each: self._run(function, source, dict(zip(arguments, each, strict=True)))
        )
        self._recursions[function.__code__] = function, recursion
        try:
            recursion.build(values)
        finally:
            self._recursions = outer
        return recursion.call(values)

    def _recurses(self, function: FunctionType, arguments: tuple[Any, ...]) -> bool:
        """Whether inlining this call might never end."""
        earlier = [
            frame for frame in self.frames if frame.function is function and frame.depth < len(self.stage.regions)
        ]
        any_numbers = len({frame.depth for frame in earlier}) >= _MAX_INLINED_RECURSION
        return any(repeats(self.stage, frame.arguments, arguments, any_numbers=any_numbers) for frame in earlier[-2:])

    def _run(self, function: FunctionType, source: Source, arguments: dict[str, Any]) -> Any:
        if len(self.frames) >= MAX_CALL_DEPTH:
            raise RecursionError(f"calls are nested more than {MAX_CALL_DEPTH} deep")
        self.frames.append(Frame.enter(self.stage, function, source, arguments))
        try:
            with self.stage.builder.at(source.location(source.node.lineno)):
                return self.run_body()
        finally:
            self.frames.pop()
