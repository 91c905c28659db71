"""This module brings what a callback computed back into compiled code.

Its type is learned when the program first gets there, and learned again whenever it gives another: see `bailouts.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import DType, TensorType, Value
from mscc.ir.dtypes import Array, int64
from mscc.staging.callbacks.host_calls import call_at_run_time, receive_values
from mscc.staging.errors import NeverReturns, Refusal
from mscc.staging.objects.patterns import Dynamic, Either, Fixed, Kind, Nested, Pattern, merge, number_type
from mscc.staging.objects.stand_ins import Choice, HostValue
from mscc.staging.state.effect_log import Bailout
from mscc.staging.state.hints import RestartHints
from mscc.staging.state.stage import Stage
from mscc.staging.values.describer import Describer
from mscc.staging.values.packing import pack, placeholders, unpack
from mscc.tensors.tensor import Tensor, as_number
from mscc.tensors.trace import eagerly

_REASON = "Python computes this value"
# Stands for a result that compiled code cannot hold.
_OTHER = object()


class _ResultDescriber(Describer):
    """This finds the pattern of a result at run time."""

    def __call__(self, thing: Any) -> Pattern:
        if isinstance(thing, Tensor):
            return Dynamic(Kind.TENSOR, thing.dtype, thing.shape)
        if (dtype := number_type(thing)) is not None:
            return Dynamic(Kind.NUMBER, dtype, is_wide=dtype is int64)
        if isinstance(thing, list | tuple):
            return Nested(type(thing), (), tuple(map(self, thing)))
        return Fixed(thing)


def _snapshot(thing: Any) -> Any:
    """Return a copy that is made of numbers, tensors, constants and sequences, or else `_OTHER`."""
    if number_type(thing) is not None or isinstance(thing, str | DType | None):
        return thing
    if type(thing) in (list, tuple):
        items = [_snapshot(item) for item in thing]
        return _OTHER if any(item is _OTHER for item in items) else type(thing)(items)
    try:
        return Tensor(thing) if hasattr(type(thing), "__array__") else _OTHER
    except TypeError:
        return _OTHER


def _snapshot_of_operand(thing: Any) -> Any:
    """Take a snapshot in which a sequence is one tensor, as it is beside a tensor."""
    snapshot = _snapshot(thing)
    return Tensor(snapshot) if isinstance(snapshot, list | tuple) else snapshot


def _snapshot_of_number(thing: Any) -> Any:
    return thing if type(thing) in (bool, int, float) and number_type(thing) is not None else _OTHER


def _expected(stage: Stage, key: Hashable, site: Hashable) -> Pattern | None:
    """Return the pattern of its earlier results.

    If it has never run, the same line of an earlier iteration may have.
    """
    hints = stage.hints
    if key in hints.result_patterns or hints.forbids_guesses:
        return hints.result_patterns.get(key)
    stage.callbacks.has_guessed |= site in hints.result_patterns
    return hints.result_patterns.get(site)


def _may_come_from_numpy(stage: Stage) -> bool:
    """Return whether a float may have a gradient, which a callback must then refuse and not drop."""
    return stage.arrays.were_used


def _floats(pattern: Pattern) -> list[bool]:
    """Return, for each of the pattern's values, whether it is a Python float."""
    if isinstance(pattern, Dynamic):
        return [pattern.kind is Kind.NUMBER and pattern.dtype.is_inexact] * len(placeholders(pattern))
    if isinstance(pattern, Either):
        return [False, *(flag for option in pattern.options for flag in _floats(option))]
    return [flag for item in pattern.items for flag in _floats(item)] if isinstance(pattern, Nested) else []


