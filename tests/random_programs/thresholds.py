"""Sizes above which an optimization starts, lowered so that small programs meet it. None may change a result."""

import importlib
import sys
from dataclasses import replace

from mscc.toolchain import pipeline

# A processor for which small tensors are large.
TINY = {"l1_bytes": 64, "l2_bytes": 1024, "task_cost": 64, "gemm_block": (16, 2)}
_LOWERED = {
    "passes.tiling.search": {
        "_ALLOWED_OVERHEAD": 1e9,
        "_HOPELESS_OVERHEAD": 1e9,
        "_ALLOWED_FOR_MORE": 2.2,
        "_MANY_TILES": 2,
    },
    "machine.cost": {"GEMM_CALL": 30, "KERNEL_CALL": 3, "LONG_AXIS": 32},
    "passes.factorize": {"_MIN_SIDE": 2},
    "passes.scalar_replacement.choice": {"_MIN_REPLACED": 48},
    "passes.components": {"_MIN_POINTS": 2},
    "passes.tiling.overlapped": {"_MIN_STRIPS": 2, "_MIN_ROW": 2, "_MIN_GAIN": -1e9, "_MAX_REPEATS": 9},
    "targets.cpu.byte_products": {"_MIN_DEPTH": 2, "_MIN_WORK": 2},
    "targets.cpu.jamming": {"_MIN_WORK": 1},
    "passes.outline_layers": {"_MIN_LAYER_OPS": 2, "_MIN_MATMULS": 0, "_MIN_SAVED_OPS": 1},
    "passes.sink": {"_MAX_GROWTH": 1000},
    "passes.contractions": {"_VECTOR": 1, "_FEW_FEATURES": 2, "_MIN_BATCH": 3, "_MAX_TINY_LOADS": 40, "_MIN_POINTS": 7},
    "targets.cuda.occupancy": {"_TINY": 4, "_SHALLOW": 2, "_MIN_ROW": 4},
    "targets.cuda.gemm_tiling": {"_MIN_PART_DEPTH": 2, "_JOIN_COST": -100_000},
    "kernels.nodes": {"_FEW_ROWS": 3, "_MIN_PADDED_SIZE": 2, "_COPIED_WHOLE_BYTES": 64},
    # Tensors on both sides of it must be common, since only the smaller ones let a copy move ahead of a kernel.
    "kernels.memory": {"_MIN_SWAPPED_BYTES": 128},
    "kernels.undo": {"MIN_LOGGED_BYTES": 16},
    "kernels.write_backs": {"_MIN_SOURCE_RATIO": 3},
    "targets.cpu.schedule": {"_MAX_INLINED_WORK": 64},
    "targets.cpu.small_gemm": {"_L1_BYTES_PER_ELEMENT": 2},
    "targets.cpu.nest": {"SUM_BLOCK_COLS": 32, "_MIN_PIECE": 2, "_MIN_SHARED_BAND": 9},
    "loops.points": {"MAX_FLOAT32_TERMS": 6},
    "loops.outlining": {"_MANY_CALLS": 2},
    "loops.repeats": {"_MIN_REPEAT_SIZE": 1, "_MIN_SAVING": 1},
    "targets.cpu.transposing": {"_MIN_SIDE": 3, "_MIN_SIZE": 24},
    "targets.cpu.short_rows": {"_MIN_BAND": 5},
    "targets.cpu.row_lanes": {"_MIN_RUN": 3, "_LINES": 16, "_TRANSPOSE": 0},
    "targets.cpu.fission": {"_MIN_VECTORS": 1, "_TILE_VECTORS": 3},
    "targets.cpu.vectorize": {"_MIN_ALIGNED_VECTORS": 1},
    "targets.cuda.depthwise": {"_MIN_POINTS": 1},
    "targets.cuda.held_rows": {"_MAX_COLUMNS": 2},
    "targets.cuda.transposing": {"_MIN_POINTS": 6, "_MIN_COLS": 2},
    "targets.cuda.grid": {"_MIN_WIDE_POINTS": 16, "_ONE_BLOCK_POINTS": 64, "_MIN_ROWS_PER_PART": 2, "_FEW_UPDATES": 4},
    "targets.cuda.persistent_kernels": {"_BLOCK_WORK": 64},
    "targets.cuda.small_matmuls": {"_MAX_POINTS": 16},
    "transforms.per_example": {"GROUP_SIZE": 4},
}


def lower_thresholds():
    """For the rest of this process, also in the modules that have imported one."""
    target_of = pipeline.target_of
    pipeline.target_of = lambda platform: replace(target_of(platform), **TINY)
    for name, settings in _LOWERED.items():
        owner = importlib.import_module(f"mscc.{name}")
        for setting, value in settings.items():
            real = getattr(owner, setting)
            for module_name, module in sys.modules.items():
                if module_name.startswith("mscc.") and vars(module).get(setting) is real:
                    setattr(module, setting, value)
