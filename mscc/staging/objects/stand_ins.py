"""Staged code holds these stand-ins for what Python cannot know at compile time."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import BuiltinMethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mscc.ir import Dim, DType, Location, Value
from mscc.staging.errors import Refusal
from mscc.tensors.trace import NeedsRunTime

if TYPE_CHECKING:
    from mscc.staging.objects.patterns import Pattern


class _Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


UNBOUND: Any = _Marker("unbound")
# The value of a variable on a path that never reads it again.
IRRELEVANT: Any = _Marker("irrelevant")


class StandIn:
    """Python code that is not staged must not mistake one of these for the value."""

    def _needs_run_time(self, *_: Any) -> Any:
        raise NeedsRunTime("this value is known only at run time, and the code that uses it here cannot be compiled")

    __bool__ = __len__ = __iter__ = __index__ = __float__ = __str__ = __array__ = _needs_run_time
    __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = _needs_run_time

    def __hash__(self) -> int:
        raise NeedsRunTime("a key must be known at compile time, and this one is known only at run time")


@dataclass(eq=False, repr=False)
class Choice(StandIn):
    """This is `options[tag]`, for objects too unlike to share a variable. Code that uses it is staged once for each."""

    tag: Value
    options: list[Any]
    location: Location | None


@dataclass(eq=False, repr=False)
class Undecided(StandIn):
    """This is the only item of a list, or key of a dict, whose contents are a Choice."""

    choice: Choice | Unusable
    __hash__ = object.__hash__


@dataclass(frozen=True)
class Unusable(StandIn):
    """This raises only if it is read."""

    reason: str


@dataclass(eq=False, repr=False)
class Rows(StandIn):
    """This stands in a list for `count` items of one pattern. Each of the pattern's values has become a column."""

    pattern: Pattern
    count: Dim
    columns: list[Value]
    # A bound on the count, where one is known.
    most: int | None


@dataclass(eq=False, repr=False)
class Shown:
    """This is a run-time value inside a string."""

    item: Any
    render: Callable[[Any], str]


@dataclass(eq=False, repr=False)
class Text(StandIn):
    """This is a string that shows run-time values. It can be joined to others, printed, raised and returned."""

    parts: tuple[str | Shown, ...]


class HostValue(StandIn):
    """This is what a Python callback computes at run time."""

    def __init__(self, key: int = 0) -> None:
        # The same for the value that this line computes from operands of these types, whenever it is staged.
        self.key = key
        # The same for the value that these calls compute, whatever the types are.
        self.lineage = 0
        self.latest: Any = threading.local()
        # The tensors that it is computed from, and the outside objects.
        self.inputs: list[Value] = []
        self.roots: list[Any] = []
        # The tensors whose memory it may share, each with the array that `asnumpy` gave or a callback kept.
        self.lent: list[tuple[Any, HostValue]] = []
        # Whether NumPy computed it from tensors or staged arrays, so that a gradient would be expected to follow.
        self.is_from_numpy = False
        # Whether it would need a callback even if every loop were unrolled.
        self.is_inevitable = False
        self.is_constant = False
        # How many calls of a run-time recursion had been staged when it was made.
        self.recursive_calls = 0
        # The syntax node that computes it, and the results that it is computed from.
        self.origin: Any = None
        self.sources: list[HostValue] = []

    @staticmethod
    def of(thing: Any) -> HostValue:
        """Stand for an outside object that only callbacks may use."""
        host = HostValue()
        host.latest, host.roots = SimpleNamespace(value=thing), [thing]
        host.is_inevitable = host.is_constant = True
        return host


def unhosted(thing: Any) -> Any:
    """Return the outside object itself, for what needs only its identity or its type."""
    return thing.latest.value if isinstance(thing, HostValue) and thing.is_constant else thing


@dataclass(eq=False, repr=False)
class GeneratorManager:
    """This is what a function under `contextlib.contextmanager` gives. Only a `with` statement can stage it."""

    # The class that it stands for, which takes the same arguments.
    KIND: ClassVar[Any] = type(contextlib.contextmanager(lambda: iter([None]))())

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __enter__(self, *_: Any) -> Any:
        raise Refusal("a context manager that is made from a generator can be entered only by a `with` statement")

    __exit__ = __enter__


_VALUE_TYPES = (BuiltinMethodType, bool, int, str, bytes, range, frozenset, type(None), DType, np.dtype)


def same_constant(a: Any, b: Any) -> bool:
    """Return whether no program could tell them apart. So 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, float | complex | np.generic):
        return repr(a) == repr(b)
    if isinstance(a, np.ndarray):
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    if isinstance(a, tuple) and not isinstance(a, Iterator):
        return len(a) == len(b) and all(map(same_constant, a, b))
    if isinstance(a, slice):
        return same_constant((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    return isinstance(a, _VALUE_TYPES) and bool(a == b)