def _receive(stage: Stage, host: HostValue, describe: Callable[[Any], Pattern], *, accumulates: bool) -> Any:
    site, location = host.key, stage.builder.location
    key = site, sum(region.received[site] for region in stage.regions)
    stage.region.received[site] += 1
    expected, describer = _expected(stage, key, site), _ResultDescriber(stage, None)

    def arrays(thing: Any) -> Sequence[Array]:
        with eagerly():
            actual = describe(thing)
            if expected is not None and merge(expected, actual) == expected:
                return [p.known_data(value) for value in pack(expected, thing, describer)]

        def update_hints(hints: RestartHints) -> None:
            earlier = hints.result_patterns.get(key) if accumulates else None
            hints.result_patterns[key] = actual if earlier is None else merge(earlier, actual)
            hints.result_patterns.setdefault(site, actual)

        message = (
            "Python gives a result of a new type or length here, too late to compile for it; "
            "keep it the same, or compute it outside the compiled function"
        )
        raise Bailout(location, message, update_hints)

    values = receive_values(stage, host, [] if expected is None else placeholders(expected), arrays)
    if expected is None:
        stage.callbacks.has_traps = True
        raise NeverReturns
    if not _may_come_from_numpy(stage):
        values = [p.stop_gradient(x) if is_float else x for x, is_float in zip(values, _floats(expected), strict=True)]
    return unpack(expected, iter(values))


def _received(stage: Stage, host: HostValue, snapshot: Callable[[Any], Any]) -> Any:
    copy = call_at_run_time(stage, snapshot, (host,), {}, _REASON, sees_outside=False, may_repeat=True)
    thing = _receive(stage, copy, _ResultDescriber(stage, None), accumulates=True)
    if isinstance(thing, Choice):
        thing.options = [host if option is _OTHER else option for option in thing.options]
    return host if thing is _OTHER else thing


def from_host(stage: Stage, host: HostValue) -> Any:
    """Return the value as numbers and tensors, perhaps in a Choice. If it is something else, it stays with Python."""
    return _received(stage, host, _snapshot)


def operand_from_host(stage: Stage, host: HostValue) -> Any:
    """Do what `from_host` does, for an operand of a tensor's operator."""
    return _received(stage, host, _snapshot_of_operand)


def number_from_host(stage: Stage, host: HostValue) -> Any:
    """Do what `from_host` does, but only for one of Python's numbers."""
    return _received(stage, host, _snapshot_of_number)


def host_number(stage: Stage, host: HostValue, dtype: DType, convert: Callable[[Any], Any]) -> Any:
    """Return `convert(host)`, which is known to give a number of this type."""
    number = call_at_run_time(stage, convert, (host,), {}, _REASON, may_repeat=True)
    location = stage.builder.location

    def arrays(thing: Any) -> list[Array]:
        if dtype is int64 and not -(2**63) <= thing < 2**63:
            excerpt = f"\n{location.excerpt()}" if location else ""
            raise OverflowError(f"an int that is known only at run time must fit 64 bits{excerpt}")
        return [np.array(thing, dtype.numpy)]

    (value,) = receive_values(stage, number, [Value(TensorType(dtype))], arrays)
    return as_number(value, keeps_gradient=_may_come_from_numpy(stage))


def host_length(stage: Stage, items: HostValue) -> int:
    """Return the length of a list, as a constant of the program."""
    count = call_at_run_time(stage, len, (items,), {}, _REASON, sees_outside=False, may_repeat=True)
    length = _receive(stage, count, Fixed, accumulates=False)
    if not isinstance(length, int):
        raise Refusal("the length of this sequence is known only at run time")
    return length


def wait_until_reached(stage: Stage, key: Hashable) -> None:
    """Call this before doing, for a run-time branch or loop, what Python does once and only if it gets there.

    The program stops here, and is staged again from that moment. A package has no Python that could tell.
    """
    if stage.region is stage.root or not stage.callbacks.are_allowed or key in stage.hints.reached:
        stage.hints.reached.add(key)
        return
    location = stage.builder.location

    def stop(_: Sequence[Array]) -> list[Array]:
        message = "this cache is first filled too late in the call to compile for it; fill it before the call"
        raise Bailout(location, message, lambda hints: hints.reached.add(key))

    stage.callbacks.counts[stage.site(wait_until_reached)] += 1
    stage.callbacks.has_traps = True
    p.callback(p.Action(stop, (_REASON,)), [])
    raise NeverReturns
