"""Fused attention and its chunked form, against closed forms in NumPy, and the memory that they plan at real sizes."""

import ctypes
import re
from dataclasses import replace

import numpy as np
import pytest
from support.command_line import compile_to, write_program
from support.cuda_checks import assert_close, cuda_of, integers, normal, tensors

import mscc as ms
from mscc import nn, ops
from mscc.toolchain import pipeline

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture
def small_gpu(monkeypatch):
    """Changes the target's figures, and collects the plan of each fused kernel."""
    target_of, lower, calls = pipeline.target_of, pipeline.CudaTarget.lower, []

    def noting(self, graphs, entry_count):
        calls.extend(step.plan for graph in graphs for step in graph.steps() if hasattr(step, "plan"))
        return lower(self, graphs, entry_count)

    def configure(**figures):
        figures = {"l2_bytes": 2048, "gemm_block": (64, 8)} | figures
        monkeypatch.setattr(pipeline, "target_of", lambda platform: replace(target_of(platform), **figures))
        monkeypatch.setattr(pipeline.CudaTarget, "lower", noting)
        return calls

    return configure


def attend(q, k, v, bias=0):
    return ops.softmax(q @ k.swapaxes(-1, -2) * 0.25 + bias) @ v


def causal(q, k, v):
    is_later = ops.arange(q.shape[-2])[:, None] < ops.arange(k.shape[-2])
    return ops.softmax((q @ k.swapaxes(-1, -2) * 0.25).masked_fill(is_later, -np.inf)) @ v


def by_hand(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / 4
    powers = ops.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True) @ v


def by_columns(q, k, v):
    weights = ops.softmax((k @ q.swapaxes(-1, -2)).astype(ms.float32) / 4, -2).astype(q.dtype)
    return (v.swapaxes(-1, -2) @ weights).swapaxes(-1, -2)


def with_gradients(function):
    def trained(q, k, v):
        def loss(*heads):
            out = function(*heads)
            return ops.square(out).sum() / 2, out

        (_, out), gradients = ms.value_and_grad(loss, (0, 1, 2), has_aux=True)(q, k, v)
        return out, *gradients

    return trained


def softmax(scores):
    with np.errstate(invalid="ignore", over="ignore"):
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)


def closed_form(q, k, v, *, is_causal=False):
    """Gives attention, and the gradients of half its squared norm."""
    q, k, v = (x.astype(ms.float64).asnumpy() for x in (q, k, v))
    scores = q @ k.swapaxes(-1, -2) / 4
    weights = softmax(np.where(np.tri(*scores.shape[-2:]) > 0, scores, -np.inf) if is_causal else scores)
    out = weights @ v
    slopes = weights * (out @ v.swapaxes(-1, -2) - (out * out).sum(-1, keepdims=True)) / 4
    shared = tuple(axis for axis in range(k.ndim - 2) if k.shape[axis] == 1)
    dk, dv = (x.sum(shared, keepdims=True) for x in (slopes.swapaxes(-1, -2) @ q, weights.swapaxes(-1, -2) @ out))
    return out, slopes @ k, dk, dv


def heads(queries, keys, depth, width, dtype=ms.float32, batch=(2,), key_batch=(2,)):
    shapes = (*batch, queries, depth), (*key_batch, keys, depth), (*key_batch, keys, width)
    return [ms.Tensor(normal(*shape, seed=seed)).astype(dtype) for seed, shape in enumerate(shapes)]


def floats(results):
    return [x.astype(ms.float32) for x in results]


def test_a_training_step_on_tensor_cores_is_four_kernels_and_right_across_the_tiles_edges(small_gpu):
    plans, given = small_gpu(), heads(131, 70, 24, 9, ms.float16)
    assert_close(floats(ms.jit(with_gradients(causal))(*given)), closed_form(*given, is_causal=True), tolerance=3e-3)
    assert [plan.tiles.on_tensor_cores for plan in plans] == [True] * 4


def test_masked_rows_infinities_and_run_time_lengths_are_as_in_numpy(small_gpu):
    plans = small_gpu()
    signature = [*[ms.Tensor(shape=[None, 8], dtype=ms.float32)] * 3, ms.Tensor(shape=[None, None], dtype=ms.float32)]
    compiled = ms.jit(attend, signature)
    for queries, keys in [(40, 70), (1, 70), (33, 1), (0, 5)]:
        q, k, v, bias = normal(queries, 8), normal(keys, 8, seed=1), normal(keys, 8, seed=2), normal(queries, keys)
        if queries == 40:
            bias[0], bias[1, :40], bias[2, 35], bias[3, 3], bias[4] = -np.inf, -np.inf, np.inf, np.nan, -3e38
            v[:, 0] = 2e38  # Their weighted mean is finite, but their sum is not.
        got, wanted = compiled(*tensors(q, k, v, bias)).asnumpy(), softmax(q @ k.T / 4 + bias).astype(float) @ v
        assert_close(got, wanted, scaled=False)
    assert len(plans) == 1


