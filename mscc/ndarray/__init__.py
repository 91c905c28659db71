"""This package compiles NumPy's own functions, with NumPy's dtypes, as mscc's operators.

Importing it fills the tables of `tensors/ndarrays.py`. Staging does so when it first meets NumPy on run-time values.
"""

from mscc.ndarray import creation, fourier, indexing, linalg, rearranging, reductions, ufuncs

# It lists what the others have registered.
from mscc.ndarray import complex_numbers  # isort: skip

__all__ = ["complex_numbers", "creation", "fourier", "indexing", "linalg", "rearranging", "reductions", "ufuncs"]
