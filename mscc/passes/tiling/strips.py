"""Writes the function of one overlapped strip, and the `map_tiles` that takes the place of its chain's end."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Builder, Dim, Op, Value, building, current_builder
from mscc.machine.target import Target
from mscc.passes.tiling.footprints import Footprint, Loop, Starts, Window, is_padding
from mscc.passes.tiling.tiler import TileFunction
from mscc.transforms.rewriter import conform


class Link(NamedTuple):
    op: Op
    loop: Loop
    needs: list[Footprint | None]


def emit_strips(name: str, links: list[Link], windows: dict[Value, Window], target: Target) -> list[Op]:
    """Returns operations that define the result of the first link."""
    root, strip = links[0].op, _Strip(f"{name}_strip", windows, target)
    with building(builder := Builder(strip.function.body)), builder.at(root.location):
        for link in reversed(links):
            strip.emit(link)
        strip.function.body.results = [strip.own_part(links[0])]
    with building(builder := Builder(block := Block())), builder.at(root.location):
        (result,) = strip.call_for_each(len(windows[root.result].starts))
        builder.append(p.identity, [conform(result, root.result.type)], {}, [root.result])
    return block.ops


def _replaced(items: tuple[Dim, ...], axis: int, *new: Dim) -> tuple[Dim, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


class _Strip(TileFunction):
    def __init__(self, name: str, windows: dict[Value, Window], target: Target) -> None:
        super().__init__(name, target)
        self._windows = windows
        self._parts: dict[Value, Value] = {}

    def _each(self, numbers: Starts) -> Dim:
        """Emits this strip's number among those of all strips."""
        index, steps = self.function.body.params[0], set(np.diff(numbers).tolist())
        if len(steps) == 1:
            return index.dim * int(steps.pop()) + int(numbers[0])
        return p.as_dim(p.gather(p.literal(numbers), index))

    def _operand(self, x: Value, need: Footprint, wanted: Window) -> Value:
        held = self._windows[x] if x in self._parts else Window(np.zeros_like(wanted.starts), need.loop.length)
        part = self._parts[x] if x in self._parts else self.read(x)
        if held.size == wanted.size:
            return part
        axis, (outer, inner), start = need.loop.axis, self.dims(need.loop[2:]), self._each(wanted.starts - held.starts)
        if (outer, inner) == (1, 1):
            return p.slice_axis(part, axis, start, wanted.size)
        apart = p.reshape(part, shape=_replaced(part.shape, axis, outer, held.size, inner))
        joined = _replaced(part.shape, axis, outer * wanted.size * inner)
        return p.reshape(p.slice_axis(apart, axis + 1, start, wanted.size), shape=joined)

    def emit(self, link: Link) -> None:
        (op, loop, needs), window = link, self._windows[link.op.result]
        assert isinstance(op.operator, p.Primitive)
        with current_builder().at(op.location):
            pairs = zip(op.operands, needs, strict=True)
            operands = [self._operand(x, need, need.of(window)) if need else self.read(x) for x, need in pairs]
            attrs = op.operator.resized_attrs(
                self.attrs(op), loop.axis, self.dims(loop.outer * window.size * loop.inner)
            )
            last = needs[-1]
            if is_padding(op) and needs[0] is None and last is not None:
                part = self._padded(link, last, operands[1])
            else:
                if op.operator is p.slide and loop.axis == attrs["axis"] + 1:
                    attrs["stops"] = window.size
                elif op.operator is p.strided_slice:
                    attrs["starts"] = _replaced(attrs["starts"], loop.axis, 0)
                part = op.operator(*operands, **attrs)
        part.name = part.name or op.result.name
        self._parts[op.result] = part

    def _padded(self, link: Link, need: Footprint, x: Value) -> Value:
        """Pads every strip on both sides, by no more than its size. Only those at an edge look at the padding."""
        (op, loop, _), window = link, self._windows[link.op.result]
        inner, attrs = need.of(window), self.attrs(op)
        before, after = (
            min(each, window.size) for each in (-need.offset, loop.length - need.loop.length + need.offset)
        )
        shape = _replaced(self.type(op.result).shape, loop.axis, before + inner.size + after)
        fill = p.full(x.type.with_shape(shape), p.uniform_value(op.operands[0]))
        padded = p.write_slice(fill, x, **attrs | {"starts": _replaced(attrs["starts"], loop.axis, before)})
        starts = np.clip(
            window.starts + need.offset - inner.starts + before, 0, before + inner.size + after - window.size
        )
        return p.slice_axis(padded, loop.axis, self._each(starts), window.size)

    def own_part(self, root: Link) -> Value:
        x, axis = root.op.result, root.loop.axis
        starts, size = self._windows[x]
        own = np.arange(len(starts)) * size
        part = p.slice_axis(self._parts[x], axis, self._each(own - starts), self._each(starts + size - own))
        return p.tile_window(part, starts=_replaced((0,) * x.rank, axis, self._each(own)), shape=self.type(x).shape)
