"""This module takes an object apart into the IR values that its pattern calls for, and builds it again from such
values.
"""

from __future__ import annotations

import copy
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from types import MemberDescriptorType
from typing import Any

import numpy as np

from mscc import primitives as p
from mscc.ir import TensorType, Value, current_builder
from mscc.ir.dtypes import int64
from mscc.ir.tree import Sparse, is_sparse_class
from mscc.staging.errors import Refusal
from mscc.staging.objects.patterns import (
    LEAVING,
    Absent,
    Contents,
    Dynamic,
    Either,
    Fixed,
    Kind,
    Nested,
    Pattern,
    unify,
)
from mscc.staging.objects.purity import class_member, is_python_code
from mscc.staging.objects.slots import ContentsSlot
from mscc.staging.objects.stand_ins import IRRELEVANT, Choice, HostValue, Rows, Shown, Text, Unusable
from mscc.staging.state.stage import Stage
from mscc.staging.values.describer import Describer, parts_of
from mscc.staging.values.view_links import link_if, pack_link
from mscc.tensors.ndarrays import StagedArray, StagedScalar, as_array
from mscc.tensors.numbers import COUNTER_BITS
from mscc.tensors.promotion import operand_value
from mscc.tensors.shapes import as_dim
from mscc.tensors.tensor import Tensor, as_number, wrap
from mscc.tensors.trace import current


def placeholders(pattern: Pattern, name: str = "") -> list[Value]:
    """Return new values of the types that `pack` gives. A size that varies comes before its tensor."""
    if isinstance(pattern, Dynamic):
        sizes = [Value(p.INDEX, "size") for size in pattern.shape if size is None]
        remaining = iter(sizes)
        shape = tuple(next(remaining).dim if size is None else size for size in pattern.shape)
        which_alias = [Value(p.INDEX)] if pattern.aliases else []
        link = [Value(p.INDEX), Value(TensorType(int64, shape))] if pattern.bases else []
        own_number = [Value(p.INDEX)] if pattern.is_base else []
        return [*sizes, Value(TensorType(pattern.dtype, shape), name), *which_alias, *link, *own_number]
    if isinstance(pattern, Nested):
        return [value for item in pattern.items for value in placeholders(item, name)]
    if isinstance(pattern, Either):
        return [
            Value(p.INDEX, name and f"{name}_form"),
            *(v for option in pattern.options for v in placeholders(option, name)),
        ]
    return []


def _filler(pattern: Pattern) -> list[Value]:
    values = placeholders(pattern)
    nothing = dict.fromkeys(values, p.scalar(0, int64)) if values else {}
    return [p.zeros(p.retype(value.type, nothing)) for value in values]


def pack(pattern: Pattern, thing: Any, describe: Describer) -> list[Value]:
    """Return the IR values of `thing`. `pattern` covers `describe(thing)`."""
    if isinstance(pattern, Absent | Fixed):
        return []
    if thing is IRRELEVANT:
        return _filler(pattern)
    if isinstance(thing, Choice):
        return _pack_choice(pattern, thing, describe)
    if isinstance(pattern, Dynamic):
        return _pack_value(pattern, thing, describe)
    if isinstance(pattern, Nested):
        parts = parts_of(thing)
        assert parts is not None
        return [
            value for item, part in zip(pattern.items, parts[2], strict=True) for value in pack(item, part, describe)
        ]
    assert isinstance(pattern, Either)
    own = describe(thing)
    fits = [option == own or unify(option, own, is_loop=describe.is_loop) == option for option in pattern.options]
    chosen = pattern.options.index(own) if own in pattern.options else fits.index(True)
    options = (
        pack(option, thing if position == chosen else IRRELEVANT, describe)
        for position, option in enumerate(pattern.options)
    )
    return [p.scalar(chosen, int64), *(value for values in options for value in values)]


def _pack_choice(pattern: Pattern, choice: Choice, describe: Describer, start: int = 0) -> list[Value]:
    if start == len(choice.options) - 1:
        return pack(pattern, choice.options[start], describe)
    return p.branch(
        p.equal(choice.tag, p.scalar(start, int64)),
        lambda: pack(pattern, choice.options[start], describe),
        lambda: _pack_choice(pattern, choice, describe, start + 1),
    )


