"""The gradients of softmax attention (6 sequences, 4 heads, 96 tokens, 24 wide) by queries, keys and values."""

import kit

CLASS = "dense"
SHAPE = (6, 4, 96, 24)
FLOPS = 2 * 6 * 6 * 4 * 96 * 96 * 24


def inputs(rng: kit.Rng) -> kit.Arrays:
    return tuple(kit.normal(rng, *SHAPE) for _ in range(3))


def energy(softmax, q, k, v):
    mixed = softmax(q @ k.swapaxes(-1, -2) * SHAPE[-1] ** -0.5, -1) @ v
    return (mixed * mixed).sum()


def build_mindspore() -> kit.Step:
    import mindspore as ms

    return ms.jit(ms.grad(lambda q, k, v: energy(ms.ops.softmax, q, k, v), (0, 1, 2)))


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    return jit(torch.func.grad(lambda q, k, v: energy(torch.softmax, q, k, v), (0, 1, 2)))


def build_jax() -> kit.Step:
    import jax

    return jax.jit(jax.grad(lambda q, k, v: energy(jax.nn.softmax, q, k, v), (0, 1, 2)))
