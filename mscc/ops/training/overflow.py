"""The test for an overflow that training Cells use when they scale their loss themselves."""

from __future__ import annotations

from mscc.ir.dtypes import float32
from mscc.ops.math.elementwise import cast, isfinite
from mscc.ops.math.reductions import all_
from mscc.ops.registry import operator_class
from mscc.tensors.tensor import Tensor


@operator_class("FloatStatus")
def _float_status(x: Tensor) -> Tensor:
    """Returns `[1.]` if some element is infinite or NaN, and otherwise `[0.]`."""
    return cast(~all_(isfinite(x)), float32).reshape((1,))
