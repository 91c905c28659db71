"""The matrix product agrees with a naive loop. The cases themselves are in gemm_checks.cpp."""

import os
import subprocess
from pathlib import Path

import pytest

from mscc.toolchain.compiler import resolve_cpu

SOURCE = Path(__file__).with_name("gemm_checks.cpp")
SHAPE_CHECKS = ["small_shapes", "batches", "large_shapes", "special_values"]
FLOAT = ("-DTYPES=float",)


def run_check(program, check, threads=32, runner=()):
    command = [*runner, program, check, str(threads)]
    environment = {**os.environ, "MSCC_NUM_THREADS": "5"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def program(build_native, level):
    return build_native(SOURCE, level, shared=False, extra_flags=FLOAT)


@pytest.mark.parametrize("check", SHAPE_CHECKS)
def test_floats_match_a_naive_loop(program, check):
    run_check(program, check)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_million_terms_sum_accurately(program, threads):
    run_check(program, "long_sums", threads)


@pytest.mark.parametrize("threads", [2, 5])
def test_bits_do_not_depend_on_which_thread_takes_a_block(program, threads):
    run_check(program, "repeatable", threads)


@pytest.mark.parametrize("check", SHAPE_CHECKS)
def test_doubles_match_and_integers_wrap(build_native, check):
    program = build_native(SOURCE, "host", shared=False, extra_flags=["-DTYPES=double,int32_t,int64_t"])
    run_check(program, check, threads=2)


@pytest.mark.parametrize("check", SHAPE_CHECKS)
def test_tile_shapes_for_64_byte_vectors_work_on_any_host(build_native, check):
    if resolve_cpu().vector_bytes == 64:
        pytest.skip("this processor runs them as they are")
    run_check(build_native(SOURCE, "host", shared=False, extra_flags=[*FLOAT, "-DMSCC_GEMM_VECTOR_BYTES=64"]), check)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["clang", "aarch64"], indirect=True)
@pytest.mark.parametrize("check", SHAPE_CHECKS[:2])
def test_other_compilers_and_targets_agree(build_native, level, check):
    run_check(build_native(SOURCE, level, shared=False, extra_flags=FLOAT), check, threads=2, runner=level.runner)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["baseline", "avx2", "clang", "aarch64"], indirect=True)
def test_narrow_operands_match_a_naive_loop(build_native, level):
    program = build_native(SOURCE.with_name("narrow_checks.cpp"), level, shared=False)
    run_check(program, "150", threads=5, runner=level.runner)


@pytest.fixture(scope="module")
def sanitized_program(build_native, tmp_path_factory):
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    empty = tmp_path_factory.mktemp("sanitizer") / "empty.cpp"
    empty.write_text("int main() {}")
    try:
        subprocess.run([build_native(empty, "baseline", shared=False, extra_flags=flags)], check=True)
    except (AssertionError, subprocess.CalledProcessError):
        pytest.skip("-fsanitize=address,undefined does not work here")
    return build_native(SOURCE, "baseline", shared=False, extra_flags=[*FLOAT, *flags])


@pytest.mark.slow
@pytest.mark.parametrize("check", SHAPE_CHECKS[:3])
def test_nothing_outside_the_operands_is_touched(sanitized_program, check):
    run_check(sanitized_program, check, threads=3)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["baseline", "avx2", "clang", "aarch64"], indirect=True)
def test_every_way_to_multiply_bytes_agrees(build_native, level):
    program = build_native(SOURCE.with_name("byte_checks.cpp"), level, shared=False)
    run_check(program, "", runner=level.runner)
