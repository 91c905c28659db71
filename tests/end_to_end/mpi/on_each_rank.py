"""Every rank knows every rank's data, so NumPy gives each the answer to expect. `test_collectives.py` starts this."""

import sys

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.communication import get_group_size, get_rank, init
from mindspore.parallel._utils import _get_device_num, _get_gradients_mean, _get_parallel_mode
from numpy.testing import assert_allclose, assert_array_equal

ms.set_context(device_target=sys.argv[1])
ms.set_seed(1)
dropout_before_init = ms.jit(lambda x: ops.dropout(x))
lone_mask = dropout_before_init(ops.ones((64, 2)))
init()
rank, ranks = get_rank(), get_group_size()
rng = np.random.default_rng(0)
LAST = ranks - 1
REDUCTIONS = {ops.ReduceOp.SUM: np.sum, ops.ReduceOp.MAX: np.max, ops.ReduceOp.MIN: np.min, ops.ReduceOp.PROD: np.prod}


def both_ways(function):
    return function, ms.jit(function)


def collectives(x):
    reduced = [each(op)(x) for op in REDUCTIONS for each in (ops.AllReduce, ops.ReduceScatter)]
    return (*reduced, ops.AllGather()(x), ops.Broadcast(LAST)((x,))[0])


def expected_on(own, xs):
    reduced = (reduce(xs, axis=0) for reduce in REDUCTIONS.values())
    return (*(y for whole in reduced for y in (whole, np.split(whole, ranks)[own])), np.concatenate(xs), xs[LAST])


def check_values_gradients_and_batches():
    xs = rng.standard_normal((ranks, 2 * ranks, 3))
    xs[0, 0, 0] = 0  # The product's slope must not divide by it.
    batch, direction = rng.standard_normal((ranks, 4, 2 * ranks, 3)), rng.standard_normal(xs.shape)

    def score(results, own, sin):
        return sum(sin(y * (1 + own + place)).sum() for place, y in enumerate(results))

    def everything(x, tangent, examples):
        slope = ms.grad(lambda x: score(collectives(x), rank, ops.sin))(x)
        return collectives(x), slope, ms.jvp(collectives, x, tangent)[1], ms.vmap(collectives)(examples)

    def change(function, along, step=1e-6):
        return (function(xs + step * along) - function(xs - step * along)) / (2 * step)

    def total_score(xs):
        return sum(score(expected_on(own, xs), own, np.sin) for own in range(ranks))

    units = np.eye(xs.size).reshape(ranks, -1, *xs.shape)[rank]
    for function in both_ways(everything):
        results, slope, tangents, batched = function(*(ms.Tensor(x[rank]) for x in (xs, direction, batch)))
        assert_allclose(slope.asnumpy().ravel(), [change(total_score, unit) for unit in units], atol=1e-5)
        for place, expected in enumerate(expected_on(rank, xs)):
            assert_allclose(results[place].asnumpy(), expected, atol=1e-12)
            moved = change(lambda xs, place=place: expected_on(rank, xs)[place], direction)
            assert_allclose(tangents[place].asnumpy(), moved, atol=1e-6)
            assert_allclose(batched[place].asnumpy()[2], expected_on(rank, batch[:, 2])[place], atol=1e-12)


def check_dtypes_and_odd_sizes():
    dtypes = ("int8", "uint16", "int32", "int64", "float16", "float32")
    cases = [rng.integers(0, 100, (ranks, 5)).astype(dtype) for dtype in dtypes]
    cases += [np.ones((ranks, 0, 3), "float32"), np.arange(ranks), rng.integers(9, size=(ranks, 300_000)).astype("f")]
    flags, with_nan = np.arange(ranks)[:, None] == [0, 9], np.where(np.arange(ranks) == 0, np.nan, 1.0)

    def function(xs, flag, number):
        many = [ops.AllReduce()(number * 0 + extra) for extra in range(40)]  # More than can be in flight.
        largest = ops.AllReduce(ops.ReduceOp.MAX)
        return [ops.AllReduce()(x) for x in xs], ops.AllGather()(flag), largest(number), many[-1]

    for each in both_ways(function):
        totals, gathered, largest, _ = each(
            [ms.Tensor(x[rank]) for x in cases], ms.Tensor(flags[rank]), ms.Tensor(with_nan[rank])
        )
        for total, xs in zip(totals, cases, strict=True):
            assert_array_equal(total.asnumpy(), xs.sum(0, dtype=xs.dtype), strict=True)
        assert_array_equal(gathered.asnumpy(), flags.ravel(), strict=True)
        assert np.isnan(largest.asnumpy())


