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

import numpy as np

from mscc import primitives as p
from mscc.frontend.staging.branches import split, stage_branch
from mscc.frontend.staging.effects import places_of
from mscc.frontend.staging.frames import Frame
from mscc.frontend.staging.host import bring_back, call_at_run_time, host_number
from mscc.frontend.staging.lists import RunTimeList, has_rows
from mscc.frontend.staging.objects import Choice, HostValue, Refusal, StandIn, Text, Unusable
from mscc.frontend.staging.patterns import is_plain_object
from mscc.frontend.staging.sequences import Indexed
from mscc.frontend.staging.slots import CONTAINERS, AttributeSlot, CellSlot, ContentsSlot, Slot, undecided_contents
from mscc.frontend.staging.source import is_mscc, is_user_function
from mscc.frontend.staging.stage import CannotRoll, Restart, Stage
from mscc.frontend.tensor import Number, Tensor, as_number, only_element
from mscc.frontend.trace import NeedsRunTime, current
from mscc.ir import Value
from mscc.ir.dtypes import bool_

MAX_NESTING = 8
_CHANGE_FIRST_ARGUMENT = {"sort", "shuffle", "fill", "copyto", "put", "setitem", "remove"}


def _items_of(thing: Any) -> Sequence[Any]:
    if isinstance(thing, dict):
        return [*thing.values()]
    if isinstance(thing, slice):
        return thing.start, thing.stop, thing.step
    return thing if isinstance(thing, tuple | list) else ()


def contained(thing: Any, depth: int = MAX_NESTING) -> Iterator[Any]:
    """`thing`, and what is in it down to `depth` containers."""
    yield thing
    for item in _items_of(thing) if depth else ():
        if not isinstance(item, int | float | str):
            yield from contained(item, depth - 1)


def replaced(thing: Any, replace: Callable[[Any], Any], depth: int) -> Any:
    """`thing` with `replace` applied throughout. Containers in which nothing changes stay themselves."""
    thing = replace(thing)
    old = _items_of(thing) if depth else ()
    new = [replaced(item, replace, depth - 1) for item in old]
    if all(map(operator.is_, old, new)):
        return thing
    if isinstance(thing, dict | slice):
        return dict(zip(thing, new, strict=True)) if isinstance(thing, dict) else slice(*new)
    return new if isinstance(thing, list) else tuple.__new__(type(thing), new)


def python_type(thing: Any) -> type:
    """What `type` would give without the compiler."""
    if isinstance(thing, Number):
        return thing.python_type
    return str if isinstance(thing, Text) else range if type(thing) is Indexed else type(thing)


def user_method(thing: Any, name: str) -> Any:
    """The user's own function for a special method, if the object's class has one."""
    method = getattr(type(thing), name, None)
    if not (is_user_function(method) or hasattr(method, "python_function")):
        return None
    current.trace.rely_on(type(thing), name)
    return method


