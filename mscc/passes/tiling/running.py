"""Running reductions: a large result of a matmul that only reductions read is made and used one chunk at a time.

    s = q @ k; e = exp(s - max(s))        for each chunk of the keys:  s = q @ k[chunk]; top' = max(top, max(s))
    (e / sum(e)) @ v                          e = exp(s - top'); total = total * exp(top - top') + sum(e)
                                              out = out * exp(top - top') + e @ v[chunk]
                                          out / total

A reduction of values that need no other reduction simply carries its total. Two identities let the rest start before
what they need is complete: `exp(x - max(x))` is `exp(x - top) * exp(top - max(x))` for the running maximum `top`, and a
factor of that which is the same all along the axis can be applied after a sum. Both hold in floats only because these
terms lie between 0 and 1, and the largest is 1. So attention never stores its scores, nor does
`logsumexp` over a vocabulary, or a kernel density.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Builder, Dim, Entry, Op, TensorType, Value, building, current_builder
from mscc.ir.dtypes import HALVES, float32, float64
from mscc.ir.ranges import likely, upper_bound
from mscc.machine.cost import likely_bytes
from mscc.machine.target import Target
from mscc.passes.tiling.chunks import Chunker, chunk_size, cut_along, cuts_of, extents_of
from mscc.primitives.term import Term

_REACH = 200


@dataclass
class _Chain:
    """The operations from a matmul to the reductions in which its result ends."""

    seed: Op
    # The axis along which each value is cut, and the cut of each operation, in order.
    axes: dict[Value, int] = field(default_factory=dict)
    cuts: dict[Op, p.Cut] = field(default_factory=dict)
    # The results of the reductions, and all that follows from them.
    late: set[Value] = field(default_factory=set)
    # For each value that is computed before its factors are known: the subtraction of a maximum that it comes from.
    provisional: dict[Value, Op] = field(default_factory=dict)
    # The operations that do not depend on the chain.
    ahead: list[Op] = field(default_factory=list)

    def grow(self, ops: Sequence[Op], seed: p.Cut, unread: dict[Value, int]) -> int | None:
        """Returns how many operations it takes until no cut value is needed any more, if they can all be taken."""
        waiting = 0
        for count, op in enumerate(ops, 1):
            uses = set(op.uses())
            touched = uses & self.axes.keys()
            if op.effectful or (touched and not uses.isdisjoint(self.late.difference(op.operands))):
                return None
            if op is self.seed or touched:
                if not any(self._take(op, cut) for cut in ([seed] if op is self.seed else cuts_of(op))):
                    return None
                waiting += (unread[op.result] if op.result in self.axes else 0) - len(touched)
                if not waiting:
                    return count
            elif uses.isdisjoint(self.late):
                self.ahead.append(op)
            else:
                self.late.update(op.results)
        return None

    def _take(self, op: Op, cut: p.Cut) -> bool:
        pairs = list(zip(op.operands, cut.operands, strict=True))
        if any(self.axes.get(x, axis) != axis for x, axis in pairs):
            return False
        if len({*extents_of(op, cut), *(x.shape[self.axes[x]] for x in self.seed.results if x in self.axes)}) > 1:
            return False
        if any(x in self.late and not _is_constant_along(x, axis) for x, axis in pairs) or not self._is_linear(op):
            return False
        self.cuts[op] = cut
        if cut.result is None:
            self.late.add(op.result)
        else:
            self.axes[op.result] = cut.result
        return True

    def _is_linear(self, op: Op) -> bool:
        """Tells whether the factors that an operation's operands still lack can be applied to its result instead."""
        operator, operands = op.operator, op.operands
        late = [at for at, x in enumerate(operands) if x in self.late]
        early = [at for at, x in enumerate(operands) if x in self.provisional]
        if not late and not early:
            return True
        if (
            op.result.dtype not in (float32, float64)
            or len(early) > 1
            or any(x.dtype in HALVES for x in operands if x in self.axes)
        ):
            return False
        source = self.provisional[operands[early[0]]] if early else op
        if not early:
            is_linear = operator is p.subtract and late == [1] and _is_maximum_of(operands[0], operands[1])
        elif source.result in operands:
            is_linear = operator is p.exp
        elif operator is p.divide:
            is_linear = early == [0]
        elif operator is p.reduce_sum:
            is_linear = op.attrs["axes"] == (self.axes[operands[0]],)
        elif operator is p.matmul:
            is_linear = not late and self.axes[operands[early[0]]] == op.result.rank - 1 - early[0]
        else:
            is_linear = operator in (p.multiply, p.reshape, p.permute)
        if is_linear:
            self.provisional[op.result] = source
        return is_linear


