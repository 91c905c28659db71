"""A folder builds and runs anywhere: with other compilers, on other processors, installed by CMake or by pip."""

import platform
import re
import shutil
import sys
import tarfile

import pytest
from numpy.testing import assert_array_equal
from robot_program import ENTRIES, HERE, link
from safetensors.numpy import load_file
from support.command_line import compile_to, output_of, require, run, write_program

from mscc.toolchain import resolve_cpu

pytestmark = pytest.mark.slow
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates older x86-64 processors")
WARNINGS = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    flags = ("--max-trips=40", "--embed-weights", "--cpu=portable")
    return compile_to(tmp_path_factory.mktemp("portable") / "robot", HERE / "robot.py", *ENTRIES, flags=flags)


def cmake(source, build, *options):
    require("cmake")
    output_of(run("cmake", "-S", source, "-B", build, *options))
    output_of(run("cmake", "--build", build))
    return build


def build_checks(place, languages, finding, *options):
    """`api_checks.c` as a CMake project, which gets the library by `finding`."""
    (place / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.16)\nproject(app {languages})\n{finding}\n"
        f'add_executable(main "{HERE}/api_checks.c")\ntarget_link_libraries(main robot::robot)\n'
    )
    return cmake(place, place / "build", *options) / "main"


@pytest.mark.parametrize(("compiler", "kind"), [("g++", "a"), ("clang++", "so")])
def test_a_c_project_finds_the_installed_library(robot, portable, tmp_path, compiler, kind):
    require(compiler)
    folder = shutil.copytree(robot if kind == "a" else portable, tmp_path / "the sources")
    options = f"-DCMAKE_CXX_COMPILER={compiler}", f"-DBUILD_SHARED_LIBS={kind == 'so'}", WARNINGS
    output_of(run("cmake", "--install", cmake(folder, folder / "build", *options), "--prefix", tmp_path / "prefix"))
    shutil.rmtree(folder)
    (library,) = (tmp_path / "prefix").rglob(f"librobot.{kind}")
    assert b"libstdc++" not in library.read_bytes()

    finding = 'find_package(robot REQUIRED)\nfile(COPY "${robot_WEIGHTS}" DESTINATION .)'
    main = build_checks(tmp_path, "C", finding, f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}")
    assert output_of(run(main, tmp_path)) == f"{resolve_cpu().name}\n"
    assert "total" in load_file(tmp_path / "build/weights.safetensors")


@on_x86
@pytest.mark.parametrize(
    ("processor", "level"),
    [("qemu64", "sse2"), ("Haswell,-fma", "sse2"), ("Haswell,-xsave", "sse2"), ("Haswell", "avx2")],
)
def test_a_portable_library_picks_what_the_processor_has(portable, tmp_path, processor, level):
    require("qemu-x86_64")
    main = link(HERE / "api_checks.c", tmp_path / "main", portable)
    assert output_of(run("qemu-x86_64", "-cpu", processor, main, tmp_path)) == f"{level}\n"


@on_x86
@pytest.mark.parametrize("processor", ["qemu64", "Haswell,-bmi2"])
def test_a_library_says_that_the_processor_lacks_its_instructions(robot, tmp_path, processor):
    require("qemu-x86_64")
    if not resolve_cpu().name.startswith("avx"):
        pytest.skip("the library does not use AVX")
    main = link(HERE / "api_checks.c", tmp_path / "main", robot)
    assert "lacks AVX2" in output_of(run("qemu-x86_64", "-cpu", processor, main, tmp_path))


@on_x86
def test_a_library_for_avx512_says_so_in_python(tmp_path):
    require("qemu-x86_64")
    program = write_program(tmp_path / "model.py", "f = lambda x: ops.exp(x)")
    compile_to(tmp_path / "wide", program, "f(f32[N])", flags=["--cpu=avx512"])
    done = run("qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", "import wide; wide.f([1])", cwd=tmp_path)
    assert "OSError: this processor lacks AVX-512" in done.stderr


def test_it_runs_on_aarch64(robot, tmp_path):
    require("aarch64-linux-gnu-g++", "qemu-aarch64")
    options = (
        *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", "-DCMAKE_EXE_LINKER_FLAGS=-static"),
        *("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++", WARNINGS),
    )
    main = build_checks(tmp_path, "C CXX", f'add_subdirectory("{robot}" robot)', *options)
    assert output_of(run("qemu-aarch64", main, tmp_path)) == "neon\n"
    assert_array_equal(load_file(tmp_path / "state.safetensors")["total"], [8, 3])


