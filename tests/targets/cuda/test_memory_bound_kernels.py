"""Depthwise convolutions, transposes and row kernels, on both sides of their schedules' choices."""

import re

import numpy as np
import pytest
from support.cuda_checks import assert_close, cuda_of, integers, normal, open_sizes, tensors

import mscc as ms
from mscc import ops

pytestmark = pytest.mark.usefixtures("gpu")


def depthwise(x, w, dy, stride, dilation, pad, is_channels_last=False):
    def convolve(x, w):
        image = x.transpose(0, 3, 1, 2) if is_channels_last else x
        y = ops.conv2d(image, w, None, stride, "pad", pad, dilation, groups=image.shape[1])
        return y.transpose(0, 2, 3, 1) if is_channels_last else y

    y, backward = ms.vjp(convolve, x, w)
    return [ops.relu(y + 1), *backward(dy)]


def depthwise_case(shape, multiplier, taps, stride, dilation, pad):
    """Returns the arguments, and the results from a loop over the taps."""
    (batch, channels, *lengths), sides = shape, [(0, 0), (0, 0), (pad, pad), (pad, pad)]
    stops = [(length + 2 * pad - (k - 1) * dilation - 1) // stride + 1 for length, k in zip(lengths, taps, strict=True)]
    x, w, dy = normal(*shape), normal(channels * multiplier, 1, *taps), normal(batch, channels * multiplier, *stops)
    image = np.pad(x.astype(float), sides).repeat(multiplier, axis=1)
    y, dx, dw = np.zeros(dy.shape), np.zeros(image.shape), np.zeros(w.shape)
    for tap in np.ndindex(*taps):
        met = ..., *(slice(k * dilation, k * dilation + n * stride, stride) for k, n in zip(tap, stops, strict=True))
        weights = w[(..., *tap)][..., None]
        y += image[met] * weights
        dx[met] += dy * weights
        dw[(slice(None), 0, *tap)] = (image[met] * dy).sum((0, 2, 3))
    dx = dx[..., pad : pad + lengths[0], pad : pad + lengths[1]].reshape(batch, channels, multiplier, *lengths).sum(2)
    return [x, w, dy], [np.maximum(y + 1, 0), dx, dw]


def channels_last(first, second, third, last):
    return [
        np.ascontiguousarray(x.transpose(0, 2, 3, 1)) if at != last else x
        for at, x in enumerate((first, second, third))
    ]


@pytest.mark.slow
def test_a_depthwise_convolution_and_its_gradients_are_right_in_either_layout():
    # Each has a shape, a multiplier, the taps, the stride, the dilation, the padding, and whether channels come last.
    cases = [
        ((3, 4, 18, 17), 1, (3, 3), 1, 1, 1, False),
        ((2, 5, 11, 14), 1, (3, 2), 2, 1, 1, True),
        ((2, 3, 13, 9), 2, (2, 3), 3, 2, 2, False),
        ((1, 2, 1, 70), 1, (1, 51), 2, 1, 0, False),
    ]
    arguments, expected = zip(*(depthwise_case(*case[:-1]) for case in cases), strict=True)
    arguments = [tensors(*(channels_last(*x, 1) if case[-1] else x)) for x, case in zip(arguments, cases, strict=True)]
    every = ms.jit(lambda groups: [depthwise(*group, *case[3:]) for group, case in zip(groups, cases, strict=True)])
    for case, got, wanted in zip(cases, every(arguments), expected, strict=True):
        assert_close(got, channels_last(*wanted, 2) if case[-1] else wanted)
    # The result and the gradient of the image share a launch, and the gradient of the filter takes two.
    assert cuda_of(lambda *x: depthwise(*x, *cases[0][3:]), *arguments[0]).count("gpu::launch(") == 3


def test_a_depthwise_convolution_takes_run_time_sizes_and_multiplies_only_real_padding():
    def both(x, w):
        y, backward = ms.vjp(lambda x, w: ops.conv2d(x, w, None, 2, "pad", 1, groups=3), x, w)
        return [y, *backward(ops.ones_like(y))]

    open_image = ms.Tensor(shape=[None, 3, None, None], dtype=ms.float32)
    compiled = ms.jit(both, [open_image, ms.Tensor(shape=[3, 1, 3, 3], dtype=ms.float32)])
    w = normal(3, 1, 3, 3).copy()
    w[1, 0, 0, 1] = np.inf
    for shape in [(2, 3, 9, 12), (3, 3, 30, 31), (1, 3, 1, 1), (0, 3, 4, 4)]:
        arguments = tensors(normal(*shape), w)
        for got, wanted in zip(compiled(*arguments), both(*arguments), strict=True):
            np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-5, atol=1e-4)


