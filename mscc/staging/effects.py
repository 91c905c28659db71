"""`print` and `raise` as they happen at run time, and the strings that show run-time values."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir import Location
from mscc.ir.dtypes import Array
from mscc.primitives.effects import Formatted, Omitted, Represented
from mscc.staging.departure import freeze, thaw
from mscc.staging.objects import Shown, Text
from mscc.staging.regions import Region
from mscc.staging.stage import MARK_CLOSE, MARK_OPEN, Stage
from mscc.staging.surprises import once
from mscc.tensors.tensor import Number, Tensor
from mscc.tensors.trace import InFormat, eagerly

_MARKS = re.compile(f"{MARK_OPEN}(\\d+){MARK_CLOSE}")
# Attributes that staging puts on an exception.
_DELIBERATE, _PLACES, _REGION = "_mscc_deliberate", "_mscc_places", "_mscc_region"


def mark_deliberate(error: BaseException) -> BaseException:
    """Marks an exception as coming from the user's own `raise` or `assert`."""
    vars(error)[_DELIBERATE] = True
    return error


def unmark(error: BaseException) -> BaseException:
    """Removes all that staging has put on it."""
    for name in [name for name in vars(error) if name.startswith("_mscc")]:
        del vars(error)[name]
    return error


def is_deliberate(error: BaseException) -> bool:
    return _DELIBERATE in vars(error)


def is_from_program(error: BaseException) -> bool:
    """Whether the staged program raised it. A signal's handler did not, nor did staging for its own ends."""
    return isinstance(error, Exception) or is_deliberate(error)


def note_region(error: BaseException, region: Region) -> None:
    vars(error).setdefault(_REGION, region.first_serial)


def is_from_region(error: BaseException, region: Region) -> bool:
    """Whether it was raised right there, and not in a run-time branch or loop inside it."""
    return bool(vars(error).get(_REGION, region.first_serial) == region.first_serial)


def places_of(error: BaseException) -> list[Location]:
    """The user's lines that were being staged when it was raised, innermost first."""
    places: list[Location] = vars(error).setdefault(_PLACES, [])
    return places


def formatted(stage: Stage, render: Callable[[], Any]) -> Any:
    """The string that `render` makes, as a Text if it shows run-time values."""
    outer, shown = stage.shown, list[Shown]()
    stage.shown = shown
    try:
        text = render()
    finally:
        stage.shown = outer
    if not shown or not isinstance(text, str):
        return text
    pieces = _MARKS.split(text)
    return Text(tuple(shown[int(piece)] if position % 2 else piece for position, piece in enumerate(pieces) if piece))


def join_text(pieces: Sequence[Any]) -> str | Text:
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    return Text(tuple(part for piece in pieces for part in (piece.parts if isinstance(piece, Text) else [piece])))


def _action(
    stage: Stage, thing: Any, text: str | Text, act: Callable[[Any], Any], error: type[BaseException] | None
) -> tuple[p.Action, list[Any]]:
    """In Python the effect is `act(thing)`. A program without Python shows `text`."""
    pattern, operands = freeze(stage, thing)
    count = len(operands)
    message: list[str | int | Formatted | Represented] = []
    for part in text.parts if isinstance(text, Text) else [text]:
        if isinstance(part, Shown) and isinstance(part.item, Tensor):
            value = stage.read(part.item)
            operands += [value] * (value not in operands)
            position, render = operands.index(value), part.render
            if isinstance(render, InFormat):
                message.append(Formatted(position, render.specification, value.type))
            else:
                is_repr = render is repr and not isinstance(part.item, Number)
                message.append(Represented(position, value.type) if is_repr else position)
        else:
            message.append(part if isinstance(part, str) else Omitted("..."))

    site = stage.site(print)

    def run(arrays: Sequence[Array]) -> list[Array]:
        with eagerly():
            once(site, lambda: act(thaw(pattern, arrays[:count])))
        return []

    return p.Action(run, tuple(message), error), operands


def print_at_run_time(stage: Stage, text: str | Text, options: dict[str, Any]) -> None:
    p.show(*_action(stage, text, text, lambda line: print(line, end="", **options), None))


def raise_at_run_time(stage: Stage, error: BaseException) -> None:
    stage.before_raise(error)
    places, location = vars(error).pop(_PLACES, []), stage.builder.location
    location = places[0] if places else location
    was_deliberate = vars(error).pop(_DELIBERATE, False)

    def raise_again(fresh: BaseException) -> None:
        unmark(fresh)
        if location is not None:
            note = f"raised by compiled code at\n{location.excerpt()}"
            fresh.__notes__ = [note]
        raise fresh

    only = error.args[0] if len(error.args) == 1 else None
    text = (
        only if isinstance(only, Text) else formatted(stage, lambda: str(error if len(error.args) < 2 else error.args))
    )
    # Each run raises a copy, since an exception remembers its traceback.
    action, operands = _action(stage, stage.born(error), text, raise_again, type(error))
    vars(error).update({_PLACES: places, **({_DELIBERATE: True} if was_deliberate else {})})
    with stage.builder.at(location):
        p.fail(action, operands)
