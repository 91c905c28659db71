"""Builds the loop nest of a kernel whose rows are too short for a vector, such as points in space.

    for row in rows:                    the vector lanes run along this loop
        the work of column 0; that of column 1; that of column 2

A row's reduction is then plain arithmetic on its columns, and what is done once for each row fills vectors too.
"""

from __future__ import annotations

from functools import reduce

from mscc.ir import Dim
from mscc.ir.dtypes import int64
from mscc.ir.ranges import likely
from mscc.kernels.buffers import Access
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.addressing import widest_rows
from mscc.loops.ir import Apply, Expr, For, Index, Statement, Var
from mscc.loops.operands import Operands, convert
from mscc.loops.points import Bounds, Place, Points, combined, start_of
from mscc.loops.row_passes import Passes
from mscc.loops.schedule import space_of
from mscc.primitives.strides import Runs, Strided, split_runs

# Longer rows fill enough of a vector, and would cost more shuffles.
_MAX_COLS = 4
# So many rows with one stride repay the shuffles, and the code for each column.
_MIN_BAND = 24


def band_of_short_rows(kernel: Kernel) -> Dim | None:
    """Counts the neighbouring rows that every access takes with one stride, if the lanes should run along them."""
    rows, cols = space_of(kernel)
    if not (isinstance(cols, int) and 1 < cols <= _MAX_COLS):
        return None
    if any(node.kind not in (Kind.MAP, Kind.ROW) for node in kernel.nodes):
        return None
    layouts = []
    for node in kernel.nodes:
        for access in (*node.inputs, *([node.output] if node.kind is Kind.MAP else [])):
            parts = split_runs(access.layout.runs(), cols if node.size == kernel.size else 1)
            if parts is None:
                return None
            layouts.append(Strided(tuple(size for size, _ in parts[0]), tuple(stride for _, stride in parts[0])))
    band = widest_rows(rows, layouts)
    is_linear = all((parts := split_runs(each.runs(), band)) and len(parts[1]) == 1 for each in layouts)
    return band if is_linear and likely(band) >= _MIN_BAND else None


class ShortRowNest(Points):
    def __init__(self, kernel: Kernel, operands: Operands, bounds: Bounds, band: Dim) -> None:
        """If the rows make several bands, `bounds` hold whole ones."""
        super().__init__(kernel, operands, bounds, Passes(kernel, may_keep=False))
        self._band_rows: Dim = operands.dims(band)
        self._band, self._bands = Var("band"), Place()
        self._is_one_band = band == space_of(kernel)[0]
        self._columns: list[Place] = []

    def _row_offset(self, runs: Runs) -> Dim:
        outer, ((_, stride),) = split_runs(runs, self._band_rows) or ([], [])
        return self._bands.coordinates.offset(self._band.dim, outer) + self._row_var.dim * stride

    def _column_offset(self, runs: Runs, place: Place) -> Dim:
        offset: Dim = 0
        col = self._columns.index(place)
        for size, stride in reversed(runs):
            assert isinstance(size, int)
            offset, col = offset + col % size * stride, col // size
        return offset

    def _input(self, access: Access, place: Place) -> Expr:
        if access.buffer in self._passes.producer:
            return super()._input(access, place)
        return self._operands.read(access.buffer, self._index(access, place))

    def build(self) -> tuple[list[Statement], dict[Node, Var]]:
        row, stores, cols = self._per_row, list[Statement](), self._bounds.width
        assert isinstance(cols, int)
        self._columns = [row.sibling() for _ in range(cols)]
        for node in self._kernel.nodes:
            if node.kind is Kind.ROW:
                self._reduce(node, stores)
            else:
                for place in [row] if self._passes.per_row(node) else self._columns:
                    self._node(node, place, self._passes.earliest[node], stores)
        # Stores come last, so an output may reuse the storage of an input.
        body = [*row.body, *stores]
        if self._is_one_band:
            return [For(self._row_var, *self._bounds.rows, body, vector=True)], {}
        divisor = self._band_rows
        if not isinstance(divisor, int):
            divisor = self._top.let("band_rows", Apply("max", (Index(divisor), Index(1)), int64)).dim
        first, last = (self._top.coordinates.quotient(each, divisor) for each in self._bounds.rows)
        rows = For(self._row_var, 0, self._band_rows, body, vector=True)
        return [*self._top.body, For(self._band, first, last, [*self._bands.body, rows])], {}

    def _reduce(self, node: Node, stores: list[Statement]) -> None:
        row, buffer = self._per_row, node.output.buffer
        row.cite(node.location)
        terms = [self._input(node.inputs[0], place) for place in self._columns]
        start: Expr = start_of(node, terms[0].dtype)
        total = reduce(lambda total, term: combined(node, total, term), terms, start)
        row.values[node] = row.let(buffer.name, convert(total, buffer.dtype))
        if node in self._kernel.stored:
            stores.append(self._operands.write(buffer, self._index(node.output, row), row.values[node]))
