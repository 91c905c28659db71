"""What programs import from the modules below `mindspore.ops`, beside the operators themselves."""

from __future__ import annotations

from typing import Any

from mscc import dtype, ops
from mscc.compat.type_objects import TensorType
from mscc.ops.arrays.inspection import is_tensor
from mscc.ops.registry import operators_named
from mscc.tensors import hypermap
from mscc.tensors.tensor import Tensor

# MindSpore defines each of these twice, with one meaning.
_TWINS = "AddN Sub Tan addn bool_not depend flip identity less make_range mm narrow partial relu shape_mul".split()
_OLD_SPELLINGS = {"Gelu": "GeLU", "FastGelu": "FastGeLU", "prim_arg_register": "prim_attr_register"}

__all__ = [
    *("ScalarCast", "ScalarToArray", "_get_cache_prim", "hyper_add", "matmul", "ones_like", "scalar_to_array"),
    *("typeof", "zeros_like", *_TWINS, *_OLD_SPELLINGS),
]

globals().update(operators_named(" ".join(_TWINS), **_OLD_SPELLINGS))


def scalar_to_array(input_x: Any) -> Tensor:
    return Tensor(input_x)


class ScalarToArray(ops.Primitive):
    __call__ = staticmethod(scalar_to_array)


class ScalarCast(ops.Primitive):
    __call__ = staticmethod(ops.scalar_cast)


def _get_cache_prim(cls: type) -> type:
    """MindSpore keeps an instance for each setting, since making one is slow there."""
    return cls


def typeof(thing: Any) -> Any:
    return TensorType(thing.dtype) if is_tensor(thing) else dtype.get_py_obj_dtype(thing)


def matmul(x1: Any, x2: Any, dtype: Any = None) -> Any:
    product = ops.matmul(x1, x2)
    return product if dtype is None else product.astype(dtype)


# Those of `ops.composite` also take numbers, and tuples of them and of tensors.
def zeros_like(thing: Any) -> Any:
    return hypermap.HyperMap(lambda x: ops.zeros_like(x) if is_tensor(x) else x and type(x)(0))(thing)


def ones_like(thing: Any) -> Any:
    return hypermap.HyperMap(lambda x: ops.ones_like(x) if is_tensor(x) else type(x)(1))(thing)


def hyper_add(x: Any, y: Any) -> Any:
    return hypermap.HyperMap(lambda a, b: a + b)(x, y)
