"""Replaces the reductions of a matrix of scores by passes over it, each of which computes the scores again.

    s = q @ k.T; e = exp(s - max(s))          out, total, top = reduce_scores(q, k, v)          a running softmax
    out = (e / sum(e)) @ v                    delta = reduce_scores(q, g, k, v, top)
    ... and their gradient, from g            dq = reduce_scores(q, g, k, v, top, total, delta)
                                              dk, dv = reduce_scores(k, v, q, g, top, total, delta)

The later passes evaluate the program's own formulas, so they serve any mask, bias or dropout. All passes over a
matrix multiply in the same way, or a score could exceed its maximum. Where the fused kernels do not fit, each pass is a
loop over chunks, if the matrix is so large that this repays.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

from mscc import primitives as p
from mscc.ir import Block, Builder, Device, DType, Entry, Op, Value, building, product
from mscc.ir.dtypes import HALVES, float32
from mscc.ir.ranges import exceeds
from mscc.machine.cost import likely_bytes, likely_shape, long_shape, long_size
from mscc.machine.target import Target
from mscc.passes.tiling.running import reduce_in_chunks
from mscc.primitives.score_reductions import ScorePlan, ScoreTiles, reduce_scores
from mscc.targets.cuda.attention.chunks import chunk_bytes, in_chunks, of_rows, totals_type
from mscc.targets.cuda.attention.groups import Group, grouped
from mscc.targets.cuda.attention.scores import Readers, ScoreMatrix, Sink
from mscc.targets.cuda.attention.tiles import Demand, choose_tiles
from mscc.transforms.dead_code import remove_dead_code
from mscc.transforms.rewriter import conform

if TYPE_CHECKING:
    from mscc.targets.cuda.target import CudaTarget

# With fewer rows or columns than this, as in decoding, the scores take less memory than the keys, and most of a tile
# would be idle.
_MIN_SIDE = 32
# A kernel needs a row for every so many bytes of a block's cache: 4,096 rows, or 32 blocks.
_BYTES_PER_ROW = 64
# Chunks repay computing the scores again only if there are more than this many.
_MIN_CHUNKS = 4
# Each plain sum takes registers for a whole tile.
_MAX_SUMS = 2


def fuse_attention(unit: Entry, target: Target) -> bool:
    changed = False
    for block in list(unit.function.body.blocks()):
        readers = None
        for seed in [op for op in block.ops if op.operator is p.matmul and op.device is not Device.CPU]:
            if likely_bytes(seed.result, long_shape) <= 2 * target.l2_bytes or seed not in block.ops:
                continue
            matrix, readers = ScoreMatrix(seed), readers or _readers_in(block)
            has_softmax = matrix.grow(readers) and any(map(matrix.in_softmax, matrix.sinks.values()))
            is_done = has_softmax and (_fuse(block, matrix, readers, target) or _chunk(block, matrix, target))
            if is_done or _run_reductions(block, seed, target):
                remove_dead_code(unit.function)  # The matrix's other products are no seeds any more.
                changed, readers = True, None
    return changed


def _readers_in(block: Block) -> Readers:
    readers: dict[Value, list[Op | None]] = defaultdict(list, {x: [None] for x in block.results})
    for op in block.ops:
        for x in dict.fromkeys(op.uses()):
            readers[x].append(op)
    return readers


def _replace_groups(block: Block, items: Sequence[Op | Group], emit: Callable[[Group], None]) -> None:
    block.ops = []
    for item in items:
        if isinstance(item, Group):
            with building(builder := Builder(own := Block())), builder.at(item.sinks[-1].op.location):
                emit(item)
            block.ops += [*item.formula.views.ops, *own.ops]
        else:
            block.ops.append(item)


def _is_huge(seed: Op, target: Target) -> bool:
    """A matrix that grows with two sizes at once is huge for quite ordinary ones."""
    is_quadratic = not any(isinstance(size, int) for size in seed.result.shape[-2:])
    return likely_bytes(seed.result, long_shape if is_quadratic else likely_shape) > _MIN_CHUNKS * chunk_bytes(target)


def _chunk(block: Block, matrix: ScoreMatrix, target: Target) -> bool:
    """All passes cut the same axis, so that their matmuls are the same."""
    is_transposed, *others = {sink.is_transposed for sink in matrix.sinks.values() if sink.is_maximum}

    def emit(group: Group) -> None:
        for sink, totals in zip(group.sinks, in_chunks(group, target, is_transposed=is_transposed), strict=True):
            matrix.define(sink, totals)

    has_chunks = exceeds(matrix.sides(is_transposed)[0], 2 * target.gemm_block[1] - 1)
    if others or not (has_chunks and _is_huge(matrix.seed, target)):
        return False
    items = grouped(matrix, block.ops, lambda group: True)
    assert items is not None
    _replace_groups(block, items, emit)
    return True


def _run_reductions(block: Block, seed: Op, target: Target) -> bool:
    """Tries the CPU's running reductions, which need no softmax and can cut a long row."""
    is_huge = likely_bytes(seed.result) > _MIN_CHUNKS * chunk_bytes(target)
    return is_huge and reduce_in_chunks(block, seed, replace(target, l2_bytes=2 * chunk_bytes(target)))


