"""IR to IR: differentiation and batching."""

from mscc.transforms.reverse import pull_back
from mscc.transforms.rewriter import Rewriter

__all__ = ["Rewriter", "pull_back"]
