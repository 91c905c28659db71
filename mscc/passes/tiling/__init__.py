"""Tile-and-fuse: runs a chain of operations on one chunk of an axis at a time, which stays in cache."""

from mscc.passes.tiling.overlapped import tile_with_halos
from mscc.passes.tiling.running import add_running_reductions
from mscc.passes.tiling.search import tile_and_fuse

__all__ = ["add_running_reductions", "tile_and_fuse", "tile_with_halos"]
