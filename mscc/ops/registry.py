"""Each operator is written once, as a function. `@operator` derives its aliases, class and methods."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from mscc.ir import Device, Location, current_builder
from mscc.names import missing_name as missing_name
from mscc.ops.aliases import with_synonyms
from mscc.tensors.mutation import assign, updates_first
from mscc.tensors.precision import call_operator
from mscc.tensors.tensor import add_method
from mscc.tensors.trace import current

F = TypeVar("F", bound=Callable[..., Any])

# Everything that `mscc.ops` offers, by name.
EXPORTS: dict[str, Any] = {}
# For each operator written with the decorators below, its names in `EXPORTS`; `Tensor.f` stands for a method.
PUBLIC_NAMES: dict[str, list[str]] = {}


class Primitive:
    """Wraps an operator as an object, as in `ops.Concat(axis=1)(tensors)`."""

    # "CPU" or "GPU", where the user has chosen.
    primitive_target: str | None = None

    name: str
    attrs: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """MindSpore's subclasses do not call `super().__init__()`."""
        self = super().__new__(cls)
        vars(self).update(name=cls.__name__, attrs={})
        return self

    def __init__(self, name: str = "") -> None:
        self.name = name or type(self).__name__

    def add_prim_attr(self, name: str, value: Any) -> Primitive:
        """Sets an attribute: one that the constructor takes, or "primitive_target", as `set_device` does."""
        if name == "primitive_target" and value not in Device.__members__:
            raise ValueError(f"an operator runs on 'CPU' or 'GPU', not {value!r}")
        self.attrs[name] = value
        setattr(self, name, value)
        return self

    def set_device(self, device_target: str) -> Primitive:
        """In code that is compiled for the GPU, runs this operator, and its derivatives, on "CPU" or on "GPU"."""
        return self.add_prim_attr("primitive_target", device_target)

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Primitive:
        """Has no effect: it applies only in the parallel modes that split a model, which mscc refuses."""
        return self

    def recompute(self, mode: bool = True) -> Primitive:
        """Has no effect: mscc decides by cost which operators to compute again."""
        return self

    def init_prim_io_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Notes the names of its inputs and outputs, as attributes."""
        self.add_prim_attr("input_names", inputs).add_prim_attr("output_names", outputs)

    def _placed(self) -> AbstractContextManager[None]:
        """Records the user's choice of device on what the operator stages, whatever the target turns out to be."""
        current.trace.rely_on(self, "primitive_target")
        if not (self.primitive_target and current.trace.is_staging):
            return nullcontext()
        builder = current_builder()
        location = builder.location or Location("", 0, self.name)
        return builder.at(replace(location, device=Device[self.primitive_target]))

    def __repr__(self) -> str:
        return f"Prim[{self.name}]"


EXPORTS["Primitive"] = Primitive


def operator(
    primitive: str = "",
    *,
    init: Sequence[str] = (),
    aliases: Sequence[str] = (),
    method: bool = False,
    inplace: bool = False,
) -> Callable[[F], F]:
    """Offers a function as `ops.f` and under its `aliases`. A trailing underscore, as in `sum_`, is dropped.

    `primitive` names a class, or several with spaces between, whose constructor takes the parameters in `init`
    and whose call takes the others. `method` adds `Tensor.f` for each name, and `inplace` adds `Tensor.f_`.
    """

    def register(function: F) -> F:
        public = with_synonyms(function)
        names = PUBLIC_NAMES.setdefault(public.__name__, [])
        for name in (public.__name__, *aliases):
            EXPORTS[name] = public
            names.append(name)
            if method:
                names += _add_methods(name, public, inplace)
        for name in primitive.split():
            EXPORTS[name] = _primitive_class(name, function, init)
            names.append(name)
        return function

    return register


def operator_class(name: str, *, init: Sequence[str] = ()) -> Callable[[F], F]:
    """Offers a function only as a class, for one whose arguments or meaning no `ops.f` shares."""

    def register(function: F) -> F:
        EXPORTS[name] = _primitive_class(name, function, init)
        PUBLIC_NAMES[name] = [name]
        return function

    return register


def tensor_method(*names: str, inplace: bool = False) -> Callable[[F], F]:
    """Offers a function only as a method of Tensor. `inplace` adds `Tensor.f_` for each name."""

    def register(function: F) -> F:
        if function.__name__.startswith("_"):
            function.__qualname__ = f"Tensor.{names[0]}"  # Python's own errors for a bad call show it.
        public = with_synonyms(function, names[0])
        PUBLIC_NAMES[f"Tensor.{names[0]}"] = [each for name in names for each in _add_methods(name, public, inplace)]
        return function

    return register


def _add_methods(name: str, function: Callable[..., Any], inplace: bool) -> list[str]:
    add_method(name, function)
    if not inplace:
        return [f"Tensor.{name}"]

    def write_back(self: Any, *args: Any, **kwargs: Any) -> Any:
        return assign(self, function(self, *args, **kwargs))

    write_back.__name__ = name  # `check_finite` reports it.
    in_place = functools.wraps(function)(updates_first(write_back))
    in_place.__doc__ = f"Computes `{name}`, and writes the result back to this tensor."
    add_method(f"{name}_", in_place)
    return [f"Tensor.{name}", f"Tensor.{name}_"]


def operators_named(names: str, **aliases: str) -> dict[str, Any]:
    """Looks up operators for another namespace: each of `names` under its own name, and `alias="operator"`."""
    return {name: EXPORTS[own] for name, own in ({name: name for name in names.split()} | aliases).items()}


def _primitive_class(name: str, function: Callable[..., Any], init: Sequence[str]) -> type[Primitive]:
    parameters = dict(inspect.signature(function).parameters) if init else {}
    either_way = inspect.Parameter.POSITIONAL_OR_KEYWORD
    constructor = inspect.Signature([parameters[each].replace(kind=either_way) for each in init])
    operands = [each for each in parameters if each not in init]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        Primitive.__init__(self)
        given = constructor.bind(*args, **kwargs)
        given.apply_defaults()
        vars(self).update(given.arguments)

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not init:
            with self._placed():
                return call_operator(function, args, kwargs, name)
        if len(args) > len(operands):
            raise TypeError(f"{name} takes {len(operands)} inputs, but got {len(args)}")
        current.trace.rely_on(self, *init)
        settings = {each: getattr(self, each) for each in init}
        with self._placed():
            given = dict(**dict(zip(operands, args, strict=False)), **kwargs, **settings)
            return call_operator(function, (), given, name)

    __init__.__signature__ = constructor.replace(  # type: ignore[attr-defined]
        parameters=[inspect.Parameter("self", either_way), *constructor.parameters.values()]
    )
    members = {"__init__": __init__, "__call__": __call__, "__doc__": function.__doc__, "__module__": "mscc.ops"}
    return type(name, (Primitive,), members)
