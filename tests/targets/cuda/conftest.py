"""These tests run on the GPU if MSCC_CUDA_EMULATE is 0, and otherwise under emulation."""

import os

import pytest

import mscc as ms


@pytest.fixture(scope="module", autouse=True)
def emulated_unless_told():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MSCC_CUDA_EMULATE", os.environ.get("MSCC_CUDA_EMULATE") or "1")
        yield


@pytest.fixture
def gpu(clean_context):
    ms.set_context(device_target="GPU")
