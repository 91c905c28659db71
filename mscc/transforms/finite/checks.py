"""Copies a function with a check after each value that leaves its operation.

A NaN there is always a fault. An infinity is one unless the operation was given an infinity, or spells one out: any
that it was given has passed a check itself, or is on purpose. So each value has a `_History`, which says whom to ask.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mscc import primitives as p
from mscc.ir import Block, Builder, Entry, Function, Location, Op, Value, Weight, building, current_builder
from mscc.ir.dtypes import bool_, float32, float64
from mscc.ir.scopes import Examples
from mscc.primitives.control import results_for
from mscc.primitives.numerics import computable
from mscc.primitives.term import Term
from mscc.transforms.dataflow import flows_across
from mscc.transforms.finite.analysis import (
    Path,
    Risk,
    derivatives_of,
    leaving_values,
    operation_of,
    risk_of,
    scaled_values,
)
from mscc.transforms.finite.inlining import inlined
from mscc.transforms.finite.messages import Counter, call_stack, culprit
from mscc.transforms.rewriter import Rewriter, derive, rewrite


class _Forbids(Enum):
    """Says which infinities are a fault in an argument or a weight."""

    NONE = auto()
    # Masks and log-probabilities hold the negative one.
    POSITIVE = auto()
    BOTH = auto()


class _Origin(NamedTuple):
    description: str
    forbids: _Forbids
    # A weight is usually read whole, so only the first check that it goes into names it. That halves the checks' code.
    is_named_once: bool = False


@dataclass(frozen=True)
class _History:
    """Says what has gone into a value since the latest checks."""

    risk: Risk = Risk.NONE
    # The values whose infinities are on purpose.
    sources: tuple[Value, ...] = ()
    # The arguments and weights, which are checked only through what is computed from them.
    inputs: tuple[Value, ...] = ()
    has_infinite_constant: bool = False


def _joined(histories: Iterable[_History]) -> _History:
    every = list(histories)
    return _History(
        max((each.risk for each in every), default=Risk.NONE),
        tuple(dict.fromkeys(value for each in every for value in each.sources)),
        tuple(dict.fromkeys(value for each in every for value in each.inputs)),
        any(each.has_infinite_constant for each in every),
    )


def entry_with_checks(entry: Entry, trainable: Container[Weight], *, quotes_source: bool) -> Entry:
    """Returns the same entry, which raises FloatingPointError at its first NaN or infinity."""
    checked = replace(entry, function=inlined(entry.function))
    origins = {x: _Origin(f"the argument `{x.name}`", _Forbids.POSITIVE) for x in checked.inputs}
    for param, weight in zip(checked.weight_params, checked.weights, strict=True):
        forbids = _Forbids.BOTH if weight in trainable else _Forbids.NONE
        origins[param] = _Origin(f"the weight `{weight.name}`", forbids, is_named_once=True)
    rewrite(checked.function, _Checker(checked.function.body, origins, quotes_source))
    return checked


def function_with_checks(function: Function) -> Function:
    """Does the same for a function whose parameters may be anything, such as a derivative of an entry's."""
    checked = inlined(function)
    origins = {x: _Origin(f"`{x.name}`", _Forbids.NONE) for x in checked.body.params if x.name}
    rewrite(checked, _Checker(checked.body, origins, quotes_source=True))
    return checked


def check_recorded(ops: Sequence[Op]) -> None:
    """Checks operations that have run eagerly, and whose values have their data."""
    results = [result for op in ops for result in op.results if result.dtype.is_inexact]
    if all(np.isfinite(computable(p.known_data(result))).all() for result in results):
        return
    read = {operand for op in ops for operand in op.operands}
    block = Block([], list(ops), [result for result in results if result not in read])
    with building(Builder(None, evaluates=True)):
        _RecordChecker(block, {}, quotes_source=True).inline(block)


def _classify(x: Value) -> Term:
    """Emits one number: NaN if `x` holds one, or else inf if it holds that, 1 if it holds -inf, and else at most 0."""
    x = p.as_real(x) if x.dtype.is_complex else x
    wide = Term(x if x.dtype is float64 else p.cast(x, dtype=float32))
    is_lowest = Term(p.cast(wide.equals(-math.inf).value, dtype=wide.value.dtype))
    classes = (wide - float(np.finfo(wide.value.dtype.numpy).max)).apply(p.maximum, is_lowest)
    return Term(p.cast(p.reduce_max(classes.value, axes=tuple(range(x.rank))), dtype=float32))


