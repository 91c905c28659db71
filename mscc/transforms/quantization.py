"""Replaces the large weights that products and embeddings read by their blocks of 8-bit or 4-bit codes.

    x @ w.T        x @ decode_blocks(codes, scales).T

A weight is stored as a matrix whose rows run along the depth of the first product that reads it. A package holds the
codes and the scales as its weights. Under `@jit` they are computed from the Parameter, and so become derived weights.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar, cast

from mscc import primitives as p
from mscc.ir import Block, Builder, Entry, Function, Op, Value, Weight, building
from mscc.ir.dtypes import float32
from mscc.primitives.blocks import BLOCK
from mscc.primitives.contractions import Sliding, loops_of
from mscc.primitives.control import results_for
from mscc.transforms.rewriter import Rewriter, derive

# A smaller weight saves little, and is often a sensitive one.
MIN_ELEMENTS = 4096
# Shorter blocks would spend much of the saving on their scales.
_MIN_BLOCK = 8
# A table with fewer rows, of which one is taken at a time, is likely the norms or the biases of a stack of layers.
_MIN_TABLE_ROWS = 256
_T = TypeVar("_T")


@dataclass(frozen=True)
class Layout:
    """The weight, permuted by `axes`, is a matrix of `rows` rows, each of which is padded to whole blocks."""

    bits: int
    block: int
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    rows: int

    @property
    def length(self) -> int:
        return math.prod(self.shape) // self.rows

    def encode(self, matrix: Value) -> tuple[Value, Value]:
        if missing := -self.length % self.block:
            zeros = p.zeros(matrix.type.with_shape((matrix.shape[0], missing)))
            matrix = p.concat(matrix, zeros, axis=1)
        return p.encode_blocks(matrix, self.bits, self.block)

    def as_matrix(self, weight: Value) -> Value:
        return p.reshape(p.permute(weight, axes=self.axes), shape=(self.rows, self.length))

    def permuted(self, axes: Sequence[int]) -> Layout:
        """Returns the layout by which the same codes stand for the weight's transpose."""
        return replace(self, shape=tuple(self.shape[x] for x in axes), axes=tuple(map(axes.index, self.axes)))

    def decode(self, codes: Value, scales: Value) -> Value:
        shape = tuple(self.shape[axis] for axis in self.axes)
        # The rows keep their own axes, so that a slice of any of them can be taken before it is decoded.
        rows = next(shape[:count] for count in range(len(shape)) if math.prod(shape[:count]) == self.rows)
        parts = (p.reshape(x, shape=(*rows, x.shape[1])) for x in (codes, scales))
        permuted = p.reshape(p.slice_axis(p.decode_blocks(*parts), len(rows), 0, self.length), shape=shape)
        return p.permute(permuted, axes=p.inverse_permutation(self.axes))


def choose_layouts(entries: Sequence[Entry]) -> dict[Weight, Layout]:
    """Returns a layout for each weight that asks for `bits` and can have them."""
    written = {weight for entry in entries for weight in entry.updated}
    products, lookups = dict[Weight, Layout](), dict[Weight, Layout]()
    visited = set[tuple[Value, tuple[Weight, p.Strided]]]()

    def visit(function: Function, params: dict[Value, tuple[Weight, p.Strided]]) -> None:
        views = dict(each for each in params.items() if each not in visited)
        visited.update(views.items())
        for op in function.body.walk() if views else ():
            if isinstance(op.operator, p.Call):
                callee, passed = op.attrs["callee"], _passed_whole(op, views)
                # Only these can be passed as their codes.
                whole = (at for at in passed if _before_permutes(op.operands[at]) in params)
                visit(callee, {callee.body.params[at]: passed[at] for at in whole})
            for position, (weight, seen) in ((at, views[x]) for at, x in enumerate(op.operands) if x in views):
                if isinstance(op.operator, p.View) and (layout := op.operator.restride(seen, **op.attrs)):
                    views[op.result] = weight, layout
                elif _passes_through(op):
                    views[op.result] = weight, seen
                elif op.operator is p.gather:
                    _, *indices = op.operands
                    found = _layout(weight, seen, _ranks(op, position), _MIN_BLOCK)
                    if found and (indices[0].rank or found.rows >= _MIN_TABLE_ROWS or found.length >= MIN_ELEMENTS):
                        lookups.setdefault(weight, found)
                    if len(indices) == 1 and len(seen.shape) > 2:  # A product may read one matrix of a stack.
                        (axis,), strides = op.attrs["axes"], list(seen.strides)
                        strides[axis : axis + 1] = [0] * indices[0].rank
                        views[op.result] = weight, p.Strided(op.result.shape, tuple(strides))
                elif found := _layout(weight, seen, _ranks(op, position), BLOCK):
                    products.setdefault(weight, found)

    for entry in entries:
        pairs = zip(entry.weight_params, entry.weights, strict=True)
        asking = ((param, x) for param, x in pairs if x.bits and x not in written and _is_large(x))
        visit(entry.function, {param: (weight, p.Strided.dense(param.shape)) for param, weight in asking})
    return lookups | products


