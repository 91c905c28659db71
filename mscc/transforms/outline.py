"""Makes a function of a block, with a parameter for each outer value that it reads."""

from __future__ import annotations

from collections.abc import Sequence, Set

from mscc import primitives as p
from mscc.ir import Block, Builder, Function, Op, Value, building, current_builder
from mscc.ir.nodes import values_in
from mscc.primitives.control import retype
from mscc.transforms.dataflow import controls
from mscc.transforms.dead_code import remove_dead_code
from mscc.transforms.rewriter import Replay, Rewriter, conform


def outline(name: str, block: Block) -> tuple[Function, list[Value]]:
    """Returns the function and the block's captures. It takes the block's own parameters, and then those captures."""
    read = block.captures()
    constants = [value for value in read if value.made_by(p.constant)]
    sizes = (size for value in read for size in values_in(value.shape))
    captures = [value for value in dict.fromkeys([*sizes, *read]) if value not in constants]
    function, rewriter = Function(name), Rewriter()
    with building(Builder(function.body)):
        rewriter.bind(constants, [p.literal(p.known_data(value)) for value in constants])
        function.body.params = rewriter.fresh_params([*block.params, *captures])
        function.body.results = rewriter.inline(block)
    return function, captures


class _Ahead(Replay):
    def __init__(self, unknown: Set[Value]) -> None:
        super().__init__()
        self._unknown = unknown

    def op(self, op: Op) -> Sequence[Value]:
        if not self._unknown.isdisjoint(controls(op) if op.regions else op.uses()):
            return self.fresh_params(op.results)
        # The checks stay, since they keep what follows them in bounds.
        return Rewriter.op(self, op) if op.operator is p.fail else super().op(op)


def computed_ahead(ops: Sequence[Op], wanted: Sequence[Value], unknown: Set[Value] = frozenset()) -> Block:
    """Returns a block that computes only `wanted` from `ops`, without any `unknown` value. It prints nothing."""
    block, ahead = Block(), _Ahead(unknown)
    with current_builder().inside(block):
        ahead.ops(ops)
    block.results = ahead.read_all(wanted)
    return remove_dead_code(Function("ahead", block), is_excerpt=True).body


def with_sizes(block: Block, sizes: dict[Value, Value]) -> Block:
    """Returns `block`, with the sizes of its results read from outer values, which a caller can name."""
    copy = Block(block.params, block.ops[:])
    with current_builder().inside(copy):
        copy.results = [conform(result, retype(result.type, sizes)) for result in block.results]
    return copy


def with_outer_sizes(block: Block) -> Block:
    """Applies `with_sizes` to every size that `block` computes. Those computations are emitted here too."""
    made = {result for op in block.ops for result in op.results}
    sizes = list(dict.fromkeys(size for result in block.results for size in values_in(result.shape) if size in made))
    if not sizes:
        return block
    return with_sizes(block, dict(zip(sizes, Rewriter().inline(computed_ahead(block.ops, sizes)), strict=True)))
