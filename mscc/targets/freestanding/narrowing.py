"""Fits a CPU's loops to a 32-bit processor, on which 64-bit arithmetic is a call into the compiler's library."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mscc.ir import Polynomial, product, substitute, symbols_of
from mscc.ir.dtypes import bfloat16, float32, float64, int32, int64
from mscc.ir.ranges import upper_bound
from mscc.kernels.steps import Kernel
from mscc.loops import ir
from mscc.loops.ir import Apply, Const, Do, Field, For, Index, Let, Procedure, Statement, Var

# These take and give positions. Every other function takes the program's own numbers, whose types must stay.
_ON_POSITIONS = frozenset({"/", "%", "==", "<", "min", "max", "ceil_div", "round_down"})
# This leaves room for a loop's last step, and for rounding up.
_MAX_POSITION = 1 << 30


def without_prefetches(body: list[Statement]) -> list[Statement]:
    kept = (each for each in body if not (isinstance(each, Do) and each.call.function == "prefetch"))
    return [ir.map_blocks(each, without_prefetches) for each in kept]


def narrow_totals(kernel: Kernel, statements: list[Statement], procedures: list[Procedure]) -> list[Statement]:
    """Keeps the totals of float32 sums in float32, unless the kernel has to use float64. Long sums go in blocks."""
    for node in kernel.all_nodes:
        dtypes = [access.buffer.dtype for access in (*node.inputs, node.output)]
        if float64 in dtypes or (dtypes[-1] is bfloat16 and dtypes[0].is_integer):
            return statements

    def narrowed(item: Any) -> Any:
        if isinstance(item, Const) and item.dtype is float64:
            return Const(item.value, float32)
        if isinstance(item, Apply) and item.dtype is float64:
            template = tuple(float32 if each is float64 else each for each in item.template)
            return Apply(item.function, ir.rewrite(item.arguments, narrowed), float32, template)
        if isinstance(item, Var) and item.dtype is float64:
            item.dtype = float32
        return None

    for procedure in procedures:
        procedure.params, procedure.body = ir.rewrite((procedure.params, procedure.body), narrowed)
    result: list[Statement] = ir.rewrite(statements, narrowed)
    return result


def narrow_indices(kernel: Kernel, params: list[Var], body: list[Statement]) -> list[Statement]:
    """Makes counters, quotients and sizes 32 bits wide, if all that the kernel touches is known to be small enough."""
    body = list(ir.rewrite(body, _with_wide_numbers))
    if not _is_small(kernel):
        return body
    nodes = [each for each in ir.walk(body) if isinstance(each, ir.Node)]
    numbers = {x for each in nodes if isinstance(each, Apply) for x in each.arguments if isinstance(x, Var)}
    for each in nodes:
        if isinstance(each, For) or (isinstance(each, Let) and _is_position(each, numbers)):
            each.var.dtype = int32
    in_indices = {x for each in nodes for x in _in_polynomials(each)}
    copies = {x: Var(f"{x.name}32", int32) for x in params if x in in_indices and x.dtype is int64}

    def narrowed(item: Any) -> Any:
        if isinstance(item, Polynomial):
            return substitute(item, lambda var: copies.get(var, var).dim)
        if isinstance(item, Apply) and item.function == "ceil_div":
            size, divisor = (ir.rewrite(each.value, narrowed) for each in item.arguments if isinstance(each, Index))
            return Apply("/", (Index(size + divisor - 1), Index(divisor)), int64)
        if isinstance(item, Apply) and item.function == "int64_t":
            return item
        return None

    return [*(Let(copy, param) for param, copy in copies.items()), *ir.rewrite(body, narrowed)]


def _in_polynomials(node: ir.Node) -> list[Any]:
    return [x for field in vars(node).values() if isinstance(field, Polynomial) for x in symbols_of(field)]


def _is_position(let: Let, numbers: set[Var]) -> bool:
    if let.var.dtype is not int64 or let.var.mutable or let.var.pointer:
        return False
    if isinstance(let.value, Apply):
        return let.value.function in _ON_POSITIONS
    return isinstance(let.value, Index) and let.var not in numbers


def _with_wide_numbers(item: Any) -> Any:
    """Converts each position that the program uses as a number, since its variables may be narrower than its type."""
    if not isinstance(item, Apply) or item.function in _ON_POSITIONS:
        return None

    def widened(x: ir.Expr) -> Any:
        is_position = isinstance(x, Index | Field) and x.dtype is int64
        return Apply("int64_t", (x,), int64) if is_position else ir.rewrite(x, _with_wide_numbers)

    return replace(item, arguments=tuple(map(widened, item.arguments)))


def _is_small(kernel: Kernel) -> bool:
    nodes = kernel.all_nodes
    sizes = [size for x in nodes for each in (*x.inputs, x.output) for size in (each.size, each.buffer.type.size)]
    sizes += (product(size for size, *_ in node.reduced) for node in nodes)
    return all((most := upper_bound(size)) is not None and most < _MAX_POSITION for size in sizes)
