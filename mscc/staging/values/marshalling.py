"""Marshalling takes staged objects from compiled code to Python: results, printed values and a callback's arguments."""

from __future__ import annotations

import array
import dis
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import BuiltinMethodType, CellType, FunctionType, GeneratorType, MethodType
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import TensorType, Value
from mscc.ir.dtypes import Array
from mscc.staging.errors import Refusal
from mscc.staging.objects.nesting import MAX_NESTING, replaced
from mscc.staging.objects.patterns import Dynamic, Either, Fixed, Kind, Nested, Pattern
from mscc.staging.objects.purity import class_member, is_pure, is_python_code, is_value, owner_of
from mscc.staging.objects.slots import CONTAINERS, CellSlot, Items
from mscc.staging.objects.source import is_mscc, is_python_class
from mscc.staging.objects.stand_ins import Choice, GeneratorManager, HostValue, StandIn, Unusable
from mscc.staging.state.copies import Copies
from mscc.staging.state.stage import Stage
from mscc.staging.values.describer import Describer, Parts, is_plain_object, parts_of
from mscc.staging.values.iterators import Indexed
from mscc.staging.values.packing import OwnCopy, Rebuilt, unpack
from mscc.tensors.parameter import Parameter
from mscc.tensors.promotion import operand_value
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import EAGER, Watched, current
from mscc.tensors.traits import PLAIN, Traits

_NOT_COPIED = (Tensor, StandIn, Iterator, Indexed, GeneratorManager, type)
_MAX_YIELDED = 1_000_000
_DICT_VIEWS = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}


def _closure_like(function: FunctionType, defaults: Any, keyword_defaults: Any, *variables: Any) -> FunctionType:
    cells = tuple(CellType(None) for _ in variables)
    copy = FunctionType(function.__code__, function.__globals__, function.__name__, defaults, cells)
    copy.__kwdefaults__ = keyword_defaults
    for cell, variable in zip(cells, variables, strict=True):
        CellSlot(cell).set(copy if variable is function else variable)
    return copy


def _view_of(name: str, mapping: dict[Any, Any]) -> Any:
    return getattr(mapping, name)()


class _Yielded(tuple[Any, ...]):
    """This is what `map`, `zip` or a generator gave: an iterator as in Python, and a tuple as in MindSpore's graph
    mode.
    """

    _taken = 0

    def __iter__(self) -> Iterator[Any]:
        return self if self._taken else super().__iter__()

    def __next__(self) -> Any:
        if self._taken == len(self):
            raise StopIteration
        self._taken += 1
        return self[self._taken - 1]


