"""The C API and its C++ wrapper, as a real-time program uses them; and the same things from Python."""

import itertools
import math
import platform
import shutil
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from robot_program import HERE, link
from safetensors.numpy import load_file, save_file
from support.command_line import compile_to, error_of, load, mscc, output_of, require, run, write_program

from mscc.toolchain import resolve_cpu

FOR_FLOATS = ["", "e", "E", "f", "F", "g", "G", "%", ".0f", ".3f", ".0e", ".1", ".4", ".0g", ".17g", ".2%", ".100f"]
LAYOUTS = ["1", "+", " ", "#", "12", "<12", "é^13", "}=+14", "012", "0>9", ",", "+013,", "016_", "#011"]
LAYOUTS += ["z"] * (sys.version_info >= (3, 11))
FLOAT_FORMATS = [layout + kind for layout, kind in itertools.product(LAYOUTS, FOR_FLOATS)]
INTEGER_FORMATS = [
    layout + kind
    for layout, kind in itertools.product(LAYOUTS, ["", "d", "b", "o", "x", "X", ".2f"])
    if "z" not in layout and not ("," in layout and kind in ("b", "o", "x", "X"))
]
LONE = f"""
    def delete(x):
        return x * x

    def show_float(x):
        print(*[format(x, each) for each in {FLOAT_FORMATS}], sep="|")

    def show_integer(x):
        print(*[format(x, each) for each in {INTEGER_FORMATS}], sep="|")

    def mixed(single, flag, small):
        start = "{{:>7.2f}} {{:3}} ".format(single, flag)
        assert single < 0, start + f"{{small:#x}} {{single:1}} {{small.shape[0]:02}}"
"""


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    place = tmp_path_factory.mktemp("lone")
    entries = "delete(f32[N])", "show_float(f64[])", "show_integer(i64[])", "mixed(f32[], bool[], u8[1])"
    return compile_to(place / "lone", write_program(place / "model.py", LONE), *entries, flags=["--threads=1"])


def test_c_uses_every_function_with_the_library_alone(robot, tmp_path):
    alone = tmp_path / "robot"
    alone.mkdir()
    for file in ("robot.h", "librobot.so"):
        shutil.copy(robot / file, alone)
    printed = output_of(run(link(HERE / "api_checks.c", tmp_path / "main", alone), tmp_path))
    assert printed == f"{resolve_cpu().name}\n"
    assert_array_equal(load_file(tmp_path / "state.safetensors")["total"], [8, 3])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the counting allocator stands in for glibc's")
def test_a_call_allocates_nothing_after_reserving_or_a_first_call(robot, tmp_path):
    output_of(run(link(HERE / "allocation_checks.c", tmp_path / "main", robot)))


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_cpp_uses_two_libraries_and_several_threads(robot, lone, tmp_path):
    main = link(HERE / "wrapper_checks.cpp", tmp_path / "main", robot, lone)
    output_of(run(main, tmp_path / "state", MSCC_NUM_THREADS=8))


def test_a_library_exports_only_its_own_names_and_needs_only_the_c_library(robot, lone):
    require("nm", "readelf")
    for folder in (robot, lone):
        library = folder / f"lib{folder.name}.so"
        exported = output_of(run("nm", "-D", "--defined-only", "--just-symbols", library)).split()
        assert {name.partition("_")[0] for name in exported} == {folder.name}
        needed = [line for line in output_of(run("readelf", "-d", library)).splitlines() if "NEEDED" in line]
        assert all(any(name in line for name in ("libc.", "libm.", "libpthread.", "ld-linux")) for line in needed)
    assert "pthread_create" not in output_of(run("nm", "-D", lone / "liblone.so"))


@pytest.mark.parametrize("values", [[], [0], [-1, -2], [3, -1, 1, 0, 2], list(range(-50, 5000))])
def test_python_gets_outputs_whose_size_depends_on_data(robot, values):
    model, x = load(robot).Model(), np.float32(values)
    kept, size, places = model.collect(values)
    model.collect(np.ones_like(x))
    assert_array_equal(kept, np.sort(x[x > 0]), strict=True)
    assert_array_equal(places, np.argwhere(x < 0), strict=True)
    assert size == len(values)


