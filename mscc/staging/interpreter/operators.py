"""Python's unary, binary, identity and membership operators apply to staged values here."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mscc import primitives as p
from mscc.ir.dtypes import bool_
from mscc.staging.callbacks.messages import formatted, join_text
from mscc.staging.callbacks.results import host_number, number_from_host, operand_from_host
from mscc.staging.interpreter.introspection import python_type, user_method
from mscc.staging.interpreter.paths import flag_of, negated
from mscc.staging.objects.nesting import MAX_NESTING, contained
from mscc.staging.objects.slots import CONTAINERS
from mscc.staging.objects.stand_ins import Choice, HostValue, StandIn, Text, unhosted
from mscc.staging.state.frames import new_variable
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import has_rows
from mscc.tensors.mutation import if_same
from mscc.tensors.ndarrays import StagedArray, StagedScalar, beside_tensor
from mscc.tensors.parameter import Parameter
from mscc.tensors.shapes import as_dim, is_nonnegative
from mscc.tensors.tensor import Number, Tensor, as_number

if TYPE_CHECKING:
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.formatting import Formatting
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.loop_statements import LoopStatements
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.numpy_calls import NumpyCalls
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.subscripts import Subscripts

_INTS = (bool, int)
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _has_run_time_items(things: Any) -> bool:
    return any(isinstance(each, Tensor | Choice) for each in contained(things, MAX_NESTING))


def _are_run_time_sequences(left: Any, right: Any) -> bool:
    are_alike = any(isinstance(left, kind) and isinstance(right, kind) for kind in (tuple, list))
    return are_alike and not (has_rows(left) or has_rows(right)) and _has_run_time_items((left, right))


def _is_scalar(thing: Any) -> bool:
    return not thing.ndim if isinstance(thing, Tensor) else isinstance(thing, int | float)


class Operators:
    stage: Stage
    calls: Calls
    fallback: Fallback
    formatting: Formatting
    heap: Heap
    iteration: Iteration
    loops: LoopStatements
    native: NativeCalls
    numpy: NumpyCalls
    paths: Paths
    subscripts: Subscripts

    def binary(self, name: str, left: Any, right: Any, *, in_place: bool = False) -> Any:
        """Apply the function of `operator` that has this name, without underscores."""
        return self.paths.specialize([left, right], lambda a, b: self._binary(name, a, b, in_place))

    def _binary(self, name: str, left: Any, right: Any, in_place: bool) -> Any:
        reflected = _REFLECTED.get(name, f"r{name}")
        attempts = [(left, name, right), (right, reflected, left)]
        if in_place:
            attempts.insert(0, (left, f"i{name}", right))
        for own, special, other in attempts:
            method = user_method(own, f"__{special}__")
            if method and (result := self.calls.call(method, (own, other))) is not NotImplemented:
                return result
        function = getattr(operator, f"__i{name}__" if in_place else f"__{name}__")
        if name in _REFLECTED and _are_run_time_sequences(left, right):
            return self._compare_sequences(name, left, right)
        if isinstance(left, str) and name == "mod":
            return self._percent(left, right)
        if name == "add" and all(isinstance(side, str | Text) for side in (left, right)):
            return join_text([left, right])
        if name == "add" and isinstance(left, list) and in_place:
            self.calls.call(left.extend, (right,))
            return left
        if name == "add" and isinstance(left, list | tuple) and isinstance(right, list | tuple):
            self.heap.guard_contents(left)
            self.heap.guard_contents(right)
            return self.heap.track_result(function(left, right))
        if name == "pow" and python_type(right) is int and isinstance(right, Number) and python_type(left) in _INTS:
            return self._int_power(left, right)
        if self.numpy.is_numpy_operation(left, right):
            result = self.native.call(function, (left, right))
            # A callback changes a copy, whose contents then replace the array's.
            return left if in_place and type(left) is StagedArray else result
        left, right = beside_tensor(left), beside_tensor(right)
        host, other = (left, right) if isinstance(left, HostValue) else (right, left)
        if isinstance(host, HostValue) and isinstance(other, Tensor):
            brought = (number_from_host if isinstance(other, Number) else operand_from_host)(self.stage, host)

            def apply(thing: Any) -> Any:
                operands = (thing, other) if host is left else (other, thing)
                if thing is host:
                    return self.fallback.at_run_time(function, operands, {})
                return self._binary(name, operands[0], operands[1], in_place)

            return self.paths.specialize([brought], apply)
        if in_place and isinstance(left, CONTAINERS) and isinstance(right, HostValue):
            self.fallback.move_to_host(left, "a container is changed by a value that is known only at run time")
            return self.fallback.at_run_time(function, (left, right), {})
        if in_place and isinstance(left, CONTAINERS) and not isinstance(right, Tensor):
            return self.heap.mutate(left, lambda: self.native.call(function, (left, right)))
        result = self.native.call(
            function if not isinstance(right, Tensor) or isinstance(left, Tensor) else getattr(operator, f"__{name}__"),
            (left, right),
        )
        if in_place and type(left) is Tensor and self.stage.is_local(left):
            self._update_parameters_behind(left, result)
        return result

    def _items_equal(self, left: Any, right: Any) -> Any:
        """Compare as a container does, for which an object equals itself even if it is a NaN."""
        return left is right or flag_of(self.paths.truth(self.binary("eq", left, right)))

    def _compare_sequences(self, name: str, left: Sequence[Any], right: Sequence[Any]) -> Any:
        """Compare two tuples or two lists: the first items that differ decide, and otherwise the lengths."""
        self.heap.guard_contents(left)
        self.heap.guard_contents(right)
        is_equality = name in ("eq", "ne")
        if is_equality and len(left) != len(right):
            return name == "ne"
        pairs = list(zip(self.iteration.iterate(left), self.iteration.iterate(right), strict=False))
        if is_equality and all(map(_is_scalar, (*left, *right))):
            # No comparison of numbers can raise, so none needs a branch around it.
            differs = self.paths.first_true((self._items_equal(*pair) for pair in pairs), False)
            return differs if name == "ne" else flag_of(negated(self.paths.truth(differs)))

        def from_position(start: int) -> Any:
            for at in range(start, len(pairs)):
                if (is_equal := self.paths.truth(self._items_equal(*pairs[at]))) is not True:
                    return self.paths.branch(
                        is_equal, functools.partial(from_position, at + 1), functools.partial(decided_at, at)
                    )
            return getattr(operator, name)(len(left), len(right))

        def decided_at(at: int) -> Any:
            return name == "ne" if is_equality else self.binary(name, *pairs[at])

        return from_position(0)

    def _search_rows(self, container: Any, item: Any) -> Any:
        """Stage `item in container` as a loop, for a list whose length is known only at run time."""
        found = new_variable(self.stage, "found", False)

        def look_at(each: Any) -> Any:
            self.stage.store(found, self._items_equal(each, item))
            return found.get()

        self.loops.feed_each(container, look_at)
        return found.get()

    def _percent(self, template: str, values: Any) -> Any:
        has_stand_ins = any(isinstance(each, StandIn) for each in contained(values))
        is_safe = has_stand_ins or self.formatting.can_show(values)
        if is_safe and not has_stand_ins:
            try:
                return formatted(self.stage, lambda: template % values)
            except TypeError:
                # `%d` finds no `int` in a run-time number.
                if not any(isinstance(each, Tensor) for each in contained(values)):
                    raise
        return self.paths.specialize(
            [values],
            lambda each: self.fallback.at_run_time(operator.mod, (template, each), {}, is_effect=not is_safe),
            2,
        )

    def _int_power(self, base: Any, exponent: Number) -> Any:
        """Raise an int to a power, which gives a float if the exponent is negative."""
        is_negative = not is_nonnegative(as_dim(exponent)) and self.paths.truth(exponent < 0)
        return self.paths.branch(
            is_negative,
            lambda: self.native.call(operator.pow, (self.calls.call(float, (base,)), exponent)),
            lambda: self.native.call(operator.pow, (base, exponent)),
        )

    def _update_parameters_behind(self, tensor: Tensor, result: Tensor) -> None:
        """Pass `w += 1` on to each Parameter that `w` may be. On a plain tensor it only rebinds the name."""
        stage = self.stage
        aliases = stage.aliases(tensor)
        parameters = (
            {id(each.proxy) for each in stage.inputs.captures.values() if isinstance(each.tensor, Parameter)}
            if aliases
            else ()
        )
        for other, condition in aliases:
            if id(other) in parameters and result._type in (other._type, tensor._type):
                stage.rename(other, if_same(condition, stage.read(result), stage.read(other)))
                stage.link(result, other, condition)

    def unary(self, name: str, operand: Any) -> Any:
        def apply(thing: Any) -> Any:
            method = user_method(thing, f"__{name}__")
            return self.calls.call(method, (thing,)) if method else self.native.call(getattr(operator, name), (thing,))

        return self.paths.specialize([operand], apply)

    def is_same(self, left: Any, right: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            a, b = unhosted(a), unhosted(b)
            if isinstance(a, HostValue) or isinstance(b, HostValue):
                return host_number(self.stage, self.fallback.at_run_time(operator.is_, (a, b), {}), bool_, bool)
            if any(isinstance(side, Number) for side in (a, b)):
                kinds = {side.python_type if isinstance(side, Number) else type(side) for side in (a, b)}
                return a == b if len(kinds) == 1 and kinds.isdisjoint((float, complex)) else a is b
            if isinstance(a, Tensor) and isinstance(b, Tensor) and a is not b:
                self.stage.aliasing.compares_identity = True
                a, b = self.stage.own(a), self.stage.own(b)
                return next((as_number(when) for other, when in self.stage.aliases(a) if other is b), a is b)
            return a is b

        return self.paths.specialize([left, right], apply)

    def contains(self, container: Any, item: Any) -> Any:
        def apply(container: Any, item: Any) -> Any:
            if method := user_method(container, "__contains__"):
                return flag_of(self.paths.truth(self.calls.call(method, (container, item))))
            if isinstance(container, HostValue):
                return host_number(
                    self.stage, self.fallback.at_run_time(operator.contains, (container, item), {}), bool_, bool
                )
            if isinstance(container, Tensor):
                matches = self.stage.read(self.binary("eq", container, item))
                return as_number(p.reduce_any(matches, axes=tuple(range(matches.rank))))
            if isinstance(container, range) and isinstance(item, Number) and container:
                offset = self.binary("sub", item, min(container[0], container[-1]))
                return (offset >= 0) & (offset <= abs(container[-1] - container[0])) & (offset % container.step == 0)
            self.heap.guard_contents(container)
            if has_rows(container):
                return self._search_rows(container, item)
            is_searched = isinstance(container, list | tuple) or (
                isinstance(item, Number | StagedScalar) and isinstance(container, dict | set | frozenset | range)
            )
            if is_searched and _has_run_time_items((tuple(container), item)):
                return self.paths.first_true(
                    (self._items_equal(each, item) for each in self.iteration.iterate(container)), True
                )
            if isinstance(container, dict) and self.subscripts.is_known(item):
                return item in container
            return self.native.call(operator.contains, (container, item))

        return self.paths.specialize([container, item], apply)
