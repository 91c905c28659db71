"""Function outlining: the equal layers of a deep network become calls of one function, in all entries together.

    h = x + tanh(x @ w1) @ v1        h = @layer(x, w1, v1)
    y = h + tanh(h @ w2) @ v2        y = @layer(h, w2, v2)

Tiling, fusion, the memory plan and lowering then handle one layer instead of all. The pass runs once layouts are chosen
and weights are packed and folded, so a derived weight is just an argument, and so is what CSE has left in common.

Views, constants and formulas that are never stored *float*: they do not count when layers are compared or cut apart,
and each function gets a copy of those that it reads. So no call makes a tensor that the flat program would not store.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from mscc import primitives as p
from mscc.ir import Block, Builder, Entry, Function, Op, Symbol, Value, building, substitute
from mscc.ir.nodes import values_in
from mscc.ir.scopes import Shared
from mscc.machine.cost import is_free, likely_bytes
from mscc.machine.target import Target
from mscc.passes.rematerialize import inflating_formula
from mscc.transforms.rewriter import Rewriter

# A layer has at least this many operations that do not float, and is repeated this often in a row.
_MIN_LAYER_OPS, _MIN_REPEATS = 12, 3
# Nothing fuses or tiles across a call. That costs little if a layer has this many matmuls and weights of its own.
_MIN_MATMULS = 2
# A layer with more results is one that a gradient reads, and it tiles better together with that.
_MAX_RESULTS = 8
# A function must spare the later passes this many operations, which take them about a third of a second.
_MIN_SAVED_OPS = 512
# This many of the commonest distances between equal stretches are tried as a layer's length.
_PERIODS_TRIED = 16
_WRITES = (p.scatter, p.write_slice)


def outline_layers(entries: Sequence[Entry], target: Target) -> bool:
    if sum(1 for entry in entries for _ in entry.function.body.walk()) < _MIN_SAVED_OPS:
        return False
    equal: dict[Hashable, list[_Layer]] = defaultdict(list)
    symbols: dict[int, Symbol] = defaultdict(Symbol)
    for entry in entries:
        if not _trains(entry, target):
            for layer in _Finder(entry, target, symbols).layers(entry.function.body):
                equal[tuple(layer.key)].append(layer)
    groups = [layers for layers in equal.values() if (len(layers) - 1) * len(layers[0].ops) >= _MIN_SAVED_OPS]
    for layers in groups:
        _note_sharers(layers)
    functions = [layers[0].as_function() for layers in groups]
    calls: dict[Op, Op | None] = {}
    for layers, function in zip(groups, functions, strict=True):
        for layer in layers:
            calls |= dict.fromkeys(layer.anchors)
            calls[layer.anchors[0]] = layer.as_call(function)
    for block in {layer.block for layers in groups for layer in layers}:
        block.ops = [new for op in block.ops if (new := calls.get(op, op)) is not None]
    return bool(groups)


def _note_sharers(layers: Sequence[_Layer]) -> None:
    """Gives each operation of the first layer the locations of all, if they have scopes, by which reports name them."""
    for equal in zip(*(Block(ops=layer.ops).walk() for layer in layers), strict=True):
        if (own := equal[0].location) is not None and own.scope is not None:
            locations = tuple(op.location for op in equal if op.location is not None)
            equal[0].location = replace(own, scope=Shared(own.scope, locations))


def _trains(entry: Entry, target: Target) -> bool:
    """Tells whether it replaces a large weight whole. A call may fail, so such an update could not fuse past one."""
    ops = entry.function.body.walk()
    written_in_part = {op.result.type.size for op in ops if op.operator in _WRITES}
    return any(likely_bytes(x) > target.l1_bytes // 8 and x.type.size not in written_in_part for x in entry.updates)


def _source_line(op: Op) -> Hashable:
    """Returns what of a location must agree. Each node of a graph file has its own, which only errors need."""
    is_node = op.location is not None and op.location.node
    return None if is_node and not (op.operator.may_fail or op.operator.effectful) else op.location


class _Layer:
    """Describes a stretch of a block. Two with equal keys compute the same function of their `params`."""

    def __init__(self, name: str, block: Block, floating: set[Op], symbols: dict[int, Symbol]) -> None:
        self.block = block
        # These are its operations that do not float, and those together with the floating ones that they read.
        self.anchors: list[Op] = []
        self.ops: list[Op] = []
        self.params: list[Value] = []
        self.results: list[Value] = []
        self.key: list[Hashable] = []
        self._name, self._floating, self._symbols = name, floating, symbols
        self._numbers: dict[Value, int] = {}

    def fill(self, anchors: list[Op], results: list[Value]) -> None:
        self.anchors, self.results = anchors, results
        for op in anchors:
            self._add(op)
        self.key.append(tuple(self._numbers[x] for x in results))

    def _add(self, op: Op) -> None:
        for value in op.uses():
            self._need(value)
        self.ops.append(op)
        self.key.append(self._describe(op))

    def _need(self, value: Value) -> None:
        if value in self._numbers:
            return
        if value.op is not None and value.op in self._floating:
            self._add(value.op)
        else:
            for size in values_in(value.shape):
                self._need(size)
            self.params.append(value)
            self.key.append(self._define([value]))

    def _renamed(self, item: Any) -> Any:
        if isinstance(item, p.Action):
            return item.key
        return substitute(item, lambda size: self._symbols[self._numbers[size]].dim)

    def _define(self, values: Sequence[Value]) -> Hashable:
        for value in values:
            self._numbers[value] = len(self._numbers)
        return tuple((value.dtype, self._renamed(value.shape), value.range) for value in values)

    def _describe(self, op: Op) -> Hashable:
        regions = tuple(
            (self._define(each.params), *map(self._describe, each.ops), *(self._numbers[x] for x in each.results))
            for each in op.regions
        )
        attrs = tuple((name, self._renamed(attr)) for name, attr in sorted(op.attrs.items()))
        operands = tuple(self._numbers[x] for x in op.operands)
        # CSE has given a floating operation the line of whichever came first.
        line = None if op in self._floating else _source_line(op)
        return op.operator, operands, attrs, regions, self._define(op.results), line

    def as_function(self) -> Function:
        function, rewriter = Function(f"{self._name}_layer"), Rewriter()
        with building(Builder(function.body)):
            function.body.params = rewriter.fresh_params(self.params)
            function.body.results = rewriter.inline(Block(ops=self.ops, results=self.results))
        return function

    def as_call(self, callee: Function) -> Op:
        """Returns a call that takes over the layer's results."""
        operator = p.effectful_call if any(op.effectful for op in self.anchors) else p.call
        call = Op(operator, tuple(self.params), {"callee": callee}, self.results, location=self.anchors[0].location)
        for result in self.results:
            result.op = call
        return call


