"""The CPU's loop nest for one kernel, for one element at a time. `vectorize` then rewrites its column loops.

for row in rows:
    values of the row
    for col in cols: ...      one such pass for each round of row reductions
"""

from __future__ import annotations

from mscc.ir import Dim, DType
from mscc.ir.dtypes import float32, int64
from mscc.kernels.buffers import Buffer
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.ir import Address, Apply, Assign, Do, Expr, For, Index, Let, Load, Statement, Var
from mscc.loops.operands import Operands, convert
from mscc.loops.passes_over_row import Passes
from mscc.loops.points import MAX_FLOAT32_TERMS, Bounds, Place, Points, combined, exceeds, start_of, total_dtype

# A float32 sum along a row moves into a float64 total after this many columns, which vector lanes share.
SUM_BLOCK_COLS = 2048
# Tensors up to this size are likely to be in L2 already.
_CACHED_ELEMENTS = 1 << 17


class Nest(Points):
    def __init__(self, kernel: Kernel, operands: Operands, bounds: Bounds) -> None:
        super().__init__(kernel, operands, bounds, Passes(kernel))
        # Set before `build`: the tile of the product, as (data, stride).
        self.tile: tuple[Var, Var] | None = None
        self.kept = {node: self._row_of(node, node.output.buffer.dtype) for node in self._passes.kept}
        columns = [node for node in kernel.nodes if node.kind is Kind.COLUMN]
        self.column_totals = {node: self._row_of(node, total_dtype(node)) for node in columns}
        self.column_blocks = {
            node: self._row_of(node, float32, "_block")
            for node in columns
            if total_dtype(node) is not node.output.buffer.dtype
        }

    @staticmethod
    def _row_of(node: Node, dtype: DType, suffix: str = "") -> Var:
        unnamed = "kept" if node.kind is not Kind.COLUMN else f"column_{node.primitive.name.removeprefix('reduce_')}"
        return Var((node.output.buffer.name or unnamed) + suffix, dtype, pointer=True, mutable=True)

    def build(self) -> tuple[list[Statement], dict[Node, Var]]:
        """The statements, and the variable that holds each TOTAL node's result after them."""
        for node in self._kernel.nodes:
            if node.kind is Kind.TOTAL:
                self._totals[node] = self._accumulator(self._top, node, total_dtype(node))
        for number, nodes in enumerate(self._passes.work):
            for node in self._passes.before(number):
                self._node(node, self._per_row, number)
            if nodes:
                self._column_pass(nodes, number)
        return [*self._top.body, *self._row_loop()], self._totals

    def _row_loop(self) -> list[Statement]:
        begin, end = self._bounds.rows
        if self._row == 0:
            return self._per_row.body
        start = self._each_column(
            [Assign(Load(to, self._col), start_of(n, to.dtype)) for n, to in self.column_totals.items()]
        )
        if not self.column_blocks:
            return [*start, For(self._row_var, begin, end, self._per_row.body)]
        block, stop = Var("block"), Var("block_end")
        clear: list[Statement] = []
        flush: list[Statement] = []
        for node, pointer in self.column_blocks.items():
            total, part = Load(self.column_totals[node], self._col), Load(pointer, self._col)
            clear.append(Assign(part, start_of(node, float32)))
            flush.append(Assign(total, combined(node, total, part)))
        rows = For(self._row_var, block.dim, stop.dim, self._per_row.body)
        body = [
            _block_end(stop, block, MAX_FLOAT32_TERMS, end),
            *self._each_column(clear),
            rows,
            *self._each_column(flush),
        ]
        return [*start, For(block, begin, end, body, MAX_FLOAT32_TERMS)]

    def _each_column(self, body: list[Statement], bounds: tuple[Dim, Dim] | None = None) -> list[Statement]:
        if self._col == 0 or not body:
            return body
        return [For(self._col_var, *(bounds or self._bounds.cols), body, vector=True)]

    def _column_pass(self, nodes: list[Node], number: int) -> None:
        row, column, block = self._per_row, Place(), Place()
        begin, end = self._bounds.cols
        reductions = [node for node in nodes if node.kind in (Kind.ROW, Kind.TOTAL)]
        wide = [node for node in reductions if total_dtype(node) is not node.output.buffer.dtype]
        blocked = bool(wide) and exceeds(end - begin, SUM_BLOCK_COLS)
        totals, flush = dict(self._totals), list[Statement]()
        for node in reductions:
            dtype = node.output.buffer.dtype
            if node.kind is Kind.ROW:
                totals[node] = self._accumulator(row, node, total_dtype(node) if blocked else dtype)
            column.values[node] = totals[node]
            if totals[node].dtype is not dtype:
                part = column.values[node] = self._accumulator(block, node, dtype, "_part")
                flush.append(Assign(totals[node], combined(node, totals[node], part)))

        stores: list[Statement] = []
        for node in nodes:
            self._node(node, column, number, stores)
        # Stores come last, so an output may take the place of an input.
        column.body += [*stores, *self._prefetches(number)]
        if blocked:
            start, stop = Var("block"), Var("block_end")
            loop = self._each_column(column.body, (start.dim, stop.dim))
            body = [_block_end(stop, start, SUM_BLOCK_COLS, end), *block.body, *loop, *flush]
            row.body.append(For(start, begin, end, body, SUM_BLOCK_COLS))
        else:
            row.body += [*block.body, *self._each_column(column.body), *flush]

        for node in reductions:
            if node.kind is Kind.ROW:
                value = convert(totals[node], node.output.buffer.dtype)
                row.values[node] = value if isinstance(value, Var) else row.let(node.output.buffer.name, value)
                if node in self._kernel.stored:
                    row.body.append(self._operands.write(node.output.buffer, self._row, row.values[node]))

    def _prefetches(self, number: int) -> list[Statement]:
        """While the pass with the most arithmetic runs, memory would idle; so it fetches what the others will touch."""
        kernel, passes, width = self._kernel, self._passes, self._bounds.width
        if passes.count == 1 or number != passes.busiest or not exceeds(kernel.size, _CACHED_ELEMENTS):
            return []
        rows_ahead: dict[Buffer, int] = {}
        for other, nodes in reversed(list(enumerate(passes.work))):
            for node in nodes:
                stored = [node.output] * (node in kernel.stored and node.kind is Kind.MAP)
                for access in (*(each for each in node.streamed if each.buffer not in passes.producer), *stored):
                    if access.is_whole and not access.buffer.is_scalar:
                        rows_ahead[access.buffer] = (other <= number) * 1
        places = ((self._operands.var(buffer), self._row + ahead) for buffer, ahead in rows_ahead.items())
        return [Do(Apply("prefetch", (var, Index(row * width + self._col)), int64)) for var, row in places]

    def _column_total(self, node: Node) -> Load:
        return Load(self.column_blocks.get(node) or self.column_totals[node], self._col)

    def _product(self) -> Expr:
        assert self.tile is not None
        data, stride = self.tile
        line = self._per_row.let("line", Index(self._row - self._bounds.rows[0]))
        sums = Var("sums", data.dtype, pointer=True)
        self._per_row.body.append(Let(sums, Address(data, line.dim * stride.dim)))
        return Load(sums, self._col - self._bounds.cols[0])


def _block_end(stop: Var, start: Var, length: int, end: Dim) -> Let:
    return Let(stop, Apply("lesser", (Index(start.dim + length), Index(end)), int64))