class Marshaller(Describer):
    """This collects the values of each pattern that it gives, and the other things that the pattern names."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, None)
        self.values: list[Value] = []
        # Each tensor, with its position among the values.
        self.tensors: list[tuple[int, Tensor]] = []
        self.hosts: list[HostValue] = []
        self.outside: list[Any] = []
        # The ids of the code of the functions that are made anew.
        self.codes: set[int] = set()
        # For each variable of those, the first function that has it, and whether any assigns to it.
        self._cells: dict[int, tuple[FunctionType, bool]] = {}

    def parts(self, thing: Any) -> Parts | None:
        if isinstance(thing, FunctionType):
            self.codes.add(id(thing.__code__))
            self.outside.append(FunctionType(thing.__code__, thing.__globals__, closure=_empty_cells(thing)))
            self._require_unshared(thing)
            variables = [CellSlot(cell).get() for cell in thing.__closure__ or ()]
            keywords = self.stage.allocated(dict(thing.__kwdefaults__ or {}))
            return Rebuilt, (functools.partial(_closure_like, thing),), [thing.__defaults__, keywords, *variables]
        if isinstance(thing, functools.partial):
            parts = [thing.func, thing.args, self.stage.allocated(dict(thing.keywords))]
            return Rebuilt, (lambda function, args, keywords: functools.partial(function, *args, **keywords),), parts
        if isinstance(thing, GeneratorManager):
            return Rebuilt, (thing.KIND,), [thing.function, thing.args, thing.kwargs]
        if isinstance(thing, Iterator | Indexed) and not user_iterator(thing):
            return (
                Rebuilt,
                (_Yielded if isinstance(thing, Iterator) else tuple,),
                [self.stage.allocated(self._rest(thing))],
            )
        if isinstance(thing, Watched) and id(thing) in self.stage.escapes.makers and _has_parts(thing):
            self.stage.fall_back(self.stage.escapes.makers[id(thing)])  # A copy would hold each Parameter twice.
        if is_python_class(type(thing)) and not is_mscc(type(thing)):
            self.outside.append(type(thing))  # Its methods may reach more.
        return parts_of(thing)

    def _require_unshared(self, function: FunctionType) -> None:
        """Refuse a shared variable that is assigned to, since each function that leaves gets variables of its own."""
        code = function.__code__
        assigned = {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF"}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            first, is_assigned = self._cells.get(id(cell), (function, False))
            self._cells[id(cell)] = first, is_assigned or name in assigned
            if (is_assigned or name in assigned) and (first is not function or not self.stage.is_local(cell)):
                raise Refusal(
                    f"`{function.__name__}` leaves compiled code, but shares the variable `{name}` with another "
                    "function, and one of them assigns to it; keep that state in an object, or define them outside"
                )

    def _rest(self, iterator: Any) -> list[Any]:
        stage = self.stage
        if id(iterator) in stage.escapes.drained:
            if isinstance(self, CallbackMarshaller):
                raise Refusal("a Python callback has been given this iterator already; make it a list first")
            return stage.escapes.drained[id(iterator)]
        ops, stores = len(stage.region.block.ops), len(stage.stores.outside)
        is_endless = isinstance(iterator, Indexed) and iterator.length is None
        most = None if isinstance(iterator, Indexed) else _MAX_YIELDED
        items = [] if is_endless else list(itertools.islice(iterator, most))
        if is_endless or len(items) == most:
            raise Refusal("an iterator without end cannot leave compiled code; make it outside")
        if len(stage.stores.outside) > stores or any(map(p.calls_back, stage.region.block.ops[ops:])):
            raise Refusal("an iterator that has effects cannot leave compiled code; make it a list, or make it outside")
        if isinstance(iterator, Iterator):
            stage.escapes.drained[id(iterator)] = items
        return items

    def __call__(self, thing: Any) -> Pattern:
        stage = self.stage
        stage.note_use(thing)
        thing = stage.escapes.hosted.get(id(thing), thing)
        if type(thing) in (list, dict) and id(thing) not in stage.guards.known and not stage.is_local(thing):
            stage.allocated(thing)  # The library has just made it.
        stage.shared_arrays.require_current(thing)
        if isinstance(thing, np.ndarray | set | bytearray | array.array) and stage.is_local(thing):
            return Fixed(OwnCopy(thing))
        if isinstance(thing, Kept):
            return Fixed(thing.parameter)
        if isinstance(thing, Input):
            return Nested(Rebuilt, (thing.lookup,), (self(thing.tensor),))
        if any(thing is error for error in stage.hints.raised.values()):
            return Fixed(thing)
        if isinstance(thing, Parameter) and stage.is_local(thing):
            return self._parameter(thing)
        if isinstance(thing, Unusable):
            raise Refusal(thing.reason)
        if isinstance(thing, Choice):
            self.values.append(thing.tag)
            return Either(tuple(map(self, thing.options)))
        if isinstance(thing, MethodType) and (stage.is_local(thing.__self__) or stage.is_local(thing.__func__)):
            return Nested(Rebuilt, (MethodType,), (self(thing.__func__), self(thing.__self__)))
        if isinstance(owner_of(thing), GeneratorType) and stage.is_local(thing.__self__):
            raise Refusal("this generator cannot take a value from a callback; make it outside the compiled function")
        if isinstance(thing, BuiltinMethodType) and stage.is_local(
            stage.escapes.hosted.get(id(thing.__self__), thing.__self__)
        ):
            return Nested(Rebuilt, (getattr,), (self(thing.__self__), Fixed(thing.__name__)))
        if type(thing) in _DICT_VIEWS and id(thing) not in stage.guards.known:
            view = functools.partial(_view_of, _DICT_VIEWS[type(thing)])
            return Nested(Rebuilt, (view,), (self(stage.allocated(dict(thing.mapping))),))
        pattern = super().__call__(thing)
        if isinstance(pattern, Dynamic):
            if pattern.kind in (Kind.TENSOR, Kind.ARRAY):
                self.tensors.append((len(self.values), thing))
            self.values.append(thing if isinstance(thing, Value) else operand_value(thing, pattern.dtype))
        elif isinstance(thing, HostValue):
            self._note_host(thing)
        elif isinstance(pattern, Fixed) and self._is_own_object(thing):
            return Fixed(OwnCopy(thing))
        elif isinstance(pattern, Fixed) and not is_value(thing) and not (callable(thing) and _is_static(thing)):
            self.outside.append(thing)
        return pattern

    def _is_own_object(self, thing: Any) -> bool:
        """Return whether a library has just made it, and it cannot be taken apart."""
        if id(thing) in self.stage.guards.known or is_value(thing) or is_mscc(type(thing)) or callable(thing):
            return False
        return type(thing).__module__.lstrip("_").startswith(("hashlib", "numpy", "scipy"))

    def _parameter(self, parameter: Parameter) -> Pattern:
        remake = functools.partial(_as_parameter, parameter.name, parameter.requires_grad)
        self.tensors.append((len(self.values), parameter))
        self.values.append(value := self.stage.read(parameter))
        return Nested(Rebuilt, (remake,), (Dynamic(Kind.TENSOR, value.dtype, value.shape),))

    def _note_host(self, host: HostValue) -> None:
        region = self.stage.allocation_region(host)
        is_in_recursion = region is not None and any(each.repeats for each in self.stage.regions[: region.depth + 1])
        if is_in_recursion and host.recursive_calls != self.stage.recursive_calls:
            raise Refusal(
                "what a Python callback computed cannot be kept across a run-time recursion; make it a tensor or a "
                "number first"
            )
        self.hosts.append(host)


class CallbackMarshaller(Marshaller):
    """This marshals a callback's arguments. A Parameter stays one, and with `keeps_parameters` it stays itself."""

    def __init__(self, stage: Stage, *, keeps_parameters: bool) -> None:
        super().__init__(stage)
        self.copies = Copies()
        self._keeps_parameters = keeps_parameters

    def __call__(self, thing: Any) -> Pattern:
        stage = self.stage
        if isinstance(thing, Parameter) and self._keeps_parameters and not stage.is_local(thing):
            self.outside.append(thing)
            return Fixed(thing)
        if isinstance(thing, Parameter):
            return self._parameter(thing)
        if isinstance(thing, Detached):
            return with_traits(super().__call__(thing.tensor), Traits(is_detached=True))
        pattern = super().__call__(thing)
        if type(thing) is Tensor:
            return with_traits(pattern, thing._traits._replace(is_detached=False))  # Its writes are passed back.
        is_mutable = isinstance(thing, CONTAINERS) or (is_plain_object(thing) and not isinstance(thing, _NOT_COPIED))
        if not (is_mutable and stage.is_local(thing)) or id(thing) in stage.escapes.hosted or isinstance(thing, Items):
            return pattern
        return Nested(Rebuilt, (functools.partial(self.copies.made, self.copies.position_of(thing)),), (pattern,))


