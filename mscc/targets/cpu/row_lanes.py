"""Builds the loop nest of a kernel that reduces rows of a vector or two, as a softmax over ten classes does.

    for each band of rows:
        load_transposed(block, ...)
        for each pass:  for line in band: the values of a row        the vector lanes run along `line`
                        for col in cols: for line in band: ...
        store_transposed(..., block)

A row's reduction then takes no shuffles, and what is done once for each row fills vectors.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mscc import primitives as p
from mscc.ir import Dim, DType
from mscc.ir.dims import Range
from mscc.ir.dtypes import float32, int64
from mscc.ir.ranges import likely
from mscc.kernels.buffers import Access, Role
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.addressing import widest_rows
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Declare,
    Do,
    Expr,
    For,
    Index,
    Let,
    Load,
    Reduce,
    Statement,
    Var,
    in_register,
)
from mscc.loops.operands import Operands, convert
from mscc.loops.points import Bounds, Place, Points, combined, reduction_of, start_of, total_dtype
from mscc.loops.row_passes import Passes
from mscc.loops.schedule import space_of
from mscc.machine.cost import element_cost
from mscc.machine.target import Target
from mscc.primitives.elementwise import FUNCTION
from mscc.primitives.strides import Runs, Strided, split_runs

# A band has this many rows, and a block's side is a multiple of the other number.
_LINES, _BLOCK_GRAIN = 64, 16
# Fewer rows would leave lanes idle.
_MIN_RUN = 16
# The blocks of a kernel stay in L1 together.
_MAX_BLOCKS = 6
# In additions: transposing one vector, and a short row's wait for a function or for a maximum across lanes.
_TRANSPOSE, _LONG_WAIT = 6, 12


@dataclass
class RowLanes:
    # Every access takes this many neighbouring rows with one stride.
    run: Dim
    # These are transposed as they are loaded.
    operands: list[Access]


def _accesses(kernel: Kernel) -> Iterator[tuple[Node, Access]]:
    made = {node.output.buffer for node in kernel.nodes if not node.partial}
    for node in kernel.nodes:
        yield from ((node, access) for access in node.inputs if access.buffer not in made)
        if node in kernel.stored and node.kind in (Kind.MAP, Kind.GATHER):
            yield node, node.output


def _saving(node: Node, kernel: Kernel) -> int:
    """Estimates what lanes along the rows save on one row. A sum across lanes is faster than any transpose."""
    cost, is_float = element_cost(node.primitive), node.output.buffer.dtype.is_float
    if cost == FUNCTION or (node.kind is Kind.ROW and is_float and node.primitive is not p.reduce_sum):
        return _LONG_WAIT
    return cost if node.size != kernel.size else 0


def row_lanes_in(kernel: Kernel, target: Target) -> RowLanes | None:
    (rows, cols), lanes = space_of(kernel), target.vector_bytes // float32.itemsize
    has_reductions = any(node.kind is Kind.ROW for node in kernel.nodes)
    if not (has_reductions and isinstance(cols, int) and 1 < cols <= 2 * lanes):
        return None
    per_row = [node for node in kernel.nodes if node.size != kernel.size]
    if any(x.kind is Kind.SERIAL or (x.kind is Kind.GATHER and x not in per_row) for x in kernel.nodes):
        return None
    layouts, operands, results = list[Strided](), dict[Access, None](), list[Access]()
    for node, access in _accesses(kernel):
        if (parts := split_runs(access.layout.runs(), 1 if node in per_row else cols)) is None:
            return None
        outer, inner = parts
        layouts.append(Strided(tuple(size for size, _ in outer), tuple(stride for _, stride in outer)))
        is_result, is_across = access is node.output, bool(outer) and outer[-1][1] not in (0, 1)
        is_loaded = is_across and access.buffer.role is not Role.POSITIONS and any(step for _, step in inner)
        if node not in per_row and (is_result or is_loaded):
            if inner != [(cols, 1)]:
                return None
            if is_result:
                results.append(access)
            else:
                operands[access] = None
    run, blocks = widest_rows(rows, layouts), [*operands, *results]
    is_linear = all((parts := split_runs(each.runs(), run)) and len(parts[1]) == 1 for each in layouts)
    vectors = sum(-(-cols * max(x.buffer.dtype.itemsize, float32.itemsize) // target.vector_bytes) for x in blocks)
    saved = sum(_saving(node, kernel) for node in kernel.nodes)
    pays = vectors * _TRANSPOSE <= saved and len(blocks) + len(Passes(kernel).kept) <= _MAX_BLOCKS
    return RowLanes(run, list(operands)) if is_linear and likely(run) >= _MIN_RUN and pays else None


class RowLaneNest(Points):
    def __init__(self, kernel: Kernel, operands: Operands, bounds: Bounds, lanes: RowLanes) -> None:
        super().__init__(kernel, operands, bounds, Passes(kernel))
        self._run: Dim = operands.dims(lanes.run)
        self._first, self._line, self._lines = Var("first"), Var("line"), Var("lines")
        self._lines.range = Range(0, _LINES)
        self._band, self._column = Place(), Place()
        self._arrays: list[Var] = []
        # All stores come last, so an output may reuse the storage of an input.
        self._stores: list[Statement] = []
        self._col = self._col_var.dim * _LINES + self._line.dim
        self._blocks = {x: self._block(x.buffer.name or "x", x.buffer.dtype) for x in lanes.operands}
        self._kept = {x: self._block(x.output.buffer.name or "kept", x.output.buffer.dtype) for x in self._passes.kept}
        columns = (node for node in kernel.nodes if node.kind is Kind.COLUMN)
        self.column_totals = {x: Var("column_total", total_dtype(x), pointer=True, mutable=True) for x in columns}

    def _block(self, name: str, dtype: DType) -> Var:
        cols = self._bounds.width
        assert isinstance(cols, int)
        self._arrays.append(Var(f"{name}_block", dtype, length=(cols + -cols % _BLOCK_GRAIN) * _LINES, mutable=True))
        return self._arrays[-1]

    def _row_values(self, node: Node) -> Load:
        """Makes an array with a node's value for each row of the band, and has later loops read that."""
        buffer = node.output.buffer
        self._arrays.append(Var(f"{buffer.name or 'row'}_band", in_register(buffer.dtype), length=_LINES, mutable=True))
        cell = self._top.values[node] = Load(self._arrays[-1], self._line.dim)
        return cell

    def _start_and_stride(self, runs: Runs) -> tuple[Dim, Dim]:
        _, ((_, stride),) = split_runs(runs, self._run) or ([], [])
        return self._band.coordinates.offset(self._first.dim, runs), stride

    def _row_offset(self, runs: Runs) -> Dim:
        start, stride = self._start_and_stride(runs)
        return start + self._line.dim * stride

    def _column_offset(self, runs: Runs, place: Place) -> Dim:
        return self._column.coordinates.offset(self._col_var.dim, runs)

    def _input(self, access: Access, place: Place) -> Expr:
        if access.buffer in self._passes.producer:
            return super()._input(access, place)
        if access in self._blocks and place is not self._per_row:
            return Load(self._blocks[access], self._col)
        return self._operands.read(access.buffer, self._index(access, place))

    def _rows_of(self, access: Access) -> tuple[Address, Index]:
        layout = self._operands.layout(access)
        outer, _ = split_runs(layout.runs(), self._bounds.width) or ([], [])
        start, stride = self._start_and_stride(outer)
        return Address(self._operands.var(access.buffer), layout.offset + start), Index(stride)

    def _store(self, node: Node, value: Expr, place: Place) -> Statement:
        buffer = node.output.buffer
        if place is self._per_row:
            cell = self._row_values(node)
            self._store_rows(node, cell)
            return Assign(cell, value)
        block = self._block(buffer.name or "y", buffer.dtype)
        arguments = (*self._rows_of(node.output), Address(block), Index(_LINES), self._lines, Index(self._bounds.width))
        self._stores.append(Do(Apply("store_transposed", arguments, block.dtype)))
        return Assign(Load(block, self._col), value)

    def _store_rows(self, node: Node, cell: Load) -> None:
        write = self._operands.write(node.output.buffer, self._index(node.output, self._per_row), cell)
        self._stores.append(self._each_line([write]))

    def _each_line(self, body: list[Statement]) -> For:
        return For(self._line, 0, self._lines.dim, body, vector=True)

    def build(self) -> tuple[list[Statement], dict[Node, Var]]:
        (begin, end), cols, band, height = (
            self._bounds.rows,
            self._bounds.width,
            self._band,
            Var("height", mutable=True),
        )
        for node in self._kernel.nodes:
            if node.kind is Kind.TOTAL:
                self._totals[node] = self._accumulator(self._top, node, total_dtype(node))
        for node, totals in self.column_totals.items():
            start = Assign(Load(totals, self._col_var.dim), start_of(node, totals.dtype))
            self._top.body.append(For(self._col_var, 0, cols, [start]))
        left: Expr = Index(end - self._first.dim)
        if self._run != self._operands.dims(space_of(self._kernel)[0]):
            along = band.coordinates.offset(self._first.dim, [(1, 0), (self._run, 1)])
            left = Apply("min", (Index(self._run - along), left), int64)
        band.body += [Let(self._lines, Apply("min", (left, Index(_LINES)), int64)), Assign(height, self._lines)]
        work: list[Statement] = []
        for access, block in self._blocks.items():
            arguments = (Address(block), Index(_LINES), *self._rows_of(access), Index(cols), self._lines)
            work.append(Do(Apply("load_transposed", arguments, block.dtype)))
        for number, nodes in enumerate(self._passes.work):
            work += [*self._row_pass(self._passes.before(number), number), *self._column_pass(nodes, number)]
        bands = For(self._first, begin, end, [*band.body, *work, *self._stores], height.dim)
        return [*self._top.body, *map(Declare, self._arrays), Let(height, Index(0)), bands], self._totals

    def _row_pass(self, nodes: list[Node], number: int) -> list[Statement]:
        place = self._per_row
        later = {x for node in self._kernel.nodes if node not in nodes for x in self._passes.sources(node)}
        for node in nodes:
            self._node(node, place, number)
            if node in later and node not in self._top.values:
                place.body.append(Assign(self._row_values(node), place.values[node]))
        self._per_row = Place()
        return [self._each_line(place.body)] if nodes else []

    def _column_pass(self, nodes: list[Node], number: int) -> list[Statement]:
        point, self._column = Place(), Place()
        starts, stores, flush = list[Statement](), list[Statement](), list[Statement]()
        for node in nodes:
            if node.kind is Kind.MAP:
                self._node(node, point, number, stores)
                continue
            point.cite(node.location)
            term, dtype = self._input(node.inputs[0], point), in_register(node.output.buffer.dtype)
            if node.kind is Kind.ROW:
                cell = self._row_values(node)
                starts.append(Assign(cell, start_of(node, dtype)))
                point.body.append(Assign(cell, combined(node, cell, term)))
                if node in self._kernel.stored:
                    self._store_rows(node, cell)
            else:
                part = self._accumulator(self._column, node, dtype, "_part")
                point.body.append(
                    Reduce(part, reduction_of(node).combine.name, convert(term, dtype), start_of(node, dtype))
                )
                total = self._totals.get(node) or Load(self.column_totals[node], self._col_var.dim)
                flush.append(Assign(total, combined(node, total, part)))
        loop = For(
            self._col_var, 0, self._bounds.width, [*self._column.body, self._each_line([*point.body, *stores]), *flush]
        )
        return [*([self._each_line(starts)] if starts else []), loop] if nodes else []
