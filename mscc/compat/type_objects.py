"""The classes by which programs ask what kind of type they have, as in `isinstance(x.dtype, mstype.Float)`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mscc import dtype
from mscc.ir import DType

__all__ = ["Bool", "Complex", "Float", "Int", "List", "Number", "String", "TensorType", "Tuple", "UInt", "number"]

number = dtype.ObjectType("number")


@dataclass(frozen=True)
class TensorType:
    """Is the type of the tensors of one dtype."""

    element: DType

    def element_type(self) -> DType:
        return self.element


class _Kind(type):
    includes: Callable[[Any], bool]

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, DType | dtype.ObjectType) and cls.includes(thing)


def _kind(name: str, includes: Callable[[Any], bool]) -> type:
    return _Kind(name, (), {"includes": staticmethod(includes), "__module__": __name__})


Number = _kind("Number", lambda each: isinstance(each, DType))
Bool = _kind("Bool", lambda each: each is dtype.bool_)
Int = _kind("Int", lambda each: each in dtype.int_type)
UInt = _kind("UInt", lambda each: each in dtype.uint_type)
Float = _kind("Float", lambda each: each in (dtype.float16, dtype.float32, dtype.float64))
Complex = _kind("Complex", lambda each: each in (dtype.complex64, dtype.complex128))
String = _kind("String", lambda each: each is dtype.string)
List = _kind("List", lambda each: each is dtype.list_)
Tuple = _kind("Tuple", lambda each: each is dtype.tuple_)


def is_subtype(kind: Any, general: Any) -> bool:
    if general is dtype.tensor_type and isinstance(kind, TensorType):
        return True
    return bool(kind == general) or (general is number and isinstance(kind, DType))
