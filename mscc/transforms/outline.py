"""Makes a function of a block, with a parameter for each outer value that it reads."""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Block, Builder, Function, Value, building
from mscc.ir.nodes import values_in
from mscc.transforms.rewriter import Rewriter


def outline(name: str, block: Block) -> tuple[Function, list[Value]]:
    """The function takes the block's own parameters, and then the outer values that come back with it."""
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
