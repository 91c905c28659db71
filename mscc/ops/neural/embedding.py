"""Looking up rows of a table."""

from __future__ import annotations

from typing import Any

from mscc.ops.arrays.segments import tally
from mscc.ops.math.elementwise import cast, equal, where
from mscc.ops.math.reductions import sum_
from mscc.ops.program.state import stop_gradient
from mscc.ops.registry import operator, operator_class
from mscc.tensors.mutation import assign
from mscc.tensors.precision import selects_weights
from mscc.tensors.tensor import Tensor, as_tensor


def _as_ids(input: Any) -> Tensor:
    ids = as_tensor(input)
    if not ids.dtype.is_integer:
        raise TypeError(f"ids must be integers, not {ids.dtype.name}")
    return ids


@operator()
@selects_weights
def embedding(
    input: Any,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """Returns the row of `weight` for each id. The row at `padding_idx` gets no gradient.

    `max_norm` first shortens, in `weight` itself, the longer of the rows that are used.
    """
    weight = as_tensor(weight)
    ids, size = _as_ids(input), weight.shape[0]
    if max_norm is not None or scale_grad_by_freq:
        uses = tally(ids % size, size)
    if max_norm is not None:
        norms = sum_(abs(weight) ** norm_type, 1) ** (1 / norm_type)
        factors = where((uses > 0) & (norms > max_norm), max_norm / (norms + 1e-7), 1)
        # The value changes, and the gradient still reaches the weight whole.
        assign(weight, stop_gradient(weight * factors[:, None]) + (weight - stop_gradient(weight)))
    rows = weight[ids]
    if scale_grad_by_freq:
        rows = stop_gradient(rows) + (rows - stop_gradient(rows)) / cast(uses[ids], rows.dtype)[..., None]
    return (
        rows
        if padding_idx is None
        else where(equal(ids % size, padding_idx % size)[..., None], stop_gradient(rows), rows)
    )


@operator_class("EmbeddingLookup")
def look_up(params: Tensor, indices: Any, offset: int = 0) -> Tensor:
    """Returns the row `indices - offset` of a matrix, or zeros where it has no such row."""
    params, ids = as_tensor(params), _as_ids(indices) - offset
    is_held = (ids >= 0) & (ids < params.shape[0])
    return where(is_held[..., None], params[where(is_held, ids, 0)], 0)
