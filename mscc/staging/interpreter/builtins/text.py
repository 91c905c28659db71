"""Stand-ins for the functions that format and print."""

from __future__ import annotations

import re
import string
import sys
from collections.abc import Callable
from typing import Any

from mscc.staging.callbacks.messages import formatted, join_text, print_at_run_time
from mscc.staging.interpreter.builtins.registry import handles
from mscc.staging.interpreter.native_calls import user_method
from mscc.staging.interpreter.operators import Protocols
from mscc.staging.objects.nesting import MAX_NESTING, contained
from mscc.staging.objects.stand_ins import (
    Choice,
    HostValue,
    Shown,
    Text,
    unhosted,
)
from mscc.staging.values.lists import has_rows
from mscc.tensors.trace import NeedsRunTime


def as_text(self: Protocols, thing: Any, render: Callable[[Any], str] = str, special: str = "") -> Any:
    """`render(thing)`: a str, or a Text. `special` names the method of the user's that would do it."""

    def apply(thing: Any) -> Any:
        if isinstance(thing, Text) and render is str:
            return thing
        if any(isinstance(each, HostValue) for each in contained(thing)):
            return self.at_run_time(render, (thing,), {}, "this object can be shown only at run time")
        if any(isinstance(each, Text) or has_rows(each) for each in contained(thing)):
            return Text((Shown(self.stage.as_it_is_now(thing), render),))
        if method := special and user_method(thing, special):
            return self.call(method, (thing,))
        if not self.can_show(thing):
            return self.at_run_time(render, (thing,), {}, "showing this object may have effects", is_effect=True)
        return formatted(self.stage, lambda: render(thing))

    def as_string(thing: Any) -> Any:
        text = apply(thing)
        return Text((Shown(text, str),)) if isinstance(text, HostValue) else text

    return self.specialize([thing], as_string, MAX_NESTING)


@handles(str)
def _str(self: Protocols, *args: Any) -> Any:
    return as_text(self, args[0], str, "__str__") if len(args) == 1 else NotImplemented


@handles(repr)
def _repr(self: Protocols, thing: Any) -> Any:
    return as_text(self, thing, repr, "__repr__")


@handles(format)
def format_value(self: Protocols, thing: Any, spec: Any = "") -> Any:
    if not isinstance(spec, str):
        return self.native(format, (thing, spec))
    return (
        as_text(self, thing, lambda value: format(value, spec))
        if spec or user_method(thing, "__format__")
        else _str(self, thing)
    )


def format_string(self: Protocols, template: str, *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(each, HostValue | Text | Choice) or has_rows(each) for each in contained((args, kwargs))):
        return NotImplemented
    fields = [field for _, field, _, _ in string.Formatter().parse(template) if field]
    names = [name for field in fields for name in re.findall(r"\.(\w+)", field)]
    if not self.can_show((args, self.stage.allocated(kwargs)), names):
        reason = "showing this object may have effects"
        return self.at_run_time(template.format, args, kwargs, reason, is_effect=True)
    try:
        return formatted(self.stage, lambda: template.format(*args, **kwargs))
    except NeedsRunTime:
        return NotImplemented


def join_parts(self: Protocols, separator: str, parts: Any) -> Any:
    if isinstance(parts, list) and all(isinstance(part, str | Text) for part in parts):
        return join_text([piece for part in parts for piece in (separator, part)][1:])
    return self.native(separator.join, (parts,))


@handles(print)
def _print(
    self: Protocols, *things: Any, sep: Any = None, end: Any = None, file: Any = None, flush: bool = False
) -> None:
    pieces = [piece for thing in things for piece in (" " if sep is None else sep, _str(self, thing))][1:]
    if (
        isinstance(file := unhosted(file), HostValue)
        or self.stage.is_local(file)
        or (file is not sys.stdout and user_method(file, "write"))
    ):
        text = self.specialize(pieces, lambda *parts: join_text([*parts, "\n" if end is None else end]))
        self.call(self.attribute(file, "write"), (text,))
        self.branch(self.truth(flush), lambda: self.call(self.attribute(file, "flush")), lambda: None)
        return
    flush = self.truth(flush) is not False
    options = {"flush": flush} if file is None or file is sys.stdout else {"flush": flush, "file": file}
    if "file" in options:
        self.stage.note_callback("`print` writes to a file", is_inevitable=True)
    self.specialize(
        pieces, lambda *parts: print_at_run_time(self.stage, join_text([*parts, "\n" if end is None else end]), options)
    )
