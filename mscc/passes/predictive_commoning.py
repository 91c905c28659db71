"""Predictive commoning: what one iteration computes at its end, and the next again at its start, becomes a carry.

    loop(x) { a = force(x); y = ...; b = force(y); yield y }        loop(x, a = force(x)) { y = ...; b = force(y)
                                                                                            yield y, b }

Leapfrog integrators, line searches and Newton's method have this form. It is CSE across the loop's back edge, so
`force` may be any formula, and a function counts as computed where another of its family is.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mscc import primitives as p
from mscc.ir import Block, Builder, Entry, Op, Value, building
from mscc.ir.nodes import values_in
from mscc.ir.ranges import likely
from mscc.machine.cost import ACCESS, arithmetic_cost, is_free
from mscc.machine.target import Target
from mscc.passes.licm import can_speculate
from mscc.passes.manager import expand_operations
from mscc.transforms.rewriter import Rewriter


@dataclass
class _Prediction:
    """Says what a value will be in the next iteration."""

    value: Value
    # Where this is false, it stays as it is, as in a lane that has finished.
    mask: Value | None = None
    # What computing it from the carries costs.
    cost: float = 0
    # The operation that gives `value` nearly, if only one of its family is there.
    relative: Op | None = None


def common_across_iterations(unit: Entry, target: Target) -> bool:
    return expand_operations(unit.function, lambda op: [*_add_carries(op), op] if op.operator is p.loop else [op])


def _key(op: Op, operands: Sequence[Value]) -> Hashable:
    kind = op.operator.family if isinstance(op.operator, p.Elementwise) else op.operator
    return kind, *operands, *sorted(op.attrs.items())


def _predict(body: Block) -> dict[Value, _Prediction]:
    inner = {*body.params, *(result for op in body.ops for result in op.results)}
    pure = [op for op in body.ops if can_speculate(op) and inner.isdisjoint(values_in(op.result.shape))]
    computed: dict[Hashable, list[Op]] = {}
    for op in pure:
        computed.setdefault(_key(op, op.operands), []).append(op)
    found: dict[Value, _Prediction] = {}
    for carry, following in zip(body.params[1:], body.results[1:], strict=False):
        choice = following.made_by(p.select)
        is_masked = choice is not None and choice.operands[2] is carry
        found[carry] = (
            _Prediction(choice.operands[1], choice.operands[0]) if choice and is_masked else _Prediction(following)
        )
    for op in pure:
        sources = [found.get(x) for x in dict.fromkeys(op.operands) if x in inner]
        masks = {source.mask for source in sources if source}
        if not all(sources) or len(masks) != 1 or (masks != {None} and not isinstance(op.operator, p.Elementwise)):
            continue
        operands = tuple(found[x].value if x in found else x for x in op.operands)
        if kin := computed.get(_key(op, operands)):
            cost = arithmetic_cost(op) + sum(source.cost for source in sources if source)
            same = next((each.result for each in kin if each.operator is op.operator), None)
            if same is None:
                same = Value(op.result.type)
                same.op = Op(op.operator, operands, op.attrs, [same], (), op.location)
            found[op.result] = _Prediction(same, masks.pop(), cost, None if same in inner else kin[0])
    return found


def _add_carries(loop: Op) -> list[Op]:
    """Returns the operations that must precede the loop."""
    (body,), before, first = loop.regions, Block(), Rewriter()
    found, chosen = _predict(body), list[Op]()
    if len(found) < len(body.params):
        return []
    needed = set(body.results)
    for op in reversed(body.ops):
        own = found.get(op.results[0]) if op.results and op.results[0] in needed else None
        if own and not is_free(op) and own.cost > 2 * ACCESS * likely(op.result.type.size):
            chosen.append(op)
        elif found.keys().isdisjoint(op.results) or not needed.isdisjoint(op.results):
            needed.update(op.uses())
    if not chosen:
        return []
    first.values.update(zip(body.params[1:], loop.operands[2:], strict=True))
    with building(Builder(before)):
        first.ops([op for op in body.ops if op.results and op.results[0] in found])
    for op in chosen:
        own, carry = found[op.result], Value(op.result.type, op.result.name)
        if own.relative is not None and own.value.op is not None:
            body.ops.insert(body.ops.index(own.relative) + 1, own.value.op)
        with building(builder := Builder(body)), builder.at(op.location):
            following = own.value if own.mask is None else p.select(own.mask, own.value, carry)
        p.loop.carry(loop, carry, first.read(op.result), following)
        op.operator, op.operands, op.attrs = p.identity, (carry,), {}
    return before.ops
