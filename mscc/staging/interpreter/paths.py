"""Where only the running program can tell which way execution goes, staging follows every way and joins them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import bool_
from mscc.staging.callbacks.results import host_number
from mscc.staging.control_flow.branches import split, stage_branch
from mscc.staging.errors import Refusal
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.objects.nesting import contained, replaced
from mscc.staging.objects.slots import CellSlot, ContentsSlot, undecided_contents, viewed_by
from mscc.staging.objects.stand_ins import UNBOUND, Choice, HostValue, Shown, Text, Unusable, unhosted
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.tensor import Tensor, as_number, only_element

if TYPE_CHECKING:
    from mscc.staging.interpreter.call_stack import CallStack
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap


class Paths:
    stage: Stage
    calls: Calls
    fallback: Fallback
    heap: Heap
    stack: CallStack

    def branch(self, condition: bool | Value, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if isinstance(condition, Value):
            return stage_branch(self.stage, condition, if_true, if_false, self.stack.dead_variables)
        return if_true() if condition else if_false()

    def unless(self, exits: Sequence[CellSlot], action: Callable[[], Any]) -> None:
        """Stage `action` for the paths on which none of the flags is set."""
        pending = [flag for flag in exits if flag.get() is not False]
        if not pending:
            action()
        elif not any(flag.get() is True for flag in pending):

            def go_on() -> None:
                self.stage.store(pending[0], False)
                self.unless(pending[1:], action)

            self.branch(self.truth(pending[0].get()), lambda: self.stage.store(pending[0], True), go_on)

    def specialize(self, operands: Sequence[Any], action: Callable[..., Any], depth: int = 0) -> Any:
        """Stage `action(*operands)` once for each option of the Choices among them, down to `depth` containers."""
        if hosted := self.stage.escapes.hosted:
            operands = [replaced(each, lambda thing: hosted.get(id(thing), thing), depth) for each in operands]
        for operand in operands:
            for thing in map(viewed_by, contained(operand, depth)):
                choice = thing if isinstance(thing, Choice | Unusable) else undecided_contents(thing)
                if isinstance(choice, Unusable):
                    raise Refusal(choice.reason)
                if choice is not None:
                    return split(
                        self.stage,
                        choice,
                        functools.partial(self._with_option, operands, action, depth, thing),
                        self.stack.dead_variables,
                    )
        return action(*operands)

    def _with_option(
        self, operands: Sequence[Any], action: Callable[..., Any], depth: int, holder: Any, option: Any
    ) -> Any:
        if isinstance(holder, Choice):
            operands = [
                replaced(operand, lambda thing: option if thing is holder else thing, depth, self.stage.allocated)
                for operand in operands
            ]
        else:
            self.stage.store(ContentsSlot(holder), option)
        return self.specialize(operands, action, depth)

    def bound(self, thing: Any, error: Callable[[], Exception]) -> Any:
        """Return `thing`, on the paths where it has a value. The others raise."""

        def check(option: Any) -> Any:
            if option is UNBOUND:
                raise error()
            return option

        may_lack = isinstance(thing, Choice) and any(option is UNBOUND for option in thing.options)
        return self.specialize([thing], check) if may_lack else check(thing)

    def truth(self, thing: Any) -> bool | Value:
        """Return whether Python would take it as true: a bool if that is known now."""
        if thing is True or thing is False:
            return thing
        return self.condition_of(self.specialize([thing], self._truth))

    def condition_of(self, flag: Any) -> bool | Value:
        return self.stage.read(flag) if isinstance(flag, Tensor) else bool(flag)

    def _truth(self, thing: Any) -> Any:
        if isinstance(thing, Tensor):
            return as_number(p.cast(only_element(self.stage.read(thing)), dtype=bool_))
        if isinstance(thing := self.stage.stand_in(thing), HostValue):
            kind = type(unhosted(thing))
            is_plain = thing.is_constant and not (hasattr(kind, "__bool__") or hasattr(kind, "__len__"))
            return is_plain or host_number(self.stage, thing, bool_, bool)
        if method := user_method(thing, "__bool__") or user_method(thing, "__len__"):
            return flag_of(self.truth(self.calls.call(method, (thing,))))
        self.heap.guard_contents(thing)
        if has_rows(thing):
            return as_number(p.less(p.dim_value(0), p.dim_value(RunTimeList(self.stage, thing).count)))
        if isinstance(thing, Text) and all(isinstance(x, Shown) and isinstance(x.item, HostValue) for x in thing.parts):
            return host_number(self.stage, self.fallback.at_run_time(bool, (thing,), {}), bool_, bool)
        return isinstance(thing, Text) or bool(thing)

    def first_true(self, things: Iterator[Any], wanted: bool) -> Any:
        """Return whether any of them has the truth `wanted`."""
        found: bool | Value = False
        for thing in things:
            matches = self.truth(thing) if wanted else negated(self.truth(thing))
            if matches is True:
                return True
            if isinstance(matches, Value):
                found = p.logical_or(found, matches) if isinstance(found, Value) else matches
        return flag_of(found)


def flag_of(condition: bool | Value) -> Any:
    """Return a condition as the Python bool that staged code sees."""
    return as_number(condition) if isinstance(condition, Value) else condition


def negated(condition: bool | Value) -> bool | Value:
    return p.logical_not(condition) if isinstance(condition, Value) else not condition
