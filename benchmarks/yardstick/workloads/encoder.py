"""The six layers of a MiniLM-size BERT encoder (384 wide, 12 heads) on 128 embedded tokens."""

import kit
import numpy as np

CLASS = "dense"
INFERENCE = True
DEPTH, SEQ, WIDTH, HEADS, INNER, EPS = 6, 128, 384, 12, 1536, 1e-12
HEAD = WIDTH // HEADS
FLOPS = 2 * DEPTH * SEQ * WIDTH * (4 * WIDTH + 2 * INNER + 2 * SEQ)
_rng = np.random.default_rng(0)
_SHAPES = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"up": (INNER, WIDTH), "down": (WIDTH, INNER)}
LAYERS = [
    {name: kit.layer(_rng, *shape) for name, shape in _SHAPES.items()}
    | {name: kit.batch_norm(_rng, WIDTH)[:2] for name in ("norm1", "norm2")}
    for _ in range(DEPTH)
]


def inputs(rng: kit.Rng) -> kit.Arrays:
    return (kit.normal(rng, 1, SEQ, WIDTH),)


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import Tensor, nn, ops

    def dense(w, b):
        return nn.Dense(w.shape[1], w.shape[0], Tensor(w), Tensor(b))

    def norm(gamma, beta):
        return nn.LayerNorm((WIDTH,), gamma_init=Tensor(gamma), beta_init=Tensor(beta), epsilon=EPS)

    def heads(x):
        return x.reshape(1, SEQ, HEADS, HEAD).transpose(0, 2, 1, 3)

    class Layer(nn.Cell):
        def __init__(self, p):
            super().__init__()
            self.q, self.k, self.v, self.o, self.up, self.down = (dense(*p[n]) for n in _SHAPES)
            self.norm1, self.norm2 = norm(*p["norm1"]), norm(*p["norm2"])

        def construct(self, x):
            q, k, v = heads(self.q(x)), heads(self.k(x)), heads(self.v(x))
            weights = ops.softmax(ops.matmul(q, k.transpose(0, 1, 3, 2)) * HEAD**-0.5, -1)
            mixed = ops.matmul(weights, v).transpose(0, 2, 1, 3).reshape(1, SEQ, WIDTH)
            x = self.norm1(x + self.o(mixed))
            return self.norm2(x + self.down(ops.gelu(self.up(x))))

    net = nn.SequentialCell([Layer(p) for p in LAYERS])

    @ms.jit
    def encode(x):
        return net(x)

    return encode


def build_jax() -> kit.Step:
    import jax

    def dense(x, w, b):
        return x @ w.T + b

    def norm(x, gamma, beta):
        return jax.nn.standardize(x, epsilon=EPS) * gamma + beta

    @jax.jit
    def encode(x):
        x = x[0]
        for p in LAYERS:
            q, k, v = (dense(x, *p[n]).reshape(SEQ, HEADS, HEAD).swapaxes(0, 1) for n in "qkv")
            mixed = (jax.nn.softmax(q @ k.mT * HEAD**-0.5) @ v).swapaxes(0, 1).reshape(SEQ, WIDTH)
            x = norm(x + dense(mixed, *p["o"]), *p["norm1"])
            inner = jax.nn.gelu(dense(x, *p["up"]), approximate=False)
            x = norm(x + dense(inner, *p["down"]), *p["norm2"])
        return x[None]

    return encode


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch.nn.functional as F
    from torch import nn

    def dense(w, b):
        return kit.torch_fill(nn.Linear(w.shape[1], w.shape[0]), w, b)

    def norm(gamma, beta):
        return kit.torch_fill(nn.LayerNorm(WIDTH, EPS), gamma, beta)

    def heads(x):
        return x.view(1, SEQ, HEADS, HEAD).transpose(1, 2)

    class Layer(nn.Module):
        def __init__(self, p):
            super().__init__()
            self.q, self.k, self.v, self.o, self.up, self.down = (dense(*p[n]) for n in _SHAPES)
            self.norm1, self.norm2 = norm(*p["norm1"]), norm(*p["norm2"])

        def forward(self, x):
            q, k, v = heads(self.q(x)), heads(self.k(x)), heads(self.v(x))
            mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(1, SEQ, WIDTH)
            x = self.norm1(x + self.o(mixed))
            return self.norm2(x + self.down(F.gelu(self.up(x))))

    return jit(nn.Sequential(*map(Layer, LAYERS)).eval())


def build_ort() -> kit.Step:
    return kit.ort_from_torch(build_torch(lambda net: net), inputs(np.random.default_rng(0)))
