# `make reference` writes this from the code, for editors and type checkers.

from mscc.mint import linalg as linalg
from mscc.mint import nn as nn
from mscc.mint import optim as optim
from mscc.mint import special as special
from mscc.tensors.tensor import Tensor
from typing import Any

EXPORTS: dict[str, Any]

def abs(input: Any) -> Tensor:
    """Returns the absolute value."""

def acos(input: Any) -> Tensor:
    """Returns the inverse cosine."""

def acosh(input: Any) -> Tensor:
    """Returns the inverse of cosh."""

def add(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """Returns `input + alpha * other`."""

def addbmm(input: Any, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (batch1 @ batch2).sum(0)`."""

def addcdiv(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
    """Returns `input + value * tensor1 / tensor2`."""

def addcmul(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
    """Returns `input + value * tensor1 * tensor2`."""

def addmm(input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (mat1 @ mat2)`."""

def addmv(input: Any, mat: Any, vec: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (mat @ vec)`."""

def all(input: Any, dim: Any = None, keepdim: bool = False, **synonyms: Any) -> Tensor:
    """Returns whether every element is nonzero."""

def allclose(input: Any, other: Any, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Any:
    """Returns whether `isclose` holds everywhere, as a bool."""

def amax(input: Any, dim: Any = None, keepdim: bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
    """Returns the largest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""

def amin(input: Any, dim: Any = None, keepdim: bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
    """Returns the smallest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""

def any(input: Any, dim: Any = None, keepdim: bool = False, **synonyms: Any) -> Tensor:
    """Returns whether some element is nonzero."""

def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Tensor:
    """Returns the numbers from `start` up to but without `end`. With one argument, that is the end."""

def arccos(input: Any) -> Tensor:
    """Returns the inverse cosine."""

def arccosh(input: Any) -> Tensor:
    """Returns the inverse of cosh."""

def arcsin(input: Any) -> Tensor:
    """Returns the inverse sine."""

def arcsinh(input: Any) -> Tensor:
    """Returns the inverse of sinh."""

def arctan(input: Any) -> Tensor:
    """Returns the inverse tangent."""

def arctan2(input: Any, other: Any) -> Tensor:
    """Returns the angle of the point whose y is `input` and whose x is `other`."""

def arctanh(input: Any) -> Tensor:
    """Returns the inverse of tanh."""

def argmax(input: Any, dim: Any = None, keepdim: bool = False, **synonyms: Any) -> Tensor:
    """Returns the position of the first largest element, along `axis` or in the flattened tensor."""

def argmin(input: Any, dim: Any = None, keepdim: bool = False, **synonyms: Any) -> Tensor:
    """Returns the position of the first smallest element, along `dim` or in the flattened tensor."""

def argsort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False, **synonyms: Any) -> Tensor:
    """Returns the positions that put the elements in order along `dim`."""

def asin(input: Any) -> Tensor:
    """Returns the inverse sine."""

def asinh(input: Any) -> Tensor:
    """Returns the inverse of sinh."""

def atan(input: Any) -> Tensor:
    """Returns the inverse tangent."""

def atan2(input: Any, other: Any) -> Tensor:
    """Returns the angle of the point whose y is `input` and whose x is `other`."""

def atanh(input: Any) -> Tensor:
    """Returns the inverse of tanh."""

def baddbmm(input: Any, batch1: Any, batch2: Any, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """Returns `beta * input + alpha * (batch1 @ batch2)`, for batches of matrices."""

def bernoulli(input: Any, *, generator: Any = None) -> Any:
    """Draws ones with the probabilities in `input`, and otherwise zeros."""

def bincount(input: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    """Returns how often each integer from 0 to the largest occurs, as int64, or the total of its weights."""

def bitwise_and(input: Any, other: Any) -> Tensor:
    """Returns `input & other`."""

def bitwise_not(input: Any) -> Tensor:
    """Flips every bit."""

def bitwise_or(input: Any, other: Any) -> Tensor:
    """Returns `input | other`."""

def bitwise_xor(input: Any, other: Any) -> Tensor:
    """Returns `input ^ other`."""

def bmm(input: Any, other: Any) -> Tensor:
    """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""

def broadcast_to(input: Any, shape: Any) -> Tensor:
    """Repeats axes of size 1. A size of -1 keeps the input's. If it repeats anything, the result cannot be written."""

def cat(tensors: Any, dim: int = 0, **synonyms: Any) -> Tensor:
    """Joins tensors along an axis that they have."""

def cdist(x1: Any, x2: Any, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Any:
    """Returns the p-norm distance from each row of `x1` to each row of `x2`.

    Every `compute_mode` takes the differences."""

def ceil(input: Any) -> Tensor:
    """Rounds up."""

def chunk(input: Any, chunks: int, dim: int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
    """Cuts an axis into at most `chunks` parts of one size, of which the last may be smaller."""

def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limits each element to [min, max]. An element on a bound keeps its whole gradient."""

def clip(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """Limits each element to [min, max]. An element on a bound keeps its whole gradient."""

def clone(input: Any) -> Any:
    """Returns a copy of a tensor, or of each in a structure such as a tuple of gradients. Gradients pass through it."""

def concat(tensors: Any, dim: int = 0, **synonyms: Any) -> Tensor:
    """Joins tensors along an axis that they have."""

def conv2d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1) -> Any:
    """Slides filters of shape (out, in / groups, ...). `padding` is widths, "valid" or "same"."""

def cos(input: Any) -> Tensor:
    """Returns the cosine."""

def cosh(input: Any) -> Tensor:
    """Returns the hyperbolic cosine."""

def count_nonzero(input: Any, dim: Any = None, **synonyms: Any) -> Tensor:
    """Returns the number of elements that are not zero."""

def cross(input: Any, other: Any, dim: int | None = None, **synonyms: Any) -> Tensor:
    """Returns the cross products of the vectors along `dim`: by default, the first axis of size 3."""

def cummax(input: Any, dim: int) -> tuple[Tensor, Tensor]:
    """Returns the largest element so far along `axis`, and its position: of equals, the last."""

def cummin(input: Any, dim: int) -> tuple[Tensor, Tensor]:
    """Returns the smallest element so far along `dim`, and its position: of equals, the last."""

def cumprod(input: Any, dim: Any, dtype: Any = None) -> Tensor:
    """Returns running products along `axis`. Integers and bools give int64."""

def cumsum(input: Any, dim: int, dtype: Any = None) -> Tensor:
    """Returns running totals along `dim`. Integers and bools give int64."""

def diag(input: Any, diagonal: int = 0) -> Tensor:
    """Returns NumPy's `diag`: a matrix with a vector on a diagonal, or a diagonal of a matrix."""

def diff(input: Any, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None, **synonyms: Any) -> Tensor:
    """Returns differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append`."""

def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Returns the quotient: as floats, or rounded by "floor" or "trunc"."""

def divide(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Returns the quotient: as floats, or rounded by "floor" or "trunc"."""

def dot(input: Any, other: Any) -> Tensor:
    """Sums over the last axis of `input` and the last but one of `other`, as NumPy's `dot` does."""

def dstack(tensors: Any) -> Tensor:
    """Joins tensors along their third axis."""

def einsum(equation: str, *operands: Any) -> Tensor:
    """Sums products over the letters that the result lacks, as in `einsum("bij,bjk->bik", a, b)`.

    Of more than two operands, the pair with the smallest product goes first."""

def empty(*size: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor that is about to be filled. It holds zeros."""

def empty_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Returns `empty`, in the shape and by default the dtype of `input`."""

def eq(input: Any, other: Any) -> Tensor:
    """Returns `input == other`."""

def equal(input: Any, other: Any) -> Any:
    """Returns whether two tensors have one shape and equal elements, as a bool."""

def erf(input: Any) -> Tensor:
    """Returns the error function."""

def erfc(input: Any) -> Tensor:
    """Returns `1 - erf(x)`, accurate for large x."""

def erfinv(input: Any) -> Tensor:
    """Returns the inverse of the error function."""

def exp(input: Any) -> Tensor:
    """Returns e to the power of each element."""

def exp2(input: Any) -> Tensor:
    """Returns 2 to the power of each element."""

def expm1(input: Any) -> Tensor:
    """Returns `exp(x) - 1`, accurate near zero."""

def eye(n: Any, m: Any = None, dtype: Any = None) -> Tensor:
    """Returns a matrix with ones on its diagonal."""

def fix(input: Any) -> Tensor:
    """Rounds toward zero."""

def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`."""

def flip(input: Any, dims: Any) -> Tensor:
    """Reverses the order of elements along the axes."""

def float_power(input: Any, exponent: Any) -> Tensor:
    """Returns `input ** exponent` in float64."""

def floor(input: Any) -> Tensor:
    """Rounds down."""

def floor_divide(input: Any, other: Any) -> Tensor:
    """Returns `input // other`."""

def fmod(input: Any, other: Any) -> Tensor:
    """Returns the remainder with the dividend's sign."""

def frac(input: Any) -> Tensor:
    """Returns what `trunc` drops."""

def full(size: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """Returns a tensor of one value, by default in that value's dtype."""

def full_like(input: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """Returns one value, in the shape and by default the dtype of `input`."""

def gather(input: Any, dim: Any, index: Any) -> Tensor:
    """Gathers along `dim`: for axis 0, `result[i, j] = input[index[i, j], j]`, and likewise for other axes."""

def gcd(input: Any, other: Any) -> Tensor:
    """Returns the greatest common divisor."""

def ge(input: Any, other: Any) -> Tensor:
    """Returns `input >= other`."""

def greater(input: Any, other: Any) -> Tensor:
    """Returns `input > other`."""

def greater_equal(input: Any, other: Any) -> Tensor:
    """Returns `input >= other`."""

def gt(input: Any, other: Any) -> Tensor:
    """Returns `input > other`."""

def histc(input: Any, bins: int = 100, min: float = 0.0, max: float = 0.0) -> Tensor:
    """Returns how many elements lie in each of `bins` equal parts of [min, max], or by default of their own range."""

def hstack(tensors: Any) -> Tensor:
    """Joins vectors end to end, and other tensors along their second axis."""

def imag(input: Any) -> Tensor:
    """Returns the imaginary part."""

def index_add(input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Tensor:
    """Returns a copy with the slices of `alpha * source` along `dim` added at the indices."""

def index_select(input: Any, dim: int, index: Any) -> Tensor:
    """Returns the slices along `axis` at the indices."""

def inverse(input: Any) -> Tensor:
    """Returns the inverse of each matrix."""

def isclose(input: Any, other: Any, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Tensor:
    """Returns whether `|input - other| <= atol + rtol * |other|`."""

def isfinite(input: Any) -> Tensor:
    """Returns whether each element is finite."""

def isinf(input: Any) -> Tensor:
    """Returns whether each element is infinite."""

def isnan(tensor: Any) -> Tensor:
    """Returns whether each element is NaN."""

def isneginf(input: Any) -> Tensor:
    """Returns whether each element is `-inf`."""

def item(input: Any) -> Any:
    """Returns the one element, as a Python number."""

def kthvalue(input: Any, k: Any, dim: int = -1, keepdim: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the `k`-th smallest element along `axis`, counted from 1, and its position."""

def le(input: Any, other: Any) -> Tensor:
    """Returns `input <= other`."""

def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """Returns `input + weight * (end - input)`."""

def less(input: Any, other: Any) -> Tensor:
    """Returns `input < other`."""

def less_equal(input: Any, other: Any) -> Tensor:
    """Returns `input <= other`."""

def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None) -> Tensor:
    """Returns `steps` evenly spaced numbers from `start` to `end`, both included. Tensors of bounds give a row each."""

def log(input: Any) -> Tensor:
    """Returns the natural logarithm."""

def log10(input: Any) -> Tensor:
    """Returns the logarithm to base 10."""

def log1p(input: Any) -> Tensor:
    """Returns `log(1 + x)`, accurate near zero."""

def log2(input: Any) -> Tensor:
    """Returns the logarithm to base 2."""

def logaddexp(input: Any, other: Any) -> Tensor:
    """Returns `log(exp(input) + exp(other))` without overflow."""

def logaddexp2(input: Any, other: Any) -> Tensor:
    """Returns `log2(2 ** input + 2 ** other)` without overflow."""

def logical_and(input: Any, other: Any) -> Tensor:
    """Returns whether both are nonzero."""

def logical_not(input: Any) -> Tensor:
    """Returns whether each element is zero."""

def logical_or(input: Any, other: Any) -> Tensor:
    """Returns whether either is nonzero."""

def logical_xor(input: Any, other: Any) -> Tensor:
    """Returns whether just one is nonzero."""

def logsumexp(input: Any, dim: Any, keepdim: bool = False, **synonyms: Any) -> Tensor:
    """Returns `log(sum(exp(x)))` without overflow."""

def lt(input: Any, other: Any) -> Tensor:
    """Returns `input < other`."""

def masked_select(input: Any, mask: Any) -> Tensor:
    """Returns the elements where the mask holds, as a vector."""

def matmul(input: Any, other: Any) -> Tensor:
    """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""

def max(input: Any, dim: Any = None, keepdim: bool = False, **synonyms: Any) -> Any:
    """Returns the largest element; along `dim`, also its positions; given a second tensor, the larger of each pair."""

def maximum(input: Any, other: Any) -> Tensor:
    """Returns the larger of each pair, or NaN if either is."""

def mean(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the mean over `axis`. That of integers drops its fraction."""

def median(input: Any, dim: int | None = None, keepdim: bool = False, **synonyms: Any) -> Any:
    """Returns the middle element, or the lower of two; along `dim`, also its positions."""

def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Returns each vector, repeated over a grid with an axis for each. With "xy", the first two axes are swapped."""

def min(input: Any, dim: Any = None, keepdim: bool = False, **synonyms: Any) -> Any:
    """Returns the smallest element; along `dim`, also its positions; given a second tensor, the smaller of each
    pair."""

def minimum(input: Any, other: Any) -> Tensor:
    """Returns the smaller of each pair, or NaN if either is."""

def mm(input: Any, other: Any) -> Tensor:
    """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""

def mul(input: Any, other: Any) -> Tensor:
    """Returns `input * other`."""

def multinomial(input: Any, num_samples: Any, replacement: bool = False, *, generator: Any = None) -> Any:
    """Draws `num_samples` positions along the last axis, each with a probability in proportion to its weight."""

def mv(mat: Any, vec: Any) -> Tensor:
    """Multiplies a matrix by a vector."""

def nan_to_num(input: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    """Replaces NaN and the infinities: by default with zero, and the largest numbers of the dtype."""

def nansum(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the sum, with NaN counted as zero."""

def narrow(input: Any, dim: int, start: Any, length: Any) -> Tensor:
    """Returns `length` elements along `axis` from `start`, which must all be there."""

def ne(input: Any, other: Any) -> Tensor:
    """Returns `input != other`."""

def neg(input: Any) -> Tensor:
    """Returns `-x`."""

def negative(input: Any) -> Tensor:
    """Returns `-x`."""

def nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    """Returns the positions of the nonzero elements: a row for each, or with `as_tuple` a vector for each axis."""

def norm(input: Any, p: Any = "fro", dim: Any = None, keepdim: bool = False, *, dtype: Any = None, **synonyms: Any) -> Any:
    """Returns the `p`-norm over the axes, which count as one vector."""

def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, generator: Any = None) -> Any:
    """Draws normal numbers of this mean and standard deviation, by default in their shape."""

def not_equal(input: Any, other: Any) -> Tensor:
    """Returns `input != other`."""

def ones(size: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor of ones, float32 by default."""

def ones_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Returns ones, in the shape and by default the dtype of `input`."""

def outer(input: Any, vec2: Any) -> Tensor:
    """Returns the product of every element of one vector with every element of another."""

def permute(input: Any, dims: Any = None, **synonyms: Any) -> Tensor:
    """Puts the axes in the given order, or in reverse."""

def pow(input: Any, exponent: Any) -> Tensor:
    """Returns `input ** exponent`."""

def prod(input: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the product over `axis`. Integers and bools give int64."""

def rand(*size: Any, generator: Any = None, dtype: Any = None) -> Any:
    """Draws uniform numbers in [0, 1)."""

def rand_like(input: Any, seed: Any = None, *, dtype: Any = None) -> Tensor:
    """Draws uniform numbers in [0, 1), in the shape and by default the dtype of `input`."""

def randint(low: Any = 0, high: Any = None, size: Any = None, *, generator: Any = None, dtype: Any = None) -> Any:
    """Draws uniform integers in [low, high). As in `randint(high, size)`, `low` may be left out."""

def randint_like(input: Any, low: Any = 0, high: Any = None, *, dtype: Any = None) -> Any:
    """Draws `randint`, in the shape and by default the dtype of `input`."""

def randn(*size: Any, generator: Any = None, dtype: Any = None) -> Any:
    """Draws standard normal numbers."""

def randn_like(input: Any, seed: Any = None, *, dtype: Any = None) -> Tensor:
    """Draws normal numbers, in the shape of `input`."""

def randperm(n: Any, *, generator: Any = None, dtype: Any = ...) -> Any:
    """Draws the numbers below `n` in a random order."""

def ravel(input: Any) -> Tensor:
    """Returns all the elements along one axis."""

def real(input: Any) -> Tensor:
    """Returns the real part."""

def reciprocal(input: Any) -> Tensor:
    """Returns `1 / x`."""

def remainder(input: Any, other: Any) -> Tensor:
    """Returns `input % other`, with the divisor's sign."""

def repeat_interleave(input: Any, repeats: Any, dim: int | None = None, *, output_size: Any = None, **synonyms: Any) -> Tensor:
    """Repeats each slice along `axis`, or each element of the flattened tensor: all alike, or each by its own count."""

def reshape(input: Any, shape: Any) -> Tensor:
    """Returns the same elements in another shape, of which one size may be -1."""

def roll(input: Any, shifts: Any, dims: Any = None, **synonyms: Any) -> Tensor:
    """Shifts elements along the axes, or along the flattened tensor; those that fall off come back in front."""

def round(input: Any, decimals: int = 0) -> Tensor:
    """Rounds to so many decimals, with halves to even."""

def rsqrt(input: Any) -> Tensor:
    """Returns `1 / sqrt(x)`."""

def scatter(input: Any, dim: int, index: Any, src: Any = None, *, value: Any = None, reduce: str = "none") -> Tensor:
    """Returns a copy with `src`, or the number `value`, stored at the places that `gather_elements` would read."""

def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Tensor:
    """Returns a copy with `src` added at the places that `gather` would read."""

def searchsorted(sorted_sequence: Any, values: Any, *, out_int32: bool = False, right: bool = False, side: str | None = None, sorter: Any = None) -> Tensor:
    """Returns where each value would go in a sorted vector, or in its own row: left of its equals, or `right`."""

def select(input: Any, dim: int, index: Any) -> Tensor:
    """Returns the slice at `index` along `dim`, without that axis."""

def sigmoid(input: Any) -> Tensor:
    """Returns `1 / (1 + exp(-x))`."""

def sign(input: Any) -> Tensor:
    """Returns -1, 0 or 1, or the direction of a complex number."""

def sin(input: Any) -> Tensor:
    """Returns the sine."""

def sinc(input: Any) -> Tensor:
    """Returns `sin(pi * x) / (pi * x)`, and 1 at zero."""

def sinh(input: Any) -> Tensor:
    """Returns the hyperbolic sine."""

def softmax(input: Any, dim: Any = -1, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns `exp(x)`, scaled to sum to one along `axis`."""

def sort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the elements in order along `dim`, and the positions that they came from. It is always stable."""

def split(tensor: Any, split_size_or_sections: Any, dim: int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
    """Cuts an axis into parts of one size, of which the last may be smaller, or of the listed sizes."""

def sqrt(input: Any) -> Tensor:
    """Returns the square root."""

def square(input: Any) -> Tensor:
    """Returns `x * x`."""

def squeeze(input: Any, dim: Any = None, **synonyms: Any) -> Tensor:
    """Drops those of the named axes, or of all, that have size 1."""

def stack(tensors: Any, dim: int = 0, **synonyms: Any) -> Tensor:
    """Joins tensors of one shape along a new axis."""

def std(input: Any, dim: Any = None, *, correction: int = 1, keepdim: bool = False, **synonyms: Any) -> Any:
    """Returns `ops.std`, dividing by the number of elements less `correction`."""

def std_mean(input: Any, dim: Any = None, *, correction: int = 1, keepdim: bool = False, **synonyms: Any) -> Any:
    """Returns `ops.std_mean`, dividing by the number of elements less `correction`."""

def sub(input: Any, other: Any, *, alpha: Any = None) -> Tensor:
    """Returns `input - alpha * other`."""

def sum(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the sum over `axis`, or over everything. Integers and bools give int64."""

def swapaxes(input: Any, axis0: int, axis1: int) -> Tensor:
    """Exchanges two axes."""

def t(input: Any) -> Tensor:
    """Returns the transpose of a matrix."""

def take(input: Any, index: Any) -> Tensor:
    """Returns the elements of the flattened tensor at the indices."""

def tan(input: Any) -> Tensor:
    """Returns the tangent."""

def tanh(input: Any) -> Tensor:
    """Returns the hyperbolic tangent."""

def tile(input: Any, dims: Any) -> Tensor:
    """Repeats the whole tensor so many times along each axis."""

def topk(input: Any, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True, **synonyms: Any) -> tuple[Tensor, Tensor]:
    """Returns the `k` largest or smallest elements along `dim`, and their positions."""

def trace(input: Any) -> Tensor:
    """Returns the sum of a matrix's main diagonal. Integers give int64."""

def transpose(input: Any, dim0: int, dim1: int) -> Tensor:
    """Exchanges two axes."""

def triangular_solve(input: Any, A: Any, upper: bool = True, transpose: bool = False, unitriangular: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the `x` of `A @ x == input`, and a copy of `A`, of which only one triangle is read."""

def tril(input: Any, diagonal: Any = 0) -> Tensor:
    """Zeroes what lies above a diagonal."""

def triu(input: Any, diagonal: Any = 0) -> Tensor:
    """Zeroes what lies below a diagonal."""

def trunc(input: Any) -> Tensor:
    """Rounds toward zero."""

def unbind(input: Any, dim: int = 0, num: int | None = None, **synonyms: Any) -> tuple[Tensor, ...]:
    """Returns the tensor's slices along an axis, without that axis.

    `num` says how many, for a size that is not fixed."""

def unique(input: Any, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None, **synonyms: Any) -> Any:
    """Returns the distinct elements, or slices along `dim`, in order; if asked, each one's place among them, and
    counts."""

def unique_consecutive(input: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None, **synonyms: Any) -> Any:
    """Returns one of each run of equal elements, or of slices along `dim`; if asked, each one's run, and the runs'
    lengths."""

def unsqueeze(input: Any, dim: Any) -> Tensor:
    """Adds an axis of size 1."""

def var(input: Any, dim: Any = None, *, correction: int = 1, keepdim: bool = False, **synonyms: Any) -> Any:
    """Returns `ops.var`, dividing by the number of elements less `correction`."""

def var_mean(input: Any, dim: Any = None, *, correction: int = 1, keepdim: bool = False, **synonyms: Any) -> Any:
    """Returns `ops.var_mean`, dividing by the number of elements less `correction`."""

def vdot(input: Any, other: Any) -> Tensor:
    """Returns the dot product of two flattened tensors, with `input` conjugated."""

def vstack(inputs: Any) -> Tensor:
    """Joins tensors along their first axis, with vectors as rows."""

def where(condition: Any, input: Any = None, other: Any = None, **synonyms: Any) -> Any:
    """Returns `input` where the condition holds, and `other` elsewhere; without them, the positions where it does."""

def xlogy(input: Any, other: Any) -> Tensor:
    """Returns `input * log(other)`, and zero where `input` is zero."""

def zeros(size: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor of zeros, float32 by default."""

def zeros_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Returns zeros, in the shape and by default the dtype of `input`."""
