"""The folder that `mscc compile` writes, used from Python, from C and from CMake."""

import importlib
import json
import pickle
import platform
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file
from support.command_line import CXX, compile_to, load, output_of, require, run, write_program

from mscc.toolchain import resolve_cpu

PROGRAM = """
    layer = nn.Dense(3, 2, weight_init=ms.Tensor(np.arange(6, dtype=np.float32).reshape(2, 3)), bias_init="ones")
    optimizer = nn.Momentum(layer.trainable_params(), learning_rate=0.01, momentum=0.9)
    calls = ms.Parameter(ms.Tensor(0, ms.int32), name='größe "x"', requires_grad=False)

    class TooLarge(ValueError):
        pass

    def train(x):
        loss, gradients = ms.value_and_grad(lambda x: (layer(x) ** 2).mean(), None, optimizer.parameters)(x)
        optimizer(gradients)
        return loss

    def nested(pair, scale):
        (a, b), c = pair
        return {"sum": a + b, "parts": (c * scale, [a]), "rows": a.shape[0], "fixed": (1.5, "text", None, True)}

    def take(table, index):
        ops.assign_add(calls, 1)
        return table[index]

    def checked(x):
        print("x is", x, "at 100% {of} it")
        assert x.sum() > 0, "the sum must be positive"
        if x.max() > 9:
            raise TooLarge(f"{x.max()} is over 9")
        return x

    def show(half, single, double):
        print(half, single, double)
        return np.float32(2), float("inf")

    def delete(new, self, größe, model, NULL):
        int = new - self
        template = int * größe
        return template + model * NULL
"""
ENTRIES = [
    "layer(f32[B,3])",
    "train(f32[B,3])",
    "nested(((f32[N], f32[N]), i32[2]), i32[])",
    "take(f32[4], i64[N])",
    "checked(f32[2])",
    "show(f16[], f32[], f64[])",
    "delete(f32[class], f32[], f32[], f32[], f32[])",
]
WEIGHT = np.arange(6.0).reshape(2, 3)
X = np.array([[0.5, -1, 0.25], [1, 0, -0.5]], np.float32)
TABLE = np.array([10, 11, 12, 13], np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    return compile_to(directory / "net", write_program(directory / "model.py", PROGRAM), *ENTRIES)


@pytest.fixture
def net(folder):
    return load(folder)


def losses_by_numpy(steps):
    weight, bias, weight_speed, bias_speed = WEIGHT, np.ones(2), 0, 0
    for _ in range(steps):
        y = X @ weight.T + bias
        yield np.mean(y**2)
        weight_speed, bias_speed = 0.9 * weight_speed + y.T @ X / 2, 0.9 * bias_speed + y.sum(0) / 2
        weight, bias = weight - 0.01 * weight_speed, bias - 0.01 * bias_speed


@pytest.mark.parametrize("batch", [0, 1, 300])
def test_a_cell_is_an_entry_at_any_batch_size(net, batch):
    x = np.arange(batch * 3, dtype=np.float32).reshape(batch, 3)
    assert_array_equal(net.layer(x), x @ WEIGHT.T + 1)


def test_arguments_and_results_keep_their_structure(net):
    result = net.nested((([1, 2, 3], [10, 20, 30]), [5, 6]), scale=2)
    np.testing.assert_equal(
        result, {"sum": [11, 22, 33], "parts": ([10, 12], [[1, 2, 3]]), "rows": 3, "fixed": (1.5, "text", None, True)}
    )
    assert [type(each) for each in (result["rows"], result["parts"], result["parts"][1])] == [int, tuple, list]


def test_names_that_cpp_or_the_package_reserve(net):
    assert_array_equal(net.delete([5, 7], 1, größe=2, model=3, NULL=4), [20, 24])


@pytest.mark.parametrize(
    "x",
    [X.tolist(), X.astype(np.float64), X.astype(">f4"), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2]],
    ids=["list", "double", "big-endian", "column-major", "strided"],
)
def test_inputs_are_converted(net, x):
    assert_array_equal(net.layer(x), X @ WEIGHT.T + 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda net: net.layer(X.T), ValueError, r"`x` must have shape \[B, 3\], not \[3, 2\]"),
        (lambda net: net.layer(X[0]), ValueError, "must have shape"),
        (lambda net: net.layer(None), TypeError, "must hold float32"),
        (lambda net: net.take(TABLE, [0.5]), TypeError, "must hold int64"),
        (lambda net: net.nested(((TABLE, TABLE[:3]), [1, 2]), 1), ValueError, "N=4"),
        (lambda net: net.nested(((TABLE, TABLE), [1, 2]), 2**31), OverflowError, "int32"),
    ],
)
def test_a_bad_argument_is_an_error(net, call, error, message):
    with pytest.raises(error, match=message):
        call(net)


