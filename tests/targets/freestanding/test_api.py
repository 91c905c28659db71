"""The C API of a freestanding library, and the ways to build its folder."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
from support.command_line import compile_to, contents, error_of, mscc, output_of, require, run, write_program
from support.firmware import BOARDS, compiled_for, run_program

# The names are those that the generated source has its own use for.
PROGRAM = r"""
def weight(name, value, dtype=ms.float32):
    return ms.Parameter(ms.Tensor(value, dtype), name=name)

names = "kOffsets Layout StateTensor Sink Format count_of check_sizes check_arguments".split()
tables = [weight(name, np.arange(40) + at) for at, name in enumerate(names)]
phase, halves = weight('phase"\\??/', [1 + 2j, 3j], ms.complex64), weight("halves", [1.5, 2.5, 4], ms.bfloat16)
empty, cache, ticks = weight("empty", np.zeros((0, 3))), weight("cache", np.full(5, 7)), weight("ticks", 3, ms.int64)

def look(sizes, model, bytes, state):
    return sum(table[sizes] for table in tables) + model + bytes + state

def tick():
    phase.mul_(2), halves.add_(1), empty.add_(1), cache.add_(1), ticks.add_(1)

def nothing():
    pass

def draw():
    return ops.rand(4)

def measure_sink(x):
    ticks.add_(1)
    return x[x > 0], x[::2]

def corner(x):
    return x[0, 0]
