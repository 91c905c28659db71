"""The safetensors header of a model's weights. The weights file and the generated `save` both use it."""

from __future__ import annotations

import json
from collections.abc import Sequence

from mscc.ir import Weight


def header_pieces(weights: Sequence[Weight]) -> list[str]:
    """The header, cut after each tensor, for weights that lie end to end in this order."""
    pieces, offset = ['{"__metadata__":{"mscc_format_version":"1"}'], 0
    for weight in weights:
        dtype, size = weight.type.dtype, weight.type.size
        assert isinstance(size, int)
        end = offset + size * dtype.itemsize
        record = {"dtype": dtype.short_name.upper(), "shape": weight.type.shape, "data_offsets": (offset, end)}
        pieces.append(f",{json.dumps(weight.name)}:{json.dumps(record, separators=(',', ':'))}")
        offset = end
    # Spaces bring the data to a multiple of 8 bytes.
    return [*pieces, "}" + " " * (-(sum(map(len, pieces)) + 1) % 8)]
