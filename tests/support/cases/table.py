"""The form of a case, the inputs that the cases share, and NumPy references that several subjects need."""

import inspect
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import mscc as ms
from mscc import Tensor, ops
from mscc.ir.tree import leaves, map_tree
from support import numerics

normal = partial(numerics.normal, seed=np.random.default_rng(0))


X, Y, CUBE, VECTOR, ROW, SQUARE = normal(3, 4), normal(3, 4), normal(2, 3, 4), normal(3), normal(4), normal(2, 3, 3)
IMAGE, FILTERS, VOLUME = normal(2, 4, 5, 4), normal(6, 2, 3, 2), normal(1, 2, 2, 3, 2)
POSITIVE, UNIT = np.abs(X) + 0.5, 0.5 + 0.4 * np.tanh(X)
PROBABILITIES = UNIT / UNIT.sum(1, keepdims=True)
SPECIAL = np.array([1, np.nan, np.inf, -np.inf], np.float32)
INTS, DIVISORS = np.array([7, -7, 7, -6], np.int32), np.array([2, 2, -2, -2], np.int32)
TIES = np.array([[1, 3, 3, 1], [2, 2, 0, 0]], np.int32)
MASK, LABELS, ROWS = X > 0, np.array([2, 0, 3], np.int32), np.array([2, 0, 2], np.int32)
COLUMNS = np.array([[3, 0], [1, 2], [0, 2]], np.int64)


@dataclass
class Case:
    name: str
    expected: Any
    args: tuple
    kwargs: dict = field(default_factory=dict)

    @property
    def floats(self):
        """The positions of the arguments to differentiate by."""
        return tuple(at for at, arg in enumerate(self.args) if any(map(is_float, leaves(arg))))

    @property
    def is_differentiable(self):
        are_finite = all(np.isfinite(x).all() for x in leaves(self.args) if is_float(x))
        return self.floats and are_finite and any(map(is_float, leaves(self.expected))) and self.name not in CONSTANT

    def tensors(self, dtype=np.float32):
        def as_tensor(x):
            return Tensor(x.astype(dtype) if is_float(x) else x) if isinstance(x, np.ndarray) else x

        return map_tree(as_tensor, self.args)

    def run(self, args, alias=None):
        alias = alias or self.name
        if alias.startswith("Tensor."):
            return getattr(args[0], alias.removeprefix("Tensor."))(*args[1:], **self.kwargs)
        offered = getattr(ops, alias)
        if not isinstance(offered, type):
            return offered(*args, **self.kwargs)
        settings = inspect.signature(offered).parameters
        if not settings:
            return offered()(*args, **self.kwargs)
        if alias == self.name:
            return offered(**self.kwargs)(*args)
        given = inspect.signature(getattr(ops, self.name)).bind(*args, **self.kwargs).arguments
        chosen = {name: given.pop(name) for name in settings if name in given}
        return offered(**chosen)(**given)

    def total(self, *args):
        """A sum that weighs every element of the result differently. Copies keep writes from reaching `args`."""
        results = self.run(map_tree(lambda x: x.copy() if isinstance(x, Tensor) else x, args))
        outputs = [x.ravel() for x in leaves(results) if x.dtype.is_float]
        return sum((x * ops.cos(ops.arange(x.shape[0], dtype=ms.float64))).sum() for x in outputs)


class Table(list):
    def add(self, name, expected, *args, **kwargs):
        self.append(Case(name, expected, args, kwargs))


# Their results hide from differentiation, or round away a small step.
CONSTANT = {"stop_gradient", "Tensor.detach", "Tensor.half", "Tensor.float", "BatchNorm", "ctc_loss"}
CONSTANT |= {"CTCLoss", "CTCLossV2", "crop_and_resize", "ctc_greedy_decoder", "iou"}


def is_float(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"


def by_element(function, x):
    return np.vectorize(function)(x).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def standardized(x, axis, epsilon):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def updated(x, where, updates, ufunc=None):
    result = x.copy()
    ufunc.at(result, where, updates) if ufunc else result.__setitem__(where, updates)
    return result


def windows(x, size, widths=0, fill=0):
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x, [(0, 0), (0, 0), *(widths or [(0, 0)] * len(axes))], constant_values=fill)
    return sliding_window_view(padded, size, axes)


def correlated(x, filters, widths=0):
    axes = range(2, x.ndim)
    summed = np.tensordot(
        windows(x, filters.shape[2:], widths), filters, ([1, *(a + len(axes) for a in axes)], [1, *axes])
    )
    return np.moveaxis(summed, -1, 1)


def assert_matches(actual, expected, label, tolerance=2e-5):
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), label
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair, label, tolerance)
    elif isinstance(expected, np.ndarray | np.generic | Tensor):
        got, wanted = actual.asnumpy(), np.asarray(expected)
        assert got.shape == wanted.shape, label
        # NumPy 1 takes a float32 scalar with a Python float to float64.
        assert got.dtype == wanted.dtype or (is_float(got) and is_float(wanted) and not wanted.ndim), label
        np.testing.assert_allclose(got.astype(complex), wanted.astype(complex), tolerance, tolerance, err_msg=label)
    else:
        assert actual == expected, label
