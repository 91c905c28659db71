"""Turns the weights that no entry writes into constants, which the linker puts in flash.

What `fold_weights` derives from them is computed here, once, and a weight that nothing else reads is then left out.
This is the last pass, since another would fold a conversion of such a constant into a wider copy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from mscc import primitives as p
from mscc.ir import Entry, Op, Value, Weight
from mscc.ir.dtypes import Array
from mscc.primitives.interpreter import run_function
from mscc.primitives.sources import Literal


def mark_state(entries: Sequence[Entry]) -> None:
    """Lets the passes derive from just those weights that will be constants."""
    written = _written(entries)
    for weight in (weight for entry in entries for weight in entry.weights):
        weight.reports_writes = weight not in written


def _written(entries: Sequence[Entry]) -> set[Weight]:
    return {weight for entry in entries for weight in entry.updated}


def freeze_weights(entries: Sequence[Entry], values: Mapping[Weight, Array]) -> bool:
    def value_of(weight: Weight, param: Value) -> Array:
        if weight.derivation is None:  # A complex weight is read as its parts.
            return np.ascontiguousarray(values[weight]).view(param.dtype.numpy).reshape(_static_shape(param))
        function = weight.derivation.function
        (result,) = run_function(function, list(map(value_of, weight.derivation.sources, function.body.params)))
        return np.asarray(result)

    written = _written(entries)
    for entry in entries:
        body = entry.function.body
        used = {*body.results, *(value for op in body.ops for value in op.uses())}
        frozen = {x: each for x, each in zip(entry.weight_params, entry.weights, strict=True) if each not in written}
        for param, weight in frozen.items():
            if param in used:
                literal = Literal(value_of(weight, param), weight.name)
                param.op, param.data = Op(p.constant, (), {"value": literal}, [param]), literal.array
                body.ops.insert(0, param.op)
        body.params = [param for param in body.params if param not in frozen]
        entry.weights = [weight for weight in entry.weights if weight in written]
    return False


def _static_shape(value: Value) -> list[int]:
    return [size for size in value.shape if isinstance(size, int)]
