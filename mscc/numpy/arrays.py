"""How NumPy's functions take their arguments, and how each is offered."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from mscc.ir.dtypes import int32, int64
from mscc.ir.tree import leaves
from mscc.ops.arrays.layout import dims_of, reshaped
from mscc.ops.math.elementwise import cast
from mscc.tensors.precision import as_operator
from mscc.tensors.promotion import is_number
from mscc.tensors.tensor import Tensor, as_dtype

F = TypeVar("F", bound=Callable[..., Any])

# Everything that `mscc.numpy` offers, by name.
EXPORTS: dict[str, Any] = {}


def offer(*aliases: str, arrays: int = 1) -> Callable[[F], F]:
    """Offers a function whose first `arrays` arguments go through `asarray`. A trailing underscore is dropped."""

    def register(function: F) -> F:
        names = list(inspect.signature(function).parameters)[:arrays]

        @as_operator
        @functools.wraps(function)
        def public(*args: Any, **kwargs: Any) -> Any:
            keywords = {name: asarray(value) if name in names else value for name, value in kwargs.items()}
            return function(*map(asarray, args[:arrays]), *args[arrays:], **keywords)

        public.__name__ = public.__qualname__ = function.__name__.rstrip("_")
        EXPORTS.update(dict.fromkeys((public.__name__, *aliases), public))
        return public  # type: ignore[return-value]

    return register


def narrowed(x: Tensor) -> Tensor:
    """Converts int64 to int32."""
    return cast(x, int32) if x.dtype is int64 else x


def in_dtype(x: Tensor, dtype: Any) -> Tensor:
    """Converts the tensor, if the caller chose a dtype."""
    return x if dtype is None else cast(x, dtype)


@offer(arrays=0)
def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """Returns a tensor of the data, with at least `ndmin` axes."""
    x = Tensor(obj, dtype) if copy else asarray(obj, dtype)
    if dtype is None and all(is_number(item) or isinstance(item, range) for item in leaves(obj)):
        x = x if isinstance(obj, np.generic) else narrowed(x)
    return x if x.ndim >= ndmin else reshaped(x, (1,) * (ndmin - x.ndim) + dims_of(x))


@offer(arrays=0)
def asarray(a: Any, dtype: Any = None) -> Tensor:
    """Works like `array`, except that a tensor of the right dtype is not copied."""
    is_ready = isinstance(a, Tensor) and not is_number(a) and (dtype is None or a.dtype is as_dtype(dtype))
    return a if is_ready else array(a, dtype)


def operands(*items: Any) -> list[Any]:
    """Converts to tensors, except that a number beside a tensor stays a number, and so takes on that tensor's dtype."""
    has_tensor = not all(map(is_number, items))
    return [item if has_tensor and is_number(item) else asarray(item) for item in items]
