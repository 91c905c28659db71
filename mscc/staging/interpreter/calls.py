"""Decides what a call means.

Python source is interpreted, a built-in may have a stand-in, and a function that is known to be pure is simply called.
Any other call is left to a callback.
"""

from __future__ import annotations

import array
import dataclasses
import functools
import inspect
import operator
import sys
from abc import ABCMeta
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import EnumMeta
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import Any, ClassVar

from mscc.ir import Location
from mscc.ir.limits import MAX_CALL_DEPTH
from mscc.staging.callbacks.host_calls import call_at_run_time
from mscc.staging.callbacks.results import from_host
from mscc.staging.control_flow.recursion import Recursion, repeats
from mscc.staging.errors import CannotRoll, Refusal, places_of
from mscc.staging.interpreter.attributes import may_memoize, plain_attribute, set_attribute, store_attribute
from mscc.staging.interpreter.builtins import arithmetic, iterables, reflection  # noqa: F401  # They fill `HANDLERS`.
from mscc.staging.interpreter.builtins.registry import HANDLERS
from mscc.staging.interpreter.builtins.text import format_string, join_parts
from mscc.staging.interpreter.effect_analysis import MUTATORS, EffectAnalysis
from mscc.staging.interpreter.native_calls import is_compiled, name_of, user_method
from mscc.staging.interpreter.operators import Protocols
from mscc.staging.objects.nesting import MAX_NESTING, contained, replaced
from mscc.staging.objects.purity import (
    VALUES,
    class_member,
    is_effectful,
    is_foreign_object,
    is_getter,
    is_lock,
    is_pure,
    is_python_code,
    is_transparent,
    is_value,
    owner_of,
)
from mscc.staging.objects.slots import CONTAINERS, AttributeSlot, CallSlot, ContentsSlot
from mscc.staging.objects.source import Source, is_mscc, is_user_function, source_of
from mscc.staging.objects.stand_ins import UNBOUND, HostValue, StandIn, Text, unhosted
from mscc.staging.state.effect_log import callers_tensor
from mscc.staging.state.frames import Frame, TentativeInlining
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.staging.values.marshalling import Input
from mscc.tensors.tensor import Number, Tensor
from mscc.tensors.trace import NeedsRunTime, eagerly

# A function that recurses under a run-time condition, with other Python numbers each time, is inlined this deep in
# case the numbers end it.
_MAX_INLINED_RECURSION = 4
# Methods of lists and dicts that only move their arguments and items about, and look into none of them.
_MOVERS = set("__delitem__ __setitem__ append clear extend insert pop popitem reverse setdefault update".split())
_READERS = {"__contains__", "__iter__", "__len__", "copy", "get", "items", "keys", "values"}
_KEYED = set("__contains__ __delitem__ __setitem__ add discard get insert pop setdefault".split())
_PLAIN = (dict, list, tuple, OrderedDict)
_LAZY = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_MEMOIZED = type(functools.cache(len))
LOCK_REFUSAL = (
    "compiled code reads and writes at times of its own choosing, so a lock inside it would protect nothing; "
    "take the lock around the call"
)


