"""A large source is built in parts, which link into a library that does the same."""

import shlex
import sys

import numpy as np
import pytest
from support.command_line import CXX, load, output_of, require, run, write_program

import mscc as ms
from mscc import ops
from mscc.codegen import source
from mscc.toolchain import ToolchainError, compiler

X = np.linspace(-1, 1, 35, dtype=np.float32).reshape(5, 7)
PROGRAM = """
    def layers(x):
        for width in (9, 11, 13):
            x = ops.softmax(ops.tanh(x @ ops.arange(x.shape[1] * width).reshape(-1, width).float().cos()) * width)
        return x
"""


def expected():
    x = X.astype(np.float64)
    for width in (9, 11, 13):
        x = np.exp(np.tanh(x @ np.cos(np.arange(x.shape[1] * width).reshape(-1, width))) * width)
        x /= x.sum(axis=1, keepdims=True)
    return x


# Every source then counts as large, on a machine of three CPUs.
IN_PARTS = """
from mscc import cli
from mscc.codegen import source
from mscc.toolchain import compiler
source._MIN_PART_CHARACTERS, compiler.usable_cpus = 1, lambda: 3
cli.main()
"""


@pytest.fixture
def in_parts(monkeypatch):
    monkeypatch.setattr(source, "_MIN_PART_CHARACTERS", 1)
    monkeypatch.setattr(compiler, "usable_cpus", lambda: 3)


def compiler_that(path, on_part, real=CXX):
    """It runs the shell text when it is asked for a part. Being new, it finds nothing in the cache."""
    path.write_text(f'#!/bin/sh\ncase " $* " in *" -c "*) {on_part};; esac\nexec {shlex.join(real)} "$@"\n')
    path.chmod(0o755)
    return str(path)


def build_chain():
    def chain(x):
        return ops.softmax(ops.softmax(x * 3, axis=1).T[1:], axis=1)

    return ms.jit(chain)(ms.Tensor(X)).asnumpy()


def test_the_parts_of_a_jit_function_are_built_at_once(in_parts, tmp_path, monkeypatch):
    log = tmp_path / "parts"
    meet = f"echo >> '{log}'; for i in $(seq 1000); do [ $(wc -l < '{log}') -ge 2 ] && break; sleep 0.1; done"
    monkeypatch.setenv("CXX", compiler_that(tmp_path / "c++", f"{meet}; [ $i -lt 1000 ] || exit 1"))
    columns = np.exp((np.exp(3.0 * X) / np.exp(3.0 * X).sum(axis=1, keepdims=True)).T[1:])
    np.testing.assert_allclose(build_chain(), columns / columns.sum(axis=1, keepdims=True), rtol=1e-5)
    assert len(log.read_text()) >= 2


def test_a_part_that_fails_ends_the_others_and_leaves_nothing(in_parts, tmp_path, monkeypatch):
    monkeypatch.setenv("MSCC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv(
        "CXX", compiler_that(tmp_path / "c++", 'case "$*" in *.0.cpp*) kill -9 $$;; esac; exec sleep 999')
    )
    with pytest.raises(ToolchainError, match=r"signal 9 .* while building program\.cpp"):
        build_chain()
    assert not list((tmp_path / "cache").glob("*/*"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["g++", "clang++"])
def test_a_package_keeps_one_source_and_exports_no_part(tmp_path, name):
    require(name)
    program, folder, log = write_program(tmp_path / "model.py", PROGRAM), tmp_path / "net", tmp_path / "parts"
    arguments = "compile", program, "-o", folder, "--entry=layers(f32[5,7])"
    counting = compiler_that(tmp_path / "c++", f"case \"$*\" in */net.?.cpp*) echo >> '{log}';; esac", [name])
    output_of(run(sys.executable, "-c", IN_PARTS, *arguments, CXX=counting))
    np.testing.assert_allclose(load(folder).layers(X), expected(), atol=1e-5)
    assert (len(log.read_text()), [path.name for path in folder.glob("*.cpp")]) == (3, ["net.cpp"])
    assert all(b"mscc_part_" not in (folder / file).read_bytes() for file in ("net.cpp", "libnet.so"))
