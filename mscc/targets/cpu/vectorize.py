"""Rewrites each `For(vector=True)` so that an iteration handles one register's worth of columns.

    for col in 0..100: y[col] = x[col] * s        for col in 0..96 step 8: store(y + col, load<8>(x + col) * s)
                                                  store(y + 96, load<8>(x + 96, 4) * s, 4)

What does not depend on the column stays scalar. A reduction gets one total for each lane, and folds them after.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from mscc import primitives as p
from mscc.ir import Dim, substitute, symbols_of
from mscc.ir.dims import terms_of
from mscc.ir.dtypes import bool_, int32, int64
from mscc.ir.ranges import exceeds, is_multiple
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Do,
    Expr,
    For,
    Index,
    Let,
    Load,
    Reduce,
    Scope,
    Statement,
    Var,
    map_blocks,
    walk,
)
from mscc.machine.cost import is_costly
from mscc.machine.target import Target
from mscc.targets.cpu.fission import in_stages

# A cheap reduction would wait on its own total; this many totals side by side hide that latency.
_INTERLEAVED_TOTALS = 4
# A loop of so few vectors, with so small a body, would spend as long on its branch as on its work.
_MAX_UNROLLED, _MAX_UNROLLED_VALUES = 4, 12
# So many vectors repay starting with a partial one, after which no store straddles two cache lines.
_MIN_ALIGNED_VECTORS = 24
# Up to this stride, whole vectors and shuffles beat moving each lane.
_MAX_SHUFFLED_STRIDE = 4
_COSTLY = {name for name, primitive in p.REGISTRY.items() if is_costly(primitive)}


def vectorize(body: list[Statement], target: Target) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, For) and statement.vector and not _scatters(inner := _innermost(statement)):
            start, loops, finish = _vector_loops(inner, target, is_repeated=inner is not statement)
            if inner is not statement:
                loops = [replace(statement, body=[*statement.body[:-1], *loops])]
            result += [*start, *loops, *finish]
        else:
            result.append(map_blocks(statement, lambda block: vectorize(block, target)))
    return result


def _innermost(loop: For) -> For:
    """Returns the loop to vectorize. A row in pieces has two loops, which share their lanes' totals."""
    last = loop.body[-1]
    return last if isinstance(last, For) and last.vector else loop


def _column_stride(index: Dim, col: Var) -> Dim:
    along = [term for term in terms_of(index) if col in term[0]]
    if all(monomial == (col,) for monomial, _ in along):
        return sum(factor for _, factor in along)
    stride: Dim = substitute(index, lambda var: var.dim + 1 if var is col else var.dim) - index
    return stride


def _scatters(loop: For) -> bool:
    """Tells whether two lanes might store to one place."""
    inner = {statement.var for statement in loop.body if isinstance(statement, Let)}
    targets = [statement.target for statement in loop.body if isinstance(statement, Assign)]
    return any(
        not isinstance(target, Load)
        or not inner.isdisjoint(symbols_of(target.index))
        or _column_stride(target.index, loop.var) == 0
        for target in targets
    )