def test_it_runs_as_webassembly(portable, tmp_path):
    require("clang++", "node")
    (tmp_path / "probe.cpp").write_text("#include <new>\nint main() {}")
    if run("clang++", "--target=wasm32-wasi", "-fno-exceptions", "probe.cpp", cwd=tmp_path).returncode:
        pytest.skip("Clang lacks its linker or its libraries for WASI")
    options = (
        *("-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++", WARNINGS),
        *("-DCMAKE_C_COMPILER_TARGET=wasm32-wasi", "-DCMAKE_CXX_COMPILER_TARGET=wasm32-wasi"),
    )
    main = build_checks(tmp_path, "C CXX", f'add_subdirectory("{portable}" robot)', *options)
    assert output_of(run("node", HERE / "run_wasi.cjs", main, tmp_path)) == "generic\n"
    assert_array_equal(load_file(tmp_path / "state.safetensors")["total"], [8, 3])


def pip_install(source, place):
    pytest.importorskip("pip")
    options = "--no-deps", "--no-index", "--no-cache-dir", "--disable-pip-version-check", "--target", place
    output_of(run(sys.executable, "-m", "pip", "install", *options, source))


def test_pip_installs_a_renamed_folder_under_its_own_name(robot, tmp_path):
    folder = shutil.copytree(robot, tmp_path / "renamed")
    (folder / "private.txt").write_text("The user's own.")
    (folder / "include/private.h").write_text("// The user's own.")
    (folder / "librobot.so").rename(folder / "librobot.dylib")  # As CMake names it on macOS.
    pip_install(folder, tmp_path / "site")
    shutil.rmtree(folder)
    program = "import sys; sys.modules['mscc'] = None; import robot; print(robot.settle(6))"
    assert output_of(run(sys.executable, "-c", program, cwd=tmp_path / "site")) == "0.75\n"
    assert not list((tmp_path / "site").rglob("private.*")) and not list((tmp_path / "site").rglob("*.cpp"))


def test_pip_builds_the_library_from_an_archive_of_the_sources(tmp_path):
    require("cmake")
    program = write_program(tmp_path / "model.py", "twice = lambda x: 2 * x")
    folder = compile_to(tmp_path / "Small_", program, "twice(i32[N])", flags=["--emit-only"])
    making = f"import _wheel; print(_wheel.build_sdist({str(tmp_path)!r}))"
    archive = tmp_path / output_of(run(sys.executable, "-c", making, cwd=folder)).strip()
    with tarfile.open(archive) as opened:
        assert any(name.endswith("/PKG-INFO") for name in opened.getnames())
    pip_install(archive, tmp_path / "site")
    calling = "import Small_; print(Small_.twice([4]))"
    assert output_of(run(sys.executable, "-c", calling, cwd=tmp_path / "site")) == "[8]\n"


def test_the_guides_control_loop_learns_and_resumes(tmp_path):
    require("cmake")
    root = HERE.parents[2]
    place = shutil.copytree(root / "examples/adaptive_control", tmp_path / "example")
    guide = (root / "docs/control_loop.md").read_text(encoding="utf-8")
    commands = "".join(re.findall(r"^```sh\n(.*?)^```", guide, re.MULTILINE | re.DOTALL))
    script = f'set -e; mscc() {{ "$PYTHON" -m mscc "$@"; }}\n{commands}'
    printed = output_of(run("sh", "-c", script, cwd=place, PYTHON=sys.executable))
    assert re.findall(r"after (\d+) lessons", printed) == ["0", "400"]
    first, *_, learned, resumed = map(float, re.findall(r"off by ([\d.]+)", printed)[:5])
    assert first > 2 and learned < 0.5 and resumed < 0.5

    # The guide quotes the example.
    sources = "".join((place / file).read_text(encoding="utf-8") for file in ("arm.py", "main.cpp", "CMakeLists.txt"))
    for block in re.findall(r"^```(?:python|cpp|cmake)\n(.*?)^```", guide, re.MULTILINE | re.DOTALL):
        assert [line for line in block.splitlines() if line.strip() not in sources] == []
