"""A package holds a weight packed, and in no other form, if its entries read only one packed copy of it.

The runtime packs such a weight as it loads it, and unpacks it for `save` and `get_state`. So the weight takes its
memory once, and the first call has nothing to pack. What is derived from the packed copy then reads the weight itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mscc import primitives as p
from mscc.ir import Entry, Value, Weight
from mscc.ir.dtypes import uint8
from mscc.ir.nodes import Derivation, Packing
from mscc.passes.fold_weights import derivation_of
from mscc.primitives.strides import Strided, split_runs


def hold_packed(entries: Sequence[Entry]) -> None:
    """Replaces such derived weights in optimized entries."""
    read = {weight for entry in entries for weight in _weights_read(entry)}
    derivations = {weight.derivation for entry in entries for weight in entry.weights if weight.derivation}
    packed = {
        each: Weight(packing.source.name, each.function.body.results[0].type, packing=packing)
        for each in derivations
        if (packing := _packing_by(each))
    }
    others = derivations - packed.keys()
    read.update(source for each in others for source in _from_packed(each, packed).sources)
    uses = Counter(each.sources[0] for each in packed)
    held = {each: source for each in packed if uses[source := each.sources[0]] == 1 and source not in read}
    rederived = {each: _from_packed(each, held) for each in others}

    def as_held(weight: Weight) -> Weight:
        if weight.derivation is None:
            return weight
        if weight.derivation in held:
            return replace(packed[weight.derivation], name=weight.name)
        return replace(weight, derivation=rederived.get(weight.derivation, weight.derivation))

    for entry in entries:
        entry.weights = list(map(as_held, entry.weights))


def _from_packed(derivation: Derivation, packed: dict[Derivation, Weight]) -> Derivation:
    """Makes a derivation start from these packed weights, where it would pack their sources itself."""
    body = derivation.function.body
    if not all(isinstance(op.operator, p.Primitive) for op in body.ops):
        return derivation
    weights = dict(zip(body.params, derivation.sources, strict=True))
    packs = {op.result: derivation_of(op.result, weights) for op in body.ops if op.operator is p.pack}
    found = {value: packed[each] for value, each in packs.items() if each in packed}
    return derivation_of(body.results[0], weights | found) if found else derivation


def _weights_read(entry: Entry) -> list[Weight]:
    body = entry.function.body
    used = {*body.results, *(value for op in body.ops for value in op.uses())}
    pairs = zip(entry.weight_params, entry.weights, strict=True)
    return [*entry.updated, *(weight for param, weight in pairs if param in used)]


def _packing_by(derivation: Derivation) -> Packing | None:
    pack = derivation.function.body.results[0].made_by(p.pack)
    if pack is None or len(derivation.sources) != 1:
        return None
    (source,), (matrix,) = derivation.sources, pack.operands
    words = matrix.made_by(p.bytes_to_words)
    if not all(op is pack or op is words or isinstance(op.operator, p.View) for op in derivation.function.body.ops):
        return None
    if words:
        (matrix,) = words.operands
        if words.attrs["axis"] != pack.attrs["transposed"] or words.attrs["flips"] != (matrix.dtype is uint8):
            return None
    layout = layout_in_source(matrix, may_reshape=True)
    runs = layout and layout.offset == 0 and split_runs(layout.runs(), matrix.shape[1])
    if not runs or matrix.type.size != source.type.size or source.type.dtype.is_complex:
        return None
    depth, cols, _ = p.pack.sizes(matrix.type, **pack.attrs)
    assert isinstance(depth, int) and isinstance(cols, int)
    steps, columns = runs[::-1] if pack.attrs["transposed"] else runs
    if (steps, columns) == ([(depth, cols)], [(cols, 1)]):
        return Packing(source, depth, cols, has_column_lines=False, taps=1, in_words=bool(words))
    taps = steps[0][0] if len(steps) == 2 else 1
    assert isinstance(taps, int)
    is_filter = columns == [(cols, depth)] and steps in ([(depth, 1)], [(taps, 1), (depth // taps, taps)])
    return Packing(source, depth, cols, has_column_lines=True, taps=taps, in_words=bool(words)) if is_filter else None


def layout_in_source(x: Value, *, may_reshape: bool = False) -> Strided | None:
    """Finds a view's elements in the tensor that it looks at. With `may_reshape`, only their order counts."""
    op = x.op
    if op is None or not isinstance(op.operator, p.View):
        return Strided.dense(x.shape)
    if may_reshape and op.operator is p.reshape:
        return layout_in_source(op.operands[0], may_reshape=True)
    layout = layout_in_source(op.operands[0])
    return layout and op.operator.restride(layout, **op.attrs)
