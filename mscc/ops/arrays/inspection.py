"""Questions about a tensor that do not read its contents."""

from __future__ import annotations

from typing import Any

from mscc.ir import product
from mscc.ir.tree import leaves, map_tree
from mscc.ops.arrays.layout import dims_of
from mscc.ops.math.elementwise import cast, cast_
from mscc.ops.operands import read
from mscc.ops.registry import EXPORTS, operator, tensor_method
from mscc.staging.values.lists import RunTimeList
from mscc.tensors.precision import keeps_weights
from mscc.tensors.tensor import Number, Tensor, add_method, as_tensor, number_of_dim, wrap
from mscc.tensors.trace import current


@operator()
def is_tensor(obj: Any) -> bool:
    """Returns whether it is a tensor."""
    return isinstance(obj, Tensor) and not isinstance(obj, Number)


@operator(method=True)
def is_floating_point(input: Any) -> bool:
    """Returns whether it holds floats."""
    return as_tensor(input).dtype.is_float


@operator(method=True)
def is_complex(input: Any) -> bool:
    """Returns whether it holds complex numbers."""
    return as_tensor(input).dtype.is_complex


@tensor_method("is_signed")
def _is_signed(input: Tensor) -> bool:
    """Returns whether its dtype has negative numbers."""
    return not (input.dtype.is_unsigned or input.dtype.is_bool)


@operator()
def is_nonzero(input: Any) -> Any:
    """Returns whether its one element is not zero, as a bool."""
    return cast(input, bool).item()


@operator()
def isconstant(input: Any) -> bool:
    """Returns whether all of it is known while the function is being compiled."""
    if isinstance(input, RunTimeList):
        return False
    values = (each._value for each in leaves(input) if isinstance(each, Tensor))
    return not current.trace.is_staging or all(value is None or value.data is not None for value in values)


@operator()
def is_sequence_value_unknown(input: Any) -> bool:
    """Returns whether some item of a sequence, such as a shape, is known only at run time."""
    return not isconstant(input)


@operator()
def is_sequence_shape_unknown(input: Any) -> bool:
    """Returns whether the length of a sequence is known only at run time."""
    return isinstance(input, RunTimeList)


@operator()
def is_dynamic_sequence_element_unknown(input: Any) -> bool:
    """Returns whether a sequence of run-time length has had no item yet, which would give the type of all."""
    return isinstance(input, RunTimeList) and input.is_untyped


@operator()
@keeps_weights
def mixed_precision_cast(dst_dtype: Any, input: Any) -> Any:
    """Returns the same structure, with its tensors of floats converted."""
    return map_tree(lambda x: cast_(x, dst_dtype) if is_tensor(x) and x.dtype.is_float else x, input)


@tensor_method("stride")
def _stride(input: Tensor, axis: int | None = None) -> Any:
    """Returns how many elements lie between neighbours along each axis, or along one. Every tensor is row-major."""
    dims = dims_of(input)
    strides = [number_of_dim(product(dims[each + 1 :])) for each in range(len(dims))]
    return strides if axis is None else strides[axis]


@tensor_method("is_contiguous")
def _is_contiguous(input: Tensor) -> bool:
    """Returns True, since every tensor is row-major."""
    return True


@tensor_method("set_const_arg")
def _set_const_arg(input: Tensor, const_arg: bool = True) -> Tensor:
    """Returns this tensor. An argument's contents are always read at run time, which gives the same results."""
    if not isinstance(const_arg, bool):
        raise TypeError(f"const_arg is a bool, not {type(const_arg).__name__}")
    return input


@tensor_method("value")
@keeps_weights
def _value(input: Tensor) -> Tensor:
    """Returns this tensor. A Parameter gives a copy."""
    return wrap(read(input)) if current.trace.is_parameter(input) else input


@tensor_method("hooks")
@keeps_weights
def _hooks(input: Tensor) -> list[Any]:
    """Returns the functions that `register_hook` has attached."""
    return [hook.func for hook in input._hooks]


add_method("has_init", property(lambda input: False, doc="Is False, since an initializer fills its tensor at once."))
add_method("strides", property(lambda input: tuple(stride * input.itemsize for stride in _stride(input))))


# These look at a list that a run-time loop filled, without unpacking it.
for _query in (isconstant, is_sequence_value_unknown, is_sequence_shape_unknown, is_dynamic_sequence_element_unknown):
    EXPORTS[_query.__name__].takes_run_time_list = True
