"""mint's random numbers. They come from `generator`, or from the default one."""

from __future__ import annotations

from typing import Any

from mscc import ops
from mscc.ir.dtypes import int64
from mscc.mint.aliases import defined_in
from mscc.ops.math.elementwise import cast
from mscc.tensors.tensor import as_tensor


def rand(*size: Any, generator: Any = None, dtype: Any = None) -> Any:
    """Draws uniform numbers in [0, 1)."""
    return ops.rand(*size, dtype=dtype, seed=generator)


def randn(*size: Any, generator: Any = None, dtype: Any = None) -> Any:
    """Draws standard normal numbers."""
    return ops.randn(*size, dtype=dtype, seed=generator)


def randint(low: Any = 0, high: Any = None, size: Any = None, *, generator: Any = None, dtype: Any = None) -> Any:
    """Draws uniform integers in [low, high). As in `randint(high, size)`, `low` may be left out."""
    if size is None:
        high, size = None, high
    return ops.randint(*_bounds(low, high), size, generator, dtype=dtype)


def randint_like(input: Any, low: Any = 0, high: Any = None, *, dtype: Any = None) -> Any:
    """Draws `randint`, in the shape and by default the dtype of `input`."""
    return ops.randint_like(input, *_bounds(low, high), dtype=dtype)


def _bounds(low: Any, high: Any) -> tuple[Any, Any]:
    return (0, low) if high is None else (low, high)


def randperm(n: Any, *, generator: Any = None, dtype: Any = int64) -> Any:
    """Draws the numbers below `n` in a random order."""
    return ops.randperm(n, generator, dtype=dtype)


def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, generator: Any = None) -> Any:
    """Draws normal numbers of this mean and standard deviation, by default in their shape."""
    return ops.normal(() if size is None else size, mean, std, generator)


def bernoulli(input: Any, *, generator: Any = None) -> Any:
    """Draws ones with the probabilities in `input`, and otherwise zeros."""
    return ops.bernoulli(input, as_tensor(input), generator)


def multinomial(input: Any, num_samples: Any, replacement: bool = False, *, generator: Any = None) -> Any:
    """Draws `num_samples` positions along the last axis, each with a probability in proportion to its weight."""
    return cast(ops.multinomial(input, num_samples, replacement, generator), int64)


EXPORTS = defined_in(globals())
