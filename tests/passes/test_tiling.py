"""Tiling and running reductions are shown to happen, and to leave the numbers as NumPy has them."""

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, doubles, single, with_open_axes

import mscc as ms
from mscc import ops
from mscc.kernels import plan_memory
from mscc.passes.manager import optimize
from mscc.staging.entry import stage_call
from mscc.targets.cpu.target import CpuTarget


def test_a_network_and_its_gradient_run_tile_by_tile():
    def loss(x, w1, b, w2):
        return (ops.softmax(ops.tanh(x @ w1 + b) @ w2, -1) ** 2).sum()

    args = single(512, 40), single(40, 72, scale=0.2), single(72), single(72, 48, scale=0.2)
    step = ms.value_and_grad(loss, (0, 1, 2, 3))
    assert Lowered(step, *args).is_tiled
    x, w1, b, w2 = (arg.asnumpy().astype(float) for arg in args)
    h = np.tanh(x @ w1 + b)
    s = np.exp(h @ w2) / np.exp(h @ w2).sum(1, keepdims=True)
    dz = s * (2 * s - 2 * (s * s).sum(1, keepdims=True))
    dh = dz @ w2.T * (1 - h * h)
    assert_close(ms.jit(step)(*args), ((s * s).sum(), (dh @ w1.T, x.T @ dh, dh.sum(0), h.T @ dz)), 2e-5)


def test_a_group_stops_where_rows_meet_and_keeps_a_check_in_its_place():
    def network(x, w, limit):
        h = ops.tanh(ops.tanh(x @ w) @ w)
        assert limit > 0
        h = h - h.mean(0)
        return ops.tanh(ops.tanh(h @ w) @ w)

    x, w, compiled = single(512, 64), single(64, 64, scale=0.2), ms.jit(network)
    assert Lowered(network, x, w, ms.Tensor(1)).is_tiled
    assert_close(compiled(x, w, ms.Tensor(1)), network(x, w, 1), 1e-5)
    with pytest.raises(AssertionError):
        compiled(x, w, ms.Tensor(0))


def test_each_tile_runs_a_recurrent_loop_and_its_gradient_alone():
    def loss(xs, w):
        h = ops.zeros((64, 48))
        for t in range(xs.shape[0]):
            h = ops.tanh(h @ w + xs[t])
        return (h * h).sum()

    step, args = ms.value_and_grad(loss, (0, 1)), (single(40, 64, 48), single(48, 48, scale=0.1))
    assert Lowered(step, *args).is_tiled
    assert_close(ms.jit(step)(*args), step(*args), 1e-4)


def perceptron_gradients(x, w1, w2):
    return ms.grad(lambda x, w1, w2: (ops.tanh(ops.tanh(x @ w1) @ w2) ** 2).sum(), (0, 1, 2))(x, w1, w2)


def expected_gradients(x, w1, w2):
    y = np.tanh((h := np.tanh(x @ w1)) @ w2)
    dh = (dz := 2 * y * (1 - y * y)) @ w2.T * (1 - h * h)
    return dh @ w1.T, x.T @ dh, h.T @ dz


WEIGHTS = single(24, 40, scale=0.2), single(40, 17, scale=0.2)


def test_the_last_tile_of_a_prime_number_of_rows_is_short():
    x = single(1021, 24)
    assert Lowered(perceptron_gradients, x, *WEIGHTS).is_tiled
    assert_close(ms.jit(perceptron_gradients)(x, *WEIGHTS), expected_gradients(*doubles(x, *WEIGHTS)), 1e-4)


def test_the_number_of_tiles_follows_a_size_that_is_known_at_run_time():
    signature = with_open_axes(single(2, 24), 0), *WEIGHTS
    lowered, compiled = Lowered(perceptron_gradients, *signature), ms.jit(perceptron_gradients, signature)
    assert lowered.is_tiled
    assert not plan_memory(lowered.graphs[1]).slots  # A tile's size has a bound, so it needs only its arena.
    for rows in (0, 1, 63, 1024, 1501):
        x = single(rows, 24)
        assert_close(compiled(x, *WEIGHTS), expected_gradients(*doubles(x, *WEIGHTS)), 1e-4)


def test_a_divisor_of_a_size_spares_the_short_tile():
    def tile_sizes(symbol):
        x = ms.Tensor(shape=[symbol, 24], dtype=ms.float32)
        function = stage_call(perceptron_gradients, (single(2048, 24), *WEIGHTS), {}, {0: x}, allows_callbacks=False)
        (entry,) = optimize([function.entry], CpuTarget())
        return {op.result.type.is_static for op in entry.function.reachable()[1].body.ops if op.operator.name == "tanh"}

    assert tile_sizes(ms.Symbol(divisor=2048)) == {True}
    assert tile_sizes(ms.Symbol()) == {False}


