"""The commands take an ONNX file where they take a Python file."""

import json
import re

import numpy as np
import onnx
import pytest
from support.command_line import compile_to, error_of, load, mscc, output_of
from support.onnx_checks import model_of, normal, saved

W = normal(4, 3)
POLICY = "g (float[batch, 4] x) => (float[batch, 3] y) { [dense] h = MatMul(x, w)  [squash] y = Tanh(h) }"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    path = saved(folder, POLICY, w=W)
    return path, compile_to(folder / "policy", path, "run(f32[B<=8,4])")


def test_an_entry_bounds_a_named_size_and_the_code_cites_nodes(built):
    package = load(built[1])
    for rows in (0, 1, 8):
        np.testing.assert_allclose(package.run(x=normal(rows, 4)), np.tanh(normal(rows, 4) @ W), atol=1e-6)
    with pytest.raises(ValueError, match="8"):
        package.run(normal(9, 4))
    assert "// model.onnx:squash  y = Tanh(h)" in (built[1] / "policy.cpp").read_text()


def test_verify_compares_with_onnx_runtime(built, tmp_path):
    (entry,) = json.loads(output_of(mscc("verify", *built, "--size", "B=5", "--json")))["entries"]
    assert (entry["reference"], entry["agrees"]) == ("ONNX Runtime", True)
    other = mscc("verify", saved(tmp_path, POLICY.replace("Tanh", "Sigmoid"), w=W), built[1], "--size", "B=5")
    assert other.returncode == 1 and "FAILED against ONNX Runtime" in other.stdout


def test_bench_takes_the_files_own_sizes_and_cites_nodes(built):
    report = output_of(mscc("bench", built[0], "--size", "batch=3", "--seconds", "0.01"))
    assert "batch=3" in report and re.search(r"model\.onnx:(dense,)?squash  y = Tanh", report)


def test_shape_arithmetic_leaves_nothing_to_run(tmp_path):
    text = """g (float[n, m, 4] x) => (float[?, 4] y) {
        shape = Shape(x)  zero = Constant<value_ints=[0]>()  one = Constant<value_ints=[1]>()
        a = Gather(shape, zero)  b = Gather(shape, one)  rows = Mul(a, b)  last = Constant<value_ints=[4]>()
        wanted = Concat<axis=0>(rows, last)  flat = Reshape(x, wanted)  y = Exp(flat) }"""
    optimized = output_of(mscc("inspect", saved(tmp_path, text), "--stage", "optimized"))
    assert re.findall(r" = (\w+)\(", optimized) == ["reshape", "exp"]


def test_names_from_the_file_stay_text(tmp_path):
    model, text = model_of(POLICY, w=W), 'int */\n#error "run"\\'
    model.graph.node[1].name = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = text
    model.graph.node[0].input[:] = model.graph.input[0].name, model.graph.initializer[0].name = "class", text
    onnx.save(model, tmp_path / "model.onnx")
    package = load(compile_to(tmp_path / "named", tmp_path / "model.onnx"))
    np.testing.assert_allclose(package.run(normal(2, 4)), np.tanh(normal(2, 4) @ W), atol=1e-6)
    assert list(package.Model().state_dict()) == [text]


@pytest.mark.parametrize(
    ("name", "advice"), [("model.pt", "torch.onnx.export"), ("model.onnx", "not an ONNX file, or is damaged")]
)
def test_a_file_that_is_no_model_leaves_no_folder(tmp_path, name, advice):
    (tmp_path / name).write_bytes(b"\x80\x02\xff")
    assert advice in error_of(mscc("compile", tmp_path / name, "-o", tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_a_loaded_model_that_is_an_entry_takes_the_graphs_names(built, tmp_path):
    (tmp_path / "user.py").write_text(f"import mscc.onnx\npolicy = mscc.onnx.load({str(built[0])!r})\n")
    output_of(
        mscc("compile", tmp_path / "user.py", "-o", tmp_path / "out", "--entry", "policy(f32[B,4])", "--emit-only")
    )
    assert "const float* x," in (tmp_path / "out/out.h").read_text()


def test_a_condition_on_data_does_not_repeat_its_arithmetic(tmp_path):
    text = """g (float[64] x) => (float[64] y) {
        h = Sin(x)  total = ReduceSum<keepdims=0>(h)  zero = Constant<value_float=0.0>()  up = Greater(total, zero)
        y = If(up) <then_branch = a () => (float[64] p) { p = Exp(x) },
                    else_branch = b () => (float[64] q) { q = Neg(x) }> }"""
    assert output_of(mscc("inspect", saved(tmp_path, text), "--stage", "optimized")).count(" = sin(") == 1


def test_a_model_is_not_taken_for_python(built, tmp_path):
    (tmp_path / "model.pb").write_bytes(model_of(POLICY, w=0 * abs(W)).SerializeToString())
    assert "end its name with .onnx" in error_of(mscc("inspect", tmp_path / "model.pb"))
    assert "mscc compile" in error_of(mscc("run", built[0]))