def _is_nan(kind: Term) -> Value:
    return kind.apply(p.not_equal, kind).value


@functools.lru_cache(maxsize=1024)
def _without_scope(location: Location) -> Location | None:
    return replace(location, scope=None) if location.line or location.device else None


class _Checker(Rewriter):
    def __init__(self, body: Block, origins: dict[Value, _Origin], quotes_source: bool) -> None:
        super().__init__()
        self._origins, self._quotes_source = origins, quotes_source
        self._histories = {x: _History(inputs=(x,)) for x in origins if x.dtype.is_inexact}
        self._scaled = scaled_values(body, (x for x, origin in origins.items() if origin.forbids is _Forbids.BOTH))
        # These are the branches and loops around the operation that is being copied.
        self._holders: list[Op] = []
        self._counters: list[Counter] = []
        self._named: frozenset[Value] = frozenset()
        # Inside a recursion, this has what its copies are known by, and how many of the counters lie outside it.
        self._recursion: tuple[object, int] | None = None

    def _history(self, value: Value) -> _History:
        if value not in self._histories:
            return _History(sources=(value,)) if value.dtype.is_inexact else _History()
        return self._histories[value]

    def op(self, op: Op) -> Sequence[Value]:
        current_builder().location = op.location and _without_scope(op.location)
        self._holders.append(op)
        results = super().op(op)
        self._holders.pop()
        return results

    def inline(self, block: Block) -> list[Value]:
        holder, depth = self._holders[-1] if self._holders else None, len(self._counters)
        if holder is not None and holder.operator is p.loop:
            self._enter_loop(holder)
        leaving, named = leaving_values(block, holder), self._named
        # A check of the elements that a `select` takes waits for that.
        waiting: dict[Op, list[Callable[[], None]]] = defaultdict(list)
        for op in block.ops:
            self.ops([op])
            for check in waiting.pop(op, ()):
                check()
            for value, history in self._results_of(op):
                if value in self._scaled:
                    history = _History(Risk.MAKES)
                elif value in leaving:
                    history = self._leave(op, value, history, leaving[value], waiting)
                self._histories[value] = history
        del self._counters[depth:]
        self._named = named
        return self.read_all(block.results)

    def _enter_loop(self, op: Op) -> None:
        index, *carries = op.regions[0].params
        for carry, initial in zip(carries, op.operands[2:], strict=True):
            if carry.dtype.is_inexact:
                before = self._history(initial)
                self._histories[carry] = _History(before.risk, (carry,), before.inputs)
        count, scope = self.read(index).dim, op.location.scope if op.location else None
        if isinstance(scope, Examples):
            self._counters.append(Counter(scope, count))
        elif (own := operation_of(op)) is not None:
            runs_backward = sum(each.is_reverse for each in derivatives_of(op)) % 2
            trip_count = p.as_dim(self.read(op.operands[0]))
            self._counters.append(Counter(own, trip_count - 1 - count if runs_backward else count))

    def _results_of(self, op: Op) -> Iterable[tuple[Value, _History]]:
        """Yields each float result with its history."""
        floats = [result for result in op.results if result.dtype.is_inexact]
        if op.regions:
            # A carry's own history has that of its initial value.
            yielded = {x: sources for sources, targets in flows_across(op) for x in targets}
            for value in floats:
                parts = [part for source in yielded[value] for part in yielded.get(source, [source])]
                yield value, self._out_of_region(op, value, _joined(map(self._history, parts)))
        elif op.operator is p.constant and floats:
            yield op.result, _History(has_infinite_constant=bool(np.isinf(computable(p.known_data(op.result))).any()))
        elif not isinstance(op.operator, p.Primitive) or (risk_of(op) and operation_of(op) is None):
            yield from ((value, _History(sources=(value,))) for value in floats)
        elif floats:
            operands = op.operands[1:] if op.operator is p.overwrite else op.operands
            yield op.result, _joined([_History(risk_of(op)), *map(self._history, operands)])

    def _out_of_region(self, op: Op, value: Value, inside: _History) -> _History:
        if inside.risk is not Risk.MAKES:
            return _History(inside.risk, (value,), inside.inputs)
        # The region is part of an operation, whose check is still to come.
        outside = _joined(map(self._history, op.uses()))
        is_spelled = inside.has_infinite_constant or outside.has_infinite_constant
        return replace(outside, risk=Risk.MAKES, has_infinite_constant=is_spelled)

    def _leave(
        self, op: Op, value: Value, history: _History, paths: list[Path], waiting: dict[Op, list[Callable[[], None]]]
    ) -> _History:
        """Checks a value that leaves its operation, if it needs that, and returns its history from then on."""
        if operation_of(op) is not None and history.risk >= (Risk.PASSES_ON if history.inputs else Risk.MAKES):
            for path in paths:
                waiting[path[-1][0]].append(functools.partial(self._check, op, value, history, path))
            if not paths:
                self._check(op, value, history, ())
            return _History(sources=(value,), inputs=history.inputs if history.risk is Risk.PASSES_ON else ())
        # Only the value itself shows whether an infinity is left in it.
        may_drop = op.operator is p.select or (
            history.has_infinite_constant and bool(history.sources or history.inputs)
        )
        if may_drop:
            return _History(sources=(value,), inputs=history.inputs)
        return replace(history, risk=Risk.NONE)

    def _check(self, op: Op, value: Value, history: _History, path: Path) -> None:
        def stop_if(condition: Value, kind: Term, origin: str = "") -> None:
            def stop() -> list[Value]:
                found = kind.equals(1).choose(-math.inf, kind).value
                stack = call_stack(op.location, self._counters, quotes_source=self._quotes_source)
                with current_builder().at(None):
                    return p.stop(FloatingPointError, found, culprit(op.location, op.operator.name, origin), *stack)

            p.branch(p.logical_not(condition), list, stop)

        def examine() -> list[Value]:
            is_nan, may_be_new = _is_nan(kind), history.risk is Risk.MAKES
            for each in (each for each in history.inputs if each not in self._named):
                own, (description, forbids, _) = inputs[each], self._origins[each]
                is_to_blame = p.logical_and(is_nan, _is_nan(own))
                if may_be_new and forbids is not _Forbids.NONE:
                    is_to_blame = p.logical_or(is_to_blame, (own > (0 if forbids is _Forbids.BOTH else 1)).value)
                stop_if(is_to_blame, own, description)
            is_fault = is_nan
            if may_be_new and not history.has_infinite_constant:
                given = [own for each, own in inputs.items() if self._origins[each].forbids is not _Forbids.BOTH]
                given += (_classify(self.read(source)) for source in history.sources)
                are_finite = (p.logical_not((x > 0).value) for x in given)
                is_fault = (
                    p.logical_or(is_nan, functools.reduce(p.logical_and, are_finite))
                    if given
                    else p.scalar(True, bool_)
                )
            stop_if(is_fault, kind)
            return []

        with current_builder().at(op.location and _without_scope(op.location)):
            x = self.read(value)
            for select, position in path:
                choices = (x, p.zeros(x.type)) if position == 1 else (p.zeros(x.type), x)
                x = p.select(p.reshape(self.read(select.operands[0]), shape=x.shape), *choices)
            kind = _classify(x)
            # CSE classifies each value once, so these stay out of the branch, where no later check would find them.
            inputs = {each: _classify(self.read(each)) for each in history.inputs}
            p.branch(kind.apply(p.less_equal, 0).value, list, examine)
        if history.risk is Risk.MAKES:
            self._named |= {each for each in history.inputs if self._origins[each].is_named_once}

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        """A recursive function is passed the counts of the loops around its outermost call."""
        source = op.attrs["callee"]
        key, depth = self._recursion or (object(), len(self._counters))
        counters = self._counters[:depth]
        body = inlined(source).body
        checker = _Checker(body, {}, self._quotes_source)

        def signature() -> tuple[list[Value], list[Value]]:
            params, counts = checker.fresh_params(body.params), [Value(p.INDEX, "iteration") for _ in counters]
            checker._counters = [Counter(old.scope, new.dim) for old, new in zip(counters, counts, strict=True)]
            checker._recursion = key, depth
            return [*params, *counts], results_for(body, params)

        checked = derive(source, key, source.name, signature, lambda params: checker.inline(body))
        checked.runner = None
        return p.effectful_call(checked, [*self.read_all(op.operands), *(p.dim_value(x.finished) for x in counters)])


class _RecordChecker(_Checker):
    def op(self, op: Op) -> Sequence[Value]:
        return op.results
