"""This module stages `print` and `raise`, and the strings that show run-time values."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from mscc import primitives as p
from mscc.ir.dtypes import Array
from mscc.primitives.effects import Formatted, Omitted, Represented
from mscc.staging.errors import DELIBERATE, PLACES, unmark
from mscc.staging.objects.stand_ins import Shown, Text
from mscc.staging.state.effect_log import once
from mscc.staging.state.stage import MARK_CLOSE, MARK_OPEN, Stage
from mscc.staging.values.marshalling import marshal, unmarshal
from mscc.tensors.tensor import Number, Tensor
from mscc.tensors.trace import InFormat, eagerly

_MARKS = re.compile(f"{MARK_OPEN}(\\d+){MARK_CLOSE}")


def formatted(stage: Stage, render: Callable[[], Any]) -> Any:
    """Return the string that `render` makes, as a Text if it shows run-time values."""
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
    """Build an effect. In Python it is `act(thing)`, and a program without Python shows `text`."""
    pattern, operands = marshal(stage, thing)
    count = len(operands)
    message: list[str | int | Formatted | Represented] = []
    for part in text.parts if isinstance(text, Text) else [text]:
        if isinstance(part, Shown) and isinstance(part.item, Tensor):
            value = stage.read(part.item)
            if value not in operands:
                operands.append(value)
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
            once(site, lambda: act(unmarshal(pattern, arrays[:count])))
        return []

    return p.Action(run, tuple(message), error), operands


def print_at_run_time(stage: Stage, text: str | Text, options: dict[str, Any]) -> None:
    p.show(*_action(stage, text, text, lambda line: print(line, end="", **options), None))


def raise_at_run_time(stage: Stage, error: BaseException) -> None:
    stage.before_raise(error)
    places, location = vars(error).pop(PLACES, []), stage.builder.location
    location = places[0] if places else location
    was_deliberate = vars(error).pop(DELIBERATE, False)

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
    action, operands = _action(stage, stage.allocated(error), text, raise_again, type(error))
    vars(error).update({PLACES: places, **({DELIBERATE: True} if was_deliberate else {})})
    with stage.builder.at(location):
        p.fail(action, operands)
