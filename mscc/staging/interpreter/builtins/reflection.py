"""This module defines stand-ins for the functions that look at an object, copy it or make one."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mscc.ir.dtypes import bool_, int64
from mscc.names import Placeholder
from mscc.staging.callbacks.results import host_number
from mscc.staging.errors import Refusal, mark_deliberate
from mscc.staging.interpreter.builtins.registry import HANDLERS, handles
from mscc.staging.interpreter.introspection import python_type, user_method
from mscc.staging.interpreter.paths import flag_of
from mscc.staging.objects.purity import VALUES, is_pure, is_python_code
from mscc.staging.objects.source import is_user_function, source_of
from mscc.staging.objects.stand_ins import UNBOUND, GeneratorManager, HostValue, StandIn, Text, unhosted
from mscc.staging.values.describer import is_plain_object
from mscc.staging.values.iterators import (
    Indexed,
)
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.ndarrays import StagedArray
from mscc.tensors.tensor import Number, Tensor, number_of_dim

if TYPE_CHECKING:
    from mscc.staging.interpreter import Interpreter


@handles(len)
def _len(interp: Interpreter, thing: Any) -> Any:
    if method := user_method(thing, "__len__"):
        return interp.calls.call(method, (thing,))
    if isinstance(thing, HostValue):
        return host_number(interp.stage, thing, int64, len)
    if isinstance(thing, Tensor) and thing.ndim:
        return thing.shape[0]
    if type(thing) is Indexed and thing.length is not None:
        return number_of_dim(thing.length)
    if not isinstance(thing, list | tuple | dict):
        return NotImplemented
    interp.heap.guard_contents(thing)
    return (
        number_of_dim(RunTimeList(interp.stage, thing).count)
        if isinstance(thing, list | tuple) and has_rows(thing)
        else len(thing)
    )


@handles(isinstance)
def _isinstance(interp: Interpreter, thing: Any, classes: Any) -> Any:
    if isinstance(thing := unhosted(thing), HostValue):
        return host_number(interp.stage, interp.fallback.at_run_time(isinstance, (thing, classes), {}), bool_, bool)
    interp.stage.guards.class_of(thing)
    return isinstance(thing, classes) if python_type(thing) is type(thing) else issubclass(python_type(thing), classes)


@handles(type)
def _type(interp: Interpreter, *args: Any) -> Any:
    if len(args) != 1 or isinstance(unhosted(args[0]), HostValue):
        return NotImplemented
    interp.stage.guards.class_of(args[0])
    return python_type(args[0])


@handles(object.__new__)
def _new(interp: Interpreter, kind: type, *args: Any, **kwargs: Any) -> Any:
    return interp.stage.allocated(object.__new__(kind, *args, **kwargs))


@handles(bool)
def _bool(interp: Interpreter, thing: Any = False) -> Any:
    return flag_of(interp.paths.truth(thing))


@handles(sys.exit)
def _exit(interp: Interpreter, *status: Any) -> None:
    raise mark_deliberate(interp.calls.call(SystemExit, status))


@handles(getattr)
def _getattr(interp: Interpreter, thing: Any, name: Any, default: Any = UNBOUND) -> Any:
    if isinstance(thing, HostValue) or not isinstance(name, str):
        return NotImplemented
    try:
        found = interp.attributes.get(thing, name)
    except AttributeError:
        if default is UNBOUND:
            raise
        return default
    # Eagerly, a module denies a placeholder to a test that spells its name out.
    if isinstance(found, Placeholder) and default is not UNBOUND and isinstance(thing, ModuleType):
        return default if name in interp.stack.frame.function.__code__.co_consts else found
    return found


@handles(hasattr)
def _hasattr(interp: Interpreter, thing: Any, name: Any) -> Any:
    if isinstance(thing, Number | StagedArray | Text):
        return hasattr(python_type(thing), name)
    missing = object()
    found = _getattr(interp, thing, name, missing)
    return found if found is NotImplemented else found is not missing


@handles(vars)
def _vars(interp: Interpreter, *things: Any) -> Any:
    for thing in things:
        interp.attributes.require_unstored(thing)
    return NotImplemented


@handles(setattr, delattr)
def _setattr(interp: Interpreter, thing: Any, name: str, value: Any = UNBOUND) -> None:
    interp.attributes.set(thing, name, value)


def _copier(function: Any) -> Callable[..., Any]:
    def handler(interp: Interpreter, thing: Any, *args: Any) -> Any:
        stage, site = interp.stage, interp.stage.site(function)
        if isinstance(thing, Tensor | StandIn) or args or site in stage.hints.opaque:
            return NotImplemented
        if method := user_method(thing, "__copy__" if function is copy.copy else "__deepcopy__"):
            return interp.calls.call(method, (thing,) if function is copy.copy else (thing, stage.allocated({})))
        memo: dict[int, Any] = stage.allocated({})
        result = interp.native.call(function, (thing,) if function is copy.copy else (thing, memo))
        if isinstance(result, HostValue):
            return result
        for each in (result, *(each for key, each in memo.items() if key != id(memo))):
            is_new = id(each) not in stage.guards.known and not stage.is_local(each)
            if is_new and is_plain_object(each) and not isinstance(each, (Tensor, StandIn, type, *VALUES)):
                stage.escapes.makers[id(stage.allocated(each))] = site
            interp.heap.track_result(each)
        return result

    return handler


HANDLERS.update({function: _copier(function) for function in (copy.copy, copy.deepcopy)})


@handles(dataclasses.replace)
def _replace(interp: Interpreter, thing: Any, /, **changes: Any) -> Any:
    if isinstance(thing, HostValue):
        return NotImplemented
    kept = [field.name for field in dataclasses.fields(thing) if field.init and field.name not in changes]
    return interp.calls.call(type(thing), (), {name: interp.attributes.get(thing, name) for name in kept} | changes)


@handles(GeneratorManager.KIND)
def _generator_manager(interp: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    interp.heap.guard_contents(kwargs)
    source = source_of(function) if is_python_code(function) else None
    if is_pure(function):
        return interp.stage.allocated(GeneratorManager.KIND(function, args, kwargs))
    if source is None or source.is_coroutine or not is_user_function(function):
        reason = "this context manager must run anew on each call"
        return interp.fallback.at_run_time(GeneratorManager.KIND, (function, args, kwargs), {}, reason, is_effect=True)
    return interp.stage.allocated(GeneratorManager(function, args, interp.stage.allocated(dict(kwargs))))


@handles(super)
def _super(interp: Interpreter, *args: Any) -> Any:
    frame = interp.stack.frame
    if not args and ("__class__" not in frame.variables or not frame.source.parameters):
        raise RuntimeError("super(): no arguments")
    return super(*(args or (frame.variables["__class__"].get(), frame.arguments[0])))


@handles(locals, globals, eval, exec)
def _reflection(interp: Interpreter, *args: Any) -> Any:
    raise Refusal("`locals`, `globals`, `eval` and `exec` cannot be compiled; name the variables directly")


@handles(sys.exc_info)
def _exc_info(interp: Interpreter) -> Any:
    errors = [error for frame in interp.stack.frames for error in frame.handling]
    return (
        (type(errors[-1]), errors[-1], errors[-1].__traceback__)
        if errors
        else interp.fallback.at_run_time(sys.exc_info, (), {}, "`exc_info` is read at run time", is_effect=True)
    )
