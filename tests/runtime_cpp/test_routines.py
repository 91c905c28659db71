"""The CPU's routines agree with the standard library at every vector width. The cases are in *_checks.cpp."""

import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("routine_checks.cpp")
EVERY_TYPE = "-DTYPES=float,double,int8_t,uint8_t,int16_t,uint16_t,int32_t,uint32_t,int64_t,uint64_t"
SOME_TYPES = "-DTYPES=float,uint64_t"

pytestmark = pytest.mark.slow


def run_checks(program, threads, runner=()):
    environment = {**os.environ, "MSCC_NUM_THREADS": str(threads)}
    result = subprocess.run([*runner, program], env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("threads", [1, 3])
def test_every_dtype_gives_the_standard_library_s_answers(build_native, threads):
    run_checks(build_native(SOURCE, "host", shared=False, extra_flags=[EVERY_TYPE]), threads)


@pytest.mark.parametrize("level", ["baseline", "avx2", "aarch64"], indirect=True)
def test_other_vector_widths_work(build_native, level):
    run_checks(build_native(SOURCE, level, shared=False, extra_flags=[SOME_TYPES]), 3, level.runner)


@pytest.mark.parametrize("level", ["host", "baseline", "avx2", "clang", "aarch64"], indirect=True)
def test_sparse_products_agree_with_plain_loops(build_native, level):
    run_checks(build_native(SOURCE.with_name("sparse_checks.cpp"), level, shared=False), 3, level.runner)
