"""A tensor of points is computed one component at a time, where that keeps it out of memory."""

import numpy as np
from support.compiler_checks import Lowered, assert_close, doubles, single, with_open_axes

import mscc as ms
from mscc import ops


def forces(x, scales):
    apart = (x[:, None] - x[None]) * scales
    size = ops.rsqrt((apart * apart).sum(-1, keepdims=True) + 1)
    return (apart * size).sum(1), (apart[..., 0] * apart[..., 2]).max(1), ops.cat([apart, size], -1).min(1)


def test_pairwise_differences_are_never_stored():
    x, scales = single(70, 3), single(3, seed=1)
    assert Lowered(forces, x, scales).largest_temporary < 70 * 70
    compiled = ms.jit(forces, (with_open_axes(x, 0), scales))
    for count in (70, 1, 19):
        points, factors = doubles(x[:count], scales)
        apart = (points[:, None] - points[None]) * factors
        size = ((apart * apart).sum(-1, keepdims=True) + 1) ** -0.5
        expected = (apart * size).sum(1), (apart[..., 0] * apart[..., 2]).max(1), np.dstack([apart, size]).min(1)
        assert_close(compiled(x[:count], scales), expected, 1e-5)
