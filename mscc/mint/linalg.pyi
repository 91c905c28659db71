# `make reference` writes this from the code, for editors and type checkers.

from mscc.tensors.tensor import Tensor
from typing import Any

def inv(input: Any) -> Tensor:
    """Returns the inverse of each matrix."""

def matrix_norm(input: Any, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the norm of the matrices in two axes. The orders 2, -2 and "nuc" come from the singular values."""

def norm(input: Any, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns a vector's norm along one axis, or a matrix's over two; by default the root of the sum of squares."""

def qr(input: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Returns an orthogonal Q and an upper triangular R with `Q @ R == input`. The mode "complete" makes Q square."""

def vector_norm(input: Any, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the `ord`-norm over the axes. At a vector of zeros, its gradient is zero."""
