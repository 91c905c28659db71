"""Python's object protocols on staged values: attributes, items, operators and iteration."""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sized
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Value
from mscc.ir.dtypes import bool_, int64
from mscc.staging.callbacks.messages import formatted, join_text
from mscc.staging.callbacks.results import from_host, host_length, host_number, number_from_host, operand_from_host
from mscc.staging.errors import CannotRoll, Refusal, mark_deliberate, refusal_at
from mscc.staging.interpreter.attributes import get_attribute
from mscc.staging.interpreter.native_calls import Operations, flag_of, negated, python_type, user_method
from mscc.staging.objects.nesting import contained
from mscc.staging.objects.patterns import number_type
from mscc.staging.objects.slots import CONTAINERS, Slot
from mscc.staging.objects.stand_ins import UNBOUND, Choice, HostValue, Rows, StandIn, Text, Undecided, unhosted
from mscc.staging.state.constant_evaluation import evaluate_early
from mscc.staging.values.lists import RunTimeList, has_rows, row_pattern
from mscc.tensors.indexing import checked_index
from mscc.tensors.parameter import Parameter
from mscc.tensors.shapes import as_dim, is_nonnegative
from mscc.tensors.tensor import Number, Tensor, as_number
from mscc.tensors.trace import NeedsRunTime, Watched

_MISSING_KEY = "a number that is known only at run time"
_INTS = (bool, int)
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


