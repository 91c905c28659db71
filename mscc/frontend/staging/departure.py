"""How staged objects leave compiled code for Python: as results, as what is printed, or as a callback's arguments."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from mscc.frontend.parameter import Parameter
from mscc.frontend.promotion import operand_value
from mscc.frontend.staging.objects import Choice, Refusal, Unusable
from mscc.frontend.staging.packing import OwnCopy, Rebuilt, unpack
from mscc.frontend.staging.patterns import Describer, Dynamic, Either, Fixed, Nested, Parts, Pattern, parts_of
from mscc.frontend.staging.sequences import Indexed
from mscc.frontend.staging.slots import CellSlot
from mscc.frontend.staging.stage import Stage
from mscc.frontend.tensor import wrap
from mscc.ir import TensorType, Value
from mscc.ir.dtypes import Array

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
    """What `map`, `zip` or a generator gave: an iterator as in Python, and a tuple as in MindSpore's graph mode."""

    _taken = 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self[self._taken :])

    def __next__(self) -> Any:
        if self._taken == len(self):
            raise StopIteration
        self._taken += 1
        return self[self._taken - 1]


class Departure(Describer):
    """Collects the values of each pattern that it gives."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, None)
        self.values: list[Value] = []

    def parts(self, thing: Any) -> Parts | None:
        if isinstance(thing, FunctionType):
            variables = [CellSlot(cell).get() for cell in thing.__closure__ or ()]
            keywords = self.stage.born(dict(thing.__kwdefaults__ or {}))
            return Rebuilt, (functools.partial(_closure_like, thing),), [thing.__defaults__, keywords, *variables]
        if isinstance(thing, functools.partial):
            parts = [thing.func, thing.args, self.stage.born(dict(thing.keywords))]
            return Rebuilt, (lambda function, args, keywords: functools.partial(function, *args, **keywords),), parts
        if isinstance(thing, Iterator | Indexed):
            if isinstance(thing, Indexed) and thing.length is None:
                raise Refusal("an iterator without end cannot leave compiled code; make it outside")
            return Rebuilt, (_Yielded if isinstance(thing, Iterator) else tuple,), [self.stage.born(list(thing))]
        return parts_of(thing)

    def __call__(self, thing: Any) -> Pattern:
        stage = self.stage
        thing = stage.hosted.get(id(thing), thing)
        if isinstance(thing, np.ndarray | set | bytearray) and stage.is_local(thing):
            return Fixed(OwnCopy(thing))
        if isinstance(thing, Parameter) and stage.is_local(thing):
            remake = functools.partial(Parameter, name=thing.name, requires_grad=thing.requires_grad)
            return Nested(Rebuilt, (remake,), (self(wrap(stage.read(thing))),))
        if isinstance(thing, Unusable):
            raise Refusal(thing.reason)
        if isinstance(thing, Choice):
            self.values.append(thing.tag)
            return Either(tuple(map(self, thing.options)))
        if isinstance(thing, MethodType) and stage.is_local(thing.__self__):
            return Nested(Rebuilt, (MethodType,), (self(thing.__func__), self(thing.__self__)))
        if type(thing) in _DICT_VIEWS:
            view = functools.partial(_view_of, _DICT_VIEWS[type(thing)])
            return Nested(Rebuilt, (view,), (self(stage.born(dict(thing.mapping))),))
        pattern = super().__call__(thing)
        if isinstance(pattern, Dynamic):
            self.values.append(thing if isinstance(thing, Value) else operand_value(thing, pattern.dtype))
        return pattern


def freeze(stage: Stage, thing: Any) -> tuple[Pattern, list[Value]]:
    """The pattern of `thing`, and the values to send."""
    describe = Departure(stage)
    return describe(thing), describe.values


def thaw(pattern: Pattern, arrays: Sequence[Array]) -> Any:
    """The other half of `freeze`, at run time."""
    return unpack(pattern, (Value(TensorType.of(array), data=array) for array in arrays))
