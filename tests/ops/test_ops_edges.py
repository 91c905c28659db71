"""The further operators at their edges: precision, special values, every dtype, and bad input."""

import math

import numpy as np
import pytest
from support.numerics import assert_close

import mscc as ms
from mscc import Tensor, ops
from mscc.functional.subprograms import Interpreted

INF, NAN = math.inf, math.nan


def wide(values):
    return Tensor(np.array(values, np.float64))


def assert_precise(got, expected):
    assert_close(got, np.asarray(expected), 1e-12, floor=0)


def test_special_functions_keep_the_precision_of_float64():
    points = [-30.3, -1e-9, 1e-300, 0.5, 1, 2, 3.5, 9.999, 10, 1e5, 1e300]
    assert_precise(ops.lgamma(wide(points)), [math.lgamma(x) for x in points])
    harmonic = [math.fsum(1 / k for k in range(1, n)) - np.euler_gamma for n in (1, 5, 1000)]
    assert_precise(ops.digamma(wide([1, 5, 1000])), harmonic)
    assert_precise(ops.zeta(wide([2, 6, 60]), 1), [math.pi**2 / 6, math.pi**6 / 945, 1])
    assert_precise(ops.polygamma(2, wide(1)), -2 * 1.2020569031595942)
    tails = [2.0**-52, 2.0**-20, 0.25]
    assert_precise(ops.erfc(ops.erfinv(1 - wide(tails))), tails)
    assert_precise(ops.erf(ops.erfinv(wide([1e-300, -1e-8, 0.5]))), [1e-300, -1e-8, 0.5])
    far = [1e-200, -1e-5, 3, -1e9, 1e300]
    assert_precise(ops.asinh(wide(far)), np.arcsinh(far))
    assert_precise(ops.acosh(wide([1 + 1e-12, 3, 1e300])), np.arccosh([1 + 1e-12, 3, 1e300]))
    assert_precise(ops.hypot(wide([3e300, 3e-300]), wide([4e300, 4e-300])), [5e300, 5e-300])


@pytest.mark.parametrize(
    ("function", "points", "expected"),
    [
        (ops.lgamma, [0, -2, INF, -INF, NAN], [INF, INF, INF, INF, NAN]),
        (ops.digamma, [0, -2, INF, NAN], [-INF, NAN, INF, NAN]),
        (ops.erfinv, [1, -1, 2, NAN], [INF, -INF, NAN, NAN]),
        (ops.asinh, [INF, -INF, NAN], [INF, -INF, NAN]),
        (ops.acosh, [1, 0.5, -1e30, INF], [0, NAN, NAN, INF]),
        (ops.bessel_i1, [0, -INF, NAN], [0, -INF, NAN]),
        (lambda x: ops.logcumsumexp(x, 0), [-INF, -INF, 0, INF, 1], [-INF, -INF, 0, INF, INF]),
        (lambda x: ops.cumprod(x, 0), [0, 1e30, 1e30], [0, 0, 0]),
        (lambda x: ops.quantile(x, Tensor([0, 0.5, 0.75])), [1, 2, INF], [1, 2, INF]),
        (lambda x: ops.unsorted_segment_min(x, Tensor([0, 0, 1]), 2), [NAN, 1, INF], [NAN, INF]),
    ],
)
def test_special_values(function, points, expected):
    np.testing.assert_array_equal(function(Tensor(points, ms.float32)).asnumpy(), expected)


@pytest.mark.parametrize(
    ("function", "point", "slope"),
    [
        (ops.asinh, 0, 1),
        (ops.erfinv, 0, math.sqrt(math.pi) / 2),
        (ops.lgamma, 1, -np.euler_gamma),
        (ops.sinc, 0, 0),
        (ops.bessel_i1, 0, 0.5),
        (lambda x: ops.hypot(x, x), 0, 0),
        (lambda x: ops.xlogy(x, 2.0), 0, math.log(2)),
        (lambda x: ops.logaddexp(x, 0.0), 0, 0.5),
        (lambda x: ops.logaddexp(x, -INF), 0, 1),
    ],
)
def test_slopes_where_a_formula_changes(function, point, slope):
    assert_precise(ms.grad(function)(wide(point)), slope)


