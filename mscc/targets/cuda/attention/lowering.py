"""Lowers a `ScoreReduction` to its kernel, in which each block takes some rows of one matrix at a time."""

from __future__ import annotations

from collections.abc import Callable

from mscc import primitives as p
from mscc.ir import Dim, Value
from mscc.ir.dtypes import float32, int64
from mscc.kernels.buffers import Access, Buffer, Role
from mscc.kernels.steps import ScoreReduction
from mscc.loops.addressing import Coordinates
from mscc.loops.attention import Lines, TiledScores
from mscc.loops.host import GridLaunch
from mscc.loops.ir import (
    Address,
    Apply,
    Assign,
    Const,
    Expr,
    For,
    Index,
    Let,
    Load,
    Procedure,
    Statement,
    Var,
    in_register,
    variables_in,
)
from mscc.loops.operands import Operands, elementwise
from mscc.loops.points import Place
from mscc.primitives.strides import split_runs
from mscc.targets.cuda.nest import BLOCK


class ScoreSchedule:
    def __init__(self, step: ScoreReduction, driver: Operands, constant: Callable[[Buffer], Var]) -> None:
        self._step, self._plan = step, step.plan
        self._driver = driver
        self._constant = constant
        # This maps the driver's variables to the kernel's parameters.
        self._params: dict[Var, Var] = {}
        self._own = Operands(self._param)
        self._matrix, self._top, self._row, self._col = map(Var, ("matrix", "top", "row", "col"))
        self._per_tile = Place()

    def _param(self, buffer: Buffer) -> Var:
        if buffer.role is Role.CONSTANT:
            return self._constant(buffer)
        outer, is_written = self._driver.var(buffer), buffer in self._step.results
        if outer not in self._params:
            name = buffer.name or ("y" if is_written else "x")
            self._params[outer] = Var(name, buffer.dtype, pointer=outer.pointer, mutable=is_written)
        return self._params[outer]

    def lower(self) -> GridLaunch:
        step, plan, down = self._step, self._plan, self._plan.tiles.down
        tile, block, blocks, tiles = map(Var, ("band", "block", "blocks", "tiles"))
        matrices, rows = self._own.dims((step.matrices, step.rows))
        head: list[Statement] = [
            Let(block, Apply("gpu::block_in_grid", (), int64)),
            Let(blocks, Apply("/", (Apply("gpu::threads_in_grid", (), int64), Index(BLOCK)), int64)),
            Let(tiles, Apply("/", (Index(rows + down - 1), Index(down)), int64)),
        ]
        scores = self._scores()
        each = [
            Let(self._matrix, Apply("/", (tile, tiles), int64)),
            Let(self._top, Index((tile.dim - self._matrix.dim * tiles.dim) * down)),
            *self._per_tile.body,
            scores,
        ]
        body = [*head, For(tile, block.dim, matrices * tiles.dim, each, blocks.dim)]
        used = set(variables_in(body))
        params = {outer: param for outer, param in self._params.items() if param in used}
        stem = step.location.function.lower().removesuffix(".construct") if step.location else "kernel"
        summary = f"{step.matrices} x {step.rows} x {step.cols}: {plan}"
        kernel = Procedure(f"{stem}_scores", list(params.values()), body, summary, on_gpu=True)
        matrices, rows = self._driver.dims((step.matrices, step.rows))
        count = Apply("ceil_div", (Index(rows), Index(down)), int64)
        threads = Apply("multiply<int64_t>", (Index(matrices * BLOCK), count), int64)
        return GridLaunch(kernel, list(params), threads, plan.tiles.shared_bytes)

    def _scores(self) -> TiledScores:
        step, plan = self._step, self._plan
        rows, cols = self._own.dims((step.rows, step.cols))
        lines = [self._lines(access) for access in step.operands[: plan.line_count]]
        own, streams = lines[: len(plan.products)], lines[len(plan.products) :]
        widths = [*(streams[at].width for at in plan.weighted), *(1 for _ in step.results[len(plan.weighted) :])]
        results = [
            Address(self._param(result), self._matrix.dim * rows * width)
            for result, width in zip(step.results, widths, strict=True)
        ]
        products, terms = Var("products", float32, pointer=True), Var("terms", float32, pointer=True, mutable=True)
        return TiledScores(
            plan.tiles,
            plan.softmax,
            plan.is_normalized,
            rows,
            cols,
            self._top,
            list(zip(own, plan.products, strict=True)),
            streams,
            list(zip(results, plan.weighted, strict=False)),
            results[len(plan.weighted) :],
            [self._row, self._col, products, terms],
            self._formula(products, terms),
        )

    def _lines(self, access: Access) -> Lines:
        layout = self._own.layout(access)
        batch = p.Strided(layout.shape[:-2], layout.strides[:-2]).runs()
        offset = layout.offset + self._per_tile.coordinates.offset(self._matrix.dim, batch)
        return Lines(Address(self._param(access.buffer), offset), layout.strides[-2], layout.shape[-1])

    def _formula(self, products: Var, terms: Var) -> list[Statement]:
        body, count, place = self._plan.formula.body, len(self._plan.products), Place()
        values: dict[Value, Expr] = {param: Load(products, at) for at, param in enumerate(body.params[:count])}
        for param, access in zip(body.params[count:], self._step.operands[self._plan.line_count :], strict=True):
            values[param] = place.let(param.name, self._own.read(access.buffer, self._index(access, place.coordinates)))
        for op in body.ops:
            result = op.result
            if result.data is not None:
                values[result] = Const(result.data.item(), in_register(result.dtype))
                continue
            assert isinstance(op.operator, p.Primitive)
            place.cite(op.location)
            value = elementwise(op.operator, [values[x] for x in op.operands], result.dtype)
            values[result] = value if isinstance(value, Var) else place.let(result.name, value)
        return [*place.body, *(Assign(Load(terms, at), values[x]) for at, x in enumerate(body.results))]

    def _index(self, access: Access, coordinates: Coordinates) -> Dim:
        layout, is_transposed = self._own.layout(access), self._plan.is_transposed
        row, col = (self._col.dim, self._row.dim) if is_transposed else (self._row.dim, self._col.dim)
        rows = self._own.dims(self._step.cols if is_transposed else self._step.rows)
        leading, index = (
            p.Strided(layout.shape[:-1], layout.strides[:-1]).runs(),
            layout.offset + col * layout.strides[-1],
        )
        if (runs := split_runs(leading, rows)) is None:
            return index + coordinates.offset(self._matrix.dim * rows + row, leading)
        return index + self._per_tile.coordinates.offset(self._matrix.dim, runs[0]) + coordinates.offset(row, runs[1])
