"""What happens when staged code hands values to code that is not interpreted.

Choices are split, outside objects are guarded, containers are journalled, and whatever then turns out to need
run-time contents is left to a callback.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import Value
from mscc.ir.dtypes import bool_
from mscc.staging.callbacks.host_calls import call_at_run_time
from mscc.staging.callbacks.results import from_host, host_number
from mscc.staging.control_flow.branches import split, stage_branch
from mscc.staging.errors import CannotRoll, Refusal, Restart, mark_deliberate, places_of
from mscc.staging.interpreter.effect_analysis import EffectAnalysis
from mscc.staging.objects.nesting import MAX_NESTING, contained, replaced
from mscc.staging.objects.purity import (
    calls_its_arguments,
    class_member,
    is_machinery,
    is_python_code,
    is_value,
    owner_of,
)
from mscc.staging.objects.slots import (
    CONTAINERS,
    AttributeSlot,
    CellSlot,
    ContentsSlot,
    Slot,
    held_by,
    undecided_contents,
    viewed_by,
)
from mscc.staging.objects.source import is_mscc, is_python_class
from mscc.staging.objects.stand_ins import UNBOUND, Choice, HostValue, Shown, StandIn, Text, Unusable, unhosted
from mscc.staging.state.frames import Frame
from mscc.staging.state.guards import state_of
from mscc.staging.state.stage import Stage
from mscc.staging.values.iterators import Indexed
from mscc.staging.values.lists import RunTimeList, has_rows
from mscc.tensors.tensor import Number, Tensor, as_number, only_element
from mscc.tensors.trace import NeedsRunTime, Watched, current

_CHANGE_FIRST_ARGUMENT = frozenset(
    """copyto fill fill_diagonal heapify heappop heappush heappushpop heapreplace insort insort_left insort_right place
    put put_along_axis putmask remove setitem shuffle sort""".split()
)
_IN_PLACE = frozenset("iadd iand ifloordiv ilshift imatmul imod imul ior ipow irshift isub itruediv ixor".split())
_CALLED_KEYWORDS = ("key", "default", "object_hook", "object_pairs_hook")
# Given constants, these tell of a value and not of a mistake in the program, so they are raised where Python would.
DATA_ERRORS = (ArithmeticError, LookupError, ValueError)


def python_type(thing: Any) -> type:
    """What `type` would give without the compiler."""
    if isinstance(thing := unhosted(thing), Number):
        return thing.python_type
    return str if isinstance(thing, Text) else range if type(thing) is Indexed else type(thing)


def user_method(thing: Any, name: str) -> Any:
    """The function for a special method, if the object's class has one that must be interpreted."""
    method = class_member(type(thing), name)
    if not (is_python_code(method) or is_compiled(method)):
        return None
    current.trace.rely_on(type(thing), name)
    if isinstance(current.trace, Stage):
        current.trace.guards.class_of(thing)
    return method


def is_compiled(function: Any) -> bool:
    """Whether `jit` made it."""
    return is_mscc(type(function)) and hasattr(function, "python_function")