@pytest.mark.parametrize("place", ["branch", "loop", "callee"])
def test_work_is_tiled_wherever_it_stands(place):
    def in_branch(x, w1, w2, count):
        return perceptron_gradients(x, w1, w2)[1] if count > 0 else w1

    def in_loop(x, w1, w2, count):
        for _ in range(count):
            w1 = perceptron_gradients(x, w1, w2)[1]
        return w1

    def in_callee(x, w1, w2, count):
        return w1 if count == 0 else in_callee(x, perceptron_gradients(x, w1, w2)[1], w2, count - 1)

    function, args = {"branch": in_branch, "loop": in_loop, "callee": in_callee}[place], (single(999, 24), *WEIGHTS)
    assert Lowered(function, *args, ms.Tensor(1)).is_tiled
    assert_close(ms.jit(function)(*args, ms.Tensor(1)), expected_gradients(*doubles(*args))[1], 1e-4)


def test_a_recurrent_loop_is_tiled_over_a_batch_of_any_size():
    def states(xs, w):
        h, kept = ops.zeros((xs.shape[1], 48)), []
        for t in range(xs.shape[0]):
            kept.append(h := ops.tanh(h @ w + xs[t]))
        return ops.stack(kept)

    w = single(48, 48, scale=0.1)
    signature = with_open_axes(single(40, 2, 48), 1), w
    assert Lowered(states, *signature).is_tiled
    for batch in (1, 131):
        assert_close(ms.jit(states, signature)(xs := single(40, batch, 48), w), states(xs, w), 1e-4)


def test_a_large_result_that_is_only_reduced_is_never_stored():
    def nearest(x, centres):
        distances = (x * x).sum(1, keepdims=True) - 2 * x @ centres.T
        return distances.min(1), distances.max(0)

    x, centres = single(3001, 16), single(500, 16, seed=1)
    assert Lowered(nearest, x, centres).largest_temporary < 3001 * 500
    distances = (x.asnumpy() ** 2).sum(1, keepdims=True) - 2 * x.asnumpy() @ centres.asnumpy().T
    assert_close(ms.jit(nearest)(x, centres), (distances.min(1), distances.max(0)), 1e-4)


def attention(q, k, v, is_causal=False):
    scores = q @ k.swapaxes(-1, -2) * 0.25
    if is_causal:
        scores = ops.where(ops.arange(k.shape[-2])[None, :] > ops.arange(q.shape[-2])[:, None], -np.inf, scores)
    return ops.softmax(scores, -1) @ v


def expected_attention(q, k, v, is_causal=False):
    with np.errstate(invalid="ignore"):
        scores = q @ k.swapaxes(-1, -2) * 0.25
        scores = np.where(np.triu(np.ones(scores.shape[-2:], bool), 1), -np.inf, scores) if is_causal else scores
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("lead", [(), (2, 4)])
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_keeps_one_small_block_of_its_scores(lead, is_causal):
    x = ms.Tensor(shape=[*lead, 8191, 16], dtype=ms.float32)
    lowered = Lowered(
        lambda q, k, v: attention(q, k, v, is_causal), x, *(ms.Tensor(shape=x.shape, dtype=x.dtype) for _ in "kv")
    )
    assert lowered.largest_temporary <= 1 << 20


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_by_running_reductions_at_every_length(tiny_caches, is_causal):
    def function(q, k, v):
        return attention(q, k, v, is_causal)

    signature = [with_open_axes(single(2, 1, 16), 1) for _ in "qkv"]
    assert "loop" in Lowered(function, *signature).operations
    for queries, keys in ((1, 1), (3, 8), (70, 70), (37, 201)):
        args = single(2, queries, 16, scale=3), single(2, keys, 16, seed=1), single(2, keys, 16, seed=2)
        assert_close(ms.jit(function, signature)(*args), expected_attention(*doubles(*args), is_causal), 1e-5)


def test_running_reductions_meet_infinities_and_huge_values_as_the_plain_formulas_do(tiny_caches):
    def summaries(q, k, bias, v):
        return ops.softmax(q @ k + bias, -1) @ v, ops.logsumexp(q @ (k + 1) + bias, -1)

    q, k, bias, v = single(24, 8), single(8, 203), single(24, 203), ops.full((203, 5), 3e38)
    bias[0], bias[1, :150], bias[2, 100], bias[3, 7], bias[4, :100] = -np.inf, -np.inf, np.inf, np.nan, -3e38
    bias[5] = ops.arange(203) * 10.0
    assert Lowered(summaries, q, k, bias, v).operations.count("loop") == 2
    assert_close(ms.jit(summaries)(q, k, bias, v), summaries(q, k, bias, v), 1e-5)