class _Finder:
    def __init__(self, entry: Entry, target: Target, symbols: dict[int, Symbol]) -> None:
        self._name, self._symbols = entry.name, symbols
        floating: list[Op] = []
        for op in entry.function.body.walk():
            if is_free(op):
                floating.append(op)
            elif isinstance(op.operator, p.Elementwise):
                floating += inflating_formula(op.result, target)
        # A caller must be able to name the sizes of a call's results.
        self._floating = {
            op for op in floating if not op.operator.may_fail and (op.result.type != p.INDEX or not op.operands)
        }
        self._sources = cache(self._find_sources)

    def _find_sources(self, value: Value) -> frozenset[Value]:
        """Returns the stored values that reading this one reads."""
        if value.op is None or value.op not in self._floating:
            return frozenset([value])
        return frozenset[Value]().union(*map(self._sources, value.op.uses()))

    def layers(self, block: Block) -> Iterator[_Layer]:
        anchors = [op for op in block.ops if op not in self._floating]
        runs = list(_periodic_runs([_sketch(op) for op in anchors]))
        readers: dict[Value, list[int]] = defaultdict(list)
        for position, read in enumerate([*(op.uses() for op in anchors), block.results] if runs else ()):
            for source in frozenset[Value]().union(*map(self._sources, read)):
                readers[source].append(position)
        covered: set[Op] = set()
        for run in runs:
            for start in range(_first_cut(run, anchors, readers), run.stop - run.step + 1, run.step):
                end = start + run.step
                own, layer = anchors[start:end], _Layer(self._name, block, self._floating, self._symbols)
                results = [x for op in own for x in op.results if readers[x] and readers[x][-1] >= end]
                if self._is_layer(own, results, readers, range(start, end), run):
                    layer.fill(own, results)
                    covered.update(own)
                    yield layer
        for op in anchors:
            for region in () if op in covered else op.regions:
                yield from self.layers(region)

    def _is_layer(
        self, ops: list[Op], results: list[Value], readers: dict[Value, list[int]], span: range, run: range
    ) -> bool:
        everything = list(Block(ops=ops).walk())
        if any(op.operator.effectful and op.operator is not p.fail for op in everything):
            return False
        made = {x for op in ops for x in op.results}
        if len(results) > _MAX_RESULTS or any(size in made for x in results for size in values_in(x.shape)):
            return False
        read = {source for op in ops for x in op.uses() for source in self._sources(x) if source not in made}
        if any(map(_is_written_through_view, (*read, *results))):
            return False
        # The steps of an unrolled recurrence share their weights, and are better tiled together.
        own_weights = [x for x in read if x.rank and all(at in span for at in readers[x] if run.start <= at < run.stop)]
        matmuls = [op for op in everything if isinstance(op.operator, p.Contraction)]
        return min(len(matmuls), len(own_weights)) >= _MIN_MATMULS


