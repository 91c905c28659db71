"""`mscc bench` counts runs, operations and bytes exactly. No test here depends on how long anything takes."""

import json

import numpy as np
import pytest
from support.command_line import error_of, mscc, output_of, require, write_program

import mscc as ms
from mscc.cli.bench import format_bench
from mscc.cli.layers import format_layers, layer_totals, shares_of
from mscc.codegen import hosted_source
from mscc.kernels.steps import Kernel
from mscc.loops.timing import add_timers
from mscc.passes import outline_layers
from mscc.staging.export import Request, export
from mscc.tensors.context import naming_layers
from mscc.toolchain import CPU_LEVELS, CudaPlatform, lower_entries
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


class Block(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow = ms.nn.Dense(64, 192), ms.nn.Dense(192, 64)

    def construct(self, x):
        return x + self.narrow(ms.ops.gelu(self.wide(ms.ops.softmax(x))))


def shares_for(function, *shapes):
    """Returns the lowered module, and each layer's total if every kernel took one second."""
    inputs = [ms.Tensor(shape=shape, dtype=ms.float32) for shape in shapes]
    module = lower_entries(export([Request("run", function, inputs)]).entries, CPU_LEVELS["avx2"]).module
    shares = [shares_of(section.steps) for section in module.sections if isinstance(section.steps[0], Kernel)]
    return module, {layer["path"]: layer for layer in layer_totals((1.0, each) for each in shares)}


def test_layers_share_the_time_of_fused_kernels_and_of_one_outlined_function(monkeypatch):
    monkeypatch.setattr(outline_layers, "_MIN_SAVED_OPS", 1)
    net = ms.nn.SequentialCell([Block() for _ in range(4)])
    plain, _ = shares_for(net, (32, 64))
    with naming_layers():
        module, layers = shares_for(net, (32, 64))
    assert any(driver.name == "run_layer" for driver in module.drivers)
    assert hosted_source(module) == hosted_source(plain)
    assert layers["SequentialCell.1.wide"]["seconds"] == pytest.approx(layers["SequentialCell.2.wide"]["seconds"])
    blocks = [layers[f"SequentialCell.{number}"] for number in range(4)]
    assert layers["SequentialCell"]["seconds"] == pytest.approx(sum(block["seconds"] for block in blocks))
    assert all(block["seconds"] > 0 and block["depth"] == 1 for block in blocks)


def test_a_layers_gradient_is_told_from_its_forward_pass():
    net = Block()
    with naming_layers():
        _, layers = shares_for(lambda x: ms.value_and_grad(net, None, net.narrow.weight)(x), (32, 64))
    assert layers["net.wide"]["forward_seconds"] > 0 == layers["net.wide"]["gradient_seconds"]
    assert min(layers["net.narrow"]["forward_seconds"], layers["net.narrow"]["gradient_seconds"]) > 0
    header, *rows = format_layers(list(layers.values()), shows_all=True)[1:]
    assert header.split() == ["time", "share", "forward", "gradient", "layer"]
    assert rows[0].endswith("  net") and rows[1].endswith("    net.narrow")
