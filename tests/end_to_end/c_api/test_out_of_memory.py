"""A call that runs out of memory has changed no Parameter, and a repeated call needs no more memory."""

import platform

import pytest
from robot_program import HERE, link
from support.command_line import compile_to, output_of, run, write_program

PROGRAM = """
rng = np.random.default_rng(0)
seen = ms.Parameter(np.zeros(4, np.float32), name="seen")
shapes = {"first": (24, 40), "second": (40, 300), "third": (300, 8)}
weights = [ms.Parameter(np.float32(rng.normal(size=shape) / 8), name=name) for name, shape in shapes.items()]

def loss_of(x):
    for weight in weights:
        x = ops.tanh(x @ weight)
    return (x * x).mean()

def train(x):
    ops.assign_add(seen, 1.0)
    assert x.shape[0] < 1000
    loss, slopes = ms.value_and_grad(loss_of, None, weights)(x * seen[0])
    for weight, slope in zip(weights, slopes):
        ops.assign_sub(weight, slope)
    return loss

def select(x):
    ops.assign_add(seen, 1.0)
    kept = x[x + seen[0] > 1]
    total = ops.sort(kept)[0].cumsum(0).sum()
    ops.assign_add(weights[0], total)
    return total

def branch(x):
    ops.assign_add(seen, 1.0)
    if x.max() < seen[0]:
        ops.assign_add(weights[0], ops.softmax(x @ weights[0], 0).std(0))
    return ops.tanh(x @ weights[0]).sum(0).max()

def cached(x):
    for row in range(x.shape[0] // 8):
        weights[1][:, row] = x[row, 0]
    kept = x[x @ weights[1][:24, :24] > 0]
    weights[1][3, 5:9] += 1
    return ops.sort(kept)[0].sum() + ops.tanh(x @ weights[1][:24]).sum()

def logged(x):
    for row in range(x.shape[0]):
        weights[1][:, row] += x[row, 0]
    assert x[0, 0] < 100
    return weights[1][0, 0]

def decay(level, rate):
    while level > 1:
        level = level * rate
    return level

def taped(x):
    short = ms.vmap(ms.grad(decay, 1))(x[:, 0] + 2, x[:, 1] * 0 + 0.5)
    return ms.grad(decay, 1)(short.abs().sum() + 1e6, x[0, 0] * 0 + 0.999)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the failing allocator stands in for glibc's")
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_memory_runs_out_at_each_allocation_in_turn(tmp_path, target):
    program = write_program(tmp_path / "robot.py", PROGRAM)
    entries = (f"{name}(f32[N,24])" for name in ("train", "select", "branch", "cached", "logged", "taped"))
    flags = ("--embed-weights", f"--target={target}")
    folder = compile_to(tmp_path / "robot", program, *entries, flags=flags, MSCC_CUDA_EMULATE=1)

    output_of(run(link(HERE / "shortage_checks.c", tmp_path / "main", folder), MSCC_NUM_THREADS=2))
