"""Builds the CPU's scalar loop nest for one kernel. `vectorize` then rewrites its column loops.

for row in rows:
    values of the row
    for col in cols: ...      one such pass for each round of row reductions
"""

from __future__ import annotations

from mscc.ir import Dim, DType, Shape
from mscc.ir.dims import Range
from mscc.ir.dtypes import bool_, float32, int64
from mscc.ir.ranges import exceeds, likely, range_of
from mscc.kernels.buffers import Buffer
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.addressing import widest_rows
from mscc.loops.ir import Address, Apply, Assign, Do, Expr, Field, For, If, Index, Let, Load, Statement, Var
from mscc.loops.operands import Operands, convert
from mscc.loops.points import MAX_FLOAT32_TERMS, Bounds, Place, Points, combined, start_of, total_dtype
from mscc.loops.row_passes import Passes
from mscc.loops.schedule import space_of
from mscc.machine.target import Target
from mscc.primitives import Strided
from mscc.primitives.strides import Runs, split_runs
from mscc.targets.cpu.jamming import jam, jammed_node, rows_to_jam

# A float32 sum along a row moves into a float64 total after this many columns, which vector lanes share.
SUM_BLOCK_COLS = 2048
# Shorter pieces of a row would leave most lanes idle.
_MIN_PIECE = 4
# Up to this length, a piece repays a second copy of its code that knows the length.
_MAX_SHORT_PIECE = 64
# Beside a longer row, finding its offset costs nothing.
_MAX_BANDED_COLS = 128
# Threads may part within a band that is this long, if there are fewer bands than the second number.
_MIN_SHARED_BAND, _FEW_BANDS = 128, 32
# A thin GEMM asks its prologue for this many rows at a time.
_PATCH_ROWS = 4


def rows_in_band(kernel: Kernel) -> int:
    """Counts the rows of a band, if each thread must take whole ones. It gives 1 where they may part anywhere."""
    band = _band_of(kernel)
    return 1 if band >= _MIN_SHARED_BAND and likely(space_of(kernel)[0]) < _FEW_BANDS * band else band


def _band_of(kernel: Kernel) -> int:
    """Counts the neighbouring rows that every access takes with one stride. It gives 1 where bands gain nothing."""
    rows, cols = space_of(kernel)
    is_short = isinstance(cols, int) and cols <= _MAX_BANDED_COLS
    if not (is_short or jammed_node(kernel)) or rows == 1:
        return 1
    if any(node.kind in (Kind.MATMUL, Kind.COLUMN, Kind.SCATTER) for node in kernel.nodes):
        return 1
    band = _even_rows(kernel)
    return band if isinstance(band, int) and band != rows else 1


def _even_rows(kernel: Kernel) -> Dim:
    rows, cols = space_of(kernel)
    nodes = [node for node in kernel.nodes if node.size == kernel.size]
    layouts = (a.layout for node in nodes for a in (*node.inputs, node.output) if a.type.size == node.size)
    outer = [parts[0] for layout in layouts if (parts := split_runs(layout.runs(), cols)) and parts[0]]
    return widest_rows(rows, [Strided(tuple(n for n, _ in runs), tuple(step for _, step in runs)) for runs in outer])


