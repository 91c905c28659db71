"""Each operator is written once, as a function. `@operator` derives its other spellings."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mscc.frontend.mutation import assign
from mscc.frontend.tensor import add_method

F = TypeVar("F", bound=Callable[..., Any])

# Everything that `mscc.ops` offers, by name.
EXPORTS: dict[str, Any] = {}


class Primitive:
    """An operator as an object, as in `ops.Concat(axis=1)(tensors)`."""

    def __init__(self, name: str = "") -> None:
        self.name = name or type(self).__name__
        self.attrs: dict[str, Any] = {}

    def add_prim_attr(self, name: str, value: Any) -> Primitive:
        self.attrs[name] = value
        setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        return f"Prim[{self.name}]"


def operator(
    primitive: str = "", *, init: Sequence[str] = (), aliases: Sequence[str] = (), method: bool = False, inplace: bool = False
) -> Callable[[F], F]:
    """Offers a function as `ops.f` and under its `aliases`.

    `primitive` names a class whose constructor takes the parameters in `init`, and whose call takes the others.
    `method` adds `Tensor.f` for each name, and `inplace` adds `Tensor.f_`.
    """

    def register(function: F) -> F:
        for name in (function.__name__, *aliases):
            EXPORTS[name] = function
            if method:
                add_method(name, function)
            if inplace:
                add_method(f"{name}_", lambda self, *args, **kwargs: assign(self, function(self, *args, **kwargs)))
        if primitive:
            EXPORTS[primitive] = _primitive_class(primitive, function, init)
        return function

    return register


def _primitive_class(name: str, function: Callable[..., Any], init: Sequence[str]) -> type[Primitive]:
    parameters = inspect.signature(function).parameters
    constructor = inspect.Signature([parameters[each].replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in init])
    operands = [each for each in parameters if each not in init]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        Primitive.__init__(self)
        given = constructor.bind(*args, **kwargs)
        given.apply_defaults()
        vars(self).update(given.arguments)

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not init:
            return function(*args, **kwargs)
        if len(args) > len(operands):
            raise TypeError(f"{name} takes {len(operands)} inputs, but got {len(args)}")
        return function(**dict(zip(operands, args, strict=False)), **kwargs, **{each: getattr(self, each) for each in init})

    members = {"__init__": __init__, "__call__": __call__, "__doc__": function.__doc__, "__module__": "mscc.ops"}
    return type(name, (Primitive,), members)