class Operations:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.frames: list[Frame] = []
        # Outside lists that a callback appends to, so that their contents here are out of date.
        self.appended_lists: set[int] = set()

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def call(self, function: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Any:
        raise NotImplementedError

    def iterate(self, iterable: Any) -> Iterator[Any]:
        raise NotImplementedError

    def _dead_variables(self) -> list[Slot]:
        return self.frame.dead_variables() if self.frames else []

    def branch(self, condition: bool | Value, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if isinstance(condition, Value):
            return stage_branch(self.stage, condition, if_true, if_false, self._dead_variables)
        return if_true() if condition else if_false()

    def decide(self, operands: Sequence[Any], action: Callable[..., Any], depth: int = 0) -> Any:
        """`action(*operands)`, staged once for each option of the Choices among them, down to `depth` containers."""
        if hosted := self.stage.hosted:
            operands = [replaced(each, lambda thing: hosted.get(id(thing), thing), depth) for each in operands]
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
        if isinstance(container, Choice) or undecided_contents(container) is not None:
            raise Refusal("what this container holds depends on a run-time condition; use it in each arm instead")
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

    def known_owner(self, container: Any) -> Any:
        """The array that a NumPy view looks into, if staged code has met that; otherwise the container itself."""
        base = container.base if isinstance(container, np.ndarray) else None
        is_known = isinstance(base, np.ndarray) and (id(base) in self.stage.guards.known or self.stage.is_local(base))
        return base if is_known else container

    def changing(self, things: Sequence[Any], action: Callable[[], Any]) -> Any:
        """Runs an action that may change these containers and objects."""
        stage, watched = self.stage, []
        for thing in things:
            if isinstance(thing, CONTAINERS):
                thing = self.known_owner(thing)
                slot = ContentsSlot(thing)
                stage.guards.contents(thing)
                stage.prepare(slot)
                if id(thing) in stage.twins or id(thing) in stage.copied or id(thing) in stage.guards.known:
                    watched.append((slot, slot.get()))
            elif stage.is_local(thing) and is_plain_object(thing) and not isinstance(thing, Tensor | StandIn):
                for name in vars(thing):
                    stage.prepare(AttributeSlot(thing, name))
        result = action()
        for slot, old in watched:
            if not slot.is_unchanged(old, slot.get()):
                self._note_change(slot.holder)
        return result

    def _note_change(self, container: Any) -> None:
        stage = self.stage
        stage.require_changeable(container)
        if not stage.is_local(container):
            self.note_outside_change(container)
        reason = "this container may be one that was changed through another name; copy it where the two part"
        for twin in stage.twins.get(id(container), ()):
            if (region := stage.birthplace(twin)) is None or region.is_open:
                stage.store(ContentsSlot(twin), Unusable(reason))

    def note_outside_change(self, container: Any) -> None:
        label = self.stage.guards.label(container)
        self.stage.note_callback(f"`{label}` lies outside the compiled function and is changed", is_inevitable=True)

    def hand_over(self, container: Any, reason: str) -> None:
        """From here on only callbacks use this array or container, since one of them changes it."""
        stage = self.stage
        if id(container) in stage.hosted:
            return
        if stage.is_on_trial:
            raise CannotRoll
        is_older = stage.is_local(container) and stage.birthplace(container) is not stage.region
        if is_older or self.known_owner(container) is not container:
            raise Refusal(f"{reason}, but it is a view, or was made outside this run-time branch or loop; use a Tensor")
        # What a callback is given is already a copy, if it is local.
        stage.hosted[id(container)] = self.at_run_time(lambda items: items[0], ((container,),), {}, reason)

    def native(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, reason: str = ""
    ) -> Any:
        """Calls uninterpreted code, which may read all that its arguments lead to."""
        keys = list(kwargs or ())

        def run(*operands: Any) -> Any:
            return self._native(
                function, operands[: len(args)], dict(zip(keys, operands[len(args) :], strict=True)), reason
            )

        return self.decide([*args, *(kwargs or {}).values()], run, MAX_NESTING)

    def _native(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str) -> Any:
        stage, owner = self.stage, getattr(function, "__self__", None)
        is_library = is_mscc(function) or is_mscc(type(function)) or isinstance(owner, Tensor)
        given = (*args, *kwargs.values())
        things = [thing for operand in (owner, *given) for thing in contained(operand, MAX_NESTING)]
        for thing in things:
            self.look_into(thing)
            # A Cell's own construct is interpreted, and guards just what it reads.
            if thing is owner or not (is_library and user_method(thing, "construct")):
                stage.guards.everything_in(thing)
        if not is_library:
            stage.guards.foreign_callable(function)
            if any(isinstance(thing, HostValue | Text) or id(thing) in stage.hosted for thing in things):
                return self.at_run_time(function, args, kwargs, reason)

        def prepared(thing: Any) -> Any:
            if isinstance(thing, HostValue):
                kind = type(thing.sample())
                if kind in (list, tuple) and function is not Tensor:
                    return kind(map(prepared, self.iterate(thing)))
                return bring_back(stage, thing)
            if has_rows(thing):
                items = RunTimeList(stage, thing)
                return items if getattr(function, "takes_run_time_list", False) else items.kind(items)
            if (
                not is_library
                and isinstance(thing, FunctionType | MethodType)
                and is_user_function(getattr(thing, "__func__", thing))
            ):
                return functools.partial(self._call_from_foreign_code, thing)
            return thing

        try:
            if any(isinstance(thing, HostValue | FunctionType | MethodType) or has_rows(thing) for thing in things):
                operands = [replaced(operand, prepared, MAX_NESTING) for operand in given]
            else:
                operands = list(given)
            keywords = dict(zip(kwargs, operands[len(args) :], strict=True))
            changeable = () if is_library else (owner, *given)
            return self.made(self.changing(changeable, lambda: function(*operands[: len(args)], **keywords)))
        except NeedsRunTime as error:
            if places_of(error):
                raise  # It comes from the user's own code further in, which has already had its chance.
        return self.at_run_time(function, args, kwargs, reason)

    def _call_from_foreign_code(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if current.trace is self.stage:
            return self.call(function, self.made(args), kwargs)
        variables = [CellSlot(cell).get() for cell in function.__closure__ or () if self.stage.is_local(cell)]
        if any(isinstance(each, Tensor | StandIn) for each in contained(variables)):
            raise Refusal(
                f"a library kept `{function.__name__}`, which reads variables of a compiled function, and calls it at "
                "run time; pass those variables as arguments"
            )
        return function(*args, **kwargs)

    def at_run_time(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        reason: str = "",
        *,
        is_effect: bool = False,
    ) -> HostValue:
        name = getattr(function, "__name__", type(function).__name__)
        reason = reason or f"`{name}` uses a value that is known only at run time"
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        elif isinstance(getattr(function, "__self__", None), CONTAINERS):
            function, args = getattr(type(function.__self__), name), (function.__self__, *args)
        target = args[0] if args and name in _CHANGE_FIRST_ARGUMENT else kwargs.get("out")
        if isinstance(target, CONTAINERS):
            self.hand_over(target, reason)
        return call_at_run_time(self.stage, function, args, kwargs, reason, is_effect=is_effect)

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
