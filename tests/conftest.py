"""Every test verifies the IR after each pass, and treats an unexpected Python callback as a failure."""

import os
import warnings

import pytest

os.environ["MSCC_VERIFY_IR"] = "1"

import mscc
from mscc.frontend import context


@pytest.fixture(autouse=True)
def clean_context():
    saved = dict(context.settings)
    with warnings.catch_warnings():
        warnings.simplefilter("error", mscc.CallbackWarning)
        yield
    context.settings.clear()
    context.settings.update(saved)
