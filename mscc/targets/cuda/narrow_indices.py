"""Computes a kernel's indices in 32 bits where its sizes allow. A GPU takes several instructions for 64."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mscc.ir import Dim, product
from mscc.ir.dtypes import int32, int64
from mscc.ir.ranges import exceeds
from mscc.kernels.steps import Kernel
from mscc.loops.ir import Apply, Expr, For, Index, Let, Reduce, Statement, Var, all_statements, rewrite, variables_in

# This leaves room for the terms of an index, and for a loop's last step past its end.
_MAX_SIZE = 1 << 29
# A thread's strip may end so far past its axis.
_MAX_OVERHANG = 8
_OPERATORS = ("/", "%", "==", "<")
_PLACES = ("gpu::thread_in_grid", "gpu::threads_in_grid", "gpu::thread_in_block", "gpu::block_in_grid")


def has_small_indices(kernel: Kernel, scratch_size: Dim) -> bool:
    sizes = [kernel.size, scratch_size]
    for node in kernel.nodes:
        sizes += (x for access in (*node.inputs, node.output) for x in (access.buffer.type.size, access.size))
        sizes.append(product(size for size, *_ in node.reduced))
        for window in node.windows:
            reach = window.axis_step * (node.output.layout.shape[window.axis] + _MAX_OVERHANG)
            sizes += (reach, abs(window.loop_step) * node.reduced[window.loop][0], window.start, -window.start)
    return not any(exceeds(size, _MAX_SIZE) for size in sizes)


def narrow_indices(body: list[Statement]) -> list[Statement]:
    """Makes the counters int32, with all that is computed from them alone. Where one is a value, it is widened."""
    narrowed: dict[Var, Var] = {}

    def is_index(value: Expr | None) -> bool:
        if isinstance(value, Apply) and value.function in _PLACES:
            return True
        is_arithmetic = isinstance(value, Index) or (isinstance(value, Apply) and value.function in _OPERATORS)
        return is_arithmetic and all(var in narrowed for var in variables_in(value))

    for statement in all_statements(body):
        if isinstance(statement, For) or (isinstance(statement, Let) and is_index(statement.value)):
            if statement.var.dtype is int64 and not statement.var.mutable and statement.var not in narrowed:
                narrowed[statement.var] = Var(statement.var.name, int32)
                narrowed[statement.var].serial = statement.var.serial  # Terms keep their order.

    def as_value(value: Expr) -> Any:
        is_narrowed = isinstance(value, Var | Index) and any(var in narrowed for var in variables_in(value))
        new = rewrite(value, rule)
        return Apply("cast", (new,), int64, (int64,)) if is_narrowed and value.dtype is int64 else new

    def rule(part: Any) -> Any:
        if isinstance(part, Apply) and part.function not in _OPERATORS:
            return replace(part, arguments=tuple(map(as_value, part.arguments)))
        if isinstance(part, Reduce):
            return replace(part, value=as_value(part.value))
        return narrowed.get(part) if isinstance(part, Var) else None

    result: list[Statement] = rewrite(body, rule)
    return result
