"""Says how a primitive maps indices. Tiling, layout, split reductions and cost derive from this one rule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Labels: TypeAlias = tuple[int, ...]


class Cut(NamedTuple):
    """Describes a way to compute an operation in parts, each on a chunk of one loop."""

    # This is the axis that is cut in each operand, or None where every part needs all of that operand.
    operands: tuple[int | None, ...]
    # This is the axis that is cut in the result, or None if the parts' results combine by the primitive's `reduction`.
    result: int | None


@dataclass(frozen=True)
class IndexMap:
    """Labels each axis with the loop that walks it, as einsum does: a matmul is `(0, 2), (2, 1) -> (0, 1)`.

    Axes with one label advance together. Their sizes differ only across a reshape, where equal fractions of them hold
    the same elements, and along a `whole` label.
    """

    operands: tuple[Labels, ...]
    result: Labels
    # The result does not have these loops, because it reduces over them.
    reduced: Labels = ()
    # These loops cannot be cut, because an element depends on others along them, or on its position.
    whole: Labels = ()

    @staticmethod
    def aligned(rank: int, count: int, whole: Labels = ()) -> IndexMap:
        """Returns the map of `count` operands whose axes correspond to the result's."""
        return IndexMap((tuple(range(rank)),) * count, tuple(range(rank)), whole=whole)

    def cuts(self) -> Iterator[Cut]:
        for label in (*self.result, *self.reduced):
            if label not in self.whole:
                *operands, result = (
                    own.index(label) if label in own else None for own in (*self.operands, self.result)
                )
                yield Cut(tuple(operands), result)
