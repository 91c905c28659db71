"""A folder compiled for CUDA, from Python and from C."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from support.command_line import CXX, compile_to, load, mscc, output_of, require, run, write_program
from support.cuda_checks import Foreign, assert_close, is_real_gpu, normal, require_nvcc

from mscc.toolchain.cuda import EMULATION_FLAGS

PROGRAM = """
gain = ms.Parameter(np.float32([1, 2, 3]), name="gain")
calls = ms.Parameter(np.int32(0), name="calls")
host_weight = ms.Parameter(np.float32([5, 6, 7]), name="host_weight")
on_host = ops.Mul().set_device("CPU")

def scale(x):
    return x * gain

def learn(x):
    assert x.max() < 100, "too large"
    ops.assign_add(gain, x.sum(axis=0))
    ops.assign_add(calls, 1)
    return on_host(x, host_weight), x.shape[0] * 2

def bump(x):
    ops.assign_add(gain, x.sum(axis=0))
    return x * gain, x.shape[0] * 2

def shrink(x):
    while x.max() > 1:
        x = x / 2
    return x[x > 0], x.sum()
"""
MAIN = r"""
#include <stdio.h>
#include "net.h"

int main(int count, char** arguments) {
  net_model* model;
  float x[6] = {1, 1, 1, 2, 2, 2}, y[6];
  if (net_create(arguments[count - 1], &model) || net_scale(model, 2, x, y)) return puts(net_last_error()), 1;
  printf("%g %g\n", y[2], y[4]);
  printf("%d\n", net_scale_device(model, 2, x, y) == NET_BAD_ARGUMENT);
  puts(net_last_error());
  net_destroy(model);
}
"""
PRINTED = "3 4\n1\nx is a host pointer, but this function takes device pointers\n"
X = normal(5, 3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("package")
    program = write_program(place / "program.py", PROGRAM)
    (place / "main.c").write_text(MAIN)
    flags = "--target=cuda", "--embed-weights", "--max-trips=20", "--threads=1"
    entries = "scale(f32[B,3])", "learn(f32[B,3])", "bump(f32[B,3])", "shrink(f32[3])"
    return compile_to(place / "net", program, *entries, flags=flags)


def test_state_lives_on_the_gpu_and_is_saved_and_loaded(folder, tmp_path):
    net = load(folder)
    model = net.Model()
    assert_close(model.learn(X), [X * [5, 6, 7], 10])
    with pytest.raises(AssertionError, match="too large"):
        model.learn(X + 100)
    gain = X.sum(0) + np.float32([1, 2, 3])
    state = model.state_dict()
    assert_close([state["gain"], state["calls"], state["host_weight"]], [gain, 1, np.float32([5, 6, 7])])
    model.save(tmp_path / "state")
    assert_close([net.Model(tmp_path / "state").scale(X.tolist()), net.scale(X)], [X * gain, X * [1, 2, 3]])


def test_state_on_the_gpu_is_set_read_reset_and_loaded(folder, tmp_path):
    model, read = load(folder).Model(), np.empty(3, np.float32)
    model.set_state({"gain": [7, 8, 9]})
    model.save(tmp_path / "state")
    model.learn(X)
    arguments = ctypes.c_void_p(model._handle.address), b"gain", ctypes.c_void_p(read.ctypes.data), ctypes.c_int64(12)
    assert model._package.library.net_get_state(*arguments) == 0
    assert_close(read, X.sum(0) + np.float32([7, 8, 9]))
    model.reset_state()
    assert_close([model.scale(X), model.state_dict()["calls"]], [X * [1, 2, 3], 0])
    model.load_state(tmp_path / "state")
    assert_close(model.scale(X), X * [7, 8, 9])


def test_a_loop_has_its_limit_and_an_output_a_size_that_depends_on_data(folder):
    model = load(folder).Model()
    held = model._gpu.empty((3,), np.float32)
    held.set([2**20, -(2**19), 2**18])
    for given in (held.get(), Foreign(held)):
        assert_close(model.shrink(given), [np.float32([1, 0.25]), 0.75])
    with pytest.raises(RuntimeError, match="within 20 trips"):
        model.shrink([2**21, 0, 0])


def test_gpu_arrays_go_in_and_come_out(folder):
    model = load(folder).Model()
    held = model._gpu.empty(X.shape, X.dtype)
    held.set(X)
    once = model.scale(Foreign(held))
    assert_close(model.scale(Foreign(once)).get(), X * [1, 4, 9])
    product, count = model.learn(once)
    assert (type(product), count) == (type(once), 10)
    assert_close(product, X * [5, 12, 21])
    with pytest.raises(TypeError, match=r"scale\(\): `x` must hold float32, not int32"):
        model.scale(Foreign(held, typestr="<i4"))
    with pytest.raises(ValueError, match=r"must have shape \[B, 3\], not \[3, 5\]"):
        model.scale(Foreign(held, shape=(3, 5)))


def test_the_c_api_takes_device_pointers_in_place(folder):
    model = load(folder).Model()
    x, y = (model._gpu.empty(X.shape, X.dtype) for _ in range(2))
    x.set(X)
    arguments = map(ctypes.c_void_p, (model._handle.address, len(X), x.address, y.address))
    assert model._package.library.net_scale_device(*arguments) == 0
    assert_close(y, X * [1, 2, 3])


@pytest.mark.gpu_free
def test_calls_on_callers_streams_and_on_several_gpus(folder, tmp_path):
    flags = "-std=c++17", "-pthread", "-Wall", "-Werror", f"-I{folder}", f"-I{folder}/include", *EMULATION_FLAGS, "-O0"
    output_of(run(*CXX, *flags, "-x", "c++", Path(__file__).with_name("stream_checks.cu"), "-o", tmp_path / "main"))
    assert run(tmp_path / "main", tmp_path / "state", MSCC_EMULATED_GPUS=2).stdout == "right\n"


@pytest.mark.gpu_free
def test_a_model_and_its_results_live_on_the_gpu_that_it_was_given(folder, monkeypatch):
    monkeypatch.setenv("MSCC_EMULATED_GPUS", "2")
    net = load(folder)
    first, second = net.Model(), net.Model(device_id=1)
    held = second._gpu.empty(X.shape, X.dtype)
    held.set(X)
    result = second.scale(second.scale(held))
    assert (first.device_id, second.device_id, result.__dlpack_device__()) == (0, 1, (2, 1))
    assert_close([result, second.scale(X)], [X * [1, 4, 9], X * [1, 2, 3]])
    with pytest.raises(ValueError, match="`x` is on GPU 1, but the model is on GPU 0"):
        first.scale(result)
    with pytest.raises(ValueError, match="there is no GPU 2; CUDA sees 2"):
        net.Model(device_id=2)


def test_a_c_program_links_against_the_library(folder):
    main = folder.parent / "main"
    link = f"-L{folder}", "-lnet", f"-Wl,-rpath,{folder}"
    output_of(run(*CXX, "-x", "c", "-std=c99", "-Wall", "-Werror", f"{main}.c", f"-I{folder}", *link, "-o", main))
    assert output_of(run(main, folder / "weights.safetensors")) == PRINTED


@pytest.mark.parametrize("emulate", ["ON", "OFF"])
def test_the_folder_builds_with_cmake_alone(folder, tmp_path, emulate):
    require("cmake")
    options = [f"-DMSCC_CUDA_EMULATE={emulate}"]
    if emulate == "OFF":
        options += [
            f"-DCMAKE_CUDA_COMPILER={require_nvcc().command[0]}",
            *["-DCMAKE_CUDA_ARCHITECTURES=80"] * (not is_real_gpu()),
        ]
    (tmp_path / "CMakeLists.txt").write_text(
        f'cmake_minimum_required(VERSION 3.18)\nproject(user C CXX)\nadd_subdirectory("{folder}" net)\n'
        f'add_executable(main "{folder.parent}/main.c")\ntarget_link_libraries(main net)\n'
    )
    output_of(run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *options))
    output_of(run("cmake", "--build", tmp_path / "build"))
    printed = run(tmp_path / "build" / "main", folder / "weights.safetensors").stdout
    assert printed == PRINTED or (emulate == "OFF" and not is_real_gpu() and "no NVIDIA driver" in printed)


def test_inspect_shows_the_copies_between_devices(folder):
    command = "inspect", folder.parent / "program.py", "--entry=learn(f32[B,3])", "--target=cuda"
    shown = output_of(mscc(*command))
    assert "copy(x, B) from CPU to GPU" in shown
    assert "kernel[multiply]" in next(
        line for line in shown.splitlines() if " on CPU" in line and "host_weight" in line
    )


@pytest.mark.slow
@pytest.mark.gpu_free
def test_entries_may_have_the_names_of_the_functions_for_streams_and_devices(tmp_path):
    names = "step", "step_async", "synchronize", "device_id", "create_on"
    program = write_program(tmp_path / "program.py", "".join(f"def {name}(x):\n    return x\n" for name in names))
    entries = (f"{name}(f32[5,3])" for name in names)
    folder = compile_to(tmp_path / "named", program, *entries, flags=["--target=cuda"], MSCC_CUDA_EMULATE=1)
    model = load(folder).Model(device_id=0)
    held = model._gpu.empty(X.shape, X.dtype)
    held.set(X)
    assert_close([getattr(model, name)(held) for name in names], [X] * len(names))
    use = tmp_path / "use.cpp"
    use.write_text('#include "named.hpp"\nauto a = &named::Model::step_async_;\nauto b = &named::Model::synchronize_;')
    output_of(run(*CXX, "-std=c++17", "-fsyntax-only", f"-I{folder}", use))
