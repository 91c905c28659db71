"""NumPy code compiles with sizes that are known only at run time, or is refused with its cause."""

import array
import functools
import math
import operator
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.numpy_checks import assert_same_as_numpy, check_against_numpy, stage_with_open_sizes

import mscc as ms
from mscc import Tensor, ops
from mscc import primitives as p
from mscc.functional.subprograms import Interpreted

X = np.sin(np.arange(41.0))
A, B = np.array([5, 1, 3, 1, 8]), np.array([3, 9, 5])


def check_with_open_sizes(function, *cases):
    run = stage_with_open_sizes(function, *cases[0])
    for arrays in cases:
        expected = function(*arrays)
        expected = expected if isinstance(expected, tuple | list) else [expected]
        assert_same_as_numpy(run(*arrays), [np.asarray(each) for each in expected])


def test_an_array_can_be_unpacked_before_any_other_use_of_numpy(tmp_path):
    (file := tmp_path / "product.py").write_text("import numpy as np\ndef f(p):\n    a, b = p\n    return a * b\n")
    command = [sys.executable, "-m", "mscc", "inspect", file, "--entry", "f(f64[2])", "--stage", "ir"]

    assert "multiply" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (np.array_equal(a, b), np.array_equal(a, [3, 9, 5])),
        lambda a, b: (np.array_equiv(a, b), np.array_equiv(np.stack([a, a]), b)),
        lambda a, b: (np.setdiff1d(a, b), np.union1d(a, b), np.intersect1d(a, b), np.setxor1d(a, b)),
        lambda a, b: (np.setdiff1d(a, [1, 3], assume_unique=True), np.union1d(a, b / 2), np.setdiff1d(a, [])),
        lambda a, b: np.intersect1d(a, b, return_indices=True),
        lambda a, b: np.unique(a, return_index=True, return_counts=True),
        lambda a, b: (*np.array_split(a, 3), np.polyval(a, b), np.pad(a, (len(b), 1))),
        lambda a, b: ((len(a), len(b)) != (3, 3), a.shape == b.shape, [len(a), 1] < [len(b), 2], (len(a),) >= (3, 0)),
        lambda a, b: ((len(a), 3) in [(5, 3), (1, len(b))], ((len(a), 0), "x") <= ((len(b), 0), "y")),
        lambda a, b: ((3, 4) in [(x, x + 1) for x in a], 9 not in [x for x in b]),  # noqa: C416
    ],
)
def test_two_vectors_of_any_lengths(function):
    check_with_open_sizes(function, (A, B), (B, A), (B, B), (B[:1], B[:1].repeat(2)), (A[:0], B[:1]))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (np.correlate(a, b, "same"), np.pad(a, len(b), "edge"), np.pad(a, b[0], "wrap")),
        lambda a, b: (*np.histogram(a, len(b)), np.dstack([a * x for x in b]), a[:1].squeeze(0)),
        lambda a, b: sliding_window_view(np.outer(a, b), (2, len(b) - 1)).sum(axis=(-2, -1)),
        lambda a, b: (np.roll(a, len(b)), np.tile(a, len(b)), np.repeat(a, len(b)), np.vander(a, 3), np.kron(a, b)),
    ],
)
def test_a_length_serves_as_an_option(function):
    check_with_open_sizes(function, (A, B), (B[:2], A[:4]))


def sieve(x):
    is_prime = np.arange(len(x)) > 1
    for i in range(2, len(x)):
        if is_prime[i]:
            is_prime[i * i :: i] = False
    return np.flatnonzero(is_prime)


