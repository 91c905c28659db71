"""Cartesian products and combinations of elements."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from mscc.ops.arrays.creation import meshgrid
from mscc.ops.arrays.gathering import gather
from mscc.ops.arrays.joining import stack
from mscc.ops.arrays.layout import rank, ravel
from mscc.ops.registry import operator
from mscc.tensors.tensor import Tensor, as_tensor


@operator()
def cartesian_prod(*inputs: Any) -> Tensor:
    """Returns a row for each way to take one element from each vector."""
    return as_tensor(inputs[0]) if len(inputs) == 1 else stack([*map(ravel, meshgrid(*inputs, indexing="ij"))], 1)


@operator()
def combinations(input: Any, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Returns a row for each way to take `r` elements from a vector, in order."""
    if rank(input) != 1:
        raise ValueError(f"combinations takes a vector, not a tensor of rank {rank(input)}")
    choose: Any = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    rows = np.array(list(choose(range(len(input)), r)), np.int64)
    return gather(input, rows.reshape(-1, r) if r else rows.ravel(), 0)
