"""The operator tests that the `onnx` package ships, each staged and run in the IR interpreter."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from support.onnx_checks import on_onnx_runtime

import mscc as ms
import mscc.onnx
from mscc.functional.subprograms import Interpreted

RANDOM = {"RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike", "Bernoulli", "Dropout"}


def is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" and value.dtype.isbuiltin == 1


def save_with_one_input(case, path):
    """Axes and shapes must be known when compiling, so the other inputs become initializers."""
    for declared, value in list(zip(case.model.graph.input, case.data_sets[0][0], strict=True))[1:]:
        case.model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), declared.name))
    del case.model.graph.input[1:]
    onnx.save(case.model, path)


def agree(results, case):
    expected = case.data_sets[0][1]
    return len(results) == len(expected) and all(
        (a.shape, a.dtype) == (b.shape, b.dtype) and np.allclose(a, b, case.rtol, max(case.atol, 1e-6), equal_nan=True)
        for a, b in zip(results, expected, strict=True)
    )


@pytest.mark.slow
def test_what_onnx_runtime_passes_is_right_or_refused(tmp_path):
    warnings.simplefilter("ignore")
    right, refused, wrong, path = [], [], [], tmp_path / "case.onnx"
    for case in collect_testcases(None):
        inputs, outputs = case.data_sets[0] if case.data_sets else ([], [])
        if not (inputs and all(map(is_plain, [*inputs, *outputs]))):
            continue
        if RANDOM & {node.op_type for node in case.model.graph.node}:
            continue
        save_with_one_input(case, path)
        x = np.asarray(inputs[0])
        try:
            if not agree(on_onnx_runtime(path, x), case):
                continue
        except Exception:  # Its errors have no common base.
            continue
        try:
            results = Interpreted(mscc.onnx.load(path))(ms.Tensor(x))
        except NotImplementedError:
            refused.append(case.name)
        else:
            arrays = [each.asnumpy() for each in (results if isinstance(results, tuple) else [results])]
            (right if agree(arrays, case) else wrong).append(case.name)
    assert wrong == []
    assert len(right) > 0.95 * len(right + refused), refused
