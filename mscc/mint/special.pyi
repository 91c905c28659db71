# `make reference` writes this from the code, for editors and type checkers.

from mscc.tensors.tensor import Tensor
from typing import Any

def erf(input: Any) -> Tensor:
    """Returns the error function."""

def erfc(input: Any) -> Tensor:
    """Returns `1 - erf(x)`, accurate for large x."""

def erfinv(input: Any) -> Tensor:
    """Returns the inverse of the error function."""

def exp2(input: Any) -> Tensor:
    """Returns 2 to the power of each element."""

def expm1(input: Any) -> Tensor:
    """Returns `exp(x) - 1`, accurate near zero."""

def log1p(input: Any) -> Tensor:
    """Returns `log(1 + x)`, accurate near zero."""

def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the logarithm of `softmax`."""

def round(input: Any, decimals: int = 0) -> Tensor:
    """Rounds to so many decimals, with halves to even."""

def sinc(input: Any) -> Tensor:
    """Returns `sin(pi * x) / (pi * x)`, and 1 at zero."""
