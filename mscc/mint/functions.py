"""The functions of `mint` itself: a table of those that mean what `ops` does, and then those that do not."""

from __future__ import annotations

from typing import Any

from mscc import ops
from mscc.ir.dtypes import int64
from mscc.mint import random
from mscc.mint.aliases import defined_in, mint_alias, mint_aliases
from mscc.mint.nn import functional
from mscc.ops.aliases import with_synonyms
from mscc.ops.arrays import creation, gathering, layout, scattering, searching, segments, sorting
from mscc.ops.linalg import diagonals
from mscc.ops.linalg.factorizations import triangular_solve
from mscc.ops.math import reductions, scans, statistics
from mscc.ops.math.elementwise import cast
from mscc.ops.operands import check_choice
from mscc.tensors.tensor import Tensor, as_tensor

_SAME = """
abs acos acosh add addbmm addcdiv addcmul addmm addmv all amax amin any arange arccos arccosh arcsin arcsinh arctan
arctan2 arctanh argmax asin asinh atan atan2 atanh baddbmm bitwise_and bitwise_not bitwise_or bitwise_xor bmm
broadcast_to cat ceil chunk clamp clip concat cos cosh cross cummax cumprod diff div divide dot dstack einsum eq erf
erfc erfinv exp exp2 expm1 eye fix float_power floor floor_divide fmod frac full_like gcd ge greater greater_equal gt
histc hstack imag index_select inverse isclose isfinite isinf isneginf kthvalue le lerp less less_equal linspace log
log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor logsumexp lt masked_select matmul
maximum mean minimum mm mul mv nan_to_num nansum narrow ne neg negative nonzero not_equal ones_like outer pow prod ravel
real reciprocal remainder repeat_interleave reshape roll round rsqrt scatter searchsorted sigmoid sign sin sinc sinh
softmax split sqrt square stack sub sum swapaxes t tan tanh tile tril triu trunc unbind unique_consecutive unsqueeze
vstack xlogy zeros_like rand_like randn_like
"""
_ALIASES = {
    **mint_aliases(_SAME, clone="identity", gather="gather_elements", vdot="vdot"),
    "flip": mint_alias("flip", ops.flip, axis="dims"),
    "full": mint_alias("full", ops.full, shape="size"),
    "isnan": mint_alias("isnan", ops.isnan, input="tensor"),
    "ones": mint_alias("ones", ops.ones, shape="size"),
    "permute": mint_alias("permute", ops.permute, axes="dims"),
    "transpose": mint_alias("transpose", ops.swapaxes, axis0="dim0", axis1="dim1"),
    "zeros": mint_alias("zeros", ops.zeros, shape="size"),
}


