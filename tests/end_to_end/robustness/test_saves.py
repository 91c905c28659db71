"""A full disk or a kill in the middle of a save leaves the older checkpoint, state or package as it was."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from processes import run_scenario
from support.command_line import compile_to, contents, load

import mscc as ms

OLD = np.arange(1 << 18, dtype=np.float32)
OUTCOMES = pytest.mark.parametrize("outcome", ["fail", "die"])


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    program = Path(__file__).with_name("scenarios") / "saves.py"
    return compile_to(tmp_path_factory.mktemp("saves") / "shifter", program, "shift(f32[])")


def cut_short(outcome, kind, folder):
    before = contents(folder)
    done = run_scenario("saves.py", outcome, kind, folder)
    after = contents(folder)
    if outcome == "die":
        assert done.returncode == -signal.SIGXFSZ, done.stderr
        # Only a dead process cannot remove its draft.
        after = {name: data for name, data in after.items() if not (name.endswith(".partial") or name[0] == ".")}
    else:
        assert done.returncode == 1 and "File too large" in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert after == before


@pytest.mark.parametrize(("outcome", "format"), [("fail", "ckpt"), ("die", "safetensors")])
def test_a_checkpoint(outcome, format, tmp_path):
    path = str(tmp_path / f"saved.{format}")
    ms.save_checkpoint({"table": ms.Tensor(OLD)}, path, format=format)
    cut_short(outcome, format, tmp_path)
    np.testing.assert_array_equal(ms.load_checkpoint(path, format=format)["table"].asnumpy(), OLD)


@pytest.mark.slow
@OUTCOMES
@pytest.mark.parametrize("kind", ["state", "package"])
def test_a_package_and_its_state(outcome, kind, package, tmp_path):
    folder, state = shutil.copytree(package, tmp_path / "shifter"), tmp_path / "saved.state"
    load(folder).Model().save(state)
    cut_short(outcome, kind, tmp_path)
    model = load(folder).Model(state)
    model.shift(2)
    model.save(state)
    np.testing.assert_array_equal(load(folder).Model(state).state_dict()["table"], OLD + 2)