def _before_permutes(x: Value) -> Value:
    return _before_permutes(op.operands[0]) if (op := x.made_by(p.permute)) else x


def _passed_whole(call: Op, known: Mapping[Value, _T]) -> dict[int, _T]:
    """Returns what is known of each operand that the callee gets as it is, by its position."""
    mapped = call.attrs.get("mapped") or (False,) * len(call.operands)
    params = call.attrs["callee"].body.params
    return {
        at: known[x]
        for at, x in enumerate(call.operands)
        if x in known and not mapped[at] and params[at].type == x.type
    }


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


def _layout(weight: Weight, seen: p.Strided, ranks: list[int] | None, least_length: int) -> Layout | None:
    if ranks is None:
        return None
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
    return Layout(weight.bits, min(BLOCK, length + length % 2), shape, axes, rows) if length >= least_length else None


def with_stored_codes(entry: Entry, stored: Mapping[Weight, tuple[Layout, Weight, Weight]]) -> Entry:
    """Returns an entry that takes the given codes and scales in the place of those weights."""
    first, rewriter, body = len(entry.function.body.params) - len(entry.weights), _Substitution(), Block()
    with building(Builder(body)):
        body.params = rewriter.narrow_params(
            entry.function.body.params,
            {
                at: _Encoded(stored[weight][0], [Value(part.type, part.name) for part in stored[weight][1:]])
                for at, weight in enumerate(entry.weights, first)
                if weight in stored
            },
        )
        body.results = rewriter.inline(entry.function.body)
    weights = [each for weight in entry.weights for each in (stored[weight][1:] if weight in stored else [weight])]
    return replace(entry, function=Function(entry.name, body), weights=weights)


def with_derived_codes(entry: Entry, layouts: Mapping[Weight, Layout] | None = None) -> Entry:
    """Returns an entry that quantizes its weights itself, or just those in `layouts`. The passes then do that once."""
    layouts = choose_layouts([entry]) if layouts is None else layouts
    if not layouts:
        return entry
    rewriter, body = _Substitution(), Block()
    with building(Builder(body)):
        body.params = rewriter.fresh_params(entry.function.body.params)
        for param, weight in zip(entry.weight_params, entry.weights, strict=True):
            if layout := layouts.get(weight):
                rewriter.decode(param, _Encoded(layout, layout.encode(layout.as_matrix(rewriter.read(param)))))
        body.results = rewriter.inline(entry.function.body)
    return replace(entry, function=Function(entry.name, body))


class _Encoded(NamedTuple):
    layout: Layout
    # The codes and the scales.
    parts: Sequence[Value]


class _Substitution(Rewriter):
    """Products read the decoded float32 numbers themselves, whatever the weight's own dtype."""

    def __init__(self) -> None:
        super().__init__()
        self.wide: dict[Value, Value] = {}
        self._encoded: dict[Value, _Encoded] = {}

    def decode(self, param: Value, encoded: _Encoded) -> None:
        self._encoded[param], self.wide[param] = encoded, encoded.layout.decode(*encoded.parts)
        self.values[param] = p.cast(self.wide[param], dtype=param.dtype)

    def narrow_params(self, params: Sequence[Value], chosen: Mapping[int, _Encoded]) -> list[Value]:
        """Returns fresh parameters, with codes and scales in the place of those at the chosen positions."""
        copies = self.fresh_params(params)
        for at, encoded in chosen.items():
            self.decode(params[at], encoded)
        return _with_parts(copies, chosen)

    def call(self, op: Op, callee: Function | None = None) -> Sequence[Value]:
        """A callee decodes for itself, since an argument would be stored whole."""
        if not (chosen := _passed_whole(op, self._encoded)):
            return super().call(op)
        assert isinstance(op.operator, p.Call)
        attrs, inner = self.attrs(op), _Substitution()
        source = attrs.pop("callee")

        def signature() -> tuple[list[Value], list[Value]]:
            own = {
                at: _Encoded(x.layout, [Value(each.type, each.name) for each in x.parts]) for at, x in chosen.items()
            }
            params = inner.narrow_params(source.body.params, own)
            return params, results_for(source.body, inner.read_all(source.body.params))

        key = ("quantized", *((at, x.layout) for at, x in chosen.items()))
        narrow = derive(source, key, source.name, signature, lambda _: inner.inline(source.body))
        if "mapped" in attrs:
            attrs["mapped"] = tuple(x for at, x in enumerate(attrs["mapped"]) for _ in range(1 + (at in chosen)))
        return op.operator(narrow, _with_parts(self.read_all(op.operands), chosen), **attrs)

    def op(self, op: Op) -> Sequence[Value]:
        if not isinstance(op.operator, p.Primitive) or self.wide.keys().isdisjoint(op.operands):
            return super().op(op)
        if op.operator is p.permute and (encoded := self._encoded.get(op.operands[0])):
            self._encoded[op.result] = _Encoded(encoded.layout.permuted(op.attrs["axes"]), encoded.parts)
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


def _with_parts(values: Sequence[Value], chosen: Mapping[int, _Encoded]) -> list[Value]:
    return [each for at, x in enumerate(values) for each in (chosen[at].parts if at in chosen else [x])]
