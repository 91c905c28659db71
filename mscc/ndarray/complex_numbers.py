"""This module compiles the functions that are about complex numbers, and lists all that take them.

A function that is not listed is left to NumPy when it meets one.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from mscc import ops
from mscc.ndarray.operands import as_viewable, compiles, inexact, operand, snapshot_of, to_numpy
from mscc.tensors.ndarrays import FUNCTIONS, METHODS, PROPERTIES, TAKE_COMPLEX, StagedScalar
from mscc.tensors.tensor import Number, as_number, value_of

_FUNCTIONS = """absolute add all allclose angle any append arccos arccosh arcsin arcsinh arctan arctanh array
    array_equal array_split asanyarray asarray ascontiguousarray astype atleast_1d atleast_2d atleast_3d block
    broadcast_arrays broadcast_to column_stack complex128 complex64 concat concatenate conjugate convolve copy copyto
    correlate cos cosh count_nonzero cross cumprod cumsum diag diagflat diagonal diff divide dot dstack einsum empty
    empty_like equal exp exp2 expand_dims expm1 eye flip fliplr flipud full full_like gradient hsplit hstack identity
    imag inner isclose iscomplexobj isfinite isinf isnan isrealobj isscalar kron log log10 log1p log2 matmul mean
    moveaxis multiply ndim negative not_equal ones ones_like outer pad polyval positive power prod ravel real reciprocal
    repeat reshape result_type roll rot90 select shape sin sinh size split sqrt square squeeze stack std subtract sum
    swapaxes take take_along_axis tan tanh tensordot tile trace transpose trapezoid tril triu var vdot vecdot vsplit
    vstack where zeros zeros_like"""
_LINALG = """cholesky cond det eigh eigvalsh inv lstsq matrix_power matrix_rank multi_dot norm pinv qr slogdet solve
    svd svdvals"""
_METHODS = """astype conj conjugate copy cumprod cumsum diagonal dot fill flatten item mean prod ravel repeat reshape
    squeeze sum swapaxes take trace transpose all any std var"""
_OPERATORS = "abs add eq getitem iadd imatmul imul ipow isub itruediv matmul mul ne neg pos pow setitem sub truediv"


def _part(thing: Any, name: str) -> Any:
    part = getattr(ops, name)(operand(thing))
    if isinstance(thing, Number):
        return as_number(value_of(part), keeps_gradient=True)
    if isinstance(thing, StagedScalar):
        return to_numpy(part)
    source = as_viewable(thing)
    return source if name == "real" and not source.dtype.is_complex else snapshot_of(source, part)


for _name in ("real", "imag"):
    compiles(_name)(lambda val, *, _name=_name: _part(val, _name))
    PROPERTIES[_name] = FUNCTIONS[getattr(np, _name)]
compiles("angle")(lambda z, deg=False: ops.angle(inexact(z)) * (180 / np.pi if deg else 1))
compiles(methods="conj conjugate")(lambda a: ops.conj(operand(a)) if a.dtype.is_complex else a)

_listed = [
    np.lib.stride_tricks.sliding_window_view,
    *(getattr(np, name, None) for name in _FUNCTIONS.split()),
    *(getattr(np.linalg, name) for name in _LINALG.split()),
    *(getattr(operator, name) for name in _OPERATORS.split()),
]
TAKE_COMPLEX.update(FUNCTIONS[function] for function in _listed if function in FUNCTIONS)
TAKE_COMPLEX.update(METHODS[name] for name in _METHODS.split())
