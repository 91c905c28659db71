"""HyperMap and its kin run while a function is staged, so compiled code holds only what they called."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from mscc.ir import DType
from mscc.ir.tree import Sparse
from mscc.tensors.tensor import Number, Tensor, python_type_of
from mscc.tensors.trace import Watched, invoke


def _python_type(thing: Any) -> type:
    return thing.python_type if isinstance(thing, Number) else type(thing)


def _instance_of(*kinds: type, unless: type | tuple[()] = ()) -> Callable[[Any], bool]:
    return lambda thing: issubclass(_python_type(thing), kinds) and not issubclass(_python_type(thing), unless)


def _sparse_named(name: str) -> Callable[[Any], bool]:
    """The classes themselves are defined in a higher layer."""
    return lambda thing: isinstance(thing, Sparse) and any(base.__name__ == name for base in type(thing).__mro__)


_TYPE_TESTS: dict[str, Callable[[Any], bool]] = {
    "Tensor": _instance_of(Tensor),
    "Number": _instance_of(numbers.Number),
    "Bool": _instance_of(bool),
    "Int": _instance_of(numbers.Integral, unless=bool),
    "Float": _instance_of(float),
    "Complex": _instance_of(complex),
    "String": _instance_of(str),
    "Tuple": _instance_of(tuple),
    "List": _instance_of(list),
    "Dictionary": _instance_of(dict),
    "Slice": _instance_of(slice),
    "Ellipsis": lambda thing: thing is ...,
    "None": lambda thing: thing is None,
    "Function": callable,
    "Cell": _instance_of(Watched),
    "TypeType": _instance_of(DType),
    "Object": lambda thing: True,
    **{name: _sparse_named(name) for name in ("RowTensor", "COOTensor", "CSRTensor")},
    # mscc has no map tensors, but a program may still register functions for them.
    "MapTensor": lambda thing: False,
}
_TYPE_TESTS |= {
    "Dict": _TYPE_TESTS["Dictionary"],
    "NoneType": _TYPE_TESTS["None"],
    "External": _TYPE_TESTS["Object"],
    "Any": _TYPE_TESTS["Object"],
}
# Of several functions that fit, the one with the fewest vague names is called.
_VAGUENESS = {"Number": 1, "Function": 1, "Object": 2, "External": 2, "Any": 2}


def _type_name(kind: Any) -> str:
    if isinstance(kind, DType):
        return python_type_of(kind).__name__.capitalize()
    name = kind if isinstance(kind, str) else getattr(kind, "__name__", str(kind))
    sized = name.rstrip("0123456789").removeprefix("U")
    if sized not in _TYPE_TESTS:
        raise ValueError(f"`{name}` is not a type name; choose from {', '.join(_TYPE_TESTS)}")
    return sized


class MultitypeFuncGraph(Watched):
    """A function with one body for each combination of argument types."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = name
        self.entries: tuple[tuple[tuple[str, ...], Callable[..., Any]], ...] = ()
        self._default: Callable[..., Any] | None = None

    def register(self, *type_names: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """A decorator for the body that serves arguments of these types, such as "Tensor", "Number" or "Tuple"."""
        names = tuple(map(_type_name, type_names))

        def add(function: Callable[..., Any]) -> Callable[..., Any]:
            self.entries = (*self.entries, (names, function))
            return function

        return add

    def register_default(self) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """A decorator for the body that serves all other arguments."""

        def add(function: Callable[..., Any]) -> Callable[..., Any]:
            self._default = function
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        return invoke(self._choose, *args)

    def _choose(self, *args: Any) -> Any:
        fitting = [
            (sum(_VAGUENESS.get(name, 0) for name in names), -position, function)
            for position, (names, function) in enumerate(self.entries)
            if len(names) == len(args) and all(_TYPE_TESTS[name](arg) for name, arg in zip(names, args, strict=True))
        ]
        function = min(fitting)[2] if fitting else self._default
        if function is None:
            given = ", ".join(_python_type(arg).__name__ for arg in args)
            known = "; ".join(f"({', '.join(names)})" for names, _ in self.entries)
            raise ValueError(f"`{self.name}` has no function for ({given}); it has {known or 'none'}")
        return invoke(function, *args)


def _kind(thing: Any) -> type | None:
    return next((kind for kind in (tuple, list, dict) if isinstance(thing, kind)), None)


class HyperMap:
    """`HyperMap()(f, *structures)` calls `f` on the corresponding leaves of nested tuples, lists and dicts.

    The first structure decides what is a leaf. The function may also be given to the constructor.
    """

    _depth = float("inf")

    def __init__(self, ops: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        self.ops = ops
        self.reverse = reverse

    def __call__(self, *args: Any) -> Any:
        function, *structures = args if self.ops is None else (self.ops, *args)
        return self._map(function, structures, self._depth)

    def _map(self, function: Any, structures: Sequence[Any], depth: float) -> Any:
        kind, name = _kind(structures[0]) if structures and depth else None, type(self).__name__
        if kind is None:
            return invoke(function, *structures)
        first = structures[0]
        for position, other in enumerate(structures):
            if _kind(other) is not kind:
                raise TypeError(
                    f"the types of arguments in {name} must be consistent, but argument 0 is a {kind.__name__} "
                    f"and argument {position} is a {type(other).__name__}"
                )
            if len(other) != len(first):
                raise ValueError(
                    f"The length of {kind.__name__}s in {name} must be the same, but argument 0 has {len(first)} items "
                    f"and argument {position} has {len(other)}"
                )
            if kind is dict and other.keys() != first.keys():
                raise ValueError(
                    f"the dicts in {name} must have the same keys, but have {list(first)} and {list(other)}"
                )
        keys = list(first) if kind is dict else list(range(len(first)))
        order = keys[::-1] if self.reverse else keys
        results = {key: self._map(function, [each[key] for each in structures], depth - 1) for key in order}
        return {key: results[key] for key in keys} if kind is dict else kind(results[key] for key in keys)


class Map(HyperMap):
    """Like HyperMap, but it goes only one level down."""

    _depth = 1


def partial(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """`func` with its first arguments given."""
    return functools.partial(func, *args, **kwargs)


def depend(value: Any, expr: Any) -> Any:
    """`value`. Writes and effects already keep the program's order, so there is nothing to wait for."""
    return value
