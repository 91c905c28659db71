"""Compiled code reads a marked Parameter as its blocks would be rounded, and never stores the decoded weight."""

import copy

import numpy as np
import pytest
from support.compiler_checks import assert_close, single, with_open_axes
from support.quantized import plainly_rounded

import mscc as ms
from mscc import nn, ops
from mscc.aot.quantized import encode
from mscc.formats.quantized import decode
from mscc.staging.entry import stage_call
from mscc.toolchain import CPU_LEVELS, lower_entries
from mscc.transforms.quantization import Layout, with_derived_codes


def parameter(name, *shape, dtype=ms.float32):
    """Its values fit bfloat16, so that a scale of 4-bit codes is exact."""
    return ms.Parameter(single(*shape, seed=len(name)).astype(ms.bfloat16).astype(dtype), name)


def test_products_convolutions_and_tied_embeddings_read_the_rounded_weights():
    table, columns = parameter("table", 700, 128), parameter("columns", 96, 811, dtype=ms.bfloat16)
    filters, odd, small = parameter("filter", 70, 64, 4, 4), parameter("odd", 750, 101), parameter("sm", 4, 64)
    weights = [table, columns, filters, odd, small]

    def network(ids, image):
        h = table[ids]
        return h @ table.T, h[:, :96] @ columns, ops.conv2d(image, filters), h[:, :101] @ odd.T, h[:, :64] @ small.T

    image, ids = single(1, 64, 9, 9), ms.Tensor(np.arange(40) * 17)
    compiled = ms.jit(network, (with_open_axes(ids, 0), image))
    assert ms.quantize(weights, "int4") is weights
    got = {count: compiled(ids[:count], image) for count in (1, 2, 3, 7, 40)}

    table.set_data(plainly_rounded(table.asnumpy(), 4))
    filters.set_data(plainly_rounded(filters.asnumpy().transpose(0, 2, 3, 1), 4).transpose(0, 3, 1, 2))
    odd.set_data(plainly_rounded(odd.asnumpy(), 4))
    columns = ms.Tensor(plainly_rounded(columns.float().asnumpy().T, 4).T)
    for count, results in got.items():
        assert_close(results, network(ids[:count], image), 1e-5, scaled=True)


def test_callees_and_slices_of_stacked_weights_read_the_codes():
    mapped, recursive = parameter("mapped", 512, 512), parameter("recursive", 512, 512)
    stacked = parameter("stacked", 2, 512, 512)

    def example(x):
        return mapped @ x if x[0] > 0 else -x

    def descend(x, depth):
        return x if depth <= 0 else descend(x @ recursive.T / 16, depth - 1) + x

    def network(x, depth):
        return ms.vmap(example)(x), descend(x, depth), x @ stacked[1]

    ms.quantize([mapped, recursive, stacked], "int4")
    arguments = ms.Tensor(np.abs(single(2, 512).asnumpy()) * np.float32([[1], [-1]])), ms.Tensor(3)
    entry = with_derived_codes(stage_call(network, arguments, {}, {}, allows_callbacks=False).entry)
    lowered = lower_entries([entry], CPU_LEVELS["avx2"])
    derived = [weight for weight in lowered.optimized[0].weights if weight.derivation]
    assert sorted(weight.type.dtype.name for weight in derived) == ["bfloat16"] * 3 + ["uint8"] * 3
    callers = [each for each in lowered.module.drivers if not each.name.startswith("derive")]
    assert max(each.storage.arena_bytes for each in callers) < 512 * 512
    got = ms.jit(network)(*arguments)

    for weight in (mapped, recursive):
        weight.set_data(plainly_rounded(weight.asnumpy(), 4))
    stacked.set_data(plainly_rounded(stacked.asnumpy().swapaxes(1, 2), 4).swapaxes(1, 2))
    assert_close(got, network(*arguments), 1e-5, scaled=True)


def test_odd_rows_and_stacks_are_not_decoded_to_memory_and_stacked_norms_stay_whole():
    odd, stack, fused = parameter("odd", 512, 1009), parameter("stack", 3, 512, 512), parameter("fused", 1536, 512)
    gains = parameter("gains", 9, 512)

    def network(x, at):
        return (x @ odd.T * gains[at]) @ stack[at] @ fused[512:1024].T

    ms.quantize([odd, stack, fused, gains], "int8")
    entry = with_derived_codes(
        stage_call(network, (single(1, 1009), ms.Tensor(1)), {}, {}, allows_callbacks=False).entry
    )
    lowered = lower_entries([entry], CPU_LEVELS["avx2"])
    derived = [weight.type.dtype.name for weight in lowered.optimized[0].weights if weight.derivation]
    assert sorted(derived) == ["bfloat16"] * 3 + ["int8"] * 3
    assert lowered.module.drivers[0].storage.arena_bytes < 2 * 512 * 512