def _is_maximum_of(x: Value, shift: Value) -> bool:
    """Tells whether `shift` is the maximum of `x`, perhaps with a constant in the place of an infinite one."""
    if op := shift.made_by(p.broadcast) or shift.made_by(p.reshape):
        return _is_maximum_of(x, op.operands[0])
    if (op := shift.made_by(p.select)) and (test := op.operands[0].made_by(p.less)):
        size = test.operands[0].made_by(p.absolute)
        is_finite = size and size.operands[0] is op.operands[1] and p.uniform_value(test.operands[1]) == np.inf
        return bool(is_finite) and _is_maximum_of(x, op.operands[1])
    return (op := shift.made_by(p.reduce_max)) is not None and op.operands[0] is x


def _is_constant_along(x: Value, axis: int | None) -> bool:
    return axis is not None and (op := x.made_by(p.broadcast)) is not None and op.operands[0].shape[axis] == 1


def add_running_reductions(unit: Entry, target: Target) -> bool:
    changed = False
    for block in unit.function.body.blocks():
        for seed in [op for op in block.ops if op.operator is p.matmul]:
            if seed in block.ops and seed.operator is p.matmul and _is_too_large(seed.result, target):
                changed |= reduce_in_chunks(block, seed, target)
    return changed


def reduce_in_chunks(block: Block, seed: Op, target: Target) -> bool:
    """Rewrites the chain from one matmul, if it ends in reductions. A chunk takes half of the target's L2."""
    cuts = (cut_along(seed, seed.result.rank - back) for back in (1, 2))  # The columns, or else the rows.
    return any(cut and _try_chunks(block, seed, cut, target) for cut in cuts)


def _is_too_large(x: Value, target: Target) -> bool:
    """It is so for any last axis whose length has no bound."""
    has_open_rows = upper_bound(x.shape[-1]) is None and likely(x.shape[-2]) >= target.gemm_block[1] // 2
    return has_open_rows or likely_bytes(x) > 2 * target.l2_bytes


def _cuts_narrow_rows(chain: _Chain) -> bool:
    """A GEMM decodes only whole rows, so a narrow weight that is cut along its depth would be decoded to memory."""
    sums = (op for op, cut in chain.cuts.items() if op.operator is p.matmul and cut.result is None)
    return any(_is_narrow(x, op.result) for op in sums for x in op.operands if x not in chain.axes)


def _is_narrow(x: Value, result: Value) -> bool:
    if x.op is None:
        return x.rank == 2 and x.type.is_static and x.dtype.itemsize < result.dtype.itemsize
    if isinstance(x.op.operator, p.View) or x.op.operator is p.cast:
        return _is_narrow(x.op.operands[0], result)
    return isinstance(x.op.operator, p.Decode)


