"""Chains of stencils and of cheap layers run in strips, and give what eager execution gives."""

import pytest
from support.compiler_checks import Lowered, assert_close, single

import mscc as ms
from mscc import ops

EXPAND, DEPTHWISE, PROJECT = single(24, 8, 1, 1), single(24, 1, 3, 3), single(8, 24, 1, 1)


def blurs(x):
    across = x[:, 2:] - x[:, :-2]
    squares = (across[:-2] + 2 * across[1:-1] + across[2:]) ** 2
    padded = ops.pad(squares, (0, 0, 2, 3), value=0.5)
    return padded[5:] * padded[:-5] + ops.maximum(padded[1:-4], padded[4:-1])


def strided(x):
    smooth = ops.tanh(x[1:] + x[:-1])
    coarse = smooth[:-2:2] + smooth[1:-1:2] + smooth[2::2]
    return coarse[3:] - coarse[:-3].cumsum(1)


def inverted_residual(x):
    wide = ops.relu(ops.conv2d(x, EXPAND))
    return ops.conv2d(ops.relu(ops.conv2d(wide, DEPTHWISE, None, 2, "pad", 1, groups=24)), PROJECT)


def over_channels(x):
    return ops.softmax(x, 1) * x


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (blurs, (1031, 400)),
        (strided, (1030, 400)),
        (inverted_residual, (1, 8, 141, 100)),
        (over_channels, (2, 21, 67, 128)),
    ],
)
def test_a_chain_runs_in_strips(function, shape):
    x = single(*shape)
    assert Lowered(function, x).is_tiled
    assert_close(ms.jit(function)(x), function(x), 1e-5, scaled=True)


def test_a_chain_of_costly_layers_is_left_whole():
    w = single(64, 64, 3, 3)

    def layers(x):
        return ops.conv2d(ops.relu(ops.conv2d(x, w, None, 1, "same")), w, None, 1, "same")

    assert not Lowered(layers, single(1, 64, 80, 80)).is_tiled


def test_a_strip_fills_only_the_padding_that_it_can_reach():
    def widely_padded(x):
        padded = ops.pad(ops.tanh(x[1:] + x[:-1]), (1, 0, 900, 500), value=0.5)
        return padded[1:] * padded[:-1]

    x = single(402, 299)
    lowered = Lowered(widely_padded, x)
    assert lowered.is_tiled and lowered.largest_temporary < 900 * 300 * 4
    assert_close(ms.jit(widely_padded)(x), widely_padded(x), 1e-5)


def test_small_writes_to_a_large_tensor_stay_in_place():
    grid = ms.Parameter(ops.zeros((1000, 500)))

    def set_edges(inflow):
        grid[:, 0] = grid[:, 1] + inflow
        grid[:, -1] = grid[:, -2]

    assert not Lowered(set_edges, single(1000)).is_tiled


def test_a_stride_does_not_make_the_strips_thin():
    lowered = Lowered(lambda x: (x.T * 2).cumsum(1)[::2] + 1, single(1024, 1024))
    assert [op.attrs["size"] for op in lowered.function.body.ops if op.operator.name == "map_tiles"] == [16]