def check_narrow_integers_in_long_vectors():
    """Open MPI adds these with vector instructions that saturate."""
    cases = [np.resize([5, -3, -100], (256 * ranks, ranks)).T.astype(dtype) for dtype in ("int8", "int16")]
    for dtype in map(np.iinfo, ("int8", "uint8", "int16", "uint16")):
        cases.append(rng.integers(dtype.min, dtype.max, (ranks, 256 * ranks), dtype.dtype))

    for sums in both_ways(lambda xs: [(ops.AllReduce()(x), ops.ReduceScatter()(x)) for x in xs]):
        for (whole, part), xs in zip(sums([ms.Tensor(x[rank]) for x in cases]), cases, strict=True):
            expected = xs.sum(0, dtype=xs.dtype)
            assert_array_equal(whole.asnumpy(), expected, strict=True)
            assert_array_equal(part.asnumpy(), np.split(expected, ranks)[rank], strict=True)


def check_control_flow_and_run_time_sizes():
    @ms.jit(input_signature=ms.Tensor(shape=[None], dtype=ms.float64))
    def halve_until_small(x):
        unused = ops.AllReduce()(x)
        trips = 0
        while ops.AllReduce()(x.sum()) > 1:
            x, trips = x / 2, trips + 1
        return trips, ops.AllGather()(x), unused if rank == 0 else x

    for size in (1, 7):
        xs = np.arange(1.0, 1 + ranks * size)
        trips, gathered, _ = halve_until_small(ms.Tensor(np.split(xs, ranks)[rank]))
        assert trips == np.ceil(np.log2(xs.sum()))
        assert_array_equal(gathered.asnumpy(), xs / 2**trips)


def check_that_constants_are_not_folded_and_recomputed_blocks_communicate():
    def block(x):
        return ops.sin(ops.AllReduce()(x * x))

    @ms.jit
    def function(x):
        count = 0
        while count < ops.AllReduce()(ms.Tensor(rank)):
            count += 1
        return count, ms.grad(lambda x: ms.recompute(block, x).sum())(x)

    count, slope = function(ms.Tensor(np.full(2, rank + 1.0)))
    assert count == sum(range(ranks))
    assert_allclose(slope.asnumpy(), ranks * np.cos(np.sum(np.arange(1, ranks + 1) ** 2)) * 2 * (rank + 1))


def check_batch_norm_over_shares_of_different_sizes():
    x, weights = rng.standard_normal((2, 2 * ranks + 1, 3, 4), np.float32)

    def slope_and_variance(norm, rows):
        slope = ms.grad(lambda x: (norm(x) * ms.Tensor(weights[rows])).sum())
        slopes = [function(ms.Tensor(x[rows])).asnumpy() for function in both_ways(slope)]
        return slopes[-1], norm.moving_variance.asnumpy()

    slope, variance = slope_and_variance(nn.SyncBatchNorm(3).set_train(), slice(rank, None, ranks))
    whole_slope, whole_variance = slope_and_variance(nn.BatchNorm1d(3).set_train(), slice(None))
    assert_allclose(slope, whole_slope[rank::ranks], atol=1e-5)
    assert_allclose(variance, whole_variance, atol=1e-5)


