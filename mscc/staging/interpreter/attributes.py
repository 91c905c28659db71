"""Attributes are read and written as Python does it, with descriptors and hooks interpreted, and each read guarded."""

from __future__ import annotations

import functools
from types import FunctionType, MethodDescriptorType
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.staging.errors import Refusal, mark_deliberate
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.objects.purity import class_member, is_python_code
from mscc.staging.objects.slots import AttributeSlot, MemberSlot, has_own_lookup, has_own_setattr, own_hook
from mscc.staging.objects.source import is_mscc
from mscc.staging.objects.stand_ins import UNBOUND, HostValue, Text, unhosted
from mscc.staging.state.guards import state_of
from mscc.staging.state.stage import Stage
from mscc.tensors.mutation import assign
from mscc.tensors.ndarrays import StagedArray
from mscc.tensors.numbers import complex_attribute
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Number, Tensor
from mscc.tensors.trace import Watched

if TYPE_CHECKING:
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.memoization import Memoization
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.numpy_calls import NumpyCalls
    from mscc.staging.interpreter.paths import Paths


class Attributes:
    stage: Stage
    calls: Calls
    fallback: Fallback
    heap: Heap
    memoization: Memoization
    native: NativeCalls
    numpy: NumpyCalls
    paths: Paths

    def get(self, thing: Any, name: str) -> Any:
        # A list's methods are looked up without a split, since appending needs none.
        if type(thing) is list:
            return self._get(thing, name)
        return self.paths.specialize([thing], lambda option: self._get(option, name))

    def _get(self, thing: Any, name: str) -> Any:
        thing = self.stage.stand_in(thing)
        if isinstance(thing, HostValue | Text):
            original = unhosted(thing)
            is_method = isinstance(class_member(type(original), name), FunctionType | MethodDescriptorType)
            if original is not thing and is_method and name not in getattr(original, "__dict__", ()):
                return getattr(original, name)
            return self.fallback.at_run_time(getattr, (thing, name), {}, f"`.{name}` can be read only at run time")
        if isinstance(thing, StagedArray):
            return self.numpy.attribute(thing, name)
        if isinstance(thing, Number) and thing.dtype.is_complex and name in ("real", "imag", "conjugate"):
            return complex_attribute(thing, name)
        if isinstance(thing, Number) and name in ("__class__", "real"):
            return thing if name == "real" else thing.python_type
        if isinstance(thing, Number) and hasattr(thing.python_type, name) and not name.startswith("__"):
            return self.fallback.at_run_time(getattr, (thing, name), {}, f"`.{name}` of a number is read at run time")
        if thing is None and not hasattr(None, name):
            raise mark_deliberate(AttributeError(f"'NoneType' object has no attribute '{name}'"))
        if isinstance(thing, super):
            return self._inherited(thing, name)
        lookup, fallback = user_method(thing, "__getattribute__"), own_hook(thing, "__getattr__")
        try:
            return self.calls.call(lookup, (thing, name)) if lookup else self.plain_get(thing, name)
        except AttributeError:
            if fallback is None:
                raise
        self.stage.guards.attribute(type(thing), "__getattr__")
        return self.calls.call(fallback, (thing, name))

    def _inherited(self, proxy: Any, name: str) -> Any:
        bases = proxy.__self_class__.__mro__
        for base in bases[bases.index(proxy.__thisclass__) + 1 :]:
            if not is_mscc(base):
                self.stage.guards.attribute(base, name)
            if isinstance(member := vars(base).get(name), property):
                return self.calls.call(member.fget, (proxy.__self__,))
            if name in vars(base):
                break
        return getattr(proxy, name)

    def plain_get(self, thing: Any, name: str) -> Any:
        """Do what `object.__getattribute__` does."""
        guards, member = self.stage.guards, class_member(type(thing), name)
        if name == "__dict__":
            self.require_unstored(thing)
            if self.stage.is_local(thing) and type(thing).__dictoffset__ and not isinstance(thing, Tensor | type):
                return self.stage.allocated_with(vars(thing), thing)
        own = vars(thing) if type(thing).__dictoffset__ and not has_own_lookup(type(thing)) else state_of(thing)
        if isinstance(thing, type) and user_method(held := class_member(thing, name), "__get__"):
            guards.attribute(type(held), "__get__")
            return self.calls.call(type(held).__get__, (held, None, thing))
        if isinstance(member, property) and is_python_code(member.fget):
            guards.attribute(type(thing), name)
            guards.class_of(thing)
            return self.calls.call(member.fget, (thing,))
        if isinstance(member, functools.cached_property) and name not in own:
            if (computed := self.memoization.fill_property(thing, name, member)) is not None:
                return computed
        elif (getter := user_method(member, "__get__")) and (hasattr(type(member), "__set__") or name not in own):
            guards.track(member, name)
            return self.calls.call(getter, (member, thing, type(thing)))
        if isinstance(thing, Parameter):
            guards.attribute(thing, "_generation")
        if isinstance(thing, Tensor) and member is not None and name not in own:
            if isinstance(member, FunctionType):
                guards.attribute(Parameter if isinstance(thing, Parameter) else Tensor, name)
        elif isinstance(member, functools.partialmethod | functools.singledispatchmethod) and name not in own:
            guards.add(MemberSlot(type(thing), name), name)  # Each lookup makes a new function of it.
        elif isinstance(member, property) or isinstance(thing, np.ndarray):
            return self.native.call(getattr, (thing, name))
        else:
            guards.attribute(thing, name)
            if member is not None and self.stage.is_local(thing):
                guards.attribute(type(thing), name)
        has_hook = own_hook(thing, "__getattr__") or own_hook(thing, "__getattribute__")
        value = (
            object.__getattribute__(thing, name) if has_hook and not isinstance(thing, type) else getattr(thing, name)
        )
        return self.paths.bound(
            value, lambda: AttributeError(f"'{type(thing).__name__}' object has no attribute '{name}'")
        )

    def require_unstored(self, thing: Any) -> None:
        """Call this before reading its `__dict__`, in which a guard would take a staged store for the caller's own."""
        stage = self.stage
        if not stage.is_local(thing) and not isinstance(thing, Watched | type):
            if any(slot.holder is thing for region in stage.regions for slot in region.changes):
                stage.host(thing)

    def set(self, thing: Any, name: str, value: Any) -> None:
        """Assign to the attribute, or delete it if the value is UNBOUND."""

        def apply(holder: Any) -> None:
            if isinstance(holder := self.stage.stand_in(holder), HostValue):
                self.plain_set(holder, name, value)
            elif value is UNBOUND and (hook := own_hook(holder, "__delattr__")):
                self.calls.call(hook, (holder, name))
            elif has_own_setattr(holder) and value is not UNBOUND:
                self.calls.call(own_hook(holder, "__setattr__"), (holder, name, value))
            else:
                self.plain_set(holder, name, value)

        self.paths.specialize([thing], apply)

    def plain_set(self, thing: Any, name: str, value: Any) -> None:
        """Do what `object.__setattr__` does."""
        if isinstance(thing, HostValue):
            function, args = (delattr, (thing, name)) if value is UNBOUND else (setattr, (thing, name, value))
            self.fallback.at_run_time(function, args, {}, f"`.{name}` can be changed only at run time", is_effect=True)
            return
        if isinstance(thing, StagedArray):
            raise Refusal(f"`.{name}` of a run-time array cannot be assigned to; compute a new array")
        member, old = class_member(type(thing), name), vars(thing).get(name) if isinstance(thing, Watched) else None
        if isinstance(thing, type) and isinstance(vars(thing).get(name), staticmethod | classmethod):
            raise Refusal(f"a compiled function cannot replace the method `{name}`; replace it outside")
        if isinstance(member, property) and is_python_code(member.fdel) and value is UNBOUND:
            self.calls.call(member.fdel, (thing,))
        elif isinstance(member, property) and is_python_code(member.fset) and value is not UNBOUND:
            self.calls.call(member.fset, (thing, value))
        elif (setter := user_method(member, "__set__")) and value is not UNBOUND:
            self.stage.guards.track(member, name)
            self.calls.call(setter, (member, thing, value))
        elif isinstance(thing, Watched) and isinstance(old, Parameter) and not isinstance(value, Parameter):
            self.stage.guards.attribute(thing, name)
            self.native.call(assign, (old, value))
        else:
            if value is UNBOUND:
                self.plain_get(thing, name)
            self.heap.store(AttributeSlot(thing, name), value, f"{self.stage.guards.label(thing)}.{name}")
