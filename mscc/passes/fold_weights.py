"""What depends only on constants, and on weights that an entry never writes, is computed once and kept between calls.

    y = x * (gamma / sqrt(variance + eps))        y = x * scale      `scale` is a derived weight, which is computed
                                                                     again only after `gamma` or `variance` has changed

This serves folded norms, merged adapters, tables of positions, and rounded or packed matrices. A large tensor that
takes only a few additions for each element is not kept: fused into its reader, it costs no more time and no memory.
"""

from __future__ import annotations

from collections.abc import Hashable

from mscc import primitives as p
from mscc.ir import Block, Builder, Device, Entry, Function, Op, Value, Weight, building
from mscc.ir.nodes import Derivation
from mscc.ir.ranges import exceeds, likely
from mscc.machine.cost import is_costly, is_free, likely_bytes
from mscc.machine.target import Target
from mscc.passes.licm import can_speculate
from mscc.passes.rematerialize import is_narrowing
from mscc.transforms.rewriter import Rewriter

# A derived weight is computed even if no call needs it, and then holds its memory. So no tensor that goes into one has
# more elements than this, or than so many times the largest weight.
_MAX_ELEMENTS, _MAX_GROWTH = 1 << 22, 2


def unchanging_values(unit: Entry, target: Target) -> set[Value]:
    """Finds the values that are the same in every call, until something outside the entry writes a weight."""
    pairs = zip(unit.weight_params, unit.weights, strict=True)
    updated = set(unit.updated)
    found = {param for param, weight in pairs if weight.reports_writes and weight not in updated}
    if target.device is Device.GPU:  # A single number may have to be the host's.
        found = {param for param in found if param.type.size != 1}
    most = max([_MAX_ELEMENTS, *(_MAX_GROWTH * likely(param.type.size) for param in found)])
    for op in unit.function.body.walk():
        is_pure = isinstance(op.operator, p.Primitive) and not isinstance(op.operator, p.JobFact) and can_speculate(op)
        if (
            is_pure
            and op.device in (None, target.device)
            and op.result.type.is_static
            and not exceeds(op.result.type.size, most)
            and found.issuperset(op.uses())
        ):
            found.add(op.result)
    return found


def fold_weights(unit: Entry, target: Target) -> bool:
    if not unit.keeps_derived:
        return False
    body, unchanging = unit.function.body, unchanging_values(unit, target)
    needed = {result for block in body.blocks() for result in block.results}
    # Direct loops read a transposed filter faster from a copy.
    filters = {x for op in body.walk() if op.operator is p.contract for x in op.operands if x.made_by(p.permute)}
    if target.device is Device.GPU:  # Its GEMM packs nothing, so a filter is kept in the order of the windows.
        operands = (x for op in body.walk() if op.operator is p.matmul for x in op.operands)
        stored = set(unit.weight_params)
        filters.update(filter(None, (_reordered(x, stored) for x in operands)))
    kept: list[Op] = []
    for op in reversed(list(body.walk())):
        if unchanging.isdisjoint(op.results):
            needed.update(op.operands)
        elif op.result in needed:
            if _is_worth_keeping(op, target) or (op.result in filters and not op.operands[0].made_by(p.broadcast)):
                kept.append(op)
            else:
                needed.update(op.operands)
    weights = dict(zip(unit.weight_params, unit.weights, strict=True))
    derivations = [(op, derivation_of(op.result, weights)) for op in reversed(kept)]
    params: dict[Derivation, Value] = {}  # CSE does not reach from one region into another.
    for op, derivation in derivations:
        if derivation not in params:
            name = op.result.name or "_".join([*(x.name for x in derivation.sources[:1]), op.operator.name])
            unit.weights = [*unit.weights, Weight(name, op.result.type, derivation=derivation)]
            body.params.append(params.setdefault(derivation, Value(op.result.type, name)))
        op.operator, op.operands, op.attrs = p.identity, (params[derivation],), {}
    return bool(kept)


def _reordered(x: Value, weights: set[Value]) -> Value | None:
    """Finds, among the views that make `x` of a weight, the reshape that has to copy it."""
    views: list[Op] = []
    while x.op is not None and isinstance(x.op.operator, p.View) and x.op.operator is not p.broadcast:
        views.append(x.op)
        x = x.op.operands[0]
    layout = p.Strided.dense(x.shape)
    for op in reversed(views if x in weights else []):
        assert isinstance(op.operator, p.View)
        if (seen := op.operator.restride(layout, **op.attrs)) is None:
            return op.result
        layout = seen
    return None


def _is_worth_keeping(op: Op, target: Target) -> bool:
    assert isinstance(op.operator, p.Primitive)
    if is_free(op) or all(x.type.size in (0, 1) for x in (*op.operands, op.result)):
        return False
    if is_narrowing(op):
        return True
    if isinstance(op.operator, p.Elementwise) and not is_costly(op.operator):
        # A kernel that makes a row for a larger one to read cannot fuse with it.
        return op.operator is not p.cast and 0 < likely_bytes(op.result) <= target.l1_bytes // 2
    return op.result.type.size != 0


def derivation_of(value: Value, weights: dict[Value, Weight]) -> Derivation:
    """Copies the operations that make `value` from the values that stand for `weights`."""
    numbers: dict[Value, int] = {}
    sources: list[Value] = []
    formula: list[Hashable] = []
    block, pending = Block(results=[value]), [value]
    while pending:
        op = None if (x := pending[-1]) in weights else x.op
        if missing := [operand for operand in (op.operands if op else ()) if operand not in numbers]:
            pending += reversed(missing)
        elif pending.pop() not in numbers:
            numbers[x] = len(numbers)
            if op is None:
                sources.append(x)
                formula.append(x.type)
            else:
                block.ops.append(op)
                formula.append((op.operator, *map(numbers.get, op.operands), *sorted(op.attrs.items())))
    assert value.op is not None
    function, rewriter = Function(f"derive_{value.op.operator.name}"), Rewriter()
    with building(Builder(function.body)):
        function.body.params = rewriter.fresh_params(sources)
        function.body.results = rewriter.inline(block)
    return Derivation(function, tuple(formula), tuple(weights[x] for x in sources))
