# `make reference` writes this from the code, for editors and type checkers.

from builtins import bool as _bool
from builtins import float as _float
from builtins import int as _int
from mscc.tensors.tensor import Tensor
from typing import Any

class TensorMethods:
    @property
    def H(self) -> Tensor:
        """Returns the conjugate transpose of a matrix."""
    @property
    def T(self) -> Tensor:
        """Puts the axes in the given order, or in reverse."""
    def abs(self) -> Tensor:
        """Returns the absolute value."""
    def abs_(self) -> Tensor:
        """Computes `abs`, and writes the result back to this tensor."""
    def absolute(self) -> Tensor:
        """Returns the absolute value."""
    def absolute_(self) -> Tensor:
        """Computes `absolute`, and writes the result back to this tensor."""
    def acos(self) -> Tensor:
        """Returns the inverse cosine."""
    def acos_(self) -> Tensor:
        """Computes `acos`, and writes the result back to this tensor."""
    def acosh(self) -> Tensor:
        """Returns the inverse of cosh."""
    def acosh_(self) -> Tensor:
        """Computes `acosh`, and writes the result back to this tensor."""
    def add(self, other: Any, *, alpha: Any = None) -> Tensor:
        """Returns `input + alpha * other`."""
    def add_(self, other: Any, *, alpha: Any = None) -> Tensor:
        """Computes `add`, and writes the result back to this tensor."""
    def addbmm(self, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """Returns `beta * input + alpha * (batch1 @ batch2).sum(0)`."""
    def addcdiv(self, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
        """Returns `input + value * tensor1 / tensor2`."""
    def addcdiv_(self, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
        """Computes `addcdiv`, and writes the result back to this tensor."""
    def addcmul(self, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
        """Returns `input + value * tensor1 * tensor2`."""
    def addcmul_(self, tensor1: Any, tensor2: Any, value: Any = 1) -> Tensor:
        """Computes `addcmul`, and writes the result back to this tensor."""
    def addmm(self, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """Returns `beta * input + alpha * (mat1 @ mat2)`."""
    def addmv(self, mat: Any, vec: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """Returns `beta * input + alpha * (mat @ vec)`."""
    def addr(self, vec1: Any, vec2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """Returns `beta * input + alpha * outer(vec1, vec2)`."""
    def adjoint(self) -> Tensor:
        """Returns the conjugate transposes of the matrices in the last two axes."""
    def all(self, axis: Any = None, keep_dims: _bool = False, **synonyms: Any) -> Tensor:
        """Returns whether every element is nonzero."""
    def allclose(self, other: Any, rtol: _float = 1e-05, atol: _float = 1e-08, equal_nan: _bool = False) -> Any:
        """Returns whether `isclose` holds everywhere, as a bool."""
    def amax(self, axis: Any = None, keep_dims: _bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
        """Returns the largest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""
    def amin(self, axis: Any = None, keep_dims: _bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
        """Returns the smallest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""
    def aminmax(self, *, axis: Any = 0, keepdims: _bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
        """Returns the smallest and the largest elements over `axis`."""
    def angle(self) -> Tensor:
        """Returns the angle to the positive real axis, from -pi to pi. At zero, its gradient is zero."""
    def any(self, axis: Any = None, keep_dims: _bool = False, **synonyms: Any) -> Tensor:
        """Returns whether some element is nonzero."""
    def approximate_equal(self, other: Any, tolerance: _float = 1e-05) -> Tensor:
        """Returns whether `|input - other| < tolerance`."""
    def arccos(self) -> Tensor:
        """Returns the inverse cosine."""
    def arccos_(self) -> Tensor:
        """Computes `arccos`, and writes the result back to this tensor."""
    def arccosh(self) -> Tensor:
        """Returns the inverse of cosh."""
    def arccosh_(self) -> Tensor:
        """Computes `arccosh`, and writes the result back to this tensor."""
    def arcsin(self) -> Tensor:
        """Returns the inverse sine."""
    def arcsin_(self) -> Tensor:
        """Computes `arcsin`, and writes the result back to this tensor."""
    def arcsinh(self) -> Tensor:
        """Returns the inverse of sinh."""
    def arcsinh_(self) -> Tensor:
        """Computes `arcsinh`, and writes the result back to this tensor."""
    def arctan(self) -> Tensor:
        """Returns the inverse tangent."""
    def arctan2(self, other: Any) -> Tensor:
        """Returns the angle of the point whose y is `input` and whose x is `other`."""
    def arctan_(self) -> Tensor:
        """Computes `arctan`, and writes the result back to this tensor."""
    def arctanh(self) -> Tensor:
        """Returns the inverse of tanh."""
    def arctanh_(self) -> Tensor:
        """Computes `arctanh`, and writes the result back to this tensor."""
    def argmax(self, axis: Any = None, keepdims: _bool = False, **synonyms: Any) -> Tensor:
        """Returns the position of the first largest element, along `axis` or in the flattened tensor."""
    def argmax_with_value(self, axis: Any = 0, keep_dims: _bool = False, **synonyms: Any) -> Any:
        """Returns the extreme along `axis`, and its positions."""
    def argmin(self, axis: Any = None, keepdims: _bool = False, **synonyms: Any) -> Tensor:
        """Returns the position of the first smallest element, along `axis` or in the flattened tensor, as int32."""
    def argmin_with_value(self, axis: Any = 0, keep_dims: _bool = False, **synonyms: Any) -> Any:
        """Returns the extreme along `axis`, and its positions."""
    def argsort(self, axis: _int = -1, descending: _bool = False, stable: _bool = False, **synonyms: Any) -> Tensor:
        """Returns the int32 positions that put the elements in order along `axis`."""
    def argwhere(self) -> Tensor:
        """Returns the positions of the nonzero elements, a row for each."""
    def asin(self) -> Tensor:
        """Returns the inverse sine."""
    def asin_(self) -> Tensor:
        """Computes `asin`, and writes the result back to this tensor."""
    def asinh(self) -> Tensor:
        """Returns the inverse of sinh."""
    def asinh_(self) -> Tensor:
        """Computes `asinh`, and writes the result back to this tensor."""
    def assign_value(self, value: Any) -> Tensor:
        """Gives a Parameter or a tensor new contents, in its own dtype and shape, and returns it."""
    def astype(self, dtype: Any, copy: _bool = True) -> Tensor:
        """Returns a copy in `dtype`. Without `copy`, a tensor that has that dtype is returned itself."""
    def atan(self) -> Tensor:
        """Returns the inverse tangent."""
    def atan2(self, other: Any) -> Tensor:
        """Returns the angle of the point whose y is `input` and whose x is `other`."""
    def atan_(self) -> Tensor:
        """Computes `atan`, and writes the result back to this tensor."""
    def atanh(self) -> Tensor:
        """Returns the inverse of tanh."""
    def atanh_(self) -> Tensor:
        """Computes `atanh`, and writes the result back to this tensor."""
    def baddbmm(self, batch1: Any, batch2: Any, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """Returns `beta * input + alpha * (batch1 @ batch2)`, for batches of matrices."""
    def bernoulli(self, *, generator: Any = None) -> Tensor:
        """Draws ones with these probabilities, and otherwise zeros."""
    def bernoulli_(self, p: Any = 0.5, *, generator: Any = None) -> Tensor:
        """Fills it with ones with probability `p`, and otherwise with zeros."""
    def bessel_i0(self) -> Tensor:
        """Returns the modified Bessel function of the first kind and order 0."""
    def bessel_i0_(self) -> Tensor:
        """Computes `bessel_i0`, and writes the result back to this tensor."""
    def bessel_i0e(self) -> Tensor:
        """Returns `bessel_i0(x) * exp(-abs(x))`, without overflow."""
    def bessel_i0e_(self) -> Tensor:
        """Computes `bessel_i0e`, and writes the result back to this tensor."""
    def bessel_i1(self) -> Tensor:
        """Returns the modified Bessel function of the first kind and order 1."""
    def bessel_i1_(self) -> Tensor:
        """Computes `bessel_i1`, and writes the result back to this tensor."""
    def bessel_i1e(self) -> Tensor:
        """Returns `bessel_i1(x) * exp(-abs(x))`, without overflow."""
    def bessel_i1e_(self) -> Tensor:
        """Computes `bessel_i1e`, and writes the result back to this tensor."""
    def bfloat16(self) -> Tensor:
        """Converts to bfloat16."""
    def bincount(self, weights: Any = None, minlength: Any = 0) -> Tensor:
        """Returns how often each integer from 0 to the largest occurs, as float32, or the total of its weights."""
    def bitwise_and(self, other: Any) -> Tensor:
        """Returns `input & other`."""
    def bitwise_and_(self, other: Any) -> Tensor:
        """Computes `bitwise_and`, and writes the result back to this tensor."""
    def bitwise_left_shift(self, other: Any) -> Tensor:
        """Returns `input << other`."""
    def bitwise_left_shift_(self, other: Any) -> Tensor:
        """Computes `bitwise_left_shift`, and writes the result back to this tensor."""
    def bitwise_not(self) -> Tensor:
        """Flips every bit."""
    def bitwise_not_(self) -> Tensor:
        """Computes `bitwise_not`, and writes the result back to this tensor."""
    def bitwise_or(self, other: Any) -> Tensor:
        """Returns `input | other`."""
    def bitwise_or_(self, other: Any) -> Tensor:
        """Computes `bitwise_or`, and writes the result back to this tensor."""
    def bitwise_right_shift(self, other: Any) -> Tensor:
        """Returns `input >> other`."""
    def bitwise_right_shift_(self, other: Any) -> Tensor:
        """Computes `bitwise_right_shift`, and writes the result back to this tensor."""
    def bitwise_xor(self, other: Any) -> Tensor:
        """Returns `input ^ other`."""
    def bitwise_xor_(self, other: Any) -> Tensor:
        """Computes `bitwise_xor`, and writes the result back to this tensor."""
    def bmm(self, other: Any) -> Tensor:
        """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""
    def bool(self) -> Tensor:
        """Converts to bool."""
    def broadcast_to(self, shape: Any) -> Tensor:
        """Repeats axes of size 1. A size of -1 keeps the input's. If it repeats anything, the result cannot be written."""
    def byte(self) -> Tensor:
        """Converts to uint8."""
    def cauchy(self, median: _float = 0.0, sigma: _float = 1.0) -> Tensor:
        """Draws numbers from a Cauchy distribution, in this tensor's shape and dtype."""
    def cdouble(self) -> Tensor:
        """Converts to complex128."""
    def ceil(self) -> Tensor:
        """Rounds up."""
    def ceil_(self) -> Tensor:
        """Computes `ceil`, and writes the result back to this tensor."""
    def cfloat(self) -> Tensor:
        """Converts to complex64."""
    def cholesky(self, upper: _bool = False) -> Tensor:
        """Returns the lower `l` of `l @ l.mH == input`, from its lower triangle; or `l.mH`, from its upper."""
    def cholesky_inverse(self, upper: _bool = False) -> Tensor:
        """Returns the inverse of the matrix whose Cholesky factor this is."""
    def cholesky_solve(self, input2: Any, upper: _bool = False) -> Tensor:
        """Returns the `x` of `a @ x == input`, where `input2` is the Cholesky factor of `a`."""
    def choose(self, choices: Any, mode: str = "clip") -> Tensor:
        """Returns each element from the one of `choices` that this tensor's element numbers."""
    def chunk(self, chunks: _int, axis: _int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
        """Cuts an axis into at most `chunks` parts of one size, of which the last may be smaller."""
    def clamp(self, min: Any = None, max: Any = None) -> Tensor:
        """Limits each element to [min, max]. An element on a bound keeps its whole gradient."""
    def clamp_(self, min: Any = None, max: Any = None) -> Tensor:
        """Computes `clamp`, and writes the result back to this tensor."""
    def clip(self, min: Any = None, max: Any = None) -> Tensor:
        """Limits each element to [min, max]. An element on a bound keeps its whole gradient."""
    def clip_(self, min: Any = None, max: Any = None) -> Tensor:
        """Computes `clip`, and writes the result back to this tensor."""
    def clone(self) -> Tensor:
        """Returns a copy, through which gradients pass."""
    def col2im(self, output_size: Any, kernel_size: Any, dilation: Any, padding_value: Any, stride: Any) -> Tensor:
        """Adds patches of shape (batch, channels, taps, stops) into an image of `output_size`."""
    def conj(self) -> Tensor:
        """Returns the complex conjugate."""
    def conj_(self) -> Tensor:
        """Computes `conj`, and writes the result back to this tensor."""
    def contiguous(self) -> Tensor:
        """Returns a copy of a view that skips or reorders its source's elements, and any other tensor itself."""
    def copy(self) -> Tensor:
        """Returns a copy, through which gradients pass."""
    def copy_(self, src: Any, non_blocking: _bool = False) -> Tensor:
        """Gives this tensor the contents of `src`, in its own dtype and shape."""
    def copysign(self, other: Any) -> Tensor:
        """Returns the magnitude of `input` with the sign of `other`."""
    def copysign_(self, other: Any) -> Tensor:
        """Computes `copysign`, and writes the result back to this tensor."""
    def cos(self) -> Tensor:
        """Returns the cosine."""
    def cos_(self) -> Tensor:
        """Computes `cos`, and writes the result back to this tensor."""
    def cosh(self) -> Tensor:
        """Returns the hyperbolic cosine."""
    def cosh_(self) -> Tensor:
        """Computes `cosh`, and writes the result back to this tensor."""
    def count_nonzero(self, axis: Any = (), keep_dims: _bool = False, dtype: Any = ..., **synonyms: Any) -> Tensor:
        """Returns the number of elements that are not zero."""
    def cov(self, *, correction: Any = 1, fweights: Any = None, aweights: Any = None) -> Tensor:
        """Returns the covariances of the rows.

        `fweights` repeats the observations in the columns, and `aweights` weighs them."""
    def cross(self, other: Any, dim: _int | None = None, **synonyms: Any) -> Tensor:
        """Returns the cross products of the vectors along `dim`: by default, the first axis of size 3."""
    def cummax(self, axis: _int) -> tuple[Tensor, Tensor]:
        """Returns the largest element so far along `axis`, and its position: of equals, the last."""
    def cummin(self, axis: _int) -> tuple[Tensor, Tensor]:
        """Returns the smallest element so far along `axis`, and its position as int32: of equals, the last."""
    def cumprod(self, axis: Any, dtype: Any = None) -> Tensor:
        """Returns running products along `axis`. Integers and bools give int64."""
    def cumsum(self, axis: Any = None, dtype: Any = None, *, exclusive: _bool = False, reverse: _bool = False, **synonyms: Any) -> Tensor:
        """Returns running totals along `axis`, or along the flattened tensor. Narrow integers and bools give int32."""
    def deg2rad(self) -> Tensor:
        """Converts degrees to radians."""
    def deg2rad_(self) -> Tensor:
        """Computes `deg2rad`, and writes the result back to this tensor."""
    def det(self) -> Tensor:
        """Returns the determinant of each matrix."""
    def detach(self) -> Any:
        """Returns a copy of a tensor, or of a structure of tensors, that is a constant for differentiation."""
    def diag(self, diagonal: _int | None = None) -> Tensor:
        """Without an argument, this is `ops.diag`.

        With one, that diagonal of a matrix, or a matrix with this vector on it."""
    def diagflat(self, offset: _int = 0) -> Tensor:
        """Returns a square matrix of zeros, with all the input's elements on a diagonal."""
    def diagonal(self, offset: Any = 0, dim1: _int = 0, dim2: _int = 1, **synonyms: Any) -> Tensor:
        """Returns a view of the diagonal `offset` above the main one, in the plane of two axes, as the last axis."""
    def diagonal_scatter(self, src: Any, offset: Any = 0, dim1: _int = 0, dim2: _int = 1, **synonyms: Any) -> Tensor:
        """Returns a copy whose `diagonal` is `src`."""
    def diff(self, n: _int = 1, axis: _int = -1, prepend: Any = None, append: Any = None, **synonyms: Any) -> Tensor:
        """Returns differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append`."""
    def digamma(self) -> Tensor:
        """Returns the derivative of `lgamma`."""
    def digamma_(self) -> Tensor:
        """Computes `digamma`, and writes the result back to this tensor."""
    def dim(self) -> _int:
        """Returns the number of axes."""
    def div(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """Returns the quotient: as floats, or rounded by "floor" or "trunc"."""
    def div_(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """Computes `div`, and writes the result back to this tensor."""
    def div_no_nan(self, other: Any) -> Tensor:
        """Returns the quotient, or 0 where `other` is 0."""
    def div_no_nan_(self, other: Any) -> Tensor:
        """Computes `div_no_nan`, and writes the result back to this tensor."""
    def divide(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """Returns the quotient: as floats, or rounded by "floor" or "trunc"."""
    def divide_(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """Computes `divide`, and writes the result back to this tensor."""
    def dot(self, other: Any) -> Tensor:
        """Sums over the last axis of `input` and the last but one of `other`, as NumPy's `dot` does."""
    def double(self) -> Tensor:
        """Converts to float64."""
    def dsplit(self, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """Applies `tensor_split` along axis 2."""
    def eq(self, other: Any) -> Tensor:
        """Returns `input == other`."""
    def eq_(self, other: Any) -> Tensor:
        """Computes `eq`, and writes the result back to this tensor."""
    def equal(self, other: Any) -> Tensor:
        """Returns `input == other`."""
    def equal_(self, other: Any) -> Tensor:
        """Computes `equal`, and writes the result back to this tensor."""
    def erf(self) -> Tensor:
        """Returns the error function."""
    def erf_(self) -> Tensor:
        """Computes `erf`, and writes the result back to this tensor."""
    def erfc(self) -> Tensor:
        """Returns `1 - erf(x)`, accurate for large x."""
    def erfc_(self) -> Tensor:
        """Computes `erfc`, and writes the result back to this tensor."""
    def erfinv(self) -> Tensor:
        """Returns the inverse of the error function."""
    def erfinv_(self) -> Tensor:
        """Computes `erfinv`, and writes the result back to this tensor."""
    def exp(self) -> Tensor:
        """Returns e to the power of each element."""
    def exp2(self) -> Tensor:
        """Returns 2 to the power of each element."""
    def exp2_(self) -> Tensor:
        """Computes `exp2`, and writes the result back to this tensor."""
    def exp_(self) -> Tensor:
        """Computes `exp`, and writes the result back to this tensor."""
    def expand(self, *sizes: Any, shape: Any = None, **synonyms: Any) -> Tensor:
        """Repeats axes of size 1. A size of -1 keeps this tensor's."""
    def expand_as(self, other: Any = None, *, x: Any = None, **synonyms: Any) -> Tensor:
        """Broadcasts to the shape of `other`, which is also called `x`."""
    def expand_dims(self, axis: Any) -> Tensor:
        """Adds an axis of size 1."""
    def expm1(self) -> Tensor:
        """Returns `exp(x) - 1`, accurate near zero."""
    def expm1_(self) -> Tensor:
        """Computes `expm1`, and writes the result back to this tensor."""
    def exponential_(self, lambd: Any = 1, *, generator: Any = None) -> Tensor:
        """Fills it with numbers of density `lambd * exp(-lambd * x)`."""
    def fft(self, n: Any = None, dim: _int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the Fourier transform, along one axis."""
    def fft2(self, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the Fourier transform, along two axes."""
    def fftn(self, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the Fourier transform, along any axes."""
    def fftshift(self, dim: Any = None, **synonyms: Any) -> Tensor:
        """Moves the bin of frequency zero to the middle of each of these axes, by default of all."""
    def fill(self, value: Any) -> Tensor:
        """Returns one value, in the shape and the dtype of `input`."""
    def fill_(self, value: Any) -> Tensor:
        """Gives a Parameter or a tensor new contents, in its own dtype and shape, and returns it."""
    def fill_diagonal(self, fill_value: Any, wrap: _bool = False) -> Tensor:
        """Returns a copy that holds one value where all indices are equal.

        With `wrap`, that starts over in a tall matrix."""
    def fill_diagonal_(self, fill_value: Any, wrap: _bool = False) -> Tensor:
        """Computes `fill_diagonal`, and writes the result back to this tensor."""
    def fills(self, value: Any) -> Tensor:
        """Returns one value, in the shape and the dtype of `input`."""
    def fix(self) -> Tensor:
        """Rounds toward zero."""
    def fix_(self) -> Tensor:
        """Computes `fix`, and writes the result back to this tensor."""
    def flatten(self, start_dim: Any = 0, end_dim: _int = -1, *, order: str = "C") -> Tensor:
        """Joins the axes from `start_dim` to `end_dim`: by default, all of them."""
    def flip(self, axis: Any) -> Tensor:
        """Reverses the order of elements along the axes."""
    def fliplr(self) -> Tensor:
        """Reverses the second axis."""
    def flipud(self) -> Tensor:
        """Reverses the first axis."""
    def float(self) -> Tensor:
        """Converts to float32."""
    def float_power(self, exponent: Any) -> Tensor:
        """Returns `input ** exponent` in float64."""
    def floor(self) -> Tensor:
        """Rounds down."""
    def floor_(self) -> Tensor:
        """Computes `floor`, and writes the result back to this tensor."""
    def floor_div(self, other: Any) -> Tensor:
        """Returns `input // other`."""
    def floor_div_(self, other: Any) -> Tensor:
        """Computes `floor_div`, and writes the result back to this tensor."""
    def floor_divide(self, other: Any) -> Tensor:
        """Returns `input // other`."""
    def floor_divide_(self, other: Any) -> Tensor:
        """Computes `floor_divide`, and writes the result back to this tensor."""
    def floor_mod(self, other: Any) -> Tensor:
        """Returns `input % other`, with the divisor's sign."""
    def floor_mod_(self, other: Any) -> Tensor:
        """Computes `floor_mod`, and writes the result back to this tensor."""
    def floordiv(self, other: Any) -> Tensor:
        """Returns `input // other`."""
    def floordiv_(self, other: Any) -> Tensor:
        """Computes `floordiv`, and writes the result back to this tensor."""
    def floormod(self, other: Any) -> Tensor:
        """Returns `input % other`, with the divisor's sign."""
    def floormod_(self, other: Any) -> Tensor:
        """Computes `floormod`, and writes the result back to this tensor."""
    def fmax(self, other: Any) -> Tensor:
        """Returns the larger of each pair, ignoring a NaN."""
    def fmax_(self, other: Any) -> Tensor:
        """Computes `fmax`, and writes the result back to this tensor."""
    def fmin(self, other: Any) -> Tensor:
        """Returns the smaller of each pair, ignoring a NaN."""
    def fmin_(self, other: Any) -> Tensor:
        """Computes `fmin`, and writes the result back to this tensor."""
    def fmod(self, other: Any) -> Tensor:
        """Returns the remainder with the dividend's sign."""
    def fmod_(self, other: Any) -> Tensor:
        """Computes `fmod`, and writes the result back to this tensor."""
    def fold(self, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
        """Adds the columns into an image of `output_size`, which is the transpose of `unfold`."""
    def frac(self) -> Tensor:
        """Returns what `trunc` drops."""
    def frac_(self) -> Tensor:
        """Computes `frac`, and writes the result back to this tensor."""
    def gather(self, *args: Any, **kwargs: Any) -> Tensor:
        """`gather(dim, index)` is `gather_elements`, and `gather(input_indices, axis)` is `ops.gather`."""
    def gather_d(self, dim: Any, index: Any) -> Tensor:
        """Gathers along `dim`: for axis 0, `result[i, j] = input[index[i, j], j]`, and likewise for other axes."""
    def gather_elements(self, dim: Any, index: Any) -> Tensor:
        """Gathers along `dim`: for axis 0, `result[i, j] = input[index[i, j], j]`, and likewise for other axes."""
    def gather_nd(self, indices: Any) -> Tensor:
        """Returns the elements or slices at the tuples that lie along the last axis of `indices`."""
    def gcd(self, other: Any) -> Tensor:
        """Returns the greatest common divisor."""
    def gcd_(self, other: Any) -> Tensor:
        """Computes `gcd`, and writes the result back to this tensor."""
    def ge(self, other: Any) -> Tensor:
        """Returns `input >= other`."""
    def ge_(self, other: Any) -> Tensor:
        """Computes `ge`, and writes the result back to this tensor."""
    def geqrf(self) -> tuple[Tensor, Tensor]:
        """Returns R, with the normals of the reflections that make Q below its diagonal, and their scales."""
    def ger(self, vec2: Any) -> Tensor:
        """Returns the product of every element of one vector with every element of another."""
    def greater(self, other: Any) -> Tensor:
        """Returns `input > other`."""
    def greater_(self, other: Any) -> Tensor:
        """Computes `greater`, and writes the result back to this tensor."""
    def greater_equal(self, other: Any) -> Tensor:
        """Returns `input >= other`."""
    def greater_equal_(self, other: Any) -> Tensor:
        """Computes `greater_equal`, and writes the result back to this tensor."""
    def gt(self, other: Any) -> Tensor:
        """Returns `input > other`."""
    def gt_(self, other: Any) -> Tensor:
        """Computes `gt`, and writes the result back to this tensor."""
    def half(self) -> Tensor:
        """Converts to float16."""
    def hardshrink(self, lambd: _float = 0.5) -> Tensor:
        """Returns 0 within `lambd` of zero, and `x` elsewhere."""
    @property
    def has_init(self) -> Any:
        """Is False, since an initializer fills its tensor at once."""
    def heaviside(self, values: Any) -> Tensor:
        """Returns 0 below zero, 1 above, and `values` at zero."""
    def hfft(self, n: Any = None, dim: _int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the real spectrum of a Hermitian signal that has this first half, along one axis."""
    def hfft2(self, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the real spectrum of a Hermitian signal that has this first half, along two axes."""
    def hfftn(self, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the real spectrum of a Hermitian signal that has this first half, along any axes."""
    def histc(self, bins: _int = 100, min: _float = 0.0, max: _float = 0.0) -> Tensor:
        """Returns how many elements lie in each of `bins` equal parts of [min, max], or by default of their own range."""
    def hooks(self) -> list[Any]:
        """Returns the functions that `register_hook` has attached."""
    def hsplit(self, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """Applies `tensor_split` along axis 1."""
    def hypot(self, other: Any) -> Tensor:
        """Returns `sqrt(input ** 2 + other ** 2)` without overflow."""
    def hypot_(self, other: Any) -> Tensor:
        """Computes `hypot`, and writes the result back to this tensor."""
    def i0(self) -> Tensor:
        """Returns the modified Bessel function of the first kind and order 0."""
    def i0_(self) -> Tensor:
        """Computes `i0`, and writes the result back to this tensor."""
    def ifft(self, n: Any = None, dim: _int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the inverse of `fft`, along one axis."""
    def ifft2(self, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the inverse of `fft`, along two axes."""
    def ifftn(self, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the inverse of `fft`, along any axes."""
    def ifftshift(self, dim: Any = None, **synonyms: Any) -> Tensor:
        """Undoes `fftshift`."""
    def ihfft(self, n: Any = None, dim: _int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the inverse of `hfft`, along one axis."""
    def ihfft2(self, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the inverse of `hfft`, along two axes."""
    def ihfftn(self, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the inverse of `hfft`, along any axes."""
    def imag(self) -> Tensor:
        """Returns the imaginary part."""
    def imag_(self) -> Tensor:
        """Computes `imag`, and writes the result back to this tensor."""
    def index_add(self, *args: Any, **kwargs: Any) -> Tensor:
        """Returns a copy with slices added: `index_add(dim, index, source, *, alpha)`, or `index_add(indices, y, axis)`."""
    def index_add_(self, *args: Any, **kwargs: Any) -> Tensor:
        """Computes `index_add`, and writes the result back to this tensor."""
    def index_copy(self, axis: _int, index: Any, tensor: Any) -> Tensor:
        """Returns a copy whose slices along `axis` at the indices are those of `tensor`."""
    def index_copy_(self, axis: _int, index: Any, tensor: Any) -> Tensor:
        """Computes `index_copy`, and writes the result back to this tensor."""
    def index_fill(self, axis: Any, index: Any, value: Any) -> Tensor:
        """Returns a copy whose slices along `axis` at the indices hold `value`."""
    def index_fill_(self, axis: Any, index: Any, value: Any) -> Tensor:
        """Computes `index_fill`, and writes the result back to this tensor."""
    def index_put(self, indices: Any, values: Any, accumulate: _bool = False) -> Tensor:
        """Returns a copy after `x[indices] = values`; with `accumulate`, every value is added at its place."""
    def index_put_(self, indices: Any, values: Any, accumulate: _bool = False) -> Tensor:
        """Computes `index_put`, and writes the result back to this tensor."""
    def index_select(self, axis: _int, index: Any) -> Tensor:
        """Returns the slices along `axis` at the indices."""
    def init_data(self) -> Tensor:
        """Returns this tensor: one that is made with an initializer has its data from the start."""
    def inner(self, other: Any) -> Tensor:
        """Sums products over the last axis of both. A tensor of rank 0 only scales the other."""
    def inplace_update(self, v: Any, indices: Any) -> Tensor:
        """Returns a copy, in spite of its name, with the rows of `v` applied at indices into the first axis."""
    def int(self) -> Tensor:
        """Converts to int32."""
    def inv(self) -> Tensor:
        """Returns `1 / x`."""
    def inv_(self) -> Tensor:
        """Computes `inv`, and writes the result back to this tensor."""
    def inverse(self) -> Tensor:
        """Returns the inverse of each matrix."""
    def invert(self) -> Tensor:
        """Flips every bit."""
    def invert_(self) -> Tensor:
        """Computes `invert`, and writes the result back to this tensor."""
    def irfft(self, n: Any = None, dim: _int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the real signal that has this first half of a spectrum, along one axis."""
    def irfft2(self, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the real signal that has this first half of a spectrum, along two axes."""
    def irfftn(self, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the real signal that has this first half of a spectrum, along any axes."""
    def is_complex(self) -> _bool:
        """Returns whether it holds complex numbers."""
    def is_contiguous(self) -> _bool:
        """Returns True, since every tensor is row-major."""
    def is_floating_point(self) -> _bool:
        """Returns whether it holds floats."""
    def is_signed(self) -> _bool:
        """Returns whether its dtype has negative numbers."""
    def isclose(self, other: Any, rtol: _float = 1e-05, atol: _float = 1e-08, equal_nan: _bool = False) -> Tensor:
        """Returns whether `|input - other| <= atol + rtol * |other|`."""
    def isfinite(self) -> Tensor:
        """Returns whether each element is finite."""
    def isfinite_(self) -> Tensor:
        """Computes `isfinite`, and writes the result back to this tensor."""
    def isinf(self) -> Tensor:
        """Returns whether each element is infinite."""
    def isinf_(self) -> Tensor:
        """Computes `isinf`, and writes the result back to this tensor."""
    def isnan(self) -> Tensor:
        """Returns whether each element is NaN."""
    def isnan_(self) -> Tensor:
        """Computes `isnan`, and writes the result back to this tensor."""
    def isneginf(self) -> Tensor:
        """Returns whether each element is `-inf`."""
    def isneginf_(self) -> Tensor:
        """Computes `isneginf`, and writes the result back to this tensor."""
    def isposinf(self) -> Tensor:
        """Returns whether each element is `inf`."""
    def isposinf_(self) -> Tensor:
        """Computes `isposinf`, and writes the result back to this tensor."""
    def isreal(self) -> Tensor:
        """Returns whether the imaginary part is zero."""
    def isreal_(self) -> Tensor:
        """Computes `isreal`, and writes the result back to this tensor."""
    def istft(self, n_fft: Any, hop_length: Any = None, win_length: Any = None, window: Any = None, center: _bool = True, normalized: _bool = False, onesided: _bool | None = None, length: Any = None, return_complex: _bool = False) -> Tensor:
        """Returns the signal whose `stft` is nearest to these spectra, cut or padded to `length`.

        The spectra are complex, or have their parts on a last axis. The windows must cover every sample of the result."""
    def itemset(self, *args: Any) -> Tensor:
        """Returns a copy with one element set: `itemset(index, value)`, where an int indexes the flattened tensor."""
    def kthvalue(self, k: Any, axis: _int = -1, keepdims: _bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
        """Returns the `k`-th smallest element along `axis`, counted from 1, and its position."""
    def lcm(self, other: Any) -> Tensor:
        """Returns the least common multiple."""
    def lcm_(self, other: Any) -> Tensor:
        """Computes `lcm`, and writes the result back to this tensor."""
    def ldexp(self, other: Any) -> Tensor:
        """Returns `input * 2 ** other`."""
    def ldexp_(self, other: Any) -> Tensor:
        """Computes `ldexp`, and writes the result back to this tensor."""
    def le(self, other: Any) -> Tensor:
        """Returns `input <= other`."""
    def le_(self, other: Any) -> Tensor:
        """Computes `le`, and writes the result back to this tensor."""
    def lerp(self, end: Any, weight: Any) -> Tensor:
        """Returns `input + weight * (end - input)`."""
    def lerp_(self, end: Any, weight: Any) -> Tensor:
        """Computes `lerp`, and writes the result back to this tensor."""
    def less(self, other: Any) -> Tensor:
        """Returns `input < other`."""
    def less_(self, other: Any) -> Tensor:
        """Computes `less`, and writes the result back to this tensor."""
    def less_equal(self, other: Any) -> Tensor:
        """Returns `input <= other`."""
    def less_equal_(self, other: Any) -> Tensor:
        """Computes `less_equal`, and writes the result back to this tensor."""
    def lgamma(self) -> Tensor:
        """Returns the logarithm of the gamma function's magnitude."""
    def lgamma_(self) -> Tensor:
        """Computes `lgamma`, and writes the result back to this tensor."""
    def log(self) -> Tensor:
        """Returns the natural logarithm."""
    def log10(self) -> Tensor:
        """Returns the logarithm to base 10."""
    def log10_(self) -> Tensor:
        """Computes `log10`, and writes the result back to this tensor."""
    def log1p(self) -> Tensor:
        """Returns `log(1 + x)`, accurate near zero."""
    def log1p_(self) -> Tensor:
        """Computes `log1p`, and writes the result back to this tensor."""
    def log2(self) -> Tensor:
        """Returns the logarithm to base 2."""
    def log2_(self) -> Tensor:
        """Computes `log2`, and writes the result back to this tensor."""
    def log_(self) -> Tensor:
        """Computes `log`, and writes the result back to this tensor."""
    def log_matrix_determinant(self) -> tuple[Tensor, Tensor]:
        """Returns the sign of each determinant, and the logarithm of its size."""
    def log_normal(self, mean: _float = 1.0, std: _float = 2.0) -> Tensor:
        """Draws numbers whose logarithms are normal, in this tensor's shape and dtype."""
    def log_softmax(self, axis: Any = -1, **synonyms: Any) -> Tensor:
        """Returns the logarithm of `softmax`, without underflow."""
    def logaddexp(self, other: Any) -> Tensor:
        """Returns `log(exp(input) + exp(other))` without overflow."""
    def logaddexp2(self, other: Any) -> Tensor:
        """Returns `log2(2 ** input + 2 ** other)` without overflow."""
    def logaddexp2_(self, other: Any) -> Tensor:
        """Computes `logaddexp2`, and writes the result back to this tensor."""
    def logaddexp_(self, other: Any) -> Tensor:
        """Computes `logaddexp`, and writes the result back to this tensor."""
    def logcumsumexp(self, axis: Any, *, exclusive: _bool = False, reverse: _bool = False) -> Tensor:
        """Returns `log(cumsum(exp(x)))` without overflow."""
    def logdet(self) -> Tensor:
        """Returns the logarithm of each determinant, which is NaN for a negative one."""
    def logical_and(self, other: Any) -> Tensor:
        """Returns whether both are nonzero."""
    def logical_and_(self, other: Any) -> Tensor:
        """Computes `logical_and`, and writes the result back to this tensor."""
    def logical_not(self) -> Tensor:
        """Returns whether each element is zero."""
    def logical_not_(self) -> Tensor:
        """Computes `logical_not`, and writes the result back to this tensor."""
    def logical_or(self, other: Any) -> Tensor:
        """Returns whether either is nonzero."""
    def logical_or_(self, other: Any) -> Tensor:
        """Computes `logical_or`, and writes the result back to this tensor."""
    def logical_xor(self, other: Any) -> Tensor:
        """Returns whether just one is nonzero."""
    def logical_xor_(self, other: Any) -> Tensor:
        """Computes `logical_xor`, and writes the result back to this tensor."""
    def logit(self, eps: _float | None = None) -> Tensor:
        """Returns the inverse of the sigmoid, after limiting the input to [eps, 1 - eps]."""
    def logsumexp(self, axis: Any, keepdims: _bool = False, **synonyms: Any) -> Tensor:
        """Returns `log(sum(exp(x)))` without overflow."""
    def long(self) -> Tensor:
        """Converts to int64."""
    def lstsq(self, A: Any) -> Tensor:
        """Returns the shortest `x` that brings `input @ x` nearest to `A`."""
    def lt(self, other: Any) -> Tensor:
        """Returns `input < other`."""
    def lt_(self, other: Any) -> Tensor:
        """Computes `lt`, and writes the result back to this tensor."""
    def lu_solve(self, LU_data: Any, LU_pivots: Any) -> Tensor:
        """Returns the `x` of `a @ x == b`, from the factors of `a` and their pivots, which count from 1."""
    @property
    def mH(self) -> Tensor:
        """Returns the conjugate transposes of the matrices in the last two axes."""
    @property
    def mT(self) -> Tensor:
        """Returns the transposes of the matrices in the last two axes."""
    def masked_fill(self, mask: Any, value: Any) -> Tensor:
        """Returns `value` where the mask holds, and `input` elsewhere."""
    def masked_fill_(self, mask: Any, value: Any) -> Tensor:
        """Computes `masked_fill`, and writes the result back to this tensor."""
    def masked_scatter(self, mask: Any, source: Any) -> Tensor:
        """Returns a copy in which the places where the mask holds take the first elements of `source`, in order."""
    def masked_scatter_(self, mask: Any, source: Any) -> Tensor:
        """Computes `masked_scatter`, and writes the result back to this tensor."""
    def masked_select(self, mask: Any) -> Tensor:
        """Returns the elements where the mask holds, as a vector."""
    def matmul(self, other: Any) -> Tensor:
        """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""
    def matrix_determinant(self) -> Tensor:
        """Returns the determinant of each matrix."""
    def matrix_power(self, n: _int) -> Tensor:
        """Returns each matrix to a whole power, by squaring. A negative one inverts it first."""
    def max(self, axis: Any = None, keepdims: _bool = False, *, initial: Any = None, where: Any = None, return_indices: _bool = False, dim: Any = None, keepdim: _bool | None = None, **synonyms: Any) -> Any:
        """Returns the extreme over `axis`; with `return_indices`, or the keyword `dim` or `keepdim`, also its
        positions."""
    def maximum(self, other: Any) -> Tensor:
        """Returns the larger of each pair, or NaN if either is."""
    def maximum_(self, other: Any) -> Tensor:
        """Computes `maximum`, and writes the result back to this tensor."""
    def mean(self, axis: Any = None, keep_dims: _bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
        """Returns the mean over `axis`. That of integers drops its fraction."""
    def median(self, axis: Any = -1, keepdims: _bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
        """Returns the middle element along `axis`, or the lower of two, and its position. Any NaN makes it NaN."""
    def min(self, axis: Any = None, keepdims: _bool = False, *, initial: Any = None, where: Any = None, return_indices: _bool = False, dim: Any = None, keepdim: _bool | None = None, **synonyms: Any) -> Any:
        """Returns the extreme over `axis`; with `return_indices`, or the keyword `dim` or `keepdim`, also its
        positions."""
    def minimum(self, other: Any) -> Tensor:
        """Returns the smaller of each pair, or NaN if either is."""
    def minimum_(self, other: Any) -> Tensor:
        """Computes `minimum`, and writes the result back to this tensor."""
    def mm(self, other: Any) -> Tensor:
        """Multiplies as NumPy's `@` does: a vector counts as one row or column, and the leading axes broadcast."""
    def moveaxis(self, source: Any, destination: Any) -> Tensor:
        """Moves axes to new places, and keeps the others in order."""
    def movedim(self, source: Any, destination: Any) -> Tensor:
        """Moves axes to new places, and keeps the others in order."""
    def msort(self) -> Tensor:
        """Returns the elements in order along the first axis."""
    def mul(self, other: Any) -> Tensor:
        """Returns `input * other`."""
    def mul_(self, other: Any) -> Tensor:
        """Computes `mul`, and writes the result back to this tensor."""
    def mul_no_nan(self, other: Any) -> Tensor:
        """Returns the product, or 0 where `other` is 0."""
    def mul_no_nan_(self, other: Any) -> Tensor:
        """Computes `mul_no_nan`, and writes the result back to this tensor."""
    def multinomial(self, num_samples: Any, replacement: _bool = True, seed: Any = None) -> Tensor:
        """Draws int32 positions along the last axis, each with a probability in proportion to its weight."""
    def multiply(self, other: Any) -> Tensor:
        """Returns `input * other`."""
    def multiply_(self, other: Any) -> Tensor:
        """Computes `multiply`, and writes the result back to this tensor."""
    def mv(self, vec: Any) -> Tensor:
        """Multiplies a matrix by a vector."""
    def mvlgamma(self, p: _int) -> Tensor:
        """Returns the logarithm of the multivariate gamma function of dimension `p`."""
    def nan_to_num(self, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
        """Replaces NaN and the infinities: by default with zero, and the largest numbers of the dtype."""
    def nan_to_num_(self, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
        """Computes `nan_to_num`, and writes the result back to this tensor."""
    def nanmean(self, axis: Any = None, keepdims: _bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
        """Returns the mean of the elements that are not NaN."""
    def nanmedian(self, axis: Any = -1, keepdims: _bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
        """Returns `median` of the elements that are not NaN."""
    def nanquantile(self, q: Any, axis: Any = None, keepdims: _bool = False, **synonyms: Any) -> Tensor:
        """Returns `quantile` of the elements that are not NaN."""
    def nansum(self, axis: Any = None, keepdims: _bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
        """Returns the sum, with NaN counted as zero."""
    def narrow(self, axis: _int, start: Any, length: Any) -> Tensor:
        """Returns `length` elements along `axis` from `start`, which must all be there."""
    def ndimension(self) -> _int:
        """Returns the number of axes."""
    def ne(self, other: Any) -> Tensor:
        """Returns `input != other`."""
    def ne_(self, other: Any) -> Tensor:
        """Computes `ne`, and writes the result back to this tensor."""
    def neg(self) -> Tensor:
        """Returns `-x`."""
    def neg_(self) -> Tensor:
        """Computes `neg`, and writes the result back to this tensor."""
    def negative(self) -> Tensor:
        """Returns `-x`."""
    def negative_(self) -> Tensor:
        """Computes `negative`, and writes the result back to this tensor."""
    def nelement(self) -> Any:
        """Returns the number of elements."""
    def new_empty(self, shape: Any, dtype: Any = None) -> Tensor:
        """Returns zeros, by default in this tensor's dtype."""
    def new_full(self, shape: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
        """Returns one value, by default in this tensor's dtype."""
    def new_ones(self, shape: Any, dtype: Any = None) -> Tensor:
        """Returns ones, by default in this tensor's dtype."""
    def new_zeros(self, shape: Any, dtype: Any = None) -> Tensor:
        """Returns zeros, by default in this tensor's dtype."""
    def nonzero(self, *, as_tuple: _bool = False) -> Any:
        """Returns the positions of the nonzero elements: a row for each, or with `as_tuple` a vector for each axis."""
    def norm(self, ord: Any = None, axis: Any = None, keepdims: _bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
        """Returns a vector's norm along one axis, or a matrix's over two; by default the root of the sum of squares."""
    def normal_(self, mean: Any = 0, std: Any = 1, *, generator: Any = None) -> Tensor:
        """Fills it with normal numbers."""
    def not_equal(self, other: Any) -> Tensor:
        """Returns `input != other`."""
    def not_equal_(self, other: Any) -> Tensor:
        """Computes `not_equal`, and writes the result back to this tensor."""
    def numel(self) -> Any:
        """Returns the number of elements."""
    def orgqr(self, input2: Any) -> Tensor:
        """Returns the Q of what `geqrf` gave."""
    def outer(self, vec2: Any) -> Tensor:
        """Returns the product of every element of one vector with every element of another."""
    def permute(self, *order: Any, axes: Any = None, **synonyms: Any) -> Tensor:
        """Puts the axes in the given order."""
    def positive(self) -> Tensor:
        """Returns `+x`."""
    def positive_(self) -> Tensor:
        """Computes `positive`, and writes the result back to this tensor."""
    def pow(self, exponent: Any) -> Tensor:
        """Returns `input ** exponent`."""
    def pow_(self, exponent: Any) -> Tensor:
        """Computes `pow`, and writes the result back to this tensor."""
    def prod(self, axis: Any = None, keep_dims: _bool = False, dtype: Any = None, **synonyms: Any) -> Tensor:
        """Returns the product over `axis`. Integers and bools give int64."""
    def ptp(self, axis: Any = None, keepdims: _bool = False, **synonyms: Any) -> Tensor:
        """Returns the largest element less the smallest."""
    def put(self, index: Any, source: Any, accumulate: _bool = False) -> Tensor:
        """Returns a copy with the elements of `source` stored at, or added to, positions in the flattened tensor."""
    def put_(self, index: Any, source: Any, accumulate: _bool = False) -> Tensor:
        """Computes `put`, and writes the result back to this tensor."""
    def qr(self, some: _bool = True) -> tuple[Tensor, Tensor]:
        """Returns `ops.qr`, reduced unless `some` is false."""
    def quantile(self, q: Any, axis: Any = None, keepdims: _bool = False, **synonyms: Any) -> Tensor:
        """Returns the quantiles `q`, interpolated linearly. A vector of them gives a leading axis."""
    def rad2deg(self) -> Tensor:
        """Converts radians to degrees."""
    def rad2deg_(self) -> Tensor:
        """Computes `rad2deg`, and writes the result back to this tensor."""
    def random_(self, from_: Any = 0, to: Any = None, *, generator: Any = None) -> Tensor:
        """Fills it with uniform integers in [from_, to): by default, up to the largest of a run that its dtype holds."""
    def random_categorical(self, num_sample: Any, seed: _int = 0, dtype: Any = ...) -> Tensor:
        """Draws classes for each row of logits, with the probabilities that their softmax gives."""
    def ravel(self) -> Tensor:
        """Returns all the elements along one axis."""
    def real(self) -> Tensor:
        """Returns the real part."""
    def real_(self) -> Tensor:
        """Computes `real`, and writes the result back to this tensor."""
    def reciprocal(self) -> Tensor:
        """Returns `1 / x`."""
    def reciprocal_(self) -> Tensor:
        """Computes `reciprocal`, and writes the result back to this tensor."""
    def reduce_max(self, axis: Any = None, keep_dims: _bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
        """Returns the largest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""
    def reduce_mean(self, axis: Any = None, keep_dims: _bool = False, *, dtype: Any = None, **synonyms: Any) -> Tensor:
        """Returns the mean over `axis`. That of integers drops its fraction."""
    def reduce_min(self, axis: Any = None, keep_dims: _bool = False, *, initial: Any = None, where: Any = None, **synonyms: Any) -> Tensor:
        """Returns the smallest of `initial` and the elements over `axis` that `where` chooses. Ties share the gradient."""
    def register_hook(self, hook: Any) -> Any:
        """Has `hook(gradient)` called in each backward pass that reaches this tensor. It may return another gradient.

        Inside a function that is being differentiated, the hook sees the uses of the tensor that follow it."""
    def relu(self, inplace: _bool = False) -> Tensor:
        """Returns `max(x, 0)`, whose slope at 0 is 0."""
    def remainder(self, other: Any) -> Tensor:
        """Returns `input % other`, with the divisor's sign."""
    def remainder_(self, other: Any) -> Tensor:
        """Computes `remainder`, and writes the result back to this tensor."""
    def renorm(self, p: _float, dim: _int, maxnorm: _float) -> Tensor:
        """Scales down each slice along `dim` whose p-norm is above `maxnorm`."""
    def repeat(self, *times: Any, repeats: Any = None) -> Tensor:
        """Repeats the whole tensor so many times along each axis."""
    def repeat_interleave(self, repeats: Any, axis: _int | None = None, *, output_size: Any = None, **synonyms: Any) -> Tensor:
        """Repeats each slice along `axis`, or each element of the flattened tensor: all alike, or each by its own count."""
    def reshape(self, *sizes: Any, shape: Any = None, **synonyms: Any) -> Tensor:
        """Returns the same elements in another shape, of which one size may be -1."""
    def reshape_as(self, other: Tensor) -> Tensor:
        """Returns the same elements in the shape of `other`."""
    def resize(self, *new_shape: Any) -> Tensor:
        """Returns a copy in another shape: as many of the elements as fit, and then zeros."""
    def reverse(self, axis: Any) -> Tensor:
        """Reverses the order of elements along the axes."""
    def reverse_sequence(self, seq_lengths: Any, seq_dim: _int = 0, batch_dim: _int = 0) -> Tensor:
        """For each example along `batch_dim`, reverses as many leading elements along `seq_dim` as its length says."""
    def rfft(self, n: Any = None, dim: _int = -1, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the first half of the spectrum of a real signal, along one axis."""
    def rfft2(self, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the first half of the spectrum of a real signal, along two axes."""
    def rfftn(self, s: Any = None, dim: Any = None, norm: str | None = None, **synonyms: Any) -> Tensor:
        """Returns the first half of the spectrum of a real signal, along any axes."""
    def rint(self) -> Tensor:
        """Rounds to the nearest integer, with halves to even."""
    def rint_(self) -> Tensor:
        """Computes `rint`, and writes the result back to this tensor."""
    def roll(self, shifts: Any, dims: Any = None, **synonyms: Any) -> Tensor:
        """Shifts elements along the axes, or along the flattened tensor; those that fall off come back in front."""
    def rot90(self, k: _int = 1, dims: Any = (0, 1), **synonyms: Any) -> Tensor:
        """Turns the plane of two axes by `k` quarter turns, from the first axis toward the second."""
    def round(self, decimals: _int = 0) -> Tensor:
        """Rounds to so many decimals, with halves to even."""
    def round_(self, decimals: _int = 0) -> Tensor:
        """Computes `round`, and writes the result back to this tensor."""
    def rsqrt(self) -> Tensor:
        """Returns `1 / sqrt(x)`."""
    def rsqrt_(self) -> Tensor:
        """Computes `rsqrt`, and writes the result back to this tensor."""
    def scatter(self, axis: _int, index: Any, src: Any = None, *, value: Any = None, reduce: str = "none") -> Tensor:
        """Returns a copy with `src`, or the number `value`, stored at the places that `gather_elements` would read."""
    def scatter_(self, axis: _int, index: Any, src: Any = None, *, value: Any = None, reduce: str = "none") -> Tensor:
        """Computes `scatter`, and writes the result back to this tensor."""
    def scatter_add(self, *args: Any, **kwargs: Any) -> Tensor:
        """`scatter_add(dim, index, src)` adds as `scatter` stores; `scatter_add(indices, updates)` adds at tuples."""
    def scatter_add_(self, *args: Any, **kwargs: Any) -> Tensor:
        """Computes `scatter_add`, and writes the result back to this tensor."""
    def scatter_div(self, indices: Any, updates: Any) -> Tensor:
        """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def scatter_max(self, indices: Any, updates: Any) -> Tensor:
        """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def scatter_min(self, indices: Any, updates: Any) -> Tensor:
        """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def scatter_mul(self, indices: Any, updates: Any) -> Tensor:
        """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def scatter_sub(self, indices: Any, updates: Any) -> Tensor:
        """Returns a copy with updates applied at the tuples that lie along the last axis of `indices`."""
    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
        """Returns where each of `v` would go in this sorted tensor, as int32."""
    def select(self, *args: Any, **kwargs: Any) -> Tensor:
        """`select(dim, index)` is the slice at `index` along `dim`, and `select(condition, y)` is `where`."""
    def select_scatter(self, src: Any, axis: _int, index: Any) -> Tensor:
        """Returns a copy whose slice at `index` along `axis` is `src`."""
    def set_const_arg(self, const_arg: _bool = True) -> Tensor:
        """Returns this tensor. An argument's contents are always read at run time, which gives the same results."""
    def sgn(self) -> Tensor:
        """Returns -1, 0 or 1, or the direction of a complex number."""
    def sgn_(self) -> Tensor:
        """Computes `sgn`, and writes the result back to this tensor."""
    def short(self) -> Tensor:
        """Converts to int16."""
    def sigmoid(self) -> Tensor:
        """Returns `1 / (1 + exp(-x))`."""
    def sigmoid_(self) -> Tensor:
        """Computes `sigmoid`, and writes the result back to this tensor."""
    def sign(self) -> Tensor:
        """Returns -1, 0 or 1, or the direction of a complex number."""
    def sign_(self) -> Tensor:
        """Computes `sign`, and writes the result back to this tensor."""
    def signbit(self) -> Tensor:
        """Returns whether each element is negative, or -0."""
    def signbit_(self) -> Tensor:
        """Computes `signbit`, and writes the result back to this tensor."""
    def sin(self) -> Tensor:
        """Returns the sine."""
    def sin_(self) -> Tensor:
        """Computes `sin`, and writes the result back to this tensor."""
    def sinc(self) -> Tensor:
        """Returns `sin(pi * x) / (pi * x)`, and 1 at zero."""
    def sinc_(self) -> Tensor:
        """Computes `sinc`, and writes the result back to this tensor."""
    def sinh(self) -> Tensor:
        """Returns the hyperbolic sine."""
    def sinh_(self) -> Tensor:
        """Computes `sinh`, and writes the result back to this tensor."""
    def slice_scatter(self, src: Any, axis: _int = 0, start: Any = None, end: Any = None, step: _int = 1, **synonyms: Any) -> Tensor:
        """Returns a copy whose part `start:end:step` along `axis` is `src`."""
    def slogdet(self) -> tuple[Tensor, Tensor]:
        """Returns the sign of each determinant, and the logarithm of its size."""
    def softmax(self, axis: Any = -1, *, dtype: Any = None, **synonyms: Any) -> Tensor:
        """Returns `exp(x)`, scaled to sum to one along `axis`."""
    def sort(self, axis: _int = -1, descending: _bool = False, stable: _bool = False, **synonyms: Any) -> tuple[Tensor, Tensor]:
        """Returns the elements in order along `axis`, and the int32 positions that they came from. It is always stable."""
    def split(self, split_size_or_sections: Any, axis: _int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
        """Cuts an axis into parts of one size, of which the last may be smaller, or of the listed sizes."""
    def sqrt(self) -> Tensor:
        """Returns the square root."""
    def sqrt_(self) -> Tensor:
        """Computes `sqrt`, and writes the result back to this tensor."""
    def square(self) -> Tensor:
        """Returns `x * x`."""
    def square_(self) -> Tensor:
        """Computes `square`, and writes the result back to this tensor."""
    def squared_difference(self, other: Any) -> Tensor:
        """Returns `(input - other) ** 2`."""
    def squared_difference_(self, other: Any) -> Tensor:
        """Computes `squared_difference`, and writes the result back to this tensor."""
    def squeeze(self, axis: Any = None, **synonyms: Any) -> Tensor:
        """Drops those of the named axes, or of all, that have size 1.

        Compiled code fixes the rank: a size that is known only at run time must be 1 if its axis is named, and else not."""
    def std(self, axis: Any = None, ddof: _int = 0, keepdims: _bool = False, *, correction: _int | None = None, keepdim: _bool | None = None, **synonyms: Any) -> Any:
        """Divides by the number of elements less `ddof`. With `keepdim`, that is `correction`, or 1."""
    def stft(self, n_fft: Any, hop_length: Any = None, win_length: Any = None, window: Any = None, center: _bool = True, pad_mode: str = "REFLECT", normalized: _bool = False, onesided: _bool | None = None, return_complex: _bool | None = None) -> Tensor:
        """Returns the spectra of windowed frames of the last axis, as (..., bins, frames).

        Unless the signal or the window is complex, it gives the first half of the bins, with their parts on a last axis."""
    def stride(self, axis: _int | None = None, **synonyms: Any) -> Any:
        """Returns how many elements lie between neighbours along each axis, or along one. Every tensor is row-major."""
    @property
    def strides(self) -> Any: ...
    def sub(self, other: Any, *, alpha: Any = None) -> Tensor:
        """Returns `input - alpha * other`."""
    def sub_(self, other: Any, *, alpha: Any = None) -> Tensor:
        """Computes `sub`, and writes the result back to this tensor."""
    def subtract(self, other: Any, *, alpha: Any = None) -> Tensor:
        """Returns `input - alpha * other`."""
    def subtract_(self, other: Any, *, alpha: Any = None) -> Tensor:
        """Computes `subtract`, and writes the result back to this tensor."""
    def sum(self, axis: Any = None, dtype: Any = None, keepdims: _bool = False, initial: Any = None, **synonyms: Any) -> Tensor:
        """Returns the sum over `axis`, in NumPy's order of arguments or as `sum(dim, keepdim)`."""
    def sum_to_size(self, *sizes: Any) -> Tensor:
        """Undoes a broadcast from that shape, by summing."""
    def svd(self, full_matrices: _bool = False, compute_uv: _bool = True) -> Any:
        """Returns the `s`, `u` and `v` of `u @ diag(s) @ v.mH == input`, with `s` in descending order; or only `s`."""
    def swapaxes(self, axis0: _int, axis1: _int) -> Tensor:
        """Exchanges two axes."""
    def swapdims(self, axis0: _int, axis1: _int) -> Tensor:
        """Exchanges two axes."""
    def t(self) -> Tensor:
        """Returns the transpose of a matrix."""
    def take(self, indices: Any = None, axis: _int | None = None, mode: str = "clip", *, index: Any = None, **synonyms: Any) -> Tensor:
        """Returns the slices along `axis` at the indices, or those elements of the flattened tensor.

        A negative index counts from the end. `mode` says what becomes of one that is out of range."""
    def tan(self) -> Tensor:
        """Returns the tangent."""
    def tan_(self) -> Tensor:
        """Computes `tan`, and writes the result back to this tensor."""
    def tanh(self) -> Tensor:
        """Returns the hyperbolic tangent."""
    def tanh_(self) -> Tensor:
        """Computes `tanh`, and writes the result back to this tensor."""
    def tensor_split(self, indices_or_sections: Any, axis: _int = 0, **synonyms: Any) -> tuple[Tensor, ...]:
        """Cuts an axis at the listed indices, or into so many parts, of which the first may be one larger."""
    def tile(self, dims: Any) -> Tensor:
        """Repeats the whole tensor so many times along each axis."""
    def to(self, dtype: Any = None, non_blocking: _bool = False, copy: _bool = False) -> Tensor:
        """Converts to a dtype, or to that of another tensor. Without `copy`, a tensor that has it is returned itself."""
    def to_coo(self) -> Any:
        """Returns the elements of a matrix that are not zero, in row-major order, as a COOTensor with int32 indices."""
    def to_csr(self) -> Any:
        """Returns the elements of a matrix that are not zero as a CSRTensor with int32 indices."""
    def top_k(self, k: Any, sorted: _bool = True) -> tuple[Tensor, Tensor]:
        """Returns the `k` largest elements along the last axis, and their int32 positions."""
    def topk(self, k: Any, dim: _int | None = None, largest: _bool = True, sorted: _bool = True, **synonyms: Any) -> tuple[Tensor, Tensor]:
        """Returns the `k` largest or smallest elements along `dim`, and their int32 positions.

        The most extreme comes first. Without `sorted`, they keep the order that they had."""
    def trace(self, offset: _int = 0, axis1: _int = 0, axis2: _int = 1, dtype: Any = None, **synonyms: Any) -> Tensor:
        """Returns the sum of a `diagonal`."""
    def transpose(self, *order: Any, axes: Any = None, dim0: Any = None, dim1: Any = None, **synonyms: Any) -> Tensor:
        """Puts the axes in the given order, or in reverse. Two axes given apart are swapped."""
    def triangular_solve(self, A: Any, upper: _bool = True, transpose: _bool = False, unitriangular: _bool = False) -> tuple[Tensor, Tensor]:
        """Returns the `x` of `A @ x == input`, and a copy of `A`, of which only one triangle is read."""
    def tril(self, diagonal: Any = 0) -> Tensor:
        """Zeroes what lies above a diagonal."""
    def triu(self, diagonal: Any = 0) -> Tensor:
        """Zeroes what lies below a diagonal."""
    def true_divide(self, other: Any) -> Tensor:
        """Returns `input / other`, always as floats."""
    def true_divide_(self, other: Any) -> Tensor:
        """Computes `true_divide`, and writes the result back to this tensor."""
    def trunc(self) -> Tensor:
        """Rounds toward zero."""
    def trunc_(self) -> Tensor:
        """Computes `trunc`, and writes the result back to this tensor."""
    def truncate_div(self, other: Any) -> Tensor:
        """Returns the quotient, rounded toward zero."""
    def truncate_div_(self, other: Any) -> Tensor:
        """Computes `truncate_div`, and writes the result back to this tensor."""
    def truncate_mod(self, other: Any) -> Tensor:
        """Returns the remainder with the dividend's sign."""
    def truncate_mod_(self, other: Any) -> Tensor:
        """Computes `truncate_mod`, and writes the result back to this tensor."""
    def type(self, dtype: Any = None) -> Any:
        """Converts to `dtype`; without one, gives the name of its own."""
    def type_as(self, other: Tensor) -> Tensor:
        """Converts to the dtype of `other`."""
    def unbind(self, axis: _int = 0, num: _int | None = None, **synonyms: Any) -> tuple[Tensor, ...]:
        """Returns the tensor's slices along an axis, without that axis.

        `num` says how many, for a size that is not fixed."""
    def unfold(self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
        """Returns the patches of an image as columns, in the shape (batch, channels * taps, stops)."""
    def uniform(self, from_: Any = 0.0, to: Any = 1.0, generator: Any = None) -> Tensor:
        """Draws uniform numbers in [from_, to), in this tensor's shape and dtype."""
    def uniform_(self, from_: Any = 0, to: Any = 1, *, generator: Any = None) -> Tensor:
        """Fills it with uniform numbers in [from_, to)."""
    def unique(self, sorted: _bool = True, return_inverse: _bool = False, return_counts: _bool = False, dim: _int | None = None, **synonyms: Any) -> Any:
        """Returns the distinct elements, or slices along `dim`, in order; if asked, each one's place among them, and
        counts."""
    def unique_consecutive(self, return_inverse: _bool = False, return_counts: _bool = False, dim: _int | None = None, **synonyms: Any) -> Any:
        """Returns one of each run of equal elements, or of slices along `dim`; if asked, each one's run, and the runs'
        lengths."""
    def unique_with_pad(self, pad_num: Any) -> tuple[Tensor, Tensor]:
        """Returns `unique` of a vector, with `pad_num` after the distinct elements to keep its length."""
    def unsorted_segment_max(self, segment_ids: Any, num_segments: Any) -> Tensor:
        """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
    def unsorted_segment_min(self, segment_ids: Any, num_segments: Any) -> Tensor:
        """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
    def unsorted_segment_prod(self, segment_ids: Any, num_segments: Any) -> Tensor:
        """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
    def unsorted_segment_sum(self, segment_ids: Any, num_segments: Any) -> Tensor:
        """Reduces the slices in each of `num_segments` segments. A slice with a negative id is left out."""
    def unsqueeze(self, axis: Any) -> Tensor:
        """Adds an axis of size 1."""
    def unstack(self, axis: _int = 0, num: _int | None = None, **synonyms: Any) -> tuple[Tensor, ...]:
        """Returns the tensor's slices along an axis, without that axis.

        `num` says how many, for a size that is not fixed."""
    def value(self) -> Tensor:
        """Returns this tensor. A Parameter gives a copy."""
    def var(self, axis: Any = None, ddof: _int = 0, keepdims: _bool = False, *, correction: _int | None = None, keepdim: _bool | None = None, **synonyms: Any) -> Any:
        """Divides by the number of elements less `ddof`. With `keepdim`, that is `correction`, or 1."""
    def view(self, *sizes: Any, shape: Any = None, **synonyms: Any) -> Tensor:
        """Returns the same elements in another shape, of which one size may be -1."""
    def view_as(self, other: Tensor) -> Tensor:
        """Returns the same elements in the shape of `other`."""
    def view_as_complex(self) -> Tensor:
        """Undoes `view_as_real`."""
    def view_as_real(self) -> Tensor:
        """Returns a real tensor with one more axis, for the two parts. It shares no memory with the input."""
    def vsplit(self, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """Applies `tensor_split` along axis 0."""
    def where(self, condition: Any, other: Any) -> Tensor:
        """Returns this tensor where the condition holds, and `other` elsewhere."""
    def xdivy(self, other: Any) -> Tensor:
        """Returns the quotient, or zero where `input` is zero."""
    def xlogy(self, other: Any) -> Tensor:
        """Returns `input * log(other)`, and zero where `input` is zero."""
    def zero_(self) -> Tensor:
        """Fills this tensor with zeros."""
