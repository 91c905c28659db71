"""What happens when staged code hands values to code that is not interpreted.

Choices are split, outside objects are guarded, containers are journalled, and whatever then turns out to need
run-time contents is left to a callback.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

from mscc import primitives as p
from mscc.frontend.staging.branches import split, stage_branch
from mscc.frontend.staging.effects import places_of
from mscc.frontend.staging.frames import Frame
from mscc.frontend.staging.host import bring_back, call_at_run_time, host_number
from mscc.frontend.staging.lists import RunTimeList, has_rows
from mscc.frontend.staging.objects import Choice, HostValue, Refusal, Text, Unusable
from mscc.frontend.staging.slots import CONTAINERS, ContentsSlot, Slot, undecided_contents
from mscc.frontend.staging.source import is_mscc, is_user_function
from mscc.frontend.staging.stage import Restart, Stage
from mscc.frontend.tensor import Tensor, as_number, only_element
from mscc.frontend.trace import NeedsRunTime
from mscc.ir import Value
from mscc.ir.dtypes import bool_

_MAX_NESTING = 8


def contained(thing: Any, depth: int) -> Iterator[Any]:
    """`thing`, and what is in it down to `depth` containers."""
    yield thing
    if depth and isinstance(thing, tuple | list | dict | slice):
        items = (
            thing.values()
            if isinstance(thing, dict)
            else (thing.start, thing.stop, thing.step)
            if isinstance(thing, slice)
            else thing
        )
        for item in items:
            if not isinstance(item, int | float | str):
                yield from contained(item, depth - 1)


def replaced(thing: Any, replace: Callable[[Any], Any], depth: int) -> Any:
    """`thing` with `replace` applied throughout. Containers in which nothing changes stay themselves."""
    thing = replace(thing)
    if not depth or not isinstance(thing, tuple | list | dict | slice):
        return thing
    old = (
        [*thing.values()]
        if isinstance(thing, dict)
        else [thing.start, thing.stop, thing.step]
        if isinstance(thing, slice)
        else thing
    )
    new = [replaced(item, replace, depth - 1) for item in old]
    if all(map(operator.is_, old, new)):
        return thing
    if isinstance(thing, dict | slice):
        return dict(zip(thing, new, strict=True)) if isinstance(thing, dict) else slice(*new)
    return new if isinstance(thing, list) else tuple.__new__(type(thing), new)


def user_method(thing: Any, name: str) -> Any:
    """The user's own function for a special method, if the object's class has one."""
    method = getattr(type(thing), name, None)
    return method if is_user_function(method) or hasattr(method, "python_function") else None


class Operations:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.frames: list[Frame] = []
        # Outside lists that a callback appends to, so that their contents here are out of date.
        self.appended_lists: set[int] = set()
        # Local arrays that a callback has taken over.
        self.hosted_arrays: dict[int, HostValue] = {}

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def call(self, function: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Any:
        raise NotImplementedError

    def _dead_variables(self) -> list[Slot]:
        return self.frame.dead_variables() if self.frames else []

    def branch(self, condition: bool | Value, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if isinstance(condition, Value):
            return stage_branch(self.stage, condition, if_true, if_false, self._dead_variables)
        return if_true() if condition else if_false()

    def decide(self, operands: Sequence[Any], action: Callable[..., Any], depth: int = 0) -> Any:
        """`action(*operands)`, staged once for each option of the Choices among them, down to `depth` containers."""
        operands = (
            [self.hosted_arrays.get(id(operand), operand) for operand in operands] if self.hosted_arrays else operands
        )
        for operand in operands:
            for thing in contained(operand, depth):
                choice = thing if isinstance(thing, Choice | Unusable) else undecided_contents(thing)
                if isinstance(choice, Unusable):
                    raise Refusal(choice.reason)
                if choice is not None:
                    return split(
                        self.stage,
                        choice,
                        functools.partial(self._with_option, operands, action, depth, thing),
                        self._dead_variables,
                    )
        return action(*operands)

    def _with_option(
        self, operands: Sequence[Any], action: Callable[..., Any], depth: int, holder: Any, option: Any
    ) -> Any:
        if isinstance(holder, Choice):
            operands = [
                replaced(operand, lambda thing: option if thing is holder else thing, depth) for operand in operands
            ]
        else:
            self.stage.store(ContentsSlot(holder), option)
        return self.decide(operands, action, depth)

    def look_into(self, container: Any) -> None:
        """Call this before reading what is directly in a container."""
        if isinstance(container, CONTAINERS):
            if id(container) in self.appended_lists:
                self.stage.lessons.reads_appended_lists = True
                raise Restart
            self.stage.guards.contents(container)
            self.stage.region.read_lists.add(id(container))

    def made(self, thing: Any) -> Any:
        """Notes the containers in what uninterpreted code gave, unless they are known to be older."""
        stage = self.stage
        if isinstance(thing, tuple) or (
            isinstance(thing, (*CONTAINERS, Iterator))
            and not stage.is_local(thing)
            and id(thing) not in stage.guards.known
        ):
            if not isinstance(thing, tuple):
                stage.born(thing)
            if isinstance(thing, tuple | list | dict):
                for item in thing.values() if isinstance(thing, dict) else thing:
                    self.made(item)
        return thing

    def changing(self, containers: Sequence[Any], action: Callable[[], Any]) -> Any:
        """Runs an action that may change these containers."""
        stage, watched = self.stage, []
        for container in containers:
            if isinstance(container, CONTAINERS) and stage.birthplace(container) is not stage.region:
                stage.guards.contents(container)
                stage.prepare(ContentsSlot(container))
            if id(container) in stage.twins:
                watched.append((ContentsSlot(container), ContentsSlot(container).get()))
        result = action()
        for slot, old in watched:
            if not slot.is_unchanged(old, slot.get()):
                reason = "this container may or may not be one that was changed through another name; copy it where they part"
                for twin in stage.twins[id(slot.holder)]:
                    stage.store(ContentsSlot(twin), Unusable(reason))
        return result

    def native(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, reason: str = ""
    ) -> Any:
        """Calls uninterpreted code, which may read all that its arguments lead to."""
        keys = list(kwargs or ())

        def run(*operands: Any) -> Any:
            return self._native(
                function, operands[: len(args)], dict(zip(keys, operands[len(args) :], strict=True)), reason
            )

        return self.decide([*args, *(kwargs or {}).values()], run, _MAX_NESTING)

    def _native(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str) -> Any:
        stage, owner = self.stage, getattr(function, "__self__", None)
        is_library = is_mscc(function) or is_mscc(type(function)) or isinstance(owner, Tensor)
        given = (*args, *kwargs.values())
        things = [thing for operand in (owner, *given) for thing in contained(operand, _MAX_NESTING)]
        for thing in things:
            self.look_into(thing)
            # A Cell's own construct is interpreted, and guards just what it reads.
            if thing is owner or not (is_library and user_method(thing, "construct")):
                stage.guards.everything_in(thing)
        if not is_library and any(isinstance(thing, HostValue | Text) for thing in things):
            return self.at_run_time(function, args, kwargs, reason)

        def prepared(thing: Any) -> Any:
            if isinstance(thing, HostValue):
                return bring_back(stage, thing)
            if has_rows(thing):
                items = RunTimeList(stage, thing)
                return items if getattr(function, "takes_run_time_list", False) else items.kind(items)
            if (
                not is_library
                and isinstance(thing, FunctionType | MethodType)
                and is_user_function(getattr(thing, "__func__", thing))
            ):
                return lambda *args, **kwargs: self.call(thing, self.made(args), kwargs)
            return thing

        try:
            if any(isinstance(thing, HostValue | FunctionType | MethodType) or has_rows(thing) for thing in things):
                operands = [replaced(operand, prepared, _MAX_NESTING) for operand in given]
            else:
                operands = list(given)
            keywords = dict(zip(kwargs, operands[len(args) :], strict=True))
            changeable = () if is_library else (owner, *given)
            return self.made(self.changing(changeable, lambda: function(*operands[: len(args)], **keywords)))
        except NeedsRunTime as error:
            if places_of(error):
                raise  # It comes from the user's own code further in, which has already had its chance.
        return self.at_run_time(function, args, kwargs, reason)

    def at_run_time(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str = "") -> HostValue:
        name = getattr(function, "__name__", type(function).__name__)
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        elif isinstance(getattr(function, "__self__", None), CONTAINERS):
            function, args = getattr(type(function.__self__), name), (function.__self__, *args)
        return call_at_run_time(
            self.stage, function, args, kwargs, reason or f"`{name}` is given a value that is known only at run time"
        )

    def truth(self, thing: Any) -> bool | Value:
        """Whether Python would take it as true: a bool if that is known now."""
        if thing is True or thing is False:
            return thing
        return self.condition_of(self.decide([thing], self._truth))

    def condition_of(self, flag: Any) -> bool | Value:
        return self.stage.read(flag) if isinstance(flag, Tensor) else bool(flag)

    def _truth(self, thing: Any) -> Any:
        if isinstance(thing, Tensor):
            return as_number(p.cast(only_element(self.stage.read(thing)), dtype=bool_))
        if isinstance(thing, HostValue):
            return host_number(self.stage, thing, bool_, bool)
        if method := user_method(thing, "__bool__") or user_method(thing, "__len__"):
            return flag_of(self.truth(self.call(method, (thing,))))
        self.look_into(thing)
        if has_rows(thing):
            return as_number(p.less(p.dim_value(0), p.dim_value(RunTimeList(self.stage, thing).count)))
        return isinstance(thing, Text) or bool(thing)


def flag_of(condition: bool | Value) -> Any:
    """A condition as the Python bool that staged code sees."""
    return as_number(condition) if isinstance(condition, Value) else condition


def negated(condition: bool | Value) -> bool | Value:
    return p.logical_not(condition) if isinstance(condition, Value) else not condition
