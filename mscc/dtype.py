"""The element types under MindSpore's names, and conversions to and from Python's and NumPy's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mscc.ir import dtypes
from mscc.ir.dtypes import DType
from mscc.names import missing_name
from mscc.tensors.promotion import is_number, number_dtype
from mscc.tensors.tensor import Tensor, as_dtype, python_type_of

Type = DType

bool_ = dtypes.bool_
int8 = byte = dtypes.int8
int16 = short = dtypes.int16
int32 = intc = dtypes.int32
int64 = intp = long = int_ = dtypes.int64
uint8 = ubyte = dtypes.uint8
uint16 = ushort = dtypes.uint16
uint32 = uintc = dtypes.uint32
uint64 = uintp = dtypes.uint64
float16 = half = dtypes.float16
bfloat16 = dtypes.bfloat16
float32 = single = float_ = dtypes.float32
float64 = double = dtypes.float64
complex64 = cfloat = dtypes.complex64
complex128 = cdouble = dtypes.complex128

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = dtypes.FLOATS
complex_type = dtypes.COMPLEX
number_type = dtypes.NUMBERS + dtypes.COMPLEX
all_types = dtypes.ALL


@dataclass(frozen=True, repr=False)
class ObjectType:
    """Stands for the type of something that is not a number."""

    name: str

    def __repr__(self) -> str:
        return f"mindspore.{self.name}"


tensor_type = ObjectType("tensor_type")
tuple_ = ObjectType("tuple_")
list_ = ObjectType("list_")
string = ObjectType("string")
type_none = ObjectType("type_none")
_OBJECT_TYPES: dict[Any, ObjectType] = {
    Tensor: tensor_type,
    tuple: tuple_,
    list: list_,
    str: string,
    type(None): type_none,
}


def dtype_to_nptype(type_: DType) -> type[np.generic]:
    """Returns NumPy's scalar type for a dtype."""
    return as_dtype(type_).numpy.type


def dtype_to_pytype(type_: DType | ObjectType) -> Any:
    """Returns Python's type for a dtype."""
    if isinstance(type_, ObjectType):
        return next(python for python, own in _OBJECT_TYPES.items() if own == type_)
    dtype = as_dtype(type_)
    return python_type_of(dtype)


def pytype_to_dtype(obj: Any) -> DType | ObjectType:
    """Returns the dtype for one of Python's or NumPy's types. Python's `float` is float64."""
    return float64 if obj is float else _OBJECT_TYPES.get(obj) or as_dtype(obj)


def get_py_obj_dtype(obj: Any) -> DType | ObjectType:
    """Returns the dtype that stands for an object's type."""
    if isinstance(obj, Tensor):
        return number_dtype(obj) if is_number(obj) else tensor_type
    return pytype_to_dtype(type(obj))


# These would hide Python's own from `import *`, so only `__getattr__` has them.
_BUILTIN_NAMES = {"bool": bool_, "int": int32, "float": float32}


def __getattr__(name: str) -> DType:
    if name not in _BUILTIN_NAMES:
        raise missing_name(__name__, name, globals())
    return _BUILTIN_NAMES[name]
