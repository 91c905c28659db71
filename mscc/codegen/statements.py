"""Turns the loop IR's statements into the Lines that `templates/cpp/statements.j2` lays out."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from types import SimpleNamespace as Line
from typing import Any

from mscc.codegen import spelling
from mscc.codegen.expressions import Expressions
from mscc.ir import Dim
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import bool_
from mscc.loops import ir


def _trips(loop: ir.For) -> Dim | None:
    return exact_quotient(loop.end - loop.begin, loop.step)


class Statements(Expressions):
    def __init__(
        self, namer: spelling.Namer, names: MutableMapping[ir.Var, str], functions: dict[ir.Procedure | int, str]
    ) -> None:
        super().__init__(namer, names)
        # Kernels, and drivers by their number.
        self.functions = functions
        self.headers: set[str] = set()
        self.is_cuda = False
        self.has_python = False

    def block(self, body: list[ir.Statement]) -> list[Line]:
        with self.namer.scope():
            return [line for statement in body for line in self.lines(statement)]

    def lines(self, statement: ir.Statement) -> Iterator[Line]:
        spell = self.spell
        match statement:
            case ir.Comment(location):
                yield Line(kind="comment", text=spelling.comment(f"{location}  {location.text}"))
            case ir.Let(var, value):
                text = "{}" if value is None else spell(value)
                text = f"{{{', '.join([text] * var.length)}}}" if var.length else text
                yield Line(kind="let", declaration=self.declare(var), value=text)
            case ir.Declare(var):
                yield Line(kind="do", call=self.declare(var))
            case ir.Assign(ir.Load() as target, value):
                half = ir.HALF_NAMES.get(target.source.dtype)
                text = f"to_{half}({spell(value)})" if half else spell(value)
                yield Line(kind="assign", target=self.element(target), value=text)
            case ir.Assign(target, value):
                yield Line(kind="assign", target=spell(target), value=spell(value))
            case ir.Reduce(total, combine, value):
                yield from self.lines(ir.Assign(total, ir.Apply(combine, (total, value), total.dtype)))
            case ir.Do(call):
                yield Line(kind="do", call=spell(call))
            case ir.Scope(body):
                yield Line(kind="scope", body=self.block(body))
            case ir.For():
                yield self._for(statement)
            case ir.While():
                yield self._while(statement)
            case ir.If(condition, [], if_false):
                yield Line(kind="if", condition=f"!{spell(condition)}", body=self.block(if_false), otherwise=[])
            case ir.If(condition, if_true, if_false):
                yield Line(
                    kind="if", condition=spell(condition), body=self.block(if_true), otherwise=self.block(if_false)
                )
            case ir.Launch():
                yield Line(kind="do", call=self._call(statement))
            case ir.Parallel(tasks, task, body):
                with self.namer.scope():
                    yield Line(
                        kind="parallel", tasks=self.name(tasks), task=self.introduce(task), body=self.block(body)
                    )
            case ir.GridLaunch(kernel, arguments, threads):
                given = ", ".join(
                    ["model", self.functions[kernel], f"gpu::grid_of({spell(threads)})", *map(spell, arguments)]
                )
                yield Line(kind="try", call=f"gpu::launch({given})")
            case ir.LaunchExamples(kernel, arguments, count, team, can_fail):
                given = ", ".join(["model", self.functions[kernel], self.dim(count), *map(spell, arguments)])
                choices = f"{team}, {spelling.literal(can_fail, bool_)}"
                yield Line(kind="try", call=f"(gpu::map_examples<{choices}>({given}))")
            case ir.Gemm():
                yield self._gemm(statement)
            case ir.TiledProduct():
                yield self._tiled_product(statement)
            case ir.Reserve(pointer, slot, shape, keep_contents, on_gpu):
                given = f"{self.name(pointer)}, {slot}, {{{', '.join(map(self.dim, shape or (1,)))}}}"
                yield Line(kind="try", call=f"{'gpu_' * on_gpu}frame.reserve({given}{', true' * keep_contents})")
            case ir.Scratch(size, pointers, on_gpu):
                owner = "gpu_frame" if on_gpu else "model"
                yield Line(kind="try", call=f"{owner}.reserve_scratch({self.dim(size)})")
                for pointer, offset in pointers:
                    place = ir.Apply(f"{owner}.scratch_at", (ir.Index(offset),), pointer.dtype, (pointer.dtype,))
                    yield from self.lines(ir.Let(pointer, place))
            case ir.Try():
                yield self._try(statement)
            case ir.Attempt(status, body):
                yield Line(kind="attempt", status=self.introduce(status), body=self.block(body))
            case ir.Check(status):
                yield Line(kind="try", call=self.name(status))
            case ir.StartCollective():
                yield self._start_collective(statement)
            case ir.TeamForEachExample(example, _, call, team, supplied):
                self.headers.add("cuda/resident")
                with self.namer.scope():
                    name, params = self.introduce(example), list(map(self.name, supplied))
                    yield Line(kind="team_examples", team=team, given=params, example=name, call=self._try(call).call)
            case ir.ForEachExample(example, count, call):
                self.headers.add("core/examples")
                with self.namer.scope():
                    name = self.introduce(example)
                    yield Line(kind="examples", example=name, count=self.dim(count), call=self._try(call).call)
            case ir.Report():
                yield self._report(statement)
            case _:
                raise TypeError(f"no spelling for {statement}")

    def _while(self, loop: ir.While) -> Line:
        index, limit = self.name(loop.index), loop.limit
        tests = [self.spell(loop.proceed)] if loop.proceed is not None else []
        if limit is not None:
            tests.append(f"{index} < {limit.value if isinstance(limit, ir.Const) else self.spell(limit)}")
        look = [Line(kind="try", call="model.check_interrupt()")] if loop.burst else []
        if (loop.burst or 1) == 1:
            return Line(kind="while", index=index, condition=" && ".join(tests), body=look + self.block(loop.body))
        with self.namer.scope():
            end = self.namer.fresh("burst_end")
            start = Line(kind="let", declaration=f"const int64_t {end}", value=f"{index} + {loop.burst}")
            condition = " && ".join([*tests, f"{index} < {end}"])
            burst = Line(kind="while", index=index, condition=condition, body=self.block(loop.body))
        return Line(kind="repeat", condition=" && ".join(tests), body=[*look, start, burst])

    def _for(self, loop: ir.For) -> Line:
        with self.namer.scope():
            begin, end, var = self.dim(loop.begin), self.dim(loop.end), self.introduce(loop.var)
            advance = f"++{var}" if loop.step == 1 else f"{var} += {self.dim(loop.step)}"
            return Line(
                kind="for",
                var=var,
                begin=begin,
                end=end,
                advance=advance,
                unroll=loop.unroll and ("MSCC_UNROLL" if self.is_cuda else f"#pragma GCC unroll {_trips(loop)}"),
                body=self.block(loop.body),
            )

    def _call(self, launch: ir.Launch, *more: str) -> str:
        return f"{self.functions[launch.kernel]}({', '.join([*map(self.spell, launch.arguments), *more])})"

    def _product(self, gemm: ir.Gemm) -> dict[str, Any]:
        product = [*map(self.dim, (gemm.m, gemm.n, gemm.k))]
        for matrix in (gemm.a, gemm.b):
            product.append(
                f"{{{self.spell(matrix.data)}, {self.dim(matrix.row_stride)}, {self.dim(matrix.col_stride)}}}"
            )
        if gemm.batch:
            product += ["nullptr", "batch", str(len(gemm.batch))]
        sides = {"a_rows": gemm.a.row_axes, "a_depth": gemm.a.col_axes, "b_depth": gemm.b.row_axes}
        axes = {
            name: [f"{{{', '.join(map(self.dim, axis))}}}" for axis in side] for name, side in sides.items() if side
        }
        if axes:
            product += [
                "nullptr",
                "nullptr",
                "0",
                *(f"{{{name}, {len(side)}}}" if side else "{}" for name, side in sides.items()),
            ]
        batch = [f"{{{', '.join(map(self.dim, axis))}}}" for axis in gemm.batch]
        return {"type": spelling.scalar_type(gemm.a.data.dtype), "product": product, "batch": batch, "axes": axes}

    def _tiled_product(self, tiled: ir.TiledProduct) -> Line:
        self.headers.add("cuda/gemm")
        with self.namer.scope():
            return Line(
                kind="tiles",
                **self._product(tiled.product),
                side=tiled.side,
                unit="TensorCores" if tiled.on_tensor_cores else "Registers",
                params=[
                    f"[[maybe_unused]] {self.declare(x, is_param=True)}" for x in (tiled.row, tiled.col, tiled.sum)
                ],
                body=self.block(tiled.body),
            )

    def _gemm(self, gemm: ir.Gemm) -> Line:
        self.headers.add("cuda/host_matmul" if self.is_cuda else "cpu/gemm/call")
        return Line(
            kind="gemm",
            **self._product(gemm),
            pack=f"{{{', '.join(map(str, gemm.pack or ()))}}}",
            result=gemm.result and self.spell(gemm.result),
            epilogue=gemm.epilogue and self._call(gemm.epilogue, "tile"),
        )

    def _try(self, call: ir.Try) -> Line:
        arguments = ["model", *map(self.spell, call.arguments)]
        if isinstance(call.function, int):
            return Line(kind="try", call=f"{self.functions[call.function]}({', '.join(arguments)})")
        self.headers.add(call.header)
        if call.cites:
            arguments.append(spelling.where(call.location, quotes_source=self.has_python))
        template = f"<{spelling.scalar_type(call.template)}>" if call.template else ""
        return Line(kind="try", call=f"{call.function}{template}({', '.join(arguments)})")

    def _start_collective(self, start: ir.StartCollective) -> Line:
        self.headers.add("cuda/collectives" if start.on_gpu else "mpi/collectives")
        exchange = [
            f"mpi::k{start.name.title().replace('_', '')}",
            spelling.element_format(start.received.target.dtype),
            *map(self.spell, (start.sent, start.received)),
            self.dim(start.count),
            str(start.root),
            spelling.literal(start.on_gpu, bool_),
            spelling.where(start.location, quotes_source=self.has_python),
        ]
        function = "gpu::start_collective" if start.on_gpu else "mpi::start"
        return Line(kind="try", call=f"{function}(model, {{{', '.join(exchange)}}}, {self.dim(start.ranks)})")

    def _report(self, report: ir.Report) -> Line:
        self.headers.add("core/report")
        sizes: list[str] = []
        views = []
        for view in (*report.operands, *report.results):
            element = spelling.element_format(view.data.dtype)
            views.append(f"{{{self.spell(view.data)}, {element}, {len(view.shape)}, sizes + {len(sizes)}}}")
            sizes += map(self.dim, view.shape)
        return Line(
            kind="report", site="kPublish" if report.site is None else report.site, sizes=sizes or ["0"], views=views
        )
