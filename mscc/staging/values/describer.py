"""Take Python objects apart, and find their patterns."""

from __future__ import annotations

import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from mscc.ir import Dim, Value
from mscc.ir.dtypes import from_numpy, int64
from mscc.ir.nodes import values_in
from mscc.ir.tree import is_sparse
from mscc.staging.objects.patterns import (
    LEAVING,
    Absent,
    Contents,
    Dynamic,
    Fixed,
    Kind,
    Nested,
    Pattern,
    merge,
    number_type,
)
from mscc.staging.objects.slots import Items, undecided_contents
from mscc.staging.objects.source import is_python_class
from mscc.staging.objects.stand_ins import IRRELEVANT, Choice, HostValue, Rows, Shown, StandIn, Text, Unusable
from mscc.staging.state.arrays import ONLY_A_COPY, type_key
from mscc.staging.state.guards import state_of
from mscc.staging.state.handles import HANDLE
from mscc.staging.state.regions import Region
from mscc.staging.state.stage import Stage
from mscc.staging.values.view_links import Routes
from mscc.tensors.ndarrays import StagedArray, StagedScalar, is_numeric_array, is_numeric_scalar
from mscc.tensors.numbers import COUNTER_BITS, bits_of
from mscc.tensors.tensor import Number, Tensor, number_of_dim
from mscc.tensors.views import sources_of

Parts = tuple[type, tuple[Any, ...], list[Any]]
# NumPy's other scalars round or wrap in ways of their own, so unless staged, only a loop makes them Python's.
_LIKE_PYTHON = (np.bool_, np.int64, np.float64)
_KINDS: dict[type, Kind] = {Number: Kind.NUMBER, StagedArray: Kind.ARRAY, StagedScalar: Kind.SCALAR}
# A view's attribute refers to its base, and so does the argument of `getrefcount`.
_SOLE_REFERENCES = 2


def parts_of(thing: Any) -> Parts | None:
    """Return the kind, keys and items of an object that can be taken apart and built again."""
    if (choice := undecided_contents(thing)) is not None:
        return Contents, (type(thing),), [choice]
    if isinstance(thing, tuple) or type(thing) is list:
        return type(thing), (), list(thing)
    if is_sparse(thing):
        return type(thing), (), list(thing._parts)
    if type(thing) in (dict, OrderedDict, Counter, Items):
        return type(thing), tuple(map(Fixed, thing)), list(thing.values())
    if type(thing) is defaultdict:
        return defaultdict, (Fixed(thing.default_factory),), [Items(thing)]
    if type(thing) is deque:
        return deque, (thing.maxlen,), list(thing)
    if isinstance(thing, slice):
        return slice, (), [thing.start, thing.stop, thing.step]
    if isinstance(thing, Rows):
        return Rows, (thing.pattern, thing.most), [number_of_dim(thing.count), *thing.columns]
    if isinstance(thing, Text):
        return Text, (), list(thing.parts)
    if isinstance(thing, Shown):
        return Shown, (thing.render,), [thing.item]
    if isinstance(thing, BaseException):
        state = {name: value for name, value in vars(thing).items() if not name.startswith("_mscc")}
        state |= {} if thing.__cause__ is None else {"__cause__": thing.__cause__}
        return type(thing), tuple(state), [*state.values(), thing.args]
    if is_plain_object(thing) and not isinstance(thing, type | StandIn):
        state = state_of(thing)
        return type(thing), tuple(state), list(state.values())
    return None


def is_plain_object(thing: Any) -> bool:
    """Return whether all its state is in its attributes."""
    is_written_in_python = all(map(is_python_class, type(thing).__mro__[:-1])) or type(thing) is SimpleNamespace
    return is_written_in_python and type(thing) is not object


