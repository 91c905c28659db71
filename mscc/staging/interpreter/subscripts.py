"""Subscripts read, assign and delete items, at keys that are known now or only at run time."""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import int64
from mscc.staging.callbacks.results import from_host
from mscc.staging.errors import CannotRoll, Refusal, mark_deliberate
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.objects.nesting import contained
from mscc.staging.objects.patterns import number_type
from mscc.staging.objects.slots import CONTAINERS
from mscc.staging.objects.stand_ins import UNBOUND, Choice, HostValue, Rows, StandIn, Text
from mscc.staging.state.constant_evaluation import evaluate_early
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import RunTimeList, has_rows, row_pattern
from mscc.tensors.indexing import checked_index
from mscc.tensors.ndarrays import StagedArray, StagedScalar
from mscc.tensors.shapes import as_dim
from mscc.tensors.tensor import Number, Tensor, as_number
from mscc.tensors.trace import NeedsRunTime, Watched

if TYPE_CHECKING:
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.formatting import Formatting
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.operators import Operators
    from mscc.staging.interpreter.paths import Paths

_MISSING_KEY = "a number that is known only at run time"


class Subscripts:
    stage: Stage
    calls: Calls
    fallback: Fallback
    formatting: Formatting
    heap: Heap
    iteration: Iteration
    native: NativeCalls
    operators: Operators
    paths: Paths

    def get(self, container: Any, index: Any) -> Any:
        return self.paths.specialize([container, index], self._get)

    def _get(self, container: Any, index: Any) -> Any:
        if container is None:
            raise mark_deliberate(TypeError("'NoneType' object is not subscriptable"))
        if method := user_method(container, "__getitem__"):
            return self.calls.call(method, (container, index))
        if isinstance(container, StagedArray):
            return self.native.call(operator.getitem, (container, index))
        if isinstance(container, Tensor):
            return self.native.call(Tensor.__getitem__, (container, index))
        if isinstance(container, list | tuple | Watched) and isinstance(index, HostValue):
            return self.paths.specialize([from_host(self.stage, index)], lambda at: self.plain_get(container, at))
        return self.plain_get(container, index)

    def plain_get(self, container: Any, index: Any) -> Any:
        """Do what the built-in containers' own `__getitem__` does."""
        self.heap.guard_contents(container)
        if has_rows(container):
            return RunTimeList(self.stage, container)[index]
        if type(container) is dict and isinstance(index, Number | StagedScalar):
            return self.get(container, self.key_in(container, index))
        if (
            isinstance(container, list | tuple | Watched)
            and isinstance(index, Tensor)
            and not isinstance(at := as_dim(index), int)
        ):
            return self._item_at_run_time(list(self.iteration.iterate(container)), p.dim_value(at))
        is_known = (
            self.is_known(index)
            if isinstance(container, dict)
            else not any(isinstance(x, StandIn) for x in contained(index))
        )
        if isinstance(container, list | tuple | dict) and is_known:
            try:
                if isinstance(container, dict) and not dict.__contains__(container, index):
                    return self._missing(container, index)
                base: Any = next(base for base in (list, tuple, dict) if isinstance(container, base))
                found = base.__getitem__(container, index)
                return (
                    self.stage.allocated(found)
                    if isinstance(index, slice) and isinstance(found, list)
                    else self.heap.track_result(found)
                )
            except NeedsRunTime:
                pass
            except LookupError as error:
                raise mark_deliberate(error) from None
        reason = "a container is indexed by a run-time value"
        if is_known and not isinstance(container, list | tuple | dict):
            reason = "this indexes an array that Python holds, such as a global one with state (a Parameter compiles)"
        return self.native.call(operator.getitem, (container, index), reason=reason)

    def _missing(self, table: dict[Any, Any], key: Any) -> Any:
        if method := user_method(table, "__missing__"):
            return self.calls.call(method, (table, key))
        if isinstance(table, defaultdict) and table.default_factory is not None:
            self.set(table, key, made := self.calls.call(table.default_factory))
            return made
        if hasattr(type(table), "__missing__"):
            return table.__missing__(key)  # type: ignore[attr-defined]
        raise KeyError(key)

    def key_in(self, table: dict[Any, Any], number: Tensor) -> Choice:
        """Return the key that equals a run-time number, or one that the table lacks."""
        if self.stage.rolling.is_speculating:
            raise CannotRoll
        keys = [key for key in table if isinstance(key, int | float | np.integer | np.floating | np.bool_)]
        tag = p.scalar(len(keys), int64)
        for position, key in enumerate(keys):
            tag = p.select(self.stage.read(self.operators.binary("eq", number, key)), p.scalar(position, int64), tag)
        return Choice(tag, [*keys, _MISSING_KEY], self.stage.builder.location)

    def _item_at_run_time(self, items: list[Any], index: Value) -> Any:
        are_numbers = all(
            type(item) in (bool, int, float) and type(item) is type(items[0]) and number_type(item) for item in items
        )
        if self.stage.rolling.is_speculating and not are_numbers:
            raise CannotRoll
        if items and (
            are_numbers
            or (all(isinstance(item, Tensor) for item in items) and len(items) > 4 and row_pattern(self.stage, items))
        ):
            return RunTimeList(self.stage, items)[as_number(index)]
        if not items:
            raise IndexError("list index out of range")
        return Choice(checked_index(index, len(items)), items, self.stage.builder.location)

    def set(self, container: Any, index: Any, value: Any) -> None:
        """Assign to the item, or delete it if the value is UNBOUND."""
        self.paths.specialize([container, index], lambda holder, key: self._set(holder, key, value))

    def _set(self, container: Any, index: Any, value: Any) -> None:
        name, args = ("delitem", (container, index)) if value is UNBOUND else ("setitem", (container, index, value))
        if method := user_method(container, f"__{name}__"):
            self.calls.call(method, args)
        elif isinstance(container, HostValue):
            self.fallback.at_run_time(getattr(operator, name), args, {}, is_effect=True)
        elif isinstance(container, np.void):  # A record is a view of its array, and no journal would see the write.
            if id(container.base) in self.stage.guards.known:
                self.stage.host(container.base)
            raise Refusal("a record of an array cannot be changed; write `array[field][index] = value`")
        elif isinstance(container, StagedArray):
            self.native.call(getattr(operator, name), args)
        elif isinstance(container, Tensor):
            self.native.call(getattr(Tensor, f"__{name}__"), args)
        elif (rows := self._replaced_rows(container, index, value)) is not None:
            self.heap.mutate(container, lambda: list.__setitem__(container, slice(None), [rows]))
        elif isinstance(container, list) and isinstance(index, Tensor) and not isinstance(at := as_dim(index), int):
            if self.stage.rolling.is_speculating:
                raise CannotRoll
            self.heap.materialize(container)
            positions = Choice(checked_index(p.dim_value(at), len(container)), list(range(len(container))), None)
            self.set(container, positions, value)
        elif isinstance(container, list | dict):
            if not self.is_known(index):
                self.fallback.move_to_host(container, "a container is given a key that is known only at run time")
                self.fallback.at_run_time(getattr(operator, name), args, {})
                return
            self.heap.materialize(container)
            self.heap.mutate(container, lambda: getattr(operator, name)(*args))
        else:
            if (
                isinstance(container, CONTAINERS)
                and not isinstance(container, deque)
                and self.fallback.has_run_time_values(args[1:])
            ):
                if isinstance(container, np.ndarray) and not any(isinstance(x, HostValue) for x in contained(args)):
                    self.stage.arrays.restage(container)
                self.fallback.move_to_host(container, "an array is given a run-time value")
            self.native.call(getattr(operator, name), args)

    def _replaced_rows(self, container: Any, index: Any, value: Any) -> Rows | None:
        """Return the new contents of a list of run-time length, after an assignment to one of its items."""
        if value is UNBOUND or not (isinstance(container, list) and isinstance(index, int | Tensor)):
            return None
        if not has_rows(container) or isinstance((items := RunTimeList(self.stage, container)).count, int):
            return None
        self.heap.guard_contents(container)
        return items.with_item(index, value)

    def is_known(self, key: Any) -> bool:
        """Return whether it can be a key at compile time."""
        for part in contained(key):
            if isinstance(part, HostValue | StagedScalar | Text):
                return False
            if user_method(part, "__hash__") and not self.formatting.can_show(part):
                return False
            if isinstance(part, Number) and evaluate_early(self.stage.read(part), self.stage.rolling.loops) is None:
                return False
        return True
