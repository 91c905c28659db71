"""Keeps the scores of a softmax out of memory, forward and backward: in fused kernels, or else in chunks."""

from mscc.targets.cuda.attention.fuse import fuse_attention

__all__ = ["fuse_attention"]
