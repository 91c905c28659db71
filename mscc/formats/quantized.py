"""A quantized weight in a file: `NAME.codes`, `NAME.scales`, and their layout in the metadata.

docs/quantization.md describes it.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mscc.formats.records import Damaged
from mscc.ir.dtypes import Array

CODES, SCALES = ".codes", ".scales"


def scales_name(codes_name: str) -> str:
    return codes_name.removesuffix(CODES) + SCALES


def layout_text(layout: Mapping[str, Any]) -> str:
    return json.dumps(layout, separators=(",", ":"))


def decode(codes: Array, scales: Array, layout: Mapping[str, Any]) -> Array:
    """Returns the float32 weight."""
    shape, axes = layout["shape"], layout["axes"]
    if codes.dtype != {8: np.int8, 4: np.uint8}[layout["bits"]] or (len(codes), len(scales)) != (layout["rows"],) * 2:
        raise ValueError("the codes are of another type")
    blocks = codes.reshape(*scales.shape, layout["block"] * layout["bits"] // 8)
    if layout["bits"] == 4:
        blocks = np.concatenate([blocks & 15, blocks >> 4], axis=2).astype(np.int8) - 8
    padded, length = (
        (blocks * scales.astype(np.float32)[..., None]).reshape(len(codes), -1),
        math.prod(shape) // len(codes),
    )
    if not 0 <= padded.shape[1] - length < layout["block"]:
        raise ValueError("the rows are of another length")
    permuted = padded[:, :length].reshape([shape[axis] for axis in axes])
    if sorted(axes) != list(range(len(shape))):
        raise ValueError("the axes are no permutation")
    return np.ascontiguousarray(permuted.transpose(np.argsort(axes)))


def with_decoded(
    values: Mapping[str, Array], metadata: Mapping[str, Any], is_wanted: Callable[[str], bool]
) -> dict[str, Array]:
    """Returns the wanted values of a package's file, with each quantized weight in the place of its two parts."""
    quantized = {name for name in metadata if name.endswith(CODES)}
    parts = quantized | set(map(scales_name, quantized))
    if missing := sorted(parts - values.keys()):
        raise Damaged(f"it lacks `{missing[0]}`")
    wanted = {}
    for name, array in values.items():
        if name not in parts and is_wanted(name):
            wanted[name] = array
        elif name in quantized and is_wanted(own := name.removesuffix(CODES)):
            if not np.isfinite(scales := values[scales_name(name)].astype(np.float32)).all():
                raise Damaged(f"`{scales_name(name)}` has a scale that is not finite")
            try:
                wanted[own] = decode(array, scales, json.loads(metadata[name]))
            except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
                raise Damaged(f"`{name}` and its scales do not fit their layout in the metadata") from None
    return wanted
