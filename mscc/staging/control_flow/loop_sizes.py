"""This module deals with the sizes that a loop's body computes, and which may therefore differ among its iterations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mscc import primitives as p
from mscc.ir import Block, Dim, Shape, Value
from mscc.ir.nodes import values_in
from mscc.staging.errors import UNLIKE_ITEMS, Refusal, places_of
from mscc.staging.objects.patterns import Dynamic
from mscc.staging.objects.slots import ContentsSlot, Slot
from mscc.staging.objects.stand_ins import Rows
from mscc.staging.state.regions import Region
from mscc.staging.state.stage import Stage
from mscc.staging.values.lists import appended_to
from mscc.staging.values.packing import note_copied
from mscc.tensors.ndarrays import StagedArray, as_array
from mscc.tensors.shapes import larger, require_equal
from mscc.tensors.tensor import Tensor, wrap
from mscc.transforms import Rewriter


def hides_known_sizes(body: Block, initials: Sequence[Value], *, enters_loops: bool) -> bool:
    """Return whether the body has a run-time size that would be a constant if its loop were unrolled."""
    index, *carries = body.params
    ends = dict(zip(carries, body.results[1:], strict=False))
    seeds = {index, *(carry for carry, start in zip(carries, initials, strict=True) if start.data is not None)}
    while True:
        known, shaped = set(seeds), list(body.params)
        _spread(body, known, shaped, enters_loops)
        # A size that is known for the first iteration alone may be a 1 that broadcasts there.
        lost = {x for x in seeds - {index} if x.type != p.INDEX and ends[x] not in known and ends[x].data is None}
        if not lost:
            return any(size in known for value in shaped for size in values_in(value.shape))
        seeds -= lost


def _spread(block: Block, known: set[Value], shaped: list[Value], enters_loops: bool) -> None:
    """Add to `known` what follows from it and from constants, and to `shaped` the values whose shapes matter."""
    for op in block.ops:
        is_known = [each in known or each.data is not None for each in op.operands]
        if all(is_known):
            known.update(op.results)
        if op.operator is not p.loop:
            shaped += op.results
        elif enters_loops:
            (inner,) = op.regions
            if all(is_known[:2]):
                known.add(inner.params[0])
            _spread(inner, known, shaped, enters_loops)


class RowShapes:
    """This gives the items that a loop appends to a list the shape of the first, and checks that at run time."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._shapes: dict[Slot, Shape] = {}

    def _grown_lists(self, region: Region) -> dict[Slot, tuple[Any, ...]]:
        return {
            slot: new
            for slot, new in region.changed().items()
            if isinstance(slot, ContentsSlot) and isinstance(slot.holder, list) and isinstance(new, tuple) and new
        }

    def first_shapes(self, region: Region) -> dict[Slot, Shape]:
        """Return the shape of the first item of each list that the body appends arrays to."""
        grown = self._grown_lists(region).items()
        shapes = {slot: _shape_of(new[0]) for slot, new in grown if appended_to(region.changes[slot], new)}
        return {slot: shape for slot, shape in shapes.items() if shape}

    def hoist(self, shapes: dict[Slot, Shape], region: Region, iterates: Value) -> None:
        """Compute these shapes ahead of the loop. `region` holds its first iteration, which has no carries."""
        for slot, shape in shapes.items():
            inner = {size for size in values_in(shape) if size.serial >= region.first_serial}
            ops = region.block.ops
            ops = ops[: max((at + 1 for at, op in enumerate(ops) if not inner.isdisjoint(op.results)), default=0)]
            # The checks are copied too, since they keep reads in bounds. Any other effect must not happen twice.
            if not any(op.operator.effectful and op.operator is not p.fail for op in Block(ops=ops).walk()):
                first = Block(region.block.params, ops)
                self._shapes[slot] = tuple(
                    size if inner.isdisjoint(values_in(size)) else _at_first_iteration(size, first, iterates)
                    for size in shape
                )

    def fit(self, region: Region) -> None:
        for slot, new in self._grown_lists(region).items():
            if slot in self._shapes:
                fitted = tuple(self._fitted(item, self._shapes[slot]) for item in new)
                if not slot.is_unchanged(new, fitted):
                    self._stage.store(slot, fitted)
                    self._stage.rolling.unstacked[id(slot.holder)] = slot.holder, self._stage.builder.location

    def _fitted(self, item: Any, shape: Shape) -> Any:
        own = _shape_of(item)
        if own is None or own == shape or len(own) != len(shape):
            return item
        message = ("the items of a list that is stacked must have one shape, but have ", shape, " and ", own)
        for size, wanted in zip(own, shape, strict=True):
            # Where there are no rows, their sizes mean nothing.
            count = item.count if isinstance(item, Rows) else 1
            require_equal(size * count, wanted * count, *message)
        if isinstance(item, Rows):
            assert isinstance(item.pattern, Dynamic)
            column = p.reshape(item.columns[0], shape=(item.count, *shape))
            return replace(item, pattern=replace(item.pattern, shape=shape), columns=[column])
        note_copied(self._stage, item)
        return (as_array if isinstance(item, StagedArray) else wrap)(p.reshape(self._stage.read(item), shape=shape))


def require_stacked(stage: Stage) -> None:
    """Refuse a list whose items were checked to have one shape, if Python would have let them differ."""
    for _, location in stage.rolling.unstacked.values():
        refusal = Refusal(UNLIKE_ITEMS)
        places_of(refusal).extend([location] if location else [])
        raise refusal


def _shape_of(item: Any) -> Shape | None:
    if isinstance(item, Rows):
        return item.columns[0].shape[1:] if isinstance(item.pattern, Dynamic) else None
    return item._type.shape if isinstance(item, Tensor) else None


def _at_first_iteration(size: Dim, body: Block, iterates: Value) -> Dim:
    def computed() -> list[Value]:
        rewriter = Rewriter()
        rewriter.bind(body.params, [p.dim_value(0)])
        rewriter.ops(body.ops)
        return [p.dim_value(rewriter.dims(size))]

    return larger(p.as_dim(p.branch(iterates, computed, lambda: [p.dim_value(0)])[0]), 0)
