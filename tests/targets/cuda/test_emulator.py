"""The emulator finds the faults that are planted in planted_faults.cu, and none in the same code without them."""

import signal
from pathlib import Path

import pytest
from support.command_line import CXX, output_of, require, run

from mscc.codegen import data_directory
from mscc.toolchain.cuda import EMULATION_FLAGS

pytestmark = pytest.mark.gpu_free
SOURCE = Path(__file__).with_name("planted_faults.cu")


def build(compiler, program, *flags, source=SOURCE):
    options = ("-std=c++17", "-pthread", "-Wall", "-Wextra", "-Werror", f"-I{data_directory('runtime_cpp')}", *flags)
    output_of(run(*compiler, *options, *EMULATION_FLAGS, "-x", "c++", source, "-o", program))
    return program


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(CXX, tmp_path_factory.mktemp("emulator") / "faults")


def test_faults_are_reported(program):
    expected = {
        0: "right",
        1: "a barrier is missing",
        2: "a barrier is missing: thread",
        3: "do not reach the same barrier",
        4: "a shuffle waits for a lane that never reaches it",
        5: "thread 255 reaches element 256 of a shared array of 256",
        6: "wrong numbers",
        "host_pointer": "a host pointer was passed to a kernel",
        "copy_the_wrong_way": "a copy mixes up host and device pointers",
    }
    reports = {fault: output_of(run(program, fault)) for fault in expected}
    assert {fault: report for fault, report in reports.items() if expected[fault] not in report} == {}


def test_tensor_cores_multiply_and_a_copy_must_be_waited_for(tmp_path):
    program = build(CXX, tmp_path / "fragments", source=SOURCE.with_name("fragments.cu"))
    right, no_wait, too_few, no_barrier, no_commit = (output_of(run(program, fault)) for fault in range(5))
    assert right == "right\n" and "a barrier is missing" in no_barrier
    assert all("before its copy has been waited for" in report for report in (no_wait, too_few, no_commit))


@pytest.mark.parametrize("fault", ["read_from_host", 7])
def test_memory_that_may_not_be_touched_stops_the_program(program, fault):
    assert run(program, fault).returncode in (-signal.SIGSEGV, -signal.SIGBUS)


def test_launches_are_replayed_as_graphs_and_only_changed_arguments_are_updated(program):
    assert output_of(run(program, "replay")) == "sum 1000, 2 graphs, 6 replays, 1 updates, 0 plain launches: right\n"


@pytest.mark.parametrize(
    ("version", "message"),
    [(0, "there is no NVIDIA driver"), (12040, "driver is too old: it supports CUDA 12.4, and this library was built")],
)
def test_a_library_tells_a_missing_driver_from_an_old_one(tmp_path, version, message):
    report = output_of(run(build(CXX, tmp_path / "faults", f"-DMSCC_EMULATED_DRIVER={version}"), 0))
    assert message in report and "MSCC_CUDA_EMULATE=1" in report


@pytest.mark.parametrize("tools", [["clang++"], ["aarch64-linux-gnu-g++", "qemu-aarch64"]], ids=lambda tools: tools[0])
def test_it_works_with_clang_and_on_arm(tmp_path, tools):
    require(*tools)
    program = build(tools[:1], tmp_path / "faults", "-static", "-Wno-unused-function", "-Wno-unused-const-variable")
    assert output_of(run(*tools[1:], program, 0)) == "right\n"
    assert "a barrier is missing" in output_of(run(*tools[1:], program, 2))


@pytest.mark.parametrize(("target", "last_instruction"), [("arm64-apple-macos", "ret"), ("x86_64-apple-macos", "jmp")])
def test_the_stack_switch_assembles_for_macos(target, last_instruction, tmp_path):
    require("clang++")
    source = tmp_path / "caller.cpp"
    source.write_text('#include "mscc/cuda/emulator/fiber.h"\nvoid call(void** p) { mscc_switch_stack(p, *p); }\n')
    command = ("clang++", "-target", target, "-ffreestanding", "-nostdinc++", f"-I{data_directory('runtime_cpp')}")

    output_of(run(*command, "-c", source, "-o", tmp_path / "caller.o"))
    assembly = output_of(run(*command, "-S", source, "-o", "-"))

    switch = assembly.partition("mscc_switch_stack:")[2].partition(last_instruction)[0]
    assert all(register in switch for register in (("x28", "d15") if "arm" in target else ("rbx", "r15")))
    assert "_mscc_switch_stack" not in assembly
