"""Inlining a recursion under a run-time condition would never end, so the function becomes one that calls itself.

Like a loop's body, it is staged again and again, until its arguments, its result, the state that it changes and
the outer values that it reads have all stopped widening. The first round learns from the arms that do not recurse.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mscc import primitives as p
from mscc.ir import Block, Builder, Function, Value, building
from mscc.ir.nodes import values_in
from mscc.staging.errors import NeverReturns, Refusal
from mscc.staging.objects.patterns import Absent, Dynamic, Either, Fixed, Nested, Pattern, merge
from mscc.staging.objects.slots import Slot
from mscc.staging.objects.stand_ins import IRRELEVANT
from mscc.staging.state.regions import Region
from mscc.staging.state.stage import Stage
from mscc.staging.values.describer import Describer
from mscc.staging.values.packing import note_copied, pack, placeholders, unpack
from mscc.transforms import Rewriter

_MAX_ROUNDS = 16


def _without_aliases(pattern: Pattern) -> Pattern:
    """Drop the aliases. Tensors are passed by value, so one that may have other names cannot be written."""
    if isinstance(pattern, Dynamic):
        return replace(
            pattern, aliases=(), sources=(), is_copy=pattern.is_copy or bool(pattern.aliases or pattern.sources)
        )
    if isinstance(pattern, Nested):
        return Nested(pattern.kind, pattern.keys, tuple(map(_without_aliases, pattern.items)))
    return Either(tuple(map(_without_aliases, pattern.options))) if isinstance(pattern, Either) else pattern


class Recursion:
    def __init__(self, stage: Stage, name: str, run: Callable[[tuple[Any, ...]], Any]) -> None:
        self._stage = stage
        self._run = run
        self._function = Function(name)
        self._scope = Region(0)
        self._first: tuple[Any, ...] = ()
        self._arguments: Pattern = Absent()
        self._result: Pattern = Absent()
        self._state: dict[Slot, Pattern] = {}
        self._captures: list[Value] = []
        self._is_effectful = False
        self._is_being_built = True

    def _describer(self) -> Describer:
        return Describer(self._stage, self._scope, is_loop=True)

    def _widened(self, pattern: Pattern, thing: Any) -> Pattern:
        return _without_aliases(merge(pattern, self._describer()(thing), is_loop=True))

    def _signature(self) -> tuple[Any, ...]:
        return self._arguments, self._result, dict(self._state), self._captures, self._is_effectful

    def build(self, arguments: tuple[Any, ...]) -> None:
        self._first = arguments
        self._arguments = self._widened(Absent(), arguments)
        for _ in range(_MAX_ROUNDS):
            before = self._signature()
            block = self._try_body()
            if self._signature() == before:
                if isinstance(self._result, Absent) and not self._stage.callbacks.has_traps:
                    raise RecursionError(f"`{self._function.name}` calls itself on every path")
                self._close_over(block)
                self._is_being_built = False
                return
            if (self._arguments, self._state) != (before[0], before[2]):
                self._captures = []  # Some have just become parameters, and a stale one would keep a tensor alive.
        raise Refusal(
            f"the arguments or results of the recursive function `{self._function.name}` keep changing their form"
        )

    def _try_body(self) -> Block:
        stage, body = self._stage, self._function.body
        body.params = [*self._placeholders(self._arguments), *self._captures]
        body.results = self._placeholders(self._result)
        with stage.inside() as region:
            block, region.repeats = region.block, True
            block.params = self._placeholders(self._arguments)
            arguments = self._unpack(self._arguments, block.params)
            assert isinstance(self._arguments, Nested)
            for pattern, argument in zip(self._arguments.items, arguments, strict=True):
                if not isinstance(pattern, Fixed):
                    note_copied(stage, argument)
            try:
                result = self._run(arguments)
            except NeverReturns:
                result = IRRELEVANT
            self._result = self._widened(self._result, result)
            for slot, new in region.changed().items():
                self._state[slot] = self._widened(self._state.get(slot) or self._describer()(region.changes[slot]), new)
            block.results = self._pack(self._result, result)
        outer = [value for value in block.captures() if value.data is None]
        sizes = (size for value in outer for size in values_in(value.shape))
        self._captures = list(dict.fromkeys([*self._captures, *sizes, *outer]))
        self._is_effectful |= any(op.effectful for op in block.ops)
        return block

    def _placeholders(self, pattern: Pattern) -> list[Value]:
        return [value for each in (pattern, *self._state.values()) for value in placeholders(each)]

    def _pack(self, pattern: Pattern, thing: Any) -> list[Value]:
        pairs = [(pattern, thing), *((each, slot.get()) for slot, each in self._state.items())]
        return [value for each, item in pairs for value in pack(each, item, self._describer())]

    def _unpack(self, pattern: Pattern, values: list[Value]) -> Any:
        remaining = iter(values)
        thing = unpack(pattern, remaining)
        for slot, each in self._state.items():
            self._stage.store(slot, unpack(each, remaining))
        return thing

    def _close_over(self, block: Block) -> None:
        """Make the staged body the function's, with a parameter for each outer value."""
        body, rewriter = Block(), Rewriter()
        with building(Builder(body)):
            captured = rewriter.fresh_params(self._captures)
            constants = [value for value in block.captures() if value.data is not None]
            rewriter.bind(constants, [p.literal(p.known_data(value)) for value in constants])
            body.params = [*rewriter.fresh_params(block.params), *captured]
            self._function.body.params = body.params
            self._function.body.results = rewriter.fresh_params(self._function.body.results)
            body.results = rewriter.inline(block)
        self._function.body = body

    def accepts(self, arguments: tuple[Any, ...]) -> bool:
        """Return False for a call on other objects, such as another Cell of the same class."""
        return repeats(self._stage, self._first, arguments, any_numbers=True)

    def call(self, arguments: tuple[Any, ...]) -> Any:
        before = self._signature()
        self._arguments = self._widened(self._arguments, arguments)
        for slot, pattern in self._state.items():
            self._state[slot] = self._widened(pattern, slot.get())
        body = self._function.body
        is_stale = len(body.params) != len(self._placeholders(self._arguments)) + len(self._captures)
        never_returns = isinstance(self._result, Absent)
        if (never_returns and not self._stage.callbacks.has_traps) or is_stale or self._signature() != before:
            raise NeverReturns  # Only for this round, which has just been found wanting.
        call = p.effectful_call if self._is_effectful else p.call
        results = call(self._function, [*self._pack(self._arguments, arguments), *self._captures])
        if never_returns:
            raise NeverReturns
        self._stage.recursive_calls += self._is_being_built
        return self._unpack(self._result, results)


def repeats(stage: Stage, earlier: tuple[Any, ...], later: tuple[Any, ...], *, any_numbers: bool) -> bool:
    """Return whether a call would be staged just as the earlier one is being staged."""

    def form(pattern: Pattern) -> Any:
        if isinstance(pattern, Nested):
            return pattern.kind, [form(item) for item in pattern.items]
        if isinstance(pattern, Fixed) and any_numbers and isinstance(pattern.opened, Dynamic):
            return form(pattern.opened)
        if isinstance(pattern, Dynamic) and any_numbers:
            return len(pattern.shape)
        return pattern

    describe = Describer(stage, None)
    return bool(form(describe(earlier)) == form(describe(later)))
