"""Sparse tensors, and their operators."""