def _vector_loops(loop: For, target: Target, *, is_repeated: bool) -> tuple[list[Statement], ...]:
    """Returns the statements before the vector loops, the loops, and the statements after them."""
    computed = [statement for statement in loop.body if not isinstance(statement, Do)]  # A prefetch has no lanes.
    values = [value for value in walk(computed) if isinstance(value, Apply | Load)]
    lanes = target.vector_bytes // max([4, *(value.dtype.itemsize for value in values)])
    reductions = [statement for statement in loop.body if isinstance(statement, Reduce)]
    length = loop.end - loop.begin
    is_long = not isinstance(length, int) or length >= (1 if is_repeated else 2) * _INTERLEAVED_TOTALS * lanes
    costly = any(isinstance(value, Apply) and value.function in _COSTLY for value in values)
    ways = _INTERLEAVED_TOTALS if 0 < len(reductions) <= 2 and is_long and not costly else 1

    array_length = ways if ways > 1 else 0
    totals = {
        each.total: Var(f"{each.total.name}_lanes", each.total.dtype, lanes=lanes, length=array_length, mutable=True)
        for each in reductions
    }
    start: list[Statement] = [Let(totals[each.total], _splat(each.start, lanes)) for each in reductions]
    result, finish = list[Statement](), list[Statement]()

    def body(count: Expr | None = None, way: Dim = 0) -> list[Statement]:
        return _Lanes(loop.var, lanes, totals, count, way).statements(loop.body)

    is_lengthy = isinstance(length, int) and length >= _MIN_ALIGNED_VECTORS * lanes
    if is_lengthy and not (reductions or costly) and (head := _lanes_before_alignment(loop, lanes)):
        result.append(Scope([Let(loop.var, Index(loop.begin)), *body(Index(head))]))
        loop = replace(loop, begin=loop.begin + head)
    done = _whole_steps(loop, loop.begin, ways * lanes, result)
    if ways > 1 and done != loop.begin:
        group, way = Var("group"), Var("way")
        inner = For(way, 0, ways, [Let(loop.var, Index(group.dim + way.dim * lanes)), *body(way=way.dim)], unroll=True)
        result.append(For(group, loop.begin, done, [inner], ways * lanes))
    begin = done if ways > 1 else loop.begin
    if ways > 1 and isinstance(length, int):
        done = _whole_steps(loop, begin, lanes, result)
    if done != begin:
        is_short = isinstance(length, int) and 2 * lanes <= done - begin <= _MAX_UNROLLED * lanes  # type: ignore[operator]
        unroll = is_short and not costly and len(values) <= _MAX_UNROLLED_VALUES
        result.append(in_stages(For(loop.var, begin, done, body(), lanes, unroll=unroll), target))

    left = loop.end - done
    if not isinstance(left, int) and not exceeds(length, lanes):
        count = Var("count", int32)
        counted = Let(count, Apply("lanes_before", (Index(length),), int32, (lanes,)))
        result.append(Scope([Let(loop.var, Index(done)), counted, *body(count)]))
    elif not isinstance(left, int):
        count = Var("count", int32)
        counted = Let(count, Apply("lanes_before", (Index(loop.end - loop.var.dim),), int32, (lanes,)))
        result.append(For(loop.var, done, loop.end, [counted, *body(count)], lanes))
    elif left:
        result.append(Scope([Let(loop.var, Index(done)), *body(Index(left))]))

    for each in reductions:
        total, dtype = totals[each.total], each.total.dtype
        parts: list[Expr] = [Load(total, way) for way in range(ways)] if ways > 1 else [total]
        joined = reduce(lambda a, b: Apply(each.combine, (a, b), a.dtype), parts)
        folded = Apply(f"reduce_{each.combine}", (joined,), dtype)
        finish.append(Assign(each.total, Apply(each.combine, (each.total, folded), dtype)))
    return start, result, finish


def _lanes_before_alignment(loop: For, lanes: int) -> int:
    """Counts the iterations to peel so that all stores are aligned in every row, as a stencil's can be; or gives 0."""
    heads = set()
    for each in loop.body:
        if isinstance(each, Assign) and isinstance(each.target, Load):
            terms = dict(terms_of(each.target.index - loop.var.dim + loop.begin))
            heads.add(
                0 if any(factor % lanes for symbols, factor in terms.items() if symbols) else -terms.get((), 0) % lanes
            )
    return heads.pop() if len(heads) == 1 else 0


def _whole_steps(loop: For, begin: Dim, step: int, statements: list[Statement]) -> Dim:
    """Returns where the last whole step from `begin` ends."""
    length = loop.end - begin
    if isinstance(length, int):
        return begin + length // step * step
    if is_multiple(length, step) or not exceeds(length, step):
        return loop.end if is_multiple(length, step) else begin
    whole = Var("whole")
    statements.append(Let(whole, Apply("round_down", (Index(length), Index(step)), int64)))
    return begin + whole.dim


def _splat(value: Expr, lanes: int) -> Expr:
    return Apply("splat", (value,), value.dtype, (lanes,))


def _interleaved(body: list[Statement]) -> list[Statement]:
    """Joins neighbouring strided stores that together fill a stretch of memory."""
    for at, statement in enumerate(body):
        if not (isinstance(statement, Do) and statement.call.function == "store_strided"):
            continue
        address, stride, *_ = statement.call.arguments
        assert isinstance(address, Address) and isinstance(stride, Index)
        if isinstance(stride.value, int) and 1 < stride.value <= _MAX_SHUFFLED_STRIDE:
            calls = [each.call for each in body[at : at + stride.value] if isinstance(each, Do)]
            wanted = [(Address(address.target, address.offset + part), stride) for part in range(stride.value)]
            if [call.arguments[:-1] for call in calls if call.function == "store_strided"] == wanted:
                joined = Apply("store_interleaved", (address, *(x.arguments[-1] for x in calls)), calls[0].dtype)
                return [*body[:at], Do(joined), *_interleaved(body[at + stride.value :])]
    return body


