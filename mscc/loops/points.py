"""Builds the code that a kernel's nodes run at one point. Each target's nest puts its own loops around it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from mscc import primitives as p
from mscc.ir import Dim, DType, Location, Shape, product
from mscc.ir.dtypes import float32, float64
from mscc.ir.ranges import exceeds
from mscc.kernels.buffers import Access
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.addressing import Coordinates
from mscc.loops.ir import Apply, Assign, Comment, Const, Expr, For, Index, Let, Load, Reduce, Statement, Var
from mscc.loops.operands import Operands, convert, elementwise
from mscc.loops.row_passes import Passes
from mscc.loops.windows import window_sums
from mscc.primitives.strides import Runs, Strided, split_runs

# A float32 sum of more terms than this, one after another, is kept in float64, which bounds its rounding error.
MAX_FLOAT32_TERMS = 256
# A nameless value that is used once is written inside its user, up to this many operations in all.
_MAX_NESTED = 4
_MAX_UNROLLED = 16


def reduction_of(node: Node) -> p.Reduction:
    return node.primitive.reduction


def total_dtype(node: Node) -> DType:
    """Return the type in which a long reduction keeps its total."""
    dtype = node.output.buffer.dtype
    return float64 if dtype is float32 and reduction_of(node) is p.reduce_sum else dtype


def serial_dtype(node: Node) -> DType:
    """Return the type of a total that takes all the terms of a SERIAL node in turn."""
    is_long = exceeds(product(size for size, *_ in node.reduced), MAX_FLOAT32_TERMS)
    return total_dtype(node) if is_long else node.output.buffer.dtype


def start_of(node: Node, dtype: DType) -> Const:
    return Const(reduction_of(node).start(dtype), dtype)


def combined(node: Node, total: Expr, value: Expr) -> Expr:
    return Apply(reduction_of(node).combine.name, (total, convert(value, total.dtype)), total.dtype)


@dataclass
class Bounds:
    """Holds the part of the iteration space that one call visits. `width` is the length of a whole row."""

    rows: tuple[Dim, Dim]
    cols: tuple[Dim, Dim]
    width: Dim


class Place:
    """Holds one level of the nest, and the values that are available there."""

    def __init__(self) -> None:
        self.body: list[Statement] = []
        self.coordinates = Coordinates(self.body)
        self.values: dict[object, Expr] = {}
        self._cited: Location | None = None

    def sibling(self) -> Place:
        """Returns a place with values of its own, whose statements go among this one's."""
        other = Place()
        other.body, other.cite = self.body, self.cite  # type: ignore[method-assign]
        return other

    def cite(self, location: Location | None) -> None:
        if location is not None and location != self._cited:
            self.body.append(Comment(location))
            self._cited = location

    def let(self, name: str, value: Expr) -> Var:
        var = Var(name or "v", value.dtype)
        self.body.append(Let(var, value))
        return var


