"""This module refuses what is beyond `mscc/ir/limits.py`, as soon as the user's line that goes there is staged."""

from __future__ import annotations

import functools
import math

from mscc import primitives as p
from mscc.ir import Shape, TensorType, Value, current_builder
from mscc.ir.dtypes import float64
from mscc.ir.limits import MAX_ELEMENTS, MAX_NESTING_OF_REGIONS, MAX_OPERATIONS, MAX_RANK
from mscc.ir.nodes import values_in
from mscc.staging.errors import BeyondLimit

_TOO_MANY_ELEMENTS = f"a tensor can have at most 2 ** {MAX_ELEMENTS.bit_length() - 1} elements"


def check_operations(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise BeyondLimit(
            f"the program has grown past {MAX_OPERATIONS:,} operations; use a loop that can be rolled, "
            "or compile its parts as separate functions"
        )


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING_OF_REGIONS:
        raise BeyondLimit(
            f"run-time branches and loops are nested more than {MAX_NESTING_OF_REGIONS} deep, counting each `elif` and "
            "each early `return`; look the result up in a tensor, or split the cases in halves"
        )


def check_type(type: TensorType, given_sizes: set[Value]) -> None:
    """Check its rank and size. A size that a tensor's contents gave could be any number, and is checked at run time."""
    if type.rank > MAX_RANK:
        raise BeyondLimit(f"a tensor can have at most {MAX_RANK} axes, but this one has {type.rank}")
    if math.prod(size for size in type.shape if isinstance(size, int) and size) > MAX_ELEMENTS:
        raise BeyondLimit(f"{_TOO_MANY_ELEMENTS}, but this one is {type}")
    if given_sizes and not given_sizes.isdisjoint(values_in(type.shape)):
        _check_at_run_time(tuple(size for size in type.shape if size != 1))


def _check_at_run_time(shape: Shape) -> None:
    builder = current_builder()
    size = functools.reduce(p.multiply, (p.cast(p.dim_value(each), dtype=float64) for each in shape))
    fits = p.less_equal(size, p.scalar(MAX_ELEMENTS, float64))
    if fits.op is not None and not builder.find_equal(key := (MAX_ELEMENTS, fits)):
        builder.block.expressions[key] = fits.op
        p.require(fits, MemoryError, _TOO_MANY_ELEMENTS)
