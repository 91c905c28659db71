"""Chooses a GEMM's tile, stages and split by its shape. No fact of the GPU enters, so each adds in the same order."""

from __future__ import annotations

from functools import partial

from mscc.ir import Dim, DType
from mscc.ir.ranges import exceeds, likely, likely_value
from mscc.loops.tiled_gemm import Tiling
from mscc.targets.cuda.nest import MAX_SHARED_BYTES

TILES = ((128, 128), (128, 64), (64, 128), (64, 64), (128, 32), (32, 128), (32, 64), (64, 32), (128, 16), (16, 128))
_MAX_STAGES = 4
# A large GPU runs about this many blocks at once.
BLOCKS_AT_ONCE = 256
# A run-time size of which nothing is known counts as this. Its tiles then suit both small and large products.
_OPEN_SIZE = 512
# A part of the depth is no shorter than this, and only a result of at most so many elements has parts.
_MIN_PART_DEPTH, _MAX_SPLIT_RESULT = 128, 1 << 22
# These are estimates, in a block's ordinary multiply-adds: loading a byte, storing a partial sum and loading it
# again, and launching the kernel that joins the parts.
_BYTE_COST, _PARTIAL_COST, _JOIN_COST = 6, 50, 200_000
# Filling the pipeline and running the epilogue take as long as this many steps.
_IDLE_STEPS = 64
# Tensor cores multiply about this many bytes of an operand in the time of one ordinary multiply-add.
_TENSOR_CORE_BYTES = 16


def choose_tiling(sizes: tuple[Dim, ...], element: DType, total: DType, *, on_tensor_cores: bool) -> Tiling:
    """Takes the number of matrices, m, n and k, and the types of the operands in shared memory and of the sums."""
    matrices, m, n, k = (max(size, 1) for size in likely(sizes, partial(likely_value, default=_OPEN_SIZE)))
    may_split = not exceeds(sizes[0] * sizes[1] * sizes[2], _MAX_SPLIT_RESULT)
    speed = _TENSOR_CORE_BYTES // element.itemsize if on_tensor_cores else 1

    def tiles(rows: int, cols: int) -> int:
        return int(matrices * -(-m // rows) * -(-n // cols))

    def time(choice: tuple[int, int, int]) -> float:
        rows, cols, parts = choice
        load = tiles(rows, cols) * parts / BLOCKS_AT_ONCE
        waves = 1 if load <= 1 else load + 0.5  # On average, the last wave is half empty.
        step = rows * cols / speed + (rows + cols) * element.itemsize * _BYTE_COST
        join = _JOIN_COST + parts * matrices * m * n * _PARTIAL_COST / BLOCKS_AT_ONCE if parts > 1 else 0
        return float(waves * (k / parts + _IDLE_STEPS) * step + join)

    def splits(rows: int, cols: int) -> list[int]:
        most = min(BLOCKS_AT_ONCE // tiles(rows, cols), k // _MIN_PART_DEPTH)
        return [1, most] if may_split and most > 1 else [1]

    fitting = (tile for tile in TILES if tile[0] * tile[1] * total.itemsize <= MAX_SHARED_BYTES)
    rows, cols, parts = min(((*tile, parts) for tile in fitting for parts in splits(*tile)), key=time)
    # A line of a slice is a whole cache line, if three such stages fit and the depth would fill more than half of it.
    line_bytes = 128 if 3 * (rows + cols) * 128 <= MAX_SHARED_BYTES and k * element.itemsize > 64 else 64
    depth = line_bytes // element.itemsize
    slices = -(-k // (depth * parts))
    stages = min(MAX_SHARED_BYTES // ((rows + cols) * line_bytes), _MAX_STAGES, slices + 1)
    return Tiling(rows, cols, depth, stages, min(parts, -(-k // (depth * slices))))


def shared_bytes(tiling: Tiling, element: DType, total: DType) -> int:
    """The ring and then the finished tile take the same memory."""
    ring = tiling.stages * (tiling.rows + tiling.cols) * tiling.depth * element.itemsize
    return max(ring, tiling.rows * tiling.cols * total.itemsize)
