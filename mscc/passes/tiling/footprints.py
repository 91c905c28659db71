"""Says which window of each operand an operation needs for a window of its result, halos included."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mscc import primitives as p
from mscc.ir import Dim, Op, Shape, product
from mscc.ir.dims import exact_quotient
from mscc.passes.tiling.chunks import cut_along

Starts: TypeAlias = NDArray[np.int64]


class Loop(NamedTuple):
    """Finds the loop that is cut in a tensor. A reshape may have joined it with others in one axis."""

    axis: int
    length: int
    outer: Dim = 1
    inner: Dim = 1


class Window(NamedTuple):
    """Every tile takes `size` steps of the loop, from its own start."""

    starts: Starts
    size: int


class Footprint(NamedTuple):
    """Step `i` of the result reads `span` steps of the operand, from `i * stride + offset`, as far as they exist."""

    loop: Loop
    stride: int = 1
    offset: int = 0
    span: int = 1

    def of(self, result: Window) -> Window:
        size = min((result.size - 1) * self.stride + self.span, self.loop.length)
        return Window(np.clip(result.starts * self.stride + self.offset, 0, self.loop.length - size), size)


def union(windows: list[Window], length: int) -> Window:
    if len(windows) == 1:
        return windows[0]
    starts = np.min([each.starts for each in windows], 0)
    size = max(int((each.starts + each.size - starts).max()) for each in windows)
    return Window(np.minimum(starts, length - size), size)


def is_padding(op: Op) -> bool:
    is_store = op.operator is p.write_slice and not op.attrs["accumulate"] and set(op.attrs["steps"]) == {1}
    return is_store and p.uniform_value(op.operands[0]) is not None


def footprints(op: Op, loop: Loop) -> list[Footprint | None] | None:
    """Gives None for an operand that is needed whole, or in place of the list if the operation cannot be cut so."""
    if op.operator is p.reshape:
        found = _reshaped(loop, op.result.shape, op.operands[0].shape)
        return [Footprint(found)] if found else None
    if cut := cut_along(op, loop.axis):
        return [None if axis is None else Footprint(loop._replace(axis=axis)) for axis in cut.operands]
    if (loop.outer, loop.inner) != (1, 1) or not op.operands:
        return None
    attrs, axis = op.attrs, loop.axis
    if op.operator is p.slide and axis == attrs["axis"] + 1:
        axis, stride, offset, span = axis - 1, attrs["stride"], 0, (attrs["taps"] - 1) * attrs["dilation"] + 1
    elif op.operator is p.strided_slice and attrs["steps"][axis] > 0:
        stride, offset, span = attrs["steps"][axis], attrs["starts"][axis], 1
    elif is_padding(op):
        stride, offset, span = 1, -attrs["starts"][axis], 1
    else:
        return None
    length = op.operands[-1].shape[axis]
    if not (isinstance(length, int) and isinstance(offset, int) and isinstance(span, int)):
        return None
    return [*(None for _ in op.operands[1:]), Footprint(Loop(axis, length), stride, offset, span)]


def _reshaped(loop: Loop, shape: Shape, other: Shape) -> Loop | None:
    before = product(shape[: loop.axis]) * loop.outer
    for axis, size in enumerate(other):
        outer = exact_quotient(before, product(other[:axis]))
        if outer is not None and (inner := exact_quotient(size, outer * loop.length)) is not None:
            return Loop(axis, loop.length, outer, inner)
    return None
