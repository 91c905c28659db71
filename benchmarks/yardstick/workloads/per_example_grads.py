"""The gradient of private SGD: vmap of grad on a 32-64-10 network, each clipped, then averaged."""

import kit
import numpy as np

CLASS = "program"
BATCH, CLIP = 128, 6.5  # about half of the gradients are longer than CLIP
PARAMS = [a for layer in kit.mlp(np.random.default_rng(0), 32, 64, 10) for a in layer]


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.normal(rng, BATCH, 32), np.eye(10, dtype=np.float32)[rng.integers(0, 10, BATCH)]


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import ops

    matmul = ops.MatMul(transpose_b=True)  # MindSpore's vmap gets ops.matmul on vectors wrong

    def loss(w1, b1, w2, b2, x, y):
        h = ops.tanh(matmul(x.reshape(1, -1), w1) + b1)
        return -(ops.log_softmax(matmul(h, w2) + b2) * y).sum()

    def clipped_grad(w1, b1, w2, b2, x, y):
        grads = ms.grad(loss, (0, 1, 2, 3))(w1, b1, w2, b2, x, y)
        squares = 0.0
        for g in grads:
            squares = squares + (g * g).sum()
        scale = CLIP / ops.maximum(ops.sqrt(squares), CLIP)
        return [g * scale for g in grads]

    @ms.jit
    def step(w1, b1, w2, b2, x, y):
        grads = ms.vmap(clipped_grad, (None, None, None, None, 0, 0))(w1, b1, w2, b2, x, y)
        return [g.mean(0) for g in grads]

    params = [ms.Tensor(a) for a in PARAMS]
    return lambda x, y: step(*params, x, y)


def build_jax() -> kit.Step:
    import jax
    import jax.numpy as jnp

    def loss(params, x, y):
        w1, b1, w2, b2 = params
        return -(jax.nn.log_softmax(w2 @ jnp.tanh(w1 @ x + b1) + b2) * y).sum()

    def clipped_grad(params, x, y):
        grads = jax.grad(loss)(params, x, y)
        scale = CLIP / jnp.maximum(jnp.sqrt(sum((g * g).sum() for g in grads)), CLIP)
        return [g * scale for g in grads]

    @jax.jit
    def step(params, x, y):
        return [g.mean(0) for g in jax.vmap(clipped_grad, (None, 0, 0))(params, x, y)]

    params = jax.device_put(PARAMS)
    return lambda x, y: step(params, x, y)


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    params = [kit.torch_tensor(a) for a in PARAMS]

    def loss(params, x, y):
        w1, b1, w2, b2 = params
        return -((w2 @ (w1 @ x + b1).tanh() + b2).log_softmax(0) * y).sum()

    def clipped_grad(params, x, y):
        grads = torch.func.grad(loss)(params, x, y)
        scale = CLIP / sum((g * g).sum() for g in grads).sqrt().clamp(min=CLIP)
        return [g * scale for g in grads]

    @jit
    def step(x, y):
        return [g.mean(0) for g in torch.vmap(clipped_grad, (None, 0, 0))(params, x, y)]

    return step
