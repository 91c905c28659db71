"""Convolution, pooling, padding and resizing: compiled, at their edges, and as layers."""

import numpy as np
import pytest
from support.cases.spatial import CASES, IMAGE, INPUTS, LINE, convolved, slid, transposed
from support.cases.table import assert_matches

import mscc as ms
from mscc import Tensor, nn, ops
from mscc.ir.tree import leaves, map_tree


def ones(*shape):
    return np.ones(shape, np.float32)


def test_compiled_results_and_gradients_at_run_time_sizes():
    """The first of these has a loop in its gradient. `MSCC_TEST_ALL_CASES=1` has the whole table compiled."""
    cases = [next(case for case in CASES if case.name == name) for name in ("conv1d", "max_pool1d", "ResizeLinear1D")]
    arguments = [case.tensors() for case in cases]

    def run_all(*inputs):
        pairs = [(case, (x, *args[1:])) for case, args, x in zip(cases, arguments, inputs, strict=True)]
        return [(case.run(args), ms.grad(case.total, case.floats)(*args)) for case, args in pairs]

    inputs = [args[0] for args in arguments]
    signature = [Tensor(shape=[None, x.shape[1], *[None] * (x.ndim - 2)], dtype=x.dtype) for x in inputs]
    assert_matches(ms.jit(run_all, signature)(*inputs), run_all(*inputs), "compiled", 1e-4)


@pytest.mark.parametrize("size", [2, 6])
def test_max_pooling_gives_the_gradient_to_the_first_of_equals(size):
    gradient = ms.grad(lambda x: ops.max_pool2d(x, size))(ops.ones((1, 1, size, size)))

    assert gradient.ravel().tolist() == [1] + [0] * (size * size - 1)


@pytest.mark.parametrize("return_indices", [False, True])
def test_max_pooling_keeps_nan_and_ignores_the_padding(return_indices):
    x = Tensor([[[-np.inf, 1, np.nan, 2, -3]]])

    found = list(leaves(ops.max_pool1d(x, 2, 2, 1, return_indices=return_indices)))

    assert_matches(found, [np.float32([[[-np.inf, np.nan, 2]]]), np.int64([[[0, 2, 3]]])][: len(found)], "pool")


def test_the_mean_of_large_float16_numbers_does_not_overflow():
    x = Tensor(np.full((1, 1, 4, 4), 60000, np.float16))

    assert float(ops.avg_pool2d(x, 4)) == float(ops.adaptive_avg_pool2d(x, 1)) == 60000


def test_convolution_layers_have_mindspores_parameters():
    line, image = nn.Conv1dTranspose(2, 4, 3, 2, group=2), nn.Conv2d(4, 2, (3, 2), 2, has_bias=True)
    padded = nn.Conv2dTranspose(4, 1, 3, 2, "pad", 1, 1)

    assert (line.weight.shape, image.weight.shape, image.bias.shape) == ((2, 2, 1, 3), (2, 4, 3, 2), (2,))
    assert np.abs(image.weight.asnumpy()).max() <= 24**-0.5
    assert_matches(line(Tensor(LINE)), transposed(LINE, line.weight.asnumpy()[:, :, 0], (14,), 2, groups=2), "line")
    expected = convolved(IMAGE, image.weight.asnumpy(), (3, 3), 2) + image.bias.asnumpy()[:, None, None]
    assert_matches(image(Tensor(IMAGE)), expected, "image")
    expected = np.pad(transposed(IMAGE, padded.weight.asnumpy(), (11, 9), 2, 1), ((0, 0), (0, 0), (0, 1), (0, 1)))
    assert_matches(padded(Tensor(IMAGE)), expected, "output_padding")


@pytest.mark.parametrize("rank", INPUTS)
def test_pooling_and_padding_layers_take_an_input_without_a_batch(rank):
    x, widths = INPUTS[rank], [(0, 0), *[(1, 1)] * rank]
    largest, _, sums, counts = slid(x, tuple(size - 1 for size in x.shape[2:]), 2, 1, 0)
    layers = {
        "MaxPool": ((2,), largest[0]),
        "AvgPool": ((2,), (sums / counts)[0]),
        "AdaptiveMaxPool": ((1,), x[0].max(tuple(range(1, rank + 1)), keepdims=True)),
        "AdaptiveAvgPool": ((1,), x[0].mean(tuple(range(1, rank + 1)), keepdims=True)),
        "ConstantPad": ((1, 7), np.pad(x[0], widths, constant_values=7)),
        "ReflectionPad": ((1,), np.pad(x[0], widths, "reflect")),
        "ReplicationPad": ((1,), np.pad(x[0], widths, "edge")),
    }
    for name, (settings, expected) in layers.items():
        assert_matches(getattr(nn, f"{name}{rank}d")(*settings)(Tensor(x[0])), expected, name)


def test_layers_that_undo_each_other():
    layers = [nn.Upsample(scale_factor=2.0), nn.PixelUnshuffle(2), nn.ChannelShuffle(2), nn.ChannelShuffle(8)]
    layers += [
        nn.PixelShuffle(2),
        nn.AvgPool2d(2, 2),
        nn.Pad(((0, 0), (0, 0), (1, 0), (0, 2))),
        nn.ZeroPad2d((0, -2, -1, 0)),
    ]

    assert_matches(nn.SequentialCell(layers)(Tensor(IMAGE)), IMAGE, "layers")


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("conv2d", (IMAGE, ones(2, 3, 1, 1)), "do not fit an input"),
        ("conv2d", (IMAGE, ones(2, 4, 7, 1)), "a window of 7 does not fit"),
        ("conv2d", (IMAGE, ones(2, 4, 1, 1), None, 1, "same", 1), "padding must be 0"),
        ("conv_transpose2d", (IMAGE, ones(4, 1, 2, 2), None, 2, 0, 2), "output_padding must be less"),
        ("pad", (LINE, (7, 0), "reflect"), "too wide"),
        ("fold", (ones(1, 4, 5), (3, 3), 2), "does not hold"),
        ("pixel_shuffle", (IMAGE, 3), "not divisible"),
        ("interpolate", (IMAGE, 2, None, "nearest", True), "align_corners has no meaning"),
        ("adaptive_avg_pool2d", (IMAGE, 0), "positive"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*map_tree(lambda x: Tensor(x) if isinstance(x, np.ndarray) else x, args))
