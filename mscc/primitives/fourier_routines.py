"""Defines the routines of `runtime_cpp/mscc/core/fourier/`: a Fourier transform, and the table that it reads.

The table is an operation of its own, so that it is a constant or a derived weight where the length is fixed, and
moves out of loops and tiles where it is not. Both come after every transform, so they have no derivatives.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mscc.ir import Dim, DType, Shape, TensorType, Value, product
from mscc.ir.dtypes import Array
from mscc.ir.ranges import exceeds
from mscc.primitives.index_maps import IndexMap
from mscc.primitives.routines import Routine

if TYPE_CHECKING:
    from mscc.primitives.fourier import FourierTransform

# These follow the C++: the largest radix, the longest line that always runs in vector lanes, and the number of
# columns from which any line does.
_MAX_RADIX, _MAX_UNSPLIT, _MANY_COLUMNS = 61, 64, 4
# These are the bytes of the widest complex number, and of the widest vector of them.
_NUMBER_BYTES, _VECTOR_BYTES = 16, 128
# The four-step algorithm's buffers of columns take at most so many bytes for each point, and so many more.
_COLUMN_BYTES, _FIXED_BYTES = 24, 520 << 10
# On a GPU, a line that takes no more stays in shared memory.
_GPU_SHARED_BYTES = 32 << 10


class _Plan(NamedTuple):
    """Mirrors `Plan` in `core/fourier/plan.h`."""

    length: int
    points: int
    results: int
    size: int

    @staticmethod
    def of(length: int, is_real: bool) -> _Plan:
        rest = points = length // 2 if is_real and length % 2 == 0 else length
        results = length // 2 + 1 if is_real and length % 2 else points
        for radix in range(2, _MAX_RADIX + 1):
            while rest > 1 and rest % radix == 0:
                rest //= radix
        least = points + results - 1
        padded = min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5))
        return _Plan(length, points, results, padded if rest > 1 else points)

    @property
    def pair_root_count(self) -> int:
        return self.points // 2 + 1 if self.points != self.length else 0

    @property
    def is_padded(self) -> bool:
        return self.size != self.points


def _roots_of_unity(k: Array, n: int) -> Array:
    """Gives `exp(-2j * pi * k / n)`, from an exact reduction to an eighth of a turn."""
    quarters = (8 * k + n) // (2 * n)
    roots: Array = np.exp(-0.5j * np.pi * ((4 * k - quarters * n) / n)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return roots


def _buffer_size(length: Dim, is_real: bool) -> Dim:
    """Bounds the complex numbers that a line has at any step."""
    return _Plan.of(length, is_real).size + 1 if isinstance(length, int) else 3 * length


def _long_line_bytes(length: Dim, is_real: bool) -> Dim:
    return (3 * _NUMBER_BYTES + _COLUMN_BYTES) * _buffer_size(length, is_real) + _FIXED_BYTES


def _if_fixed(length: Dim) -> int:
    """Gives the template argument that leaves out the code which this length does not need."""
    return length if isinstance(length, int) else 0


class _WithTable(Routine):
    header, cpu_header, gpu_header = "core/fourier/routines", "cpu/fourier/routines", "cuda/fourier"
    template_size_count = 2
    allocates_in_kernels = True


class FourierTable(_WithTable):
    """Gives the roots of unity and Bluestein's chirps for one length. What follows them, up to `size`, is not set."""

    def of(self, length: Dim, is_real: bool, dtype: DType) -> Value:
        size: Dim = 7 * length + 2
        if isinstance(length, int):
            plan = _Plan.of(length, is_real)
            size = plan.size + 1 + plan.pair_root_count + (plan.points + plan.size if plan.is_padded else 0)
        return self(length=length, is_real=is_real, size=size, dtype=dtype)

    def infer(self, *, length: Dim, is_real: bool, size: Dim, dtype: DType) -> TensorType:
        return TensorType(dtype, (2 * size,))

    def evaluate(self, *, length: int, is_real: bool, size: int, dtype: DType) -> Array:
        table = np.zeros(size, np.complex128)
        if length > 0:
            plan = _Plan.of(length, is_real)
            parts = [_roots_of_unity(np.arange(plan.size + 1), plan.size)]
            parts.append(_roots_of_unity(np.arange(plan.pair_root_count), length))
            if plan.is_padded:
                chirps = _roots_of_unity(np.arange(plan.points) ** 2 % (2 * plan.points), 2 * plan.points)
                gap = np.zeros(plan.size - plan.results - plan.points + 1)
                taps = np.concatenate([chirps[: plan.results], gap, chirps[:0:-1]]).conj()
                parts += [chirps, np.fft.fft(taps, norm="forward")]
            table[: sum(map(len, parts))] = np.concatenate(parts)
        return table.view(np.float64).astype(dtype.numpy)

    def sizes(self, *, length: Dim, is_real: bool, **attrs: Any) -> Shape:
        return int(is_real), _if_fixed(length), length

    def thread_scratch_bytes(self, sizes: Shape) -> Dim:
        is_real, length = bool(sizes[0]), sizes[2]
        is_plain = isinstance(length, int) and not _Plan.of(length, is_real).is_padded
        return 0 if is_plain else _long_line_bytes(length, is_real)

    def plain_scratch_bytes(self, sizes: Shape, itemsize: int) -> Dim:
        return 2 * itemsize * _buffer_size(sizes[2], bool(sizes[0]))

    def gpu_scratch_bytes(self, sizes: Shape) -> Dim:
        return _NUMBER_BYTES * _buffer_size(sizes[2], bool(sizes[0]))


