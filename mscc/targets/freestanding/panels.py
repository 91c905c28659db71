"""Packs a constant right operand in the order in which `freestanding/gemm.h` reads it.

    x @ w.T        packed_matmul(x, pack_panels(w.T))

Flash is scarce, so the packed copy must take the weight's place: nothing else may read it, and it must not be narrow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from mscc import primitives as p
from mscc.ir import Block, Builder, Entry, Op, Value, Weight, building
from mscc.machine.cost import likely_bytes
from mscc.machine.target import Target
from mscc.passes.fold_weights import derivation_of, unchanging_values
from mscc.passes.manager import expand_operations
from mscc.targets.cpu.prepack import PACKED_FORMS, read_packed

# The packed copy, with the zeros that fill its last panel, may be this much larger than its source.
_MAX_GROWTH = 1.25


def pack_in_panels(entries: Sequence[Entry], target: Target) -> bool:
    # Each source in flash has the forms in which it is read. None stands for any but that of a packed operand.
    forms: dict[Hashable, set[Hashable]] = defaultdict(set)
    candidates: dict[Op, Hashable] = {}
    for entry in entries:
        unchanging = unchanging_values(entry, target)
        weights = dict(zip(entry.weight_params, entry.weights, strict=True))
        for reader, x in _reads(entry, unchanging):
            sources = _sources(x, weights)
            replaced = _replaced_source(reader, sources) if reader is not None and x is reader.operands[-1] else None
            for key, source in sources.items():
                if 2 * likely_bytes(x) >= likely_bytes(source):  # What is far smaller is derived from it.
                    forms[key].add(_form(x, weights) if key == replaced else None)
            if reader is not None and replaced is not None:
                candidates[reader] = replaced
    chosen = {op for op, key in candidates.items() if len(forms[key]) == 1 and None not in forms[key]}
    for entry in entries:
        expand_operations(entry.function, lambda op: _packing(op) if op in chosen else [op])
    return bool(chosen)


def _form(x: Value, weights: dict[Value, Weight]) -> Hashable:
    return weights[x] if x in weights else derivation_of(x, weights)


def _reads(entry: Entry, unchanging: set[Value]) -> Iterator[tuple[Op | None, Value]]:
    """Yields each unchanging value that is needed at run time, and the operation that reads it."""
    body = entry.function.body
    yield from ((None, x) for block in body.blocks() for x in block.results if x in unchanging)
    for op in body.walk():
        if unchanging.isdisjoint(op.results):
            yield from ((op, x) for x in op.operands if x in unchanging)


def _sources(x: Value, weights: dict[Value, Weight]) -> dict[Hashable, Value]:
    """Finds the weights and the constants that `x` is made from."""
    seen, pending, found = {x}, [x], dict[Hashable, Value]()
    while pending:
        value = pending.pop()
        if value.op is None:
            found[weights[value]] = value
        elif value.op.operator is p.constant:
            found[value.op.attrs["value"]] = value
        else:
            pending += (each for each in value.op.operands if each not in seen)
            seen.update(value.op.operands)
    return found


def _replaced_source(op: Op, sources: dict[Hashable, Value]) -> Hashable:
    """Returns the source whose place a packed right operand of `op` could take, or None."""
    b = op.operands[-1]
    if op.operator not in PACKED_FORMS or b.rank != 2 or b.dtype is not op.result.dtype or b.type.size in (0, 1):
        return None
    packed = p.pack_panels.infer(b.type).size * b.dtype.itemsize
    assert isinstance(packed, int)
    alike = (key for key, x in sources.items() if op.operator is p.byte_matmul or x.dtype is b.dtype)
    return next((key for key in alike if 1 / _MAX_GROWTH <= packed / likely_bytes(sources[key]) <= _MAX_GROWTH), None)


def _packing(op: Op) -> list[Op]:
    with building(builder := Builder(before := Block())):
        builder.location = op.location
        read_packed(op, p.pack_panels(op.operands[1]))
    return [*before.ops, op]
