"""What the tests of the layers share."""

from functools import partial

import numpy as np

from mscc import Tensor
from mscc.functional.subprograms import Interpreted
from support import numerics

rng = np.random.default_rng(0)
normal = partial(numerics.normal, seed=rng)
assert_close = partial(numerics.assert_close, tolerance=1e-4, floor=0.1)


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
