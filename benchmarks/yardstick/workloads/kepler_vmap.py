"""Kepler's equation for 20,000 orbits: vmap of a Newton loop that runs until it converges."""

import math

import kit
import numpy as np

CLASS = "program"
INFERENCE = True
ORBITS, EPSILON = 20_000, 1e-5


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.uniform(rng, 0, 2 * math.pi, ORBITS), kit.uniform(rng, 0, 0.9, ORBITS)


def reference(mean: kit.Array, ecc: kit.Array) -> kit.Array:
    x = np.full_like(mean, math.pi)
    for _ in range(30):
        x -= (x - ecc * np.sin(x) - mean) / (1 - ecc * np.cos(x))
    return x


def build_mindspore() -> kit.Step:
    """MindSpore 2.10 refuses this: its vmap takes no branch that differs across the batch."""
    import mindspore as ms
    from mindspore import ops

    def solve(mean, ecc):
        x = ops.ones_like(mean) * math.pi
        residual = x - mean
        while ops.abs(residual) > EPSILON:
            x = x - residual / (1 - ecc * ops.cos(x))
            residual = x - ecc * ops.sin(x) - mean
        return x

    @ms.jit
    def solve_all(mean, ecc):
        return ms.vmap(solve)(mean, ecc)

    return solve_all


def build_jax() -> kit.Step:
    import jax
    import jax.numpy as jnp

    def solve(mean, ecc):
        def newton(state):
            x, residual = state
            x = x - residual / (1 - ecc * jnp.cos(x))
            return x, x - ecc * jnp.sin(x) - mean

        x = jnp.full_like(mean, math.pi)
        return jax.lax.while_loop(lambda s: jnp.abs(s[1]) > EPSILON, newton, (x, x - mean))[0]

    return jax.jit(jax.vmap(solve))


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    @jit  # torch.vmap takes no Python while, so all orbits iterate until the last converges
    def newton(x, residual, mean, ecc):
        x = x - residual / (1 - ecc * torch.cos(x))
        residual = x - ecc * torch.sin(x) - mean
        return x, residual, residual.abs().max() > EPSILON

    def solve_all(mean, ecc):
        x = torch.full_like(mean, math.pi)
        residual, more = x - mean, True
        while more:
            x, residual, more = newton(x, residual, mean, ecc)
        return x

    return solve_all


def build_numba() -> kit.Step:
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def solve_all(mean, ecc):
        out = np.empty_like(mean)
        for i in numba.prange(mean.size):
            x = np.float32(math.pi)
            residual = x - mean[i]
            while abs(residual) > EPSILON:
                x -= residual / (np.float32(1) - ecc[i] * np.cos(x))
                residual = x - ecc[i] * np.sin(x) - mean[i]
            out[i] = x
        return out

    return solve_all
