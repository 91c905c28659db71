"""The loop nest of one kernel, for one element at a time. `vectorize` then rewrites its column loops.

for row in rows:
    values of the row
    for col in cols: ...      one such pass for each round of row reductions
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from mscc import primitives as p
from mscc.ir import Dim, DType, Location
from mscc.ir.dtypes import float32, float64, int64
from mscc.kernels.buffers import Access, Buffer
from mscc.kernels.graph import Kernel, Kind, Node
from mscc.loops.addressing import Coordinates, split_runs
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Comment,
    Const,
    Do,
    Expr,
    For,
    Index,
    Let,
    Load,
    Reduce,
    Statement,
    Var,
)
from mscc.loops.operands import Operands, convert, elementwise
from mscc.loops.passes_over_row import Passes

# A float32 sum moves into a float64 total after this many columns, or rows, which bounds its rounding error.
SUM_BLOCK_COLS = 2048
SUM_BLOCK_ROWS = 256
# A nameless value that is used once is written inside its user, up to this many operations in all.
_MAX_NESTED = 4
# Tensors up to this size are likely to be in L2 already.
_CACHED_ELEMENTS = 1 << 17


def _exceeds(size: Dim, limit: int) -> bool:
    return not isinstance(size, int) or size > limit


def reduction_of(node: Node) -> p.Reduction:
    assert isinstance(node.primitive, p.Reduction)
    return node.primitive


def total_dtype(node: Node) -> DType:
    """The type in which a long reduction keeps its total."""
    dtype = node.output.buffer.dtype
    return float64 if dtype is float32 and node.primitive is p.reduce_sum else dtype


def start_of(node: Node, dtype: DType) -> Const:
    return Const(reduction_of(node).start(dtype), dtype)


def combined(node: Node, total: Expr, value: Expr) -> Expr:
    return Apply(reduction_of(node).combine.name, (total, convert(value, total.dtype)), total.dtype)


@dataclass
class Bounds:
    """The part of the space that one call visits. `width` is the length of a whole row."""

    rows: tuple[Dim, Dim]
    cols: tuple[Dim, Dim]
    width: Dim


class _Place:
    """One level of the nest, and the values that are at hand there."""

    def __init__(self) -> None:
        self.body: list[Statement] = []
        self.coordinates = Coordinates(self.body)
        self.values: dict[object, Expr] = {}
        self._cited: Location | None = None

    def cite(self, location: Location | None) -> None:
        if location is not None and location != self._cited:
            self.body.append(Comment(location))
            self._cited = location

    def let(self, name: str, value: Expr) -> Var:
        var = Var(name or "v", value.dtype)
        self.body.append(Let(var, value))
        return var


class Nest:
    def __init__(self, kernel: Kernel, operands: Operands, bounds: Bounds) -> None:
        self._kernel = kernel
        self._operands = operands
        self._bounds = bounds
        self._passes = Passes(kernel)
        self._uses = Counter(access.buffer for node in kernel.nodes for access in node.inputs)
        self._row_var, self._col_var = Var("row"), Var("col")
        self._row: Dim = 0 if bounds.rows == (0, 1) else self._row_var.dim
        self._col: Dim = 0 if bounds.cols == (0, 1) else self._col_var.dim
        self._top, self._per_row = _Place(), _Place()
        self._totals: dict[Node, Var] = {}
        # Set before `build`: the tile of the product, as (data, stride).
        self.tile: tuple[Var, Var] | None = None
        # Pointers to one row's worth of scratch each, which the caller supplies.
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
            _block_end(stop, block, SUM_BLOCK_ROWS, end),
            *self._each_column(clear),
            rows,
            *self._each_column(flush),
        ]
        return [*start, For(block, begin, end, body, SUM_BLOCK_ROWS)]

    def _each_column(self, body: list[Statement], bounds: tuple[Dim, Dim] | None = None) -> list[Statement]:
        if self._col == 0 or not body:
            return body
        return [For(self._col_var, *(bounds or self._bounds.cols), body, vector=True)]

    def _accumulator(self, place: _Place, node: Node, dtype: DType, suffix: str = "") -> Var:
        name = node.output.buffer.name or node.primitive.name.removeprefix("reduce_")
        var = Var(name + suffix, dtype, mutable=True)
        place.body.append(Let(var, start_of(node, dtype)))
        return var

    def _column_pass(self, nodes: list[Node], number: int) -> None:
        row, column, block = self._per_row, _Place(), _Place()
        begin, end = self._bounds.cols
        reductions = [node for node in nodes if node.kind in (Kind.ROW, Kind.TOTAL)]
        wide = [node for node in reductions if total_dtype(node) is not node.output.buffer.dtype]
        blocked = bool(wide) and _exceeds(end - begin, SUM_BLOCK_COLS)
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
        if passes.count == 1 or number != passes.busiest or not _exceeds(kernel.size, _CACHED_ELEMENTS):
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

    def _node(self, node: Node, place: _Place, number: int, stores: list[Statement] | None = None) -> None:
        place.cite(node.location)
        stores = place.body if stores is None else stores
        inputs = [self._input(access, place) for access in node.streamed]
        buffer = node.output.buffer
        if node.kind in (Kind.ROW, Kind.TOTAL):
            total = self._totals[node] if place is self._per_row else place.values[node]
            assert isinstance(total, Var)
            combine = reduction_of(node).combine.name
            place.body.append(Reduce(total, combine, convert(inputs[0], total.dtype), start_of(node, total.dtype)))
        elif node.kind is Kind.COLUMN:
            cell = Load(self.column_blocks.get(node) or self.column_totals[node], self._col)
            place.body.append(Assign(cell, combined(node, cell, inputs[0])))
        elif node.kind is Kind.SCATTER:
            index = self._indexed(node, node.output, inputs[1:], place)
            if node.accumulate:
                inputs[0] = elementwise(p.add, [self._operands.read(buffer, index), inputs[0]], buffer.dtype)
            stores.append(self._operands.write(buffer, index, inputs[0]))
        else:
            value = self._compute(node, inputs, place)
            is_stored = node in self._kernel.stored and self._passes.earliest[node] == number
            # Beside other stores it gets a name, since one of them may overwrite an input that it reads.
            uses = self._uses[buffer] * (not node.partial) + is_stored * len(self._kernel.stored) + (node in self.kept)
            named = buffer.name and not is_stored
            hoisted = place is self._per_row and not node.partial
            if not isinstance(value, Var) and (uses > 1 or named or hoisted or _weight(value) >= _MAX_NESTED):
                value = place.let(buffer.name, value)
            place.values[node] = value
            if node in self.kept and node not in self._top.values:
                self._top.values[node] = Load(self.kept[node], self._col)
                stores.append(Assign(Load(self.kept[node], self._col), value))
            if is_stored:
                stores.append(self._operands.write(buffer, self._index(node.output, place), value))

    def _compute(self, node: Node, inputs: list[Expr], place: _Place) -> Expr:
        if node.kind is Kind.MATMUL:
            assert self.tile is not None
            data, stride = self.tile
            line, sums = (
                self._per_row.let("line", Index(self._row - self._bounds.rows[0])),
                Var("sums", data.dtype, pointer=True),
            )
            self._per_row.body.append(Let(sums, Address(data, line.dim * stride.dim)))
            return Load(sums, self._col - self._bounds.cols[0])
        if node.kind is Kind.GATHER:
            return self._operands.read(node.inputs[0].buffer, self._indexed(node, node.inputs[0], inputs, place))
        if node.kind is Kind.SERIAL:
            return self._serial_reduction(node, place)
        return elementwise(node.primitive, inputs, node.output.buffer.dtype)

    def _serial_reduction(self, node: Node, place: _Place) -> Expr:
        (source,), dtype = node.inputs, node.output.buffer.dtype
        index = self._index(source, place)
        loops = [(Var("k"), size, stride) for size, stride in self._operands.dims(node.reduced)]
        count: Dim = 1
        for var, size, stride in loops:
            index, count = index + var.dim * stride, count * size
        total = self._accumulator(place, node, total_dtype(node) if _exceeds(count, SUM_BLOCK_ROWS) else dtype)
        statement: Statement = Assign(total, combined(node, total, self._operands.read(source.buffer, index)))
        for var, size, _ in reversed(loops):
            statement = For(var, 0, size, [statement])
        place.body.append(statement)
        return convert(total, dtype)

    def _indexed(self, node: Node, table: Access, indices: list[Expr], place: _Place) -> Dim:
        index = self._index(table, place)
        for value, stride in zip(indices, self._operands.dims(node.index_strides), strict=True):
            if isinstance(value, Index | Const):
                index = index + value.value * stride
            else:
                index = index + (value if isinstance(value, Var) else place.let("index", value)).dim * stride
        return index

    def _input(self, access: Access, place: _Place) -> Expr:
        if (source := self._passes.producer.get(access.buffer)) is not None:
            return next(each.values[source] for each in (place, self._per_row, self._top) if source in each.values)
        index = self._index(access, place)
        value = self._operands.read(access.buffer, index)
        if not isinstance(value, Load) or place is self._per_row or self._col == 0:
            return value
        runs = split_runs(self._operands.layout(access).runs(), self._bounds.width)
        if runs is None or any(stride != 0 for _, stride in runs[1]):
            return value
        if value not in self._per_row.values:  # The same all along the row.
            self._per_row.values[value] = self._per_row.let(f"{access.buffer.name or 'row'}_value", value)
        return self._per_row.values[value]

    def _index(self, access: Access, place: _Place) -> Dim:
        layout, rows = self._operands.layout(access), self._per_row.coordinates
        if place is self._per_row:
            return layout.offset + rows.offset(self._row, layout.runs())
        runs = split_runs(layout.runs(), self._bounds.width)
        if runs is None:
            return layout.offset + place.coordinates.offset(self._row * self._bounds.width + self._col, layout.runs())
        return layout.offset + rows.offset(self._row, runs[0]) + place.coordinates.offset(self._col, runs[1])


def _block_end(stop: Var, start: Var, length: int, end: Dim) -> Let:
    return Let(stop, Apply("lesser", (Index(start.dim + length), Index(end)), int64))


def _weight(value: Expr) -> int:
    return 1 + sum(map(_weight, value.arguments)) if isinstance(value, Apply) else 0
