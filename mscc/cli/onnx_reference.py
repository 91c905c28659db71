"""ONNX Runtime as the reference that `mscc verify` compares a compiled ONNX file with."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mscc.ir.dtypes import Array
from mscc.tensors.tensor import Tensor


def onnx_runtime(file: Path, weights: Mapping[str, Array], own: Mapping[str, Array]) -> Callable[..., Any] | None:
    """Returns a function that runs the file there, or says why not. The folder has `weights`, and the file `own`."""
    try:
        if any(
            weights[name].tobytes() != own[name].astype(weights[name].dtype).tobytes() for name in weights.keys() & own
        ):
            raise ValueError("the folder's weights are not the file's")
        session = _session(file)
    except ValueError as reason:
        print(f"Comparing with mscc's eager execution and not with ONNX Runtime, since {reason}", file=sys.stderr)
        return None
    names = [each.name for each in session.get_inputs()]

    def run(*inputs: Tensor) -> Any:
        results = session.run(None, {name: x.asnumpy() for name, x in zip(names, inputs, strict=True)})
        return results[0] if len(results) == 1 else tuple(results)

    return run


def _session(file: Path) -> Any:
    if importlib.util.find_spec("onnxruntime") is None:
        raise ValueError("it is not installed")
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    # Its optimizations of quantized models change their results.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return runtime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        raise ValueError(f"it cannot load the file: {str(error).splitlines()[0]}") from None