"""
ENTRIES = (
    "look(i32[], f32[], f32[], f32[])",
    "tick()",
    "nothing()",
    "draw()",
    "measure_sink(f32[N<=5])",
    "corner(u8[65536,65536])",
)
FLAGS = ("--freestanding", "--emit-only")

_DECLARATIONS = """
#define SAY(...) do { const int64_t said = (__VA_ARGS__); show(&said, 8); } while (0)
#define TEXT() show(odd_error_text(model), strlen(odd_error_text(model)))
static char other[ODD_MODEL_BYTES], saved[ODD_STATE_BYTES], later[ODD_STATE_BYTES];
odd_model* second = model;
odd_state_info info;
float x[8] = {1, -2, 3, 4, -5, 6}, y[5] = {0}, z[4] = {0}, one = 1;
int32_t at = 2, beyond = 40;
int64_t counts[5] = {0}, shape[1] = {0}, ticks = 0;
"""
OK, BAD_ARGUMENT, OUT_OF_MEMORY, BAD_INDEX, RAISED, TOO_SMALL = 0, 1, 2, 3, 4, 10
_TICKS = 'odd_get_state(model, "ticks", &ticks, 8) ? -1 : ticks'
# C expressions, which run in order on one model, and their values.
SCRIPT = {
    "init": [
        ("odd_init(other, sizeof other - 1, &second)", OUT_OF_MEMORY),
        ("second == NULL", True),
        ("odd_init(NULL, sizeof other, &second)", BAD_ARGUMENT),
        ("odd_init(other, sizeof other, NULL)", BAD_ARGUMENT),
        ("odd_init(other, sizeof other, &second)", OK),
        ("odd_tick(NULL)", BAD_ARGUMENT),
        ("odd_reset_state(NULL)", BAD_ARGUMENT),
        ("*odd_error_text(NULL) | *odd_error_text(model)", 0),
        ("strcmp(odd_build_id(), ODD_BUILD_ID)", 0),
        ("odd_nothing(model)", OK),
    ],
    "arguments": [
        ("odd_look(model, &at, &one, &one, &one, y) ? -1 : y[0]", sum(range(2, 10)) + 3),
        ("odd_look(model, &beyond, &one, &one, &one, y)", BAD_INDEX),
        ("odd_look(model, NULL, &one, &one, &one, y)", BAD_ARGUMENT),
        ("odd_look(model, &at, &one, &one, &one, NULL)", BAD_ARGUMENT),
        ("odd_look(model, &at, &one, &one, &one, &one)", BAD_ARGUMENT),
        ("odd_draw(model, (void*)((char*)y + 1))", BAD_ARGUMENT),
        ("odd_measure_sink(model, 5, x, x + 4, 3, shape, z)", BAD_ARGUMENT),
        ("odd_measure_sink(model, 5, x, y, 5, shape, y + 2)", BAD_ARGUMENT),
        ("odd_measure_sink(model, 5, x, y, 5, NULL, z)", BAD_ARGUMENT),
        ("odd_measure_sink(model, 5, x, y, -1, shape, z)", BAD_ARGUMENT),
        ("odd_measure_sink(model, -1, x, y, 5, shape, z)", BAD_ARGUMENT),
        ("odd_measure_sink(model, INT64_MAX / 2, x, y, 5, shape, z)", BAD_ARGUMENT),
        ("odd_measure_sink(model, 6, x, y, 5, shape, z)", RAISED),
        ("odd_measure_sink(model, 5, x, y, 2, shape, z)", TOO_SMALL),
        ("shape[0]", 3),
        (_TICKS, 3),
        ("odd_measure_sink(model, 0, NULL, NULL, 0, shape, NULL) ? -1 : shape[0]", 0),
        ("odd_measure_sink(model, 5, x, x + 5, 3, shape, z) ? -1 : 100 * x[5] + 10 * x[6] + x[7]", 134),
        (_TICKS, 5),
    ],
    "counts": [
        ("odd_measure_sink_counts(model, 5, counts) ? -1 : 100 * counts[0] + 10 * counts[1] + counts[2]", 503),
        ("odd_measure_sink_counts(model, -1, counts)", BAD_ARGUMENT),
        ("odd_measure_sink_counts(model, 5, NULL)", BAD_ARGUMENT),
        ("odd_nothing_counts(model, counts)", OK),
        ("odd_corner_counts(model, counts) == (sizeof(void*) == 8 ? ODD_OK : ODD_BAD_ARGUMENT)", True),
        ("sizeof(void*) == 4 || counts[0] == 1LL << 32", True),
    ],
    "state by name": [
        ('(ticks = 20, odd_set_state(model, "ticks", &ticks, 8)) || odd_tick(model)', OK),
        (_TICKS, 21),
        ('odd_get_state(second, "ticks", &ticks, 8) ? -1 : ticks', 3),
        ('odd_get_state(model, "phase\\"\\\\?\\?/", z, 16) ? -1 : 1000 * z[0] + 100 * z[1] + 10 * z[2] + z[3]', 2406),
        ('odd_get_state(model, "halves", (char*)counts, 6) ? -1 : counts[0] & 0xffffffffffff', 0x40A0_4060_4020),
        ('odd_get_state(model, "cache", y, 20) ? -1 : y[0] * y[4]', 64),
        ('odd_get_state(model, "empty", NULL, 0)', OK),
        ('odd_get_state(model, "ticks", &ticks, 4)', BAD_ARGUMENT),
        ('odd_set_state(model, "ticks", NULL, 8)', BAD_ARGUMENT),
        ("odd_get_state(model, NULL, saved, sizeof saved)", BAD_ARGUMENT),
        ('odd_set_state(model, "Layout", other, 160)', BAD_ARGUMENT),
        ("ODD_STATE_COUNT", 6),
        ('odd_describe_state(model, 5, &info) || strcmp(info.name, "halves") || strcmp(info.dtype, "bfloat16")', 0),
        ("100 * info.rank + 10 * info.shape[0] + info.bytes", 136),
        ("odd_describe_state(model, 6, &info)", BAD_INDEX),
        ("odd_describe_state(model, 0, NULL)", BAD_ARGUMENT),
    ],
    "state as bytes": [
        ("odd_read_state(model, saved, sizeof saved) || odd_tick(model)", OK),
        ("odd_write_state(second, saved, sizeof saved) || odd_tick(second)", OK),
        ("odd_read_state(model, saved, sizeof saved) || odd_read_state(second, later, sizeof later)", OK),
        ("memcmp(saved, later, sizeof saved)", 0),
        ("memcpy(&ticks, saved + TICKS_OFFSET, 8), ticks", 22),
        ("odd_read_state(model, saved, sizeof saved - 1)", BAD_ARGUMENT),
        ("odd_write_state(model, NULL, sizeof saved)", BAD_ARGUMENT),
    ],
    "reset": [
        ("odd_reset_state(model) || odd_init(other, sizeof other, &second)", OK),
        (_TICKS, 3),
        ('odd_get_state(model, "cache", y, 20) ? -1 : y[0] * y[4]', 49),
        ("odd_read_state(model, saved, sizeof saved) || odd_read_state(second, later, sizeof later)", OK),
        ("memcmp(saved, later, sizeof saved)", 0),
    ],
    "seed": [
        ("odd_draw(model, y) || odd_draw(second, z) || memcmp(y, z, 16)", 0),
        ("odd_draw(model, y) || !memcmp(y, z, 16)", 0),
        ("odd_seed(model, 1) || odd_seed(second, 2) || odd_draw(model, y) || odd_draw(second, z)", OK),
        ("y[0] != z[0] && y[1] != z[0] && y[0] != z[1]", True),
        ("odd_seed(second, 1) || odd_draw(second, z) || memcmp(y, z, 16)", 0),
    ],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("api")
    program = write_program(place / "program.py", PROGRAM)
    return compile_to(place / "odd", program, *ENTRIES, flags=(*FLAGS, "--transient=cache"))


def run_script(folder, board, *flags):
    """Returns the text of a bad index."""
    offsets = {each["name"]: each["offset"] for each in json.loads((folder / "manifest.json").read_text())["state"]}
    steps = [step for part in SCRIPT.values() for step in part]
    body = [_DECLARATIONS, f"#define TICKS_OFFSET {offsets['ticks']}", *(f"SAY({code});" for code, _ in steps)]
    body.append("odd_look(model, &beyond, &one, &one, &one, y), TEXT();")

    *values, text = run_program(folder, board, "\n".join(body), *flags)

    got = [int.from_bytes(value, "little", signed=True) for value in values]
    assert list(zip((code for code, _ in steps), got, strict=True)) == steps
    return text.decode()


def test_each_function_of_the_api_does_what_the_manual_says(folder):
    assert run_script(folder, "host", "-O0") == "program.py:13: IndexError: an index is out of range"


def test_without_texts_the_codes_stay(folder):
    assert run_script(folder, "host", "-O0", "-DMSCC_NO_ERROR_TEXTS") == ""
    library = (folder.parent / "odd_host.o").read_bytes()
    assert not any(text in library for text in (b"program.py", b"Error", b"null pointer", b"out of memory"))


@pytest.mark.slow
@pytest.mark.parametrize("board", ["cortex_m4", "rv32"])
def test_the_api_is_the_same_on_a_microcontroller(folder, board):
    assert "IndexError" in run_script(folder, board, "-Os", "-ffreestanding")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("board", "flags"),
    [
        ("cortex_m4", "-mcpu=cortex-m0 -mthumb"),
        ("rv32", "-march=rv32imac -mabi=ilp32 -misa-spec=2.2 --specs=picolibc.specs"),
    ],
)
def test_a_processor_needs_no_fpu(folder, board, flags, monkeypatch):
    monkeypatch.setitem(BOARDS, board, replace(BOARDS[board], compiler=(BOARDS[board].compiler[0], *flags.split())))
    assert "IndexError" in run_script(folder, board)


def test_the_source_refuses_fast_math(folder):
    with pytest.raises(RuntimeError, match="-fno-fast-math"):
        compiled_for(folder, "host", "-ffast-math", "-E")


SMALL = """
gain = ms.Parameter(ms.Tensor([1.0, 2.0, 3.0]), name="gain")

