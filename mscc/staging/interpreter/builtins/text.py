"""This module defines stand-ins for the functions that format and print."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from mscc.staging.callbacks.messages import join_text, print_at_run_time
from mscc.staging.interpreter.builtins.registry import handles
from mscc.staging.interpreter.introspection import user_method
from mscc.staging.objects.stand_ins import (
    HostValue,
    unhosted,
)

if TYPE_CHECKING:
    from mscc.staging.interpreter import Interpreter


@handles(str)
def _str(interp: Interpreter, *args: Any) -> Any:
    return interp.formatting.as_text(args[0], str, "__str__") if len(args) == 1 else NotImplemented


@handles(repr)
def _repr(interp: Interpreter, thing: Any) -> Any:
    return interp.formatting.as_text(thing, repr, "__repr__")


@handles(print)
def _print(
    interp: Interpreter, *things: Any, sep: Any = None, end: Any = None, file: Any = None, flush: bool = False
) -> None:
    pieces = [piece for thing in things for piece in (" " if sep is None else sep, _str(interp, thing))][1:]
    if (
        isinstance(file := unhosted(file), HostValue)
        or interp.stage.is_local(file)
        or (file is not sys.stdout and user_method(file, "write"))
    ):
        text = interp.paths.specialize(pieces, lambda *parts: join_text([*parts, "\n" if end is None else end]))
        interp.calls.call(interp.attributes.get(file, "write"), (text,))
        interp.paths.branch(
            interp.paths.truth(flush), lambda: interp.calls.call(interp.attributes.get(file, "flush")), lambda: None
        )
        return
    flush = interp.paths.truth(flush) is not False
    options = {"flush": flush} if file is None or file is sys.stdout else {"flush": flush, "file": file}
    if "file" in options:
        interp.stage.note_callback("`print` writes to a file", is_inevitable=True)
    interp.paths.specialize(
        pieces,
        lambda *parts: print_at_run_time(interp.stage, join_text([*parts, "\n" if end is None else end]), options),
    )


@handles(format)
def _format(interp: Interpreter, thing: Any, spec: Any = "") -> Any:
    return interp.formatting.format_value(thing, spec)
