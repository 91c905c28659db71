"""The commands, and above all what they do with bad input."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support.command_line import (
    compile_to,
    contents,
    error_of,
    fake_compiler,
    load,
    mscc,
    output_of,
    run,
    write_program,
)

from mscc import __version__

EMIT = ["--emit-only", "--cpu", "generic"]
MODEL = """
    layer = nn.Dense(3, 2)
    rate = 0.5

    def predict(x):
        return layer(x)

    def add(a, b):
        return a + b

    def shows_all(x):
        print(f"{x:.2f}")

    def save(x):
        return x

    def through_numpy(x):
        return ms.Tensor(np.sort(x.asnumpy()))
"""


@pytest.fixture
def model(tmp_path):
    return write_program(tmp_path / "model.py", MODEL)


def refusal(directory, *arguments, **environment):
    """The message of a `mscc compile` that must fail, and leave nothing behind."""
    before = contents(directory)
    output = () if "-o" in arguments else ("-o", "out/net")
    message = error_of(mscc("compile", *arguments, *output, cwd=directory, **environment))
    assert contents(directory) == before and not list(directory.rglob("__pycache__"))
    return message


def signatures(folder):
    return [entry["signature"] for entry in json.loads((folder / "manifest.json").read_bytes())["entries"]]


def test_version():
    assert __version__ in output_of(mscc("--version"))


def test_compile_says_what_it_wrote_and_how_to_call_it(model):
    said = output_of(mscc("compile", "model.py", "-o", "out/net", "--entry", "predict(f32[B,3])", cwd=model.parent))
    for part in ("out/net", "libnet.so", "predict(x: float32[B, 3]) -> float32[B, 2]", "import net", "-lnet"):
        assert part in said


@pytest.mark.parametrize(("file", "problem"), [("absent.py", "absent.py does not exist"), (".", "is a folder")])
def test_a_missing_file(tmp_path, file, problem):
    assert problem in refusal(tmp_path, file)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("width = 1 // 0", ["ZeroDivisionError", "model.py:4", "width = 1 // 0"]),
        ("import absent_module", ["No module named 'absent_module'", "model.py:4"]),
        ("def broken(:", ["SyntaxError", "model.py:4"]),
        ("raise SystemExit(0)", ["SystemExit", "model.py:4"]),
    ],
)
def test_a_module_that_fails_on_import(tmp_path, text, parts):
    message = refusal(tmp_path, write_program(tmp_path / "model.py", text).name)
    assert all(part in message for part in ["model.py failed on import", *parts]), message


@pytest.mark.parametrize(
    ("entry", "parts"),
    [
        ("predcit(f32[3])", ["has no `predcit`", "did you mean `predict`"]),
        ("predict(f33[3])", ["`f33` is not a dtype", "f32"]),
        ("predict(f32[3)", ["expected `,` or `]`"]),
        ("predict(f32[-3])", ["expected a size"]),
        ("predict(f32)", ["expected a shape"]),
        ("predict", ["give the types"]),
        ("add(f32[3])", ["`add(a, b)` cannot take 1 argument"]),
        ("rate()", ["`rate` is a float"]),
        ("nn.Dense(f32[3])", ["is a class"]),
        ("add(f32[2,3], f32[4,5])", ["model.py:11", "return a + b", "[2, 3]", "[4, 5]"]),
        ("predict(f32[B,7])", ["model.py:8", "return layer(x)", "B, 7]", "3"]),
        ("shows_all(f32[4])", ["model.py:14", "`.2f`", "one real number"]),
        ("save(f32[])", ["cannot be called `save`"]),
        ("through_numpy(f32[4])", ["model.py:20", "asnumpy"]),
    ],
)
def test_a_bad_entry(model, entry, parts):
    message = refusal(model.parent, "model.py", "--entry", entry)
    assert all(part in message for part in parts), message


def test_an_entry_given_twice(model):
    assert "twice" in refusal(model.parent, "model.py", "--entry=predict(f32[1,3])", "--entry=predict(f32[2,3])")


def test_no_entry_at_all(model):
    assert "--entry" in refusal(model.parent, "model.py")


def test_debug_shows_the_traceback(model):
    assert "Traceback" in mscc("compile", model, "-o", model.parent / "net", "--entry=absent()", "--debug").stderr


@pytest.mark.parametrize("name", ["my-net", "2net", "class", "math", "stdio", "m"])
def test_a_folder_name_that_cannot_name_a_package(model, name):
    assert f"`{name}`" in refusal(model.parent, "model.py", "--entry=predict(f32[1,3])", "-o", name)


@pytest.mark.parametrize("environment", [{"CXX": "absent-compiler"}, {"CXX": "", "PATH": ""}, {"CXX": "false"}])
def test_no_compiler(model, environment):
    assert "apt install g++" in refusal(model.parent, "model.py", "--entry=predict(f32[1,3])", **environment)


def test_emitting_without_a_compiler_needs_the_cpu_named(model):
    assert "--cpu" in refusal(model.parent, "model.py", "--entry=predict(f32[1,3])", "--emit-only", CXX="absent")
    folder = compile_to(model.parent / "net", model, "predict(f32[1,3])", flags=EMIT, CXX="absent")
    with pytest.raises(OSError, match=r"libnet\.so is missing"):
        load(folder).Model()


@pytest.mark.parametrize(
    ("on_build", "problem"),
    [("echo 'no space left' >&2; exit 3", "no space left"), ("kill -KILL $$", "signal 9"), ("exit 0", "no library")],
)
def test_a_crashing_compiler_leaves_the_old_folder(model, tmp_path_factory, on_build, problem):
    compile_to(model.parent / "out/net", model, "add(f32[], f32[])", flags=EMIT)
    compiler, cache = fake_compiler(model.parent / "cxx", on_build, "-o"), tmp_path_factory.mktemp("cache")
    assert problem in refusal(model.parent, "model.py", "--entry=predict(f32[1,3])", CXX=compiler, MSCC_CACHE_DIR=cache)
    assert not any(contents(cache).values())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_nothing(model, monkeypatch, number):
    started, cache = model.parent / "started", model.parent / "cache"
    monkeypatch.setenv("CXX", str(fake_compiler(model.parent / "cxx", f"touch '{started}'; exec sleep 600", "-o")))
    monkeypatch.setenv("MSCC_CACHE_DIR", str(cache))
    command = [sys.executable, "-m", "mscc", "compile", model, "-o", "out/net", "--entry=predict(f32[1,3])"]
    # A shell makes its background jobs ignore SIGINT, and children would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, cwd=model.parent, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, previous)
        while not started.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0 and not any(contents(cache).values()) and not (model.parent / "out").exists()


@pytest.mark.parametrize("file", ["net", "net/notes.txt", "net/manifest.json"])
def test_what_mscc_did_not_write_is_never_overwritten(model, file):
    (model.parent / file).parent.mkdir(exist_ok=True)
    (model.parent / file).write_text('{"name": "mine"}')
    assert "did not write it" in refusal(model.parent, "model.py", "--entry=predict(f32[1,3])", "-o", "net")


def test_the_working_directory_is_never_replaced(model):
    (model.parent / "net").mkdir()
    assert "from outside" in refusal(model.parent / "net", model, "--entry=predict(f32[1,3])", "-o", ".")


def test_an_exit_while_compiling_is_a_failure(tmp_path):
    write_program(tmp_path / "model.py", "def leave():\n    raise SystemExit(0)")
    assert "SystemExit" in refusal(tmp_path, "model.py", "--entry=leave()")


def test_a_rebuild_replaces_what_was_generated_and_keeps_the_rest(model):
    folder = compile_to(model.parent / "net", model, "predict(f32[B,3])")
    (folder / "trained.safetensors").write_text("mine")
    compile_to(folder, model, "add(f32[], f32[])", flags=EMIT)
    assert signatures(folder) == ["add(a: float32[], b: float32[]) -> float32[]"]
    assert (folder / "trained.safetensors").read_text() == "mine" and not (folder / "libnet.so").exists()
    assert sorted(path.name for path in model.parent.iterdir()) == ["model.py", "net"]


def test_without_entries_every_jit_function_that_declares_its_arguments_is_compiled(tmp_path):
    text = """
        @ms.jit(input_signature=ms.Tensor(shape=[2], dtype=ms.int32))
        def declared(x):
            return x + 1

        @ms.jit
        def constant():
            return ops.ones(3)

        @ms.jit
        def undeclared(x):
            return x
    """
    folder = compile_to(tmp_path / "net", write_program(tmp_path / "model.py", text), flags=EMIT)
    assert signatures(folder) == ["declared(x: int32[2]) -> int32[2]", "constant() -> float32[3]"]


def test_a_file_in_a_package_can_import_its_neighbours(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/__init__.py").touch()
    (tmp_path / "project/parts.py").write_text("def widen(x):\n    return x[None]\n")
    program = write_program(tmp_path / "project/model.py", "from .parts import widen")
    folder = compile_to(tmp_path / "net", program, "widen(f32[3])", flags=EMIT)
    assert signatures(folder) == ["widen(x: float32[3]) -> float32[1, 3]"]


COUNTING = "import mscc\n\ndef count(größe):\n    while größe < 10:  # é\n        größe = größe * 2\n    return größe\n"


@pytest.mark.parametrize(
    "source",
    [
        COUNTING.replace("\n", "\r\n").encode(),
        COUNTING.encode("utf-8-sig"),
        f"# coding: latin-1\n{COUNTING}".encode("latin-1"),
        COUNTING.replace("\n\n", "\n\f\n").replace("    ", "\t").rstrip().encode(),
    ],
    ids=["crlf", "bom", "latin-1", "tabs"],
)
def test_source_encodings(tmp_path, source):
    (tmp_path / "model.py").write_bytes(source)
    folder = compile_to(tmp_path / "net", tmp_path / "model.py", "count(i32[])", flags=EMIT)
    assert "größe = größe * 2\n" in (folder / "net.cpp").read_text(encoding="utf-8")


def test_paths_with_spaces_and_quotes(tmp_path):
    place = tmp_path / """it's a "café" $HOME"""
    place.mkdir()
    program = write_program(place / """my "mödel" */.py""".replace("/", "\\"), "def take(x, i):\n    return x[i]")
    package = load(compile_to(place / "net", program, "take(f32[3], i32[])", MSCC_CACHE_DIR=place / "the cache"))
    assert package.take(np.arange(3.0), 2) == 2
    with pytest.raises(IndexError, match='my "mödel"'):
        package.take(np.arange(3.0), 3)


