"""Each example runs as a user would run it, reaches the known answer, and writes its plot."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, folder, *needs):
    for module in ("matplotlib", *needs):
        pytest.importorskip(module, reason=f"the example needs {module}, from the `examples` extra")
    command = [sys.executable, "-W", "error::UserWarning", EXAMPLES / f"{name}.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    return {label: float(number) for label, number in re.findall(r"(\w+) (\d\.\d{3,})", done.stdout)}


def test_the_pendulums_parameters_are_recovered(tmp_path):
    assert run("fit_pendulum", tmp_path) == pytest.approx({"length": 1.3, "damping": 0.4}, abs=0.03)


def test_the_network_learns_the_heat_equation(tmp_path):
    assert run("heat_pinn", tmp_path)["error"] < 0.005


def test_clipped_gradients_train_a_classifier(tmp_path):
    assert run("clipped_gradients", tmp_path, "sklearn")["accuracy"] > 0.9
