"""A package holds a weight that only GEMMs read in packed form alone, and its user cannot tell."""

import numpy as np
from support.command_line import compile_to, load, write_program

import mscc as ms

PROGRAM = """
    rng = np.random.default_rng(0)
    shapes = {"filter": (35, 9, 3, 2), "dense": (1100, 35), "plain": (1100, 45), "shared": (45, 40)}
    w = {name: ms.Parameter(ms.Tensor(rng.normal(size=shape), ms.float32), name) for name, shape in shapes.items()}

    def run(x):
        features = ops.conv2d(x, w["filter"]).transpose(0, 2, 3, 1).reshape(-1, 35)
        return features @ w["dense"].T @ w["plain"] @ w["shared"], w["shared"] * x.sum()
"""


def expected(x, state):
    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), (3, 2), (2, 3))
    features = np.einsum("nchwij,ocij->nhwo", windows, state["filter"]).reshape(-1, 35)
    return features @ state["dense"].T @ state["plain"] @ state["shared"]


def test_packed_weights_are_read_set_saved_and_reset_as_they_were_given(tmp_path):
    folder = compile_to(tmp_path / "net", write_program(tmp_path / "net.py", PROGRAM), "run(f32[2,9,8,7])")
    source = (folder / "net.cpp").read_text()
    assert source.count("kPackings + ") == 3
    assert source.count("MSCC_TRY(derive(") == 1

    def check(model, state):
        x = np.random.default_rng(1).normal(size=(2, 9, 8, 7)).astype(np.float32)
        np.testing.assert_equal(model.state_dict(), state)
        np.testing.assert_allclose(model.run(x)[0], exact := expected(x, state), atol=1e-5 * abs(exact).max())

    stored = ms.load_checkpoint(str(folder / "weights.safetensors"), format="safetensors")
    first, package = {name: each.asnumpy() for name, each in stored.items()}, load(folder)
    check(model := package.Model(), first)
    model.save(tmp_path / "same.safetensors")
    assert (tmp_path / "same.safetensors").read_bytes() == (folder / "weights.safetensors").read_bytes()

    changed = {name: values[::-1] * 2 for name, values in first.items()}
    model.set_state(changed)
    check(model, changed)
    model.save(tmp_path / "changed.safetensors")
    model.reset_state()
    check(model, first)
    (other := package.Model()).load_state(tmp_path / "changed.safetensors")
    check(other, changed)
    other.reset_state()
    check(other, first)
