"""Every test verifies the IR after each pass, and treats an unexpected Python callback as a failure."""

import os
import warnings
from dataclasses import replace

import pytest

os.environ["MSCC_VERIFY_IR"] = "1"

pytest.register_assert_rewrite("support")

import mscc  # noqa: E402
from mscc.functional.subprograms import Interpreted  # noqa: E402
from mscc.tensors import context  # noqa: E402
from mscc.toolchain import pipeline  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--cuda", action="store_true", help="compile every @jit function for the GPU, or its emulation")


@pytest.fixture(autouse=True)
def clean_context(request):
    saved = dict(context.settings)
    if request.config.getoption("--cuda"):
        mscc.set_context(device_target="GPU")
    with warnings.catch_warnings():
        warnings.simplefilter("error", mscc.CallbackWarning)
        yield
    context.settings.clear()
    context.settings.update(saved)


@pytest.fixture
def tiny_caches(monkeypatch):
    """Compiles for a processor to which small tensors are large, so that they are tiled and never stored."""
    target_of, caches = pipeline.target_of, {"l1_bytes": 256, "l2_bytes": 4096, "gemm_block": (64, 8)}
    monkeypatch.setattr(pipeline, "target_of", lambda platform: replace(target_of(platform), **caches))


@pytest.fixture
def untiled(monkeypatch):
    """Compiles for a processor on which no tile repays its call."""
    target_of = pipeline.target_of
    monkeypatch.setattr(pipeline, "target_of", lambda platform: replace(target_of(platform), task_cost=1 << 40))


@pytest.fixture(params=["eager", "interpreted", "compiled"])
def run(request):
    """Makes a function run eagerly, as IR in the NumPy interpreter, or as native code."""
    return {"eager": lambda function: function, "interpreted": Interpreted, "compiled": mscc.jit}[request.param]
