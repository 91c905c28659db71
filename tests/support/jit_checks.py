"""Compares a compiled function with the same function run eagerly, and looks at its IR."""

from collections import Counter, deque
from copy import deepcopy

import numpy as np
import pytest

from mscc import Tensor, jit


def floats(*items):
    return Tensor(np.array(items, np.float32))


def ramp(*shape):
    return Tensor(np.arange(np.prod(shape), dtype=np.float32).reshape(shape))


# Their sums are positive, negative, zero, large and small.
VECTORS = [floats(1, 2, 3), floats(-4, 1, -2), floats(0, 0, 0), floats(30, -1, 50), floats(0.25, 0.5, -0.5)]
COUNTS = [Tensor(count) for count in (3, 0, 1, 7, 12)]


def assert_same(actual, expected):
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, Tensor | np.ndarray):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, tuple | list | deque):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif hasattr(expected, "__dict__"):
        assert_same(vars(actual), vars(expected))
    else:
        assert actual == (pytest.approx(expected, rel=1e-6) if isinstance(expected, float) else expected), actual


def check(function, calls=VECTORS, *, variants=1, **options):
    """Each call, an argument or a tuple of them, must give the same result and leave its arguments the same."""
    compiled = jit(function, **options)
    for call in calls:
        args = call if isinstance(call, tuple) else (call,)
        eager_args, compiled_args = deepcopy(args), deepcopy(args)
        expected = function(*eager_args)
        assert_same(compiled(*compiled_args), expected)
        assert_same(compiled_args, eager_args)
    assert len(compiled.variants()) == variants
    return compiled


def operations(compiled):
    """How often each operator occurs in the latest variant."""
    functions = compiled.variants()[0].staged.entry.function.reachable()
    return Counter(op.operator.name for function in functions for op in function.body.walk())


class Cases(list):
    """A decorator that collects functions, for one test to run on each."""

    def __call__(self, function):
        self.append(function)
        return function

    @property
    def each(self):
        return pytest.mark.parametrize("function", self, ids=lambda function: function.__name__)
