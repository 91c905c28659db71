"""Schedules each contraction as a GEMM or as direct loops, and lets the operations around it follow its layout.

    contract(x, w)        permute(reshape(matmul(reshape(permute(slide(pad(permute(x))))), reshape(permute(w)))))

The windows are only views, so the GEMM gathers them as it goes (`kernels/prologues.py`). A conversion of an operand
to a wider type becomes the GEMM's accumulator type, so that no pass sees, moves or stores the wide copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mscc import primitives as p
from mscc.ir import Attrs, Device, DType, Entry, Op, Value, product
from mscc.ir.ranges import exceeds, likely
from mscc.machine.target import Target
from mscc.passes.layout import LayoutPropagation
from mscc.passes.polyphase import by_phases
from mscc.primitives.contractions import Sliding, loops_of
from mscc.primitives.loop_nests import RESULT
from mscc.transforms.rewriter import rewrite

# About as many channels as fill a vector.
_VECTOR = 8
# With fewer features than this, the vector lanes run along the image even if that must be transposed.
_FEW_FEATURES = 3
# A convolution that makes no more features than this of each channel counts as depthwise.
_MAX_MULTIPLIER = 8
# Direct loops read the image once for each feature. With more terms than this in a sum, that suits only a few.
_MAX_DIRECT_DEPTH = 1024
# A batch of this many matrices, each of which takes no more loads than that, runs as direct loops.
_MIN_BATCH, _MAX_TINY_LOADS = 8, 256
# So many rows, times a matrix with no longer sides than that, are elementwise work.
_MIN_POINTS, _MAX_COORDINATES = 48, 4


def schedule_contractions(unit: Entry, target: Target) -> bool:
    has_any = any(isinstance(op.operator, p.Contraction) for op in unit.function.body.walk())
    return has_any and rewrite(unit.function, _Scheduler(target))


class _Scheduler(LayoutPropagation):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target

    def op(self, op: Op) -> Sequence[Value]:
        if not isinstance(op.operator, p.Contraction):
            return super().op(op)
        a, b = map(_as_stored, self.read_all(op.operands))
        attrs = self.attrs(op) | {"accumulator": op.result.dtype}
        if op.operator is p.matmul and self._target.vector_bytes and _is_batch_of_tiny(a, b):
            return [_tiny_products(a, b, op.result.dtype)]
        if op.operator is p.matmul and self._target.vector_bytes and _maps_points(a, b):
            return [_by_terms(*(p.cast(x, dtype=op.result.dtype) for x in (a, b)))]
        if op.operator is p.matmul:
            return [p.matmul.accumulated(op.result.dtype, a, b)]
        return [self.keep_layout_of(_scheduled(self._target, (a, b), attrs))]


def _as_stored(x: Value) -> Value:
    """Returns the narrower tensor that `x` was converted from, under the same views, or else `x`."""
    op = x.op
    if op is not None and isinstance(op.operator, p.View):
        source = _as_stored(op.operands[0])
        return x if source is op.operands[0] else op.operator(source, **op.attrs)
    source = op.operands[0] if op is not None and op.operator is p.cast else x
    is_exact = source.dtype.is_integer or (source.dtype.is_float and x.dtype.is_float)
    return source if is_exact and x.dtype in p.Contraction.NATIVE and source.dtype.itemsize < x.dtype.itemsize else x


def _is_batch_of_tiny(a: Value, b: Value) -> bool:
    """Tells whether a GEMM would spend longer on going from one matrix of a batch to the next than on the matrices."""
    *batch, m, k = a.shape
    # The lanes run along a row of `b`, and load it one by one unless it is contiguous.
    loads = b.shape[-1] if p.is_transposed(b) or not isinstance(b.shape[-1], int) else -(-b.shape[-1] // _VECTOR)
    return likely(product(batch)) >= _MIN_BATCH and not exceeds(m * k * loads, _MAX_TINY_LOADS)


def _maps_points(a: Value, b: Value) -> bool:
    """Tells whether a tiny matrix multiplies many short rows, which would fill few of a GEMM's lanes."""
    is_tiny = all(isinstance(size, int) and size <= _MAX_COORDINATES for size in b.shape[-2:])
    return is_tiny and likely(a.shape[-2]) >= _MIN_POINTS


def _by_terms(a: Value, b: Value) -> Value:
    shape, depth = (*a.shape[:-1], b.shape[-1]), a.shape[-1]
    assert isinstance(depth, int)
    total = p.zeros(a.type.with_shape(shape))
    for step in range(depth):
        x, y = (p.broadcast(p.slice_axis(x, a.rank - back, step, 1), shape=shape) for x, back in ((a, 1), (b, 2)))
        total = p.multiply_add(x, y, total) if a.dtype.is_float else p.add(total, p.multiply(x, y))
    return total


