"""Ahead-of-time compilation: from functions and Cells to a package on disk.

A front end describes each entry with `entry_request`, and hands `build_package` a function that stages them:

    request = entry_request("run", cell, (Tensor(shape=(None, 48), dtype=float32),))
    package = build_package(Path("out/model"), lambda: stage_requests([request], choice), "model.onnx", choice)

`stage_file` is the front end for a Python file with `--entry` texts.
"""

from mscc.aot.entries import entry_request
from mscc.aot.package import Package, build_package, source_of
from mscc.aot.program import Progress, stage_file, stage_requests
from mscc.aot.target_choice import TargetChoice
from mscc.aot.weights import WeightsFile

__all__ = [
    "Package",
    "Progress",
    "TargetChoice",
    "WeightsFile",
    "build_package",
    "entry_request",
    "source_of",
    "stage_file",
    "stage_requests",
]
