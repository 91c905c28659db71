"""Formatting makes a str, or a Text where the string shows run-time values."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from mscc.staging.callbacks.messages import formatted, join_text
from mscc.staging.interpreter.effect_analysis import EffectAnalysis
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.objects.nesting import MAX_NESTING, contained
from mscc.staging.objects.stand_ins import Choice, HostValue, Shown, Text
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import has_rows
from mscc.tensors.ndarrays import StagedScalar
from mscc.tensors.tensor import as_number
from mscc.tensors.trace import NeedsRunTime, Watched

if TYPE_CHECKING:
    from mscc.staging.interpreter.calls import Calls
    from mscc.staging.interpreter.fallback import Fallback
    from mscc.staging.interpreter.heap import Heap
    from mscc.staging.interpreter.native_calls import NativeCalls
    from mscc.staging.interpreter.paths import Paths


class Formatting:
    stage: Stage
    calls: Calls
    fallback: Fallback
    heap: Heap
    native: NativeCalls
    paths: Paths

    def can_show(self, thing: Any, names: Iterable[str] = ()) -> bool:
        """Return whether it, and its attributes with these names, can be formatted now.

        What that reads is then guarded.
        """
        for each in contained(thing):
            self.heap.guard_contents(each)
            self.stage.guards.everything_in(each, is_deep=not isinstance(each, Watched))
        analysis = EffectAnalysis(self.stage, names=names)
        return analysis.is_safe([thing], [thing] if names else []) and not analysis.may_store_outside

    def as_text(self, thing: Any, render: Callable[[Any], str] = str, special: str = "") -> Any:
        """Return `render(thing)` as a str or a Text. `special` names the user's method that would do it."""

        def apply(thing: Any) -> Any:
            if isinstance(thing, Text) and render is str:
                return thing
            if any(isinstance(each, HostValue) for each in contained(thing)):
                return self.fallback.at_run_time(render, (thing,), {}, "this object can be shown only at run time")
            if any(isinstance(each, Text) or has_rows(each) for each in contained(thing)):
                return Text((Shown(self.stage.as_it_is_now(thing), render),))
            if method := special and user_method(thing, special):
                return self.calls.call(method, (thing,))
            if not self.can_show(thing):
                return self.fallback.at_run_time(
                    render, (thing,), {}, "showing this object may have effects", is_effect=True
                )
            return formatted(self.stage, lambda: render(thing))

        def as_string(thing: Any) -> Any:
            text = apply(thing)
            return Text((Shown(text, str),)) if isinstance(text, HostValue) else text

        return self.paths.specialize([thing], as_string, MAX_NESTING)

    def format_value(self, thing: Any, spec: Any = "") -> Any:
        if not isinstance(spec, str):
            return self.native.call(format, (thing, spec))
        if isinstance(thing, StagedScalar) and thing.dtype.is_float:
            thing = as_number(self.stage.read(thing))  # Unlike `str`, this shows the digits of a Python float.
        return (
            self.as_text(thing, lambda value: format(value, spec))
            if spec or user_method(thing, "__format__")
            else self.as_text(thing, str, "__str__")
        )

    def format_string(self, template: str, /, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, HostValue | Text | Choice) or has_rows(each) for each in contained((args, kwargs))):
            return NotImplemented
        fields = [field for _, field, _, _ in string.Formatter().parse(template) if field]
        names = [name for field in fields for name in re.findall(r"\.(\w+)", field)]
        if not self.can_show((args, self.stage.allocated(kwargs)), names):
            reason = "showing this object may have effects"
            return self.fallback.at_run_time(template.format, args, kwargs, reason, is_effect=True)
        try:
            return formatted(self.stage, lambda: template.format(*args, **kwargs))
        except NeedsRunTime:
            return NotImplemented

    def join_parts(self, separator: str, parts: Any) -> Any:
        if isinstance(parts, list) and all(isinstance(part, str | Text) for part in parts):
            return join_text([piece for part in parts for piece in (separator, part)][1:])
        return self.native.call(separator.join, (parts,))