class Operations:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.frames: list[Frame] = stage.frames
        # Outside lists that a callback appends to, so that their contents here are out of date.
        self.appended_lists: set[int] = set()

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def call(self, function: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Any:
        raise NotImplementedError

    def iterate(self, iterable: Any, *, takes_all: bool = False) -> Iterator[Any]:
        raise NotImplementedError

    def _dead_variables(self) -> list[Slot]:
        return self.frame.dead_variables() if self.frames else []

    def branch(self, condition: bool | Value, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if isinstance(condition, Value):
            return stage_branch(self.stage, condition, if_true, if_false, self._dead_variables)
        return if_true() if condition else if_false()

    def specialize(self, operands: Sequence[Any], action: Callable[..., Any], depth: int = 0) -> Any:
        """`action(*operands)`, staged once for each option of the Choices among them, down to `depth` containers."""
        if hosted := self.stage.hosted:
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
                        self._dead_variables,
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

    def guard_contents(self, container: Any) -> None:
        """Call this before reading what is directly in a container."""
        if isinstance(container, Choice) or undecided_contents(viewed_by(container)) is not None:
            raise Refusal("what this container holds depends on a run-time condition; use it in each arm instead")
        if isinstance(container := viewed_by(container), CONTAINERS):
            self.stage.shared_arrays.require_current(container)
            if id(container) in self.appended_lists:
                self.stage.hints.reads_appended_lists = True
                raise Restart
            self.stage.guards.contents(container)
            self.stage.region.read_lists.add(id(container))

    def require_own(self, iterator: Any) -> None:
        """An iterator's position is not journalled, so only the region that made it may advance it."""
        if id(iterator) in self.stage.drained:
            raise Refusal("a Python callback has been given this iterator; make it a list first")
        allocation_region = self.stage.allocation_region(iterator)
        if allocation_region is not self.stage.region and (
            allocation_region is not None or id(iterator) in self.stage.guards.known
        ):
            raise Refusal(
                "this iterator was made outside the compiled function, or outside the run-time branch or loop that "
                "advances it; turn it into a list first"
            )

    def can_show(self, thing: Any, names: Iterable[str] = ()) -> bool:
        """Whether it, and its attributes with these names, can be formatted now. What that reads is then guarded."""
        for each in contained(thing):
            self.guard_contents(each)
            self.stage.guards.everything_in(each, is_deep=not isinstance(each, Watched))
        analysis = EffectAnalysis(self.stage, names=names)
        return analysis.is_safe([thing], [thing] if names else []) and not analysis.may_store_outside

    def made(self, thing: Any) -> Any:
        """Notes the containers in what uninterpreted code gave, unless they are known to be older."""
        stage = self.stage
        if isinstance(thing, tuple) or (
            isinstance(thing, (*CONTAINERS, Iterator))
            and not stage.is_local(thing)
            and id(thing) not in stage.guards.known
        ):
            if not isinstance(thing, tuple):
                stage.allocated(thing)
            if isinstance(thing, tuple | list | dict):
                for item in held_by(thing):
                    self.made(item)
        return thing

    def changing(self, things: Sequence[Any], action: Callable[[], Any], *, is_library: bool = False) -> Any:
        """Runs an action that may change these containers, objects and slots, and journals what it does."""
        stage, watched, objects = self.stage, list[tuple[Slot, Any]](), []
        for thing in (each.base if isinstance(each, np.flatiter) else each for each in things):
            if isinstance(thing, CONTAINERS):
                thing = stage.owner_of_memory(thing)
                slot: Slot = ContentsSlot(thing)
                stage.guards.contents(thing)
                stage.prepare(slot)
                if any(
                    id(thing) in each for each in (stage.may_alias, stage.copied, stage.logged, stage.guards.known)
                ) or (thing in stage.shared_arrays):
                    watched.append((slot, slot.get()))
            elif isinstance(thing, Slot):
                stage.reserve(thing.holder, thing.key)
                watched.append((thing, thing.get()))
            elif _has_attributes(thing) and (id(thing) in stage.guards.known or stage.is_local(thing)):
                for name in _attributes(thing):
                    stage.reserve(thing, name)
                objects.append((thing, _attributes(thing)))
        start = len(stage.outside_stores)
        try:
            return action()
        finally:
            changes = [(slot, old) for slot, old in watched if not slot.is_unchanged(old, slot.get())]
            for thing, old in objects:
                new = _attributes(thing)
                names = [name for name in old | new if old.get(name, UNBOUND) is not new.get(name, UNBOUND)]
                changes += ((AttributeSlot(thing, name), old.get(name, UNBOUND)) for name in names)
            for slot, old in changes:
                stage.journal(slot, old)
            interpreted = set(stage.outside_stores[start:])
            for slot, old in changes:
                if is_library and slot not in interpreted and not stage.is_local(slot.holder):
                    self._require_setting(slot, old)
                self._note_change(slot, is_library=is_library)

    def _require_setting(self, slot: Slot, old: Any) -> None:
        """One of mscc's methods has changed its object. Staging follows that only if it is the same in every call."""
        stage = self.stage
        if type(old) in (int, float) and not isinstance(slot.holder, Watched):
            stage.host(slot.holder)
        if stage.region is not stage.root:
            raise Refusal(
                f"this call changes `{stage.guards.label(slot.holder)}` under a condition that is known only at run "
                "time; change it outside the compiled function"
            )

    def _note_change(self, slot: Slot, *, is_library: bool) -> None:
        stage, holder = self.stage, slot.holder
        stage.note_store(slot)
        stage.require_changeable(holder)
        # mscc's own methods only make settings, which a package has no use for afterwards.
        if not (stage.is_local(holder) or is_library):
            self.note_outside_change(holder)
        if not isinstance(slot, ContentsSlot):
            return
        stage.shared_arrays.note_change(holder)
        reason = "this container may be one that was changed through another name; copy it where the two part"
        for alias in stage.may_alias.get(id(holder), ()):
            if (region := stage.allocation_region(alias)) is None or region.is_open:
                stage.store(ContentsSlot(alias), Unusable(reason))

    def note_outside_change(self, container: Any) -> None:
        label = self.stage.guards.label(container)
        self.stage.note_outside_store(f"`{label}` lies outside the compiled function and is changed")

    def move_to_host(self, container: Any, reason: str) -> None:
        """From here on only callbacks use this array or container, since one of them changes it."""
        stage = self.stage
        if id(container) in stage.hosted:
            return
        stage.abandon_inlining(stores=True)
        owner = stage.owner_of_memory(container)
        if id(owner) in stage.guards.known:
            stage.host(owner)
        if stage.is_speculating:
            raise CannotRoll
        is_older = stage.is_local(container) and stage.allocation_region(container) is not stage.region
        if is_older or owner is not container or container in stage.shared_arrays:
            raise Refusal(f"{reason}, but it is a view, or was made outside this run-time branch or loop; use a Tensor")
        # What a callback is given is already a copy.
        stage.hosted[id(container)] = self.at_run_time(operator.getitem, ((container,), 0), {}, reason)

    def native(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, reason: str = ""
    ) -> Any:
        """Calls a pure function that is not interpreted. It may read all that its arguments lead to."""
        if args and name_of(function) in _CHANGE_FIRST_ARGUMENT | _IN_PLACE and isinstance(args[0], list | dict):
            items = [each for each in contained(args[0]) if each is not args[0]]
            # Deciding these would give the function a copy of the container to change.
            if any(isinstance(each, Choice) or id(each) in self.stage.hosted for each in items):
                self.move_to_host(args[0], reason := f"`{name_of(function)}` changes a container of run-time values")
                return self.at_run_time(function, args, kwargs or {}, reason)
        return self._specialized(self._native, function, args, kwargs or {}, reason)

    def _specialized(
        self, step: Callable[..., Any], function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str
    ) -> Any:
        def run(*operands: Any) -> Any:
            return step(function, operands[: len(args)], dict(zip(kwargs, operands[len(args) :], strict=True)), reason)

        return self.specialize([*args, *kwargs.values()], run, MAX_NESTING)

    def _native(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str) -> Any:
        stage, owner = self.stage, owner_of(function)
        if stage.hints.opaque and stage.site(function) in stage.hints.opaque:
            return self.at_run_time(function, args, kwargs, reason, is_effect=True)
        is_library = is_mscc(function) or is_mscc(type(function)) or isinstance(owner, Tensor)
        things = [thing for operand in (owner, *args, *kwargs.values()) for thing in contained(operand, MAX_NESTING)]
        for thing in things:
            self.guard_contents(thing)
            if isinstance(thing, Iterator) and stage.is_local(thing) and not isinstance(thing, np.flatiter):
                self.require_own(thing)
            # A Cell's own construct is interpreted, and guards just what it reads.
            if thing is owner or not (is_library and user_method(thing, "construct")):
                stage.guards.everything_in(thing, is_deep=not is_library)
        stand_ins = [each for each in map(stage.stand_in, things) if isinstance(each, HostValue | Text)]
        if not is_library:
            if stand_ins:
                return self.at_run_time(function, args, kwargs, reason)
            return self._foreign(function, args, kwargs, reason)
        hosts = {id(each): each for each in stand_ins if isinstance(each, HostValue)}
        shares_memory = function is Tensor.from_numpy
        if any(shares_memory or isinstance(unhosted(host), Iterator) for host in hosts.values()):
            return self.at_run_time(function, args, kwargs, reason, is_effect=True)
        received = {
            key: from_host(stage, host)
            for key, host in hosts.items()
            if not host.is_constant
            or isinstance(unhosted(host), CONTAINERS)
            or hasattr(type(unhosted(host)), "__array__")
        }

        def as_received(operand: Any) -> Any:
            return replaced(
                operand, lambda thing: received.get(id(stage.hosted.get(id(thing), thing)), thing), MAX_NESTING
            )

        if not received:
            return self._library(function, args, kwargs, reason)
        keywords = {name: as_received(operand) for name, operand in kwargs.items()}
        return self._specialized(self._library, function, [*map(as_received, args)], keywords, reason)

    def _library(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str) -> Any:
        owner = owner_of(function)
        changeable = [each for each in (owner,) if is_mscc(type(each)) or isinstance(each, Watched)]
        if self.stage.is_local(owner) or isinstance(owner, CONTAINERS):
            changeable = []
        return self._attempt(function, args, kwargs, reason, lambda thing: thing, changeable, is_library=True)

    def _foreign(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str) -> Any:
        stage, owner = self.stage, owner_of(function)
        called = [*(args if calls_its_arguments(function) else ()), *map(kwargs.get, _CALLED_KEYWORDS)]
        called += kwargs.values() if calls_its_arguments(function) else ()
        staged = {id(each) for each in called if callable(each) and not isinstance(each, type | np.ufunc)}
        callees = [each for given in called for each in contained(given) if callable(each) and id(each) not in staged]
        callees += [each for each in (owner, function) if callable(each) and is_python_class(type(each))]
        callees += [vars(function).get("__wrapped__")] if isinstance(function, FunctionType) else []
        given = (owner, *args, *kwargs.values())
        analysis = EffectAnalysis(stage)
        if not analysis.is_safe([each for each in given if id(each) not in staged], callees):
            reason = f"`{name_of(function)}` would run code that is not known to be free of effects"
            return self.at_run_time(function, args, kwargs, reason, is_effect=True)

        site = stage.site(function) if staged else None

        def prepared(thing: Any) -> Any:
            return functools.partial(self._call_from_foreign_code, site, thing) if id(thing) in staged else thing

        only_reads = function is operator.getitem or function is getattr
        changeable = [*(() if only_reads else given), *analysis.objects(), *analysis.variables]
        return self._attempt(function, args, kwargs, reason, prepared, changeable)

    def _attempt(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        reason: str,
        prepared: Callable[[Any], Any],
        changeable: Sequence[Any],
        *,
        is_library: bool = False,
    ) -> Any:
        """Makes the call now, or else leaves it to a callback."""
        stage = self.stage

        def materialized(thing: Any) -> Any:
            if not has_rows(thing):
                return thing
            items = RunTimeList(stage, thing)
            return items if getattr(function, "takes_run_time_list", False) else items.kind(items)

        def operand(thing: Any) -> Any:
            is_stacked = any(map(has_rows, contained(thing, MAX_NESTING)))
            return replaced(thing, materialized, MAX_NESTING) if is_stacked else prepared(thing)

        def call() -> Any:
            return function(*map(operand, args), **{name: operand(each) for name, each in kwargs.items()})

        stores = stage.store_count
        try:
            return self.made(self.changing(changeable, call, is_library=is_library))
        except NeedsRunTime as error:
            if places_of(error):
                raise  # It comes from the user's own code further in, which has already had its chance.
        except (TypeError, *DATA_ERRORS) as error:
            staged = [each for each in contained((*args, *kwargs.values()), MAX_NESTING) if isinstance(each, Tensor)]
            if is_library or places_of(error):
                raise
            if not staged and not isinstance(error, TypeError):
                raise mark_deliberate(error) from None
            # A library that looks at the type of a run-time number finds no `int`. An operator only asks the number.
            if not any(isinstance(each, Number) for each in staged) or _is_operator(function):
                raise
        # What it had done by then would be done twice.
        if stage.store_count != stores or name_of(function) in _CHANGE_FIRST_ARGUMENT:
            stage.abandon_inlining()
            if stage.is_speculating:
                raise CannotRoll
            stage.prefer_unrolling()
            stage.fall_back(stage.site(function))
        return self.at_run_time(function, args, kwargs, reason)

    def _call_from_foreign_code(self, site: Hashable, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if current.trace is self.stage:
            self.stage.store_count += 1
            result = self.call(function, self.made(args), kwargs)
            if any(isinstance(each, HostValue | Text) for each in contained(result)):
                self.stage.abandon_inlining()
                self.stage.fall_back(site)  # The library would take the stand-in for the value.
            return result
        cells = function.__closure__ or () if isinstance(function, FunctionType) else ()
        variables = [CellSlot(cell).get() for cell in cells if self.stage.is_local(cell)]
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
        is_whole_call: bool = False,
        iterates: bool = False,
    ) -> HostValue:
        name, owner = name_of(function), owner_of(function)
        reason = reason or f"`{name}` uses a value that is known only at run time"
        target = owner if isinstance(owner, CONTAINERS) else args[0] if args else None
        target = target if name in _CHANGE_FIRST_ARGUMENT else kwargs.get("out")
        if isinstance(target, CONTAINERS):
            self.move_to_host(target, reason)
        if isinstance(function, MethodType):
            function, args = function.__func__, (owner, *args)
        may_repeat = iterates or not (is_effect or target is not None or name in _IN_PLACE)
        return call_at_run_time(
            self.stage,
            function,
            args,
            kwargs,
            reason,
            is_effect=is_effect or iterates,
            is_whole_call=is_whole_call,
            may_repeat=may_repeat,
        )

    def truth(self, thing: Any) -> bool | Value:
        """Whether Python would take it as true: a bool if that is known now."""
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
            return flag_of(self.truth(self.call(method, (thing,))))
        self.guard_contents(thing)
        if has_rows(thing):
            return as_number(p.less(p.dim_value(0), p.dim_value(RunTimeList(self.stage, thing).count)))
        if isinstance(thing, Text) and all(isinstance(x, Shown) and isinstance(x.item, HostValue) for x in thing.parts):
            return host_number(self.stage, self.at_run_time(bool, (thing,), {}), bool_, bool)
        return isinstance(thing, Text) or bool(thing)


def name_of(function: Any) -> str:
    has_name = isinstance(function, type) or not is_python_class(type(function))
    return str(getattr(function, "__name__", "") if has_name else "") or type(function).__name__


def _is_operator(function: Any) -> bool:
    return getattr(function, "__module__", None) == "_operator"


def _has_attributes(thing: Any) -> bool:
    if isinstance(thing, type | ModuleType):
        return is_python_class(thing) if isinstance(thing, type) else False
    is_object = is_python_class(type(thing)) or isinstance(thing, SimpleNamespace)
    return (
        is_object and not (is_value(thing) or isinstance(thing, Tensor | StandIn | tuple)) and not is_machinery(thing)
    )


def _attributes(thing: Any) -> dict[str, Any]:
    return dict(vars(thing)) if isinstance(thing, type) else state_of(thing)


def flag_of(condition: bool | Value) -> Any:
    """A condition as the Python bool that staged code sees."""
    return as_number(condition) if isinstance(condition, Value) else condition


def negated(condition: bool | Value) -> bool | Value:
    return p.logical_not(condition) if isinstance(condition, Value) else not condition
