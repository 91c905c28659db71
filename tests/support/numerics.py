"""Random inputs, and the comparison of results. Each family of tests binds its own defaults with `partial`."""

import numpy as np

import mscc as ms
from mscc.ir.tree import leaves, map_tree


def normal(*shape, dtype=np.float32, seed=None):
    """Draws standard normal numbers, which depend only on `shape` and `seed` unless `seed` is a Generator."""
    if not isinstance(seed, np.random.Generator):
        seed = np.random.default_rng(shape if seed is None else [seed, *shape])
    return seed.standard_normal(shape).astype(dtype)


def arrays(tree):
    return map_tree(lambda item: item.asnumpy() if isinstance(item, ms.Tensor) else item, tree)


def assert_close(got, expected, tolerance=1e-9, *, floor=1.0, scaled=False):
    """Requires equal shapes, and `|got - expected| <= tolerance * (|expected| + floor)`, for each leaf.

    With `scaled`, the floor grows with the largest finite element that is expected, as the error of a long sum does.
    """
    for number, (one, wanted) in enumerate(zip(leaves(arrays(got)), leaves(arrays(expected)), strict=True)):
        one, wanted = np.asarray(one), np.asarray(wanted)
        assert one.shape == wanted.shape, f"result {number}"
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1) if scaled else 1
        np.testing.assert_allclose(one, wanted, tolerance, tolerance * floor * scale, err_msg=f"result {number}")
