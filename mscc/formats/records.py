"""What both formats hold: bytes under a name, with a dtype and a shape that nobody has checked yet."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mscc.ir import DType
from mscc.ir.dtypes import Array
from mscc.ir.limits import MAX_RANK


class Damaged(ValueError):
    """Says what is wrong with a file. Whoever opened the file adds its name."""


@dataclass
class Record:
    name: str
    dtype_name: str
    shape: Sequence[int]
    data: memoryview

    def array(self, dtypes: Mapping[str, DType]) -> Array:
        """Returns a view of the data. Nothing is allocated on the word of the shape."""
        dtype = dtypes.get(self.dtype_name)
        if dtype is None:
            raise Damaged(
                f"`{self.name}` has the dtype {self.dtype_name[:40]!r}, which mscc does not have; "
                "convert it, or leave it out with `choice_func`"
            )
        if len(self.shape) > MAX_RANK:
            raise Damaged(f"`{self.name}` has {len(self.shape)} dimensions")
        described, needed = f"`{self.name}`, {dtype.name}{list(self.shape)},", math.prod(self.shape) * dtype.itemsize
        if needed != len(self.data):
            raise Damaged(f"{described} needs {needed} bytes but has {len(self.data)}")
        flat = np.frombuffer(self.data, np.uint8) != 0 if dtype.is_bool else np.frombuffer(self.data, dtype.numpy)
        try:
            return flat.reshape(self.shape)
        except (ValueError, OverflowError):
            raise Damaged(f"{described} is empty, but has a size that no tensor can have") from None


def bytes_of(array: Array) -> memoryview:
    """Returns the bytes of an array's elements in row-major order.

    Every processor that mscc supports is little-endian, as both formats are.
    """
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def check_sum(stored: object, computed: object) -> None:
    if stored != computed:
        raise Damaged(f"its CRC-32 checksum is {computed}, but was {stored} when it was written")