@pytest.mark.parametrize(
    "function",
    [
        sieve,
        lambda x: (np.nanargmax(np.where(x > 0.5, np.nan, x)), np.nanargmin(np.outer(x, x[:3]), axis=0)),
        lambda x: (x[:: len(x) // 3], x[-2 : 1 : -len(x) // 4], x[:: 1 - len(x)], np.outer(x, x)[1:, 99 :: len(x)]),
        lambda x: (np.lexsort((x, x.round())), np.ediff1d(x, to_begin=1), np.ediff1d(x, [1, 2])),
        lambda x: (np.add.reduceat(x, [0, 4, 2, 5]), np.maximum.reduceat(np.outer(x, x), np.flatnonzero(x > 0), 1)),
        lambda x: np.nanmedian(np.where(np.outer(x, x) > 0.5, np.nan, x), axis=1),
        lambda x: np.nanpercentile(np.where(np.outer(x, x) > 0.5, np.nan, x), [10, 75], axis=1, keepdims=True),
        lambda x: (np.nanmedian(np.where(x > 0.5, np.nan, x)), np.nanquantile(np.where(x > 0.5, np.nan, x), 0.3)),
    ],
)
def test_one_vector_of_any_length(function):
    check_with_open_sizes(function, (X,), (X[:6],))


def test_a_window_longer_than_the_array_is_an_error():
    with pytest.raises(ValueError, match="window shape cannot be larger"):
        stage_with_open_sizes(lambda x: sliding_window_view(x, 3), X)(X[:2])


def frames(x):
    return np.array([x[i : i + 16] for i in range(0, len(x) - 15, 8)])


def hops(x):
    start, rows = 0, []
    while start + 4 <= len(x):
        rows.append(x[start : start + 4])
        start += 3
    return np.stack(rows)


def patches(x):
    image = np.outer(x, x[:9])
    height, width = image.shape
    return np.array([image[i : i + 3, j : j + 2] for i in range(0, height - 2, 7) for j in range(width - 1)])


def around_peaks(x):
    return np.array([x[at - 2 : at + 3] for at in np.flatnonzero(x[2:-2] > 0.9) + 2])


@pytest.mark.parametrize("function", [frames, hops, patches, around_peaks])
def test_rows_whose_sizes_are_equal_only_at_run_time_are_stacked(function):
    check_with_open_sizes(function, (X,), (X[:16],))


def test_tensors_whose_sizes_are_equal_only_at_run_time_are_stacked():
    def total(x, count):
        return ops.stack([x[i : i + 4] for i in range(count)]).sum()

    slope = Interpreted(ms.grad(total))(Tensor(X[:7]), Tensor(3))

    assert slope.tolist() == [1, 2, 3, 3, 2, 1, 0]


def test_ragged_rows_are_an_error_at_run_time():
    run = stage_with_open_sizes(lambda x: np.array([x[i : i + 8] for i in range(0, len(x), 8)]), X)

    assert run(X[:40])[0].shape == (5, 8)
    with pytest.raises(ValueError, match=r"must have one shape, but have \[8\] and \[1\]"):
        run(X)


def triangular(a, b):
    x = b * 0
    for _ in range(500):
        for i in range(len(x)):
            x[i] = b[i] - (a[i, :i] * x[:i]).sum()
    return x


def masked(a, b):
    for step in range(500):
        b = b + b[b > 0].sum() * 1e-3 + a[0, step:].sum()
    return b


def collecting(a, b):
    for _ in range(500):
        sums = [b[0]]
        for i in range(1, len(b)):
            sums.append(sums[-1] * a[0, 0] + b[i])
        b = b + sums[-1] * 1e-3
    return b


@pytest.mark.parametrize("as_arrays", [True, False])
@pytest.mark.parametrize("function", [triangular, masked, collecting])
def test_a_long_loop_is_rolled_around_run_time_sizes(function, as_arrays):
    arrays = X[:4].reshape(2, 2), X[4:6]
    run = stage_with_open_sizes(function, *arrays, as_arrays=as_arrays)

    # The first iteration may be staged ahead of the loop, with its own inner loop.
    assert sum(op.operator is p.loop for op in run.entry.function.body.ops) in (1, 2)
    assert_same_as_numpy(run(*arrays), [function(*arrays)])


def test_a_short_loop_keeps_a_size_of_one_that_broadcasts_in_its_inner_loop():
    def spread(x):
        for i in range(12):
            for j in range(i % 2):
                x = x + x[: j + 1]
        return x

    check_against_numpy(spread, X[:3])


def test_tuples_of_tensors_are_compared_item_by_item():
    def compare(x, y):
        return (x, y) == (x, x), bool((x, 1) < (y, 0)), [x, y] != [y, x], (x, y) in [(1, 2), (2, 2)]

    staged = Interpreted(compare)
    for x, y in [(1, 2), (2, 2), (2, 1)]:
        assert staged(Tensor(x), Tensor(y)) == compare(x, y)


def lengthened(x):
    seen = ()
    for item in x:
        seen = (*seen, item)
    return seen[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.i0(x), "mscc lacks `np.i0`"),
        (lambda x: np.linalg.eig(np.outer(x, x)), "mscc lacks `np.linalg.eig`"),
        (lambda x: np.gradient(x, edge_order=2), "lacks the keyword `edge_order` of `np.gradient`"),
        (lambda x: np.pad(x, 1, "median"), "lacks `np.pad` with the option 'median'"),
        (lambda x: x.tolist(), "`.tolist` needs fixed sizes"),
        (lambda x: np.round(x[0], len(x)), "`np.round` needs a constant"),
        (lambda x: np.concatenate([x[:i] for i in range(len(x))]), "this list grows in a run-time loop"),
        (lengthened, r"`seen` takes too many different forms \(a tuple of 0, a tuple of 1"),
    ],
)
def test_a_refusal_says_its_cause(function, message):
    with pytest.raises(NotImplementedError, match=message) as caught:
        stage_with_open_sizes(function, X)
    assert "tensor operations" not in str(caught.value)


