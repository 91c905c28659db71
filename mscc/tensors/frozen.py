"""A frozen tensor is the library's own, and is never written, so compiled code may keep what it derives from one."""

from __future__ import annotations

from mscc.tensors.tensor import Tensor
from mscc.tensors.trace import current


class FrozenTensor(Tensor):
    """No user ever holds one. It answers as a Parameter does that has not been written."""

    _version = 0
    _is_on_loan = False


def freeze(tensor: Tensor) -> None:
    """Promise that nothing will write the tensor. Whoever makes the promise must hold the only reference to it."""
    if not current.trace.is_staging:
        tensor.__class__ = FrozenTensor
