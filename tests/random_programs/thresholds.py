"""Sizes above which an optimization starts, lowered so that small programs meet it. None may change a result."""

import importlib
import sys

_LOWERED = {
    "passes.tiling": {
        "_MIN_TILE_COST": 1,
        "_ALLOWED_OVERHEAD": 1e9,
        "_HOPELESS_OVERHEAD": 1e9,
        "_ALLOWED_FOR_MORE": 2.2,
    },
    "passes.contract": {"_MIN_SIZE": 2, "_MIN_SIDE": 2},
    "passes.recompute": {"_MIN_SIZE": 2},
    "passes.sink": {"_MIN_TOTAL": 2, "_MAX_GROWTH": 1000},
    "passes.spread": {"_MIN_DEPTH": 2, "_MIN_ROW": 4},
    "kernels.nodes": {"_FEW_ROWS": 3, "_MIN_PADDED_SIZE": 2, "_COPIED_WHOLE_BYTES": 64},
    # Tensors on both sides of it must be common, since only the smaller ones let a copy move ahead of a kernel.
    "kernels.memory": {"_MIN_SWAPPED_BYTES": 128},
    "kernels.undo": {"MIN_LOGGED_BYTES": 16},
    "kernels.write_backs": {"_MIN_SOURCE_RATIO": 3},
    "kernels.build": {"_MIN_GATHERING_COLS": 2},
    "targets.cpu.schedule": {"WORK_PER_TASK": 64, "_MAX_INLINED_WORK": 64},
    "targets.cpu.nest": {"SUM_BLOCK_COLS": 32, "_CACHED_ELEMENTS": 64, "_MIN_PIECE": 2},
    "loops.points": {"MAX_FLOAT32_TERMS": 6},
    "loops.repeats": {"_MIN_REPEAT_SIZE": 1, "_MIN_SAVING": 1},
    "targets.cpu.fission": {"_MIN_VECTORS": 1, "_TILE_VECTORS": 3, "_MAX_CACHED": 64},
    "targets.cpu.vectorize": {"_MIN_ALIGNED_VECTORS": 1},
    "targets.cuda.grid": {"_MIN_WIDE_POINTS": 16, "_ONE_BLOCK_POINTS": 64, "_MIN_ROWS_PER_PART": 2, "_FEW_UPDATES": 4},
    "targets.cuda.persistent_kernels": {"_BLOCK_WORK": 64},
    "transforms.per_example": {"GROUP_SIZE": 4},
}


def lower_thresholds():
    """For the rest of this process, also in the modules that have imported one."""
    for name, settings in _LOWERED.items():
        owner = importlib.import_module(f"mscc.{name}")
        for setting, value in settings.items():
            real = getattr(owner, setting)
            for module_name, module in sys.modules.items():
                if module_name.startswith("mscc.") and vars(module).get(setting) is real:
                    setattr(module, setting, value)
