"""Carries a costly function of a loop's variable from the trip that has nearly computed it to the next, in place.

    loop(x) { c = cos(x); y = ...; s = sin(y); yield y }        loop(x, c = cos(x)) { y = ...; s = sin(y)
                                                                                      yield y, cos(y) }

Newton's method and leapfrog integrators evaluate at the end of one trip what the next begins with. One function of
one value is then shared, and the sine and cosine of one angle share all but their last step.
"""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Block, Builder, Function, Op, Value, building
from mscc.ir.nodes import values_in
from mscc.passes.in_place import expand_operations

_PARTNERS = {p.sin: p.cos, p.cos: p.sin}


def carry_functions_over(function: Function) -> Function:
    return expand_operations(function, lambda op: [*_carry_over(op), op] if op.operator is p.loop else [op])


def _is_costly_function(op: Op) -> bool:
    return isinstance(op.operator, p.Elementwise) and op.operator.costly and len(op.operands) == 1 and not op.attrs


def _carry_over(loop: Op) -> list[Op]:
    """The operations that must precede the loop."""
    (body,), before = loop.regions, Block()
    calls = {(op.operator, op.operands[0]): op for op in body.ops if _is_costly_function(op)}
    positions = {carry: position for position, carry in enumerate(body.params) if position}
    for (function, carry), call in calls.items():
        if carry not in positions or not positions.keys().isdisjoint(values_in(carry.shape)):
            continue
        assert isinstance(function, p.Elementwise)
        following, mask = body.results[positions[carry]], None
        if (choice := following.made_by(p.select)) and choice.operands[2] is carry:  # As where a lane has finished.
            mask, following, _ = choice.operands
        kin = calls.get((function, following)) or calls.get((_PARTNERS.get(function, function), following))
        if kin is None or following in positions:
            continue
        with building(builder := Builder(before)), builder.at(call.location):
            initial = function(loop.operands[1 + positions[carry]])
        carried = Value(call.result.type, call.result.name)
        with building(builder := Builder(beside := Block())), builder.at(call.location):
            update = kin.result if kin.operator is function else function(following)
        with building(builder := Builder(last := Block())), builder.at(call.location):
            update = update if mask is None else p.select(mask, update, carried)
        call.operator, call.operands = p.identity, (carried,)
        after_kin = body.ops.index(kin) + 1
        body.ops = [*body.ops[:after_kin], *beside.ops, *body.ops[after_kin:], *last.ops]
        p.loop.carry(loop, carried, initial, update)
    return before.ops
