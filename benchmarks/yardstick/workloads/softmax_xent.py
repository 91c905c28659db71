"""Mean softmax cross-entropy of 512 x 4096 logits with integer labels: value and gradient."""

import kit
import numpy as np

CLASS = "fusion"
ROWS, CLASSES = 512, 4096


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.normal(rng, ROWS, CLASSES, scale=3), rng.integers(0, CLASSES, ROWS, dtype=np.int32)


def reference(logits: kit.Array, labels: kit.Array) -> kit.Arrays:
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    picked = np.arange(CLASSES) == labels[:, None]
    return -np.log(p[picked]).mean(), (p - picked) / ROWS


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import ops

    def loss(logits, labels):
        return ops.cross_entropy(logits, labels)

    @ms.jit
    def step(logits, labels):
        return ms.value_and_grad(loss)(logits, labels)

    return step


def build_jax() -> kit.Step:
    import jax
    import jax.numpy as jnp

    def loss(logits, labels):
        picked = jnp.take_along_axis(logits, labels[:, None], 1)[:, 0]
        return (jax.nn.logsumexp(logits, 1) - picked).mean()

    return jax.jit(jax.value_and_grad(loss))


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    @jit
    def loss(logits, labels):
        return torch.nn.functional.cross_entropy(logits, labels)

    def step(logits, labels):
        logits = logits.detach().requires_grad_()
        value = loss(logits, labels)
        return value, torch.autograd.grad(value, logits)

    return step
