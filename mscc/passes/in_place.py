"""The walk of a pass that changes a function in place, one operation at a time."""

from __future__ import annotations

from collections.abc import Callable

from mscc.ir import Block, Function, Op


def expand_operations(function: Function, expansion: Callable[[Op], list[Op]]) -> Function:
    """Puts `expansion(op)` in the place of each operation, there and in the callees. Its regions come first."""

    def expand(block: Block) -> None:
        ops: list[Op] = []
        for op in block.ops:
            for region in op.regions:
                expand(region)
            ops += expansion(op)
        block.ops = ops

    for each in function.reachable():
        expand(each.body)
    return function
