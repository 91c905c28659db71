"""Builds the sums of a direct convolution that reads its image in place, and tests each position against its bounds.

    inside = -1 < y + k - 1 && y + k - 1 < 56
    total = multiply_add(inside ? x[56 * (y + k - 1) + col] : 0, w[k], total)

Neighbouring results have most of their factors in common, and each of those is loaded once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from mscc.ir import Dim, DType, Shape, product
from mscc.ir.dims import exact_quotient, terms_of
from mscc.ir.dtypes import bool_, int64
from mscc.ir.ranges import exceeds
from mscc.kernels.steps import Node, Window
from mscc.loops.ir import Apply, Assign, Const, Expr, For, Index, Let, Statement, Var
from mscc.loops.operands import Operands, convert

# It takes a stride for each axis of the result, or for each loop, and returns their sum over the coordinates.
Offset: TypeAlias = Callable[[Shape], Dim]
# Loops are unrolled, the innermost first, up to so many terms for each result.
MAX_UNROLLED_TAPS = 49


def is_below(left: Dim, right: Dim) -> Expr:
    return Apply("<", (Index(left), Index(right)), bool_)


def all_of(tests: Sequence[Expr]) -> Expr:
    return reduce(lambda first, second: Apply("logical_and", (first, second), bool_), tests)


def offset_at(coordinates: Sequence[Dim]) -> Offset:
    return lambda strides: sum(at * stride for at, stride in zip(coordinates, strides, strict=True))


def moved(offset: Offset, steps: Sequence[Dim]) -> Offset:
    return lambda strides: offset(strides) + offset_at(steps)(strides)


def unit(axis: int, rank: int) -> tuple[int, ...]:
    return tuple(int(each == axis) for each in range(rank))


class Terms:
    """Appends to `body` the terms of a node with windows."""

    def __init__(self, node: Node, operands: Operands, body: list[Statement]) -> None:
        self._node, self._operands, self._body = node, operands, body
        self._known: dict[Expr, Var] = {}

    def _let(self, name: str, value: Expr) -> Var:
        if value not in self._known:
            self._known[value] = Var(name, value.dtype)
            self._body.append(Let(self._known[value], value))
        return self._known[value]

    def _position(self, window: Window, result: Offset, loops: Offset) -> Dim:
        node = self._node
        position = window.axis_step * result(unit(window.axis, len(node.output.layout.shape)))
        start: Dim = self._operands.dims(window.start)
        return start + position + window.loop_step * loops(unit(window.loop, len(node.reduced)))

    def _located(self, window: Window, position: Dim) -> tuple[Dim, Var]:
        """Returns the coordinate at a position, and whether there is an element."""
        tests, coordinate = [is_below(-1, position)], exact_quotient(position, window.divisor)
        if coordinate is None:
            division = Index(position), Index(window.divisor)
            coordinate = self._let("stop", Apply("/", division, int64)).dim
            tests.append(Apply("==", (Apply("%", division, int64), Index(0)), bool_))
        tests.append(is_below(coordinate, self._operands.dims(window.length)))
        return coordinate, self._let("inside", all_of(tests))

    def add(self, total: Var, result: Offset, loops: Offset) -> None:
        node, operands = self._node, self._operands
        positions = [self._position(window, result, loops) for window in node.windows]
        if any(_is_between(position, each.divisor) for position, each in zip(positions, node.windows, strict=True)):
            return
        located = list(map(self._located, node.windows, positions))
        inside, factors = all_of([test for _, test in located]), []
        for at, access in enumerate(node.inputs):
            layout = operands.layout(access)
            index = layout.offset + result(layout.strides)
            index += loops(operands.dims(tuple(strides[at] for _, *strides in node.reduced)))
            if is_windowed := at == node.windows[0].input:
                index += offset_at([at for at, _ in located])(operands.dims(tuple(x.stride for x in node.windows)))
            value = operands.read(access.buffer, index)
            if is_windowed:
                value = Apply("?", (inside, value, Const(0, value.dtype)), value.dtype)
            factors.append(self._let("factor", convert(value, total.dtype)))
        summed = Apply("multiply_add", (*factors, total), total.dtype)
        # Padding is multiplied like any element. Elsewhere there is no term, even if the other factor is infinite.
        is_padding = node.windows[0].is_padding
        self._body.append(
            Assign(total, summed if is_padding else Apply("select", (inside, summed, total), total.dtype))
        )


def _is_between(position: Dim, divisor: int) -> bool:
    """Tells whether a position is certainly no multiple of the divisor."""
    constant = dict(terms_of(position)).get((), 0)
    return constant % divisor != 0 and exact_quotient(position - constant, divisor) is not None


def window_sums(
    node: Node, operands: Operands, dtype: DType, results: Sequence[Offset], body: list[Statement], shared: int = -1
) -> list[Var]:
    """Appends the code for several results, and returns them. They share their loads along the loop `shared`."""
    sizes = operands.dims(tuple(size for size, *_ in node.reduced))
    counters = [Var("tap") for _ in sizes]
    totals = [Var("total", dtype, mutable=True) for _ in results]
    inner: list[Statement] = []
    terms, written_out = Terms(node, operands, inner), sizes[shared] if shared >= 0 else 1
    for tap in range(written_out):
        loops = offset_at([tap if loop == shared else var.dim for loop, var in enumerate(counters)])
        for total, result in zip(totals, results, strict=True):
            terms.add(total, result, loops)
    unrolled = [written_out]
    for loop in reversed(range(len(sizes))):
        if loop != shared:
            unrolled.append(sizes[loop])
            is_short = isinstance(count := product(unrolled), int) and not exceeds(count, MAX_UNROLLED_TAPS)
            inner = [For(counters[loop], 0, sizes[loop], inner, unroll=is_short)]
    body += [*(Let(total, Const(0, dtype)) for total in totals), *inner]
    return totals
