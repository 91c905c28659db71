"""Calling a class makes an instance, with `__new__` and `__init__` interpreted where they are written in Python."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Mapping, Sequence
from enum import EnumMeta
from typing import TYPE_CHECKING, Any

from mscc.staging.callbacks.results import from_host
from mscc.staging.objects.purity import VALUES, class_member, is_pure, is_python_code, is_transparent
from mscc.staging.objects.source import is_mscc
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.tensor import Tensor

if TYPE_CHECKING:
    from mscc.staging.interpreter.attributes import Attributes
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.native_calls import NativeCalls


class Classes:
    stage: Stage
    attributes: Attributes
    calls: Calls
    fallback: Fallback
    heap: Heap
    native: NativeCalls

    def construct(self, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Do what `type.__call__` does."""
        stage = self.stage
        has_finalizer = is_python_code(class_member(kind, "__del__"))
        if (not is_transparent(kind) and not is_pure(kind)) or kind in stage.hints.opaque or has_finalizer:
            return self.fallback.leave_to_python(kind, args, kwargs)
        if kind == functools.partial:
            return stage.allocated(kind(*args, **kwargs))
        for name in ("__new__", "__init__"):
            if not is_mscc(kind):
                stage.guards.attribute(kind, name)
        if not any(map(is_python_code, (kind.__new__, kind.__init__))) or isinstance(kind, EnumMeta):
            return self._construct_natively(kind, args, kwargs)
        if is_python_code(kind.__new__):
            thing = self.calls.call(kind.__new__, (kind, *args), kwargs)
        else:
            thing = kind.__new__(kind) if kind.__new__ is object.__new__ else kind.__new__(kind, *args, **kwargs)
            stage.escapes.makers[id(stage.allocated(thing))] = kind
        init = kind.__init__
        if isinstance(thing, kind) and init is not object.__init__:
            if dataclasses.is_dataclass(kind) and is_python_code(init) and init.__code__.co_filename == "<string>":
                self._init_dataclass(thing, args, kwargs)
            else:
                self.calls.call(init, (thing, *args), kwargs)
        return thing

    def _construct_natively(self, kind: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage = self.stage
        if issubclass(kind, BaseException) or hasattr(kind, "_fields"):
            return kind(*args, **kwargs)  # It only keeps its arguments.
        if kind is Tensor and args and isinstance(args[0], HostValue):
            return from_host(stage, self.fallback.at_run_time(kind, args, kwargs))
        if Tensor in kind.__mro__ and args and has_rows(args[0]):
            self.heap.guard_contents(args[0])
            return self.native.call(kind, (RunTimeList(stage, args[0]).as_tensor(), *args[1:]), kwargs)
        thing = self.native.call(kind, args, kwargs)
        if isinstance(thing, kind) and not isinstance(thing, (Tensor, *VALUES)) and id(thing) not in stage.guards.known:
            if type(thing).__dictoffset__ and not isinstance(thing, tuple):
                stage.escapes.makers[id(stage.allocated(thing))] = kind
        return thing

    def _init_dataclass(self, thing: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Do what its `__init__` does, which has no source, and may call factories and `__post_init__`."""
        kind: Any = next(base for base in type(thing).__mro__ if "__init__" in vars(base))
        given = inspect.signature(kind.__init__).bind(thing, *args, **kwargs)
        passed = dict(given.arguments)
        given.apply_defaults()
        fields = {field.name: field for field in dataclasses.fields(kind)}
        for name, field in fields.items():
            if name not in passed and field.default_factory is not dataclasses.MISSING:
                value = self.calls.call(field.default_factory)
            elif (value := passed.get(name, field.default)) is dataclasses.MISSING:
                continue
            elif name not in passed:
                self.stage.guards.track(value, name, pin=True)
            (self.attributes.plain_set if kind.__dataclass_params__.frozen else self.attributes.set)(thing, name, value)
        if hasattr(kind, "__post_init__"):
            only_for_init = [value for name, value in list(given.arguments.items())[1:] if name not in fields]
            self.calls.call(self.attributes.get(thing, "__post_init__"), only_for_init)