class _Lanes:
    """Vectorizes one copy of a loop's body. `count` is the number of active lanes, where that may not be all."""

    def __init__(self, col: Var, lanes: int, totals: dict[Var, Var], count: Expr | None, way: Dim) -> None:
        self._col = col
        self._lanes = lanes
        self._totals = totals
        self._count = () if count is None else (count,)
        self._way = way
        self._vectors: dict[Var, Var] = {}
        self._columns = Var("columns", lanes=lanes)
        self._needs_columns = False

    def statements(self, body: list[Statement]) -> list[Statement]:
        result = _interleaved([self._statement(statement) for statement in body])
        ramp = Apply("ramp", (self._col, Index(1)), int64, (int64, self._lanes))
        return [Let(self._columns, ramp), *result] if self._needs_columns else result

    def _statement(self, statement: Statement) -> Statement:
        if isinstance(statement, For):
            return replace(statement, body=[self._statement(inner) for inner in statement.body])
        if isinstance(statement, Let):
            var = statement.var
            assert statement.value is not None
            if not var.mutable and not self._varies(statement.value):
                return statement
            self._vectors[var] = Var(var.name, var.dtype, lanes=self._lanes, mutable=var.mutable)
            return Let(self._vectors[var], self._vector(statement.value))
        if isinstance(statement, Assign):
            target, value = statement.target, self._vector(statement.value)
            if isinstance(target, Var):
                return Assign(self._vectors[target], value)
            address, stride = Address(target.source, target.index), _column_stride(target.index, self._col)
            if stride == 1:
                return Do(Apply("store", (address, value, *self._count), value.dtype))
            return Do(Apply("store_strided", (address, Index(stride), value, *self._count), value.dtype))
        if isinstance(statement, Reduce):
            lanes, value = self._totals[statement.total], self._vector(statement.value)
            total = Load(lanes, self._way) if lanes.length else lanes
            if self._count:
                used = Apply("first_lanes", self._count, bool_, (self._lanes,))
                value = Apply("select", (used, value, self._vector(statement.start)), value.dtype)
            return Assign(total, Apply(statement.combine, (total, value), value.dtype))
        return statement

    def _varies(self, value: Expr) -> bool:
        if isinstance(value, Apply):
            return any(map(self._varies, value.arguments))
        index = value.index if isinstance(value, Load) else value.value if isinstance(value, Index) else None
        return any(
            var is self._col or var in self._vectors
            for var in ([value] if isinstance(value, Var) else symbols_of(index))
        )

    def _is_linear(self, index: Dim) -> bool:
        return not any(var in self._vectors for var in symbols_of(index))

    def _per_lane(self, index: Dim) -> Expr:
        """Returns the index of each lane. C++ applies integer operators to each, and broadcasts scalars."""
        self._needs_columns |= self._col in symbols_of(index)
        vectors = {**self._vectors, self._col: self._columns}
        return Index(substitute(index, lambda var: vectors.get(var, var).dim))

    def _vector(self, value: Expr) -> Expr:
        lanes = self._lanes
        if not self._varies(value):
            return _splat(value, lanes)
        if isinstance(value, Var):
            return self._vectors[value]
        if isinstance(value, Apply):
            return replace(value, arguments=tuple(map(self._vector, value.arguments)))
        if isinstance(value, Index):
            if not self._is_linear(value.value):
                return Apply("cast", (self._per_lane(value.value),), value.dtype, (value.dtype,))
            steps = (Index(value.value), Index(_column_stride(value.value, self._col)))
            return Apply("ramp", steps, value.dtype, (value.dtype, lanes))
        assert isinstance(value, Load)
        if not self._is_linear(value.index):
            return Apply("gather", (value.source, self._per_lane(value.index), *self._count), value.dtype)
        address, stride = Address(value.source, value.index), _column_stride(value.index, self._col)
        if stride == 1:
            return Apply("load", (address, *self._count), value.dtype, (lanes,))
        if isinstance(stride, int) and 1 < stride <= _MAX_SHUFFLED_STRIDE and not self._count:
            return Apply("load_every", (address,), value.dtype, (lanes, stride))
        return Apply("load_strided", (address, Index(stride), *self._count), value.dtype, (lanes,))
