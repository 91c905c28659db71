"""`mscc.numpy` against NumPy itself: each expression is evaluated with both."""

import numpy as np
import pytest
from support.cases.table import CUBE, INTS, MASK, ROW, TIES, UNIT, X, Y

import mscc as ms
from mscc.functional.subprograms import Interpreted
from mscc.ir.tree import leaves
from mscc.numpy import universal

GAPS = np.where(MASK, np.nan, Y)
GAPS[0], GAPS[:, 0] = 1, 2
DATA = {"x": X, "y": Y, "u": UNIT, "cube": CUBE, "row": ROW, "ints": INTS, "ties": TIES, "mask": MASK, "gaps": GAPS}
ON_INTEGERS = {"bitwise_not", "invert", "bitwise_and", "bitwise_or", "bitwise_xor", "gcd", "lcm"}
# Calls that are the same in both, apart from the prefix `np.`.
CALLS = """
array([[1, 2]], ndmin=3); asarray(x); copy(x); full((2, 4), row); full_like(x, 2, shape=(2,)); zeros(2); ones((1, 2))
zeros_like(x); ones_like(ints); arange(1, 7, 2); linspace(row, 2, 3, False, True, axis=1); linspace(-3, 0, 3, dtype=int)
logspace(0, 2, 3, base=2); geomspace(1, u[0], 3); eye(2, 3, 1); identity(2); tri(3, 2, -1); tril(row); triu(x, 1)
tril_indices(3); triu_indices(2, 1, 3); tril_indices_from(x); triu_indices_from(x, 1); diag(x, -1); diagflat(ties)
diag_indices(2, 3); ix_([0, 1], [2]); meshgrid(row, ints[:2]); meshgrid(row, ints[:2], row, sparse=True)
indices((2, 3)); mgrid[0:2, 1:2:3j]; ogrid[:2, :3]; unravel_index(ties, (2, 3), "F")
ravel_multi_index(ties, (3, 2), "wrap"); bartlett(4); blackman(4); hamming(1); hanning(5); cbrt(x); divmod(ints, 4)
clip(x, None, 0.5); where(ties, ints, 2); where(mask); select([x > 1, mask], [x, y], 5); isclose(x, y, 1)
array_equal(gaps, gaps, True); array_equal(x, row); array_equiv(row, row[None]); unwrap(9 * x, axis=0); isscalar(x)
argwhere(mask); diagonal(cube, 1, 1, 2); diff(x, 2); moveaxis(cube, 0, 2); rot90(x, axes=(1, 0)); squeeze(x[None])
tile(x, reps=2); transpose(cube, (1, 0, 2)); fliplr(x); flipud(x); ravel(x); broadcast_to(row, (2, 4)); reshape(x, -1)
size(x, 1); expand_dims(x, (0, -1)); swapaxes(x, 0, 1); rollaxis(cube, 0, 2); flip(x); roll(x, 1, (0, 1)); roll(x, 5)
repeat(x, [1, 0, 2], 0); broadcast_arrays(x, row); atleast_1d(1); atleast_2d(row, 1); atleast_3d(x); hstack([x, y])
vstack([x, row]); dstack(x); column_stack([row, row]); concatenate([x, row], None); stack([x, y], -1); append(x, y, 0)
array_split(x, 3, 1); split(x, 2, 1); vsplit(x, 3); hsplit(row, 2); dsplit(cube, [1]); take(x, ints, 1, mode="clip")
take_along_axis(x, ties[:1], 1); unique(ints, return_inverse=True); choose(ties, [row, 1], mode="wrap")
isin(ties, [3, 0], invert=True); setdiff1d(ties, [3]); digitize(ties, [3, 1], True)
intersect1d(ties, [0, 3, 9], return_indices=True); searchsorted([1, 3], ties, "right"); digitize(x, [0, 1])
pad(x, (1, 2), constant_values=(3, 4)); pad(x, 5, "reflect"); pad(x, 5, "symmetric"); pad(x, ((4, 0), (1, 1)), "wrap")
pad(x, 2, "edge"); pad(x, 3, "linear_ramp", end_values=(1, 2)); pad(ties, 1, "mean")
pad(x, 1, "maximum", stat_length=2); apply_along_axis(np.diag, 1, cube); apply_over_axes(np.sum, cube, (0, 2))
sum(x, 0, initial=1); mean(ties, 1); max(x); amax(x, 0, initial=0, where=mask); min(x, 1); amin(x); argmax(x, 1)
argmin(x); count_nonzero(ties, 0); all(mask, 0); any(mask); prod(x, 1); ptp(x, 0); var(x, 1, ddof=1); std(x)
average(x.T, 0, u[0], True); nansum(gaps, 0); nanmean(gaps); nanvar(gaps, 1); nanstd(gaps, 0); nanmax(gaps, 1)
nanmin(gaps); cumsum(x); nancumsum(gaps, 1); cumprod(x); gradient(x, 2); ediff1d(x, 1, [2, 3]); cov(x, y, False, True)
corrcoef(x); bincount(ties[0], row); histogram_bin_edges(x, 3); histogram(x, 4, (-1, 1), weights=u, density=True)
histogram(ties, [0, 1, 3]); histogram2d(x[0], y[0], 2); histogramdd(x.T, 2); dot(cube, x.T); dot(2, x)
tensordot(cube, x); inner(cube, x); outer(x, row); kron(x, row); matmul(x, row); cross(x, y, axis=0)
trace(cube, 0, 1, 2); vander(row, 3, True); convolve(row, x[:, 0], "same"); convolve(row, row)
around(x, 1); round(x)
correlate(row[:2], row, "same"); correlate(x[0], row[:3]); interp(3 * x, [-1, 0, 2], [4, 1, 2], right=9)
polyval(row, x); polyadd(row, [1, 2]); polysub([1], row); polymul(row, row); polyder(row, 2); polyint(row, 2, [1, 2])
"""


