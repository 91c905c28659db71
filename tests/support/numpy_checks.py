"""These helpers compare a staged function with what the same Python gives on NumPy's arrays."""

import copy

import numpy as np

from mscc import Tensor
from mscc.functional.subprograms import Interpreted
from mscc.primitives.interpreter import run_function
from mscc.staging.export import Request, export
from mscc.staging.state.hints import NumpyMode


def assert_same_as_numpy(got, expected):
    """Types, dtypes and shapes must be equal, and values equal to rounding."""
    assert type(got) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same_as_numpy(*pair)
    elif expected is not None and not isinstance(expected, np.dtype | str | type):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        tolerance = np.finfo(expected.dtype).eps ** 0.75 if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
    else:
        assert got == expected


def check_against_numpy(function, *arrays, compiler=Interpreted, is_compiled=True):
    """Compare the result, and what becomes of the arguments. Return the staged call."""
    staged, given, own = compiler(function), copy.deepcopy(arrays), copy.deepcopy(arrays)
    assert_same_as_numpy(staged(*given), function(*own))
    assert_same_as_numpy(given, own)
    call = staged.variants()[0].staged
    hints = call.stage.hints
    if is_compiled:
        assert not call.stage.calls_back
        assert hints.numpy_mode is NumpyMode.COMPILED and not hints.constant_arguments
    return call


def stage_with_open_sizes(function, *examples, as_arrays=True):
    """Stage it as `mscc compile` does, with every size open. The function returned gives a flat list of results."""
    declared = [Tensor(shape=[None] * each.ndim, dtype=Tensor(each).dtype) for each in examples]
    exported = export([Request("f", function, declared, as_arrays)])
    (entry,), weights = exported.entries, exported.weights.values()

    def run(*arrays):
        sizes = [np.array(size) for each in arrays for size in each.shape]
        return [np.asarray(each) for each in run_function(entry.function, [*sizes, *arrays, *weights])]

    run.entry = entry
    return run
