"""Gives a package the codes and the scales of its quantized weights, in the place of those."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass

import numpy as np

from mscc.formats.matching import listing
from mscc.formats.quantized import CODES, SCALES
from mscc.ir import Builder, TensorType, Value, Weight, building
from mscc.ir.dtypes import Array
from mscc.primitives import known_data
from mscc.quantization import BITS, matching
from mscc.staging.export import Exported
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor
from mscc.toolchain.cpu_count import usable_cpus
from mscc.transforms.quantization import MIN_ELEMENTS, Layout, choose_layouts, with_stored_codes

# NumPy works on so many elements at a time, which stay in the cache.
_PIECE = 1 << 16


@dataclass(frozen=True)
class Quantizing:
    """Holds what `--quantize` and `--quantize-exclude` ask for."""

    width: str | None = None
    excluded: Sequence[str] = ()


def quantize_weights(
    exported: Exported, asked: Quantizing, progress: Callable[[str], AbstractContextManager[object]]
) -> Exported:
    """Quantizes the Parameters that are asked for here, or that the program has marked."""
    kept = matching([weight.name for weight in exported.tensors], asked.excluded)
    for weight, tensor in exported.tensors.items():
        if weight.name in kept or weight.fill is not None:
            weight.bits = None
        elif asked.width and isinstance(tensor, Parameter):
            weight.bits = BITS[asked.width]
    layouts, arrays = choose_layouts(exported.entries), exported.weights
    if asked.width and not layouts:
        raise ValueError(
            f"there is nothing to quantize: that takes a Parameter of {MIN_ELEMENTS} or more floats, which a product, "
            "a convolution or an embedding reads and no entry writes"
        )
    if not layouts:
        return exported
    with progress("quantizing"), ThreadPoolExecutor(usable_cpus()) as pool:
        encoded = dict(zip(layouts, pool.map(encode, [arrays[x] for x in layouts], layouts.values()), strict=True))
    names, stored = {weight.name for weight in exported.tensors}, dict[Weight, tuple[Layout, Weight, Weight]]()
    if broken := [weight.name for weight, (_, scales) in encoded.items() if not np.isfinite(np.float32(scales)).all()]:
        print(f"Not quantizing {listing(broken)}, for the infinities or NaN there", file=sys.stderr)
    for weight, (codes, scales) in encoded.items():
        if weight.name in broken:
            continue
        own = Weight(weight.name + CODES, TensorType.of(codes), layout=asdict(layouts[weight]))
        own_scales = Weight(weight.name + SCALES, TensorType.of(scales))
        if taken := sorted(names & {own.name, own_scales.name}):
            raise ValueError(f"`{weight.name}` cannot be quantized, since another weight is named `{taken[0]}`")
        stored[weight] = layouts[weight], own, own_scales
        del exported.tensors[weight]
        exported.tensors |= {own: Tensor.from_numpy(codes), own_scales: Tensor.from_numpy(scales)}
        exported.quantized[weight] = layouts[weight]
    exported.entries = [with_stored_codes(entry, stored) for entry in exported.entries]
    return exported


def _eager(array: Array) -> Value:
    return Value(TensorType.of(array), data=array)


def encode(weight: Array, layout: Layout) -> tuple[Array, Array]:
    matrix = weight.transpose(layout.axes).reshape(layout.rows, -1)
    step = max(1, _PIECE // matrix.shape[1])
    with building(Builder(None, evaluates=True)):
        pieces = [layout.encode(_eager(matrix[first : first + step])) for first in range(0, layout.rows, step)]
    codes, scales = (np.concatenate([known_data(each) for each in part]) for part in zip(*pieces, strict=True))
    return codes, scales