def _tiny_products(a: Value, b: Value, dtype: DType) -> Value:
    form = p.matmul.general_form(a.type, b.type, accumulator=dtype)
    if b.shape[-1] == 1 and not p.is_transposed(a) and likely(a.shape[-1]) >= 2 * _VECTOR:
        # With one column, only the rows of `a` can fill the lanes.
        return p.LoopNest((a, b), form).as_sum(reduces_first=False)
    return p.contract.accumulated(dtype, a, b, **form)


def _scheduled(target: Target, operands: Sequence[Value], attrs: Attrs) -> Value:
    nest = p.LoopNest(operands, attrs)
    if not nest.taps:
        return nest.as_matmul()
    is_direct = not nest.features and not nest.channels
    features, channels = likely((nest.size(nest.features), nest.size(nest.channels)))
    is_deep = channels >= _VECTOR
    if target.guards_windows and not nest.channels and (is_direct or (nest.groups and features <= _MAX_MULTIPLIER)):
        return nest.as_windows(_order_in_memory(nest, operands, attrs))
    # A GPU's GEMM has tiles for few features too.
    takes_any_width = target.device is Device.GPU
    suits_phases = target.gemm_reads_views and (is_direct or is_deep or takes_any_width)
    if nest.image == RESULT and suits_phases and _overlaps(nest, attrs):
        channels_last = (*nest.points, *nest.groups, *nest.features, *nest.channels)
        order = _order_in_memory(nest, operands, attrs) if is_direct else channels_last
        if (result := by_phases(nest, operands, attrs, order, partial(_scheduled, target))) is not None:
            return result
    if is_direct:
        return nest.as_direct(_order_in_memory(nest, operands, attrs))
    is_channels_last = _order_in_memory(nest, operands, attrs)[-1] in nest.channels
    if nest.output == RESULT and target.vector_bytes and (loops := _along_rows(nest, operands, attrs)):
        return nest.as_direct(loops)
    least_features = _FEW_FEATURES if is_channels_last else 2 * _VECTOR
    if target.gemm_reads_views and nest.image != RESULT and (takes_any_width or features >= least_features):
        return nest.as_matmul(has_inner_channels=is_deep, has_left_image=True)
    # As the columns, the filters are packed once, and the image is gathered in runs: whole pixels, or a row of taps.
    has_point_rows = features >= _VECTOR * (2 if is_deep else 4)
    return nest.as_matmul(has_point_rows=has_point_rows, has_inner_channels=has_point_rows and is_deep)


def _along_rows(nest: p.LoopNest, operands: Sequence[Value], attrs: Attrs) -> tuple[int, ...] | None:
    """Orders the loops of a convolution with too few features for a GEMM, if lanes can run along its image's rows."""
    order, own = _order_in_memory(nest, operands, attrs), attrs["subscripts"][nest.image]
    sliding = {axis.stop: axis for axis in own if isinstance(axis, Sliding)}
    row = sliding.get(order[-1])
    if row is None or row.stride != 1 or likely(nest.size((row.stop,))) < 2 * _VECTOR:
        return None
    if not _overlaps(nest, attrs):  # No two rows share a load, and a GEMM has no windows to gather.
        return None
    most = _VECTOR if likely(nest.size((*nest.channels, *nest.taps))) <= _MAX_DIRECT_DEPTH else _FEW_FEATURES
    at = min(order.index(axis.tap) for axis in sliding.values())
    return (*order[:at], *nest.features, *order[at:]) if likely(nest.size(nest.features)) <= most else None


def _overlaps(nest: p.LoopNest, attrs: Attrs) -> bool:
    sliding = (axis for axis in attrs["subscripts"][nest.image] if isinstance(axis, Sliding))
    return any(exceeds(nest.size((axis.tap,)), axis.stride) for axis in sliding)


def _order_in_memory(nest: p.LoopNest, operands: Sequence[Value], attrs: Attrs) -> tuple[int, ...]:
    """Orders the loops as the image lies in memory, or as the output does if the image is the result."""
    at = nest.image if nest.image < len(operands) else nest.output
    own, transpose = attrs["subscripts"][at], operands[at].made_by(p.permute)
    axes = p.inverse_permutation(transpose.attrs["axes"]) if transpose else range(len(own))
    order = loops_of(tuple(own[axis] for axis in axes))
    return (*(tap for tap in nest.taps if tap not in order), *order)
