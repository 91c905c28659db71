"""A GRU (24 in, 80 hidden, batch 12) over 60 steps, written as a Python loop; the last state."""

import kit
import numpy as np

CLASS = "program"
INFERENCE = True
STEPS, BATCH, IN, HIDDEN = 60, 12, 24, 80
_rng = np.random.default_rng(0)
WX, WH = (kit.normal(_rng, size, 3 * HIDDEN, scale=size**-0.5) for size in (IN, HIDDEN))


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.normal(rng, STEPS, BATCH, IN), kit.normal(rng, BATCH, HIDDEN)


def cell(sigmoid, tanh, wh, h, x):
    gates = h @ wh
    reset = sigmoid(x[:, :HIDDEN] + gates[:, :HIDDEN])
    keep = sigmoid(x[:, HIDDEN:-HIDDEN] + gates[:, HIDDEN:-HIDDEN])
    return keep * h + (1 - keep) * tanh(x[:, -HIDDEN:] + reset * gates[:, -HIDDEN:])


def unrolled(library, wx, wh):
    def run(xs, h):
        projected = xs @ wx
        for t in range(STEPS):
            h = cell(library.sigmoid, library.tanh, wh, h, projected[t])
        return h

    return run


def build_mindspore() -> kit.Step:
    import mindspore as ms

    return ms.jit(unrolled(ms.ops, ms.Parameter(WX), ms.Parameter(WH)))


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    return jit(unrolled(torch, kit.torch_tensor(WX), kit.torch_tensor(WH)))


def build_jax() -> kit.Step:
    import jax

    def step(h, x):
        return cell(jax.nn.sigmoid, jax.numpy.tanh, WH, h, x), None

    return jax.jit(lambda xs, h: jax.lax.scan(step, h, xs @ WX)[0])
