"""bfloat16, which NumPy lacks: eagerly, compiled, in files, and at the boundary of a package."""

import json
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.command_line import compile_to, load, output_of, run, write_program

import mscc as ms
from mscc import Tensor, nn, ops

# What each float64 rounds to: ties go to even, and a hair above a tie goes up, which float32 would not see.
ROUNDED = {
    1 + 2**-8: 1,
    1 + 3 * 2**-8: 1 + 2**-6,
    1 + 2**-8 + 2**-40: 1 + 2**-7,
    -3.0e38: -(2.0**127) * 226 / 128,
    3.4e38: np.inf,
    -np.inf: -np.inf,
    3 * 2.0**-134: 2.0**-132,
    2.0**-134: 0,
    np.nan: np.nan,
}


def values(tensor):
    return tensor.astype(ms.float64).asnumpy()


def both_ways(function, *arguments):
    return function(*arguments), ms.jit(function)(*arguments)


def test_casts_round_once_to_nearest_even():
    def casts(wide, whole, nans):
        narrow = wide.astype(ms.bfloat16)
        return narrow, narrow[2] * 1, narrow.astype(ms.int8), whole.astype(ms.bfloat16), nans.astype(ms.bfloat16)

    nans = np.array([0x7F800001, 0xFFFFFFFF] * 9, np.uint32).view(np.float32)
    arguments = Tensor(np.array([*ROUNDED] * 3)), Tensor([257, 2**24 + 2**16 + 1]), Tensor(nans)
    for narrow, element, cut, whole, still_nans in both_ways(casts, *arguments):
        assert_array_equal(values(narrow), [*ROUNDED.values()] * 3)
        assert (element.dtype, float(element)) == (ms.bfloat16, 1 + 2**-7)
        assert cut.tolist() == [1, 1, 1, -128, 127, -128, 0, 0, 0] * 3
        assert whole.tolist() == [256, 2**24 + 2**17]
        assert np.isnan(values(still_nans)).all()


def test_each_operation_rounds_but_sums_are_wide(capsys):
    def compute(x, w):
        total = x[0, 0] * 0
        while total < 3:
            total = total + x[0, 0]
        print(total)
        gradient = ms.grad(lambda w: ops.relu(x @ w).sum())(w)
        return (x + 256) - 256, x.sum(1), x @ w, ops.cumsum(x, 1)[:, -1], ops.sort(w, 0)[0], x.max(), gradient, total

    x, w = ops.ones((2, 1024), ms.bfloat16), Tensor(np.tile([[2.0], [-1]], (512, 1)), ms.bfloat16)
    expected = [
        np.zeros((2, 1024)),
        [1024] * 2,
        [[512]] * 2,
        [1024] * 2,
        [[-1]] * 512 + [[2]] * 512,
        1,
        [[2]] * 1024,
        3,
    ]
    for results in both_ways(compute, x, w):
        assert {result.dtype for result in results} == {ms.bfloat16}
        for result, wanted in zip(results, expected, strict=True):
            assert_array_equal(values(result), wanted)
    assert capsys.readouterr().out == "3\n3\n"


def test_compiled_code_tells_it_from_other_types_of_its_size():
    double = ms.jit(lambda x: x + x)

    for dtype in (ms.bfloat16, ms.bfloat16, ms.uint16, ms.bfloat16):
        result = double(Tensor([3], dtype))
        assert (result.dtype, result.tolist()) == (dtype, [6])


@pytest.mark.parametrize(
    ("other", "result"),
    [(ms.bool_, ms.bfloat16), (ms.int64, ms.bfloat16), (ms.float16, ms.float32), (ms.float64, ms.float64)],
)
def test_promotion(other, result):
    x = Tensor([1.5], "bfloat16")

    assert (x + Tensor([1], other)).dtype is (Tensor([1], other) * x).dtype is result
    assert (x * 2.5).dtype is ms.bfloat16


@pytest.mark.parametrize("name", ["weights.ckpt", "weights.safetensors"])
def test_a_layer_and_its_checkpoint(tmp_path, name):
    layer, x = nn.Dense(4, 3, dtype=ms.bfloat16), ops.rand(2, 4, dtype=ms.bfloat16)
    ms.save_checkpoint(layer, str(tmp_path / name), format=name.split(".")[1])
    weight = ms.load_checkpoint(str(tmp_path / name), format=name.split(".")[1])["weight"]

    assert (weight.dtype, weight.tolist()) == (ms.bfloat16, layer.weight.tolist())
    assert_allclose(values(layer(x)), values(x) @ values(weight).T + values(layer.bias), atol=2**-6)
    assert pickle.loads(pickle.dumps(x)).dtype is pickle.loads(pickle.dumps(x.dtype)) is ms.bfloat16
    assert repr(Tensor([1.5], ms.bfloat16)) == "Tensor(shape=[1], dtype=BFloat16, value= [ 1.50000000e+00])"


def test_a_package_speaks_float32_and_needs_only_numpy(tmp_path):
    program = """
        total = ms.Parameter(ms.Tensor([0.5, 1], ms.bfloat16), name="total")

        def add(x, step):
            print(step)
            ops.assign_add(total, step)
            return x * 1, step + 1
    """
    folder = compile_to(tmp_path / "net", write_program(tmp_path / "model.py", program), "add(bf16[N], bf16[])")
    model = load(folder).Model()

    same, step = model.add(list(ROUNDED), np.uint16(2))
    model.save(tmp_path / "saved.safetensors")

    assert (same.dtype, step.dtype, step) == (np.float32, np.float32, 3)
    assert_array_equal(same, list(ROUNDED.values()))
    assert load(folder).Model(tmp_path / "saved.safetensors").state_dict()["total"].tolist() == [2.5, 3]
    assert json.loads((folder / "manifest.json").read_text())["weights"][0]["dtype"] == "bfloat16"
    assert "const uint16_t* x" in (folder / "net.h").read_text()
    script = "import sys, net; net.add([], 0.1); print({'mscc', 'ml_dtypes'} & set(sys.modules))"
    assert output_of(run(sys.executable, "-c", script, cwd=tmp_path)) == "0.1\nset()\n"


def test_its_package_is_imported_only_when_needed():
    script = "import sys, mscc; mscc.Tensor([1]) + 1, mscc.bfloat16; print('ml_dtypes' in sys.modules)"

    assert output_of(run(sys.executable, "-c", script)) == "False\n"
