"""Equal layers become calls of one function, which costs no memory, no packing and no exactness."""

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, doubles, single, with_open_axes

import mscc as ms
from mscc import nn, ops
from mscc.kernels import plan_memory
from mscc.passes import outline_layers
from mscc.staging.export import Request, export
from mscc.toolchain import CPU_LEVELS, lower_entries

DEPTH, WIDTH, CONTEXT = 5, 48, 64


@pytest.fixture(autouse=True)
def _shallow_is_deep(monkeypatch):
    monkeypatch.setattr(outline_layers, "_MIN_SAVED_OPS", 32)


class Layer(nn.Cell):
    """Attends with six heads, of which three share each part of a cache."""

    def __init__(self, seed):
        super().__init__()
        self.q, self.k = (ms.Parameter(single(WIDTH, n, seed=seed + n, scale=0.2)) for n in (WIDTH, 16))
        self.cache = ms.Parameter(single(2, CONTEXT, 8, seed=seed))

    def construct(self, x, start):
        n = x.shape[0]
        h = x * ops.rsqrt((x * x).mean(-1, keep_dims=True) + 0.1)
        self.cache[:, start : start + n] = (h @ self.k).reshape(n, 2, 8).swapaxes(0, 1)
        seen = self.cache[:, None, : start + n]
        scores = (h @ self.q).reshape(n, 2, 3, 8).permute(1, 2, 0, 3) @ seen.swapaxes(2, 3)
        return x + (ops.softmax(scores) @ seen).permute(2, 0, 1, 3).reshape(n, WIDTH)

    def expected(self, x, start):
        (q, k, cache), n = doubles(self.q, self.k, self.cache), len(x)
        h = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1)
        cache[:, start : start + n] = (h @ k).reshape(n, 2, 8).swapaxes(0, 1)
        seen = cache[:, : start + n]
        shares = np.exp(np.einsum("ngrd,gtd->ngrt", (h @ q).reshape(n, 2, 3, 8), seen))
        shares /= shares.sum(-1, keepdims=True)
        return x + np.einsum("ngrt,gtd->ngrd", shares, seen).reshape(n, WIDTH), cache


def stack():
    layers = nn.CellList([Layer(seed) for seed in range(DEPTH)])

    def forward(x, start):
        start = int(start)
        for layer in layers:
            x = layer(x, start)
        assert start != 13
        return x

    return layers, forward


def test_layers_update_their_own_caches_unless_the_call_fails():
    layers, forward = stack()
    x, compiled = single(1, WIDTH), ms.jit(forward)
    assert "call" in Lowered(forward, x, ms.Tensor(0)).operations
    for start in (0, 6, CONTEXT - 1):
        (expected,), caches = doubles(x), []
        for layer in layers:
            expected, cache = layer.expected(expected, start)
            caches.append(cache)
        assert_close(compiled(x, ms.Tensor(start)), expected, 1e-4)
        with pytest.raises(AssertionError):
            compiled(x, ms.Tensor(13))
        for layer, cache in zip(layers, caches, strict=True):
            assert_close(layer.cache, cache, 1e-4)


def test_entries_share_a_layer_whose_weights_are_held_packed_and_whose_caches_are_not_copied():
    _, forward = stack()
    arguments = with_open_axes(single(3, WIDTH), 0), ms.Tensor(shape=(), dtype=ms.int32)
    entries = export([Request(name, forward, arguments) for name in ("first", "second")]).entries
    compiled = lower_entries(entries, CPU_LEVELS["avx2"], for_package=True)
    callees = [{each for each in x.function.reachable() if each.name.endswith("_layer")} for x in compiled.optimized]
    assert len(callees[0]) == 1
    assert callees[0] == callees[1]
    assert sum(weight.type.shape == (WIDTH, WIDTH) for weight in compiled.module.packings) == DEPTH
    for graph in compiled.graphs:
        plan = plan_memory(graph)
        assert all(x.type.size != 2 * CONTEXT * 8 for x in (*plan.offsets, *plan.slots))


def test_heads_that_share_a_cache_are_the_rows_of_one_product():
    cache, queries = single(2, 1, CONTEXT, 32), single(2, 3, 1, 32)
    body = Lowered(lambda cache, queries: queries @ cache.swapaxes(2, 3), cache, queries).function.body
    assert [op.result.shape for op in body.ops if op.operator.name == "matmul"] == [(2, 3, CONTEXT)]


def test_steps_that_share_their_weights_and_layers_that_are_trained_stay_in_line():
    weights = [ms.Parameter(single(WIDTH, WIDTH, seed=seed), name=f"w{seed}") for seed in range(2 * DEPTH)]

    def forward(x, pairs):
        for first, second in pairs:
            x = x + ops.softmax(ops.tanh(x @ first) / (1 + x * x) - x) @ second
        return x

    def train(x):
        y = forward(x, own)
        weights[0].set_data(weights[0] - y.sum())

    own, x = list(zip(weights[::2], weights[1::2], strict=True)), single(4, WIDTH)
    assert "call" in Lowered(lambda x: forward(x, own), x).operations
    assert "call" not in Lowered(lambda x: forward(x, own[:1] * DEPTH), x).operations
    assert "call" not in Lowered(train, x).operations
