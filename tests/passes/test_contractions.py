"""Contractions under every schedule, with their operands fused or narrow, against loops over NumPy."""

import itertools

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, doubles, single, with_open_axes

import mscc as ms
from mscc import nn, ops
from mscc.staging.entry import stage_call


def convolution_and_gradients(x, w, g, stride, dilation, padding, groups):
    """Adds up one tap at a time. `g` gives the cotangent for a result's shape."""
    rank, taps = x.ndim - 2, w.shape[2:]
    wide = np.pad(x, [(0, 0), (0, 0), *[(padding, padding)] * rank])
    wide = wide.reshape(len(x), groups, w.shape[1], *wide.shape[2:])
    stops = [(size - (tap - 1) * dilation - 1) // stride + 1 for size, tap in zip(wide.shape[3:], taps, strict=True)]
    w, y = w.reshape(groups, -1, *w.shape[1:]), np.zeros((len(x), groups, len(w) // groups, *stops))
    dy, dx, dw = g((len(x), w.shape[0] * w.shape[1], *stops)).reshape(y.shape), np.zeros_like(wide), np.zeros_like(w)
    for tap in itertools.product(*map(range, taps)):
        seen = (
            ...,
            *(
                slice(t * dilation, t * dilation + (n - 1) * stride + 1, stride)
                for t, n in zip(tap, stops, strict=True)
            ),
        )
        y += np.einsum("ngc...,goc->ngo...", wide[seen], w[(..., *tap)])
        dx[seen] += np.einsum("ngo...,goc->ngc...", dy, w[(..., *tap)])
        dw[(..., *tap)] = np.einsum(
            "ngos,ngcs->goc", dy.reshape(*dy.shape[:3], -1), wide[seen].reshape(*wide.shape[:3], -1)
        )
    inner = (..., *(slice(padding, padding + size) for size in x.shape[2:]))
    return y.reshape(len(x), -1, *stops), dx[inner].reshape(x.shape), dw.reshape(-1, *w.shape[2:])


# The input's shape, the filters' shape, the stride, the dilation, the padding, and the axes that stay open.
CONVOLUTIONS = {
    "deep": ((2, 9, 11, 10), (17, 9, 3, 3), 1, 1, 1, ()),
    "deep, of any size": ((2, 9, 11, 10), (17, 9, 3, 2), 2, 1, 1, (0, 2, 3)),
    "a row longer than a pass": ((1, 200, 5, 6), (16, 200, 3, 3), 1, 1, 1, ()),
    "shallow": ((2, 3, 17, 19), (32, 3, 7, 7), 2, 1, 3, (0,)),
    "few filters": ((3, 2, 14, 15), (5, 2, 5, 5), 1, 2, 2, ()),
    "one filter": ((2, 3, 40), (1, 3, 4), 3, 1, 0, (2,)),
    "deep, with steps": ((2, 8, 12, 9), (16, 8, 3, 4), 2, 1, 1, (0,)),
    "deep, with steps and gaps": ((1, 8, 40), (40, 8, 5), 4, 2, 3, ()),
    "pointwise": ((2, 16, 9, 9), (24, 16, 1, 1), 1, 1, 0, ()),
    "grouped": ((2, 16, 9, 8), (32, 8, 3, 3), 1, 1, 1, ()),
    "small groups": ((2, 6, 6, 7, 5), (9, 2, 2, 3, 2), 1, 1, 1, ()),
    "depthwise": ((2, 19, 21, 23), (19, 1, 7, 7), 1, 1, 3, (0, 3)),
    "depthwise with steps": ((2, 5, 21, 23), (5, 1, 3, 3), 2, 2, 1, ()),
    "depthwise with a multiplier": ((2, 5, 12, 9), (10, 1, 3, 3), 1, 1, 1, ()),
    "a long filter": ((1, 1, 700), (1, 1, 300), 1, 1, 0, ()),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_and_its_gradients(tiny_caches, name):
    shape, filters, stride, dilation, padding, open_axes = CONVOLUTIONS[name]
    x, w, groups = single(*shape), single(*filters, seed=1), shape[1] // filters[1]
    convolve = {3: ops.conv1d, 4: ops.conv2d, 5: ops.conv3d}[len(shape)]

    def everything(x, w, g):
        y, pull_back = ms.vjp(lambda x, w: convolve(x, w, None, stride, "pad", padding, dilation, groups), x, w)
        return y, *pull_back(g)

    expected = convolution_and_gradients(
        *doubles(x, w), lambda y: doubles(single(*y))[0], stride, dilation, padding, groups
    )
    g = single(*expected[0].shape)
    compiled = ms.jit(everything, (with_open_axes(x, *open_axes), w, with_open_axes(g, *open_axes)))
    assert_close(everything(x, w, g), expected, 1e-5, scaled=True)
    assert_close(compiled(x, w, g), expected, 1e-5, scaled=True)


def test_a_network_of_convolutions_gathers_its_windows_and_stays_channels_last():
    settings = [(8, 24, 1, 1), (24, 24, 2, 24), (24, 32, 1, 1), (32, 17, 1, 1)]
    layers = [nn.Conv2d(a, b, 3, stride, "pad", 1, group=groups) for a, b, stride, groups in settings]

    def network(x):
        for layer in layers:
            x = ops.relu(layer(x))
        return ops.max_pool2d(x, 2, 2)

    x = single(1, 8, 47, 39)
    lowered = Lowered(network, x)
    assert len(lowered.prologues) == 3
    assert lowered.largest_temporary < 2 * 24 * 47 * 39 * 4
    assert {op.result.shape[-1] for op in lowered.function.body.ops if op.operator.name == "relu"} == {17, 24, 32}
    assert_close(ms.jit(network)(x), network(x), 1e-5)
    slopes = ms.grad(lambda x: (network(x) ** 2).sum(), 0, [layer.weight for layer in layers])
    assert_close(ms.jit(slopes)(x), slopes(x), 1e-4)


def test_the_staged_program_keeps_a_convolution_and_its_gradients_whole():
    def loss(x, w):
        return (ops.conv2d(x, w, stride=2) ** 2).sum()

    staged = stage_call(ms.grad(loss, (0, 1)), (single(2, 3, 9, 9), single(4, 3, 3, 3)), {}, {}, allows_callbacks=False)
    names = [op.operator.name for op in staged.entry.function.body.ops]
    assert names.count("contract") == 3 and not {"matmul", "sliding_view", "overlap_add"} & set(names)


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0), (0, 0)])
@pytest.mark.parametrize("groups", [1, 4])
def test_vmap_of_a_convolution_and_its_gradients(in_axes, groups):
    slopes = ms.value_and_grad(lambda x, w: (ops.conv1d(x, w, groups=groups) ** 2).sum(), (0, 1))
    x, w = single(3, 2, 4, 9), single(3, 4, 4 // groups, 3)
    given = [whole if axis == 0 else whole[0] for whole, axis in zip((x, w), in_axes, strict=True)]
    each = [
        slopes(*(arg[at] if axis == 0 else arg for arg, axis in zip(given, in_axes, strict=True))) for at in range(3)
    ]
    expected = ops.stack([y for y, _ in each]), tuple(ops.stack([g[at] for _, g in each]) for at in (0, 1))
    assert_close(ms.jit(ms.vmap(slopes, in_axes))(*given), expected, 1e-4)


@pytest.mark.parametrize("dtype", [ms.bfloat16, ms.float16, ms.int8])
def test_large_narrow_weights_are_never_widened_in_memory(dtype):
    w, scale = ms.Parameter((single(515, 300) * 20).astype(dtype)), ms.Parameter(single(515, 1))

    def layers(x, count):
        y = x @ w.astype(ms.float32).T
        for _ in range(count):
            y = ops.tanh(y @ (w.astype(ms.float32) * scale) / 999) @ w.astype(ms.float32).T
        return y

    signature = with_open_axes(single(1, 300), 0), ms.Tensor(1)
    lowered = Lowered(layers, single(1, 300), ms.Tensor(1))
    assert len(lowered.prologues) == 3 and lowered.largest_temporary < 4096 and not lowered.module.derived
    compiled, (wide, factors) = ms.jit(layers, signature), doubles(w, scale)
    for rows in (1, 3, 7, 40):
        x = single(rows, 300)
        expected = np.tanh(doubles(x)[0] @ wide.T @ (wide * factors) / 999) @ wide.T
        assert_close(compiled(x, ms.Tensor(1)), expected, 1e-4, scaled=True)


@pytest.mark.parametrize("dtype", [ms.float32, ms.float64, ms.int32])
@pytest.mark.parametrize("transposed", list(itertools.product([False, True], repeat=2)))
def test_both_operands_are_computed_as_the_gemm_reads_them(tiny_caches, dtype, transposed):
    def product(a, b):
        a, b = a.astype(dtype) * 3, b.astype(dtype) - 1
        return (a.swapaxes(1, 2) if transposed[0] else a) @ (b.swapaxes(1, 2) if transposed[1] else b) + 2

    batch, m, k, n = (ms.Symbol(min=0, unique=True) for _ in range(4))
    sides = zip(([m, k], [k, n]), transposed, strict=True)
    signature = [ms.Tensor(shape=[batch, *(own[::-1] if flag else own)], dtype=ms.int8) for own, flag in sides]
    assert Lowered(product, *signature).prologues
    compiled = ms.jit(product, signature)
    for batch, m, k, n in (
        (1, 1, 1, 1),
        (2, 1, 2100, 9),
        (3, 70, 33, 1),
        (2, 5, 600, 300),
        (1, 61, 530, 45),
        (2, 3, 0, 4),
    ):
        a, b = ((single(batch, *shape) * 9).astype(ms.int8).asnumpy() for shape in ((m, k), (k, n)))
        given = [ms.Tensor(x.swapaxes(1, 2).copy() if flag else x) for x, flag in zip((a, b), transposed, strict=True)]
        assert_close(compiled(*given), (a.astype(int) * 3) @ (b.astype(int) - 1) + 2, 0)


def test_an_operand_that_the_epilogue_reads_too_is_not_overwritten(tiny_caches):
    def mixed(x, w):
        y = ops.sin(x)
        return (y * 2) @ w + y, w @ (y.T + 1) * y.T

    x, w = single(300, 8), single(8, 8)
    y, weights = np.sin(doubles(x)[0]), doubles(w)[0]
    assert_close(ms.jit(mixed)(x, w), (y * 2 @ weights + y, weights @ (y.T + 1) * y.T), 1e-5)


@pytest.mark.parametrize("dtype", [ms.int8, ms.uint16, ms.uint32, ms.uint64, ms.float16])
def test_narrow_operands_accumulate_in_a_wider_type_and_round_once(dtype):
    a, b = ((single(*shape).abs() * 9).astype(ms.int8).astype(dtype) for shape in ((3, 5, 70), (70, 4)))
    exact = a.asnumpy().astype(np.int64) @ b.asnumpy().astype(np.int64)
    both = ms.jit(lambda a, b: (a @ b, ops.einsum("bik,kj->jbi", a, b)))(a, b)
    assert_close(both, (exact.astype(a.asnumpy().dtype), exact.astype(a.asnumpy().dtype).transpose(2, 0, 1)), 0)


def test_batches_of_tiny_matrices_need_no_gemm():
    def products(a, b, v):
        return a @ b, a @ a.swapaxes(1, 2), a @ v, b.reshape(50, 1, 20) @ b.reshape(50, 20, 1)

    a, b, v = single(50, 3, 4), single(50, 4, 5, seed=1), single(50, 4, 1, seed=2)
    assert "matmul" not in {op.operator.name for op in Lowered(products, a, b, v).function.body.walk()}
    assert_close(ms.jit(products)(a, b, v), products(*doubles(a, b, v)), 1e-5)


def test_a_filter_as_large_as_its_image_multiplies_no_padding():
    lowered = Lowered(ops.conv_transpose2d, single(4, 20, 1, 1), single(20, 16, 4, 4))
    (product,) = (op for op in lowered.function.body.walk() if op.operator.name == "matmul")
    assert product.result.type.size * product.operands[0].shape[-1] == 4 * 20 * 16 * 4 * 4


@pytest.mark.parametrize(
    ("filters", "is_direct"),
    [((8, 16, 3, 3), True), ((2, 200, 3, 3), True), ((8, 200, 3, 3), False), ((2, 64, 1, 1), False)],
)
def test_few_features_run_as_direct_loops_unless_pointwise_or_deep(filters, is_direct):
    operations = Lowered(ops.conv2d, single(1, filters[1], 5, 20), single(*filters)).operations
    assert ("matmul" not in operations) == is_direct
