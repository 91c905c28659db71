"""Emits the loop IR's statements as lines of C++."""

from __future__ import annotations

from collections.abc import Iterable

from mscc.codegen import syntax
from mscc.codegen.attention import tiled_scores
from mscc.codegen.expressions import Expressions
from mscc.codegen.syntax import braces
from mscc.ir import DType
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import bool_, int32
from mscc.loops import host, ir
from mscc.loops.attention import TiledScores
from mscc.loops.tiled_gemm import ComputedOperand, CopiedOperand, OperandView, TiledGemm


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


_SHUFFLES = ("load_every", "load_transposed", "store_interleaved", "store_transposed")


def checked(function: str, *arguments: str) -> str:
    """Emit a call that returns its status if it fails."""
    return f"MSCC_TRY({function}({', '.join(arguments)}));"


class Statements(Expressions):
    def __init__(self, *, is_cuda: bool, has_python: bool, index_type: DType) -> None:
        super().__init__()
        self.is_cuda = is_cuda
        self._counter = syntax.scalar_type(index_type)
        self.has_python = has_python
        self.has_gpu_checks = False
        # This has the names of kernels and subroutines, and of drivers by their number.
        self.functions: dict[ir.Procedure | host.Subroutine | int, str] = {}

    def _apply(self, value: ir.Apply) -> tuple[str, int]:
        if value.function in _SHUFFLES:
            self.headers.add("cpu/shuffles")
        return super()._apply(value)

    def block(self, body: Iterable[ir.Statement]) -> list[str]:
        """Emit the indented inside of a pair of braces."""
        with self.namer.scope():
            return indented(line for statement in body for line in self.lines(statement))

    def lines(self, statement: ir.Statement) -> list[str]:
        emit = self.emit
        match statement:
            case ir.Comment(location):
                return [f"// {syntax.comment(f'{location}  {location.text}')}"]
            case ir.Let(var, value):
                text = "{}" if value is None else emit(value)
                declaration = self.declare(var, is_assignable=value is None)
                is_list = var.length and (value is not None or not self.is_cuda)
                return [f"{declaration} = {braces([text] * var.length) if is_list else text};"]
            case ir.Declare(var):
                return [f"{'alignas(kCacheLine) ' if var.lanes == 1 else ''}{self.declare(var)};"]
            case ir.DeclareShared(var):
                return [f"MSCC_SHARED({syntax.scalar_type(var.dtype)}, {self.introduce(var)}, {var.length});"]
            case ir.Assign(ir.Load() as target, value):
                half = ir.HALF_NAMES.get(target.source.dtype)
                return [f"{self.element(target)} = {f'to_{half}({emit(value)})' if half else emit(value)};"]
            case ir.Assign(target, value):
                return [f"{emit(target)} = {emit(value)};"]
            case ir.Reduce(total, combine, value):
                return self.lines(ir.Assign(total, ir.Apply(combine, (total, value), total.dtype)))
            case ir.Do(call):
                if call.function == "multiply_small":
                    self.headers.add("cpu/small_gemm")
                return [f"{emit(call)};"]
            case ir.Scope(body):
                return ["{", *self.block(body), "}"]
            case ir.For():
                return self._for(statement)
            case ir.While():
                return self._while(statement)
            case ir.If(condition, [], if_false):
                return [f"if (!{emit(condition)}) {{", *self.block(if_false), "}"]
            case ir.If(condition, if_true, if_false):
                first = [f"if ({emit(condition)}) {{", *self.block(if_true)]
                return [*first, "} else {", *self.block(if_false), "}"] if if_false else [*first, "}"]
            case ir.Launch():
                return [f"{self._launch(statement)};"]
            case TiledScores():
                return tiled_scores(self, statement)
            case ir.Gemm():
                return self._gemm(statement)
            case TiledGemm():
                return self._tiled_gemm(statement)
        return self._host_lines(statement)

    def _host_lines(self, statement: ir.Statement) -> list[str]:
        emit = self.emit
        match statement:
            case host.Parallel(tasks, task, body):
                with self.namer.scope():
                    head = f"model.threads.parallel({self.name(tasks)}, [&](int64_t {self.introduce(task)}, int) {{"
                    return [head, *self.block(body), "});"]
            case host.GridLaunch(kernel, arguments, threads, shared_bytes):
                grid = f"gpu::grid_of({emit(threads)}{f', {shared_bytes}' if shared_bytes else ''})"
                return [checked("gpu::launch", "model", self.functions[kernel], grid, *map(emit, arguments))]
            case host.LaunchExamples():
                return [self._launch_examples(statement)]
            case host.Raise(site, views):
                self.headers.add("cuda/raising")
                shown = (f"{emit(x.data)}, {syntax.element_format(x.data.dtype)}, {len(x.shape)}" for x in views)
                return [checked("gpu::raise", "model", self.dim(site), *(f"gpu::shown({each})" for each in shown))]
            case host.Reserve(pointer, slot, shape, keep_contents, on_gpu):
                room = [self.name(pointer), self.dim(slot), braces(map(self.dim, shape or (1,)))]
                function = "gpu_frame.reserve" if on_gpu else "frame.reserve"
                return [checked(function, *room, "true") if keep_contents else checked(function, *room)]
            case host.Swap(first, second):
                return [f"exchange({self.name(first)}, {self.name(second)});"]
            case host.Scratch(size, pointers, on_gpu):
                owner = "gpu_frame" if on_gpu else "model"
                lines = [checked(f"{owner}.reserve_scratch", self.dim(size))]
                for pointer, offset in pointers:
                    place = ir.Apply(f"{owner}.scratch_at", (ir.Index(offset),), pointer.dtype, (pointer.dtype,))
                    lines += self.lines(ir.Let(pointer, place))
                return lines
            case host.Try():
                return [f"MSCC_TRY({self._call(statement)});"]
            case host.Call(subroutine, arguments):
                frames = ["frame", "gpu_frame"] if self.is_cuda else ["frame"]
                return [checked(self.functions[subroutine], "model", *frames, *map(emit, arguments))]
            case host.Derive(number, offset, size, function, sources, on_gpu):
                self.headers.add("host/derived")
                span = braces(map(self.dim, (offset, offset + size)))
                operands = ["model", self.dim(number), span, self.functions[function], *map(self.dim, sources)]
                return [checked("derive<gpu::OnGpu>" if on_gpu else "derive", *operands)]
            case host.Attempt(status, body):
                head = f"const int {self.introduce(status)} = [&]() -> int {{"
                return [head, *self.block(body), "  return kOk;", "}();"]
            case host.Check(status):
                return [f"MSCC_TRY({self.name(status)});"]
            case host.StartCollective():
                return [self._start_collective(statement)]
            case host.ForEachExample():
                return self._examples(statement)
            case host.Report():
                return self._report(statement)
        raise TypeError(f"cannot emit {statement}")

    def _while(self, loop: ir.While) -> list[str]:
        index, limit = self.name(loop.index), loop.limit
        tests = [self.emit(loop.proceed)] if loop.proceed is not None else []
        if limit is not None:
            tests.append(f"{index} < {limit.value if isinstance(limit, ir.Const) else self.emit(limit)}")
        condition = " && ".join(tests)
        poll = [checked("model.check_interrupt")] if loop.poll_interval else []
        if (loop.poll_interval or 1) == 1:
            return [f"for (; {condition}; ++{index}) {{", *indented(poll), *self.block(loop.body), "}"]
        with self.namer.scope():
            end = self.namer.fresh("next_poll")
            inner = [
                *poll,
                f"const int64_t {end} = {index} + {loop.poll_interval};",
                f"for (; {' && '.join([*tests, f'{index} < {end}'])}; ++{index}) {{",
                *self.block(loop.body),
                "}",
            ]
        return [f"while ({condition}) {{", *indented(inner), "}"]

    def _for(self, loop: ir.For) -> list[str]:
        with self.namer.scope():
            begin, end, var = self.dim(loop.begin), self.dim(loop.end), self.introduce(loop.var)
            advance = f"++{var}" if loop.step == 1 else f"{var} += {self.dim(loop.step)}"
            counter = "int32_t" if loop.var.dtype is int32 else self._counter
            lines = [f"for ({counter} {var} = {begin}; {var} < {end}; {advance}) {{", *self.block(loop.body), "}"]
        if loop.unroll:
            trip_count = exact_quotient(loop.end - loop.begin, loop.step)
            lines.insert(0, "MSCC_UNROLL" if self.is_cuda else f"#pragma GCC unroll {trip_count}")
        return lines

    def _launch(self, launch: ir.Launch, *more: str) -> str:
        return f"{self.functions[launch.kernel]}({', '.join([*map(self.emit, launch.arguments), *more])})"

    def _matmul(self, gemm: ir.Gemm) -> list[str]:
        """Declare `matmul`, which describes the operands to the runtime."""
        lines, fields = [], [*map(self.dim, (gemm.m, gemm.n, gemm.k))]
        for matrix in (gemm.a, gemm.b):
            data = self.emit(matrix.data) if isinstance(matrix.data, ir.Address) else "nullptr"
            is_packed = matrix is gemm.b and gemm.is_b_packed
            fields += (
                ["{}", data] if is_packed else [braces([data, *map(self.dim, (matrix.row_stride, matrix.col_stride))])]
            )
        if gemm.batch:
            lines.append(f"const BatchAxis batch[] = {braces(braces(map(self.dim, row)) for row in gemm.batch)};")
            fields += ["nullptr", "batch", str(len(gemm.batch))]
        is_final = self.is_cuda or not (
            gemm.has_bytes or any(isinstance(x.data, ir.Prologue) for x in (gemm.a, gemm.b))
        )
        return [
            *lines,
            f"{'const ' if is_final else ''}Matmul<{syntax.scalar_type(gemm.dtype)}> matmul = {braces(fields)};",
        ]

    def lambda_params(self, *params: ir.Var) -> str:
        return ", ".join(f"[[maybe_unused]] {self.declare(x, is_assignable=True)}" for x in params)

    def _line_of(self, prologue: ir.Prologue) -> str:
        return f"{self.dim(prologue.width)}, {syntax.literal(prologue.transposed, bool_)}"

    def _tiled_gemm(self, gemm: TiledGemm) -> list[str]:
        self.headers.add("cuda/gemm/gemm")
        tiling, (row, col, sums) = gemm.tiling, gemm.params
        dtype, index = syntax.scalar_type(gemm.dtype), syntax.scalar_type(gemm.index_type)
        tile = f"gpu::Tiling<{dtype}, {tiling.rows}, {tiling.cols}, {tiling.depth}, {tiling.stages}, {index}>"
        template = f"{tile}, gpu::{'TensorCores' if gemm.on_tensor_cores else 'Fma'}, {gemm.width}"
        a, b = self.namer.fresh("left"), self.namer.fresh("right")
        lines = [*self._gemm_operand(a, gemm.a), *self._gemm_operand(b, gemm.b)]
        with self.namer.scope():
            params = f"{self.lambda_params(row, col)}, Vec<{dtype}, {gemm.width}> {self.introduce(sums)}"
            shape = braces(map(self.dim, (tiling.parts, *gemm.sizes)))
            head = f"gpu::multiply_tiles<{template}>({shape}, {a}, {b}, [&]({params}) {{"
            return [*lines, head, *self.block(gemm.body), "});"]

    def _gemm_operand(self, name: str, operand: CopiedOperand | ComputedOperand) -> list[str]:
        def view(each: OperandView) -> str:
            axes = (braces(braces(map(self.dim, run)) for run in x) for x in (each.matrices, each.lines, each.steps))
            return f"gpu::view<{each.width}>({', '.join([self.emit(each.data), *axes])})"

        order = syntax.literal(operand.is_along_depth, bool_)
        if isinstance(operand, CopiedOperand):
            given = ", ".join([view(operand.view), *map(self.dim, operand.tested)])
            return [f"const auto {name} = gpu::copied<{order}>({given});"]
        with self.namer.scope():
            function = f"gpu::computed<{syntax.scalar_type(operand.value.dtype)}, {order}>"
            head = f"const auto {name} = {function}([&]({self.lambda_params(*operand.params)}) {{"
            body = [line for statement in operand.body for line in self.lines(statement)]
            body.append(f"return {self.emit(operand.value)};")
        return [head, *indented(body), f"{', '.join(['}', *map(view, operand.views)])});"]

    def _gemm(self, gemm: ir.Gemm) -> list[str]:
        self.headers.add("cuda/host_matmul" if self.is_cuda else "cpu/gemm/call")
        lines, element = self._matmul(gemm), syntax.scalar_type(gemm.dtype)
        if gemm.has_bytes:
            self.headers.add("cpu/gemm/bytes")
            lines.append("matmul.kernels = byte_kernels();")
        for side, data in (("a", gemm.a.data), ("b", gemm.b.data)):
            if isinstance(data, ir.Prologue) and isinstance(data.code, ir.Launch):
                call = self._launch(data.code, "patch")
                lines.append(f"const auto fill_{side} = [&](const Patch<{element}>& patch) {{ {call}; }};")
                lines.append(f"matmul.{side}_prologue = prologue<{element}>(fill_{side}, {self._line_of(data)});")
            elif isinstance(data, ir.Prologue) and isinstance(view := data.code, ir.IndexedView):
                runs = braces(braces(map(self.dim, run)) for run in (*view.rows, *view.cols))
                fields = braces([self.emit(view.data), "runs", str(len(view.rows)), str(len(view.cols))])
                lines += [f"const Run runs[] = {runs};", f"const IndexedView view = {fields};"]
                lines.append(f"matmul.{side}_prologue = prologue<{element}>(view, {self._line_of(data)});")
            elif isinstance(data, ir.Prologue) and isinstance(narrow := data.code, ir.NarrowArray):
                self.headers.add("cpu/gemm/narrow")
                code = f"<{syntax.scalar_type(narrow.parts[0].dtype)}>" if len(narrow.parts) == 1 else ""
                template = f"matmul::{narrow.format}{code}, {syntax.literal(narrow.is_along_depth, bool_)}"
                fields = ", ".join([self.dim(data.width), *map(self.emit, narrow.parts)])
                lines.append(f"const NarrowArray narrow_{side} = narrow_array<{template}>({fields});")
                lines.append(
                    f"matmul.{side}_prologue = prologue(narrow_{side}, {syntax.literal(data.transposed, bool_)});"
                )
        if gemm.epilogue:
            call = self._launch(gemm.epilogue, "tile")
            lines.append(f"const auto epilogue = [&](const Tile<{element}>& tile) {{ {call}; }};")
            lines.append(checked("matmul_tiles", "model", "matmul", "epilogue"))
        elif gemm.result:
            lines.append(checked("matmul_into", "model", "matmul", self.emit(gemm.result)))
        return ["{", *indented(lines), "}"]

    def _call(self, call: host.Try) -> str:
        arguments = ["model", *map(self.emit, call.arguments)]
        if isinstance(call.function, int):
            return f"{self.functions[call.function]}({', '.join(arguments)})"
        self.headers.add(call.header)
        if call.cites:
            arguments.append(self._citation(call))
        template = f"<{syntax.scalar_type(call.template)}>" if call.template else ""
        return f"{call.function}{template}({', '.join(arguments)})"

    def _citation(self, call: host.Try) -> str:
        return syntax.where(call.location, quotes_source=self.has_python)

    def _examples(self, loop: host.ForEachExample) -> list[str]:
        with self.namer.scope():
            example = f"[[maybe_unused]] int64_t {self.introduce(loop.example)}"
            body = f"  return {self._call(loop.call)};"
        if isinstance(loop, host.TeamForEachExample):
            is_grid = loop.team == host.GRID
            self.headers.add("cuda/cooperative" if is_grid else "cuda/resident")
            function = "gpu::as_one_team" if is_grid else f"gpu::for_each_example<{loop.team}>"
            function = function if loop.supplied else "gpu::in_first_thread"
            given = ", ".join(["guard" if self.has_gpu_checks else "nullptr", *map(self.name, loop.supplied)])
            return [f"{function}({given}, [&](gpu::Worker& model, {example}) {{", body, "});"]
        self.headers.add("host/examples")
        return [f"MSCC_TRY(map_examples(model, {self.dim(loop.count)}, [&](Model& model, {example}) {{", body, "}));"]

    def _launch_examples(self, launch: host.LaunchExamples) -> str:
        needs, kernel, arguments = launch.needs, self.functions[launch.kernel], map(self.emit, launch.arguments)
        fields = [str(needs.bytes), *(syntax.literal(flag, bool_) for flag in (needs.may_grow, needs.may_fail))]
        known = braces([*fields, "gpu::raise_on_host"] if needs.may_raise else fields)
        if launch.team == host.GRID:
            return checked("gpu::run_on_grid", "model", kernel, known, *arguments)
        return checked(f"gpu::map_examples<{launch.team}>", "model", kernel, known, self.dim(launch.count), *arguments)

    def _start_collective(self, start: host.StartCollective) -> str:
        self.headers.add("cuda/collectives" if start.on_gpu else "mpi/collectives")
        exchange = [
            f"mpi::k{start.name.title().replace('_', '')}",
            syntax.element_format(start.received.target.dtype),
            *map(self.emit, (start.sent, start.received)),
            self.dim(start.count),
            str(start.root),
            syntax.literal(start.on_gpu, bool_),
            syntax.where(start.location, quotes_source=self.has_python),
        ]
        function = "gpu::start_collective" if start.on_gpu else "mpi::start"
        return checked(function, "model", braces(exchange), self.dim(start.ranks))

    def _report(self, report: host.Report) -> list[str]:
        self.headers.add("host/report")
        site = "kPublish" if report.site is None else self.dim(report.site)
        sizes: list[str] = []
        views = []
        for view in (*report.operands, *report.results):
            element = syntax.element_format(view.data.dtype.complex if view.is_complex else view.data.dtype)
            views.append(braces([self.emit(view.data), element, str(len(view.shape)), f"sizes + {len(sizes)}"]))
            sizes += map(self.dim, view.shape)
        if not views:
            return [checked("report", "model", site, "nullptr", "0")]
        lines = [
            f"const int64_t sizes[] = {braces(sizes or ['0'])};",
            f"const View views[] = {braces(views)};",
            checked("report", "model", site, "views", str(len(views))),
        ]
        return ["{", *indented(lines), "}"]
