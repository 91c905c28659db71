"""Operators on functions and structures, and those that act on the world."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from mscc.ops.arrays import joining as joining
from mscc.ops.registry import EXPORTS, Primitive
from mscc.tensors import hypermap
from mscc.tensors.trace import invoke


class Partial(Primitive):
    """`Partial()(f, *args)` is `f` with its first arguments given."""

    def __call__(self, func: Callable[..., Any], *args: Any) -> Callable[..., Any]:
        return hypermap.partial(func, *args)


class Depend(Primitive):
    """`Depend()(value, expr)` is `value`."""

    def __call__(self, value: Any, expr: Any) -> Any:
        return hypermap.depend(value, expr)


def print_(*inputs: Any) -> None:
    """Prints each input on a line of its own, in program order."""
    invoke(print, *inputs, sep="\n")


class Print(Primitive):
    """`Print()(*inputs)` prints each input on a line of its own."""

    def __call__(self, *inputs: Any) -> None:
        print_(*inputs)


def constexpr(
    fn: Callable[..., Any] | None = None, get_instance: bool = True, name: str | None = None, **options: Any
) -> Any:
    """Marks a function of constants. All such code runs at compile time anyway, so it stays as it is."""

    def mark(function: Callable[..., Any]) -> Any:
        return function if get_instance else lambda: function

    return mark if fn is None else mark(fn)


def add_flags(fn: Callable[..., Any] | None = None, **flags: Any) -> Any:
    """Decorates a function, and leaves it as it is. Its effects keep their order without a flag."""
    return fn or (lambda function: function)


class PrimitiveWithInfer(Primitive):
    """Is the base of an operator that is written in Python. A subclass defines `__call__`, or `infer_value`."""

    def __call__(self, *args: Any) -> Any:
        result = invoke(self.infer_value, *args) if hasattr(self, "infer_value") else None
        if result is None:
            raise NotImplementedError(f"mscc has no kernel for `{self.name}`; give its class a `__call__`")
        return result


class PrimitiveWithCheck(PrimitiveWithInfer):
    """Is the same as `PrimitiveWithInfer`."""


def prim_attr_register(init: Callable[..., None]) -> Callable[..., None]:
    """Decorates a Primitive's `__init__`, so that each of its arguments becomes an attribute."""

    @functools.wraps(init)
    def register(self: Primitive, *args: Any, **kwargs: Any) -> None:
        Primitive.__init__(self)
        given = inspect.signature(init).bind(self, *args, **kwargs)
        given.apply_defaults()
        for name, value in list(given.arguments.items())[1:]:
            self.add_prim_attr(name, value)
        init(self, *args, **kwargs)

    return register


_COMPOSITES: tuple[Any, ...] = (
    *(hypermap.HyperMap, hypermap.Map, hypermap.MultitypeFuncGraph, hypermap.partial, hypermap.depend),
    *(Partial, Depend, print_, Print, constexpr, add_flags, prim_attr_register, PrimitiveWithInfer, PrimitiveWithCheck),
)
EXPORTS.update({each.__name__: each for each in _COMPOSITES}, hyper_map=hypermap.HyperMap(), _primexpr=constexpr)

# These take a list that a run-time loop filled as one tensor, through its `stacked`.
for _name in ("cat", "stack", "addn", "Concat", "Stack", "AddN", "SequenceAddN"):
    EXPORTS[_name].takes_run_time_list = True