def check_training():
    def trained(x, y, seed):
        ms.set_seed(seed)
        net = nn.SequentialCell(nn.Dense(7, 520), nn.Tanh(), nn.Dense(520, 520), nn.Tanh(), nn.Dense(520, 2))
        step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Momentum(net.trainable_params(), 0.01, 0.9))
        eager, compiled = both_ways(lambda x, y: step(x, y))
        for function in (eager, compiled, compiled) if step.reducer_flag else [eager] * 3:
            function(ms.Tensor(x), ms.Tensor(y))
        return np.concatenate([weight.asnumpy().ravel() for weight in net.trainable_params()])

    x, y = (rng.standard_normal((4 * ranks, width), np.float32) for width in (7, 2))
    alone = trained(x, y, seed=0)
    ms.set_auto_parallel_context(
        parallel_mode=ms.ParallelMode.DATA_PARALLEL, gradients_mean=True, parameter_broadcast=True
    )
    together = trained(x[rank::ranks], y[rank::ranks], seed=rank)
    assert_allclose(together, alone, atol=1e-6)
    assert_array_equal(ops.Broadcast(0)((ms.Tensor(together),))[0].asnumpy(), together)


def check_that_dropout_differs_among_ranks_and_other_draws_do_not():
    def on_all_ranks(x):
        return len({row.tobytes() for row in ops.AllGather()(x.reshape(1, -1)).asnumpy()})

    def masked_if_positive(x):
        return ops.dropout(x) if x.sum() > 0 else x

    def noise(x):
        masks = [ops.dropout(x), ops.dropout(x, seed=5), ops.Dropout(0.5)(x)[0], ops.dropout1d(x), ops.rrelu(-x)]
        slope = ms.grad(lambda x: ms.recompute(ops.dropout, x).sum())(x)
        return [*masks, slope, ms.vmap(masked_if_positive)(x), dropout_before_init(x)]

    found = []
    for function in both_ways(noise):
        ms.set_seed(1)
        masks = [*function(ops.ones((64, 2))), dropout_before_init(ops.ones((64, 2)))]
        assert list(map(on_all_ranks, masks)) == [ranks] * len(masks)
        assert list(map(on_all_ranks, (nn.Dense(3, 3).weight, ops.randn(9), ops.randperm(50)))) == [1, 1, 1]
        found.append([mask.asnumpy() for mask in masks])
    assert_allclose(*found, rtol=1e-6)
    assert rank != 0 or (found[0][0] == lone_mask.asnumpy()).all()


def check_what_subclasses_and_custom_steps_rely_on():
    ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True, parameter_broadcast=True)
    weight, net = ms.Parameter(ms.Tensor([rank + 1.0])), nn.Dense(1, 1)
    nn.DistributedGradReducer([weight])
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    optimizer.moments[1].set_data(ms.Tensor([rank + 1.0]))
    step = nn.TrainOneStepWithLossScaleCell(net, optimizer, ms.Tensor(2.0))
    assert weight.item() == optimizer.moments[1].item() == 1

    settings = "data_parallel", True, ranks
    assert (step.parallel_mode, step.mean, step.degree) == settings
    assert (_get_parallel_mode(), _get_gradients_mean(), _get_device_num()) == settings
    for overflows in both_ways(lambda x: step.get_overflow_status(None, (x,))):
        assert overflows(ms.Tensor(np.inf if rank == LAST else 1.0))
        assert not overflows(ms.Tensor(1.0))


def check_that_a_failure_is_shared_and_changes_nothing():
    total = ms.Parameter(ms.Tensor(np.zeros(4)))

    @ms.jit
    def step(x, index):
        first = ops.AllReduce()(x)
        ops.assign_add(total, ops.AllReduce()(x * x[index]) + first)

    try:
        step(ms.Tensor(np.ones(4)), ms.Tensor(99 if rank == LAST else 0))
    except (IndexError, RuntimeError) as error:
        assert isinstance(error, IndexError) == (rank == LAST)
        assert "index 99 is out of range" in str(error)
    else:
        raise AssertionError("the call went through")
    step(ms.Tensor(np.ones(4)), ms.Tensor(0))
    assert_array_equal(total.asnumpy(), np.full(4, 2 * ranks))


for name, check in list(globals().items()):
    if name.startswith("check_") and (len(sys.argv) == 2 or name in sys.argv):
        check()
print("passed\n", end="")
