"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mscc import ops
from mscc import primitives as p
from mscc.ir.dtypes import float64, int64
from mscc.onnx.operators.layout import axes_of
from mscc.onnx.table import ints, rule
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.math.elementwise import at_least_float32
from mscc.ops.math.reductions import smallest_position
from mscc.ops.operands import count, read
from mscc.tensors.shapes import as_axis
from mscc.tensors.tensor import Tensor, wrap

# Takes a tensor and at least one axis, and drops those axes.
Reduce = Callable[[Tensor, p.Axes], Tensor]


def _by(reduction: p.Reduction, on_bools: p.Reduction | None = None) -> Reduce:
    """Unlike the operators of `mscc.ops`, the primitives give ONNX's answer for an empty axis."""
    return lambda x, axes: wrap((on_bools if on_bools and x.dtype.is_bool else reduction)(read(x), axes=axes))


def _in_floats(reduce: Reduce) -> Reduce:
    return lambda x, axes: ops.cast(
        reduce(at_least_float32(x) if x.dtype.is_float else x.astype(float64), axes), x.dtype
    )


_sum = _by(p.reduce_sum)
_REDUCTIONS: dict[str, Reduce] = {
    "Sum": _sum,
    "Prod": _by(p.reduce_prod),
    "Max": _by(p.reduce_max, p.reduce_any),
    "Min": _by(p.reduce_min, p.reduce_all),
    "Mean": ops.mean,
    "L1": lambda x, axes: _sum(abs(x), axes),
    "L2": _in_floats(lambda x, axes: ops.sqrt(_sum(x * x, axes))),
    "LogSum": _in_floats(lambda x, axes: ops.log(_sum(x, axes))),
    "LogSumExp": _in_floats(ops.logsumexp),
    "SumSquare": lambda x, axes: _sum(x * x, axes),
}


def _enter_reduction(name: str, reduce: Reduce) -> None:
    @rule(f"Reduce{name}", widens=True)
    def apply(x: Tensor, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Tensor:
        chosen = tuple(sorted(axes_of(axes, x.ndim) or range(0 if noop_with_empty_axes else x.ndim)))
        result = reduce(x, chosen) if chosen else reduce(x[None], (0,))
        return (
            reshaped(result, tuple(1 if at in chosen else size for at, size in enumerate(dims_of(x))))
            if keepdims
            else result
        )


def _enter_position(op_type: str, find: Callable[..., Tensor]) -> None:
    @rule(op_type)
    def apply(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        if not select_last_index:
            return find(x, axis, bool(keepdims))
        along = as_axis(axis, x.ndim)
        return count(dims_of(x)[along] - 1, int64) - find(wrap(p.flip(read(x), along)), along, bool(keepdims))


def _enter_scan(op_type: str, scan: Callable[..., Any]) -> None:
    @rule(op_type)
    def apply(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
        return ops.cast(scan(bool(exclusive), bool(reverse))(x, *ints(axis, "the axis")), x.dtype)


for _name, _reduce in _REDUCTIONS.items():
    _enter_reduction(_name, _reduce)
_enter_position("ArgMax", ops.argmax)
_enter_position("ArgMin", smallest_position)
_enter_scan("CumSum", ops.CumSum)
_enter_scan("CumProd", ops.CumProd)
