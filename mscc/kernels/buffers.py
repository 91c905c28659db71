"""A Buffer holds a tensor, and an Access is the strided window through which a kernel sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import cast

from mscc.ir import Device, Dim, DType, Symbol, TensorType, product, symbols_of
from mscc.ir.dtypes import Array
from mscc.primitives import Strided

ROW_MAJOR = "row_major"


class Role(Enum):
    TEMPORARY = auto()
    # A loop extends this temporary, which keeps its contents.
    GROWING = auto()
    DIM = auto()
    INPUT = auto()
    OUTPUT = auto()
    WEIGHT = auto()
    CONSTANT = auto()
    # It takes no memory: the element at position `i` is `i`.
    POSITIONS = auto()


class Buffer(Symbol):
    """Holds a tensor's elements. Sizes here are polynomials over scalar buffers, as in the IR they are over values.

    `type` is what was inferred. `device_dtype` and `format` say how it is stored; None leaves that to code generation.
    """

    __slots__ = ("data", "device", "device_dtype", "format", "is_scalar", "role", "type")

    def __init__(
        self,
        type: TensorType,
        name: str = "",
        role: Role = Role.TEMPORARY,
        data: Array | None = None,
        device: Device = Device.CPU,
    ) -> None:
        super().__init__(name)
        self.type = type
        self.role = role
        self.data = data
        self.device = device
        # The caller of a graph has already chosen for its inputs.
        self.device_dtype: DType | None = type.dtype if role is Role.INPUT else None
        self.format = ROW_MAJOR
        # One element that neither a caller nor the GPU holds is a local variable, or a literal.
        self.is_scalar = type.size == 1 and device is Device.CPU and role in (Role.TEMPORARY, Role.DIM, Role.CONSTANT)

    @property
    def is_everywhere(self) -> bool:
        """Tells whether a kernel on either device can read it without a copy."""
        return self.is_scalar or self.role in (Role.CONSTANT, Role.POSITIONS)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def whole(self) -> Access:
        return Access(self, Strided.dense(self.type.shape))

    def __repr__(self) -> str:
        return f"{self.name or self.serial}: {self.type}"


# It returns the scalars that the dims in an item mention.
buffers_in = cast("Callable[[object], list[Buffer]]", symbols_of)


@dataclass(frozen=True, slots=True)
class Access:
    buffer: Buffer
    layout: Strided

    @property
    def type(self) -> TensorType:
        return TensorType(self.buffer.dtype, self.layout.shape)

    @property
    def size(self) -> Dim:
        return product(self.layout.shape)

    @property
    def is_whole(self) -> bool:
        """Tells whether it visits every element of the buffer, in order."""
        layout = self.layout
        covers = layout.offset == 0 and layout.is_contiguous and self.size == self.buffer.type.size
        return covers and self.buffer.role is not Role.POSITIONS

    def sizes(self) -> list[Buffer]:
        layout = self.layout
        return buffers_in((*layout.shape, *layout.strides, layout.offset))
