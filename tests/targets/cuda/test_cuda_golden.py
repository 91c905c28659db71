"""The CUDA that mscc emits for each family of kernels, in golden/cuda/. `make golden` runs this file too."""

import math
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.command_line import compile_to, load, output_of, run
from support.cuda_checks import assert_close, integers, normal, require_nvcc
from support.golden import require_golden

from mscc.toolchain.cuda import NVCC_FLAGS

GOLDEN = Path(__file__).parents[2] / "golden" / "cuda"


# Each gives the inputs, and the expected outputs.
def elementwise():
    x, bias = normal(7, 64), normal(64)
    return [x, bias], np.maximum(x + bias, 0) * 2


def rows():
    powers = np.exp(normal(11, 256).astype(float))
    return [normal(11, 256)], powers / powers.sum(1, keepdims=True)


def columns():
    x = normal(500, 24)
    return [x], [(x.astype(float) ** 2).sum(axis) for axis in (0, None)]


def product():
    queries, keys = normal(3, 40, 24), normal(3, 50, 24)
    return [queries, keys], np.tanh(queries @ keys.swapaxes(1, 2) / 4)


def indexing():
    table, tokens, expected = normal(10, 6), integers(10, 200), normal(10, 6)
    np.add.at(expected, tokens, table[tokens].cumsum(1))
    return [table, tokens], expected


def examples():
    levels, powers = np.float32([0.5, 20, 100, 400]), np.array([1, 2, 4, 8])
    results = 1000 * (levels / 1000) ** powers
    return [levels], [results, results * powers / levels]


def block():
    matrix, state = normal(16, 16), 50 * normal(16)
    inputs = [matrix, state]
    while state @ state > 1:
        state = np.tanh(matrix @ state) * 0.2 + state * 0.5
    return inputs, state


def spanning():
    x = normal(4, 8)
    return [x], np.vectorize(math.erf)(2 * x) + 2 * x


CALLS = {call.__name__: call for call in (elementwise, rows, columns, product, indexing, examples, block, spanning)}
CASES = {name: (name, ()) for name in CALLS} | {"product.tf32": ("product", ("--tf32",))}


def emit(directory, case, *flags, **options):
    name, own = CASES[case]
    return compile_to(
        directory / f"{name}_net", GOLDEN / f"{name}.py", flags=["--target=cuda", *own, *flags], **options
    )


def source_in(folder):
    return (folder / f"{folder.name}.cu").read_text(encoding="utf-8")


@pytest.mark.parametrize("case", CASES)
def test_the_emitted_code_is_the_golden_file_and_agrees_with_numpy(case, tmp_path):
    folder, name = emit(tmp_path, case), CASES[case][0]
    require_golden(source_in(folder), GOLDEN / f"{case}.cu")
    inputs, expected = CALLS[name]()
    assert_close(getattr(load(folder), name)(*inputs), expected, tolerance=3e-3 if "tf32" in case else 1e-4)


LARGE = """
import mindspore as ms
from mindspore import ops

def checked(a, index):
    rows = ops.tanh(a[:4, :8])[index[0, :4]]
    if rows.sum() > 100:
        raise ValueError(f"{rows.max()} is too large")
    state = a[:200] * rows.mean()
    while (state * state).sum() > 1:
        state = ops.roll(state[index[1, :20]].max() * state, 1, 0) / 2
    return state, rows * 2, a[index].sum()

def attend(q, k, v):
    return ops.softmax(q @ k.swapaxes(1, 2) * 0.125) @ v

def attention(a, b):
    q, k = a.reshape(64, 1024, 64), b.reshape(64, 1024, 64)
    halves = [x.astype(ms.float16) for x in (q, k, k + 1)]
    return attend(q, k, q), ms.grad(lambda *heads: ops.square(attend(*heads)).sum(), (1, 2))(*halves)

def large(a, b, x, index):
    brief, codes = a.astype(ms.bfloat16), (b * 9).astype(ms.int8)
    narrow = brief @ brief, codes @ codes, a[:4] @ codes.T.astype(ms.float32), x.astype(ms.float16).T @ (x * 2).half()
    windows = ops.conv2d(a.reshape(8, 32, 128, 128), b[:9].reshape(64, 32, 3, 3))
    wide, whole = a.astype(ms.float64), index.astype(ms.int64)
    halves = ops.gelu(x.astype(ms.float16)).astype(ms.bfloat16) * 2
    products = ops.gelu(a @ b), a[:700] @ b[:, :700], a[:350].T @ a[:350, :350], wide @ wide.T, whole @ whole.T
    images, filters = a.reshape(4, 64, 128, 128), b[:64, :49].reshape(64, 1, 7, 7)
    depthwise = ms.grad(lambda x, w: ops.conv2d(x, w, None, 2, "same", groups=64).square().sum(), (0, 1))
    rows = ops.softmax(a.reshape(128, -1).astype(ms.float16)), a.T + b
    products += depthwise(images, filters), rows, narrow, windows
    products += checked(a, index)
    products += attention(a, b)
    return products, halves.sum(axis=1), ops.sort(x)[1], x[x > 0][:1].sum(), ops.softmax(a), ops.sin(x) ** x
"""


@pytest.mark.slow
@pytest.mark.gpu_free
@pytest.mark.parametrize("case", [*CASES, "large", "large.tf32"])
def test_nvcc_builds_each_family_without_warnings_or_spills(case, tmp_path):
    nvcc = require_nvcc()
    if case in CASES:
        folder = emit(tmp_path, case, "--emit-only")
    else:
        (tmp_path / "large.py").write_text(LARGE)
        entry = "large(f32[2048,2048], f32[2048,2048], f32[B,300], i32[900,40])"
        flags = ["--target=cuda", "--emit-only", *["--tf32"] * ("tf32" in case)]
        folder = compile_to(tmp_path / "net", tmp_path / "large.py", entry, flags=flags)
    source = f"-I{folder / 'include'}", folder / f"{folder.name}.cu", "-o", tmp_path / "kernels"
    done = run(
        *nvcc.command, "-std=c++17", *NVCC_FLAGS, "-Werror=all-warnings", "-arch=sm_90", "-cubin", "-Xptxas=-v", *source
    )
    output_of(done)
    spills = re.findall(r"(\d+) bytes spill", done.stderr)
    assert spills and set(spills) == {"0"}, done.stderr


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            text = source_in(emit(Path(scratch), case, "--emit-only"))
            (GOLDEN / f"{case}.cu").write_text(text, encoding="utf-8")
    print(f"Wrote {len(CASES)} files in {GOLDEN}")