def test_a_result_is_the_callers_own(net):
    a = TABLE.copy()
    passed_through, first = net.nested(((a, a), [1, 2]), 1)["parts"][1][0], net.layer(X)
    a[:] = 0
    net.layer(2 * X)
    assert_array_equal(passed_through, TABLE)
    assert_array_equal(first, X @ WEIGHT.T + 1)


def test_every_dtype_passes_in_and_out_and_is_saved(tmp_path):
    dtypes = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")]
    text = f"""
        held = [ms.Parameter(ms.Tensor(np.ones(3, name)), name, False) for name in {[each.name for each in dtypes]}]

        def swap(values):
            before = tuple(each.copy() for each in held)
            for each, value in zip(held, values):
                ops.assign(each, value)
            return before
    """
    entry = f"swap(({', '.join(f'{dtype.name}[3]' for dtype in dtypes)}))"
    model = load(compile_to(tmp_path / "net", write_program(tmp_path / "model.py", text), entry)).Model()
    limits = {"i": np.iinfo, "u": np.iinfo, "f": np.finfo}
    values = [np.array([0, 1, 0], bool)]
    values += [np.array([limits[each.kind](each).min, 1, limits[each.kind](each).max], each) for each in dtypes[1:]]
    model.swap(values)
    model.save(tmp_path / "saved")
    saved, returned = load_file(tmp_path / "saved"), type(model)(tmp_path / "saved").swap(values)
    for value, result in zip(values, returned, strict=True):
        assert_array_equal(result, value, strict=True)
        assert_array_equal(saved[value.dtype.name], value, strict=True)


def test_print_assert_and_raise_happen_at_run_time(net, capfd):
    assert_array_equal(net.checked([1, 0.1]), np.float32([1, 0.1]))
    assert capfd.readouterr().out == "x is [1.0 0.1] at 100% {of} it\n"
    with pytest.raises(AssertionError, match=r"the sum must be positive\n.*model\.py:26"):
        net.checked([-1, 0])
    with pytest.raises(ValueError, match=r"TooLarge: 12\.5 is over 9"):
        net.checked([1, 12.5])


def test_floats_print_in_the_fewest_digits_that_identify_them(net, capfd):
    for value in (0.1, -0.0, 1000.0, 0.0002, 2e-05, 12.5, np.inf, -np.inf, np.nan, -np.nan):
        net.show(value, value, value)
        assert capfd.readouterr().out.split() == [repr(value)] * 3
    assert net.show(0, 1e9, 1e16 / 3) == (2, np.inf)
    assert capfd.readouterr().out == f"0.0 1000000000.0 {1e16 / 3}\n"


@pytest.mark.parametrize("index", [4, -5, 2**62, -(2**63)])
def test_a_bad_index_is_an_error_that_leaves_the_state_alone(net, index):
    model = net.Model()
    with pytest.raises(IndexError, match=r"model\.py:22, in take"):
        model.take(TABLE, [0, index])
    assert_array_equal(model.take(TABLE, [-4, 3]), [10, 13])
    assert model.state_dict()['größe "x"'] == 1


def test_training_resumes_from_a_saved_state(net, tmp_path):
    model = net.Model()
    losses = [model.train(X) for _ in range(3)]
    model.save(tmp_path / "state")
    resumed = net.Model(tmp_path / "state")
    assert_array_equal(resumed.layer(X), model.layer(X))
    assert_allclose(losses + [resumed.train(X) for _ in range(3)], list(losses_by_numpy(6)), rtol=1e-5)
    assert_array_equal(net.layer(X), X @ WEIGHT.T + 1)


def test_threads_take_turns_on_the_shared_model(net):
    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(lambda _: net.train(X), range(8)))
    assert_allclose(sorted(losses), sorted(losses_by_numpy(8)), rtol=1e-4)


def test_a_model_says_how_to_copy_it(net):
    with pytest.raises(TypeError, match="save"):
        pickle.dumps(net.Model())