def calls():
    written = [call.strip() for line in CALLS.strip().splitlines() for call in line.split(";")]
    unary, binary = f"{universal._UNARY} fabs radians degrees", f"{universal._BINARY} mod power"
    for arguments, names in ((("u", "ints"), unary), (("u, row", "ints, ties"), binary)):
        for name in names.split():
            written.append("arccosh(u + 1)" if name == "arccosh" else f"{name}({arguments[name in ON_INTEGERS]})")
    return written


def assert_same(actual, expected):
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert np.shape(got) == np.shape(wanted)
        np.testing.assert_allclose(np.asarray(got, float), np.asarray(wanted, float), rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("call", calls())
def test_a_call_gives_what_numpy_gives(call):
    tensors = {name: ms.Tensor(array) for name, array in DATA.items()}
    expected = eval(f"np.{call}", {"np": np, **DATA})

    def evaluate(tensors):
        return eval(f"np.{call}", {"np": ms.numpy, **tensors})

    assert_same(evaluate(tensors), expected)
    # A lambda from `eval` has no source, and is traced.
    staged = Interpreted(eval(f"lambda {', '.join(DATA)}: np.{call}", {"np": ms.numpy}))
    assert_same(staged(*tensors.values()), expected)


def test_what_numpy_has_moved_or_dropped():
    x, row = ms.Tensor(X), ms.Tensor(ROW)
    assert_same(ms.numpy.norm(x, 1, 0), np.linalg.norm(X, 1, 0))
    assert_same(ms.numpy.multi_dot([x.T, x, row]), X.T @ X @ ROW)
    assert_same(ms.numpy.trapz([1, 2, 4], dx=2), 9)
    assert_same(ms.numpy.in1d(TIES, [1]), TIES.ravel() == 1)
    assert_same(ms.numpy.cross([1, 2], [4, 5]), -3)


def test_python_numbers_become_int32_and_float32_but_yield_to_a_tensor():
    assert ms.numpy.add(1, [2]).dtype is ms.numpy.where(MASK, 1, 2).dtype is ms.numpy.full(2, 1).dtype is ms.int32
    assert ms.numpy.asfarray([1]).dtype is ms.numpy.result_type(ms.int32, 1.5) is ms.float32
    assert ms.numpy.add(ms.Tensor([1], ms.int8), 1).dtype is ms.numpy.promote_types(bool, "int8") is ms.int8
    assert ms.numpy.array(np.arange(2)).dtype is ms.int64
