"""Caches and settings outlive the compile, so staging fills or reads one only where Python would get the same."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mscc.staging.callbacks.results import wait_until_reached
from mscc.staging.errors import Refusal
from mscc.staging.interpreter.effect_analysis import EffectAnalysis
from mscc.staging.interpreter.introspection import name_of
from mscc.staging.objects.nesting import contained
from mscc.staging.objects.purity import is_value
from mscc.staging.objects.slots import AttributeSlot, CallSlot
from mscc.staging.objects.stand_ins import HostValue, StandIn
from mscc.staging.state.stage import Stage
from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import eagerly

if TYPE_CHECKING:
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.native_calls import NativeCalls


class Memoization:
    stage: Stage
    calls: Calls
    fallback: Fallback
    heap: Heap
    native: NativeCalls

    def read_setting(self, getter: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = getter(*args, **kwargs)
        self.stage.guards.add(CallSlot(getter, tuple(args), dict(kwargs)), f"{name_of(getter)}()")
        return result

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call a memoized function. Its cache outlives the compile, so no staged tensor may enter it."""
        given = (*args, *kwargs.values())
        has_staged = any(isinstance(x, Tensor | StandIn) or self.stage.is_local(x) for x in contained(given))
        if has_staged or self.stage.is_local(function.__wrapped__) or function.cache_info().maxsize == 0:
            return self.calls.call(function.__wrapped__, args, kwargs)
        if self.is_own_cache(function):
            return self.use_own_cache(function, args, kwargs)
        if not self._may_memoize(function.__wrapped__, given, (function, *map(_identity, given))):
            return self.fallback.leave_to_python(function, args, kwargs)
        with eagerly():
            return self.read_setting(function, args, kwargs)

    def is_own_cache(self, function: Any) -> bool:
        return bool(getattr(function.__wrapped__, "func", None) == self.native.call_from_foreign_code)

    def use_own_cache(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Use a cache that the compiled function made, which is not journalled."""
        if self.stage.region is not self.stage.root:
            raise Refusal("a run-time branch or loop cannot use a cache that the function made; make it outside")
        return self.heap.track_result(function(*args, **kwargs))

    def fill_property(self, thing: Any, name: str, member: functools.cached_property[Any]) -> HostValue | None:
        if self.stage.is_local(thing):
            self.stage.store(AttributeSlot(thing, name), self.calls.call(member.func, (thing,)))
        elif self._may_memoize(member.func, (thing,), (id(thing), name)):
            with eagerly():
                getattr(thing, name)
        else:
            return self.fallback.at_run_time(
                getattr, (thing, name), {}, f"`{name}` is not known to be pure", is_effect=True
            )
        return None

    def _may_memoize(self, function: Any, args: Sequence[Any], key: Hashable) -> bool:
        """Return whether a cache can be filled at compile time.

        Python would make the function's stores just once, too.
        """
        analysis = EffectAnalysis(self.stage, guards=False)
        is_safe = analysis.is_safe(callees=[function, *args]) and not analysis.may_read_stores
        if is_safe and analysis.reads_state:
            wait_until_reached(self.stage, key)
        return is_safe and (self.stage.region is self.stage.root or not analysis.may_store_outside)


def _identity(thing: Any) -> Hashable:
    """Return a key for it, without running any of the user's code."""
    if isinstance(thing, tuple):
        return tuple(map(_identity, thing))
    return thing if is_value(thing) else id(thing)