@pytest.mark.parametrize(
    ("stage", "part"),
    [("ir", "matmul"), ("optimized", "predict"), ("kernels", "predict"), ("memory", "predict"), ("source", "#include")],
)
def test_inspect(model, stage, part):
    assert part in output_of(mscc("inspect", model, "--entry=predict(f32[B,3])", "--stage", stage))


SCRIPT = """
    import sys
    import neighbour

    print(__name__, sys.argv[1:], ms.Tensor([1, 2]).sum().item() + neighbour.FOUR)
    sys.exit(7)
"""


@pytest.mark.parametrize("target", [["script.py"], ["-m", "script"]])
def test_run_passes_arguments_in_and_the_exit_status_out(tmp_path, target):
    write_program(tmp_path / "script.py", SCRIPT)
    (tmp_path / "neighbour.py").write_text("FOUR = 4")
    done = mscc("run", *target, "--help", "--strict", "-m", "--", "a b", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, "__main__ ['--help', '--strict', '-m', '--', 'a b'] 7\n")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [([], "give a script"), (["absent.py"], "does not exist"), (["-m", "absent.part"], "no module")],
)
def test_run_with_nothing_to_run(tmp_path, arguments, problem):
    assert problem in error_of(mscc("run", *arguments, cwd=tmp_path))


