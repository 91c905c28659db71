"""Sinks a sum of matrix products out of its loop, in place. A recurrent network's weight gradients are such sums.

    total = loop(total) { t -> t + a @ b }           as, bs = loop { a, b }
                                                     total + concat(as, axis=1) @ concat(bs, axis=0)

One deep product is faster than many shallow ones that each rewrite the total. And with no sum over the batch left in
it, the loop can become a row pipeline.

Only a derivative's sums move, so a loop that the user wrote adds in its own order. Where a partial sum might overflow,
a second loop adds the terms one iteration at a time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from mscc import primitives as p
from mscc.ir import Block, Builder, Function, Op, Value, building, substitute
from mscc.ir.dtypes import bool_
from mscc.ir.nodes import values_in
from mscc.passes.in_place import expand_operations
from mscc.passes.magnitudes import cannot_overflow, sum_bound

# A smaller total stays in registers or L1, where adding to it costs little.
_MIN_TOTAL = 1024
# What is kept of each trip, against what the loop already reads of tensors that have a row for each trip.
_MAX_GROWTH = 2
_SIZE_ASSUMED = 32


def sink_products(function: Function) -> Function:
    """Also removes the `unordered` markers, which nothing after it needs."""
    expand_operations(function, lambda op: [op, *_sink_from(op)] if op.operator is p.loop else [op])
    return expand_operations(function, _unmarked)


def _unmarked(op: Op) -> list[Op]:
    if op.operator is p.unordered:
        op.operator = p.identity
    return [op]


def _elements(values: Iterable[Value]) -> int:
    total: int = sum(substitute(value.type.size, lambda _: _SIZE_ASSUMED) for value in values)
    return total


def _already_kept(loop: Op) -> int:
    """Elements for each trip. A loop may visit a short table any number of times, so those count only beside a tape."""
    trips, tapes, tables = p.loop.trips(loop), list[Value](), list[Value]()
    for op in loop.regions[0].ops:
        if op.operator is p.gather and op.operands[1].rank == 0:
            rows = op.operands[0].shape[op.attrs["axes"][0]]
            is_tape = rows >= trips if isinstance(rows, int) and isinstance(trips, int) else rows == trips
            (tapes if is_tape else tables).append(op.result)
    return _elements(tapes) + min(_elements(tapes), _elements(tables))


def _rows_of(term: Value) -> list[Value] | None:
    """Matrices such that the term sums over their rows: `a.T @ b`, or the sum of one's rows."""
    if (op := term.made_by(p.matmul)) and term.rank == 2 and (transpose := op.operands[0].made_by(p.permute)):
        return [transpose.operands[0], op.operands[1]]
    op = term.made_by(p.reduce_sum)
    return list(op.operands) if op and op.attrs["axes"] == (0,) and term.rank == 1 else None


def _sums(body: Block) -> dict[int, list[list[Value]]]:
    """For each carry that is only ever added to, and only such terms: its position, and the rows of each term."""
    readers = Counter(value for op in body.ops for value in op.uses()) + Counter(body.results)
    inner = {*body.params, *(result for op in body.ops for result in op.results)}
    found = {}
    for position, carry in enumerate(body.params[1:], 1):
        total, terms = body.results[position], []
        while readers[total] == 1 and (add := total.made_by(p.add)) and total in inner:
            total, term = add.operands if add.operands[1] is not carry else add.operands[::-1]
            rows = _rows_of(term) if readers[term] == 1 and term in inner else None
            if rows is None or not inner.isdisjoint(values_in(tuple(x.shape for x in rows))):
                break
            terms.append(rows)
        else:
            if total is carry and readers[carry] == 1 and terms and carry.dtype.itemsize >= 4:
                found[position] = terms[::-1]
    return found


def _sink_from(loop: Op) -> list[Op]:
    """The operations that must follow the loop."""
    (body,) = loop.regions
    sums = {at: terms for at, terms in _sums(body).items() if loop.operands[1 + at].made_by(p.unordered)}
    large = [at for at in sums if body.params[at].rank == 2 and _elements([body.params[at]]) >= _MIN_TOTAL]
    kept = dict.fromkeys(x for at in large for rows in sums[at] for x in rows)
    if not kept or _elements(kept) > _MAX_GROWTH * _already_kept(loop):
        return []
    # A bias's sum goes along if it needs nothing more.
    chosen = [at for at in sums if all(x in kept for rows in sums[at] for x in rows)]
    with building(builder := Builder(after := Block())), builder.at(loop.location):
        stacks = {x: p.loop.stack(loop, x) for x in kept}
        tall = {x: p.reshape(s, shape=(s.shape[0] * x.shape[0], x.shape[1])) for x, s in stacks.items()}
        initials = [loop.operands[1 + position] for position in chosen]

        def added(totals: list[Value], rows_of: Callable[[Value], Value]) -> list[Value]:
            return [_with_terms(total, sums[at], rows_of) for at, total in zip(chosen, totals, strict=True)]

        def one_iteration(index: Value, totals: list[Value]) -> list[Value]:
            return added(totals, lambda x: p.gather(stacks[x], index))

        is_safe = p.scalar(True, bool_)
        for position, initial in zip(chosen, initials, strict=True):
            if initial.dtype.is_float:
                bounds = (sum_bound([tall[x] for x in rows], tall[rows[0]].shape[0]) for rows in sums[position])
                is_safe = p.logical_and(cannot_overflow(sum(bounds, sum_bound([initial], 1)), initial.dtype), is_safe)
        totals = p.branch(
            is_safe,
            lambda: added(initials, tall.__getitem__),
            lambda: p.repeat(p.loop.trips(loop), initials, one_iteration),
        )
        for position, total in zip(chosen, totals, strict=True):
            final = loop.results[position]
            body.results[position] = body.params[position]
            loop.results[position] = Value(final.type)
            loop.results[position].op = loop
            builder.append(p.identity, [total], {}, [final])
    return after.ops


def _with_terms(total: Value, terms: list[list[Value]], rows_of: Callable[[Value], Value]) -> Value:
    for *left, right in (map(rows_of, rows) for rows in terms):
        total = p.add(total, p.matmul(p.swap_last(left[0]), right) if left else p.reduce_sum(right, axes=(0,)))
    return total