class Calls(Protocols):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._recursions: dict[CodeType, tuple[FunctionType, Recursion]] = {}

    def run_body(self) -> Any:
        """Runs the current frame's function, and gives its result."""
        raise NotImplementedError

    def generator(self, frame: Frame, fall_back: Callable[[], Any]) -> Any:
        """What a call of the frame's generator function gives."""
        raise NotImplementedError

    def call_from_library(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.stage.guards.track(function, getattr(function, "__name__", type(function).__name__))
        return self.call(function, self.made(tuple(args)), kwargs)

    def call(self, function: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Any:
        return self.specialize([function], lambda callee: self._call(callee, args, kwargs or {}))

    def _call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage = self.stage
        if (
            isinstance(function, MethodDescriptorType | WrapperDescriptorType)
            and args
            and isinstance(args[0], function.__objclass__)
        ):
            function, args = function.__get__(args[0]), args[1:]
        owner = owner_of(function)
        if isinstance(stage.stand_in(function), HostValue) or isinstance(stage.stand_in(owner), HostValue):
            return self._leave_to_python(function, args, kwargs)
        if isinstance(function, MethodType) and not (isinstance(function.__func__, FunctionType) and is_pure(function)):
            if not is_getter(function) and not isinstance(function.__func__, BuiltinMethodType):
                stage.guards.track(owner, "self")
                return self._call(function.__func__, (owner, *args), kwargs)
        if is_compiled(function):
            return self.call(function.python_function, args, kwargs)
        if isinstance(function, MethodWrapperType) and (slot := self._SLOTS.get(function.__qualname__)):
            return slot(self, owner, *args, **kwargs)
        if isinstance(owner, WrapperDescriptorType | MethodDescriptorType) and name_of(function) == "__get__":
            return function(*args)  # It only binds a method.
        if isinstance(function, functools.partial):
            if not stage.is_local(function):
                stage.guards.track(function.args, "partial", pin=True)
                stage.guards.track(function.func, name_of(function.func))
                stage.guards.contents(function.keywords)
            return self.call(function.func, (*function.args, *args), {**function.keywords, **kwargs})
        if isinstance(function, operator.attrgetter | operator.itemgetter | operator.methodcaller) and len(args) == 1:
            return self._get_from(function, args[0])
        if type(function).__name__ == "Quitter":  # The built-in `exit` and `quit`.
            return self._call(sys.exit, args, kwargs)
        is_plain = isinstance(function, BuiltinMethodType | FunctionType) or type(function) in (type, ABCMeta)
        if is_plain and (owner is None or owner is object) and (handler := HANDLERS.get(function)):
            return self.specialize(args, lambda *each: self._handle(function, handler, each, kwargs))
        if isinstance(function, FunctionType) and self._must_interpret(function):
            return self._call_python(function, args, kwargs)
        if method := user_method(function, "__call__"):
            return self.call(method, (function, *args), kwargs)
        if isinstance(function, type):
            return self._construct(function, *args, **kwargs)
        return self._call_unseen(function, args, kwargs)

    def _call_unseen(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """For a function whose code is not looked into."""
        stage, owner = self.stage, owner_of(function)
        if isinstance(function, _MEMOIZED):
            return self._memoized(function, args, kwargs)
        if isinstance(owner, _MEMOIZED) and self._is_own_cache(owner):
            return self._use_own_cache(function, args, kwargs)
        if is_getter(function) and not any(isinstance(each, Tensor | StandIn) for each in (*args, *kwargs.values())):
            return self._read_setting(function, args, kwargs)
        if not is_pure(function):
            return self._leave_to_python(function, args, kwargs)
        if isinstance(function, BuiltinMethodType | MethodWrapperType):
            if isinstance(owner, str) and function.__name__ == "format":
                return self._handle(function, lambda self, *a, **k: format_string(self, owner, *a, **k), args, kwargs)
            if isinstance(owner, str) and function.__name__ == "join" and len(args) == 1:
                return self.specialize(
                    [self.call(list, args)], lambda parts: join_parts(self, owner, parts), MAX_NESTING
                )
            if isinstance(owner, list | dict | tuple) and function.__name__ == "__getitem__":
                return self.specialize([owner, *args], self.plain_item)
            if isinstance(owner, list | dict | set) or (
                isinstance(owner, CONTAINERS) and function.__name__ in MUTATORS
            ):
                return self._container_method(function, args, kwargs)
        forwarder = function if isinstance(function, FunctionType | MethodType) else type(function).__call__
        if getattr(forwarder, "only_forwards", False):
            # It passes its arguments on to the user's code, which splits and guards what it uses.
            stage.guards.track(function, type(function).__name__)
            return self.made(function(*args, **kwargs))
        return self.native(function, args, kwargs)

    def _get_from(self, getter: Any, thing: Any) -> Any:
        """What one of `operator`'s getters does."""
        reduced: Any = getter.__reduce__()
        maker, given = reduced
        if isinstance(getter, operator.methodcaller):
            parts: list[Any] = [*getattr(maker, "args", ()), *given]
            return self.call(self.attribute(thing, parts[0]), parts[1:], getattr(maker, "keywords", {}))
        if isinstance(getter, operator.itemgetter):
            found = [self.item(thing, key) for key in given]
        else:
            found = [functools.reduce(self.attribute, path.split("."), thing) for path in given]
        return found[0] if len(found) == 1 else tuple(found)

    def _leave_to_python(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage, owner = self.stage, owner_of(function)
        if is_lock(owner) and name_of(function) in ("acquire", "__enter__"):
            stage.abandon_inlining()
            raise Refusal(LOCK_REFUSAL)
        subject = args[0] if args and isinstance(function, FunctionType) and "." in function.__qualname__ else owner
        if stage.is_local(subject) and is_foreign_object(subject) and type(subject) not in stage.hints.opaque:
            stage.abandon_inlining()
            stage.fall_back(type(subject))  # A callback would change only a copy of it.
        reason = f"`{name_of(unhosted(function))}` is not known to be pure, and so must run anew on each call"
        is_written_here = bool(self.frames) and self.frame.callee is function
        return self.at_run_time(function, args, kwargs, reason, is_effect=True, is_whole_call=is_written_here)

    def _read_setting(self, getter: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = getter(*args, **kwargs)
        self.stage.guards.add(CallSlot(getter, tuple(args), dict(kwargs)), f"{name_of(getter)}()")
        return result

    def _memoized(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Its cache outlives the compile, so no staged tensor may enter it."""
        given = (*args, *kwargs.values())
        has_staged = any(isinstance(x, Tensor | StandIn) or self.stage.is_local(x) for x in contained(given))
        if has_staged or self.stage.is_local(function.__wrapped__) or function.cache_info().maxsize == 0:
            return self.call(function.__wrapped__, args, kwargs)
        if self._is_own_cache(function):
            return self._use_own_cache(function, args, kwargs)
        if not may_memoize(self, function.__wrapped__, given, (function, *map(_identity, given))):
            return self._leave_to_python(function, args, kwargs)
        with eagerly():
            return self._read_setting(function, args, kwargs)

    def _is_own_cache(self, function: Any) -> bool:
        return bool(getattr(function.__wrapped__, "func", None) == self._call_from_foreign_code)

    def _use_own_cache(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A cache that the compiled function made is not journalled."""
        if self.stage.region is not self.stage.root:
            raise Refusal("a run-time branch or loop cannot use a cache that the function made; make it outside")
        return self.made(function(*args, **kwargs))

    # Functions that are written in Python.

    def _must_interpret(self, function: FunctionType) -> bool:
        return is_python_code(function) or self.stage.is_local(function) or _wraps_users(function)

    def _call_python(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage, subject = self.stage, args[0] if args else None
        key: Any = function.__code__ if stage.is_local(function) else function, type(subject)
        is_users = is_user_function(function) or _wraps_users(function)
        source = source_of(function) if is_users or not is_effectful(function) else None
        if source is None or source.is_coroutine or key in stage.hints.opaque:
            return self._trace(function, args, kwargs) if is_users else self._leave_to_python(function, args, kwargs)
        outer = self.frames[-1].inlining if self.frames else None
        inlining = None if is_users else outer or TentativeInlining(key, subject)
        return self._interpret(function, source, args, kwargs, key, inlining)

    def _handle(self, function: Any, handler: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            if kwargs:
                inspect.signature(handler).bind(self, *args, **kwargs)
        except TypeError:
            return self.native(function, args, kwargs)
        result = handler(self, *args, **kwargs)
        return self.native(function, args, kwargs) if result is NotImplemented else result

    # Classes.

    def _construct(self, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        """What `type.__call__` does."""
        stage = self.stage
        has_finalizer = is_python_code(class_member(kind, "__del__"))
        if (not is_transparent(kind) and not is_pure(kind)) or kind in stage.hints.opaque or has_finalizer:
            return self._leave_to_python(kind, args, kwargs)
        if kind == functools.partial:
            return stage.allocated(kind(*args, **kwargs))
        for name in ("__new__", "__init__"):
            if not is_mscc(kind):
                stage.guards.attribute(kind, name)
        if not any(map(is_python_code, (kind.__new__, kind.__init__))) or isinstance(kind, EnumMeta):
            return self._construct_natively(kind, args, kwargs)
        if is_python_code(kind.__new__):
            thing = self.call(kind.__new__, (kind, *args), kwargs)
        else:
            thing = kind.__new__(kind) if kind.__new__ is object.__new__ else kind.__new__(kind, *args, **kwargs)
            stage.makers[id(stage.allocated(thing))] = kind
        init = kind.__init__
        if isinstance(thing, kind) and init is not object.__init__:
            if dataclasses.is_dataclass(kind) and is_python_code(init) and init.__code__.co_filename == "<string>":
                self._init_dataclass(thing, args, kwargs)
            else:
                self.call(init, (thing, *args), kwargs)
        return thing

    def _construct_natively(self, kind: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage = self.stage
        if issubclass(kind, BaseException) or hasattr(kind, "_fields"):
            return kind(*args, **kwargs)  # It only keeps its arguments.
        if kind is Tensor and args and isinstance(args[0], HostValue):
            return from_host(stage, self.at_run_time(kind, args, kwargs))
        if Tensor in kind.__mro__ and args and has_rows(args[0]):
            self.guard_contents(args[0])
            return self.native(kind, (RunTimeList(stage, args[0]).as_tensor(), *args[1:]), kwargs)
        thing = self.native(kind, args, kwargs)
        if isinstance(thing, kind) and not isinstance(thing, (Tensor, *VALUES)) and id(thing) not in stage.guards.known:
            if type(thing).__dictoffset__ and not isinstance(thing, tuple):
                stage.makers[id(stage.allocated(thing))] = kind
        return thing

    def _init_dataclass(self, thing: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Its `__init__` has no source, and may call factories and `__post_init__`."""
        kind: Any = next(base for base in type(thing).__mro__ if "__init__" in vars(base))
        given = inspect.signature(kind.__init__).bind(thing, *args, **kwargs)
        passed = dict(given.arguments)
        given.apply_defaults()
        fields = {field.name: field for field in dataclasses.fields(kind)}
        for name, field in fields.items():
            if name not in passed and field.default_factory is not dataclasses.MISSING:
                value = self.call(field.default_factory)
            elif (value := passed.get(name, field.default)) is dataclasses.MISSING:
                continue
            elif name not in passed:
                self.stage.guards.track(value, name, pin=True)
            (store_attribute if kind.__dataclass_params__.frozen else set_attribute)(self, thing, name, value)
        if hasattr(kind, "__post_init__"):
            only_for_init = [value for name, value in list(given.arguments.items())[1:] if name not in fields]
            self.call(self.attribute(thing, "__post_init__"), only_for_init)

    def _delete_attribute(self, thing: Any, name: str) -> None:
        store_attribute(self, thing, name, UNBOUND)

    # The methods that a class's own hooks pass on to.
    _SLOTS: ClassVar[dict[str, Callable[..., Any]]] = {
        "object.__delattr__": _delete_attribute,
        "object.__getattribute__": plain_attribute,
        "object.__setattr__": store_attribute,
        "type.__call__": _construct,
    }

    # Containers.

    def _container_method(self, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage, container, name = self.stage, method.__self__, method.__name__
        if id(container) in stage.hosted:
            return self.at_run_time(method, args, kwargs)
        if isinstance(container, list) and name in ("append", "extend") and len(args) == 1:
            if name == "extend":
                return self.specialize(args, lambda items: self._extend(container, self.call(list, (items,))))
            return self._extend(container, list(args))

        def apply(container: Any) -> Any:
            (self.guard_contents if name == "copy" else self.materialize)(container)
            if name == "get" and args and isinstance(args[0], Number):
                return self.specialize([self.key_in(container, args[0])], lambda key: method(key, *args[1:]))
            if isinstance(container, bytearray | array.array) and self._is_run_time(args):
                self.move_to_host(container, "an array is given a run-time value")
                return self.at_run_time(method, args, kwargs)
            has_key = bool(args) and name in _KEYED
            if has_key and not self.is_known(args[0]) and name in MUTATORS:
                self.move_to_host(container, "a container is given a key that is known only at run time")
                return self.at_run_time(method, args, kwargs)
            is_plain = name in _MOVERS | _READERS and not (has_key and not self.is_known(args[0]))
            if not is_plain:
                return (
                    self.mutate(container, lambda: self.native(method, args, kwargs))
                    if name in MUTATORS
                    else self.native(method, args, kwargs)
                )
            if name in ("update", "extend") and not all(type(each) in _PLAIN for each in args):
                return self.mutate(container, lambda: self.native(method, args, kwargs))
            for argument in args if name in ("update", "extend") else ():
                self.guard_contents(argument)
            if name == "copy":
                return stage.allocated(method())
            return self.made(
                self.mutate(container, lambda: method(*args, **kwargs)) if name in _MOVERS else method(*args, **kwargs)
            )

        return self.specialize([container], apply)

    def _extend(self, container: list[Any], items: Any) -> None:
        stage = self.stage
        is_unread = ContentsSlot(container) not in stage.guards.all and not stage.hints.reads_appended_lists
        if not stage.is_local(container) and is_unread:
            # A log that the function never reads must not be guarded, or every call would compile again.
            self.appended_lists.add(id(container))
            reason = f"`{stage.guards.label(container)}` lies outside the compiled function and is appended to"
            items = replaced(items, self._as_logged, MAX_NESTING)
            stage.abandon_inlining(stores=True)
            new: Any = items if isinstance(items, HostValue) else tuple(items)
            call_at_run_time(stage, list.extend, (container, new), {}, reason, is_effect=True, sees_outside=False)
        else:
            is_sequence = has_rows(items) or isinstance(items, list)
            new = items if is_sequence else list(self.iterate(items, takes_all=True))
            self.specialize([container], lambda same: self.mutate(same, lambda: list.extend(same, new)))

    def _as_logged(self, thing: Any) -> Any:
        """The caller's tensors are appended as themselves. Of anything else the list gets a copy."""
        stage = self.stage
        if type(thing) is Tensor:
            own = stage.own(thing)
            for capture in (*stage.arguments.values(), stage.captures.get(id(thing))):
                if capture is not None and capture.proxy is own:
                    return Input(thing, functools.partial(callers_tensor, capture.param))
        if stage.is_local(thing):
            stage.logged.add(id(thing))
        return thing

    def _trace(self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Without source, Python itself runs the function on staged tensors, if all that it could call is pure."""
        self.stage.guards.track(function, function.__name__)
        analysis, is_lazy = EffectAnalysis(self.stage), bool(function.__code__.co_flags & _LAZY)
        given = [each for each in contained((*args, *kwargs.values())) if not isinstance(each, Tensor | Text)]
        if not analysis.is_safe(callees=[function, *given]) or (is_lazy and analysis.may_store_outside):
            return self._leave_to_python(function, args, kwargs)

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

        code = function.__code__
        with self.stage.builder.at(
            self.stage.builder.location or Location(code.co_filename, code.co_firstlineno, code.co_name)
        ):
            changeable = [*analysis.objects(), *analysis.variables]
            return self.changing(changeable, lambda: self.native(run, args, kwargs))

    def _interpret(
        self,
        function: FunctionType,
        source: Source,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        key: Hashable,
        inlining: TentativeInlining | None,
    ) -> Any:
        stage = self.stage
        if not stage.is_local(function):
            stage.guards.add(AttributeSlot(function, "__code__"), f"the code of {function.__name__}")
            for name in ("__defaults__", "__kwdefaults__"):
                if getattr(function, name):
                    stage.guards.add(AttributeSlot(function, name), f"the defaults of {function.__name__}")
            stage.guards.contents(function.__kwdefaults__)
        arguments = source.bind(function, args, kwargs)
        if source.node.args.kwarg:
            stage.allocated(arguments[source.node.args.kwarg.arg])
        if source.is_generator:
            return stage.allocated(
                self.generator(self._frame(function, source, arguments, inlining), lambda: stage.fall_back(key))
            )
        values = tuple(arguments.values())
        known, recursion = self._recursions.get(function.__code__, (None, None))
        if recursion is not None and known is function and recursion.accepts(values):
            return recursion.call(values)
        if not self._recurses(function, values):
            return self._run(self._frame(function, source, arguments, inlining))
        if stage.is_speculating:
            raise CannotRoll
        outer = dict(self._recursions)

        def run(values: tuple[Any, ...]) -> Any:
            return self._run(self._frame(function, source, dict(zip(arguments, values, strict=True)), inlining))

        recursion = Recursion(stage, function.__name__, run)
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

    def _frame(
        self, function: FunctionType, source: Source, arguments: dict[str, Any], inlining: TentativeInlining | None
    ) -> Frame:
        frame = Frame.enter(self.stage, function, source, arguments)
        frame.inlining = inlining
        frame.keeps_location = not is_user_function(function) and self.stage.builder.location is not None
        return frame

    def _run(self, frame: Frame) -> Any:
        if len(self.frames) >= MAX_CALL_DEPTH:
            raise RecursionError(f"calls are nested more than {MAX_CALL_DEPTH} deep")
        builder, source = self.stage.builder, frame.source
        with builder.at(builder.location if frame.keeps_location else source.location(source.node.lineno)):
            return self.in_frame(frame, self.run_body)

    def in_frame(self, frame: Frame, action: Callable[[], Any]) -> Any:
        self.frames.append(frame)
        try:
            with self.stage.builder.at(self.stage.builder.location):
                return action()
        finally:
            self.frames.pop()

    @contextmanager
    def back_in(self, depth: int) -> Iterator[None]:
        """Meanwhile only the outermost `depth` frames are there."""
        inner = self.frames[depth:]
        del self.frames[depth:]
        try:
            with self.stage.builder.at(self.stage.builder.location):
                yield
        finally:
            self.frames[depth:] = inner


def _identity(thing: Any) -> Hashable:
    """It runs none of the user's code."""
    if isinstance(thing, tuple):
        return tuple(map(_identity, thing))
    return thing if is_value(thing) else id(thing)


def _wraps_users(function: FunctionType) -> bool:
    """Whether a library's decorator made it of a function of the user's. It then counts as the user's too."""
    if "__wrapped__" not in vars(function) or function.__globals__.get("__name__", "").partition(".")[0] == "mscc":
        return False
    wrapped = inspect.unwrap(function)
    return is_user_function(wrapped) and source_of(wrapped) is not None
