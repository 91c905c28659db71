"""The methods of lists, dicts, sets and arrays run at compile time wherever their keys are known."""

from __future__ import annotations

import array
import functools
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mscc.staging.callbacks.host_calls import call_at_run_time
from mscc.staging.interpreter.effect_analysis import MUTATORS
from mscc.staging.objects.nesting import MAX_NESTING, replaced
from mscc.staging.objects.slots import ContentsSlot
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.effect_log import callers_tensor
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import has_rows
from mscc.staging.values.marshalling import Detached, Input
from mscc.staging.values.view_links import is_view_of_input
from mscc.tensors.ndarrays import StagedScalar
from mscc.tensors.tensor import Number, Tensor

if TYPE_CHECKING:
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.iteration import Iteration
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.paths import Paths
    from mscc.staging.interpreter.subscripts import Subscripts

# Methods of lists and dicts that only move their arguments and items about, and look into none of them.
_MOVERS = set("__delitem__ __setitem__ append clear extend insert pop popitem reverse setdefault update".split())
_READERS = {"__contains__", "__iter__", "__len__", "copy", "get", "items", "keys", "values"}
_KEYED = set("__contains__ __delitem__ __setitem__ add discard get insert pop setdefault".split())
_PLAIN = (dict, list, tuple, OrderedDict)


class ContainerMethods:
    stage: Stage
    calls: Calls
    fallback: Fallback
    heap: Heap
    iteration: Iteration
    native: NativeCalls
    paths: Paths
    subscripts: Subscripts

    def call(self, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage, container, name = self.stage, method.__self__, method.__name__
        if id(container) in stage.escapes.hosted:
            return self.fallback.at_run_time(method, args, kwargs)
        if isinstance(container, list) and name in ("append", "extend") and len(args) == 1:
            if name == "extend":
                return self.paths.specialize(
                    args, lambda items: self._extend(container, self.calls.call(list, (items,)))
                )
            return self._extend(container, list(args))

        def apply(container: Any) -> Any:
            (self.heap.guard_contents if name == "copy" else self.heap.materialize)(container)
            if name == "get" and args and isinstance(args[0], Number | StagedScalar):
                return self.paths.specialize(
                    [self.subscripts.key_in(container, args[0])], lambda key: method(key, *args[1:])
                )
            if isinstance(container, bytearray | array.array) and self.fallback.has_run_time_values(args):
                self.fallback.move_to_host(container, "an array is given a run-time value")
                return self.fallback.at_run_time(method, args, kwargs)
            has_key = bool(args) and name in _KEYED
            if has_key and not self.subscripts.is_known(args[0]) and name in MUTATORS:
                self.fallback.move_to_host(container, "a container is given a key that is known only at run time")
                return self.fallback.at_run_time(method, args, kwargs)
            is_plain = name in _MOVERS | _READERS and not (has_key and not self.subscripts.is_known(args[0]))
            if not is_plain:
                return (
                    self.heap.mutate(container, lambda: self.native.call(method, args, kwargs))
                    if name in MUTATORS
                    else self.native.call(method, args, kwargs)
                )
            if name in ("update", "extend") and not all(type(each) in _PLAIN for each in args):
                return self.heap.mutate(container, lambda: self.native.call(method, args, kwargs))
            for argument in args if name in ("update", "extend") else ():
                self.heap.guard_contents(argument)
            if name == "copy":
                return stage.allocated(method())
            return self.heap.track_result(
                self.heap.mutate(container, lambda: method(*args, **kwargs))
                if name in _MOVERS
                else method(*args, **kwargs)
            )

        return self.paths.specialize([container], apply)

    def _extend(self, container: list[Any], items: Any) -> None:
        stage = self.stage
        is_unread = ContentsSlot(container) not in stage.guards.all and not stage.hints.reads_appended_lists
        if not stage.is_local(container) and is_unread:
            # A log that the function never reads must not be guarded, or every call would compile again.
            self.heap.appended_lists.add(id(container))
            reason = f"`{stage.guards.label(container)}` lies outside the compiled function and is appended to"
            items = replaced(items, self._as_logged, MAX_NESTING)
            stage.abandon_inlining(stores=True)
            new: Any = items if isinstance(items, HostValue) else tuple(items)
            call_at_run_time(stage, list.extend, (container, new), {}, reason, is_effect=True, sees_outside=False)
        else:
            is_sequence = has_rows(items) or isinstance(items, list)
            new = items if is_sequence else list(self.iteration.iterate(items, takes_all=True))
            self.paths.specialize([container], lambda same: self.heap.mutate(same, lambda: list.extend(same, new)))

    def _as_logged(self, thing: Any) -> Any:
        """Mark the caller's tensors to be appended as themselves. Of anything else the list gets a copy."""
        stage = self.stage
        if type(thing) is Tensor:
            own = stage.own(thing)
            for capture in (*stage.inputs.arguments.values(), stage.inputs.captures.get(id(thing))):
                if capture is not None and capture.proxy is own:
                    return Input(thing, functools.partial(callers_tensor, capture.param))
        if stage.is_local(thing):
            stage.escapes.logged.add(id(thing))
        return Detached(thing) if type(thing) is Tensor and is_view_of_input(stage, thing) else thing
