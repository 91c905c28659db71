"""Defines the type of a value: an element type and a shape of static rank."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from mscc.ir.dims import Dim, Shape, product
from mscc.ir.dtypes import Array, DType, from_numpy

# It is `isinstance(dim, int)` without a frame of Python's, which every pass would pay for every size.
_is_int = int.__instancecheck__


def format_shape(shape: Iterable[Dim]) -> str:
    return f"[{', '.join(map(str, shape))}]"


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: Shape = ()

    @staticmethod
    def of(array: Array) -> TensorType:
        return TensorType(from_numpy(array.dtype), array.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return all(map(_is_int, self.shape))

    def with_shape(self, shape: Iterable[Dim]) -> TensorType:
        return TensorType(self.dtype, tuple(shape))

    def with_dtype(self, dtype: DType) -> TensorType:
        return TensorType(dtype, self.shape)

    def __str__(self) -> str:
        return self.dtype.name + format_shape(self.shape)
