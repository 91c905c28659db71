"""`mscc bench` counts runs, operations and bytes exactly. No test here depends on how long anything takes."""

import json

import numpy as np
import pytest
from support.command_line import error_of, mscc, output_of, require, write_program

import mscc as ms
from mscc.cli.bench import format_bench
from mscc.codegen import hosted_source
from mscc.loops.timing import add_timers
from mscc.staging.export import Request, export
from mscc.toolchain import CudaPlatform, lower_entries
from mscc.toolchain.cache import cached_library

PROGRAM = """
    weight = ms.Parameter(ops.ones((8, 16)), "weight")

    def repeat(x, trips):
        print("noise")
        y = x @ weight
        for _ in range(trips):
            y = y * 0.5 + 1
        if trips > 100:
            y = y.cumsum(axis=1)
        return y[:, 1:] - y[:, :-1]

    print("imported")
"""
ENTRY = "--entry=repeat(f32[B,8], i64[])"


def bench(tmp_path, text, *arguments, **environment):
    return mscc("bench", write_program(tmp_path / "model.py", text), "--seconds=0", *arguments, **environment)


def report_of(tmp_path, *arguments, **environment):
    np.savez(tmp_path / "given.npz", trips=5)
    options = "--json", "--size=B=10", "--inputs", tmp_path / "given.npz"
    return json.loads(output_of(bench(tmp_path, PROGRAM, ENTRY, *options, *arguments, **environment)))


def by_line(entry):
    return {line["line"]: kernel for kernel in entry["kernels"] for line in kernel["lines"]}


def test_each_kernel_has_its_line_runs_operations_and_bytes(tmp_path):
    report = report_of(tmp_path, MSCC_NUM_THREADS=3)
    (entry,) = report["entries"]
    kernels = by_line(entry)
    counts = {line: [kernels[line][key] for key in ("runs", "flops", "bytes")] for line in (8, 10, 12, 13)}
    assert counts == {
        8: [1, 2 * 10 * 8 * 16, 4 * (10 * 8 + 8 * 16 + 10 * 16)],
        10: [5, 5 * 2 * 160, 5 * 4 * 2 * 160],
        12: [0, None, 0],
        13: [1, 150, 4 * (160 + 150)],
    }
    assert (entry["sizes"], entry["threads"], entry["flops"]) == ({"B": 10}, 3, 2560 + 1600 + 150)
    product = kernels[8]
    assert product["lines"] == [{"file": "model.py", "line": 8, "text": "y = x @ weight"}]
    assert product["gflops_per_second"] == pytest.approx(2560 / product["seconds"] / 1e9)
    assert product["gigabytes_per_second"] == pytest.approx(1472 / product["seconds"] / 1e9)
    assert 0 < entry["best_seconds"] <= entry["seconds"]

    text = format_bench(report, shows_all=False)
    assert text.startswith("repeat with B=10: ") and "that these inputs did not run" in text
    assert "model.py:10  y = y * 0.5 + 1" in text and "cumsum" not in text


def test_an_ordinary_build_has_no_timers(tmp_path):
    source = output_of(mscc("inspect", write_program(tmp_path / "model.py", PROGRAM), ENTRY, "--stage=source"))
    assert "kernel" in source.lower() and "timing" not in source


@pytest.mark.slow
def test_a_cuda_program_is_timed_and_the_report_says_what_that_leaves_out(tmp_path):
    report = report_of(tmp_path, "--target=cuda", MSCC_CUDA_EMULATE=1)
    product = by_line(report["entries"][0])[8]
    assert (report["target"], product["device"], product["flops"]) == ("cuda-emulated", "gpu", 2560)
    text = format_bench(report, shows_all=True)
    assert "includes its own launch" in text and "say nothing about a GPU" in text


@pytest.mark.slow
def test_tiles_on_several_threads_convolutions_and_kernels_side_by_side(tmp_path):
    text = """
        first, second = (ms.Parameter(ops.ones((32, 32)) / 32) for _ in range(2))
        filters = ms.Parameter(ops.ones((16, 5, 2, 3)))

        def tiles(x):
            return ops.tanh(x @ first) @ second

        def convolve(x):
            return ops.conv2d(x, filters)

        def together(a, b):
            return a + 1, b * 2
    """
    entries = "tiles(f32[4096,32])", "convolve(f32[2,5,9,10])", "together(f32[100000], f32[70000])"
    done = bench(tmp_path, text, "--json", *(f"--entry={entry}" for entry in entries), MSCC_NUM_THREADS=4)
    tiles, convolve, together = json.loads(output_of(done))["entries"]
    assert tiles["flops"] == 4096 * 32 * (2 * 2 * 32 + 1)
    assert all(kernel["runs"] > 1 for kernel in tiles["kernels"] if "matmul" in kernel["operations"])
    assert convolve["flops"] == 2 * (2 * 16 * 8 * 8) * (5 * 2 * 3)
    assert [(each["side_by_side"], each["bytes"]) for each in together["kernels"]] == [(2, 8 * 170000)]


@pytest.mark.slow
def test_a_call_that_fails_and_a_target_that_cannot_run_are_explained(tmp_path):
    text = "def pick(x, at):\n    return x[at + 50]"
    message = error_of(bench(tmp_path, text, "--entry=pick(f32[B], i32[])"))
    assert "IndexError" in message and "model.py:5" in message and "--inputs" in message
    lacking = {"CUDACXX": "no-such-nvcc", "MSCC_CUDA_EMULATE": 0}
    assert "nvcc" in error_of(bench(tmp_path, text, "--entry=pick(f32[B], i32[])", "--target=cuda", **lacking))


def halve(x):
    return x / 2


@pytest.mark.slow
def test_nvcc_builds_the_timers():
    require("nvcc")
    x = ms.Tensor(shape=[4, 3], dtype=ms.float32)
    entries = export([Request("halve", halve, [x])]).entries
    target = CudaPlatform((90,))
    module = lower_entries(entries, target).module
    assert add_timers(module).sections
    assert b"clock_gettime" in cached_library({"program.cu": hosted_source(module)}, target).read_bytes()
