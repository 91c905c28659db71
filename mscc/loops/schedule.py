"""Gives every target's schedule for a kernel its rows and columns, its name and its parameters."""

from __future__ import annotations

from collections.abc import Callable

from mscc import primitives as p
from mscc.ir import Dim
from mscc.ir.dims import exact_quotient
from mscc.kernels import MemoryPlan
from mscc.kernels.buffers import Buffer
from mscc.kernels.prologues import line_of
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.addressing import widest_rows
from mscc.loops.ir import (
    Address,
    Comment,
    Expr,
    Gemm,
    IndexedView,
    Launch,
    Matrix,
    NarrowArray,
    Procedure,
    Prologue,
    Statement,
    Var,
    variables_in,
)
from mscc.loops.operands import Operands


def space_of(kernel: Kernel) -> tuple[Dim, Dim]:
    """Return the rows and the columns of the kernel's iteration space."""
    accesses = (a for node in kernel.nodes for a in (*node.inputs, node.output) if a.size == node.size)
    cols = kernel.cols if kernel.cols is not None else widest_rows(kernel.size, [a.layout for a in accesses])
    rows = exact_quotient(kernel.size, cols)
    if rows is None:  # Rows of no columns, which the size does not count.
        rows = next((node.output.type.size for node in kernel.nodes if node.kind is Kind.ROW), 0)
    return rows, cols


def gemm_of(node: Node, operands: Operands, compute: Callable[[Kernel], Launch | IndexedView | NarrowArray]) -> Gemm:
    """Describe a matmul. `compute` lowers its prologues."""
    matrices, (a, b) = [], map(operands.layout, node.inputs[:2])
    for access, layout, prologue in zip(node.inputs, (a, b), node.prologues, strict=False):
        line = line_of(access) if prologue else None
        if prologue and line:
            data: Address | Prologue = Prologue(operands.dims(line[0]), line[1], compute(prologue))
        else:
            data = operands.address(access)
        matrices.append(Matrix(data, *layout.strides[-2:]))
    *batch, m, n = operands.dims(node.output.layout.shape)
    axes = list(zip(batch, a.strides, b.strides, strict=False))
    is_b_packed, has_bytes = isinstance(node.primitive, p.PackedMatmul), isinstance(node.primitive, p.ByteMatmul)
    return Gemm(node.output.buffer.dtype, m, n, a.shape[-1], matrices[0], matrices[1], axes, is_b_packed, has_bytes)


class Schedule:
    """Lowers a kernel to procedures of its own, which the driver calls."""

    def __init__(self, kernel: Kernel, driver: Operands, plan: MemoryPlan) -> None:
        self.procedures: list[Procedure] = []
        self._kernel = kernel
        self._driver = driver
        self._plan = plan
        self._written = {plan.storage_of(buffer) for buffer in kernel.writes()}
        # These are the procedure's parameters, and the driver's arguments for them.
        self._params: dict[Buffer, Var] = {}
        self._arguments: dict[Var, Expr] = {}
        self._own = Operands(self._param)
        self._rows, self._cols = space_of(kernel)
        self._matmul = next((node for node in kernel.nodes if node.kind is Kind.MATMUL), None)

    def _param(self, buffer: Buffer) -> Var:
        storage = self._plan.storage_of(buffer)
        if storage not in self._params:
            outer = self._driver.var(buffer)
            written = storage in self._written
            pointer = outer.pointer or written  # A scalar that the kernel writes is passed by address.
            param = Var(buffer.name or ("y" if written else "x"), buffer.dtype, pointer=pointer, mutable=written)
            param.range = outer.range
            self._params[storage], self._arguments[param] = (
                param,
                outer if pointer == outer.pointer else Address(outer, 0),
            )
        return self._params[storage]

    def _params_of(self, body: list[Statement]) -> list[Var]:
        params = sorted(set(variables_in(body)).intersection(self._arguments), key=lambda var: var.serial)
        return sorted(params, key=lambda var: (bool(var.record), var.pointer, var.mutable))

    def _add_procedure(
        self, params: list[Var], body: list[Statement], suffix: str = "", of: Kernel | None = None
    ) -> Procedure:
        nodes = (of or self._kernel).nodes
        summary = ", ".join(dict.fromkeys(node.primitive.name for node in nodes))
        place = next((node.location for node in reversed(nodes) if node.location), None)
        stem = place.function.lower().removesuffix(".construct") if place else "kernel"
        result = self._kernel.stored[-1]
        name = f"{stem}_{result.output.buffer.name or result.primitive.name}{suffix}"
        self.procedures.append(
            Procedure(
                name, params, body, "{} x {}: {}".format(*(space_of(of) if of else (self._rows, self._cols)), summary)
            )
        )
        return self.procedures[-1]

    def _cited(self, statements: list[Statement]) -> list[Statement]:
        location = (self._matmul or self._kernel.stored[-1]).location
        return [Comment(location), *statements] if location else statements
