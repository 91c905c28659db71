"""A package leaves transient state out of its files, and holds its weights once."""

import json
import os
import sys

import numpy as np
import pytest
import safetensors.numpy
from support.command_line import compile_to, load, output_of, run, write_program

from mscc.aot import TargetChoice, WeightsFile, stage_file
from mscc.cli.transient import transient_notes

PROGRAM = """
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.gain = ms.Parameter(np.float32([1, 2, 3]))
            self.keys = ms.Parameter(np.zeros((2, ROWS, 64), np.float32), requires_grad=False)
            self.register_buffer("peak", ms.Tensor(np.full(3, -np.inf, np.float16)), persistent=False)
            self.register_buffer("ramp", ms.Tensor(np.float32([4, 5, 6])), persistent=False)

    net = Net()

    def step(x, end):
        net.keys[:, : int(end)] += x[0]
        net.peak[:] = ops.maximum(net.peak, x.astype(ms.float16))
        net.ramp[:] += 1
        ops.assign_add(net.gain, x)
        assert x[1] >= 0
        return net.keys[1, 0, 0]
"""
ENTRY = "step(f32[3], i32[])"


def program(folder, rows):
    return write_program(folder / "net.py", PROGRAM.replace("ROWS", str(rows)))


def by_last_name(state):
    return {name.rpartition(".")[2]: array for name, array in state.items()}


@pytest.mark.parametrize("flag", ["--embed-weights", "--target=cuda"])
def test_transient_state_is_in_no_file_and_starts_afresh(tmp_path, flag, monkeypatch):
    monkeypatch.setenv("MSCC_CUDA_EMULATE", "1")
    folder = compile_to(tmp_path / "net", program(tmp_path, 8), ENTRY, flags=(flag, "--transient=k*"))
    weights = json.loads((folder / "manifest.json").read_text())["weights"]
    assert by_last_name({each["name"]: 0 for each in weights if each.get("transient")}).keys() == {"keys", "peak"}
    assert by_last_name(safetensors.numpy.load_file(folder / "weights.safetensors")).keys() == {"gain", "ramp"}
    first = {"gain": [1, 2, 3], "ramp": [4, 5, 6], "keys": np.zeros((2, 8, 64)), "peak": [-np.inf] * 3}

    def check(**changed):
        np.testing.assert_equal(by_last_name(model.state_dict()), first | changed)

    model = load(folder).Model()
    with pytest.raises(AssertionError):
        model.step([7, -1, 0], 8)
    check()
    assert [model.step([2, 0, 1], 8) for _ in range(2)] == [2, 4]
    trained = {"gain": [5, 2, 5], "ramp": [6, 7, 8]}
    model.save(saved := tmp_path / "saved")
    assert by_last_name(safetensors.numpy.load_file(saved)).keys() == trained.keys()

    safetensors.numpy.save_file(model.state_dict() | {"keys": np.ones(5)}, whole := tmp_path / "whole")
    (cut := tmp_path / "cut").write_bytes(saved.read_bytes()[:-1])
    with pytest.raises(OSError, match="truncated"):
        model.load_state(cut)
    check(**trained, keys=np.full((2, 8, 64), 4), peak=[2, 0, 1])
    for path in (saved, whole):
        model.set_state({"keys": np.full((2, 8, 64), 9)})
        assert model.step([1, 0, 0], 1) == 10
        model.load_state(path)
        check(**trained)
        assert model.step([1, 0, 0], 1) == 1
    keys = np.zeros((2, 8, 64), np.float32)
    keys[0, 2, 5], keys[1, 4, 63] = 3, -0.0
    model.set_state({"keys": keys})
    with pytest.raises(AssertionError):
        model.step([7, -1, 0], 7)
    assert model.state_dict()["keys"].tobytes() == keys.tobytes()
    model.reset_state()
    check()


def test_patterns_are_checked_and_suggested_and_a_checkpoint_has_no_say(tmp_path):
    def stage(*patterns, weights=None):
        return stage_file(program(tmp_path, 2048), [ENTRY], TargetChoice(), weights, transient=patterns)

    assert "add --transient keys" in "".join(transient_notes(stage()))
    with pytest.raises(ValueError, match=r"'\*\.kyes' matches no .* nearest are `keys`"):
        stage("*.kyes")
    with pytest.raises(ValueError, match="cannot leave out `gain`"):
        stage("keys", "ga?n")
    for more in ({}, {"keys": np.ones((2, 2048, 64), np.float32)}):
        safetensors.numpy.save_file({"gain": np.float32([7, 8, 9]), **more}, tmp_path / "file")
        arrays = stage("keys", weights=WeightsFile(tmp_path / "file")).weights
        found = {weight.name: (weight.fill, array.sum()) for weight, array in arrays.items()}
        assert (found["gain"], found["keys"]) == ((None, 24), (bytes(4), 0))


LARGE = """
    table = ms.Parameter(np.arange(3 << 20, dtype=np.float32).reshape(-1, 1024), "table")
    matrix = ms.Parameter(np.arange(3000 * 1024, dtype=np.float32).reshape(3000, 1024), "matrix")
    cache = ms.Parameter(np.zeros((4, 2048, 1024), np.float32), "cache")

    def step(rows, end):
        cache[:, : int(end)] = 1
        return table[rows] @ matrix.T
"""
MEASURE = """
import re, numpy as np, large
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
before, model = peak(), large.Model()
model.step([0, 1], 100)
model.step([0, 1], 2000)
model.load_state("large/weights.safetensors")
model.step([0, 1], 2000)
model.reset_state()
print(peak() - before)
for name, array in model.state_dict().items():
    assert (array.ravel() == (0 if name == "cache" else np.arange(array.size))).all()
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="the peak is read from Linux's /proc")
def test_weights_and_a_cache_are_held_once_when_threads_load_them(tmp_path):
    folder = compile_to(tmp_path / "large", write_program(tmp_path / "net.py", LARGE), "step(i32[2], i32[])")
    (tmp_path / "measure.py").write_text(MEASURE)

    grown = int(output_of(run(sys.executable, tmp_path / "measure.py", cwd=tmp_path, MSCC_NUM_THREADS=3)))

    assert grown < 1.15 * (folder / "weights.safetensors").stat().st_size
