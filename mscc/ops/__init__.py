"""The operators, as functions (`ops.cat`) and as classes (`ops.Concat`). Importing this gives Tensor its methods."""

from typing import Any

from mscc.ops import activations as activations
from mscc.ops import borders as borders
from mscc.ops import clipping as clipping
from mscc.ops import collectives as collectives
from mscc.ops import composite as composite
from mscc.ops import contraction as contraction
from mscc.ops import control as control
from mscc.ops import convolution as convolution
from mscc.ops import creation as creation
from mscc.ops import diagonals as diagonals
from mscc.ops import distributions as distributions
from mscc.ops import dropping as dropping
from mscc.ops import elementwise as elementwise
from mscc.ops import formulas as formulas
from mscc.ops import gathering as gathering
from mscc.ops import inspection as inspection
from mscc.ops import joining as joining
from mscc.ops import layout as layout
from mscc.ops import linalg as linalg
from mscc.ops import lookup as lookup
from mscc.ops import losses as losses
from mscc.ops import margin_losses as margin_losses
from mscc.ops import matrices as matrices
from mscc.ops import normalization as normalization
from mscc.ops import norms as norms
from mscc.ops import ordering as ordering
from mscc.ops import patches as patches
from mscc.ops import pooling as pooling
from mscc.ops import reductions as reductions
from mscc.ops import resizing as resizing
from mscc.ops import sampling as sampling
from mscc.ops import scans as scans
from mscc.ops import scattering as scattering
from mscc.ops import searching as searching
from mscc.ops import segments as segments
from mscc.ops import sequence_losses as sequence_losses
from mscc.ops import special as special
from mscc.ops import stacking as stacking
from mscc.ops import state as state
from mscc.ops import statistics as statistics
from mscc.ops import transforms as transforms
from mscc.ops import updates as updates
from mscc.ops import windows as windows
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
