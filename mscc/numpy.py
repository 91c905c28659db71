"""A few of NumPy's functions on tensors, as in `mindspore.numpy`. Python's numbers become int32 and float32."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.frontend.tensor import Tensor, holds_tensors
from mscc.ir.dtypes import int32, int64
from mscc.ops import creation, joining, layout, matrices, ordering
from mscc.ops.elementwise import cast
from mscc.ops.registry import missing_name

concatenate, stack = joining.cat, joining.stack
flip, reshape, tile, transpose = layout.flip, layout.reshape, layout.tile, layout.transpose
ones, zeros = creation.ones, creation.zeros
dot, matmul, tensordot = matrices.dot, matrices.matmul, matrices.tensor_dot


def _narrowed(x: Tensor) -> Tensor:
    return cast(x, int32) if x.dtype is int64 else x


def array(obj: Any, dtype: Any = None) -> Tensor:
    """A new tensor of the data."""
    x = Tensor(obj, dtype)
    return x if dtype is not None or holds_tensors(obj) or isinstance(obj, np.ndarray) else _narrowed(x)


def asarray(a: Any, dtype: Any = None) -> Tensor:
    """`array`, except that a tensor of the right dtype is not copied."""
    return a if isinstance(a, Tensor) and dtype in (None, a.dtype) else array(a, dtype)


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    """The numbers from `start` up to but without `stop`."""
    x = creation.arange(start, stop, 1 if step is None else step, dtype=dtype)
    return _narrowed(x) if dtype is None else x


def unique(x: Any, return_inverse: bool = False) -> Any:
    """The distinct elements in ascending order; with `return_inverse`, also where among them each element is."""
    values, places = ordering.unique(layout.ravel(x))
    ascending, order = ordering.sort(values)
    return (ascending, ordering.argsort(order)[places]) if return_inverse else ascending


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, [each for each, item in globals().items() if callable(item)])
