"""A call is dispatched by what its callee is.

Python source is interpreted, a built-in may have a stand-in, and a function that is known to be pure is simply called.
Any other call is left to a callback.
"""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from abc import ABCMeta
from collections.abc import Callable, Mapping, Sequence
from types import (
    BuiltinMethodType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.names import is_pytorch_module, pytorch_advice
from mscc.staging.errors import Refusal
from mscc.staging.interpreter.builtins.registry import HANDLERS
from mscc.staging.interpreter.effect_analysis import MUTATORS
from mscc.staging.interpreter.introspection import name_of, user_method
from mscc.staging.objects.nesting import MAX_NESTING
from mscc.staging.objects.purity import is_getter, is_pure, owner_of
from mscc.staging.objects.slots import CONTAINERS
from mscc.staging.objects.source import is_compiled, is_forwarder
from mscc.staging.objects.stand_ins import UNBOUND, HostValue, StandIn
from mscc.staging.state.stage import Stage
from mscc.staging.values.iterators import as_bound, may_be_tensor
from mscc.tensors.tensor import Tensor

if TYPE_CHECKING:
    from mscc.staging.interpreter import Interpreter
    from mscc.staging.interpreter.attributes import Attributes
    from mscc.staging.interpreter.classes import Classes
    from mscc.staging.interpreter.container_methods import ContainerMethods
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.formatting import Formatting
    from mscc.staging.interpreter.functions import Functions
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.memoization import Memoization
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.subscripts import Subscripts

# These raise for items of unequal shapes in Python too, so a check at run time takes nothing away.
_STACKERS = frozenset({"array", "asarray", "stack"})
_MEMOIZED = type(functools.cache(len))


class Calls:
    stage: Stage
    attributes: Attributes
    classes: Classes
    containers: ContainerMethods
    fallback: Fallback
    formatting: Formatting
    functions: Functions
    heap: Heap
    interpreter: Interpreter
    memoization: Memoization
    native: NativeCalls
    paths: Paths
    subscripts: Subscripts

    def call_from_library(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.stage.guards.track(function, getattr(function, "__name__", type(function).__name__))
        return self.call(function, self.heap.track_result(tuple(args)), kwargs)

    def call(self, function: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Any:
        return self.paths.specialize([function], lambda callee: self._call(callee, args, kwargs or {}))

    def _call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage = self.stage
        if (
            isinstance(function, MethodDescriptorType | WrapperDescriptorType)
            and args
            and isinstance(args[0], function.__objclass__)
        ):
            function, args = function.__get__(args[0]), args[1:]
        owner = owner_of(function)
        if not stage.callbacks.are_allowed and is_pytorch_module(owner if name_of(function) == "forward" else function):
            raise Refusal(f"a PyTorch module cannot be compiled; {pytorch_advice()}")
        if isinstance(stage.stand_in(function), HostValue) or isinstance(stage.stand_in(owner), HostValue):
            return self.fallback.leave_to_python(function, args, kwargs)
        if isinstance(function, MethodType) and not (isinstance(function.__func__, FunctionType) and is_pure(function)):
            if not is_getter(function) and not isinstance(function.__func__, BuiltinMethodType):
                stage.guards.track(owner, "self")
                return self._call(function.__func__, (owner, *args), kwargs)
        if stage.rolling.unstacked and args and name_of(function) in _STACKERS:
            stage.rolling.unstacked.pop(id(args[0]), None)
        if is_compiled(function):
            return self.call(function.python_function, args, kwargs)
        if isinstance(function, MethodWrapperType) and (hook := self._object_hook(function.__qualname__)):
            return hook(owner, *args, **kwargs)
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
            if function is range:  # A run-time range cannot outlive the arm that made it, as a number can.
                args = [self.paths.specialize([x], as_bound) if may_be_tensor(x) else x for x in args]
            return self.paths.specialize(args, lambda *each: self._handle(function, handler, each, kwargs))
        if isinstance(function, FunctionType) and self.functions.must_interpret(function):
            return self.functions.call(function, args, kwargs)
        if method := user_method(function, "__call__"):
            return self.call(method, (function, *args), kwargs)
        if isinstance(function, type):
            return self.classes.construct(function, *args, **kwargs)
        return self._call_unseen(function, args, kwargs)

    def _call_unseen(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call a function whose code is not interpreted."""
        stage, owner = self.stage, owner_of(function)
        if isinstance(function, _MEMOIZED):
            return self.memoization.call(function, args, kwargs)
        if isinstance(owner, _MEMOIZED) and self.memoization.is_own_cache(owner):
            return self.memoization.use_own_cache(function, args, kwargs)
        if is_getter(function) and not any(isinstance(each, Tensor | StandIn) for each in (*args, *kwargs.values())):
            return self.memoization.read_setting(function, args, kwargs)
        if not is_pure(function):
            return self.fallback.leave_to_python(function, args, kwargs)
        if isinstance(function, BuiltinMethodType | MethodWrapperType):
            if isinstance(owner, str) and function.__name__ == "format":
                return self._handle(
                    function, lambda _, /, *a, **k: self.formatting.format_string(owner, *a, **k), args, kwargs
                )
            if isinstance(owner, str) and function.__name__ == "join" and len(args) == 1:
                return self.paths.specialize(
                    [self.call(list, args)], lambda parts: self.formatting.join_parts(owner, parts), MAX_NESTING
                )
            if isinstance(owner, list | dict | tuple) and function.__name__ == "__getitem__":
                return self.paths.specialize([owner, *args], self.subscripts.plain_get)
            if isinstance(owner, np.ndarray) and function.__name__ == "__setitem__":
                return self.call(operator.setitem, (owner, *args))
            if isinstance(owner, list | dict | set) or (
                isinstance(owner, CONTAINERS) and function.__name__ in MUTATORS
            ):
                return self.containers.call(function, args, kwargs)
        if is_forwarder(function):
            stage.guards.track(function, type(function).__name__)
            return self.heap.track_result(function(*args, **kwargs))
        return self.native.call(function, args, kwargs)

    def _get_from(self, getter: Any, thing: Any) -> Any:
        """Do what one of `operator`'s getters does."""
        reduced: Any = getter.__reduce__()
        maker, given = reduced
        if isinstance(getter, operator.methodcaller):
            parts: list[Any] = [*getattr(maker, "args", ()), *given]
            return self.call(self.attributes.get(thing, parts[0]), parts[1:], getattr(maker, "keywords", {}))
        if isinstance(getter, operator.itemgetter):
            found = [self.subscripts.get(thing, key) for key in given]
        else:
            found = [functools.reduce(self.attributes.get, path.split("."), thing) for path in given]
        return found[0] if len(found) == 1 else tuple(found)

    def _handle(self, function: Any, handler: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            if kwargs:
                inspect.signature(handler).bind(self.interpreter, *args, **kwargs)
        except TypeError:
            return self.native.call(function, args, kwargs)
        result = handler(self.interpreter, *args, **kwargs)
        return self.native.call(function, args, kwargs) if result is NotImplemented else result

    def _object_hook(self, name: str) -> Callable[..., Any] | None:
        """Return the stand-in for a method that a class's own hooks pass on to."""
        hooks: dict[str, Callable[..., Any]] = {
            "object.__delattr__": lambda thing, name: self.attributes.plain_set(thing, name, UNBOUND),
            "object.__getattribute__": self.attributes.plain_get,
            "object.__setattr__": self.attributes.plain_set,
            "type.__call__": self.classes.construct,
        }
        return hooks.get(name)
