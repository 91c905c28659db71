"""Transforms IR to IR: differentiation and batching."""

from mscc.transforms.batching import batch_block
from mscc.transforms.forward import push_forward
from mscc.transforms.outline import outline, with_outer_sizes
from mscc.transforms.reverse import pull_back
from mscc.transforms.rewriter import Rewriter

__all__ = ["Rewriter", "batch_block", "outline", "pull_back", "push_forward", "with_outer_sizes"]
