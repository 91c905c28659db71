"""Each kernel family, at sizes on both sides of its schedule's choices, against NumPy."""

import numpy as np
import pytest
from support.cuda_checks import assert_close, cuda_of, integers, normal, open_sizes, tensors

import mscc as ms
from mscc import ops

pytestmark = pytest.mark.usefixtures("gpu")


def on_each(function, *groups):
    """Compiles one program for all the groups of arguments, and returns a result for each."""
    return ms.jit(lambda groups: [function(*group) for group in groups])([tensors(*group) for group in groups])


def test_elementwise_work_is_right_with_wide_loads_tails_and_views():
    def mix(x, bias):
        return ops.relu(x * 2 + bias), x[:, 1:] - x[:, :-1], x.T * 3, x.reshape(-1)[3:] > 0, x.astype(ms.float16) * 2

    groups = [(normal(rows, cols), normal(cols)) for rows, cols in [(3, 5), (130, 132), (131, 127)]]
    for (x, bias), got in zip(groups, on_each(mix, *groups), strict=True):
        halves = x.astype(np.float16) * 2
        assert_close(got, [np.maximum(x * 2 + bias, 0), np.diff(x), x.T * 3, x.ravel()[3:] > 0, halves], tolerance=0)
    assert "load<4>" in cuda_of(mix, *tensors(*groups[1]))


def test_a_grid_strides_over_a_tensor_that_is_larger_than_it():
    x = integers(100, 8192 * 256 + 77, dtype=np.int8)
    assert_close(ms.jit(lambda x: x[::-1] + 1)(ms.Tensor(x)), x[::-1] + 1, tolerance=0)


def reductions(library, x):
    peak = x.max(axis=1, keepdims=True)
    powers = library.exp(x - peak)
    return powers / powers.sum(axis=1, keepdims=True), peak, x.sum(axis=0), x.min(axis=0), (x * x).sum(), (x > 3).any()


def test_rows_columns_and_totals_are_right_for_every_size_of_team():
    groups = [[normal(*shape)] for shape in [(700, 3), (9, 20), (600, 100), (5, 1030), (2, 16384), (3000, 8)]]
    for (x,), got in zip(groups, on_each(lambda x: reductions(ops, x), *groups), strict=True):
        assert_close(got, reductions(np, x.astype(float)))


def test_sizes_may_be_given_at_run_time_and_may_be_zero():
    def several(x, w):
        return x.sum(axis=1) + 1, x.sum(axis=0), (x * 2).sum(), ops.tanh(x), x @ w, ops.cumsum(x, 1)

    compiled = ms.jit(several, open_sizes(normal(1, 1), normal(1, 1)))
    for rows, cols in [(37, 45), (300, 70), (1, 1), (0, 4), (4, 0), (37, 45)]:
        x, w = normal(rows, cols), normal(cols, 19)
        assert_close(compiled(*tensors(x, w)), [x.sum(1) + 1, x.sum(0), (x * 2).sum(), np.tanh(x), x @ w, x.cumsum(1)])


def test_a_long_sum_keeps_its_precision_and_its_bits():
    x = np.full(1 << 20, 0.1, np.float32)
    sums = ms.jit(lambda x: (x.sum(), x.reshape(2, -1).sum(axis=1), x.reshape(-1, 2).sum(axis=0)))
    exact = x.astype(float).sum()
    assert_close(sums(ms.Tensor(x)), [exact, np.full(2, exact / 2), np.full(2, exact / 2)], tolerance=2e-6)
    noise = ms.Tensor(normal(1 << 20))
    assert_close(sums(noise), sums(noise), tolerance=0)


def test_scatters_keep_the_order_of_their_updates():
    def scatter(table, index, updates):
        stored = table.copy()
        stored[index] = updates
        return stored, ops.tensor_scatter_add(table, index[:, None], updates), table[index]

    groups = [(normal(20, *rest), integers(20, n), normal(n, *rest)) for n, rest in [(9, (5,)), (700, (3,)), (300, ())]]
    for (table, index, updates), got in zip(groups, on_each(scatter, *groups), strict=True):
        stored, added = table.copy(), table.copy()
        stored[index] = updates
        np.add.at(added, index, updates)
        assert_close(got, [stored, added, table[index]], tolerance=0)


