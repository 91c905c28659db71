"""Stand-ins for the functions that look at an object, copy it or make one."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Callable
from typing import Any

from mscc.ir.dtypes import bool_, int64
from mscc.staging.callbacks.results import host_number
from mscc.staging.errors import Refusal, mark_deliberate
from mscc.staging.interpreter.attributes import require_unstored, set_attribute
from mscc.staging.interpreter.builtins.registry import HANDLERS, handles
from mscc.staging.interpreter.native_calls import flag_of, python_type, user_method
from mscc.staging.interpreter.operators import Protocols
from mscc.staging.objects.purity import VALUES, is_pure, is_python_code
from mscc.staging.objects.source import is_user_function, source_of
from mscc.staging.objects.stand_ins import UNBOUND, GeneratorManager, HostValue, StandIn, Text, unhosted
from mscc.staging.values.describer import is_plain_object
from mscc.staging.values.iterators import (
    Indexed,
)
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.tensor import Number, Tensor, number_of_dim


@handles(len)
def _len(self: Protocols, thing: Any) -> Any:
    if method := user_method(thing, "__len__"):
        return self.call(method, (thing,))
    if isinstance(thing, HostValue):
        return host_number(self.stage, thing, int64, len)
    if isinstance(thing, Tensor) and thing.ndim:
        return thing.shape[0]
    if type(thing) is Indexed and thing.length is not None:
        return number_of_dim(thing.length)
    if not isinstance(thing, list | tuple | dict):
        return NotImplemented
    self.guard_contents(thing)
    return (
        number_of_dim(RunTimeList(self.stage, thing).count)
        if isinstance(thing, list | tuple) and has_rows(thing)
        else len(thing)
    )


@handles(isinstance)
def _isinstance(self: Protocols, thing: Any, classes: Any) -> Any:
    if isinstance(thing := unhosted(thing), HostValue):
        return host_number(self.stage, self.at_run_time(isinstance, (thing, classes), {}), bool_, bool)
    self.stage.guards.class_of(thing)
    return isinstance(thing, classes) if python_type(thing) is type(thing) else issubclass(python_type(thing), classes)


@handles(type)
def _type(self: Protocols, *args: Any) -> Any:
    if len(args) != 1 or isinstance(unhosted(args[0]), HostValue):
        return NotImplemented
    self.stage.guards.class_of(args[0])
    return python_type(args[0])


@handles(object.__new__)
def _new(self: Protocols, kind: type, *args: Any, **kwargs: Any) -> Any:
    return self.stage.allocated(object.__new__(kind, *args, **kwargs))


@handles(bool)
def _bool(self: Protocols, thing: Any = False) -> Any:
    return flag_of(self.truth(thing))


@handles(sys.exit)
def _exit(self: Protocols, *status: Any) -> None:
    raise mark_deliberate(self.call(SystemExit, status))


@handles(getattr)
def _getattr(self: Protocols, thing: Any, name: Any, default: Any = UNBOUND) -> Any:
    if isinstance(thing, HostValue) or not isinstance(name, str):
        return NotImplemented
    try:
        return self.attribute(thing, name)
    except AttributeError:
        if default is UNBOUND:
            raise
        return default


@handles(hasattr)
def _hasattr(self: Protocols, thing: Any, name: Any) -> Any:
    if isinstance(thing, Number | Text):
        return hasattr(python_type(thing), name)
    missing = object()
    found = _getattr(self, thing, name, missing)
    return found if found is NotImplemented else found is not missing


@handles(vars)
def _vars(self: Protocols, *things: Any) -> Any:
    for thing in things:
        require_unstored(self, thing)
    return NotImplemented


@handles(setattr, delattr)
def _setattr(self: Protocols, thing: Any, name: str, value: Any = UNBOUND) -> None:
    set_attribute(self, thing, name, value)


def _copier(function: Any) -> Callable[..., Any]:
    def handler(self: Protocols, thing: Any, *args: Any) -> Any:
        stage, site = self.stage, self.stage.site(function)
        if isinstance(thing, Tensor | StandIn) or args or site in stage.hints.opaque:
            return NotImplemented
        if method := user_method(thing, "__copy__" if function is copy.copy else "__deepcopy__"):
            return self.call(method, (thing,) if function is copy.copy else (thing, stage.allocated({})))
        memo: dict[int, Any] = stage.allocated({})
        result = self.native(function, (thing,) if function is copy.copy else (thing, memo))
        if isinstance(result, HostValue):
            return result
        for each in (result, *(each for key, each in memo.items() if key != id(memo))):
            is_new = id(each) not in stage.guards.known and not stage.is_local(each)
            if is_new and is_plain_object(each) and not isinstance(each, (Tensor, StandIn, type, *VALUES)):
                stage.makers[id(stage.allocated(each))] = site
            self.made(each)
        return result

    return handler


HANDLERS.update({function: _copier(function) for function in (copy.copy, copy.deepcopy)})


@handles(dataclasses.replace)
def _replace(self: Protocols, thing: Any, /, **changes: Any) -> Any:
    if isinstance(thing, HostValue):
        return NotImplemented
    kept = [field.name for field in dataclasses.fields(thing) if field.init and field.name not in changes]
    return self.call(type(thing), (), {name: self.attribute(thing, name) for name in kept} | changes)


@handles(GeneratorManager.KIND)
def _generator_manager(self: Protocols, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    self.guard_contents(kwargs)
    source = source_of(function) if is_python_code(function) else None
    if is_pure(function):
        return self.stage.allocated(GeneratorManager.KIND(function, args, kwargs))
    if source is None or source.is_coroutine or not is_user_function(function):
        reason = "this context manager must run anew on each call"
        return self.at_run_time(GeneratorManager.KIND, (function, args, kwargs), {}, reason, is_effect=True)
    return self.stage.allocated(GeneratorManager(function, args, self.stage.allocated(dict(kwargs))))


@handles(super)
def _super(self: Protocols, *args: Any) -> Any:
    frame = self.frame
    if not args and ("__class__" not in frame.variables or not frame.source.parameters):
        raise RuntimeError("super(): no arguments")
    return super(*(args or (frame.variables["__class__"].get(), frame.arguments[0])))


@handles(locals, globals, eval, exec)
def _reflection(self: Protocols, *args: Any) -> Any:
    raise Refusal("`locals`, `globals`, `eval` and `exec` cannot be compiled; name the variables directly")


@handles(sys.exc_info)
def _exc_info(self: Protocols) -> Any:
    errors = [error for frame in self.frames for error in frame.handling]
    return (
        (type(errors[-1]), errors[-1], errors[-1].__traceback__)
        if errors
        else self.at_run_time(sys.exc_info, (), {}, "`exc_info` is read at run time", is_effect=True)
    )