def test_a_failed_save_leaves_nothing(net, tmp_path):
    (tmp_path / "folder").mkdir()
    for path in ("absent/state", "folder"):
        with pytest.raises(OSError, match="cannot write"):
            net.Model().save(tmp_path / path)
    assert [path.name for path in tmp_path.rglob("*")] == ["folder"]


def test_weights_written_by_the_safetensors_library_load(net, tmp_path):
    state = net.Model().state_dict() | {"bias": np.float32([5, 6]), "unrelated": np.zeros(7)}
    save_file(state, tmp_path / "state", metadata={"note": 'a "b" {c}'})
    assert_array_equal(net.Model(tmp_path / "state").layer(X), X @ WEIGHT.T + [5, 6])


@pytest.mark.parametrize("bias", [None, np.zeros(3, np.float32), np.zeros((2, 1), np.float32), np.zeros(2, np.int32)])
def test_weights_of_another_model_are_refused_by_name(net, tmp_path, bias):
    state = net.Model().state_dict() | {"bias": bias}
    save_file({name: array for name, array in state.items() if array is not None}, tmp_path / "state")
    with pytest.raises(OSError, match="`bias`"):
        net.Model(tmp_path / "state")


def test_a_weights_file_cut_anywhere_is_refused(net, folder, tmp_path):
    whole = (folder / "weights.safetensors").read_bytes()
    for length in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(OSError, match="cut"):
            net.Model(tmp_path / "cut")


def test_a_damaged_header_is_refused_or_harmless(net, folder, tmp_path):
    whole = (folder / "weights.safetensors").read_bytes()
    for position in range(8 + int.from_bytes(whole[:8], "little")):
        for byte in b'\0"\\{\xff':
            (tmp_path / "damaged").write_bytes(whole[:position] + bytes([byte]) + whole[position + 1 :])
            try:
                model = net.Model(tmp_path / "damaged")
            except OSError as error:
                assert "damaged" in str(error)
            else:
                assert_array_equal(model.layer(X), X @ WEIGHT.T + 1)


def test_a_moved_and_renamed_package_needs_only_numpy(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "renamed")
    text = "import sys; sys.modules.update(mscc=None, jinja2=None, click=None); import renamed, os; os.chdir('/')"
    printed = output_of(run(sys.executable, "-c", f"{text}; print(renamed.layer([[1, 1, 1]]))", cwd=tmp_path))
    assert printed == "[[ 4. 13.]]\n"


def test_two_builds_of_one_name_live_in_one_process(tmp_path, monkeypatch):
    def build(expression):
        compile_to(tmp_path / "twice", write_program(tmp_path / "model.py", f"f = lambda x: {expression}"), "f(i32[2])")

    monkeypatch.syspath_prepend(tmp_path)
    build("x + 1")
    package, unused = importlib.import_module("twice"), load(tmp_path / "twice")
    old, old_library = package.Model(), (tmp_path / "twice/libtwice.so").read_bytes()
    build("ops.cat([x, x])")
    assert_array_equal(importlib.reload(package).f([1, 2]), [1, 2, 1, 2])
    assert_array_equal(old.f([1, 2]), [2, 3])
    with pytest.raises(OSError, match="compiled again"):
        unused.f([1, 2])

    mixed = shutil.copytree(tmp_path / "twice", tmp_path / "mixed")
    (mixed / "libtwice.so").write_bytes(old_library)
    with pytest.raises(OSError, match="other sources"):
        load(mixed).f([1, 2])


