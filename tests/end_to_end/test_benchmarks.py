"""The benchmarks' scripts start, and their tables say what the results hold. Nothing is timed."""

import json
import runpy
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"
WRONG = {"status": "wrong", "note": "relative error 1"}

TABLES = """\
| Workload | mscc | Fastest peer | Ratio | First result |
|---|---|---|---|---|
| `loop` | 10 µs | JAX, 80 µs | 8.00 | 1.5 s |
| **Class `program`** | | | **8.00** | |
| `matmul` | 2 s | PyTorch, 1 s | 0.50 | 1.5 s |
| **Class `dense`** | | | **0.50** | |
| **All** | | | **2.00** | |

| Operations | Count | Geometric mean | Worst |
|---|---|---|---|
| Products | 2 | 4.00 | 2.00 (thin) |
| Layout | 1 | - (0 of 1) | no result (roll) |
| **All** | 3 | **4.00 (2 of 3)** | no result (roll) |

| Model | mscc | ONNX Runtime | OpenVINO | Ratio | mscc's build |
|---|---|---|---|---|---|
| `bert` | 10 ms | 30 ms | 20 ms | 2.00 | 1.5 s |
| `vit` | 10 ms | 5 ms | wrong | 0.50 | 1.5 s |
| **All** | | | | **1.00** | |

| Entry | mscc | CasADi | Ratio |
|---|---|---|---|
| `ekf` | 2 µs | 3 µs | 1.50 |
| Building all three | 4.0 s | 9.0 s | |
"""


@pytest.fixture
def script(monkeypatch, capsys):
    """Runs a script in this process, which has NumPy loaded already, and forgets its modules afterwards."""

    def output(name, *arguments):
        path = BENCHMARKS / name
        monkeypatch.setattr(sys, "path", [str(path.parent), *sys.path])
        monkeypatch.setattr(sys, "argv", [str(path), *map(str, arguments)])
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as request:
            assert not request.code
        return capsys.readouterr().out

    before = set(sys.modules)
    yield output
    for name in sys.modules.keys() - before:
        if BENCHMARKS in Path(getattr(sys.modules[name], "__file__", None) or "").parents:
            del sys.modules[name]


def took(seconds):
    return {"status": "ok", "median_s": seconds, "first_s": 1.5}


def row(kind, **engines):
    return {"class": kind, "flops": None, "engines": engines}


@pytest.mark.parametrize("folder", ["yardstick", "operations", "twins", "fft", "sparse", "models", "control"])
def test_each_runner_shows_its_options(script, folder):
    assert "--json FILE" in script(f"{folder}/run.py", "--help")


def test_the_tables_give_ratios_and_means_and_hide_no_failure(script, tmp_path):
    ours, theirs = ({"status": "ok", "best_s": best, "build_s": build} for best, build in [(2e-6, 4), (3e-6, 9)])
    files = {
        "bench": {
            "matmul": row("dense", mscc=took(2), jax=took(3), torch=took(1)),
            "loop": row("program", mscc=took(1e-5), jax=took(8e-5)),
        },
        "bench-operations": {
            "square": row("Products", mscc=took(1), torch=took(8)),
            "thin": row("Products", mscc=took(1), torch=took(2)),
            "roll": row("Layout", mscc=took(1) | WRONG, torch=took(1)),
        },
        "bench-models": {
            "bert": row("model", mscc=took(0.01), ort=took(0.03), openvino=took(0.02)),
            "vit": row("model", mscc=took(0.01), ort=took(0.005), openvino=WRONG),
        },
        "bench-control": {"ekf": row("control", mscc=ours, casadi=theirs)},
    }
    for name, workloads in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"workloads": workloads}))

    assert script("tables.py", tmp_path) == TABLES


def test_every_workload_can_be_drawn_at_other_sizes(script, tmp_path):
    script("yardstick/draw.py", 1, tmp_path)

    for original in (BENCHMARKS / "yardstick/workloads").glob("*.py"):
        drawn = (tmp_path / original.name).read_text()
        compile(drawn, original.name, "exec")
        assert not drawn.startswith(original.read_text())
