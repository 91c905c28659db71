"""Writes the function of one tile, and the `map_tiles` that takes a group's place."""

from __future__ import annotations

from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Block, Builder, Dim, Function, Op, Value, building, current_builder
from mscc.ir.dtypes import int64
from mscc.ir.ranges import exceeds, is_multiple, range_of
from mscc.machine.cost import is_free, likely_bytes
from mscc.machine.target import Target
from mscc.passes.rematerialize import is_widening
from mscc.passes.tiling.chunks import Chunker, chunk_size
from mscc.passes.tiling.groups import Group
from mscc.transforms.dead_code import remove_dead_code
from mscc.transforms.rewriter import Rewriter, conform


class TileFunction(Rewriter):
    """A tile takes outer tensors whole and looks at its own part of them. It writes its own window of each result."""

    def __init__(self, name: str, target: Target) -> None:
        Rewriter.__init__(self)
        self.function = Function(name, Block([Value(p.INDEX, "tile")]))
        self._target = target
        self._captured: list[Value] = []

    def call_for_each(self, count: Dim) -> list[Value]:
        """Emits the `map_tiles`, once the function has its results."""
        remove_dead_code(self.function)
        operands = [p.iota(size=count, dtype=int64), *self._captured]
        return p.map_tiles(self.function, operands, size=count, mapped=(True, *(False for _ in self._captured)))

    def read(self, value: Value) -> Value:
        if value not in self.values:
            op = value.op
            if op is not None and ((is_free(op) and not self._is_made_once(op)) or self._is_decoded_anew(op)):
                return self.op(op)[0]
            param = self.values[value] = Value(self.type(value), value.name)
            param.range = value.range
            self._captured.append(value)
            self.function.body.params.append(param)
        return self.values[value]

    def _is_decoded_anew(self, op: Op) -> bool:
        """A large narrow tensor is read faster than its widened copy."""
        return is_widening(op) and likely_bytes(op.result) > self._target.l2_bytes // 2

    def _is_made_once(self, view: Op) -> bool:
        """A reshape of a view may be a copy, and a small matrix is read faster once it has been transposed."""
        if view.operator is p.reshape:
            return view.operands[0].op is not None and isinstance(view.operands[0].op.operator, p.View)
        size = view.result.type.size * view.result.dtype.itemsize
        return view.operator is p.permute and not exceeds(size, self._target.l2_bytes // 2)


class Tiler(TileFunction, Chunker):
    def __init__(self, name: str, group: Group, most: int) -> None:
        Chunker.__init__(self, group.units, group.target)
        TileFunction.__init__(self, f"{name}_tile", group.target)
        # The operations as they were, for the run-time sizes that are too small to tile.
        self.untiled = Block()
        self._group = group
        self._most = most

    def _define(self, value: Value, part: Value) -> None:
        part.name = part.name or value.name
        (self.chunks if value in self._group.axes else self.values)[value] = part

    def _emit(self, ops: Sequence[Op]) -> None:
        for op in ops:
            with current_builder().at(op.location):
                if op.operator is p.loop:
                    results = self._loop(op)
                elif (cut := self._group.cuts.get(op)) is not None:
                    results = [self.apply(op, cut, self.operands(op, cut))]
                else:
                    results = self.op(op)
            for value, part in zip(op.results, results, strict=True):
                self._define(value, part)

    def _loop(self, op: Op) -> Sequence[Value]:
        (body,), axes = op.regions, self._group.axes
        wanted = [None, *map(axes.get, body.params[1:])]
        proceed, *initials = map(self.chunk, op.operands[1:], wanted)
        copy = Block([Value(p.INDEX), *(Value(initial.type) for initial in initials)])
        for param, part in zip(body.params, copy.params, strict=True):
            self._define(param, part)
        with current_builder().inside(copy):
            self._emit(body.ops)
            copy.results = list(map(self.chunk, body.results, [*wanted, *map(axes.get, body.results[len(wanted) :])]))
        return p.loop(self.read(op.operands[0]), proceed, initials, copy).results

    def _window(self, value: Value, count: Dim) -> Value:
        """A value that is not cut gets a row for each tile."""
        axis, shape = self._group.axes.get(value), self.type(value).shape
        part, starts = self.chunk(value, axis), list[Dim](0 for _ in shape)
        if axis is None:
            row = p.reshape(part, shape=(1, *shape))
            return p.tile_window(row, starts=(self.function.body.params[0].dim, *starts), shape=(count, *shape))
        starts[axis] = self.scaled(self.start, value, axis)
        return p.tile_window(part, starts=tuple(starts), shape=shape)

    def emit(self, readers: dict[Value, set[Op | None]]) -> list[Op]:
        """Returns the operations that take the group's place. They define the same values that left it."""
        group, inside = self._group, set(self._group.inside)
        leaving = {x: None for op in group.inside for x in op.results if not readers.get(x, set()) <= inside}
        # A view is taken again outside, so that only what it looks at is stored.
        views: list[Op] = []
        for op in reversed(group.inside):
            if isinstance(op.operator, p.View) and op.result in leaving:
                del leaving[op.result]
                leaving[op.operands[0]] = None
                views.insert(0, op)
        with building(builder := Builder(block := Block())), builder.at(group.inside[0].location):
            partial = sum(likely_bytes(x) for x in leaving if x not in group.axes)
            if isinstance(self.units, int) or not (group.may_share_large or partial > self._target.l1_bytes):
                results = self._map(list(leaving))
            else:  # A few tiles would not repay their partial results, or the threads that they take from a GEMM.
                is_long = p.less(p.dim_value(2 * self._most), p.dim_value(self.units))
                with builder.inside(tiled := Block()):
                    tiled.results = self._map(list(leaving))
                with builder.inside(self.untiled):
                    self.untiled.results = Rewriter().inline(Block([], group.inside, list(leaving)))
                results = p.cond(is_long, tiled, self.untiled)
            for value, result in zip(leaving, results, strict=True):
                builder.append(p.identity, [conform(result, value.type)], {}, [value])
        return [*block.ops, *views]

    def _map(self, leaving: list[Value]) -> list[Value]:
        group, (count, size), windows = self._group, self._plan(), dict[Value, Value]()
        location = current_builder().location
        with building(builder := Builder(self.function.body)), builder.at(location):
            index, most = self.function.body.params[0].dim, self.dims(size)
            self.start, self.size = index * most, chunk_size(self.dims(self.units), most, index)
            for op in group.inside:
                self._emit([op])
                with builder.at(op.location):
                    windows |= {x: self._window(x, self.dims(count)) for x in op.results if x in leaving}
        self.function.body.results = [windows[x] for x in leaving]
        results = self.call_for_each(count)
        return [conform(self._joined(x, result), x.type) for x, result in zip(leaving, results, strict=True)]

    def _joined(self, value: Value, result: Value) -> Value:
        if value in self._group.axes:
            return result
        if value.op is not None and isinstance(value.op.operator, p.Primitive):
            return value.op.operator.reduction(result, axes=(0,))
        return p.gather(result, p.dim_value(0))  # Every tile has computed the same.

    def _plan(self) -> tuple[Dim, Dim]:
        """Emits the number of tiles, which is at least one, and the size that makes them about equal."""
        count = p.as_dim(p.maximum(p.dim_value(p.ceil_quotient(self.units, self._most)), p.dim_value(1)))
        if is_multiple(self.units, self._most) and range_of(self.units).least > 0:
            return count, self._most
        return count, p.as_dim(p.minimum(p.dim_value(p.ceil_quotient(self.units, count)), p.dim_value(self._most)))