@pytest.mark.parametrize("dtype", [each for each in ms.dtype.all_types if not each.is_complex], ids=str)
def test_operators_that_move_or_compare_elements_take_every_real_dtype(dtype):
    x = Tensor([[1, 0, 1], [0, 1, 1]], dtype)
    results = [
        (ops.cummin(x, 1)[0], [[1, 0, 0], [0, 0, 0]]),
        (ops.median(x)[0], [1, 1]),
        (x.unique(dim=0), [[0, 1, 1], [1, 0, 1]]),
        (ops.diag_embed(x.diagonal(1)), [[0, 0], [0, 1]]),
        (ops.unsorted_segment_max(x, Tensor([0, 0]), 1), [[1, 1, 1]]),
        (x.masked_scatter(x == 0, x)[1], [0, 1, 1]),
        (ops.fmin(x[0], x[1]), [0, 0, 1]),
        (x.amax(1, initial=0, where=Tensor([False, True, False])), [0, 1]),
        (ops.nan_to_num(x[0]), [1, 0, 1]),
        (ops.matrix_diag_part(x, (0, 1)), [[0, 1], [1, 1]]),
    ]
    assert [(got.dtype, got.tolist()) for got, _ in results] == [(dtype, expected) for _, expected in results]
    assert ops.searchsorted(x[1], x[0]).tolist() == [1, 0, 1]


def test_empty_tensors_give_empty_results():
    x = ops.zeros((2, 0))
    assert ops.cumprod(x, 1).shape == ops.cummax(x, 1)[1].shape == ops.cumprod(x, 0).shape == (2, 0)
    assert x.unique().shape == ops.bincount(x.int().ravel()).shape == ops.unique_consecutive(x).shape == (0,)
    assert ops.searchsorted(x[0], Tensor([1.0])).tolist() == [0]


def test_a_scatter_learns_the_length_of_its_tuples_from_its_updates():
    arguments = ops.zeros((2, 2)), Tensor([[1]]), ops.ones((1, 2))
    open_sizes = [Tensor(shape=[None, None], dtype=x.dtype) for x in arguments]
    scatter = Interpreted(lambda *each: ops.tensor_scatter_add(*each), open_sizes)
    assert scatter(*arguments).tolist() == [[0, 0], [1, 1]]
    with pytest.raises(ValueError, match="must have size 1"):
        scatter(arguments[0], Tensor([[1, 1]]), arguments[2])


def test_a_write_to_a_diagonal_reaches_its_matrix():
    x = ops.zeros((2, 3))
    x.diagonal(1).add_(Tensor([1.0, 2.0]))
    assert x.tolist() == [[0, 1, 0], [0, 0, 2]]


def test_a_scatter_in_place_gives_a_result_that_later_writes_leave_alone():
    weight = ms.Parameter([1.0, 2.0])
    results = [ops.scatter_mul(weight, Tensor([0]), Tensor([3.0])) for _ in range(2)]
    assert [each.tolist() for each in (*results, weight)] == [[3, 2], [9, 2], [9, 2]]


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "needs `initial`", lambda x: x.amax(where=x > 0)),
        (ValueError, "fewer elements", lambda x: x.masked_scatter(x > 0, x[0])),
        (ValueError, "between 0 and 1", lambda x: x.quantile(1.5)),
        (ValueError, "counts from 1", lambda x: x.kthvalue(0)),
        (ValueError, "no order statistics", lambda x: x[:, :0].median()),
        (ValueError, "no negative", lambda x: ops.bincount(-x.int().ravel())),
        (ValueError, "repeat", lambda x: x.diagonal(0, 1, -1)),
        (ValueError, "do not fit", lambda x: ops.searchsorted(x, x[:1])),
        (ValueError, "do not fit", lambda x: ops.unsorted_segment_sum(x, Tensor([0]), 1)),
        (ValueError, "maxlen", lambda x: ops.range(0, 5, 1, 4)),
        (ValueError, "lower end first", lambda x: x.histc(2, 3, 1)),
        (ValueError, "does not have 3 slices", lambda x: ops.Unstack(0, 3)(x)),
        (IndexError, "out of range", lambda x: x.index_fill(0, Tensor([2]), 1)),
        (IndexError, "out of range", lambda x: x.kthvalue(4)),
        (IndexError, "out of range", lambda x: x.reverse_sequence(Tensor([4, 1]), 1)),
        (TypeError, "only integers", lambda x: ops.gcd(x, x)),
    ],
)
def test_bad_input_is_refused(error, message, call):
    with pytest.raises(error, match=message):
        call(Tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))