class Describer:
    """This finds the pattern of an object that leaves `region`, or that leaves the function if that is None."""

    def __init__(self, stage: Stage, region: Region | None, *, is_loop: bool = False) -> None:
        self.stage = stage
        self.region = region
        self.is_loop = is_loop
        self._open: set[int] = set()
        # Where views are linked: by id, a number for each inner tensor that leaves, and those that are sources.
        self.leaving: dict[int, int] | None = None
        self._bases: set[int] = set()
        self._inner: list[Tensor] = []

    def with_leaving(self, things: Iterable[Any]) -> Describer:
        """Note all that leaves the region, so that the views among it can keep their sources."""
        if self.stage.hints.links_views:
            for thing in things:
                self(thing)
            inner = list(self._inner)
            self.leaving = {id(tensor): number for number, tensor in enumerate(inner, 1)}
            self._bases = {id(route.source) for tensor in inner for route in self.routes(tensor).found}
        return self

    def routes(self, view: Tensor) -> Routes:
        return Routes(self.stage, view, self.is_inner, lambda tensor: id(tensor) in (self.leaving or ()))

    def is_inner(self, thing: Any) -> bool:
        allocation_region = self.stage.allocation_region(thing)
        return allocation_region is not None and (
            self.region is None or allocation_region.first_serial >= self.region.first_serial
        )

    def parts(self, thing: Any) -> Parts | None:
        return parts_of(thing)

    def _shape(self, value: Value) -> tuple[Dim | None, ...]:
        if self.region is None:
            return value.shape
        first = self.region.first_serial
        return tuple(None if any(size.serial >= first for size in values_in(dim)) else dim for dim in value.shape)

    def __call__(self, thing: Any) -> Pattern:
        thing = self.stage.escapes.hosted.get(id(thing), thing)
        if thing is IRRELEVANT:
            return Absent()
        if isinstance(thing, Value):
            return Dynamic(Kind.RAW, thing.dtype, self._shape(thing))
        if isinstance(thing, Tensor) and not thing._declared:
            return self._tensor(thing)
        if isinstance(thing, Choice):
            pattern: Pattern = Absent()
            for option in thing.options:
                pattern = merge(pattern, self(option), is_loop=self.is_loop)
            return pattern
        if isinstance(thing, HostValue) and self.is_loop:
            handle = Dynamic(Kind.HOST, HANDLE.dtype)
            return handle if self.is_inner(thing) else Fixed(thing, handle)
        if self.stage.arrays.are_staged and (is_numeric_array(thing) or is_numeric_scalar(thing)):
            return Fixed(thing, self._constant_array(thing))
        if (dtype := number_type(thing)) is not None:
            if isinstance(thing, np.generic) and not (self.is_loop or isinstance(thing, _LIKE_PYTHON)):
                return Fixed(thing)
            return Fixed(thing, Dynamic(Kind.NUMBER, dtype, is_wide=dtype is int64 and bits_of(thing) > COUNTER_BITS))
        is_value = isinstance(thing, tuple | Items | slice | Rows | Text | Shown) or is_sparse(thing)
        if (is_value or self.stage.is_local(thing)) and id(thing) not in self._open and (parts := self.parts(thing)):
            if is_value or self.is_inner(thing):
                return self._nested(thing, parts)
            if isinstance(thing, list | dict):
                return Fixed(thing, replace(self._nested(thing, parts), origins=(Fixed(thing),)))
        if self.is_loop and self.is_inner(thing) and not isinstance(thing, np.ndarray):
            return Fixed(
                Unusable(f"a {type(thing).__name__} that is made inside a run-time loop cannot outlive its iteration")
            )
        return Fixed(thing)

    def _nested(self, thing: Any, parts: Parts) -> Nested:
        self._open.add(id(thing))
        pattern = Nested(parts[0], parts[1], tuple(map(self, parts[2])))
        self._open.discard(id(thing))
        return pattern

    def _constant_array(self, array: Any) -> Dynamic:
        dtype = from_numpy(array.dtype)
        if isinstance(array, np.generic):
            return Dynamic(Kind.SCALAR, dtype)
        return Dynamic(Kind.ARRAY, dtype, array.shape, sources=() if self.region is None else (Fixed(array),))

    def _sources(self, array: StagedArray) -> tuple[Fixed, ...]:
        """Return what it shares memory with in NumPy, and will not once it has left the region."""
        # A base that only this view refers to, as in `np.stack(rows).T`, cannot be told from the view.
        is_shared = array._base is not None and sys.getrefcount(array._base) > _SOLE_REFERENCES
        base = array if array._base is None else array._base
        sources = [*getattr(base, "_sources", ())]
        if base is not array and (is_shared or not self.is_inner(base) or self.stage.aliases(base) or base._view):
            sources.append(base)
        return tuple(Fixed(type_key(x) if isinstance(x, Tensor) and self.is_inner(x) else x) for x in sources)

    def _tensor(self, tensor: Tensor) -> Pattern:
        is_number = isinstance(tensor, Number)
        value = tensor._value if self.stage.is_local(tensor) and tensor._value is not None else Value(tensor._type)
        is_wide = is_number and value.dtype is int64 and bits_of(tensor) > COUNTER_BITS
        pattern = Dynamic(_KINDS.get(type(tensor), Kind.TENSOR), value.dtype, self._shape(value), is_wide=is_wide)
        if self.region is None:
            return pattern
        if isinstance(tensor, StagedArray):
            if self.stage.arrays.is_stale(tensor):
                return Fixed(Unusable(ONLY_A_COPY))
            pattern = replace(pattern, sources=self._sources(tensor))
            if pattern.sources or isinstance(tensor, StagedScalar):
                return pattern if self.is_inner(tensor) else Fixed(tensor, pattern)
        if not self.is_inner(tensor):
            as_alias = replace(pattern, aliases=(Fixed(tensor),), traits=tensor._traits.without_limits())
            return Fixed(tensor, pattern if is_number else as_alias)
        older = [other for other, _ in self.stage.aliases(tensor, self.is_inner) if not self.is_inner(other)]
        pattern = replace(pattern, aliases=tuple(map(Fixed, older)))
        if pattern.kind is Kind.TENSOR:
            return self._with_links(tensor, pattern)
        return replace(pattern, is_copy=id(tensor) in self.stage.aliasing.copied or any(sources_of(tensor)))

    def _with_links(self, tensor: Tensor, pattern: Dynamic) -> Dynamic:
        """Add what a write to an inner tensor must reach once it has left, or that no write can."""
        self._inner.append(tensor)
        routes, is_linked = self.routes(tensor), self.leaving is not None
        is_detached = any(
            each._traits.is_detached or (not is_linked and any(sources_of(each))) for each in routes.passed
        )
        sources = (route.source for route in routes.found if is_linked)
        bases = (LEAVING if self.is_inner(source) else Fixed(source) for source in sources)
        return replace(
            pattern,
            is_copy=any(id(each) in self.stage.aliasing.copied for each in routes.passed),
            traits=tensor._traits._replace(
                repeats=any(x._traits.repeats for x in routes.passed), is_detached=is_detached
            ),
            bases=tuple({id(base.thing): base for base in bases}.values()),
            is_base=id(tensor) in self._bases,
        )
