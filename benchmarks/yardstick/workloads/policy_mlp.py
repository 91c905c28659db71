"""Latency of a 64-256-256-16 tanh policy network on one observation."""

import kit
import numpy as np

CLASS = "program"
INFERENCE = True
LAYERS = kit.mlp(np.random.default_rng(0), 64, 256, 256, 16)


def inputs(rng: kit.Rng) -> kit.Arrays:
    return (kit.normal(rng, 1, 64),)


def reference(x: kit.Array) -> kit.Array:
    for w, b in LAYERS:
        x = np.tanh(x @ w.T + b)
    return x


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import Tensor, nn

    cells = []
    for w, b in LAYERS:
        cells += [nn.Dense(w.shape[1], w.shape[0], Tensor(w), Tensor(b)), nn.Tanh()]
    net = nn.SequentialCell(cells)

    @ms.jit
    def act(x):
        return net(x)

    return act


def build_jax() -> kit.Step:
    import jax
    import jax.numpy as jnp

    @jax.jit
    def act(x):
        for w, b in LAYERS:
            x = jnp.tanh(x @ w.T + b)
        return x

    return act


def build_torch(jit: kit.Jit) -> kit.Step:
    from torch import nn

    modules = []
    for w, b in LAYERS:
        modules += [kit.torch_fill(nn.Linear(w.shape[1], w.shape[0]), w, b), nn.Tanh()]
    return jit(nn.Sequential(*modules).eval())


def build_ort() -> kit.Step:
    return kit.ort_from_torch(build_torch(lambda net: net), inputs(np.random.default_rng(0)))


def build_numba() -> kit.Step:
    import numba

    (w1, b1), (w2, b2), (w3, b3) = LAYERS

    @numba.njit(fastmath=True)
    def layer(x, w, b):
        y = np.empty_like(b)
        for i in range(w.shape[0]):
            total = b[i]
            for j in range(w.shape[1]):
                total += w[i, j] * x[j]
            y[i] = np.tanh(total)
        return y

    @numba.njit(fastmath=True)
    def act(x):
        return layer(layer(layer(x[0], w1, b1), w2, b2), w3, b3).reshape(1, -1)

    return act