def _fuse(block: Block, matrix: ScoreMatrix, readers: Readers, target: Target) -> bool:
    matmuls = [matrix.seed, *(op for op, sink in matrix.sinks.items() if sink.is_weighted)]
    shorter = min(long_size(matrix.rows), long_size(matrix.cols))
    if shorter < _MIN_SIDE or not (matmuls[1:] or _is_huge(matrix.seed, target)):
        return False
    if any(op.result.dtype is not float32 for op in (matrix.seed, *matrix.sinks)):
        return False
    dtype = matrix.seed.operands[0].dtype
    units = [(dtype, True)] if dtype in HALVES else []
    units += [(float32, True)] if cast("CudaTarget", target).tf32 else []
    # Large heads of 16-bit floats do better in chunks, whose matmuls use tensor cores.
    is_narrow = dtype in HALVES and all(x.dtype is dtype for op in matmuls for x in op.operands)
    for unit in units[:1] if is_narrow else [*units, (float32, False)]:
        kernels = _Kernels(*unit, target.l2_bytes // _BYTES_PER_ROW, readers)
        if (items := grouped(matrix, block.ops, kernels.fits)) is not None:
            is_alone = sum(isinstance(item, Group) for item in items) == 1
            _replace_groups(block, items, lambda group: kernels.emit(group, is_alone=is_alone))  # noqa: B023
            return True
    return False


@dataclass
class _Kernels:
    """Makes each group one fused kernel, whose lines have `dtype`."""

    dtype: DType
    on_tensor_cores: bool
    min_rows: int
    readers: Readers

    def fits(self, group: Group) -> bool:
        first, *others = group.sinks
        weighted = len(group.formula.weighed)
        if any(sink.is_transposed != group.is_transposed for sink in others):
            return False
        if first.is_maximum and (weighted > 1 or any(sink.softmax is not group.softmax for sink in others)):
            return False
        has_rows = long_size(product(group.matrix.batch) * group.rows) >= self.min_rows
        return has_rows and len(group.sinks) - weighted <= _MAX_SUMS and self._tiles(group) is not None

    @staticmethod
    def _lines(group: Group) -> tuple[list[Value], list[Value]]:
        """Returns the rows' lines for each product, and the columns' for each product and each weighted sum."""
        pairs, at = group.formula.products, group.is_transposed
        return [pair[at] for pair in pairs], [*(pair[not at] for pair in pairs), *group.formula.weighed.values()]

    def _tiles(self, group: Group) -> ScoreTiles | None:
        own, streamed = self._lines(group)
        widths = [x.shape[-1] for x in streamed]
        weights = (sink.op.operands[group.matrix.is_on_right(sink)] for sink in group.formula.weighed)
        if self.dtype is not float32 and any(x.dtype is not self.dtype for x in (*own, *streamed, *weights)):
            return None
        if not all(isinstance(width, int) for width in widths):
            return None
        counts = len(own), len(set(streamed)), len(group.formula.weighed), len(group.formula.tensors)
        demand = Demand(*counts, max(map(long_size, widths)), self.dtype.itemsize)
        return choose_tiles(demand, long_size(group.rows), on_tensor_cores=self.on_tensor_cores)

    def emit(self, group: Group, *, is_alone: bool) -> None:
        casts = {sink: self._narrowing(sink) for sink in group.formula.weighed}
        dtype = self.dtype if all(casts.values()) else float32
        types = [totals_type(group, sink).with_dtype(dtype if sink.is_weighted else float32) for sink in group.sinks]

        def unfused() -> list[Value]:
            rows = p.as_dim(p.minimum(p.dim_value(group.rows), p.dim_value(_MIN_SIDE)))
            pairs = zip(of_rows(group, 0, rows, is_transposed=group.is_transposed), types, strict=True)
            return [conform(p.cast(x, dtype=type.dtype), type) for x, type in pairs]

        # A call may turn out to be a step of decoding, whose few rows would leave most of the GPU idle.
        may_decode = is_alone and not isinstance(group.rows, int) and group.rows != group.cols
        has_few = p.less(p.dim_value(group.rows if may_decode else _MIN_SIDE), p.dim_value(_MIN_SIDE))
        results = p.branch(has_few, unfused, lambda: self._kernel(group, dtype))
        for sink, totals, type in zip(group.sinks, results, types, strict=True):
            result = group.matrix.define(sink, conform(totals, type))
            for op in casts[sink] if type.dtype is not float32 else ():
                op.operator, op.operands, op.attrs = p.identity, (result,), {}

    def _narrowing(self, sink: Sink) -> list[Op]:
        """Returns the readers of a weighted sum, if all round it to the lines' type. The kernel then does that."""
        readers = self.readers.get(sink.op.result, ())
        casts = [op for op in readers if op and op.operator is p.cast and op.result.dtype is self.dtype]
        return casts if len(casts) == len(readers) else []

    def _kernel(self, group: Group, dtype: DType) -> list[Value]:
        formula, tiles, first = group.formula, self._tiles(group), group.sinks[0]
        assert tiles is not None
        (own, streamed), weighted = self._lines(group), list(formula.weighed)
        streams = list(dict.fromkeys(streamed))
        numbers = tuple(map(streams.index, streamed))
        sums = [sink for sink in group.sinks if not (sink.is_weighted or sink.is_maximum)]
        formula.function.body.results = [formula.terms[x] for x in ([first] if group.softmax else [*weighted, *sums])]
        plan = ScorePlan(
            formula.function,
            products=numbers[: len(own)],
            weighted=numbers[len(own) :],
            is_transposed=group.is_transposed,
            softmax=group.softmax,
            is_normalized=any(sink.is_normalized for sink in weighted),
            tiles=tiles,
        )
        # A softmax always has its sum.
        plain = [(sums or [first])[0], first] if group.softmax else sums
        types = [*(totals_type(group, x).with_dtype(dtype) for x in weighted), *(totals_type(group, x) for x in plain)]
        operands = [*(p.cast(x, dtype=self.dtype) for x in (*own, *streams)), *formula.tensors]
        results = dict(zip([*weighted, *plain], reduce_scores(operands, types, plan), strict=True))
        return [results[sink if sink in results else sums[0]] for sink in group.sinks]
