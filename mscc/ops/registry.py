"""Each operator is written once, as a function. `@operator` derives its other spellings."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from mscc.ir import Device, Location, current_builder
from mscc.ir.device import staging_target
from mscc.names import missing_name as missing_name
from mscc.tensors.mutation import assign, updates_first
from mscc.tensors.tensor import add_method
from mscc.tensors.trace import current

F = TypeVar("F", bound=Callable[..., Any])

# Everything that `mscc.ops` offers, by name.
EXPORTS: dict[str, Any] = {}
# For each operator written with the decorators below, its names in `EXPORTS`; `Tensor.f` stands for a method.
SPELLINGS: dict[str, list[str]] = {}

# MindSpore's functions, methods and releases disagree on these keywords, so each stands for the others.
_SYNONYMS = (
    ("input", "x", "input_x"),
    ("other", "y", "x2", "mat2", "tensor2", "divisor"),
    ("axis", "dim", "dims", "axes"),
    ("keepdims", "keep_dims", "keepdim"),
    ("shape", "size"),
    ("axis0", "dim0"),
    ("axis1", "dim1"),
    ("axis2", "dim2"),
    ("dims", "reps"),
    ("split_size_or_sections", "split_size"),
)


class Primitive:
    """An operator as an object, as in `ops.Concat(axis=1)(tensors)`."""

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

    def _placed(self) -> AbstractContextManager[None]:
        builder, is_for_gpu = current_builder(), staging_target() is Device.GPU
        if is_for_gpu or self.primitive_target:
            current.trace.rely_on(self, "primitive_target")
        if not (self.primitive_target and current.trace.is_staging):
            return nullcontext()
        if self.primitive_target == "GPU" and not is_for_gpu:
            raise RuntimeError(
                f"{self.name} is placed on the GPU, but the target is the CPU; "
                'use set_context(device_target="GPU"), or --target cuda'
            )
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
        spellings = SPELLINGS.setdefault(public.__name__, [])
        for name in (public.__name__, *aliases):
            EXPORTS[name] = public
            spellings.append(name)
            if method:
                spellings += _add_methods(name, public, inplace)
        for name in primitive.split():
            EXPORTS[name] = _primitive_class(name, function, init)
            spellings.append(name)
        return function

    return register


def operator_class(name: str, *, init: Sequence[str] = ()) -> Callable[[F], F]:
    """Offers a function only as a class, for one whose arguments or meaning no `ops.f` shares."""

    def register(function: F) -> F:
        EXPORTS[name] = _primitive_class(name, function, init)
        SPELLINGS[name] = [name]
        return function

    return register


def tensor_method(*names: str, inplace: bool = False) -> Callable[[F], F]:
    """Offers a function only as a method of Tensor. `inplace` adds `Tensor.f_` for each name."""

    def register(function: F) -> F:
        public = with_synonyms(function)
        SPELLINGS[f"Tensor.{names[0]}"] = [each for name in names for each in _add_methods(name, public, inplace)]
        return function

    return register


def _add_methods(name: str, function: Callable[..., Any], inplace: bool) -> list[str]:
    add_method(name, function)
    if not inplace:
        return [f"Tensor.{name}"]

    @functools.wraps(function)
    @updates_first
    def in_place(self: Any, *args: Any, **kwargs: Any) -> Any:
        return assign(self, function(self, *args, **kwargs))

    in_place.__doc__ = f"`{name}`, written back to this tensor."
    add_method(f"{name}_", in_place)
    return [f"Tensor.{name}", f"Tensor.{name}_"]


@functools.cache
def _renames(function: Callable[..., Any]) -> dict[str, str]:
    """Worked out at the first call with a keyword, since reading a thousand signatures would slow the import."""
    own = inspect.signature(function).parameters
    return {other: name for group in _SYNONYMS for name in group if name in own for other in group if other not in own}


def with_synonyms(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, taking each of its keywords in any spelling."""

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{_renames(function).get(name, name): value for name, value in kwargs.items()})

    public.__name__ = public.__qualname__ = function.__name__.rstrip("_")
    return public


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
                return function(*args, **kwargs)
        if len(args) > len(operands):
            raise TypeError(f"{name} takes {len(operands)} inputs, but got {len(args)}")
        current.trace.rely_on(self, *init)
        settings = {each: getattr(self, each) for each in init}
        with self._placed():
            return function(**dict(zip(operands, args, strict=False)), **kwargs, **settings)

    __init__.__signature__ = constructor.replace(  # type: ignore[attr-defined]
        parameters=[inspect.Parameter("self", either_way), *constructor.parameters.values()]
    )
    members = {"__init__": __init__, "__call__": __call__, "__doc__": function.__doc__, "__module__": "mscc.ops"}
    return type(name, (Primitive,), members)
