"""Builds the loops of one kernel, as each of many threads runs them. Neighbouring threads take neighbouring columns.

- Points: a thread strides over all points. It serves where rows mean nothing.
- Rows: a team of threads takes a row, and shuffles its reductions together.
- Columns: a thread walks down its column, or down every n-th row of it. It serves sums of columns, and scatters.
"""

from __future__ import annotations

from dataclasses import dataclass

from mscc.ir import Dim, DType
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import bool_, int64
from mscc.ir.ranges import exceeds
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.ir import Apply, Assign, Expr, For, If, Index, Let, Load, Reduce, Statement, Var, variables_in
from mscc.loops.operands import Operands, convert
from mscc.loops.points import MAX_FLOAT32_TERMS, Bounds, Place, Points, reduction_of, total_dtype
from mscc.loops.row_passes import Passes
from mscc.targets.cuda.widen import is_whole_packs, widen

WARP, BLOCK = 32, 256
# With no more shared memory than this in a block, a multiprocessor still holds several.
SHARED_BYTES = 32 << 10
# Every GPU has this much for a block.
MAX_SHARED_BYTES = 64 << 10


@dataclass(frozen=True)
class Threads:
    """Describes the threads that share a kernel: this one's number, their count, and a lower bound on that."""

    own: Dim
    count: Dim
    at_least: int


ONE_THREAD = Threads(0, 1, 1)


