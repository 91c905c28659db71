"""This module writes to tensors in place.

The result of indexing or reshaping is a snapshot: later writes to its source do not show in it. A write to the
snapshot does reach the source, so `x[0][1] = 5` and `x.view(-1)[3] = 5` do what they say.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from mscc import primitives as p
from mscc.ir import Shape, TensorType, Value
from mscc.ir.dtypes import int64
from mscc.tensors import transactions
from mscc.tensors.precision import as_operator, keeps_weights
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import broadcast_to, may_be_equal
from mscc.tensors.tensor import Tensor, value_of
from mscc.tensors.trace import EAGER, current
from mscc.tensors.traits import REPEATS
from mscc.tensors.views import Put, latest_from, put_along, read_along, sources_of

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")


def exclusively(written: Sequence[Any], function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call `function`, which reads these tensors and writes them, while no other thread writes them."""
    if current.trace.is_staging:
        return function(*args, **kwargs)  # The compiled call has a transaction of its own.
    return transactions.run(transactions.create(written=written), function, *args, **kwargs)


def latest_value(tensor: Tensor, seen: frozenset[int] = frozenset()) -> Value:
    """Return its contents, with what has been written to its sources since it was taken."""
    trace = current.trace

    def read_root(root: Tensor) -> Value:
        """A tensor that a run-time condition chose may itself be a view."""
        value = trace.latest(root)
        for other, condition in trace.aliases(root):
            if id(other) not in seen:
                is_view = any(sources_of(other))
                latest = latest_value(other, seen | {id(other)}) if is_view else trace.latest(other)
                if latest is not value_of(other):
                    value = if_same(condition, latest, value)
        return value

    return latest_from(tensor, read_root)


def refresh_view(tensor: Tensor) -> None:
    """Give a view its source's present contents. Call it before reading a view to write it back."""
    trace = current.trace
    if tensor._view is None and not trace.is_staging:
        return
    if (latest := latest_value(tensor)) is not (own := value_of(tensor)):
        trace.write(tensor, p.reshape(latest, shape=own.shape))