@pytest.mark.slow
def test_other_spellings_types_and_shared_keys_are_fused(small_gpu):
    def several(grouped, narrow, q, k, bias):
        return with_gradients(by_hand)(*grouped), by_columns(*narrow), ops.logsumexp(q @ k.T + bias, -1), q @ q.T

    plans, q, k, bias = small_gpu(l2_bytes=64), normal(140, 8), normal(130, 8), np.zeros((140, 130), np.float32)
    bias[0], bias[1, 5], bias[2, 7] = -np.inf, np.inf, np.nan
    grouped, narrow = heads(35, 40, 40, 7, batch=(2, 2), key_batch=(2, 1)), heads(40, 70, 17, 16, ms.bfloat16)
    trained, columns, totals, _ = ms.jit(several)(grouped, narrow, *tensors(q, k, bias))
    assert_close(trained, closed_form(*grouped))
    assert_close(floats([columns]), closed_form(*narrow)[:1], tolerance=2e-2)
    with np.errstate(divide="ignore"):
        assert_close(totals, np.log(np.exp((q @ k.T).astype(float) + bias).sum(-1)))
    assert len(plans) == 7


@pytest.mark.slow
def test_tf32_and_chunks_are_right(small_gpu):
    def entropy(h, w, labels):
        return ms.value_and_grad(lambda h, w: ops.cross_entropy(h @ w, labels), (0, 1))(h, w)

    plans, given = small_gpu(l2_bytes=16, tf32=True), heads(40, 70, 20, 24)
    h, w, labels = normal(75, 6, dtype=np.float64), normal(6, 50, dtype=np.float64), integers(50, 75)
    out, (loss, gradients) = ms.jit(lambda x, y: (attend(*x), entropy(*y)))(given, tensors(h, w, labels))
    assert_close(out, closed_form(*given)[0], tolerance=3e-3)
    weights, chosen = softmax(h @ w), np.eye(50)[labels]
    slopes = (weights - chosen) / 75
    assert_close([loss, *gradients], [-np.log(weights[chosen > 0]).mean(), slopes @ w.T, h.T @ slopes], tolerance=1e-12)
    assert [plan.tiles.on_tensor_cores for plan in plans] == [True]


@pytest.mark.slow
@pytest.mark.gpu_free
def test_reserve_bounds_a_split_depth_and_takes_a_chunk_rather_than_all_scores(tmp_path):
    text = "def f(q, k):\n    return ms.ops.softmax(q @ k.swapaxes(1, 2)) @ k\ndef g(x):\n    return x.T @ x\n"
    entries = "f(f64[64,Q,3], f64[64,K,3])", "g(f32[B,32])"
    folder = compile_to(tmp_path / "net", write_program(tmp_path / "p.py", text), *entries, flags=["--target=cuda"])
    assert "_parts(" in (folder / "net.cu").read_text()
    net, model, size = ctypes.CDLL(str(folder / "libnet.so")), ctypes.c_void_p(), ctypes.c_int64
    assert net.net_create(None, ctypes.byref(model)) == 0
    # All the scores would take over 16 GB, which the emulator refuses.
    statuses = net.net_f_reserve(model, size(1 << 15), size(1100)), net.net_g_reserve(model, size(5000))
    net.net_destroy(model)
    assert statuses == (0, 0)


def planned(function, dtype, *shapes):
    """Returns the number of fused kernels, and the arena's size in MB."""
    source = cuda_of(function, *(ms.Tensor(np.zeros(shape, dtype)) for shape in shapes))
    return source.count("gpu::reduce_scores<"), max(map(int, re.findall(r"\.open\((\d+)", source))) >> 20


@pytest.mark.gpu_free
@pytest.mark.parametrize(
    ("function", "dtype", "depth", "kernels", "most"),
    [
        (attend, np.float32, 64, 1, 0),
        (with_gradients(causal), np.float16, 128, 5, 40),
        (with_gradients(lambda q, k, v: ops.dropout(ops.softmax(q @ k.swapaxes(1, 2))) @ v), np.float32, 64, 5, 30),
        (with_gradients(by_hand), np.float64, 16, 0, 300),
        (lambda q, k, v: ops.sigmoid(q @ k.swapaxes(1, 2)) @ v, np.float32, 64, 0, 100),
    ],
)
def test_no_matrix_of_scores_is_planned_for_4096_tokens(function, dtype, depth, kernels, most):
    count, arena = planned(function, dtype, *[(8, 4096, depth)] * 3)
    assert count == kernels and arena <= most


@pytest.mark.gpu_free
def test_a_layer_is_fused_unless_it_returns_its_weights_or_decodes():
    layer, tokens = nn.MultiheadAttention(64, 4, batch_first=True), (4, 512, 64)
    assert planned(lambda x: layer(x, x, x, need_weights=False), np.float32, tokens)[0] == 1
    assert planned(lambda x: layer(x, x, x), np.float32, tokens)[0] == 0
    assert planned(attend, np.float16, (64, 1, 8), (64, 8192, 8), (64, 8192, 8))[0] == 0