class Nest(Points):
    def __init__(
        self, kernel: Kernel, operands: Operands, bounds: Bounds, target: Target, rectangle: Var | None = None
    ) -> None:
        """Starts a nest. For a GEMM's prologue or epilogue, `bounds` are those of the `rectangle` that it touches."""
        super().__init__(kernel, operands, bounds, Passes(kernel))
        self._target = target
        self._rectangle = rectangle
        self._is_prologue = rectangle is not None and rectangle.record == "Patch"
        # Where strides change within a row, it is visited in pieces along which they do not.
        self._piece_var, self._pieces = Var("piece"), Place()
        self._piece_cols = self._choose_pieces()
        if self._piece_cols:
            self._col = self._piece_var.dim * self._piece_cols + self._col_var.dim
        # Short rows come in bands, within which their offsets follow by addition, and not by division.
        self._band_var, self._bands = Var("band"), Place()
        self._band_rows = _band_of(kernel) if self._row != 0 and rectangle is None else 1
        if self._band_rows > 1:
            self._row = self._band_var.dim * self._band_rows + self._row_var.dim
        has_even_rows = self._row != 0 and rectangle is None and target.vector_bytes
        self._jammed = jammed_node(kernel) if has_even_rows else None
        if self._jammed and self._band_rows == 1 and _even_rows(kernel) != space_of(kernel)[0]:
            self._jammed = None
        self._overlaps_runs = self._jammed is None
        self._kept = {node: self._row_of(node, node.output.buffer.dtype) for node in self._passes.kept}
        columns = [node for node in kernel.nodes if node.kind is Kind.COLUMN]
        self.column_totals = {node: self._row_of(node, total_dtype(node)) for node in columns}
        self._column_blocks = {
            node: self._row_of(node, float32, "_block")
            for node in columns
            if total_dtype(node) is not node.output.buffer.dtype
        }
        self.scratch_rows = [*self._kept.values(), *self._column_blocks.values()]

    def _choose_pieces(self) -> Dim:
        cols = self._kernel.cols
        if cols is None or (self._rectangle is None and not (isinstance(cols, int) and self._bounds.cols == (0, cols))):
            return 0
        nodes = [node for node in self._kernel.nodes if node.size == self._kernel.size and node.kind is not Kind.MATMUL]
        inner = widest_rows(cols, [a.layout for n in nodes for a in (*n.inputs, n.output) if a.type.size == n.size])
        pieces: Dim = self._operands.dims(inner) if inner != cols and exceeds(inner, _MIN_PIECE - 1) else 0
        return pieces

    def _row_offset(self, runs: Runs) -> Dim:
        parts = split_runs(runs, self._band_rows) if self._band_rows > 1 else None
        if parts is None:
            return super()._row_offset(runs)
        band = self._bands.coordinates.offset(self._band_var.dim, parts[0])
        return band + self._per_row.coordinates.offset(self._row_var.dim, parts[1])

    def _column_offset(self, runs: Runs, place: Place) -> Dim:
        parts = split_runs(runs, self._piece_cols) if self._piece_cols else None
        if parts is None:
            return super()._column_offset(runs, place)
        piece = self._pieces.coordinates.offset(self._piece_var.dim, parts[0])
        return piece + place.coordinates.offset(self._col_var.dim, parts[1])

    @staticmethod
    def _row_of(node: Node, dtype: DType, suffix: str = "") -> Var:
        unnamed = "kept" if node.kind is not Kind.COLUMN else f"column_{node.primitive.name.removeprefix('reduce_')}"
        return Var((node.output.buffer.name or unnamed) + suffix, dtype, pointer=True, mutable=True)

    def build(self) -> tuple[list[Statement], dict[Node, Var]]:
        """Returns the statements, and the variable that holds each TOTAL node's result after them."""
        for node in self._kernel.nodes:
            if node.kind is Kind.TOTAL:
                self._totals[node] = self._accumulator(self._top, node, total_dtype(node))
        for number, nodes in enumerate(self._passes.work):
            for node in self._passes.before(number):
                self._node(node, self._per_row, number)
            if nodes:
                self._column_pass(nodes, number)
        loops = self._row_loop()
        return [*self._top.body, *loops], self._totals

    def _row_loop(self) -> list[Statement]:
        begin, end = self._bounds.rows
        if self._row == 0:
            return self._per_row.body
        if self._band_rows > 1:
            return [self._band_loop(begin, end)]
        if self._jammed:
            return self._even_row_loops(self._top, begin, end, end - begin)
        start = self._each_column(
            [Assign(Load(to, self._col), start_of(n, to.dtype)) for n, to in self.column_totals.items()]
        )
        if not self._column_blocks:
            return [*start, For(self._row_var, begin, end, self._per_row.body)]
        block, stop = Var("block"), Var("block_end")
        clear: list[Statement] = []
        flush: list[Statement] = []
        for node, pointer in self._column_blocks.items():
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

    def _band_loop(self, begin: Dim, end: Dim) -> For:
        band, size = self._bands, self._band_rows
        first = self._top.coordinates.quotient(begin, size)
        if begin == 0 or rows_in_band(self._kernel) == size:
            last, rows = self._top.coordinates.quotient(end, size), self._even_row_loops(band, 0, size, size)
        else:
            last = self._top.let("end_band", Apply("ceil_div", (Index(end), Index(size)), int64)).dim
            start = self._band_var.dim * size
            low = band.let("first_row", Apply("max", (Index(begin - start), Index(0)), int64))
            high = band.let("end_row", Apply("min", (Index(end - start), Index(size)), int64))
            rows = self._even_row_loops(band, low.dim, high.dim, size)
        return For(self._band_var, first, last, [*band.body, *rows])

    def _even_row_loops(self, place: Place, begin: Dim, end: Dim, band: Dim) -> list[Statement]:
        body, row, length = self._per_row.body, self._row_var, end - begin
        count = rows_to_jam(self._kernel, self._jammed, band) if self._jammed else 1
        if count == 1 or not exceeds(length, count - 1):
            return [For(row, begin, end, body)]
        if isinstance(length, int):
            middle = end - length % count
        else:
            middle = begin + place.let("jammed", Apply("round_down", (Index(length), Index(count)), int64)).dim
        together = For(row, begin, middle, jam(body, row, count), count)
        return [together] if middle == end else [together, For(row, middle, end, body)]

    def _reduction_loops(self, node: Node) -> list[Shape]:
        """In a jammed kernel, the innermost runs the way that the rows do, so that they read the same elements."""
        if node is not self._jammed:
            return super()._reduction_loops(node)
        parts = (split_runs(x.layout.runs(), space_of(self._kernel)[1]) for x in node.inputs)
        row_strides = [each[0][-1][1] if each and each[0] else 0 for each in parts]

        def follows_rows(loop: Shape) -> bool:
            return any(own and row in (own, 2 * own) for row, own in zip(row_strides, loop[1:], strict=True))

        return sorted(node.reduced, key=follows_rows)

    def _each_column(self, body: list[Statement], bounds: tuple[Dim, Dim] | None = None) -> list[Statement]:
        if self._col == 0 or not body:
            return body
        if not self._piece_cols:
            return [For(self._col_var, *(bounds or self._bounds.cols), body, vector=True)]
        head, self._pieces, width = self._pieces.body, Place(), self._piece_cols
        if self._rectangle is None:
            inner = For(self._col_var, 0, width, body, vector=True)
            return [For(self._piece_var, *(bounds or (0, self._piece_count)), [*head, inner], vector=True)]
        # A rectangle may begin and end within a piece.
        (begin, end), start = self._bounds.cols, self._piece_var.dim * width
        first = self._top.let("first_piece", Apply("/", (Index(begin), Index(width)), int64))
        last = self._top.let("end_piece", Apply("ceil_div", (Index(end), Index(width)), int64))
        skipped, count = Var("skipped"), Var("length")
        count.range = Range(0, range_of(width).most)
        head.append(Let(skipped, Apply("max", (Index(begin - start), Index(0)), int64)))
        head.append(Let(count, Apply("min", (Index(end - start - skipped.dim), Index(width - skipped.dim)), int64)))
        inner = For(self._col_var, skipped.dim, skipped.dim + count.dim, body, vector=True)
        if isinstance(width, int) and width <= _MAX_SHORT_PIECE:
            is_whole = Apply("==", (count, Index(width)), bool_)
            return [
                For(
                    self._piece_var,
                    first.dim,
                    last.dim,
                    [*head, If(is_whole, [For(self._col_var, 0, width, body, vector=True)], [inner])],
                )
            ]
        return [For(self._piece_var, first.dim, last.dim, [*head, inner])]

    @property
    def _piece_count(self) -> int:
        assert isinstance(self._kernel.cols, int) and isinstance(self._piece_cols, int)
        return self._kernel.cols // self._piece_cols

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
        # Stores come last, so an output may reuse the storage of an input.
        column.body += [*stores, *self._prefetches(number)]
        if blocked:
            start, stop = Var("block"), Var("block_end")
            loop = self._each_column(column.body, (start.dim, stop.dim))
            step = max(SUM_BLOCK_COLS // (likely(self._piece_cols) or 1), 1)
            end = self._piece_count if self._piece_cols else end
            row.body.append(
                For(start, begin, end, [_block_end(stop, start, step, end), *block.body, *loop, *flush], step)
            )
        else:
            row.body += [*block.body, *self._each_column(column.body), *flush]

        for node in reductions:
            if node.kind is Kind.ROW:
                value = convert(totals[node], node.output.buffer.dtype)
                row.values[node] = value if isinstance(value, Var) else row.let(node.output.buffer.name, value)
                if node in self._kernel.stored:
                    row.body.append(self._operands.write(node.output.buffer, self._row, row.values[node]))

    def _prefetches(self, number: int) -> list[Statement]:
        """Prefetches what the other passes will touch, during the busiest pass, when memory would be idle.

        A prologue prefetches for a later patch, since the GEMM's arithmetic interrupts its stream.
        """
        kernel, passes, width = self._kernel, self._passes, self._bounds.width
        if (
            (passes.count == 1 and not self._is_prologue)
            or number != passes.busiest
            or not exceeds(kernel.size * float32.itemsize, self._target.l2_bytes)
        ):
            return []
        rows_ahead: dict[Buffer, int] = {}
        for other, nodes in reversed(list(enumerate(passes.work))):
            for node in nodes:
                is_stored = node in kernel.stored and node.kind is Kind.MAP and not self._is_prologue
                stored = [node.output] if is_stored else []
                for access in (*(each for each in node.streamed if each.buffer not in passes.producer), *stored):
                    if access.is_whole and not access.buffer.is_scalar:
                        rows_ahead[access.buffer] = _PATCH_ROWS if self._is_prologue else int(other <= number)
        places = ((self._operands.var(buffer), self._row + ahead) for buffer, ahead in rows_ahead.items())
        return [Do(Apply("prefetch", (var, Index(row * width + self._col)), int64)) for var, row in places]

    def _column_total(self, node: Node) -> Load:
        return Load(self._column_blocks.get(node) or self.column_totals[node], self._col)

    def _in_rectangle(self, name: str) -> Load:
        assert self._rectangle is not None
        data = Field(self._rectangle, "data", self._rectangle.dtype, pointer=True)
        line = self._per_row.let("line", Index(self._row - self._bounds.rows[0]))
        pointer = Var(name, data.dtype, pointer=True, mutable=self._rectangle.record == "Patch")
        self._per_row.body.append(Let(pointer, Address(data, line.dim * Field(self._rectangle, "stride").dim)))
        return Load(pointer, self._col - self._bounds.cols[0])

    def _matmul_element(self) -> Expr:
        return self._in_rectangle("sums")

    def _store(self, node: Node, value: Expr, place: Place) -> Statement:
        return Assign(self._in_rectangle("operand"), value) if self._is_prologue else super()._store(node, value, place)


def _block_end(stop: Var, start: Var, length: int, end: Dim) -> Let:
    return Let(stop, Apply("min", (Index(start.dim + length), Index(end)), int64))
