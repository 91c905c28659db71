"""The fallback leaves to Python callbacks the calls and the containers that cannot be staged."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from mscc.names import is_pytorch_module, pytorch_advice
from mscc.staging.callbacks.host_calls import IN_PLACE, call_at_run_time
from mscc.staging.errors import CannotRoll, Refusal
from mscc.staging.interpreter.introspection import name_of
from mscc.staging.objects.nesting import contained
from mscc.staging.objects.purity import is_foreign_object, is_lock, owner_of
from mscc.staging.objects.slots import CONTAINERS
from mscc.staging.objects.stand_ins import HostValue, unhosted
from mscc.staging.state.stage import Stage
from mscc.tensors.tensor import Tensor

if TYPE_CHECKING:
    from mscc.staging.interpreter.call_stack import CallStack

CHANGE_FIRST_ARGUMENT = frozenset(
    """copyto fill fill_diagonal heapify heappop heappush heappushpop heapreplace insort insort_left insort_right place
    put put_along_axis putmask remove setitem shuffle sort""".split()
)
LOCK_REFUSAL = (
    "compiled code reads and writes at times of its own choosing, so a lock inside it would protect nothing; "
    "take the lock around the call"
)


class Fallback:
    stage: Stage
    stack: CallStack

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
        target = target if name in CHANGE_FIRST_ARGUMENT else kwargs.get("out")
        if isinstance(target, CONTAINERS):
            self.move_to_host(target, reason)
        if isinstance(function, MethodType):
            function, args = function.__func__, (owner, *args)
        may_repeat = iterates or not (is_effect or target is not None or name in IN_PLACE)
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

    def leave_to_python(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        stage, owner = self.stage, owner_of(function)
        if is_lock(owner) and name_of(function) in ("acquire", "__enter__"):
            stage.abandon_inlining()
            raise Refusal(LOCK_REFUSAL)
        subject = args[0] if args and isinstance(function, FunctionType) and "." in function.__qualname__ else owner
        if stage.is_local(subject) and is_foreign_object(subject) and type(subject) not in stage.hints.opaque:
            stage.abandon_inlining()
            stage.fall_back(type(subject))  # A callback would change only a copy of it.
        reason = f"`{name_of(unhosted(function))}` is not known to be pure, and so must run anew on each call"
        if is_pytorch_module(subject) and name_of(function) in ("_wrapped_call_impl", "_call_impl", "forward"):
            reason = f"a PyTorch module is not compiled (for that, {pytorch_advice()})"
        is_written_here = bool(self.stack.frames) and self.stack.frame.callee is function
        return self.at_run_time(function, args, kwargs, reason, is_effect=True, is_whole_call=is_written_here)

    def move_to_host(self, container: Any, reason: str) -> None:
        """Leave this array or container to callbacks from here on, since one of them changes it."""
        stage = self.stage
        if id(container) in stage.escapes.hosted:
            return
        stage.abandon_inlining(stores=True)
        owner = stage.owner_of_memory(container)
        if id(owner) in stage.guards.known:
            stage.host(owner)
        if stage.rolling.is_speculating:
            raise CannotRoll
        is_older = stage.is_local(container) and stage.allocation_region(container) is not stage.region
        if is_older or owner is not container or container in stage.shared_arrays:
            raise Refusal(f"{reason}, but it is a view, or was made outside this run-time branch or loop; use a Tensor")
        # What a callback is given is already a copy.
        stage.escapes.hosted[id(container)] = self.at_run_time(operator.getitem, ((container,), 0), {}, reason)

    def has_run_time_values(self, things: Any) -> bool:
        return any(
            isinstance(thing, HostValue) or (isinstance(thing, Tensor) and self.stage.read(thing).data is None)
            for thing in contained(things, 3)
        )