def filled(x):
    y = np.zeros(3)
    y.fill(x[0] * x[1])
    return (x * Tensor(y)).sum()


def test_an_eager_gradient_passes_through_fill():
    assert ms.grad(filled)(Tensor(np.array([1.0, 2, 3]))).tolist() == [14, 8, 2]


@pytest.mark.parametrize("collect", [lambda x: np.fromiter(x, float), lambda x, f=np.fromiter: f(iter(x), float)])
def test_an_eager_gradient_through_fromiter_is_refused(collect):
    with pytest.raises(NotImplementedError, match="no gradient passes through NumPy's `fromiter`"):
        ms.grad(lambda x: Tensor(collect(x)).sum())(Tensor(X[:3]))


class Filler:
    def __init__(self, array):
        self.put_everywhere = functools.partial(array.fill)


INDIRECT = [
    lambda y, t: functools.partial(y.fill, t)(),
    lambda y, t: np.copyto(y, t),
    lambda y, t: np.copyto(y, np.full(3, t, float)),
    lambda y, t: operator.methodcaller("fill", t)(y),
    lambda y, t: getattr(y, "fi" + "ll")(t),
    lambda y, t: list(map(Filler(y).put_everywhere, [t])),
    lambda y, t: [Filler(y).put_everywhere][0](t * float(1)),
    lambda y, t: [functools.partial(operator.setitem, y, at)(t) for at in range(3)],
]


@pytest.mark.parametrize("fill", INDIRECT)
def test_an_eager_gradient_is_not_lost_however_numpy_is_reached(fill):
    def loss(x):
        fill(y := np.zeros(3), x[0] * x[1])
        return (x * Tensor(y)).sum()

    x = Tensor(np.array([1.0, 2, 3]))
    with pytest.raises(NotImplementedError, match="no gradient passes through"):
        ms.vjp(loss, x)[1](Tensor(np.float64(1)))
    assert ms.grad(loss)(x).tolist() == [14, 8, 2]


def test_a_conversion_that_is_asked_for_stops_an_eager_gradient():
    log, settings = [], SimpleNamespace(convert=functools.partial(float))

    def loss(x):
        log.extend(map(float, x))
        log.append(("%.1f" % x[0], max(x, key=float).item(), settings.convert(x[0]), array.array("d", [x[1]])[0]))  # noqa: UP031
        first, _ = map(float, x)
        numbers = map(float, x)
        for each in numbers:
            log.append(each * first)
        return (x * math.sqrt(x[1]) * float(x[np.argmax([0, 1])])).sum()

    assert ms.grad(loss)(Tensor(np.array([1.0, 4]))).tolist() == [8, 8]
    assert log == [1, 4, ("1.0", 4, 1, 4), 1, 4]


def test_float_still_stops_a_gradient_on_its_way_into_fill():
    def stopped(x):
        y = np.zeros(3)
        y.fill(float(x[1]))
        return (x * Tensor(y)).sum()

    assert ms.grad(stopped)(Tensor(np.array([1.0, 2, 3]))).tolist() == [2, 2, 2]
