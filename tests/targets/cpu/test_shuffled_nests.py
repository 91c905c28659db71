"""Transposes in blocks, rows too short for a vector, and scatters on several threads give what NumPy gives."""

import numpy as np
from support.compiler_checks import Lowered, assert_close, single, with_open_axes

import mscc as ms
from mscc import ops
from mscc.targets.cpu.nest import rows_in_band
from mscc.targets.cpu.row_lanes import row_lanes_in
from mscc.targets.cpu.target import CpuTarget


def transposes(x, y):
    turned = x.transpose(0, 3, 1, 2)
    narrow = (x * 9).astype(ms.int8), x > 0, x.astype(ms.float16), x.astype(ms.float64)
    return turned + 1, turned[:, :, 1:] * y[:, :, 1:], *(each.transpose(3, 1, 0, 2).copy() for each in narrow)


def test_a_transposed_operand_is_read_in_blocks_of_any_size(tiny_caches):
    compiled = ms.jit(transposes, (with_open_axes(single(1, 1, 1, 1), 0, 1, 2, 3),) * 2)
    for n, h, w, c in ((2, 3, 70, 67), (1, 2, 5, 130), (3, 4, 16, 8), (1, 2, 1, 1), (2, 2, 0, 9), (2, 2, 9, 0)):
        x, y = single(n, h, w, c), single(n, c, h, w, seed=1)
        for got, expected in zip(compiled(x, y), transposes(x, y), strict=True):
            np.testing.assert_array_equal(got.asnumpy(), expected.asnumpy(), strict=True)


def points_in_space(x, masses):
    apart = x[:, None] - x[None]
    lengths = (x * x).sum(1, keepdims=True) ** 0.5
    return x / lengths * masses[:, None], (apart * apart).sum(2), x[:, :2].max(1), ops.exp(x[:, ::-1]) * x[0]


def test_short_rows_run_with_the_lanes_along_the_long_axis():
    symbol = ms.Symbol(min=1, unique=True)
    signature = ms.Tensor(shape=[symbol, 3], dtype=ms.float32), ms.Tensor(shape=[symbol], dtype=ms.float32)
    compiled = ms.jit(points_in_space, signature)
    for count in (1, 16, 37, 700):
        given = single(count, 3), single(count, seed=1)
        assert_close(compiled(*given), points_in_space(*given), 1e-5)


def test_threads_share_a_scatter_along_an_inner_axis():
    x, at = single(40, 300, 50), np.random.default_rng(0).integers(0, 50, 333)
    slope = ms.jit(ms.grad(lambda x, at: (x[:, :, at] ** 2).sum() + x[:, at].sum()))(x, ms.Tensor(at))
    expected = 2 * x.asnumpy() * np.bincount(at, minlength=50) + np.bincount(at, minlength=300)[:, None]
    assert_close(slope, expected, 1e-5, scaled=True)


def few_classes(logits, labels, mask):
    loss, slope = ms.value_and_grad(ops.cross_entropy)(logits, labels)
    scores = ops.softmax(logits[:, None, :9] * mask, -1)
    halves = ops.log_softmax(logits.astype(ms.float16)[:, 2:], 1)
    return loss, slope, slope.sum(0), scores, logits.std(1), logits >= logits.max(1, keepdims=True), halves


def test_narrow_rows_are_reduced_with_the_lanes_along_the_long_axis():
    rows = ms.Symbol(min=1, unique=True)
    signature = ms.Tensor(shape=[rows, 13], dtype=ms.float32), ms.Tensor(shape=[rows], dtype=ms.int32), single(17, 9)
    compiled = ms.jit(few_classes, signature)
    for count in (1, 16, 67, 2500):
        given = single(count, 13), ms.Tensor(np.arange(count, dtype=np.int32) * 5 % 13), single(17, 9, seed=1)
        (*got, halves), (*expected, expected_halves) = compiled(*given), few_classes(*given)
        assert_close(got, expected, 1e-5)
        assert_close(halves, expected_halves, 4e-3)


def test_rows_are_transposed_only_where_that_pays():
    def is_transposed(function):
        (kernel,) = Lowered(function, single(100, 10)).all_kernels
        return row_lanes_in(kernel, CpuTarget()) is not None

    assert is_transposed(lambda x: ops.softmax(x, 1)) and is_transposed(lambda x: x.max(1))
    assert not is_transposed(lambda x: x.sum(1)) and not is_transposed(lambda x: x - x.sum(1, keepdims=True))


def direct_convolutions(x, depthwise, few, line):
    channels_last = ops.conv2d(x, depthwise[:, :, :3, :3], groups=6).transpose(0, 2, 3, 1)
    signals = ops.conv1d(x.reshape(-1, 1, 50), line)
    return ops.conv2d(x, depthwise, groups=6) + 1, ops.conv2d(x, few, None, (2, 1), groups=2), channels_last, signals


def test_jammed_rows_leave_none_out():
    given = single(2, 6, 29, 50), single(6, 1, 7, 5), single(4, 3, 3, 2), single(1, 1, 19)
    assert_close(ms.jit(direct_convolutions)(*given), direct_convolutions(*given), 1e-5, scaled=True)


def segments_and_turns(x, at, turn):
    table = ops.zeros((2000, 3))
    largest = ops.tensor_scatter_max(table[:40], at[:, None], x), ops.tensor_scatter_max(table, at[:9, None], x[:9])
    return *largest, ops.unsorted_segment_min(x, at, 40)[:37], x @ turn, (x @ turn[:, :2])[:, 1]


def test_segments_keep_their_extremes_and_points_are_turned_without_a_gemm():
    x, at, turn = single(300, 3).asnumpy(), np.arange(300) * 7 % 37, single(3, 4, seed=1)
    x[5, 1] = np.nan
    dense, sparse, least = np.zeros((40, 3)), np.zeros((2000, 3)), np.full((37, 3), np.inf)
    with np.errstate(invalid="ignore"):
        np.maximum.at(dense, at, x), np.maximum.at(sparse, at[:9], x[:9]), np.minimum.at(least, at, x)
    turned = x @ turn.asnumpy()
    got = ms.jit(segments_and_turns)(ms.Tensor(x), ms.Tensor(at), turn)
    assert_close(got, (dense, sparse, least, turned, turned[:, 1]), 1e-5)


def test_threads_share_the_rows_of_a_few_long_bands():
    def blurred(x, w):
        return ops.conv2d(x, w, groups=3), x * w[None, :, 0, :1, :1] + x[:, :, :1]

    x, w = single(1, 3, 503, 120), single(3, 1, 5, 3)
    assert [rows_in_band(kernel) for kernel in Lowered(blurred, x, w).all_kernels] == [1, 1]
    assert_close(ms.jit(blurred)(x, w), blurred(x, w), 1e-5, scaled=True)
