"""The image measures, and the other layers that libraries build on."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.layer_checks import assert_close, normal, randomized, sigmoid, staged

import mscc as ms
from mscc import Tensor, nn
from mscc.nn.recurrent import RNNCellBase, one_step

A = 2 * sigmoid(normal(2, 3, 9, 10))
B = 0.7 * A + 0.6 * sigmoid(normal(2, 3, 9, 10))


def similarity(x, y, size):
    """For pixels up to 2, and a window whose deviation is 1.5."""
    offsets = np.arange(size) - (size - 1) // 2
    window = np.exp(-(offsets[:, None] ** 2 + offsets**2) / 4.5)

    def mean(z):
        return (sliding_window_view(z.astype(float), (size, size), (2, 3)) * window).sum((-2, -1)) / window.sum()

    a, b = mean(x), mean(y)
    contrast = (2 * (mean(x * y) - a * b) + 0.06**2) / (mean(x * x) - a * a + mean(y * y) - b * b + 0.06**2)
    return (contrast * (2 * a * b + 0.02**2) / (a * a + b * b + 0.02**2)).mean((2, 3)), contrast.mean((2, 3))


def test_the_image_layers():
    def layers(x, y):
        measures = nn.PSNR(2), nn.SSIM(2, 4), nn.MSSSIM(2, (0.3, 0.7), 3)
        return *(each(x, y) for each in measures), *nn.ImageGradients()(x), nn.CentralCrop(0.5)(x)

    halves = [each[:, :, :8].reshape(2, 3, 4, 2, 5, 2).mean((3, 5)) for each in (A, B)]
    expected = (
        10 * np.log10(4 / ((A - B) ** 2).mean((1, 2, 3))),
        similarity(A, B, 4)[0].mean(1),
        (similarity(A, B, 3)[1] ** 0.3 * similarity(*halves, 3)[0] ** 0.7).mean(1),
        np.diff(A, axis=2, append=A[:, :, -1:]),
        np.diff(A, axis=3, append=A[..., -1:]),
        A[..., 2:7, 2:8],
    )
    for function in (layers, staged(layers)):
        for result, wanted in zip(function(Tensor(A), Tensor(B)), expected, strict=True):
            assert_close(result, wanted)
    with pytest.raises(ValueError, match="the images have the shapes"):
        nn.PSNR()(Tensor(A), Tensor(B[:1]))


def test_the_dense_layers():
    x, linear, combined = normal(4, 3), nn.Linear(3, 2), nn.DenseBnAct(3, 2, has_bn=True, activation="relu")
    weights = randomized(linear)
    assert_close(linear(Tensor(x)), x @ weights["weight"].T + weights["bias"])
    assert_close(linear(Tensor(x)), nn.Dense.bias_add(nn.Dense.matmul(x, linear.weight), linear.bias).asnumpy())
    weights = randomized(combined)
    hidden = (x @ weights["dense.weight"].T + weights["dense.bias"]) * weights["batchnorm.gamma"]
    assert_close(combined(Tensor(x)), np.maximum(hidden + weights["batchnorm.beta"], 0))


def test_a_recurrent_cell_of_ones_own():
    class Cell(RNNCellBase):
        def construct(self, x, h):
            return one_step("tanh", x, h, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)

    cell, x, h = Cell(3, 4, True, num_chunks=1), normal(2, 3), normal(2, 4)
    w = randomized(cell)
    expected = np.tanh(x @ w["weight_ih"].T + h @ w["weight_hh"].T + w["bias_ih"] + w["bias_hh"])
    assert_close(staged(cell)(Tensor(x), Tensor(h)), expected)
    cell.reset_parameters()
    assert all(abs(each).max() <= 0.5 for each in cell.get_parameters()) and isinstance(nn.GRUCell(1, 1), RNNCellBase)


def test_mints_optimizers_take_a_step():
    for kind, expected in ((ms.mint.optim.SGD, 0.8), (ms.mint.optim.Adam, 0.9), (ms.mint.optim.AdamW, 0.899)):
        weight = ms.Parameter([1.0], name="w")
        kind([weight], lr=0.1)((Tensor([2.0]),))
        assert_close(weight, np.float32([expected]))


def test_a_cell_learns_its_path():
    net = nn.SequentialCell(nn.DenseBnAct(1, 1)).set_comm_fusion(2).set_broadcast_flag()
    net.update_cell_prefix()
    assert net[0].dense.param_prefix == "0.dense" and net[0].dense.broadcast_flag
