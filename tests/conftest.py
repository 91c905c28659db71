"""Every test verifies the IR after each pass, and treats an unexpected Python callback as a failure."""

import os
import warnings

import pytest

os.environ["MSCC_VERIFY_IR"] = "1"

pytest.register_assert_rewrite("support")

import mscc  # noqa: E402
from mscc.functional.subprograms import Interpreted  # noqa: E402
from mscc.tensors import context  # noqa: E402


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


@pytest.fixture(params=["eager", "interpreted", "compiled"])
def run(request):
    """Makes a function run eagerly, as IR in the NumPy interpreter, or as native code."""
    return {"eager": lambda function: function, "interpreted": Interpreted, "compiled": mscc.jit}[request.param]
