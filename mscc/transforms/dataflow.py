"""Finds which values depend on which, seen through branches and loops."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence

from mscc import primitives as p
from mscc.ir import Block, Op, Value


def controls(op: Op) -> Sequence[Value]:
    """Returns the values that decide which of the operation's regions run, and how often."""
    if op.operator is p.loop:
        return [*op.operands[:2], op.regions[0].results[0]]
    return op.operands if op.operator is p.cond else ()


def flows(ops: Iterable[Op]) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """Yields pairs of (sources, targets), where every target's contents may depend on every source's."""
    for op in ops:
        for region in op.regions:
            yield from flows(region.ops)
        yield from flows_across(op)


def flows_across(op: Op) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """Yields the flows of one operation, without those of the operations in its regions."""
    if op.operator is p.cond:
        for result, *choices in zip(op.results, *(arm.results for arm in op.regions), strict=True):
            yield choices, [result]
    elif op.operator is p.loop:
        (body,) = op.regions
        carries = body.params[1:]
        for carry, initial, following, final in zip(
            carries, op.operands[2:], body.results[1:], op.results[1:], strict=False
        ):
            yield [initial, following], [carry]
            yield [carry], [final]
        for row, stack in zip(body.results[1 + len(carries) :], op.results[1 + len(carries) :], strict=True):
            yield [row], [stack]
    else:
        yield op.operands, op.results


def reach(start: Iterable[Value], edges: Iterable[tuple[Sequence[Value], Sequence[Value]]]) -> set[Value]:
    """Returns `start`, and everything that edges lead to from there."""
    leaving: dict[Value, list[Sequence[Value]]] = {}
    for sources, targets in edges:
        for source in sources:
            leaving.setdefault(source, []).append(targets)
    reached = set(start)
    pending = list(reached)
    while pending:
        for targets in leaving.get(pending.pop(), ()):
            fresh = [target for target in targets if target not in reached]
            reached.update(fresh)
            pending += fresh
    return reached


def depending_on_data(block: Block, data: Iterable[Value]) -> set[Value]:
    """Returns the values that depend on `data`, through control dependences too."""
    decided = ((controls(op), [*op.results, *op.regions[0].params[1:]]) for op in block.walk() if op.regions)
    return reach(data, [*flows(block.ops), *decided])


def differentiable(ops: Iterable[Op], variables: Iterable[Value], outputs: Iterable[Value]) -> set[Value]:
    """Returns the values on a path from `variables` to `outputs` along which a derivative passes.

    None passes from a float to an integer. An integer variable is treated as if it were real, as MindSpore does.
    """
    edges: list[tuple[Sequence[Value], Sequence[Value]]] = []
    for sources, targets in flows(ops):
        op = targets[0].op if targets else None
        if op is not None and isinstance(op.operator, p.Primitive):
            sources = op.operator.differentiable_operands(op)
        edges.append(([x for x in sources if not x.dtype.is_bool], [x for x in targets if x.dtype.is_inexact]))
        edges.append(([x for x in sources if x.dtype.is_integer], [x for x in targets if x.dtype.is_integer]))
    return reach(variables, edges) & reach(outputs, ((targets, sources) for sources, targets in edges))


def repeated_values(ops: Iterable[Op], variables: Container[Value], wanted: Container[Value]) -> dict[Value, Value]:
    """Maps each `wanted` result to an earlier one that is the same function of `variables`, if there is one.

    Each derivative of a function marks variables of its own, so the builder's CSE could not merge them.
    """
    original: dict[Value, Value] = {}
    first: dict[Hashable, Value] = {}
    first_wanted: dict[Hashable, Value] = {}
    repeats = {}
    for op in ops:
        if not isinstance(op.operator, p.Primitive) or op.result in variables:
            continue
        operands = tuple(original.get(x, x) for x in op.operands)
        if op.operator is p.identity:
            original[op.result] = operands[0]
        elif op.operator.shareable:
            key = (op.operator, operands, op.location and op.location.device, *sorted(op.attrs.items()))
            original[op.result] = first.setdefault(key, op.result)
            if op.result in wanted and (earlier := first_wanted.setdefault(key, op.result)) is not op.result:
                repeats[op.result] = earlier
    return repeats


def chosen(values: Sequence[Value], kept: Sequence[bool]) -> list[Value]:
    """Returns the values whose flag is set. There must be one flag for each."""
    return [value for value, keep in zip(values, kept, strict=True) if keep]
