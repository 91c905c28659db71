"""The operators, as functions (`ops.cat`) and as classes (`ops.Concat`). Importing this gives Tensor its methods."""

from typing import Any

import mscc.ops.arrays.combinatorics
import mscc.ops.arrays.creation
import mscc.ops.arrays.gathering
import mscc.ops.arrays.inspection
import mscc.ops.arrays.joining
import mscc.ops.arrays.layout
import mscc.ops.arrays.padding
import mscc.ops.arrays.scattering
import mscc.ops.arrays.searching
import mscc.ops.arrays.segments
import mscc.ops.arrays.sorting
import mscc.ops.composite
import mscc.ops.detection.boxes
import mscc.ops.detection.regions
import mscc.ops.detection.suppression
import mscc.ops.linalg.diagonals
import mscc.ops.linalg.einsum
import mscc.ops.linalg.factorizations
import mscc.ops.linalg.matmul
import mscc.ops.linalg.norms
import mscc.ops.math.complex_numbers
import mscc.ops.math.elementwise
import mscc.ops.math.formulas
import mscc.ops.math.reductions
import mscc.ops.math.scans
import mscc.ops.math.special
import mscc.ops.math.statistics
import mscc.ops.neural.activations
import mscc.ops.neural.dropout
import mscc.ops.neural.embedding
import mscc.ops.neural.normalization
import mscc.ops.program.collectives
import mscc.ops.program.control
import mscc.ops.program.state
import mscc.ops.program.transforms
import mscc.ops.random.distributions
import mscc.ops.random.generators
import mscc.ops.random.rejection
import mscc.ops.signal.fourier
import mscc.ops.signal.short_time
import mscc.ops.signal.windows
import mscc.ops.sparse.functions
import mscc.ops.spatial.convolution
import mscc.ops.spatial.deformable
import mscc.ops.spatial.patches
import mscc.ops.spatial.pooling
import mscc.ops.spatial.resizing
import mscc.ops.spatial.windows
import mscc.ops.training.clipping
import mscc.ops.training.ctc
import mscc.ops.training.losses
import mscc.ops.training.margin_losses
import mscc.ops.training.overflow
import mscc.ops.training.sequences
import mscc.ops.training.summaries
import mscc.ops.training.updates  # noqa: F401 - importing a module registers its operators
from mscc.ops.registry import EXPORTS, missing_name


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return list(EXPORTS)
    if name not in EXPORTS:
        raise missing_name(__name__, name, EXPORTS)
    return EXPORTS[name]


def __dir__() -> list[str]:
    return [*EXPORTS]


# As plain attributes, they cost no call to look up.
globals().update(EXPORTS)
