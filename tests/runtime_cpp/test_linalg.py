"""The factorizations multiply back on every instruction set. The cases themselves are in linalg_checks.cpp."""

import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("linalg_checks.cpp")

pytestmark = pytest.mark.slow


def run_checks(*command):
    environment = {**os.environ, "MSCC_NUM_THREADS": "3"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("level", ["clang", "aarch64"], indirect=True)
def test_factors_multiply_back(build_native, level):
    run_checks(*level.runner, build_native(SOURCE, level, shared=False))


def test_nothing_outside_the_operands_and_the_scratch_is_touched(build_native):
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run_checks(build_native(SOURCE, "host", shared=False, extra_flags=flags))
