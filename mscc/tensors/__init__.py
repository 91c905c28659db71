"""The tensor layer defines Tensor and Parameter, their operators, views and shapes. It knows nothing of staging."""

# These two give Tensor its operators.
from mscc.tensors import arithmetic, indexing

__all__ = ["arithmetic", "indexing"]
