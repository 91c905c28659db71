"""A package holds a weight packed, and in no other form, if its entries read only one packed copy of it.

The runtime packs such a weight as it loads it, and unpacks it for `save` and `get_state`. So the weight takes its
memory once, and the first call has nothing to derive.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from mscc import primitives as p
from mscc.ir import Entry, Value, Weight
from mscc.ir.nodes import Derivation, Packing
from mscc.primitives.strides import Strided, split_runs


def hold_packed(entries: Sequence[Entry]) -> None:
    """Replaces such derived weights in optimized entries."""
    read = {weight for entry in entries for weight in _weights_read(entry)}
    derivations = {weight.derivation for entry in entries for weight in entry.weights if weight.derivation}
    uses = Counter(source for derivation in derivations for source in derivation.sources)
    alone = (each for each in derivations if all(uses[x] == 1 and x not in read for x in each.sources))
    packings = {each: packing for each in alone if (packing := _packing_by(each))}
    for entry in entries:
        entry.weights = [
            Weight(each.name, each.type, packing=packings[each.derivation]) if each.derivation in packings else each
            for each in entry.weights
        ]


def _weights_read(entry: Entry) -> list[Weight]:
    body = entry.function.body
    used = {*body.results, *(value for op in body.ops for value in op.uses())}
    pairs = zip(entry.weight_params, entry.weights, strict=True)
    return [*entry.updated, *(weight for param, weight in pairs if param in used)]


def _packing_by(derivation: Derivation) -> Packing | None:
    pack = derivation.function.body.results[0].made_by(p.pack)
    is_view = all(op is pack or isinstance(op.operator, p.View) for op in derivation.function.body.ops)
    if pack is None or not is_view or len(derivation.sources) != 1:
        return None
    (source,), (matrix,) = derivation.sources, pack.operands
    layout = layout_in_source(matrix, may_reshape=True)
    runs = layout and layout.offset == 0 and split_runs(layout.runs(), matrix.shape[1])
    if not runs or matrix.type.size != source.type.size:
        return None
    depth, cols, _ = p.pack.sizes(matrix.type, **pack.attrs)
    assert isinstance(depth, int) and isinstance(cols, int)
    steps, columns = runs[::-1] if pack.attrs["transposed"] else runs
    if (steps, columns) == ([(depth, cols)], [(cols, 1)]):
        return Packing(source, depth, cols, has_column_lines=False, taps=1)
    taps = steps[0][0] if len(steps) == 2 else 1
    assert isinstance(taps, int)
    is_filter = columns == [(cols, depth)] and steps in ([(depth, 1)], [(taps, 1), (depth // taps, taps)])
    return Packing(source, depth, cols, has_column_lines=True, taps=taps) if is_filter else None


def layout_in_source(x: Value, *, may_reshape: bool = False) -> Strided | None:
    """Finds a view's elements in the tensor that it looks at. With `may_reshape`, only their order counts."""
    op = x.op
    if op is None or not isinstance(op.operator, p.View):
        return Strided.dense(x.shape)
    if may_reshape and op.operator is p.reshape:
        return layout_in_source(op.operands[0], may_reshape=True)
    layout = layout_in_source(op.operands[0])
    return layout and op.operator.restride(layout, **op.attrs)