def _try_chunks(block: Block, seed: Op, cut: p.Cut, target: Target) -> bool:
    first, chain = block.ops.index(seed), _Chain(seed)
    count = chain.grow(block.ops[first : first + _REACH], cut, block.readers())
    if count is None or cut.result is None or _cuts_narrow_rows(chain):
        return False
    length, shape = seed.result.shape[cut.result], likely(seed.result.shape)
    slice_bytes = int(np.prod(shape)) // shape[cut.result] * seed.result.dtype.itemsize
    most = max(1 << (target.l2_bytes // 2 // slice_bytes).bit_length() >> 1, target.gemm_block[1])
    if (upper_bound(length) or 2 * most) < 2 * most:
        return False
    loop, after, ahead = _RunningLoop(chain, length, target), Block(), set(chain.ahead)
    before = loop.emit(most)
    with building(builder := Builder(after)):
        for op in block.ops[first : first + count]:
            with builder.at(op.location):
                if op in chain.cuts:
                    loop.finish(op)
                elif op not in ahead:
                    after.ops.append(op)
    block.ops[first : first + count] = [*chain.ahead, *before, *after.ops]
    return True


class _RunningLoop(Chunker):
    def __init__(self, chain: _Chain, length: Dim, target: Target) -> None:
        super().__init__(length, target)
        self._chain = chain
        self._sums = [op for op, cut in chain.cuts.items() if cut.result is None]
        self._shifts = [op for op in chain.cuts if chain.provisional.get(op.result) is op]
        # The final totals, and the final maximum for each subtraction.
        self._finals: dict[Op, Value] = {}
        # For each provisional value: what it lacks, with one element along the cut axis. In the loop, that is the
        # factor for the totals so far; afterwards, the factor that makes them true.
        self._factors: dict[Value, Value] = {}
        # A sum whose divisor comes later is scaled down by its number of terms meanwhile, so that it cannot overflow.
        self._guarded: set[Value] = set()

    def _term_count(self, like: Value) -> Value:
        count = p.maximum(p.dim_value(self.units), p.dim_value(1))
        return p.broadcast_to(p.cast(count, dtype=like.dtype), like.shape)

    def emit(self, most: int) -> list[Op]:
        chain, carried = self._chain, [*self._shifts, *self._sums]

        def step(index: Value, totals: list[Value]) -> list[Value]:
            self.start, self.size = index.dim * most, chunk_size(self.units, most, index.dim)
            own = dict(zip(carried, totals, strict=True))
            for op, cut in chain.cuts.items():
                with current_builder().at(op.location):
                    self._run(op, cut, own)
            return list(own.values())

        with building(builder := Builder(block := Block())), builder.at(chain.seed.location):
            initials = [p.full(self._one_wide(op.result), -np.inf) for op in self._shifts]
            initials += [p.full(op.result.type, _reduction(op).start(op.result.dtype)) for op in self._sums]
            self._finals = dict(zip(carried, p.repeat(p.ceil_quotient(self.units, most), initials, step), strict=True))
        self._factors, self.size = {}, 1
        return block.ops

    def _one_wide(self, x: Value) -> TensorType:
        return x.type.with_shape(1 if axis == self._chain.axes[x] else size for axis, size in enumerate(x.shape))

    def _run(self, op: Op, cut: p.Cut, totals: dict[Op, Value]) -> None:
        late = next((x for x in op.operands if x in self._chain.late), None)
        if late is None:
            result = self.apply(op, cut, self.operands(op, cut))
        else:
            (source,) = (x for x in op.operands if x is not late)
            result = self.chunks[source]
        if op in self._shifts:
            assert cut.result is not None
            old = totals[op]
            totals[op] = p.maximum(old, p.reshape(p.reduce_max(result, axes=(cut.result,)), shape=old.shape))
            self._factors[op.result] = p.exp(p.subtract(_finite(old), _finite(totals[op])))
            result = p.subtract(result, p.broadcast(_finite(totals[op]), shape=result.shape))
        else:
            self._pass_factor(op, cut)
            if self._guarded.isdisjoint(op.operands) and late is not None:
                result = p.multiply(result, p.divide(p.full(result.type, 1), self._term_count(result)))
            if late is not None or not self._guarded.isdisjoint(op.operands):
                self._guarded.add(op.result)
        if cut.result is None:
            totals[op] = _reduction(op).combine(self._with_factor(totals[op], op.result), result)
        else:
            self.chunks[op.result] = result

    def _pass_factor(self, op: Op, cut: p.Cut) -> None:
        """Gives a result the factor of its operand, in its own shape."""
        factor = next((self._factors[x] for x in op.operands if x in self._factors), None)
        if factor is not None and op.operator is p.permute:
            factor = p.permute(factor, **op.attrs)
        elif factor is not None and op.operator in (p.reshape, p.reduce_sum):
            factor = p.reshape(factor, shape=op.result.shape if cut.result is None else self._one_wide(op.result).shape)
        if factor is not None:
            self._factors[op.result] = factor

    def _with_factor(self, total: Value, like: Value) -> Value:
        factor = self._factors.get(like)
        return total if factor is None else p.multiply(total, p.broadcast(factor, shape=total.shape))

    def finish(self, op: Op) -> None:
        """Emits what remains of an operation after the loop: its part in a factor, or its total."""
        self._pass_factor(op, cut := self._chain.cuts[op])
        late = next((x.op for x in op.operands if x in self._chain.late), None)
        if late is not None:
            assert isinstance(op.operator, p.Elementwise)
            type = self._one_wide(op.result)
            given = p.broadcast(late.operands[0], shape=type.shape)
            if op in self._shifts:
                self._factors[op.result] = p.exp(p.subtract(_finite(self._finals[op]), given))
            else:
                self._factors[op.result] = op.operator(self._factors.get(op.result) or p.full(type, 1), given)
        if cut.result is None:
            total = self._with_factor(self._finals[op], op.result)
            total = p.multiply(total, self._term_count(total)) if op.result in self._guarded else total
            current_builder().append(p.identity, [total], {}, [op.result])


def _reduction(op: Op) -> p.Reduction:
    assert isinstance(op.operator, p.Primitive)
    return op.operator.reduction


def _finite(x: Value) -> Value:
    """Clamps a running maximum, so that a chunk that is all masked gives zeros, and an infinity stays one."""
    largest = float(np.finfo(x.dtype.numpy).max)
    return Term(x).apply(p.maximum, -largest).apply(p.minimum, largest).value
