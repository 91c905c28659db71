"""A tensor's traits are what its origin says about it, beyond its contents. A view inherits those of its source."""

from __future__ import annotations

from typing import NamedTuple

REPEATS = (
    "this tensor comes from `broadcast_to` or `expand`, so several of its elements are one, and it cannot be written; "
    "write to a `.copy()` of it, or to the tensor that was broadcast"
)
DETACHED = (
    "this tensor may be a view of another, but compiled code made only a copy of it, so it cannot be written; "
    "write to a `.copy()` of it, or to the whole tensor"
)


class Traits(NamedTuple):
    """None means that only the compiled program will know."""

    # Whether MindSpore would hold it with an offset or strides of its own, so that `contiguous` copies it.
    is_strided: bool | None = False
    # Whether it is a Parameter or a view of one.
    is_weight: bool | None = False
    # Whether it may come from a broadcast that repeats elements.
    repeats: bool = False
    # Whether it may be a view in eager code, while here no write could reach its source.
    is_detached: bool = False

    def merged(self, other: Traits) -> Traits:
        """Return the traits of a tensor that is one of two."""
        return Traits(
            self.is_strided if self.is_strided == other.is_strided else None,
            self.is_weight if self.is_weight == other.is_weight else None,
            self.repeats or other.repeats,
            self.is_detached or other.is_detached,
        )

    def of_part(self, is_strided: bool | None) -> Traits:
        """Return the traits of a view whose last step is strided or not."""
        return self if is_strided is False or self.is_strided else self._replace(is_strided=is_strided)

    def without_limits(self) -> Traits:
        """Return those that do not forbid a write."""
        return Traits(self.is_strided, self.is_weight)

    def require_writable(self) -> None:
        if self.repeats or self.is_detached:
            raise RuntimeError(REPEATS if self.repeats else DETACHED)


PLAIN = Traits()
WEIGHT = Traits(is_weight=True)