def scale(x):
    return ops.tanh(x * 0) + x * gain
"""
_MAIN = """
#include "small.h"
static char memory[SMALL_MODEL_BYTES];
int main(void) {
  small_model* model;
  float x[3] = {2, 2, 2}, y[3];
  return small_init(memory, sizeof memory, &model) || small_scale(model, x, y) || y[2] != 6;
}
"""


@pytest.fixture
def small(tmp_path):
    return compile_to(tmp_path / "small", write_program(tmp_path / "small.py", SMALL), "scale(f32[3])", flags=FLAGS)


def build_with_cmake(source, build, *settings):
    require("cmake")
    output_of(run("cmake", "-S", source, "-B", build, *settings))
    output_of(run("cmake", "--build", build))


def test_a_project_in_c_can_add_the_folder(small, tmp_path):
    (tmp_path / "main.c").write_text(_MAIN)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(firmware C)\nadd_subdirectory(small)\n"
        "add_executable(firmware main.c)\ntarget_link_libraries(firmware small)\n"
    )

    build_with_cmake(tmp_path, tmp_path / "build")

    output_of(run(tmp_path / "build/firmware"))


@pytest.mark.slow
@pytest.mark.parametrize("board", ["cortex_m4", "rv32"])
def test_the_folder_builds_with_a_toolchain_file(folder, board, tmp_path):
    require(*BOARDS[board].tools)
    compiler, *flags = BOARDS[board].compiler
    (toolchain := tmp_path / "toolchain.cmake").write_text(
        f"set(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_CXX_COMPILER {compiler.removesuffix('gcc')}g++)\n"
        f'set(CMAKE_CXX_FLAGS_INIT "{shlex.join(flags)}")\n'
    )

    build_with_cmake(folder, tmp_path / "build", f"-DCMAKE_TOOLCHAIN_FILE={toolchain}", "-DMSCC_NO_ERROR_TEXTS=ON")

    body = "int32_t at = 40; float x = 1, y; report(odd_look(model, &at, &x, &x, &x, &y));"
    assert run_program(folder, board, body, library=tmp_path / "build/libodd.a") == [np.int32(BAD_INDEX).tobytes(), b""]


def test_a_folder_changes_between_hosted_and_freestanding_and_keeps_its_weights(small, tmp_path):
    (small / "notes.txt").write_text("mine")
    before, weights = contents(small), f"--weights={small}/weights.safetensors"
    program = write_program(tmp_path / "small.py", SMALL.replace("3.0", "9.0"))

    compile_to(small, program, "scale(f32[3])", flags=("--emit-only", weights))
    assert (small / "__init__.py").exists() and not (small / "include/mscc/freestanding").exists()
    compile_to(small, program, "scale(f32[3])", flags=(*FLAGS, weights))

    assert contents(small) == before
    assert "call it from a C program" in error_of(mscc("verify", program, small))
