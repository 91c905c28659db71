"""One entry for each kind of program that the freestanding target compiles. `test_boards.py` has their answers."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

rng = np.random.default_rng(0)


def drawn(*shape):
    return ms.Parameter(ms.Tensor(rng.normal(0, 0.3, shape).astype(np.float32)))


first, second, bias = drawn(22, 37), drawn(3, 22), drawn(22)
filters, depthwise = drawn(6, 3, 3, 3), drawn(6, 1, 3, 3)
narrow = ms.quantize(drawn(70, 96), "int8")
halves = ms.Parameter(ms.Tensor(rng.normal(0, 0.3, (40, 33)).astype(np.float16)))
codes = ms.Parameter(ms.Tensor(rng.integers(-128, 128, (70, 34)).astype(np.int8)))
learned = drawn(5, 7)
optimizer = nn.Momentum([learned], 0.1, 0.9)
history = ms.Parameter(ms.Tensor(np.zeros(6, np.float32)))
mixing = ms.Parameter(ms.Tensor(np.arange(16, dtype=np.float32).reshape(4, 4) / 16))
taps = ms.Tensor(np.arange(6, dtype=np.float32))


def dense(x):
    return ops.softmax(ops.tanh(x @ first.T + bias) @ second.T, -1)


def convolve(x):
    hidden = ops.relu(ops.conv2d(x, filters, stride=2, pad_mode="pad", padding=1))
    return ops.conv2d(hidden, depthwise, groups=6).mean(axis=(2, 3))


def batched(a, b):
    return a @ b.swapaxes(-1, -2)


def quantized(x):
    return x @ narrow.T, x[:, :40] @ halves.astype(ms.float32)


def integers(x):
    return (x.astype(ms.int32) - 3) @ codes.astype(ms.int32) // 5 + 1


def spectrum(x):
    return ops.abs(ops.rfft(x)), ops.fft(x[:, :15] * 1j)


def solve(a, b):
    return ms.scipy.linalg.cho_solve(ms.scipy.linalg.cho_factor(a), b)


def halve(x, rate):
    while x.sum() > 1:
        x = x * rate
    return x.sum()


def slope(x, rate):
    return ms.grad(halve, 1)(x, rate)


def decay(x, rates):
    for _ in range(12):
        x = x * rates
    return (x + rates * rates).sum()


def recurrent(x, rates):
    """It reads a packed weight as it is stored, and sums a gradient over a loop."""
    return ms.grad(decay, 1)(x @ mixing, rates)


def capped(x, count, unused):
    """Its sizes come from data, and lowering removes the only reader of `unused`."""
    for _ in range(int(count % 3)):
        x = ops.cat([x, x[:2]])
    return ops.cumsum(ops.arange(min(int(count), 6)), 0).sum() + ops.cumsum(x, 0).sum() + x[unused % 1]


def order(x):
    return ops.sort(x)[0], ops.cumsum(x, 0), x[x > 0]


def stream(sample, at):
    history[:] = ops.cat([history[1:], sample])
    return (history * taps).sum() + history[at]


def train(x, y):
    loss, gradients = ms.value_and_grad(lambda: ((x @ learned.T - y) ** 2).mean(), None, [learned])()
    optimizer(gradients)
    return loss
