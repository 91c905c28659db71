"""Tensors, the eager tape, the staging of Python, and `jit`."""

# These two give Tensor its operators.
from mscc.frontend import arithmetic, indexing

__all__ = ["arithmetic", "indexing"]