def test_the_loops_of_a_deep_network_hold_one_decoded_weight_at_a_time():
    pairs = [(parameter("up", 1024, 512), parameter("down", 512, 1024)) for _ in range(4)]

    def network(x):
        for up, down in pairs:
            x = ops.gelu(x @ up.T) @ down.T
            x = x - x.mean(1, True)
        return x

    ms.quantize([each for pair in pairs for each in pair], "int8")
    entry = with_derived_codes(stage_call(network, (single(300, 512),), {}, {}, allows_callbacks=False).entry)
    assert lower_entries([entry], CPU_LEVELS["avx2"]).module.drivers[0].storage.arena_bytes < 3 * 512 * 1024 * 4


def test_a_copy_keeps_its_marks_and_a_weight_with_an_infinity_stays_whole():
    net, x = ms.quantize(nn.Dense(64, 64), "int4"), single(1, 64)
    twin = copy.deepcopy(net)
    net.weight[0, 0] = np.inf
    both = ms.jit(lambda x: (net(x), twin(x)))
    whole, rounded = both(x)
    np.testing.assert_allclose(whole.asnumpy(), net(x).asnumpy(), atol=1e-5)
    assert 1e-3 < (rounded - twin(x)).abs().max() < 0.3
    twin.weight[0, 0] = np.inf
    with pytest.raises(ValueError, match=r"`weight.*` is quantized, but now holds an infinity"):
        both(x)
    twin.weight[0, 0] = 0
    assert (both(x)[1] - twin(x)).abs().max() < 0.3


@pytest.mark.parametrize("bits", [8, 4])
def test_the_largest_floats_stay_finite_and_the_others_are_noticed(bits):
    weight = np.float32(np.linspace(-0.5, 1, 32) * np.finfo(np.float32).max) * np.float32([[1], [-1], [1], [1]])
    weight[2:, 0] = np.inf, np.nan
    layout = Layout(bits, 32, weight.shape, (0, 1), 4)
    codes, scales = encode(weight, layout)
    assert np.isfinite(np.float32(scales)).ravel().tolist() == [True, True, False, False]
    decoded = decode(codes[:2], scales[:2], vars(Layout(bits, 32, (2, 32), (0, 1), 2)))
    np.testing.assert_allclose(decoded, weight[:2], atol=3.4e38 / 2 ** (bits - 1))


def test_a_quantized_cell_follows_its_weights_and_trains_on_the_whole_ones():
    net, x = nn.SequentialCell(nn.Dense(288, 300), nn.Dense(300, 64)), single(1, 288)
    forward = ms.jit(lambda x: net(x))

    def error():
        exact = net(x).asnumpy()
        return np.linalg.norm(forward(x).asnumpy() - exact) / np.linalg.norm(exact)

    @ms.jit
    def train(x):
        before = net(x)
        net[0].weight *= -2
        return before

    assert error() < 1e-5
    ms.quantize(net, "int8", exclude="1.*")
    assert 1e-3 < error() < 1e-2
    exact = net(x)
    assert_close(train(x), exact, 1e-5)
    assert 1e-3 < error() < 1e-2
    ms.quantize(net, None)
    assert error() < 1e-5


def test_a_wide_hidden_layer_is_not_cut_within_the_rows_of_a_quantized_weight():
    up, down = parameter("up", 16384, 64), parameter("down", 64, 16384)

    def feed_forward(x):
        return ops.relu(x @ up.T) @ down.T

    ms.quantize([up, down], "int8")
    staged = stage_call(feed_forward, (single(64, 64),), {}, {}, allows_callbacks=False)
    entry = lower_entries([with_derived_codes(staged.entry)], CPU_LEVELS["avx2"]).optimized[0]
    operations = {op.operator.name for each in entry.function.reachable() for op in each.body.walk()}
    assert "decode_int8" in operations and "loop" not in operations


@pytest.mark.parametrize("bits", [8, 4])
def test_the_error_is_no_more_than_that_of_plain_rounding(bits):
    weight = np.random.default_rng(0).standard_t(5, (64, 1024)).astype(np.float32)
    weight[0], weight[1], weight[2] = 0, weight[1] * 1e-30, weight[2] * 1e30
    layout = Layout(bits, 32, weight.shape, (0, 1), 64)
    decoded = decode(*encode(weight, layout), vars(layout))
    ours, plain = (
        ((each - np.float64(weight)) ** 2).sum(1)[1:] / (np.float64(weight) ** 2).sum(1)[1:]
        for each in (decoded, plainly_rounded(weight, bits))
    )
    assert not decoded[0].any()
    assert ours.mean() <= plain.mean() * (1 if bits == 8 else 1.002)  # Sixteen levels hardly feel a rounded scale.


def test_a_wrong_request_is_refused():
    net = nn.Dense(4, 4)
    with pytest.raises(ValueError, match='"int8", "int4" or None'):
        ms.quantize(net, 8)
    with pytest.raises(ValueError, match=r"no weight's name matches `head.*there are `weight`, `bias`"):
        ms.quantize(net, "int8", exclude=["head"])
    with pytest.raises(TypeError, match="not function"):
        ms.quantize(lambda x: x, "int8")
