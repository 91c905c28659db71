"""A part of SciPy on tensors, as in `mindspore.scipy`."""

from mscc.scipy import linalg as linalg
