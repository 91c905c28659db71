"""What MindSpore has and mscc lacks can be imported, subclassed and passed around. It raises when it is used."""

from __future__ import annotations

import copyreg
import functools
import re
import sys
from abc import ABCMeta
from types import FrameType, FunctionType
from typing import Any, NoReturn

import mscc
from mscc.compat.advice import advice_for
from mscc.compat.api_table import Definition
from mscc.compat.resolution import usual_path
from mscc.names import Placeholder

# A library calls these as it is imported, to describe an operator that its user may never run.
_DECLARATIONS = re.compile(r"\w*RegOp|\w*_info_register|(ms_)?kernel|(get_)?vm_impl_\w+|bprop_getters|bprops")
_OPERATORS = """add and contains enter exit float floordiv getitem index int iter len lt matmul mul neg pow radd rmul
rsub rtruediv setitem sub truediv"""


class _NoAttribute(NotImplementedError, AttributeError):
    """Lets `hasattr` probe a placeholder, as mscc and the standard library do."""


def _message(definition: Definition) -> str:
    path = usual_path(definition)
    return f"mscc does not offer `{path}`; {advice_for(definition, path)}"


def _is_being_defined(function: Any, frame: FrameType) -> bool:
    """Tells whether the frame has run the function's `def`, and has not bound its name yet."""
    if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
        return False
    return function.__code__ in frame.f_code.co_consts and frame.f_locals.get(function.__name__) is not function


class _Lacking(Placeholder):
    """Stands for a function, an object, or a member of a class."""

    def __init__(self, definition: Definition, member: str = "") -> None:
        self._definition, self._member = definition, member
        self.__name__ = self.__qualname__ = member or definition.name

    def _refusal(self) -> NotImplementedError:
        return NotImplementedError(_message(self._definition))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a decorator, it leaves the refusal to the function that it decorates."""
        if len(args) == 1 and _is_being_defined(args[0], sys._getframe(1)):
            return _member(self._definition, args[0].__name__)
        raise self._refusal()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise _NoAttribute(_message(self._definition))

    def __reduce__(self) -> tuple[Any, ...]:
        return (_member, (self._definition, self._member)) if self._member else (placeholder_for, (self._definition,))

    def __repr__(self) -> str:
        return f"<{usual_path(self._definition)}{self._member and '.'}{self._member}, which mscc does not offer>"


for _name in _OPERATORS.split():
    setattr(_Lacking, f"__{_name}__", _Lacking.__call__)
# With `__len__`, a test of its truth would raise too.
_Lacking.__bool__ = lambda self: True  # type: ignore[attr-defined]


def _is_own_operator(operator: Any) -> bool:
    """Takes a class or its name."""
    name = operator.__name__ if isinstance(operator, type) else operator
    return isinstance(name, str) and name in dir(mscc.ops) and operator in (name, getattr(mscc.ops, name))


class _Declaration(_Lacking):
    """Takes any chain of calls. A function that it decorates becomes a placeholder."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        decorated = args[0] if len(args) == 1 and isinstance(args[0], FunctionType | type) else None
        if self._definition.name.startswith("bprop") and len(args) == 1 and _is_own_operator(args[0]):
            # No later call would raise, since the operator works.
            name = getattr(args[0], "__name__", args[0])
            mscc.log.warning(f"`{name}` keeps mscc's gradient, not the registered one; use `ops.custom_vjp`")
        if isinstance(decorated, type) and self._definition.name.endswith("_register"):
            return decorated
        return _member(self._definition, decorated.__name__) if isinstance(decorated, FunctionType) else self

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("_") else self


@functools.cache
def _member(definition: Definition, name: str) -> _Lacking:
    return _Lacking(definition, name)


class _LackingClass(Placeholder, ABCMeta):
    """Is the type of a placeholder for a class. With ABCMeta as its base, a subclass may also derive from `ABC`."""

    _definition: Definition

    def _refusal(cls) -> NotImplementedError:
        return NotImplementedError(_message(cls._definition))

    def __getattr__(cls, name: str) -> Any:
        """Lets a default name a member of an enum."""
        if name.startswith("_") or "_definition" not in vars(cls) or cls._definition.kind != "class":
            raise AttributeError(f"type object '{cls.__name__}' has no attribute '{name}'")
        return _member(cls._definition, name)

    def __getitem__(cls, parameters: Any) -> Any:
        return cls


def _reduce_class(kind: _LackingClass) -> Any:
    return (placeholder_for, (kind._definition,)) if "_definition" in vars(kind) else kind.__qualname__


copyreg.pickle(_LackingClass, _reduce_class)


def _refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
    raise type(self)._refusal()


def _refuse_attribute(self: Any, name: str) -> NoReturn:
    raise _NoAttribute(_message(type(self)._definition))


def _class_for(definition: Definition) -> type:
    """An operator or a layer can be made, since networks make many that they never call."""
    members: dict[str, Any] = {"_definition": definition, "__module__": __name__}
    if definition.kind == "error":
        return _LackingClass(definition.name, (Exception,), members)
    if definition.kind == "class":
        return _LackingClass(definition.name, (), members | {"__init__": _refuse, "__getattr__": _refuse_attribute})
    base, call = (mscc.nn.Cell, "construct") if definition.kind == "cell" else (mscc.ops.Primitive, "__call__")

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        base.__init__(self)

    members |= {"__init__": __init__, call: _refuse, "__getattr__": _refuse_attribute}
    return _LackingClass(definition.name, (base,), members)


@functools.cache
def placeholder_for(definition: Definition) -> Any:
    """Returns the one placeholder that all the paths to an object share."""
    if _DECLARATIONS.fullmatch(definition.name):
        return _Declaration(definition)
    is_class = definition.kind in ("cell", "class", "error", "primitive")
    return _class_for(definition) if is_class else _Lacking(definition)
