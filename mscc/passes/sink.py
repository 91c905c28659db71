"""Sinks a sum of contractions out of its loop. The gradients of a recurrent network's weights are such sums.

    total = loop(total) { t -> t + contract(a, b) }           as, bs = loop { a, b }
                                                              total + contract(as, bs), over the iterations too

One deep GEMM is faster than many shallow ones that each rewrite the total. And with no sum over the batch left in
it, the loop can be tiled.

Only a derivative's sums move, so a loop that the user wrote adds in its own order. Where a partial sum might overflow,
a second loop adds the terms one iteration at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mscc import primitives as p
from mscc.ir import Block, Builder, Entry, Op, Value, building
from mscc.ir.dtypes import bool_
from mscc.ir.nodes import values_in
from mscc.ir.ranges import likely
from mscc.machine.cost import likely_bytes
from mscc.machine.target import Target
from mscc.passes.magnitudes import cannot_overflow, sum_bound
from mscc.passes.manager import expand_operations

# The most that may be kept of each iteration, against what the loop already reads of tensors with a row for each.
_MAX_GROWTH = 2


@dataclass
class _Term:
    """A contraction or a sum, and the views that take its result to the total."""

    op: Op
    views: list[Op]

    @property
    def sources(self) -> list[Value]:
        """Lists what the loop must keep. A transpose is taken again afterwards."""
        return [transpose.operands[0] if (transpose := x.made_by(p.permute)) else x for x in self.op.operands]

    def emit(self, operand_of: Callable[[Value], Value]) -> Value:
        """Emits the term of one iteration, or the sum of all if the operands have one more axis."""
        op, operands = self.op, list(map(operand_of, self.sources))
        assert isinstance(op.operator, p.Primitive)
        lead = operands[0].rank - op.operands[0].rank
        for at, x in enumerate(op.operands):
            if transpose := x.made_by(p.permute):
                axes = (*range(lead), *(axis + lead for axis in transpose.attrs["axes"]))
                operands[at] = p.permute(operands[at], axes=axes)
        if not lead:
            total = op.operator(*operands, **op.attrs)
        elif isinstance(op.operator, p.Contraction):
            attrs = op.operator.general_form(*(x.type for x in op.operands), **op.attrs)
            total = p.contract(*operands, **attrs | {"subscripts": attrs["subscripts"].with_loop(True, True, False)})
        else:
            total = p.reduce_sum(operands[0], axes=(0, *(axis + 1 for axis in op.attrs["axes"])))
        for view in self.views:
            assert isinstance(view.operator, p.View)
            total = view.operator(total, **view.attrs)
        return total


def sink_sums(unit: Entry, target: Target) -> bool:
    """Also removes the `unordered` markers, which nothing after it needs."""
    expand_operations(unit.function, lambda op: [op, *_sink_from(op, target)] if op.operator is p.loop else [op])
    return drop_unordered(unit, target)


def drop_unordered(unit: Entry, target: Target) -> bool:
    """Takes the place of `sink_sums` on a target that would rather not keep each iteration's operands."""
    markers = [op for op in unit.function.body.walk() if op.operator is p.unordered]
    for op in markers:
        op.operator = p.identity
    return bool(markers)


def _elements(values: Iterable[Value]) -> int:
    return sum(likely(value.type.size) for value in values)


def _already_kept(loop: Op) -> int:
    """Counts the elements that an iteration reads of tapes. A short table may be read any number of times, so tables
    count only beside a tape."""
    count, tapes, tables = p.loop.trip_count(loop), list[Value](), list[Value]()
    for op in loop.regions[0].ops:
        if op.operator is p.gather and op.operands[1].rank == 0:
            rows = op.operands[0].shape[op.attrs["axes"][0]]
            is_tape = rows >= count if isinstance(rows, int) and isinstance(count, int) else rows == count
            (tapes if is_tape else tables).append(op.result)
    return _elements(tapes) + min(_elements(tapes), _elements(tables))


def _sums(body: Block) -> dict[int, list[_Term]]:
    """Finds the carries that are only ever added to, and only such terms. Gives the terms by each one's position."""
    readers = body.readers()
    inner = {*body.params, *(result for op in body.ops for result in op.results)}

    def as_term(x: Value) -> _Term | None:
        op = x.op
        if op is None or x not in inner or readers[x] != 1:
            return None
        if not inner.isdisjoint(values_in((*op.attrs.values(), *(operand.shape for operand in op.operands)))):
            return None
        if op.operator in (p.permute, p.reshape) and (term := as_term(op.operands[0])):
            return _Term(term.op, [*term.views, op])
        return _Term(op, []) if isinstance(op.operator, p.Contraction) or op.operator is p.reduce_sum else None

    found = {}
    for position, carry in enumerate(body.params[1:], 1):
        total, terms = body.results[position], []
        while readers[total] == 1 and (add := total.made_by(p.add)) and total in inner:
            total, addend = add.operands if add.operands[1] is not carry else add.operands[::-1]
            if addend is total or (term := as_term(addend)) is None:
                break
            terms.append(term)
        else:
            if total is carry and readers[carry] == 1 and terms and carry.dtype.itemsize >= 4:
                found[position] = terms[::-1]
    return found


def _sink_from(loop: Op, target: Target) -> list[Op]:
    """Returns the operations that must follow the loop."""
    (body,) = loop.regions
    sums = {at: terms for at, terms in _sums(body).items() if loop.operands[1 + at].made_by(p.unordered)}
    # Adding to a total that stays in registers or L1 costs little.
    large = (terms for at, terms in sums.items() if likely_bytes(body.params[at]) >= target.l1_bytes // 8)
    contractions = (term for terms in large for term in terms if isinstance(term.op.operator, p.Contraction))
    kept = dict.fromkeys(x for term in contractions for x in term.sources)
    # A bias's sum goes along if it needs nothing more.
    chosen = [at for at in sums if all(x in kept for term in sums[at] for x in term.sources)]
    if not chosen or _elements(kept) > _MAX_GROWTH * _already_kept(loop):
        return []
    with building(builder := Builder(after := Block())), builder.at(loop.location):
        stacks = {x: p.loop.stack(loop, x) for x in kept}
        initials = [loop.operands[1 + position] for position in chosen]

        def added(totals: list[Value], operand_of: Callable[[Value], Value]) -> list[Value]:
            totals = list(totals)
            for place, position in enumerate(chosen):
                for term in sums[position]:
                    totals[place] = p.add(totals[place], term.emit(operand_of))
            return totals

        def one_iteration(index: Value, totals: list[Value]) -> list[Value]:
            return added(totals, lambda x: p.gather(stacks[x], index))

        is_safe = p.scalar(True, bool_)
        for position, initial in zip(chosen, initials, strict=True):
            if initial.dtype.is_float:
                factors = ([p.cast(stacks[x], dtype=initial.dtype) for x in term.sources] for term in sums[position])
                bound = sum((sum_bound(each, each[0].type.size) for each in factors), sum_bound([initial], 1))
                is_safe = p.logical_and(cannot_overflow(bound, initial.dtype), is_safe)
        totals = p.branch(
            is_safe,
            lambda: added(initials, stacks.__getitem__),
            lambda: p.repeat(p.loop.trip_count(loop), initials, one_iteration),
        )
        for position, total in zip(chosen, totals, strict=True):
            final = loop.results[position]
            body.results[position] = body.params[position]
            loop.results[position] = Value(final.type)
            loop.results[position].op = loop
            builder.append(p.identity, [total], {}, [final])
    return after.ops
