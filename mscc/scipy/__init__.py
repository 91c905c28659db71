"""A part of SciPy on tensors, as in `mindspore.scipy`."""

from mscc.names import explains_missing_names
from mscc.scipy import fft as fft
from mscc.scipy import linalg as linalg

__getattr__ = explains_missing_names(globals())