class Protocols(Operations):
    def bound(self, thing: Any, error: Callable[[], Exception]) -> Any:
        """`thing`, on the paths where it has a value. The others raise."""

        def check(option: Any) -> Any:
            if option is UNBOUND:
                raise error()
            return option

        may_lack = isinstance(thing, Choice) and any(option is UNBOUND for option in thing.options)
        return self.specialize([thing], check) if may_lack else check(thing)

    def store(self, slot: Slot, value: Any, label: str) -> None:
        stage = self.stage
        if not stage.is_local(slot.holder):
            if slot.get() is unhosted(value) and not (slot.is_inherited() and stage.allows_callbacks):
                stage.guards.add(slot, label, is_watched=isinstance(slot.holder, Watched))
                return
            reason = f"`{label}` lies outside the compiled function and is assigned to"
            if stage.allows_callbacks or (self.frames and self.frame.inlining):
                stage.note_outside_store(reason)
            else:
                stage.stores_to_undo.setdefault(slot, (reason, stage.builder.location))
            if stage.region is not stage.root:
                stage.guards.add(slot, label)  # A path that skips this store keeps the old value.
            stage.note_hiding(slot)
        stage.require_changeable(slot.holder)
        stage.store(slot, value)

    # Attributes.

    def attribute(self, thing: Any, name: str) -> Any:
        # A list's methods are looked up without a split, since appending needs none.
        if type(thing) is list:
            return get_attribute(self, thing, name)
        return self.specialize([thing], lambda option: get_attribute(self, option, name))

    # Items.

    def item(self, container: Any, index: Any) -> Any:
        return self.specialize([container, index], self._item)

    def _item(self, container: Any, index: Any) -> Any:
        if container is None:
            raise mark_deliberate(TypeError("'NoneType' object is not subscriptable"))
        if method := user_method(container, "__getitem__"):
            return self.call(method, (container, index))
        if isinstance(container, Tensor):
            return self.native(Tensor.__getitem__, (container, index))
        if isinstance(container, list | tuple | Watched) and isinstance(index, HostValue):
            return self.specialize([from_host(self.stage, index)], lambda at: self.plain_item(container, at))
        return self.plain_item(container, index)

    def plain_item(self, container: Any, index: Any) -> Any:
        """What the built-in containers' own `__getitem__` does."""
        self.guard_contents(container)
        if has_rows(container):
            return RunTimeList(self.stage, container)[index]
        if type(container) is dict and isinstance(index, Number):
            return self.item(container, self.key_in(container, index))
        if (
            isinstance(container, list | tuple | Watched)
            and isinstance(index, Tensor)
            and not isinstance(at := as_dim(index), int)
        ):
            return self._item_at_run_time(list(self.iterate(container)), p.dim_value(at))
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
                    else self.made(found)
                )
            except NeedsRunTime:
                pass
            except LookupError as error:
                raise mark_deliberate(error) from None
        return self.native(operator.getitem, (container, index), reason="a container is indexed by a run-time value")

    def _missing(self, table: dict[Any, Any], key: Any) -> Any:
        if method := user_method(table, "__missing__"):
            return self.call(method, (table, key))
        if isinstance(table, defaultdict) and table.default_factory is not None:
            self.set_item(table, key, made := self.call(table.default_factory))
            return made
        if hasattr(type(table), "__missing__"):
            return table.__missing__(key)  # type: ignore[attr-defined]
        raise KeyError(key)

    def key_in(self, table: dict[Any, Any], number: Number) -> Choice:
        """The key that equals a run-time number, or one that the table lacks."""
        if self.stage.is_speculating:
            raise CannotRoll
        keys = [key for key in table if isinstance(key, int | float)]
        tag = p.scalar(len(keys), int64)
        for position, key in enumerate(keys):
            tag = p.select(self.stage.read(self.binary("eq", number, key)), p.scalar(position, int64), tag)
        return Choice(tag, [*keys, _MISSING_KEY], self.stage.builder.location)

    def _item_at_run_time(self, items: list[Any], index: Value) -> Any:
        are_numbers = all(
            type(item) in (bool, int, float) and type(item) is type(items[0]) and number_type(item) for item in items
        )
        if self.stage.is_speculating and not are_numbers:
            raise CannotRoll
        if items and (
            are_numbers
            or (all(isinstance(item, Tensor) for item in items) and len(items) > 4 and row_pattern(self.stage, items))
        ):
            return RunTimeList(self.stage, items)[as_number(index)]
        if not items:
            raise IndexError("list index out of range")
        return Choice(checked_index(index, len(items)), items, self.stage.builder.location)

    def set_item(self, container: Any, index: Any, value: Any) -> None:
        """UNBOUND deletes it."""
        self.specialize([container, index], lambda holder, key: self._set_item(holder, key, value))

    def _set_item(self, container: Any, index: Any, value: Any) -> None:
        name, args = ("delitem", (container, index)) if value is UNBOUND else ("setitem", (container, index, value))
        if method := user_method(container, f"__{name}__"):
            self.call(method, args)
        elif isinstance(container, HostValue):
            self.at_run_time(getattr(operator, name), args, {}, is_effect=True)
        elif isinstance(container, np.void):  # A record is a view of its array, and no journal would see the write.
            if id(container.base) in self.stage.guards.known:
                self.stage.host(container.base)
            raise Refusal("a record of an array cannot be changed; write `array[field][index] = value`")
        elif isinstance(container, Tensor):
            self.native(getattr(Tensor, f"__{name}__"), args)
        elif isinstance(container, list) and isinstance(index, Tensor) and not isinstance(at := as_dim(index), int):
            if self.stage.is_speculating:
                raise CannotRoll
            self.materialize(container)
            positions = Choice(checked_index(p.dim_value(at), len(container)), list(range(len(container))), None)
            self.set_item(container, positions, value)
        elif isinstance(container, list | dict):
            if not self.is_known(index):
                self.move_to_host(container, "a container is given a key that is known only at run time")
                self.at_run_time(getattr(operator, name), args, {})
                return
            self.materialize(container)
            self.mutate(container, lambda: getattr(operator, name)(*args))
        else:
            if isinstance(container, CONTAINERS) and not isinstance(container, deque) and self._is_run_time(args[1:]):
                self.move_to_host(container, "an array is given a run-time value")
            self.native(getattr(operator, name), args)

    def is_known(self, key: Any) -> bool:
        """Whether it can be a key at compile time."""
        for part in contained(key):
            if isinstance(part, HostValue | Text):
                return False
            if user_method(part, "__hash__") and not self.can_show(part):
                return False
            if isinstance(part, Number) and evaluate_early(self.stage.read(part), self.stage.rolled_loops) is None:
                return False
        return True

    def _is_run_time(self, things: Any) -> bool:
        return any(
            isinstance(thing, HostValue) or (isinstance(thing, Tensor) and self.stage.read(thing).data is None)
            for thing in contained(things, 3)
        )

    def materialize(self, container: Any) -> None:
        """Gives a list its real items, before a change that depends on their positions."""
        self.guard_contents(container)
        if has_rows(container):
            try:
                items = list(RunTimeList(self.stage, container))
            except NeedsRunTime:
                raise Refusal(
                    "the length of this list is known only at run time, so it can only be appended to and read"
                ) from None
            self.changing([container], lambda: container.__setitem__(slice(None), items))

    def mutate(self, container: Any, action: Callable[[], Any]) -> Any:
        if not self.stage.is_local(container):
            self.note_outside_change(container)
        return self.changing([container], action)

    # Operators.

    def binary(self, name: str, left: Any, right: Any, *, in_place: bool = False) -> Any:
        """`name` is that of the function in `operator`, without underscores."""
        return self.specialize([left, right], lambda a, b: self._binary(name, a, b, in_place))

    def _binary(self, name: str, left: Any, right: Any, in_place: bool) -> Any:
        reflected = _REFLECTED.get(name, f"r{name}")
        attempts = [(left, f"i{name}", right)] * in_place + [(left, name, right), (right, reflected, left)]
        for own, special, other in attempts:
            method = user_method(own, f"__{special}__")
            if method and (result := self.call(method, (own, other))) is not NotImplemented:
                return result
        function = getattr(operator, f"__{'i' * in_place}{name}__")
        if isinstance(left, str) and name == "mod":
            return self._percent(left, right)
        if name == "add" and all(isinstance(side, str | Text) for side in (left, right)):
            return join_text([left, right])
        if name == "add" and isinstance(left, list) and in_place:
            self.call(left.extend, (right,))
            return left
        if name == "add" and isinstance(left, list | tuple) and isinstance(right, list | tuple):
            self.guard_contents(left)
            self.guard_contents(right)
            return self.made(function(left, right))
        if name == "pow" and python_type(right) is int and isinstance(right, Number) and python_type(left) in _INTS:
            return self._int_power(left, right)
        host, other = (left, right) if isinstance(left, HostValue) else (right, left)
        if isinstance(host, HostValue) and isinstance(other, Tensor):
            brought = (number_from_host if isinstance(other, Number) else operand_from_host)(self.stage, host)

            def apply(thing: Any) -> Any:
                operands = (thing, other) if host is left else (other, thing)
                if thing is host:
                    return self.at_run_time(function, operands, {})
                return self._binary(name, operands[0], operands[1], in_place)

            return self.specialize([brought], apply)
        if in_place and isinstance(left, CONTAINERS) and isinstance(right, HostValue):
            self.move_to_host(left, "a container is changed by a value that is known only at run time")
            return self.at_run_time(function, (left, right), {})
        if in_place and isinstance(left, CONTAINERS) and not isinstance(right, Tensor):
            return self.mutate(left, lambda: self.native(function, (left, right)))
        result = self.native(
            function if not isinstance(right, Tensor) or isinstance(left, Tensor) else getattr(operator, f"__{name}__"),
            (left, right),
        )
        if in_place and type(left) is Tensor and self.stage.is_local(left):
            self._update_parameters_behind(left, result)
        return result

    def _percent(self, template: str, values: Any) -> Any:
        has_stand_ins = any(isinstance(each, StandIn) for each in contained(values))
        is_safe = has_stand_ins or self.can_show(values)
        if is_safe and not has_stand_ins:
            try:
                return formatted(self.stage, lambda: template % values)
            except TypeError:
                # `%d` finds no `int` in a run-time number.
                if not any(isinstance(each, Tensor) for each in contained(values)):
                    raise
        return self.specialize(
            [values], lambda each: self.at_run_time(operator.mod, (template, each), {}, is_effect=not is_safe), 2
        )

    def _int_power(self, base: Any, exponent: Number) -> Any:
        """It is a float if the exponent is negative."""
        is_negative = not is_nonnegative(as_dim(exponent)) and self.truth(exponent < 0)
        return self.branch(
            is_negative,
            lambda: self.native(operator.pow, (self.call(float, (base,)), exponent)),
            lambda: self.native(operator.pow, (base, exponent)),
        )

    def _update_parameters_behind(self, tensor: Tensor, result: Tensor) -> None:
        """`w += 1` rebinds a plain tensor, but changes a Parameter; `w` may be either, depending on a branch."""
        stage = self.stage
        aliases = stage.aliases(tensor)
        parameters = (
            {id(each.proxy) for each in stage.captures.values() if isinstance(each.tensor, Parameter)}
            if aliases
            else ()
        )
        for other, condition in aliases:
            if id(other) in parameters and other._type == result._type:
                new = stage.read(result)
                stage.rename(other, p.select(p.broadcast_to(condition, new.shape), new, stage.read(other)))
                stage.link(result, other, condition)

    def unary(self, name: str, operand: Any) -> Any:
        def apply(thing: Any) -> Any:
            method = user_method(thing, f"__{name}__")
            return self.call(method, (thing,)) if method else self.native(getattr(operator, name), (thing,))

        return self.specialize([operand], apply)

    def is_same(self, left: Any, right: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            a, b = unhosted(a), unhosted(b)
            if isinstance(a, HostValue) or isinstance(b, HostValue):
                return host_number(self.stage, self.at_run_time(operator.is_, (a, b), {}), bool_, bool)
            if any(isinstance(side, Number) for side in (a, b)):
                kinds = {side.python_type if isinstance(side, Number) else type(side) for side in (a, b)}
                return a == b if len(kinds) == 1 and float not in kinds else a is b
            if isinstance(a, Tensor) and isinstance(b, Tensor) and a is not b:
                self.stage.compares_identity = True
                a, b = self.stage.own(a), self.stage.own(b)
                return next((as_number(when) for other, when in self.stage.aliases(a) if other is b), a is b)
            return a is b

        return self.specialize([left, right], apply)

    def contains(self, container: Any, item: Any) -> Any:
        def apply(container: Any, item: Any) -> Any:
            if method := user_method(container, "__contains__"):
                return flag_of(self.truth(self.call(method, (container, item))))
            if isinstance(container, HostValue):
                return host_number(self.stage, self.at_run_time(operator.contains, (container, item), {}), bool_, bool)
            if isinstance(container, Tensor):
                matches = self.stage.read(self.binary("eq", container, item))
                return as_number(p.reduce_any(matches, axes=tuple(range(matches.rank))))
            if isinstance(container, range) and isinstance(item, Number) and container:
                offset = self.binary("sub", item, min(container[0], container[-1]))
                return (offset >= 0) & (offset <= abs(container[-1] - container[0])) & (offset % container.step == 0)
            self.guard_contents(container)
            is_searched = isinstance(container, list | tuple) or (
                isinstance(item, Number) and isinstance(container, dict | set | frozenset | range)
            )
            if is_searched and any(isinstance(each, Tensor) for each in contained((tuple(container), item), 2)):
                return self.first_true(
                    (each is item or self.binary("eq", each, item) for each in self.iterate(container)), True
                )
            if isinstance(container, dict) and self.is_known(item):
                return item in container
            return self.native(operator.contains, (container, item))

        return self.specialize([container, item], apply)

    def first_true(self, things: Iterator[Any], wanted: bool) -> Any:
        """Whether any of them has the truth `wanted`."""
        found: bool | Value = False
        for thing in things:
            matches = self.truth(thing) if wanted else negated(self.truth(thing))
            if matches is True:
                return True
            if isinstance(matches, Value):
                found = p.logical_or(found, matches) if isinstance(found, Value) else matches
        return flag_of(found)

    # Iteration.

    def for_each(self, iterable: Any, action: Callable[[Any], Any]) -> None:
        """As a `for` loop would, rolled or not."""
        raise NotImplementedError

    def feed_each(self, iterable: Any, consume: Callable[[Any], Any]) -> None:
        """The same, with a `break` once `consume` gives True."""
        raise NotImplementedError

    def iterate(self, iterable: Any, *, takes_all: bool = False) -> Iterator[Any]:
        """The items, one by one, at compile time. With `takes_all`, the caller goes on to the end at once."""
        iterator = self.iterator_of(iterable)
        return self._host_items(iterator, takes_all) if isinstance(iterator, HostValue) else iterator

    def iterator_of(self, iterable: Any) -> Iterator[Any] | HostValue:
        """The same, or else what a callback must iterate over."""
        stage = self.stage
        iterable = self.iterable_of(iterable)
        if method := user_method(iterable, "__iter__"):
            iterable = self.iterable_of(self.call(method, (iterable,)))
        if method := user_method(iterable, "__next__"):
            return self._until(StopIteration, lambda _: self.call(method, (iterable,)))
        if (method := user_method(iterable, "__getitem__")) and not hasattr(type(iterable), "__iter__"):
            return self._until(IndexError, lambda position: self.call(method, (iterable, position)))
        if isinstance(iterable, HostValue):
            return iterable
        if isinstance(iterable, Iterator):
            self.require_own(iterable)
        elif isinstance(iterable, Watched):
            stage.guards.everything_in(iterable)
        self.guard_contents(iterable)
        if has_rows(iterable):
            return iter(RunTimeList(stage, iterable))
        return map(self._item_of_container, iterable)

    def iterable_of(self, thing: Any) -> Any:
        """An iterator from outside is advanced by callbacks, whatever it is written in."""
        thing = self.stage.stand_in(thing)
        if id(thing) in self.stage.guards.known and user_method(thing, "__next__"):
            self.stage.host(thing)
        return thing

    def _host_items(self, iterable: HostValue, takes_all: bool) -> Iterator[Any]:
        location = self.stage.builder.location

        def all_items(thing: Any) -> list[Any]:
            if not (takes_all or isinstance(thing, Sized)):
                raise refusal_at(
                    location,
                    "only Python can advance this iterator, and this use of it would have to take all its items at "
                    "once; make it a list, or walk it in a plain `for` whose body keeps only tensors and numbers",
                )
            return list(thing)

        items = self.at_run_time(all_items, (iterable,), {}, "only Python can iterate over this", iterates=True)
        return (self.at_run_time(operator.getitem, (items, at), {}) for at in range(host_length(self.stage, items)))

    def _item_of_container(self, item: Any) -> Any:
        if isinstance(item, Rows | Undecided):
            raise Refusal("a run-time condition changes the length of the container that this loop walks; walk a copy")
        return self.stage.stand_in(self.made(item))

    def _until(self, end: type[Exception], item: Callable[[int], Any]) -> Iterator[Any]:
        position = 0
        while True:
            ops = self.stage.region.block.ops
            start = len(ops)
            try:
                thing = item(position)
            except end:
                return
            if any(op.operator is p.fail and op.attrs["action"].error is end for op in Block(ops=ops[start:]).walk()):
                raise Refusal("a run-time condition ends this iterator; write it as a generator, or as a `while` loop")
            yield thing
            position += 1
