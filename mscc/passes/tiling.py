"""Row pipelines: pushes a tile of rows through many operations, in one thread's cache and with no barrier between.

    h = tanh(x @ w1); g = (h @ w2) * ...        h, dw = map(@tile, ...)       @tile does all of that for one chunk of
    dw = transpose(h) @ g                       dw = sum(dw, axis=0)          the rows, and gives its part of each sum

One rule serves networks and their gradients, convolutions, attention and recurrent loops: start at a matrix product
or a loop, cut one of its axes into chunks, and follow that cut through every operation that can keep it. A cost model
chooses the axis and the number of tiles. Neither depends on the number of threads, so the bits do not either.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mscc import primitives as p
from mscc.ir import Block, Builder, Function, Op, Value, building, current_builder
from mscc.ir.dtypes import int64
from mscc.passes.splits import Split, attrs_for_part, splits_of
from mscc.transforms.rewriter import Rewriter

_PARTS = (2, 3, 4, 8, 16, 32, 64)
# Costs count multiply-adds, of which a core does about fifty in a nanosecond.
_CHEAP, _COSTLY, _PACK, _PARTIAL_SUM = 2, 15, 8, 40
_CALL, _PRODUCT_CALL = 200, 6000
_MIN_TILE_COST = 250_000
# What tiles may cost beyond the whole. They win it back in threads and in cache.
_ALLOWED_OVERHEAD = 1.35
# What more tiles may cost beyond the cheapest number. They serve more cores.
_ALLOWED_FOR_MORE = 1.03
# A tensor with more elements than this leaves L2, and touching it costs this many times as much.
_CACHED_ELEMENTS, _UNCACHED = 1 << 16, 2.5
# Every tile reads all of a product's shared operand, which must stay in L2. One in L1 need not be packed.
_MAX_SHARED_BYTES, _UNPACKED_BYTES = 256 << 10, 16 << 10
_TRIPS_ASSUMED = 16
# How many operations one search looks at. With the seeds that it rules out, this keeps the pass linear.
_REACH = 600
# A pipeline has ended once this many operations in a row have had to wait for it.
_MAX_GAP = 48
# What is left of a pipeline is only an estimate of the one that would start there.
_HOPELESS_OVERHEAD = 1.5

# A product or a loop, how it is cut, and into how many parts.
_Seed = tuple[Op, Split | int, int]


def form_pipelines(function: Function) -> Function:
    """In place."""
    body = function.body
    readers: dict[Value, list[Op | None]] = {value: [None] for value in body.results}
    for op in body.ops:
        for value in op.uses():
            readers.setdefault(value, []).append(op)
    body.ops = _with_pipelines(function.name, body.ops, readers)
    return function


def _size(value: Value) -> int:
    size = value.type.size
    return size if isinstance(size, int) else 0


def _is_given_matrix(value: Value) -> bool:
    """Such as a large weight, whose product does better with threads of its own and a packed copy."""
    while op := value.made_by(p.permute):
        value = op.operands[0]
    return value.op is None and value.rank == 2


def _cost(op: Op, split: Split | None = None, parts: int = 1) -> float:
    """Of all the parts together."""
    if not isinstance(op.operator, p.Primitive) or isinstance(op.operator, p.View) or not op.operands:
        return 0
    cost = _PARTIAL_SUM * parts * _size(op.result) if split and split.result is None else 0
    if op.operator is not p.matmul:
        points = _size(op.operands[1] if op.operator is p.write_slice else op.result)
        points = _size(op.operands[0]) if isinstance(op.operator, p.Reduction) else points
        each = _COSTLY if isinstance(op.operator, p.Elementwise) and op.operator.costly else _CHEAP
        return cost + parts * _CALL + points * each * (_UNCACHED if points > parts * _CACHED_ELEMENTS else 1)
    (a, b), cut_b = op.operands, split.operands[1] if split else None
    right = _size(b) / (1 if cut_b is None else parts)
    rows = _size(op.result) * (a.shape[-1] if isinstance(a.shape[-1], int) else 0) / parts / max(right, 1)
    is_packed = rows > 12 and right * b.dtype.itemsize > _UNPACKED_BYTES
    streamed = sum(_size(x) for x in (a, b, op.result) if _size(x) > parts * _CACHED_ELEMENTS) * _UNCACHED * _CHEAP
    return cost + streamed + parts * (right * (max(rows, 2) + _PACK * is_packed) + _PRODUCT_CALL)


@dataclass
class _Pipeline:
    parts: int
    # The axis along which each value that is made inside is cut.
    axes: dict[Value, int] = field(default_factory=dict)
    splits: dict[Op, Split] = field(default_factory=dict)
    inside: list[Op] = field(default_factory=list)
    ahead: list[Op] = field(default_factory=list)
    after: list[Op] = field(default_factory=list)
    whole_cost: float = 0
    tiled_cost: float = 0
    products: int = 0
    # The two costs so far, ahead of each product in the first half of the reach.
    marks: dict[Op, tuple[float, float]] = field(default_factory=dict)

    @property
    def is_worthwhile(self) -> bool:
        is_large = self.products >= 2 and self.whole_cost >= self.parts * _MIN_TILE_COST
        return is_large and self.overhead <= _ALLOWED_OVERHEAD

    @property
    def overhead(self) -> float:
        return self.tiled_cost / self.whole_cost

    def hopeless_seeds(self) -> Iterator[_Seed]:
        """The later products from which the rest of this pipeline would not pay either."""
        for op, (whole, tiled) in self.marks.items():
            whole, tiled = self.whole_cost - whole, self.tiled_cost - tiled
            if whole < self.parts * _MIN_TILE_COST or tiled > _HOPELESS_OVERHEAD * whole:
                yield op, self.splits[op], self.parts

    def grow(self, ops: Sequence[Op], seed: Split | int) -> _Pipeline:
        """From the first operation: a product that is cut by a Split, or a loop by its carries' axis."""
        unready: set[Value] = set()
        made: set[Value] = set()
        gap, has_check = 0, False
        for position, op in enumerate(ops):
            uses, costs = list(op.uses()), (self.whole_cost, self.tiled_cost)
            is_seed, is_touched = op is ops[0], not made.isdisjoint(uses)
            if not (is_seed or is_touched or (has_check and op.effectful)) and unready.isdisjoint(uses):
                self.ahead.append(op)
                continue
            if op.effectful:
                break  # What follows it may rely on a check that it makes, and it may not overtake one.
            has_check = has_check or any(x.operator.may_fail or "callee" in x.attrs for x in Block(ops=[op]).walk())
            if unready.isdisjoint(uses) and self._take(op, seed if is_seed else None):
                self.inside.append(op)
                made.update(op.results)
                gap = 0
                if op.operator is p.matmul and (len(ops) < _REACH or position < _REACH // 2):
                    self.marks[op] = costs
                unready.update(x for x in op.results if x not in self.axes and op.operator is not p.loop)
            elif is_seed or (gap := gap + 1) > _MAX_GAP:
                break
            else:
                self.after.append(op)
                unready.update(op.results)
        return self

    def _take(self, op: Op, seed: Split | int | None = None, trips: int = 1, *, may_sum: bool = True) -> bool:
        if op.operator is p.loop:
            return any(self._take_loop(op, axis, trips) for axis in ([seed] if isinstance(seed, int) else (0, 1)))
        for split in splits_of(op, self.parts):
            pairs = list(zip(op.operands, split.operands, strict=True))
            if seed not in (None, split) or any(self.axes.get(x, axis) != axis for x, axis in pairs):
                continue
            shared = [x for x, axis in pairs if axis is None] + [op.result] * (split.result is None)
            shared += filter(_is_given_matrix, op.operands[1:])
            if op.operator is p.matmul and any(_size(x) * x.dtype.itemsize > _MAX_SHARED_BYTES for x in shared):
                continue
            if split.result is not None:
                self.axes[op.result] = split.result
            elif not may_sum:
                continue
            self.splits[op] = split
            self.products += trips * (op.operator is p.matmul)
            self.whole_cost += trips * _cost(op)
            self.tiled_cost += trips * _cost(op, split, self.parts)
            return True
        return False

    def _take_loop(self, op: Op, axis: int, trips: int) -> bool:
        """Each tile runs the whole loop, so how often it runs must not depend on what is cut."""
        (body,), end = op.regions, len(op.regions[0].params)
        trial = _Pipeline(self.parts, dict(self.axes))
        carries = body.params[1:]
        cut = [x for x in carries if x.rank > axis and x.type.is_static and x.shape[axis] % self.parts == 0]  # type: ignore[operator]
        trial.axes |= dict.fromkeys(cut, axis)
        limit = p.uniform_value(op.operands[0])
        trips *= limit if p.loop.is_counted(op) and limit is not None else _TRIPS_ASSUMED
        for inner in body.ops:
            if not any(value in trial.axes for value in inner.uses()):
                if inner.regions or not isinstance(inner.operator, p.Primitive):
                    return False
                cost = 0 if inner.operator is p.gather and inner.operands[1].rank == 0 else trips * _cost(inner)
                trial.whole_cost, trial.tiled_cost = trial.whole_cost + cost, trial.tiled_cost + cost * self.parts
            elif not trial._take(inner, None, trips, may_sum=False):
                return False
        wanted = [None, *map(trial.axes.get, carries)]
        given = [
            (op.operands[0], None),
            *zip(op.operands[1:], wanted, strict=True),
            *zip(body.results, wanted, strict=False),
        ]
        sizes_known = all(x.type.is_static for x in (*op.results, *op.uses()))
        if not (cut and sizes_known) or any(trial.axes.get(x, own) != own for x, own in given):
            return False
        trial.axes |= {final: axis for final, carry in zip(op.results[1:], carries, strict=False) if carry in cut}
        rows = zip(op.results[end:], body.results[end:], strict=True)
        trial.axes |= {stack: trial.axes[row] + 1 for stack, row in rows if row in trial.axes}
        self.axes = trial.axes
        self.splits |= trial.splits
        self.products += trial.products
        self.whole_cost += trial.whole_cost
        self.tiled_cost += trial.tiled_cost
        return True


def _candidates(ops: Sequence[Op], hopeless: set[_Seed]) -> Iterator[_Pipeline]:
    first = ops[0]
    for parts in _PARTS if first.operator is p.loop or _cost(first) > 2 * _PRODUCT_CALL else ():
        splits = (split for split in splits_of(first, parts) if split.result is not None)
        for seed in (0, 1) if first.operator is p.loop else splits:
            if (first, seed, parts) in hopeless:
                continue
            if (pipeline := _Pipeline(parts).grow(ops, seed)).is_worthwhile:
                yield pipeline
            else:
                hopeless.update(pipeline.hopeless_seeds())


def _with_pipelines(name: str, ops: list[Op], readers: dict[Value, list[Op | None]]) -> list[Op]:
    done: list[Op] = []
    hopeless: set[_Seed] = set()
    position = 0
    while position < len(ops):
        is_seed = ops[position].operator in (p.matmul, p.loop) and not ops[position].effectful
        found = list(_candidates(ops[position : position + _REACH], hopeless)) if is_seed else []
        if not found:
            position += 1
            continue
        most = max(each.whole_cost for each in found)
        found = [each for each in found if each.whole_cost >= 0.9 * most]
        least = min(each.overhead for each in found)
        best = max((each for each in found if each.overhead <= _ALLOWED_FOR_MORE * least), key=lambda each: each.parts)
        reach = position + len(best.inside) + len(best.ahead) + len(best.after)
        done += [*ops[:position], *best.ahead, *_Tiler(name, best).emit(readers)]
        ops, position = [*best.after, *ops[reach:]], 0
    return [*done, *ops]


class _Tiler(Rewriter):
    """Writes the function of one tile. It takes outer tensors whole, and looks at its own chunk of them."""

    def __init__(self, name: str, pipeline: _Pipeline) -> None:
        super().__init__()
        self._pipeline = pipeline
        self._parts = pipeline.parts
        self._function = Function(f"{name}_tile", Block([Value(p.INDEX, "tile")]))
        self._captured: list[Value] = []
        self._tiles: dict[Value, Value] = {}

    def read(self, value: Value) -> Value:
        if value not in self.values:
            op = value.op
            # A transpose is made once, outside. What costs nothing is made again, so that it need not be stored.
            if op is not None and op.operator in (p.constant, p.iota, p.broadcast, p.slide, p.strided_slice):
                return self.op(op)[0]
            self._captured.append(value)
            self.values[value] = Value(value.type, value.name)
            self._function.body.params.append(self.values[value])
        return self.values[value]

    def _part(self, value: Value, axis: int | None) -> Value:
        if axis is None:
            return self.read(value)
        if value in self._tiles:
            return self._tiles[value]
        op = value.op
        if op is not None and isinstance(op.operator, p.View):
            if split := next((each for each in splits_of(op, self._parts) if each.result == axis), None):
                return self._primitive(op, split)
        size = value.shape[axis]
        assert isinstance(size, int)
        start = self._function.body.params[0].dim * (size // self._parts)
        return p.slice_axis(self.read(value), axis, start, size // self._parts)

    def _primitive(self, op: Op, split: Split) -> Value:
        assert isinstance(op.operator, p.Primitive)
        operands = [self._part(x, axis) for x, axis in zip(op.operands, split.operands, strict=True)]
        return op.operator(*operands, **attrs_for_part(op, self.attrs(op), split.result, self._parts))

    def _define(self, value: Value, part: Value) -> None:
        part.name = part.name or value.name
        (self._tiles if value in self._pipeline.axes else self.values)[value] = part

    def _emit(self, ops: Sequence[Op]) -> None:
        for op in ops:
            with current_builder().at(op.location):
                if op.operator is p.loop:
                    results = self._loop(op)
                else:
                    split = self._pipeline.splits.get(op)
                    results = self.op(op) if split is None else [self._primitive(op, split)]
            for value, part in zip(op.results, results, strict=True):
                self._define(value, part)

    def _loop(self, op: Op) -> Sequence[Value]:
        (body,), axes = op.regions, self._pipeline.axes
        wanted = [None, *map(axes.get, body.params[1:])]
        proceed, *initials = map(self._part, op.operands[1:], wanted)
        copy = Block([Value(p.INDEX), *(Value(initial.type) for initial in initials)])
        for param, part in zip(body.params, copy.params, strict=True):
            self._define(param, part)
        with current_builder().inside(copy):
            self._emit(body.ops)
            copy.results = list(map(self._part, body.results, [*wanted, *map(axes.get, body.results[len(wanted) :])]))
        return p.loop(self.read(op.operands[0]), proceed, initials, copy).results

    def emit(self, readers: dict[Value, list[Op | None]]) -> list[Op]:
        """The operations that take the pipeline's place. They define the same values that left it."""
        pipeline, inside = self._pipeline, set(self._pipeline.inside)
        leaving = {x: None for op in pipeline.inside for x in op.results if not inside.issuperset(readers.get(x, ()))}
        # A view is taken again outside, so that only what it looks at is stored.
        views: list[Op] = []
        for op in reversed(pipeline.inside):
            if isinstance(op.operator, p.View) and op.result in leaving:
                del leaving[op.result]
                leaving[op.operands[0]] = None
                views.insert(0, op)
        with building(Builder(self._function.body)):
            self._emit(pipeline.inside)
            self._function.body.results = [self._part(x, pipeline.axes.get(x)) for x in leaving]

        with building(builder := Builder(block := Block())), builder.at(pipeline.inside[0].location):
            operands = [p.iota(size=self._parts, dtype=int64), *self._captured]
            mapped = (True, *(False for _ in self._captured))
            stacks = p.map_examples(self._function, operands, size=self._parts, mapped=mapped)
            for value, stack in zip(leaving, stacks, strict=True):
                axis, is_sum = pipeline.axes.get(value), value.op in pipeline.splits
                if axis is not None:
                    whole = p.reshape(p.move_axis(stack, 0, axis), shape=value.shape)
                else:
                    whole = p.reduce_sum(stack, axes=(0,)) if is_sum else p.gather(stack, p.dim_value(0))
                builder.append(p.identity, [whole], {}, [value])
        return [*block.ops, *views]
