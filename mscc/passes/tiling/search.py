"""Chooses what to tile, along which axis, and how large a tile is.

    h = tanh(x @ w1); g = (h @ w2) * ...        h, dw = map_tiles(@tile, ...)      @tile does all of that for one chunk
    dw = transpose(h) @ g                       dw = sum(dw, axis=0)               of the rows, and its part of each sum

One rule serves networks and their gradients, convolutions, attention and recurrent loops: start at a matmul, a
Fourier transform or a loop, cut one of its axes, and follow that cut through every operation that can keep it. A tile
runs in one thread, with no barrier. The size of a tile is bounded here, and their number follows from the axis's
length, at run time if need be. Neither depends on the number of threads, so the bits do not either.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from mscc import primitives as p
from mscc.ir import Block, Entry, Function, Op, Value, symbols_of
from mscc.ir.ranges import exceeds, likely, likely_value
from mscc.machine.cost import GEMM_CALL, LONG_AXIS, ShapeOf, arithmetic_cost, is_free, likely_bytes, long_shape, op_cost
from mscc.machine.target import Target
from mscc.passes.rematerialize import inflating_formula
from mscc.passes.tiling.chunks import cuts_of
from mscc.passes.tiling.groups import Group
from mscc.passes.tiling.tiler import Tiler

# What tiles may cost beyond the whole. They win it back in threads and in cache.
_ALLOWED_OVERHEAD = 1.35
# What more tiles may cost beyond the cheapest number. They serve more cores.
_ALLOWED_FOR_MORE = 1.03
# What is left of a group is only an estimate of the one that would start there.
_HOPELESS_OVERHEAD = 1.5
# A partial result goes through memory to another core, which adds it up.
_PARTIAL_RESULT = 20
# With at least this many tiles, an operand that leaves the cache still serves all cores.
_MANY_TILES = 8
# More tiles than this serve no more cores.
_ENOUGH_TILES = 64
# How many operations one search looks at. With the seeds that it rules out, this keeps the pass linear.
_REACH = 600
# Shorter rows would make a tile's reads and writes scattered.
_MIN_COLUMNS = 64
# Tiles nest this deep at most. Estimates of run-time sizes would not end that by themselves.
_MAX_DEPTH = 3

# These fuse with no other of their kind, so only a tile keeps what passes between them in the cache.
_HEAVY = (p.Matmul, p.FourierRoutine)

_Seed = tuple[Op, p.Cut | int]


@dataclass
class _Choice:
    group: Group
    # The most units in a tile, and the likely number of tiles.
    size: int
    count: int
    # The cost of each item of the group's work: whole, and summed over the tiles.
    whole: list[float]
    tiled: list[float]

    @property
    def overhead(self) -> float:
        return sum(self.tiled) / sum(self.whole)


def tile_and_fuse(unit: Entry, target: Target) -> bool:
    return _Search(unit.function, target, depth=0).run()


class _Search:
    def __init__(self, function: Function, target: Target, *, depth: int) -> None:
        self._function = function
        self._target = target
        # Cutting a tile again gains no threads, so it is done only to keep a large tensor out of memory.
        self._depth = depth
        self._untiled: set[Block] = set()
        self._hopeless: set[_Seed] = set()

    def run(self) -> bool:
        return sum(self._tile(block) for block in self._function.body.blocks() if block not in self._untiled) > 0

    def _tile(self, block: Block) -> bool:
        readers: dict[Value, set[Op | None]] = {value: {None} for value in block.results}
        for op in block.ops:
            for value in op.uses():
                readers.setdefault(value, set()).add(op)
        done, ops, position = list[Op](), block.ops, 0
        while position < len(ops):
            best = self._best(ops[position : position + _REACH], readers)
            if best is None:
                position += 1
                continue
            group, tiler = best.group, Tiler(self._function.name, best.group, best.size)
            done += [*ops[:position], *group.ahead, *tiler.emit(readers)]
            self._untiled.update(tiler.untiled.blocks())
            if self._depth + 1 < _MAX_DEPTH:
                _Search(tiler.function, self._target, depth=self._depth + 1).run()
            reach = position + len(group.inside) + len(group.ahead) + len(group.after)
            ops, position = [*group.after, *ops[reach:]], 0
        block.ops = [*done, *ops]
        return bool(done)

    def _best(self, ops: Sequence[Op], readers: dict[Value, set[Op | None]]) -> _Choice | None:
        first = ops[0]
        seeds: list[p.Cut | int] = []
        if first.operator is p.loop and not first.effectful:
            seeds = [0, 1]
        elif self._is_pairwise(first) or (
            isinstance(first.operator, _HEAVY)
            and (arithmetic_cost(first) > GEMM_CALL or not first.result.type.is_static)
        ):
            seeds = [cut for cut in cuts_of(first) if cut.result is not None]
        found = [x for seed in seeds if (first, seed) not in self._hopeless for x in self._choices(ops, seed, readers)]
        if not found:
            return None
        most = max(map(_arithmetic, found))
        found = [each for each in found if _arithmetic(each) >= 0.9 * most]
        least = min(each.overhead for each in found)
        return max(
            (each for each in found if each.overhead <= _ALLOWED_FOR_MORE * least),
            key=lambda each: (min(each.count, _ENOUGH_TILES), -each.overhead),
        )

    def _is_pairwise(self, op: Op) -> bool:
        """Tells whether a reduction makes a large matrix of two small ones as a matmul does, as distances are made."""
        if not isinstance(op.operator, p.Reduction) or op.result.rank < 2:
            return False
        is_large = exceeds(op.result.type.size * op.result.dtype.itemsize, 4 * self._target.l2_bytes)
        formula = inflating_formula(op.operands[0], self._target) if is_large else []
        sources = {x for link in formula for x in link.operands if x.op not in formula}
        return bool(formula) and sum(map(likely_bytes, sources)) < likely_bytes(op.result)

    def _groups(self, ops: Sequence[Op], seed: p.Cut | int) -> Iterator[Group]:
        yield (group := Group(self._target).grow(ops, seed))
        if isinstance(group.units, int) and 0 < group.units < 2 * _MANY_TILES and len(group.inside) > 1:
            yield Group(self._target, least_units=2 * _MANY_TILES).grow(ops, seed)
        if group.met_large:
            least = _MANY_TILES * self._target.gemm_block[1]
            yield Group(self._target, least_units=least, may_share_large=True).grow(ops, seed)

    def _choices(self, ops: Sequence[Op], seed: p.Cut | int, readers: dict[Value, set[Op | None]]) -> list[_Choice]:
        found: list[_Choice] = []
        for group in self._groups(ops, seed):
            sized = list(self._sizes(group)) if self._has_purpose(group, readers) else []
            found += (choice for choice in sized if choice.overhead <= _ALLOWED_OVERHEAD)
            if not found and not group.met_large and group.inside:
                self._rule_out(group, sized, is_cut_short=len(ops) == _REACH)
        return found

    def _has_purpose(self, group: Group, readers: dict[Value, set[Op | None]]) -> bool:
        """A lone matmul and its epilogue are tiled by the GEMM itself, unless that stores what could be reduced."""
        inside, heavy = set(group.inside), [(op, n) for op, n in group.work if isinstance(op.operator, _HEAVY)]
        made = [*(op for op, _ in heavy), *filter(self._is_pairwise, group.inside[:1])]
        has_frames = any(
            isinstance(op.operator, p.FourierRoutine) and inflating_formula(op.operands[0], self._target)
            for op in group.inside[:1]
        )
        if not self._depth and has_frames + sum(repeats for op, repeats in heavy if op in group.cuts) >= 2:
            return True
        shape_of, limit = long_shape, 4 * self._target.l2_bytes
        largest = max((likely_bytes(op.result, shape_of) for op in made), default=0)
        leaving = (x for op in inside for x in op.results if not readers.get(x, set()) <= inside)
        is_reduced = len(heavy) >= 2 or any(isinstance(op.operator, p.Reduction | p.Routine) for op in inside)
        return is_reduced and 2 * max((likely_bytes(x, shape_of) for x in leaving), default=0) < largest > limit

    def _sizes(self, group: Group) -> Iterator[_Choice]:
        target, shape_of = self._target, _shapes(group)
        units = likely(group.units, lambda symbol: likely_value(symbol, LONG_AXIS))
        whole = [repeats * op_cost(op, target, shape_of) for op, repeats in group.work]
        counts = [2, 3, *(1 << power for power in range(2, units.bit_length())), units]
        least = max(target.gemm_block[1] if group.may_share_large else 1, _least_for_columns(group, units, shape_of))
        for size in dict.fromkeys(-(-units // count) for count in counts if 1 < count <= units):
            count = -(-units // size)
            if size < least or sum(whole) < count * target.task_cost or (group.may_share_large and count < _MANY_TILES):
                continue
            tiled = [repeats * count * _tile_cost(op, group, size / units, shape_of) for op, repeats in group.work]
            yield _Choice(group, size, count, whole, tiled)

    def _rule_out(self, group: Group, sized: list[_Choice], *, is_cut_short: bool) -> None:
        """Marks the later matmuls from which the rest of this group would not pay either."""
        promising: set[int] = set()
        for choice in sized:
            rests = zip(accumulate(reversed(choice.whole)), accumulate(reversed(choice.tiled)), strict=True)
            promising.update(
                len(group.work) - 1 - back
                for back, (whole, tiled) in enumerate(rests)
                if whole >= choice.count * self._target.task_cost and tiled <= _HOPELESS_OVERHEAD * whole
            )
        inside, seen = set(group.inside), group.work[: len(group.work) // 2] if is_cut_short else group.work
        self._hopeless.update(
            (op, group.cuts[op]) for at, (op, _) in enumerate(seen) if at not in promising and op in inside
        )


def _arithmetic(choice: _Choice) -> float:
    """Measures how much of the program a group covers, at the same sizes for all groups."""
    return sum(repeats * arithmetic_cost(op) for op, repeats in choice.group.work)


def _least_for_columns(group: Group, units: int, shape_of: ShapeOf) -> int:
    """Returns the fewest units that leave long rows in a tile which takes some of a Fourier transform's columns."""
    columns = (
        likely(op.operator.columns(shape_of(op.operands[0]), op.attrs["axis"]))
        for op, cut in group.cuts.items()
        if isinstance(op.operator, p.FourierRoutine) and (cut.result or 0) > op.attrs["axis"]
    )
    return max((_MIN_COLUMNS * units // max(count, 1) for count in columns), default=1)


def _shapes(group: Group) -> ShapeOf:
    """Tiles are sized as if the axis that they cut were long. A shorter one makes fewer of them."""
    long = set(symbols_of(group.units))

    @cache
    def shape_of(x: Value) -> Sequence[int]:
        shape: Sequence[int] = likely(x.shape, lambda s: likely_value(s, LONG_AXIS) if s in long else likely_value(s))
        return shape

    return shape_of


def _tile_cost(op: Op, group: Group, fraction: float, shape_of: ShapeOf) -> float:
    cut = group.cuts.get(op)
    if cut is None or is_free(op):
        return op_cost(op, group.target, shape_of)
    axes = dict(zip((*op.operands, op.result), (*cut.operands, cut.result), strict=True))

    def chunk_shape(x: Value) -> list[int]:
        return [round(size * fraction) if axis == axes[x] else size for axis, size in enumerate(shape_of(x))]

    partial = likely_bytes(op.result, shape_of) // op.result.dtype.itemsize if cut.result is None else 0
    return op_cost(op, group.target, chunk_shape) + _PARTIAL_RESULT * partial
