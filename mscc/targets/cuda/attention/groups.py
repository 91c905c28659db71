"""Gathers the sinks that can share one pass over the matrix, and orders the block so that they are neighbours."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mscc import primitives as p
from mscc.ir import Op, Value
from mscc.primitives.score_reductions import Softmax
from mscc.targets.cuda.attention.formulas import Formula
from mscc.targets.cuda.attention.scores import ScoreMatrix, Sink


class Group:
    """Takes the place of its sinks' operations. It reads what its formula does, and no member of the matrix."""

    def __init__(self, matrix: ScoreMatrix, sinks: Sequence[Sink], own_ops: set[Op]) -> None:
        self.matrix = matrix
        self.sinks = sinks
        self.formula = Formula(matrix, sinks, own_ops)
        self.results = [sink.op.result for sink in sinks]
        self.is_transposed = sinks[0].is_transposed
        self.rows, self.cols = matrix.sides(self.is_transposed)

    def uses(self) -> list[Value]:
        return self.formula.views.captures()

    @property
    def softmax(self) -> Softmax | None:
        kinds = (sink.softmax for sink in self.sinks if sink.softmax)
        return next(kinds, Softmax.PLAIN if self.sinks[0].is_maximum else None)


def grouped(matrix: ScoreMatrix, ops: Sequence[Op], fits: Callable[[Group], bool]) -> list[Op | Group] | None:
    """Returns the operations with groups for the sinks, unless some sink does not fit even by itself."""
    items, groups, own_ops = list[Op | Group](ops), list[Group](), set(ops)

    def join(earlier: Group, sink: Sink) -> bool:
        joint = Group(matrix, [*earlier.sinks, sink], own_ops)
        if not (fits(joint) and _bring_together(items, earlier, sink.op, joint)):
            return False
        groups[groups.index(earlier)] = joint
        return True

    for sink in [matrix.sinks[op] for op in ops if op in matrix.sinks]:
        running = matrix.in_softmax(sink)
        if running and any(join(group, running) for group in groups if running.maximum in group.sinks):
            continue
        if not sink.is_maximum and any(join(group, sink) for group in reversed(groups)):
            continue
        if not fits(alone := Group(matrix, [sink], own_ops)):
            return None
        items[items.index(sink.op)] = alone
        groups.append(alone)
    return items


def _bring_together(items: list[Op | Group], earlier: Group, op: Op, joint: Group) -> bool:
    """Delays a group, and what depends on it, until `op`. It fails if `op` is among those, or a check or an effect."""
    start, end = items.index(earlier), items.index(op)
    needed, made = set(joint.uses()), set(earlier.results)
    ahead, behind = list[Op | Group](), list[Op | Group]()
    for item in items[start + 1 : end]:
        if made.isdisjoint(item.uses()):
            ahead.append(item)
        elif _is_movable(item) and needed.isdisjoint(item.results):
            behind.append(item)
            made.update(item.results)
        else:
            return False
    if not made.isdisjoint(needed):
        return False
    items[start : end + 1] = [*ahead, joint, *behind]
    return True


def _is_movable(item: Op | Group) -> bool:
    return isinstance(item, Group) or (
        isinstance(item.operator, p.Primitive) and not (item.operator.may_fail or item.effectful)
    )
