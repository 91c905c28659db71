"""A package with complex arguments and state, from Python, C and C++."""

import numpy as np
import pytest
from support.command_line import CXX, compile_to, load, mscc, output_of, run, write_program

PROGRAM = """
import numpy as np
phase = ms.Parameter(ms.Tensor(np.full(2, 1 + 2j)), name="phase")

def turn(z):
    phase[0] = phase[0] * 1j
    return z * phase.sum().astype(ms.complex64), z[abs(z) > 2]

def show(z):
    print(z, repr(z * 2))
"""
CALLER = r"""
#include "spin.hpp"
int main(int, char** arguments) {
  spin::Model model(arguments[1]);
  std::complex<float> z[] = {{1, -1}, {0, 3}}, out[2], large[2];
  int64_t shape[1];
  model.turn(2, z, out, large, shape);
  model.show(out);
  std::complex<double> phase[2];
  model.get_state("phase", phase);
  return !(shape[0] == 1 && large[0] == z[1] && phase[0] == std::complex<double>(-2, 1));
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("complex")
    return compile_to(root / "spin", write_program(root / "model.py", PROGRAM), "turn(c64[N])", "show(c64[2])")


def test_python_calls_it_and_keeps_its_state(folder, tmp_path):
    package = load(folder)
    model, z = package.Model(), np.array([1 - 1j, 3j, 5], np.complex64)
    turned, large = model.turn(z)
    assert turned.dtype == np.complex64 and turned.tolist() == (z * (-1 + 3j)).tolist() and large.tolist() == [3j, 5]
    model.save(tmp_path / "state")
    assert package.Model(tmp_path / "state").state_dict()["phase"].tolist() == [-2 + 1j, 1 + 2j]
    model.reset_state()
    assert model.turn([1.0])[0].tolist() == [-1 + 3j]


def test_verify_compares_both_parts(folder, tmp_path):
    def verify(program):
        return mscc("verify", write_program(tmp_path / "model.py", program), folder)

    output_of(verify(PROGRAM))
    assert verify(PROGRAM.replace("return z *", "return 1j + z *")).returncode == 1


def test_cpp_passes_its_own_complex_type_and_c_reads_the_header(folder, tmp_path):
    (tmp_path / "main.cpp").write_text(CALLER)
    link = folder / "libspin.so", f"-Wl,-rpath,{folder}"
    output_of(run(*CXX, "-std=c++17", f"-I{folder}", tmp_path / "main.cpp", *link, "-o", tmp_path / "main"))
    shown = output_of(run(tmp_path / "main", folder / "weights.safetensors"))
    assert shown == "[2.0+4.0j -9.0-3.0j] Tensor(shape=[2], dtype=Complex64, value= [4+8j, -18-6j])\n"
    output_of(run(*CXX, "-x", "c", "-std=c99", "-pedantic-errors", "-fsyntax-only", folder / "spin.h"))