def test_the_manifest_describes_the_entries_and_the_weights(folder):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    assert manifest["format_version"] == 1
    assert manifest["entries"][0]["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["B", 3]}]
    assert {each["name"] for each in manifest["weights"]} == set(load_file(folder / "weights.safetensors"))
    compile((folder / "__init__.pyi").read_bytes(), "stub", "exec")


MAIN = r"""
#include <stdio.h>
#include <string.h>
#include "net.h"

#define EXPECT(call, status, text) \
  if ((call) != (status) || !strstr(net_last_error(), text)) return printf("%s: %s\n", #call, net_last_error()), 1

int main(int count, char** arguments) {
  const float x[] = {1, 1, 1, 0, 0, 1}, table[] = {10, 11, 12, 13}, large[] = {1, 20};
  const int64_t outside[] = {4};
  float out[4];
  net_model* model;
  EXPECT(strcmp(net_build_id(), NET_BUILD_ID), 0, "");
  if (net_create(arguments[count - 1], &model) == NET_WRONG_CPU) return puts(net_last_error()), 0;
  net_destroy(model);
  EXPECT(net_create("absent", &model), NET_BAD_FILE, "absent");
  EXPECT(net_create(NULL, &model), NET_BAD_ARGUMENT, "path");
  EXPECT(net_layer(model, 2, x, out), NET_BAD_ARGUMENT, "model");
  EXPECT(net_create(arguments[count - 1], &model), NET_OK, "");
  EXPECT(net_layer(model, -1, x, out), NET_BAD_ARGUMENT, "negative");
  EXPECT(net_layer(model, INT64_MAX, x, out), NET_BAD_ARGUMENT, "too large");
  EXPECT(net_layer(model, 2, NULL, out), NET_BAD_ARGUMENT, "null");
  EXPECT(net_layer(model, 0, NULL, NULL), NET_OK, "");
  EXPECT(net_take(model, 1, table, outside, out), NET_BAD_INDEX, "model.py:22");
  EXPECT(net_checked(model, large, out), NET_RAISED, "20.0 is over 9");
  EXPECT(net_layer(model, 2, x, out), NET_OK, "");
  printf("%g %g %g %g\n", out[0], out[1], out[2], out[3]);
  net_destroy(model);
  return 0;
}
"""
PRINTED_BY_MAIN = "x is [1.0 20.0] at 100% {of} it\n4 13 3 6\n"


def link_main(folder, directory):
    (directory / "main.c").write_text(MAIN)
    strict = ("-x", "c", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
    places = (f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}")
    output_of(run(*CXX, *strict, directory / "main.c", *places, "-lnet", "-o", directory / "main"))
    return directory / "main"


def test_a_c_program_gets_results_and_error_codes(folder, tmp_path):
    assert output_of(run(link_main(folder, tmp_path), folder / "weights.safetensors")) == PRINTED_BY_MAIN


def test_an_older_processor_is_an_error_not_an_illegal_instruction(folder, tmp_path):
    require("qemu-x86_64")
    if platform.machine() != "x86_64" or not resolve_cpu().name.startswith("avx"):
        pytest.skip("the library does not use AVX")
    done = run("qemu-x86_64", "-cpu", "Nehalem", link_main(folder, tmp_path), folder / "weights.safetensors")
    assert "lacks AVX2" in output_of(done)


def test_a_cmake_project_links_the_sources_statically(folder, tmp_path):
    require("cmake")
    shutil.copytree(folder, tmp_path / "third party/net")
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "CMakeLists.txt").write_text(
        'cmake_minimum_required(VERSION 3.16)\nproject(app C CXX)\nadd_subdirectory("third party/net")\n'
        "add_executable(main main.c)\ntarget_link_libraries(main net)\n"
    )
    output_of(run("cmake", "-S", tmp_path, "-B", tmp_path / "build"))
    output_of(run("cmake", "--build", tmp_path / "build"))
    assert output_of(run(tmp_path / "build/main", folder / "weights.safetensors")) == PRINTED_BY_MAIN


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_sources_build_without_warnings(folder, tmp_path, compiler):
    require(compiler)
    flags = ("-std=c++17", "-O2", "-Wall", "-Wextra", "-Werror", "-Wno-psabi", *resolve_cpu().flags)
    output_of(run(compiler, *flags, f"-I{folder / 'include'}", "-c", folder / "net.cpp", "-o", tmp_path / "net.o"))


def test_an_output_may_have_any_size_that_follows_from_the_dims(tmp_path):
    program = write_program(tmp_path / "windows.py", "def cut(x): return x[2:], x[::3], ops.cat((x[:4], x))")
    package = load(compile_to(tmp_path / "windows", program, "cut(f32[N])"))
    assert "maximum(N - 2, 0)" in package.cut.__doc__
    for size in (0, 1, 2, 10):
        x = np.arange(size, dtype=np.float32)
        for got, expected in zip(package.cut(x), (x[2:], x[::3], np.concatenate((x[:4], x))), strict=True):
            assert_array_equal(got, expected, strict=True)


def test_each_none_in_an_entry_is_a_size_of_its_own(tmp_path):
    program = write_program(tmp_path / "model.py", "sums = lambda x, y: (x.sum(1), y.sum())")
    package = load(compile_to(tmp_path / "sums", program, "sums(f32[None,None], f32[None])"))
    rows, total = package.sums([[1, 2, 3]], [4, 5])
    assert (rows.tolist(), total) == ([6], 9)
