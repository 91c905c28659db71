"""What happens on machines that lack something. The driver here is a stand-in that answers only questions."""

import sys

import pytest
from support.command_line import CXX, error_of, mscc, output_of, run, write_program
from support.cuda_checks import require_nvcc

from mscc.toolchain import ToolchainError
from mscc.toolchain.cuda import parse_architectures, resolve_cuda

pytestmark = pytest.mark.gpu_free
DRIVER = """
#include <stdlib.h>
#include <string.h>
extern "C" {
int cuInit(int) { return atoi(getenv("DRIVER_STATUS")); }
int cuDriverGetVersion(int* version) { return *version = atoi(getenv("DRIVER_VERSION")), 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int, int device) { return strcpy(name, device ? "Small" : "Large"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = size_t(device ? 24 : 80) << 30, 0; }
int cuDeviceGetAttribute(int* value, int key, int device) { return *value = key == 75 ? 9 - device : 6 * device, 0; }
}
"""
NVCC = '#!/bin/sh\ncase $1 in --version) echo "release 13.0, V13";; *) echo sm_80 sm_86 sm_90;; esac\n'
SET_GPU = """
import mscc as ms
try:
    ms.set_context(device_target="GPU", mode=ms.GRAPH_MODE)
except RuntimeError as error:
    print(error)
print(ms.get_context("device_target"), ms.get_context("mode"))
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machine")
    (folder / "driver.cpp").write_text(DRIVER)
    output_of(run(*CXX, "-shared", "-fPIC", folder / "driver.cpp", "-o", folder / "libcuda.so.1"))
    (folder / "nvcc").write_text(NVCC)
    (folder / "nvcc").chmod(0o755)
    return {
        "LD_LIBRARY_PATH": folder,
        "CUDACXX": folder / "nvcc",
        "MSCC_CUDA_EMULATE": 0,
        "DRIVER_STATUS": 0,
        "DRIVER_VERSION": 13010,
    }


@pytest.mark.parametrize(
    ("lack", "message"),
    [
        ({"CUDACXX": "no-such-nvcc"}, "CUDACXX names `no-such-nvcc`, which was not found"),
        ({"DRIVER_STATUS": 34}, "there is no NVIDIA driver"),
        ({"DRIVER_STATUS": 100}, "CUDA sees no GPU"),
        ({"DRIVER_VERSION": 12040}, "the NVIDIA driver is too old: it supports CUDA 12.4, and nvcc is 13.0"),
    ],
)
def test_a_refused_target_says_why_and_changes_nothing(machine, lack, message):
    reason, settings = output_of(run(sys.executable, "-c", SET_GPU, **machine | lack)).splitlines()
    assert message in reason and "MSCC_CUDA_EMULATE=1" in reason
    assert settings == "CPU 1"


def test_a_machine_with_everything_accepts_the_target_and_the_doctor_lists_its_gpus(machine):
    assert output_of(run(sys.executable, "-c", SET_GPU, **machine)) == "GPU 0\n"
    report = output_of(mscc("doctor", **machine))
    assert "0: Large, sm_90, 80 GiB" in report and "1: Small, sm_86, 24 GiB" in report
    assert "supports CUDA 13.1" in report


def test_the_doctor_fails_without_a_compiler():
    done = mscc("doctor", CXX="no-such-compiler")
    assert "FAILED" in error_of(done) and "apt install g++" in done.stdout


def test_compiling_needs_no_gpu_and_follows_the_files_own_target(machine, tmp_path):
    text = "ms.set_context(device_target='GPU')\ndef f(x):\n    return x + 1\n"
    command = "compile", write_program(tmp_path / "p.py", text), "--entry=f(f32[3])", "-o", tmp_path / "net"
    assert "net.cu (for sm_86, sm_90, not built)" in output_of(mscc(*command, "--emit-only", **machine))
    bare = machine | {"CUDACXX": "no-such-nvcc", "DRIVER_STATUS": 34}
    assert "net.cu (for sm_80, sm_90, not built)" in output_of(mscc(*command, "--emit-only", **bare))
    assert "MSCC_CUDA_EMULATE=1" in error_of(mscc(*command, **bare))
    assert "cannot build for sm_75; it knows 80, 86, 90" in error_of(mscc(*command, "--cuda-arch=75", **machine))
    assert "are for --target cuda" in error_of(mscc(*command, "--target=cpu", "--tf32"))
    output_of(mscc(*command, "--target=cpu", "--emit-only", **bare))
    assert {path.name for path in (tmp_path / "net").glob("*") if path.suffix in (".cu", ".cpp")} == {"net.cpp"}


def test_architectures_may_be_written_in_the_usual_ways():
    assert parse_architectures(["sm_90, 8.6", "compute_80;120", "90"]) == (80, 86, 90, 120)
    with pytest.raises(ToolchainError, match="`hopper` is not a CUDA architecture"):
        parse_architectures(["hopper"])
    with pytest.raises(ToolchainError, match="TF32 needs sm_80"):
        resolve_cuda([75, 90], tf32=True)


@pytest.mark.slow
def test_a_real_library_has_code_for_each_architecture_and_needs_no_cuda_library(tmp_path):
    require_nvcc()
    program = write_program(tmp_path / "p.py", "def f(x):\n    return x + 1\n")
    flags = "--entry=f(f32[3])", "--cuda-arch=sm_80,sm_90", "-o", tmp_path / "net"
    output_of(mscc("compile", program, *flags, MSCC_CUDA_EMULATE=0))
    library = (tmp_path / "net" / "libnet.so").read_bytes()
    assert b".nv_fatbin" in library and b"libcudart" not in library
    assert sorted(images_in(library)) == [("machine code", 80), ("machine code", 90), ("ptx", 80), ("ptx", 90)]
    done = run(sys.executable, "-c", "import net; net.f([1, 2, 3])", cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert "RuntimeError" in done.stderr and "GPU" in done.stderr and "MSCC_CUDA_EMULATE=1" in done.stderr


def images_in(library):
    """Walks each fat binary: a header of 16 bytes, and then images, each with a header that gives its sizes."""

    def number(at, size):
        return int.from_bytes(library[at : at + size], "little")

    images, start = set(), 0
    while (start := library.find(b"\x50\xed\x55\xba\x01\x00\x10\x00", start + 1)) > 0:
        at = start + 16
        while at < start + 16 + number(start + 8, 8):
            images.add(({1: "ptx", 2: "machine code"}[number(at, 2)], number(at + 28, 4)))
            at += number(at + 4, 4) + number(at + 8, 8)
    return images
