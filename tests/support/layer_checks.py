"""What the tests of the layers share."""

import numpy as np

from mscc import Tensor
from mscc.functional.subprograms import Interpreted
from mscc.ir.tree import leaves

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standardized(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def randomized(cell):
    """Gives the Cell random weights, and returns them as arrays by name."""
    for parameter in cell.trainable_params():
        parameter.set_data(Tensor(0.5 * normal(*parameter.shape)))
    return {name: parameter.asnumpy().copy() for name, parameter in cell.parameters_dict().items()}


def staged(function, signature=None):
    """Staged as `jit` does it, and run by the IR's interpreter, which spares the C++ compiler."""
    return Interpreted(function, signature)


def assert_close(actual, expected, tolerance=1e-4):
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert np.shape(got) == np.shape(wanted)
        np.testing.assert_allclose(np.asarray(got), np.asarray(wanted), tolerance, tolerance / 10)
