"""Appends operations to blocks, with common subexpression elimination (CSE)."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from mscc.ir.location import Location
from mscc.ir.nodes import Attrs, Block, Op, Operator, Value
from mscc.ir.scopes import Root, Scope


class Builder:
    """Decides where new operations go.

    A staging builder only records. Eager execution evaluates and has no block to record in; the eager
    tape does both.
    """

    def __init__(self, block: Block | None, *, evaluates: bool = False) -> None:
        self.blocks = [] if block is None else [block]
        self.evaluates = evaluates
        self.location: Location | None = None
        # If set, locations get scopes, which lead out to this one.
        self.root: Root | None = None
        # If set, this emits the cleanups that must run before the program raises the given error.
        self.before_failure: Callable[[BaseException], None] | None = None

    @property
    def block(self) -> Block:
        return self.blocks[-1]

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Appends to a region of the current block for a while."""
        self.blocks.append(block)
        try:
            yield block
        finally:
            self.blocks.pop()

    @contextmanager
    def at(self, location: Location | None) -> Iterator[None]:
        outer, self.location = self.location, location
        try:
            yield
        finally:
            self.location = outer

    @property
    def scope(self) -> Scope | None:
        return self.root if self.location is None else self.location.scope

    def in_scope(self, location: Location) -> Location:
        """Returns another line, in the present scope."""
        return location if (scope := self.scope) is None else replace(location, scope=scope)

    def within(self, kind: Callable[..., Scope], *fields: Any) -> AbstractContextManager[None]:
        """Opens a scope of this kind for a while, if scopes are recorded."""
        if (scope := self.scope) is None:
            return nullcontext()
        return self.at(replace(self.location or Location.in_library(), scope=kind(scope, *fields)))

    def find_equal(self, key: Hashable) -> Op | None:
        for block in reversed(self.blocks):
            if key in block.expressions:
                return block.expressions[key]
        return None

    def append(
        self,
        operator: Operator,
        operands: Sequence[Value],
        attrs: Attrs,
        results: Sequence[Value],
        regions: Sequence[Block] = (),
    ) -> Op:
        op = Op(operator, tuple(operands), attrs, list(results), tuple(regions), self.location)
        if self.blocks:
            self.block.ops.append(op)
            for result in results:
                result.op = op
        return op


class _Current(threading.local):
    def __init__(self) -> None:
        self.builder = Builder(None, evaluates=True)


_current = _Current()


def current_builder() -> Builder:
    return _current.builder


@contextmanager
def building(builder: Builder) -> Iterator[Builder]:
    """Sends this thread's operations to `builder` for a while."""
    outer, _current.builder = _current.builder, builder
    try:
        yield builder
    finally:
        _current.builder = outer