def updates_first(function: F) -> F:
    """Decorate a function that reads its first argument and writes it back.

    No other write is undone by that: neither another thread's, nor one to the source of a view.
    """
    name = function.__code__.co_varnames[0]

    def refreshed(target: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(target, Tensor):
            refresh_view(target)
        return function(*args, **kwargs)

    @functools.wraps(function)
    def in_transaction(*args: Any, **kwargs: Any) -> Any:
        target = args[0] if args else kwargs.get(name)
        return exclusively((target,), refreshed, target, args, kwargs)

    return cast(F, as_operator(keeps_weights(in_transaction)))


def update(tensor: Tensor, put: Put, new: Value) -> None:
    """Replace the tensor's contents with `put(contents, new)`, and that part of each tensor that it is a view of."""
    if tensor._traits.repeats or not current.trace.is_staging:
        tensor._traits.require_writable()
    if current.trace is EAGER and tensor._view is not None and new.data is not None:
        new = Value(new.type, data=new.data.copy())  # It may be the memory of one of those.
    exclusively((tensor,), _update, tensor, put, new)


def _update(
    tensor: Tensor,
    put: Put,
    new: Value,
    done: frozenset[int] = frozenset(),
    conditions: tuple[Value, ...] = (),
    *,
    reaches_sources: bool = True,
) -> None:
    """Write to the tensor, its sources and its aliases.

    `done` has the tensors through which the write came here, and `conditions` what it takes to come that way.
    """
    trace = current.trace
    reached: list[tuple[Tensor, Put]] = [(tensor, put)]
    if reaches_sources:
        reached += [(source, functools.partial(put_along, path, put)) for source, path in sources_of(tensor)]
    targets = [(target, how) for target, how in reached if id(target) not in done]
    if reaches_sources and conditions and any(target._traits.repeats for target, _ in targets):
        p.require(p.logical_not(functools.reduce(p.logical_and, conditions)), RuntimeError, REPEATS)
        return
    for (target, how), value in zip(targets, [how(value_of(each), new) for each, how in targets], strict=True):
        trace.write(target, value)
        trace.note_write(target, how if reaches_sources else lambda old, _: old, new)
    done |= {id(target) for target, _ in targets}
    for target, how in targets:
        # An alias's own aliases are those of the tensor that the write came from.
        for other, condition in () if conditions and target is tensor else trace.aliases(target):
            if other._type != target._type:
                put_if = functools.partial(_put_resized, condition, how, target._type.shape)
            else:
                put_if = functools.partial(_put_in_branch if other._is_array else _put_if, condition, how)
            _update(other, put_if, new, done, (*conditions, condition), reaches_sources=reaches_sources)


def if_same(condition: Value, alias: Value, own: Value) -> Value:
    """Return the contents of an alias where `condition` says that it is the same tensor, and otherwise `own`."""
    if alias.type == own.type:
        return p.select(p.broadcast_to(condition, own.shape), alias, own)
    return _put_resized(condition, lambda _, whole: whole, alias.shape, own, alias)


def _put_resized(condition: Value, put: Put, shape: Shape, old: Value, new: Value) -> Value:
    """`put` is made for a tensor of `shape`, whose sizes are those of `old` only while `condition` holds."""
    if old.type.size == 0 or not may_be_equal(shape, old.shape):
        return old

    def put_resized(old: Value, new: Value) -> Value:
        return p.reshape(put(p.reshape(old, shape=shape), new), shape=old.shape)

    return _put_in_branch(condition, put_resized, old, new)


def _put_if(condition: Value, put: Put, old: Value, new: Value) -> Value:
    return p.select(p.broadcast_to(condition, old.shape), put(old, new), old)


def _put_in_branch(condition: Value, put: Put, old: Value, new: Value) -> Value:
    """Unlike a select, this costs nothing for the rest of an array, as two buffers that a loop swaps need."""
    return p.branch(condition, lambda: [put(old, new)], lambda: [old])[0]


def put_where(mask: Value) -> Put:
    return lambda old, new: p.select(mask, p.broadcast_to(new, old.shape), old)


def assign(tensor: Tensor, new: Any) -> Tensor:
    """Give the tensor new contents, cast to its dtype and broadcast to its shape."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"only a Parameter or a tensor can be assigned to, not {type(tensor).__name__}")
    value, shape = operand_value(new, tensor.dtype), tensor._type.shape
    if value.type.size == 1 and value.rank > len(shape):
        value = p.reshape(value, shape=())
    update(tensor, lambda old, whole: whole, broadcast_to(value, shape))
    return tensor


def assign_memory(tensor: Tensor, new: Value) -> None:
    """Stage a write through `asnumpy`. A view of a tensor has memory of its own, so no source sees the write."""
    if tensor._is_array:
        update(tensor, lambda old, whole: whole, new)
    else:
        _update(tensor, lambda old, whole: whole, new, reaches_sources=False)


def assign_changes(view: Tensor, new: Value) -> None:
    """Give a view new contents, and its sources the elements that differ. The others may be out of date."""
    old = value_of(view)
    differs = p.not_equal(old, new)
    if old.dtype.is_inexact:
        differs = p.logical_and(differs, p.logical_or(p.equal(old, old), p.equal(new, new)))
    update(view, put_where(differs), new)
    assign_memory(view, new)  # A zero may have changed its sign.


def propagate_view_writes(views: Iterable[tuple[Tensor, Value | None]]) -> None:
    """Pass what a compiled call wrote to these views on to their sources.

    Each comes with the time of each element's latest write, or 0; or with None if all of it was written. The rest of a
    view may be out of date, and two views may overlap.
    """
    latest: dict[int, Value] = {}
    for view, times in views:
        for source, path in sources_of(view):
            times = times or p.full(TensorType(int64, view._type.shape), 1)
            seen = latest.get(id(source)) or p.zeros(TensorType(int64, source._type.shape))
            put = put_where(p.less(read_along(path, seen), times))
            latest[id(source)] = put_along(path, put, seen, times)
            current.trace.write(source, put_along(path, put, value_of(source), value_of(view)))