def _pack_value(pattern: Dynamic, thing: Any, describe: Describer) -> list[Value]:
    if pattern.kind is Kind.HOST:
        return [describe.stage.handles.make(describe.stage.stand_in(thing))]
    if pattern.kind is Kind.ARRAY and isinstance(thing, np.ndarray):
        describe.stage.guards.contents(thing)
        describe.stage.arrays.note_copy(thing)
        thing = describe.stage.arrays.constant(thing)
    value = thing if isinstance(thing, Value) else operand_value(thing, pattern.dtype)
    sizes = [p.dim_value(own) for own, size in zip(value.shape, pattern.shape, strict=True) if size is None]
    which_alias = [_which_alias(pattern, thing, describe)] if pattern.aliases else []
    return [*sizes, value, *which_alias, *_pack_links(pattern, thing, value, describe)]


def _pack_links(pattern: Dynamic, tensor: Tensor, value: Value, describe: Describer) -> list[Value]:
    """The older sources have negative numbers, and those that leave positive ones."""
    leaving, values = describe.leaving or {}, []
    if pattern.bases:
        numbers = leaving | {id(base.thing): -number for number, base in enumerate(pattern.bases, 1)}
        values += pack_link(value, describe.routes(tensor).found if describe.is_inner(tensor) else [], numbers)
    if pattern.is_base:
        values.append(p.scalar(leaving.get(id(tensor), 0), int64))
    return values


def _which_alias(pattern: Dynamic, thing: Any, describe: Describer) -> Value:
    stage, which = describe.stage, p.scalar(0, int64)
    if isinstance(thing, Tensor):
        own = stage.own(thing)
        conditions = (
            {id(other): when for other, when in stage.aliases(own, describe.is_inner)}
            if describe.is_inner(thing)
            else {}
        )
        for number, alias in enumerate(pattern.aliases, 1):
            other = stage.own(alias.thing)
            if other is own:
                which = p.scalar(number, int64)
            elif id(other) in conditions:
                which = p.select(conditions[id(other)], p.scalar(number, int64), which)
    return which


def unpack(pattern: Pattern, values: Iterator[Value]) -> Any:
    """Return the object that `values` stand for. Outside staging, where they hold data, it is an ordinary one."""
    stage = current.trace if isinstance(current.trace, Stage) else None
    if isinstance(pattern, Fixed):
        return pattern.thing if stage else _finished(pattern.thing)
    if isinstance(pattern, Dynamic):
        return _unpack_value(pattern, values, stage)
    if isinstance(pattern, Nested):
        thing = _assemble(pattern.kind, pattern.keys, [unpack(item, values) for item in pattern.items], stage)
        if stage and not isinstance(thing, tuple | str) and not is_sparse_class(pattern.kind):
            stage.allocated(thing)
            for origin in pattern.origins:
                stage.aliasing.link_containers(thing, origin.thing)
        return thing
    if isinstance(pattern, Either):
        tag = next(values)
        groups = [[next(values) for _ in placeholders(option)] for option in pattern.options]
        if tag.data is not None:
            return unpack(pattern.options[int(tag.data)], iter(groups[int(tag.data)]))
        options = [unpack(option, iter(group)) for option, group in zip(pattern.options, groups, strict=True)]
        return Choice(tag, options, current_builder().location)
    return IRRELEVANT


def _finished(thing: Any) -> Any:
    if isinstance(thing, Unusable):
        raise Refusal(thing.reason)
    if isinstance(thing, HostValue):
        if not hasattr(thing.latest, "value"):
            raise Refusal("this needs what a Python callback computed in an earlier call, or in another thread")
        return thing.latest.value
    return _copy_of(thing.original) if isinstance(thing, OwnCopy) else thing


class OwnCopy:
    """This is an array, a set or a library's object that the function made at compile time. Each call gets a copy."""

    def __init__(self, original: Any) -> None:
        self.original = _copy_of(original)


def _copy_of(thing: Any) -> Any:
    is_librarys = type(thing).__module__.startswith("scipy")
    return thing.copy() if hasattr(type(thing), "hexdigest") else (copy.deepcopy if is_librarys else copy.copy)(thing)


