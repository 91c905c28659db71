"""Prints the few statements that differ without an operating system."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from types import SimpleNamespace as Record

from mscc.codegen import syntax
from mscc.codegen.functions import Printer
from mscc.codegen.program import Describer, Program
from mscc.codegen.statements import indented
from mscc.codegen.syntax import braces
from mscc.ir import Dim, Location
from mscc.ir.dims import exact_quotient
from mscc.ir.dtypes import int32
from mscc.loops import Module, host, ir
from mscc.loops.module import Site
from mscc.passes.iteration_limit import TooManyTrips
from mscc.primitives.packing import PANEL

# The headers that stand in for the hosted runtime's.
_HEADERS = {"host/report": "freestanding/c_api", "host/examples": "core/model", "cpu/gemm/bytes": "freestanding/gemm"}


def describe_freestanding(module: Module) -> Program:
    program = _Describer(module, _Printer(is_cuda=False, has_python=False, index_type=module.index_type)).describe()
    return replace(program, headers=sorted({"freestanding/c_api", *(_HEADERS.get(x, x) for x in program.headers)}))


def _text(message: str, location: Location | None) -> str:
    return f"MSCC_TEXT({syntax.string(message if location is None else f'{location}: {message}')})"


class _Describer(Describer):
    def _site(self, site: Site) -> Record:
        error = site.action.error
        assert error is not None
        message = "".join(part if isinstance(part, str) else "?" for part in site.action.message)
        if error is TooManyTrips:
            return Record(text=_text(message, site.location), status="kTooManyIterations")
        return Record(text=_text(f"{error.__name__}: {message}".removesuffix(": "), site.location), status="kRaised")


class _Printer(Printer):
    def block(self, body: Iterable[ir.Statement]) -> list[str]:
        """Lowering can remove a scalar's last reader, and firmware is often built with -Werror."""
        with self.namer.scope():
            printed = [(statement, self.lines(statement)) for statement in body]
        for statement, lines in printed:
            if isinstance(statement, ir.Let) and statement.var not in self.used:
                lines[0] = f"[[maybe_unused]] {lines[0]}"
        return indented(line for _, lines in printed for line in lines)

    def _emit(self, value: ir.Expr) -> tuple[str, int]:
        text, binding = super()._emit(value)
        # On many microcontrollers int32_t is `long`, which a bare number is not.
        is_bare = isinstance(value, ir.Const) and value.dtype is int32 and not text.startswith("int32_t")
        return f"int32_t{{{text}}}" if is_bare else text, binding

    def _citation(self, call: host.Try) -> str:
        return _text("IndexError: an index is out of range", call.location)

    def _offset(self, size: Dim) -> str:
        return str(size) if isinstance(size, int) else f"Offset({self.dim(size)})"

    def _operand(self, gemm: ir.Gemm, matrix: ir.Matrix) -> str:
        data, element, is_right = matrix.data, syntax.scalar_type(gemm.dtype), matrix is gemm.b
        if isinstance(data, ir.Prologue):
            assert isinstance(data.code, ir.Launch)
            template = f"{element}, {str(data.transposed == is_right).lower()}"
            fill = f"[&](const Patch<{element}>& patch) {{ {self._launch(data.code, 'patch')}; }}"
            return f"scalar::computed<{template}>({self._offset(data.width)}, {fill})"
        if is_right and gemm.is_b_packed:
            return f"scalar::Packed<{element}>{braces([self.emit(data), self._offset(gemm.k)])}"
        strides = (matrix.col_stride, matrix.row_stride) if is_right else (matrix.row_stride, matrix.col_stride)
        typed = ("scalar::Fixed<1>()" if each == 1 else f"Offset({self.dim(each)})" for each in strides)
        return f"scalar::stored({', '.join([self.emit(data), *typed])})"

    def _gemm(self, gemm: ir.Gemm) -> list[str]:
        self.headers.add("freestanding/gemm")
        element = syntax.scalar_type(gemm.dtype)
        if gemm.epilogue:
            finish = f"[&](const Tile<{element}>& tile) {{ {self._launch(gemm.epilogue, 'tile')}; }}"
        else:
            assert gemm.result is not None
            finish = f"scalar::Into<{element}>{braces([self.emit(gemm.result), self._offset(gemm.n)])}"
        is_whole = exact_quotient(gemm.n, PANEL) is not None
        product = "scalar::Bytes" if gemm.has_bytes else "scalar::Plain"
        template = f"{element}, {product}, {1 if gemm.m == 1 else PANEL}, {str(is_whole).lower()}"
        with self.namer.scope():
            loops = list[str]()
            number: Dim = 0
            a_offset: Dim = 0
            b_offset: Dim = 0
            for size, a_stride, b_stride in (axis for axis in gemm.batch if axis[0] != 1):
                name = self.introduce(matrix := ir.Var("matrix"))
                loops.append(f"for (Offset {name} = 0; {name} < {self.dim(size)}; ++{name}) {{")
                number = number * size + matrix.dim
                a_offset, b_offset = a_offset + a_stride * matrix.dim, b_offset + b_stride * matrix.dim
            problem = braces(map(self._offset, (gemm.m, gemm.n, gemm.k, a_offset, b_offset, number * gemm.m)))
            arguments = [f"{self._operand(gemm, each)}," for each in (gemm.a, gemm.b)]
            lines = [f"scalar::multiply<{template}>({problem},", *indented(indented([*arguments, f"{finish});"]))]
        for head in reversed(loops):
            lines = [head, *indented(lines), "}"]
        return lines
