"""Writing to a tensor in place.

The result of indexing or reshaping is a snapshot: later writes to its source do not show in it. A write to the
snapshot does reach the source, so `x[0][1] = 5` and `x.view(-1)[3] = 5` do what they say.
"""

from __future__ import annotations

import functools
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

_Change = Callable[[Value], Value]
# (read the part from the whole, put a new part back into the whole)
_Step = tuple[_Change, Callable[[Value, Value], Value]]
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


def source_of_view(tensor: Tensor) -> Tensor | None:
    """The tensor that a write to this one would reach."""
    if current.trace.is_staging and tensor._value is None:
        return None  # A view from outside passes a write on when the call returns.
    root: Tensor | None = tensor._view and tensor._view.root()
    return root if root is not None and current.trace.can_reach(root) else None


def update(tensor: Tensor, change: _Change) -> None:
    """Replaces the tensor's contents with `change(contents)`."""
    _update_one(tensor, change)
    for other, condition in current.trace.aliases(tensor):
        _update_one(other, functools.partial(_change_if, condition, change))


def _change_if(condition: Value, change: _Change, old: Value) -> Value:
    return p.select(p.broadcast_to(condition, old.shape), change(old), old)


def _update_one(tensor: Tensor, change: _Change) -> None:
    def changed(steps: tuple[_Step, ...], whole: Value) -> Value:
        if not steps:
            return change(whole)
        read, put = steps[0]
        return put(whole, changed(steps[1:], read(whole)))

    current.trace.write(tensor, change(value_of(tensor)))
    if (root := source_of_view(tensor)) is not None:
        update(root, functools.partial(changed, tensor._view.steps))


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
