"""Fifty explicit steps of the heat equation on a 512 x 512 grid whose border is held at zero."""

import kit
import numpy as np

CLASS = "fusion"
INFERENCE = True
SIZE, STEPS, ALPHA = 512, 50, 0.2


def inputs(rng: kit.Rng) -> kit.Arrays:
    return (np.pad(kit.normal(rng, SIZE - 2, SIZE - 2), 1),)


def interior(u):
    """The next values inside the border; the same slices serve every engine's tensors."""
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return (1 - 4 * ALPHA) * u[1:-1, 1:-1] + ALPHA * around


def reference(u: kit.Array) -> kit.Array:
    for _ in range(STEPS):
        u = np.pad(interior(u), 1)
    return u


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import ops

    @ms.jit
    def diffuse(u):
        for _ in range(STEPS):
            u = ops.pad(interior(u), (1, 1, 1, 1))
        return u

    return diffuse


def build_jax() -> kit.Step:
    import jax
    import jax.numpy as jnp

    @jax.jit
    def diffuse(u):
        return jax.lax.fori_loop(0, STEPS, lambda _, u: jnp.pad(interior(u), 1), u)

    return diffuse


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    @jit
    def advance(u):
        return torch.nn.functional.pad(interior(u), (1, 1, 1, 1))

    def diffuse(u):
        for _ in range(STEPS):
            u = advance(u)
        return u

    return diffuse


def build_numba() -> kit.Step:
    import numba

    keep, alpha = np.float32(1 - 4 * ALPHA), np.float32(ALPHA)

    @numba.njit(parallel=True, fastmath=True)
    def advance(u, new):
        for row in numba.prange(SIZE - 2):
            above, here, below, out = u[row], u[row + 1], u[row + 2], new[row + 1]
            for j in range(1, SIZE - 1):
                out[j] = keep * here[j] + alpha * (above[j] + below[j] + here[j - 1] + here[j + 1])

    @numba.njit
    def diffuse(start):
        u, new = start.copy(), np.zeros_like(start)
        for _ in range(STEPS):
            advance(u, new)
            u, new = new, u
        return u

    return diffuse
