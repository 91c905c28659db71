"""Sorts a sparse matrix's entries by row, where many runs of a product will read them.

    loop { coo_product(v, x, rows, cols) }        order = row_order(rows); starts = row_starts(rows)
                                                  loop { csr_product(v[order], x, starts, cols[order]) }

Threads can then divide the rows, and each sum stays in a register. The sort costs as much as several products, so it
pays where no call changes the structure, and `fold_weights` keeps it, or where `licm` takes it out of a long loop.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from mscc import primitives as p
from mscc.ir import Block, Entry, Op, Value
from mscc.ir.nodes import values_in
from mscc.machine.cost import USUAL_TRIP_COUNT, likely_trip_count
from mscc.machine.target import Target
from mscc.passes.fold_weights import unchanging_values
from mscc.transforms.rewriter import Rewriter, rewrite


def sort_sparse_entries(unit: Entry, target: Target) -> bool:
    products = list(_products(unit.function.body))
    unchanging = unchanging_values(unit, target) if products and unit.keeps_derived else set()
    chosen = set()
    for op, loops in products:
        structure = {*op.operands[2:], *values_in(op.attrs["size"])}
        if structure <= unchanging or _repeats(structure, loops) >= USUAL_TRIP_COUNT:
            chosen.add(op)
    return bool(chosen) and rewrite(unit.function, _Sorter(chosen))


def _products(block: Block, loops: tuple[Op, ...] = ()) -> Iterator[tuple[Op, tuple[Op, ...]]]:
    """Yields each product with the loops around it, from the innermost up to a branch, which nothing leaves."""
    for op in block.ops:
        if op.operator is p.coo_product:
            yield op, loops
        for region in op.regions:
            yield from _products(region, (op, *loops) if op.operator is p.loop else ())


def _repeats(structure: set[Value], loops: Sequence[Op]) -> int:
    around = itertools.takewhile(lambda loop: structure.issubset(loop.regions[0].captures()), loops)
    return math.prod(map(likely_trip_count, around))


class _Sorter(Rewriter):
    def __init__(self, chosen: set[Op]) -> None:
        super().__init__()
        self._chosen = chosen

    def op(self, op: Op) -> Sequence[Value]:
        if op in self._chosen:
            return [p.coo_product.expand(*self.read_all(op.operands), **self.attrs(op))]
        return super().op(op)
