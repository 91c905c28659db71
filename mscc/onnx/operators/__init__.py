"""The rules of `mscc.onnx.table`, by subject. Importing a module enters its rules."""

from mscc.onnx.operators import (
    arithmetic,
    control_flow,
    detection,
    indexing,
    layout,
    neural,
    quantization,
    quantized_products,
    random,
    recurrent,
    reductions,
    repacked,
    resizing,
    sequences,
    signals,
    spatial,
)

__all__ = [
    "arithmetic",
    "control_flow",
    "detection",
    "indexing",
    "layout",
    "neural",
    "quantization",
    "quantized_products",
    "random",
    "recurrent",
    "reductions",
    "repacked",
    "resizing",
    "sequences",
    "signals",
    "spatial",
]
