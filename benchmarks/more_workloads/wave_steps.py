"""Forty leapfrog steps of the wave equation on a 300 x 420 grid whose border is held at zero."""

import kit

CLASS = "fusion"
INFERENCE = True
STEPS, COURANT = 40, 0.2


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.normal(rng, 300, 420), kit.normal(rng, 300, 420)


def advance(pad, before, now):
    middle = now[1:-1, 1:-1]
    curvature = now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:] - 4 * middle
    return now, pad(2 * middle - before[1:-1, 1:-1] + COURANT * curvature)


def looped(pad):
    def run(before, now):
        for _ in range(STEPS):
            before, now = advance(lambda x: pad(x, (1, 1, 1, 1)), before, now)
        return now

    return run


def build_mindspore() -> kit.Step:
    import mindspore as ms

    return ms.jit(looped(ms.ops.pad))


def build_torch(jit: kit.Jit) -> kit.Step:
    import torch

    return jit(looped(torch.nn.functional.pad))


def build_jax() -> kit.Step:
    import jax

    def step(_, pair):
        return advance(lambda x: jax.numpy.pad(x, 1), *pair)

    return jax.jit(lambda *pair: jax.lax.fori_loop(0, STEPS, step, pair)[1])