def test_run_shows_an_error_with_the_users_lines_alone(tmp_path):
    script = write_program(tmp_path / "script.py", "ops.ones(3) + ops.ones(4)")
    message = error_of(mscc("run", script))
    assert "ValueError" in message and "script.py:4" in message and message.count(".py:") == 1
    assert "Traceback" in mscc("run", "--debug", script).stderr


def test_run_strict_refuses_a_callback(tmp_path):
    text = MODEL + "\n    print(ms.jit(through_numpy)(ms.Tensor([2, 1])))"
    script = write_program(tmp_path / "script.py", text)
    assert "[1 2]" in output_of(mscc("run", script))
    assert "script.py:20" in error_of(mscc("run", "--strict", script))


def test_run_gives_the_alias_to_spawned_workers(tmp_path):
    text = """
        import concurrent.futures, multiprocessing

        def double(value):
            return (ms.Tensor(value) * 2).item()

        if __name__ == "__main__":
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(pool.submit(double, 21).result())
    """
    assert output_of(mscc("run", write_program(tmp_path / "script.py", text))) == "42\n"


def test_the_mindspore_alias_exists_only_once_installed():
    text = """if True:
        import sys
        import mscc.compat
        assert "mindspore" not in sys.modules
        mscc.compat.install()
        import mindspore.common.dtype as mstype
        from mindspore.common.tensor import Tensor
        from mindspore.ops import operations as P
        assert (mstype.float32, Tensor, P.Add) == (mscc.float32, mscc.Tensor, mscc.ops.Add)
    """
    output_of(run(sys.executable, "-c", text))