def _unpack_value(pattern: Dynamic, values: Iterator[Value], stage: Stage | None) -> Any:
    for _ in range(pattern.shape.count(None)):
        next(values)
    value = next(values)
    if pattern.kind is Kind.RAW:
        return value
    if pattern.kind is Kind.HOST and stage:
        return stage.handles.redeem(value)
    if pattern.kind is Kind.NUMBER:
        return as_number(value, bits=63 if pattern.is_wide else COUNTER_BITS, keeps_gradient=True)
    if pattern.kind in (Kind.ARRAY, Kind.SCALAR) and not stage:
        data = p.known_data(value)
        return data[()] if pattern.kind is Kind.SCALAR else np.require(data, requirements=("O", "W"))
    tensor = _joined_array(pattern, value, stage) if stage and pattern.kind is not Kind.TENSOR else wrap(value)
    if not stage:
        return tensor
    tensor._traits = pattern.traits
    if pattern.is_copy:
        stage.aliasing.copied[id(tensor)] = tensor
    if pattern.aliases:
        which = next(values)
        for number, alias in enumerate(pattern.aliases, 1):
            if alias.thing._type == value.type or pattern.kind is Kind.TENSOR:
                stage.link(tensor, alias.thing, p.equal(which, p.scalar(number, int64)))
    if pattern.bases:
        which, positions = next(values), next(values)
        for number, base in enumerate(pattern.bases, 1):
            if base is LEAVING:
                stage.aliasing.joined_views.append((tensor, which, positions))
            else:
                link_if(stage, tensor, base.thing, positions, p.equal(which, p.scalar(-number, int64)))
    if pattern.is_base:
        stage.aliasing.joined_sources.append((tensor, next(values)))
    return tensor


def _joined_array(pattern: Dynamic, value: Value, stage: Stage) -> StagedArray:
    array = as_array(value, StagedScalar if pattern.kind is Kind.SCALAR else StagedArray)
    array._is_joined = stage.arrays.were_used = True
    return stage.arrays.detach(array, (source.thing for source in pattern.sources))


def _assemble(kind: Any, keys: tuple[Any, ...], items: list[Any], stage: Stage | None) -> Any:
    if kind is Contents:
        container = keys[0]()
        ContentsSlot(container).set(items[0])
        return container
    if kind is Rows:
        # The columns decide, since in an option that was not taken the count is only a filler.
        count = items[1].shape[0] if len(items) > 1 else as_dim(items[0])
        return Rows(
            keys[0], count, [p.reshape(column, shape=(count, *column.shape[1:])) for column in items[1:]], keys[1]
        )
    if kind is Shown:
        return Shown(items[0], keys[0]) if stage else keys[0](items[0])
    if kind is Text:
        return Text(tuple(items)) if stage else "".join(items)
    if kind is slice:
        return slice(*items)
    if kind is deque:
        return deque(items, keys[0])
    if kind is defaultdict:
        return defaultdict(keys[0].thing, items[0])
    if kind is Rebuilt:
        return keys[0](*items)
    if is_sparse_class(kind):
        return kind._of(items)
    if issubclass(kind, dict):
        return kind({key.thing: item for key, item in zip(keys, items, strict=True)})
    if kind is list or issubclass(kind, tuple):
        items = items if stage else expand_rows(items)
        return items if kind is list else tuple.__new__(kind, items)
    thing = (
        object.__new__(kind)
        if is_python_code(kind.__new__) and not issubclass(kind, BaseException)
        else kind.__new__(kind)
    )
    for name, item in zip(keys, items, strict=False):
        if isinstance(member := class_member(kind, name), MemberDescriptorType):
            member.__set__(thing, item)
        else:
            vars(thing)[name] = item
    if isinstance(thing, BaseException):
        thing.args = items[-1]
        if "__cause__" in vars(thing):
            thing.__cause__ = vars(thing).pop("__cause__")
        if isinstance(thing, SystemExit):
            SystemExit.__init__(thing, *thing.args)  # Sets the exit status.
    return thing


class Rebuilt:
    """This is the kind of an object that its one key, a function, makes from its items."""


def note_copied(stage: Stage, thing: Any) -> None:
    """Forbid changes to all that could change in `thing`."""
    if isinstance(thing, Choice):
        for option in thing.options:
            note_copied(stage, option)
    elif isinstance(thing, Tensor):
        stage.aliasing.copied[id(stage.own(thing))] = stage.own(thing)
        note_copied(stage, thing._base if isinstance(thing, StagedArray) else None)
    elif (isinstance(thing, tuple | Sparse) or stage.is_local(thing)) and id(thing) not in stage.aliasing.copied:
        stage.aliasing.copied[id(thing)] = thing
        for part in parts[2] if (parts := parts_of(thing)) else ():
            note_copied(stage, part)


def row_at(rows: Rows, index: Value) -> Any:
    row = unpack(rows.pattern, (p.gather(column, index) for column in rows.columns))
    if isinstance(current.trace, Stage):
        note_copied(current.trace, row)
    return row


def expand_rows(items: Sequence[Any]) -> list[Any]:
    """Return `items`, with each Rows expanded. Their counts must be known."""
    expanded = []
    for item in items:
        if isinstance(item, Rows):
            assert isinstance(item.count, int)
            expanded += [row_at(item, p.scalar(position, int64)) for position in range(item.count)]
        else:
            expanded.append(item)
    return expanded
