"""The cost model, which every pass and schedule shares. Its unit is one addition of one element of a vector.

A core does about 25 of those in a nanosecond. Only `runtime_cpp/mscc/cpu/gemm/plan.h` has figures of its own, since it
decides at run time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from mscc import primitives as p
from mscc.ir import Dim, Op, Value, product
from mscc.ir.ranges import likely, likely_value
from mscc.machine.target import Target
from mscc.primitives.elementwise import ARITHMETIC, DIVISION, FUNCTION

# A GEMM's multiply-add, packing one element for it, and a load or a store that hits the cache.
MULTIPLY_ADD, PACKING, ACCESS = 0.5, 4, 2
# Starting a kernel, and planning a GEMM.
KERNEL_CALL, GEMM_CALL = 100, 3000
# One instruction takes as long as this, whether it works on a single number or on a vector.
INSTRUCTION = 8
# A GEMM with no more rows than this reads its right operand in place.
FEW_ROWS = 12
_LATENCY_CYCLES = {ARITHMETIC: 3, DIVISION: 12, FUNCTION: 45}
# A Fourier transform takes this many lines at once. One line by itself takes so many times its share.
_FOURIER_LANES, _LONE_LINE = 16, 1.5
# How often a loop is taken to run where nothing says.
USUAL_TRIP_COUNT = 16

# An axis of run-time length is taken to be this long where a wrong guess would cost much memory.
LONG_AXIS = 4096

ShapeOf = Callable[[Value], Sequence[int]]


def element_cost(primitive: p.Primitive) -> int:
    return primitive.cost if isinstance(primitive, p.Elementwise | p.Routine) else ARITHMETIC


def is_costly(primitive: p.Primitive) -> bool:
    """Tells whether computing an element again takes longer than keeping it in L1."""
    return element_cost(primitive) > 2 * ACCESS


def latency(primitive: p.Primitive) -> int:
    """Estimates the cycles from an operand to the result."""
    return _LATENCY_CYCLES[element_cost(primitive)]


def is_free(op: Op) -> bool:
    """Tells whether an operation makes no code, but only changes how memory is indexed."""
    return isinstance(op.operator, p.View) or op.operator in (p.constant, p.iota)


def index_map_of(op: Op) -> p.IndexMap | None:
    is_primitive = isinstance(op.operator, p.Primitive)
    return op.operator.index_map(*(x.type for x in op.operands), **op.attrs) if is_primitive else None  # type: ignore[attr-defined]


def points(op: Op, shape_of: Callable[[Value], Sequence[Dim]] = lambda x: x.shape) -> Dim:
    """Counts the iterations of a primitive's loop nest."""
    assert isinstance(op.operator, p.Primitive)
    if op.operator.updates_in_place:
        return product(shape_of(op.operands[1]))
    if isinstance(op.operator, p.Routine) and op.operands:
        return product(shape_of(op.operands[0]))
    count = product(shape_of(op.result))
    if not isinstance(op.operator, p.Elementwise) and (mapping := index_map_of(op)) is not None:
        pairs = zip(mapping.operands, map(shape_of, op.operands), strict=True)
        sizes = {label: size for labels, shape in pairs for label, size in zip(labels, shape, strict=True)}
        count = count * product(sizes[label] for label in mapping.reduced)
    return count


def likely_shape(value: Value) -> Sequence[int]:
    shape: Sequence[int] = likely(value.shape)
    return shape


def long_size(size: Dim) -> int:
    """Estimates a size as if those that nothing is known about were long, for choices that bound memory."""
    return int(likely(size, lambda symbol: likely_value(symbol, LONG_AXIS)))


def long_shape(value: Value) -> Sequence[int]:
    return tuple(map(long_size, value.shape))


def likely_bytes(value: Value, shape_of: ShapeOf = likely_shape) -> int:
    return math.prod(shape_of(value)) * value.dtype.itemsize


def likely_trip_count(loop: Op) -> int:
    count = p.loop.trip_count(loop)
    return count if isinstance(count, int) else USUAL_TRIP_COUNT


def arithmetic_cost(op: Op, shape_of: ShapeOf = likely_shape) -> float:
    """Estimates an operation's arithmetic alone."""
    if is_free(op) or not isinstance(op.operator, p.Primitive):
        return 0
    each = MULTIPLY_ADD if isinstance(op.operator, p.Matmul) else element_cost(op.operator)
    if isinstance(op.operator, p.FourierRoutine):
        shape, axis = shape_of(op.operands[0]), op.attrs["axis"]
        lines = likely(product(shape[:axis]) * op.operator.columns(shape, axis))
        each *= min(1 + -lines % _FOURIER_LANES / max(lines, 1), _LONE_LINE)
    return each * int(likely(points(op, shape_of)))


def op_cost(op: Op, target: Target, shape_of: ShapeOf = likely_shape) -> float:
    """Estimates an operation's time on one core, with its calls, its packing and its misses of the cache."""
    cost = arithmetic_cost(op, shape_of)
    if not cost:
        return 0
    sizes = [(math.prod(shape_of(x)), x.dtype.itemsize) for x in (*op.operands, op.result)]
    uncached = [count for count, itemsize in sizes if count * itemsize > target.l2_bytes // 2]
    miss = ARITHMETIC + (target.traffic_cost - ARITHMETIC) / 2
    if not isinstance(op.operator, p.Matmul):
        # Most of these fuse with their neighbours, and share one pass over memory.
        is_streamed = uncached and not (isinstance(op.operator, p.Primitive) and op.operator.updates_in_place)
        return KERNEL_CALL + cost * (miss if is_streamed else 1)
    rows, (right, itemsize) = shape_of(op.result)[-2], sizes[1]
    # A right operand that does not stay in L1 is fetched for every run, and packed too unless it has been.
    fetch = PACKING if op.operator is p.matmul and rows > FEW_ROWS else ACCESS
    return (
        GEMM_CALL
        + max(cost, right)
        + (fetch * right if right * itemsize > target.l1_bytes // 2 else 0)
        + sum(uncached) * miss
    )
