"""Grows a group: the operations that can follow one cut of a matmul or of a loop, through their index maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mscc import primitives as p
from mscc.ir import Block, Dim, Op, Value
from mscc.ir.nodes import values_in
from mscc.ir.ranges import common_divisor, likely
from mscc.machine.cost import FEW_ROWS, likely_bytes, likely_trip_count
from mscc.machine.target import Target
from mscc.passes.rematerialize import inflating_formula
from mscc.passes.tiling.chunks import cut_along, cuts_of, extents_of

# A group has ended once this many operations in a row have had to wait for it.
_MAX_GAP = 48


@dataclass
class Group:
    target: Target
    # The group stops before an operation that would leave fewer units than this.
    least_units: int = 2
    # Every tile reads all of a matmul's shared operand, or writes a whole partial result. Only tall tiles repay one
    # that leaves the cache.
    may_share_large: bool = False
    # Every axis that is cut is a multiple of this, and tiles begin at whole units. It is 0 at first.
    units: Dim = 0
    # The axis along which each value that is made inside is cut.
    axes: dict[Value, int] = field(default_factory=dict)
    cuts: dict[Op, p.Cut] = field(default_factory=dict)
    # Each primitive that a tile runs, those in loops too, and how many times.
    work: list[tuple[Op, int]] = field(default_factory=list)
    # The operations that were looked at, by where they will stand.
    ahead: list[Op] = field(default_factory=list)
    inside: list[Op] = field(default_factory=list)
    after: list[Op] = field(default_factory=list)
    met_large: bool = False

    def grow(self, ops: Sequence[Op], seed: p.Cut | int) -> Group:
        """Starts from the first operation: a matmul with a Cut, or a loop with the axis of its carries."""
        unready: set[Value] = set()
        made: set[Value] = set()
        gap, has_check = 0, False
        for op in ops:
            uses = list(op.uses())
            is_seed, is_touched = op is ops[0], not made.isdisjoint(uses)
            if not (is_seed or is_touched or (has_check and op.effectful)) and unready.isdisjoint(uses):
                self.ahead.append(op)
                continue
            if op.effectful:
                break  # What follows it may rely on a check that it makes, and it may not overtake one.
            has_check = has_check or any(x.operator.may_fail or "callee" in x.attrs for x in Block(ops=[op]).walk())
            has_outer_sizes = made.isdisjoint(values_in(tuple(x.shape for x in op.results)))
            if unready.isdisjoint(uses) and has_outer_sizes and self._take(op, seed if is_seed else None):
                self.inside.append(op)
                made.update(op.results)
                gap = 0
                unready.update(x for x in op.results if x not in self.axes and op.operator is not p.loop)
            elif is_seed or (gap := gap + 1) > _MAX_GAP:
                break
            else:
                self.after.append(op)
                unready.update(op.results)
        return self

    def _take(self, op: Op, seed: p.Cut | int | None = None, repeats: int = 1, *, may_reduce: bool = True) -> bool:
        if op.operator is p.loop:
            return any(self._take_loop(op, axis, repeats) for axis in ([seed] if isinstance(seed, int) else (0, 1)))
        for cut in cuts_of(op):
            pairs = list(zip(op.operands, cut.operands, strict=True))
            if seed not in (None, cut) or any(self.axes.get(x, axis) != axis for x, axis in pairs):
                continue
            if (cut.result is None and not may_reduce) or self._shares_too_much(op, cut):
                continue
            outer = [self._source_extents(x, axis) for x, axis in pairs if axis is not None and x not in self.axes]
            if self._divide_by([*extents_of(op, cut), *(extent for each in outer for extent in each)]):
                if cut.result is not None:
                    self.axes[op.result] = cut.result
                self.cuts[op] = cut
                self.work.append((op, repeats))
                return True
        return False

    def _divide_by(self, extents: list[Dim]) -> bool:
        units = self.units or extents[0]
        for extent in extents:
            units = units if extent == units else common_divisor(units, extent)
        if isinstance(units, int) and units < self.least_units:
            return False
        self.units = units
        return True

    def _source_extents(self, x: Value, axis: int | None) -> list[Dim]:
        """A tile must be able to cut through the views that make a large tensor of a small one, as im2col does."""
        op = x.op
        if op is None or axis is None or not isinstance(op.operator, p.View) or not inflating_formula(x, self.target):
            return []
        cut = cut_along(op, axis)
        return [1] if cut is None else [*extents_of(op, cut), *self._source_extents(op.operands[0], cut.operands[0])]

    def _shares_too_much(self, op: Op, cut: p.Cut) -> bool:
        if not isinstance(op.operator, p.Matmul):
            return False
        limit, right = self.target.l2_bytes // 2, op.operands[1]
        is_large = likely(right.type.size) * op.result.dtype.itemsize > limit
        is_thin = (
            cut.result is not None and likely(op.result.shape[-2]) <= FEW_ROWS and likely_bytes(op.result) <= limit
        )
        if cut.operands[1] is not None and right.rank == 2 and is_large and (is_thin or _is_given(right)):
            return True  # The GEMM's own threads do better with the columns of a large weight.
        pairs = zip((*op.operands, op.result), (*cut.operands, cut.result), strict=True)
        is_large = any(axis is None and likely_bytes(x) > limit for x, axis in pairs)
        self.met_large |= is_large
        return is_large and not self.may_share_large

    def _take_loop(self, op: Op, axis: int, repeats: int) -> bool:
        """Each tile runs the whole loop, so how often it runs must not depend on what is cut."""
        (body,), end = op.regions, len(op.regions[0].params)
        inner = {*op.results, *body.params, *(result for each in body.ops for result in each.results)}
        if not inner.isdisjoint(values_in(tuple(x.shape for x in inner))):
            return False
        trial, carries = replace(self, axes=dict(self.axes), cuts={}, work=[]), body.params[1:]
        cut = [x for x in carries if x.rank > axis and trial._divide_by([x.shape[axis]])]
        trial.axes |= dict.fromkeys(cut, axis)
        repeats *= likely_trip_count(op)
        for each in body.ops:
            if any(value in trial.axes for value in each.uses()):
                if not trial._take(each, None, repeats, may_reduce=False):
                    return False
            elif not isinstance(each.operator, p.Primitive):
                return False
            elif not (each.operator is p.gather and each.operands[1].rank == 0):
                trial.work.append((each, repeats))
        wanted = [None, *map(trial.axes.get, carries)]
        given = [
            (op.operands[0], None),
            *zip(op.operands[1:], wanted, strict=True),
            *zip(body.results, wanted, strict=False),
        ]
        if not cut or any(trial.axes.get(x, own) != own for x, own in given):
            return False
        trial.axes |= {final: axis for final, carry in zip(op.results[1:], carries, strict=False) if carry in cut}
        rows = zip(op.results[end:], body.results[end:], strict=True)
        trial.axes |= {stack: trial.axes[row] + 1 for stack, row in rows if row in trial.axes}
        self.units, self.axes = trial.units, trial.axes
        self.cuts |= trial.cuts
        self.work += trial.work
        return True


def _is_given(x: Value) -> bool:
    if x.op is None or isinstance(x.op.operator, p.Decode):
        return True
    is_unpadding = x.op.operator is p.strided_slice and x.op.operands[0].op is not None
    return (is_unpadding or x.op.operator in (p.permute, p.reshape)) and _is_given(x.op.operands[0])
