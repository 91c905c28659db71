"""Defines the operations with side effects: raising an error, printing, and calling back into Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from mscc import primitives as p
from mscc.ir import Dim, Location, Op, Operator, TensorType, Value, current_builder
from mscc.ir.dtypes import Array
from mscc.primitives.base import known_data


@dataclass(frozen=True)
class Formatted:
    """Shows the operand at `position` as `format(operand, specification)` does."""

    position: int
    specification: str
    type: TensorType

    def __str__(self) -> str:
        return f"{self.position}:{self.specification}"


@dataclass(frozen=True)
class Represented:
    """Shows the operand at `position` as `repr` shows a tensor."""

    position: int
    type: TensorType

    def __str__(self) -> str:
        return f"{self.position}!r"


class Omitted(str):
    """Stands in a message for what only Python can show."""


@dataclass(frozen=True, eq=False)
class Action:
    """Says what an effect does with its operands."""

    # This runs the effect in Python, and returns the results.
    run: Callable[[Sequence[Array]], Sequence[Array]]
    # A program without Python uses this message: text, and the positions of operands to show.
    message: tuple[str | int | Formatted | Represented, ...] = ()
    error: type[BaseException] | None = None
    # Among its operands and then its results, these are complex for `run`, and have a last axis for their parts.
    interleaved: frozenset[int] = frozenset()

    @property
    def key(self) -> Hashable:
        """Is equal for actions that are known to do the same, as those of one `require` do."""
        return self.run.args if isinstance(self.run, functools.partial) and self.run.func is _raise else self

    def __str__(self) -> str:
        text = repr("".join(part if isinstance(part, str) else f"{{{part}}}" for part in self.message))
        return f"{self.error.__name__}({text})" if self.error else text


class Effect(Operator):
    effectful = True

    def __call__(self, action: Action, operands: Sequence[Value], types: Sequence[TensorType] = ()) -> list[Value]:
        builder = current_builder()
        results = [Value(type) for type in types]
        if builder.evaluates:
            for result, array in zip(results, action.run([known_data(x) for x in operands]), strict=True):
                result.data = array
        return builder.append(self, operands, {"action": action}, results).results

    def check(self, op: Op) -> None:
        if any(isinstance(part, int) and part >= len(op.operands) for part in op.attrs["action"].message):
            raise ValueError("the message shows an operand that is not there")


fail = Effect("fail")
show = Effect("print")
callback = Effect("callback")


def calls_back(op: Op) -> bool:
    """Tells whether the operation is a callback, or holds or calls one."""
    inside = [op, *(each for region in op.regions for each in region.walk())]
    callees = {
        each for call in inside if isinstance(call.operator, p.Call) for each in call.attrs["callee"].reachable()
    }
    return any(each.operator is callback for each in (*inside, *(x for f in callees for x in f.body.walk())))


def _raise(
    error: type[Exception], parts: Sequence[str | int], location: Location | None, arrays: Sequence[Any]
) -> list[Array]:
    """It is no closure, so that the cache can keep a check that a pass has added."""
    text = "".join(part if isinstance(part, str) else str(arrays[part]) for part in parts)
    raise error(f"{text}\n{location.excerpt()}" if location else text)


def stop(error: type[Exception], *message: str | Dim | Value) -> list[Value]:
    """Raises `error` when the program gets here."""
    builder = current_builder()
    operands: list[Value] = []
    parts: list[str | int] = []
    for part in message:
        parts.append(part if isinstance(part, str) else len(operands))
        if not isinstance(part, str):
            operands.append(part if isinstance(part, Value) else p.dim_value(part))
    run = functools.partial(_raise, error, tuple(parts), builder.location)
    if builder.before_failure is not None:
        builder.before_failure(error("".join(part for part in parts if isinstance(part, str))))
    return fail(Action(run, tuple(parts), error), operands)


def require(condition: Value, error: type[Exception], *message: str | Dim | Value) -> None:
    """Raises `error` unless `condition` holds: now if that is known, and otherwise when the program gets here."""
    if condition.data is not None and not condition.data and not current_builder().evaluates:
        shown = (part.data if isinstance(part, Value) and part.data is not None else part for part in message)
        raise error("".join(map(str, shown)))
    p.branch(condition, list, lambda: stop(error, *message))