def with_traits(pattern: Pattern, traits: Traits) -> Pattern:
    """Return the pattern of a tensor that has these traits outside compiled code."""

    def given(tensor: Tensor) -> Tensor:
        tensor._traits = traits
        return tensor

    return pattern if traits == PLAIN else Nested(Rebuilt, (given,), (pattern,))


def _as_parameter(name: str, requires_grad: bool, tensor: Tensor) -> Parameter:
    if current.trace is not EAGER:
        return Parameter(tensor, name, requires_grad)
    parameter = Parameter.__new__(Parameter)
    vars(parameter).update(_data=tensor._concrete(), name=name, requires_grad=requires_grad)
    return parameter


def _empty_cells(function: FunctionType) -> tuple[CellType, ...]:
    return tuple(CellType() for _ in function.__closure__ or ())


def _is_static(function: Any) -> bool:
    """Return whether it is a library's function or class, which holds nothing of the user's."""
    return owner_of(function) is None and not is_python_class(type(function)) and is_pure(function)


def _has_parts(cell: Any) -> bool:
    return bool(vars(cell).get("_held") or vars(cell).get("_cells"))


def user_iterator(thing: Any) -> bool:
    return is_python_code(class_member(type(thing), "__next__"))


@dataclass
class Kept:
    """This stands for a Parameter that must leave as itself, and not as its present contents."""

    parameter: Parameter


@dataclass
class Input:
    """This stands for an argument or a captured tensor that must leave as itself. `lookup` may fall back on a copy."""

    tensor: Tensor
    lookup: Callable[[Tensor], Tensor]


@dataclass
class Detached:
    """This stands for a view that leaves as a copy, to which a write would be lost."""

    tensor: Tensor


def keeping_parameters(stage: Stage, stored: Any) -> Any:
    """Return what is left in an outside variable, with its Parameters marked."""

    def keep(thing: Any) -> Any:
        return Kept(thing) if isinstance(thing, Parameter) and not stage.is_local(thing) else thing

    return replaced(stored, keep, MAX_NESTING)


def marshal(stage: Stage, thing: Any) -> tuple[Pattern, list[Value]]:
    """Return the pattern of `thing`, and the values to send."""
    describe = Marshaller(stage)
    return describe(thing), describe.values


def unmarshal(pattern: Pattern, arrays: Sequence[Array]) -> Any:
    """Rebuild at run time what `marshal` took apart."""
    return unpack(pattern, (Value(TensorType.of(array), data=array) for array in arrays))
