"""Replaces the large weights that products and embeddings read by their blocks of 8-bit or 4-bit codes.

    x @ w.T        x @ decode_blocks(codes, scales).T

A weight is stored as a matrix whose rows run along the depth of the first product that reads it. A package holds the
codes and the scales as its weights. Under `@jit` they are computed from the Parameter, and so become derived weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from mscc import primitives as p
from mscc.ir import Block, Builder, Entry, Function, Op, Value, Weight, building
from mscc.ir.dtypes import float32
from mscc.primitives.blocks import BLOCK
from mscc.primitives.contractions import Sliding, loops_of
from mscc.transforms.rewriter import Rewriter

# A smaller weight saves little, and is often a sensitive one.
MIN_ELEMENTS = 4096
# Shorter blocks would spend much of the saving on their scales.
_MIN_BLOCK = 8


@dataclass(frozen=True)
class Layout:
    """The weight, permuted by `axes`, is a matrix of `rows` rows, each of which is cut into blocks."""

    bits: int
    block: int
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    rows: int

    def encode(self, matrix: Value) -> tuple[Value, Value]:
        return p.encode_blocks(matrix, self.bits, self.block)

    def as_matrix(self, weight: Value) -> Value:
        return p.reshape(p.permute(weight, axes=self.axes), shape=(self.rows, math.prod(self.shape) // self.rows))

    def decode(self, codes: Value, scales: Value) -> Value:
        permuted = p.reshape(p.decode_blocks(codes, scales), shape=tuple(self.shape[axis] for axis in self.axes))
        return p.permute(permuted, axes=p.inverse_permutation(self.axes))


def choose_layouts(entries: Sequence[Entry]) -> dict[Weight, Layout]:
    """Returns a layout for each weight that asks for `bits` and can have them."""
    written = {weight for entry in entries for weight in entry.updated}
    products, lookups = dict[Weight, Layout](), dict[Weight, Layout]()
    for entry in entries:
        views = {
            param: (weight, p.Strided.dense(param.shape))
            for param, weight in zip(entry.weight_params, entry.weights, strict=True)
            if weight.bits and weight not in written and _is_large(weight)
        }
        for op in entry.function.body.walk() if views else ():
            for position, (weight, seen) in ((at, views[x]) for at, x in enumerate(op.operands) if x in views):
                if isinstance(op.operator, p.View) and (layout := op.operator.restride(seen, **op.attrs)):
                    views[op.result] = weight, layout
                elif _passes_through(op):
                    views[op.result] = weight, seen
                elif (ranks := _ranks(op, position)) and (found := _layout(weight, seen, ranks)):
                    (lookups if op.operator is p.gather else products).setdefault(weight, found)
    return lookups | products


def _is_large(weight: Weight) -> bool:
    size = weight.type.size
    return weight.type.dtype.is_float and weight.type.rank > 1 and isinstance(size, int) and size >= MIN_ELEMENTS


def _passes_through(op: Op) -> bool:
    return op.operator in (p.identity, p.stop_gradient) or (op.operator is p.cast and op.result.dtype.is_float)


def _ranks(op: Op, position: int) -> list[int] | None:
    """Ranks an operand's axes for storage: 0 for those that pick a row, then a filter's taps, then its channels."""
    if op.operator is p.gather:
        return [0 if axis in op.attrs["axes"] else 2 for axis in range(op.operands[0].rank)]
    if not isinstance(op.operator, p.Contraction):
        return None
    subscripts = op.operator.general_form(*(x.type for x in op.operands), **op.attrs)["subscripts"]
    taps = {axis.tap for own in subscripts for axis in own if isinstance(axis, Sliding)}
    kept = loops_of(subscripts.result)
    if any(isinstance(axis, Sliding) for axis in subscripts[position]):
        return None
    return [0 if label in kept else 1 if label in taps else 2 for label in subscripts[position]]


def _layout(weight: Weight, seen: p.Strided, ranks: list[int]) -> Layout | None:
    shape, steps = cast(tuple[tuple[int, ...], ...], (weight.type.shape, p.Strided.dense(weight.type.shape).strides))
    spans = [
        (abs(stride), abs(stride) * size, rank)
        for size, stride, rank in zip(seen.shape, seen.strides, ranks, strict=True)
        if isinstance(size, int) and isinstance(stride, int)
    ]
    own = [next((rank for least, end, rank in spans if least <= step < end), 0) for step in steps]
    axes = tuple(sorted(range(len(shape)), key=own.__getitem__))
    rows = math.prod(size for size, rank in zip(shape, own, strict=True) if rank == 0)
    length = math.prod(shape) // rows
    assert weight.bits is not None
    for bits in (weight.bits, 8):
        for block in range(BLOCK, _MIN_BLOCK - 1, -1):
            if length >= BLOCK and length % block == 0 and (bits == 8 or block % 2 == 0):
                return Layout(bits, block, shape, axes, rows)
    return None


def with_stored_codes(entry: Entry, stored: Mapping[Weight, tuple[Layout, Weight, Weight]]) -> Entry:
    """Returns an entry that takes the given codes and scales in the place of those weights."""
    params: dict[Weight, list[Value]] = {}

    def read(weight: Weight, _: Value) -> Value:
        layout, *parts = stored[weight]
        params[weight] = [Value(part.type, part.name) for part in parts]
        return layout.decode(*params[weight])

    copy = _reading(entry, stored, read)
    pairs = list(zip(copy.weights, copy.weight_params, strict=True))
    copy.function.body.params[len(copy.function.body.params) - len(pairs) :] = [
        each for weight, param in pairs for each in params.get(weight, [param])
    ]
    copy.weights = [each for weight, _ in pairs for each in (stored[weight][1:] if weight in stored else [weight])]
    return copy


def with_derived_codes(entry: Entry) -> Entry:
    """Returns an entry that quantizes its weights itself, which the passes then do once."""
    layouts = choose_layouts([entry])

    def read(weight: Weight, param: Value) -> Value:
        layout = layouts[weight]
        return layout.decode(*layout.encode(layout.as_matrix(param)))

    return _reading(entry, layouts, read) if layouts else entry


def _reading(entry: Entry, chosen: Mapping[Weight, object], read: Callable[[Weight, Value], Value]) -> Entry:
    rewriter, body = _Substitution(), Block()
    with building(Builder(body)):
        body.params = rewriter.fresh_params(entry.function.body.params)
        for param, weight in zip(entry.weight_params, entry.weights, strict=True):
            if weight in chosen:
                rewriter.wide[param] = read(weight, rewriter.read(param))
                rewriter.values[param] = p.cast(rewriter.wide[param], dtype=param.dtype)
        body.results = rewriter.inline(entry.function.body)
    return replace(entry, function=Function(entry.name, body))


class _Substitution(Rewriter):
    """Products read the decoded float32 numbers themselves, whatever the weight's own dtype."""

    def __init__(self) -> None:
        super().__init__()
        self.wide: dict[Value, Value] = {}

    def op(self, op: Op) -> Sequence[Value]:
        if not isinstance(op.operator, p.Primitive) or self.wide.keys().isdisjoint(op.operands):
            return super().op(op)
        operands = [self.wide.get(x) or self.read(x) for x in op.operands]
        if isinstance(op.operator, p.Contraction):
            return [op.operator.accumulated(op.result.dtype, *operands, **self.attrs(op))]
        if isinstance(op.operator, p.View) or op.operator is p.gather:
            result = op.operator(*operands, **self.attrs(op))
        elif _passes_through(op):
            result = operands[0]
        else:
            return super().op(op)
        if op.operator is not p.gather:
            self.wide[op.result] = result
        assert result.dtype is float32
        return [p.cast(result, dtype=op.result.dtype)]
