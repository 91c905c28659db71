"""Reserves, at the start of a call, the memory that its steps will need once a weight has been written.

    h = x @ w1; w2 -= ...                  reserve(dh, scratch of both matmuls)
    reserve(dh); dh = ...; w1 -= ...       h = x @ w1; w2 -= ...; reserve(dh); dh = ...; w1 -= ...

Memory only grows, so the later reservations cannot fail, and weights can be updated in place all the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mscc.ir import product
from mscc.kernels import KernelGraph, MemoryPlan
from mscc.kernels.allocation import late_allocations
from mscc.kernels.steps import Step, all_steps
from mscc.loops.host import Reserve, Scratch, Try
from mscc.loops.ir import Gemm, Index, Let, Scope, Statement, variables_in


def after_first_update(graph: KernelGraph, plan: MemoryPlan) -> tuple[int, set[Step]]:
    """Return where in the execution order a lack of memory must be reported, and the steps that it concerns.

    The place follows the program's own checks, since a call that fails one may have sizes that make no sense.
    """
    order, weights, late = graph.execution_order, set(graph.updated), late_allocations(graph)

    def writes_weight(step: Step) -> bool:
        """Tell whether it changes a weight for good. A write that is logged can be undone."""
        return any(
            storage in weights and storage not in plan.undo.logged_writes.get(each, ())
            for each in all_steps([step])
            if not (each.regions or plan.removes(each))
            for storage in map(plan.storage_of, each.writes())
        )

    first = next((at for at, step in enumerate(order) if weights and writes_weight(step)), len(order))
    checked = max((at + 1 for at, step in enumerate(order) if step.may_fail), default=0)
    exposed = {step for step in all_steps(order[first:]) if step not in late}
    # A step takes its own memory before it writes.
    return min(first, checked), exposed.difference(order[first : first + 1])


def reservations(statements: Sequence[Statement], *, has_gemm: bool) -> Iterator[Statement]:
    """Yield statements that take the memory which these would, and compute nothing. Only the CPU's GEMM needs any."""
    for position, statement in enumerate(statements):
        match statement:
            case Reserve():
                yield statement
            case Scope(body):
                yield from reservations(body, has_gemm=has_gemm)
            case Scratch(size, _, on_gpu):
                yield Scope(_with_definitions(Scratch(size, [], on_gpu), statements[:position]))
            case Gemm(dtype, m, n, k, _, _, batch) if has_gemm:
                sizes = (m * product(axis[0] for axis in batch), n, k)
                yield Try("reserve_matmul", [*map(Index, sizes)], header="cpu/gemm/call", template=dtype)


def _with_definitions(statement: Statement, earlier: Sequence[Statement]) -> list[Statement]:
    needed = [statement]
    for each in reversed(earlier):
        if isinstance(each, Let) and each.var in variables_in(needed):
            needed.insert(0, each)
    return needed
