"""Every test verifies the IR after each pass, and treats an unexpected Python callback as a failure."""

import os
import warnings

import pytest

os.environ["MSCC_VERIFY_IR"] = "1"

import mscc
from mscc.tensors import context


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
