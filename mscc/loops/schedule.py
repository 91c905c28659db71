"""Gives every target's schedule for a kernel its rows and columns, its name and its parameters."""

from __future__ import annotations

from mscc.ir import Dim, product
from mscc.ir.dims import exact_quotient
from mscc.kernels import MemoryPlan
from mscc.kernels.buffers import Buffer
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.loops.addressing import Runs, widest_rows
from mscc.loops.ir import Address, Comment, Expr, Gemm, Matrix, Procedure, Statement, Var, variables_in
from mscc.loops.operands import Operands
from mscc.primitives import Strided


def space_of(kernel: Kernel) -> tuple[Dim, Dim]:
    """Return its rows and its columns."""
    accesses = (a for node in kernel.nodes for a in (*node.inputs, node.output) if a.type.size == node.size)
    cols = kernel.cols if kernel.cols is not None else widest_rows(kernel.size, [a.layout for a in accesses])
    rows = exact_quotient(kernel.size, cols)
    if rows is None:  # Rows of no columns, which the size does not count.
        rows = next((node.output.type.size for node in kernel.nodes if node.kind is Kind.ROW), 0)
    return rows, cols


def product_of(node: Node, operands: Operands) -> Gemm:
    a, b = (operands.layout(access) for access in node.inputs)
    left, right = (
        Matrix(operands.address(access), layout.strides[-2], layout.strides[-1])
        for access, layout in zip(node.inputs, (a, b), strict=True)
    )
    *batch, m, n = operands.dims(node.output.layout.shape)
    a_rows, b_rows = node.row_axes
    if a_rows is not None:
        left = Matrix(left.data, 0, 0, _runs(a, slice(a_rows)), _runs(a, slice(a_rows, None)))
    if b_rows is not None:
        right = Matrix(right.data, 0, right.col_stride, _runs(b, slice(b_rows)))
    k = a.shape[-1] if a_rows is None else product(a.shape[a_rows:])
    return Gemm(m, n, k, left, right, list(zip(batch, a.strides, b.strides, strict=False)))


def _runs(layout: Strided, axes: slice) -> Runs:
    return Strided(layout.shape[axes], layout.strides[axes]).runs() or [(1, 1)]


class Outlined:
    """A kernel that becomes procedures of its own, which the driver calls."""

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
        self._product = next((node for node in kernel.nodes if node.kind is Kind.MATMUL), None)

    def _param(self, buffer: Buffer) -> Var:
        storage = self._plan.storage_of(buffer)
        if storage not in self._params:
            outer = self._driver.var(buffer)
            written = storage in self._written
            pointer = outer.pointer or written  # A scalar that the kernel writes is passed by address.
            param = Var(buffer.name or ("y" if written else "x"), buffer.dtype, pointer=pointer, mutable=written)
            self._params[storage], self._arguments[param] = (
                param,
                outer if pointer == outer.pointer else Address(outer, 0),
            )
        return self._params[storage]

    def _params_of(self, body: list[Statement]) -> list[Var]:
        params = sorted(set(variables_in(body)).intersection(self._arguments), key=lambda var: var.serial)
        return sorted(params, key=lambda var: (bool(var.record), var.pointer, var.mutable))

    def _add_procedure(self, params: list[Var], body: list[Statement], suffix: str = "") -> Procedure:
        nodes = self._kernel.nodes
        summary = ", ".join(dict.fromkeys(node.primitive.name for node in nodes))
        place = next((node.location for node in reversed(nodes) if node.location), None)
        stem = place.function.lower().removesuffix(".construct") if place else "kernel"
        result = self._kernel.stored[-1]
        name = f"{stem}_{result.output.buffer.name or result.primitive.name}{suffix}"
        self.procedures.append(Procedure(name, params, body, f"{self._rows} x {self._cols}: {summary}"))
        return self.procedures[-1]

    def _cited(self, statements: list[Statement]) -> list[Statement]:
        location = (self._product or self._kernel.stored[-1]).location
        return [Comment(location), *statements] if location else statements
