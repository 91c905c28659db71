"""A scope records what an open call of a Cell has written, and the finished calls that a gradient may still follow.

`functional/forward_pass.py` says what this is for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from mscc.ir import Value

if TYPE_CHECKING:
    from mscc.tensors.tensor import Tensor
    from mscc.tensors.trace import Trace


class CallScope:
    """This is the inside of a call of a Cell, of a differentiated function, or of a trace."""

    def __init__(self, trace: Trace, outer: CallScope | None, *, is_cell: bool = False) -> None:
        self.trace = trace
        # What is staged has not happened, and what runs while staging is no part of the program.
        is_apart = outer is None or (outer.trace is not trace and (trace.is_staging or outer.trace.is_staging))
        self.outer = None if is_apart else outer
        self.is_cell = is_cell
        # The function, if this is the inside of one that is being differentiated.
        self.differentiated: object = None
        # Each Parameter that a Cell's call has written, with its contents before that. None if it cannot be undone.
        self.journal: dict[int, tuple[Tensor, Value]] | None = {} if is_cell else None
        # The `ForwardPass` records of `functional/`, a layer above this one.
        self.finished: list[Any] = []

    def outward(self) -> Iterator[CallScope]:
        scope: CallScope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer

    def before_write(self, parameter: Tensor, contents: Callable[[], Value]) -> None:
        key, before = id(parameter), None
        for scope in self.outward():
            for finished in scope.finished:
                finished.written_since.add(key)
            if scope.journal is not None and key not in scope.journal:
                before = before or contents()
                scope.journal[key] = parameter, before

    def drop_journals(self) -> None:
        """Note that the open calls are no forward passes."""
        for scope in self.outward():
            scope.journal = None

    def forbid_repeats(self) -> None:
        """Forget the untaped passes, since a generator was given a new state that a repeated pass would ignore."""
        for scope in self.outward():
            scope.finished[:] = [each for each in scope.finished if each.tape is not None]
