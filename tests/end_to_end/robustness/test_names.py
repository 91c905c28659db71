"""Source files, names and text as people have them give the right values, and stay text in what mscc writes."""

import codecs
import importlib
import keyword
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.command_line import CXX, compile_to, load, output_of, require, run, write_program

import mscc as ms
from mscc.codegen import data_directory, syntax

PROGRAM = '''\
"""Größen."""
def f(größe):
    note = """a
  é"""
    while größe < 10:  # Verdoppeln, ça va \\
        größe = größe * 2 + \\
            len(note)
    assert größe < 100, "zu groß"
    return größe
'''
SOURCES = {
    "crlf": PROGRAM.replace("\n", "\r\n").encode(),
    "cr": PROGRAM.replace("\n", "\r").encode(),
    "bom": codecs.BOM_UTF8 + PROGRAM.encode(),
    "tabs": PROGRAM.replace("    ", "\t").encode(),
    "cp1252": PROGRAM.replace('"""Größen."""', "# -*- coding: cp1252 -*-").encode("cp1252"),
    "decomposed": PROGRAM.replace("größe", "gro\u0308ße").encode(),
    "form_feed": PROGRAM.replace("def", "\fdef").replace("Verdoppeln", "\f\u2028\x85").encode(),
    "no_last_newline": PROGRAM.rstrip().encode(),
}
TEXT = 'a*/b/*\\ "c" ??/\n#error %s%n {0} ${X} é😀\\'


@pytest.fixture
def import_from(tmp_path, monkeypatch):
    (folder := tmp_path / """it's a "café" *""").mkdir()
    monkeypatch.syspath_prepend(folder)

    def write_and_import(name, files):
        for file, data in files.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_bytes(data)
        return importlib.import_module(name)

    yield write_and_import
    for name in [name for name in sys.modules if name.startswith("saved_as")]:
        del sys.modules[name]


@pytest.mark.parametrize("form", SOURCES)
def test_a_source_file_compiles_however_it_was_saved(form, import_from):
    function = ms.jit(import_from("saved_as", {"saved_as.py": SOURCES[form]}).f)
    assert function(ms.Tensor(1)).item() == 19
    with pytest.raises(AssertionError, match="zu groß") as caught:
        function(ms.Tensor(100))
    assert "saved_as.py:8" in caught.value.__notes__[0]


def test_sibling_and_relative_imports_inside_and_outside_the_function(import_from):
    files = {
        "saved_as_sibling.py": b"def clip(x):\n    return x if x < 9 else x * 0 + 9\n",
        "saved_as/__init__.py": b"",
        "saved_as/parts.py": b"STEP = 4\ndef grow(x):\n    while x < 6:\n        x = x + STEP\n    return x\n",
        "saved_as/model.py": b"from . import parts\ndef f(x):\n    import saved_as_sibling\n"
        b"    from .parts import STEP\n    return saved_as_sibling.clip(parts.grow(x)) * STEP\n",
    }
    function = ms.jit(import_from("saved_as.model", files).f)
    assert [function(ms.Tensor(x)).item() for x in (3, 20)] == [28, 36]


def names_in_the_runtime():
    """Each word of its headers and templates, and each macro that they bring in."""
    runtime = data_directory("runtime_cpp")
    texts = [path.read_text() for path in (*runtime.rglob("*.h"), *data_directory("templates").rglob("*.j2"))]
    command = [*CXX, "-std=gnu++17", "-dM", "-E", f"-I{runtime}", runtime / "shared_runtime.cpp"]
    macros = re.findall(r"#define (\w+)", subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    return sorted({*macros, *re.findall(r"\b[A-Za-z_]\w*", re.sub("//.*", "", "\n".join(texts)), re.ASCII)})


@pytest.mark.slow
def test_no_name_of_the_users_becomes_a_keyword_or_a_macro(tmp_path):
    namer = syntax.Namer()
    names = [namer.fresh(name) for name in (*names_in_the_runtime(), *keyword.kwlist, "größe", "数", TEXT, "")]
    lines = [
        '#include "mscc/host/c_api.h"',
        '#include "mscc/math/elementwise.h"',
        '#include "mscc/host/python_bridge.h"',
    ]
    lines += [f"namespace user {{ int {name}(int {name}) {{ return {name}; }} }}" for name in names]
    (source := tmp_path / "names.cpp").write_text("\n".join(lines))
    output_of(run(*CXX, "-std=gnu++17", "-fsyntax-only", f"-I{data_directory('runtime_cpp')}", source))


@pytest.mark.slow
def test_any_text_stays_text_in_a_package_and_its_build_files(tmp_path, capfd):
    require("cmake")
    (place := tmp_path / "my projects (é)").mkdir()
    text = f"""
        class Dense(nn.Cell):
            def __init__(self):
                super().__init__()
                self.register = ms.Parameter(np.float32([1, 2]), name={TEXT!r})

            def construct(self, int, 数):
                default = int * self.register  # */ ??/
                print({TEXT!r}, 数)
                assert 数 >= 0, {TEXT!r}
                ops.assign_add(self.register, 1)
                return {{{TEXT!r}: default[数]}}

        delete = Dense()
        union = lambda new: new + 1
    """
    program = write_program(place / (TEXT.replace("/", "|") + ".py"), text)
    folder = compile_to(place / "net", program, "delete(f32[2], i32[])", "union(f32[größe])")
    (folder / "libnet.so").unlink()
    output_of(run("cmake", "-S", folder, "-B", place / "build", "-DBUILD_SHARED_LIBS=ON"))
    output_of(run("cmake", "--build", place / "build"))
    shutil.copy(place / "build" / "libnet.so", folder)
    for header, language in (("net.h", "c"), ("net.hpp", "c++")):
        output_of(
            run(*CXX, "-x", language, "-Wall", "-Werror", "-fsyntax-only", "-include", folder / header, "/dev/null")
        )
    compile((folder / "__init__.pyi").read_text(encoding="utf-8"), "stub", "exec")

    package = load(folder)
    model = package.Model()
    assert model.delete([3, 4], 1) == {TEXT: 8} and package.union([1, 2]).tolist() == [2, 3]
    assert capfd.readouterr().out == f"{TEXT} 1\n"
    with pytest.raises(AssertionError, match=re.escape(TEXT)):
        model.delete([3, 4], -1)
    model.save(state := place / program.stem)
    np.testing.assert_equal(package.Model(state).state_dict(), {TEXT: [2, 3]})