def _with_long_positions(found: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    return found[0], cast(found[1], int64)


def argmin(input: Any, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Returns the position of the first smallest element, along `dim` or in the flattened tensor."""
    return reductions.smallest_position(input, dim, keepdim)


def cummin(input: Any, dim: int) -> tuple[Tensor, Tensor]:
    """Returns the smallest element so far along `dim`, and its position: of equals, the last."""
    return _with_long_positions(scans.cummin(input, dim))


def take(input: Any, index: Any) -> Tensor:
    """Returns the elements of the flattened tensor at the indices."""
    return gathering.take(input, index, mode="raise")


def equal(input: Any, other: Any) -> Any:
    """Returns whether two tensors have one shape and equal elements, as a bool."""
    a, b = as_tensor(input), as_tensor(other)
    return a.shape == b.shape and a.equal(b).all().item()


def max_(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """Returns the largest element; along `dim`, also its positions; given a second tensor, the larger of each pair."""
    if isinstance(dim, Tensor):
        return dim.maximum(input)
    return reductions.amax(input, None, keepdim) if dim is None else reductions.max_(input, dim, keepdim)


def min_(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """Returns the smallest element; along `dim`, also its positions; given a second tensor, the smaller of each
    pair.
    """
    if isinstance(dim, Tensor):
        return dim.minimum(input)
    return reductions.amin(input, None, keepdim) if dim is None else reductions.min_(input, dim, keepdim)


def median(input: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    """Returns the middle element, or the lower of two; along `dim`, also its positions."""
    found = statistics.median(input, dim, keepdim)
    return found[0] if dim is None else found


def _with_correction(operator: Any) -> Any:
    def function(input: Any, dim: Any = None, *, correction: int = 1, keepdim: bool = False) -> Any:
        return operator(input, dim, correction, keepdim)

    function.__doc__ = f"Returns `ops.{operator.__name__}`, dividing by the number of elements less `correction`."
    return function


var, std, var_mean, std_mean = map(
    _with_correction, (statistics.var, statistics.std, statistics.var_mean, statistics.std_mean)
)


def norm(input: Any, p: Any = "fro", dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    """Returns the `p`-norm over the axes, which count as one vector."""
    if p == "nuc":
        return ops.norm(input, p, dim, keepdim, dtype=dtype)
    return ops.vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


def cdist(x1: Any, x2: Any, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Any:
    """Returns the p-norm distance from each row of `x1` to each row of `x2`.

    Every `compute_mode` takes the differences.
    """
    modes = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
    check_choice("compute_mode", compute_mode, *modes)
    return ops.cdist(x1, x2, p)


def count_nonzero(input: Any, dim: Any = None) -> Tensor:
    """Returns the number of elements that are not zero."""
    return reductions.count_nonzero(input, dim, dtype=int64)


def cumsum(input: Any, dim: int, dtype: Any = None) -> Tensor:
    """Returns running totals along `dim`. Integers and bools give int64."""
    return scans.cumsum(input, dim, reductions.in_accumulator_dtype(input, dtype).dtype)


def trace(input: Any) -> Tensor:
    """Returns the sum of a matrix's main diagonal. Integers give int64."""
    return reductions.sum_(diagonals.diagonal(input), -1)


def sort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the elements in order along `dim`, and the positions that they came from. It is always stable."""
    return _with_long_positions(sorting.sort(input, dim, descending))


def argsort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """Returns the positions that put the elements in order along `dim`."""
    return sort(input, dim, descending)[1]


def topk(input: Any, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """Returns the `k` largest or smallest elements along `dim`, and their positions."""
    return _with_long_positions(sorting.topk(input, k, dim, largest, sorted))


def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    """Returns `input` where the condition holds, and `other` elsewhere; without them, the positions where it does."""
    if input is None and other is None:
        return gathering.nonzero(condition, as_tuple=True)
    return ops.where(condition, input, other)


def squeeze(input: Any, dim: Any = None) -> Tensor:
    """Drops those of the named axes, or of all, that have size 1."""
    return layout.squeeze(input, dim)


def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Tensor:
    """Returns a copy with `src` added at the places that `gather` would read."""
    return scattering.scatter(input, dim, index, src, reduce="add")


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Returns each vector, repeated over a grid with an axis for each. With "xy", the first two axes are swapped."""
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    return creation.meshgrid(*vectors, indexing=indexing or "ij")


def empty(*size: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor that is about to be filled. It holds zeros."""
    return creation.zeros(layout.one_sequence(size), dtype)


def empty_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Returns `empty`, in the shape and by default the dtype of `input`."""
    return creation.zeros_like(input, dtype=dtype)


def item(input: Any) -> Any:
    """Returns the one element, as a Python number."""
    return as_tensor(input).item()


_OWN = {name: with_synonyms(function) for name, function in defined_in(globals()).items()}
EXPORTS = _ALIASES | _OWN | random.EXPORTS
_INTERNAL: dict[str, Any] = {
    "allclose": statistics.allclose,
    "bincount": segments.occurrences,
    "conv2d": functional.conv2d,
    "flatten": functional.flatten,
    "diag": diagonals.vector_or_diagonal,
    "index_add": scattering.add_slices,
    "select": gathering.select_slice,
    "triangular_solve": triangular_solve,
    "unique": searching.sorted_unique,
}
for _name, _function in _INTERNAL.items():
    EXPORTS[_name] = mint_alias(_name, _function, diagonal_offset="diagonal")