def test_average_pooling_and_its_gradient_take_one_kernel_each():
    def pooled(x, dy):
        y, backward = ms.vjp(lambda x: ops.avg_pool2d(x, 3, 2, 1), x)
        return [y, *backward(dy)]

    (x, _, dy), _ = depthwise_case((2, 3, 9, 10), 1, (3, 3), 2, 1, 1)
    assert_close(ms.jit(pooled)(*tensors(x, dy)), pooled(*tensors(x, dy)))
    source = cuda_of(pooled, *tensors(x, dy))
    assert source.count("gpu::launch(") == 1 and "runs 3 small kernels" in source  # The third divides `dy`.


def test_transposes_go_through_tiles_whatever_their_axes_and_edges():
    def several(a, b, c, pixels):
        written = b * 0
        written.T[1:] += a[1:] * 2
        return (
            a.T * 3 + b,
            (a.T > b).sum(),
            c.transpose(2, 0, 3, 1) + 1,
            c[..., ::-1].swapaxes(2, 3) * 2,
            pixels.T + 1,
            written,
        )

    arrays = (
        normal(67, 70),
        normal(70, 67),
        normal(2, 33, 9, 35).astype(np.float16),
        integers(99, 1500, 3, dtype=np.int8),
    )
    assert_close(ms.jit(several)(*tensors(*arrays)), several(*arrays), tolerance=1e-6)
    assert cuda_of(several, *tensors(*arrays)).count("MSCC_SHARED(") >= 5

    compiled = ms.jit(lambda x: x.swapaxes(1, 2) + 1, open_sizes(normal(1, 1, 1)))
    for shape in [(2, 33, 65), (3, 1, 5), (2, 0, 3), (2, 3, 0)]:
        assert_close(compiled(ms.Tensor(normal(*shape))), normal(*shape).swapaxes(1, 2) + 1, tolerance=0)


def softmax(x):
    powers = np.exp(x.astype(float) - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def test_a_row_is_read_once_from_registers_or_shared_memory():
    shapes = [(40, 7), (30, 600), (5, 4100), (2, 8192 + 8192 + 300)]
    arrays = [*(normal(*shape) for shape in shapes), normal(32, 520).astype(np.float16)]
    *singles, halves = ms.jit(lambda xs: [ops.softmax(x) for x in xs])(tensors(*arrays))
    assert_close(singles, [softmax(x) for x in arrays[:-1]])
    assert_close(halves, softmax(arrays[-1]), tolerance=2e-3)
    source = cuda_of(ops.softmax, ms.Tensor(arrays[-1]))
    assert source.count("load<8>") == 1 and "int32_t row" in source and not re.search(r"\blogits\[|\bx\[", source)

    def gradient(y, dy):
        return y * (dy - (y * dy).sum(axis=1, keepdims=True))

    compiled = ms.jit(gradient, open_sizes(normal(1, 1), normal(1, 1)))
    for shape in [(9, 1), (9, 512), (3, 513), (2, 9000), (0, 600), (2, 0)]:
        y, dy = normal(*shape), normal(*shape)[::-1].copy()
        assert_close(compiled(*tensors(y, dy)), gradient(y.astype(float), dy))


def test_indices_stay_wide_where_a_tensor_is_huge():
    sources = [cuda_of(lambda x: x[:, None] * x, ms.Tensor(normal(size))) for size in (1 << 10, 1 << 16)]
    assert ["int32_t point" in source for source in sources] == [True, False]
