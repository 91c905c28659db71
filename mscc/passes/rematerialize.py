"""Rematerialization: each reader of a cheap tensor that is much larger than its sources computes it again.

    g = broadcast(a) * broadcast(b)        sum(g * g) and mean(g * scale) each multiply a and b again,
    sum(g * g), mean(g * scale)            inside their own kernels

Fusion then keeps the large tensor out of memory. The same serves masks made of positions, a convolution's windows,
and a quantized weight whose decoding was hoisted out of a loop.
"""

from __future__ import annotations

from dataclasses import replace

from mscc import primitives as p
from mscc.ir import Block, Entry, Op, Value
from mscc.machine.cost import element_cost, is_free, likely_bytes, likely_shape, long_shape
from mscc.machine.target import Target

# The least ratio of a tensor's bytes to those of its sources.
_MIN_INFLATION = 1.5
# The most that a formula may cost for each element, where the tensor would leave the cache.
_MAX_COST = 6


def is_narrowing(op: Op) -> bool:
    """Tells whether an operation rounds floats to one or two bytes, in which they are best stored."""
    if op.operator is not p.cast or op.result.dtype.is_bool:
        return False
    return op.operands[0].dtype.is_float and op.result.dtype.itemsize < min(4, op.operands[0].dtype.itemsize)


def is_widening(op: Op) -> bool:
    """Tells whether an operation makes floats of narrower numbers, as a GEMM can while it reads them."""
    if op.operator is not p.cast:
        return isinstance(op.operator, p.Decode)
    source, result = op.operands[0].dtype, op.result.dtype
    return result.is_float and not source.is_bool and source.itemsize < min(4, result.itemsize)


def inflating_formula(value: Value, target: Target) -> list[Op]:
    """Returns the operations that make `value`, in order, if running them again is better than storing it."""
    # A tensor that grows with two sizes at once, as a mask of positions does, is large for quite ordinary ones.
    is_quadratic = sum(not isinstance(size, int) for size in value.shape) >= 2
    shape_of = long_shape if is_quadratic else likely_shape
    size = likely_bytes(value, shape_of) if value.op is not None else 0
    if size < target.l1_bytes // 2:
        return []
    is_cached = size <= target.l2_bytes // 2
    count = size // value.dtype.itemsize
    budget = 1 if is_cached else _MAX_COST
    formula: dict[Op, None] = {}
    sources: set[Value] = set()

    def visit(x: Value) -> None:
        nonlocal budget
        op = x.op
        is_as_large = op is not None and isinstance(op.operator, p.Elementwise) and x.type.size == value.type.size
        if op is not None and isinstance(op.operator, p.Decode):  # Its rows may be padded.
            is_as_large = likely_bytes(x, shape_of) // 4 < 2 * count
        if op is None or op.operator is p.constant or is_narrowing(op) or not (is_free(op) or is_as_large):
            sources.add(x)
        elif op not in formula and budget >= 0:
            budget -= element_cost(op.operator) if isinstance(op.operator, p.Elementwise) else 0
            for operand in op.operands:
                visit(operand)
            formula[op] = None

    visit(value)
    # Gathering windows again is slower than reading their copy, as long as that stays near the core.
    is_idle = size <= 2 * target.l2_bytes and all(map(is_free, formula))
    # Of a larger source, only a slice is read.
    is_inflated = size >= _MIN_INFLATION * sum(
        min(likely_bytes(x, shape_of), count * x.dtype.itemsize) for x in sources
    )
    return list(formula) if is_inflated and budget >= 0 and not is_idle else []


def rematerialize(unit: Entry, target: Target) -> bool:
    return _rematerialize(unit.function.body, set(), target)


def _rematerialize(block: Block, outer: set[Op], target: Target) -> bool:
    """`outer` has the operations around the block that run no less often than it does."""
    own, ops, changed = outer | set(block.ops), list[Op](), False
    for op in block.ops:
        for region in op.regions:
            changed |= _rematerialize(region, own if op.operator is p.cond else set(), target)
        if isinstance(op.operator, p.Elementwise | p.Reduction | p.Contraction) or op.operator is p.map_tiles:
            formulas = [formula for x in dict.fromkeys(op.operands) if (formula := inflating_formula(x, target))]
            if op.operator is p.map_tiles:  # It reads what is stored, but decoded weights need not all be at once.
                formulas = [formula for formula in formulas if any(map(is_widening, formula))]
            # What stays in the cache is better left outside a loop.
            chosen = [x for x in formulas if x[-1] in own or likely_bytes(x[-1].result) > target.l2_bytes // 2]
            copies = _copied_for(op, [*dict.fromkeys(link for formula in chosen for link in formula)])
            own.update(copies)
            ops += copies
        ops.append(op)
    changed, block.ops = changed or len(ops) > len(block.ops), _decoding_late(ops)
    return changed


def _decoding_late(ops: list[Op]) -> list[Op]:
    """Moves each decoding to its first reader. A loop may need it stored, but not along with all the others."""
    if not any(isinstance(op.operator, p.Decode) for op in ops):
        return ops
    waiting: dict[Value, Op] = {}
    ordered: list[Op] = []

    def emit(op: Op) -> None:
        for x in op.uses():
            if x in waiting:
                emit(waiting.pop(x))
        ordered.append(op)

    for op in ops:
        is_view = isinstance(op.operator, p.View) and not op.operator.may_fail and op.operands[0] in waiting
        if is_view or isinstance(op.operator, p.Decode):
            waiting[op.result] = op
        else:
            emit(op)
    return [*ordered, *waiting.values()]


def _copied_for(reader: Op, formula: list[Op]) -> list[Op]:
    """Makes the reader read copies of these operations. They bypass the builder, whose CSE would undo this."""
    copies: dict[Value, Value] = {}
    for op in formula:
        result = Value(op.result.type, op.result.name)
        result.op = replace(op, operands=tuple(copies.get(x, x) for x in op.operands), results=[result])
        copies[op.result] = result
    reader.operands = tuple(copies.get(x, x) for x in reader.operands)
    return [copy.op for copy in copies.values() if copy.op is not None]
