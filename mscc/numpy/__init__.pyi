# `make reference` writes this from the code, for editors and type checkers.

from collections.abc import Callable
from mscc.ir import DType
from mscc.numpy import fft as fft
from mscc.tensors.tensor import Tensor
from typing import Any

EXPORTS: dict[str, Any]

def abs(x: Any, dtype: Any = None) -> Tensor:
    """Returns the absolute value."""

def absolute(x: Any, dtype: Any = None) -> Tensor:
    """Returns the absolute value."""

def add(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input + alpha * other`."""

def all(a: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns whether every element is nonzero."""

def amax(a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True, **synonyms: Any) -> Tensor:
    """Returns the largest of `initial` and the elements over `axis` that `where` chooses."""

def amin(a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True, **synonyms: Any) -> Tensor:
    """Returns the smallest of `initial` and the elements over `axis` that `where` chooses."""

def any(a: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns whether some element is nonzero."""

def append(arr: Any, values: Any, axis: int | None = None, **synonyms: Any) -> Tensor:
    """Joins two tensors along an axis, or flattened."""

def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Calls `func1d` on each vector along `axis`. The axes of its result take that axis's place."""

def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Tensor:
    """Calls `func(a, axis)` for each axis in turn, and puts back an axis that it drops."""

def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    """Returns the numbers from `start` up to but without `stop`."""

def arccos(x: Any, dtype: Any = None) -> Tensor:
    """Returns the inverse cosine."""

def arccosh(x: Any, dtype: Any = None) -> Tensor:
    """Returns the inverse of cosh."""

def arcsin(x: Any, dtype: Any = None) -> Tensor:
    """Returns the inverse sine."""

def arcsinh(x: Any, dtype: Any = None) -> Tensor:
    """Returns the inverse of sinh."""

def arctan(x: Any, dtype: Any = None) -> Tensor:
    """Returns the inverse tangent."""

def arctan2(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the angle of the point whose y is `input` and whose x is `other`."""

def arctanh(x: Any, dtype: Any = None) -> Tensor:
    """Returns the inverse of tanh."""

def argmax(a: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns the position of the first largest element, along `axis` or in the flattened tensor."""

def argmin(a: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns the position of the first smallest element, along `axis` or in the flattened tensor, as int32."""

def argwhere(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Returns the positions of the nonzero elements, a row for each."""

def around(a: Any, decimals: int = 0) -> Tensor:
    """Rounds to this many decimals, with halves to even."""

def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """Returns a tensor of the data, with at least `ndmin` axes."""

def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Returns whether two tensors have one shape and equal elements."""

def array_equiv(a1: Any, a2: Any) -> Any:
    """Returns whether two tensors broadcast together and are then equal."""

def array_split(x: Any, indices_or_sections: Any, axis: int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
    """Cuts an axis at the listed indices, or into so many parts, of which the first may be one larger."""

def asarray(a: Any, dtype: Any = None) -> Tensor:
    """Works like `array`, except that a tensor of the right dtype is not copied."""

def asfarray(a: Any, dtype: Any = ...) -> Tensor:
    """Returns `asarray`, as floats."""

def atleast_1d(*arys: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least one axis."""

def atleast_2d(*arys: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least two axes. A vector becomes a row."""

def atleast_3d(*arys: Any) -> Any:
    """Returns a tensor, or each in a sequence, with at least three axes. A matrix gets a last one."""

def average(x: Any, axis: Any = None, weights: Any = None, returned: bool = False, **synonyms: Any) -> Any:
    """Returns the weighted mean; with `returned`, also the sum of the weights.

    A vector of weights lies along `axis`."""

def bartlett(M: Any) -> Any:
    """Returns the symmetric Bartlett window of `M` points."""

bfloat16: Any

def bincount(x: Any, weights: Any = None, minlength: int = 0, length: int | None = None) -> Tensor:
    """Returns how often each integer from 0 to the largest, or below `length`, occurs, or the total of its weights."""

def bitwise_and(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input & other`."""

def bitwise_not(x: Any, dtype: Any = None) -> Tensor:
    """Flips every bit."""

def bitwise_or(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input | other`."""

def bitwise_xor(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input ^ other`."""

def blackman(M: Any) -> Any:
    """Returns the symmetric Blackman window of `M` points."""

bool_: DType

def broadcast_arrays(*args: Any) -> list[Tensor]:
    """Returns each tensor in their common shape."""

def broadcast_to(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Repeats axes of size 1. A size of -1 keeps the input's. If it repeats anything, the result cannot be written."""

def cbrt(x: Any, dtype: Any = None) -> Tensor:
    """Returns the cube root."""

def ceil(x: Any, dtype: Any = None) -> Tensor:
    """Rounds up."""

def choose(a: Any, choices: Any, mode: str = "clip") -> Tensor:
    """Returns each element from the one of `choices` that the element of `a` numbers."""

def clip(x: Any, xmin: Any, xmax: Any, dtype: Any = None) -> Tensor:
    """Limits each element to [xmin, xmax]. Either may be None."""

def column_stack(tup: Any) -> Tensor:
    """Joins tensors along their second axis, with vectors as columns."""

complex128: DType

complex64: DType

def concatenate(arrays: Any, axis: int | None = 0, **synonyms: Any) -> Tensor:
    """Joins tensors along an axis that they have, or flattened."""

def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    """Returns the convolution of two vectors: all of it, the middle of the longer one's size, or where they fully
    overlap."""

def copy(a: Any) -> Tensor:
    """Returns a copy."""

def copysign(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the magnitude of `input` with the sign of `other`."""

def corrcoef(x: Any, y: Any = None, rowvar: bool = True, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns Pearson's correlations of the rows of `x` and `y`, or of their columns."""

def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    """Returns `convolve`, without reversing `v`, and with its conjugate."""

def cos(x: Any, dtype: Any = None) -> Tensor:
    """Returns the cosine."""

def cosh(x: Any, dtype: Any = None) -> Tensor:
    """Returns the hyperbolic cosine."""

def count_nonzero(a: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns the number of elements that are not zero."""

def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None, fweights: Any = None, aweights: Any = None, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the covariances of the rows of `m` and `y`, or of their columns."""

def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None, **synonyms: Any) -> Any:
    """Returns the cross product of vectors of three elements, or of two with a third of zero."""

def cumprod(a: Any, axis: Any = None, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns running products along `axis`, or along the flattened tensor."""

def cumsum(a: Any, axis: Any = None, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns running totals along `axis`, or along the flattened tensor."""

def deg2rad(x: Any, dtype: Any = None) -> Tensor:
    """Converts degrees to radians."""

def degrees(x: Any, dtype: Any = None) -> Tensor:
    """Converts radians to degrees."""

def diag(v: Any, k: int = 0) -> Tensor:
    """Returns a matrix with a vector on its diagonal `k`, or that diagonal of a matrix."""

def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    """Returns the indices of the main diagonal."""

def diagflat(v: Any, k: int = 0) -> Tensor:
    """Returns a matrix with all the elements on its diagonal `k`."""

def diagonal(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Returns a view of the diagonal `offset` above the main one, in the plane of two axes, as the last axis."""

def diff(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Returns differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append`."""

def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    """Returns the number of each element's bin, whose edges rise or fall.

    With `right`, a bin includes its larger edge."""

def divide(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the quotient: as floats, or rounded by "floor" or "trunc"."""

def divmod(x1: Any, x2: Any, dtype: Any = None) -> tuple[Tensor, Tensor]:
    """Returns `x1 // x2` and `x1 % x2`."""

def dot(a: Any, b: Any) -> Any:
    """Sums over the last axis of `a` and the last but one of `b`. A number only scales."""

def dsplit(x: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Applies `split` along axis 2."""

def dstack(tup: Any) -> Tensor:
    """Joins tensors along their third axis."""

e: float

def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    """Returns differences of neighbours in the flattened tensor, between `to_begin` and `to_end`."""

def empty(shape: Any, dtype: Any = ...) -> Tensor:
    """Returns a tensor filled with 0."""

def empty_like(a: Any, dtype: Any = None, shape: Any = None, **synonyms: Any) -> Tensor:
    """Returns `empty`, by default in the shape and the dtype of `a`."""

def equal(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input == other`."""

def exp(x: Any, dtype: Any = None) -> Tensor:
    """Returns e to the power of each element."""

def exp2(x: Any, dtype: Any = None) -> Tensor:
    """Returns 2 to the power of each element."""

def expand_dims(a: Any, axis: Any) -> Any:
    """Adds an axis of size 1 at each of the places."""

def expm1(x: Any, dtype: Any = None) -> Tensor:
    """Returns `exp(x) - 1`, accurate near zero."""

def eye(N: Any, M: Any = None, k: int = 0, dtype: Any = ...) -> Tensor:
    """Returns a matrix with ones on the diagonal `k`."""

def fabs(x: Any, dtype: Any = None) -> Tensor:
    """Returns the absolute value."""

def fix(x: Any, dtype: Any = None) -> Tensor:
    """Rounds toward zero."""

def flip(m: Any, axis: Any = None, **synonyms: Any) -> Tensor:
    """Reverses the order of elements along the axes, or along all."""

def fliplr(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Reverses the second axis."""

def flipud(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Reverses the first axis."""

float16: DType

float32: DType

float64: DType

float_: DType

def float_power(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input ** exponent` in float64."""

def floor(x: Any, dtype: Any = None) -> Tensor:
    """Rounds down."""

def floor_divide(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input // other`."""

def fmax(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the larger of each pair, ignoring a NaN."""

def fmin(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the smaller of each pair, ignoring a NaN."""

def fmod(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the remainder with the dividend's sign."""

def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor of one value, or of a tensor broadcast to the shape."""

def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None, **synonyms: Any) -> Tensor:
    """Returns `full`, by default in the shape and the dtype of `a`."""

def gcd(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the greatest common divisor."""

def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0, **synonyms: Any) -> Tensor:
    """Returns `num` numbers from `start` to `stop`, with one ratio between neighbours."""

def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1, **synonyms: Any) -> Any:
    """Returns central differences along each axis, and one-sided ones at the ends. `varargs` are even spacings."""

def greater(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input > other`."""

def greater_equal(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input >= other`."""

def hamming(M: Any) -> Any:
    """Returns the symmetric Hamming window of `M` points."""

def hanning(M: Any) -> Any:
    """Returns the symmetric Hann window of `M` points."""

def heaviside(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns 0 below zero, 1 above, and `values` at zero."""

def histogram(a: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False) -> tuple[Tensor, Tensor]:
    """Returns how many elements lie in each bin, as floats, and the edges."""

def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False) -> tuple[Tensor, ...]:
    """Returns how many points lie in each cell of a grid, as floats, and the edges along both axes."""

def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    """Returns the given edges, or those of `bins` equal bins over `range` or over the data."""

def histogramdd(sample: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False) -> tuple[Tensor, list[Tensor]]:
    """Returns how many points lie in each cell of a grid, and its edges.

    The points are rows, or a sequence of coordinates."""

def hsplit(x: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Applies `split` along axis 1."""

def hstack(tup: Any) -> Tensor:
    """Joins vectors end to end, and other tensors along their second axis."""

def hypot(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `sqrt(input ** 2 + other ** 2)` without overflow."""

def identity(n: Any, dtype: Any = ...) -> Tensor:
    """Returns the identity matrix."""

def in1d(ar1: Any, ar2: Any, invert: bool = False) -> Tensor:
    """Returns `isin` of the flattened tensor."""

def indices(dimensions: Any, dtype: Any = ..., sparse: bool = False) -> Any:
    """Returns, for each axis, every element's index along it."""

inf: Any

def inner(a: Any, b: Any) -> Any:
    """Sums products over the last axis of each."""

int16: DType

int32: DType

int64: DType

int8: DType

int_: DType

def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Tensor:
    """Interpolates linearly between the points `(xp, fp)`, whose `xp` rise. Beyond them, it is `left` or `right`."""

def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """Returns the distinct elements that both have, in order; if asked, also where each first has them."""

def invert(x: Any, dtype: Any = None) -> Tensor:
    """Flips every bit."""

def isclose(a: Any, b: Any, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Tensor:
    """Returns whether `|a - b| <= atol + rtol * |b|`."""

def isfinite(x: Any, dtype: Any = None) -> Tensor:
    """Returns whether each element is finite."""

def isin(element: Any, test_elements: Any, invert: bool = False) -> Tensor:
    """Returns whether each element is among `test_elements`, or with `invert` is not."""

def isinf(x: Any, dtype: Any = None) -> Tensor:
    """Returns whether each element is infinite."""

def isnan(x: Any, dtype: Any = None) -> Tensor:
    """Returns whether each element is NaN."""

def isneginf(x: Any, dtype: Any = None) -> Tensor:
    """Returns whether each element is `-inf`."""

def isposinf(x: Any, dtype: Any = None) -> Tensor:
    """Returns whether each element is `inf`."""

def isscalar(element: Any) -> bool:
    """Returns whether it is a number or a string, and no tensor."""

def ix_(*args: Any) -> tuple[Tensor, ...]:
    """Returns vectors of indices, shaped so that together they choose a block."""

def kron(a: Any, b: Any) -> Any:
    """Returns the Kronecker product."""

def lcm(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the least common multiple."""

def less(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input < other`."""

def less_equal(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input <= other`."""

def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0, **synonyms: Any) -> Any:
    """Returns `num` evenly spaced numbers along `axis`; with `retstep`, also their spacing."""

def log(x: Any, dtype: Any = None) -> Tensor:
    """Returns the natural logarithm."""

def log10(x: Any, dtype: Any = None) -> Tensor:
    """Returns the logarithm to base 10."""

def log1p(x: Any, dtype: Any = None) -> Tensor:
    """Returns `log(1 + x)`, accurate near zero."""

def log2(x: Any, dtype: Any = None) -> Tensor:
    """Returns the logarithm to base 2."""

def logaddexp(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `log(exp(input) + exp(other))` without overflow."""

def logaddexp2(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `log2(2 ** input + 2 ** other)` without overflow."""

def logical_and(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns whether both are nonzero."""

def logical_not(x: Any, dtype: Any = None) -> Tensor:
    """Returns whether each element is zero."""

def logical_or(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns whether either is nonzero."""

def logical_xor(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns whether just one is nonzero."""

def logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0, **synonyms: Any) -> Tensor:
    """Returns `base` to the power of `linspace`."""

def matmul(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""

def matrix_power(a: Any, n: int) -> Any:
    """Returns a square matrix to an integer power."""

def max(a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True, **synonyms: Any) -> Tensor:
    """Returns the largest of `initial` and the elements over `axis` that `where` chooses."""

def maximum(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the larger of each pair, or NaN if either is."""

def mean(a: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the mean over `axis`. That of integers is float32."""

def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> list[Tensor]:
    """Returns each vector, repeated over a grid with an axis for each; with `sparse`, only shaped to broadcast."""

mgrid: Any

def min(a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True, **synonyms: Any) -> Tensor:
    """Returns the smallest of `initial` and the elements over `axis` that `where` chooses."""

def minimum(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns the smaller of each pair, or NaN if either is."""

def mod(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input % other`, with the divisor's sign."""

def moveaxis(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Moves axes to new places, and keeps the others in order."""

def multi_dot(arrays: Any) -> Any:
    """Returns the product of matrices, from the left."""

def multiply(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input * other`."""

nan: Any

def nancumsum(a: Any, axis: Any = None, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns `cumsum`, with NaN counted as zero."""

def nanmax(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns `max` of the elements that are not NaN, or else NaN."""

def nanmean(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the mean of the elements that are not NaN."""

def nanmin(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns `min` of the elements that are not NaN, or else NaN."""

def nanstd(a: Any, axis: Any = None, dtype: Any = None, ddof: int = 0, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the square root of `nanvar`."""

def nansum(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the sum, with NaN counted as zero."""

def nanvar(a: Any, axis: Any = None, dtype: Any = None, ddof: int = 0, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the variance of the elements that are not NaN."""

def negative(x: Any, dtype: Any = None) -> Tensor:
    """Returns `-x`."""

newaxis: Any

NINF: Any

def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns a vector's norm along one axis, or a matrix's over two."""

def not_equal(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input != other`."""

ogrid: Any

def ones(shape: Any, dtype: Any = ...) -> Tensor:
    """Returns a tensor filled with 1."""

def ones_like(a: Any, dtype: Any = None, shape: Any = None, **synonyms: Any) -> Tensor:
    """Returns `ones`, by default in the shape and the dtype of `a`."""

def outer(a: Any, b: Any) -> Any:
    """Returns the product of every element of one tensor with every element of another, as a matrix."""

def pad(arr: Any, pad_width: Any, mode: str = "constant", stat_length: Any = None, constant_values: Any = 0, end_values: Any = 0, reflect_type: str = "even") -> Any:
    """Pads each axis with widths (before, after), in one of NumPy's modes."""

pi: float

PINF: Any

def polyadd(a1: Any, a2: Any) -> Any:
    """Returns the sum of two polynomials."""

def polyder(p: Any, m: int = 1) -> Any:
    """Returns the `m`-th derivative of a polynomial."""

def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    """Returns the `m`-th integral of a polynomial, with the constants `k`."""

def polymul(a1: Any, a2: Any) -> Any:
    """Returns the product of two polynomials."""

def polysub(a1: Any, a2: Any) -> Any:
    """Returns the difference of two polynomials."""

def polyval(p: Any, x: Any) -> Any:
    """Returns the polynomial with these coefficients, the highest power's first, at `x`."""

def positive(x: Any, dtype: Any = None) -> Tensor:
    """Returns `+x`."""

def power(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input ** exponent`."""

def prod(a: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns the product over `axis`. Integers and bools give int64."""

def promote_types(type1: Any, type2: Any) -> DType:
    """Returns the dtype of a sum of tensors of these two."""

def ptp(a: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns the largest element less the smallest."""

def rad2deg(x: Any, dtype: Any = None) -> Tensor:
    """Converts radians to degrees."""

def radians(x: Any, dtype: Any = None) -> Tensor:
    """Converts degrees to radians."""

def rand(*shape: Any, dtype: Any = ...) -> Any:
    """Draws uniform numbers in [0, 1)."""

def randint(minval: int, maxval: int | None = None, shape: Any = None, dtype: Any = ..., **synonyms: Any) -> Any:
    """Draws uniform integers in [minval, maxval), or in [0, minval)."""

def randn(*shape: Any, dtype: Any = ...) -> Any:
    """Draws standard normal numbers."""

def ravel(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Returns all the elements along one axis."""

def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "clip", order: str = "C") -> Tensor:
    """Returns the positions in the flattened tensor, for an index along each axis."""

def reciprocal(x: Any, dtype: Any = None) -> Tensor:
    """Returns `1 / x`."""

def remainder(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input % other`, with the divisor's sign."""

def repeat(a: Any, repeats: Any, axis: int | None = None, **synonyms: Any) -> Tensor:
    """Repeats each slice along `axis`, or each element of the flattened tensor."""

def reshape(x: Any, new_shape: Any) -> Tensor:
    """Returns the same elements in another shape, of which one size may be -1."""

def result_type(*arrays_and_dtypes: Any) -> DType:
    """Returns the dtype of a sum of such tensors and numbers."""

def rint(x: Any, dtype: Any = None) -> Tensor:
    """Rounds to the nearest integer, with halves to even."""

def roll(a: Any, shift: Any, axis: Any = None, **synonyms: Any) -> Tensor:
    """Shifts elements along the axes, or along the flattened tensor; those that fall off come back in front."""

def rollaxis(x: Any, axis: int, start: int = 0) -> Tensor:
    """Moves an axis to just before the one at `start`."""

def rot90(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Turns the plane of two axes by `k` quarter turns, from the first axis toward the second."""

def round(a: Any, decimals: int = 0) -> Tensor:
    """Rounds to this many decimals, with halves to even."""

def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Returns where each of `v` would go in the sorted vector `a`."""

def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    """Returns each element from the first of `choicelist` whose condition holds there."""

def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """Returns the distinct elements of `ar1` that are not in `ar2`."""

def sign(x: Any, dtype: Any = None) -> Tensor:
    """Returns -1, 0 or 1, or the direction of a complex number."""

def signbit(x: Any, dtype: Any = None) -> Tensor:
    """Returns whether each element is negative, or -0."""

def sin(x: Any, dtype: Any = None) -> Tensor:
    """Returns the sine."""

def sinc(x: Any, dtype: Any = None) -> Tensor:
    """Returns `sin(pi * x) / (pi * x)`, and 1 at zero."""

def sinh(x: Any, dtype: Any = None) -> Tensor:
    """Returns the hyperbolic sine."""

def size(a: Any, axis: int | None = None, **synonyms: Any) -> Any:
    """Returns the number of elements, in all or along one axis."""

def sometrue(a: Any, axis: Any = None, keepdims: bool = False, **synonyms: Any) -> Any:
    """Returns whether some element is nonzero."""

def split(x: Any, indices_or_sections: Any, axis: int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
    """Cuts an axis at the listed indices, or into so many equal parts."""

def sqrt(x: Any, dtype: Any = None) -> Tensor:
    """Returns the square root."""

def square(x: Any, dtype: Any = None) -> Tensor:
    """Returns `x * x`."""

def squeeze(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Drops those of the named axes, or of all, that have size 1.

    Compiled code fixes the rank: a size that is known only at run time must be 1 if its axis is named, and else not."""

def stack(arrays: Any, axis: int = 0, **synonyms: Any) -> Tensor:
    """Joins tensors of one shape along a new axis."""

def std(x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the square root of `var`."""

def subtract(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input - alpha * other`."""

def sum(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None, **synonyms: Any) -> Any:
    """Returns the sum over `axis`, and `initial`."""

def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    """Exchanges two axes."""

def take(a: Any, indices: Any, axis: int | None = None, mode: str = "clip", **synonyms: Any) -> Tensor:
    """Returns the slices along `axis` at the indices, or those elements of the flattened tensor."""

def take_along_axis(arr: Any, indices: Any, axis: int | None) -> Tensor:
    """Gathers along `axis`: for axis 0, `result[i, j] = arr[indices[i, j], j]`. The other axes broadcast."""

def tan(x: Any, dtype: Any = None) -> Tensor:
    """Returns the tangent."""

def tanh(x: Any, dtype: Any = None) -> Tensor:
    """Returns the hyperbolic tangent."""

def tensordot(a: Any, b: Any, axes: Any = 2, **synonyms: Any) -> Any:
    """Sums products over pairs of axes: two lists of them, or the last `axes` of one and the first of the other."""

def tile(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Repeats the whole tensor so many times along each axis."""

def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, **synonyms: Any) -> Tensor:
    """Returns the sum of a diagonal."""

def transpose(a: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Puts the axes in the given order, or in reverse."""

def trapz(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, **synonyms: Any) -> Tensor:
    """Returns the integral along `axis` by the trapezoid rule."""

def tri(N: Any, M: Any = None, k: int = 0, dtype: Any = ...) -> Tensor:
    """Returns a matrix with ones on and below the diagonal `k`."""

def tril(m: Any, k: int = 0) -> Any:
    """Zeroes what lies above a diagonal."""

def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """Returns the rows, and the columns, of the elements that `tril` keeps."""

def tril_indices_from(arr: Any, k: int = 0) -> tuple[Tensor, ...]:
    """Returns the rows, and the columns, of the elements that `tril` keeps."""

def triu(m: Any, k: int = 0) -> Any:
    """Zeroes what lies below a diagonal."""

def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """Returns the rows, and the columns, of the elements that `triu` keeps."""

def triu_indices_from(arr: Any, k: int = 0) -> tuple[Tensor, ...]:
    """Returns the rows, and the columns, of the elements that `triu` keeps."""

def true_divide(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """Returns `input / other`, always as floats."""

def trunc(x: Any, dtype: Any = None) -> Tensor:
    """Rounds toward zero."""

uint: DType

uint16: DType

uint32: DType

uint64: DType

uint8: DType

def unique(x: Any, return_inverse: bool = False) -> Any:
    """Returns the distinct elements in ascending order; with `return_inverse`, also each element's index among them."""

def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    """Returns the index along each axis, for positions in the flattened tensor."""

def unwrap(p: Any, discont: float = 3.141592653589793, axis: int = -1, **synonyms: Any) -> Any:
    """Adds multiples of 2 pi along `axis`, so that no step between angles is above `discont`."""

def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    """Returns a column for each of a vector's first `N` powers."""

def var(x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, **synonyms: Any) -> Tensor:
    """Returns the variance, which divides by the number of elements less `ddof`."""

def vsplit(x: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Applies `split` along axis 0."""

def vstack(tup: Any) -> Tensor:
    """Joins tensors along their first axis, with vectors as rows."""

def where(condition: Any, x: Any = None, y: Any = None, **synonyms: Any) -> Any:
    """Returns `x` where the condition is nonzero, and `y` elsewhere; without them, the positions where it is."""

def zeros(shape: Any, dtype: Any = ...) -> Tensor:
    """Returns a tensor filled with 0."""

def zeros_like(a: Any, dtype: Any = None, shape: Any = None, **synonyms: Any) -> Tensor:
    """Returns `zeros`, by default in the shape and the dtype of `a`."""
