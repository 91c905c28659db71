"""An LSTM (32 in, 64 hidden, batch 4) over 100 steps, written as a Python loop; the last state.

torch and ORT use their built-in LSTM, as their users would. Gate order: i, f, g, o.
"""

import kit
import numpy as np

CLASS = "program"
INFERENCE = True
STEPS, BATCH, IN, HIDDEN = 100, 4, 32, 64
_rng = np.random.default_rng(0)
WX = kit.normal(_rng, IN, 4 * HIDDEN, scale=IN**-0.5)
WH = kit.normal(_rng, HIDDEN, 4 * HIDDEN, scale=HIDDEN**-0.5)
BIAS = kit.normal(_rng, 4 * HIDDEN, scale=0.1)
BIAS[HIDDEN : 2 * HIDDEN] += 3  # a slow forget gate, so that early steps reach the result


def inputs(rng: kit.Rng) -> kit.Arrays:
    return (kit.normal(rng, STEPS, BATCH, IN),)


def reference(xs: kit.Array) -> kit.Arrays:
    h = c = np.zeros((BATCH, HIDDEN))
    for x in xs:
        i, f, g, o = np.split(x @ WX + h @ WH + BIAS, 4, axis=1)
        c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
    return h, c


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import Parameter, Tensor, nn, ops

    class Lstm(nn.Cell):
        def __init__(self):
            super().__init__()
            self.wx = Parameter(Tensor(WX), name="wx")
            self.wh = Parameter(Tensor(WH), name="wh")
            self.bias = Parameter(Tensor(BIAS), name="bias")

        @ms.jit
        def construct(self, xs):
            projected = ops.matmul(xs, self.wx) + self.bias
            h = ops.zeros((BATCH, HIDDEN), ms.float32)
            c = ops.zeros((BATCH, HIDDEN), ms.float32)
            for t in range(STEPS):
                i, f, g, o = ops.split(projected[t] + ops.matmul(h, self.wh), HIDDEN, 1)
                c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
                h = ops.sigmoid(o) * ops.tanh(c)
            return h, c

    return Lstm()


def build_jax() -> kit.Step:
    import jax
    import jax.numpy as jnp
    from jax.nn import sigmoid

    def cell(state, projected):
        h, c = state
        i, f, g, o = jnp.split(projected + h @ WH, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
        return (sigmoid(o) * jnp.tanh(c), c), None

    @jax.jit
    def lstm(xs):
        zeros = jnp.zeros((BATCH, HIDDEN))
        return jax.lax.scan(cell, (zeros, zeros), xs @ WX + BIAS)[0]

    return lstm


def build_torch(jit: kit.Jit) -> kit.Step:
    from torch import nn

    class Lstm(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = kit.torch_fill(nn.LSTM(IN, HIDDEN), WX.T, WH.T, BIAS, 0 * BIAS)

        def forward(self, xs):
            _, (h, c) = self.lstm(xs)
            return h[0], c[0]

    return Lstm().eval()


def build_inductor(jit: kit.Jit) -> kit.Step:
    import torch

    wx, wh, bias = map(kit.torch_tensor, (WX, WH, BIAS))

    @jit  # torch.compile does not trace nn.LSTM; ten steps at a time keeps the compile short
    def advance(projected, h, c):
        for p in projected.unbind():
            i, f, g, o = torch.addmm(p, h, wh).chunk(4, dim=1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return h, c

    def lstm(xs):
        state = torch.zeros(BATCH, HIDDEN), torch.zeros(BATCH, HIDDEN)
        for chunk in (xs @ wx + bias).split(10):
            state = advance(chunk, *state)
        return state

    return lstm


def build_ort() -> kit.Step:
    return kit.ort_from_torch(build_torch(lambda net: net), inputs(np.random.default_rng(0)))


def build_numba() -> kit.Step:
    import numba

    one = np.float32(1)

    @numba.njit(fastmath=True)
    def lstm(xs):
        projected = (xs.reshape(-1, IN) @ WX + BIAS).reshape(STEPS, BATCH, -1)
        h = np.zeros((BATCH, HIDDEN), np.float32)
        c = np.zeros((BATCH, HIDDEN), np.float32)
        for t in range(STEPS):
            z = projected[t] + h @ WH
            for n in range(BATCH):
                for j in range(HIDDEN):
                    i = one / (one + np.exp(-z[n, j]))
                    f = one / (one + np.exp(-z[n, HIDDEN + j]))
                    o = one / (one + np.exp(-z[n, 3 * HIDDEN + j]))
                    c[n, j] = f * c[n, j] + i * np.tanh(z[n, 2 * HIDDEN + j])
                    h[n, j] = o * np.tanh(c[n, j])
        return h, c

    return lstm