class FourierRoutine(_WithTable):
    """Means what its transform does, and takes that one's table as a second operand."""

    cost = 10

    def __init__(self, name: str, meaning: FourierTransform) -> None:
        super().__init__(name)
        self.function, self._meaning = "fourier", meaning

    def infer(self, x: TensorType, table: TensorType, **attrs: Any) -> TensorType:
        return self._meaning.infer(x, **attrs)

    def evaluate(self, x: Array, table: Array, **attrs: Any) -> Array:
        return self._meaning.evaluate(x, **attrs)

    def index_map(self, x: TensorType, table: TensorType, **attrs: Any) -> IndexMap:
        own = self._meaning.index_map(x, **attrs)
        return replace(own, operands=(*own.operands, (x.rank + 1,)), whole=(*own.whole, x.rank + 1))

    def columns(self, shape: Sequence[Dim], axis: int) -> Dim:
        """Counts the lines that lie side by side in an operand of this shape."""
        return product(shape[axis + 1 : -1 if self._meaning.takes_complex else None])

    def sizes(self, x: TensorType, table: TensorType, **attrs: Any) -> Shape:
        meaning, axis = self._meaning, attrs["axis"]
        kind = 1 if not meaning.takes_complex else 0 if meaning.gives_complex else 2
        outer, length, inner = product(x.shape[:axis]), meaning.length(x, **attrs), self.columns(x.shape, axis)
        flag = attrs["adjoint" if kind else "inverse"]
        return kind, _if_fixed(length), outer, length, inner, int(flag), attrs["scaling"]

    def thread_scratch_bytes(self, sizes: Shape) -> Dim:
        is_real, length, inner = sizes[0] != 0, sizes[3], sizes[4]
        buffer = _buffer_size(length, is_real)
        if isinstance(buffer, int) and buffer <= _MAX_UNSPLIT + 1:
            return 2 * _VECTOR_BYTES * buffer
        # The fixed part also covers the lanes of shorter lines.
        in_lanes = 2 * _VECTOR_BYTES * buffer if exceeds(inner, _MANY_COLUMNS - 1) else 0
        return in_lanes + _long_line_bytes(length, is_real)

    def plain_scratch_bytes(self, sizes: Shape, itemsize: int) -> Dim:
        is_real, length, inner = sizes[0] != 0, sizes[3], sizes[4]
        is_direct = isinstance(length, int) and not _Plan.of(length, is_real).is_padded and not (is_real and length % 2)
        return (1 if is_direct and inner == 1 else 2) * 2 * itemsize * _buffer_size(length, is_real)

    def gpu_scratch_bytes(self, sizes: Shape) -> Dim:
        kind, _, outer, length, inner = sizes[:5]
        line = 2 * _NUMBER_BYTES * _buffer_size(length, kind != 0)
        return 0 if isinstance(line, int) and line <= _GPU_SHARED_BYTES else outer * inner * line


fourier_table = FourierTable("fourier_table")
