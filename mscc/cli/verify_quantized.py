"""What `mscc verify` needs for a quantized folder: its decoded weights, and its error against the full model."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mscc.cli.units import format_table
from mscc.formats.matching import listing
from mscc.formats.quantized import CODES, SCALES, decode
from mscc.ir.dtypes import Array
from mscc.tensors.tensor import Tensor


class QuantizedWeights:
    """It is empty for a folder that has none."""

    def __init__(self, manifest: Mapping[str, Any], state: Mapping[str, Array]) -> None:
        layouts = {each["name"].removesuffix(CODES): each.get("quantized") for each in manifest["weights"]}
        self._bits = {name: layout["bits"] for name, layout in layouts.items() if layout}
        self.decoded = {name: decode(state[name + CODES], state[name + SCALES], layouts[name]) for name in self._bits}
        # The program's own values, if they are those that were quantized.
        self.full: dict[str, Array] = {}

    def unfolded(self, state: Mapping[str, Array]) -> dict[str, Array]:
        """Returns a model's state under the program's names."""
        parts = {name + suffix for name in self.decoded for suffix in (CODES, SCALES)}
        return {name: array for name, array in state.items() if name not in parts} | self.decoded

    def take_full(self, tensors: Mapping[str, Tensor]) -> None:
        def is_source(name: str) -> bool:
            decoded = self.decoded[name]
            # Rounding moves an element by a step at most, and a step is the largest element over the lowest code.
            return bool(np.abs(own[name] - decoded).max() <= 1.25 * np.abs(decoded).max() / 2 ** (self._bits[name] - 1))

        own = {name: tensors[name].asnumpy().astype(np.float32) for name in self.decoded}
        if others := [name for name in own if not is_source(name)]:
            print(
                f"Not measuring the error against the full model, since the folder was quantized from other values of "
                f"{listing(others)}; give --weights as you did to `mscc compile`, or seed them",
                file=sys.stderr,
            )
        else:
            self.full = own


def in_double(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


@dataclass
class Deviation:
    """Accumulates how far one output lies from that of the full model."""

    name: str
    is_float: bool
    elements: int = 0
    differing: int = 0
    absolute_error: float = 0.0
    squared_error: float = 0.0
    squared_size: float = 0.0

    def add(self, got: Array, full: Array) -> None:
        self.elements += full.size
        if got.shape != full.shape:
            self.differing += full.size
            return
        got, full = in_double(got), in_double(full)
        is_finite = np.isfinite(got) & np.isfinite(full) & self.is_float
        self.differing += int((~is_finite & (got != full) & ~(np.isnan(got) & np.isnan(full))).sum())
        error = np.abs(got[is_finite] - full[is_finite])
        self.absolute_error = max(self.absolute_error, float(error.max(initial=0)))
        self.squared_error += float(error @ error)
        self.squared_size += float(np.linalg.norm(full[is_finite]) ** 2)

    def report(self) -> dict[str, Any]:
        relative = math.sqrt(self.squared_error / self.squared_size) if self.squared_size else 0.0
        errors = {"absolute_error": self.absolute_error, "relative_error": relative} if self.is_float else {}
        return {"name": self.name, "elements": self.elements, "differing": self.differing, **errors}


def format_deviations(deviations: list[dict[str, Any]]) -> list[str]:
    rows = [["against the full model", "max error", "relative RMS", ""]]
    for each in deviations:
        errors = [f"{each[key]:.1e}" if key in each else "" for key in ("absolute_error", "relative_error")]
        is_counted = each["differing"] or not errors[0]
        rows.append([each["name"], *errors, f"{each['differing']} of {each['elements']} differ" if is_counted else ""])
    return format_table(rows, left=(0, 3)) if deviations else []
