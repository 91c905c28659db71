"""Chooses the tensors to replace by scalars, by a minimum cut.

An operation costs either its scalar formulas, after folding, or its share of a vector kernel. A tensor that passes from
one form to the other costs its loads or its stores. All costs here count instructions, as often as they run.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from mscc import primitives as p
from mscc.ir import Block, Op, Value
from mscc.ir.ranges import likely
from mscc.machine.cost import INSTRUCTION, KERNEL_CALL, element_cost, likely_shape, likely_trip_count
from mscc.machine.min_cut import UNCUTTABLE, Network
from mscc.machine.target import Target
from mscc.passes.scalar_replacement.unrolling import Unroller, is_tiny

_CALL = KERNEL_CALL // INSTRUCTION
# Folding the lanes of a vector into one number takes so many instructions.
_ACROSS_LANES = 6
# A larger carry would not stay in registers.
_MAX_CARRY = 16
# Beyond this much scalar code in one function, compiling takes long and the instruction cache overflows.
_MAX_CODE = 8192
# Vector code that costs less than this in all is lost in the cost of the call, and reads better as it is.
_MIN_REPLACED = 16 * _CALL
# A longer loop counts as this long, which keeps the costs of a nest of them below `UNCUTTABLE`.
_MAX_TRIP_COUNT = 256
_SCALARS, _TENSORS = "scalars", "tensors"


def choose_scalars(body: Block, unroller: Unroller, unchanging: set[Value], target: Target) -> set[Value]:
    """Returns the results and the carries to replace. What is computed from `unchanging` values alone is left."""
    costs = _Costs(unroller, unchanging, target)
    costs.visit_region(body, 1)
    price = 1
    while True:
        chosen = costs.cut(price)
        if sum(costs.as_scalars[value] for value in chosen) <= _MAX_CODE:
            break
        price *= 2
    replaced = sum(costs.as_tensor(value) * costs.runs[value] for value in chosen)
    return chosen if replaced >= _MIN_REPLACED else set()


class _Costs:
    """Holds the graph to cut. Its vertices are the values with a choice; a carry stands for its final value too."""

    def __init__(self, unroller: Unroller, unchanging: set[Value], target: Target) -> None:
        self._unroller = unroller
        self._unchanging = unchanging
        self._vector_bytes = target.vector_bytes
        self.as_scalars: dict[Value, int] = {}
        self.runs: dict[Value, int] = {}
        self._makers: dict[Value, Value] = {}
        self._readers: dict[Value, list[Hashable]] = defaultdict(list)
        # Something reads these that does not fuse with them.
        self._stored: set[Value] = set()

    def visit_region(self, block: Block, runs: int) -> None:
        self._visit(block, runs)
        self._read(block.results, _TENSORS)

    def _visit(self, block: Block, runs: int) -> None:
        unroller = self._unroller
        self.runs.update(dict.fromkeys(block.params, runs))
        for op in block.ops:
            self.runs.update(dict.fromkeys(op.results, runs))
            if op.operator is p.loop:
                self._loop(op, runs)
            elif unroller.evaluate(op):
                continue
            elif unroller.can_unroll(op) and not self._is_computed_once(op):
                before = unroller.formulas.cost
                unroller.unroll(op)
                self._add_vertex(op.result, unroller.formulas.cost - before)
                fuses = isinstance(op.operator, p.Elementwise | p.Reduction)
                self._read(op.operands, op.result, fuses=fuses)
            else:
                self._read(op.operands, _TENSORS)
                for region in op.regions:
                    self.visit_region(region, runs)

    def _is_computed_once(self, op: Op) -> bool:
        is_derived = op.result in self._unchanging and op.result not in self._unroller.derivatives
        return is_derived and not isinstance(op.operator, p.View)

    def _add_vertex(self, value: Value, cost: int) -> None:
        self._makers[value], self.as_scalars[value] = value, cost

    def _read(self, values: Iterable[Value], reader: Hashable, *, fuses: bool = False) -> None:
        for value in values:
            self._readers[value].append(reader)
            if not fuses:
                self._stored.add(value)

    def _loop(self, op: Op, runs: int) -> None:
        (body,) = op.regions
        end = len(body.params)
        for position, carry in enumerate(body.params[1:], 1):
            has_choice = carry.dtype.is_float and is_tiny(carry) and 1 < _size(carry) <= _MAX_CARRY
            handed_over = op.operands[1 + position], body.results[position]
            if has_choice and all(x.type == carry.type for x in handed_over):
                self._add_vertex(carry, 0)
                self._makers[op.results[position]] = carry
            self._read(handed_over, self._makers.get(carry, _TENSORS))
        self._visit(body, runs * min(max(likely_trip_count(op), 1), _MAX_TRIP_COUNT))
        self._read(body.results[end:], _TENSORS)

    def as_tensor(self, value: Value) -> int:
        """Estimates the instructions that make `value` in vector code."""
        op = value.op
        if op is None:
            return 0
        operator, lanes = op.operator, max(self._vector_bytes // max(value.dtype.itemsize, 4), 1)
        assert isinstance(operator, p.Primitive)

        def vectors(x: Value) -> int:
            return -(-_size(x) // lanes)

        def by_rows(x: Value) -> int:
            width = next((size for size in reversed(likely_shape(x)) if size != 1), 1)
            return _size(x) // width * -(-width // lanes)

        def copy(x: Value) -> int:
            return 1 if _size(x) == 1 else _CALL + 2 * by_rows(x)

        if isinstance(operator, p.Elementwise):
            # Its operands take a load or a broadcast too, which a longer loop overlaps with the arithmetic.
            operands = min(vectors(value), 2) if _size(value) > 1 else 0
            return element_cost(operator) * vectors(value) + operands + (copy(value) if value in self._stored else 0)
        if isinstance(operator, p.Reduction):
            return _CALL + by_rows(op.operands[0]) + _ACROSS_LANES * _size(value)
        if operator is p.matmul:
            return _CALL * math.prod(likely_shape(value)[:-2]) + 2 * by_rows(value) * likely_shape(op.operands[0])[-1]
        if operator is p.concat:
            # A part that is a column is stored element by element.
            return sum(copy(x) + (_size(x) if x.shape[-1] == 1 else 0) for x in op.operands)
        if operator.updates_in_place:
            return copy(value) + copy(op.operands[1])
        if not isinstance(operator, p.View):
            return _size(value) + (_CALL if _size(value) > 1 else 0)
        # A view makes no code, but its reader must follow it.
        layout = operator.restride(p.Strided.dense(op.operands[0].shape), **op.attrs)
        runs = layout.runs() if layout else []
        if runs and runs[-1][1] not in (0, 1):
            return _size(value)
        return 2 * math.prod(likely(size) for size, _ in runs[:-1]) if len(runs) > 1 else 0

    def cut(self, price: int) -> set[Value]:
        """Returns the best choice, where a scalar instruction counts `price` times."""
        network = Network()
        for value, cost in self.as_scalars.items():
            gain = (self.as_tensor(value) - price * cost) * self.runs[value]
            network.connect(_SCALARS, value, max(gain, 0))
            network.connect(value, _TENSORS, max(-gain, 0))
        for value, readers in self._readers.items():
            maker = self._makers.get(value, _TENSORS)
            if not is_tiny(value) or _size(value) == 1 or all(reader is maker for reader in readers):
                continue
            # A vector load of what has just been stored in pieces waits for about as long as a call takes.
            network.connect(maker, ("stored", value), (_size(value) + _CALL) * self.runs[value])
            network.connect(("loaded", value), maker, self._unroller.count_unknown(value) * self.runs[value])
            for reader in readers:
                network.connect(("stored", value), reader, UNCUTTABLE)
                network.connect(reader, ("loaded", value), UNCUTTABLE)
        return {x for x in network.smallest_source_side(_SCALARS, _TENSORS) if isinstance(x, Value)}


def _size(value: Value) -> int:
    return math.prod(likely_shape(value))