def test_a_kernel_sum_and_a_dropped_softmax_run_in_chunks(tiny_caches):
    def smoothed(x, y, values, keep):
        weights = ops.exp(-((x @ y) ** 2))
        dropped = ops.softmax(x @ (2 * y), -1) * keep * 2
        return weights @ values / weights.sum(1, keepdims=True), dropped @ values

    args = single(20, 4), single(4, 301), single(301, 6), single(20, 301) > 0
    assert Lowered(smoothed, *args).operations.count("loop") == 2
    assert_close(ms.jit(smoothed)(*args), smoothed(*args), 1e-5)


def test_weights_that_are_returned_too_are_not_provisional(tiny_caches):
    def both(q, k, v):
        weights = ops.softmax(q @ k, -1)
        return weights @ v, weights

    args = single(20, 4), single(4, 301), single(301, 6)
    assert_close(ms.jit(both)(*args), both(*args), 1e-5)


def padded_softmax(s, mask):
    return ops.where(mask, ops.softmax(ops.where(mask, s, -np.inf), -1), 0)


def shifted_by_the_masked_maximum(s, mask):
    weights = ops.where(mask, ops.exp(s - ops.where(mask, s, -np.inf).max(-1, keepdims=True)), 0)
    return weights / ops.maximum(weights.sum(-1, keepdims=True), 1)


def tiny_weights(s, mask):
    weights = ops.exp(ops.tanh(s) - 85)
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("weigh", [padded_softmax, shifted_by_the_masked_maximum, tiny_weights])
def test_weights_that_are_no_plain_softmax_keep_their_masked_rows_and_their_range(tiny_caches, weigh):
    def attend(q, k, v, mask):
        return weigh(q @ k, mask) @ v

    q, k, v, mask = single(20, 4), single(4, 301), single(301, 6), single(20, 301) > 0
    k[:, 7], mask[:, 7], mask[3] = 90.0, False, False
    signature = q, with_open_axes(k, 1), with_open_axes(v, 0), with_open_axes(mask, 1)
    assert_close(ms.jit(attend, signature)(q, k, v, mask), attend(q, k, v, mask), 1e-5)


def test_attention_over_any_length_keeps_tiny_values(tiny_caches):
    q, k, v = single(20, 16), single(100, 16, seed=1), single(100, 16, seed=2) * 1e-35
    got = ms.jit(attention, (q, with_open_axes(k, 0), with_open_axes(v, 0)))(q, k, v)
    assert_close(got.asnumpy().astype(float) * 1e35, expected_attention(*doubles(q, k, v)) * 1e35, 1e-4)


def tile_depth(function):
    inner = (op.attrs["callee"] for op in function.body.walk() if op.operator.name == "map_tiles")
    return max((1 + tile_depth(callee) for callee in inner), default=0)


def test_tiles_of_a_run_time_batch_do_not_nest_without_end():
    x = [ms.Tensor(shape=[None, 2048, 64], dtype=ms.float32) for _ in "qkv"]
    gradient = ms.grad(lambda q, k, v: attention(q, k, v).sum(), (0, 1, 2))
    assert 1 <= tile_depth(Lowered(gradient, *x).function) <= 3


def linear_biases(q, k):
    places = ops.arange(q.shape[0])
    return ops.softmax(q @ k.T - abs((places[:, None] - places).astype(ms.float32)), -1) @ k


@pytest.mark.parametrize(
    "function",
    [
        linear_biases,
        lambda q, k: (q @ k.T).argmax(1),
        lambda q, k: ops.exp(-((q[:, None] - k) ** 2).sum(-1)) @ k,
        lambda q, k: (ops.logsumexp(q @ k.T, 0) - (q * k).sum(1)).mean(),
    ],
)
def test_no_square_matrix_is_stored_for_sizes_that_are_open_or_only_checked_to_be_equal(function):
    q, k = single(70, 16, scale=0.3), single(70, 16, scale=0.3, seed=1)
    signature = with_open_axes(q, 0), with_open_axes(k, 0)
    lowered = Lowered(function, *signature).function
    sizes = {size.dim for size in lowered.body.params[:2]}
    made = (x for op in lowered.body.ops if not op.regions and op.operator.name != "broadcast" for x in op.results)
    assert not any(x.rank >= 2 and set(x.shape[:2]) <= sizes for x in made)
    assert_close(ms.jit(function, signature)(q, k), function(q, k), 1e-5)
