"""Operators that write to a tensor in place, and the one that hides a tensor from differentiation."""

from __future__ import annotations

from typing import Any

from mscc import primitives as p
from mscc.functional.recorded import is_tensor
from mscc.ir.tree import map_tree
from mscc.ops.registry import operator, tensor_method
from mscc.tensors import mutation
from mscc.tensors.precision import keeps_weights
from mscc.tensors.tensor import Tensor, value_of, wrap
from mscc.tensors.trace import current


@operator("Assign")
@keeps_weights
def assign(variable: Tensor, value: Any) -> Tensor:
    """Gives a Parameter or a tensor new contents, in its own dtype and shape, and returns it."""
    return mutation.assign(variable, value)


def _accumulate(variable: Tensor, total: Tensor) -> Tensor:
    """As in MindSpore, the result has the gradient of the sum, which later reads of a Parameter have not."""
    mutation.assign(variable, total)
    if not (current.trace.is_parameter(variable) and variable.dtype.is_inexact):
        return variable
    return wrap(p.reshape(p.cast(value_of(total), dtype=variable.dtype), shape=variable._type.shape))


@operator("AssignAdd")
@mutation.updates_first
def assign_add(variable: Tensor, value: Any) -> Tensor:
    """Adds to a Parameter or a tensor in place."""
    return _accumulate(variable, variable + value)


@operator("AssignSub")
@mutation.updates_first
def assign_sub(variable: Tensor, value: Any) -> Tensor:
    """Subtracts from a Parameter or a tensor in place."""
    return _accumulate(variable, variable - value)


tensor_method("fill_", "assign_value")(assign)


@tensor_method("copy_")
@keeps_weights
def _copy_from(input: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Gives this tensor the contents of `src`, in its own dtype and shape."""
    return mutation.assign(input, src)


@tensor_method("zero_")
@keeps_weights
def _zero(input: Tensor) -> Tensor:
    """Fills this tensor with zeros."""
    return mutation.assign(input, 0)


@operator("StopGradient")
def stop_gradient(value: Any) -> Any:
    """Returns a copy of a tensor, or of a structure of tensors, that is a constant for differentiation."""
    return map_tree(lambda x: wrap(p.stop_gradient(value_of(x))) if is_tensor(x) else x, value)


tensor_method("detach")(stop_gradient)