def test_scans_sorts_and_masks_are_right_across_segments_and_runs():
    def routines(x):
        return ops.cumsum(x, -1), ops.sort(x)[1], x[x > 5]

    groups = [[integers(9, *shape, dtype=dtype)] for shape, dtype in [((7, 33), "f"), ((2, 300), "l"), ((5000,), "d")]]
    groups[0][0][2, 5:9] = np.nan
    for (x,), got in zip(groups, on_each(routines, *groups), strict=True):
        assert_close(got, [x.cumsum(-1), x.argsort(-1, kind="stable"), x[x > 5]], tolerance=0)


def test_the_first_bad_index_is_reported_and_no_weight_changes():
    table = ms.Parameter(normal(6, 2))

    @ms.jit
    def step(index):
        ops.assign(table, table + 1)
        return table[index].sum()

    index = integers(6, 900)
    index[[300, 800]] = -7, 6
    with pytest.raises(IndexError, match=r"index -7 is out of range for an axis of size 6[\s\S]*table\[index\]"):
        step(ms.Tensor(index))
    assert_close(table, normal(6, 2), tolerance=0)


def test_every_elementwise_primitive_has_the_interpreters_edge_cases():
    floats = np.array([0, -0.0, 1, -1, 0.5, 2.5, -2.5, 0.1, 3e9, -3e9, 1e-40, 65520, np.inf, -np.inf, np.nan])
    wholes = np.array([0, 1, -1, 2, -3, 7, 8, 31, 32, 64, 127, -128, 2**31 - 1, -(2**31), -(2**63)])
    unary = "abs neg sign floor ceil trunc round sqrt exp expm1 log log1p tanh sigmoid erf erfc sin atan".split()
    unary += "asinh acosh atanh exp2 log2 log10 erfinv".split()
    either = "add mul maximum minimum floor_div remainder fmod pow less equal".split()
    bits = "bitwise_and bitwise_xor bitwise_left_shift bitwise_right_shift truncate_div".split()

    def everything(a, b):
        is_float = a.dtype in (ms.float16, ms.float32, ms.float64)
        results = [getattr(ops, name)(a, b) for name in either + ([] if is_float else bits)]
        results += [getattr(ops, name)(a) for name in (unary if is_float else unary[:3])]
        casts = (ms.int8, ms.uint32, ms.int64, ms.bool_, ms.float16, ms.bfloat16)
        return results + [a.astype(dtype).astype(ms.float64) for dtype in casts]

    with np.errstate(over="ignore"):
        columns = [floats.astype(dtype) for dtype in "efd"] + [wholes.astype(dtype) for dtype in "bBiL"]
    groups = [(np.repeat(x, x.size), np.tile(x, x.size)) for x in columns]
    for group, results in zip(groups, on_each(everything, *groups), strict=True):
        for number, (got, wanted) in enumerate(zip(results, everything(*tensors(*group)), strict=True)):
            got, wanted = got.asnumpy(), wanted.asnumpy()
            limits = np.finfo(got.dtype) if got.dtype.kind == "f" else None
            tolerance = {"rtol": 8 * limits.eps, "atol": limits.tiny} if limits else {"rtol": 0}
            np.testing.assert_allclose(got, wanted, **tolerance, err_msg=f"{group[0].dtype}, result {number}")


def test_a_sum_of_matmuls_that_leaves_its_loop_is_right():
    def total_of(xs, steps):
        total = ops.zeros((40, 40))
        for t in range(steps):
            total = total + xs[t].T @ xs[t]
        return total

    xs = integers(3, 5, 3, 40, dtype=np.float32)
    assert_close(ms.jit(total_of)(ms.Tensor(xs), ms.Tensor(5)), np.einsum("tij,tik->jk", xs, xs), tolerance=0)


def test_derived_weights_survive_a_failed_first_call_and_follow_each_change(gpu):
    variance = ms.Parameter(ms.Tensor(np.full(40, 4, np.float32)))
    grow = ms.jit(lambda: ops.assign(variance, variance * 4).shape)

    @ms.jit
    def normalized(x, limit):
        scale = 1 / ops.sqrt(variance)
        assert limit > 0
        return x * scale

    x = ms.Tensor(np.ones((3, 40), np.float32))
    with pytest.raises(AssertionError):
        normalized(x, ms.Tensor(0))
    changes = [
        lambda: None,
        grow,
        grow,
        lambda: variance.set_data(variance * 4),
        lambda: variance.asnumpy().__imul__(4),
    ]
    for count, change in enumerate(changes, 1):
        change()
        np.testing.assert_array_equal(normalized(x, ms.Tensor(1)).asnumpy(), np.full((3, 40), 0.5**count))
