"""One 1024 x 1024 x 1024 float32 matrix product; both operands are arguments."""

import kit
import numpy as np

CLASS = "dense"
INFERENCE = True
N = 1024
FLOPS = 2 * N**3


def inputs(rng: kit.Rng) -> kit.Arrays:
    return kit.normal(rng, N, N), kit.normal(rng, N, N)


def reference(a: kit.Array, b: kit.Array) -> kit.Array:
    return a @ b


def build_mindspore() -> kit.Step:
    import mindspore as ms
    from mindspore import ops

    @ms.jit
    def product(a, b):
        return ops.matmul(a, b)

    return product


def build_jax() -> kit.Step:
    import jax

    return jax.jit(lambda a, b: a @ b)


def build_torch(jit: kit.Jit) -> kit.Step:
    from torch import nn

    class Product(nn.Module):
        def forward(self, a, b):
            return a @ b

    return jit(Product())


def build_ort() -> kit.Step:
    return kit.ort_from_torch(build_torch(lambda net: net), inputs(np.random.default_rng(0)))


def build_numba() -> kit.Step:
    """No hand-written loop: this is how OpenBLAS, the best GEMM on some CPUs, enters the race."""
    import numba

    return numba.njit(lambda a, b: a @ b)