def _is_written_through_view(x: Value) -> bool:
    """Tells whether `x` stays strided within the tensor that it updates, so that a call would have to copy it."""
    while x.op is not None and x.op.operator in _WRITES:
        x = x.op.operands[0]
        if x.op is not None and x.op.operator in (p.permute, p.strided_slice, p.gather):
            return True
    return False


def _sketch(op: Op) -> Hashable:
    """Returns a cheap part of an operation's key."""
    types = ((x.dtype, *(size if isinstance(size, int) else None for size in x.shape)) for x in op.results)
    return op.operator, _source_line(op), *types


def _periodic_runs(items: Sequence[Hashable]) -> Iterator[range]:
    """Yields disjoint stretches in which each item equals the one a step before."""
    numbers: dict[Hashable, int] = {}
    tokens = [numbers.setdefault(item, len(numbers)) for item in items]
    latest: dict[tuple[int, ...], int] = {}
    distances: Counter[int] = Counter()
    for position in range(len(tokens) - _MIN_LAYER_OPS + 1):
        window = tuple(tokens[position : position + _MIN_LAYER_OPS])
        if (distance := position - latest.get(window, position)) >= _MIN_LAYER_OPS:
            distances[distance] += 1
        latest[window] = position
    is_taken = [False] * len(tokens)
    for period, _ in distances.most_common(_PERIODS_TRIED):
        start = 0
        for position in range(len(tokens) - period + 1):
            later = position + period
            if later == len(tokens) or tokens[position] != tokens[later] or is_taken[position] or is_taken[later]:
                if later - start >= _MIN_REPEATS * period:
                    is_taken[start:later] = [True] * (later - start)
                    yield range(start, later, period)
                start = position + 1


def _first_cut(run: range, ops: Sequence[Op], readers: dict[Value, list[int]]) -> int:
    """Finds where the first layer begins: where the fewest bytes cross, and if possible before what starts a kernel."""
    period = run.step
    # The cuts of the second period are compared, since those have a whole layer on either side.
    cuts = range(run.start + period, run.start + 2 * period)
    crossing = dict.fromkeys(cuts, 0)
    for position in range(run.start, cuts.stop):
        for value in ops[position].results:
            last = max((at for at in readers[value] if at <= position + period), default=position)
            size = likely_bytes(value)
            for cut in range(max(position + 1, cuts.start), min(last + 1, cuts.stop)):
                crossing[cut] += size

    def would_fuse(cut: int) -> bool:
        return isinstance(ops[cut].operator, p.Elementwise) and any(readers[x] == [cut] for x in ops[cut - 1].results)

    return min(cuts, key=lambda cut: (crossing[cut], would_fuse(cut))) - period
