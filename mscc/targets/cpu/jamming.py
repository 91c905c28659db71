"""Applies unroll-and-jam to the rows of a direct convolution, so that neighbouring rows share their loads.

for row: for col: for tap: sum += x[row + tap] * w[tap]

for row step 2: for col: x0, x1, x2 = x[row ...]; sum += x0 * w0 + x1 * w1; sum_2 += x1 * w0 + x2 * w1
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Polynomial, product, substitute
from mscc.ir.ranges import likely
from mscc.kernels.steps import Kernel, Kind, Node
from mscc.kernels.work import kernel_cost
from mscc.loops.ir import Comment, For, Let, Load, Statement, Var, all_statements, rewrite, walk
from mscc.machine.cost import is_costly

# A smaller kernel does not repay the code.
_MIN_WORK = 1 << 17
# So many terms repay more rows, unless long functions follow them, of which each row has a copy.
_MANY_TERMS = 25
_ROWS, _MORE_ROWS = (4, 3, 5), (8, 7, 6)


def jammed_node(kernel: Kernel) -> Node | None:
    """Returns the contraction whose rows should be jammed, if there is one."""
    if any(node.kind not in (Kind.MAP, Kind.SERIAL) for node in kernel.nodes) or kernel.cols is not None:
        return None
    serial = [node for node in kernel.nodes if node.kind is Kind.SERIAL]
    is_large = len(serial) == 1 and likely(kernel_cost(kernel)) >= _MIN_WORK
    return serial[0] if is_large and serial[0].primitive is p.contract and not serial[0].windows else None


def rows_to_jam(kernel: Kernel, node: Node, band: Dim) -> int:
    """Prefers a number that leaves no rows of a band over."""
    is_long = likely(product(size for size, *_ in node.reduced)) >= _MANY_TERMS
    is_cheap = not any(is_costly(each.primitive) for each in kernel.nodes)
    choices = (*_MORE_ROWS, *_ROWS) if is_long and is_cheap else _ROWS
    return next((rows for rows in choices if isinstance(band, int) and band % rows == 0), _ROWS[0])


def jam(body: list[Statement], row: Var, count: int) -> list[Statement]:
    """Returns the work of `count` rows. No loop's bounds may depend on the row."""
    own = [each.var for each in all_statements(body) if isinstance(each, Let)]

    def copy(offset: int) -> list[Statement]:
        fresh = {x: Var(x.name, x.dtype, pointer=x.pointer, mutable=x.mutable) for x in own}
        return _with(body, fresh, row, row.dim + offset)

    return _zipped([copy(offset) for offset in range(count)])


def _with(body: list[Statement], renamed: dict[Var, Var], var: Var, value: Dim) -> list[Statement]:
    def rule(item: Any) -> Any:
        if isinstance(item, Polynomial):
            return substitute(item, lambda each: value if each is var else renamed.get(each, each).dim)
        return renamed.get(item) if isinstance(item, Var) else None

    copy: list[Statement] = rewrite(body, rule)
    return copy


def _zipped(copies: list[list[Statement]]) -> list[Statement]:
    result: list[Statement] = []
    for first, *others in zip(*copies, strict=True):
        if isinstance(first, For):
            body = _zipped([each.body for each in (first, *others) if isinstance(each, For)])
            result += _unrolled(first, body) if first.unroll else [replace(first, body=body)]
        else:
            result += [first] if isinstance(first, Comment) else [first, *others]
    return result


def _unrolled(loop: For, body: list[Statement]) -> list[Statement]:
    """Unrolls a loop over taps, which stores nothing, and loads each element once."""
    assert isinstance(loop.end, int)
    steps = [statement for tap in range(loop.end) for statement in _with(body, {}, loop.var, tap)]
    uses = Counter(each for each in walk(steps) if isinstance(each, Load))
    names: dict[Load, Var] = {}
    result: list[Statement] = []
    for statement in steps:
        for load in walk(statement):
            if isinstance(load, Load) and uses[load] > 1 and load not in names:
                names[load] = Var(f"{load.source.name}_at", load.dtype)
                result.append(Let(names[load], load))
        result.append(rewrite(statement, lambda item: names.get(item) if isinstance(item, Load) else None))
    return result
