"""Implements dead code elimination (DCE).

It removes whatever no result, effect or check needs: operations, and the results, carries and stacks of branches
and loops.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from mscc import primitives as p
from mscc.ir import Block, Function, Op, Value
from mscc.ir.nodes import values_in
from mscc.transforms.dataflow import chosen, flows_across


def remove_dead_code(function: Function, *, is_excerpt: bool = False) -> Function:
    """Removes dead code in place. An excerpt repeats code that runs too, so it keeps only the checks that it needs."""

    @cache
    def may_fail(callee: Function) -> bool:
        return any(op.operator.may_fail for each in callee.reachable() for op in each.body.walk())

    def must_run(op: Op) -> bool:
        is_check = op.operator.may_fail or ("callee" in op.attrs and may_fail(op.attrs["callee"]))
        if op.operator.effectful or (is_check and not (is_excerpt and each is function)):
            return True
        return bool(op.regions) and any(must_run(inner) for region in op.regions for inner in region.ops)

    for each in function.reachable():
        ops = list(each.body.walk())
        pinned = set(filter(must_run, ops))
        roots = (value for op in pinned for value in (_controls(op) if op.regions else [*_controls(op), *op.results]))
        _prune(each.body, _needed_for([*each.body.results, *roots], ops), pinned)
    return function


def _controls(op: Op) -> Sequence[Value]:
    """Returns the values that an operation reads if it runs at all."""
    if op.operator is p.loop:
        return [*op.operands[:2], op.regions[0].results[0]]
    return [*op.operands, *values_in(tuple(op.attrs.values()))] if op.attrs else op.operands


def _needed_for(roots: list[Value], ops: list[Op]) -> set[Value]:
    """Returns the roots, and the values that they depend on. `ops` includes those inside regions."""
    makers = {result: op for op in ops for result in op.results}
    passed: dict[Value, Sequence[Value]] = {}
    for op in ops:
        if op.regions:
            passed |= {target: sources for sources, targets in flows_across(op) for target in targets}
    live: set[Value] = set()
    while roots:
        if (value := roots.pop()) not in live:
            live.add(value)
            if value in makers:
                roots += _controls(makers[value])
            if value in passed:
                roots += passed[value]
            roots += values_in(value.type.shape)
    return live


def _prune(block: Block, live: set[Value], pinned: set[Op]) -> None:
    block.expressions.clear()
    block.ops = [op for op in block.ops if op in pinned or not live.isdisjoint(op.results)]
    for op in block.ops:
        if op.operator is p.cond:
            _keep_results(op, [result in live for result in op.results])
        elif op.operator is p.loop:
            (body,) = op.regions
            carried = [carry in live for carry in body.params[1:]]
            body.params[1:] = chosen(body.params[1:], carried)
            op.operands = (*op.operands[:2], *chosen(op.operands[2:], carried))
            _keep_results(op, [True, *carried, *(stack in live for stack in op.results[1 + len(carried) :])])
        for region in op.regions:
            _prune(region, live, pinned)


def _keep_results(op: Op, kept: list[bool]) -> None:
    op.results = chosen(op.results, kept)
    for region in op.regions:
        region.results = chosen(region.results, kept)
