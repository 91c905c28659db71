"""Builds the loop nest of an elementwise kernel that reads an operand across its rows, as a transpose does.

    for each band of neighbouring rows, and each chunk of the columns:
        load_transposed(block, ...)      whole cache lines of the operand, turned in registers
        for row in band: for col in chunk: ... block[row, col] ...

The rows are visited in the order in which that operand has them in memory.
"""

from __future__ import annotations

from dataclasses import dataclass

from mscc.ir import Dim, product
from mscc.ir.dims import Range
from mscc.ir.dtypes import int64
from mscc.ir.ranges import exceeds, likely
from mscc.kernels.buffers import Access, Role
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.ir import Address, Apply, Assign, Declare, Do, Expr, For, Index, Let, Load, Statement, Var
from mscc.loops.operands import Operands
from mscc.loops.points import Bounds, Place, Points
from mscc.loops.row_passes import Passes
from mscc.loops.schedule import space_of
from mscc.primitives.strides import split_runs

# A block is this many elements on each side. Those of a kernel stay in L1 together.
_SIDE = 64
_MAX_BLOCKS = 2
# Shorter sides would leave most lanes of the shuffles idle.
_MIN_SIDE = 8
# Smaller tensors are in L1 in any case, and do not repay the code.
_MIN_SIZE = 4096


@dataclass
class Transposition:
    # The operands that are contiguous along one axis of the rows, which has `length` and steps by `spacing` rows.
    operands: list[Access]
    length: Dim
    spacing: Dim


def transposition_in(kernel: Kernel) -> Transposition | None:
    cols, found = space_of(kernel)[1], None
    if any(node.kind is not Kind.MAP or node.size != kernel.size for node in kernel.nodes):
        return None
    if likely(kernel.size) < _MIN_SIZE or likely(cols) < _MIN_SIDE:
        return None
    for access in dict.fromkeys(access for node in kernel.nodes for access in node.inputs):
        outer, inner = split_runs(access.layout.runs(), cols) or ([], [])
        if access.buffer.role is Role.POSITIONS or len(inner) != 1 or inner[0][1] in (-1, 0, 1):
            continue
        for axis, (length, stride) in enumerate(outer):
            if stride == 1 and likely(length) >= _MIN_SIDE:
                spacing = product(size for size, _ in outer[axis + 1 :])
                found = found or Transposition([], length, spacing)
                if (found.length, found.spacing) == (length, spacing) and len(found.operands) < _MAX_BLOCKS:
                    found.operands.append(access)
    return found


class TransposingNest(Points):
    def __init__(self, kernel: Kernel, operands: Operands, bounds: Bounds, transposition: Transposition) -> None:
        super().__init__(kernel, operands, bounds, Passes(kernel))
        self._transposition = transposition
        self._line, self._chunk = Var("line"), Var("chunk")
        self._col = self._chunk.dim + self._col_var.dim
        self._blocks = {
            access: Var(f"{access.buffer.name or 'x'}_block", access.buffer.dtype, length=_SIDE * _SIDE, mutable=True)
            for access in transposition.operands
        }

    def _input(self, access: Access, place: Place) -> Expr:
        if access in self._blocks:
            return Load(self._blocks[access], self._line.dim * _SIDE + self._col_var.dim)
        return super()._input(access, place)

    def build(self) -> tuple[list[Statement], dict[Node, Var]]:
        (begin, end), cols, band = self._bounds.rows, self._bounds.width, Place()
        length, spacing = self._operands.dims((self._transposition.length, self._transposition.spacing))
        first, height, width = Var("first"), Var("height", mutable=True), Var("width")
        width.range = Range(0, _SIDE)
        along = band.coordinates.offset(first.dim, [(1, 0), (length, 1)])
        left = Apply("min", (Index(length - along), Index(end - first.dim)), int64)
        band.body.append(Assign(height, Apply("min", (left, Index(_SIDE)), int64)))
        order = [(1, length * spacing), *([] if spacing == 1 else [(spacing, 1)]), (length, spacing)]
        top_row = band.let("top_row", Index(band.coordinates.offset(first.dim, order))).dim

        count = width.dim if exceeds(cols, _SIDE) else cols
        loads: list[Statement] = [Let(width, Apply("min", (Index(cols - self._chunk.dim), Index(_SIDE)), int64))]
        for access, block in self._blocks.items():
            layout = self._operands.layout(access)
            outer, ((_, stride),) = split_runs(layout.runs(), cols) or ([], [])
            start = layout.offset + band.coordinates.offset(top_row, outer) + self._chunk.dim * stride
            source = Address(self._operands.var(access.buffer), start)
            arguments = (Address(block), Index(_SIDE), source, Index(stride), height, width)
            loads.append(Do(Apply("load_transposed", arguments, block.dtype)))

        column, stores = Place(), list[Statement]()
        for node in self._passes.work[0]:
            self._node(node, column, 0, stores)
        row = Let(self._row_var, Index(top_row + self._line.dim * spacing))
        points = For(self._col_var, 0, count, [*column.body, *stores], vector=True)
        lines = For(self._line, 0, height.dim, [row, *self._per_row.body, points])
        bands = For(first, begin, end, [*band.body, For(self._chunk, 0, cols, [*loads, lines], _SIDE)], height.dim)
        return [*map(Declare, self._blocks.values()), Let(height, Index(0)), bands], {}
