"""The C++ that mscc emits for the programs in golden/. `make golden` runs this file, which rewrites it."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.command_line import CXX, compile_to, load, output_of, require, run
from support.golden import GOLDEN, require_golden
from support.numerics import normal

from mscc.toolchain import resolve_cpu
from mscc.toolchain.compiler import CODE_FLAGS

CASES = [
    *((name, "avx2") for name in ("softmax", "dense", "training", "loop", "branch")),
    ("softmax", "avx512"),
    ("dense", "neon"),
]
FLAGS = ("-std=c++17", "-pthread", "-Wall", "-Wextra", "-Werror", *CODE_FLAGS)


# Each gives the calls to make, in order, as (inputs, expected outputs).
def softmax(weights):
    logits = 10 * normal(6, 37)
    powers = np.exp(logits.astype(float) / 2)
    yield [logits], [powers / powers.sum(1, keepdims=True)]


def dense(weights):
    for batch in (1, 7, 50):
        x = normal(batch, 24)
        yield [x], [2 * np.tanh(x @ weights["weight"].T + weights["bias"])]


def training(weights):
    x, target, weight, bias = normal(8, 12), normal(8, 4), weights["weight"], weights["bias"]
    for _ in range(4):
        miss = x @ weight.T + bias - target
        yield [x, target], [np.mean(miss**2)]
        weight, bias = weight - 0.2 * miss.T @ x / miss.size, bias - 0.2 * miss.sum(0) / miss.size


def loop(weights):
    for level, trips in [(0.75, 0), (1.5, 1), (1000, 10)]:
        yield [np.float32(level), np.float32(0.5)], [level * 0.5**trips, level * trips * 0.5 ** (trips - 1)]


def branch(weights):
    x = normal(19)
    yield [x], [x / np.linalg.norm(x)]
    yield [x / 100], [np.sin(x / 100)]


CALLS = {calls.__name__: calls for calls in (softmax, dense, training, loop, branch)}


def emit(directory, name, cpu, hash_seed=0):
    # With no compiler to ask, nothing of the host can reach the text.
    options = {"CXX": "no-such-compiler", "PYTHONHASHSEED": hash_seed}
    return compile_to(directory / name, GOLDEN / f"{name}.py", flags=["--emit-only", "--cpu", cpu], **options)


def source_in(folder):
    return (folder / f"{folder.name}.cpp").read_text(encoding="utf-8")


def calls_for(folder):
    return CALLS[folder.name](load_file(folder / "weights.safetensors"))


@pytest.mark.parametrize(("name", "cpu"), CASES)
def test_the_emitted_code_is_the_golden_file_at_any_hash_seed(name, cpu, tmp_path):
    for hash_seed in (1, 2):
        require_golden(source_in(emit(tmp_path, name, cpu, hash_seed)), GOLDEN / f"{name}.{cpu}.cpp")


@pytest.mark.parametrize(("name", "cpu"), CASES)
def test_the_code_builds_for_the_host_and_agrees_with_numpy(name, cpu, tmp_path):
    folder = emit(tmp_path, name, cpu)
    sources = (f"-I{folder / 'include'}", folder / f"{name}.cpp")
    output_of(run(*CXX, *FLAGS, *resolve_cpu().flags, "-shared", "-fPIC", *sources, "-o", folder / f"lib{name}.so"))
    function = getattr(load(folder), name)
    for inputs, expected in calls_for(folder):
        result = function(*inputs)
        for got, wanted in zip(result if isinstance(result, tuple) else [result], expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-6)


def test_the_neon_code_agrees_with_numpy_on_arm(tmp_path):
    require("aarch64-linux-gnu-g++", "qemu-aarch64")
    folder, program = emit(tmp_path, "dense", "neon"), tmp_path / "main"
    sources = (f"-I{folder}", f"-I{folder / 'include'}", folder / "dense.cpp", GOLDEN / "dense_main.cpp")
    output_of(run("aarch64-linux-gnu-g++", *FLAGS, "-static", *sources, "-o", program))
    for [x], [expected] in calls_for(folder):
        printed = output_of(run("qemu-aarch64", program, folder / "weights.safetensors", *x.ravel().tolist()))
        np.testing.assert_allclose(np.array(printed.split(), float), expected.ravel(), rtol=2e-5, atol=2e-6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sources = {GOLDEN / f"{name}.{cpu}.cpp": source_in(emit(Path(scratch), name, cpu)) for name, cpu in CASES}
    for stale in GOLDEN.glob("*.*.cpp"):
        stale.unlink()
    for path, text in sources.items():
        path.write_text(text, encoding="utf-8")
    print(f"Wrote {len(sources)} files in {GOLDEN}")
