"""The program of these tests."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

WEIGHT = np.arange(48 * 160, dtype=np.float32).reshape(48, 160) % 7 - 3
layer = nn.Dense(160, 48, weight_init=ms.Tensor(WEIGHT), has_bias=False)
total = ms.Parameter(np.float32([1, 2]), name="total")
is_on = ms.Parameter(np.array([True, False]), name="is_on", requires_grad=False)


def predict(x):
    return layer(x) + x.sum(axis=0)[:48]


def gram(x):
    return x.T @ x


def collect(x):
    kept = x[x > 0]
    ops.assign_add(total, ops.where(is_on, kept.sum(), 0))
    return ops.sort(kept)[0], x.shape[0], ops.nonzero(x < 0)


def halve(level):
    while level > 1:
        level = level / 2
    return level


def settle(level):
    ops.assign_add(total, 1.0)
    return halve(level)


def slopes(levels):
    return ms.vmap(ms.grad(halve))(levels)


def counted(limits):
    def count(limit):
        steps = ms.Tensor(0, ms.int64)
        for _ in range(limit):
            steps = steps + 1
        return steps

    return ms.vmap(count)(limits)


def sum_below(count):
    return ops.sort(ops.arange(count) % 5)[0].sum()
