"""Pairs of programs that differ in one factor: a size, a dtype or a spelling.

A program is a call to time, and the amount of work that it does, in any unit that both of a pair share.
"""

import numpy as np

import mscc as ms
from mscc import nn, ops

rng = np.random.default_rng(0)


def normal(*shape):
    return ms.Tensor(rng.standard_normal(shape, np.float32))


def call(function, *arguments, is_open=False, work=1):
    signature = [ms.Tensor(shape=[None, *x.shape[1:]], dtype=x.dtype) for x in arguments]
    compiled = ms.jit(function, input_signature=signature) if is_open else ms.jit(function)
    return lambda: compiled(*arguments), work


def linear(dtype):
    w, scale = ms.Parameter((normal(2048, 2048) * 20).astype(dtype)), normal(2048)
    return call(lambda x: x @ w.astype(ms.float32).T * scale, normal(1, 2048))


def perceptron(rows, is_open=False, is_guarded=False):
    net = nn.SequentialCell(nn.Dense(8, 32), nn.Tanh(), nn.Dense(32, 32), nn.Tanh(), nn.Dense(32, 1))
    gradients = ms.grad(lambda x: (net(x) ** 2).mean(), None, net.trainable_params())

    def guarded(x):
        return gradients(x) if x[0, 0] < 100 else tuple(ops.zeros_like(p) for p in net.trainable_params())

    return call(guarded if is_guarded else lambda x: gradients(x), normal(rows, 8), is_open=is_open, work=rows)


def convolution(size, is_open=False):
    layer = nn.Conv2d(128, 128, 3)
    return call(lambda x: layer(x), normal(2, 128, size, size), is_open=is_open, work=size * size)


def depthwise(side):
    layer = nn.Conv2d(96, 96, side, group=96)
    return call(lambda x: layer(x), normal(2, 96, 56, 56), work=side * side)


def clipping(dtype=ms.float32, is_flat=False, is_open=False):
    w = normal(64, 64).astype(dtype)

    def one(x):
        g = ms.grad(lambda w: ops.tanh(w @ x).sum())(w)
        flat = g.reshape(-1) if is_flat else g
        return g / ops.maximum(ops.sqrt((flat * flat).sum()), 1)

    work = 2 if dtype == ms.float64 else 1
    return call(lambda xs: ms.vmap(one)(xs).mean(0), normal(256, 64).astype(dtype), is_open=is_open, work=work)


def cache(spelling):
    keys = ms.Parameter(ops.zeros((8, 4096, 64)))

    def write(k, at):
        t = int(at)
        if spelling == "index":
            keys[:, t] = k
        else:
            keys[:, t : t + 1] = k[:, None]
        total = keys[:, :64].sum()
        if spelling == "checked":
            assert ops.isfinite(total)
        return total

    return call(write, normal(8, 64), ms.Tensor(3))


PAIRS = {
    "weights in bfloat16": lambda: (linear(ms.float32), linear(ms.bfloat16)),
    "weights in int8": lambda: (linear(ms.float32), linear(ms.int8)),
    "a prime number of rows": lambda: (perceptron(4096), perceptron(4093)),
    "rows known at run time": lambda: (perceptron(4096), perceptron(4096, is_open=True)),
    "the same gradient under an if": lambda: (perceptron(4096), perceptron(4096, is_guarded=True)),
    "an image of odd size": lambda: (convolution(56), convolution(55)),
    "images counted at run time": lambda: (convolution(56), convolution(56, is_open=True)),
    "a depthwise filter of 7 by 7": lambda: (depthwise(5), depthwise(7)),
    "clipping in float64": lambda: (clipping(), clipping(ms.float64)),
    "clipping a flattened gradient": lambda: (clipping(), clipping(is_flat=True)),
    "clipping a run-time batch": lambda: (clipping(), clipping(is_open=True)),
    "a cache written by index": lambda: (cache("slice"), cache("index")),
    "a cache written before a check": lambda: (cache("slice"), cache("checked")),
}