class Points:
    def __init__(self, kernel: Kernel, operands: Operands, bounds: Bounds, passes: Passes) -> None:
        self._kernel = kernel
        self._operands = operands
        self._bounds = bounds
        self._passes = passes
        self._uses = Counter(access.buffer for node in kernel.nodes for access in node.inputs)
        self._row_var, self._col_var = Var("row"), Var("col")
        self._row: Dim = 0 if bounds.rows == (0, 1) else self._row_var.dim
        self._col: Dim = 0 if bounds.cols == (0, 1) else self._col_var.dim
        self._top, self._per_row = Place(), Place()
        self._totals: dict[Node, Var] = {}
        # If set, each run of a contraction's innermost loop has a total of its own, so that their latencies overlap.
        self._overlaps_runs = True
        # These hold, at `_col`, the values that a later pass needs again.
        self._kept: dict[Node, Var] = {}
        # Each of these points to one row of scratch, which the caller supplies.
        self.scratch_rows: list[Var] = []
        self.column_totals: dict[Node, Var] = {}

    def _column_total(self, node: Node) -> Var | Load:
        raise NotImplementedError

    def _matmul_element(self) -> Expr:
        raise NotImplementedError

    def _accumulator(self, place: Place, node: Node, dtype: DType, suffix: str = "") -> Var:
        name = node.output.buffer.name or reduction_of(node).name.removeprefix("reduce_")
        var = Var(name + suffix, dtype, mutable=True)
        place.body.append(Let(var, start_of(node, dtype)))
        return var

    def _node(self, node: Node, place: Place, number: int, stores: list[Statement] | None = None) -> None:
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
            cell = self._column_total(node)
            place.body.append(Assign(cell, combined(node, cell, inputs[0])))
        elif node.kind is Kind.SCATTER:
            index = self._indexed(node, node.output, inputs[1:], place)
            if node.accumulate:
                inputs[0] = elementwise(p.add, [self._operands.read(buffer, index), inputs[0]], buffer.dtype)
            stores.append(self._operands.write(buffer, index, inputs[0]))
        else:
            value = self._compute(node, inputs, place)
            is_stored = node in self._kernel.stored and self._passes.earliest[node] == number
            uses = 0 if node.partial else self._uses[buffer]
            if is_stored:
                # Beside other stores it gets a name, since one of them may overwrite an input that it reads.
                uses += len(self._kernel.stored)
            if node in self._kept:
                uses += 1
            named = buffer.name and not is_stored
            hoisted = place is self._per_row and not node.partial
            if not isinstance(value, Var) and (uses > 1 or named or hoisted or _weight(value) >= _MAX_NESTED):
                value = place.let(buffer.name, value)
            place.values[node] = value
            if node in self._kept and node not in self._top.values:
                self._top.values[node] = Load(self._kept[node], self._col)
                stores.append(Assign(Load(self._kept[node], self._col), value))
            if is_stored:
                stores.append(self._store(node, value, place))

    def _store(self, node: Node, value: Expr, place: Place) -> Statement:
        return self._operands.write(node.output.buffer, self._index(node.output, place), value)

    def _compute(self, node: Node, inputs: list[Expr], place: Place) -> Expr:
        if node.kind is Kind.MATMUL:
            return self._matmul_element()
        if node.kind is Kind.GATHER:
            return self._operands.read(node.inputs[0].buffer, self._indexed(node, node.inputs[0], inputs, place))
        if node.kind is Kind.SERIAL:
            return self._serial_reduction(node, place)
        return elementwise(node.primitive, inputs, node.output.buffer.dtype)

    def _reduction_loops(self, node: Node) -> list[Shape]:
        return list(node.reduced)

    def _window_sum(self, node: Node, place: Place) -> Expr:
        def offset(strides: Shape) -> Dim:
            return self._offset(Strided(self._operands.dims(node.output.layout.shape), strides), place)

        code: list[Statement] = []
        (total,) = window_sums(node, self._operands, serial_dtype(node), [offset], code)
        place.body += code
        return convert(total, node.output.buffer.dtype)

    def _serial_reduction(self, node: Node, place: Place) -> Expr:
        if node.windows:
            return self._window_sum(node, place)
        dtype, indices = node.output.buffer.dtype, [self._index(source, place) for source in node.inputs]
        loops = [
            (Var("k"), size, strides) for size, *strides in self._operands.dims(tuple(self._reduction_loops(node)))
        ]
        for var, _, strides in loops:
            indices = [index + var.dim * stride for index, stride in zip(indices, strides, strict=True)]
        # A short innermost loop of products has a total of its own in the narrow type.
        has_runs = len(node.inputs) > 1 and len(loops) > 1
        is_short_run = has_runs and not exceeds(loops[-1][1], _MAX_UNROLLED)
        is_long = exceeds(product(size for _, size, _ in (loops[:-1] if is_short_run else loops)), MAX_FLOAT32_TERMS)
        total = self._accumulator(place, node, total_dtype(node) if is_long else dtype)
        terms = [self._operands.read(source.buffer, index) for source, index in zip(node.inputs, indices, strict=True)]
        if len(terms) == 1:
            body: list[Statement] = [Assign(total, combined(node, total, terms[0]))]
        else:
            has_part = has_runs and (self._overlaps_runs or is_long)
            part = Var("part", dtype if is_short_run else total.dtype, mutable=True) if has_part else total
            body = [Assign(part, Apply("multiply_add", (*(convert(x, part.dtype) for x in terms), part), part.dtype))]
            if has_runs:
                var, size, _ = loops.pop()
                body = [For(var, 0, size, body, unroll=is_short_run and isinstance(size, int))]
            if has_part:
                body = [Let(part, start_of(node, part.dtype)), *body, Assign(total, combined(node, total, part))]
        for var, size, _ in reversed(loops):
            body = [For(var, 0, size, body)]
        place.body += body
        return convert(total, dtype)

    def _indexed(self, node: Node, table: Access, indices: list[Expr], place: Place) -> Dim:
        index = self._index(table, place)
        for value, stride in zip(indices, self._operands.dims(node.index_strides), strict=True):
            if isinstance(value, Index | Const):
                index = index + value.value * stride
            else:
                index = index + (value if isinstance(value, Var) else place.let("index", value)).dim * stride
        return index

    def _input(self, access: Access, place: Place) -> Expr:
        if (source := self._passes.producer.get(access.buffer)) is not None:
            return next(each.values[source] for each in (place, self._per_row, self._top) if source in each.values)
        index = self._index(access, place)
        value = self._operands.read(access.buffer, index)
        if not isinstance(value, Load) or place is self._per_row or self._col == 0:
            return value
        runs = split_runs(self._operands.layout(access).runs(), self._bounds.width)
        if runs is None or any(stride != 0 for _, stride in runs[1]):
            return value
        if value not in self._per_row.values:  # It is invariant along the row.
            self._per_row.values[value] = self._per_row.let(f"{access.buffer.name or 'row'}_value", value)
        return self._per_row.values[value]

    def _index(self, access: Access, place: Place) -> Dim:
        return self._offset(self._operands.layout(access), place)

    def _offset(self, layout: Strided, place: Place) -> Dim:
        if place is self._per_row:
            return layout.offset + self._row_offset(layout.runs())
        runs = split_runs(layout.runs(), self._bounds.width)
        if runs is None:
            return layout.offset + place.coordinates.offset(self._row * self._bounds.width + self._col, layout.runs())
        return layout.offset + self._row_offset(runs[0]) + self._column_offset(runs[1], place)

    def _row_offset(self, runs: Runs) -> Dim:
        return self._per_row.coordinates.offset(self._row, runs)

    def _column_offset(self, runs: Runs, place: Place) -> Dim:
        return place.coordinates.offset(self._col, runs)


def _weight(value: Expr) -> int:
    return 1 + sum(map(_weight, value.arguments)) if isinstance(value, Apply) else 0