def power_of_two_from(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def team_total(node: Node, total: Expr, team: int) -> Expr:
    if team == 1:
        return total
    return Apply(f"gpu::team_{reduction_of(node).combine.name}", (total,), total.dtype, (team,))


def only_if_zero(number: Dim, body: list[Statement]) -> list[Statement]:
    if number == 0 or not body:
        return body
    return [If(Apply("==", (Index(number), Index(0)), bool_), body, [])]


def needs_rows(kernel: Kernel) -> bool:
    """Tells whether the kernel stores or sums something once for each row, which it must even if the row is empty."""
    return any(
        node.kind is Kind.ROW or (node.size != kernel.size and (node in kernel.stored or node.kind is Kind.TOTAL))
        for node in kernel.nodes
    )


def _each(var: Var, begin: Dim, end: Dim, step: Dim, body: list[Statement]) -> list[Statement]:
    return [For(var, begin, end, body, step)] if body else []


def divided(place: list[Statement], name: str, operator: str, left: Dim, right: Dim) -> Dim:
    """Declares a quotient or a remainder."""
    if right == 1 or left == 0:
        return left if operator == "/" else 0
    if isinstance(left, int) and isinstance(right, int) and right:
        return left // right if operator == "/" else left % right
    var = Var(name)
    place.append(Let(var, Apply(operator, (Index(left), Index(right)), int64)))
    return var.dim


class ThreadNest(Points):
    """Each method gives all the statements. `totals` then holds this thread's part of each TOTAL node."""

    def __init__(self, kernel: Kernel, operands: Operands, rows: Dim, cols: Dim, threads: Threads) -> None:
        super().__init__(kernel, operands, Bounds((0, rows), (0, cols), cols), Passes(kernel, may_keep=False))
        self._rows, self._cols, self._threads = rows, cols, threads
        self._column_totals: dict[Node, Var] = {}
        self._sum: Var | None = None
        self.totals = self._totals
        terms = self._terms(rows * cols, threads.at_least)
        for node in kernel.nodes:
            if node.kind is Kind.TOTAL:
                self.totals[node] = self._accumulator(self._top, node, self._total_dtype(node, terms))

    @staticmethod
    def _terms(count: Dim, sharers: Dim) -> Dim:
        return count // sharers if isinstance(count, int) and isinstance(sharers, int) else count

    @staticmethod
    def _total_dtype(node: Node, terms: Dim) -> DType:
        return total_dtype(node) if exceeds(terms, MAX_FLOAT32_TERMS) else node.output.buffer.dtype

    def _column_total(self, node: Node) -> Var:
        return self._column_totals[node]

    def _matmul_element(self) -> Expr:
        assert self._sum is not None
        return self._sum

    def _row_values(self, number: int, member: Dim = 0) -> None:
        """Emits the per-row values. Every member of a team computes them, and the first alone stores or sums them."""
        row, stores, start = self._per_row, list[Statement](), len(self._per_row.body)
        for node in self._passes.before(number):
            self._node(node, row, number, stores)
        sums = [statement for statement in row.body[start:] if isinstance(statement, Reduce)]
        row.body[start:] = [statement for statement in row.body[start:] if not isinstance(statement, Reduce)]
        row.body += only_if_zero(member, [*sums, *stores])

    def _point(self, number: int, totals: dict[Node, Var]) -> list[Statement]:
        column, stores = Place(), list[Statement]()
        column.values.update(totals.items())
        for node in self._passes.work[number]:
            self._node(node, column, number, stores)
        return [*column.body, *stores]

    def _whole_point(self) -> list[Statement]:
        """Returns the code for one point, preceded by the values of its row."""
        self._row_values(0)
        point = self._point(0, self.totals)
        return [*self._per_row.body, *point]

    def _at(self, var: Var, value: Expr, body: list[Statement]) -> list[Statement]:
        return [Let(var, value), *body] if var in variables_in(body) else body

    def _along_row(self, point: list[Statement], own: Dim, count: Dim, width: int) -> list[Statement]:
        if self._col == 0:
            return only_if_zero(own, point)
        if width == 1:
            return _each(self._col_var, own, self._cols, count, point)
        first, head, whole = Var("first"), list[Statement](), self._cols
        if isinstance(whole, int):
            whole = whole // width * width
        elif not is_whole_packs(whole, width):
            whole = divided(head, "packs", "/", whole, width) * width
        wide = _each(first, own * width, whole, count * width, widen(point, self._col_var, first.dim, width))
        rest = [] if whole == self._cols else _each(self._col_var, whole + own, self._cols, count, point)
        return [*head, *wide, *rest]

    def by_points(self, width: int = 1) -> list[Statement]:
        own, count = self._threads.own, self._threads.count
        self._row_values(0)
        point = self._point(0, self.totals)
        if self._row == 0:
            return [*self._top.body, *self._per_row.body, *self._along_row(point, own, count, width)]
        across, position, head = exact_quotient(self._cols, width), Var("point"), list[Statement]()
        assert across is not None
        if across == 1:
            position = self._row_var
        if width > 1:
            point = widen(point, self._col_var, divided(head, "pack", "%", position.dim, across) * width, width)
        elif across != 1:
            point = self._at(self._col_var, Apply("%", (position, Index(across)), int64), point)
        body = [*self._per_row.body, *head, *point]
        if across != 1:
            body = self._at(self._row_var, Apply("/", (position, Index(across)), int64), body)
        return [*self._top.body, *_each(position, own, self._rows * across, count, body)]

    def _longest_row(self) -> Dim:
        return self._cols

    def _start_row(self, member: Dim) -> None:
        """Emits what comes before a row's first pass."""

    def _pass(self, number: int, totals: dict[Node, Var], member: Dim, team: int, width: int) -> list[Statement]:
        return self._along_row(self._point(number, totals), member, team, width)

    def by_rows(self, team: int, width: int = 1) -> list[Statement]:
        top, row = self._top.body, self._per_row
        member = divided(top, "member", "%", self._threads.own, team)
        self._start_row(member)
        for number, nodes in enumerate(self._passes.work):
            self._row_values(number, member)
            terms = self._terms(self._longest_row(), team)
            sums = {
                node: self._accumulator(row, node, self._total_dtype(node, terms))
                for node in nodes
                if node.kind is Kind.ROW
            }
            if nodes:
                loops = self._pass(number, self.totals | sums, member, team, width)
                row.body += loops
            for node, total in sums.items():
                buffer = node.output.buffer
                value = convert(team_total(node, total, team), buffer.dtype)
                row.values[node] = value if isinstance(value, Var) else row.let(buffer.name, value)
                if node in self._kernel.stored:
                    row.body += only_if_zero(member, [self._operands.write(buffer, self._row, row.values[node])])
        if self._row == 0:
            assert self._threads.count == team
            return [*top, *row.body]
        count = self._threads.count
        teams = count // team if isinstance(count, int) else divided(top, "teams", "/", count, team)
        first = divided(top, "team", "/", self._threads.own, team)
        return [*top, *_each(self._row_var, first, self._rows, teams, row.body)]

    def by_columns(self, parts: Dim = 1, partials: dict[Node, Var] | None = None) -> list[Statement]:
        """Gives each thread a column. With `partials`, each part of its sum goes there, at `part * cols + col`."""
        owner, start, finish = Var("owner"), Place(), list[Statement]()
        position = self._col_var if parts == 1 else owner
        for node in self._kernel.nodes:
            if node.kind is Kind.COLUMN:
                dtype = self._total_dtype(node, self._terms(self._rows, parts))
                total = self._column_totals[node] = self._accumulator(start, node, dtype)
                if partials:
                    finish.append(Assign(Load(partials[node], position.dim), convert(total, partials[node].dtype)))
                else:
                    buffer = node.output.buffer
                    finish.append(self._operands.write(buffer, position.dim, convert(total, buffer.dtype)))
        head: list[Statement] = []
        part = 0 if parts == 1 else divided(head, "part", "/", owner.dim, self._cols)
        body = [*head, *start.body, For(self._row_var, part, self._rows, self._whole_point(), parts), *finish]
        if parts != 1:
            body = self._at(self._col_var, Apply("%", (owner, Index(self._cols)), int64), body)
        return [*self._top.body, *_each(position, self._threads.own, parts * self._cols, self._threads.count, body)]

    def as_epilogue(self, sum_: Var) -> tuple[Var, Var, list[Statement], list[Statement]]:
        """Returns the variables of the row and the column, the row's values, and what to do with the matmul's sum."""
        self._sum = sum_
        self._row_values(0)
        return self._row_var, self._col_var, self._per_row.body, self._point(0, self.totals)

    def places_of_updates(self, places: Var) -> list[Statement]:
        """Stores where each row of a scatter's updates starts in the target."""
        (node,), self._col, place = self._kernel.nodes, 0, Place()
        index = self._indexed(node, node.output, [self._input(each, place) for each in node.inputs[1:]], place)
        body = [*self._per_row.body, *place.body, Assign(Load(places, self._row), Index(index))]
        return _each(self._row_var, self._threads.own, self._rows, self._threads.count, body)

    def by_sorted_updates(self, places: Var, order: Var) -> list[Statement]:
        """Lowers a scatter in which one thread applies all updates to an element, so none race, and the last wins."""
        point, end, slot, head = Var("point"), Var("end"), Var("slot"), list[Statement]()
        first = divided(head, "first", "/", point.dim, self._cols)
        head.append(Let(end, Apply("gpu::end_of_run", (places, order, Index(first), Index(self._rows)), int64)))
        updates = For(slot, first, end.dim, self._at(self._row_var, Load(order, slot.dim), self._whole_point()))
        body = self._at(self._col_var, Apply("%", (point, Index(self._cols)), int64), [*head, updates])
        return _each(point, self._threads.own, self._rows * self._cols, self._threads.count, body)