def test_python_sets_loads_and_resets_the_state(robot, tmp_path):
    model = load(robot).Model()
    first = model.state_dict()
    model.set_state({"total": [5, 6]})
    model.save(tmp_path / "state")
    model.settle(1)
    changed = first | {"total": np.float32([6, 7])}

    save_file({"total": np.float32([0, 0]), "weight": first["weight"] * 0}, tmp_path / "partial")
    with pytest.raises(OSError, match="lacks `is_on`"):
        model.load_state(tmp_path / "partial")
    with pytest.raises(ValueError, match=r"`is_on` must have shape \[2\]"):
        model.set_state({"total": [0, 0], "is_on": [True]})
    with pytest.raises(KeyError, match="`totl`"):
        model.set_state({"total": [0, 0], "totl": [0, 0]})
    with pytest.raises(ValueError, match="null byte"):
        model.save(f"{tmp_path}/state\0other")
    np.testing.assert_equal(model.state_dict(), changed)

    model.load_state(tmp_path / "state")
    assert_array_equal(model.state_dict()["total"], [5, 6])
    model.reset_state()
    np.testing.assert_equal(model.state_dict(), first)


@pytest.mark.parametrize("size", [3, 500])
def test_the_limit_on_iterations_holds_under_grad_and_vmap_but_not_for_counted_loops(robot, size):
    model, trips = load(robot).Model(), np.arange(size) % 41
    assert_array_equal(model.slopes(2.0**trips), 0.5**trips)
    with pytest.raises(RuntimeError, match=r"did not end within 40 trips\n.*robot\.py:28"):
        model.slopes([*2.0**trips, np.inf])
    assert_array_equal(model.counted(trips * 100), trips * 100)


@pytest.mark.parametrize(
    "value",
    [0.0, -0.0, 1.0, -0.0004, 0.5, 1e-5, 12.5, 999.9999, 1234.0, -1234567.891, 1e16, 1e22, 1.7e308, math.inf, math.nan],
)
def test_a_float_prints_in_any_format_as_in_python(lone, capfd, value):
    load(lone).show_float(value)
    printed = capfd.readouterr().out.removesuffix("\n").split("|")
    assert dict(zip(FLOAT_FORMATS, printed, strict=True)) == {each: format(value, each) for each in FLOAT_FORMATS}


@pytest.mark.parametrize("value", [0, 7, -255, 1234567, 2**63 - 1, -(2**63)])
def test_an_integer_prints_in_any_format_as_in_python(lone, capfd, value):
    load(lone).show_integer(value)
    printed = capfd.readouterr().out.removesuffix("\n").split("|")
    assert dict(zip(INTEGER_FORMATS, printed, strict=True)) == {each: format(value, each) for each in INTEGER_FORMATS}


def test_an_error_message_has_its_formats(lone):
    with pytest.raises(AssertionError, match=f"^   0.10   1 0xc8 {float(np.float32(0.1))} 01\n"):
        load(lone).mixed(0.1, True, [200])


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--entry=wrong(f32[])"], "Unknown format code 'd'"),
        (["--entry=padded(f32[])"], "text that holds run-time values"),
        (["--entry=f(f32[])", "--entry=f_reserve(f32[])"], "cannot be called `f_reserve`"),
        (["--entry=f(f32[])", "--threads=0"], "--threads"),
        (["--entry=f(f32[])", "--max-trips=0"], "--max-trips"),
    ],
)
def test_what_a_package_cannot_do_is_refused(tmp_path, arguments, problem):
    text = """
        f = f_reserve = lambda x: x
        def wrong(x): print(f"{x:d}")
        def padded(x): print(f"{x!s:>9}")
    """
    program = write_program(tmp_path / "model.py", text)
    assert problem in error_of(mscc("compile", program, "-o", tmp_path / "net", "--emit-only", *arguments))
