"""Offers the names of `mindspore.utils.dlpack`."""

from mscc.tensors.tensor import Tensor

from_dlpack = Tensor.from_dlpack
to_dlpack = Tensor.to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
