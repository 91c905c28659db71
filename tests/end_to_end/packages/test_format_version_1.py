"""What the first format version wrote must open for ever.

`fixtures/line.tar.gz` is a folder from `mscc compile --emit-only --cpu generic`, as it was written, and
`fixtures/trained.safetensors` is what that package saved after three steps on X and Y.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.command_line import CXX, compile_to, load, mscc, output_of, require, run

from mscc import load_checkpoint

FIXTURES = Path(__file__).parent / "fixtures"
PROGRAM, STATE = FIXTURES / "line.py", FIXTURES / "trained.safetensors"
ENTRIES = "predict(f32[B,2])", "train_step(f32[B,2], f32[B,1])"
X, Y = np.array([[1, 0], [0, 1], [1, 2]]), np.array([[3], [-2], [-3]])
MAIN = r"""
#include <stdio.h>
#include "line.h"

int main(int count, char** arguments) {
  const float x[] = {1, 0};
  float y, bias;
  line_model* model;
  line_state_info info;
  if (line_create(arguments[count - 1], &model) || line_predict_reserve(model, 1) || line_predict(model, 1, x, &y))
    return 1;
  if (line_describe_state(model, 0, &info) || info.bytes <= 0 || line_get_state(model, "bias", &bias, sizeof bias))
    return 2;
  if (line_load_state(model, "absent") != LINE_BAD_FILE || line_predict(model, -1, x, &y) != LINE_BAD_ARGUMENT)
    return 3;
  printf("%.8g %.8g\n", y, bias);
  line_destroy(model);
  return 0;
}
"""


def trained_by_numpy(steps):
    """The two weights, and then the bias."""
    inputs, values, speed = np.c_[X, np.ones(3)], np.zeros((3, 1)), 0
    for _ in range(steps):
        speed = 0.5 * speed + inputs.T @ (inputs @ values - Y) * 2 / 3
        values = values - 0.1 * speed
    return values


def assert_resumes(folder):
    model = load(folder).Model(STATE)
    model.train_step(X, Y)
    assert_allclose(model.predict(X), np.c_[X, np.ones(3)] @ trained_by_numpy(4), rtol=1e-5)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    require("tar")
    place = tmp_path_factory.mktemp("old")
    output_of(run("tar", "-xzf", FIXTURES / "line.tar.gz", "-C", place))
    building = "-std=c++17", "-shared", "-fPIC", "-pthread", "-Iinclude", "line.cpp", "-o", "libline.so"
    output_of(run(*CXX, *building, cwd=place / "line"))
    return place / "line"


def test_the_old_package_builds_resumes_and_verifies(old):
    assert_resumes(old)
    output_of(mscc("verify", PROGRAM, old))


def test_the_old_state_and_the_old_header_serve_a_new_build_of_the_folder(old, tmp_path):
    new = compile_to(shutil.copytree(old, tmp_path / "line"), PROGRAM, *ENTRIES)
    assert (new / "libline.so").read_bytes() != (old / "libline.so").read_bytes()
    assert_resumes(new)

    (tmp_path / "main.c").write_text(MAIN)
    linking = f"-I{old}", f"-L{new}", f"-Wl,-rpath,{new}", "-lline"
    output_of(run(*CXX, "-x", "c", "main.c", *linking, "-o", "main", cwd=tmp_path))
    first, _, bias = trained_by_numpy(3)[:, 0]
    assert_allclose(np.float64(output_of(run(tmp_path / "main", STATE)).split()), [first + bias, bias], rtol=1e-5)


def test_a_rebuild_removes_the_old_headers_and_keeps_the_users(old, tmp_path):
    folder = shutil.copytree(old, tmp_path / "line")
    (folder / "include/mscc/board.h").write_text("// The user's own.")
    assert (folder / "include/mscc/model.h").exists()

    output_of(mscc("compile", PROGRAM, "-o", folder, "--emit-only", *(f"--entry={entry}" for entry in ENTRIES)))

    assert [path.name for path in folder.glob("include/mscc/*.h")] == ["board.h"]
    assert not list(folder.glob("backup-*"))


def test_the_old_state_opens_as_a_checkpoint():
    weight = load_checkpoint(str(STATE), format="safetensors")["weight"]
    assert_allclose(weight.asnumpy(), trained_by_numpy(3)[:2].T, rtol=1e-5)
