"""Writing to a tensor in place.

The result of indexing or reshaping is a snapshot: later writes to its source do not show in it. A write to the
snapshot does reach the source, so `x[0][1] = 5` and `x.view(-1)[3] = 5` do what they say.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mscc import primitives as p
from mscc.frontend.promotion import operand_value
from mscc.frontend.shapes import broadcast_to
from mscc.frontend.tensor import Tensor, value_of, wrap
from mscc.frontend.trace import current
from mscc.ir import Value

# (read the part from the whole, put a new part back into the whole)
_Step = tuple[Callable[[Value], Value], Callable[[Value, Value], Value]]
# A longer chain of views of views is a loop that whittles a tensor down, and not a way to address part of it.
_MAX_STEPS = 8


@dataclass(frozen=True)
class _View:
    root: weakref.ref[Tensor]
    steps: tuple[_Step, ...]


def view_of(source: Tensor, read: Callable[[Value], Value], put: Callable[[Value, Value], Value]) -> Tensor:
    """`read(source)`, such that writing `new` to it makes the source `put(source, new)`."""
    view = wrap(read(value_of(source)))
    outer: _View | None = source._view
    if outer is None or outer.root() is None or len(outer.steps) >= _MAX_STEPS:
        outer = _View(weakref.ref(source), ())
    view._view = _View(outer.root, (*outer.steps, (read, put)))
    return view


def update(tensor: Tensor, change: Callable[[Value], Value]) -> None:
    """Replaces the tensor's contents with `change(contents)`."""
    trace = current.trace
    trace.write(tensor, change(value_of(tensor)))
    view: _View | None = tensor._view
    root = view and view.root()
    if view is None or root is None or not trace.can_reach(root):
        return

    def changed(whole: Value, steps: tuple[_Step, ...]) -> Value:
        if not steps:
            return change(whole)
        read, put = steps[0]
        return put(whole, changed(read(whole), steps[1:]))

    update(root, lambda whole: changed(whole, view.steps))


def assign(tensor: Tensor, new: Any) -> Tensor:
    """Gives the tensor new contents, cast to its dtype and broadcast to its shape."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"only a Parameter or a tensor can be assigned to, not {type(tensor).__name__}")
    value, shape = operand_value(new, tensor.dtype), tensor._type.shape
    if value.type.size == 1 and value.rank > len(shape):
        value = p.reshape(value, shape=())
    value = broadcast_to(value, shape)
    update(tensor, lambda old: value)
    return tensor
